"""How a rig's masses are joined, and so which channels make which link: the `Structure` protocol.

Levels count from 0 at the ground. The link at a level joins its mass to the one below.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from rigwatch.core.samples import Array


class Structure(Protocol):
    """Each link obeys load = mass × acceleration + the force of its terms.

    The bodies here are those of a single link, which a subclass inherits.
    """

    @property
    def masses(self) -> tuple[float | None, ...]:
        """One for each level: None where it must be found, and 0 where there is no inertia."""

    @property
    def is_motion_imposed(self) -> bool:
        """Whether the force is the response to the motion, so that there is no free run."""
        return False

    def deformation(self, level: int, motions: Sequence[Array]) -> Array:
        """A link's x, or its v, from that of each mass."""
        return motions[level]

    def load(
        self, level: int, forces: Mapping[int, Array], accelerations: Sequence[Array]
    ) -> Array:
        """The force that a link and its own mass carry, from those applied at each level."""
        return forces[level] if level in forces else np.zeros_like(accelerations[level])


@dataclass(frozen=True)
class SingleMass(Structure):
    """One oscillator: f = m a + g(x, v)."""

    mass: float | None

    @property
    def masses(self) -> tuple[float | None, ...]:
        return (self.mass,)


@dataclass(frozen=True)
class ImposedMotion(Structure):
    """A component with no inertia, such as a damper in a test machine: f = g(x, v)."""

    @property
    def masses(self) -> tuple[float | None, ...]:
        return (0.0,)

    @property
    def is_motion_imposed(self) -> bool:
        return True


@dataclass(frozen=True)
class Chain(Structure):
    """Known masses in series. Link i deforms by x_i - x_(i-1), and its load is

    sum over j >= i of f_j  -  sum over j > i of m_j a_j.
    """

    known_masses: tuple[float, ...]

    @property
    def masses(self) -> tuple[float | None, ...]:
        return self.known_masses

    @property
    def is_motion_imposed(self) -> bool:
        return 0 in self.known_masses

    def deformation(self, level: int, motions: Sequence[Array]) -> Array:
        return motions[level] - motions[level - 1] if level else motions[level]

    def load(
        self, level: int, forces: Mapping[int, Array], accelerations: Sequence[Array]
    ) -> Array:
        load = np.zeros_like(accelerations[level])
        for above in range(level, len(self.known_masses)):
            if above in forces:
                load += forces[above]
            if above > level:
                load -= self.known_masses[above] * accelerations[above]
        return load


def structure_of(masses: Sequence[float | None]) -> Structure:
    """The structure that has these masses, from the ground up."""
    if len(masses) > 1:
        return Chain(tuple(mass or 0.0 for mass in masses))
    return ImposedMotion() if masses[0] == 0 else SingleMass(masses[0])
