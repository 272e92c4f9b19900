"""Only `rebaseline` accepts a change: no rate, edit, restart or removal does."""

import os
import random
from dataclasses import replace
from itertools import cycle

import pytest

from rigwatch.core.events import BaselineEvent
from rigwatch.core.samples import Block
from rigwatch_sim import Change, SensorFault, UnseenForce, rigs
from tests.core.watching import alerts, altered, as_json, label, statuses
from tests.daemon.piped import SLOW, START, Piped, shifted, simulated

DRIFT, REPAIRED = ("firing", "coefficient_drift"), ("resolved", "coefficient_drift")
EDITS = [
    {"window": 6},
    {"window": 2, "hop": 0.5},
    {"library": "default,gap", "terms": None, "limits": [{"term": "gap(x)", "above": 1e4}]},
    {"mass": 1},
    {"keep": "1"},
    {"terms": "a,v,x", "limits": None},
    {"channels": {"force": {"scale": 0.001}}},
    {"channels": {"displacement": {"offset": 0.01}, "force": {"delay": 0.0001}}},
]


def baselines(rig):
    found = [each for each in rig.events if isinstance(each, BaselineEvent)]
    return [(each.action, each.equations["0-1"].terms["x"].value) for each in found]


@pytest.fixture(scope="module")
def damaged():
    return simulated(125, [Change("x", 0.9, at=22, until=80)])


# The damage has not shown yet at 21 s, and its alert fires at 32 s.
@pytest.mark.parametrize(("edit", "at"), list(zip(EDITS, cycle([21, 32]))), ids=str)
def test_an_edit_waits_until_the_rig_is_repaired(damaged, edit, at):
    rig = Piped().send(damaged[:at]).restart(**edit).send(damaged[at:50])
    rig.restart().send(damaged[50:80])
    assert rig.life == [DRIFT] and len(baselines(rig)) == 1 and rig.state == "changed"
    assert next(iter(edit)).replace("channels", "of force") in rig.pipeline.notice

    rig.send(damaged[80:])
    assert rig.life == [DRIFT, REPAIRED] and rig.state == "healthy" and not rig.pipeline.notice
    scale = edit.get("channels", {}).get("force", {}).get("scale", 1)
    assert baselines(rig)[1:] == [
        ("retired", pytest.approx(1e4, rel=0.005)),
        ("learnt", pytest.approx(1e4 * scale, rel=0.005)),
    ]


def test_a_healthy_rig_is_judged_all_through_an_edit_and_a_restart_changes_nothing():
    blocks = simulated(66, [Change("x", 0.9, at=55)])
    steady, restarted = (Piped().send(blocks[:20]).restart(window=5, mass=1) for _ in range(2))
    steady.send(blocks[20:])
    for block in blocks[20:]:
        restarted.send([block]).restart()
    assert as_json(restarted.events) == as_json(steady.events)
    assert statuses(steady.events, START + 16, START + 55) == {"healthy"}
    assert (
        steady.life == [DRIFT]
        and steady.pipeline.monitor.latest.equations["0-1"].terms["a"].std == 0
    )
    times = [each.time for each in steady.events]
    assert times == sorted(times)


def test_an_edit_that_is_undone_leaves_no_trace(damaged):
    rig = Piped().send(damaged[:32]).restart(window=6).send(damaged[32:40]).restart(window=None)
    assert not rig.pipeline.notice
    assert as_json(rig.send(damaged[40:60]).events) == as_json(Piped().send(damaged[:60]).events)
    assert rig.life == [DRIFT]


def test_rebaseline_accepts_the_rig_and_the_edit(damaged):
    rig = Piped().send(damaged[:32]).restart(mass=1).apply("rebaseline").send(damaged[32:60])
    assert rig.life == [DRIFT, REPAIRED] and rig.state == "healthy" and not rig.pipeline.notice
    assert baselines(rig)[-1] == ("learnt", pytest.approx(9e3, rel=0.005))
    assert rig.pipeline.monitor.baseline.equations["0-1"].terms["a"].std == 0


