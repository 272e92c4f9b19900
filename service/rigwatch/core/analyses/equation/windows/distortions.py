"""Ways in which a channel misreads that one number undoes. A new one is an entry below."""

from collections.abc import Callable
from dataclasses import dataclass

from rigwatch.core.analyses.equation.design.filters import advanced
from rigwatch.core.analyses.equation.design.model import RigModel
from rigwatch.core.samples import MOTIONS, Array, quantity_of


@dataclass(frozen=True)
class SensorDistortion:
    """A sensor error with one parameter, its size. A size of 0 is no error.

    `undo` takes a channel's samples, the size and the rate. `perturbation` gives the step for
    finite differences, from the model, the channel, its spread and the rate; or 0 where the rig
    cannot show this error. `second_start` is a size that Gauss-Newton steps from 0 would not reach.
    `reading` turns a size into the number that `wording` reports. `cost` is in nats, for an error
    that is less likely than the others.
    """

    undo: Callable[[Array, float, float], Array]
    perturbation: Callable[[RigModel, str, float, float], float]
    reading: Callable[[float], float]
    wording: str
    second_start: float = 0.0
    cost: float = 0.0


def _zero_perturbation(model: RigModel, channel: str, spread: float, _: float) -> float:
    """A force's zero is the term `1`, and integration removes every other."""
    return 1e-3 * spread * (quantity_of(channel) in MOTIONS and not model.integrates)


DISTORTIONS = {
    "gain": SensorDistortion(
        undo=lambda samples, size, _: samples * (1 + size),
        perturbation=lambda *_: 1e-3,
        reading=lambda size: 1 / (1 + size or 1e-9),
        wording="The gain of the {channel} channel is {value:.3g} times what it was.",
        second_start=-2.0,  # A reversed cable.
    ),
    "zero": SensorDistortion(
        undo=lambda samples, size, _: samples - size,
        perturbation=_zero_perturbation,
        reading=float,
        wording="The zero of the {channel} channel has shifted by {value:+.3g}.",
    ),
    "delay": SensorDistortion(
        undo=lambda samples, seconds, rate: advanced(samples, seconds * rate),
        perturbation=lambda _model, _channel, _spread, rate: 0.03 / rate,
        reading=float,
        wording="The delay of the {channel} channel has changed by {value:+.3g} s.",
        cost=6.0,  # Skew seldom changes, and a slight one mimics a change of damping.
    ),
}
