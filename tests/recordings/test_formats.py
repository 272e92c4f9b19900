"""Binary and instrument formats, written here with known values."""

import sys

import h5py
import nptdms
import numpy as np
import pyarrow as arrow
import pyarrow.parquet as parquet
import pytest
import pyuff
import scipy.io

from rigwatch.core.errors import InputError, RigwatchError
from rigwatch.core.samples import Block
from rigwatch.core.wire import SourceSettings
from rigwatch.io.recordings import read_recording, write_recording

RATE, COUNT, EPOCH = 2048, 70_000, 1767607200
TIME = np.arange(COUNT) / RATE
X, FORCE = np.sin(7 * TIME), np.cos(5 * TIME)
ARRAYS = {"time": TIME, "displacement": X, "force": FORCE}
MATRIX = np.column_stack(list(ARRAYS.values()))
IN_MATRIX = SourceSettings(
    time_column="m:1", channels={"displacement": {"column": "m:2"}, "force": {"column": "m:3"}}
)


def assert_whole(blocks, start=0):
    (block,) = blocks
    assert (block.rate, block.start) == (RATE, start)
    np.testing.assert_array_equal(block.channels["displacement"], X)
    np.testing.assert_array_equal(block.channels["force"], FORCE)


def write_tdms(path, *channels):
    with nptdms.TdmsWriter(path) as writer:
        writer.write_segment([nptdms.ChannelObject("rig", *each) for each in channels])


@pytest.mark.parametrize(
    ("arrays", "source"),
    [
        (ARRAYS, None),
        ({"rate": RATE, "displacement": X[:, None], "force": FORCE.astype(">f8")}, None),
        ({"log": np.rec.fromarrays(ARRAYS.values(), names=list(ARRAYS))}, None),
        *(({"m": m}, IN_MATRIX) for m in (MATRIX, MATRIX.T, MATRIX.T.copy(), MATRIX.T.copy().T)),
    ],
)
def test_npz(tmp_path, arrays, source):
    np.savez(tmp_path / "run.npz", **arrays)
    assert_whole(read_recording(tmp_path / "run.npz", source))


def test_npz_objects_are_never_unpickled(tmp_path):
    path, trace = tmp_path / "run.npz", tmp_path / "unpickled"

    class LeavesTrace:
        def __reduce__(self):
            return trace.touch, ()

    np.savez_compressed(path, **ARRAYS, notes=np.array([LeavesTrace(), None]))
    assert_whole(read_recording(path))
    assert not trace.exists()
    np.load(path, allow_pickle=True)["notes"]
    assert trace.exists()
    np.savez(path, **ARRAYS | {"force": FORCE.astype(object)})
    with pytest.raises(InputError, match="force does not hold real numbers"):
        read_recording(path)


def test_arrays_of_unequal_length_are_refused(tmp_path):
    np.savez(tmp_path / "run.npz", **ARRAYS | {"force": FORCE[1:]})
    with pytest.raises(InputError, match="displacement has 70000, force has 69999"):
        read_recording(tmp_path / "run.npz")


def test_mat(tmp_path):
    path = tmp_path / "run.mat"
    scipy.io.savemat(path, {"log": ARRAYS, "note": "text", "gain": 3, "cell": [[1, 2], [3, 4]]})
    assert_whole(read_recording(path))
    with h5py.File(path, "w", userblock_size=512) as file:
        file.create_dataset("m", data=MATRIX.T).attrs["MATLAB_class"] = np.bytes_("double")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
    assert_whole(read_recording(path, IN_MATRIX))


def test_parquet_with_timestamps_and_nulls(tmp_path):
    path = tmp_path / "run.parquet"
    stamps = arrow.array(EPOCH * 10**9 + (TIME * 1e9).astype(int), arrow.timestamp("ns", "CET"))
    celsius = arrow.array([20, *[None] * (COUNT - 1)])
    parquet.write_table(arrow.table(ARRAYS | {"time": stamps, "temperature": celsius}), path)
    blocks = read_recording(path)
    assert_whole(blocks, EPOCH)
    np.testing.assert_array_equal(blocks[0].channels["temperature"][:2], [20, np.nan])


def test_parquet_columns_of_one_name_are_chosen_by_number(tmp_path):
    path = tmp_path / "run.parquet"
    parquet.write_table(arrow.table([TIME, X, FORCE], names=["time", "ch", "ch"]), path)
    channels = {"force": {"column": "#3"}, "displacement": {"column": "#2"}}
    assert_whole(read_recording(path, SourceSettings(channels=channels)))


@pytest.mark.parametrize("suffix", ["npz", "mat", "parquet", "tdms"])
def test_values_that_are_not_finite_are_gaps(tmp_path, suffix):
    path, force = tmp_path / f"run.{suffix}", FORCE.copy()
    force[[0, 9, 66_000]] = np.inf, np.nan, -np.inf
    save = {
        "npz": lambda arrays: np.savez(path, **arrays),
        "mat": lambda arrays: scipy.io.savemat(path, arrays),
        "parquet": lambda arrays: parquet.write_table(arrow.table(arrays), path),
        "tdms": lambda arrays: write_tdms(path, *arrays.items()),
    }
    save[suffix](ARRAYS | {"force": force})
    (block,) = read_recording(path)
    assert list(np.flatnonzero(np.isnan(block.channels["force"]))) == [0, 9, 66_000]
    np.testing.assert_array_equal(block.channels["displacement"], X)


def test_tdms_waveforms(tmp_path):
    timing = {"wf_increment": 1 / RATE, "wf_start_time": np.datetime64(EPOCH, "s")}
    write_tdms(tmp_path / "run.tdms", ("Displacement", X, timing), ("Force", FORCE, timing))
    assert_whole(read_recording(tmp_path / "run.tdms"), EPOCH)


