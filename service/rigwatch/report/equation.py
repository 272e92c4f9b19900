"""The page of `identify`: the equation, how sure it is, and how well it fits."""

from collections.abc import Iterator, Sequence

from rigwatch.core.analyses.equation.prediction.validation import Validation
from rigwatch.core.analyses.equation.selection.identify import Identification, LinkIdentification
from rigwatch.core.analyses.modal.identification import ModalResult
from rigwatch.report.characteristics import characteristic_plots
from rigwatch.report.modes import modal_section
from rigwatch.report.page import (
    LAW_SYMBOLS,
    SYMBOLS,
    ReportSection,
    ReportTable,
    render,
    term_label,
    typeset,
)
from rigwatch.report.plots import free_run_plots, plots_of

Identified = tuple[str, Identification | ModalResult, Validation | None]


def equation_page(results: Sequence[Identified], validated_on: str = "") -> str:
    """A page of each named result. `validated_on` names the recording of their validations."""
    sections = []
    for name, found, validation in results:
        if isinstance(found, ModalResult):
            sections.append(modal_section(name if len(results) > 1 else "", found))
            continue
        warnings = [("Cannot tell", f"{found.reason}.")] if found.reason else []
        warnings += [("Warning", f"{each}.") for each in found.warnings]
        sections.append(ReportSection(name if len(results) > 1 else "", warnings=warnings))
        for each in found.links:
            place = f"Location {each.link.location}" * (len(found.links) > 1)
            equations = [(_caption(found, each), typeset(each.equation))]
            plots = list((plots_of(each) | characteristic_plots(found, each)).values())
            sections.append(
                ReportSection(place, equations, tables=list(_tables(found, each)), plots=plots)
            )
        if validation:
            plots = list(free_run_plots(validation._run)) if validation._run else []
            sections.append(
                ReportSection(
                    f"Validation on {validated_on or 'other data'}",
                    notes=[str(validation)],
                    plots=plots,
                )
            )
    return render(results[0][0] if len(results) == 1 else f"{len(results)} recordings", sections)


def _caption(whole: Identification, found: LinkIdentification) -> str:
    symbols = SYMBOLS
    if found.link.is_law:
        symbols = LAW_SYMBOLS
    elif not whole.model.driven and whole.model.masses == (1.0,):
        symbols += "; coefficients are per unit mass"
    caption = f"{symbols}. It leaves {found.equation.nmse:.3g}% of the variance (NMSE)."
    if (stuck := found.equation.stuck) is not None:
        caption += f" The mass is stuck for {stuck:.0%} of the time, which is left out."
    return caption


def _tables(whole: Identification, found: LinkIdentification) -> Iterator[ReportTable]:
    rows, equation = [], found.equation.in_si()
    units = equation.units if equation.is_convertible else None
    for name, term in equation.terms.items():
        chance = f"{term.probability:.2f}" if found.probabilities else ""
        interval = _interval(term.std) if term.std else "given"
        unit, meaning = equation.conversion(name).suffix if units else "", found.link.meaning(name)
        rows.append([term_label(name), meaning, f"{term.value:.5g}{unit}", interval, chance])
        for key, (value, std) in term.parameters.items():
            unit = units.parameter(name, key).suffix if units else ""
            digits = 3 if key == "exponent" else 4  # As many as the equation above the table has.
            rows.append(["", f"its {key}", f"{value:.{digits}g}{unit}", _interval(std), ""])
    header = ["Term", "Meaning", "Value", "95%", "Probability" * bool(found.probabilities)]
    yield ReportTable("Coefficients", whole.units_note, header, rows)
    if found.ranked:
        models = [
            [", ".join(map(term_label, m.terms)) or "none", f"{m.probability:.1%}"]
            for m in found.ranked
        ]
        note = "The sets of terms that the screening visited, apart from the mass."
        note += " No other was probable enough to be visited." * (len(models) == 1)
        yield ReportTable("Ranked models", note, ["Terms", "Probability"], models)


def _interval(std: float) -> str:
    return f"±\u00a0{1.96 * std:.2g}"
