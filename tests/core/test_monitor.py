"""An alert's life as timelines, and the same events however the samples arrive."""

import json
from dataclasses import replace
from types import SimpleNamespace

import msgspec
import numpy as np
import pytest

from rigwatch.core.errors import InputError, RigwatchError
from rigwatch.core.events import AlertEvent, BaselineEvent
from rigwatch.core.models import terms
from rigwatch.core.monitor import Monitor
from rigwatch.core.samples import Block
from rigwatch_sim import LostSamples, rigs, steps, wander
from tests.core.cases import FRICTION, LINEAR, WARM, plus, sensor, times
from tests.core.watching import (
    alerts,
    altered,
    as_json,
    fed,
    label,
    recut,
    settings_of,
    statuses,
    stream,
    watch,
    whole,
    windows,
)

NOISY = replace(LINEAR, noise=0.1)


def life(events):
    return [(each.state, label(each)) for each in events if isinstance(each, AlertEvent)]


def baselines(events):
    return [each for each in events if isinstance(each, BaselineEvent)]


@pytest.fixture(scope="module")
def eventful():
    """Learning, a change and its repair, and then a load cell's gain under a second change."""
    faults = times("x", 0.95, until=45), sensor("force", "gain", at=60), plus("sgn(v)", 4, at=72)
    return stream(replace(WARM, thermal=0.0), 85, faults, start=1767607200.25)


@pytest.fixture(scope="module")
def its_events(eventful):
    events = watch(eventful)
    assert len(life(events)) == 4
    return as_json(events)


@pytest.fixture
def alarmed():
    """A monitor whose stiffness alert fires, and the samples still to come."""
    monitor, blocks = Monitor("rig", settings_of()), stream(LINEAR, 80, [times("x", 0.95)])
    fed(monitor, blocks[:40])
    assert len(monitor.firing) == 1
    return monitor, blocks[40:]


@pytest.mark.parametrize(("factor", "verb"), [(1.05, "rose"), (0.95, "fell")])
def test_an_alert_says_what_changed_by_how_much_and_since_when(factor, verb):
    (alert,) = alerts(watch(stream(LINEAR, 45, [times("x", factor)])))
    assert (alert.kind, alert.term, alert.severity) == ("coefficient_drift", "x", "warning")
    assert alert.baseline == pytest.approx(1e4, rel=1e-3)
    assert 0 < alert.std < 10 and alert.value == pytest.approx(1e4 * factor, abs=25)
    assert alert.since == pytest.approx(30, abs=1) and 30 < alert.time <= 36
    assert alert.message.startswith(
        f"Stiffness {verb} {abs(alert.value / alert.baseline - 1):.1%} ("
    )


def test_an_alert_fires_once_worsens_and_resolves_once():
    events = watch(
        stream(LINEAR, 90, [times("x", 0.95, until=65), times("x", 0.8, at=45, until=65)])
    )
    told = [each for each in events if isinstance(each, AlertEvent)]
    assert [(each.state, each.severity) for each in told] == [
        ("firing", "warning"), ("updated", "critical"), ("resolved", "critical")
    ]  # fmt: skip
    assert len({each.id for each in told}) == 1 and 65 < told[-1].time < 75
    assert statuses(events, told[0].time - 1, told[-1].time - 1) == {"changed"}
    assert statuses(events, told[-1].time - 1) == {"healthy"}


@pytest.mark.parametrize(
    ("rig", "change", "settings"),
    [
        (LINEAR, times("a", 1.3), {"mass": 1}),
        (rigs.END_STOP, times("gap", 1.5), {"library": "default,gap"}),
    ],
)
def test_a_gross_change_of_a_given_mass_or_a_gap_is_critical(rig, change, settings):
    (alert,) = alerts(watch(stream(rig, 38, [change]), **settings))
    assert alert.severity == "critical"


@pytest.mark.parametrize("seed", range(5))
def test_of_two_gains_that_look_alike_the_load_cell_is_blamed_and_the_other_named(seed):
    rig = replace(LINEAR, sensors=("displacement", "force"))
    (alert,) = alerts(watch(stream(rig, 38, [sensor("force", "gain", 0.9)], seed)))
    assert alert.channel == "force" and "gain of displacement would look the same" in alert.message


