"""Faults that users of similar tools have reported, each with its right outcome."""

from dataclasses import replace

import numpy as np
import pytest

import rigwatch
from rigwatch.config import RigConfig
from rigwatch.core.samples import Block
from rigwatch.offline import replay_blocks
from rigwatch_sim import Change, Random, rigs, simulate
from tests.command import printed
from tests.command import rigwatch as run
from tests.identify.common import (
    DUFFING,
    LINEAR,
    cut,
    near,
    recorded,
    saved,
    values,
    values_in,
    without,
)


def test_millimetres_and_kilonewtons_give_the_same_terms_converted(tmp_path):
    si = recorded("DUFFING")
    scales = {"time": 1, "displacement": 1e3, "velocity": 1e3, "force": 1e-3}
    other = {name: scales[name] * channel for name, channel in si.items()}
    first, second = printed(
        "identify", saved(tmp_path / "m.csv", si), saved(tmp_path / "mm.csv", other)
    )
    factors = {"a": 1e-6, "v": 1e-6, "x": 1e-6, "x^3": 1e-12}
    assert values_in(first) == near(DUFFING)
    assert values_in(second) == near({t: factors[t] * c for t, c in values_in(first).items()}, 1e-5)


def test_a_clearance_fits_no_polynomial_and_the_warning_names_the_remedy():
    result = rigwatch.identify(recorded("END_STOP"), library="default")
    assert result.identifiable and not result.adequate
    assert "does not fit" in str(result) and "name no library" in str(result)

    mended = rigwatch.identify(recorded("END_STOP"), library="default,gap")
    assert mended.adequate and not mended.warnings
    assert values(mended) == near(LINEAR | {"gap(x)": 4e4})
    assert mended.terms["gap(x)"].parameter_value == near(0.005)


@pytest.mark.parametrize(
    ("command", "minimum"), [("identify", "200"), ("init", "200"), ("replay", "one window, 4 s")]
)
def test_ten_samples_are_refused_with_the_minimum(tmp_path, command, minimum):
    path = saved(tmp_path / "brief.csv", cut(recorded("LINEAR"), 0, 10))
    refusal = run(command, path, status=2)
    assert "brief.csv" in refusal.stderr and f"the minimum is {minimum}" in refusal.stderr
    assert not refusal.stdout


def test_one_record_in_any_block_size_gives_the_same_events():
    recording = simulate(rigs.LINEAR, 20, [Change("x", factor=0.9, at=14)])
    whole, settings = (
        Block(0.0, 2048.0, without(recording, "time")),
        RigConfig(window=2, baseline=8),
    )

    def events(size):
        blocks = (whole.cut(i, i + size) for i in range(0, len(whole), size))
        return [each.to_json() for each in replay_blocks(blocks, "rig", settings, "test")]

    expected = events(len(whole))
    assert [each["term"] for each in expected if each["event"] == "alert"] == ["x"]
    assert all(events(size) == expected for size in (61, 2048, 5000))


def test_a_softening_spring_driven_past_its_barrier_has_diverged(tmp_path):
    soft = replace(rigs.LINEAR.with_terms({"x^3": -2e7}), excitation=Random(20))
    gentle = saved(tmp_path / "gentle.csv", simulate(soft, 4))
    hard = saved(tmp_path / "hard.csv", simulate(replace(rigs.LINEAR, excitation=Random(300)), 1))
    (line,) = printed("identify", gentle, "--validate", hard)
    assert values_in(line) == near(LINEAR | {"x^3": -2e7}, 0.05)
    assert line["validation"]["diverged"] is True
    assert line["validation"]["simulation_rmse"] is None
    page = tmp_path / "page.html"
    assert "diverged" in run("identify", gentle, "--validate", hard, "--report", page).stdout
    assert "a free run diverged" in page.read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("channel", "factor", "reason"),
    [
        ("velocity", 1, "displacement and velocity are identical"),
        ("force", 1, "displacement and force are identical"),
        ("velocity", 0, "velocity is constant at 0"),
        ("force", 0, "force is constant at 0"),
    ],
)
def test_identical_and_all_zero_channels_are_named(tmp_path, channel, factor, reason):
    recording = cut(recorded("LINEAR"), 0, 2048)
    broken = recording | {channel: factor * np.abs(recording["displacement"])}
    broken["displacement"] = np.abs(recording["displacement"])
    (line,) = printed("identify", saved(tmp_path / "rig.csv", broken))
    assert not line["identifiable"] and not line["equations"]
    assert reason in line["reason"]


