"""What can go wrong with a rig or its sensors, and when."""

import math
from dataclasses import KW_ONLY, dataclass, fields, replace
from typing import Literal, Self

import numpy as np

from rigwatch_sim.motion import PARAMETERS
from rigwatch_sim.rig import SimulationError, require_known
from rigwatch_sim.signals import Array

SENSOR_FAULTS = {
    "stuck": 0.0,
    "clipped": 1.0,
    "spiking": 20.0,
    "zero": 0.5,
    "gain": 1.1,
    "noisy": 0.2,
}


@dataclass(frozen=True)
class Fault:
    """Starts `at` a time, grows to full size in `ramp` seconds, and is repaired at `until`."""

    _: KW_ONLY
    at: float = 0.0
    ramp: float = 0.0
    until: float | None = None

    def __post_init__(self) -> None:
        for each in fields(self):
            if isinstance(value := getattr(self, each.name), float) and not math.isfinite(value):
                raise SimulationError(f"a fault's {each.name} must be finite, not {value}")
        if min(self.at, self.ramp) < 0 or (self.until is not None and self.until <= self.at):
            raise SimulationError("a fault starts at 0 s or later, and ends after it starts")

    def later(self, seconds: float) -> Self:
        """The same fault, starting and ending so much later."""
        return replace(self, at=self.at + seconds, until=self.until and self.until + seconds)

    def share(self, time: Array) -> Array:
        """How much of the fault is there at each time, from 0 to 1."""
        grown = np.clip((time - self.at) / self.ramp, 0, 1) if self.ramp else time >= self.at
        return np.where(time < (self.until or math.inf), grown, 0.0)


@dataclass(frozen=True)
class Change(Fault):
    """A link's coefficient, or a parameter such as `gap`, times `factor` and plus `add`."""

    term: str
    factor: float = 1.0
    add: float = 0.0
    link: int = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        require_known("term", self.term, PARAMETERS)


@dataclass(frozen=True)
class UnseenForce(Fault):
    """A force that no sensor measures acts on the first mass: many tones within a band."""

    rms: float
    low: float = 2.0
    high: float = 40.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 < self.low <= self.high:
            raise SimulationError("an unseen force needs a band with 0 < low <= high")

    def force(self, time: Array) -> Array:
        """The force at each time."""
        tones = np.geomspace(self.low, self.high, 24)
        wave = sum(np.sin(2 * np.pi * hz * time + n * n) for n, hz in enumerate(tones))
        return self.rms * math.sqrt(2 / len(tones)) * self.share(time) * wave


@dataclass(frozen=True)
class LostSamples(Fault):
    """Every channel is NaN: throughout, or for the first `seconds` of `every` so many."""

    seconds: float = 1.0
    every: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.ramp or not 0 < self.seconds <= self.every:
            raise SimulationError("samples are lost with no ramp, and for 0 < seconds <= every")

    def lost(self, time: Array) -> Array:
        """1 where the sample is lost, and 0 elsewhere."""
        return self.share(time) * ((time - self.at) % self.every < self.seconds)


@dataclass(frozen=True)
class SensorFault(Fault):
    """One channel misreads. `size` is a factor for `gain`, else in healthy standard deviations."""

    channel: str
    kind: Literal["stuck", "clipped", "spiking", "zero", "gain", "noisy"]
    size: float | None = None
    every: float = 0.1
    """The mean seconds between spikes."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require_known("sensor fault", self.kind, tuple(SENSOR_FAULTS))
        if self.every <= 0:
            raise SimulationError("spikes come every so many seconds, above 0")


class FaultySensor:
    """Applies a sensor fault to consecutive runs of readings."""

    def __init__(
        self, fault: SensorFault, mean: float, spread: float, rate: float, rng: np.random.Generator
    ) -> None:
        self.fault = fault
        self._mean, self._spread, self._rate, self._rng = mean, spread, rate, rng
        self._held: float | None = None

    def corrupt(self, time: Array, readings: Array) -> None:
        """Change `readings` in place."""
        share = self.fault.share(time)
        if not (active := share > 0).any():
            return
        true, share = readings[active], share[active]
        readings[active] = (1 - share) * true + share * self._misread(true)

    def _misread(self, true: Array) -> Array:
        size = SENSOR_FAULTS[self.fault.kind] if self.fault.size is None else self.fault.size
        amount = size * self._spread
        match self.fault.kind:
            case "stuck":
                self._held = true[0] if self._held is None else self._held
                return np.full_like(true, self._held)
            case "clipped":
                return np.clip(true, self._mean - amount, self._mean + amount)
            case "spiking":
                draw = self._rng.uniform(-1, 1, len(true))
                struck = abs(draw) * self.fault.every * self._rate < 1
                return true + amount * np.sign(draw) * struck
            case "zero":
                return true + amount
            case "gain":
                return true * size
            case "noisy":
                return true + amount * self._rng.standard_normal(len(true))