@pytest.mark.parametrize(
    ("rig", "factor", "seed"), [(LINEAR, 1.1, 12), (LINEAR, 0.9, 18), (rigs.ACCELEROMETER, 1.12, 1)]
)
def test_a_slight_change_of_damping_is_not_taken_for_a_delay(rig, factor, seed):
    assert life(watch(stream(rig, 41, [times("v", factor)], seed))) == [("firing", "drift v")]


def test_a_change_that_fills_the_window_slowly_is_timed_from_its_first_sign():
    (alert,) = alerts(watch(stream(LINEAR, 40, [times("v", 1.07)])))
    assert alert.time <= 36


@pytest.mark.parametrize("seed", [0, 2])
@pytest.mark.parametrize("at", [2.6, 3])
def test_a_range_that_only_the_peaks_reach_is_blamed_once_and_never_the_structure(at, seed):
    events = watch(stream(LINEAR, 100, [sensor("displacement", "clipped", at)], seed))
    assert list(map(label, alerts(events))) == ["fault displacement"]


@pytest.mark.parametrize(
    ("rig", "at", "seed"),
    [(rigs.DUFFING, 2.4, 0), (NOISY, 2.3, 0), (NOISY, 2.3, 5)],
    ids=["one clipped peak", "too faint to refute", "too many new terms"],
)
def test_clipping_is_not_taken_for_the_structure(rig, at, seed):
    """The rig is still judged: either its sensor is blamed, or a later change is found."""
    faults = sensor("displacement", "clipped", at), times("x", 0.9, at=55)
    events = watch(stream(rig, 70, faults, seed))
    first = alerts(events)[0]
    assert label(first) == "fault displacement" or (label(first) == "drift x" and first.time > 55)
    assert set(map(label, alerts(events))) <= {"fault displacement", "drift x"}


@pytest.mark.parametrize("seed", [0, 3])
def test_a_drive_that_really_saturates_does_not_hide_a_small_change(seed):
    def start(rate, rng):
        force = LINEAR.excitation.start(rate, rng)
        return lambda time: np.clip(force(time), -175, 175)

    noise = {"displacement": 0.1, "velocity": 0.1, "force": 0.0}
    rig = replace(LINEAR, excitation=SimpleNamespace(start=start), noise=noise)
    assert life(watch(stream(rig, 60, [times("x", 0.985)], seed))) == [("firing", "drift x")]


@pytest.mark.parametrize("seed", [1, 4])
def test_a_change_of_a_given_mass_adds_up_and_so_does_its_end(seed):
    events = watch(stream(NOISY, 130, [times("a", 1.015, until=70)], seed), mass=1)
    assert life(events) == [("firing", "drift a"), ("resolved", "drift a")]
    assert alerts(events)[0].value == pytest.approx(1.015, abs=0.004)


@pytest.mark.parametrize("settings", [{}, {"mass": 1}], ids=["free mass", "given mass"])
def test_a_small_gain_of_the_load_cell_adds_up_to_a_sensor_fault(settings):
    fault = sensor("force", "gain", 1.03, until=80)
    events = watch(stream(NOISY, 130, [fault], seed=1), **settings)
    assert life(events) == [("firing", "fault force"), ("resolved", "fault force")]
    assert alerts(events)[0].value == pytest.approx(1.03, abs=0.01)


def test_the_least_change_of_a_given_mass_can_be_set():
    changes = times("a", 1.05), times("a", 1.25, at=45)
    (alert,) = alerts(watch(stream(LINEAR, 55, changes), mass=1, min_change={"a": 0.2}))
    assert alert.term == "a" and alert.value == pytest.approx(1.05 * 1.25, rel=0.01)


@pytest.mark.parametrize(
    ("rig", "change", "settings", "is_alike"),
    [
        (LINEAR.under("sine"), times("a", 1.05), {"terms": "v,x"}, True),
        (rigs.SHAKE_TABLE, times("x", 0.98), {}, True),
        (rigs.SHAKE_TABLE, times("x", 0.9), {}, False),
    ],
)
def test_a_given_mass_is_named_where_it_would_pass_for_stiffness(rig, change, settings, is_alike):
    (alert,) = alerts(watch(stream(rig, 40, [change]), mass=1, **settings))
    assert alert.term == "x" and ("A change in a would look the same" in alert.message) == is_alike


