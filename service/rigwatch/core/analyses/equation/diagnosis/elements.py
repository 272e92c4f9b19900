"""Elements with nonlinear parameters in a diagnosis: refitting them, and trying new ones.

A healthy rig carries no column for an element that it lacks. One that a diagnosis finds is added
to the link's candidates, as a term whose baseline value is 0, and is dropped once it has gone.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from rigwatch.core.analyses.equation.baseline.comparison import Baseline
from rigwatch.core.analyses.equation.baseline.estimation import min_changes, projections_in
from rigwatch.core.analyses.equation.design.link import Link
from rigwatch.core.analyses.equation.diagnosis.explanation import RigDiagnosis
from rigwatch.core.analyses.equation.selection.calibrate import in_order_of_travel
from rigwatch.core.analyses.equation.selection.fit import LinkFit, coefficient_of, residual_weights
from rigwatch.core.analyses.equation.selection.record import RecordingRows
from rigwatch.core.analyses.equation.selection.regression import LinkRegression
from rigwatch.core.analyses.equation.selection.search import ElementSearch, refine, start_kept
from rigwatch.core.analyses.equation.windows.builder import DesignMatrixBuilder
from rigwatch.core.errors import CannotTell
from rigwatch.core.models.elements import Element, ParameterValues
from rigwatch.core.models.equation import parameter_values
from rigwatch.core.settings import ScreeningSettings
from rigwatch.core.stream.runs import ContiguousRun

Parameters = dict[str, ParameterValues]
Item = TypeVar("Item")


@dataclass(frozen=True)
class CandidateTermSet:
    """All that follows the order of the links' columns, under one set of candidates."""

    builder: DesignMatrixBuilder
    baseline: Baseline
    explanation: RigDiagnosis

    def with_link(self, index: int, new: Link) -> "CandidateTermSet":
        """The same, with other candidates in one link."""
        builder, known, explanation = self.builder, self.builder.preprocessing, self.explanation
        old = builder.model.links[index]
        moved, diagnosis = new.columns_from(old), explanation.links[index]
        changes = {moved[column]: each for column, each in diagnosis.changes.items()}
        parameters = {
            location: kept
            for location, each in explanation.corrections.parameters.items()
            if (
                kept := {
                    k: v for k, v in each.items() if location != new.location or k in new.index
                }
            )
        }
        corrections = replace(explanation.corrections, parameters=parameters)
        explanation = explanation.with_link(index, replace(diagnosis, changes=changes))
        known = replace(
            known,
            terms=_with(known.terms, index, [term.name for term in new.terms]),
            calibrations=_with(
                known.calibrations, index, known.calibrations[index].rearranged(old, new)
            ),
        )
        model = replace(builder.model, links=tuple(_with(builder.model.links, index, new)))
        links = _with(self.baseline.links, index, self.baseline.links[index].rearranged(old, new))
        return CandidateTermSet(
            replace(builder, model=model, preprocessing=known, corrections=corrections),
            replace(self.baseline, links=links),
            replace(explanation, corrections=corrections),
        )

    def without_absent(self) -> "CandidateTermSet":
        """Without the elements that were only added for a change which is not there."""
        result = self
        for i, link in enumerate(self.builder.model.links):
            present = {*self.baseline.links[i].fit.columns, *self.explanation.links[i].changes}
            absent = {c for c in link.slope_columns if link.is_spare(c)} - present
            if absent:
                terms = (link.terms[c] for c in link.term_columns if c not in absent)
                result = result.with_link(i, link.with_terms(terms))
        return result

    def with_elements_in(
        self, runs: Sequence[ContiguousRun], offered: Sequence[Element]
    ) -> "CandidateTermSet | None":
        """With those of the `offered` elements that these samples call for; None if none."""
        result = self
        for i, link in enumerate(self.builder.model.links):
            new = [each for each in offered if each.name not in link.index and not link.is_law]
            trial = self.with_link(i, link.with_terms([*link.terms, *new])) if new else None
            if trial and (problem := trial._regression(i, runs)):
                refine(problem, problem.discover())
                ElementSearch(problem).best()
                if found := problem.calibration.parameters.keys() - link.index.keys():
                    added = [each for each in new if each.name in found]
                    result = result._with_added(i, added, problem)
        return None if result is self else result

    def refitted(self, index: int, runs: Sequence[ContiguousRun]) -> Parameters:
        """The parameters that these samples give a link's elements. The search starts from their
        present values, and again from a scan, since they may have moved far."""
        usual = self.builder.parameters[index]
        if not usual or not (problem := self._regression(index, runs)):
            return {}
        link, results = problem.link, []
        for start in (usual, {}):
            problem.set_parameters(start)
            start_kept(problem)
            found = problem.discover() if start else ElementSearch(problem).best()
            fit, now = refine(problem, found).fit, problem.calibration.parameters
            fitted = {
                name: replace(usual[name], values=_values(link, now, fit, name))
                for name in now
                if link.index[name] in fit.columns
            }
            results.append((problem.gram.noise(residual_weights(link, fit.values)), fitted))
        return in_order_of_travel(link, min(results, key=lambda each: each[0])[1])

    def _regression(self, index: int, runs: Sequence[ContiguousRun]) -> LinkRegression | None:
        """These samples under the baseline's noise model, with the baseline's terms kept: an
        exponent near 2 or 3 must not lose its term to a polynomial."""
        builder, known = self.builder, self.builder.preprocessing
        link = builder.corrected_model.links[index]
        link = replace(
            link, mass=link.mass if link.is_law else builder.corrected_model.masses[link.level]
        )
        link = link.keeping([*link.kept, *self.baseline.links[index].fit.columns])
        try:
            record = RecordingRows(builder.corrected_model, builder.corrected(runs), known.survey)
        except CannotTell:
            return None
        calibration = replace(known.calibrations[index], parameters=builder.parameters[index])
        problem = LinkRegression(
            link, [record], ScreeningSettings(), calibration, [known.whitening[index]]
        )
        return (
            problem if problem.gram.is_finite and problem.gram.rows > len(link.kept) + 1 else None
        )

    def _with_added(
        self, index: int, added: Sequence[Element], problem: LinkRegression
    ) -> "CandidateTermSet":
        """The baseline never saw these elements, so their least changes come from these samples."""
        old = self.builder.model.links[index]
        link = old.with_terms([*old.terms, *added])
        result, gram = self.with_link(index, link), problem.gram.rearranged(problem.link, link)
        known, reference = result.builder.preprocessing, result.baseline.links[index]
        found = {each.name: problem.calibration.parameters[each.name] for each in added}
        calibration = known.calibrations[index]
        calibration = replace(calibration, parameters=calibration.parameters | found)
        columns = [link.index[name] for name in found]
        least = min_changes(link, calibration, gram, reference.fit, reference.error)
        reference.min_change[columns] = least[columns]
        reference.projections[columns] = projections_in(link, calibration, gram, reference.fit)[
            columns
        ]
        known = replace(known, calibrations=_with(known.calibrations, index, calibration))
        return replace(result, builder=replace(result.builder, preprocessing=known))


def _values(link: Link, parameters: Parameters, fit: LinkFit, name: str) -> tuple[float, ...]:
    found = parameter_values(coefficient_of(link, parameters, fit, link.index[name]))
    return found or parameters[name].values


def _with(items: Sequence[Item], index: int, item: Item) -> list[Item]:
    return [*items[:index], item, *items[index + 1 :]]
