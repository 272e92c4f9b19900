"""What loggers do to samples and times, and the equation that must come out all the same."""

import numpy as np
import pytest
from click.testing import CliRunner

import rigwatch
from rigwatch.cli.main import main
from rigwatch.core.errors import InputError
from rigwatch.core.wire import SourceSettings
from rigwatch.io.recordings import ReadingNotes, blocks_from_arrays, read_recording, text
from rigwatch.io.recordings.slow_channels import find_slow_channel
from tests.recordings.rig import assert_true_equation, recording, write_csv

TIME = np.arange(4000) / 1000
CLEAN = recording(TIME)
ROWS = np.arange(len(TIME))


def read(columns, **settings):
    blocks = blocks_from_arrays(columns, SourceSettings(**settings), log := ReadingNotes())
    return blocks, " ".join(log.warnings)


def filled(values, filling, step, first=0):
    """`values` as logged by a channel that is read on every `step`-th row."""
    rows = np.arange(first, len(values), step)
    readings = np.interp(rows, np.arange(len(values)), values)
    if filling == "interpolated":
        return np.interp(np.arange(len(values)), rows, readings)
    latest = np.maximum(np.searchsorted(rows, np.arange(len(values)), "right") - 1, 0)
    if filling == "repeated":
        return readings[latest]
    return np.where(np.isin(np.arange(len(values)), np.ceil(rows)), readings[latest], np.nan)


@pytest.mark.parametrize(
    ("name", "filling", "step", "first"),
    [
        ("force", "blank", 2, 0),
        ("displacement", "blank", 5, 3),
        ("displacement", "repeated", 4, 0),
        ("displacement", "repeated", 2, 1),
        ("displacement", "interpolated", 5, 2),
        ("displacement", "interpolated", 2, 0),
    ],
)
def test_the_readings_of_a_slow_channel_give_the_true_equation(
    tmp_path, name, filling, step, first
):
    columns = CLEAN | {name: filled(CLEAN[name], filling, step, first)}
    result = rigwatch.identify(write_csv(tmp_path / "run.csv", columns, "%.7g"))
    assert_true_equation(result)
    assert f"{name} has a new reading only every {step} rows" in result.warnings[0]


@pytest.mark.parametrize("filling", ["repeated", "interpolated"])
def test_a_filled_in_force_is_named_and_is_resampled_only_when_told(filling):
    columns = CLEAN | {"force": filled(CLEAN["force"], filling, 4)}
    (block,), warnings = read(columns)
    np.testing.assert_array_equal(block.channels["force"], columns["force"])
    assert "--channel-rate force=250" in warnings
    assert_true_equation(rigwatch.identify(columns, channels={"force": {"rate": 250}}))


@pytest.mark.parametrize("filling", ["blank", "repeated", "interpolated"])
@pytest.mark.parametrize("step", [10 / 3, 6.25])
def test_readings_that_fall_between_rows_are_named(filling, step):
    _, warnings = read(CLEAN | {"displacement": filled(CLEAN["displacement"], filling, step)})
    assert f"every {step:.2g}" in warnings or f"every {step:.3g}"[:-1] in warnings
    assert "fall between the rows" in warnings


def test_a_slow_channel_is_streamed_across_chunks_and_gaps(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "_CHUNK_ROWS", 701)
    monkeypatch.setattr(text, "MAX_VALUES_IN_MEMORY", 1)
    exact = recording(TIME, noise=0)
    columns = exact | {"force": filled(exact["force"], "blank", 4, 1)}
    kept = {name: np.delete(values, np.s_[2000:2200]) for name, values in columns.items()}
    blocks = read_recording(write_csv(tmp_path / "run.csv", kept))
    rows = np.round(np.concatenate([block.time for block in blocks]) * 1000).astype(int)
    force = np.concatenate([block.channels["force"] for block in blocks])
    known = np.isfinite(force)
    assert known.sum() > 3400
    np.testing.assert_allclose(force[known], exact["force"][rows[known]], atol=0.1)


def test_a_true_staircase_is_kept_when_told_and_as_the_drive_of_a_free_run():
    steps = filled(CLEAN["displacement"], "repeated", 4)
    (block,), warnings = read(
        CLEAN | {"displacement": steps}, channels={"displacement": {"rate": 1000}}
    )
    np.testing.assert_array_equal(block.channels["displacement"], steps)
    assert not warnings
    run = rigwatch.identify(CLEAN).simulate({"force": 1e4 * steps}, rate=1000)
    assert len(run.time) == len(steps) and not run.diverged


NOT_SLOW = {
    "a coarse sensor": np.round(CLEAN["displacement"], 3),
    "an encoder on a ramp": np.floor(ROWS / 4) * 1e-6,
    "a triangle wave": np.abs(ROWS % 50 - 25.0),
    "a square wave": np.sign(ROWS % 20 - 9.5),
    "a pure sine": np.sin(ROWS * np.pi / 10),
    "a clipped sine": np.clip(np.sin(ROWS * np.pi / 10), -0.5, 0.5),
    "values lost at random": np.where(np.random.default_rng(0).random(4000) < 0.4, np.nan, TIME),
}


@pytest.mark.parametrize("values", NOT_SLOW.values(), ids=NOT_SLOW)
def test_other_signals_are_left_as_they_are(values):
    (block,), warnings = read(CLEAN | {"displacement": values})
    np.testing.assert_array_equal(block.channels["displacement"], values)
    assert not warnings


