"""Rigs with memory, watched from window to window."""

from dataclasses import replace

import numpy as np
import pytest

from rigwatch.core.events import BaselineEvent
from rigwatch.core.models.equation import loop_of
from rigwatch.core.monitor import Monitor
from rigwatch.report.replay import replay_page
from rigwatch_sim import Change, LostSamples, SensorFault, rigs, steps
from tests.core.watching import alerts, label, settings_of, statuses, stream, watch, windows

JOINT, ISOLATOR, LINEAR = (
    replace(r, rate=1024.0) for r in (rigs.JOINT, rigs.ISOLATOR, rigs.LINEAR)
)


def test_a_joint_that_loosens_amid_lost_samples_raises_one_alert_that_gives_both_changes():
    loosens = [Change("slip(x)", 0.85, at=30), Change("travel", 0.85, at=30)]
    events = watch(stream(JOINT, 44, [*loosens, LostSamples(0.1, 3)]))
    (alert,) = alerts(events)
    assert statuses(events, 23, 30) == {"healthy"}
    assert (label(alert), alert.value) == ("drift slip(x)", pytest.approx(17, rel=0.02))
    assert "the joint may have lost preload. Its travel went from 0.00" in alert.message

    (baseline,) = (each for each in events if isinstance(each, BaselineEvent))
    for equation, force in (
        (baseline.equations["0-1"], 20),
        (windows(events)[-1].equations["0-1"], 17),
    ):
        x, measured, modelled = loop_of(equation)
        assert np.nanstd(measured - modelled) < 0.03 * np.nanstd(measured)
        assert np.nanmax(measured - 5e3 * x) > force
    assert "modelled at the baseline" in replay_page("joint", events)


def test_a_parameter_that_moves_alone_is_named():
    (alert,) = alerts(watch(stream(JOINT, 42, [Change("travel", 1.3, at=30)])))
    assert (label(alert), alert.value) == ("drift travel", pytest.approx(2.6e-3, rel=0.03))


def test_a_joint_that_begins_to_slip_is_named_followed_across_restarts_and_let_go():
    slips = [Change("travel", add=2e-3), Change("slip(x)", add=20, at=26, until=42)]
    settings, events = settings_of(), []
    unbroken, restarted = Monitor("rig", settings), Monitor("rig", settings)
    for block in stream(LINEAR, 56, slips):
        restarted, _ = Monitor.restore("rig", settings, restarted.snapshot())
        events += (new := unbroken.feed(block))
        assert restarted.feed(block) == new
    (alert,) = alerts(events)
    assert (label(alert), alert.value) == ("appeared slip(x)", pytest.approx(20, rel=0.03))
    assert "slip(x)" in windows(events, 36, 40)[0].equations["0-1"].terms
    assert len(alerts(events, "resolved")) == 1 and statuses(events, 53) == {"healthy"}
    assert not loop_of(windows(events)[-1].equations["0-1"]).size  # It is a plain rig again.


def test_a_stop_and_a_gentler_drive_are_no_change():
    events = watch(stream(replace(ISOLATOR, level=steps({0: 1, 24: 0, 34: 1.5, 44: 0.3})), 56))
    assert not alerts(events)
    assert statuses(events, 29, 34) == {"low_excitation"} and statuses(events, 39) == {"healthy"}


def test_a_load_cell_is_still_blamed_where_there_is_a_mass_to_weigh():
    (alert,) = alerts(watch(stream(JOINT, 40, [SensorFault("force", "gain", at=28)])))
    assert label(alert) == "fault force"


def test_with_no_inertia_a_fall_of_the_whole_force_is_the_structure_s():
    events = watch(stream(rigs.DAMPER, 44, [SensorFault("force", "gain", 0.6, at=28)]), mass=0)
    first = next(each for each in alerts(events) if each.term == "bouc_wen(x)")
    assert {each.kind for each in alerts(events)} == {"coefficient_drift"}
    assert "sliding force fell 4" in first.message or "sliding force fell 39" in first.message
    assert "load cell's gain would look the same" in first.message
    assert windows(events)[-1].equations["0-1"].terms["bouc_wen(x)"].value < 1.1e6


def test_a_slide_that_sticks_is_watched():
    events = watch(stream(rigs.SLIDE, 48, [Change("sgn(v)", 1.15, at=30)]), mass=1, window=8)
    (alert,) = alerts(events)
    assert (label(alert), alert.value) == ("drift sgn(v)", pytest.approx(34.5, rel=0.01))
    assert 0.3 < windows(events)[-1].to_json()["equations"]["0-1"]["stuck"] < 0.8
