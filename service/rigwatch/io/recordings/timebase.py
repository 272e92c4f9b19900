"""Fitting of a sample rate, and of the start of each run between gaps, to time stamps.

The model is t = start[run] + row / rate + rounding + jitter. The stamps are processed in
overlapping chunks, so memory does not grow with their number.
"""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from rigwatch.core.errors import InputError
from rigwatch.core.samples import Array
from rigwatch.io.recordings.gaps import RowIndices, find_gaps, fit_runs, uneven_spacing_error

MAX_RUNS = 1_000_000
_CHUNK_ROWS, _OVERLAP_ROWS = 2**19, 2**14
# A float holds a Unix time no finer. Trusting no stamp further makes the rate of a recording
# the same wherever its time starts.
_EPOCH_RESOLUTION = 2.0**-22


class EvenlySampledRun(NamedTuple):
    """Evenly spaced samples, from `row` up to the next run's. The first is at time `start`."""

    row: int
    start: float
    rate: float

    def time_of(self, row: int) -> float:
        """The time of a row, if the run goes on that far."""
        return self.start + (row - self.row) / self.rate


def simplest_rate(period: float, error: float) -> float:
    """The rate with the fewest digits whose period is within `error` of `period`.

    A clock is set by its rate (610.35 Hz), by its period (1.6384 ms), or in powers of two.
    """
    rate = 1 / period
    error += 4 * math.ulp(period)
    options = [
        (1.5, off_rate * 2.0 ** round(math.log2(rate / off_rate))) for off_rate in (1, 5, 25, 125)
    ]
    for digits in range(1, 18):
        options.append((digits, float(f"{rate:.{digits}g}")))
        options.append((digits + 0.25, 1 / float(f"{period:.{digits}g}")))
    allowed = [(cost, abs(1 / r - period), r) for cost, r in options]
    best = min(option for option in allowed if option[1] <= error)[2]
    rounded = float(f"{best:.12g}")  # The reciprocal of a plain period can be off by a last bit.
    return rounded if abs(rounded - best) <= 2 * math.ulp(best) else best


def find_timebase(stamps: Iterable[Array], expected: float | None = None) -> list[EvenlySampledRun]:
    """The runs of `stamps`, in seconds. An `expected` rate only resolves an ambiguity.

    Raises InputError if they run backwards or fit no single rate.
    """
    segments, runs = [], 0
    for offset, chunk, interior in _overlapping_chunks(stamps):
        gaps = _find_gaps_by_decade(chunk, expected)
        inner = gaps[(gaps > interior.start) & (gaps < interior.stop)]
        firsts = np.concatenate([[interior.start], inner])
        fit = fit_runs(chunk[interior], firsts - interior.start)
        starts_run = np.isin(firsts, gaps) | (firsts + offset == 0)
        # Equal stamps share one rounding error, so they count as one reading.
        repeats = len(chunk) / (1 + np.count_nonzero(np.diff(chunk)))
        scatter = np.full(len(firsts), math.sqrt(np.mean(fit.residual**2) * repeats))
        segments.append(
            [
                firsts + offset,
                starts_run,
                chunk[firsts],
                fit.counts,
                fit.mean_times,
                fit.cross_products,
                scatter,
            ]
        )
        runs += len(inner)
        if runs > MAX_RUNS:
            raise InputError(f"the recording has more than {MAX_RUNS:,} gaps")
    return _fit_timebase(*(np.concatenate(each) for each in zip(*segments, strict=True)))


def _find_gaps_by_decade(stamps: Array, expected: float | None) -> RowIndices:
    """`find_gaps` for stamps with a fixed count of digits, which lose a decimal at each decade."""
    if stamps[-1] <= 0 or stamps[0] < 0 or np.any(np.diff(stamps) < 0):
        return find_gaps(stamps, expected)
    decade = 10.0 ** math.floor(math.log10(stamps[-1]))
    first = int(np.searchsorted(stamps, decade))
    tick = decimal_resolution(stamps[first:])
    finer = max(decade * 1e-8, 0.2 * (stamps[-1] - stamps[0]) / len(stamps))
    if first < 2 or not finer < tick <= decade * 1.1e-4:
        return find_gaps(stamps, expected)
    if not 0.05 * tick < decimal_resolution(stamps[:first][stamps[:first] >= decade / 10]) < tick:
        return find_gaps(stamps, expected)
    early = _find_gaps_by_decade(stamps[:first], expected)
    step = float(np.median(np.diff(stamps[:first])))
    jumps = first + np.flatnonzero(np.diff(stamps[first - 1 :]) > 1.05 * (step + tick))
    if stamps[-1] - decade < 20 * max(tick, step):  # Too short to show more than plain jumps.
        return np.concatenate([early, jumps])
    return np.concatenate(
        [early, jumps[jumps == first], first + find_gaps(stamps[first:], expected)]
    )


