"""Faults, noise and streaming."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import signal

from rigwatch.core.settings import RigSettings
from rigwatch_sim import (
    SCENARIOS,
    Change,
    LostSamples,
    Random,
    SensorFault,
    Simulation,
    SimulationError,
    Switched,
    UnseenForce,
    rigs,
    simulate,
    wander,
)
from rigwatch_sim.notation import parse_fault

WARM = replace(SCENARIOS["temperature"].rig, level=wander(1, 0.5, 3), noise_cutoff=400.0)
MANY = [
    Change("x", 0.9, at=0.3, ramp=0.4, until=1.5),
    UnseenForce(10, at=0.5),
    SensorFault("force", "spiking", at=0.4),
    SensorFault("velocity", "noisy", at=0.6, ramp=0.5),
    SensorFault("displacement", "stuck", at=1.0, until=1.3),
    LostSamples(0.01, 0.4, at=0.7),
]


def joined(blocks):
    return {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}


@pytest.mark.parametrize(
    ("rig", "faults"), [(WARM, MANY), (rigs.EMPS, MANY[1:3]), (rigs.CHAIN, MANY[:2])]
)
def test_block_size_changes_no_sample(rig, faults):
    simulation = Simulation(rig, faults, seed=3)
    sizes = [1, 2, 1, 7, *np.random.default_rng(0).integers(1, 300, 28)]
    pieces = joined([simulation.read(size) for size in sizes])
    assert len(pieces["time"]) == sum(sizes)
    np.testing.assert_equal(pieces, Simulation(rig, faults, seed=3).read(sum(sizes)))


def test_another_seed_gives_other_samples():
    one, other = (simulate(rigs.LINEAR, 8, seed=seed)["force"] for seed in (1, 2))
    assert abs(np.corrcoef(one, other)[0, 1]) < 0.15


def test_an_injected_fault_is_the_same_as_a_scheduled_one():
    simulation = Simulation(WARM)
    blocks = list(simulation.stream(1, block=0.3))
    for fault in MANY:
        simulation.inject(fault)
    blocks += simulation.stream(2, block=0.7)
    np.testing.assert_equal(joined(blocks), simulate(WARM, 3, [f.later(1) for f in MANY]))


def test_a_repaired_rig_returns_to_its_healthy_motion():
    simulation = Simulation(rigs.LINEAR, MANY[:3])
    simulation.read(2048)
    simulation.repair()
    last = simulation.read(3 * 2048)["velocity"][-100:]
    assert last == pytest.approx(simulate(rigs.LINEAR, 4)["velocity"][-100:], abs=1e-9)


def test_the_truth_follows_ramps_repairs_and_temperature():
    faults = [Change("x", 0.9, at=10, ramp=10, until=30, link=2), Change("1", add=3, at=15)]
    simulation = Simulation(rigs.CHAIN, faults)
    stiffness = [simulation.equations(t)["1-2"]["x"] for t in (9, 15, 25, 30)]
    assert stiffness == pytest.approx([2e4, 1.9e4, 1.8e4, 2e4])
    assert simulation.equations(25)["0-1"] == {"a": 1, "v": 30, "x": 3e4, "1": 3}
    hot = Simulation(replace(WARM, temperature=lambda time: 20 + time))
    assert hot.equations(10)["0-1"]["x"] == pytest.approx(9800)


def test_the_motion_follows_the_ramp_the_temperature_and_the_unseen_force():
    rig = replace(WARM, noise=0.0, sensors=(*WARM.sensors, "acceleration"))
    found = simulate(rig, 12, [Change("x", 0.5, ramp=2), UnseenForce(20, at=4)])
    k = 1e4 * (1 - 0.002 * (found["temperature"] - 20)) * np.interp(found["time"], [0, 2], [1, 0.5])
    unseen = (
        found["acceleration"] + 20 * found["velocity"] + k * found["displacement"] - found["force"]
    )
    assert np.abs(unseen[found["time"] < 4]).max() < 1e-9
    assert unseen[found["time"] >= 4].std() == pytest.approx(20, rel=0.05)


def test_noise_has_its_size_and_its_cutoff():
    noisy = simulate(rigs.WIRE_ROPE, 8)["acceleration"]
    clean = simulate(replace(rigs.WIRE_ROPE, noise=0.0), 8)["acceleration"]
    hz, power = signal.welch(noisy - clean, 4096)
    assert (noisy - clean).std() == pytest.approx(0.01 * clean.std(), rel=0.04)
    assert power[hz > 550].sum() < 0.002 * power.sum()


@pytest.mark.parametrize(
    ("kind", "measure", "expected"),
    [
        ("stuck", lambda read, true: np.abs(read - true[0]).max(), 0),
        ("clipped", lambda read, true: np.ptp(read), 2),
        ("spiking", lambda read, true: np.abs(read - true).max(), 20),
        ("spiking", lambda read, true: np.count_nonzero(read - true), 200),
        ("zero", lambda read, true: np.mean(read - true), 0.5),
        ("gain", lambda read, true: np.ptp(read - 1.1 * true), 0),
        ("noisy", lambda read, true: np.std(read - true), 0.2),
    ],
)
def test_a_sensor_fault_touches_only_its_channel_and_its_time(kind, measure, expected):
    true = simulate(rigs.LINEAR, 22)
    read = simulate(rigs.LINEAR, 22, [SensorFault("force", kind, at=1, until=21)])
    during = (true["time"] >= 1) & (true["time"] < 21)
    found = measure(read["force"][during] / 70, true["force"][during] / 70)
    assert found == pytest.approx(expected, rel=0.15, abs=1e-12)
    read["force"][during] = true["force"][during]
    np.testing.assert_equal(read, true)


def test_a_drive_changes_its_band_and_keeps_its_level():
    drive = Switched(Random(), Random(low=30.0), at=10)
    force = simulate(replace(rigs.LINEAR, excitation=drive), 21)["force"]
    hz, (before, after) = signal.welch(
        np.stack([force[: 10 * 2048], force[11 * 2048 :]]), 2048, nperseg=2048
    )
    assert after.sum() == pytest.approx(before.sum(), rel=0.25)
    assert after[hz < 10].sum() < 0.02 * before[hz < 10].sum()


def test_each_scenario_s_settings_are_valid_and_its_faults_fit_its_rig():
    for scenario in SCENARIOS.values():
        settings = RigSettings(**scenario.settings)
        assert Simulation(scenario.rig, scenario.faults).time == 0
        for fault in scenario.faults:
            assert settings.baseline + settings.window < fault.at < scenario.seconds - fault.ramp


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("x=-5%,at=100,ramp=30", Change("x", 0.95, at=100, ramp=30)),
        ("sgn(v) = +3, AT=1e1, until=20, link=2", Change("sgn(v)", add=3, link=2, at=10, until=20)),
        ("force_1.gain=1.2", SensorFault("force_1", "gain", 1.2)),
        ("velocity.stuck,at=5", SensorFault("velocity", "stuck", at=5)),
        ("force.spiking,every=5", SensorFault("force", "spiking", every=5)),
        ("unseen=20,high=90", UnseenForce(20, high=90)),
        ("lost=0.2,every=5", LostSamples(0.2, 5)),
        ("lost,at=3,until=4", LostSamples(at=3, until=4)),
    ],
)
def test_faults_can_be_typed(text, fault):
    assert parse_fault(text) == fault


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x=9000", "a sign"),
        ("x=-2,5%", "decimal point"),
        ("k=-5%", "unknown term 'k'"),
        ("x=-5%,when=3", "unknown option 'when'"),
        ("x=-5%,at=3,at=4", "twice"),
        ("x=-5%,at=9,until=3", "ends after it starts"),
        ("x=+nan", "finite"),
        ("x=-5%,link=1.5", "unknown link"),
        ("x^3=+5%", "no x\\^3 to scale"),
        ("force.stuck,every=5", "unknown option 'every'"),
        ("force.spiking,every=0", "above 0"),
        ("force.broken", "unknown sensor fault"),
        ("acceleration.stuck", "unknown channel"),
        ("lost=2,every=0", "seconds <= every"),
        ("lost=2", "every=5"),
        ("unseen=1,low=0", "band"),
    ],
)
def test_a_wrong_fault_names_its_cause(text, cause):
    with pytest.raises(SimulationError, match=cause):
        Simulation(rigs.LINEAR, [parse_fault(text)])
