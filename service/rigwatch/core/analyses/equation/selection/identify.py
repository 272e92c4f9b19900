"""The equations of whole recordings, with all that is needed to judge and use them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from rigwatch.core.analyses.equation.design.link import Link
from rigwatch.core.analyses.equation.design.model import RigModel, build_model
from rigwatch.core.analyses.equation.selection.adequacy import inadequacy
from rigwatch.core.analyses.equation.selection.band import band_proposal
from rigwatch.core.analyses.equation.selection.fit import LinkFit, equation_of
from rigwatch.core.analyses.equation.selection.identifiability import redundant, why_unidentifiable
from rigwatch.core.analyses.equation.selection.paper import (
    check_paper_applies,
    paper_fit,
    paper_links,
    paper_rows,
    paper_state,
)
from rigwatch.core.analyses.equation.selection.presence import presence
from rigwatch.core.analyses.equation.selection.record import RecordingRows
from rigwatch.core.analyses.equation.selection.rest import calibrate_rig
from rigwatch.core.analyses.equation.selection.scan import ParameterScan
from rigwatch.core.analyses.equation.selection.survey import FEWEST_SAMPLES, survey
from rigwatch.core.analyses.equation.selection.wiring import check_wiring
from rigwatch.core.errors import CannotTell, InputError
from rigwatch.core.models.elements import Element, LinkState, ParameterValues, column_signals
from rigwatch.core.models.equation import Equation, Json
from rigwatch.core.models.modes import Mode, modes_of
from rigwatch.core.models.unit_system import UnitSystem
from rigwatch.core.samples import Array, Block
from rigwatch.core.settings import ModelSettings
from rigwatch.core.stream.runs import ContiguousRun, runs_of
from rigwatch.core.stream.spikes import remove_spikes
from rigwatch.core.units import Unit

RANKED_MODELS = 5
# Rows kept for plots.
EXCERPT = 4096
EXCERPT_SAMPLES = 2**17


@dataclass(frozen=True)
class RankedModel:
    """A set of terms, and its probability among those that the screening visited."""

    terms: tuple[str, ...]
    probability: float


@dataclass(frozen=True)
class LinkIdentification:
    """One link's result. `rows` are the first that were fitted, `row_rate` to the second, and
    `motion` holds their x and v."""

    link: Link
    parameters: dict[str, ParameterValues]
    fit: LinkFit
    equation: Equation
    rows: Array
    motion: Array
    row_rate: float
    probabilities: dict[str, float] = field(default_factory=dict)
    presence: dict[str, float] = field(default_factory=dict)
    ranked: list[RankedModel] = field(default_factory=list)
    scans: dict[str, ParameterScan] = field(default_factory=dict)

    def signal(self, column: int, state: LinkState) -> Array:
        """A term's column, or its slope's, at each state."""
        term = self.link.term_at(column)
        assert term
        if at := self.parameters.get(term.name):
            own = self.link.with_slopes([self.link.index[term.name]])
            signal: Array = column_signals(term, state, at)[own.index(column)]
            return signal
        return term.evaluate(state)


@dataclass(frozen=True)
class Identification:
    """`links` is empty when the data cannot pin the equations down, and `reason` then says why.
    `bandwidth` is that of the motion, in hertz. `units` are those of the channels, where known."""

    model: RigModel
    links: list[LinkIdentification]
    reason: str | None = None
    adequate: bool = False
    warnings: tuple[str, ...] = ()
    bandwidth: float = 0.0
    units: Mapping[str, Unit | None] = field(default_factory=dict)
    excerpt: Block | None = None
    """The start of the first recording's longest run, for a measured frequency response."""

    def with_units(self, units: Mapping[str, Unit | None], has_mass: bool) -> "Identification":
        """This result, with equations that know their units. No value changes."""
        used = {name: units.get(name) for name in self.model.names}
        system = UnitSystem.of(used, has_mass)
        links = [replace(e, equation=replace(e.equation, units=system)) for e in self.links]
        return replace(self, links=links, units=used)

    @property
    def units_note(self) -> str:
        """A sentence on the units that people are shown the values in."""
        stated = ", ".join(f"{name} in {unit.text}" for name, unit in self.units.items() if unit)
        if unknown := [name for name, unit in self.units.items() if not unit]:
            return (
                f"Values are in the recording's own units: none is known for {', '.join(unknown)}."
            )
        if all(each.equation.is_convertible for each in self.links):
            return f"Values are in SI, from {stated}."
        return f"Values are for {stated}, since not every term can be converted to SI."

    @property
    def modes(self) -> tuple[Mode, ...]:
        return modes_of({each.link.location: each.equation for each in self.links})

    def to_json(self) -> Json:
        equations = {}
        for each in self.links:
            ranked = [{"terms": list(m.terms), "probability": m.probability} for m in each.ranked]
            equations[each.link.location] = each.equation.to_json() | {"models": ranked}
        verdict: Json = {"identifiable": bool(self.links), "adequate": self.adequate}
        verdict |= {"reason": self.reason} if self.reason else {}
        verdict["units"] = {name: unit and unit.text for name, unit in self.units.items()}
        modes = [each.to_json() for each in self.modes]
        return verdict | {"equations": equations, "modes": modes, "warnings": list(self.warnings)}


