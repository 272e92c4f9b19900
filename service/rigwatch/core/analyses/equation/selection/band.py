"""One mode of many: the share of the other modes in its band, and the band to propose."""

from collections.abc import Sequence

import numpy as np

from rigwatch.core.analyses.equation.design.band import ROWS_PER_WIDTH, band_kernel, residual_drive
from rigwatch.core.analyses.equation.design.filters import FilterScales
from rigwatch.core.analyses.equation.design.loops import correlate
from rigwatch.core.analyses.equation.design.model import RigModel
from rigwatch.core.errors import CannotTell
from rigwatch.core.samples import MOTIONS, Array
from rigwatch.core.stream.runs import ContiguousRun

# A resonance rises by this factor in power above the valleys beside it.
PROMINENCE = 10.0
WIDEST_SHARE = 0.2


def band_scales(model: RigModel, runs: Sequence[ContiguousRun], rate: float) -> FilterScales:
    """The filters' scales for the model's band."""
    assert model.band
    low, high = model.band
    if high > 0.45 * rate:
        raise CannotTell(f"at {rate:g} Hz, the band must end below {0.45 * rate:.4g} Hz")
    drift_s = 8 / low if model.integrates else 0.0
    return FilterScales(rate, high, drift_s, drift_s, model.band, _residual(model, runs, rate))


def _signals(model: RigModel, run: ContiguousRun) -> tuple[Array, Array | None]:
    motion = run.samples[model.names.index(model.channels[model.motions[0], 0])]
    force = model.channels.get(("force", 0))
    return motion, run.samples[model.names.index(force)] if force else None


def _residual(model: RigModel, runs: Sequence[ContiguousRun], rate: float) -> float:
    """r in the response A sⁿ / (s² + a s + b) + r, by least squares within the band.

    With y the motion and g the `residual_drive`, ÿ + a ẏ + b y = c₂ g̈ + c₁ ġ + c₀ g. For an
    acceleration c₀ = r b, and otherwise c₂ = r.
    """
    assert model.band
    kernel, source = band_kernel(model.band, rate), model.motions[0]
    stride = max(1, round(rate / ROWS_PER_WIDTH / (model.band[1] - model.band[0])))
    pieces = []
    for motion, force in (_signals(model, run) for run in runs):
        if force is None:
            return 0.0
        both = np.array([motion, residual_drive(force, source == MOTIONS[1])])
        both -= both.mean(axis=1, keepdims=True)
        pieces.append(np.vstack([correlate(both, taps, stride) for taps in kernel]))
    y, g, dy, dg, ddy, ddg = np.hstack(pieces)
    design = np.array([-y, -dy, g, dg, ddg])
    sizes = np.linalg.norm(design, axis=1)
    if len(y) < 2 * len(design) or not sizes.all() or not np.isfinite(sizes).all():
        return 0.0
    b, _, c0, _, c2 = np.linalg.lstsq(design.T / sizes, ddy)[0] / sizes
    return float(c0 / b if source == MOTIONS[2] else c2)


def band_proposal(model: RigModel, runs: Sequence[ContiguousRun], rate: float) -> str | None:
    """Advice for a misfit, if the response of a single mass has several resonances."""
    from scipy import ndimage, signal  # Slow to import, and a rig that fits never needs it.

    if model.band or len(model.masses) > 1 or model.masses == (0.0,):
        return None
    motion, force = _signals(model, max(runs, key=lambda run: run.samples.shape[1]))
    length = min(len(motion) // 8, 8192)
    frequencies, power = signal.welch(motion, rate, nperseg=length)
    gain, is_clear = power, power > 1e-4 * power.max()
    if force is not None and np.ptp(force):
        drive = signal.welch(force, rate, nperseg=length)[1]
        cross = np.abs(signal.csd(force, motion, rate, nperseg=length)[1]) ** 2
        gain = cross / drive**2
        # A harmonic of a nonlinear spring is a peak too, but it does not follow the force.
        # At a sharp resonance leakage lowers the coherence too, so its flanks count.
        coherence = ndimage.maximum_filter1d(cross / (drive * power), 9)
        is_clear = (coherence > 0.8) & (drive > 0.01 * np.quantile(drive, 0.99))
    peaks = signal.find_peaks(np.log(gain + 1e-300), prominence=np.log(PROMINENCE))[0]
    if len(peaks := peaks[is_clear[peaks]]) < 2:
        return None
    strongest, *others = frequencies[peaks[np.argsort(-power[peaks])]].tolist()
    reach = min(WIDEST_SHARE * strongest, *(abs(each - strongest) for each in others))
    listed = ", ".join(f"{each:.3g}" for each in sorted([strongest, *others[:4]]))
    return (
        f"the response has resonances near {listed} Hz, and one equation holds one mode. For the "
        f"strongest, give --band {strongest - reach:.4g},{strongest + reach:.4g}"
    )
