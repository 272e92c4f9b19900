"""The Silverbox circuit: Fuentes et al., section 4.1."""

from collections.abc import Iterator
from pathlib import Path

from rigwatch.api import Result, identify
from rigwatch.core.samples import Block
from rigwatch.papers.measured import load
from rigwatch.papers.study import PaperComparison, Value

TRAINING = 41000, 45883
TESTS = {"multisine": (105712, 127400), "arrow": (100, 40575)}
TITLE = "Silverbox (Fuentes et al., Figure 3)"
NOTE = (
    f"Measured by Wigren and Schoukens. Fitted to 8 s of multisine, from row {TRAINING[0]}, and "
    "run freely on the benchmark's two tests."
)


def run(folder: Path | None) -> Iterator[PaperComparison]:
    whole = load(folder, "SNLS80mV.mat")
    training = whole.cut(*TRAINING)
    results = [identify(training.channels, rate=whole.rate, method=m) for m in ("paper", "rvm")]
    published = ["a", "v", "x", "x^3", "x^2*v", "x*v^2"]
    yield PaperComparison("Terms", published, *(list(each.terms) for each in results))
    for name, rows in TESTS.items():
        errors = (_free_run_error(each, whole.cut(*rows)) for each in results)
        yield PaperComparison(f"Free run, {name} (mV RMS)", None, *errors)


def _free_run_error(result: Result, test: Block) -> Value:
    volts = result.validate(test.channels).simulation_rmse
    return "diverged" if volts is None else 1e3 * volts