def test_a_window_of_too_few_samples_is_refused_with_the_remedy():
    events = windows(watch(stream(LINEAR, 2), window=0.09, hop=0.09))
    assert statuses(events) == {"bad_data"}
    assert events[-1].reason.endswith("at 2048 Hz set window to 0.0977 s or more")


@pytest.mark.parametrize("channel", ["displacement", "velocity"])
def test_a_gain_too_small_for_one_window_does_not_add_up_to_a_coefficient(channel):
    events = watch(stream(NOISY, 82, [sensor(channel, "gain", 1.015), times("x", 0.9, at=70)]))
    assert {each.kind for each in alerts(events) if each.time <= 70} <= {"sensor_fault"}
    assert "drift x" in map(label, alerts(events))


def test_the_slope_against_temperature_may_bend_beyond_the_range_that_was_seen():
    def celsius(time):
        return wander(20, 8, 40)(time) + np.clip(time - 70, 0, 30)

    record = whole(stream(replace(WARM, thermal=-0.004, temperature=celsius), 120))
    true = record.channels["temperature"]
    read = np.minimum(true, 28 + 0.8 * (true - 28))
    events = watch([altered(record, temperature=read)], baseline=60)
    assert not alerts(events) and statuses(events, 60, 75) == {"healthy"}
    assert all(each.equations for each in windows(events, 75)) and windows(events, 119)


def test_a_change_at_the_threshold_does_not_flap():
    events = watch(stream(LINEAR, 400, [times("x", 0.9895)]))
    assert life(events) == [("firing", "drift x")]


def test_a_change_too_small_for_one_window_adds_up():
    events = watch(stream(replace(LINEAR, noise=0.1), 250, [times("v", 1.06, at=80)]), baseline=60)
    assert baselines(events)[0].detectable["0-1"]["v"] > 0.06 * 20
    assert life(events) == [("firing", "drift v")]


def test_a_stopped_shaker_neither_raises_nor_resolves():
    rig = replace(LINEAR, level=steps({0: 1, 40: 0, 55: 1}))
    events = watch(stream(rig, 70, [times("x", 0.95)]))
    assert life(events) == [("firing", "drift x")]
    assert statuses(events, 46, 54) == {"low_excitation"} and statuses(events, 60) == {"changed"}


@pytest.mark.parametrize("kind", ["stuck", "clipped", "spiking", "gain", "noisy"])
def test_a_mended_sensor_resolves(kind):
    events = watch(stream(LINEAR, 70, [sensor("displacement", kind, until=45)]))
    assert life(events) == [("firing", "fault displacement"), ("resolved", "fault displacement")]
    assert statuses(events, 65) == {"healthy"}


@pytest.mark.parametrize("rig", [LINEAR, rigs.DUFFING, rigs.ACCELEROMETER])
@pytest.mark.parametrize("samples", [-2, 5])
def test_a_channel_that_slips_in_time_is_not_taken_for_the_structure(rig, samples):
    record = whole(stream(rig, 70))
    force, slipped = record.channels["force"], (record.time > 30) & (record.time < 50)
    events = watch([altered(record, force=np.where(slipped, np.roll(force, samples), force))])
    assert life(events) == [("firing", "fault force"), ("resolved", "fault force")]
    assert alerts(events)[0].value * rig.rate == pytest.approx(samples, abs=0.2)


def test_a_channel_that_goes_missing_is_named():
    blocks = stream(LINEAR, 60)
    for block in blocks[30:42]:
        del block.channels["velocity"]
    assert life(watch(blocks)) == [("firing", "fault velocity"), ("resolved", "fault velocity")]


def test_acknowledging_updates_once(alarmed):
    monitor, blocks = alarmed
    (seen,) = monitor.acknowledge(monitor.firing[0].id)
    assert (seen.state, seen.acknowledged, seen.time) == ("updated", True, 40)
    assert not monitor.acknowledge(seen.id) and not life(fed(monitor, blocks))
    with pytest.raises(InputError, match="no alert with the id 'other'"):
        monitor.acknowledge("other")


