"""The statistics of a rolling window. A hop computes only its own rows.

A row belongs to the hop that holds its last sample. Hops are only ever added, never taken away,
so no rounding builds up and a violent hop leaves no trace once it has passed. Even so a window
costs four additions however long it is: it is split at one hop, before which the hops are summed
backwards once, and after which they are summed as they come (van Herk, 1992).
"""

from typing import NamedTuple

import numpy as np

from rigwatch.core.analyses.equation.design.whitening import ORDER, whiten
from rigwatch.core.analyses.equation.windows.builder import DesignMatrixBuilder
from rigwatch.core.analyses.equation.windows.packed import PackedLayout
from rigwatch.core.analyses.equation.windows.plain_hop import PlainHop
from rigwatch.core.analyses.equation.windows.statistics import WindowStatistics
from rigwatch.core.analysis import GAPS, NO_VALUES
from rigwatch.core.compiled import compiled
from rigwatch.core.errors import BadSamples, CannotTell
from rigwatch.core.samples import Array
from rigwatch.core.stream.hop_buffer import WINDOWS_KEPT
from rigwatch.core.stream.runs import ContiguousRun, runs_in
from rigwatch.core.stream.spikes import MARGIN
from rigwatch.core.stream.timeline import Timeline
from rigwatch.core.tracking.thresholds import FEWEST_ROWS_SHARE

# With this share of its samples, a window does not lack rows because of gaps.
MOSTLY_THERE = 0.75
LOOP_POINTS = 256
UNKNOWN_STATE = "the state of the hysteresis is unknown until the rig has moved far enough to slip"


class _HopStatistics(NamedTuple):
    """A hop's packed statistics. `tail` has only the rows of a window that begins within the hop.

    For each link whose loop is drawn, `pieces` has each run's rows, and their x.
    """

    whole: Array
    tail: Array
    pieces: dict[int, list[tuple[Array, Array]]]