def test_a_rate_that_the_rig_already_had_changes_nothing(damaged):
    rig = Piped().send(damaged[:32]).restart(rate=512).send(damaged[32:60])
    assert as_json(rig.events) == as_json(Piped().send(damaged[:60]).events)
    assert rig.life == [DRIFT]


def test_a_sensor_that_is_swapped_and_rescaled_raises_nothing():
    blocks = simulated(60, [SensorFault("force", "gain", 2.0, at=22)])
    rig = Piped().send(blocks[:22]).restart(channels={"force": {"scale": 0.5}}).send(blocks[22:])
    assert not rig.life and rig.state == "healthy"
    assert baselines(rig)[-1] == ("learnt", pytest.approx(1e4, rel=0.005))


def test_an_edit_does_not_accept_a_sensor_that_has_drifted():
    blocks = simulated(70, [SensorFault("force", "gain", 1.1, at=22)])
    rig = Piped().send(blocks[:32]).restart(window=5).send(blocks[32:])
    assert rig.life == [("firing", "sensor_fault")] and len(baselines(rig)) == 1


RATED = {
    "linear": (rigs.LINEAR, {}),
    "Duffing": (rigs.DUFFING, {}),
    "accelerometer": (rigs.ACCELEROMETER, {}),
    "end stop": (rigs.END_STOP, {"library": "default,gap"}),
    "chain": (rigs.CHAIN, {"mass": (1.0, 1.0, 0.8)}),
}


@pytest.mark.parametrize(
    ("at", "rate"), [(22, 500.0), (36, 4096.0), (50, 700.0)], ids=["before", "with", "after"]
)
@pytest.mark.parametrize("name", RATED)
def test_a_baseline_follows_a_new_rate(name, at, rate):
    (model, settings), fault = RATED[name], Change("x", 0.9, at=at, until=60)
    rig = Piped(**settings).send(simulated(36, [fault], rate=2048.0, rig=model))
    rig.send(simulated(74, [fault], 1, rate, model)[36:])
    assert rig.life == [DRIFT, REPAIRED] and len(baselines(rig)) == 1
    (alert,) = alerts(rig.events)
    assert label(alert) == "drift x" and at < alert.time - START < at + 12
    assert alert.value / alert.baseline == pytest.approx(0.9, abs=0.02)
    assert rig.state == "healthy"


def test_a_rate_at_which_harmonics_alias_gives_no_false_terms():
    rig = Piped().send(simulated(30, rate=2048.0, rig=rigs.DUFFING))
    assert rig.state == "healthy"
    rig.send(simulated(60, seed=1, rate=256.0, rig=replace(rigs.DUFFING, substeps=32))[30:])
    assert rig.life == [("firing", "not_watched")]


def test_a_few_messages_at_another_rate_forget_nothing(damaged):
    other = simulated(38, [Change("x", 0.9, at=22)], rate=1000.0)
    rig = Piped().send(damaged[:32] + other[32:]).restart().send(damaged[38:100])
    assert rig.life == [DRIFT, REPAIRED] and alerts(rig.events, "resolved")[0].time > START + 80


@pytest.mark.parametrize(
    ("fault", "rate", "why"),
    [
        (Change("x", 0.9, at=22), 64.0, "motion needs"),
        (UnseenForce(25, at=22), 1024.0, "does not fit"),
    ],
)
def test_a_baseline_that_cannot_follow_keeps_its_alert_and_says_why(fault, rate, why):
    blocks, step = simulated(90, [fault]), round(1024 / rate)
    rig = Piped().send(blocks[:40])
    (alert,) = rig.damage
    for each in simulated(70, [fault], rate=1024.0)[40:]:
        rig.send([Block(each.start, rate, {name: x[::step] for name, x in each.channels.items()})])
    (unwatched,) = rig.firing("not_watched")
    assert why in unwatched.message and "Go back to 512 Hz" in unwatched.message
    assert [each.id for each in rig.send(blocks[70:]).pipeline.monitor.firing] == [alert.id]


