"""Findings that need no diagnosis: a user's limits, and a channel that spikes or is missing."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from rigwatch.core.drift import thresholds as limit
from rigwatch.core.drift.baseline import Baseline
from rigwatch.core.drift.findings import NOT_JUDGED, Finding, number, titled, with_doubt
from rigwatch.core.drift.tracking import Tracker
from rigwatch.core.equation import Equation, is_law
from rigwatch.core.settings import Limit
from rigwatch.core.terms import meaning_of
from rigwatch.core.window.totals import Vitals


@dataclass
class Debounce:
    """A finding counts once it has been made for some hops on end, and until it has not been for
    twice as many. `streaks` count hops up while it is made and down while it is not.

    `recent` holds what was made of each subject lately, and `held` what its alert should say.
    """

    streaks: dict[str, int] = field(default_factory=dict)
    since: dict[str, float] = field(default_factory=dict)
    held: dict[str, Finding] = field(default_factory=dict)
    recent: dict[str, list[Finding]] | None = None
    counted: list[str] = field(default_factory=list)
    tracker: Tracker = field(default_factory=Tracker)

    def update(self, made: Sequence[Finding], hops: int) -> bool:
        """Return whether the findings that are `held` have changed."""
        if self.recent is None:  # State that was stored with `held` alone.
            self.recent = {subject: [each] for subject, each in self.held.items()}
            self.counted = list(self.held)
        now, brief = {each.subject: each for each in made}, []
        for subject in dict.fromkeys([*self.streaks, *now]):
            streak = self.streaks.get(subject, 0)
            self.streaks[subject] = streak = (
                max(streak, 0) + 1 if subject in now else min(streak, 0) - 1
            )
            if subject in now:
                since = self.since.setdefault(subject, now[subject].since)
                earlier = self.recent.get(subject, [])[-2 * hops :]
                self.recent[subject] = [*earlier, replace(now[subject], since=since)]
                if streak > hops and subject not in self.counted:
                    self.counted.append(subject)
            elif subject not in self.counted or streak < -2 * hops:
                del self.streaks[subject], self.since[subject]
                readings = self.recent.pop(subject, [])
                if subject in self.counted:
                    self.counted.remove(subject)
                else:
                    # Noise alone takes a coefficient past a limit now and then.
                    brief += [each for each in readings[-1:] if each.channel]
        present = [_median(self.recent[subject]) for subject in self.counted]
        if changed := self.tracker.update(present, brief, hops):
            self.held = self.tracker.told
        return changed


def _median(findings: Sequence[Finding]) -> Finding:
    """Of the latest cause, so that no single window makes an update."""
    alike = [each for each in findings if each.cause == findings[-1].cause]
    return sorted(alike, key=lambda each: each.departure)[len(alike) // 2]


def broken_limits(
    limits: Sequence[Limit], equations: Mapping[str, Equation], held: Debounce, time: float
) -> Iterator[Finding]:
    """A limit is broken when the coefficient is clearly beyond it, and until it is back within."""
    for each in limits:
        if each.location not in equations:
            continue
        found = equations[each.location].terms.get(each.term)
        value, std = (found.value, found.std) if found else (0.0, 0.0)
        meaning = meaning_of(each.term, is_law(each.location))
        for bound, sign, side in ((each.below, -1, "below"), (each.above, 1, "above")):
            if bound is None:
                continue
            message = (
                f"{titled(meaning)} at {each.location} is {with_doubt(value, std)}, "
                f"{side} its limit of {number(bound)}."
            )
            usual = found.baseline if found and found.baseline is not None else bound
            usual = usual if sign * (bound - usual) > 0 else bound
            tolerance = max(limit.SIGMAS * std, limit.LEAST_MASS_OR_STIFFNESS * abs(usual))
            finding = Finding("coefficient_drift", time, message, "critical", each.location,
                              each.term, baseline=usual, value=value, std=std,
                              tolerance=tolerance)  # fmt: skip
            margin = 0.0 if finding.subject in held.counted else limit.RELEASE_SIGMAS * std
            if sign * (value - bound) > margin:
                yield finding


def channel_faults(
    names: Sequence[str], vitals: Vitals, baseline: Baseline, time: float
) -> Iterator[Finding]:
    """Channels that are missing while others arrive, or that spike again and again."""
    counts, spikes = vitals.count.tolist(), vitals.spikes.tolist()
    for i, name in enumerate(names):
        if counts[i] < limit.FEWEST_ROWS_SHARE * max(counts):
            message = f"The {name} channel is missing from the samples. {NOT_JUDGED}"
            yield Finding("sensor_fault", time, message, "critical", channel=name, cause="missing")
        elif spikes[i] >= limit.MANY_SPIKES + 3 * baseline.vitals.spikes[i] / baseline.windows:
            message = (
                f"The {name} channel is spiking, {spikes[i]:.0f} times in a window: check its "
                "cable and connectors. The spikes are cut out."
            )
            yield Finding("sensor_fault", time, message, channel=name, cause="spiking")
