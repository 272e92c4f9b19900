"""The same simulated recordings through rigwatch and through PySINDy's weak form.

    uv run --group bench benchmarks/rivals.py [--trials 20]

PySINDy fits dv/dt with the force as a control input. At its defaults, it has rigwatch's candidates.
Tuned, it has whichever settings did best against the truth on other recordings of the same case,
which no user could know. rigwatch has its defaults throughout.
"""

import argparse
import itertools
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pysindy

import rigwatch
from rigwatch.core.models.elements import LinkState
from rigwatch.core.models.terms import FAMILIES
from rigwatch_sim import Rig, Simulation, rigs, simulate

Recording = dict[str, np.ndarray]
Terms = dict[str, float]

SECONDS, TUNING_TRIALS = 4, 5
RIGS = {"Linear": rigs.LINEAR, "Drag": rigs.DRAG, "Duffing": rigs.DUFFING, "Coulomb": rigs.COULOMB}
CASES = {
    **RIGS,
    **{f"{n}, no velocity": replace(r, sensors=("displacement", "force")) for n, r in RIGS.items()},
    "Duffing, 5% noise": replace(rigs.DUFFING, noise=0.05),
}
CANDIDATES = FAMILIES["default"]
NAMES = tuple(term.name for term in CANDIDATES)
# What an expert might offer in their place: a cubic polynomial, friction and drag.
FEW = ("1", "x", "v", "x^2", "x*v", "v^2", "x^3", "x^2*v", "x*v^2", "v^3", "sgn(v)", "v*|v|")
HALF_WIDTHS = 0.005, 0.01, 0.02, 0.04, 0.08
DOMAINS = 1000


@dataclass(frozen=True)
class Sparsity:
    """The candidates, and the settings of STLSQ on unit-norm columns and a unit-norm target."""

    names: tuple[str, ...]
    threshold: float
    alpha: float


GRID = [
    Sparsity(*each)
    for each in itertools.product(
        (NAMES, FEW), (0.001, 0.002, 0.004, 0.007, 0.015, 0.03, 0.06), (1e-6, 1e-3, 0.05)
    )
]


def weak_library(recording: Recording, **settings: float) -> pysindy.WeakPDELibrary:
    """The force, and then each candidate."""

    def column(term):
        return lambda x, v, force: term.evaluate(LinkState(x, v, 0 * x))

    functions = pysindy.CustomLibrary([lambda x, v, force: force, *map(column, CANDIDATES)])
    np.random.seed(0)  # noqa: NPY002 (PySINDy places its domains with the global generator)
    return pysindy.WeakPDELibrary(functions, spatiotemporal_grid=recording["time"], **settings)


def states(recording: Recording) -> np.ndarray:
    x, v = recording["displacement"], recording.get("velocity")
    if v is None:
        v = pysindy.SmoothedFiniteDifference()(x[:, None], recording["time"])[:, 0]
    return np.column_stack([x, v])


def fitted(recording: Recording, **settings: float) -> pysindy.SINDy:
    model = pysindy.SINDy(feature_library=weak_library(recording, **settings))
    return model.fit(states(recording), recording["time"], u=recording["force"][:, None])


def physical(weights: np.ndarray, names: tuple[str, ...]) -> Terms:
    """From dv/dt = weights · (force, candidates) to force = mass × dv/dt + the rest."""
    if not weights[0]:
        return {}
    others = zip(names, -weights[1:] / weights[0], strict=True)
    return {"a": 1 / weights[0]} | {name: value for name, value in others if value}


def weak_rows(recording: Recording, half_width: float) -> tuple[np.ndarray, np.ndarray]:
    """The library's columns and the weak dv/dt, as `SINDy.fit` would pass them to its optimiser."""
    library = weak_library(recording, K=DOMAINS, H_xt=half_width)
    inputs = np.column_stack([states(recording), recording["force"]])
    inputs = pysindy.AxesArray(inputs, {"ax_time": 0, "ax_coord": 1})
    columns, slopes = library.fit_transform(inputs), library.convert_u_dot_integral(inputs)
    return np.asarray(columns), np.asarray(slopes)[:, 1]


def sparse(columns: np.ndarray, target: np.ndarray, sparsity: Sparsity) -> Terms:
    chosen = columns[:, [0, *(1 + NAMES.index(name) for name in sparsity.names)]]
    norms, size = np.linalg.norm(chosen, axis=0), np.linalg.norm(target)
    optimiser = pysindy.STLSQ(sparsity.threshold, sparsity.alpha)
    optimiser.fit(chosen / norms, target[:, None] / size)
    return physical(optimiser.coef_[0] * size / norms, sparsity.names)


def at_defaults(recording: Recording) -> Terms:
    return physical(fitted(recording).coefficients()[1], NAMES)


def tuned(half_width: float, sparsity: Sparsity, recording: Recording) -> Terms:
    return sparse(*weak_rows(recording, half_width), sparsity)


def ours(recording: Recording) -> Terms:
    result = rigwatch.identify(recording)
    return {name: term.value for name, term in result.terms.items()} if result.identifiable else {}


def score(found: list[Terms], truth: Terms) -> tuple[int, float]:
    """How many have exactly the true terms; and the median error of the worst true coefficient,
    in percent, which is 100 for a term that was missed."""
    errors = [max(abs(each.get(t, 0) / truth[t] - 1) for t in truth) for each in found]
    return sum(each.keys() == truth.keys() for each in found), 100 * float(np.median(errors))


def tune(rig: Rig, truth: Terms) -> tuple[float, Sparsity]:
    recordings = [simulate(rig, SECONDS, seed=10_000 + i) for i in range(TUNING_TRIALS)]
    merits = {}
    for half_width in HALF_WIDTHS:
        rows = [weak_rows(each, half_width) for each in recordings]
        for sparsity in GRID:
            exact, error = score([sparse(*each, sparsity) for each in rows], truth)
            merits[half_width, sparsity] = exact, -round(error, 6), sparsity.threshold
    return max(merits, key=merits.__getitem__)


def cells(method: Callable[[Recording], Terms], recordings: list[Recording], truth: Terms) -> str:
    method(recordings[0])
    began = time.process_time()
    found = [method(each) for each in recordings]
    seconds = (time.process_time() - began) / len(recordings)
    exact, error = score(found, truth)
    return f"{exact}, {error:.{2 if error < 1 else 1}f}%, {1e3 * seconds:.0f} ms"


def table(trials: int) -> Iterator[str]:
    yield f"Exact term sets of {trials}, worst coefficient's median error, and CPU time for each."
    yield "| Case | rigwatch | PySINDy, defaults | PySINDy, tuned | Its tuning |"
    yield "|---|---|---|---|---|"
    for name, rig in CASES.items():
        truth = Simulation(rig).equations()["0-1"]
        recordings = [simulate(rig, SECONDS, seed=seed) for seed in range(trials)]
        half_width, best = tune(rig, truth)
        methods = ours, at_defaults, partial(tuned, half_width, best)
        tuning = f"{len(best.names)}, {half_width:g} s, {best.threshold:g}, {best.alpha:g}"
        yield f"| {name} | {' | '.join(cells(m, recordings, truth) for m in methods)} | {tuning} |"
    yield "A tuning is the number of candidates, H_xt, the threshold and alpha."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trials", type=int, default=20, help="recordings of each case")
    trials = parser.parse_args().trials
    # STLSQ warns of ill-conditioning and of empty models, and the grid has plenty of both.
    warnings.simplefilter("ignore")
    for line in table(trials):
        print(line, flush=True)


if __name__ == "__main__":
    main()
