"""Streams whose decoders' snapshots, as a release wrote them, are kept in `released.msgpack`.

To write that file, run this module with the release's `rigwatch` first on the path.
"""

from pathlib import Path

import msgspec
import numpy as np

from rigwatch.core.wire import Decoder
from tests.wire.devices import START
from tests.wire.streams import numbered, own, sent, source

STORED = Path(__file__).with_suffix(".msgpack")
SIZE, STOP = 10, 301  # samples in a message, and messages before the snapshot
COUNTER = {"counter": "seq", "counts": "messages", "wait": 0.5}


def streams():
    """The settings and the messages of each. A loss just before the snapshot leaves some held."""
    rng = np.random.default_rng(0)
    for name, settings, split, jitter in [
        ("noisy", own(clock="noisy", wait=0.5), False, 0.005),
        ("split", source(True, wait=0.5), True, 0),
        ("together", source(True, together=True, wait=0.5), True, 0),
        ("counted", source(True, time=None, **COUNTER), True, 0),
    ]:
        stamp = lambda s, jitter=jitter: START + s + rng.uniform(0, jitter)  # noqa: E731
        messages = sent(numbered(12), SIZE, stamp, int, split)
        del messages[STOP - 5]
        yield name, settings, messages


if __name__ == "__main__":
    stored = {}
    for name, settings, messages in streams():
        decoder = Decoder("own", settings)
        for message in messages[:STOP]:
            decoder.feed(*message, START)
        stored[name] = decoder.snapshot()
    STORED.write_bytes(msgspec.msgpack.encode(stored))
