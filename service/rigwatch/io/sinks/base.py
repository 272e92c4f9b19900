"""What the daemon needs of a destination for events."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Protocol

from rigwatch.core.errors import RigwatchError
from rigwatch.core.events import Event

Send = Callable[[Sequence[bytes]], Awaitable[None]]


class DeliveryRefused(RigwatchError):
    """Something in the batch will never be accepted."""


class SinkUnavailable(RigwatchError):
    """Try again, after `retry_after` seconds if the server named a time."""

    def __init__(self, message: str, retry_after: float = 0.0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class DeliveryDeclined(SinkUnavailable):
    """Not taken, for a reason that may lie in the event or in the destination."""


class Sink(Protocol):
    """Each sink has an outbox under its `name`, from which it is sent `batch` events at most."""

    name: str
    address: str | None
    """Where a name is only a place in a list, this tells the sink from its neighbours."""
    batch: int
    longest_wait: float
    """Seconds between tries, once an outage has lasted."""

    def render(self, event: Event) -> bytes | None:
        """What is to be sent for `event`, or None if it is of no interest here."""

    def open(self) -> AbstractAsyncContextManager[Send]:
        """Connect. After any `RigwatchError` but `DeliveryRefused`, the sink is opened again."""

    async def check(self, send_test: bool) -> str | None:
        """For `check`: try the destination, and say what was tried. Raises a `RigwatchError`.

        Only if `send_test` may it send what a person would see. It is also tried before an event is
        set aside, since a refusal means nothing from a destination that refuses everything.
        """


def failure_of(status: int) -> SinkUnavailable:
    """What a receiver's HTTP status means. Some say that the fault is not in the message."""
    kind = SinkUnavailable if status in (408, 429, 502, 503, 504) else DeliveryDeclined
    return kind(f"the receiver answered {status}")
