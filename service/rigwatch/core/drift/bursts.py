"""A change that is over before a window has filled with it: when it was there, and what it was.

The error of the believed equation is taken to be Gaussian, with one variance inside the bursts
and another between them. The Viterbi algorithm finds the likeliest sequence of the two.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import dropwhile, pairwise
from typing import NamedTuple

import numpy as np

from rigwatch.core.discovery.fit import residual_weights
from rigwatch.core.drift import thresholds as limit
from rigwatch.core.drift.baseline import Yardstick
from rigwatch.core.drift.diagnosis import Case
from rigwatch.core.drift.explanation import Account, Explanation, sticks
from rigwatch.core.drift.symptoms import symptoms_in
from rigwatch.core.regression.gram import Gram
from rigwatch.core.regression.rows import Motion, Run
from rigwatch.core.regression.whitening import whiten
from rigwatch.core.samples import Array, Indices

# What the start or the end of a burst costs: as much as any cause.
SWITCH_NATS = limit.SIGMAS**2 / 2
# The first guess of the two variances comes from blocks of so many rows.
BLOCK = 16
REFITS = 3
# Fewer rows than this for each of a link's columns cannot tell its terms apart.
ROWS_PER_COLUMN = 1.5
# A row errs if any of its samples does, so only those a whole reach inside a burst's rows are
# sure. But a row's weights taper, and a short burst may need the rest.
TRIMS = 1.0, 0.75, 0.5
# The spectrum of a shorter run leaks so much that a sound channel can look noisy.
NOISE_SAMPLES = 384


class _Stretch(NamedTuple):
    """The samples of `run` that some rows on end read. None stands for an end of the run."""

    run: Run
    start: int | None
    stop: int | None
    is_burst: bool


def passing_change(case: Case) -> Explanation | None:
    """The explanation of the bursts in these samples, if one has ended and the rest are as was
    believed. Bursts that no cause explains give links that are `unexplained`."""
    stretches, earlier = _split(case), case.earlier
    after = _between(case, dropwhile(lambda each: not each.is_burst, stretches))
    if not _is_as_believed(after):
        return None
    bursts = _bursts(case, stretches, TRIMS[-1])
    if bursts.runs and any(sticks(*each) for each in _links(bursts)):
        return None
    if found := _named(case, stretches):
        # A lasting change also errs in bursts, where the drive comes and goes.
        return None if not found.symptoms and after.shows(found) else found
    links = []
    for yardstick, account, _, gram in _links(case):
        residual = yardstick.leftover(gram, yardstick.fit(gram, account.changes).values)
        broken = replace(account, residual=residual, unexplained=True)
        is_broken = residual > limit.HEALTHY_RESIDUAL * max(account.residual, 1.0)
        links.append(broken if is_broken else account)
    return None if links == earlier.links else replace(earlier, links=links)


def straddles(case: Case, found: Explanation) -> bool:
    """Whether a new mismatch is only a cause that is there in some of these samples."""
    if not found.is_unexplained or case.earlier.is_unexplained or case.earlier.symptoms:
        return False
    stretches = _split(case)
    return _is_as_believed(_between(case, stretches)) and _named(case, stretches) is not None


def _named(case: Case, stretches: Sequence[_Stretch]) -> Explanation | None:
    for trim in TRIMS:
        if _has_rows(bursts := _bursts(case, stretches, trim)):
            found = bursts.diagnose()
            if found.symptoms:
                symptoms = _sure_symptoms(bursts, found.symptoms)
                return replace(found, symptoms=symptoms) if symptoms else None
            if not found.is_unexplained and bursts.holds_still(found):
                return found
    return None


def _sure_symptoms(case: Case, symptoms: dict[str, str]) -> dict[str, str]:
    runs = [run for run in case.runs if run.samples.shape[1] >= NOISE_SAMPLES]
    again = symptoms_in(case.lens, case.baseline, runs)
    return {name: each for name, each in symptoms.items() if each != "noisy" or name in again}


def _is_as_believed(case: Case) -> bool:
    return _has_rows(case) and case.shows(case.earlier)


def _has_rows(case: Case) -> bool:
    widest = max(link.width for link in case.lens.model.links)
    return case.lens.rows_in(case.runs) >= ROWS_PER_COLUMN * widest


def _bursts(case: Case, stretches: Iterable[_Stretch], trim: float) -> Case:
    return _within(case, (each for each in stretches if each.is_burst), trim)


def _between(case: Case, stretches: Iterable[_Stretch]) -> Case:
    return _within(case, (each for each in stretches if not each.is_burst), TRIMS[-1])


def _within(case: Case, stretches: Iterable[_Stretch], trim: float) -> Case:
    """The samples of these stretches, less this share of a row's reach wherever they meet."""
    reach, runs = case.lens.reach, []
    for run, start, stop, _ in stretches:
        margin, length = round(trim * reach), run.samples.shape[1]
        low, high = 0 if start is None else start + margin, stop - margin if stop else length
        if high - low > reach + case.lens.filters.step:
            runs.append(Run(run.first + low, run.samples[:, low:high]))
    return replace(case, runs=runs)