@pytest.mark.parametrize(
    ("rate", "start"),
    [(1000, 998), (1000, 996.005), (2048, 98), (800, 97), (500, 9990), (256, 990)],
)
def test_times_of_six_digits_that_lose_a_decimal(rate, start):
    rows = np.delete(np.arange(8000), np.s_[700:703])
    stamps = np.array([float(f"{t:g}") for t in start + rows / rate])
    blocks, _ = read({"time": stamps, "displacement": np.sin(rows)})
    assert [(block.rate, len(block)) for block in blocks] == [(rate, 700), (rate, 7297)]
    assert blocks[1].start == pytest.approx(start + 703 / rate, abs=0.6 / rate)


@pytest.mark.parametrize("large", [False, True])
@pytest.mark.parametrize(
    ("rows", "stamp"),
    [([2000], "1970"), ([0], "1970"), ([3999], "1970"), ([50, 51], "1970"), ([2000], "2036")],
)
def test_a_row_with_a_stray_time_is_dropped_and_its_line_given(
    tmp_path, monkeypatch, rows, stamp, large
):
    monkeypatch.setattr(text, "MAX_VALUES_IN_MEMORY", 1 if large else 2**22)
    stamps = np.datetime64("2026-01-05T10:00:00") + ROWS.astype("m8[ms]")
    stamps[rows] = np.datetime64(f"{stamp}-01-01T00:00:36")
    path = tmp_path / "run.csv"
    path.write_text("Run 7\n\ntime,displacement\n" + "".join(map("{},{}\n".format, stamps, ROWS)))
    blocks = read_recording(path, log=(log := ReadingNotes()))
    times = np.concatenate([block.time for block in blocks]) - 1767607200
    np.testing.assert_allclose(times, np.delete(TIME, rows), atol=1e-6)
    (warning,) = log.warnings
    assert f"dropped {', '.join(f'line {row + 4}' for row in rows)}, where" in warning


@pytest.mark.parametrize("restarts", [False, True], ids=["extra rows", "interval restarts"])
def test_short_steps_at_turning_points(restarts):
    random = np.random.default_rng(1)
    at = np.arange(30, 3950, 47)
    shares = random.uniform(0.02, 0.9, len(at))
    if restarts:
        steps = np.ones(4000)
        steps[at] = shares
        time = np.cumsum(steps) / 1000
    else:
        time = np.sort(np.r_[ROWS, at + shares]) / 1000
    columns = recording(np.round(time, 6))
    (block,), warnings = read(columns)
    assert block.rate == 1000
    assert "cut short" in warnings
    assert_true_equation(rigwatch.identify(columns))


def test_steps_that_rounding_shortens_are_not_resampled():
    for rate, tick in ((510, 1e-3), (33, 1 / 64)):
        (block,), warnings = read(CLEAN | {"time": np.round(ROWS / rate / tick) * tick})
        assert (block.rate, warnings) == (rate, "")


@pytest.mark.parametrize("heading", ["Load (N)", "Kraft", "Ch 2 [kN]", "AxialLoad", "F1 [lb]"])
def test_an_unused_column_that_looks_like_a_force_is_named(tmp_path, heading):
    columns = dict(zip(["Time (s)", "Position", heading], CLEAN.values(), strict=True))
    path = write_csv(tmp_path / "run.csv", columns | {"Payload id": TIME})
    for command in (["identify"], ["replay", "--window", "2"]):
        run = CliRunner().invoke(main, [*command, str(path), "--channel", "displacement=Position"])
        assert f"no force was read, but {heading!r} looks like a force and is unused" in run.output
        assert "--channel 'force=#3'" in run.output


def test_two_runs_in_one_file_are_not_taken_for_stray_rows():
    with pytest.raises(InputError, match=r"backwards, from 1\.999 s to 0 s"):
        read(CLEAN | {"time": TIME % 2})


@pytest.mark.parametrize("row", [699, 700, 701, 3500, 3503])
@pytest.mark.parametrize("stamp", [0.0, 9e4])
def test_a_stray_time_at_the_edge_of_a_chunk_or_in_a_short_last_one(
    tmp_path, monkeypatch, row, stamp
):
    monkeypatch.setattr(text, "_CHUNK_ROWS", 700)
    columns = {name: values[:3505].copy() for name, values in CLEAN.items()}
    columns["time"] += 50
    columns["time"][row] = stamp
    blocks = read_recording(write_csv(tmp_path / "run.csv", columns), log=(log := ReadingNotes()))
    assert [len(block) for block in blocks] == [row, 3504 - row]
    assert f"dropped line {row + 2}," in log.warnings[0]


def test_a_force_that_is_filled_in_as_a_motion_is_needs_no_confirmation():
    held = {name: filled(CLEAN[name], "repeated", 4) for name in ("displacement", "force")}
    assert_true_equation(rigwatch.identify(CLEAN | held))


def test_a_motion_that_is_polled_at_uneven_times_is_named_and_a_stepped_force_is_not():
    polled = np.cumsum(np.random.default_rng(0).integers(3, 8, 1000))
    latest = np.maximum.accumulate(np.where(np.isin(ROWS, polled), ROWS, 0))
    _, warnings = read(CLEAN | {"displacement": CLEAN["displacement"][latest]})
    assert "only every 5" in warnings and "each reading is repeated" in warnings
    assert not read(CLEAN | {"force": CLEAN["force"][latest]})[1]


@pytest.mark.parametrize("pause", [0.0, np.nan])
def test_a_channel_that_pauses_for_a_long_time_is_not_slow(pause):
    values = np.random.default_rng(0).normal(size=4000)
    held = np.repeat(values, 3)
    values[1000:2500] = held[1000:2500] = pause
    assert find_slow_channel(values, is_force=False) is None
    assert find_slow_channel(held, is_force=False).rows_per_reading == 3
