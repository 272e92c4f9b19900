"""A fleet's plain data as the API's JSON. The encoder writes a NaN as null."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from rigwatch.core.errors import InputError
from rigwatch.core.events import STRUCTURAL, AlertEvent, WindowEvent
from rigwatch.core.models.equation import Equation, Json, is_law
from rigwatch.core.models.terms import meaning_of
from rigwatch.core.samples import Array, Block
from rigwatch.web.fleet import RigDetail, RigSummary

# Worst first.
STATES = ("changed", "bad_data", "no_data", "low_excitation", "waiting", "learning", "healthy")
CONDITIONS = ("changed", "not_watched", *STATES[1:])
SIGNAL_POINTS = 1200
CURVE_POINTS = 101


def state_of(rig: RigSummary) -> str:
    """The last window's status, unless something newer outranks it."""
    kinds = {alert.kind for alert in rig.firing}
    if "no_data" in kinds:
        return "no_data"
    if kinds:
        return "changed" if kinds & STRUCTURAL else "bad_data"
    if rig.latest is None:
        return "waiting" if rig.silent_for is None else "learning"
    if rig.progress < 1 and rig.latest.status in ("healthy", "changed"):
        return "learning"  # That verdict was against a baseline that has just been retired.
    return rig.latest.status


def conditions_of(rig: RigSummary) -> list[str]:
    """All that holds of a rig, worst first. One `state` would let silence hide damage."""
    kinds = {"changed" if alert.kind in STRUCTURAL else alert.kind for alert in rig.firing}
    return [each for each in CONDITIONS if each in kinds] or [state_of(rig)]


def fleet(rigs: Sequence[RigSummary], match: str, limit: int | None) -> Json:
    """The rigs whose names hold `match`, worst first, and counts of the whole fleet.

    A rig counts once for each of its conditions, so `counts` may add up to more than `total`.
    """
    counts = Counter(each for rig in rigs for each in conditions_of(rig))
    counts["bad_data"] += counts["not_watched"]  # `counts` has only the states as its keys.
    matched = sorted((rig for rig in rigs if match.casefold() in rig.name.casefold()), key=_rank)
    return {
        "total": len(rigs),
        "counts": {state: counts[state] for state in STATES if counts[state]},
        "alerting": sum(bool(rig.firing) for rig in rigs),
        "not_watched": counts["not_watched"],
        "matched": len(matched),
        "rigs": [summary(rig) for rig in matched[:limit]],
    }


def summary(rig: RigSummary) -> Json:
    """One line of `status`, and one row of the page."""
    equations = rig.latest.equations if rig.latest else {}
    return {
        "rig": rig.name,
        "state": state_of(rig),
        "conditions": conditions_of(rig),
        "notice": rig.notice,
        "progress": rig.progress,
        "silent_for": rig.silent_for,
        "time": rig.latest.time if rig.latest else None,
        "reason": rig.latest.reason if rig.latest else None,
        "equations": {at: each.to_json() | {"text": str(each)} for at, each in equations.items()},
        "alerts": [alert.to_json() for alert in sorted(rig.firing, key=_urgency)],
    }


def detail(rig: RigDetail) -> Json:
    """The summary, and everything that the page plots."""
    now = rig.summary.latest.equations if rig.summary.latest else {}
    then = rig.baseline.equations if rig.baseline else {}
    windows = _since_set_back(rig.windows)
    locations = dict.fromkeys([*now, *then, *(at for w in windows for at in w.equations)])
    return summary(rig.summary) | {
        "baseline": rig.baseline.to_json() if rig.baseline else None,
        "history": {
            "time": [window.time for window in windows],
            "status": [window.status for window in windows],
            "terms": {at: _term_series(windows, at, then.get(at)) for at in locations},
        },
        "curves": {at: _curves(each, then.get(at)) for at, each in now.items() if not is_law(at)},
        "signals": signals(rig.signals),
        "resolved": [alert.to_json() for alert in reversed(rig.alerts)],
        "retired": [baseline.to_json() for baseline in reversed(rig.retired)],
    }


