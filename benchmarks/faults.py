"""Random faults against a real daemon and real servers. Is anything lost, or unannounced?

uv run python -m benchmarks.faults [--faults 200] [--seed 0]

It mounts a tmpfs, so it needs root or user namespaces.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

from tests.daemon import chaos

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--faults", type=int, default=200)
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--keep", type=Path, help="an empty folder, to keep the logs in")
flags = parser.parse_args()


def announce(fault):
    print(time.strftime("%H:%M:%S"), fault, file=sys.stderr)


with tempfile.TemporaryDirectory() as scratch:
    folder = (flags.keep or Path(scratch)).absolute()
    outcome = chaos.run(folder, flags.seed, flags.faults, on_fault=announce)
for fault, count in sorted(outcome.faults.items()):
    print(f"{count:8,}  {fault}")
print()
for name, count in list(vars(outcome).items())[1:]:
    print(f"{count:8,}  {name.replace('_', ' ')}")
sys.exit(not outcome.is_right)
