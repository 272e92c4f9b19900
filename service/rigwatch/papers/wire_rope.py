"""The wire-rope isolator of Kerschen et al., sections 5 and 6, simulated from their Table 3."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from rigwatch.api import Screened, identify, screen
from rigwatch.core.samples import Array
from rigwatch.papers.study import PaperComparison, nmse
from rigwatch_sim import rigs, simulate

TITLE = "Wire rope, simulated (Kerschen et al., Tables 4 and 5, Figure 9)"
NOTE = (
    "The published figures are of measurements that are not public. Ours are of a simulation of "
    "Table 3 (x 1.09e6, v 183.44, power law -8.52e7, exponent 1.5) with 1% noise. Tests 1, 2, 4 "
    "and 5 are pooled, and Test 3 is held out. The paper's method is given displacement and "
    "velocity; the default has two accelerometers alone, and scans its own filtered rows."
)
# Table 2: each test's mass in kilograms and its drive in volts.
TESTS = {1: (2.2, 0.5), 2: (2.2, 2.0), 3: (2.2, 4.0), 4: (2.2, 8.0), 5: (5.8, 4.0)}
HELD_OUT, SECONDS = 3, 8
ACCELEROMETERS = "time", "acceleration", "base_acceleration"
POWER = "sgn(x)*|x|^p"
TABLE_5 = {"x": 1.12e6, "v": 198.19, POWER: -9.07e7}
EXPONENTS = np.round(np.arange(0.1, 3.01, 0.1), 1).tolist()
SHOWN = 0.5, 1.0, 1.2, 1.5, 1.8, 2.0, 3.0

Test = Mapping[str, Array]


def simulate_tests(seed: int) -> dict[int, dict[str, Array]]:
    """The five tests, with every motion measured."""
    tests = {}
    for number, (mass, volts) in TESTS.items():
        rig = rigs.wire_rope(mass, volts / 8)
        rig = replace(rig, sensors=(*rig.sensors, "displacement", "velocity"))
        tests[number] = simulate(rig, SECONDS, seed=seed * len(TESTS) + number)
    return tests


def run(seed: int) -> Iterator[PaperComparison]:
    tests = simulate_tests(seed)
    shaken = {n: {name: test[name] for name in ACCELEROMETERS} for n, test in tests.items()}
    fitted = [number for number in TESTS if number != HELD_OUT]
    masses = [TESTS[number][0] for number in fitted]
    ours = identify([shaken[n] for n in fitted], masses=masses, library="default,power")
    training, held_out = _pooled(tests, fitted), _pooled(tests, [HELD_OUT])
    screenings = {exponent: _screen(*training, exponent) for exponent in EXPONENTS}
    curve = {p: _mse(*training, p, found) for p, found in screenings.items()}
    exponent = min(curve, key=curve.__getitem__)
    theirs, law = screenings[exponent], ours.terms.get(POWER)

    visited = sorted(theirs.visits.items(), key=lambda each: -each[1])
    models = ours.models()
    top = sorted(models[0].terms, key=lambda name: name != "x")  # In the paper's order.
    yield PaperComparison("Top model", list(TABLE_5), list(visited[0][0]), top)
    yield PaperComparison(
        "Its probability (%)", 86.0, 100 * visited[0][1], 100 * models[0].probability
    )
    yield PaperComparison(
        "Next model (%)",
        7.0,
        100 * max((share for _, share in visited[1:]), default=0),
        100 * max((model.probability for model in models[1:]), default=0),
    )
    for name, value in TABLE_5.items():
        found = ours.terms[name].value if name in ours.terms else None
        yield PaperComparison(f"Coefficient of {name}", value, theirs.coefficients.get(name), found)
    yield PaperComparison("Exponent", 1.5, exponent, law.parameter_value if law else None)
    for name, published, (x, v, force) in (
        ("training", 2.37, training),
        (f"Test {HELD_OUT}", 0.77, held_out),
    ):
        errors = _mse(x, v, force, exponent, theirs), nmse(force, ours.predict(x, v).force)
        yield PaperComparison(f"MSE, {name} (%)", published, *errors)
    free_run = ours.validate(shaken[HELD_OUT], mass=TESTS[HELD_OUT][0]).simulation_nmse
    yield PaperComparison(
        f"MSE, free run of Test {HELD_OUT} (%)", None, None, free_run or "diverged"
    )
    scan = {round(float(p), 1): float(error) for p, error in zip(*ours.scan(), strict=True)}
    for p in SHOWN:
        shape = {1.0: "a peak", 1.5: "the least"}.get(p)
        yield PaperComparison(f"Error at exponent {p:g} (%)", shape, curve[p], scan.get(p))


def _pooled(tests: Mapping[int, Test], numbers: list[int]) -> tuple[Array, Array, Array]:
    """Displacement, velocity, and the restoring force of eq. 17."""
    parts = [
        (tests[n]["displacement"], tests[n]["velocity"], -TESTS[n][0] * tests[n]["acceleration"])
        for n in numbers
    ]
    x, v, force = np.hstack(parts)
    return x, v, force


def _effects(x: Array, v: Array, exponent: float) -> dict[str, Array]:
    return {"x": x, "v": v, POWER: np.sign(x) * np.abs(x) ** exponent}


def _screen(x: Array, v: Array, force: Array, exponent: float) -> Screened:
    """With the priors and the chain of section 5."""
    effects = _effects(x, v, exponent)
    return screen(effects, force, interactions=True, main=0.2, burn_in=50, samples=300)


def _mse(x: Array, v: Array, force: Array, exponent: float, found: Screened) -> float:
    return nmse(force, found.predict(_effects(x, v, exponent)))
