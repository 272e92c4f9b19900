"""Detection of gaps (pauses and lost samples) in time stamps that have rounding and jitter."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rigwatch.core.errors import InputError
from rigwatch.core.samples import Array

RowIndices = NDArray[np.intp]

_IGNORE_TIMES_HINT = (
    "If the samples are evenly spaced and none is lost, give --time-column none and --rate"
)
_MAX_CLOCK_DRIFT = 1e-5  # Of the time stamps against the sampling clock, in periods per sample.


@dataclass(frozen=True)
class TimestampFit:
    """The least-squares fit t = start[run] + period · row. A run is the samples between two gaps.

    `residual` has a value for each stamp. The other arrays have one for each run.
    """

    period: float
    residual: Array
    counts: Array
    mean_times: Array
    """Mean time since the run's first stamp."""
    cross_products: Array
    """Σ (row − mean row)(t − mean t)."""


def uneven_spacing_error(time: float, cause: str) -> InputError:
    """The error for time stamps that fit no single rate."""
    return InputError(
        f"the samples are not evenly spaced: {cause} near time {time:.15g} s. "
        f"Resample the recording at one rate. {_IGNORE_TIMES_HINT}"
    )


def fit_runs(stamps: Array, run_starts: RowIndices) -> TimestampFit:
    """Fit one period, and a start time for each run. The runs begin at rows `run_starts`."""
    counts = np.diff(run_starts, append=len(stamps))
    row = np.arange(len(stamps)) - np.repeat(run_starts + (counts - 1) / 2, counts)
    time = stamps - np.repeat(stamps[run_starts], counts)
    mean_times = np.add.reduceat(time, run_starts) / counts
    time -= np.repeat(mean_times, counts)
    cross_products = np.add.reduceat(row * time, run_starts)
    period = float(cross_products.sum() / max(np.square(row).sum(), 0.5))
    return TimestampFit(
        period, time - period * row, counts.astype(np.float64), mean_times, cross_products
    )


