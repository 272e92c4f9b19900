"""Formats that state their own timing: LabVIEW's .lvm and .tdms, and UFF dataset 58."""

import math
import re
from collections import Counter, defaultdict
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from rigwatch.core.errors import InputError
from rigwatch.core.samples import Array
from rigwatch.io.recordings import cells
from rigwatch.io.recordings.headings import TIME_UNITS, normalize
from rigwatch.io.recordings.layout import detect_encoding
from rigwatch.io.recordings.table import (
    ArrayColumn,
    Table,
    array_column,
    as_floats,
    import_reader,
    spectrum_error,
    table_from_columns,
)
from rigwatch.io.recordings.timebase import simplest_rate


def _rate_from_period(period: float, error: float) -> float:
    """The sample rate for a stated time step that is rounded to within `error`."""
    if not 0 < period < math.inf:
        raise InputError(f"its time step is {period}")
    return simplest_rate(period, error)


def _seconds_per_unit(unit: str) -> float:
    """The length of a unit of time in seconds, or 1 if it is unknown."""
    times, over = TIME_UNITS.get(normalize(unit), (1, 1))
    return times / over


def _is_frequency(*labels: str) -> bool:
    return any(normalize(each).startswith(("hz", "khz", "freq")) for each in labels)


def read_tdms(path: Path, stack: ExitStack) -> list[Table]:
    """A table for each set of channels with the same length and waveform timing."""
    file = stack.enter_context(import_reader("nptdms", "nptdms").TdmsFile.open(path))
    groups: dict[tuple[object, int, float | None, float | None], list[ArrayColumn]] = defaultdict(
        list
    )
    spectra = []
    for channel in (each for group in file.groups() for each in group.channels() if len(each)):
        name, stated = f"{channel.group_name}/{channel.name}", channel.properties
        axis_unit = str(stated.get("wf_xunit_string", ""))
        if _is_frequency(axis_unit, str(stated.get("wf_xname", ""))):
            spectra.append(name)
            continue
        rate = start = None
        if period := stated.get("wf_increment", 0) * _seconds_per_unit(axis_unit):
            rate = _rate_from_period(period, 1e-14 * period)
            start = stated.get("wf_start_offset", 0.0) * _seconds_per_unit(axis_unit)
            if isinstance(start_time := stated.get("wf_start_time"), np.datetime64):
                # LabVIEW writes its own epoch, 1904, for a relative time.
                start += max(float(as_floats(np.array([start_time]))[0]), 0.0)
        key = (None if rate else channel.group_name, len(channel), rate, start)
        groups[key].append(array_column(name, channel, str(stated.get("unit_string", ""))))
    if spectra and not groups:
        raise spectrum_error(f"the axis of {spectra[0]} is frequency")
    return [
        table_from_columns(columns, rate, start) for (_, _, rate, start), columns in groups.items()
    ]


def read_uff(path: Path, stack: ExitStack) -> list[Table]:
    """The time responses among the file's datasets 58."""
    file = import_reader("pyuff", "pyuff").UFF(str(path))
    functions = [file.read_sets(at) for at, kind in enumerate(file.get_set_types()) if kind == 58]
    if not functions:
        raise InputError("it has no dataset 58 between two lines that read exactly '    -1'")
    with path.open("rb") as raw:
        raw.seek(max(0, path.stat().st_size - 4096))
        # The library passes over a dataset that is not closed, and a channel would go missing.
        if not raw.read().rstrip(b" \t\r\n\0\x1a").endswith(b"    -1"):
            raise InputError("its last dataset is cut short")
    histories = [each for each in functions if _is_time_history(each)]
    if not histories:
        first = functions[0]
        evidence = f"function type {first['func_type']}, {first['id1']!r}"
        in_hertz = _is_frequency(first["abscissa_axis_units_lab"])
        if in_hertz or first["func_type"] in (2, 3, 4, 5, 6, 9, 10, 12, 24):
            raise spectrum_error(evidence)
        raise InputError(f"it holds no time history ({evidence})")

    names = [each["id1"] if each["id1"] != "NONE" else each["rsp_ent_name"] for each in histories]
    uses = Counter(names)
    tables = []
    groups: dict[tuple[int, float, float], list[ArrayColumn]] = defaultdict(list)
    for name, each in zip(names, histories, strict=True):
        if uses[name] > 1:
            name = f"{name} node {each['rsp_node']} direction {each['rsp_dir']}"
        if len(each["data"]) < each["num_pts"]:
            raise InputError(
                f"{name} is cut short: {len(each['data'])} of {each['num_pts']} values"
            )
        signal = array_column(
            name, each["data"], each["ordinate_axis_units_lab"].replace("NONE", "")
        )
        seconds = _seconds_per_unit(each["abscissa_axis_units_lab"])
        if each["abscissa_spacing"]:
            period = each["abscissa_inc"] * seconds
            # The step is written with six digits.
            rate = _rate_from_period(period, 5e-6 * 10 ** math.floor(math.log10(abs(period) or 1)))
            groups[signal.length, rate, each["abscissa_min"] * seconds].append(signal)
        else:
            tables.append(
                table_from_columns(
                    [array_column(f"time of {name}", each["x"] * seconds), signal], time=0
                )
            )
    return [
        table_from_columns(columns, rate, start) for (_, rate, start), columns in groups.items()
    ] + tables


