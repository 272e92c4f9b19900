"""The electro-mechanical positioning system: Fuentes et al., section 4.2."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from rigwatch.api import identify
from rigwatch.core.analyses.equation.design.model import RigModel, build_model
from rigwatch.core.analyses.equation.selection.paper import (
    paper_fit,
    paper_links,
    paper_rows,
    paper_state,
)
from rigwatch.core.samples import Array, Block
from rigwatch.core.settings import ModelSettings
from rigwatch.core.stream.runs import runs_of
from rigwatch.papers.measured import load
from rigwatch.papers.study import PaperComparison, nmse

TRAINING, FIRST = (1600, 4610), (0, 3010)
TITLE = "EMPS (Fuentes et al., Table 2)"
NOTE = (
    "Measured by Janot, Gautier and Brunot, whose coefficients are the published ones. The paper "
    "fits 3.01 s and does not say which. We take 1.6 to 4.61 s, about the first reversal. The last "
    "row takes the first 3.01 s, in which the axis moves one way, so that friction looks like an "
    "offset. Each % is an NMSE on point differences. Validation is on the record with pulses."
)
TABLE_2 = {"Force": (3.83, 20.8), "Acceleration": (16.5, 19.53)}
REFERENCE = {"a": 95.1089, "v": 203.5034, "sgn(v)": 20.3935}


def run(folder: Path | None) -> Iterator[PaperComparison]:
    whole, pulses = load(folder, "DATA_EMPS.mat"), load(folder, "DATA_EMPS_PULSES.mat")
    training = whole.cut(*TRAINING)
    model = build_model(training.channels, ModelSettings())
    records = [_differenced(model, each) for each in (training, pulses)]
    (link,) = paper_links(model, ModelSettings(), records[0][0])
    rows = [paper_rows(link, *each) for each in records]
    ours = identify(training.channels, rate=training.rate)

    for target, published in TABLE_2.items():
        on_force = target == "Force"
        values = paper_fit(link, rows[:1], on_force)[1].values
        for i, use in enumerate(("training", "validation")):
            (x, v, _), (a, force, _) = records[i]
            errors = [
                nmse(force, predicted) if on_force else nmse(a, a + (force - predicted) / mass)
                for predicted, mass in (
                    (values @ rows[i], values[link.inertia]),
                    (ours.predict(x, v, a).force, ours.terms["a"].value),
                )
            ]
            yield PaperComparison(f"{target}, {use} (%)", published[i], *errors)

    theirs = identify(training.channels, rate=training.rate, method="paper")
    terms = theirs.terms, ours.terms
    yield PaperComparison("Terms", "a, v, sgn(v), and more in v", *map(list, terms))
    for name, value in REFERENCE.items():
        found = (each[name].value if name in each else None for each in terms)
        yield PaperComparison(f"Coefficient of {name}", value, *found)

    (x, v, _), (a, force, _) = records[1]
    first = whole.cut(*FIRST)
    results = [identify(first.channels, rate=first.rate, method=m) for m in ("paper", "rvm")]
    verdicts = [
        nmse(force, each.predict(x, v, a).force) if each.identifiable else "cannot tell"
        for each in results
    ]
    yield PaperComparison("First 3.01 s: validation (%)", None, *verdicts)


def _differenced(model: RigModel, block: Block) -> tuple[Array, Array]:
    states = [paper_state(model, run, block.rate) for run in runs_of([block], model.names)]
    return np.hstack([each[0] for each in states]), np.hstack([each[1] for each in states])
