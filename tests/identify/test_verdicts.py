"""What is found on rigs of each kind, and when the answer is "cannot tell" or "does not fit"."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.integrate import solve_ivp

import rigwatch
from rigwatch_sim import Change, UnseenForce, rigs, simulate
from tests.identify.common import DUFFING, LINEAR, cut, near, recorded, values, without


def test_a_pendulum_needs_the_trig_library():
    time = np.arange(4000) / 200
    swing = solve_ivp(
        lambda _, y: [y[1], -0.2 * y[1] - 9.81 * np.sin(y[0])],
        (0, 20),
        [2.5, 0],
        t_eval=time,
        rtol=1e-8,
    )
    recording = {"time": time, "displacement": np.random.default_rng(0).normal(swing.y[0], 0.003)}
    result = rigwatch.identify(recording, library="default,trig")
    assert values(result) == near({"a": 1, "v": 0.2, "sin(x)": 9.81}, 0.01)
    assert result.validate(recording).simulation_nmse < 0.5
    assert "sin(x)" not in rigwatch.identify(recording).terms


def test_the_trig_library_does_not_pass_sin_x_off_for_a_small_x():
    assert values(rigwatch.identify(recorded("DUFFING"), library="default,trig")) == near(DUFFING)


@pytest.mark.parametrize("scale", [0.1, 1, 3, 20])
@pytest.mark.parametrize("seed", range(3))
def test_a_rig_is_watched_as_closely_where_sin_x_is_nearly_x(scale, seed):
    recording = simulate(rigs.DUFFING, 28, [Change("x", factor=0.9, at=19)], seed=seed)
    recording |= {name: scale * recording[name] for name in ("displacement", "velocity")}
    events = rigwatch.replay(recording, baseline=14, library="default,trig")
    (baseline,) = [each for each in events if isinstance(each, rigwatch.BaselineEvent)]
    assert baseline.time == 14 and baseline.equations["0-1"].terms.keys() == DUFFING.keys()
    assert {each.term for each in events if isinstance(each, rigwatch.AlertEvent)} == {"x"}


@pytest.mark.parametrize("dropped", ["", "velocity"])
@pytest.mark.parametrize("mass", [None, 2.5])
def test_a_free_decay_is_per_unit_mass_unless_the_mass_is_given(mass, dropped):
    result = rigwatch.identify(without(recorded("FREE_DECAY", 2), dropped), mass=mass)
    truth = DUFFING | {"v": 2.0}
    assert values(result) == near({name: (mass or 1) * value for name, value in truth.items()})
    assert result.terms["a"].std == 0


def test_one_steady_tone_cannot_tell_and_the_remedy_that_it_names_works():
    steady = cut(simulate(rigs.LINEAR.under("sine"), 6), 4096)
    result = rigwatch.identify(steady)
    assert not result.identifiable and not result.adequate and not result.equations
    assert "mass (a) from stiffness (x)" in result.reason
    assert result.reason.endswith("give the mass and the terms")
    assert values(rigwatch.identify(steady, mass=1, terms="a,v,x")) == near(LINEAR)
    with pytest.raises(rigwatch.InputError, match="cannot tell"):
        result.predict(0.0, 0.0)


def test_motion_in_one_direction_cannot_tell_friction_from_an_offset():
    recording = recorded("EMPS", 7)
    reason = rigwatch.identify(cut(recording, 100, 3000)).reason
    assert "force offset (1) from Coulomb friction (sgn(v))" in reason and "both ways" in reason
    assert {"a", "v", "sgn(v)", "1"} <= rigwatch.identify(recording).terms.keys()


def test_a_mass_that_sticks_is_no_finding_without_its_displacement():
    sticking = replace(rigs.LINEAR.with_terms({"sgn(v)": 60.0}), substeps=16)
    recording = simulate(sticking, 4)
    assert values(rigwatch.identify(recording)) == near(LINEAR | {"sgn(v)": 60.0}, 0.1)
    del recording["displacement"]
    assert "sticks" in rigwatch.identify(recording).reason


def test_an_imposed_motion_shows_no_mass_until_it_is_given_as_zero():
    recording = recorded("COMPONENT", 8)
    assert "if the motion is imposed" in rigwatch.identify(recording).reason
    truth = {"v": 800, "x": 5e4, "sgn(v)": 150}
    assert values(rigwatch.identify(recording, mass=0)) == near(truth)


@pytest.mark.parametrize(
    ("rig", "faults", "library"),
    [
        (replace(rigs.BOUC_WEN, sensors=rigs.LINEAR.sensors), [], "default"),
        (rigs.LINEAR, [UnseenForce(rms=20)], None),
    ],
    ids=["hidden hysteresis", "an unmeasured force"],
)
def test_what_no_candidate_explains_is_not_adequate(rig, faults, library):
    result = rigwatch.identify(simulate(rig, 4, faults), library=library)
    assert result.identifiable and not result.adequate
    assert "does not fit" in result.warnings[-1]


@pytest.mark.parametrize("mass", [0.5, 1.5, 1e3, 1e6])
def test_a_given_mass_that_is_wrong_or_in_another_unit_is_named(mass):
    result = rigwatch.identify(recorded("LINEAR"), mass=mass)
    assert not result.adequate and "the data suggest 1: check it" in result.warnings[-1]


def test_heavy_noise_is_not_misfit():
    result = rigwatch.identify(simulate(replace(rigs.DUFFING, noise=0.05), 4))
    assert result.equations["0-1"].nmse > 1
    assert result.adequate and values(result) == near(DUFFING, 0.1)


@pytest.mark.parametrize(
    ("rig", "seconds", "settings"),
    [
        (replace(rigs.DUFFING, noise=0.05, noise_cutoff=400.0), 4, {}),
        (replace(rigs.DRAG, noise_cutoff=80.0), 4, {}),
        (replace(rigs.DRAG, noise=0.001, noise_cutoff=150.0), 4, {}),
        (rigs.WIRE_ROPE, 2, {"mass": 2.2, "library": "default,power"}),
        (rigs.DUFFING, 4, {"library": "default,power"}),
    ],
    ids=[
        "loud noise",
        "narrow noise",
        "faint noise",
        "two accelerometers",
        "no power law",
    ],
)
@pytest.mark.parametrize("seed", [0, 1])
def test_neither_filtered_noise_nor_a_spare_library_changes_the_terms(rig, seconds, settings, seed):
    result = rigwatch.identify(simulate(rig, seconds, seed=seed), **settings)
    assert result.adequate and result.terms.keys() == rig.links[0].keys() - {"exponent"}


@pytest.mark.parametrize("seed", [0, 7, 8])
def test_the_drift_of_an_integrated_accelerometer_adds_no_even_term(seed):
    terms = {"x^3": 1e8, "|x|": -500}
    rig = replace(rigs.ACCELEROMETER.with_terms(terms), noise=0.002)
    assert values(rigwatch.identify(simulate(rig, 16, seed=seed))) == near(LINEAR | terms, 0.3)


def test_many_odd_terms_are_called_a_curve_fit():
    result = rigwatch.identify(
        simulate(rigs.END_STOP.with_terms({"gap(x)": 2e4}), 4, seed=3), library="default"
    )
    assert not result.adequate and "only trace a curve" in result.warnings[-1]


def test_a_measured_hysteretic_force_has_its_own_law_which_runs_freely():
    result = rigwatch.identify(recorded("BOUC_WEN"))
    assert values(result) == near(LINEAR | {"z": 1}, 0.03)
    assert values(result.equations["z"]) == near({"v": 6800, "|v|*z*|z|": -1.5, "v*z^2": 1.5}, 0.03)
    assert result.validate(recorded("BOUC_WEN", 1, seed=1)).simulation_nmse < 0.1


def test_the_published_method_finds_the_equation_where_noise_is_slight():
    recording = simulate(replace(rigs.DUFFING, rate=32768.0, noise=1e-5, substeps=1), 0.5)
    found = values(rigwatch.identify(recording, method="paper"))
    assert {name: found[name] for name in DUFFING} == near(DUFFING, 0.03)
    with pytest.raises(rigwatch.InputError, match="method paper takes one mass, its displacement"):
        rigwatch.identify(recorded("ACCELEROMETER"), method="paper")
