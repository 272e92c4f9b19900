"""Where events go. A new destination is a module here, and its table in `SinkSettings`."""

from rigwatch.core.settings import Settings
from rigwatch.io.sinks.base import (
    AmbiguousDeliveryFailure,
    PermanentDeliveryFailure,
    Send,
    Sink,
    SinkUnavailable,
)
from rigwatch.io.sinks.influx import InfluxSettings
from rigwatch.io.sinks.notify import NotifySettings

__all__ = [
    "AmbiguousDeliveryFailure",
    "PermanentDeliveryFailure",
    "Send",
    "Sink",
    "SinkSettings",
    "SinkUnavailable",
]


class SinkSettings(Settings):
    """The configuration's tables that each make a `sink`, whose name is the table's key."""

    influxdb: InfluxSettings | None = None
    """The database, if there is one."""
    notify: tuple[NotifySettings, ...] = ()
    """Receivers of notifications, each a `[[notify]]` table."""
