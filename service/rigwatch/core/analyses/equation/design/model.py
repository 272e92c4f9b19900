"""Which equations a rig has, and the columns of each, given its channels and settings."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rigwatch.core.errors import InputError
from rigwatch.core.models.equation import law_location, link_location
from rigwatch.core.models.terms import (
    FAMILIES,
    HYSTERESIS_LAWS,
    HYSTERETIC_FORCE,
    INERTIA,
    ODD_COST,
    OFFSET,
    Term,
    meaning_of,
    term_named,
)
from rigwatch.core.samples import MOTIONS, NUMBERED, Array, Indices, quantity_of
from rigwatch.core.settings import ModelSettings

BASE = "base_acceleration"


@dataclass(frozen=True)
class Link:
    """One equation: load = mass × acceleration + sum of coefficient × term.

    Its columns are the `terms`, then the `slope_columns` (each term's derivative against its gap or
    exponent), then `inertia`, `load`, two `kinematic_residuals` and `unit`. The load is the force
    applied at and above this mass, less the inertia of the masses above. A kinematic residual is
    the velocity, or acceleration, that another channel implies, less the measured one: noise alone
    on a soundly measured rig. `mass` is None where it must be found. A hysteresis law is a link
    with no mass, whose load is dz/dt.
    """

    location: str
    level: int
    terms: tuple[Term, ...]
    kept: tuple[int, ...]
    mass: float | None
    is_law: bool = False

    @cached_property
    def index(self) -> dict[str, int]:
        return {term.name: i for i, term in enumerate(self.terms)} | {INERTIA: self.inertia}

    @cached_property
    def slope_columns(self) -> dict[int, int]:
        """The slope column of each term that has a gap or an exponent."""
        having = [i for i, term in enumerate(self.terms) if term.parameter]
        return {term: len(self.terms) + k for k, term in enumerate(having)}

    @cached_property
    def inertia(self) -> int:
        return len(self.terms) + len(self.slope_columns)

    @cached_property
    def load(self) -> int:
        return self.inertia + 1

    @property
    def kinematic_residuals(self) -> tuple[int, int]:
        return self.inertia + 2, self.inertia + 3

    @property
    def unit(self) -> int:
        return self.inertia + 4

    @cached_property
    def width(self) -> int:
        return self.inertia + 5

    @cached_property
    def factors(self) -> Indices:
        """Shape (terms, 3, 2): the power and signedness of x, v and z."""
        return np.array([term.factors for term in self.terms], np.int64).reshape(-1, 3, 2)

    @cached_property
    def functions(self) -> list[tuple[int, Term]]:
        """The terms that are no product of `factors`, with their columns."""
        return [(column, term) for column, term in enumerate(self.terms) if term.function]

    @cached_property
    def parents(self) -> Indices:
        """Shape (width, 2): the columns of an interaction's parents; -1 for a main effect."""
        table = np.full((self.width, 2), -1, np.int64)
        for i, term in enumerate(self.terms):
            if present := [self.index[name] for name in term.parents if name in self.index]:
                table[i] = present[0], present[-1]
        return table

    @cached_property
    def costs(self) -> Array:
        return np.array([term.cost for term in self.terms] + [0.0] * (self.width - len(self.terms)))

    @cached_property
    def odd_costs(self) -> Array:
        """The same, but 0 for a term that has a plain physical name."""
        return np.where(self.costs >= ODD_COST, self.costs, 0.0)

    @cached_property
    def pinned(self) -> Array:
        """A cost for each term, slope and the mass: -inf if it is always in, +inf for a slope."""
        pinned = np.zeros(self.inertia + 1)
        pinned[len(self.terms) :] = np.inf
        pinned[[*self.kept, -1]] = -np.inf
        return pinned

    @cached_property
    def frictions(self) -> list[int]:
        """The terms that become one when the motion has a single direction, or a single speed."""
        return [self.index[name] for name in (OFFSET, "sgn(v)", "v") if name in self.index]

    @cached_property
    def linear(self) -> list[int]:
        return [self.index[name] for name in "xv" if name in self.index]

    def meaning(self, name: str) -> str:
        """A term in an engineer's words."""
        return meaning_of(name, self.is_law)

    def name(self, column: int) -> str:
        """The term, or channel, that a column stands for."""
        if column >= self.inertia:
            return (INERTIA, "force", "slip", "slip", OFFSET)[column - self.inertia]
        slope = column - len(self.terms)
        return self.terms[column if slope < 0 else list(self.slope_columns)[slope]].name


