"""The log: structured, on standard error, with repeated warnings limited to one a minute."""

import sys
import time
from collections.abc import Callable

import structlog
from structlog.typing import EventDict

from rigwatch.config import LogSettings

QUIET_S = 60.0
# The fields by which two warnings are the same. Each has few values, so their record stays small.
_IDENTITY = ("event", "shard", "rig", "part", "reason")

log: structlog.typing.FilteringBoundLogger = structlog.get_logger()


class LogRateLimiter:
    """Drops a repeated warning or error. The next that is let through counts the `repeats`."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._said: dict[tuple[object, ...], tuple[float, int]] = {}

    def __call__(self, _: object, level: str, entry: EventDict) -> EventDict:
        if level in ("debug", "info"):
            return entry
        key, now = tuple(map(entry.get, _IDENTITY)), self._clock()
        until, repeats = self._said.get(key, (now, 0))
        if now < until:
            self._said[key] = until, repeats + 1
            raise structlog.DropEvent
        self._said[key] = now + QUIET_S, 0
        return {**entry, "repeats": repeats} if repeats else entry


class _StderrWriter:
    """Writes to standard error, and drops a line if that fails, as on a full disk."""

    def _write(self, line: str) -> None:
        try:
            sys.stderr.write(line + "\n")
            sys.stderr.flush()
        except OSError:
            pass

    debug = info = warning = error = _write


def start_logging(settings: LogSettings) -> None:
    steps = structlog.processors
    text = steps.LogfmtRenderer(key_order=["time", "level", "event"], bool_as_flag=False)
    structlog.configure(
        processors=[
            structlog.contextvars.merge_contextvars,
            LogRateLimiter(),
            steps.add_log_level,
            steps.TimeStamper("iso", key="time"),
            steps.format_exc_info,
            steps.JSONRenderer() if settings.format == "json" else text,
        ],
        wrapper_class=structlog.make_filtering_bound_logger(settings.level),
        logger_factory=lambda *_: _StderrWriter(),
    )
