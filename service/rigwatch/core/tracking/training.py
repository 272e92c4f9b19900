"""The windows that are gathered for a baseline, and the finding that this is taking too long."""

from dataclasses import dataclass, field, replace
from typing import Generic, TypeVar

import numpy as np

from rigwatch.core.settings import RigSettings
from rigwatch.core.stream.hop_buffer import WINDOWS_KEPT
from rigwatch.core.stream.timeline import Timeline
from rigwatch.core.tracking.findings import Finding

T = TypeVar("T")

WAITING = "waiting for a window of new samples"
# Beyond this, every other window is dropped, so that a long baseline takes no more memory.
MOST_TRAINING_WINDOWS = 32
# A usable window may have only 40% of its samples, and learning then takes 2.5 times as long.
LEARNING_OVER_BASELINE = 3.0


@dataclass(frozen=True)
class TrainingWindow(Generic[T]):
    """An analysis's summary of one usable window, and the time of that window's end."""

    time: float
    window: T


@dataclass
class TrainingSet(Generic[T]):
    """Evenly thinned windows of a rig that is taken to be healthy, all later than hop `after`.

    The samples up to hop `counted` add up to `seconds`. One in `stride` of those `offered` is kept.
    """

    after: int
    counted: int
    seconds: float = 0.0
    windows: list[TrainingWindow[T]] = field(default_factory=list)
    offered: int = 0
    stride: int = 1

    def count(self, timeline: Timeline, number: int) -> None:
        """Count the samples of a usable window, each once."""
        for each in range(max(self.counted, number - timeline.hops) + 1, number + 1):
            if hop := timeline.grid.kept.get(each):
                self.seconds += np.count_nonzero(hop.arrived) / timeline.grid.rate
        self.counted = number

    def has(self, seconds: float, timeline: Timeline) -> bool:
        """Whether so many seconds have been counted, to within a sample."""
        return self.seconds >= seconds - 1.5 / timeline.grid.rate

    def offer(self, time: float, window: T, most: int = MOST_TRAINING_WINDOWS) -> None:
        if self.offered % self.stride == 0:
            self.windows.append(TrainingWindow(time, window))
        self.offered += 1
        if len(self.windows) > most:
            self.windows, self.stride = self.windows[::2], 2 * self.stride

    def follow_clock(self, timeline: Timeline, number: int) -> None:
        """The clock has jumped, and hop `number` ends its first window. Keep what is gathered."""
        self.after = self.counted = number - timeline.hops
        if self.windows:
            shift = self.after * timeline.hop - self.windows[-1].time
            self.windows = [replace(each, time=each.time + shift) for each in self.windows]


def stalled_learning(
    seconds: float, why: str, settings: RigSettings, time: float
) -> Finding | None:
    """A finding if `seconds` of learning are far too many. `why` it last began again is quoted."""
    if seconds <= LEARNING_OVER_BASELINE * (settings.baseline + WINDOWS_KEPT * settings.window):
        return None
    message = (
        f"There is no baseline after {seconds:.0f} s of learning, which keeps starting again. "
        f"{why} Let the rig run steadily for longer, or shorten `window` and `baseline`."
    )
    return Finding("not_watched", time - seconds, message, "critical", cause="learning")
