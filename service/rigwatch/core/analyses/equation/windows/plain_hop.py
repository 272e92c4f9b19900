"""A hop of the commonest rig as one compiled call, from its samples to its Gram statistics.

It gives what `MotionSignals` and `whiten` would, with the same loops. The Python between those
costs a third as much as they do. A column that is linear in a channel is filtered only once, by the
smoother and the kernel together.
"""

from typing import NamedTuple, Self

import numpy as np

from rigwatch.core.analyses.equation.design.combinations import ORDERS, signal_weights
from rigwatch.core.analyses.equation.design.gram import add_products
from rigwatch.core.analyses.equation.design.loops import combine, filter_into
from rigwatch.core.analyses.equation.design.product_rows import product_rows
from rigwatch.core.analyses.equation.windows.builder import DesignMatrixBuilder
from rigwatch.core.analyses.equation.windows.statistics import add_motion
from rigwatch.core.compiled import compiled
from rigwatch.core.samples import MOTIONS, Array, Indices


class PlainHop(NamedTuple):
    """The last arguments of `add_plain_hop`. x, v and each weak derivative are each one channel
    through one filter: they come from `sources` by `smoothers`, and from `measured` by `taps`."""

    sources: Indices
    smoothers: Array
    down: int
    kernel: Array
    stride: int
    factors: Indices
    width: int
    unit: int
    measured: Indices
    taps: Array
    measured_columns: Indices
    column_weights: Array
    whitening: Array

    @classmethod
    def of(cls, builder: DesignMatrixBuilder) -> Self | None:
        """None unless there is one link, whose displacement is measured, whose candidates are all
        products of x and v, x among them, and whose samples need no interpolation or correction."""
        model, filters = builder.model, builder.filters
        link, *others = model.links
        is_plain = not (others or link.functions or link.stateful or link.rest or model.integrates)
        is_altered = filters.up > 1 or filters.residual or builder.corrections.sizes
        if not is_plain or is_altered or "x" not in link.index:
            return None
        # Each signal's channel and smoother. A velocity that is not measured comes last.
        signals = [(channel, filters.smooth[0]) for channel in range(len(model.names))]
        signals += [(model.names.index(model.channels[MOTIONS[0], 0]), filters.smooth_slope[0])]
        weights = signal_weights(model.layout)
        state = [signals[each.argmax()] for each in weights.states[0][:2]]
        spaced = np.zeros((ORDERS, (filters.kernel.shape[1] - 1) * filters.down + 1))
        spaced[:, :: filters.down] = filters.kernel
        derivatives = weights.derivatives.tolist()
        return cls(
            np.array([channel for channel, _ in state], np.int64),
            np.array([taps for _, taps in state]),
            filters.down,
            filters.kernel,
            filters.stride,
            link.factors,
            link.width,
            link.unit,
            np.array([signals[i][0] for i, _ in derivatives], np.int64),
            np.array([np.convolve(spaced[order], signals[i][1]) for i, order in derivatives]),
            link.measured_columns,
            weights.columns[0, False],
            builder.preprocessing.whitening[0],
        )


@compiled
def add_plain_hop(
    packed: Array, grams_at: int, samples: Array, first: int, sources: Indices, smoothers: Array,
    down: int, kernel: Array, stride: int, factors: Indices, width: int, unit: int,
    measured: Indices, taps: Array, measured_columns: Indices, column_weights: Array,
    whitening: Array,
) -> Array:  # fmt: skip
    """Add the rows and the motion of the samples from index `first` on, which have no hole.

    Returns the rows.
    """
    state = np.empty((2, (samples.shape[1] - first - smoothers.shape[1]) // down + 1))
    for i in range(2):
        filter_into(state[i], samples[sources[i], first:], smoothers[i], down)
    rows = product_rows(state, factors, kernel, stride, width)
    weak = np.empty((len(measured), rows.shape[1]))
    for i in range(len(weak)):
        filter_into(weak[i], samples[measured[i], first:], taps[i], stride * down)
    combine(rows, measured_columns, column_weights, weak)
    for row in range(rows.shape[1]):
        rows[unit, row] = 1.0
    # All the columns are whitened as one signal. What straddles two of them is not used.
    white, lead = np.empty(rows.shape), len(whitening) - 1
    filter_into(white.ravel()[lead:], rows.ravel(), whitening, 1)
    add_products(packed, grams_at, white, rows, rows.shape[1] - lead)
    add_motion(state, packed, -1)
    return rows
