"""CPU time to decode one hop (3 channels of 2048 samples) in each payload shape.

uv run python -m benchmarks.decoding [CHECKOUT]

With the folder of another checkout, its decoder takes turns with this one, for their ratio.
"""

import importlib
import json
import struct
import sys
import time
from pathlib import Path
from unittest.mock import patch

import numpy as np

from rigwatch.core import wire
from rigwatch.core.wire import SourceSettings
from tests.wire import devices
from tests.wire.devices import RATE, START

CHANNELS = ("displacement", "velocity", "force")
HOPS, ROUNDS = 6, 5
SIZES = (RATE, RATE // 8)


def source(payload, channel):
    channels = {name: channel(k, name) for k, name in enumerate(CHANNELS)}
    return SourceSettings.model_validate({"rate": RATE, "payload": payload, "channels": channels})


def cases(record, size):
    """For each shape: its settings and its messages, which hold `size` samples if they can."""
    blocks = [block for _, block in devices.blocks_of(record, size)]
    yield "binary, interleaved", devices.example("fastest"), list(devices.fastest(record, size))
    counted = {"format": "binary", "header": ["f64 t0", "u64 n"], "time": "t0"}
    counted |= {"counter": "n", "counts": "samples"}
    yield (
        "binary, a topic for each channel",
        source(counted, lambda _, name: {"topic": name}),
        [
            (name, struct.pack("<dQ", block.start, k * size) + x.astype("<f4").tobytes())
            for k, block in enumerate(blocks)
            for name, x in block.channels.items()
        ],
    )
    short = {name: x.round(5) for name, x in record.items()}
    yield "own JSON, 6 digits", SourceSettings(), list(devices.own(short, size))
    yield "own JSON, 17 digits", SourceSettings(), list(devices.own(record, size))
    lists = [
        (block.start, {name: x.round(5).tolist() for name, x in block.channels.items()})
        for block in blocks
    ]
    mapped = {"format": "json", "topic": "t", "time": "t"}
    yield (
        "nested JSON, noisy stamps",
        source(mapped | {"clock": "noisy"}, lambda _, name: {"field": f"d.{name}"}),
        [("t", json.dumps({"t": start, "d": x}).encode()) for start, x in lists],
    )
    yield (
        "JSON, a topic for each channel",
        source(mapped, lambda _, name: {"topic": name, "field": "d"}),
        [(n, json.dumps({"t": t, "d": x[n]}).encode()) for t, x in lists for n in CHANNELS],
    )
    samples = [
        (START * 10**9 + k * 10**9 // RATE, {name: float(x[k]) for name, x in short.items()})
        for k in range(HOPS * RATE)
    ]
    lines = [f"rig {','.join(f'{n}={v}' for n, v in x.items())} {t}" for t, x in samples]
    yield (
        "line protocol",
        source({"format": "line", "topic": "t"}, lambda *_: {}),
        [("t", "\n".join(lines[k : k + size]).encode()) for k in range(0, len(lines), size)],
    )
    rows = [{"t": t // 10**6} | x for t, x in samples]
    yield (
        "JSON, an array of single samples",
        source(mapped | {"time_unit": "ms"}, lambda *_: {}),
        [("t", json.dumps(rows[k : k + size]).encode()) for k in range(0, len(rows), size)],
    )
    yield (
        "JSON, one sample a message",
        source(mapped | {"time_unit": "ms"}, lambda *_: {}),
        [("t", json.dumps(row).encode()) for row in rows],
    )


def wire_of(checkout):
    """The `rigwatch.core.wire` of another checkout, beside ours."""
    with patch.dict(sys.modules), patch("sys.path", [str(Path(checkout, "service")), *sys.path]):
        for name in [name for name in sys.modules if name.partition(".")[0] == "rigwatch"]:
            del sys.modules[name]
        return importlib.import_module("rigwatch.core.wire")


def cost(package, settings, messages):
    """CPU seconds for each second of samples after the first, and those samples of one channel."""
    settings = package.SourceSettings(**settings.model_dump(exclude_defaults=True))
    decoder, first = package.Decoder("own", settings), len(messages) // HOPS
    blocks = [block for message in messages[:first] for block in decoder.feed(*message)]
    began = time.process_time()
    blocks += [block for message in messages[first:] for block in decoder.feed(*message)]
    seconds = (time.process_time() - began) / (HOPS - 1)
    return seconds, b"".join(x.channels["force"].tobytes() for x in blocks + decoder.flush())


def main():
    rng, packages = np.random.default_rng(0), [wire, *map(wire_of, sys.argv[1:2])]
    record = {name: rng.normal(size=HOPS * RATE) for name in CHANNELS}
    runs = {(name, size): case for size in SIZES for name, *case in cases(record, size)}
    least = {key: np.full(len(packages), np.inf) for key in runs}
    # The cases take turns, so that a busy spell of the machine spoils none of them alone.
    for _ in range(ROUNDS):
        for key, case in runs.items():
            seconds, samples = zip(*(cost(each, *case) for each in packages), strict=True)
            assert len(set(samples)) == 1 and len(samples[0]) > 8 * (HOPS - 1) * RATE, key
            least[key] = np.minimum(least[key], seconds)
    print(f"{'ms for a hop (× as fast as the other)':38}{'1 s blocks':>18}{'1/8 s blocks':>18}")
    for name in dict.fromkeys(name for name, _ in runs):
        cells = [
            f"{ours * 1e3:.3f}" + "".join(f" ({other / ours:4.1f})" for other in others)
            for ours, *others in (least[name, size] for size in SIZES)
        ]
        print(f"{name:38}{cells[0]:>18}{cells[1]:>18}")


if __name__ == "__main__":
    main()
