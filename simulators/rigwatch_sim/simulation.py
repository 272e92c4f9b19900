"""A rig in motion: blocks of samples, for as long as they are asked for."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np

from rigwatch_sim import motion
from rigwatch_sim.ambient import Ambient, AmbientMotion
from rigwatch_sim.faults import Change, Fault, FaultySensor, LostSamples, SensorFault, UnseenForce
from rigwatch_sim.rig import QUANTITIES, REFERENCE_TEMPERATURE, Rig, SimulationError, require_known
from rigwatch_sim.signals import Array, filtered_noise

Recording = dict[str, Array]

# Noise and sensor faults are sized by this much of the healthy rig's motion.
CALIBRATION_SECONDS = 8.0
_BEFORE, _AFTER = -int(motion.NEIGHBOURS[0]), int(motion.NEIGHBOURS[-1])
_EXCITATION, _NOISE, _SENSOR_FAULT = range(3)
# Without this parameter, the term's hidden state does not move.
_NEEDS = {"slip(x)": "travel", "bouc_wen(x)": "beta"}


def _generator(seed: int, *purpose: int) -> np.random.Generator:
    """Each use of chance has its own stream, so none depends on block size or on another."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=purpose))


class _Structure:
    """The rig's true motion, before any sensor."""

    def __init__(self, rig: Rig, seed: int, faults: list[Fault]) -> None:
        self.rig, self.faults, self.count = rig, faults, 0
        self._links = np.array(
            [[link.get(name, 0.0) for name in motion.PARAMETERS] for link in rig.links], float
        )
        self._state = np.zeros((motion.STATES, len(rig.links)))
        self._state[0, 0] = rig.released_from
        self._weights = motion.interpolation_weights(rig.substeps)
        rng = _generator(seed, _EXCITATION)
        self._wave = rig.excitation.start(rig.rate, rng) if rig.excitation else np.zeros_like
        self._ahead = self._wave(np.arange(-_BEFORE, _AFTER) / rig.rate)

    def parameters(self, time: Array) -> tuple[Array, dict[tuple[int, int], Array]]:
        """The healthy table of links, and the values over `time` of the cells that move."""
        moving: dict[tuple[int, int], Array] = {}
        if self.rig.temperature:
            warmth = self.rig.temperature(time) - REFERENCE_TEMPERATURE
            for link, stiffness in enumerate(self._links[:, motion.STIFFNESS]):
                moving[link, motion.STIFFNESS] = stiffness * (1 + self.rig.thermal * warmth)
        for fault in self.faults:
            if isinstance(fault, Change):
                cell = fault.link - 1, motion.PARAMETERS.index(fault.term)
                value = moving.get(cell, self._links[cell])
                moving[cell] = value + fault.share(time) * (value * (fault.factor - 1) + fault.add)
        return self._links.copy(), moving

    def advance(self, count: int) -> Recording:
        """The next `count` samples of `time` and of each channel."""
        rig = self.rig
        padded = np.arange(self.count - _BEFORE, self.count + count + _AFTER) / rig.rate
        time = padded[_BEFORE:-_AFTER]
        inputs = np.zeros((2, len(padded)))
        inputs[0] = np.concatenate([self._ahead, self._wave(padded[-count:])])
        self._ahead = inputs[0, count:].copy()
        if rig.level:
            inputs[0] *= rig.level(padded)
        inputs[1] = sum(f.force(padded) for f in self.faults if isinstance(f, UnseenForce))

        links, moving = self.parameters(time)
        out = np.empty((len(QUANTITIES), len(links), count))
        motion.integrate(
            self._state,
            links,
            np.array(list(moving), np.int64).reshape(-1, 2),
            np.array(list(moving.values()), float).reshape(-1, count),
            inputs,
            self._weights,
            motion.DRIVES.index(rig.drive),
            (float(rig.gains[0]), float(rig.gains[1])),
            1 / rig.rate,
            out,
        )
        self.count += count
        if not (finite := np.isfinite(out).all(axis=(0, 1))).all():
            raise SimulationError(
                f"the motion grew without bound by {time[finite.argmin()]:g} s: "
                "the rig is unstable, has no mass, or is too stiff for its sample rate"
            )

        signals = {"time": time}
        for name in rig.channels:
            if name == "temperature":
                steady = np.full(count, REFERENCE_TEMPERATURE)
                signals[name] = rig.temperature(time) if rig.temperature else steady
            elif name == "base_acceleration":
                signals[name] = inputs[0, _BEFORE:-_AFTER] * (rig.drive == "base")
            else:
                quantity, _, mass = name.rpartition("_") if len(links) > 1 else (name, "", "1")
                signals[name] = out[QUANTITIES.index(quantity), int(mass) - 1]
        return signals


