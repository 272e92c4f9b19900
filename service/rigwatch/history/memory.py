"""A history in memory, for the report of a replay."""

from collections.abc import Iterable

from rigwatch.core.events import Event, WindowEvent
from rigwatch.history.bands import HistoryBand, band_of, thin
from rigwatch.history.protocol import (
    AlertOrBaselinePeriod,
    HistoryQuery,
    HistoryRange,
    advance_period,
    last_set_back,
    period_key,
)
from rigwatch.history.series import HistorySeriesName


class MemoryHistory:
    """A `History` that keeps every window, at its own sample time."""

    def __init__(self) -> None:
        self._numbers: dict[HistorySeriesName, int] = {}
        self._bands: list[HistoryBand] = []
        self._ended: list[AlertOrBaselinePeriod] = []
        self._lasting: dict[str, AlertOrBaselinePeriod] = {}

    def add(self, events: Iterable[tuple[Event, float]]) -> None:
        for event, received in events:
            if isinstance(event, WindowEvent):
                self._bands.append(band_of(event, event.time, self._numbers))
                continue
            key = period_key(event)
            period = advance_period(self._lasting.pop(key, None), event, event.time, received)
            if period.end is None:
                self._lasting[key] = period
            else:
                self._ended.append(period)

    def read(self, query: HistoryQuery) -> HistoryRange:
        if not self._bands:
            return HistoryRange()
        first, last = min(self._bands).start, self._bands[-1].end
        start, end = query[:2] if query.last is None else (last - query.last, last)
        if query.windows:
            bands = self._bands[-query.windows :]
            bands = bands[last_set_back([each.start for each in bands]) :]
            start, end = bands[0].start, bands[-1].end
        else:
            bands = [each for each in self._bands if start <= each.start <= end]
        periods = [
            each
            for each in (*self._ended, *self._lasting.values())
            if each.start <= end and (each.end is None or each.end >= start)
        ]
        periods.sort(key=lambda each: each.start)
        return HistoryRange(list(self._numbers), thin(bands, query.points), periods, first, last)
