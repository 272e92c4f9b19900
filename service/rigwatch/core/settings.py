"""How one rig is analysed. No default carries a physical unit other than time."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    GetPydanticSchema,
    SerializerFunctionWrapHandler,
    model_serializer,
    model_validator,
)
from pydantic_core import core_schema

from rigwatch.core.models.equation import law_location, link_location
from rigwatch.core.models.terms import (
    FAMILIES,
    HYSTERESIS_LAWS,
    HYSTERETIC_FORCE,
    INERTIA,
    UNASKED_FAMILIES,
)
from rigwatch.core.models.unit_system import UnitSystem
from rigwatch.core.samples import FREQUENCY, is_channel, quantity_of

MAX_HOPS_IN_WINDOW = 1000
MAX_HORIZON = 1e9
# The modal analysis's own defaults: ten minutes, and a day of them for the swing of temperature.
MODAL_WINDOW, MODAL_BASELINE_WINDOWS = 600.0, 144


def _listed(value: object) -> object:
    """Accept `"a, b"` and a lone value wherever a list is expected, as the flags do."""
    if isinstance(value, str):
        return [part.strip() for part in value.split(",") if part.strip()]
    return [value] if isinstance(value, int | float) else value


def one_of(*names: str) -> GetPydanticSchema:
    """`Literal`, for the names in a table."""
    return GetPydanticSchema(lambda *_: core_schema.literal_schema(list(names)))


Family = Annotated[str, one_of(*FAMILIES)]
Listed = BeforeValidator(_listed)
Frequency = Annotated[float, Field(gt=0)]
Chance = Annotated[float, Field(gt=0, lt=1)]


class Settings(BaseModel):
    """Frozen, finite, and strict about unknown keys."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True
    )


class ScreeningSettings(Settings):
    """The priors and the chain of the Gibbs screening (Kerschen et al., 2003)."""

    main: Chance = 0.25
    """Prior probability of a main effect."""
    with_parent: Chance = 0.10
    """Prior probability of an interaction when one of its parents is in the model."""
    without_parent: Chance = 0.01
    """Prior probability of an interaction when none of its parents is."""
    burn_in: int = Field(default=50, ge=0, le=1_000_000)
    """Sweeps that are discarded."""
    samples: int = Field(default=100, ge=1, le=1_000_000)
    """Sweeps that are counted."""
    seed: int = Field(default=0, ge=0, lt=2**32)
    """Seed of the chain."""


class Limit(Settings):
    """Absolute bounds on one coefficient, on one of a term's parameters, or on a frequency."""

    term: str
    """The term, such as `x`, or a mode, such as `frequency_1`."""
    parameter: str | None = None
    """A fitted field of the term, such as `gap` or `travel`, in place of its coefficient."""
    location: str = "0-1"
    """The equation that holds it."""
    below: float | None = None
    """Alert when the quantity is below this value."""
    above: float | None = None
    """Alert when the quantity is above this value."""
    horizon: float | None = Field(default=None, gt=0, le=MAX_HORIZON)
    """Seconds of notice: [forecast](forecasts.md) a bound that is expected within this time."""

    @property
    def mode(self) -> int | None:
        """The number of the mode, if `term` names one."""
        is_frequency = quantity_of(self.term) == FREQUENCY and is_channel(self.term)
        return int(self.term.rpartition("_")[2]) if is_frequency else None

    @property
    def bounds(self) -> list[tuple[float, int]]:
        """Each bound, with the sign of a value's excess over it when it is broken."""
        sides = (self.below, -1), (self.above, 1)
        return [(bound, sign) for bound, sign in sides if bound is not None]

    @model_validator(mode="after")
    def _has_a_bound(self) -> Self:
        if self.below is None and self.above is None:
            raise ValueError("a limit needs `below`, `above` or both")
        return self

    @model_validator(mode="after")
    def _names_one_quantity(self) -> Self:
        if self.mode and (self.parameter is not None or self.location != link_location(0)):
            raise ValueError(f"{self.term} is of the whole rig: give no `parameter` or `location`")
        if self.parameter is None:
            return self
        terms = (term for family in FAMILIES.values() for term in family if term.name == self.term)
        fitted = [each.name for term in terms for each in term.parameters]
        if self.parameter not in fitted:
            has = f"only {' and '.join(fitted)}" if fitted else "none"
            raise ValueError(f"{self.parameter!r} is no parameter of {self.term}, which has {has}")
        return self


