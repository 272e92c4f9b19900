"""Writers of instruments' formats. Each takes columns, with `time` first, and units by name."""

import struct

import numpy as np


def _step_and_signals(columns):
    (_, time), *signals = columns.items()
    return float(time[1] - time[0]), signals


def write_uff(path, columns, units, *, binary=False, directions=None):
    """Dataset 58 or 58b in single precision. In text, zeros fill the last line."""
    step, signals = _step_and_signals(columns)
    content = b""
    for name, values in signals:
        count, direction = len(values), (directions or {}).get(name, 3)
        kind = f"{58:6}"
        if binary:
            kind += f"b{1:6}{2:6}{11:12}{4 * count:12}{0:6}{0:6}{0:12}{0:12}"
        axes = [(17, "s"), (0, units.get(name, "NONE")), (0, "NONE"), (0, "NONE")]
        lines = [
            *("    -1", kind, name, "NONE", "NONE", "NONE", "NONE"),
            f"{1:5}{0:10}{0:5}{0:10} {'NONE':10}{1:10}{direction:4} {'NONE':10}{1:10}{3:4}",
            f"{2:10}{count:10}{1:10}{0:13.5e}{step:13.5e}{0:13.5e}",
            *(f"{code:10}{0:5}{0:5}{0:5} {'NONE':20} {unit:20}" for code, unit in axes),
        ]
        if not binary:
            padded = np.pad(values, (0, -count % 6)).reshape(-1, 6)
            lines += [("%13.5e" * 6) % tuple(row) for row in padded]
        content += "".join(f"{line}\n" for line in lines).encode()
        content += values.astype("<f4").tobytes() * binary + b"    -1\n"
    path.write_bytes(content)


def write_catman(path, columns, units, storage=0):
    """`storage` is 0, 1 or 2, for values of eight, four or two bytes."""

    def text(words):
        return struct.pack("<H", len(words)) + words.encode("cp1252")

    step, signals = _step_and_signals(columns)
    head = text("") * 33 + struct.pack("<hi", len(signals), 0) + bytes(4 * len(signals) + 4)
    body = b""
    for number, (name, values) in enumerate(signals):
        head += struct.pack("<hi", number, len(values)) + text(name) + text(units.get(name, ""))
        head += text("") + struct.pack("<hhdi", 0, 8, 46027.0, 148)
        head += struct.pack("<dd124xB7x", 46027.0, 1e3 * step, storage) + bytes(11)
        if storage == 2:
            body += struct.pack("<dd", values.min(), values.max())
            values = np.round((values - values.min()) / np.ptp(values) * 32767)
        body += values.astype(["<f8", "<f4", "<u2"][storage]).tobytes()
    path.write_bytes(struct.pack("<hi", 5012, 6 + len(head)) + head + body)
