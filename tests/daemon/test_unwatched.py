"""Whatever keeps a rig's messages from giving windows, it says so, with the cause."""

import numpy as np
import pytest

from rigwatch.config import RigConfig
from rigwatch.core.samples import Block
from rigwatch.core.wire import encode
from rigwatch.daemon.check.rig import RigCheck
from rigwatch_sim import Change, LostSamples, SensorFault, steps
from tests.core.watching import altered, recut, statuses, whole
from tests.daemon.piped import SLOW, START, Piped, replace, shifted, simulated

FIRED, ENDED = ("firing", "not_watched"), ("resolved", "not_watched")
BLINDING = {
    "a clock that stops": (
        lambda blocks: [Block(blocks[0].start, each.rate, each.channels) for each in blocks],
        "clock",
    ),
    "times in the wrong unit": (
        lambda blocks: [
            Block(START + 1000 * (each.start - START), each.rate, each.channels) for each in blocks
        ],
        "unit",
    ),
    "a missing key": (
        lambda blocks: [encode(each).replace(b'"t0"', b'"t1"') for each in blocks],
        "no t0",
    ),
    "no sample has a value": (
        lambda blocks: [
            Block(each.start, each.rate, {name: x * np.nan for name, x in each.channels.items()})
            for each in blocks
        ],
        "No channel has a value",
    ),
    "short bursts": (
        lambda blocks: [x for k, each in enumerate(blocks) for x in shifted([each], 4 * k)],
        "too short and too far apart",
    ),
    "a rate that cannot be used": (
        lambda blocks: [
            Block(each.start, 32.0, {name: x[::16] for name, x in each.channels.items()})
            for each in blocks
        ],
        "at 32 Hz set window",
    ),
}


@pytest.fixture(scope="module")
def healthy():
    return simulated(90)


@pytest.mark.parametrize("learnt", [0, 24])
@pytest.mark.parametrize("name", BLINDING)
def test_messages_that_give_no_window_raise_one_alert_with_the_cause(healthy, name, learnt):
    spoil, cause = BLINDING[name]
    # With no message to measure them by, refused ones can only be timed.
    rig = Piped(pace=1, silence=20).send(healthy[:learnt])
    rig.send(spoil(healthy[learnt : learnt + 12])[:9])
    assert not rig.life
    rig.restart().send(spoil(healthy[learnt : learnt + 24])[9:])
    (alert,) = rig.firing("not_watched")
    assert cause in alert.message and alert.since <= alert.time <= rig.now
    assert rig.state == "bad_data"

    rig.apply("rebaseline").restart(sensitivity=1.1).apply("silence", "30")
    assert rig.firing("not_watched") == [alert]
    rig.send(shifted(healthy[50:], 1e6))
    assert [each for each in rig.life if "not_watched" in each] == [FIRED, ENDED]
    assert rig.state == "healthy"


def test_three_windows_of_refused_messages_are_enough_however_fast_they_come(healthy):
    cut_off = [encode(each)[:-1] for each in healthy[24:]]
    rig = Piped().send([*healthy[:24], *cut_off[:11]])
    assert rig.state == "healthy"
    assert rig.send(cut_off[11:13]).life == [FIRED]


def test_a_long_window_is_not_waited_for_while_every_message_is_lost(healthy):
    rig = Piped(pace=1, window=60, baseline=60, silence=10)
    rig.send(Block(START, each.rate, each.channels) for each in healthy[:10])
    assert not rig.life
    assert rig.send(Block(START, 512.0, each.channels) for each in healthy[10:13]).life == [FIRED]


def test_losses_before_the_journal_count_too():
    rig = Piped(silence=10)
    for _ in range(12):
        rig.now += 1
        rig.apply("lost", "The broker refuses the subscription.")
    (alert,) = rig.firing("not_watched")
    assert alert.message.endswith("The broker refuses the subscription.")


@pytest.mark.parametrize(("count", "kinds"), [(1, ["no_data"]), (5, ["not_watched", "no_data"])])
def test_a_silence_after_useless_messages_gives_their_cause(count, kinds):
    rig = Piped().send([b"offline"] * count).apply("silence", "30")
    assert rig.life == [("firing", kind) for kind in kinds]
    assert all(("refused" in each.message) == (count > 1) for each in rig.events)