class RollingWindow:
    """The statistics of each window, from a cache of its hops. It holds no state of its own, but
    each hop leaves the hidden states for the next in the builder."""

    def __init__(
        self, timeline: Timeline, builder: DesignMatrixBuilder, all_loops: bool = False
    ) -> None:
        """Loops are drawn where the force depends on more than x and v, or else for `all_loops`."""
        self.timeline, self.builder = timeline, builder
        self._hops: dict[int, _HopStatistics] = {}
        self._sums: dict[int, Array] = {}
        self._split: int | None = None
        self._cut_off = timeline.hops - timeline.window / timeline.hop
        model, calibrations = builder.model, builder.preprocessing.calibrations
        self._layout = PackedLayout([link.width for link in model.links], len(model.names))
        self._has_loop = [
            bool(all_loops or link.slope_columns or link.rest) and not link.is_law
            for link in model.links
        ]
        self._plain = None if self._cut_off else PlainHop.of(builder)
        self._fewest_rows = [FEWEST_ROWS_SHARE * self.full_rows * c.usable for c in calibrations]

    @property
    def full_rows(self) -> float:
        """The rows of a window with no gap."""
        return self.timeline.window * self.timeline.grid.rate / self.builder.filters.step

    def has_enough_rows(self, window: WindowStatistics) -> bool:
        """Whether gaps, overflow and unusable rows have left enough of a window to fit."""
        return all(self.links_with_enough_rows(window))

    def links_with_enough_rows(self, window: WindowStatistics) -> list[bool]:
        """The same for each link."""
        pairs = zip(window.grams, self._fewest_rows, strict=True)
        return [gram.rows >= least and gram.is_finite for gram, least in pairs]

    def why_too_few_rows(self, window: WindowStatistics) -> CannotTell:
        """For a window that has not enough rows: whether its samples or its motion are to blame."""
        links, counts = self.builder.model.links, window.channel_statistics.count
        is_whole = counts.min() >= MOSTLY_THERE * self.timeline.window * self.timeline.grid.rate
        if is_whole and all(gram.is_finite for gram in window.grams):
            for link, resting in zip(links, window.resting, strict=True):
                if link.rest and resting > 1 - FEWEST_ROWS_SHARE:
                    return CannotTell("the rig is at rest for too much of this window")
            if any(link.stateful for link in links):
                return CannotTell(UNKNOWN_STATE)
            if any(link.rest for link in links):
                return CannotTell("the rig slides too briefly in this window")
        return BadSamples(GAPS if counts.any() else NO_VALUES)

    def window(self, number: int) -> WindowStatistics:
        """The window that ends with hop `number`."""
        oldest, layout = number - self.timeline.hops + 1, self._layout
        known, self._hops = self._hops, {}
        for each in range(oldest, number + 1):
            self._hops[each] = known.get(each) or self._hop(each)
        packed = self._hops[oldest].tail
        if oldest == number:
            return layout.unpack(packed)
        split = number - number % (number - oldest)
        if split != self._split:
            self._split, self._sums = split, {}
        if oldest + 1 < split:
            packed = layout.added(packed, self._sum(range(split - 1, oldest, -1)))
        return layout.unpack(layout.added(packed, self._sum(range(split, number + 1))))

    def loop(self, index: int, values: Array) -> Array | None:
        """The last rows of the latest window, as `with_loop` takes them, under these `values`."""
        if not self._has_loop[index]:
            return None
        link, parts, points = self.builder.model.links[index], list[Array](), 0
        for hop in reversed(self._hops.values()):
            for count, (rows, x) in reversed([*enumerate(hop.pieces.get(index, ()))]):
                parts.append(_loop(rows, x, values, link.inertia, link.load, link.unit, count > 0))
                points += parts[-1].shape[1]
            if points >= LOOP_POINTS:
                break
        return np.concatenate(parts[::-1], axis=1)[:, -LOOP_POINTS:] if parts else None

    def _sum(self, numbers: range) -> Array:
        """The sum of these hops, in this order. Each partial sum is kept under its last hop."""
        known = len(numbers)
        while known and numbers[known - 1] not in self._sums:
            known -= 1
        for i in range(known, len(numbers)):
            whole = self._hops[numbers[i]].whole
            self._sums[numbers[i]] = (
                self._layout.added(self._sums[numbers[i - 1]], whole) if i else whole
            )
        return self._sums.pop(numbers[-1]) if numbers.step < 0 else self._sums[numbers[-1]]

    def _hop(self, number: int) -> _HopStatistics:
        timeline, builder, layout = self.timeline, self.builder, self._layout
        known, reach, anchor = builder.preprocessing, builder.reach, timeline.grid.oldest
        start, stop = timeline.edge(number - 1), timeline.edge(number)
        first = start - reach + 1
        samples = timeline.samples(builder.model.names, first - MARGIN, stop)
        temperature = timeline.temperature_sum(number)
        whole, has_no_holes = layout.of_samples(samples, start - first, known.centres, temperature)
        if self._plain and has_no_holes and stop - start >= builder.filters.step:
            skipped = (anchor - first) % builder.filters.step
            rows = layout.add_plain_hop(whole, samples, MARGIN + skipped, self._plain)
            if not self._has_loop[0]:
                return _HopStatistics(whole, whole, {})
            x = rows[builder.model.links[0].index["x"]]
            return _HopStatistics(whole, whole, {0: [(rows, x)]})
        run = ContiguousRun(first - anchor, samples[:, MARGIN:])
        motions = builder.motions([run] if has_no_holes else list(runs_in(run.first, run.samples)))
        # The next hop's rows start at the first of these, and a diagnosis's at the second.
        store_at = stop - reach + 1 - anchor, start - anchor
        if hidden := builder.hidden_states:
            expired = timeline.edge(number - WINDOWS_KEPT * timeline.hops - 1) - reach
            for index in [each for each in hidden if each < expired - anchor]:
                del hidden[index]

        all_rows = []
        pieces: dict[int, list[tuple[Array, Array]]] = {}
        for i, link in enumerate(builder.model.links):
            for each in motions:
                rows = builder.rows(each, i, store_at)
                white = whiten(rows, known.whitening[i])
                layout.add_rows(whole, i, white, rows, white.shape[1])
                all_rows.append((i, each.first, white, rows))
                if self._has_loop[i]:
                    x = each.rows_of(each.state(link)[:1])[0]
                    pieces.setdefault(i, []).append((rows, x))
                resting = each.at_rest(link, link.rest.speed).sum() if link.rest else -1
                layout.add_motion(whole, i, each.state(link), resting)

        tail, tail_from = whole, timeline.edge(number - 1 + self._cut_off) - reach + 1 - anchor
        if motions and motions[0].first < tail_from:
            tail = layout.without_rows(whole)
            for i, rows_from, white, rows in all_rows:
                skipped = max(-((rows_from - tail_from) // builder.filters.step), 0)
                layout.add_rows(tail, i, white, rows, max(white.shape[1] - skipped, 0))
        return _HopStatistics(whole, tail, pieces)


@compiled
def _loop(
    rows: Array, x: Array, values: Array, inertia: int, load: int, unit: int, follows_gap: bool
) -> Array:
    """x, and the measured and the modelled force less the inertia, for the rows that whitening
    leaves. An unusable row is NaN, and so is a first point that stands for a gap."""
    first = ORDER - follows_gap
    loop = np.zeros((3, len(x) - first))
    for column in range(len(values)):
        for i in range(loop.shape[1] if values[column] and column != inertia else 0):
            loop[2, i] += values[column] * rows[column, first + i]
    for i in range(loop.shape[1]):
        row = first + i
        loop[0, i], loop[1, i] = x[row], rows[load, row] - values[inertia] * rows[inertia, row]
        if row < ORDER or not rows[unit, row]:
            loop[0, i] = loop[1, i] = loop[2, i] = np.nan
    return loop
