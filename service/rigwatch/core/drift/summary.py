"""What a user is told when a baseline is ready: its equations, and what silence will mean."""

from collections.abc import Sequence

import numpy as np

from rigwatch.core.discovery.adequacy import inadequacy
from rigwatch.core.discovery.fit import equation_of, unit_of
from rigwatch.core.drift.lessons import Learnt, Lesson, departures
from rigwatch.core.drift.watch import Watch
from rigwatch.core.events import BaselineEvent


def announce(
    rig: str,
    time: float,
    watch: Watch,
    learnt: Learnt,
    lessons: Sequence[Lesson],
    warnings: Sequence[str],
) -> BaselineEvent:
    """The event that tells of a new baseline."""
    equations, warnings = {}, list(warnings)
    detectable: dict[str, dict[str, float]] = {}
    for i, (yardstick, gram) in enumerate(zip(watch.yardsticks, learnt.typical, strict=True)):
        link, tuning, fit = yardstick.link, yardstick.tuning, yardstick.normal.fit
        spans = [each.window.ranges(i) for each in lessons]
        ranges = {s: (min(e[s][0] for e in spans), max(e[s][1] for e in spans)) for s in "xv"}
        equations[link.location] = equation_of(link, tuning.shapes, gram, fit, None, ranges)
        if reason := inadequacy(link, tuning, gram, fit):
            warnings.append(f"At {link.location}, {reason}. Only larger changes will be seen.")
        sizes = yardstick.sigmas * np.median(departures(yardstick, i, lessons)[1], axis=0)
        smallest = detectable[link.location] = {}
        for name, column in link.index.items():
            if yardstick.normal.least[column] and (
                column in fit.columns or not link.odd_costs[column]
            ):
                smallest[name] = float(sizes[column]) / unit_of(link, tuning.shapes, column)
    span = lessons[-1].time - lessons[0].time + watch.settings.window
    seconds = min(span, watch.settings.baseline)
    shares = [
        f"{size / abs(equation.terms[name].value):.1%} in {name}"
        + f" at {at}" * (len(equations) > 1)
        for at, equation in equations.items()
        for name, size in detectable[at].items()
        if name in equation.terms and name != "1" and equation.terms[name].value
    ]
    message = f"Baseline learnt over {seconds:.4g} s."
    message += f" One window can show a change of {', '.join(shares)}." * bool(shares)
    return BaselineEvent(rig, time, "learnt", message, equations, detectable, tuple(warnings))
