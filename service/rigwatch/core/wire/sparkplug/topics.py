"""Sparkplug's topics: spBv1.0/GROUP/VERB/NODE, and then /DEVICE for a device's messages."""

from typing import NamedTuple

NAMESPACE = "spBv1.0"
# A node's verbs begin with N, and a device's with D.
_KINDS = ("BIRTH", "DATA", "DEATH")


class SparkplugTopic(NamedTuple):
    group: str
    kind: str  # BIRTH, DATA or DEATH
    node: str
    device: str  # empty in the edge node's own messages

    @property
    def node_id(self) -> str:
        return f"{self.group}/{self.node}"

    @property
    def sender(self) -> str:
        """The node or device in words."""
        node = f"the edge node {self.node_id!r:.100}"
        return f"the device {self.device!r:.100} of {node}" if self.device else node

    @property
    def node_filter(self) -> str:
        """The MQTT filter for the node and all of its devices, which share one sequence number."""
        return f"{NAMESPACE}/{self.group}/+/{self.node}/#"

    @property
    def sender_filter(self) -> str:
        """The MQTT filter for this node or device alone."""
        return self.node_filter.removesuffix("/#") + (f"/{self.device}" if self.device else "")

    @property
    def command_topic(self) -> str:
        return f"{NAMESPACE}/{self.group}/NCMD/{self.node}"


def parse_topic(topic: str) -> SparkplugTopic | None:
    """None unless it is the topic of a birth, of data or of a death."""
    levels = topic.split("/")
    if len(levels) not in (4, 5) or levels[0] != NAMESPACE or not all(levels):
        return None
    _, group, verb, node, *device = levels
    if verb[0] != ("D" if device else "N") or verb[1:] not in _KINDS:
        return None
    return SparkplugTopic(group, verb[1:], node, "".join(device))


def data_topic(topic: str) -> SparkplugTopic:
    """The topic that a configuration names. Raises `ValueError`."""
    parsed = parse_topic(topic)
    if parsed is None or parsed.kind != "DATA" or "+" in parsed or "#" in parsed:
        raise ValueError(
            f"with format = 'sparkplug', a topic is {NAMESPACE}/GROUP/DDATA/NODE/DEVICE or "
            f"{NAMESPACE}/GROUP/NDATA/NODE, with no + or #, and not {topic!r}"
        )
    return parsed
