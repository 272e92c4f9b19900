"""Gather usable windows until there are enough for a baseline.

The first window gets a provisional calibration, so that equations appear. The baseline's own is
made from the first three windows, and again only if the drive outgrows it. It takes effect after a
delay, so that a daemon can work it out when it has time. The samples are kept meanwhile, and every
training window is computed under it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from rigwatch.core.analyses.equation.design.model import RigModel, build_model
from rigwatch.core.analyses.equation.selection.identifiability import why_unidentifiable
from rigwatch.core.analyses.equation.selection.paper import paper_links
from rigwatch.core.analyses.equation.selection.record import RecordingRows
from rigwatch.core.analyses.equation.selection.rest import calibrate_rig
from rigwatch.core.analyses.equation.selection.survey import check_window, survey
from rigwatch.core.analyses.equation.selection.wiring import check_wiring
from rigwatch.core.analyses.equation.windows.builder import DesignMatrixBuilder, Preprocessing
from rigwatch.core.analyses.equation.windows.rolling import RollingWindow
from rigwatch.core.analyses.equation.windows.statistics import WindowStatistics
from rigwatch.core.analysis import NO_VALUES
from rigwatch.core.compiled import compiled
from rigwatch.core.errors import BadSamples, CannotTell
from rigwatch.core.events import BaselineEvent
from rigwatch.core.models.equation import Equation, loop_of, with_loop
from rigwatch.core.samples import Array
from rigwatch.core.settings import RigSettings
from rigwatch.core.stream.hop_buffer import WINDOWS_KEPT
from rigwatch.core.stream.runs import ContiguousRun, despiked_runs
from rigwatch.core.stream.timeline import Timeline
from rigwatch.core.tracking.training import TrainingSet

# At this many times the amplitude, a real rig's error is no longer the one that was calibrated.
OUTGROWN = 2.0
# The delay is the shorter of these. Two cores calibrate about 600 rigs in that time.
DELAY_S, DELAY_SAMPLES = 40.0, 2**17


@dataclass
class TrainingState(TrainingSet[WindowStatistics]):
    """The training windows, and each channel's spread (`amplitude`) when it was calibrated.

    While the calibration is awaited, the only window is the one that ended its samples.
    """

    amplitude: list[float] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    loops: dict[str, Array] = field(default_factory=dict)  # by location, the widest so far

    def keep_widest(self, equations: Mapping[str, Equation]) -> None:
        for at, equation in equations.items():
            loop = loop_of(equation)
            self.loops[at] = max(loop, self.loops.get(at, loop), key=_width)

    def with_loops(self, event: BaselineEvent) -> BaselineEvent:
        drawn = {at: with_loop(event.equations[at], loop) for at, loop in self.loops.items()}
        return replace(event, equations=event.equations | drawn)

    @property
    def is_calibrated(self) -> bool:
        return bool(self.amplitude)

    @property
    def is_awaiting(self) -> bool:
        return bool(self.windows) and not self.is_calibrated

    def await_calibration(
        self, timeline: Timeline, window: WindowStatistics, settings: RigSettings
    ) -> None:
        """Begin the delay, if the `window` just counted completes the calibration's samples."""
        needed = min(WINDOWS_KEPT * settings.window, settings.baseline)
        if not (self.is_calibrated or self.windows) and self.has(needed, timeline):
            self.offer(self.counted * timeline.hop, window)

    def calibration_end(self, timeline: Timeline) -> int:
        """The last hop of the samples for the calibration that is awaited."""
        return round(self.windows[0].time / timeline.hop)

    def is_calibration_due(self, timeline: Timeline, settings: RigSettings) -> bool:
        has_waited = self.counted - self.calibration_end(timeline) >= delay_hops(timeline)
        return has_waited or self.has(settings.baseline, timeline)

    def has_outgrown(self, window: WindowStatistics) -> bool:
        """Whether the drive has become too hard for the calibration, in effect or awaited."""
        amplitude = self.amplitude
        if self.is_awaiting:
            amplitude = self.windows[0].window.channel_statistics.spread.tolist()
        pairs = zip(window.channel_statistics.spread.tolist(), amplitude, strict=False)
        return bool(amplitude) and all(now >= OUTGROWN * then for now, then in pairs)

    def take_calibration(self, calibration: "BaselineCalibration", number: int) -> None:
        """Replace the windows before hop `number` with those under this calibration."""
        rolling, windows = calibration.rolling, calibration.windows_until(number - 1)
        self.windows, self.offered, self.stride = [], 0, 1
        for each, window in windows.items():
            if each < number and rolling.has_enough_rows(window):
                self.offer(each * rolling.timeline.hop, window)
        self.amplitude = windows[calibration.end].channel_statistics.spread.tolist()
        self.warnings = calibration.warnings


