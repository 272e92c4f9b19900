"""One link's rows over whole recordings, under parameters and a whitening that can be replaced."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rigwatch.core.analyses.equation.design.gram import NO_ROWS, Gram
from rigwatch.core.analyses.equation.design.link import Link
from rigwatch.core.analyses.equation.design.rows import NonlinearParameters
from rigwatch.core.analyses.equation.design.whitening import ORDER, whiten
from rigwatch.core.analyses.equation.selection.choice import TermSelection, discover
from rigwatch.core.analyses.equation.selection.fit import LinkCalibration
from rigwatch.core.analyses.equation.selection.record import RecordingRows
from rigwatch.core.samples import Array
from rigwatch.core.settings import ScreeningSettings

NO_WHITENING = np.eye(ORDER + 1)[-1]
# For each recording, the rows of each of its pieces.
PooledRows = list[list[Array]]


class LinkRegression:
    """`rows` and `gram` follow the `calibration`'s parameters, and each recording's `whitening`.

    An element is active if it has parameters. The others have columns of 0.
    """

    def __init__(
        self,
        link: Link,
        records: Sequence[RecordingRows],
        settings: ScreeningSettings,
        calibration: LinkCalibration,
        whitening: list[Array],
    ) -> None:
        self.link, self.records, self.settings = link, records, settings
        self.calibration, self.whitening = calibration, whitening
        self._noise_rows: tuple[PooledRows, PooledRows] = [], []  # The rows, and their noise.
        self.set_parameters(calibration.parameters)

    def set_parameters(self, parameters: NonlinearParameters) -> None:
        self.calibration = replace(self.calibration, parameters=dict(parameters))
        self.rows = [each.rows(self.link, parameters) for each in self.records]
        self.gram = self.unwhitened(self.rows)
        if any(taps is not NO_WHITENING for taps in self.whitening):
            self.set_whitening(self.whitening)

    def set_whitening(self, whitening: list[Array]) -> None:
        self.whitening = whitening
        self.gram = replace(self.gram, white=self.whitened(self.rows))

    def discover(self) -> TermSelection:
        return discover(self.link, self.calibration, self.gram, self.settings)

    def unwhitened(self, rows: PooledRows) -> Gram:
        parts = [piece[:, ORDER:] for pieces in rows for piece in pieces]
        plain = np.add.reduce([part @ part.T for part in parts])
        return Gram(plain, plain, float(plain[self.link.unit, self.link.unit]) or NO_ROWS)

    def whitened(self, rows: PooledRows) -> Array:
        """The Gram matrix of these rows, once whitened."""
        parts = (
            whiten(piece, taps)
            for pieces, taps in zip(rows, self.whitening, strict=True)
            for piece in pieces
        )
        return np.asarray(np.add.reduce([part @ part.T for part in parts]))

    def noise_rows(self) -> PooledRows:
        if self._noise_rows[0] is not self.rows:
            at, pairs = self.calibration.parameters, zip(self.records, self.rows, strict=True)
            self._noise_rows = self.rows, [x.noise_rows(self.link, at, rows) for x, rows in pairs]
        return self._noise_rows[1]

    def noise_per_row(self) -> Array:
        """`LinkCalibration.noise`, under the present parameters and whitening."""
        rows = self.noise_rows()
        count = sum(piece[self.link.unit, ORDER:].sum() for pieces in rows for piece in pieces)
        return self.whitened(rows) / float(count or NO_ROWS)

    def series(self, weights: Array, rows: PooledRows | None = None) -> Array:
        """A weighted sum of the whitened columns, row by row. It is 0 in an unusable row."""
        return np.concatenate(
            [
                whiten((weights @ piece)[None], taps, piece[self.link.unit])[0]
                for pieces, taps in zip(rows or self.rows, self.whitening, strict=True)
                for piece in pieces
            ]
        )
