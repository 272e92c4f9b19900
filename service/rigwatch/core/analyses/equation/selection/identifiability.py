"""When the data cannot tell. A confident wrong equation is the worst outcome."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import permutations

import numpy as np

from rigwatch.core.analyses.equation.design.gram import Gram
from rigwatch.core.analyses.equation.design.link import Link
from rigwatch.core.analyses.equation.selection.fit import LinkCalibration, LinkFit, force_scale
from rigwatch.core.analyses.equation.selection.squares import as_indices, sweep
from rigwatch.core.compiled import compiled
from rigwatch.core.models.terms import FRICTION, INERTIA, is_built_in, meaning_of
from rigwatch.core.samples import Array, Indices

# What is peculiar to a term must have this many times the energy of the noise in it.
ABOVE_NOISE = 4.0
# Less than this share of a column's energy is rounding and the filters' ripple.
RESOLVED = 1e-9
# Columns that differ by less than this share of their energy differ only in a few rows.
TWINS = 0.01
# A mass is a finding only this many standard deviations above zero.
MASS_SIGMAS = 4.0
# A random motion is at rest for 4% of the time. A mass that sticks obeys no sgn(v) law.
MOST_RESTING = 0.25
# As a share of the force.
LIGHT_DAMPING = 0.01

STICKS = "the mass sticks for much of the time, when friction obeys no law in v: drive it harder"


def why_unidentifiable(
    link: Link, calibration: LinkCalibration, gram: Gram, fit: LinkFit, resting: float
) -> str | None:
    """Why this fit is no finding, and what to do; None if it is one."""
    has_friction = link.mass != 0 and link.index.get(FRICTION) in fit.columns
    if resting > MOST_RESTING and has_friction and not link.rest:
        return STICKS
    # Light damping is reported as the equivalent viscous damping, whatever its true kind.
    damping, least = link.index.get("v"), LIGHT_DAMPING * force_scale(link, gram, fit.values)
    columns = [c for c in fit.columns if c != damping or abs(fit.values[c]) * gram.rms[c] > least]
    if reason := confounding(link, calibration, gram, columns):
        return reason
    mass, std = fit.values[link.inertia], fit.stds[link.inertia]
    if link.mass is None and mass < -MASS_SIGMAS * std:
        return (
            "the mass comes out negative: check the signs of the force and the motion, "
            "or give mass 0 if the motion is imposed"
        )
    if link.mass is None and not mass > MASS_SIGMAS * std:
        return "the force shows no inertia: give the mass, or 0 if the motion is imposed"
    return None


def confounding(
    link: Link, calibration: LinkCalibration, gram: Gram, columns: Sequence[int]
) -> str | None:
    """Which of these terms the motion cannot tell apart, from each other or from a plain twin."""
    fitted, frictions = _columns_to_tell(link, *columns)
    ratio, first, second = _weakest(gram.white, calibration.noise, gram.rows, fitted)
    alike = _alike_pairs(gram.plain, frictions, TWINS)
    if ratio >= ABOVE_NOISE and not alike:
        return None
    pairs = permutations(link.frictions, 2)
    twins = [pair for pair in pairs if pair[0] in fitted and _alike(gram.plain, *pair, TWINS)]
    if twins and (ratio >= ABOVE_NOISE or link.inertia not in (first, second)):
        ratio, (first, second) = 0.0, twins[-1]
    if ratio >= ABOVE_NOISE:
        return None
    names = {link.name(first), link.name(second)}
    these = " from ".join(map(_in_words, sorted(names)))
    if first == second:
        return f"the motion is too small to show {these} above the noise: drive the rig harder"
    drive = "add more frequencies to the drive"
    if "sgn(v)" in names:
        drive = "move the rig both ways, at several speeds"
    # One tone confounds friction with damping too, so there the mass alone would not do.
    known = ["the mass"] * (INERTIA in names) + ["the terms"] * bool(alike)
    remedy = f"give {' and '.join(known)}" if known else "leave one of them out"
    return f"the motion cannot tell {these}: {drive}, or {remedy}"


@lru_cache(maxsize=1024)
def _columns_to_tell(link: Link, *columns: int) -> tuple[Indices, Indices]:
    """Those that were fitted, and the link's `frictions`."""
    fitted = set(link.terms_among(columns))
    if link.mass is None:
        # Stiffness can hide in the mass, so it is tested even where it was not chosen.
        fitted |= {link.inertia, link.index.get("x", link.inertia)}
    return as_indices(*sorted(fitted)), as_indices(*link.frictions)


def redundant(link: Link, gram: Gram) -> Iterator[str]:
    """Name each of a user's own candidates that is zero, or another one over again."""
    for column, term in enumerate(link.terms):
        name = term.name
        if is_built_in(name):
            continue
        if not gram.plain[column, column]:
            yield f"the candidate {name} is zero throughout the motion"
        for other in range(column):
            if _alike(gram.plain, column, other, RESOLVED):
                yield f"the candidates {link.name(other)} and {name} are the same but for a factor"


@compiled
def _alike(products: Array, one: int, other: int, within: float) -> bool:
    energies = products[one, one] * products[other, other]
    return bool(products[one, other] ** 2 > (1 - within) * energies)


@compiled
def _alike_pairs(products: Array, columns: Indices, within: float) -> int:
    count = 0
    for i in range(len(columns)):
        for j in range(i):
            count += _alike(products, columns[i], columns[j], within)
    return count


def _in_words(name: str) -> str:
    return name if meaning_of(name) == name else f"{meaning_of(name)} ({name})"


@compiled
def _weakest(white: Array, noise: Array, rows: float, fitted: Indices) -> tuple[float, int, int]:
    """The lowest ratio of a peculiar part to its noise, its column, and that column's double."""
    size = len(fitted)
    norms = np.empty(len(white))
    for i in fitted:
        norms[i] = np.sqrt(abs(white[i, i])) + 1e-150
    inverse = np.empty((size, size))
    for i in range(size):
        for j in range(size):
            inverse[i, j] = white[fitted[i], fitted[j]] / (norms[fitted[i]] * norms[fitted[j]])
    for i in range(size):
        sweep(inverse, i)
    weakest, first, second = 1e300, 0, 0
    for i in range(size):
        own, noisy, double = fitted[i], RESOLVED, fitted[i]
        if white[own, own] <= ABOVE_NOISE * rows * noise[own, own]:
            return 0.0, own, own
        heaviest = 0.0
        for j in range(size):
            weight = inverse[i, j] / inverse[i, i]
            if j != i and abs(weight) > heaviest:
                heaviest, double = abs(weight), fitted[j]
            for k in range(size):
                share = rows * noise[fitted[j], fitted[k]] / (norms[fitted[j]] * norms[fitted[k]])
                noisy += weight * share * inverse[i, k] / inverse[i, i]
        ratio = -1 / inverse[i, i] / noisy
        if ratio < weakest:
            weakest, first, second = ratio, own, double
    return weakest, first, second
