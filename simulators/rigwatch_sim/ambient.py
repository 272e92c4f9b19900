"""A linear building under wind and traffic that no sensor measures.

Its stiffness is held for `SEGMENT_S` at a time, and the load from one sample to the next, so each
segment is integrated exactly, in the complex modes of its own state matrix.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rigwatch_sim.signals import Array, Schedule

SEGMENT_S = 10.0


@dataclass(frozen=True)
class Ambient:
    """Random forces on every mass of a chain, whose links act through `a`, `v` and `x` alone."""

    wind: float = 1.0
    """The RMS of the gusts on each floor. Their spectrum falls above 0.5 Hz."""
    traffic: float = 0.1
    """The RMS of the broadband force on each floor, between vehicles."""
    passes: float = 0.02
    """Vehicles a second. Each raises that force about tenfold, for a few seconds."""
    frost: float = 0.01
    """The share by which stiffness rises for each degree below 0, beyond the rig's `thermal`."""

    def start(self, rate: float, rng: np.random.Generator) -> Schedule:
        """No load is measured, so a force channel reads 0."""
        return np.zeros_like


class AmbientMotion:
    """The floors' true motion. `links_at` gives the mass, damping and stiffness of each storey."""

    def __init__(
        self,
        load: Ambient,
        rate: float,
        floors: int,
        rng: np.random.Generator,
        links_at: Callable[[float], tuple[Array, Array, Array]],
    ) -> None:
        self._load, self._rate, self._rng, self._links_at = load, rate, rng, links_at
        self._length, self._made = max(round(SEGMENT_S * rate), 1), 0
        self._state, self._gusts = np.zeros(2 * floors), np.zeros((floors, 1))
        self._ready = np.empty((3, floors, 0))
        self._segment()  # So that the building is already moving at time 0.
        self._made = 0

    def advance(self, count: int) -> Array:
        """The next displacements, velocities and accelerations, of shape (3, floor, count)."""
        segments = -(-(count - self._ready.shape[2]) // self._length)
        if segments > 0:
            made = (self._segment() for _ in range(segments))
            self._ready = np.concatenate([self._ready, *made], axis=2)
        motion, self._ready = self._ready[..., :count], self._ready[..., count:]
        return motion.copy()

    def _segment(self) -> Array:
        from scipy.signal import lfilter

        mass, damping, stiffness = self._links_at((self._made + self._length / 2) / self._rate)
        floors, force = len(mass), self._forces() / mass[:, None]
        drift = np.eye(floors) - np.eye(floors, k=-1)
        restoring = np.hstack([drift.T * each @ drift for each in (stiffness, damping)])
        matrix = np.vstack([np.eye(floors, 2 * floors, floors), -restoring / mass[:, None]])
        poles, vectors = np.linalg.eig(matrix)
        inverse, decays = np.linalg.inv(vectors), np.exp(poles / self._rate)
        drives = ((decays - 1) / poles)[:, None] * (inverse[:, floors:] @ force)
        # Of each conjugate pair one is integrated, and counts twice.
        kept = np.flatnonzero(poles.imag >= 0)
        starts = inverse @ self._state
        modal = [lfilter([1], [1, -decays[i]], np.r_[starts[i], drives[i]]) for i in kept]
        states = (vectors[:, kept] * (1 + (poles[kept].imag > 0)) @ np.array(modal)).real
        self._state, states = states[:, -1], states[:, :-1]
        self._made += self._length
        return np.array([states[:floors], states[floors:], matrix[floors:] @ states + force])

    def _forces(self) -> Array:
        from scipy.signal import lfilter

        load, rng, shape = self._load, self._rng, (len(self._gusts), self._length)
        memory = np.exp(-np.pi / self._rate)
        gain = load.wind * np.sqrt(1 - memory**2)
        wind, self._gusts = lfilter([gain], [1, -memory], rng.normal(size=shape), zi=self._gusts)
        time, level = np.linspace(0, SEGMENT_S, self._length), np.ones(self._length)
        for _ in range(rng.poisson(load.passes * SEGMENT_S)):
            peak, at = 10 * rng.lognormal(sigma=0.5), rng.uniform(3, SEGMENT_S - 3)
            level += peak * np.exp(-((time - at) ** 2) / 2)
        return np.asarray(wind + load.traffic * level * rng.normal(size=shape))
