"""Files as real instruments saved them."""

import json

import h5py
import numpy as np
import pytest
from click.testing import CliRunner

from rigwatch.cli.main import main
from rigwatch.core.errors import InputError
from rigwatch.core.wire import SourceSettings
from rigwatch.io.recordings import ReadingNotes, read_recording

DIGITAL = "07/09/2012 06:58:23 PM - Digital Input - All Data/Dev1_port3_line7 - line 0"


@pytest.mark.parametrize(
    ("file", "column", "rate", "count", "first"),
    [
        ("emps/emps_train.csv", "force", 1000, 24841, [89.2344322112, 92.2646628763]),
        ("emps/emps_pulses.csv", "force", 1000, 24841, [89.7474943891, 93.1287360802]),
        ("silverbox/silverbox.csv", "force", 610.3515625, 131072, [0.00577562174586]),
        ("boucwen/boucwen_multisine.csv", "force", 750, 8192, [-10.86345318]),
        ("friction-damper/sine_0.5Hz_tension20lb.csv", "force", 1024, 18433, [-323.3771749]),
        ("formats/lvm/short.lvm", "Response (Trigger)", 25600, 10, [1.204792, 1.208403]),
        ("formats/lvm/long_single_header_multi_ch.lvm", "m_2", 1024, 16384, [0.24444, 0.247439]),
        ("formats/mat/DATA_EMPS.mat", "qm", 1000, 24841, [7.45e-6, 1.43e-5]),
        ("formats/mat/ensaio1.1.mat", "x_F:3", 100, 3001, [85.59488793, 84.283723]),
        ("formats/mat/MyOutput.mat", "MyOutput:2", 1000, 53761, [0, 0.00061832, 0.00277383]),
        ("formats/scope-csv/DS1054Z-A.csv", "CH1", 2e9, 1200, [3.28, 3.28, 3.2]),
        ("formats/scope-csv/DS1102E-B.csv", "CH1", 5e7, 600, [4.4, 4.32]),
        ("formats/scope-csv/scope_0.csv", "#2", 1e9, 2000, [-402.01005e-6, -402.01005e-6]),
        ("formats/strong-motion/NIS090.AT2", "acceleration", 100, 4096, [2.33833e-7, 2.99033e-7]),
        ("formats/test-machine/catman.bin", "poti5k", 300, 100, [0.6104955, 0.63642013]),
        ("formats/tdms/raw1.tdms", "Layer Data/Second Chan", 50000, 2000, [1.03030488, 0.64973907]),
        ("formats/tdms/Digital_Input.tdms", DIGITAL, 2000, 20000, [0, 1, 0]),
        ("formats/uff/Sample_UFF58b_bin.uff", "Mic 01.0Scalar", 65536, 79292, [-0.01475526]),
        ("formats/uff/binary8byte.uff", "sine 5 Hz", 100, 250, [0, 0.30901697, 0.58778524]),
    ],
)
def test_time_histories(shared_data, file, column, rate, count, first):
    source = SourceSettings(
        channels={"velocity": {"column": column}},
        time_column="MyOutput:1" if "MyOutput" in file else None,
    )
    (block,) = read_recording(shared_data / file, source)
    assert (block.rate, len(block)) == (rate, count)
    np.testing.assert_allclose(block.channels["velocity"][: len(first)], first, atol=1e-8)


def test_a_log_with_uneven_times_is_read_only_when_told_to_ignore_them(shared_data):
    path = shared_data / "formats/lvm/with_comments.lvm"
    channels = {"displacement": {"column": "Volume"}, "temperature": {"column": "Temperatura (°C)"}}
    with pytest.raises(InputError, match="not evenly spaced"):
        read_recording(path, SourceSettings(channels=channels))
    (block,) = read_recording(path, SourceSettings(channels=channels, time_column="none", rate=1))
    assert list(block.channels["temperature"][[0, 8]]) == [5.479238, 5.407475]


