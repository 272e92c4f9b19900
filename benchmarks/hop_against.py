"""A hop's CPU time here, over that in another checkout, in rounds that take turns.

    uv run python -m benchmarks.hop_against OTHER_CHECKOUT

The other checkout needs its own `.venv`. The load is that of `benchmarks.hop`.
"""

import statistics
import subprocess
import sys
from pathlib import Path

ROUNDS = 61
WORKER = """
import sys
from benchmarks.hop import REFERENCE, Bench
benches = {name: Bench(rig) for name, rig in REFERENCE.items()}
for line in sys.stdin:
    print(benches[line.strip()].hop(), flush=True)
"""


def start(checkout):
    command = [checkout / ".venv/bin/python", "-c", WORKER]
    pipe = subprocess.PIPE
    return subprocess.Popen(command, cwd=checkout, stdin=pipe, stdout=pipe, text=True)


def hop(worker, rig):
    print(rig, file=worker.stdin, flush=True)
    return float(worker.stdout.readline())


if __name__ == "__main__":
    with start(Path.cwd()) as here, start(Path(sys.argv[1]).absolute()) as there:
        for rig in ("linear", "Duffing"):
            times = [(hop(here, rig), hop(there, rig)) for _ in range(ROUNDS)]
            ours, theirs = map(min, zip(*times, strict=True))
            median = statistics.median(one / other for one, other in times)
            print(f"{rig}: least {ours:.3f} ms against {theirs:.3f} ms; median ratio {median:.2f}")