@compiled
def _width(loop: Array) -> float:
    """Σ (x − mean)² over a loop's known points."""
    count, total, squares = 0, 0.0, 0.0
    for x in loop[0]:
        if np.isfinite(x):
            count, total, squares = count + 1, total + x, squares + x * x
    return squares - total**2 / max(count, 1)


def delay_hops(timeline: Timeline) -> int:
    """From the last sample of the baseline's calibration until that takes effect."""
    return int(min(DELAY_S, DELAY_SAMPLES / timeline.grid.rate) / timeline.hop)


class BaselineCalibration:
    """A calibration on the samples later than hop `after` that were kept when hop `end` closed,
    and the statistics under it of each window from their start on. It is no part of the state."""

    def __init__(self, timeline: Timeline, after: int, end: int, settings: RigSettings) -> None:
        earlier, self.end = timeline.as_of(end), end
        builder, self.warnings = calibrate_builder(earlier, after, settings)
        self.rolling = RollingWindow(earlier, builder, all_loops=True)
        first = max(after, min(earlier.grid.kept) - 1) + timeline.hops
        self._first = min(max(first, end - WINDOWS_KEPT * timeline.hops), end)
        self._windows: dict[int, WindowStatistics] = {}
        # Any older samples may be gone by the time that this is due, so they must play no part.
        self.windows_until(end)
        self.rolling.timeline = timeline

    def windows_until(self, last: int) -> dict[int, WindowStatistics]:
        for number in range(self._first + len(self._windows), last + 1):
            self._windows[number] = self.rolling.window(number)
        return self._windows


def calibrate_builder(
    timeline: Timeline, after: int, settings: RigSettings, is_provisional: bool = False
) -> tuple[DesignMatrixBuilder, list[str]]:
    """Calibrate on the kept samples later than hop `after`, and warn of lesser wiring faults."""
    if not (names := timeline.names(after)):
        raise BadSamples(NO_VALUES)
    model, rate = build_model(names, settings), timeline.grid.rate
    check_window(settings.window, rate)
    runs = despiked_runs(timeline, model.names, after)
    return calibrate_on(model, runs, rate, settings.window, settings, is_provisional)


def calibrate_on(
    model: RigModel,
    runs: Sequence[ContiguousRun],
    rate: float,
    window_s: float | None,
    settings: RigSettings,
    is_provisional: bool = False,
) -> tuple[DesignMatrixBuilder, list[str]]:
    """Calibrate on these samples, for fits of `window_s` seconds or else of all of them."""
    record = RecordingRows(model, runs, survey(model, runs, rate, window_s))
    warnings = check_wiring(model, record.filters, runs, rate, fatal_only=is_provisional)
    if settings.method == "paper":
        paper_links(model, settings)  # Refuses a rig that the paper does not cover.
    found = calibrate_rig([record], settings.screening, is_provisional)
    model = replace(model, links=tuple(each.link for each in found))
    for each in found:
        resting = record.resting(each.link)
        if reason := why_unidentifiable(
            each.link, each.calibration, each.gram, each.discovery.fit, resting
        ):
            raise CannotTell(reason)
    preprocessing = Preprocessing(
        channels=list(model.names),
        centres=np.hstack([run.samples for run in runs]).mean(axis=1),
        survey=record.survey,
        terms=[[term.name for term in link.terms] for link in model.links],
        calibrations=[each.calibration for each in found],
        whitening=[each.whitening[0] for each in found],
    )
    return DesignMatrixBuilder(model, preprocessing), [f"Wiring: {each}." for each in warnings]
