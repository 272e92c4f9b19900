"""What a simulated rig is: its links, its drive and its sensors."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from rigwatch_sim.motion import DRIVES, PARAMETERS
from rigwatch_sim.signals import Excitation, Random, Schedule, Sine, Sweep

# In the order in which the integrator reports them.
QUANTITIES = ("displacement", "velocity", "hysteretic_force", "acceleration", "force")
REFERENCE_TEMPERATURE = 20.0


class SimulationError(ValueError):
    """A rig or a fault that cannot be simulated."""


@dataclass(frozen=True)
class Rig:
    """A chain of masses on the ground, driven at the first. One mass is a single oscillator."""

    links: tuple[Mapping[str, float], ...]
    """From the ground up, each link's coefficients by term name, with its `gap`, `exponent`,
    `travel`, `beta` and `gamma`. Terms of the hysteretic force's law start with `dz:`."""
    excitation: Excitation | None = field(default_factory=Random)
    """None leaves the rig to decay freely from `released_from`."""
    drive: Literal["force", "base", "servo", "motion"] = "force"
    """The excitation is a force, the base's acceleration, or a position commanded of a `servo`
    (which the rig pushes back on) or of an actuator that imposes the `motion` (which it cannot)."""
    gains: tuple[float, float] = (0.0, 0.0)
    """On position error and on velocity: they give a servo's force, an actuator's acceleration."""
    sensors: tuple[str, ...] = ("displacement", "velocity", "force")
    """The quantities measured, at every mass."""
    rate: float = 2048.0
    """Samples a second. Keep it ten times above the highest frequency of the excitation."""
    noise: float | Mapping[str, float] = 0.01
    """Sensor noise as a share of the healthy signal's spread, for all or for each quantity."""
    noise_cutoff: float | None = None
    """Low-pass the noise at this many hertz."""
    level: Schedule | None = None
    """Multiplies the excitation."""
    temperature: Schedule | None = None
    """Degrees Celsius. Measured if `sensors` has `temperature`."""
    thermal: float = -0.002
    """The share by which stiffness changes for each degree above 20."""
    released_from: float = 0.0
    """The first mass's displacement at time 0."""
    substeps: int = 4
    """Integration steps for each sample."""

    def __post_init__(self) -> None:
        known = (*QUANTITIES, "base_acceleration", "temperature")
        require_known("drive", self.drive, DRIVES)
        for sensor in self.sensors:
            require_known("sensor", sensor, known)
        for link in self.links:
            for name in link:
                require_known("term", name, PARAMETERS)
        if not (self.links and self.sensors and self.rate > 0 and self.substeps > 0):
            raise SimulationError("a rig needs a link, a sensor, and a positive rate and substeps")

    @property
    def channels(self) -> tuple[str, ...]:
        """The channels' names, which a chain numbers from the ground up."""
        names: list[str] = []
        for sensor in self.sensors:
            if len(self.links) == 1 or sensor not in QUANTITIES:
                names.append(sensor)
            else:
                count = 1 if sensor == "force" else len(self.links)
                names += [f"{sensor}_{mass + 1}" for mass in range(count)]
        return tuple(names)

    def under(self, kind: Literal["random", "sine", "sweep"]) -> "Rig":
        """This rig with its random drive, or a tone or a sweep of that RMS within that band."""
        if not isinstance(random := self.excitation, Random):
            raise SimulationError("this rig has no random excitation to exchange")
        peak = random.rms * 2**0.5
        excitations: dict[str, Excitation] = {
            "random": random,
            "sine": Sine(peak, random.high / 5),
            "sweep": Sweep(peak, random.low, random.high),
        }
        return replace(self, excitation=excitations[kind])

    def with_terms(self, terms: Mapping[str, float]) -> "Rig":
        """This rig with these coefficients set in every link."""
        return replace(self, links=tuple({**link, **terms} for link in self.links))


def require_known(what: str, name: str, known: tuple[str, ...]) -> None:
    """Refuse a name that is not among the known ones, and list them."""
    if name not in known:
        raise SimulationError(f"unknown {what} {name!r}: choose from {', '.join(known)}")