def test_rebaselining_accepts_the_rig_as_it_is(alarmed):
    monitor, blocks = alarmed
    events = monitor.rebaseline() + fed(monitor, blocks)
    assert life(events) == [("resolved", "drift x")]
    kept = [
        (each.action, round(each.equations["0-1"].terms["x"].value, -2))
        for each in baselines(events)
    ]
    assert kept == [("retired", 10_000), ("learnt", 9_500)]
    assert statuses(events, 65) == {"healthy"}


def test_a_stuck_channel_that_is_no_longer_sent_does_not_hold_up_learning():
    monitor, blocks = (
        Monitor("rig", settings_of()),
        stream(LINEAR, 70, [sensor("velocity", "stuck", until=40)]),
    )
    fed(monitor, blocks[:40])
    assert not life(monitor.rebaseline()) and monitor.firing
    renamed = [replace(b, channels={f"{k}_1": x for k, x in b.channels.items()}) for b in blocks]
    assert life(fed(monitor, renamed[40:])) == [("resolved", "fault velocity")]
    assert monitor.latest.status == "healthy"


def test_a_power_law_that_was_asked_for_is_not_lost_to_the_misfit_of_its_stand_in():
    events = watch(stream(rigs.WIRE_ROPE, 13), mass=2.2, library="default,power")
    assert windows(events)[-1].equations["0-1"].terms.keys() == {"a", "v", "x", "sgn(x)*|x|^p"}


def test_silence_fires_once_and_resolves_when_samples_come():
    monitor = Monitor("rig", settings_of())
    events = monitor.silence(1000.0, 30) + monitor.silence(1001.0, 31) + monitor.heard(1002.0)
    assert [(each.state, each.kind, each.since) for each in events] == [
        ("firing", "no_data", 970.0), ("resolved", "no_data", 970.0)
    ]  # fmt: skip
    assert not monitor.heard(1003.0)


def test_a_limit_fires_however_slowly_it_is_reached():
    blocks = stream(LINEAR, 110, [times("x", 0.85, ramp=40, until=90)])
    events = watch(blocks, min_change={"x": 5000}, limits=[{"term": "x", "below": 9000}])
    assert life(events) == [(each, "drift x") for each in ("firing", "updated", "resolved")]
    (alert,) = alerts(events)
    assert alert.severity == "critical" and "below its limit of 9,000" in alert.message
    assert 56 < alert.time < 68


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"limits": [{"term": "stiffness", "below": 1}]}, "limits: 'stiffness' is not among"),
        (
            {"limits": [{"term": "gap(x)", "below": 1}], "library": "default"},
            "limits: 'gap.x.' is not among",
        ),
        ({"limits": [{"term": "x", "below": 1}], "terms": "a,v"}, "'x' is not among a, v"),
        ({"limits": [{"term": "x", "below": 1, "location": "1-2"}]}, "must be one of 0-1, z"),
        ({"min_change": {"sign(v)": 1}}, "min_change: 'sign.v.' is not among"),
    ],
)
def test_a_setting_for_a_term_that_cannot_be_found_is_refused(settings, cause):
    with pytest.raises(ValueError, match=cause):
        settings_of(**settings)


def test_a_limit_can_watch_a_hysteresis_law():
    limit = {"term": "v", "location": "z", "above": 6000}
    (alert,) = alerts(watch(stream(rigs.BOUC_WEN, 12), limits=[limit]))
    assert alert.message.startswith("Initial hysteretic stiffness at z is 6,")


@pytest.mark.parametrize(
    ("factor", "settings", "fires"),
    [
        (0.993, {}, False),
        (0.993, {"sensitivity": 2}, True),
        (0.993, {"min_change": {"x": 40}}, True),
        (0.985, {}, True),
        (0.985, {"sensitivity": 0.5}, False),
        (0.985, {"min_change": {"x": 300}}, False),
    ],
)
def test_settings_move_the_least_change(factor, settings, fires):
    events = watch(stream(LINEAR, 60, [times("x", factor)]), **settings)
    assert life(events) == [("firing", "drift x")] * fires
    assert statuses(events, 50) == {"changed" if fires else "healthy"}


