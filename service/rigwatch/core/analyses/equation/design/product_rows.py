"""The rows of the terms that are products of x, v and z. The tests hold a plain version.

With a stride of D, a row is y[m] = Σ_k S_k[m + k], where S_k[j] = Σ_p h[kD + p] u[jD + p] for the
taps h and a term's signal u: the polyphase form of a decimating filter. Each lane holds one j, so a
product is used for several k at once and is never stored.
"""

import numpy as np

from rigwatch.core.compiled import compiled
from rigwatch.core.samples import Array, Indices
from rigwatch.core.simd import (
    LANES,
    add,
    aligned_empty,
    broadcast,
    lane_of,
    lanes_from,
    load,
    multiply,
    multiply_add,
    store,
)

# How many S_k are summed at once. The usual kernel has no more.
_SUMS = 6


@compiled
def product_rows(state: Array, factors: Indices, kernel: Array, stride: int, width: int) -> Array:
    """`correlate` with kernel[0] of each product that `factors` describes, of the x, v and z in
    `state`. Lines of zeros make up the `width`."""
    length = kernel.shape[1]
    count, spans = max((state.shape[1] - length) // stride + 1, 0), (length - 1) // stride + 1
    taps = np.zeros(((spans - 1) // _SUMS + 1, stride, _SUMS))
    for i in range(length):
        taps[i // stride // _SUMS, i % stride, i // stride % _SUMS] = kernel[0, i]
    counts, firsts, lines = _table_layout(factors)
    size = stride * LANES
    table = aligned_empty((firsts[2, 1] + counts[2, 1]) * size).reshape(-1, size)
    for i in range(size):
        table[0, i] = 1.0
    out, phases = np.zeros((width, count)), aligned_empty(size + 2 * LANES)
    for first in range(0, count + spans - 1 if count else 0, LANES):
        _tabulate_powers(table, phases, state, first, stride, firsts, counts)
        for group in range(len(taps)):
            _add_filtered_products(out, first - group * _SUMS, table, lines, taps[group])
    return out


@compiled
def _table_layout(factors: Indices) -> tuple[Indices, Indices, Indices]:
    """The table has a line of ones, and for each of x, v and z its plain and then its
    signed powers. Returns the count and the first line of each kind, and each term's lines."""
    counts, firsts, size = np.zeros((3, 2), np.int64), np.empty((3, 2), np.int64), 1
    for symbol in range(3):
        for term in range(len(factors)):
            power, signed = factors[term, symbol, 0], factors[term, symbol, 1]
            counts[symbol, signed] = max(counts[symbol, signed], power + signed)
        counts[symbol, 0] = max(counts[symbol, 0], min(counts[symbol, 1], 1))
        for signed in range(2):
            firsts[symbol, signed], size = size, size + counts[symbol, signed]
    lines = np.zeros((len(factors), 3), np.int64)
    for term in range(len(factors)):
        used = 0
        for symbol in range(3):
            power, signed = factors[term, symbol, 0], factors[term, symbol, 1]
            if power or signed:
                lines[term, used], used = firsts[symbol, signed] + power + signed - 1, used + 1
    return counts, firsts, lines


@compiled
def _tabulate_powers(
    table: Array, phases: Array, state: Array, first: int, stride: int, firsts: Indices,
    counts: Indices,
) -> None:  # fmt: skip
    """Put in the table s, s², ... and sgn(s), |s|, s|s|, ..., as a vector for each phase p.

    A bare sign is averaged over the sample's interval, so that a crossing counts where it
    happened, not at the nearest sample. For that, `phases` is given s for p = −1 to D.
    Unsigned indices spare a test of their sign.
    """
    last, size = state.shape[1] - 1, table.shape[1]
    for symbol in range(3):
        plain, signed = firsts[symbol, 0], firsts[symbol, 1]
        if not counts[symbol, 0]:
            continue
        for lane in range(LANES):
            at = (first + lane) * stride - 1
            if 0 <= at < last - stride:
                for phase in range(stride + 2):
                    phases[np.uint64(phase * LANES + lane)] = state[symbol, np.uint64(at + phase)]
            else:
                for phase in range(stride + 2):
                    phases[phase * LANES + lane] = state[symbol, min(max(at + phase, 0), last)]
        for i in range(0, size, LANES):
            store(table, plain * size + i, load(phases, i + LANES))
        for i in range(size if counts[symbol, 1] else 0):
            value, half_step = phases[i + LANES], abs(phases[i + 2 * LANES] - phases[i]) / 4
            scale = half_step if half_step > abs(value) else abs(value)
            table[signed, i] = value / (1e-300 if scale < 1e-300 else scale)
        for i in range(size if counts[symbol, 1] > 1 else 0):
            table[signed + 1, i] = abs(table[plain, i])
        for line in range(plain + 1, signed + counts[symbol, 1]):
            for i in range(0, 0 if signed <= line < signed + 2 else size, LANES):
                lower = load(table, (line - 1) * size + i)
                store(table, line * size + i, multiply(lower, load(table, plain * size + i)))


@compiled
def _add_filtered_products(out: Array, row: int, table: Array, lines: Indices, taps: Array) -> None:
    """Add each S_k[j] of the table's products to the row j - k, where the first j is `row`."""
    size, count, zero = table.shape[1], out.shape[1], broadcast(0.0)
    for term in range(len(lines)):
        first, second, third = lines[term, 0] * size, lines[term, 1] * size, lines[term, 2] * size
        a = b = c = d = e = f = zero
        for phase in range(len(taps)):
            at = phase * LANES
            u = multiply(load(table, first + at), load(table, second + at))
            if third:
                u = multiply(u, load(table, third + at))
            a = multiply_add(broadcast(taps[phase, 0]), u, a)
            b = multiply_add(broadcast(taps[phase, 1]), u, b)
            c = multiply_add(broadcast(taps[phase, 2]), u, c)
            d = multiply_add(broadcast(taps[phase, 3]), u, d)
            e = multiply_add(broadcast(taps[phase, 4]), u, e)
            f = multiply_add(broadcast(taps[phase, 5]), u, f)
        earlier = add(lanes_from(zero, b, 1), lanes_from(zero, c, 2))
        earlier = add(earlier, add(lanes_from(zero, d, 3), lanes_from(zero, e, 4)))
        earlier = add(earlier, lanes_from(zero, f, 5))
        these = add(add(a, lanes_from(b, zero, 1)), lanes_from(c, zero, 2))
        these = add(these, add(lanes_from(d, zero, 3), lanes_from(e, zero, 4)))
        these = add(these, lanes_from(f, zero, 5))
        for at, sums in ((row - LANES, earlier), (row, these)):
            if 0 <= at <= count - LANES:
                store(out, term * count + at, add(load(out, term * count + at), sums))
            else:
                for lane in range(max(-at, 0), min(count - at, LANES)):
                    out[term, at + lane] += lane_of(sums, lane)
