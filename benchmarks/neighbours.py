"""How long watched rigs wait while others in their shard do costly work. All are simulated.

    uv run python -m benchmarks.neighbours [CASE ...]

100 rigs of `benchmarks.fleet` learn their baselines from a backlog, and then run live in one shard.
Beside them there is `nothing`; or 100 more, which all lose 5% of their stiffness in the same second
(`diagnoses`); or a structure with 50 channels and modal windows of 30,000 samples (`modes`) or of
180,000, which is nearly the limit (`long_modes`). It is sampled fast, to keep the run short.
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.fleet import BACKLOG_S, RECORDS, SHORT_BASELINE_S, send_backlog, send_live
from rigwatch.core.samples import Block
from rigwatch_sim import Change
from tests.daemon.harness import START, Daemon, binary, binary_rig, blocks_of
from tests.modal.structures import named, response
from tests.servers import Influx, Mosquitto

RIGS, CHANNELS, MODES = 100, 50, 20
KEYS = {"silence": 600, "baseline": SHORT_BASELINE_S}


def oscillators(seconds, faults=()):
    """The settings and the messages of each of `RIGS` rigs."""
    blocks = [blocks_of(seconds, faults, seed) for seed in range(RECORDS)]
    records = [list(map(binary, each)) for each in blocks]
    return [(binary_rig(blocks[0][0]) | KEYS, records[n % RECORDS]) for n in range(RIGS)]


def damaged(seconds):
    return oscillators(seconds, [Change("x", 0.95, at=BACKLOG_S + 10)])


def structure(seconds, rate, window):
    """One window's response, repeated."""
    waves = np.outer(np.arange(1, 2 * MODES, 2), np.arange(1, CHANNELS + 1))
    shapes, frequencies = np.sin(waves * np.pi / (2 * CHANNELS + 1)), np.linspace(0.02, 0.36, MODES)
    values = response(np.random.default_rng(0), window, rate * frequencies, 0.01, rate, shapes)
    whole = Block(0.0, rate, named(values))
    blocks = [whole.cut(second * rate, (second + 1) * rate) for second in range(window)]
    messages = [binary(Block(START + n, rate, blocks[n % window].channels)) for n in range(seconds)]
    return [(binary_rig(whole) | {"window": window, "hop": window, "silence": 600}, messages)]


# The seconds of samples, and the rigs beside the watched ones.
CASES = {
    "nothing": (60, lambda _: []),
    "diagnoses": (60, damaged),
    "modes": (70, partial(structure, rate=3000, window=10)),
    "long_modes": (110, partial(structure, rate=9000, window=20)),
}


def run(folder, case):
    seconds, neighbours = CASES[case]
    settings, records = zip(*oscillators(seconds), *neighbours(seconds), strict=True)
    rigs = {f"rig-{number}": each for number, each in enumerate(settings)}
    with (
        Mosquitto(folder / "mosquitto") as broker,
        Influx(folder / "influx") as influx,
        Daemon(folder, broker, rigs, influx) as daemon,
    ):
        send_backlog(broker, rigs, records)
        daemon.wait_until_idle(len(rigs) * BACKLOG_S, 600)
        finish = partial(daemon.wait_until_idle, len(rigs) * seconds, 600)
        _, lag, number = send_live(broker, rigs, records, finish, BACKLOG_S)
        alerts = influx.query("SELECT rig, message FROM alert")
        modes = len(daemon.rig(f"rig-{len(rigs) - 1}").get("modes") or ())
    print(f"{case}: {len(alerts)} alerts on {len({x['rig'] for x in alerts})} rigs, {modes} modes")
    for name, some in {"watched": lag[number < RIGS], "others": lag[number >= RIGS]}.items():
        if len(some):
            median, tail = np.percentile(some, [50, 99])
            lags = f"median {median:.2f} s, 99% {tail:.2f} s, worst {some.max():.2f} s"
            print(f"  {name:9}{len(some):,} windows: {lags}")


if __name__ == "__main__":
    for name in sys.argv[1:] or CASES:
        with tempfile.TemporaryDirectory() as scratch:
            run(Path(scratch), name)
