"""Each scenario, through the monitor, raises what it advertises and nothing else.

One of each kind is run. `ALL_SCENARIOS=1` runs them all, which takes some minutes.
"""

import os

import pytest

from rigwatch.core.monitor import Monitor
from rigwatch.core.settings import RigSettings
from rigwatch.io.simulated import simulated_blocks
from rigwatch_sim import SCENARIOS, Change, SensorFault, Simulation
from tests.core.watching import alerts, fed

ONE_OF_EACH = ("repaired", "crack", "drag-gone", "unseen-force", "clipped", "damper-fades")
SHAPED_TERMS = {"gap": "gap(x)", "exponent": "sgn(x)*|x|^p"}


def blame(fault, rig):
    """The location, term, parameter and channel that an alert on this fault must name."""
    if isinstance(fault, SensorFault):
        return None, None, None, fault.channel
    if not isinstance(fault, Change):
        return None, None, None, None
    link = f"{fault.link - 1}-{fault.link}"
    if fault.term in SHAPED_TERMS:
        has_play = "clearance(x)" in rig.links[fault.link - 1]
        return link, "clearance(x)" if has_play else SHAPED_TERMS[fault.term], fault.term, None
    term = fault.term.removeprefix("dz:")
    return link if term == fault.term else "z", term, None, None


@pytest.mark.parametrize("name", SCENARIOS if os.environ.get("ALL_SCENARIOS") else ONE_OF_EACH)
def test_a_scenario_raises_what_it_advertises(name):
    scenario = SCENARIOS[name]
    monitor = Monitor(name, RigSettings(**scenario.settings))
    blocks = simulated_blocks(Simulation(scenario.rig, scenario.faults), scenario.seconds, 0.0)
    events = fed(monitor, blocks)
    fired = alerts(events)
    # A slip's travel that moves with its force is part of that one alert.
    faults = [f for f in scenario.faults if scenario.alert and getattr(f, "term", "") != "travel"]

    assert monitor.baseline or scenario.seconds < 60
    named = [
        (a.kind, (a.term or a.mode) and a.location, a.term, a.parameter, a.channel) for a in fired
    ]
    told = [f"{alert.time:g} s: {alert.message}" for alert in fired]
    if scenario.alert == "modal_change":
        assert named == [(scenario.alert, blame(faults[0], scenario.rig)[0], None, None, None)], (
            told
        )
    else:
        assert named == [(scenario.alert, *blame(fault, scenario.rig)) for fault in faults], told
    assert all(alert.time > fault.at for alert, fault in zip(fired, faults, strict=True)), told
    assert len(monitor.firing) == sum(fault.until is None for fault in faults), told