def _links(case: Case) -> Iterator[tuple[Yardstick, Account, Array, Gram]]:
    """Each link with its account, the coefficients that are believed, and its statistics."""
    rows = case.rows(case.earlier.corrections)
    for yardstick, account, each in zip(case.yardsticks, case.earlier.links, rows, strict=True):
        believed = account.applied_to(yardstick.expected(case.temperature))
        yield yardstick, account, believed, Gram.of(*each)


def _split(case: Case) -> list[_Stretch]:
    lens = case.lens
    pieces = [
        (run, each.first - run.first, _errors(case, each))
        for run in case.runs
        for each in lens.motions([run])
    ]
    if sum(errors.shape[1] for *_, errors in pieces) < 2 * BLOCK:
        return []
    states = _states(np.hstack([errors for *_, errors in pieces]))
    stretches, step, done = [], lens.filters.step, 0
    for run, first, errors in pieces:
        own = states[done : (done := done + errors.shape[1])]
        for low, high in pairwise([0, *(np.flatnonzero(np.diff(own)) + 1).tolist(), len(own)]):
            start = first + low * step if low else None
            stop = first + (high - 1) * step + lens.reach if high < len(own) else None
            stretches.append(_Stretch(run, start, stop, bool(own[low])))
    return stretches


def _errors(case: Case, motion: Motion) -> Array:
    """Shape (link, row): the squared whitened error of what is believed, over a healthy one."""
    errors = []
    for i, (yardstick, account) in enumerate(zip(case.yardsticks, case.earlier.links, strict=True)):
        believed = account.applied_to(yardstick.expected(case.temperature) + yardstick.normal.trail)
        white = whiten(case.lens.rows(motion, i), case.lens.optics.whitening[i])
        errors.append((residual_weights(yardstick.link, believed) @ white) ** 2)
        errors[-1] /= yardstick.normal.noise + 1e-300
    return np.nan_to_num(errors, nan=1e30).clip(1e-30, 1e30)


def _states(errors: Array) -> Indices:
    """1 for each row within a burst, and 0 for the others. The link that errs most decides."""
    squares = errors[errors.mean(axis=1).argmax()]
    blocks = squares[: len(squares) // BLOCK * BLOCK].reshape(-1, BLOCK).mean(axis=1)
    low, high = max(np.quantile(blocks, 0.1), 1.0), blocks.max()
    states = np.zeros(len(squares), np.int64)
    for _ in range(REFITS if high > low else 0):
        states = _likeliest((squares * (1 / low - 1 / high) - np.log(high / low)) / 2)
        if states.all() or not states.any():
            break
        low, high = squares[states == 0].mean(), squares[states == 1].mean()
    return states


def _likeliest(gains: Array) -> Indices:
    """The states that maximise sum(gains * states), less `SWITCH_NATS` for each switch."""
    lead, leads = 0.0, []
    for gain in gains.tolist():
        # How much better the best path that ends in a burst is than the best that does not.
        lead = min(max(lead, -SWITCH_NATS), SWITCH_NATS) + gain
        leads.append(lead)
    state, states = lead > 0, []
    for lead in reversed(leads):
        state = lead > 0 if abs(lead) > SWITCH_NATS else state
        states.append(state)
    return np.array(states[::-1], np.int64)