def find_gaps(stamps: Array, expected: float | None) -> RowIndices:
    """The rows that follow a gap. Raises InputError unless the runs between share one rate."""
    steps = np.diff(stamps)
    shortest = float(steps.min())
    if shortest < 0:
        at = int(np.argmax(steps < 0))
        raise InputError(
            f"time runs backwards, from {stamps[at]:.15g} s to {stamps[at + 1]:.15g} s. "
            f"Sort the rows, or save each run as a file of its own. {_IGNORE_TIMES_HINT}"
        )
    if not steps.any():
        raise InputError(f"time stands still at {stamps[0]:.15g} s. {_IGNORE_TIMES_HINT}")
    if steps.max() - shortest < 1e-7 * shortest:
        return np.empty(0, np.intp)

    median_step = float(np.quantile(steps[steps > 0], 0.5, method="lower"))
    repeats = int(np.count_nonzero(steps == 0))
    # `resolution` is that of the stamps, or 0 if it is much finer than a sample. `cycle` is the
    # number of samples after which its rounding error repeats.
    resolution, cycle, exact = 0.0, 1.0, False
    if repeats >= 4:
        resolution, cycle = median_step, len(steps) / min(repeats, len(steps) - repeats)
        doubled = np.count_nonzero(np.abs(steps - 2 * median_step) < median_step / 2)
        gaps = steps > median_step * (2.5 if doubled > repeats / 3 else 1.5)
    elif shortest < 0.98 * median_step:
        # Jitter shortens steps as much as it lengthens them. Lost samples only lengthen them.
        gaps = steps > median_step + max(0.55 * median_step, 1.3 * (median_step - shortest))
    else:
        gaps = steps > 1.1 * median_step + 2 * np.spacing(np.abs(stamps).max())
        slight = np.flatnonzero(gaps & (steps < 2.05 * median_step))
        exact = not _is_rounding(steps, slight, median_step, expected)
        if not exact:
            gaps[slight] = False
            resolution, cycle = (
                float(np.median(steps[slight])) - median_step,
                len(steps) / len(slight),
            )

    window = int(np.clip(4 * cycle, 32, 8192))
    for _ in range(6):
        run_starts = np.concatenate([[0], np.flatnonzero(gaps) + 1])
        _check_gap_density(stamps, run_starts, 0.4 if exact else 0.1)
        fit = fit_runs(stamps, run_starts)
        if fit.period <= 0:
            raise uneven_spacing_error(stamps[0], "the steps vary")
        if np.ptp(fit.residual) < 0.5 * fit.period:
            return run_starts[1:]
        # A lost sample that no single step gives away still makes all later stamps late.
        shift = _level_shifts(fit, run_starts, window, window // (2 if resolution else 8))
        limit = 0.6 * fit.period + resolution * min(cycle / window, 0.25) / 2
        late = np.flatnonzero(shift > limit)
        if not len(late):
            break
        for rows in np.split(late, np.flatnonzero(np.diff(late) > window // 2) + 1):
            near = fit.residual[rows[0] : rows[-1] + 2]
            gaps[rows[0] + np.argmax(np.cumsum(near.mean() - near)[:-1])] = True

    if np.abs(shift).max() > limit:
        at = int(np.argmax(np.abs(shift)))
        cause = "a stamp repeats" if repeats and not resolution else "the steps vary"
        raise uneven_spacing_error(stamps[at], cause)
    ticks = 1 + np.count_nonzero(steps) / len(run_starts)
    allowed = fit.period * (1 + _MAX_CLOCK_DRIFT * fit.counts.max()) + resolution * (
        0.5 + 3 / ticks
    )
    if np.abs(fit.residual).max() > allowed:
        raise uneven_spacing_error(stamps[np.argmax(np.abs(fit.residual))], "the rate changes")
    return run_starts[1:]


def _is_rounding(
    steps: Array, long: RowIndices, median_step: float, expected: float | None
) -> bool:
    """Whether the `long` steps come from rounding, which adds one tick at regular intervals."""
    if len(long) < 4:
        return False
    apart = np.diff(long)
    if np.mean(np.abs(apart - np.median(apart)) <= 1) < 0.9:
        return False
    excess = float(np.median(steps[long])) - median_step
    if excess < 0.55 * median_step:
        return True
    if abs(math.remainder(math.log10(excess), 1)) > 0.005:
        return False
    share = len(long) / len(steps)
    whole, rounded = 1 / median_step, 1 / (median_step + share * excess)
    if expected is not None:
        return abs(expected - rounded) < abs(expected - whole)
    if share < 0.15:
        raise InputError(
            f"the time stamps fit both {whole:.4g} Hz with a sample lost after every "
            f"{np.median(apart):.0f}, and about {rounded:.5g} Hz with rounded stamps. "
            "Say which with --rate"
        )
    return True


def _check_gap_density(stamps: Array, run_starts: RowIndices, share: float) -> None:
    """Raise if gaps are so frequent that they mean a changed or irregular rate."""
    if len(run_starts) - 1 > max(1, share * len(stamps)):
        raise uneven_spacing_error(stamps[run_starts[1]], "the steps vary")
    crowded = np.flatnonzero(run_starts[32:] - run_starts[:-32] < 36)
    if len(crowded):
        raise uneven_spacing_error(stamps[run_starts[crowded[0]]], "the rate changes")


def _level_shifts(fit: TimestampFit, run_starts: RowIndices, window: int, min_rows: int) -> Array:
    """For each step, the mean residual just after it less that just before, within its run."""
    counts = fit.counts.astype(np.intp)
    row = np.arange(1, len(fit.residual))
    before = np.minimum(window, row - np.repeat(run_starts, counts)[1:])
    after = np.minimum(window, np.repeat(run_starts + counts, counts)[1:] - row)
    sums = np.concatenate([[0], np.cumsum(fit.residual)])
    ahead = (sums[row + after] - sums[row]) / after
    behind = (sums[row] - sums[row - before]) / np.maximum(before, 1)
    return np.where(np.minimum(before, after) >= min_rows, ahead - behind, 0.0)
