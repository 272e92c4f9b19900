"""All that turns a rig's samples into rows. It is fixed while the baseline is learnt."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from rigwatch.core.discovery.fit import Tuning
from rigwatch.core.discovery.survey import Survey
from rigwatch.core.regression.filters import Filters, filters_for
from rigwatch.core.regression.model import Model
from rigwatch.core.regression.rows import Motion, Run
from rigwatch.core.regression.shapes import Shape
from rigwatch.core.regression.whitening import ORDER
from rigwatch.core.samples import Array
from rigwatch.core.window.distortions import DISTORTIONS

MASS = "mass"


@dataclass(frozen=True)
class Optics:
    """What calibration found, as plain data. `centres` are the channels' means; the rest is for
    each link. `terms` records the candidates, whose order all the stored arrays follow."""

    channels: list[str]
    centres: Array
    survey: Survey
    terms: list[list[str]]
    tunings: list[Tuning]
    whitening: list[Array]


@dataclass(frozen=True)
class Corrections:
    """Changes that no coefficient can stand for, undone before rows are made.

    `sizes` holds each of the `DISTORTIONS` by channel, and what is added to a given `MASS` by
    location. `shapes` replace gaps and exponents, by location.
    """

    sizes: dict[str, dict[str, float]] = field(default_factory=dict)
    shapes: dict[str, dict[str, Shape]] = field(default_factory=dict)

    def of(self, kind: str) -> dict[str, float]:
        return self.sizes.get(kind, {})

    def with_size(self, kind: str, subject: str, size: float) -> "Corrections":
        """A size of 0 leaves no trace, so that equal corrections compare equal."""
        sizes = {name: each for name, each in (self.of(kind) | {subject: size}).items() if each}
        kinds = {name: each for name, each in (self.sizes | {kind: sizes}).items() if each}
        return replace(self, sizes=kinds)

    @property
    def distortions(self) -> list[tuple[str, str, float]]:
        """Each one's kind, channel and size."""
        return [(kind, *each) for kind in DISTORTIONS for each in self.of(kind).items()]


@dataclass(frozen=True)
class Lens:
    """A model, seen through its optics and some corrections."""

    model: Model
    optics: Optics
    corrections: Corrections = field(default_factory=Corrections)

    @cached_property
    def filters(self) -> Filters:
        return filters_for(self.optics.survey.scales)

    @cached_property
    def reach(self) -> int:
        """How many samples one whitened row depends on."""
        return self.filters.span + ORDER * self.filters.step

    @cached_property
    def shapes(self) -> list[dict[str, Shape]]:
        return [
            tuning.shapes | self.corrections.shapes.get(link.location, {})
            for link, tuning in zip(self.model.links, self.optics.tunings, strict=True)
        ]

    def rows_in(self, runs: Sequence[Run]) -> float:
        """About how many whitened rows these give."""
        return sum(max(run.samples.shape[1] - self.reach, 0) for run in runs) / self.filters.step

    def corrected(self, runs: Sequence[Run]) -> Sequence[Run]:
        """The samples as sound sensors would have given them."""
        if distortions := self.corrections.distortions:
            runs = [Run(run.first, run.samples.copy()) for run in runs]
        for kind, channel, size in distortions:
            row, rate = self.model.names.index(channel), self.optics.survey.scales.rate
            for run in runs:
                run.samples[row] = DISTORTIONS[kind].undo(run.samples[row], size, rate)
        return runs

    def motions(self, runs: Sequence[Run]) -> list[Motion]:
        """Those of the runs that are long enough for a whitened row."""
        motions = (Motion(self.weighed, self.filters, run) for run in self.corrected(runs))
        return [motion for motion in motions if motion.count > ORDER]

    def rows(self, motion: Motion, index: int) -> Array:
        """The rows of link `index`. A given mass that has changed is taken out of the load."""
        link = self.model.links[index]
        rows = motion.rows(link, self.shapes[index])
        if added := self.corrections.of(MASS).get(link.location):
            rows[link.load] -= added * rows[link.inertia]
        return rows

    @cached_property
    def weighed(self) -> Model:
        """The model, with each given mass as it is now."""
        masses = list(self.model.masses)
        for link in self.model.links:
            if added := self.corrections.of(MASS).get(link.location):
                masses[link.level] = (link.mass or 0.0) + added
        return replace(self.model, masses=tuple(masses))
