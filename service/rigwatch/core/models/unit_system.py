"""The units of an equation's coefficients, and their conversion to SI.

With lengths in units of L, forces in units of F and time in seconds, the coefficient of a term
of dimension length^l time^t force^f is in units of F / (L^l s^t F^f).
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from rigwatch.core.errors import InputError
from rigwatch.core.models.elements import Dimension, Values
from rigwatch.core.models.terms import INERTIA, term_named
from rigwatch.core.samples import MOTIONS, quantity_of
from rigwatch.core.units import Unit, kind_of

_MASS_UNITS = {"N s^2/m": "kg", "N m s^2/rad": "kg m^2"}


@dataclass(frozen=True, slots=True)
class SiConversion:
    """A value times `factor` is in the SI `unit`. The default stands for an unknown unit."""

    factor: float = 1.0
    unit: str = ""

    def __bool__(self) -> bool:
        return bool(self.unit)

    def __call__(self, value: float) -> float:
        return value * self.factor

    @property
    def suffix(self) -> str:
        """What follows a number for people: nothing, if the unit is unknown or is 1."""
        return "" if self.unit in ("", "1") else f" {self.unit}"

    def to_json(self, **values: float | None) -> dict[str, float | str]:
        """The values that are present, in SI, and their unit."""
        present = {name: self(each) for name, each in values.items() if each is not None}
        return {**present, "unit": self.unit}


@dataclass(frozen=True, slots=True)
class UnitSystem:
    """The sizes, in SI, of the units that an equation's lengths and forces are in.

    `length_unit` is m or rad. `force_unit` is N or N m, or is empty if the equation is per unit
    mass. `hysteretic_force` differs from `force` only where there is no force channel.
    """

    length: float
    force: float
    hysteretic_force: float
    length_unit: str
    force_unit: str

    @classmethod
    def of(cls, units: Mapping[str, Unit | None], has_mass: bool) -> "UnitSystem | None":
        """The system of channels with these units, or None unless all are known and agree."""
        first: dict[str, Unit] = {}
        for name, unit in units.items():
            if (kind := kind_of(name)) is None or kind == "temperature":
                continue
            if unit is None or not first.setdefault(kind, unit).agrees_with(unit):
                return None
        if not (motion := first.get("motion")):
            return None
        force = first.get("force")
        if force and "force" in map(quantity_of, units):
            return cls(motion.factor, force.factor, force.factor, motion.base, force.base)
        if force and not has_mass:
            return None
        # The load is then mass × acceleration, with the mass in kg.
        force_unit = ("N" if motion.base == "m" else "N m") if has_mass else ""
        hysteretic = force.factor if force else 1.0
        return cls(motion.factor, motion.factor, hysteretic, motion.base, force_unit)

    @property
    def si(self) -> "UnitSystem":
        return replace(self, length=1.0, force=1.0, hysteretic_force=1.0)

    def __str__(self) -> str:
        """The SI units that the equation is shown in."""
        return f"{self.force_unit or 'per unit mass'}, {self.length_unit}, s"

    def coefficient(self, term: str, values: Values = (), in_law: bool = False) -> SiConversion:
        """For a term whose parameters have these `values`, in a link or in a hysteresis law."""
        dimension = self._dimension(term, values)
        if dimension is None:
            return SiConversion()
        length, time, force = dimension
        subject = self.hysteretic_force if in_law else self.force
        factor = subject / (self.length**length * self.hysteretic_force**force)
        return SiConversion(factor, self._spell(Dimension(-length, -time - in_law, 1 - force)))

    def parameter(self, term: str, name: str) -> SiConversion:
        """For a term's nonlinear parameter, such as its gap."""
        (length, _, force) = dimension = next(
            each.dimension for each in term_named(term).parameters if each.name == name
        )
        return SiConversion(
            self.length**length * self.hysteretic_force**force, self._spell(dimension)
        )

    def motion(self, quantity: str) -> SiConversion:
        """For a displacement, a velocity or an acceleration."""
        return SiConversion(self.length, self._spell(Dimension(1, -MOTIONS.index(quantity))))

    def _dimension(self, term: str, values: Values) -> Dimension | None:
        if term == INERTIA:
            return Dimension(1, -2)
        try:
            element = term_named(term)
        except InputError:  # A user's own function.
            return None
        if len(values) < len(element.parameters):  # It is in no equation, so it has no exponent.
            values = (1.0,) * len(element.parameters)
        dimension = element.dimension(values)
        # A function such as sin(x) is of the number x, so it holds only in the units it was fit in.
        return Dimension() if dimension is None and self.length == 1 else dimension

    def _spell(self, dimension: Dimension) -> str:
        length, time, force = dimension
        if not self.force_unit:  # A force per unit mass is an acceleration.
            length, time, force = length + force, time - 2 * force, 0
        force_unit = self.force_unit
        if " " in force_unit and force != 1:
            force_unit = f"({force_unit})"
        powers = [(force_unit, force), (self.length_unit, length), ("s", time)]
        above = [_raised(symbol, power) for symbol, power in powers if power > 0]
        below = [_raised(symbol, -power) for symbol, power in powers if power < 0]
        text = " ".join(above) or "1"
        if below:
            text += f"/{below[0]}" if len(below) == 1 else f"/({' '.join(below)})"
        return _MASS_UNITS.get(text, text)


def _raised(symbol: str, power: float) -> str:
    return symbol if power == 1 else f"{symbol}^{power:.4g}"
