"""The inner loops that make rows. The tests hold a plain version of each."""

import numpy as np

from rigwatch.core.compiled import compiled
from rigwatch.core.samples import Array, Indices
from rigwatch.core.simd import LANES, broadcast, load, load_first, multiply_add, store, store_first


@compiled
def correlate(signals: Array, taps: Array, stride: int) -> Array:
    """Each signal's full overlaps with `taps`, keeping one in `stride`. Shape (signal, time)."""
    count = max((signals.shape[1] - len(taps)) // stride + 1, 0)
    out = np.empty((len(signals), count))
    for i in range(len(signals)):
        filter_into(out[i], signals[i], taps, stride)
    return out


@compiled
def weak_derivatives(signals: Array, derivatives: Indices, kernel: Array, stride: int) -> Array:
    """`correlate` of each (signal, order) in `derivatives`, with that order's line of `kernel`."""
    out = np.empty((len(derivatives), max((signals.shape[1] - kernel.shape[1]) // stride + 1, 0)))
    for i in range(len(derivatives)):
        filter_into(out[i], signals[derivatives[i, 0]], kernel[derivatives[i, 1]], stride)
    return out


@compiled
def combine(out: Array, lines: Indices, weights: Array, sources: Array) -> None:
    """out[lines] = weights @ sources, but for a line that is -1 or has no weight."""
    for i in range(len(lines)):
        is_first = True
        for j in range(len(sources) if lines[i] >= 0 else 0):
            if weights[i, j]:
                result, source, weight = out[lines[i]], sources[j], weights[i, j]
                for k in range(len(result)):
                    result[k] = weight * source[k] + (0.0 if is_first else result[k])
                is_first = False


@compiled
def _correlate_densely(result: Array, signal: Array, taps: Array) -> None:
    """Four vectors of rows at a time share each tap. Taps that are LANES apart share the signal."""
    whole = len(result) - len(result) % (4 * LANES)
    for i in range(0, whole, 4 * LANES):
        p = q = r = s = broadcast(0.0)
        for phase in range(min(LANES, len(taps))):
            at = i + phase
            a, b, c = load(signal, at), load(signal, at + LANES), load(signal, at + 2 * LANES)
            for k in range(phase, len(taps), LANES):
                tap, d = broadcast(taps[np.uint64(k)]), load(signal, i + k + 3 * LANES)
                p, q = multiply_add(tap, a, p), multiply_add(tap, b, q)
                r, s = multiply_add(tap, c, r), multiply_add(tap, d, s)
                a, b, c = b, c, d
        for j, each in enumerate((p, q, r, s)):
            store(result, i + j * LANES, each)
    for i in range(whole, len(result), LANES):
        p, left = broadcast(0.0), len(result) - i
        for k in range(len(taps)):
            p = multiply_add(broadcast(taps[k]), load_first(signal, i + k, left), p)
        store_first(result, i, left, p)


@compiled
def filter_into(result: Array, signal: Array, taps: Array, stride: int) -> None:
    """`correlate` of one signal, into `result`."""
    if stride == 1:
        _correlate_densely(result, np.ascontiguousarray(signal), taps)
        return
    # Four rows at a time share the loads of the taps.
    last = len(result) - 1
    for row in range(0, last + 1, 4):
        four = row, min(row + 1, last), min(row + 2, last), min(row + 3, last)
        a, b = signal[four[0] * stride :], signal[four[1] * stride :]
        c, d = signal[four[2] * stride :], signal[four[3] * stride :]
        p = q = r = s = 0.0
        for k in range(len(taps)):
            tap = taps[k]
            p, q, r, s = p + tap * a[k], q + tap * b[k], r + tap * c[k], s + tap * d[k]
        result[four[0]], result[four[1]], result[four[2]], result[four[3]] = p, q, r, s
