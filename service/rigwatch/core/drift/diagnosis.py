"""Find the simplest cause of a departure, from the raw samples since it began.

A scenario is a set of corrections, with the simplest account of each link under them. Its price
is what its causes cost, plus what they leave unexplained. The cheapest scenario wins.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from rigwatch.core.discovery.calibrate import calibrate
from rigwatch.core.discovery.fit import coefficient_of
from rigwatch.core.discovery.record import Record
from rigwatch.core.drift import thresholds as limit
from rigwatch.core.drift.baseline import Baseline, Yardstick
from rigwatch.core.drift.evidence import HEAVIEST
from rigwatch.core.drift.explanation import Account, Explanation, Review, account_for, review
from rigwatch.core.drift.hypotheses import Hypothesis, hypotheses_for
from rigwatch.core.drift.symptoms import symptoms_in, without_clipping
from rigwatch.core.errors import CannotTell
from rigwatch.core.regression.gram import Gram
from rigwatch.core.regression.rows import Run
from rigwatch.core.regression.shapes import Shape
from rigwatch.core.regression.whitening import ORDER, whiten
from rigwatch.core.samples import Array
from rigwatch.core.settings import Screening
from rigwatch.core.window.lens import Corrections, Lens

# Only the hypotheses that look best to first order are fitted in full.
SHORTLIST = 3
NEWTON_STEPS = 4

Rows = tuple[Array, Array]  # whitened and plain


@dataclass(frozen=True)
class _Scenario:
    corrections: Corrections
    accounts: list[Account]
    price: float
    slips: Array  # the plain power of each link's slips


@dataclass(frozen=True)
class Case:
    """The samples since a departure, and what was believed before it."""

    lens: Lens
    baseline: Baseline
    yardsticks: Sequence[Yardstick]
    earlier: Explanation
    runs: Sequence[Run]
    temperature: float | None

    def diagnose(self) -> Explanation:
        as_before = self._judge(self.earlier.corrections)
        broken = any(
            each.unexplained or each.residual > limit.HEALTHY_RESIDUAL
            for each in as_before.accounts
        )
        if symptoms := symptoms_in(self.lens, self.baseline, self.runs, broken):
            return replace(self.earlier, symptoms=symptoms)
        if grazed := self._grazing(as_before):
            return grazed
        best = min(self._scenarios(self._rescan()), key=lambda each: each.price)
        rivals = self.earlier.rivals
        while trials := sorted(self._trials(best), key=lambda trial: trial[1].price):
            (blamed, winner), *others = trials
            if winner.price >= best.price:
                break
            best, close = winner, winner.price - blamed.cost + limit.RIVAL_NATS
            rivals = [str(each) for each, trial in others if trial.price - each.cost < close]
        if any(each.unexplained for each in best.accounts):
            best = as_before
        return Explanation(best.accounts, best.corrections, {}, rivals)

    def holds_still(self, explanation: Explanation) -> bool:
        """Whether both halves of the samples agree with it, as they do not after a mere knock."""
        if explanation.symptoms:
            return True
        rows = self.rows(explanation.corrections)
        middle = rows[0][0].shape[1] // 2
        return all(
            self._agrees(explanation.links, [(white[:, at], plain[:, at]) for white, plain in rows])
            for at in (slice(middle), slice(middle, None))
        )

    def shows(self, explanation: Explanation) -> bool:
        """Whether these samples have the causes of this explanation, at the same sizes."""
        reviews = self._reviews(explanation.links, self.rows(explanation.corrections))
        return all(each.agrees and not each.resized for each in reviews)

    def _grazing(self, as_before: _Scenario) -> Explanation | None:
        """Slight clipping leaves the equation whole, and passes for new terms. It is blamed if the
        other samples refute them. If those only fail to confirm them, nothing is decided."""
        corrections = as_before.corrections
        if self._new_changes(as_before):
            for channel, symptom in symptoms_in(self.lens, self.baseline, self.runs).items():
                runs = without_clipping(self.runs, self.lens.model.names.index(channel))
                rest = replace(self, runs=runs)
                if self.lens.rows_in(runs) > self.lens.rows_in(self.runs) / 2 and not (
                    self._new_changes(rest._judge(corrections))
                ):
                    refuted = not rest._agrees(as_before.accounts, rest.rows(corrections))
                    return replace(self.earlier, symptoms={channel: symptom} if refuted else {})
        return None

    def _agrees(self, accounts: Sequence[Account], rows: Sequence[Rows]) -> bool:
        return all(each.agrees for each in self._reviews(accounts, rows))

    def _reviews(self, accounts: Sequence[Account], rows: Sequence[Rows]) -> list[Review]:
        links = zip(self.yardsticks, accounts, rows, strict=True)
        return [
            review(yardstick, account, Gram.of(*each), self.temperature)
            for yardstick, account, each in links
        ]

    def rows(self, corrections: Corrections) -> list[Rows]:
        """Each link's rows, under these corrections."""
        lens = replace(self.lens, corrections=corrections)
        motions, rows = lens.motions(self.runs), []
        for index, taps in enumerate(lens.optics.whitening):
            pieces = [lens.rows(motion, index) for motion in motions]
            white = np.hstack([whiten(piece, taps) for piece in pieces])
            rows.append((white, np.hstack([piece[:, ORDER:] for piece in pieces])))
        return rows

    def _judge(self, corrections: Corrections) -> _Scenario:
        accounts, slips, price = [], [], sum(self._costs(corrections))
        links = zip(self.yardsticks, self.earlier.links, self.rows(corrections), strict=True)
        for stick, earlier, rows in links:
            gram, reshaped = Gram.of(*rows), stick.reshaped(corrections)
            account, own_price = account_for(stick, earlier, gram, self.temperature, reshaped)
            accounts.append(account)
            slips.append(gram.rms[list(stick.link.slips)] ** 2)
            price += own_price
        return _Scenario(corrections, accounts, price, np.array(slips))

    def _costs(self, corrections: Corrections) -> Iterator[float]:
        cause, held = self.yardsticks[0].sigmas ** 2 / 2, limit.HELD_NATS
        before = self.earlier.corrections
        for each in hypotheses_for(self.lens, self.baseline):
            if each.value(corrections):
                yield held if each.value(before) else cause + each.cost
        for yardstick in self.yardsticks:
            for column in yardstick.reshaped(corrections):
                yield held if column in yardstick.reshaped(before) else cause

    def _rescan(self) -> list[tuple[Yardstick, str, Shape]]:
        """Each gap and exponent that these samples show, as a fresh recording would."""
        found = []
        for yardstick in (each for each in self.yardsticks if each.link.shaped):
            link, runs = yardstick.link, self.lens.corrected(self.runs)
            # An exponent near 2 or 3 must not lose its term to a polynomial.
            own = [column for column in yardstick.normal.fit.columns if column < len(link.terms)]
            link = replace(link, kept=tuple(own))
            try:
                fresh = calibrate(
                    link, [Record(self.lens.model, runs, self.lens.optics.survey)], Screening()
                )
            except CannotTell:
                continue
            for name, usual in yardstick.tuning.shapes.items():
                if (column := link.index[name]) in fresh.discovery.fit.columns:
                    term = coefficient_of(link, fresh.tuning.shapes, fresh.discovery.fit, column)
                    found.append((yardstick, name, Shape(term.parameter_value, usual.pivot)))
        return found

    def _scenarios(self, shapes: list[tuple[Yardstick, str, Shape]]) -> Iterator[_Scenario]:
        """No correction, the earlier ones, and those refitted; each with the new shapes."""
        starts = [Corrections()]
        earlier = replace(self.earlier.corrections, shapes={})
        if earlier != starts[0]:
            starts.append(earlier)
            for each in hypotheses_for(self.lens, self.baseline):
                if each.value(earlier):
                    earlier = self._fitted(each, earlier)
            starts.append(earlier)
            if self._could_hide(earlier):
                del starts[0]
        for start in starts:
            best = self._judge(start)
            for yardstick, name, shape in shapes:
                at, known = yardstick.link.location, best.corrections.shapes
                moved = known | {at: known.get(at, {}) | {name: shape}}
                trial = self._judge(replace(best.corrections, shapes=moved))
                best = trial if trial.price < best.price else best
            yield best

    def _could_hide(self, refitted: Corrections) -> bool:
        """Whether an unseen temperature could pass for corrections that still fit the samples."""
        return any(stick.is_unseen(self.temperature) for stick in self.yardsticks) and any(
            each.value(refitted) / before > 0.5
            for each in hypotheses_for(self.lens, self.baseline)
            if (before := each.value(self.earlier.corrections))
        )

    def _trials(self, best: _Scenario) -> Iterator[tuple[Hypothesis, _Scenario]]:
        """The likeliest further corrections, each fitted and judged."""
        if best.price < self.yardsticks[0].sigmas ** 2 / 2:
            return
        start = best.corrections
        unused = [
            each for each in hypotheses_for(self.lens, self.baseline) if not each.value(start)
        ]
        errors = self._errors(start)
        gains = {each: self._step(each, start, errors)[1] for each in unused}
        for each in sorted(unused, key=lambda each: -gains[each])[:SHORTLIST]:
            fitted = self._fitted(each, start)
            if abs(each.value(fitted)) < limit.LEAST_NUDGES * each.nudge:
                continue
            trial = self._judge(fitted)
            # A slight delay of the velocity mimics damping, but parts it from the displacement.
            if np.any(trial.slips > limit.HEALTHY_RESIDUAL * best.slips):
                continue
            # A gain that every coefficient must then undo only scales the residual away.
            if self._new_changes(trial) <= max(self._new_changes(best) - 1, 1):
                yield each, trial

    def _new_changes(self, scenario: _Scenario) -> int:
        links = zip(scenario.accounts, self.earlier.links, strict=True)
        return sum(len(now.changes.keys() - before.changes.keys()) for now, before in links)

    def _fitted(self, hypothesis: Hypothesis, at: Corrections) -> Corrections:
        if hypothesis.leap and not hypothesis.value(at):
            at = min(
                at,
                hypothesis.moved(at, hypothesis.leap),
                key=lambda c: np.sum(self._errors(c) ** 2),
            )
        for _ in range(NEWTON_STEPS):
            step, _ = self._step(hypothesis, at, self._errors(at))
            at = hypothesis.moved(at, step)
            if abs(step) < 100 * hypothesis.nudge:
                break
        # A smaller gain also shrinks the noise, so the last step is taken without the noise.
        return hypothesis.moved(at, self._step(hypothesis, at, self._errors(at, True), True)[0])

    def _step(
        self, hypothesis: Hypothesis, at: Corrections, errors: Array, noiseless: bool = False
    ) -> tuple[float, float]:
        """A Gauss-Newton step, and the squared error that it would remove."""
        slope = self._errors(hypothesis.moved(at, hypothesis.nudge), noiseless) - errors
        nudges = float(np.nan_to_num(-(slope @ errors) / (slope @ slope + 1e-300)).clip(-1e6, 1e6))
        return nudges * hypothesis.nudge, float(np.nan_to_num(-nudges * (slope @ errors)))

    def _errors(self, corrections: Corrections, noiseless: bool = False) -> Array:
        """Errors of unit variance on a healthy rig, once the coefficients have wandered, and
        those that had already changed have moved at will."""
        errors = []
        links = zip(self.yardsticks, self.earlier.links, self.rows(corrections), strict=True)
        for yardstick, account, (white, plain) in links:
            wander = yardstick.wander(self.temperature)
            if noiseless:
                noise = yardstick.freest(white @ white.T)[0] @ white
                white = white - np.outer(white @ noise / (noise @ noise + 1e-300), noise)
            columns = white[: len(wander)] - yardstick.normal.shared[: len(wander)] @ white
            columns *= wander[:, None]
            for column in account.changes:
                columns[column] = white[column] * wander[column] * 1e2
            unit = (
                max(yardstick.normal.noise, np.max(np.sum(columns**2, axis=1)) / HEAVIEST) ** -0.5
            )
            error, columns = unit * yardstick.error(self.temperature) @ white, unit * columns
            moves = np.linalg.solve(columns @ columns.T + np.eye(len(wander)), columns @ error)
            errors += [error - moves @ columns, moves, *yardstick.slip_errors(plain)]
        return np.concatenate(errors)
