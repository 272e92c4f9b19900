"""Notices a rig whose messages arrive but give no window, whatever the cause.

It needs to know no cause to do so. It only balances the sample time that has arrived since the last
usable window against the sample time that could still go into one. The rest is lost.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

from rigwatch.core.analysis import GAPS
from rigwatch.core.events import WindowEvent

WINDOWS_LOST = 3
# A logger that dies may cut its last message short, and its broker may then send its last will.
FEWEST_MESSAGES = 3

_CLOCK = "check the device's clock, and that only one device sends as this rig"
DROPPED = {
    "repeated": "The same samples come again and again: check the logger.",
    "late": (
        "Samples come after their windows have closed: raise `lateness`, or check the device's "
        "clock."
    ),
    "conflicting": f"Different samples claim the same times: {_CLOCK}.",
    "stray": f"The samples' times or rates do not follow on from each other: {_CLOCK}.",
    "unplaced": "The stamps are too coarse to put the messages in order: map a `payload.counter`.",
    "unaligned": (
        "The channels' stamps jitter too much to align them: map a `payload.counter` or, if one "
        "device sends them all, set `payload.together = true`."
    ),
    "clock_step": "The stamps fall behind the samples: check the `rate`.",
}
FILTERED = "Messages come on its topic, but none matches `where`: check that, and the device."
UNJOINED = (
    "The samples come in pieces that are too short and too far apart to fill a window: check the "
    "`rate` and the `time_unit`, look for lost messages, or shorten the `window`."
)


@dataclass
class WindowCoverage:
    """Accounts for the samples that have arrived since the last usable window.

    `seconds` is the sample time that has arrived, and `lost` the part of it that no window can use,
    by the sentence that gives its cause. `since` and `latest` are the wall-clock times of the first
    and the last of the `messages` in a row that were of no use.
    """

    seconds: float = 0.0
    lost: dict[str, float] = field(default_factory=dict)
    waiting: float = 0.0
    messages: int = 0
    since: float = 0.0
    latest: float = 0.0
    refusal: str | None = None
    message_seconds: float = 0.0
    message_bytes: int = 0
    is_filtered: bool = False  # `where` left the last message out

    def covered(self, waiting: float) -> None:
        """A usable window has come, and `waiting` seconds of samples are left over."""
        self.seconds = self.waiting = waiting
        self.lost, self.messages, self.refusal = {}, 0, None

    def measure(self, seconds: float, size: int) -> None:
        """Note that a message of `size` bytes held `seconds` of samples."""
        self.message_seconds, self.message_bytes = seconds, size

    def take(self, seconds: float, dropped: Mapping[str, float], waiting: float) -> bool:
        """A message gave no usable window. Returns whether it was of no use at all.

        It brought `seconds` of samples, of which some were `dropped`, by reason. `waiting` seconds
        can still go into a window.
        """
        # A repeat loses nothing, since its samples have been used once.
        self.seconds += seconds - dropped.get("repeated", 0.0)
        for reason, part in dropped.items():
            self._lose(DROPPED[reason], part * (reason != "repeated"))
        unjoined = self.seconds - waiting - sum(self.lost.values())
        if is_unjoined := abs(unjoined) > 1e-6:
            self._lose(UNJOINED, unjoined)
        has_advanced, self.waiting = waiting > self.waiting, waiting
        if has_advanced:
            self.messages = 0
        return not has_advanced and (bool(dropped) or (is_unjoined and unjoined > 0))

    def refuse(self, why: str, size: int) -> None:
        """A message of `size` bytes could not be read. It counts as its share of a usual one."""
        seconds = self.message_seconds * min(size / (self.message_bytes or 1), 1.0)
        self.seconds += seconds
        self.refusal = why
        self._lose("", seconds)

    def count_useless(self, received: float, silence: float) -> None:
        """Add a message to those in a row that were of no use. A silence ends the row."""
        if not self.messages or received - self.latest > silence:
            self.messages, self.since = 0, received
        self.messages, self.latest = self.messages + 1, received

    def has_lost(self, window: float) -> bool:
        return sum(self.lost.values()) >= WINDOWS_LOST * window - 1e-6

    def has_lasted(self, silence: float) -> bool:
        return bool(self.messages) and self.latest - self.since >= silence

    @property
    def cause(self) -> str:
        """Whatever has lost the most, and what to change."""
        most = max(self.lost, key=lambda each: (self.lost[each], not each), default=UNJOINED)
        return most or self.refusal or UNJOINED

    def explained(self, clock_fault: str | None, latest: WindowEvent | None) -> str:
        """The `cause`, unless the decoder's `clock_fault` or the `latest` window knows better."""
        if self.cause == self.refusal:
            return self.cause
        reason = latest.reason if latest and latest.status == "bad_data" else None
        if better := clock_fault or (self.cause == UNJOINED and reason != GAPS and reason):
            return f"{better[0].upper()}{better[1:]}."
        return self.cause

    def _lose(self, cause: str, seconds: float) -> None:
        self.lost[cause] = self.lost.get(cause, 0.0) + seconds
