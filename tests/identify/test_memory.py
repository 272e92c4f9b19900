"""Joints, dampers, play and sticking, from motion and force alone and with no hints."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.integrate import solve_ivp

import rigwatch
from rigwatch.core.analyses.equation.design.hidden import StateTrajectory, without_jitter
from rigwatch.core.analyses.equation.selection.search import ElementSearch
from rigwatch.core.models.elements import ParameterValues
from rigwatch.core.models.terms import term_named
from rigwatch.core.settings import RigSettings
from rigwatch_sim import Random, Rig, rigs, simulate, steps
from tests.command import attempt, printed
from tests.identify.common import DUFFING, LINEAR, cut, near, recorded, saved, values, without

SPRING = LINEAR | {"x": 5e3}
TRUTHS = {
    "JOINT": (SPRING | {"slip(x)": 20.0}, {"travel": 2e-3}),
    "ISOLATOR": (SPRING | {"bouc_wen(x)": 1e4}, {"beta": 300.0, "gamma": 100.0}),
    "GEAR_TRAIN": (SPRING | {"clearance(x)": 2e4}, {"gap": 3e-3}),
}
TIME = np.linspace(0, 1, 2001)
PATH = 0.01 * np.sin(20 * TIME) * np.cos(3 * TIME)


@pytest.mark.parametrize("law", [(300, 100), (300, -400), (4e4, 0), (200, 200), (200, -200)])
def test_bouc_wen_is_integrated_exactly_along_its_path(law):
    element, speeds = term_named("bouc_wen(x)"), np.diff(PATH) / np.diff(TIME)

    def rate(time, h):
        return element.rate(h, speeds[min(int(2000 * time), 399)], law)

    truth = solve_ivp(rate, (0, 0.2), [0.0], t_eval=TIME[:400], rtol=1e-7, atol=1e-12).y[0]
    found = element.evolve(PATH[:400], law, 0.0)
    assert found == pytest.approx(truth, abs=1e-3 * np.abs(truth).max())


def test_a_slip_is_unknown_until_it_has_slipped_and_goes_on_from_a_stored_state():
    element, at = term_named("slip(x)"), ParameterValues((2e-3,), 5e-3)
    whole = StateTrajectory(element, at, PATH, None)
    assert whole.known_from == np.argmax(PATH >= 4e-3 * (1 - 1e-3))
    later = StateTrajectory(element, at, PATH[700:], whole.at(700))
    assert later.known_from == 0
    assert np.array_equal(later.signals, whole.signals[:, 700:])
    assert StateTrajectory(element, at, PATH / 10, None).known_from == len(PATH)


def test_noise_adds_no_reversal_to_a_path_and_does_not_move_one_at_rest():
    noise = np.random.default_rng(0).normal(0, 3e-5, len(PATH))
    steps_taken = np.diff(without_jitter(PATH + noise, 3e-4))
    signs = np.sign(steps_taken[steps_taken != 0])
    assert np.count_nonzero(np.diff(signs)) == np.count_nonzero(np.diff(np.sign(np.diff(PATH))))
    assert np.ptp(without_jitter(noise, 3e-4)) == 0


@pytest.mark.parametrize("rig", TRUTHS)
def test_the_element_is_found_unasked_and_predicts_a_free_run(rig):
    truth, parameters = TRUTHS[rig]
    result = rigwatch.identify(without(recorded(rig, 8), "velocity"))
    assert values(result) == near(truth, 0.03) and result.adequate and not result.warnings
    fitted = result.terms[list(truth)[-1]].parameters
    assert fitted.keys() == parameters.keys()
    for name, (value, std) in fitted.items():
        assert abs(value - parameters[name]) < 4 * std < 0.3 * parameters[name]
    # It starts loaded, so the hidden state at the start must be found too.
    other = cut(simulate(replace(getattr(rigs, rig), noise=0.0), 2, seed=1), 1000)
    assert result.validate(other).simulation_rmse < 0.02 * other["displacement"].std()


def test_two_slips_are_told_from_one_smooth_element():
    made = simulate(replace(rigs.DAMPER, excitation=Random(0.01, 0.3, 2.0), noise=0.0), 16)
    x, slip = made["displacement"], term_named("slip(x)")
    force = 1e3 * slip.evolve(x, (5e-4,), 0.0) + 3e3 * slip.evolve(x, (4e-3,), 0.0)
    made["force"] = force + np.random.default_rng(0).normal(0, 30, len(x))
    result = rigwatch.identify(made, mass=0)
    assert values(result) == near({"slip(x)": 1e3, "slip_2(x)": 3e3})
    assert result.terms["slip_2(x)"].parameter_value == pytest.approx(4e-3, rel=0.02)
    assert np.std(result.predict(x, 0.0).force - force) < 0.01 * force.std()


def test_a_joint_in_a_chain_is_found_in_its_own_link():
    low, middle, top = rigs.CHAIN.links
    rig = Rig((low, {**middle, "slip(x)": 15.0, "travel": 1e-3}, top), noise=0.005)
    result = rigwatch.identify(simulate(rig, 4), mass=[1, 1, 0.8])
    for equation, link in zip(result.equations.values(), rig.links, strict=True):
        found = {name: term.value for name, term in equation.terms.items()}
        assert found == near({name: link[name] for name in link.keys() - {"travel"}}, 0.05)


def test_a_named_library_is_used_alone_even_after_being_written_out():
    result = rigwatch.identify(recorded("JOINT", 8), library="default")
    assert "slip(x)" not in result.probabilities()
    for settings in (RigSettings(), RigSettings(library="default")):
        assert (
            RigSettings.model_validate_json(settings.model_dump_json()).families
            == settings.families
        )
    assert "hysteresis" in RigSettings().families


def test_friction_is_read_while_the_mass_slides():
    result = rigwatch.identify(recorded("SLIDE", 8), mass=1)
    assert values(result) == near(LINEAR | {"sgn(v)": 30.0}) and not result.warnings
    speed = np.abs(recorded("SLIDE", 8)["velocity"])
    assert result.equations["0-1"].stuck == pytest.approx(
        np.mean(speed < 0.05 * speed.std()), abs=0.06
    )


def test_rest_at_the_start_and_the_end_changes_nothing():
    rig = replace(rigs.COMPONENT, level=steps({0: 0, 6: 1, 12: 0}))
    made = simulate(rig, 20)
    made["force"][made["time"] < 6] += 120  # At rest, friction holds whatever it was left with.
    result = rigwatch.identify(made, mass=0)
    assert values(result) == near({"v": 800, "x": 5e4, "sgn(v)": 150}, 0.05)


def test_light_damping_is_kept():
    rig = replace(rigs.FREE_DECAY.with_terms({"v": 0.04, "x^3": 0}), noise=0.002)
    damping = rigwatch.identify(simulate(rig, 8), mass=1).terms["v"]
    assert abs(damping.value - 0.04) < 3 * damping.std < 0.02


def test_a_true_delay_is_named_beside_hysteresis_and_its_correction_ends_the_advice():
    made = dict(recorded("JOINT", 4))
    made["force"] = np.roll(made["force"], 4)
    (advice, *_) = rigwatch.identify(made).warnings
    assert "force lags the motion" in advice
    delay = float(advice.split()[-2])
    assert delay == pytest.approx(4 / 2048, rel=0.15)
    corrected = rigwatch.identify(made, channels={"force": {"delay": delay}})
    assert corrected.adequate and "delay" not in str(corrected)


def test_from_and_to_choose_a_part_of_a_file(tmp_path):
    stiff, soft = recorded("LINEAR"), simulate(rigs.LINEAR.with_terms({"x": 5e3}), 4)
    both = {name: np.r_[stiff[name], soft[name]] for name in stiff}
    path = saved(tmp_path / "two.csv", both | {"time": 100 + np.arange(8 * 2048) / 2048})
    for flags, stiffness in ((["--to", "4"], 1e4), (["--from", "4.5", "--to", "60"], 5e3)):
        (line,) = printed("identify", path, *flags)
        assert line["equations"]["0-1"]["terms"]["x"]["value"] == pytest.approx(stiffness, rel=0.01)
    assert printed("replay", path, "--from", "4", "--window", "2")[0]["time"] == 106
    for flags, words in (
        (["--from", "9"], "it lasts 8 s"),
        (["--from", "3", "--to", "2"], "must be later"),
        (["--from", "-1"], "--from: "),
    ):
        refused = attempt("identify", path, *flags)
        assert refused.exit_code == 2 and words in refused.stderr


@pytest.mark.parametrize(
    ("record", "mass", "force"),
    [
        ("friction-damper/sine_0.5Hz_tension35lb.csv", 0, 9.4e3),
        ("mr-damper/light.npz", 0, 57.4),
        ("friction-frame/350g.npz", 3.0799, 1.01),
    ],
)
def test_measured_friction_is_found_and_no_delay_is_blamed(shared_data, record, mass, force):
    result = rigwatch.identify(shared_data / record, mass=mass)
    sliding = (
        term_named(name).sliding_force(term.value, [value for value, _ in term.parameters.values()])
        for name, term in result.terms.items()
        if name != "a"
    )
    assert sum(filter(None, sliding)) == pytest.approx(force, rel=0.1)
    assert result.equations["0-1"].nmse < 2 and "delay" not in str(result)


def test_a_velocity_in_the_wrong_scale_is_named_though_it_also_lags(shared_data):
    result = rigwatch.identify(shared_data / "friction-damper/step_bad_velocity.npz", mass=0)
    assert "scale velocity by 125" in result.reason


def test_init_proposes_a_baseline_that_the_recording_can_give(shared_data, tmp_path):
    record, config = shared_data / "friction-damper/second_1Hz_tension30lb.npz", tmp_path / "a.toml"
    assert attempt("init", record, "--mass", "0", "--out", config).exit_code == 0
    events = printed("replay", record, "--config", config)
    assert [each["action"] for each in events if each["event"] == "baseline"] == ["learnt"]


def test_a_power_law_is_found_unasked_where_a_signed_square_nearly_fits():
    result = rigwatch.identify(simulate(rigs.WIRE_ROPE, 4, seed=2), mass=2.2)
    assert result.terms.keys() == {"a", "v", "x", "sgn(x)*|x|^p"}


@pytest.mark.parametrize("seed", [8, 24, 31, 54])
def test_noise_at_a_stiffening_rig_s_peaks_passes_for_no_stop_and_no_other_exponent(seed):
    result = rigwatch.identify(simulate(replace(rigs.DUFFING, noise=0.05), 4, seed=seed))
    assert values(result) == near(DUFFING, 0.1)


@pytest.mark.parametrize("seed", range(3))
def test_a_real_stop_on_a_stiffening_rig_is_found_in_noise(seed):
    rig = replace(rigs.DUFFING.with_terms({"gap(x)": 4e5, "gap": 0.007}), noise=0.02)
    result = rigwatch.identify(simulate(rig, 4, seed=seed))
    assert values(result) == near(DUFFING | {"gap(x)": 4e5}, 0.15)


def test_a_joint_that_slips_only_at_the_end_of_a_record_is_found():
    rig = replace(rigs.JOINT, rate=1024.0, level=steps({0: 0.05, 2.6: 1}))
    assert values(rigwatch.identify(simulate(rig, 3))) == near(TRUTHS["JOINT"][0], 0.05)


def test_a_simple_rig_pays_for_no_full_fit_of_an_element(monkeypatch):
    monkeypatch.setattr(ElementSearch, "_fitted", lambda *_: pytest.fail("an element was fitted"))
    assert values(rigwatch.identify(recorded("LINEAR"))) == near(LINEAR)


def test_noise_on_a_damper_s_displacement_neither_loads_it_at_rest_nor_bends_its_law():
    noise, pause = {"displacement": 0.03, "force": 0.01}, steps({0: 1, 6: 0, 9: 1})
    made = simulate(replace(rigs.DAMPER, noise=noise, level=pause), 14)
    law = rigwatch.identify(made, mass=0, terms="v,bouc_wen(x)").terms["bouc_wen(x)"]
    assert law.value == pytest.approx(1.6e6, rel=0.03)
    assert [value for value, _ in law.parameters.values()] == pytest.approx([400, 0], abs=60)


def test_a_motion_in_heavy_noise_is_not_all_rest():
    made = simulate(replace(rigs.DAMPER, noise={"displacement": 0.1, "force": 0.01}), 6)
    law = rigwatch.identify(made, mass=0, terms="v,bouc_wen(x)").terms["bouc_wen(x)"]
    assert law.value / sum(v for v, _ in law.parameters.values()) == pytest.approx(4e3, rel=0.06)


def test_a_slip_that_is_really_coulomb_friction_keeps_a_travel():
    made = simulate(rigs.COMPONENT, 2, seed=2)
    slip = rigwatch.identify(made, mass=0, terms="v,x,slip(x)").terms["slip(x)"]
    assert slip.value == pytest.approx(150, rel=0.05) and 0 < slip.parameter_value < 1e-4


def test_the_state_of_an_element_that_hardens_is_known_only_once_its_start_is_forgotten():
    element, law = term_named("bouc_wen(x)"), (300.0, -350.0)
    followed = StateTrajectory(element, ParameterValues(law, 5e-3), PATH, None)
    loaded = element.evolve(PATH, law, -5e-3)
    error = (followed.signals[0] - loaded)[followed.known_from :]
    assert len(error) > len(PATH) / 3 and np.abs(error).max() < 0.01 * np.ptp(loaded)


def test_a_slide_is_exact_from_a_noisy_displacement_alone():
    made = without(simulate(replace(rigs.SLIDE, rate=1024.0, noise=0.02), 8), "velocity")
    result = rigwatch.identify(made, mass=1)
    assert values(result) == near(LINEAR | {"sgn(v)": 30.0}, 0.05)
    assert result.equations["0-1"].stuck == pytest.approx(0.6, abs=0.1)


def test_a_pause_of_the_drive_is_left_out_and_is_no_sticking():
    rig = rigs.COULOMB.with_terms({"sgn(v)": 10})
    made = simulate(replace(rig, rate=1024.0, level=steps({0: 1, 3: 0, 7: 1})), 10)
    result = rigwatch.identify(made, mass=1)
    assert values(result) == near(LINEAR | {"sgn(v)": 10.0})
    assert result.equations["0-1"].stuck is None
