"""Which topics a rig listens to, and which rig a topic belongs to."""

from collections.abc import Collection
from itertools import islice

from rigwatch.core.wire.settings import RIG, SPARKPLUG, SourceSettings
from rigwatch.core.wire.sparkplug.topics import data_topic


def matches(pattern: str, topic: str) -> bool:
    """Whether the MQTT filter `pattern` takes `topic` (MQTT 3.1.1, section 4.7)."""
    if pattern == topic:
        return True
    wanted, levels = pattern.split("/"), topic.split("/")
    if topic.startswith("$") and wanted[0] in ("+", "#"):
        return False
    if wanted[-1] == "#":
        wanted, levels = wanted[:-1], levels[: len(wanted) - 1]
    return len(wanted) == len(levels) and all(
        want in ("+", level) for want, level in zip(wanted, levels, strict=True)
    )


def subscriptions(name: str, source: SourceSettings) -> tuple[str, ...]:
    """The MQTT filters of the rig called `name` or, with `max_rigs`, of all that it stands for."""
    return filters_of("+" if source.max_rigs else name, source)


def filters_of(rig: str, source: SourceSettings) -> tuple[str, ...]:
    """The MQTT filters of one rig. In Sparkplug, they take all messages of its edge nodes."""
    topics = source.topic_patterns()
    if source.payload.format == SPARKPLUG:
        topics = tuple(dict.fromkeys(data_topic(topic).node_filter for topic in topics))
    return tuple(topic.replace(RIG, rig) for topic in topics)


def shared_filters(rig: str, source: SourceSettings) -> tuple[str, ...]:
    """For a rig of a wildcard: its filters that also take topics which `rig_of` does not name."""
    return filters_of(rig, source) if source.payload.format == SPARKPLUG else ()


def rig_of(source: SourceSettings, topic: str) -> str | None:
    """The level of `topic` that the wildcard `{rig}` takes, if any. It is untrusted text."""
    for pattern in source.topic_patterns() if source.max_rigs else ():
        if source.payload.format == SPARKPLUG:
            pattern = data_topic(pattern).sender_filter
        if matches(pattern.replace(RIG, "+"), topic):
            return topic.split("/")[pattern.split("/").index(RIG)] or None
    return None


class DottedTopicRestorer:
    """RabbitMQ delivers `a.b/c` as `a/b/c`. This restores the dots that our filters have."""

    def __init__(self, filters: Collection[str]) -> None:
        self._filters = filters
        self._patterns = [each for each in filters if set(each) & set("+#")]
        self._dotted = {each.replace(".", "/"): each for each in sorted(filters) if "." in each}
        self._dotted_patterns = sorted(each for each in self._patterns if "." in each)

    def restore(self, topic: str) -> str | None:
        """The topic as it was sent, if no filter takes it as it came."""
        if not self._dotted or topic in self._filters:
            return None
        if any(matches(each, topic) for each in self._patterns):
            return None
        for pattern in self._dotted_patterns:
            if matches(pattern.replace(".", "/"), topic):
                levels = iter(topic.split("/"))
                wanted = (each for each in pattern.split("/") if each != "#")
                joined = [".".join(islice(levels, each.count(".") + 1)) for each in wanted]
                return "/".join([*joined, *levels])
        return self._dotted.get(topic)