def decimal_resolution(stamps: Array) -> float:
    """The largest power of ten, up to 1, of which every stamp is a multiple; 0 if under 1e-9."""
    for tick in 10.0 ** -np.arange(10):
        error = np.abs(stamps - np.round(stamps / tick) * tick)
        if np.all(error <= 4 * np.spacing(np.abs(stamps))):
            return float(tick)
    return 0.0


def _overlapping_chunks(stamps: Iterable[Array]) -> Iterator[tuple[int, Array, slice]]:
    """Each chunk's first row, its stamps, and the slice of them that excludes the overlaps."""
    held: list[Array] = []
    offset = 0
    for part in stamps:
        held.append(part)
        while sum(map(len, held)) > _CHUNK_ROWS + 2 * _OVERLAP_ROWS:
            joined = np.concatenate(held)
            interior = slice(_OVERLAP_ROWS if offset else 0, _CHUNK_ROWS + _OVERLAP_ROWS)
            yield offset, joined[: _CHUNK_ROWS + 2 * _OVERLAP_ROWS], interior
            held, offset = [joined[_CHUNK_ROWS:]], offset + _CHUNK_ROWS
    count = sum(map(len, held))
    if count < 2:
        raise InputError("there is only one sample" if count else "there are no samples")
    yield offset, np.concatenate(held), slice(_OVERLAP_ROWS if offset else 0, count)


def _fit_timebase(
    rows: RowIndices,
    starts_run: RowIndices,
    stamps: Array,
    counts: Array,
    mean_times: Array,
    cross_products: Array,
    scatter: Array,
) -> list[EvenlySampledRun]:
    """Least squares for one period and each run's start, from the sums of the runs' segments."""
    run_heads, run = np.flatnonzero(starts_run), np.cumsum(starts_run) - 1
    lengths = np.add.reduceat(counts, run_heads)
    row = rows - rows[run_heads][run] + (counts - 1) / 2 - (lengths[run] - 1) / 2
    time = stamps - stamps[run_heads][run] + mean_times
    middles = np.add.reduceat(counts * time, run_heads) / lengths
    spreads = counts * (counts**2 - 1) / 12
    spread = float(np.sum(spreads + counts * row**2))
    period = float(np.sum(cross_products + counts * row * (time - middles[run]))) / spread

    drift = np.abs(cross_products - period * spreads) / np.maximum(spreads, 1) * counts
    off_rate = drift > period * (1 + 1e-4 * counts) + 30 * scatter / np.sqrt(counts)
    if off_rate.any():
        raise uneven_spacing_error(stamps[off_rate][0], "the rate changes")

    noise = math.sqrt(np.average(scatter**2, weights=counts))
    floor = min(_EPOCH_RESOLUTION, 0.05 * period)
    rate = simplest_rate(period, max(floor / lengths.max(), 6 * noise / math.sqrt(spread)))

    starts: list[float] = []
    anchor = 0.0
    for stamp, middle, length in zip(stamps[run_heads], middles, lengths, strict=True):
        fitted = stamp + (middle - (length - 1) / 2 / rate)
        tolerance = floor + 5 * noise / math.sqrt(length)
        on_grid = anchor + round((fitted - anchor) * rate) / rate
        if starts and abs(on_grid - fitted) <= tolerance and abs(stamp - on_grid) > floor / 1000:
            starts.append(float(on_grid))
        else:
            anchor = stamp if abs(stamp - fitted) <= tolerance else fitted
            starts.append(float(anchor))
    return [
        EvenlySampledRun(row, at, rate)
        for row, at in zip(rows[run_heads].tolist(), starts, strict=True)
    ]
