import numpy as np
import pytest

import rigwatch
from tests.command import printed
from tests.identify.common import LINEAR, near, recorded, saved, values, without
from tests.manual.page import Page


@pytest.fixture(scope="module")
def linear():
    return rigwatch.identify(recorded("LINEAR"))


def test_the_manual_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("\n".join(Page("docs/python.md").blocks("python")), names)
    assert names["alert"].value == near(9500) and (tmp_path / "duffing.html").exists()


def test_arrays_a_table_and_a_file_agree_with_the_command(tmp_path, linear):
    recording = recorded("LINEAR")
    path = saved(tmp_path / "rig.csv", recording)
    table = np.rec.fromarrays(list(recording.values()), names=list(recording))
    for result in (
        rigwatch.identify(table),
        rigwatch.identify(str(path)),
        rigwatch.identify(without(recording, "time"), rate=np.float64(2048)),
    ):
        assert values(result) == near(values(linear), 1e-6)
    assert printed("identify", path) == [{"file": str(path), **rigwatch.identify(path).to_json()}]


def test_a_free_run_follows_the_closed_form_and_its_band_holds_the_truth(linear):
    def decay(a, v, x):
        rate, omega = v / (2 * a), (x / a - (v / (2 * a)) ** 2) ** 0.5
        wave = np.cos(omega * time) + rate / omega * np.sin(omega * time)
        return 0.01 * np.exp(-rate * time) * wave

    time = np.arange(600) / 2048
    run = linear.simulate({"time": time, "force": 0 * time}, displacement=0.01, draws=40)
    np.testing.assert_allclose(run.displacement, decay(**values(linear)), atol=1e-8)
    assert np.all(np.abs(run.displacement - decay(**LINEAR)) <= 4 * run.std + 1e-12)
    assert 0 < run.std.max() < 2e-5


def test_a_chain_runs_freely():
    result = rigwatch.identify(recorded("CHAIN"), mass=[1, 1, 0.8])
    other = recorded("CHAIN", 1, seed=1)
    run = result.simulate(other)
    measured = np.array([other[f"displacement_{mass}"] for mass in (1, 2, 3)])
    assert (run.displacement - measured).std() < 0.03 * measured.std()


def test_a_candidate_of_ones_own_is_found_predicts_and_runs_freely():
    stop = {"stop": lambda x, v: np.maximum(x - 0.005, 0), "decoy": lambda x, v: np.tanh(5 * v)}
    result = rigwatch.identify(recorded("END_STOP"), candidates=stop)
    assert result.adequate and values(result) == near(LINEAR | {"stop": 4e4})
    assert result.probabilities()["decoy"] < 0.1 and "*stop" in str(result)
    assert result.predict([-0.01, 0.01], 0.0).force == near([-100, 300])
    assert result.validate(recorded("END_STOP", 1, seed=1)).simulation_nmse < 0.1


def test_the_restoring_force_plots_separate_the_spring_from_the_damper():
    own = {"drag": lambda x, v: v * np.abs(v), "spring": lambda x, v: x}
    result = rigwatch.identify(recorded("DRAG"), candidates=own, terms="a,v,drag,spring")
    spring, damper = (result.plot(kind).data[1] for kind in ("displacement", "velocity"))
    np.testing.assert_allclose(spring.y, 1e4 * spring.x, rtol=0.01)
    np.testing.assert_allclose(damper.y, (20 + 2 * np.abs(damper.x)) * damper.x, atol=2)


def test_the_predictive_band_holds_what_was_measured(linear):
    outline, _, measured = (trace.y for trace in linear.plot("fit").data)
    low, high = outline[: len(measured)], outline[len(measured) : -1][::-1]
    assert np.mean((low < measured) & (measured < high)) > 0.99
    assert np.mean(high - low) < 0.1 * np.std(measured)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda d, r: rigwatch.identify([]), "needs a recording"),
        (lambda d, r: rigwatch.identify(np.zeros((300, 3))), "arrays by channel name"),
        (lambda d, r: rigwatch.identify(d, libary="gap"), "libary"),
        (lambda d, r: rigwatch.identify([d, d], masses=[1]), "one entry for each"),
        (lambda d, r: rigwatch.identify(d, candidates={"x": lambda x, v: x}), "already a term"),
        (lambda d, r: rigwatch.identify(d, candidates={"k": 3}), "to a function"),
        (lambda d, r: rigwatch.identify(d, candidates={"k": lambda x, v: np.log(x)}), "finite"),
        (lambda d, r: r.predict([1, 2], [1, 2, 3]), "of one shape"),
        (lambda d, r: r.predict(1j, 0), "real numbers"),
        (lambda d, r: r.simulate(without(d, "force")), "needs a drive"),
        (lambda d, r: r.simulate(d, displacement=[1, 2]), "initial displacement"),
        (lambda d, r: r.simulate(d).std, "needs draws"),
        (lambda d, r: r.plot("bode"), "choose from"),
        (lambda d, r: r.scan(), "library power"),
        (lambda d, r: r.models("1-2"), "the locations are 0-1"),
        (lambda d, r: rigwatch.screen(np.ones((5, 2)), np.ones(4)), "as long as each effect"),
        (lambda d, r: rigwatch.screen(np.ones((5, 50)), np.ones(5), interactions=True), "up to"),
        (lambda d, r: rigwatch.screen(np.ones((5, 2)), np.ones(5), main=1), "main"),
    ],
)
def test_a_wrong_argument_is_named(linear, call, message):
    with pytest.raises(rigwatch.InputError, match=message):
        call(recorded("LINEAR"), linear)