def signals(block: Block | None) -> Json | None:
    """Evenly spaced points for a plot. A long block keeps each stretch's least and greatest."""
    if block is None or not len(block):
        return None
    stretch = 1 if len(block) <= SIGNAL_POINTS else -(-2 * len(block) // SIGNAL_POINTS)
    channels = {
        name: _extremes(values, stretch).tolist() for name, values in block.channels.items()
    }
    return {"start": block.start, "step": max(stretch / 2, 1) / block.rate, "channels": channels}


def _since_set_back(windows: Sequence[WindowEvent]) -> Sequence[WindowEvent]:
    """Those from before the rig's clock was last set back share no axis with the rest."""
    steps = (i for i in range(len(windows) - 1, 0, -1) if windows[i].time <= windows[i - 1].time)
    return windows[next(steps, 0) :]


def _extremes(values: Array, stretch: int) -> Array:
    if stretch == 1:
        return values
    starts = np.arange(0, len(values), stretch)
    low, high = np.fmin.reduceat(values, starts), np.fmax.reduceat(values, starts)
    falling = values[starts] > (low + high) / 2
    return np.where(falling, [high, low], [low, high]).T.ravel()


def _urgency(alert: AlertEvent) -> tuple[bool, bool]:
    return alert.acknowledged, alert.severity != "critical"


def _rank(rig: RigSummary) -> tuple[object, ...]:
    worst = min(map(_urgency, rig.firing), default=())
    # Padded digits put rig-2 before rig-10.
    name = re.sub(r"\d+", lambda digits: digits[0].zfill(12), rig.name.casefold())
    return not rig.firing, worst, CONDITIONS.index(conditions_of(rig)[0]), name


def _term_series(windows: Sequence[WindowEvent], location: str, baseline: Equation | None) -> Json:
    """Each term, window by window. Its probability is 0 where it was left out of an equation."""
    fits = [window.equations.get(location) for window in windows]
    series: Json = {}
    for name in dict.fromkeys(name for fit in (baseline, *fits) if fit for name in fit.terms):
        found = [fit.terms.get(name) if fit else None for fit in fits]
        series[name] = {
            # The page shows each term beside its meaning, so that need not spell it.
            "meaning": meaning_of(name, is_law(location)).removesuffix(f" {name}"),
            "value": [each and each.value for each in found],
            "std": [each and each.std for each in found],
            "baseline": [each and each.baseline for each in found],
            "probability": [
                fit and (each.probability if each else 0.0)
                for fit, each in zip(fits, found, strict=True)
            ],
        }
        if parameter := next((each.parameter for each in found if each), None):
            series[name]["parameter"] = {
                "name": parameter,
                "value": [each and each.parameter_value for each in found],
                "std": [each and each.parameter_std for each in found],
            }
    return series


def _curves(now: Equation, baseline: Equation | None) -> Json:
    """Force against x at rest, and against v at the origin, where both equations were fitted."""
    equations = {"now": now} | ({"baseline": baseline} if baseline else {})
    curves: Json = {}
    for axis in "xv":
        spans = [each.ranges[axis] for each in equations.values() if axis in each.ranges]
        if not spans or (low := max(s[0] for s in spans)) >= (high := min(s[1] for s in spans)):
            continue
        along, zero = np.linspace(low, high, CURVE_POINTS), np.zeros(CURVE_POINTS)
        x, v = (along, zero) if axis == "x" else (zero, along)
        try:
            forces = {name: each.restoring_force(x, v).tolist() for name, each in equations.items()}
        except InputError:  # Only built-in terms can be evaluated from their names.
            continue
        if any(np.ptp(force) for force in forces.values()):  # An axis with no spring has no curve.
            curves[axis] = {"at": along.tolist(), **forces}
    return curves
