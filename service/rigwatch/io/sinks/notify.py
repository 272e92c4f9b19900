"""Alerts as mail, chat messages or webhooks, through Apprise."""

import asyncio
import hashlib
import json
import logging
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from rigwatch.config.files import Secret
from rigwatch.core.errors import InputError
from rigwatch.core.events import AlertEvent, Event, Severity
from rigwatch.core.settings import Settings
from rigwatch.io.sinks.base import Send, Unavailable
from rigwatch.io.threads import in_thread

TIMEOUT_S = 60


class NotifySettings(Settings):
    """One receiver of notifications."""

    url: Secret
    """An Apprise URL, such as `mailto://…` or `json://…`. It is a secret, and may be given as
    `{ env = "NAME" }` or `{ file = "path" }`."""
    severity: Severity = "warning"
    """The lowest severity that this receiver is told of."""

    def sink(self, name: str) -> "NotifySink":
        return NotifySink(name, self)


class NotifySink:
    batch = 1
    longest_wait = 300.0

    def __init__(self, name: str, settings: NotifySettings) -> None:
        import apprise  # Slow to load, and most daemons have no receiver.

        logging.getLogger("apprise").disabled = True  # It quotes addresses, which are secrets.
        self.name, url = name, settings.url.get_secret_value()
        # Too few digits to give the secret away.
        self.address: str | None = hashlib.sha256(url.encode()).hexdigest()[:6]
        self._only_critical = settings.severity == "critical"
        self._receiver = apprise.Apprise()
        if not self._receiver.add(url):
            raise InputError(
                f"{name}.url: Apprise knows no such address; for a webhook, write json://host/path"
            )

    def render(self, event: Event) -> bytes | None:
        if not isinstance(event, AlertEvent) or (event.state == "updated" and event.acknowledged):
            return None
        if self._only_critical and event.severity != "critical":
            return None
        mood = "failure" if event.severity == "critical" else "warning"
        notice = {
            "title": f"{event.rig}: {event.state} {event.kind} ({event.severity})",
            "body": f"{event.message}\nAlert {event.id}",
            "notify_type": "success" if event.state == "resolved" else mood,
        }
        return json.dumps(notice).encode()

    async def rehearse(self, aloud: bool) -> str | None:
        if not aloud:
            return None
        notice = {"title": "rigwatch: a test", "body": "Alerts will reach you this way."}
        await self._send([json.dumps(notice).encode()])
        return "a test message was sent"

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Send]:
        yield self._send

    async def _send(self, bodies: Sequence[bytes]) -> None:
        (notice,) = map(json.loads, bodies)
        try:
            async with asyncio.timeout(TIMEOUT_S):
                # Named as text, so that Apprise escapes it for receivers that take HTML.
                taken = await in_thread(lambda: self._receiver.notify(**notice, body_format="text"))
        except TimeoutError:
            raise Unavailable(f"the receiver did not answer in {TIMEOUT_S} s") from None
        if not taken:
            raise Unavailable("the receiver could not be reached, or did not take the message")
