"""A window, hop and baseline that suit a recording."""

import math
from dataclasses import dataclass

import numpy as np

from rigwatch.core.analyses.equation.selection.identify import Recording
from rigwatch.core.analyses.equation.selection.survey import FEWEST_SAMPLES as SHORTEST_WINDOW
from rigwatch.core.analyses.equation.selection.survey import survey
from rigwatch.core.samples import Array

# A window holds this many periods of the motion's bandwidth: some 750 rows.
PERIODS, FEWEST_PERIODS = 150, 6
FEWEST_SAMPLES = 1000
# A baseline is half the recording, within these many windows.
FEWEST_WINDOWS, MOST_WINDOWS = 4, 15
# A motion repeats if it differs from itself, one cycle later, by less than this share.
REPEATS = 0.02
MOST_SAMPLES = 1 << 20
ROUND = np.outer(10.0 ** np.arange(-4, 6), [1, 2, 4, 5]).ravel()


@dataclass(frozen=True)
class SuggestedWindowSettings:
    """In seconds. `why` is the reason for the window."""

    window: float
    hop: float
    baseline: float
    why: str


def timing_for(recording: Recording) -> SuggestedWindowSettings:
    """Raises `CannotTell` for a recording in which nothing can be fitted."""
    model, rate = recording.model, recording.rate
    bandwidth = survey(model, recording.runs, rate).motion_bandwidth
    longest = max(recording.runs, key=lambda run: run.samples.shape[1]).samples
    shortest = FEWEST_SAMPLES / rate
    seconds = sum(run.samples.shape[1] for run in recording.runs) / rate
    window = min(PERIODS / bandwidth, max(seconds / FEWEST_WINDOWS, FEWEST_PERIODS / bandwidth))
    window = _nearest_round(max(window, shortest))
    why = f"about {window * bandwidth:.0f} periods of the motion's {bandwidth:.3g} Hz bandwidth"
    motion = longest[model.names.index(model.channels[model.motions[0], 0])]
    cycle = _cycle(motion[:MOST_SAMPLES]) / rate
    if cycle > window / 100 and cycle * bandwidth > 0.5:
        # Every window then holds the same motion, so that misfit moves no coefficient.
        wanted = round(min(window, FEWEST_PERIODS / bandwidth) / cycle)
        cycles = max(wanted, math.ceil(shortest / cycle))
        window = float(f"{cycles * cycle:.3g}")
        why = f"{cycles} cycle{'s' * (cycles > 1)} of a motion that repeats every {cycle:.3g} s"
    if window > (half := max(seconds / 2, min(1.1 * SHORTEST_WINDOW / rate, seconds))):
        window, why = _rounded_down(half), "half of the recording, which is short for this rig"
    baseline = min(max(seconds / 2, FEWEST_WINDOWS * window), MOST_WINDOWS * window)
    # A replay of the recording should learn its baseline, and then judge a window.
    baseline = min(float(f"{baseline:.3g}"), _rounded_down(max(seconds - window, window)))
    return SuggestedWindowSettings(window, _nearest_round(window / 5), max(baseline, window), why)


def _rounded_down(seconds: float) -> float:
    """To two digits."""
    unit = 10.0 ** (math.floor(math.log10(seconds)) - 1)
    return float(f"{math.floor(seconds / unit) * unit:.2g}")


def _nearest_round(seconds: float) -> float:
    return float(f"{ROUND[np.abs(np.log(ROUND / seconds)).argmin()]:.1g}")


def _cycle(signal: Array) -> int:
    """The samples in one cycle of a motion that repeats; 0 if it does not."""
    centred, count = signal - signal.mean(), len(signal)
    shared = np.fft.irfft(np.abs(np.fft.rfft(centred, 2 * count)) ** 2)[: count // 2]
    energy = np.cumsum(centred**2)
    lags = np.arange(1, count // 2)
    overlapping = energy[count - 1 - lags] + energy[-1] - energy[lags - 1]
    unlike = 1 - 2 * shared[lags] / (overlapping + 1e-300)
    alike = (unlike < REPEATS) & (np.maximum.accumulate(unlike) > 1)
    if not alike.any():
        return 0
    first = int(alike.argmax())
    return int(lags[first + unlike[first : first + first // 2].argmin()])