@dataclass(frozen=True)
class RigModel:
    """A rig's links, and the channel that holds each quantity at each level, from 0 up."""

    links: tuple[Link, ...]
    channels: dict[tuple[str, int], str]
    motions: tuple[str, ...]
    masses: tuple[float | None, ...]
    driven: bool

    @property
    def integrates(self) -> bool:
        """Whether displacement must be integrated from velocity or acceleration."""
        return MOTIONS[0] not in self.motions

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The channels in use."""
        return tuple(sorted(self.channels.values()))

    def with_terms(self, names: Sequence[Sequence[str]]) -> "RigModel":
        """Only these candidates for each link, so that stored arrays outlive a larger library."""
        links = []
        for link, wanted in zip(self.links, names, strict=True):
            terms = tuple(link.terms[link.index[name]] for name in wanted)
            kept = tuple(i for i, name in enumerate(wanted) if link.index[name] in link.kept)
            links.append(replace(link, terms=terms, kept=kept))
        return replace(self, links=tuple(links))


def build_model(
    channels: Iterable[str], settings: ModelSettings, extra: Sequence[Term] = ()
) -> RigModel:
    """The model of a rig with these channels; `extra` holds a user's own candidate terms."""
    placed = place(sorted(channels))
    levels = 1 + max((level for _, level in placed), default=0)
    motions = tuple(m for m in MOTIONS if all((m, level) in placed for level in range(levels)))
    if not motions:
        raise InputError(
            "every mass needs displacement, velocity or acceleration, the same for all; "
            f"the channels are {', '.join(sorted(channels)) or 'none'}"
        )
    placed = {at: name for at, name in placed.items() if at[0] in motions or at[0] not in MOTIONS}
    driven = any(quantity == "force" for quantity, _ in placed)
    masses = _masses(settings, levels, driven)
    links = []
    for level, mass in enumerate(masses):
        hysteretic = ("hysteretic_force", level) in placed
        terms = _candidates(settings, extra, hysteretic, MOTIONS[0] in motions)
        always = {*settings.keep, *settings.terms}
        kept = tuple(i for i, term in enumerate(terms) if term.name in always)
        links.append(Link(link_location(level), level, terms, kept, mass))
        if hysteretic:
            location = law_location(level, levels)
            links.append(Link(location, level, HYSTERESIS_LAWS, (), 0.0, is_law=True))
    return RigModel(tuple(links), placed, motions, masses, driven)


def place(channels: Sequence[str]) -> dict[tuple[str, int], str]:
    """Each channel that enters an equation, by its quantity and its level from 0 up."""
    placed: dict[tuple[str, int], str] = {}
    for name in channels:
        quantity = quantity_of(name)
        if quantity in NUMBERED or quantity == BASE:
            at = quantity, int(name[len(quantity) + 1 :] or 1) - 1
            if at in placed:
                raise InputError(f"{placed[at]} and {name} are the same channel: keep one")
            placed[at] = name
    return placed


def _masses(settings: ModelSettings, levels: int, driven: bool) -> tuple[float | None, ...]:
    if settings.mass and len(settings.mass) != levels:
        raise InputError(f"mass has {len(settings.mass)} values, but the channels show {levels}")
    if settings.mass and not driven and not settings.mass[-1]:
        raise InputError("with mass 0 the force is the response, so it must be a channel")
    if settings.mass:
        return settings.mass
    if levels > 1:
        raise InputError(f"a chain needs its masses: give mass {levels} values, from the ground up")
    if not driven:
        return (1.0,)
    return (0.0 if settings.terms and INERTIA not in settings.terms else None,)


def _candidates(
    settings: ModelSettings, extra: Sequence[Term], hysteretic: bool, sees_offset: bool
) -> tuple[Term, ...]:
    own = {term.name: term for term in extra}
    asked = [name for name in (*settings.terms, *settings.keep) if name != INERTIA]
    named = {name: own.get(name) or term_named(name) for name in asked}
    if OFFSET in named and not sees_offset:
        raise InputError("the term 1 cannot be seen without a displacement channel")
    for term in named.values():
        if not hysteretic and any(term.factors[2]):
            raise InputError(f"the term {term.name} needs the channel hysteretic_force")
    if settings.terms:
        return tuple(named.values())
    offered = [term for name in sorted(set(settings.library)) for term in FAMILIES[name]]
    offered += [HYSTERETIC_FORCE] * hysteretic
    terms = {term.name: term for term in offered if sees_offset or term.name != OFFSET}
    return tuple((terms | own | named).values())
