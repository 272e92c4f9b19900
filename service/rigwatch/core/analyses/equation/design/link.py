"""One equation of a rig, and the columns of its design matrix."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import count

import numpy as np

from rigwatch.core.models.elements import Element, SignedPowerFactor, StatefulElement
from rigwatch.core.models.terms import (
    INERTIA,
    OFFSET,
    UNNAMED_COST,
    meaning_of,
)
from rigwatch.core.samples import Array, Indices


@dataclass(frozen=True)
class RestCriterion:
    """Below `speed` a link is at rest, where its friction is whatever holds it and obeys no law.

    Rows that lie largely at rest are left out. If the mass `sticks` between one slide and the
    next, so is every row that touches a moment of rest.
    """

    speed: float
    sticks: bool


@dataclass(frozen=True, eq=False)
class Link:
    """One equation, load = mass × acceleration + sum of coefficient × term, and its design matrix.

    Only this class knows the order of the columns: ask it for a term's column, or for a group of
    them. Stored arrays follow that order. It is the `terms`, their slopes against each nonlinear
    parameter, `inertia`, `load`, two `kinematic_residuals` and `unit`.

    A kinematic residual is the velocity, or acceleration, that another channel implies, less the
    measured one: noise alone on a soundly measured rig. `unit` is 1 in each usable row, and a row
    that is not usable is 0 throughout. `kept` are the columns of the terms that are always in the
    equation. `mass` is None where it must be found. A hysteresis law is a link with no mass,
    whose load is dz/dt. `unasked` names the candidates that the user's library does not hold.
    """

    location: str
    level: int
    terms: tuple[Element, ...]
    kept: tuple[int, ...]
    mass: float | None
    is_law: bool = False
    unasked: frozenset[str] = frozenset()
    rest: RestCriterion | None = None

    @property
    def sticks(self) -> bool:
        return bool(self.rest and self.rest.sticks)

    @cached_property
    def index(self) -> dict[str, int]:
        """The column of each term, and of the mass, by name."""
        return {term.name: i for i, term in enumerate(self.terms)} | {INERTIA: self.inertia}

    @cached_property
    def term_columns(self) -> range:
        return range(len(self.terms))

    @cached_property
    def slope_columns(self) -> dict[int, list[int]]:
        """By the column of each term that has nonlinear parameters, the columns of its slopes."""
        free = count(len(self.terms))
        having = ((i, term) for i, term in enumerate(self.terms) if term.parameters)
        return {i: [next(free) for _ in term.parameters] for i, term in having}

    @cached_property
    def slopes(self) -> list[int]:
        """The columns of all the slopes."""
        return [slope for slopes in self.slope_columns.values() for slope in slopes]

    @cached_property
    def regressors(self) -> range:
        """The columns of the terms and of their slopes."""
        return range(len(self.terms) + len(self.slopes))

    @cached_property
    def coefficients(self) -> slice:
        """The columns that have a coefficient: the regressors and the mass. An array over these
        alone is indexed by column like any other."""
        return slice(self.inertia + 1)

    @cached_property
    def inertia(self) -> int:
        return len(self.regressors)

    @cached_property
    def load(self) -> int:
        return self.inertia + 1

    @cached_property
    def kinematic_residuals(self) -> tuple[int, int]:
        return self.inertia + 2, self.inertia + 3

    @cached_property
    def unit(self) -> int:
        return self.inertia + 4

    @cached_property
    def width(self) -> int:
        return self.inertia + 5

    @cached_property
    def measured_columns(self) -> Indices:
        """Those that are linear in the channels: `v` (or -1), the kinematic residuals, the inertia
        and the load."""
        columns = self.index.get("v", -1), *self.kinematic_residuals, self.inertia, self.load
        return np.array(columns, np.int64)

    def terms_among(self, columns: Iterable[int]) -> list[int]:
        return list(filter(self.term_columns.__contains__, columns))

    def regressors_among(self, columns: Iterable[int]) -> list[int]:
        return list(filter(self.regressors.__contains__, columns))

    def with_slopes(self, columns: Sequence[int]) -> list[int]:
        """These terms' columns, and then those of their slopes."""
        if not self.slope_columns:
            return [*columns]
        return [*columns, *(s for column in columns for s in self.slope_columns.get(column, ()))]

    def term_at(self, column: int) -> Element | None:
        """The term whose column, or whose slope's, this is."""
        return self._owners[column] if column in self.regressors else None

    def name(self, column: int) -> str:
        """The term, or channel, that a column stands for."""
        return self._names[column]

    def meaning(self, name: str) -> str:
        """A term in an engineer's words."""
        return meaning_of(name, self.is_law)

    def keeping(self, columns: Iterable[int]) -> "Link":
        """This link, with the terms among these columns always in its equation."""
        return interned(replace(self, kept=tuple(self.terms_among(columns))))

    def with_terms(self, terms: Iterable[Element]) -> "Link":
        """This link with other candidates. Those that were kept still are."""
        listed, kept = tuple(terms), {self.name(column) for column in self.kept}
        columns = tuple(i for i, term in enumerate(listed) if term.name in kept)
        return interned(replace(self, terms=listed, kept=columns))

    def with_rest(self, rest: RestCriterion | None) -> "Link":
        return interned(replace(self, rest=rest))

    def with_unknown_mass(self) -> "Link":
        return interned(replace(self, mass=None))

    def is_spare(self, column: int) -> bool:
        """Whether an element is a candidate only while it is in the equation. One that the user
        did not ask for would slow every hop, and one with a hidden state would also cost rows."""
        is_costly = self.name(column) in self.unasked or column in self.stateful
        return is_costly and column not in self.kept

    def columns_from(self, other: "Link") -> dict[int, int]:
        """For each column of the same link with other candidates, this one's, if it has it."""
        moved = dict(enumerate(range(self.inertia, self.width), other.inertia))
        for column, term in enumerate(other.terms):
            if term.name in self.index:
                own = self.with_slopes([self.index[term.name]])
                moved |= dict(zip(other.with_slopes([column]), own, strict=True))
        return moved

    def rearranged(self, other: "Link", array: Array, fill: float = 0.0) -> Array:
        """An array whose every axis is over the `other` link's columns, over this one's."""
        old, new = _shared_columns(other, self, array.ndim)
        moved = np.full((self.width,) * array.ndim, fill)
        moved[new] = array[old]
        return moved

    @cached_property
    def factors(self) -> Indices:
        """Shape (terms, 3, 2): the power and signedness of x, v and z; 0 for no product."""
        factors = [term.factors or (SignedPowerFactor(),) * 3 for term in self.terms]
        return np.array(factors, np.int64).reshape(-1, 3, 2)

    @cached_property
    def functions(self) -> dict[int, Element]:
        """By column, the terms that have no hidden state and are no product of `factors`."""
        others = (each for each in enumerate(self.terms) if each[0] not in self.stateful)
        return {column: term for column, term in others if not term.factors}

    @cached_property
    def stateful(self) -> dict[int, StatefulElement]:
        """By column, the terms that have a hidden state."""
        others = (each for each in enumerate(self.terms) if not each[1].factors)
        return {column: term for column, term in others if isinstance(term, StatefulElement)}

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
        """Each column's prior cost, in nats."""
        return np.array([term.cost for term in self.terms] + [0.0] * (self.width - len(self.terms)))

    @cached_property
    def unnamed_costs(self) -> Array:
        """The same, but 0 for a term that has a plain physical name."""
        return np.where(self.costs >= UNNAMED_COST, self.costs, 0.0)

    @cached_property
    def pinned(self) -> Array:
        """A cost for each of the `coefficients`: -inf if it is always in, and +inf for a slope."""
        pinned = np.zeros(self.width)[self.coefficients]
        pinned[self.slopes] = np.inf
        pinned[[*self.kept, self.inertia]] = -np.inf
        return pinned

    @cached_property
    def frictions(self) -> list[int]:
        """The terms that become one when the motion has a single direction, or a single speed."""
        return [self.index[name] for name in (OFFSET, "sgn(v)", "v") if name in self.index]

    @cached_property
    def dissipative(self) -> frozenset[int]:
        return frozenset(i for i, term in enumerate(self.terms) if term.is_dissipative)

    @cached_property
    def linear(self) -> list[int]:
        """The columns of stiffness and damping."""
        return [self.index[name] for name in "xv" if name in self.index]

    @cached_property
    def _names(self) -> list[str]:
        others = INERTIA, "force", "kinematic residual", "kinematic residual", OFFSET
        return [*(term.name for term in self._owners), *others]

    @cached_property
    def _owners(self) -> list[Element]:
        return [*self.terms, *(term for term in self.terms for _ in term.parameters)]


def interned(link: Link) -> Link:
    """One object for equal links, so that rigs which are alike work out their columns once."""
    others = link.location, link.level, link.kept, link.mass, link.is_law, link.unasked, link.rest
    return _first_link_with(*map(id, link.terms), *others).setdefault("link", link)


@lru_cache(maxsize=256)
def _first_link_with(*fields: object) -> dict[str, Link]:
    """A place for it. The link keeps its terms alive, so their ids are not used again."""
    return {}


@lru_cache(maxsize=64)
def _shared_columns(old: Link, new: Link, axes: int) -> list[tuple[Indices, ...]]:
    """The index of the columns that both links have, in an array of each."""
    return [np.ix_(*[each] * axes) for each in zip(*new.columns_from(old).items(), strict=True)]
