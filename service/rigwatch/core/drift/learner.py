"""Gather usable windows until there are enough for a baseline.

The first window is calibrated at once, so that equations appear. Calibration is repeated when
the kept samples are all usable, and after that only if the drive outgrows it.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from rigwatch.core.discovery.calibrate import calibrate
from rigwatch.core.discovery.doubts import doubt_about
from rigwatch.core.discovery.paper import paper_links
from rigwatch.core.discovery.record import Record
from rigwatch.core.discovery.survey import check_window, survey
from rigwatch.core.discovery.wiring import check_wiring
from rigwatch.core.drift import thresholds as limit
from rigwatch.core.drift.lessons import Lesson
from rigwatch.core.errors import CannotTell
from rigwatch.core.regression.model import build_model
from rigwatch.core.settings import RigSettings
from rigwatch.core.window.lens import Lens, Optics
from rigwatch.core.window.rolling import Rolling, mended_runs
from rigwatch.core.window.timeline import WINDOWS_KEPT, Timeline
from rigwatch.core.window.totals import Window

# Beyond this, every other lesson is dropped, so that a long baseline takes no more memory.
MOST_LESSONS = 32
# At this many times the amplitude, a real rig's error is no longer the one that was calibrated.
OUTGROWN = 2.0


@dataclass
class Course:
    """Progress towards a baseline. Only samples later than hop `after` may be learnt from.

    `amplitude` is each channel's spread when calibration settled.
    """

    after: int
    counted: int
    seconds: float = 0.0
    amplitude: list[float] = field(default_factory=list)
    lessons: list[Lesson] = field(default_factory=list)
    offered: int = 0
    stride: int = 1
    warnings: list[str] = field(default_factory=list)

    @property
    def settled(self) -> bool:
        return bool(self.amplitude)

    def count(self, timeline: Timeline, number: int) -> None:
        """Count the samples of a usable window, each once."""
        for each in range(max(self.counted, number - timeline.hops) + 1, number + 1):
            if hop := timeline.grid.kept.get(each):
                self.seconds += np.count_nonzero(hop.arrived) / timeline.grid.rate
        self.counted = number

    def has(self, seconds: float, timeline: Timeline) -> bool:
        return self.seconds >= seconds - 1.5 / timeline.grid.rate

    def follow_clock(self, timeline: Timeline, number: int) -> None:
        """The clock has jumped, and hop `number` ends its first window. Keep what is learnt."""
        self.after = self.counted = number - timeline.hops
        if self.lessons:
            shift = self.after * timeline.hop - self.lessons[-1].time
            self.lessons = [replace(each, time=each.time + shift) for each in self.lessons]

    def offer(self, time: float, window: Window) -> None:
        if self.offered % self.stride == 0:
            self.lessons.append(Lesson(time, window))
        self.offered += 1
        if len(self.lessons) > MOST_LESSONS:
            self.lessons, self.stride = self.lessons[::2], 2 * self.stride

    def needs_calibrating(self, timeline: Timeline, window: Window, settings: RigSettings) -> bool:
        if self.settled:
            return bool(np.all(window.vitals.spread >= OUTGROWN * np.array(self.amplitude)))
        return self.has(min(WINDOWS_KEPT * settings.window, settings.baseline), timeline)

    def settle(self, rolling: Rolling, number: int) -> None:
        """Take the earlier lessons again, through the new lens."""
        timeline = rolling.timeline
        first = max(self.after, min(timeline.grid.kept) - 1) + timeline.hops
        self.lessons, self.offered, self.stride = [], 0, 1
        for each in range(max(first, number - WINDOWS_KEPT * timeline.hops), number):
            window = rolling.window(each)
            if window.grams[0].rows >= limit.FEWEST_ROWS_SHARE * rolling.full_rows:
                self.offer(each * timeline.hop, window)
        self.amplitude = rolling.window(number).vitals.spread.tolist()


def focus(timeline: Timeline, after: int, settings: RigSettings) -> tuple[Lens, list[str]]:
    """Calibrate on the kept samples later than hop `after`, and warn of lesser wiring faults."""
    model = build_model(timeline.names(after), settings)
    check_window(settings.window, timeline.grid.rate)
    runs = mended_runs(timeline, model.names, after)
    surveyed = survey(model, runs, timeline.grid.rate, settings.window)
    record = Record(model, runs, surveyed)
    warnings = check_wiring(model, record.filters, runs, timeline.grid.rate)
    if settings.method == "paper":
        paper_links(model, settings)  # Refuses a rig that the paper does not cover.
    found = [calibrate(link, [record], settings.screening) for link in model.links]
    for each in found:
        resting = record.resting(each.link)
        if reason := doubt_about(each.link, each.tuning, each.gram, each.discovery.fit, resting):
            raise CannotTell(reason)
    optics = Optics(
        channels=list(model.names),
        centres=np.hstack([run.samples for run in runs]).mean(axis=1),
        survey=surveyed,
        terms=[[term.name for term in link.terms] for link in model.links],
        tunings=[each.tuning for each in found],
        whitening=[each.whitening[0] for each in found],
    )
    return Lens(model, optics), [f"Wiring: {each}." for each in warnings]
