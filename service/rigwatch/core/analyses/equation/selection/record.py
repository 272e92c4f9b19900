"""One recording's rows, held whole so that calibration can go over them again and again."""

from collections.abc import Iterator, Sequence
from copy import copy

import numpy as np

from rigwatch.core.analyses.equation.design.filters import filters_for
from rigwatch.core.analyses.equation.design.model import Link, RigModel
from rigwatch.core.analyses.equation.design.rows import AT_REST, MotionSignals, NonlinearParameters
from rigwatch.core.analyses.equation.design.whitening import ORDER
from rigwatch.core.analyses.equation.selection.survey import SignalSurvey
from rigwatch.core.errors import BadSamples
from rigwatch.core.samples import Array
from rigwatch.core.stream.runs import ContiguousRun

# Runs are cut into overlapping pieces of this many rows, which fit in the processor's cache.
PIECE_ROWS = 4096
NOISE_PIECES = 4


class RecordingRows:
    """The motions of a recording, and of a part of it with the sensors' noise added again."""

    def __init__(
        self, model: RigModel, runs: Sequence[ContiguousRun], survey: SignalSurvey
    ) -> None:
        self.model, self.runs, self.survey = model, runs, survey
        self.filters = filters_for(survey.scales)
        pieces = [piece for run in runs for piece in self._pieces(run)]
        motions = [
            (piece, MotionSignals(model, self.filters, piece, survey.noise)) for piece in pieces
        ]
        usable = [(piece, motion) for piece, motion in motions if motion.count > ORDER]
        if sum(motion.count - ORDER for _, motion in usable) < 5 * ORDER:
            seconds = (self.filters.span + 6 * ORDER * self.filters.step) / survey.scales.rate
            raise BadSamples(f"this rig needs at least {seconds:.3g} s of unbroken samples")
        self.motions = [motion for _, motion in usable]
        noise = np.random.default_rng(0).standard_normal
        self._noisier = [
            (
                motion,
                MotionSignals(
                    model,
                    self.filters,
                    ContiguousRun(piece.first, piece.samples + extra),
                    survey.noise,
                ),
            )
            for piece, motion in usable[:: -(-len(usable) // NOISE_PIECES)]
            for extra in [survey.noise[:, None] * noise(piece.samples.shape)]
        ]

    def excerpt(self) -> "RecordingRows":
        """A few pieces from all over a long recording, for a search that makes many fits."""
        part = copy(self)
        part.motions = [motion for motion, _ in self._noisier]
        return part

    def rows(self, link: Link, parameters: NonlinearParameters) -> list[Array]:
        """Each piece's rows."""
        return [motion.rows(link, parameters) for motion in self.motions]

    def noise_rows(self, link: Link, parameters: NonlinearParameters) -> list[Array]:
        """What noise like the sensors' own adds to some of the rows."""
        pieces = []
        for less, more in self._noisier:
            before, after = less.rows(link, parameters), more.rows(link, parameters)
            added = after - before
            added[link.unit] = 1.0
            pieces.append(added * before[link.unit] * after[link.unit])
        return pieces

    def states(self, link: Link) -> Array:
        """Shape (3, time): x, v and z, thinned if the recording is long."""
        thinning = len(self.motions) // NOISE_PIECES + 1
        return np.hstack([motion.state(link)[:, ::thinning] for motion in self.motions])

    def velocity_noise(self, link: Link) -> float:
        """The standard deviation that the sensors' noise gives the link's `slow_velocity`."""
        added = [
            more.slow_velocity(link) - less.slow_velocity(link) for less, more in self._noisier
        ]
        return float(np.std(np.hstack(added)))

    def resting(self, link: Link) -> float:
        """The share of the time for which the link is at rest."""
        if link.rest:
            speed = link.rest.speed
            return float(np.mean(np.hstack([each.at_rest(link, speed) for each in self.motions])))
        v = self.states(link)[1]
        return float(np.mean(np.abs(v) <= AT_REST * np.sqrt(np.mean(v**2))))

    def _pieces(self, run: ContiguousRun) -> Iterator[ContiguousRun]:
        step, length = self.filters.step, run.samples.shape[1]
        overlap = self.filters.span + ORDER * step - 1
        for start in range(0, max(length - overlap, 1), PIECE_ROWS * step):
            yield ContiguousRun(
                run.first + start, run.samples[:, start : start + PIECE_ROWS * step + overlap]
            )