@pytest.mark.parametrize("term", ["a", "v", "x", "1", "sgn(v)", "x^3"])
def test_the_detectable_change_is_what_it_says(term):
    least = baselines(watch(stream(rigs.DRAG, 21)))[0].detectable["0-1"][term]
    for share, expected in ((0.5, []), (1.5, [term])):
        events = watch(stream(rigs.DRAG, 45, [plus(term, share * least)]))
        assert [each.term for each in alerts(events)] == expected


@pytest.mark.parametrize(
    ("term", "least", "settings"),
    [
        ("a", 0.01, {}),
        ("a", 0.01, {"mass": 1}),
        ("x", 100, {}),
        ("v", 0.8, {}),
        ("1", 0.02 * 70, {}),
        ("sgn(v)", 0.005 * 70 / (1 - 2 / np.pi) ** 0.5, {}),
    ],
)
def test_with_clean_sensors_the_least_changes_are_the_manuals(term, least, settings):
    rig = replace(LINEAR, noise=0.0005)
    for share, expected in ((0.7, []), (1.4, [term])):
        events = watch(stream(rig, 45, [plus(term, share * least)]), **settings)
        assert [each.term for each in alerts(events)] == expected


def test_a_change_during_learning_is_reported_and_not_averaged():
    events = watch(stream(LINEAR, 75, [times("x", 0.97)]), baseline=60)
    (learnt,) = baselines(events)
    assert "x at 0-1 changed" in learnt.warnings[0]
    assert learnt.equations["0-1"].terms["x"].value == pytest.approx(1e4, rel=1e-3)
    assert life(events) == [("firing", "drift x")]


def test_a_ramp_through_all_of_learning_is_reported():
    events = watch(stream(LINEAR, 75, [times("x", 0.94, at=0, ramp=60)]), baseline=60)
    assert life(events) == [("firing", "drift x")]


def test_a_lull_during_learning_is_no_change():
    rig = replace(FRICTION, noise=0.03, level=steps({0: 1, 40: 0.1, 62: 1}))
    (learnt,) = baselines(watch(stream(rig, 80), baseline=60))
    assert not learnt.warnings


def test_a_change_at_the_start_of_learning_starts_it_again():
    again, learnt = baselines(watch(stream(LINEAR, 65, [times("x", 0.97, at=8)]), baseline=30))
    assert "Learning begins again" in again.message
    assert learnt.equations["0-1"].terms["x"].value == pytest.approx(9700, rel=1e-3)


def test_only_usable_samples_count_towards_the_baseline():
    rig = replace(rigs.DUFFING, level=steps({0: 0, 21: 1}))
    events = watch(stream(rig, 60, [LostSamples(at=30, until=36)]))
    assert statuses(events, until=20) == {"low_excitation"}
    assert 46 <= baselines(events)[0].time <= 52 and not alerts(events)


@pytest.mark.parametrize("learnt", [False, True])
def test_noise_and_then_constants_give_no_verdict_and_leave_the_baseline(learnt):
    monitor, blocks, rng = (
        Monitor("rig", settings_of()),
        stream(LINEAR, 80),
        np.random.default_rng(0),
    )
    fed(monitor, blocks[:25] if learnt else [])
    before = monitor.baseline
    noise = {name: 0.01 * values.std() for name, values in blocks[9].channels.items()}
    idle = []
    for i, block in enumerate(blocks[25:55]):
        shapes = rng.normal(size=(3, 2048)) if i < 15 else np.ones((3, 2048))
        idle.append(altered(block, **{n: noise[n] * shapes[k] for k, n in enumerate(noise)}))
    events = fed(monitor, idle)
    assert statuses(events, 30) <= {"low_excitation", "bad_data"} and not life(events)
    assert monitor.baseline == before and (before is not None) == learnt
    events = fed(monitor, blocks[55:])
    assert not life(events) and windows(events)[-1].status == "healthy"


def test_wild_samples_are_survived_and_every_number_stays_finite():
    blocks = stream(rigs.DUFFING, 60)
    for at, value in ((5, np.inf), (30, 1e300), (38, -np.inf), (44, 1e30)):
        blocks[at].channels["displacement"][100:160] = value
    events = watch(blocks)
    json.dumps(as_json(events), allow_nan=False)
    assert not [each for each in alerts(events) if each.kind != "sensor_fault"]
    assert windows(events)[-1].status == "healthy"