HARMLESS = {
    "a backlog sent again": lambda blocks: blocks[:60] + blocks,
    "every message twice": lambda blocks: [each for block in blocks for each in (block, block)],
    "garbage between": lambda blocks: [x for block in blocks for x in (block, *[b"\xff"] * 40)],
    "an outage": lambda blocks: blocks[:30] + blocks[60:],
    "a hole that is waited for": lambda blocks: blocks[:40] + blocks[41:],
    "a short backlog that comes late": lambda b: b[:30] + b[39:60] + b[30:39] + b[60:],
    "jumps of the clock": lambda b: b[:30] + shifted(b[30:50], 1e8) + shifted(b[50:], -1e4),
}


@pytest.mark.parametrize("name", HARMLESS)
@pytest.mark.parametrize(
    "settings", [{}, {"window": 1, "hop": 0.5}, {"window": 12, "hop": 6, "silence": 2}], ids=str
)
def test_a_rig_that_is_judged_raises_nothing(healthy, name, settings):
    if name.endswith("late") and settings:
        settings = settings | {"window": 12, "silence": 30}
    rig = Piped(pace=0 if "again" in name or "garbage" in name else 1, **settings)
    rig.send(HARMLESS[name](healthy))
    assert not rig.life and rig.state == "healthy"


@pytest.mark.parametrize(
    ("rig", "faults", "life", "status"),
    [
        (replace(SLOW, level=steps({0: 1, 24: 0})), [], [], "low_excitation"),
        (SLOW, [SensorFault("force", "stuck", at=24)], [("firing", "sensor_fault")], "bad_data"),
        (SLOW, [LostSamples(0.1, 3)], [], "healthy"),
    ],
)
def test_a_rig_that_says_why_it_has_no_verdict_raises_no_more(rig, faults, life, status):
    piped = Piped(pace=1, silence=5).send(simulated(70, faults, rig=rig))
    assert piped.life == life and statuses(piped.events, START + 50) == {status}


def test_a_missing_channel_is_a_sensor_fault_and_nothing_else(healthy):
    rig = Piped(pace=1).send(healthy[:24])
    rig.send(altered(each, force=each.channels["force"] * np.nan) for each in healthy[24:60])
    assert rig.life == [("firing", "sensor_fault")]


@pytest.mark.parametrize("jump", [5, 8, 3600, 3e8])
@pytest.mark.parametrize(
    ("first", "stop", "size"), [(25, 35, 100), (25, 27, 512), (6, 12, 100), (25, 30, 512)]
)
def test_a_clock_that_jumps_ahead_and_comes_back_is_followed(jump, first, stop, size):
    blocks = simulated(62, [Change("x", 0.9, at=48)])
    parts = blocks[:first], shifted(blocks[first:stop], jump), blocks[stop:]
    rig = Piped().send(each for part in parts for each in recut(whole(part), [size]))
    assert rig.life == [("firing", "coefficient_drift")]


def test_a_clock_that_comes_back_to_where_it_left_off_is_followed_in_the_end():
    blocks = simulated(90, [Change("x", 0.9, at=70)])
    rig = Piped(pace=1, silence=15)
    rig.send(blocks[:25] + shifted(blocks[25:35], 3600) + shifted(blocks[35:], -10))
    assert rig.life == [FIRED, ENDED, ("firing", "coefficient_drift")]


def test_learning_outlives_a_clock_that_keeps_being_set_back(healthy):
    rig = Piped(baseline=40)
    for k in range(9):
        rig.send(shifted(healthy[10 * k : 10 * k + 10], -1000 * k))
    assert not rig.life and rig.state == "healthy"


def test_a_clock_that_is_set_back_after_every_window_hides_no_damage():
    blocks = simulated(70, [Change("x", 0.9, at=40)])
    rig = Piped().send(blocks[:20])
    for k in range(4, 14):
        rig.send(shifted(blocks[5 * k : 5 * k + 5], -1000 * k)).restart()
        assert k >= 8 or (not rig.life and rig.state == "healthy")
    (alert,) = rig.damage
    assert alert.value / alert.baseline == pytest.approx(0.9, abs=0.01)


