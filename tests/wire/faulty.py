"""A simulated device with everyday faults of its clock, counter and network."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rigwatch.core.wire import Decoder
from tests.wire.devices import START, disturbed, usable
from tests.wire.streams import RATE, float32, joined, numbered, sent, source

MESSAGES = {"counter": "seq", "counts": "messages"}
SAMPLES = {"counter": "seq", "counts": "samples"}
# For each way of mapping: whether each channel has a topic, and the payload's keys.
MAPPINGS = {
    "stamps": (False, {}),
    "noisy stamps": (False, {"clock": "noisy"}),
    "stamps and seq": (False, MESSAGES | {"clock": "noisy"}),
    "stamps and a counter": (False, SAMPLES),
    "a counter": (False, MESSAGES | {"time": None}),
    "split, stamps and a counter": (True, MESSAGES),
    "split, a counter": (True, MESSAGES | {"time": None}),
}


class Outcome(NamedTuple):
    kept: float  # the share of the samples that arrived
    gaps: int
    time_error: float  # of the last block, in seconds


@dataclass(frozen=True)
class FaultyDevice:
    """The events happen after 40% of its `messages`."""

    mapping: str
    size: int
    messages: int = 200
    wait: float = 5
    resolution: float | str = 0  # of the stamps in seconds, or "float32"
    jitter: float = 0  # as a share of a message's length
    drift: float = 0
    modulus: int = 2**32
    lose: float = 0  # the share of messages, as are the next three
    repeat: float = 0
    wild: float = 0  # with any stamp
    stalled: float = 0  # with a stamp that is 0.4 of a message late
    reorder: int = 0  # places
    jump: float = 0  # seconds by which the clock is set
    outage: int = 0  # messages that are never sent
    restarts: bool = False  # the counter begins again after the outage
    seed: int = 0

    def decoded(self):
        """Fails if channels are skewed, or if samples that were not neighbours are joined."""
        rng, (split, keys) = np.random.default_rng(self.seed), MAPPINGS[self.mapping]
        length, event = self.size / RATE, int(0.4 * self.messages)

        def true_stamp(seconds):
            has_jumped = seconds >= (event - 0.5) * length
            return START + 0.43 + seconds * (1 + self.drift) + self.jump * has_jumped

        def stamp(seconds):
            late = rng.uniform(0, self.jitter) + 0.4 * (rng.random() < self.stalled)
            time = true_stamp(seconds) + late * length
            time = rng.uniform(0, 2 * START) if rng.random() < self.wild else time
            if self.resolution == "float32":
                return float32(time)
            return time // self.resolution * self.resolution if self.resolution else time

        def count(k):
            k -= (event + self.outage) * (self.restarts and k >= event)
            return k * (self.size if keys.get("counts") == "samples" else 1) % self.modulus

        messages = sent(numbered(self.messages * length), self.size, stamp, count, split)
        timed = [(k // (1 + split), message) for k, message in enumerate(messages)]
        timed = [each for each in timed if not event <= each[0] < event + self.outage]
        timed = timed[:8] + disturbed(timed[8:], rng, self.lose, self.repeat, self.reorder)
        decoder, blocks, now = Decoder("own", source(split, wait=self.wait, **keys)), [], 0
        for k, message in timed:
            now = max(now, START + k * length)
            blocks += decoder.feed(*message, now)
        blocks += decoder.flush()
        is_one_clock = not (self.jump or self.wild or self.resolution)
        index, gaps = (usable if is_one_clock else joined)(blocks)
        last = blocks[-1]
        error = last.start - true_stamp(np.nanmin(last.channels["force"], initial=np.inf) / RATE)
        arrived = len({k for k, _ in timed}) * self.size
        return Outcome(len(set(index)) / arrived, gaps, abs(error))