class ModelSettings(Settings):
    """Which analysis is run, and which equations are considered."""

    analysis: str | None = None
    """`equation`, or `modal` for [modes](modes.md). By default the channels decide."""
    mass: Annotated[tuple[Annotated[float, Field(ge=0)], ...], Listed] = ()
    """Known masses, from the ground up, in the [units](units.md) of `value`; 0 for no inertia."""
    library: Annotated[tuple[Family, ...], Listed, Field(min_length=1)] = ("default",)
    """Families of candidate terms. Left out, `gap`, `hysteresis` and `power` are tried too."""
    keep: Annotated[tuple[str, ...], Listed] = ()
    """Terms that are always in the equation, such as `1`."""
    terms: Annotated[tuple[str, ...], Listed] = ()
    """Exactly these terms: no discovery."""
    band: Annotated[tuple[Frequency, Frequency] | None, Listed] = None
    """The lowest and highest frequency, in hertz, about the one mode whose equation is wanted."""
    method: Literal["rvm", "paper"] = "rvm"
    """`paper` is Fuentes et al. as published, for comparison."""
    screening: ScreeningSettings = ScreeningSettings()
    """Priors and chain length of the screening."""

    @model_validator(mode="after")
    def _band_is_usable(self) -> Self:
        if self.band and self.band[1] < 1.02 * self.band[0]:
            raise ValueError("band: give the lower frequency first, and one at least 2% higher")
        if self.band and self.analysis == "modal":
            raise ValueError("band: it is for an equation, and the analysis is modal")
        return self

    @property
    def has_units(self) -> bool:
        """Whether any channel's unit is known. It takes the settings of a source to know one."""
        return False

    def unit_system(self, channels: Iterable[str]) -> UnitSystem | None:
        """The units of an equation of these channels, if all are known."""
        return None

    @property
    def families(self) -> list[str]:
        """Those of the `library`, and the ones that are tried unasked if it was left out."""
        is_open = "library" not in self.model_fields_set and self.method == "rvm" and not self.band
        return sorted({*self.library, *UNASKED_FAMILIES * is_open})

    @model_serializer(mode="wrap")
    def _without_unnamed_library(self, handler: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """A library that is written out is a named one when it is read back."""
        fields: dict[str, Any] = handler(self)
        if "library" not in self.model_fields_set:
            fields.pop("library", None)
        return fields


class RigSettings(ModelSettings):
    """How a rig is watched."""

    window: float = Field(default=4.0, gt=0)
    """Seconds of samples in each equation. For modes the default is 600."""
    hop: float = Field(default=1.0, gt=0)
    """Seconds from one window to the next. For modes the default is `window`."""
    baseline: float = Field(default=60.0, gt=0)
    """Seconds of usable data, taken as healthy, to learn from. For modes the default is 144
    windows."""
    lateness: float = Field(default=5.0, ge=0, le=3600)
    """Seconds of sample time for which a hole in the samples is waited for."""
    sensitivity: float = Field(default=1.0, ge=0.1, le=2)
    """2 halves the least change that is reported, at more risk of a false alert; 0.5 doubles it."""
    min_change: dict[str, Annotated[float, Field(gt=0)]] = {}
    """For any term, the smallest change worth an alert, in the coefficient's own unit."""
    limits: tuple[Limit, ...] = ()
    """Absolute bounds, in the [units](units.md) of `value`."""

    def _default(self, key: str, value: float) -> None:
        """Replace the default of a key, which still counts as not given."""
        if key not in self.model_fields_set:
            object.__setattr__(self, key, value)

    @model_validator(mode="after")
    def _times_suit_the_analysis(self) -> Self:
        if self.analysis == "modal":
            self._default("window", MODAL_WINDOW)
            self._default("hop", self.window)
            self._default("baseline", MODAL_BASELINE_WINDOWS * self.window)
        return self

    @model_validator(mode="after")
    def _times_agree(self) -> Self:
        if self.hop > self.window:
            raise ValueError(f"hop ({self.hop:g} s) is longer than window ({self.window:g} s)")
        if self.window > MAX_HOPS_IN_WINDOW * self.hop:
            raise ValueError(f"window may be at most {MAX_HOPS_IN_WINDOW} times hop")
        if self.baseline < self.window:
            raise ValueError(
                f"baseline ({self.baseline:g} s) is shorter than window ({self.window:g} s)"
            )
        for each in self.limits:
            if each.horizon and each.horizon < self.window:
                raise ValueError(
                    f"limits: horizon ({each.horizon:g} s) is shorter than window "
                    f"({self.window:g} s): give it in seconds"
                )
        return self

    @model_validator(mode="after")
    def _watches_what_can_be_found(self) -> Self:
        """A misspelt term is in no equation, so it would read as 0 and break its limit."""
        if not self.min_change and not self.limits:
            return self
        offered = [term.name for each in self.families for term in FAMILIES[each]]
        forces = {INERTIA, *self.keep, *(self.terms or (*offered, HYSTERETIC_FORCE.name))}
        laws, levels = {term.name for term in HYSTERESIS_LAWS}, max(len(self.mass), 1)
        places = {link_location(level): forces for level in range(levels)}
        places |= {law_location(level, levels): laws for level in range(levels)}
        asked = [("min_change", term, forces | laws) for term in self.min_change]
        for each in (limit for limit in self.limits if not limit.mode):
            if each.location not in places:
                raise ValueError(f"limits: the location must be one of {', '.join(places)}")
            asked.append(("limits", each.term, places[each.location]))
        for key, term, known in asked:
            is_frequency = quantity_of(term) == FREQUENCY and is_channel(term)
            if term not in known and not (is_frequency and key == "min_change"):
                raise ValueError(f"{key}: {term!r} is not among {', '.join(sorted(known))}")
        return self
