"""A linear rig whose response is known in closed form at any times."""

import numpy as np
import pytest

TRUTH = {"a": 2.0, "v": 30.0, "x": 20_000.0}


def response(time, stiffness=TRUTH["x"], seed=0, noise=0.005):
    """Each channel in SI, under a multisine force from 2 to 40 Hz."""
    random = np.random.default_rng(seed)
    s = 2j * np.pi * random.uniform(2, 40, 60)
    force = 8 * np.exp(2j * np.pi * random.random(60))
    x = force / (TRUTH["a"] * s**2 + TRUTH["v"] * s + stiffness)
    amplitudes = {"displacement": x, "velocity": s * x, "acceleration": s**2 * x, "force": force}
    waves = np.exp(np.outer(time, s))
    clean = {name: (waves @ each).real for name, each in amplitudes.items()}
    return {n: c + noise * c.std() * random.normal(size=len(time)) for n, c in clean.items()}


def recording(time, **options):
    """The time, the displacement and the force."""
    channels = response(time, **options)
    return {"time": time, "displacement": channels["displacement"], "force": channels["force"]}


def write_csv(path, columns, spelling="%.12g"):
    """A missing value is an empty cell."""
    rows = (",".join(spelling % v for v in row) for row in zip(*columns.values(), strict=True))
    path.write_text(",".join(columns) + "\n" + "\n".join(rows).replace("nan", "") + "\n", "utf-8")
    return path


def assert_true_equation(result, tolerance=0.01):
    values = {name: term.value for name, term in result.terms.items()}
    assert values == pytest.approx(TRUTH, rel=tolerance)