def test_identical_and_all_zero_candidates_are_named_and_do_no_harm():
    own = {"cube": lambda x, v: 2 * x**3, "nothing": lambda x, v: 0 * x}
    result = rigwatch.identify(recorded("DUFFING"), candidates=own)
    assert len(result.terms) == 4
    assert result.predict(0.01, 0.0).force == near(1100)
    assert result.warnings == (
        "the candidates x^3 and cube are the same but for a factor",
        "the candidate nothing is zero throughout the motion",
    )
    forced = rigwatch.identify(recorded("DUFFING"), candidates=own, terms="a,v,x,x^3,cube")
    assert "cannot tell cube from cubic stiffness (x^3)" in forced.reason


def test_noise_and_then_constants_give_no_verdict_and_leave_the_baseline_alone():
    recording = simulate(rigs.LINEAR, 50)
    time, rng = recording["time"], np.random.default_rng(0)
    noisy, still = (time >= 12) & (time < 22), (time >= 22) & (time < 32)
    for name in ("displacement", "velocity", "force"):
        recording[name][noisy] = rng.normal(0, 0.01 * recording[name].std(), noisy.sum())
        recording[name][still] = 0.0
    for part in (noisy, still):
        assert not rigwatch.identify({n: c[part] for n, c in recording.items()}).identifiable

    events = rigwatch.replay(recording, window=2, baseline=8)
    windows = [each for each in events if isinstance(each, rigwatch.WindowEvent)]
    blind = {each.status for each in windows if 15 <= each.time <= 32}
    assert blind and blind <= {"low_excitation", "bad_data"}
    alerts = [each for each in events if isinstance(each, rigwatch.AlertEvent)]
    assert {each.kind for each in alerts} <= {"sensor_fault"}
    (baseline,) = [each for each in events if isinstance(each, rigwatch.BaselineEvent)]
    assert windows[-1].status == "healthy"
    held = {name: term.baseline for name, term in windows[-1].equations["0-1"].terms.items()}
    assert held == values(baseline.equations["0-1"])


@pytest.mark.parametrize("missing", [np.nan, np.inf, -np.inf])
def test_values_that_are_not_finite_are_gaps(missing):
    recording = {name: channel.copy() for name, channel in recorded("DUFFING").items()}
    recording["displacement"][[0, 3000]] = recording["force"][5000:5400] = missing
    recording["velocity"][-1] = missing
    result = rigwatch.identify(recording)
    assert values(result) == near(DUFFING) and result.adequate
    assert result.warnings == ("a value is missing in 403 of 8192 samples, which are left out",)
    assert result.validate(recording).nmse < 1


def test_masked_values_are_gaps_whatever_lies_under_the_mask():
    recording = recorded("LINEAR")
    force = np.ma.masked_greater(
        np.where(recording["time"] // 0.5 == 3, 1e9, recording["force"]), 1e8
    )
    assert values(rigwatch.identify(recording | {"force": force})) == near(LINEAR)


def test_a_recording_that_is_all_gaps_says_so():
    recording = recorded("LINEAR")
    force = np.where(np.arange(8192) % 40, recording["force"], np.nan)
    assert "gaps leave no stretch" in rigwatch.identify(recording | {"force": force}).reason
