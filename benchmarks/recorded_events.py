"""Shows that a change of the code moves no result: records the events of varied replays, and
compares later runs with them.

    uv run python -m benchmarks.recorded_events FOLDER [PATTERN] [--restart]

A replay that FOLDER lacks is recorded. Any other must give the same events: the same words, and
the same numbers to seven digits. With `--restart` the monitor is rebuilt from its snapshot every
seven blocks. The measured records are read from ../shared/data.
"""

import argparse
import json
import math
import time
from fnmatch import fnmatch
from pathlib import Path

from rigwatch.core.monitor import Monitor
from rigwatch_sim.scenarios import SCENARIOS
from tests.core.cases import DUFFING, LINEAR, sensor, times
from tests.core.test_measured import AXIS, DAMPER, with_term
from tests.core.test_rate_change import resampled
from tests.core.watching import altered, in_turn, measured, recut, settings_of, stream

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
SIMULATED = [
    "slow-drift",
    "added-mass",
    "repaired",
    "hot-damage",
    "storey",
    "stop-wear",
    "damper-wear",
    "table-damage",
    "rope-law",
    "soft-mount",
    "hysteresis",
    "two-changes",
    "crack",
    "drag-gone",
    "unseen-force",
    "emps-stuck",
    "clipped",
    "spiking",
    "zero",
    "gain",
    "lost-samples",
    "shaker-off",
]


def scenario(name):
    each = SCENARIOS[name]
    faults = [fault.later(-60) for fault in each.faults]
    return stream(each.rig, 90 if faults else 140, faults), {"baseline": 30} | dict(each.settings)


def axis(change):
    train, pulses = (measured(DATA / "emps" / f"emps_{name}.csv") for name in ("train", "pulses"))
    return in_turn(train, pulses, change(train)), AXIS


def silverbox():
    record = measured(DATA / "silverbox" / "silverbox.csv")
    blocks = in_turn(record.cut(40650, 127400), record.cut(100, 40575))
    return [with_term(each, "x", -0.02 * (each.time >= 100)) for each in blocks], {"baseline": 60}


def damper():
    folder = DATA / "friction-damper"
    slack, tight = (measured(folder / f"sine_0.5Hz_tension{lb}lb.csv") for lb in (20, 35))
    return in_turn(slack, slack, tight, tight, tight), DAMPER


def recurring():
    faults = [times("x", 0.9, at=at, until=at + 3) for at in range(30, 90, 15)]
    return stream(LINEAR, 100, faults), {}


def past_a_limit():
    faults = [times("x", 0.7, ramp=40), sensor("velocity", "stuck", at=80)]
    return stream(DUFFING, 95, faults), {"limits": [{"term": "x", "below": 8500}]}


REPLAYS = {name: lambda name=name: scenario(name) for name in SIMULATED} | {
    "recurring": recurring,
    "limit": past_a_limit,
    "changed-while-learning": lambda: (stream(LINEAR, 70, [times("x", 0.9)]), {"baseline": 45}),
    "paper": lambda: (stream(DUFFING, 40, [times("x", 0.9)]), {"method": "paper"}),
    "measured-emps-offset": lambda: axis(lambda block: with_term(block, "1", -3)),
    "measured-emps-gain": lambda: axis(lambda b: altered(b, force=1.1 * b.channels["force"])),
    "measured-emps-rate": lambda: axis(lambda b: resampled(with_term(b, "v", 40), 1, 2)),
    "measured-silverbox": silverbox,
    "measured-damper": damper,
}


def events_of(name, restart):
    """The events as JSON, and the CPU seconds that the monitor took."""
    blocks, keys = REPLAYS[name]()
    pieces = [piece for block in blocks for piece in recut(block, [round(block.rate)])]
    monitor, events, began = (
        Monitor("rig", settings := settings_of(**keys)),
        [],
        time.process_time(),
    )
    for count, piece in enumerate(pieces, 1):
        events += monitor.feed(piece)
        if restart and count % 7 == 0:
            monitor, caused = Monitor.restore("rig", settings, monitor.snapshot())
            events += caused
    events += monitor.flush()
    spent = time.process_time() - began
    return json.loads(json.dumps([each.to_json() for each in events])), spent


def difference(old, new, where="events"):
    """The first place at which `new` departs from `old`, or None. A key may be added."""
    if isinstance(old, dict) and isinstance(new, dict):
        if where.endswith("terms") and old.keys() != new.keys():
            return f"{where}: {list(old)} became {list(new)}"
        found = (difference(old[key], new.get(key), f"{where}.{key}") for key in old)
        return next(filter(None, found), None)
    if isinstance(old, list) and isinstance(new, list):
        pairs = enumerate(zip(old, new, strict=False))
        found = (difference(*pair, f"{where}[{i}]") for i, pair in pairs)
        count = f"{where}: {len(old)} became {len(new)}" if len(old) != len(new) else None
        return next(filter(None, found), count)
    if isinstance(old, float) and isinstance(new, float) and math.isclose(old, new, rel_tol=1e-7):
        return None
    return None if old == new else f"{where}: {old!r} became {new!r}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("pattern", nargs="?", default="*")
    parser.add_argument("--restart", action="store_true")
    given, moved = parser.parse_args(), 0
    given.folder.mkdir(exist_ok=True)
    for name in (each for each in REPLAYS if fnmatch(each, given.pattern)):
        (events, spent), path = events_of(name, given.restart), given.folder / f"{name}.json"
        if path.exists():
            outcome = difference(json.loads(path.read_text()), events) or "the same"
            moved += outcome != "the same"
        else:
            path.write_text(json.dumps(events))
            outcome = "recorded"
        alerts = sum(each["event"] == "alert" for each in events)
        print(f"{name:24}{len(events):4} events,{alerts:2} on alerts,{spent:5.1f} s: {outcome}")
    raise SystemExit(bool(moved))
