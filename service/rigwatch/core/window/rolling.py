"""The statistics of a rolling window. A hop computes only its own rows.

A row belongs to the hop that holds its last sample. Hops are only ever added, never taken away,
so no rounding builds up and a violent hop leaves no trace once it has passed. Even so a window
costs four additions however long it is: it is split at a pivot, before which the hops are summed
backwards once, and after which they are summed as they come (van Herk, 1992).
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rigwatch.core.regression.gram import Gram, total
from rigwatch.core.regression.rows import Run, runs_in
from rigwatch.core.regression.spikes import MARGIN, mend_spikes
from rigwatch.core.regression.whitening import ORDER, whiten
from rigwatch.core.window.lens import Lens
from rigwatch.core.window.timeline import Timeline
from rigwatch.core.window.totals import Vitals, Window, tally_motion, tally_vitals

TEMPERATURE = "temperature"


class _Hop(NamedTuple):
    """Its `tail` has only the rows of a window that begins within it."""

    whole: Window
    tail: Window


class Rolling:
    """A cache: all that it holds follows from the timeline's kept samples and the lens."""

    def __init__(self, timeline: Timeline, lens: Lens) -> None:
        self.timeline, self.lens = timeline, lens
        self._hops: dict[int, _Hop] = {}
        self._sums: dict[int, Window] = {}
        self._pivot: int | None = None
        self._cut_off = timeline.hops - timeline.window / timeline.hop

    @property
    def full_rows(self) -> float:
        """The rows of a window with no gap."""
        return self.timeline.window * self.timeline.grid.rate / self.lens.filters.step

    def window(self, number: int) -> Window:
        """The window that ends with hop `number`."""
        oldest = number - self.timeline.hops + 1
        self._hops = {n: self._hops.get(n) or self._hop(n) for n in range(oldest, number + 1)}
        window = self._hops[oldest].tail
        if oldest == number:
            return window
        pivot = number - number % (number - oldest)
        if pivot != self._pivot:
            self._pivot, self._sums = pivot, {}
        if oldest + 1 < pivot:
            window += self._sum(range(pivot - 1, oldest, -1))
        return window + self._sum(range(pivot, number + 1))

    def _sum(self, numbers: range) -> Window:
        """The sum of these hops, in this order. Each partial sum is kept under its last hop."""
        known = len(numbers)
        while known and numbers[known - 1] not in self._sums:
            known -= 1
        for i in range(known, len(numbers)):
            whole = self._hops[numbers[i]].whole
            self._sums[numbers[i]] = self._sums[numbers[i - 1]] + whole if i else whole
        return self._sums.pop(numbers[-1]) if numbers.step < 0 else self._sums[numbers[-1]]

    def _hop(self, number: int) -> _Hop:
        timeline, lens = self.timeline, self.lens
        links, step = lens.model.links, lens.filters.step
        start, stop = timeline.edge(number - 1), timeline.edge(number)
        first = start - lens.reach + 1
        samples = timeline.samples(lens.model.names, first - MARGIN, stop)
        # A spike in the last few samples is left to the next hop, whose rows alone it weighs in.
        spikes = mend_spikes(samples, start - first)
        vitals = tally_vitals(samples, start - first + MARGIN, lens.optics.centres)
        vitals[3] = spikes
        anchor = timeline.grid.oldest
        motions = lens.motions(list(runs_in(first - anchor, samples[:, MARGIN:])))
        tail = timeline.edge(number - 1 + self._cut_off) - lens.reach + 1 - anchor

        motion = np.array([[np.inf] * 4 + [0.0] * 2] * len(links))
        grams, tails = [], []
        for i, link in enumerate(links):
            whole, late = [], []
            for each in motions:
                rows = lens.rows(each, i)
                white, plain = whiten(rows, lens.optics.whitening[i]), rows[:, ORDER:]
                whole.append(Gram.of(white, plain))
                skipped = max(-((each.first - tail) // step), 0)
                late.append(
                    Gram.of(white[:, skipped:], plain[:, skipped:]) if skipped else whole[-1]
                )
                tally_motion(each.state(link), motion[i])
            grams.append(whole[0] if len(whole) == 1 else total(whole, link.width))
            tails.append(late[0] if len(late) == 1 else total(late, link.width))
        rest = Vitals(vitals), motion, *self._warmth(number)
        return _Hop(Window(grams, *rest), Window(tails, *rest))

    def _warmth(self, number: int) -> tuple[float, int]:
        hop = self.timeline.grid.kept.get(number)
        if not hop or TEMPERATURE not in hop.channels:
            return 0.0, 0
        readings = hop.channels[TEMPERATURE][np.isfinite(hop.channels[TEMPERATURE])]
        return float(readings.sum()), len(readings)


def mended_runs(timeline: Timeline, names: Sequence[str], after: int) -> list[Run]:
    """The kept samples later than hop `after`, without their spikes."""
    runs: list[Run] = []
    for first, stop in timeline.stretches(after):
        samples = timeline.samples(names, first, stop)
        mend_spikes(samples, 0)
        runs += runs_in(first - timeline.grid.oldest, samples)
    return runs