def test_tdms_channels_at_two_rates_are_brought_to_the_faster(tmp_path):
    write_tdms(
        tmp_path / "run.tdms",
        ("displacement", X, {"wf_increment": 1 / RATE}),
        ("force", FORCE[::4].copy(), {"wf_increment": 4 / RATE}),
    )
    (block,) = read_recording(tmp_path / "run.tdms")
    assert block.rate == RATE
    assert len(block) > COUNT - 200
    np.testing.assert_allclose(
        block.channels["force"][100:-100], np.cos(5 * block.time[100:-100]), atol=1e-4
    )


def test_a_long_tdms_channel_is_read_whole_and_in_order(tmp_path):
    ramp = np.arange(1_100_000, dtype=np.int32)
    write_tdms(tmp_path / "run.tdms", ("displacement", ramp, {"wf_increment": 1 / RATE}))
    (block,) = read_recording(tmp_path / "run.tdms")
    np.testing.assert_array_equal(block.channels["displacement"], ramp)


def test_a_tdms_spectrum_is_refused(tmp_path):
    write_tdms(tmp_path / "run.tdms", ("force", X, {"wf_increment": 1.0, "wf_xunit_string": "Hz"}))
    with pytest.raises(InputError, match="is a spectrum"):
        read_recording(tmp_path / "run.tdms")


def test_uff_whole_and_cut_short(tmp_path):
    path = tmp_path / "run.uff"
    for name, values in (("displacement", X), ("force", FORCE)):
        function = pyuff.prepare_58(
            func_type=1, id1=name, data=values[:400], x=TIME[:400], abscissa_spacing=1,
            rsp_node=1, rsp_dir=1, ref_node=1, ref_dir=1, binary=0,
            abscissa_spec_data_type=17, ordinate_spec_data_type=8, orddenom_spec_data_type=0,
        )  # fmt: skip
        pyuff.UFF(str(path)).write_sets(function, "add")
    (block,) = read_recording(path)
    assert block.rate == RATE
    np.testing.assert_allclose(block.channels["force"], FORCE[:400], atol=1e-9)
    path.write_bytes(path.read_bytes()[:-500])
    with pytest.raises(InputError, match="cut short"):
        read_recording(path)


@pytest.mark.parametrize(
    "edit", [*(("\n", end) for end in ("\n", "\r\n", "\r", "  \n")), ("\t1\t2\n", "\t1\t2\n \n\n")]
)
def test_lvm_segments_are_placed_by_their_clocks(tmp_path, edit):
    text = "LabVIEW Measurement\t\nSeparator\tTab\nX_Columns\tNo\n***End_of_Header***\t\n"
    for clock in ("10:00:00", "10:00:01", "10:00:05.5"):
        text += (
            f"\t\nChannels\t2\t\t\nDate\t2026/01/05\t2026/01/05\t\nTime\t{clock}\t{clock}\t\n"
            "X0\t0\t0\t\nDelta_X\t0.25\t0.25\t\n***End_of_Header***\t\t\t\n"
            "X_Value\tdisplacement\tforce\tComment\n" + "\t1\t2\n" * 4
        )
    (tmp_path / "run.lvm").write_bytes(text.replace(*edit).encode())
    blocks = read_recording(tmp_path / "run.lvm")
    assert [(b.start, b.rate, len(b)) for b in blocks] == [(0, 4, 8), (5.5, 4, 4)]
    assert [path.name for path in tmp_path.iterdir()] == ["run.lvm"]
    (tmp_path / "run.lvm").write_text(text.replace("X_Value", "X"))
    with pytest.raises(InputError, match="begins with X_Value"):
        read_recording(tmp_path / "run.lvm")


@pytest.mark.parametrize(
    "suffix", ["npz", "mat", "parquet", "tdms", "uff", "lvm", "xlsx", "xls", "h5", "wav", "at2"]
)
def test_a_file_of_another_kind_is_refused(tmp_path, suffix):
    path = tmp_path / f"run.{suffix}"
    path.write_text("time,displacement\n0,1\n" * 20)
    with pytest.raises(
        InputError, match=rf"run\.{suffix}: .*(damaged|no dataset 58|not read|no PEER)"
    ):
        read_recording(path)


def test_a_missing_reader_says_how_to_install_it(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "nptdms", None)
    (tmp_path / "run.tdms").write_bytes(b"TDSm")
    with pytest.raises(RigwatchError, match="pip install nptdms"):
        read_recording(tmp_path / "run.tdms")


@pytest.mark.parametrize("suffix", ["csv", "npz"])
@pytest.mark.parametrize(("start", "rate"), [(0, 610.35), (EPOCH + 0.123456, 2048), (EPOCH, 1e6)])
def test_what_is_written_reads_back_unchanged(tmp_path, suffix, start, rate):
    random = np.random.default_rng(0)
    values = random.normal(size=(4, 3000)) * 10.0 ** random.integers(-30, 30, (4, 3000))
    values[:, [0, 7, -1]] = np.nan
    written = [
        Block(start + pause, rate, {"force": values[at], "displacement_2": values[at + 1]})
        for at, pause in ((0, 0), (2, 12.3456))
    ]
    write_recording(tmp_path / f"run.{suffix}", written)
    for block, original in zip(read_recording(tmp_path / f"run.{suffix}"), written, strict=True):
        assert (block.start, block.rate) == (original.start, original.rate)
        np.testing.assert_equal(block.channels, original.channels)


def test_a_failed_write_leaves_the_old_file(tmp_path):
    def blocks():
        yield Block(0, 1, {"force": X[:9]})
        raise InputError("stopped")

    path = tmp_path / "run.csv"
    path.write_text("old")
    with pytest.raises(InputError, match="stopped"):
        write_recording(path, blocks())
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]
