"""Which equations a rig has, and the candidate terms of each, given its channels and settings."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from rigwatch.core.analyses.equation.design.band import BAND_TERMS, Band
from rigwatch.core.analyses.equation.design.link import Link, interned
from rigwatch.core.errors import InputError
from rigwatch.core.models.elements import Element
from rigwatch.core.models.equation import law_location, link_location
from rigwatch.core.models.structures import Structure, structure_of
from rigwatch.core.models.terms import (
    FAMILIES,
    HYSTERESIS_LAWS,
    HYSTERETIC_FORCE,
    INERTIA,
    OFFSET,
    term_named,
)
from rigwatch.core.samples import MOTIONS, NUMBERED, quantity_of
from rigwatch.core.settings import ModelSettings

BASE, BASE_DISPLACEMENT = BASES = "base_acceleration", "base_displacement"


class SignalLayout(NamedTuple):
    """The quantity and level of each signal: the channels, and then the motions that are derived
    from them. `motions` and `masses` are the model's."""

    signals: tuple[tuple[str, int], ...]
    motions: tuple[str, ...]
    masses: tuple[float | None, ...]


@dataclass(frozen=True)
class RigModel:
    """A rig's links, and the channel that holds each quantity at each level, from 0 up."""

    links: tuple[Link, ...]
    channels: dict[tuple[str, int], str]
    motions: tuple[str, ...]
    masses: tuple[float | None, ...]
    driven: bool
    band: Band | None = None

    @cached_property
    def structure(self) -> Structure:
        return structure_of(self.masses)

    @cached_property
    def integrates(self) -> bool:
        """Whether displacement must be integrated from velocity or acceleration."""
        return MOTIONS[0] not in self.motions

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The channels in use."""
        return tuple(sorted(self.channels.values()))

    @cached_property
    def layout(self) -> SignalLayout:
        derived = (name for name in MOTIONS[:2] if name not in self.motions)
        signals = sorted(self.channels, key=self.channels.__getitem__)
        signals += ((name, level) for name in derived for level in range(len(self.masses)))
        return SignalLayout(tuple(signals), self.motions, self.masses)

    def with_terms(self, names: Sequence[Sequence[str]]) -> "RigModel":
        """Only these candidates for each link, so that stored arrays outlive a larger library."""
        links = (
            link.with_terms(
                link.terms[link.index[name]] if name in link.index else term_named(name)
                for name in wanted
            )
            for link, wanted in zip(self.links, names, strict=True)
        )
        return replace(self, links=tuple(links))


def build_model(
    channels: Iterable[str], settings: ModelSettings, extra: Sequence[Element] = ()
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
    if settings.band:
        if levels > 1 or ("hysteretic_force", 0) in placed or settings.method == "paper":
            raise InputError("a band takes the motion of one point and its force, by method rvm")
        motions = motions[:1]
    placed = {at: name for at, name in placed.items() if at[0] in motions or at[0] not in MOTIONS}
    driven = any(quantity == "force" for quantity, _ in placed)
    masses = _masses(settings, levels, driven)
    families = set(settings.families) - set(settings.library)
    unasked = frozenset(
        term.name for name in families for term in FAMILIES[name] if not settings.terms
    )
    links = []
    for level, mass in enumerate(masses):
        hysteretic = ("hysteretic_force", level) in placed
        terms = _candidates(settings, extra, hysteretic, MOTIONS[0] in motions)
        always = {*settings.keep, *settings.terms}
        if settings.band and not settings.terms:
            always |= {"x", "v"}
            terms = tuple(t for t in terms if t.name in (*BAND_TERMS, *always) or t in extra)
        kept = tuple(i for i, term in enumerate(terms) if term.name in always)
        links.append(Link(link_location(level), level, terms, kept, mass, unasked=unasked))
        if hysteretic:
            location = law_location(level, levels)
            links.append(Link(location, level, HYSTERESIS_LAWS, (), 0.0, is_law=True))
    return RigModel(tuple(map(interned, links)), placed, motions, masses, driven, settings.band)


def place(channels: Sequence[str]) -> dict[tuple[str, int], str]:
    """Each channel that enters an equation, by its quantity and its level from 0 up."""
    placed: dict[tuple[str, int], str] = {}
    for name in channels:
        quantity = quantity_of(name)
        if quantity in NUMBERED or quantity in BASES:
            at = quantity, int(name[len(quantity) + 1 :] or 1) - 1
            if at in placed:
                raise InputError(f"{placed[at]} and {name} are the same channel: keep one")
            placed[at] = name
    if (BASE, 0) in placed:  # It needs no derivative, so it is the one to use.
        placed.pop((BASE_DISPLACEMENT, 0), None)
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
    settings: ModelSettings, extra: Sequence[Element], hysteretic: bool, sees_offset: bool
) -> tuple[Element, ...]:
    own = {term.name: term for term in extra}
    asked = [name for name in (*settings.terms, *settings.keep) if name != INERTIA]
    named = {name: own.get(name) or term_named(name) for name in asked}
    if OFFSET in named and not sees_offset:
        raise InputError("the term 1 cannot be seen without a displacement channel")
    for term in named.values():
        if not hysteretic and term.factors and any(term.factors[2]):
            raise InputError(f"the term {term.name} needs the channel hysteretic_force")
    if settings.terms:
        return tuple(named.values())
    offered = [term for name in settings.families for term in FAMILIES[name]]
    offered += [HYSTERETIC_FORCE] * hysteretic
    terms = {term.name: term for term in offered if sees_offset or term.name != OFFSET}
    return tuple((terms | own | named).values())
