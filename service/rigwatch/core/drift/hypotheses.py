"""Causes that are not a coefficient: each is one number that corrects a channel or a given mass."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from rigwatch.core.drift import thresholds as limit
from rigwatch.core.drift.baseline import Baseline, Yardstick
from rigwatch.core.samples import Array, quantity_of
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


def levers_of(
    lens: Lens, baseline: Baseline, yardstick: Yardstick, held: Corrections
) -> dict[Hypothesis, Array]:
    """Those that a link's statistics can undo with no samples: a given mass, and the gain of a
    force that is the whole load. Each takes so much of each column from the load, for its size."""
    link, model, columns = yardstick.link, lens.model, np.eye(yardstick.link.width)
    levers = {}
    if yardstick.normal.least[link.inertia]:
        levers[MASS, link.location] = columns[link.inertia]
    force = model.channels.get(("force", link.level))
    if force and link.level == len(model.masses) - 1 and not link.is_law:
        undone = held.of("gain").get(force, 0.0)
        levers["gain", force] = -columns[link.load] / (1 + undone)
    return {
        each: levers[each.kind, each.subject]
        for each in hypotheses_for(lens, baseline)
        if (each.kind, each.subject) in levers
    }