class _AmbientStructure(_Structure):
    """A building's true motion, under loads on every floor."""

    def __init__(self, rig: Rig, seed: int, faults: list[Fault]) -> None:
        super().__init__(rig, seed, faults)
        assert isinstance(rig.excitation, Ambient)
        self._frost, rng = rig.excitation.frost, _generator(seed, _EXCITATION)
        self._motion = AmbientMotion(rig.excitation, rig.rate, len(rig.links), rng, self._links_at)

    def parameters(self, time: Array) -> tuple[Array, dict[tuple[int, int], Array]]:
        links, moving = super().parameters(time)
        if self.rig.temperature:
            frozen = 1 + self._frost * np.maximum(-self.rig.temperature(time), 0)
            for link in range(len(links)):
                moving[link, motion.STIFFNESS] = moving[link, motion.STIFFNESS] * frozen
        return links, moving

    def advance(self, count: int) -> Recording:
        rig = self.rig
        time, moved = (
            np.arange(self.count, self.count + count) / rig.rate,
            self._motion.advance(count),
        )
        self.count += count
        if not np.isfinite(moved).all():
            raise SimulationError(f"the motion grew without bound by {time[-1]:g} s")
        steady = np.full(count, REFERENCE_TEMPERATURE)
        signals = {
            "time": time,
            "temperature": rig.temperature(time) if rig.temperature else steady,
        }
        for name, floors in zip(("displacement", "velocity", "acceleration"), moved, strict=True):
            signals |= {name: floors[0]} | {f"{name}_{n}": x for n, x in enumerate(floors, 1)}
        return {name: signals.get(name, np.zeros(count)) for name in ("time", *rig.channels)}

    def _links_at(self, time: float) -> tuple[Array, Array, Array]:
        links, moving = self.parameters(np.array([time]))
        for cell, values in moving.items():
            links[cell] = values[0]
        mass, damping, stiffness = (links[:, motion.PARAMETERS.index(name)] for name in "avx")
        if min(mass.min(), stiffness.min()) <= 0:
            raise SimulationError("each storey of a building needs mass and stiffness")
        return mass, damping, stiffness


