"""`identify` with several files, and `init`."""

from dataclasses import replace

import pytest

from rigwatch.daemon.config import load_config
from rigwatch_sim import Random, rigs, simulate
from tests.command import printed
from tests.command import rigwatch as run
from tests.identify.common import DUFFING, LINEAR, near, recorded, saved, values_in

ROPE_LAW = "sgn(x)*|x|^p"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("recordings")


@pytest.fixture(scope="module")
def duffing(folder):
    return saved(folder / "duffing.csv", recorded("DUFFING"))


@pytest.fixture(scope="module")
def linear(folder):
    return saved(folder / "linear.csv", recorded("LINEAR", 2))


def test_each_file_has_its_line_in_order(duffing, linear):
    first, second = printed("identify", linear, duffing)
    assert (first["file"], second["file"]) == (str(linear), str(duffing))
    assert (values_in(first), values_in(second)) == (near(LINEAR), near(DUFFING))
    assert first["equations"]["0-1"]["models"][0]["terms"] == ["v", "x"]
    assert "cubic stiffness" in run("identify", duffing).stdout


def test_pooling_narrows_the_error_bars(folder, linear):
    others = [saved(folder / f"{seed}.csv", recorded("LINEAR", 2, seed)) for seed in (1, 2, 3)]
    (alone,), (pooled,) = (
        printed("identify", linear),
        printed("identify", linear, *others, "--pool"),
    )
    assert values_in(pooled) == near(LINEAR, 0.005)
    one, four = (each["equations"]["0-1"]["terms"]["x"]["std"] for each in (alone, pooled))
    assert four / one == pytest.approx(0.5, abs=0.12)


def test_two_accelerometers_find_the_wire_rope_and_predict_a_level_held_out(folder):
    """Kerschen's Table 2, simulated: Tests 1, 2, 4 and 5 are pooled, and Test 3 is held out."""
    tests = [(2.2, 0.5), (2.2, 2), (2.2, 8), (5.8, 4), (2.2, 4)]
    paths, masses = [], []
    for i, (mass, volts) in enumerate(tests):
        recording = simulate(rigs.wire_rope(mass, volts / 8), 4, seed=100 + i)
        assert list(recording) == ["time", "acceleration", "base_acceleration"]
        paths.append(saved(folder / f"rope{i}.csv", recording))
        masses.append(f"--mass={mass}")
    flags = "--pool", "--library=default,power", "--validate", paths[-1]
    (line,) = printed("identify", *paths[:-1], *masses, *flags)
    assert values_in(line).keys() == {"a", "v", "x", ROPE_LAW}
    assert line["equations"]["0-1"]["terms"][ROPE_LAW]["exponent"] == pytest.approx(1.5, abs=0.1)
    assert (values_in(line)["v"], values_in(line)["x"]) == near((183.44, 1.09e6), 0.03)
    assert line["validation"]["nmse"] < 2.5 and line["validation"]["simulation_nmse"] < 2.5


def test_a_free_run_is_off_by_the_noise_alone_unless_the_rig_is_another(folder, linear):
    def validation(rig):
        recording = simulate(replace(rig, excitation=Random(40)), 1, seed=5)
        (line,) = printed("identify", linear, "--validate", saved(folder / "other.csv", recording))
        assert line["validation"]["diverged"] is False
        return line["validation"]["simulation_rmse"] / recording["displacement"].std()

    assert 0.007 < validation(rigs.LINEAR) < 0.015
    assert validation(rigs.LINEAR.with_terms({"x": 9e3})) > 0.2


def test_files_and_masses_that_do_not_belong_together_are_refused(folder, duffing, linear):
    shaken = saved(folder / "shaken.csv", recorded("SHAKE_TABLE", 1))
    for arguments, message in [
        ([duffing, shaken, "--pool"], "the same channels"),
        ([duffing, "--validate", shaken], "shaken.csv: it needs the same masses and forces"),
        ([duffing, linear, "--pool", *["--mass=1"] * 3], "3 times, for 2 files"),
        ([duffing, "--terms=a,x^9"], "'x^9' is not a term"),
        ([duffing, "--report", folder / "absent" / "page.html"], "cannot write"),
    ]:
        assert message in run("identify", *arguments, status=2).stderr


def test_init_writes_a_configuration_that_loads_and_watches_the_rig(tmp_path):
    recording = recorded("LINEAR", 20)
    odd = {"time": recording["time"], 'LVDT "a"': 1e3 * recording["displacement"]}
    path = saved(tmp_path / "press 7.b.csv", odd | {"force": recording["force"]})
    flags = "--channel=displacement=#2", "--scale=displacement=0.001", "--keep=x,v"
    config = tmp_path / "rigwatch.toml"
    config.write_text(run("init", path, *flags).stdout, encoding="utf-8")

    ((name, rig),) = load_config(config).rigs.items()
    assert (name, rig.keep) == ("press-7.b", ("x", "v"))
    assert rig.hop < rig.window < rig.baseline < 20
    events = printed("replay", path, "--config", config)
    assert not [each for each in events if each["event"] == "alert"]
    assert events[-1]["status"] == "healthy" and values_in(events[-1]) == near(LINEAR)


def test_init_fits_the_window_to_a_motion_that_repeats(tmp_path):
    config = tmp_path / "rigwatch.toml"
    run("init", saved(tmp_path / "axis.csv", recorded("EMPS", 25)), "--out", config)
    assert load_config(config).rigs["axis"].window == pytest.approx(6.2, abs=0.05)


@pytest.mark.parametrize(
    "given", [{"window": 30}, {"hop": 3}, {"baseline": 5}, {"window": 0.5, "hop": 0.5}]
)
def test_init_keeps_the_times_that_are_given_and_fits_the_rest_to_them(tmp_path, duffing, given):
    config = tmp_path / "rigwatch.toml"
    run("init", duffing, "--out", config, *(f"--{key}={value}" for key, value in given.items()))
    assert load_config(config).rigs["duffing"].model_dump(include=set(given)) == given


def test_init_overwrites_nothing(tmp_path, duffing):
    config = tmp_path / "rigwatch.toml"
    config.write_text("mine")
    assert "exists" in run("init", duffing, "--out", config, status=2).stderr
    assert config.read_text() == "mine"