@pytest.mark.parametrize("at", [23, 34], ids=["before its alert", "while it fires"])
@pytest.mark.parametrize("kind", ["stuck", "dead"])
def test_rebaseline_does_not_hide_a_failed_sensor(kind, at):
    blocks, quiet = simulated(95), simulated(60, rig=replace(SLOW, noise=1e3), seed=5)
    for k in range(22, 60):
        failed = quiet[k].channels["displacement"] * (1e-5 if kind == "dead" else 0)
        blocks[k] = altered(blocks[k], displacement=failed)
    rig = Piped().send(blocks[:at]).apply("rebaseline").send(blocks[at:45])
    rig.apply("rebaseline").restart(window=5).send(blocks[45:60])
    assert rig.life == [("firing", "sensor_fault")] and rig.state == "bad_data"
    assert rig.firing("sensor_fault")[0].channel == "displacement"
    rig.send(blocks[60:])
    assert rig.life[1:] == [("resolved", "sensor_fault")] and rig.state == "healthy"
    assert baselines(rig)[-1] == ("learnt", pytest.approx(1e4, rel=0.005))


def test_rebaseline_accepts_a_channel_in_another_unit():
    blocks = simulated(60, [SensorFault("force", "gain", 0.001, at=22)])
    rig = Piped().send(blocks[:34]).apply("rebaseline").send(blocks[34:])
    assert rig.life == [("firing", "sensor_fault"), ("resolved", "sensor_fault")]
    assert rig.state == "healthy"


def test_a_removed_rig_resolves_its_alerts_and_returns_with_its_damage(damaged):
    rig = Piped().send(damaged[:32]).apply("silence", "30")
    ended = rig.pipeline.withdraw(rig.now + 5)
    assert {each.kind: each.time for each in ended} == {
        "coefficient_drift": START + 32, "no_data": rig.now + 5
    }  # fmt: skip
    assert all(each.state == "resolved" and "removed" in each.message for each in ended)
    assert not rig.restart().pipeline.withdraw(rig.now + 9)
    rig.restart().send(damaged[50:60])
    assert len(rig.damage) == 1 and len(baselines(rig)) == 1
    assert "healthy" not in statuses(rig.events, START + 32)


RATES = (256.0, 512.0, 1000.0)
DAMAGE_AT, UPSETS_END, END = 24, 100, 130


@pytest.fixture(scope="module")
def at_each_rate():
    fault, model = Change("x", 0.9, at=DAMAGE_AT), replace(SLOW, substeps=16)
    return {rate: simulated(END, [fault], rate=rate, rig=model) for rate in RATES}


@pytest.mark.parametrize("seed", range(int(os.environ.get("UPSETS", "12"))))
def test_no_mix_of_clocks_rates_restarts_and_edits_makes_a_damaged_rig_healthy(at_each_rate, seed):
    """The upsets begin before the damage, and come so thick that several can meet in one window."""
    rng, rate, offset, stopped = random.Random(seed), 512.0, 0.0, None
    rig, unseen = Piped(pace=rng.choice([0.001, 1])), 0
    for second in range(END):
        upset = rng.randrange(rng.choice([8, 30])) if 18 <= second < UPSETS_END else None
        if upset == 0:
            offset = rng.choice([0, 0, offset + rng.choice([-1, 1]) * 10 ** rng.uniform(0, 8)])
        elif upset == 1:
            rate = rng.choice(RATES)
        elif upset == 2:
            rig.restart()
        elif upset == 3:
            rig.restart(**rng.choice([*EDITS, {"rate": rate}, {"hop": 0.5}, {"baseline": 10}]))
        elif upset == 4:
            stopped = None if stopped or rng.random() < 0.5 else second
        (block,) = shifted(
            [at_each_rate[rate][second]], offset - (second - stopped if stopped else 0)
        )
        rig.send([block])
        assert second != 17 or rig.state == "healthy"
        is_shown = rig.damage or rig.firing("not_watched")
        unseen = 0 if is_shown or second < DAMAGE_AT else unseen + 1
        assert unseen <= 40, "neither the damage nor not_watched shows"
        assert REPAIRED not in rig.life
    assert (rig.damage or rig.firing("not_watched")) and rig.state != "healthy"
