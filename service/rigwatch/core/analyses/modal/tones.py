"""Machine tones: found, and subtracted before the modes are identified.

A randomly driven mode, however lightly damped, has an amplitude that wanders. Its spectral peak
therefore has skirts, and its envelope has a Rayleigh distribution. A tone has a steady amplitude.
"""

from dataclasses import replace

import numpy as np
from scipy import fft, ndimage

from rigwatch.core.analyses.modal.response import Complex, StandardisedResponse
from rigwatch.core.samples import Array

# The lines on each side of a peak that are examined, and those of them that count as near.
REACH, NEAR = 24, 4
# A tone's power over that of the lines near it. Noise reaches this once in 200,000 lines.
LINE_TO_NEAR = 30.0
# Near lines over far ones: about 1 beside a tone, and 50 on the skirts of an unresolved mode.
SKIRTS = 5.0
# The standard deviation of a steady envelope over its mean. That of a mode tends to 0.52.
STEADY = 0.15
# More lines than this are a periodic load, such as a multisine, which excites modes like any other.
MAX_TONES = 40


def steady_tones(response: StandardisedResponse, lines: Complex, length: int) -> list[float]:
    """The frequencies, in hertz, of the sinusoids that last through the whole record."""
    blocks = (lines.shape[1] - 1) // (2 * REACH)
    whitened = np.zeros(blocks * 2 * REACH)
    for row in lines[:, : len(whitened)]:
        power = (row.real**2 + row.imag**2).reshape(blocks, -1)
        floor = np.partition(power, REACH, axis=1)[:, REACH, None] + 1e-30
        np.maximum(whitened, (power / floor).ravel(), out=whitened)
    highest = whitened == ndimage.maximum_filter1d(whitened, 2 * NEAR + 1)
    peaks = np.flatnonzero(highest & (whitened > LINE_TO_NEAR))
    peaks = peaks[(peaks > REACH) & (peaks < lines.shape[1] - REACH - 1)]
    coverage = fft.fft(response.valid, length)[np.arange(-REACH, REACH + 1)] if len(peaks) else None
    found: list[float] = []
    for peak in peaks[np.argsort(-whitened[peaks])][: 4 * MAX_TONES]:
        assert coverage is not None
        offset = _tone_offset(lines[:, peak - REACH : peak + REACH + 1], coverage)
        if offset is not None and all(abs(peak + offset - other) > 1 for other in found):
            found.append(peak + offset)
    return sorted(each * response.rate / length for each in found if len(found) <= MAX_TONES)


def _tone_offset(lines: Complex, coverage: Complex) -> float | None:
    """Lines from the middle of `lines` to a tone, or None if the peak there is not one.

    `coverage` is the transform of the record's mask of valid samples, about zero frequency.
    """
    lines = lines / (np.median(np.abs(lines), axis=1, keepdims=True) + 1e-30)
    envelope = fft.ifft(fft.ifftshift(lines[:, REACH].conj() @ lines))
    mask = fft.ifft(fft.ifftshift(coverage)).real
    mask = np.clip(mask / mask.max(), 0, None)
    offsets, time = np.linspace(-1, 1, 41), np.arange(len(envelope)) / len(envelope)
    fits = np.abs(np.exp(-2j * np.pi * np.outer(offsets, time)) @ (mask * envelope))
    offset = offsets[best := int(np.clip(fits.argmax(), 1, len(fits) - 2))]
    offset += (offsets[1] - offsets[0]) * _vertex(fits[best - 1 : best + 2])
    demodulated = envelope * np.exp(-2j * np.pi * offset * time)
    amplitude = (mask @ demodulated) / (mask @ mask)
    rest = np.abs(fft.fft(demodulated - amplitude * mask)) ** 2
    distance = np.abs(fft.fftfreq(len(rest), 1 / len(rest)))
    near = rest[(distance >= 1) & (distance <= NEAR)].mean()
    far = rest[distance >= 2 * NEAR].mean()
    if abs(amplitude * mask.sum()) ** 2 < LINE_TO_NEAR * near:
        return None
    # On a lightly damped mode a tone has skirts too, but its amplitude and phase barely move.
    # A phase that wanders by itself is left to `wandering_carrier`.
    turned = demodulated[mask > 0.8] / amplitude
    is_tone = near < SKIRTS * far or (
        is_steady(turned.real) and turned.imag.std() < min(3 * turned.real.std(), STEADY)
    )
    return float(offset) if is_tone else None


def _vertex(three: Array) -> float:
    """Where a parabola through three evenly spaced values peaks, in steps from the middle."""
    curvature = 2 * three[1] - three[0] - three[2]
    return float(np.clip((three[2] - three[0]) / (2 * curvature), -1, 1)) if curvature > 0 else 0.0


def is_steady(amplitude: Array, noise_power: float = 0.0) -> bool:
    """Whether an envelope is too even for a mode under a random load.

    Half of the power of added noise goes into the amplitude, and is allowed for.
    """
    variance, square = float(amplitude.var()), float(amplitude.mean()) ** 2
    return (
        variance - noise_power / 2 < STEADY**2 * square and variance < (2.5 * STEADY) ** 2 * square
    )


def without_tone(response: StandardisedResponse, frequency: float) -> StandardisedResponse:
    """The response less its least-squares sinusoid near `frequency`.

    The amplitude may change linearly, which also takes up a small error in the frequency.
    """
    count = response.values.shape[1]
    carrier = np.exp(2j * np.pi * frequency / response.rate * np.arange(count))
    return without_carriers(response, np.array([carrier, carrier * np.linspace(-1, 1, count)]))


def wandering_carrier(
    response: StandardisedResponse,
    lines: Complex,
    length: int,
    pattern: Complex,
    low: float,
    high: float,
) -> Complex | None:
    """The unit phasor of a tone whose speed wanders between two frequencies, if there is one.

    `pattern` has the tone's amplitude at each channel.
    """
    first, stop = (int(np.clip(f * length / response.rate, 1, lines.shape[1])) for f in (low, high))
    band, width = pattern.conj() @ lines[:, first:stop], stop - first
    flanks = np.hstack([lines[:, max(first - width, 0) : first], lines[:, stop : stop + width]])
    floor = np.median(np.abs(pattern.conj() @ flanks) ** 2) / np.log(2)
    at = np.arange(width) * length // width
    measured = (at < len(response.valid)) & response.valid.take(at, mode="clip")
    if not is_steady(np.abs(fft.ifft(band, norm="ortho"))[measured], floor):
        return None
    analytic = fft.ifft(np.r_[np.zeros(first), band], length)[: len(response.valid)]
    return np.asarray(np.exp(1j * np.angle(analytic)))


def without_carriers(response: StandardisedResponse, carriers: Complex) -> StandardisedResponse:
    """The response less its regression on the real and imaginary parts of each carrier."""
    basis = np.concatenate([carriers.real, carriers.imag]) * response.valid
    amplitudes = np.linalg.lstsq(basis @ basis.T, basis @ response.values.T)[0]
    return replace(response, values=response.values - amplitudes.T @ basis)
