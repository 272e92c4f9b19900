"""One recording's rows, held whole so that calibration can go over them again and again."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from functools import lru_cache, partial

import numpy as np

from rigwatch.core.analyses.equation.design.filters import filters_for
from rigwatch.core.analyses.equation.design.link import Link
from rigwatch.core.analyses.equation.design.model import RigModel
from rigwatch.core.analyses.equation.design.rows import AT_REST, MotionSignals, NonlinearParameters
from rigwatch.core.analyses.equation.design.whitening import ORDER
from rigwatch.core.analyses.equation.selection.survey import SignalSurvey
from rigwatch.core.errors import BadSamples
from rigwatch.core.samples import Array
from rigwatch.core.stream.runs import ContiguousRun

# Runs are cut into overlapping pieces of this many rows, which fit in the processor's cache.
PIECE_ROWS = 4096
NOISE_PIECES = 4
# Rigs that are alike share their random numbers, if they need no more than this.
CACHED_NOISE = 2**18

Shapes = tuple[tuple[int, ...], ...]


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
        self._samples = [piece for piece, _ in usable]
        chosen = range(0, len(usable), -(-len(usable) // NOISE_PIECES))
        size = sum(self._samples[i].samples.size for i in chosen)
        self._noisier = self._with_noise(
            chosen, _white_noise if size > CACHED_NOISE else _cached_white_noise
        )

    def excerpt(self) -> "RecordingRows":
        """A few pieces from all over a long recording, for a search that makes many fits."""
        part = copy(self)
        part.motions = [self.motions[i] for i in self._noisier]
        part._samples = [self._samples[i] for i in self._noisier]
        part._noisier = dict(enumerate(self._noisier.values()))
        return part

    def redrawn(self, seed: int) -> "RecordingRows":
        """The same recording, whose `noise_rows` are of every piece, and from this seed."""
        other = copy(self)
        other._noisier = self._with_noise(
            range(len(self.motions)), partial(_white_noise, seed=seed)
        )
        return other

    def rows(self, link: Link, parameters: NonlinearParameters) -> list[Array]:
        """Each piece's rows."""
        return [self._rows(motion, link, parameters) for motion in self.motions]

    def noise_rows(
        self, link: Link, parameters: NonlinearParameters, rows: Sequence[Array] = ()
    ) -> list[Array]:
        """What noise like the sensors' own adds to some of the `rows`, which may be left out."""
        pieces = []
        for i, motion in self._noisier.items():
            before = rows[i] if rows else self._rows(self.motions[i], link, parameters)
            added = self._rows(motion, link, parameters)
            usable = added[link.unit] * before[link.unit]
            added -= before
            added[link.unit] = 1.0
            pieces.append(added * usable)
        return pieces

    def states(self, link: Link) -> Array:
        """Shape (3, time): x, v and z, thinned if the recording is long."""
        thinning = len(self.motions) // NOISE_PIECES + 1
        return np.hstack([motion.state(link)[:, ::thinning] for motion in self.motions])

    def velocity_noise(self, link: Link) -> float:
        """The standard deviation that the sensors' noise gives the link's `slow_velocity`."""
        added = [
            motion.slow_velocity(link) - self.motions[i].slow_velocity(link)
            for i, motion in self._noisier.items()
        ]
        return float(np.std(np.hstack(added)))

    def resting(self, link: Link) -> float:
        """The share of the time for which the link is at rest."""
        if link.rest:
            speed = link.rest.speed
            return float(np.mean(np.hstack([each.at_rest(link, speed) for each in self.motions])))
        v = self.states(link)[1]
        return float(np.mean(np.abs(v) <= AT_REST * np.sqrt(np.mean(v**2))))

    def _with_noise(
        self, chosen: range, draw: Callable[[Shapes], list[Array]]
    ) -> dict[int, MotionSignals]:
        noisier, stds = {}, self.survey.noise
        shapes = tuple(self._samples[i].samples.shape for i in chosen)
        for i, noise in zip(chosen, draw(shapes), strict=True):
            first, samples = self._samples[i]
            run = ContiguousRun(first, samples + stds[:, None] * noise)
            noisier[i] = MotionSignals(self.model, self.filters, run, stds)
        return noisier

    def _rows(self, motion: MotionSignals, link: Link, parameters: NonlinearParameters) -> Array:
        """Among pooled recordings, the link's mass stands for this one's own."""
        rows, mass = motion.rows(link, parameters), self.model.masses[link.level]
        if not link.is_law and mass is not None and mass != link.mass:
            rows[link.load] += ((link.mass or 0.0) - mass) * rows[link.inertia]
        return rows

    def _pieces(self, run: ContiguousRun) -> Iterator[ContiguousRun]:
        step, length = self.filters.step, run.samples.shape[1]
        overlap = self.filters.span + ORDER * step - 1
        for start in range(0, max(length - overlap, 1), PIECE_ROWS * step):
            yield ContiguousRun(
                run.first + start, run.samples[:, start : start + PIECE_ROWS * step + overlap]
            )


def _white_noise(shapes: Shapes, seed: int = 0) -> list[Array]:
    return list(map(np.random.default_rng(seed).standard_normal, shapes))


_cached_white_noise = lru_cache(maxsize=4)(_white_noise)