def test_the_blocks_of_an_mts_file(shared_data):
    channels = {"displacement": {"column": "#2"}, "force": {"column": "Axial Fuerza"}}
    path = shared_data / "formats/test-machine/mts_cyclic.dat"
    blocks = read_recording(path, SourceSettings(channels=channels))
    assert [(b.rate, len(b)) for b in blocks] == [(512, 51)] * 10
    assert [b.start for b in blocks] == pytest.approx(10.00277 + 10 * np.arange(10), abs=1e-5)
    assert blocks[-1].channels["force"][-1] == -9.5635424


def test_a_column_of_a_square_matrix_is_the_one_that_matlab_shows(shared_data):
    path = shared_data / "formats/mat/square_matrix_v73.mat"
    source = SourceSettings(rate=1, channels={"velocity": {"column": "x_10_10:2"}})
    with h5py.File(path) as file:
        stored = file["x_10_10"][...]
    assert not np.array_equal(stored[1], stored[:, 1])
    np.testing.assert_array_equal(read_recording(path, source)[0].channels["velocity"], stored[1])


@pytest.mark.parametrize(
    ("file", "channel", "column", "size"),
    [
        ("lvm/short.lvm", "force", "Excitation (Trigger)", 1),
        ("lvm/short.lvm", "acceleration", "Response (Trigger)", 1),
        ("strong-motion/NIS090.AT2", "acceleration", "acceleration", 9.80665),
        ("test-machine/mts_cyclic.dat", "displacement", "#2", 1e-3),
        ("test-machine/mts_cyclic.dat", "force", "#3", 9.80665),
        ("test-machine/catman.bin", "displacement", "Baumer encoder 2500", 1e-3),
        ("scope-csv/scope_0.csv", "displacement", "#2", None),
    ],
)
def test_units(shared_data, file, channel, column, size):
    channels = {name: {"column": column} for name in (channel, "velocity")}
    read_recording(
        shared_data / "formats" / file, SourceSettings(channels=channels), log := ReadingNotes()
    )
    unit = log.stated_units[channel]
    assert (unit and unit.factor) == size


def test_the_spectrum_is_refused_as_one(shared_data):
    with pytest.raises(InputError, match="is a spectrum"):
        read_recording(shared_data / "formats/uff/sample_dataset58_psd.uff")


def test_the_emps_mat_file_holds_the_samples_of_its_csv(shared_data):
    channels = {"displacement": {"column": "qm"}, "force": {"column": "vir", "scale": 35.15065}}
    path = shared_data / "formats/mat/DATA_EMPS.mat"
    (mat,) = read_recording(path, SourceSettings(channels=channels))
    (csv,) = read_recording(shared_data / "emps/emps_train.csv")
    assert (mat.start, mat.rate) == (csv.start, csv.rate) == (0, 1000)
    for name in channels:
        np.testing.assert_allclose(mat.channels[name], csv.channels[name], rtol=1e-7, atol=1e-12)


def test_the_emps_mat_file_gives_the_equations_of_its_csv(shared_data):
    def equations(file, flags=""):
        flags = f"--json --window 6.2 --hop 3.1 {flags}".split()
        run = CliRunner().invoke(main, ["replay", str(shared_data / file), *flags])
        assert run.exit_code == 0, run.output
        events = map(json.loads, run.stdout.splitlines())
        found = [e["equations"]["0-1"]["terms"] for e in events if e["event"] == "window"]
        return [{term: each["value"] for term, each in terms.items()} for terms in found]

    mapping = "--channel displacement=qm --channel force=vir --scale force=35.15065"
    csv = equations("emps/emps_train.csv")
    assert csv[-1]["a"] == pytest.approx(95.1, rel=0.02)
    assert equations("formats/mat/DATA_EMPS.mat", mapping) == [pytest.approx(e, 1e-4) for e in csv]
