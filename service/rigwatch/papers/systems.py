"""The five simulated systems of Fuentes et al., section 3."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from rigwatch.api import identify
from rigwatch.core.models.equation import HYSTERESIS
from rigwatch.papers.study import PaperComparison
from rigwatch_sim import Rig, Simulation, Sine, rigs

TRIALS, NOISE = 10, 0.004
TITLE = "Five simulated systems (Fuentes et al., Figure 2)"
NOTE = (
    f"10 Hz at 100 N from rest, for 1 s at 32768 Hz, with 0.4% noise. The paper shows one run; "
    f"these are {TRIALS}. The error is the median of each run's worst true coefficient, and 100 "
    "if a term is missed."
)
# Each rig, its equation under study, and what the paper found there.
SYSTEMS = {
    "Linear": (rigs.LINEAR, "0-1", "exact"),
    "Quadratic damping": (rigs.DRAG, "0-1", "exact"),
    "Duffing": (rigs.DUFFING, "0-1", "exact"),
    "Coulomb": (rigs.COULOMB, "0-1", "one false term"),
    "Bouc-Wen": (rigs.BOUC_WEN, HYSTERESIS, "exact"),
}


def run(seed: int) -> Iterator[PaperComparison]:
    quiet = []
    for name, (rig, location, published) in SYSTEMS.items():
        seeds = range(seed * TRIALS, (seed + 1) * TRIALS)
        exact, errors = np.array([_trial(rig, location, NOISE, each) for each in seeds]).T
        counts = (f"{count:.0f} of {TRIALS}" for count in exact.sum(axis=1))
        yield PaperComparison(f"{name}: exact terms", published, *counts)
        yield PaperComparison(f"{name}: error (%)", None, *np.median(errors, axis=1).tolist())
        quiet.append(_trial(rig, location, NOISE / 100, seed))
    exact, errors = np.array(quiet).T
    counts = (f"{count:.0f} of {len(SYSTEMS)}" for count in exact.sum(axis=1))
    yield PaperComparison("Noise / 100: exact systems", None, *counts)
    yield PaperComparison("Noise / 100: worst error (%)", None, *errors.max(axis=1).tolist())


def _trial(rig: Rig, location: str, noise: float, seed: int) -> list[tuple[bool, float]]:
    """For each method, whether the terms are exact, and the worst error in a true one."""
    rig = replace(rig, excitation=Sine(100, 10), rate=32768.0, noise=noise, substeps=1)
    simulation = Simulation(rig, seed=seed)
    truth, recording, scores = simulation.equations()[location], simulation.read(32768), []
    for method in ("paper", "rvm"):
        equations = identify(recording, method=method).equations
        found = equations[location].terms if equations else {}
        worst = max(abs(found[t].value / truth[t] - 1) if t in found else 1 for t in truth)
        scores.append((set(found) == set(truth), 100 * worst))
    return scores