def _is_time_history(function: dict[str, Any]) -> bool:
    """Whether a dataset is of function type 1 (time response), or of 0 with a time axis (17)."""
    unit = function["abscissa_axis_units_lab"]
    timed = function["abscissa_spec_data_type"] == 17 or normalize(unit) in TIME_UNITS
    kind = function["func_type"]
    return (kind == 1 and not _is_frequency(unit)) or (kind == 0 and bool(timed))


def read_lvm(path: Path, stack: ExitStack) -> list[Table]:
    """The channels of an .lvm file, with its segments joined. The file is read whole."""
    text = path.read_text(detect_encoding(path), errors="replace")
    # The library starts a segment at every blank line, so only those above a header may stay.
    text = re.sub(r" +$", "", text, flags=re.MULTILINE) if " \n" in text else text
    text = re.sub(r"\n[\t,]*(?=\n(?![A-Za-z*]))", "", text)
    # Not lvm_read.read, which unpickles a file that lies beside this one, and writes one.
    try:
        content = import_reader("lvm_read", "lvm-read").read_str(text)
    except KeyError:
        raise InputError("a segment has no row of names that begins with X_Value") from None
    segments = [content[at] for at in range(content["Segments"]) if len(content[at]["data"])]
    if not segments:
        return []
    first = segments[0]
    if _is_frequency(*first.get("X_Dimension", [])):
        raise spectrum_error("its X dimension is frequency")
    names = first["Channel names"]
    if any(segment["Channel names"] != names for segment in segments):
        raise InputError("its segments have different channels; save each as a file of its own")

    signals = [at for at, name in enumerate(names) if name != "X_Value"][: first["Channels"]]
    groups: dict[bytes, tuple[Array, list[ArrayColumn]]] = {}
    for number, at in enumerate(signals):
        axis = max((x for x in range(at) if names[x] == "X_Value"), default=None)
        time = _lvm_time(segments, number, axis)
        values = np.concatenate([_lvm_column(segment, at) for segment in segments])
        unit = first.get("Y_Unit_Label", [""] * len(signals))[number]
        group = groups.setdefault(time.tobytes(), (time, []))
        group[1].append(array_column(names[at], values, unit))
    return [
        table_from_columns([array_column("X_Value", time, "s"), *columns], time=0)
        for time, columns in groups.values()
    ]


def _lvm_column(segment: dict[Any, Any], at: int) -> Array:
    """One column of a segment, or NaN if its rows are too short to have it."""
    data: Array = segment["data"]
    return data[:, at] if at < data.shape[1] else np.full(len(data), np.nan)


def _lvm_time(segments: list[dict[Any, Any]], channel: int, axis: int | None) -> Array:
    """One channel's times. A segment whose X starts again is placed by its header's clock."""

    def start_time(segment: dict[Any, Any]) -> float:
        return cells.parse_timestamp(f"{segment['Date'][channel]} {segment['Time'][channel]}", None)

    times: list[Array] = []
    for segment in segments:
        if axis is None:
            period = segment["Delta_X"][channel]
            # The step has six decimals or, in exponent notation, seven digits.
            rate = _rate_from_period(
                period, 5e-7 if round(period, 6) == period > 1e-4 else 5e-7 * period
            )
            time = segment["X0"][channel] + np.arange(len(segment["data"])) / rate
        else:
            time = _lvm_column(segment, axis)
        if times and time[0] <= times[0][0]:
            time = time + (start_time(segment) - start_time(segments[0]))
        times.append(time)
    return np.concatenate(times)