class Simulation:
    """A running rig. The same rig, faults and seed give the same samples in blocks of any size."""

    def __init__(self, rig: Rig, faults: Iterable[Fault] = (), seed: int = 0) -> None:
        self.rig, self._seed = rig, seed
        self._faults: list[Fault] = []
        structure = _AmbientStructure if isinstance(rig.excitation, Ambient) else _Structure
        self._structure = structure(rig, seed, self._faults)
        pilot = structure(replace(rig, level=None, temperature=None), seed, [])
        healthy = pilot.advance(max(256, round(CALIBRATION_SECONDS * rig.rate)))
        self._scales = {name: (healthy[name].mean(), healthy[name].std()) for name in rig.channels}
        self._noise = {name: self._noise_of(name, n) for n, name in enumerate(rig.channels)}
        self._sensors: list[FaultySensor] = []
        for fault in faults:
            self._schedule(fault)

    @property
    def time(self) -> float:
        """The time of the next sample, in seconds from the start."""
        return self._structure.count / self.rig.rate

    def inject(self, fault: Fault) -> None:
        """Add a fault to the running rig. Its `at` and `until` count from now."""
        self._schedule(fault.later(self.time))

    def repair(self) -> None:
        """End every fault now, and cancel those to come."""
        self._faults.clear()
        self._sensors.clear()

    def read(self, count: int) -> Recording:
        """The next `count` samples of `time` and of each channel. Lost samples are NaN."""
        if count < 1:
            raise SimulationError("a block needs at least one sample")
        block = self._structure.advance(count)
        time = block["time"]
        for name, noise in self._noise.items():
            block[name] = block[name] + noise(count)
        for sensor in self._sensors:
            sensor.corrupt(time, block[sensor.fault.channel])
        for fault in self._faults:
            if isinstance(fault, LostSamples):
                lost = fault.lost(time) > 0
                for name in self.rig.channels:
                    block[name][lost] = np.nan
        return block

    def stream(self, seconds: float, block: float = 1.0) -> Iterator[Recording]:
        """The next `seconds`, which may be infinite, in blocks of `block` seconds."""
        left, size = np.rint(seconds * self.rig.rate), max(1, round(block * self.rig.rate))
        while left > 0:
            yield self.read(int(min(size, left)))
            left -= size

    def parameters(self, time: float | None = None) -> dict[str, dict[str, float]]:
        """By location, every true value that is not 0 at `time` (default: now)."""
        links, moving = self._structure.parameters(np.array([self.time if time is None else time]))
        for cell, values in moving.items():
            links[cell] = values[0]
        return {
            f"{i}-{i + 1}": {n: float(v) for n, v in zip(motion.PARAMETERS, row, strict=True) if v}
            for i, row in enumerate(links)
        }

    def equations(self, time: float | None = None) -> dict[str, dict[str, float]]:
        """The true coefficients at `time` (default: now), by location and term."""
        equations: dict[str, dict[str, float]] = {}
        for location, values in self.parameters(time).items():
            terms = equations[location] = {}
            for name, value in values.items():
                if name.startswith("dz:"):
                    terms["z"] = 1.0
                    equations.setdefault("z", {})[name.removeprefix("dz:")] = value
                elif name not in motion.NONLINEAR_PARAMETERS:
                    terms[name] = value
        return equations

    def _schedule(self, fault: Fault) -> None:
        if isinstance(fault, Change):
            links = tuple(str(n + 1) for n in range(len(self.rig.links)))
            require_known("link", str(fault.link), links)
            self._check_it_acts(fault)
        if isinstance(fault, UnseenForce) and isinstance(self.rig.excitation, Ambient):
            raise SimulationError("every force on a building is unseen already")
        if isinstance(fault, SensorFault):
            require_known("channel", fault.channel, self.rig.channels)
            rng = _generator(self._seed, _SENSOR_FAULT, len(self._sensors))
            mean, spread = self._scales[fault.channel]
            self._sensors.append(FaultySensor(fault, mean, spread, self.rig.rate, rng))
        self._faults.append(fault)

    def _check_it_acts(self, change: Change) -> None:
        """A rehearsal in which nothing happens would pass for a missed alert."""
        if isinstance(self.rig.excitation, Ambient):
            require_known("term of a building", change.term, ("a", "v", "x"))
        given = {name for name, value in self.rig.links[change.link - 1].items() if value}
        given |= {f.term for f in self._faults if isinstance(f, Change) and f.link == change.link}
        if not change.add and change.term not in given:
            raise SimulationError(f"this rig has no {change.term} to scale: add an amount instead")
        if (needed := _NEEDS.get(change.term)) and needed not in given:
            raise SimulationError(f"{change.term} needs its {needed}: add that first")

    def _noise_of(self, channel: str, number: int) -> Callable[[int], Array]:
        share, rng = self.rig.noise, _generator(self._seed, _NOISE, number)
        if not isinstance(share, int | float):
            share = share.get(channel.rstrip("_0123456789"), 0.0)
        size, cutoff = share * self._scales[channel][1], self.rig.noise_cutoff
        draw = filtered_noise(self.rig.rate, rng, cutoff) if cutoff else rng.standard_normal
        return lambda count: size * draw(count)


def simulate(rig: Rig, seconds: float, faults: Iterable[Fault] = (), seed: int = 0) -> Recording:
    """A whole recording: `time` and each channel, as arrays."""
    return Simulation(rig, faults, seed).read(round(seconds * rig.rate))
