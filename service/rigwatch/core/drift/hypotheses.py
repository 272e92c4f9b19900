"""Causes that are not a coefficient: each is one number that corrects a channel or a given mass."""

from collections.abc import Iterator
from dataclasses import dataclass

from rigwatch.core.drift import thresholds as limit
from rigwatch.core.drift.baseline import Baseline
from rigwatch.core.samples import quantity_of
from rigwatch.core.window.distortions import DISTORTIONS
from rigwatch.core.window.lens import MASS, Corrections, Lens


@dataclass(frozen=True)
class Hypothesis:
    """`cost` is in nats, beyond that of any cause. `nudge` and `leap` are as in `Distortion`."""

    kind: str
    subject: str
    nudge: float
    cost: float
    leap: float = 0.0

    def __str__(self) -> str:
        return f"the {self.kind} of {self.subject}"

    def value(self, corrections: Corrections) -> float:
        return corrections.of(self.kind).get(self.subject, 0.0)

    def moved(self, corrections: Corrections, by: float) -> Corrections:
        return corrections.with_size(self.kind, self.subject, self.value(corrections) + by)


def hypotheses_for(lens: Lens, baseline: Baseline) -> Iterator[Hypothesis]:
    """Those that this rig's channels could show."""
    model, rate = lens.model, lens.optics.survey.scales.rate
    for channel, spread in zip(model.names, baseline.vitals.spread.tolist(), strict=True):
        cost = limit.RIVAL_NATS * (1 if quantity_of(channel) == "force" else 2)
        for kind, distortion in DISTORTIONS.items():
            if nudge := distortion.nudge(model, channel, spread, rate):
                yield Hypothesis(kind, channel, nudge, cost + distortion.cost, distortion.leap)
    for link in model.links:
        if link.mass:
            yield Hypothesis(MASS, link.location, 1e-3 * link.mass, limit.RIVAL_NATS)