@dataclass(frozen=True)
class Recording:
    """A recording's model and unbroken runs, without their spikes."""

    model: RigModel
    runs: list[ContiguousRun]
    rate: float
    notes: list[str]

    @classmethod
    def of(
        cls, blocks: Sequence[Block], settings: ModelSettings, extra: Sequence[Element] = ()
    ) -> "Recording":
        model = build_model({name for block in blocks for name in block.channels}, settings, extra)
        if (length := sum(map(len, blocks))) < FEWEST_SAMPLES:
            raise InputError(
                f"too short: it has {length} samples, and the minimum is {FEWEST_SAMPLES}"
            )
        runs = runs_of(blocks, model.names)
        spikes = sum(
            (remove_spikes(run.samples, 0) for run in runs), np.zeros(len(model.names), int)
        )
        notes = [
            f"{n} spike{'s' * (n > 1)} cut out of {name}"
            for name, n in zip(model.names, spikes.tolist(), strict=True)
            if n
        ]
        if missing := length - sum(run.samples.shape[1] for run in runs):
            notes.append(f"a value is missing in {missing} of {length} samples, which are left out")
        return cls(model, runs, blocks[0].rate, notes)

    def excerpt(self) -> Block:
        samples = max((run.samples for run in self.runs), key=np.size)[:, :EXCERPT_SAMPLES]
        return Block(0.0, self.rate, dict(zip(self.model.names, samples.copy(), strict=True)))

    def record(self) -> RecordingRows:
        return RecordingRows(self.model, self.runs, survey(self.model, self.runs, self.rate))


def identify(recordings: Sequence[Recording], settings: ModelSettings) -> Identification:
    """One equation for each link, fitted to all the recordings together."""
    model = recordings[0].model
    if any(each.model.names != model.names for each in recordings):
        raise InputError("recordings can be pooled only if they have the same channels")
    warnings = [note for each in recordings for note in each.notes]
    try:
        # Dead channels and wild values overflow, and the verdict then says so.
        with np.errstate(all="ignore"):
            records = [each.record() for each in recordings]
            if settings.method == "paper":
                links, flaws = _as_published(recordings, settings)
            else:
                for each, record in zip(recordings, records, strict=True):
                    warnings += check_wiring(each.model, record.filters, each.runs, each.rate)
                links, flaws = _by_default(records, settings, warnings)
        if not all(each.equation.is_finite for each in links):
            raise CannotTell("the values are too large to fit: check the channels' scales")
    except CannotTell as reason:
        return Identification(model, [], str(reason), False, tuple(warnings))
    bandwidth = max(record.survey.scales.bandwidth for record in records)
    if flaws and (advice := band_proposal(model, recordings[0].runs, recordings[0].rate)):
        flaws.append(advice)
    # A wiring fault comes first, since it may be the cause of a misfit.
    warnings = [*dict.fromkeys(warnings), *flaws]
    return Identification(
        model, links, None, not flaws, tuple(warnings), bandwidth, {}, recordings[0].excerpt()
    )


