"""What is believed to have changed since the baseline, and whether a window agrees with that."""

from collections.abc import Collection, Iterator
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
    """A coefficient has moved by `size` from `expected`. `rivals` would explain it as well.

    `std` is of the fit alone. `doubt` is the standard deviation with the healthy wander included.
    """

    expected: float
    size: float
    std: float
    critical: bool
    rivals: list[str]
    doubt: float = 0.0


@dataclass(frozen=True)
class Account:
    """One link's changes, by column, and the `residual` that they leave, over a healthy one.

    One that is `unexplained` was measured at this `level` of the force, over the baseline's.
    """

    changes: dict[int, Change] = field(default_factory=dict)
    residual: float = 1.0
    unexplained: bool = False
    level: float = 1.0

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

    @property
    def is_unexplained(self) -> bool:
        return any(each.unexplained for each in self.links)

    def with_account(self, link: int, account: Account) -> "Explanation":
        return replace(self, links=[*self.links[:link], account, *self.links[link + 1 :]])


@dataclass(frozen=True, slots=True)
class Review:
    """`scores` are z-scores of each column against the account. `resized` is the account with
    this window's sizes, if any is clearly another than was believed."""

    agrees: bool
    scores: Array
    resized: Account | None = None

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
        gone = gone and not yardstick.could_hide(temperature, size - change.size)[column]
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
        resized = _remeasured(account, residual, yardstick.level(gram))
        return Review(not residual < limit.HEALTHY_RESIDUAL, np.zeros_like(scores), resized)
    holds = holds and residual < limit.MISMATCH_RESIDUAL * max(account.residual, 1.0)
    holds = holds and largest(yardstick.slip_scores(gram)) < yardstick.sigmas
    if not holds or not list(_moved(yardstick, account, sizes, stds, temperature)):
        return Review(holds, scores)
    return Review(holds, scores, _resized(yardstick, account, gram, temperature, found))


def _moved(
    yardstick: Yardstick, account: Account, sizes: Array, stds: Array, temperature: float | None
) -> Iterator[int]:
    """The columns whose change is clearly no longer of its size, or no longer critical."""
    for column, change in account.changes.items():
        size, std = sizes[column], stds[column]
        is_far = abs(size - change.size) > limit.RESIZE_SIGMAS * std
        eased = change.critical and not yardstick.is_critical(
            column, abs(size) + limit.RELEASE_SIGMAS * std
        )
        hidden = yardstick.could_hide(temperature, size - change.size)[column]
        if (is_far or eased) and size * change.size > 0 and not hidden:
            yield column


def _resized(
    yardstick: Yardstick, account: Account, gram: Gram, temperature: float | None, fit: Fit
) -> Account | None:
    comparison, free = yardstick.compare(gram, temperature), frozenset(account.changes)
    moved = _moved(yardstick, account, *comparison.evidence.given(free), temperature)
    changes = {column: _change(yardstick, comparison, fit, free, column) for column in moved}
    return replace(account, changes=account.changes | changes) if changes else None


def _remeasured(account: Account, residual: float, level: float) -> Account | None:
    """An error that has doubled or halved, beyond what the cube of the drive would do to it."""
    growth, drive = np.abs(np.log([residual / account.residual, level / account.level]))
    is_far = growth / 2 > np.log(2) + 3 * drive
    return replace(account, residual=residual, level=level) if is_far else None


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
    # A change that the temperature could be hiding is neither let go nor measured again.
    sizes = comparison.evidence.given(earlier.changes)[0]
    hidden = {
        column: change
        for column, change in earlier.changes.items()
        if yardstick.could_hide(temperature, sizes[column] - change.size)[column]
        and yardstick.could_hide(temperature, yardstick.least[column])[column]
    }
    costs[list(hidden)] = -limit.HELD_NATS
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
        if earlier.unexplained:
            return earlier, price
        return Account(earlier.changes, residual, True, yardstick.level(gram)), price
    changes = {column: _change(yardstick, comparison, fit, free, column) for column in sorted(free)}
    for column, change in changes.items():
        if _passes_for_mass(yardstick, comparison, gram, temperature, free, column, change.size):
            changes[column] = replace(change, rivals=[INERTIA, *change.rivals])
    return Account(changes | hidden, residual), price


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
    link, (sizes, stds) = yardstick.link, comparison.evidence.given(free)
    size, expected = float(sizes[column]), float(comparison.expected[column])
    worth = comparison.evidence.scores(free - {column}) - link.costs[: link.inertia + 1]
    close = np.flatnonzero(worth > worth[column] - limit.RIVAL_NATS).tolist()
    rivals = sorted(
        {link.name(other) for other in close if other not in free} - {link.name(column)}
    )
    critical = yardstick.is_critical(column, abs(size))
    return Change(expected, size, float(fit.stds[column]), critical, rivals, float(stds[column]))


def sticks(yardstick: Yardstick, account: Account, believed: Array, gram: Gram) -> bool:
    """Whether the mass has slowed until its friction can hold it, and the equation errs by no more
    than that friction. A rig that seizes errs by more."""
    link = yardstick.link
    friction = believed[link.index["sgn(v)"]] if "sgn(v)" in link.index else 0.0
    acceleration = gram.spread(link.inertia)
    return bool(
        acceleration < yardstick.normal.acceleration / 2
        and 0 < believed[link.inertia] * acceleration < 2 * friction
        and gram.power(residual_weights(link, believed)) < friction**2
        and yardstick.leftover(gram, yardstick.fit(gram, account.changes).values)
        > limit.HEALTHY_RESIDUAL
    )


def temperature_may_hide(
    yardstick: Yardstick, account: Account, gram: Gram, temperature: float | None
) -> bool:
    """Whether an unseen temperature could hide much, or is all that excuses this window."""
    beyond = yardstick.beyond(temperature)
    if temperature is None or not beyond:
        return False
    if yardstick.is_unseen(temperature, limit.MOST_HIDDEN):
        return True
    # The same window, as the baseline's slopes would have it at the nearest seen temperature.
    levelled = gram.without(yardstick.link.load, yardstick.normal.per_degree * beyond)
    return (
        not review(yardstick, account, levelled, temperature - beyond).agrees
        and review(yardstick, account, gram, temperature).agrees
    )
