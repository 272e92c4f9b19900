"""Each common wiring mistake is named, and the remedy that the message gives is the right one."""

import re
from dataclasses import replace

import numpy as np
import pytest

import rigwatch
from rigwatch_sim import SCENARIOS, rigs, simulate
from tests.identify.common import LINEAR, TRUTHS, near, recorded, values, without

each_rig = pytest.mark.parametrize("rig", ["LINEAR", "DUFFING"])


def swapped(recording, one, other):
    return recording | {one: recording[other], other: recording[one]}


@each_rig
@pytest.mark.parametrize("mass", [None, 1])
def test_a_force_of_the_wrong_sign(rig, mass):
    recording = recorded(rig) | {"force": -recorded(rig)["force"]}
    assert rigwatch.identify(recording, mass=mass).reason.startswith("force has the wrong sign")
    mended = rigwatch.identify(recording, mass=mass, channels={"force": {"scale": -1}})
    assert values(mended) == near(TRUTHS[rig])


@pytest.mark.parametrize(
    ("rig", "dropped", "pair"),
    [
        ("DUFFING", "", ("displacement", "velocity")),
        ("DUFFING", "", ("force", "velocity")),
        ("DUFFING", "velocity", ("displacement", "force")),
        ("ACCELEROMETER", "", ("acceleration", "force")),
        ("CHAIN", "", ("displacement_1", "displacement_2")),
    ],
)
def test_swapped_channels(rig, dropped, pair):
    recording = swapped(without(recorded(rig), dropped), *pair)
    result = rigwatch.identify(recording, mass=[1, 1, 0.8] if rig == "CHAIN" else None)
    assert f"{' and '.join(pair)} are swapped" in result.reason


@each_rig
def test_a_velocity_that_is_not_the_derivative(rig):
    def reason(velocity):
        return rigwatch.identify(recorded(rig) | {"velocity": velocity}).reason

    velocity, another = recorded(rig)["velocity"], recorded(rig, seed=1)["velocity"]
    assert "velocity is not the derivative of displacement" in reason(another)
    assert "velocity has the opposite sign" in reason(-velocity)
    assert float(re.search(r"scale velocity by (\S+),", reason(1e3 * velocity))[1]) == near(1e-3)


@each_rig
@pytest.mark.parametrize(
    ("channel", "samples"),
    [("force", 1), ("force", -3), ("force", 10), ("velocity", 2), ("velocity", -5)],
)
def test_skew_is_measured_and_its_delay_mends_it(rig, channel, samples):
    recording = recorded(rig) | {channel: np.roll(recorded(rig)[channel], samples)}
    warning = rigwatch.identify(recording).warnings[0]
    assert warning.startswith(f"{channel} {'lags' if samples > 0 else 'leads'}")
    delay = float(re.search(r"a delay of (\S+) s", warning)[1])
    assert delay == pytest.approx(samples / 2048, abs=0.1 / 2048)
    mended = rigwatch.identify(recording, channels={channel: {"delay": delay}})
    assert values(mended) == near(TRUTHS[rig]) and mended.adequate


@pytest.mark.parametrize("samples", [-25, 25])
def test_a_skew_of_half_a_period_is_named(samples):
    recording = recorded("LINEAR", 8)
    result = rigwatch.identify(recording | {"force": np.roll(recording["force"], samples)})
    assert "the motion by 25 samples" in result.warnings[0]


def test_a_base_accelerometer_in_g():
    recording = recorded("TWO_ACCELEROMETERS")
    in_g = recording | {"base_acceleration": recording["base_acceleration"] / 9.80665}
    assert "base_acceleration is in g" in rigwatch.identify(in_g).reason
    assert values(rigwatch.identify(recording)) == near(LINEAR)


SOUND = {
    name: SCENARIOS[name].rig
    for name in ("drag", "coulomb", "bouc-wen", "end-stop", "shake-table", "wire-rope")
} | {
    "hidden hysteresis": replace(rigs.BOUC_WEN, sensors=("displacement", "force")),
    "one tone": rigs.DUFFING.under("sine"),
    "one tone on a stop": rigs.END_STOP.under("sine"),
    "a sweep": rigs.COULOMB.under("sweep"),
    "noisy": replace(rigs.DUFFING, noise=0.05),
}


@pytest.mark.parametrize("name", SOUND)
def test_sound_wiring_is_never_blamed_even_when_the_equation_does_not_fit(name):
    result = rigwatch.identify(simulate(SOUND[name], 3))
    assert result.equations or result.reason, "it gave neither an equation nor a reason for none"
    assert not re.search("sign|swapped|derivative|delay|in g", str(result))
