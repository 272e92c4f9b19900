"""When to ask an edge node to send its births again."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from rigwatch.core.wire.settings import RIG, SourceSettings
from rigwatch.core.wire.sparkplug.payload import parse_sequence, rebirth_request
from rigwatch.core.wire.sparkplug.session import SparkplugSequenceTracker
from rigwatch.core.wire.sparkplug.topics import SparkplugTopic, parse_topic
from rigwatch.core.wire.topics import matches

# A rebirth interrupts the node's data for every host, so requests are at least this far apart.
MIN_SECONDS_BETWEEN_REQUESTS = 30.0
MAX_TRACKED = 100_000  # nodes, and devices of one node


@dataclass(slots=True)
class _EdgeNodeStatus:
    sequence: SparkplugSequenceTracker = field(default_factory=SparkplugSequenceTracker)
    born: set[str] = field(default_factory=set)  # devices, and "" for the node itself
    gap_at: float | None = None  # when a number was skipped that has not come since
    has_lost: bool = False  # a skipped number can no longer come
    requested_at: float = -math.inf


class RebirthRequester:
    """Asks for a rebirth when data comes for a rig with `rebirth = true`, and either

    - the sender's birth has not been heard since this object was made, or since its death; or
    - a sequence number is missing, and has not come within the rig's `wait`.

    A birth may then have been missed, and with it a change of the aliases.
    """

    def __init__(self, rigs: Mapping[str, SourceSettings]) -> None:
        self._waits = {
            topic.replace(RIG, "+" if source.max_rigs else name): source.payload.wait
            for name, source in rigs.items()
            if source.payload.rebirth
            for topic in source.topic_patterns()
        }
        self._nodes: dict[str, _EdgeNodeStatus] = {}

    def requests(
        self, messages: Iterable[tuple[str, bytes]], wall_time: float
    ) -> list[tuple[str, bytes]]:
        """Take received (topic, payload) pairs, and return those to publish, at QoS 0."""
        topics = [self._update(*each, wall_time) for each in messages] if self._waits else []
        return [(topic, rebirth_request(wall_time)) for topic in topics if topic]

    def _update(self, topic: str, payload: bytes, now: float) -> str | None:
        if (parsed := parse_topic(topic)) is None:
            return None
        node = self._nodes.setdefault(parsed.node_id, _EdgeNodeStatus())
        if len(self._nodes) > MAX_TRACKED:
            del self._nodes[next(iter(self._nodes))]
        _follow(node, parsed, parse_sequence(payload), now)
        is_known = parsed.device in node.born and not node.has_lost
        if is_known and node.gap_at is None:
            return None
        wait = next((wait for each, wait in self._waits.items() if matches(each, topic)), None)
        if wait is None or abs(now - node.requested_at) < MIN_SECONDS_BETWEEN_REQUESTS:
            return None
        if is_known and node.gap_at is not None and abs(now - node.gap_at) < wait:
            return None
        node.requested_at = now
        return parsed.command_topic


def _follow(node: _EdgeNodeStatus, topic: SparkplugTopic, seq: int | None, now: float) -> None:
    if topic.kind != "DATA" and not topic.device:
        node.sequence.restart(seq if topic.kind == "BIRTH" else None)
        node.born, node.gap_at, node.has_lost = set(), None, False
    else:
        expected, missing = node.sequence.expected, set(node.sequence.missing)
        if node.sequence.update(seq) == "after_gap" and expected is not None:
            missing.add(expected)
            node.gap_at = now if node.gap_at is None else node.gap_at
        node.has_lost |= bool(missing - {seq, *node.sequence.missing})
        node.gap_at = node.gap_at if node.sequence.missing else None
    if topic.kind == "BIRTH" and len(node.born) < MAX_TRACKED:
        node.born.add(topic.device)
    elif topic.kind == "DEATH":
        node.born.discard(topic.device)