@pytest.mark.parametrize(("length", "period"), [(0.5, 6), (1, 10)])
def test_a_rig_that_moves_only_in_short_bursts_hides_no_damage(length, period):
    bursts = {t + lag: not lag for t in range(30, 140, period) for lag in (0, length)}
    model = replace(SLOW, level=steps({0: 1, 24: 0} | bursts))
    blocks = simulated(140, [Change("x", 0.88, at=59)], rig=model)
    rig = Piped().send(blocks[:59])
    assert not rig.life and "healthy" in statuses(rig.events, START + 40)
    assert rig.send(blocks[59:]).life == [("firing", "coefficient_drift")]
    assert rig.damage[0].value / rig.damage[0].baseline == pytest.approx(0.88, abs=0.02)


def test_no_alert_ends_before_it_began():
    blocks = simulated(70, [Change("x", 0.9, at=24, until=50)])
    rig = Piped().send(blocks[:40] + shifted(blocks[40:], -3600))
    fired, ended = [each for each in rig.events if getattr(each, "state", 0) in FIRED + ENDED]
    assert ended.state == "resolved" and ended.time >= fired.time


def test_learning_that_keeps_starting_again_says_so():
    level = steps({t: t % 10 < 4 for t in range(0, 280, 2)} | {280: 1})
    rig = Piped().send(simulated(305, rig=replace(SLOW, level=level)))
    assert rig.life == [FIRED, ENDED] and rig.state == "healthy"
    (alert,) = [each for each in rig.events if getattr(each, "state", 0) == "firing"]
    assert "keeps starting again" in alert.message and START < alert.time < START + 280


def test_a_baseline_with_nothing_in_it_gives_no_verdict(healthy):
    rng = np.random.default_rng(0)
    unrelated = whole(simulated(50, seed=9)).channels["force"]
    record = whole(healthy[:50])
    record = altered(record, force=unrelated + rng.normal(size=len(record)))
    rig = Piped(mass=0).send(recut(record, [512]))
    (alert,) = rig.firing("not_watched")
    assert "too poor" in alert.message and alert.time == rig.pipeline.monitor.baseline.time
    assert "healthy" not in statuses(rig.events)


def heard_by_check(messages, **settings):
    listener = RigCheck("rig", RigConfig(**settings))
    for each in messages:
        payload = each if isinstance(each, bytes) else encode(each)
        listener.receive("rigwatch/rig/samples", payload, 10**7)
    return listener.report(5)


@pytest.mark.parametrize("name", BLINDING)
def test_check_predicts_it_from_five_seconds_of_messages(healthy, name):
    spoil, cause = BLINDING[name]
    hearing = heard_by_check(spoil(healthy[:5]))
    assert hearing.failed
    if name != "no sample has a value":
        assert cause in hearing.not_watched and "not_watched" in hearing.problems[-1]


@pytest.mark.parametrize("name", HARMLESS)
def test_check_predicts_nothing_for_a_rig_that_would_be_judged(healthy, name):
    hearing = heard_by_check(HARMLESS[name](healthy))
    assert hearing.samples >= 512 * 60 and not hearing.failed


def test_check_says_why_messages_with_only_a_temperature_fail():
    report = heard_by_check([b'{"t0": %d, "rate": 1, "temperature": 20}' % k for k in range(5)])
    assert report.failed and "no samples of motion or force" in report.problems[0]


def test_silence_names_a_where_that_leaves_every_message_out(healthy):
    payload = {"format": "json", "time": "t0", "rate": "rate", "where": {"id": "a"}}
    rig = Piped(payload=payload, channels={x: {"field": x} for x in ("displacement", "force")})
    rig.send(encode(each).replace(b"{", b'{"id":"A",') for each in healthy[:5])
    rig.restart().apply("silence", "30")
    assert rig.life == [("firing", "no_data")] and "`where`" in rig.events[0].message
    rig.send(encode(each).replace(b"{", b'{"id":"a",') for each in healthy[:5])
    assert "logger" in rig.apply("silence", "30").firing("no_data")[0].message
