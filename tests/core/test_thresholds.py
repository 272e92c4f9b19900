"""Cases that each need one threshold, where no other test does. See benchmarks/thresholds.txt."""

from dataclasses import replace

import numpy as np
import pytest

import rigwatch
from rigwatch.core.analyses.equation.selection import wiring
from rigwatch.core.analysis import GAPS
from rigwatch.core.stream.runs import ContiguousRun
from rigwatch.core.stream.spikes import remove_spikes
from rigwatch.core.tracking.slow_drift import drifts
from rigwatch.core.tracking.symptoms import HealthyChannelLevels, symptoms_in
from rigwatch_sim import LostSamples, Random, UnseenForce, rigs, simulate, wander
from tests.core.cases import LINEAR, WARM, at_level, times
from tests.core.watching import alerts, altered, label, statuses, stream, watch, whole, windows

SPRING = replace(LINEAR, rate=512.0)
NOISY = replace(SPRING, noise=0.1)
HYSTERETIC = replace(rigs.BOUC_WEN, sensors=("displacement", "force"))


def test_noise_has_no_spikes_until_one_is_added():
    samples = np.random.default_rng(0).normal(size=(1, 100_000))
    samples[0, 500] += 100
    assert remove_spikes(samples, 0).tolist() == [1]


def test_an_impact_that_rings_is_no_spike():
    samples, after = 1e-3 * np.random.default_rng(0).normal(size=(2, 4000)), np.arange(200)
    samples[0, 1000:1200] += np.exp(-after / 20) * np.cos(after * 1.2)
    samples[1, 1000] += 1
    assert remove_spikes(samples, 0).tolist() == [0, 1]


@pytest.mark.parametrize(("length", "expected"), [(8, {}), (200, {"force": "stuck"})])
def test_a_few_equal_samples_are_no_stuck_channel(length, expected):
    runs = [ContiguousRun(0, np.ones((1, length)))]
    assert symptoms_in({"force": HealthyChannelLevels(1.0, 0.01)}, runs) == expected


def test_healthy_scores_start_no_pool_and_a_shift_does():
    scores = np.random.default_rng(0).normal(size=(32, 40))
    assert not drifts(scores) and drifts(scores + 2.5 * np.eye(40)[7])


def test_a_window_that_has_lost_most_of_its_samples_gives_no_verdict():
    events = watch(stream(LINEAR, 45, [LostSamples(0.7, 1, at=30)]))
    assert statuses(events, 20, 30) == {"healthy"}
    assert {each.reason for each in windows(events, 35)} == {GAPS}


def test_the_slope_against_temperature_may_flatten_beyond_the_range_that_was_seen():
    def celsius(time):
        return wander(20, 8, 40)(time) + np.clip(time - 70, 0, 30)

    rig = replace(WARM, rate=512.0, thermal=-0.004, temperature=celsius)
    record = whole(stream(rig, 120))
    true = record.channels["temperature"]
    read = np.maximum(true, 28 + 1.2 * (true - 28))
    events = watch([altered(record, temperature=read)], baseline=60)
    assert not alerts(events) and statuses(events, 60, 75) == {"healthy"}
    assert all(each.equations for each in windows(events, 75)) and windows(events, 119)


def test_a_mass_within_its_error_bar_of_zero_is_no_finding():
    result = rigwatch.identify(simulate(rigs.COMPONENT, 8))
    assert "shows no inertia" in result.reason


def test_a_free_run_that_grows_without_overflowing_has_diverged():
    fluttering = rigwatch.identify(simulate(LINEAR.with_terms({"v": -1.0}), 2), mass=1, terms="v,x")
    assert -3 < fluttering.terms["v"].value < 0
    assert fluttering.validate(simulate(replace(LINEAR, excitation=Random(20)), 40)).diverged


def test_a_mismatch_that_eases_to_just_under_its_threshold_is_held():
    faults = UnseenForce(40, at=30, until=45), UnseenForce(4, at=45)
    events = watch(stream(replace(SPRING, noise=0.03), 70, faults))
    assert list(map(label, alerts(events))) == ["mismatch"] and not alerts(events, "resolved")


def test_a_long_harmless_drift_does_not_dilute_a_later_change():
    faults = times("v", 1.03), times("v", 1.04, at=300)
    (alert,) = alerts(watch(stream(NOISY, 420, faults, seed=1)))
    assert label(alert) == "drift v" and alert.time > 300


def test_a_small_change_adds_up_while_the_temperature_hovers_at_the_edge_of_its_range():
    def celsius(time):
        return 20 + (time > 25) * (0.1 + 0.1 * np.sin(0.7 * time))

    rig = replace(NOISY, sensors=WARM.sensors, temperature=celsius)
    assert list(map(label, alerts(watch(stream(rig, 130, [times("v", 1.08)]))))) == ["drift v"]


def test_a_force_of_the_wrong_sign_is_named_on_a_rig_with_no_damping():
    recording = simulate(LINEAR.with_terms({"v": 0.0}), 2)
    result = rigwatch.identify(
        recording | {"force": -recording["force"]}, mass=1, library="default"
    )
    assert result.reason.startswith("force has the wrong sign")


@pytest.mark.parametrize(
    ("rig", "seconds"),
    [(replace(HYSTERETIC, rate=512.0, substeps=32), 64), (HYSTERETIC.under("sweep"), 1)],
    ids=["long", "short"],
)
def test_hysteresis_is_not_taken_for_a_delay(rig, seconds, monkeypatch):
    """Nor does the little that a shift gains cost a second search among all the families."""
    monkeypatch.setattr(wiring, "_best_fit", lambda *_: pytest.fail("a delay was suspected"))
    result = rigwatch.identify(simulate(rig, seconds), library="default")
    assert result.equations and "delay" not in str(result)


def test_misfit_that_repeats_in_every_window_moves_no_coefficient_when_the_drive_changes():
    rig = at_level(rigs.END_STOP.under("sine"), 1.1)
    events = watch(stream(rig, 45), mass=1, terms="v,x")
    assert not alerts(events) and statuses(events, 36) == {"healthy"}
