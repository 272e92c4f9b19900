"""Conversion of a numeric time column to seconds."""

import numpy as np

from rigwatch.core.errors import InputError
from rigwatch.core.samples import Array
from rigwatch.io.recordings.cells import DAY
from rigwatch.io.recordings.headings import TIME_UNITS

_YEAR_5000 = 1e11
# Spreadsheets and MATLAB store a date as a count of days. This is their count for 1970-01-01.
_UNIX_DAYS = (25569, 719529)
_YEAR_2000, _YEAR_2100 = 10957, 47482


class TimeColumnConverter:
    """Converts a time column to seconds, chunk by chunk. With no `unit`, seconds are assumed."""

    def __init__(self, column: str, unit: str | None) -> None:
        self._column, self._unit = column, unit
        self._origin: int | None = None

    def to_seconds(self, stamps: Array) -> Array:
        """The next `stamps`, in seconds. Days that count from a known origin become Unix time."""
        if not len(stamps):
            return stamps
        if self._origin is None:
            dated = (day for day in _UNIX_DAYS if _YEAR_2000 <= stamps[0] - day < _YEAR_2100)
            self._origin = next(dated, 0)
            if self._unit is None and len(stamps) > 1:
                self._check_not_days(stamps)
        times, over = TIME_UNITS[self._unit or "s"]
        seconds = (stamps - self._origin if times == DAY else stamps) * times / over
        if (largest := np.abs(seconds).max()) > _YEAR_5000:
            raise InputError(
                f"column {self._column} reaches {largest:.15g}, which is too large for seconds; "
                "give --time-unit ms, us or ns"
            )
        return seconds

    def _check_not_days(self, stamps: Array) -> None:
        """Raise if the values could be days: read as seconds, the rate is 86,400 times too high."""
        step = float(np.median(np.abs(np.diff(stamps[:100]))))
        is_date = self._origin and step < 2 / DAY
        is_time_of_day = 0.01 < stamps[0] < 1 and 0 < step < 0.05 / DAY
        if is_date or is_time_of_day:
            raise InputError(
                f"column {self._column} holds {stamps[0]:.15g}, which could be seconds, or days as "
                "spreadsheets and MATLAB count them; give --time-unit s or --time-unit d"
            )