def test_the_eventful_stream_is_told_in_order(eventful):
    events = watch(eventful)
    assert life(events) == [
        ("firing", "drift x"), ("resolved", "drift x"),
        ("firing", "fault force"), ("firing", "appeared sgn(v)"),
    ]  # fmt: skip
    assert [each.time for each in events] == sorted(each.time for each in events)


@pytest.mark.parametrize("sizes", [[10**6], [64], [2047, 1, 5000, 333]])
def test_block_size_changes_no_event(eventful, its_events, sizes):
    assert as_json(watch(recut(whole(eventful), sizes))) == its_events


def test_order_and_repeats_change_no_event(eventful, its_events):
    rng, (first, *blocks) = np.random.default_rng(0), recut(whole(eventful), [512])
    arrivals = sorted(blocks + blocks[::7], key=lambda each: each.start + rng.uniform(0, 3))
    assert as_json(watch([first, *arrivals])) == its_events


def test_a_restart_after_every_block_changes_no_event(eventful, its_events):
    monitor, events = Monitor("rig", settings_of()), []
    for block in recut(whole(eventful), [2900]):
        events += monitor.feed(block)
        monitor, caused = Monitor.restore("rig", settings_of(), monitor.snapshot())
        events += caused
    assert as_json(events) == its_events


@pytest.mark.parametrize("settings", [{"hop": 0.5}, {"sensitivity": 2}, {"baseline": 90}])
def test_a_baseline_outlives_settings_that_it_does_not_rest_on(alarmed, settings):
    monitor, blocks = alarmed
    restored, caused = Monitor.restore("rig", settings_of(**settings), monitor.snapshot())
    events = caused + fed(restored, blocks)
    assert not life(events) and not baselines(events) and statuses(events) == {"changed"}


@pytest.mark.parametrize("settings", [{"window": 3}, {"mass": 1}, {"keep": "1"}])
def test_a_baseline_is_retired_by_settings_that_it_rests_on(alarmed, settings):
    monitor, blocks = alarmed
    restored, caused = Monitor.restore("rig", settings_of(**settings), monitor.snapshot())
    assert f"The setting {next(iter(settings))} has changed" in baselines(caused)[0].message
    assert [each.action for each in baselines(fed(restored, blocks))] == ["learnt"]


@pytest.mark.parametrize("jump", [-1000, 1000])
def test_a_baseline_and_its_alert_outlive_a_jump_of_the_clock(alarmed, jump):
    monitor, blocks = alarmed
    events = fed(monitor, [Block(each.start + jump, each.rate, each.channels) for each in blocks])
    assert not life(events) and not baselines(events)
    assert (monitor.latest.time, monitor.latest.status) == (80 + jump, "changed")


def test_a_stored_baseline_outlives_a_new_candidate_term(alarmed, monkeypatch):
    monitor, blocks = alarmed
    stored = monitor.snapshot()
    added = terms._product("sgn(v)*|x|", "friction under load", 2)
    monkeypatch.setitem(terms.FAMILIES, "default", (added, *terms.FAMILIES["default"]))
    restored, caused = Monitor.restore("rig", settings_of(), stored)
    assert as_json(caused + fed(restored, blocks[:5])) == as_json(fed(monitor, blocks[:5]))
    restored.rebaseline()
    fed(restored, blocks[5:])
    assert added.name in restored._analysis.state.preprocessing.terms[0]
    assert restored.latest.status == "healthy"


def test_a_new_rate_starts_learning_again():
    events = watch(stream(LINEAR, 14) + stream(replace(LINEAR, rate=1000.0), 30, start=14))
    (learnt,) = baselines(events)
    assert learnt.time == 14 + 20 and statuses(events, 35) == {"healthy"}


def test_a_damaged_or_newer_snapshot_is_refused(alarmed):
    with pytest.raises(RigwatchError, match="damaged"):
        Monitor.restore("rig", settings_of(), alarmed[0].snapshot()[:5000])
    with pytest.raises(RigwatchError, match="newer rigwatch"):
        Monitor.restore("rig", settings_of(), msgspec.msgpack.encode((99, {})))
