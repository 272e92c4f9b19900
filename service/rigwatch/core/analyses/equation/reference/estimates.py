"""What a compared test shows of the rig: its equations, and the curves to lay over other tests'."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from rigwatch.core.analyses.equation.baseline.adequacy import place_of
from rigwatch.core.analyses.equation.design.link import Link
from rigwatch.core.analyses.equation.design.model import BASES
from rigwatch.core.analyses.equation.diagnosis.detector import ChangeDetector
from rigwatch.core.analyses.equation.reference.learning import WholeTest
from rigwatch.core.analyses.equation.selection.fit import LinkFit, equation_of
from rigwatch.core.analyses.equation.windows.builder import DesignMatrixBuilder
from rigwatch.core.analyses.equation.windows.statistics import WindowStatistics
from rigwatch.core.comparison import Comparison, Curve, TrackedValue
from rigwatch.core.models.equation import Equation
from rigwatch.core.models.terms import INERTIA, OFFSET
from rigwatch.core.models.unit_system import SiConversion, UnitSystem

MOST_POINTS = 1500
# The response is averaged over this many half-overlapping segments, of at most so many samples.
SEGMENTS, LONGEST_SEGMENT = 8, 8192
# A frequency at which the drive has less than this share of its peak power is not excited.
LEAST_POWER = 1e-2
FEWEST_LINES = 8


def with_estimates(
    comparison: Comparison, detector: ChangeDetector, test: WholeTest, window: WindowStatistics
) -> Comparison:
    """With the baseline's terms and those that changed, fitted to the test."""
    builder, equations = detector.builder, {}
    units = test.settings.unit_system(builder.model.names)
    values, curves = list[TrackedValue](), list[Curve]()
    for i, comparator in enumerate(detector.comparators):
        link, gram = comparator.link, window.grams[i]
        changed = list(detector.detection.explanation.links[i].changes)
        fit = comparator.fit(gram, link.with_slopes(changed))
        equation = equation_of(
            link, builder.parameters[i], gram, fit, None, window.ranges(i),
            comparator.expected(test.temperature), window.resting[i],
        )  # fmt: skip
        if not equation.is_finite:
            continue
        equations[link.location] = equation = replace(equation, units=units)
        where = place_of(link, len(detector.comparators) > 1)
        values += _values(link, equation, where, comparison.detectable[link.location])
        curves += [] if link.is_law else [_loop(builder, i, test, fit, where, units)]
    curves += _responses(builder, test, units)
    return replace(comparison, equations=equations, _values=tuple(values), _curves=tuple(curves))


def _values(
    link: Link, equation: Equation, where: str, detectable: Mapping[str, float]
) -> Iterator[TrackedValue]:
    for name, term in equation.terms.items():
        if name == INERTIA and link.mass is not None:
            continue
        meaning = link.meaning(name)
        label = meaning + f" ({name})" * (name not in meaning.split() and name != OFFSET) + where
        # An offset's own size is no scale for its change.
        usual = 0.0 if name == OFFSET else term.baseline
        si = equation.conversion(name)
        yield TrackedValue(
            meaning + where, label, term.value, term.std, si, usual, detectable.get(name)
        )
        for key, (value, std) in term.parameters.items():
            own = equation.units.parameter(name, key) if equation.units else SiConversion()
            yield TrackedValue(key, f"{key} of the {label}", value, std, own)


def _loop(
    builder: DesignMatrixBuilder,
    index: int,
    test: WholeTest,
    fit: LinkFit,
    where: str,
    units: UnitSystem | None,
) -> Curve:
    link, names = builder.model.links[index], builder.model.names
    is_measured = link.mass == 0 and {"displacement", "force"} <= {*names}
    if is_measured:
        run = max(builder.corrected(test.runs), key=lambda each: each.samples.shape[1])
        points = run.samples[[names.index("displacement"), names.index("force")]]
        # No more than can be drawn at four points a row, or a line would cut the corners.
        points = points[:, : MOST_POINTS * builder.filters.step // 4]
    else:
        motion = max(builder.motions(test.runs), key=lambda each: each.count)
        rows = builder.rows(motion, index)
        restoring = rows[link.load] - fit.values[link.inertia] * rows[link.inertia]
        points = np.vstack([motion.rows_of(motion.state(link)[:1]), restoring])
        points = points[:, rows[link.unit] != 0]
    # An odd step, since a drive's period is often a power of two in samples.
    x, force = points[:, :: points.shape[1] // MOST_POINTS | 1]
    length = units.motion("displacement") if units else SiConversion()
    newtons = units.coefficient(OFFSET) if units else SiConversion()
    return Curve(
        f"Force against displacement{where}",
        "As measured." if is_measured else "The force less the inertia, after the fit's smoothing.",
        _titled("displacement", length),
        _titled("force", newtons),
        x * length.factor,
        force * newtons.factor,
        "line" if is_measured else "points",
    )


def _responses(
    builder: DesignMatrixBuilder, test: WholeTest, units: UnitSystem | None
) -> Iterator[Curve]:
    """The H1 estimate |S_fx / S_ff| of each mass, where one broadband drive moves the rig."""
    from scipy.signal import csd  # Slow to import.

    model = builder.model
    drives = [at for at in model.channels if at[0] in ("force", *BASES)]
    if len(drives) != 1 or model.masses == (0,):
        return
    run = max(builder.corrected(test.runs), key=lambda each: each.samples.shape[1])
    signals, driver = dict(zip(model.names, run.samples, strict=True)), model.channels[drives[0]]
    length = min(2 * run.samples.shape[1] // (SEGMENTS + 1), LONGEST_SEGMENT)
    frequency, power = csd(signals[driver], signals[driver], test.rate, nperseg=length)
    excited = (power.real > LEAST_POWER * power.real.max()) & (frequency > frequency[1])
    excited &= frequency < 3 * builder.preprocessing.survey.motion_bandwidth
    if excited.sum() < FEWEST_LINES:
        return
    factor, unit = 1.0, ""
    if units:
        moved, kind = units.motion(model.motions[0]), drives[0][0].removeprefix("base_")
        drive = units.coefficient(OFFSET) if kind == "force" else units.motion(kind)
        factor, unit = moved.factor / drive.factor, f"{moved.unit} per {drive.unit}"
    for level in range(len(model.masses)):
        name = model.channels[model.motions[0], level]
        cross = csd(signals[driver], signals[name], test.rate, nperseg=length)[1]
        yield Curve(
            "Frequency response" + f" of mass {level + 1}" * (len(model.masses) > 1),
            f"Measured: {name} over {driver}. On a nonlinear rig it moves with the drive too.",
            "frequency (Hz)",
            unit or f"|{name} / {driver}|",
            frequency[excited],
            factor * np.abs(cross[excited]) / power.real[excited],
            "logarithmic",
        )


def _titled(quantity: str, si: SiConversion) -> str:
    return f"{quantity} ({si.unit})" if si else quantity
