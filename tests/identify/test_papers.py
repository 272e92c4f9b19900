import pytest

import rigwatch
from rigwatch.papers import systems
from rigwatch.papers.effects import TRUE, TWIN, example
from tests.command import printed
from tests.command import rigwatch as run
from tests.identify.common import near, recorded, saved


def figures(study, *flags):
    (line,) = printed("papers", study, *flags)
    return {each["name"]: each for each in line["figures"]}


@pytest.mark.parametrize("samples", [101, 1001])
@pytest.mark.parametrize("seed", range(5))
def test_the_top_model_of_78_effects_is_the_true_one_and_its_twin_is_second(samples, seed):
    found = rigwatch.screen(*example(seed, samples), interactions=True, burn_in=50, samples=100)
    assert len(found.probabilities) == 78
    first, second, *_ = found.models
    assert (first.terms, second.terms) == (TRUE, TWIN)
    assert found.coefficients == near({"x2": 3, "x3": 2, "x4*x5": -1.5})
    # The two fit alike, so their odds are the heredity prior's alone.
    assert first.probability / second.probability == near(1.16, 0.01)


def test_the_five_systems(monkeypatch):
    monkeypatch.setattr(systems, "TRIALS", 1)
    found = figures("systems")
    for name in systems.SYSTEMS:
        assert found[f"{name}: exact terms"]["default"] == "1 of 1"
        assert found[f"{name}: error (%)"]["default"] < min(2, found[f"{name}: error (%)"]["paper"])
    assert found["Noise / 100: worst error (%)"]["paper"] < 3


def test_the_wire_rope_is_called_simulated_and_both_methods_find_its_law():
    (line,) = printed("papers", "wire-rope")
    assert "simulated" in line["title"]
    found = {each["name"]: each for each in line["figures"]}
    for method in ("paper", "default"):
        assert found["Top model"][method] == found["Top model"]["published"]
        assert found["Exponent"][method] == pytest.approx(1.5, abs=0.1)
        assert found["MSE, Test 3 (%)"][method] < 2.5
        curve = [found[f"Error at exponent {p} (%)"][method] for p in (0.5, 1.2, 1.5, 1.8, 3)]
        assert curve[0] > curve[1] > curve[2] < curve[3] < curve[4]


def test_silverbox(shared_data):
    found = figures("silverbox", "--data", shared_data)
    assert {*found["Terms"]["published"]} <= {*found["Terms"]["paper"]}
    assert {*found["Terms"]["default"]} - {"1", "x^2"} == {"a", "v", "x", "x^3"}
    assert found["Free run, arrow (mV RMS)"]["default"] < 0.6


def test_emps(shared_data):
    found = figures("emps", "--data", shared_data)
    for name in ("a", "v", "sgn(v)"):
        figure = found[f"Coefficient of {name}"]
        assert figure["default"] == near(figure["published"], 0.08)
    assert found["Force, validation (%)"]["default"] < 2
    assert found["First 3.01 s: validation (%)"]["default"] == "cannot tell"


def test_without_the_measured_files_their_studies_say_where_to_get_them():
    shown = run("papers", "emps", "effects").stdout
    assert "Skipped" in shown and "nonlinearbenchmark.org" in shown and "x2, x3, x4*x5" in shown


def test_another_recording_under_a_benchmarks_name_is_refused(tmp_path):
    saved(tmp_path / "silverbox.csv", recorded("LINEAR", 1))
    refusal = run("papers", "silverbox", "--data", tmp_path, status=2).stderr
    assert "not the benchmark's record" in refusal