def _by_default(
    records: Sequence[RecordingRows], settings: ModelSettings, warnings: list[str]
) -> tuple[list[LinkIdentification], list[str]]:
    """Each link's result, and why any is not adequate. Lesser doubts are added to `warnings`."""
    results = calibrate_rig(records, settings.screening)
    links, flaws, first = [], [], records[0]
    for found in results:
        link = found.link
        where = f"at {link.location}, " * (len(first.model.links) > 1)
        calibration, fit, chain = found.calibration, found.discovery.fit, found.discovery.chain
        warnings += (where + each for each in redundant(link, found.gram))
        resting = float(np.mean([record.resting(link) for record in records]))
        if reason := why_unidentifiable(link, calibration, found.gram, fit, resting):
            raise CannotTell(where + reason)
        if reason := inadequacy(link, calibration, found.gram, fit):
            flaws.append(where + reason)
        ranges = _ranges(np.hstack([record.states(link) for record in records]))
        ranked = [
            RankedModel(tuple(map(link.name, link.terms_among(effects))), probability)
            for effects, probability, _ in chain.ranked(RANKED_MODELS)
        ]
        longest = int(np.argmax([motion.count for motion in first.motions]))
        motion = first.motions[longest]
        links.append(
            LinkIdentification(
                link=link,
                parameters=calibration.parameters,
                fit=fit,
                equation=equation_of(
                    link,
                    calibration.parameters,
                    found.gram,
                    fit,
                    chain.marginals,
                    ranges,
                    resting=resting,
                ),
                rows=found.rows[0][longest][:, :EXCERPT].copy(),
                motion=motion.rows_of(motion.state(link)[:2])[:, :EXCERPT],
                row_rate=first.survey.scales.rate / first.filters.step,
                probabilities={link.name(c): float(chain.marginals[c]) for c in link.term_columns},
                presence=presence(link, calibration, found.gram, settings.screening),
                ranked=ranked,
                scans=found.scans,
            )
        )
    return links, flaws


def _as_published(
    recordings: Sequence[Recording], settings: ModelSettings
) -> tuple[list[LinkIdentification], list[str]]:
    model, rate = recordings[0].model, recordings[0].rate
    check_paper_applies(model)
    if any(each.model.masses != model.masses for each in recordings):
        raise InputError("method paper cannot pool recordings of different masses")
    runs = [
        (run, each.rate) for each in recordings for run in each.runs if run.samples.shape[1] > 2
    ]
    states = [paper_state(model, *each) for each in runs]
    links, visited = [], np.hstack([state for state, _ in states])
    for link in paper_links(model, settings, visited):
        pieces = [paper_rows(link, *each) for each in states]
        gram, fit = paper_fit(link, pieces)
        equation = equation_of(link, {}, gram, fit, None, _ranges(visited))
        links.append(
            LinkIdentification(
                link, {}, fit, equation, pieces[0][:, :EXCERPT], states[0][0][:2, :EXCERPT], rate
            )
        )
    # The paper has no test of adequacy, so only a gross misfit is owned to.
    return links, [
        f"the equation at {e.link.location} leaves {e.equation.nmse:.3g}% of the variance, "
        "counting the noise that point differences magnify"
        for e in links
        if e.equation.nmse > 1
    ]


def _ranges(states: Array) -> dict[str, tuple[float, float]]:
    return {
        name: (float(each.min()), float(each.max()))
        for name, each in zip("xv", states, strict=False)
    }
