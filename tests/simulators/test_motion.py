"""The rigs against closed forms, scipy's integrator, and their own stated equations."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import signal
from scipy.integrate import solve_ivp

from rigwatch.core.models.elements import LinkState
from rigwatch.core.models.terms import has_memory, term_named
from rigwatch_sim import (
    SCENARIOS,
    Change,
    Random,
    Rig,
    Simulation,
    SimulationError,
    Sine,
    Sweep,
    rigs,
    simulate,
    steps,
)

EVERYTHING = ("displacement", "velocity", "acceleration", "hysteretic_force", "force")


def exact(rig, **changes):
    return replace(rig, noise=0.0, **changes)


def assert_close(found, truth, share):
    assert np.abs(found - truth).max() <= share * np.abs(truth).max()


def test_free_decay_follows_the_closed_form():
    found = simulate(exact(rigs.LINEAR, excitation=None, released_from=0.01), 0.5)
    t, damped = found["time"], np.sqrt(1e4 - 10**2)
    truth = 0.01 * np.exp(-10 * t) * (np.cos(damped * t) + 10 / damped * np.sin(damped * t))
    assert_close(found["displacement"], truth, 1e-8)


def test_dry_friction_takes_the_same_amplitude_from_each_cycle():
    rig = exact(rigs.COULOMB.with_terms({"v": 0}), excitation=None, released_from=0.01)
    x = simulate(rig, 0.6)["displacement"]
    assert -np.diff(x[signal.find_peaks(x)[0]]) == pytest.approx(4 * 1.0 / 1e4, rel=0.02)


@pytest.mark.parametrize("hz", [3.0, 15.9, 100.0])
def test_steady_tones_follow_receptance_and_transmissibility(hz):
    s, tone = 2j * np.pi * hz, Sine(1.0, hz)
    link = 20 * s + 1e4
    for rig, channel, response in [
        (rigs.LINEAR, "displacement", 1 / (s * s + link)),
        (rigs.SHAKE_TABLE, "displacement", -1 / (s * s + link)),
        (rigs.TWO_ACCELEROMETERS, "acceleration", link / (s * s + link)),
    ]:
        found = simulate(exact(rig, excitation=tone), 3)
        truth = (response * np.exp(s * found["time"])).imag
        assert_close(found[channel][-2048:], truth[-2048:], 1e-5)


def test_a_chain_follows_its_matrices():
    s = 2j * np.pi * 12
    a, b, c = 3e4 + 30 * s, 2e4 + 25 * s, 1.5e4 + 20 * s
    matrix = np.diag([1, 1, 0.8]) * s * s + [[a + b, -b, 0], [-b, b + c, -c], [0, -c, c]]
    found = simulate(exact(rigs.CHAIN, excitation=Sine(1.0, 12)), 8)
    for mass, response in enumerate(np.linalg.solve(matrix, [1, 0, 0]), 1):
        truth = (response * np.exp(s * found["time"])).imag
        assert_close(found[f"displacement_{mass}"][-2048:], truth[-2048:], 1e-5)


@pytest.mark.parametrize(
    ("rig", "extra"),
    [
        (rigs.DRAG, lambda x, v, z: 2 * v * abs(v)),
        (rigs.DUFFING, lambda x, v, z: 1e9 * x**3),
        (rigs.COULOMB, lambda x, v, z: np.tanh(v / 1e-6)),
        (rigs.BOUC_WEN, lambda x, v, z: z),
        (rigs.END_STOP, lambda x, v, z: 4e4 * max(x - 0.005, 0)),
        (rigs.END_STOP.with_terms({"gap": -0.005}), lambda x, v, z: 4e4 * min(x + 0.005, 0)),
    ],
    ids=["drag", "duffing", "coulomb", "bouc-wen", "stop", "stop-behind"],
)
def test_nonlinear_rigs_agree_with_scipy(rig, extra):
    def slopes(t, state):
        x, v, z = state
        force = 100 * np.sin(2 * np.pi * 10 * t)
        growth = 6800 * v - 1.5 * abs(v) * z * abs(z) + 1.5 * v * z**2
        return v, force - 20 * v - 1e4 * x - extra(x, v, z), growth

    found = simulate(exact(rig, excitation=Sine()), 0.3)
    truth = solve_ivp(slopes, (0, 0.3), [0, 0, 0], "LSODA", found["time"], rtol=1e-9, atol=1e-12)
    assert_close(found["displacement"], truth.y[0], 2e-4)
    assert_close(found["velocity"], truth.y[1], 2e-4)


@pytest.mark.parametrize(
    ("rig", "force", "growth"),
    [
        (rigs.GEAR_TRAIN, lambda x, h: 2e4 * (x - np.clip(x, -3e-3, 3e-3)), lambda v, h: 0.0),
        (rigs.ISOLATOR, lambda x, h: 1e4 * h, lambda v, h: v - 300 * abs(v) * h - 100 * v * abs(h)),
        (rigs.JOINT, lambda x, h: 20 * h, lambda v, h: v / 2e-3 * (h * np.sign(v) < 1)),
    ],
    ids=["gear-train", "isolator", "joint"],
)
def test_rigs_with_memory_or_play_agree_with_scipy(rig, force, growth):
    def slopes(t, state):
        x, v, h = state
        return v, 100 * np.sin(2 * np.pi * 10 * t) - 20 * v - 5e3 * x - force(x, h), growth(v, h)

    found = simulate(exact(rig, excitation=Sine()), 0.3)
    truth = solve_ivp(slopes, (0, 0.3), [0, 0, 0], "RK45", found["time"], rtol=1e-9, atol=1e-12)
    assert_close(found["displacement"], truth.y[0], 2e-4)


def test_the_damper_slides_at_its_stated_force_and_the_slide_sticks():
    force = simulate(exact(rigs.DAMPER.with_terms({"v": 0})), 4)["force"]
    assert np.abs(force).max() == pytest.approx(4e3, rel=1e-3)
    speed = np.abs(simulate(exact(rigs.SLIDE), 8)["velocity"])
    assert 0.35 < np.mean(speed < 0.01 * speed.max()) < 0.65


def test_a_slip_force_with_no_travel_is_refused():
    with pytest.raises(SimulationError, match="needs its travel"):
        Simulation(rigs.LINEAR, [Change("slip(x)", add=20)])


@pytest.mark.parametrize(
    "name",
    [n for n, s in SCENARIOS.items() if len(s.rig.links) == 1 and n != "unseen-force"],
)
def test_the_reported_equation_balances_in_rigwatch_s_own_terms(name):
    scenario = SCENARIOS[name]
    changes = [replace(f, at=0.0, ramp=0.0) for f in scenario.faults if isinstance(f, Change)]
    simulation = Simulation(exact(scenario.rig, sensors=EVERYTHING, temperature=None), changes)
    found = simulation.read(2048)
    state = LinkState(found["displacement"], found["velocity"], found["hysteretic_force"])
    true, terms = simulation.parameters()["0-1"], simulation.equations()["0-1"]
    parts = [terms.pop("a", 0) * found["acceleration"]]
    for term, value in terms.items():
        term = term_named(term)
        parts.append(
            value * term.evaluate(state, tuple(true.get(p.name, 0) for p in term.parameters))
        )
    # A hidden state is followed along the samples, which miss the very tip of each reversal.
    tolerance = 2e-3 if any(map(has_memory, terms)) else 1e-12
    assert np.abs(sum(parts) - found["force"]).max() < tolerance * np.abs(parts).max()


def test_the_hysteresis_law_is_reported_under_its_own_key():
    assert Simulation(rigs.BOUC_WEN).equations() == {
        "0-1": {"a": 1, "v": 20, "x": 1e4, "z": 1},
        "z": {"v": 6800, "|v|*z*|z|": -1.5, "v*z^2": 1.5},
    }


def test_imposed_motion_ignores_the_component_s_force():
    worn = simulate(exact(rigs.COMPONENT), 2, [Change("sgn(v)", 0.5)])
    new = simulate(exact(rigs.COMPONENT), 2)
    assert np.array_equal(worn["displacement"], new["displacement"])
    assert np.abs(new["force"] - worn["force"])[10:] == pytest.approx(75)


def test_the_axis_repeats_and_resembles_the_measured_one(shared_data):
    found = simulate(exact(rigs.EMPS), 18.6)
    x = found["displacement"]
    assert_close(x[6200:12400], x[12400:], 1e-6)
    measured = np.loadtxt(shared_data / "emps" / "emps_train.csv", delimiter=",", skiprows=1)
    assert np.ptp(x) == pytest.approx(np.ptp(measured[:, 1]), rel=0.02)
    assert found["force"].std() == pytest.approx(measured[:, 2].std(), rel=0.1)


@pytest.mark.parametrize("mass", [2.2, 5.8])
def test_the_wire_rope_uses_its_range_and_stays_within_it(mass):
    x = simulate(exact(rigs.wire_rope(mass), sensors=("displacement",)), 30)["displacement"]
    assert 2.5e-5 < np.abs(x).max() < 5e-5


def test_random_force_has_its_rms_and_band():
    force = simulate(exact(rigs.LINEAR, excitation=Random(30, 10, 40)), 60)["force"]
    hz, power = signal.welch(force, 2048, nperseg=4096)
    assert force.std() == pytest.approx(30, rel=0.04)
    assert power[(hz > 5) & (hz < 50)].sum() > 0.98 * power.sum()


def test_a_sweep_turns_at_the_ends_of_its_band():
    force = simulate(exact(rigs.LINEAR, excitation=Sweep(1, 10, 60, 8)), 16)["force"]
    hz = np.diff(np.unwrap(np.angle(signal.hilbert(force)))) * 2048 / (2 * np.pi)
    assert hz[[4 * 2048, 8 * 2048]] == pytest.approx([60, 10], rel=0.01)


def test_a_stopped_shaker_leaves_only_the_sensor_s_noise():
    x = simulate(replace(rigs.LINEAR, level=steps({0: 1, 8: 0})), 14)["displacement"]
    assert x[-4096:].std() == pytest.approx(0.01 * x[: 8 * 2048].std(), rel=0.05)


def test_an_unstable_rig_is_an_error_and_not_a_run_of_nan():
    with pytest.raises(SimulationError, match=r"without bound by 1\."):
        simulate(rigs.LINEAR, 3, [Change("x^3", add=-1e9, at=1)])


def test_an_unknown_term_is_refused():
    with pytest.raises(SimulationError, match="unknown term 'k'"):
        Rig(({"a": 1, "k": 1e4},))
