"""What is believed to have changed since the baseline, and whether a window agrees with that."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace

import numpy as np

from rigwatch.core.discovery.fit import Fit, residual_weights
from rigwatch.core.drift import thresholds as limit
from rigwatch.core.drift.baseline import Comparison, Yardstick
from rigwatch.core.drift.evidence import largest
from rigwatch.core.regression.gram import Gram
from rigwatch.core.samples import Array
from rigwatch.core.terms import INERTIA
from rigwatch.core.window.lens import Corrections


@dataclass(frozen=True)
class Change:
    """A coefficient has moved by `size` from `expected`. `rivals` would explain it as well."""

    expected: float
    size: float
    std: float
    critical: bool
    rivals: list[str]


@dataclass(frozen=True)
class Account:
    """One link's changes, by column, and the `residual` that they leave, over a healthy one."""

    changes: dict[int, Change] = field(default_factory=dict)
    residual: float = 1.0
    unexplained: bool = False

    def applied_to(self, healthy: Array) -> Array:
        values = healthy.copy()
        for column, change in self.changes.items():
            values[column] += change.size
        return values


@dataclass(frozen=True)
class Explanation:
    """`symptoms` are keyed by channel. `rivals` would do as well as the last correction found."""

    links: list[Account]
    corrections: Corrections = field(default_factory=Corrections)
    symptoms: dict[str, str] = field(default_factory=dict)
    rivals: list[str] = field(default_factory=list)

    def with_account(self, link: int, account: Account) -> "Explanation":
        return replace(self, links=[*self.links[:link], account, *self.links[link + 1 :]])


@dataclass(frozen=True, slots=True)
class Review:
    """`scores` are z-scores of each column against the account."""

    agrees: bool
    scores: Array

    @property
    def largest(self) -> float:
        return largest(self.scores)


def review(
    yardstick: Yardstick,
    account: Account,
    gram: Gram,
    temperature: float | None,
    found: Fit | None = None,
    careful: bool = False,
) -> Review:
    """Whether a window calls for another account. `found` spares a fit of the same terms."""
    sizes, stds = yardstick.compare(gram, temperature, careful).evidence.given(account.changes)
    scores = sizes / (stds + 1e-300)
    holds = True
    for column, change in account.changes.items():
        size, margin = sizes[column], limit.RELEASE_SIGMAS * stds[column]
        scores[column] = 0.0
        gone = size * np.sign(change.size) < margin < abs(size - change.size)
        worse = not change.critical and yardstick.is_critical(column, abs(size) - margin)
        holds = holds and not gone and not worse
    holds = holds and largest(scores) < yardstick.sigmas
    if not holds and not careful:
        return review(yardstick, account, gram, temperature, found, careful=True)
    for column, change in account.changes.items():
        scores[column] = (sizes[column] - change.size) / stds[column]

    if found is None or {*found.columns} != {*yardstick.normal.fit.columns, *account.changes}:
        found = yardstick.fit(gram, account.changes)
    residual = yardstick.leftover(gram, found.values)
    if account.unexplained:
        return Review(not residual < limit.HEALTHY_RESIDUAL, np.zeros_like(scores))
    holds = holds and residual < limit.MISMATCH_RESIDUAL * max(account.residual, 1.0)
    return Review(holds and largest(yardstick.slip_scores(gram)) < yardstick.sigmas, scores)


def account_for(
    yardstick: Yardstick,
    earlier: Account,
    gram: Gram,
    temperature: float | None,
    reshaped: Collection[int] = (),
) -> tuple[Account, float]:
    """The simplest account of a link, and its price in nats: its causes, and what they leave.

    A term that has been `reshaped` is one cause, however its coefficient moved with its shape.
    """
    link, comparison = yardstick.link, yardstick.compare(gram, temperature)
    cause = yardstick.sigmas**2 / 2
    costs = cause + link.costs[: link.inertia + 1]
    # A gap, an exponent or a given mass can move only by a correction.
    costs[[*link.shaped.values(), *[link.inertia] * (link.mass is not None)]] = np.inf
    costs[[*earlier.changes, *reshaped]] = min(limit.HELD_NATS, cause)
    free, price = comparison.evidence.simplest(costs, {frozenset(), frozenset(earlier.changes)})

    fit = yardstick.fit(gram, free)
    residual = yardstick.leftover(gram, fit.values)
    growth = np.log(max(residual, limit.HEALTHY_RESIDUAL) / limit.HEALTHY_RESIDUAL) / np.log(8)
    price += limit.MISMATCH_CAUSES * cause * float(np.fmin(growth, 1.0))
    price += float(np.sum(yardstick.slip_scores(gram) ** 2)) / 2

    departure = gram.noise(residual_weights(link, earlier.applied_to(comparison.expected)))
    tolerated = 1.0 if earlier.unexplained else max(earlier.residual, 1.0)
    explained = residual < limit.MISMATCH_RESIDUAL * tolerated or (
        gram.noise(residual_weights(link, fit.values)) < limit.EXPLAINED_BUT_FOR * departure
    )
    new_terms = free - {*yardstick.normal.fit.columns, *earlier.changes}
    if not explained or len(new_terms) > limit.MOST_NEW_TERMS:
        return Account(earlier.changes, residual, unexplained=True), price
    changes = {column: _change(yardstick, comparison, fit, free, column) for column in sorted(free)}
    for column, change in changes.items():
        if _passes_for_mass(yardstick, comparison, gram, temperature, free, column, change.size):
            changes[column] = replace(change, rivals=[INERTIA, *change.rivals])
    return Account(changes, residual), price


def _passes_for_mass(
    yardstick: Yardstick,
    comparison: Comparison,
    gram: Gram,
    temperature: float | None,
    free: frozenset[int],
    column: int,
    size: float,
) -> bool:
    """Whether a given mass that this motion cannot weigh, as on a shake table, would do as well."""
    link, inertia = yardstick.link, yardstick.link.inertia
    if not link.mass or yardstick.normal.least[inertia]:
        return False
    weighed = yardstick.with_mass(
        gram, size * gram.plain[column, inertia] / gram.plain[inertia, inertia]
    )
    left = yardstick.compare(weighed, temperature).evidence.left(free - {column})
    return left < comparison.evidence.left(free) + limit.RIVAL_NATS


def _change(
    yardstick: Yardstick, comparison: Comparison, fit: Fit, free: frozenset[int], column: int
) -> Change:
    link, size = yardstick.link, float(comparison.evidence.given(free)[0][column])
    worth = comparison.evidence.scores(free - {column}) - link.costs[: link.inertia + 1]
    close = np.flatnonzero(worth > worth[column] - limit.RIVAL_NATS).tolist()
    rivals = sorted(
        {link.name(other) for other in close if other not in free} - {link.name(column)}
    )
    critical = yardstick.is_critical(column, abs(size))
    return Change(
        float(comparison.expected[column]), size, float(fit.stds[column]), critical, rivals
    )
