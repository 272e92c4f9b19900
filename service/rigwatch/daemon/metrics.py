"""The metrics. Each shard keeps its own, and the supervisor joins them."""

from collections.abc import Iterable

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    Metric,
    Summary,
    generate_latest,
)
from prometheus_client.core import GaugeMetricFamily

from rigwatch.daemon.logs import log

LAG_BUCKETS_S = (0.05, 0.1, 0.25, 0.5, 1, 2, 5, 15, 60, 300)


class Metrics:
    """One shard's metrics. Counters start again from 0 whenever the shard does."""

    def __init__(self, shard: int) -> None:
        self._shard = str(shard)
        self._registry = registry = CollectorRegistry()

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(name, meaning, labels, "rigwatch", registry=registry)

        def gauge(name: str, meaning: str, *labels: str) -> Gauge:
            return Gauge(name, meaning, labels, "rigwatch", registry=registry)

        self.messages = counter("messages", "Messages received.", "rig")
        self._rejected = counter("rejected_messages", "Messages not usable.", "rig", "reason")
        self.overflow = counter("dropped_messages", "Messages lost to a full queue.", "rig")
        self.dropped = counter("dropped_samples", "Samples decoded but not used.", "rig", "reason")
        self.failures = counter("fit_failures", "Messages on which rigwatch failed.", "rig")
        self.windows = counter("windows", "Windows judged.", "rig", "status")
        self.firing = gauge("alerts_firing", "Alerts that fire now.", "rig")
        self.queue = gauge("queue_bytes", "Messages that wait on disk to be fitted.", "rig")
        self.lag = gauge("lag_seconds", "From arrival to stored events, last message.", "rig")
        self.fit = Summary(
            "rigwatch_fit_seconds", "Decoding and fitting a message.", ["rig"], registry=registry
        )
        self.lags = Histogram(
            "rigwatch_message_lag_seconds",
            "From arrival to stored events, every message.",
            registry=registry,
            buckets=LAG_BUCKETS_S,
        )
        self.lost_sessions = counter("lost_sessions", "Sessions that the broker had forgotten.")
        self.unsafe = gauge("qos0_subscriptions", "Filters that the broker granted at QoS 0.")
        self.outbox = gauge("outbox_events", "Events that wait to be delivered.", "sink")
        self.sink_up = gauge("sink_up", "0 while delivery is failing.", "sink")
        self.delivered = counter("delivered_events", "Events delivered.", "sink")
        self.refused = counter("refused_events", "Events refused for good.", "sink")
        self.evicted = counter("dropped_events", "Events lost to a full outbox.", "sink")

    def reject(self, rig: str, topic: str, reason: str, why: str) -> None:
        """Count and log a message that cannot be used."""
        self._rejected.labels(rig, reason).inc()
        log.warning("message rejected", rig=rig, reason=reason, why=why, topic=topic[:200])

    def collect(self) -> list[Metric]:
        """What belongs to no rig is labelled with the shard, so that all shards' can be joined."""
        families = list(self._registry.collect())
        for family in families:
            family.samples = [
                each
                if each.labels.get("rig")
                else each._replace(labels={**each.labels, "shard": self._shard})
                for each in family.samples
                if not each.name.endswith("_created")
            ]
        return families


def shards_up(ready: Iterable[bool]) -> Metric:
    """The supervisor's own metric, from each shard's readiness in turn."""
    up = GaugeMetricFamily("rigwatch_shard_up", "1 while a shard is ready.", labels=["shard"])
    for shard, is_ready in enumerate(ready):
        up.add_metric([str(shard)], is_ready)
    return up


def exposition(families: Iterable[Metric]) -> bytes:
    """Prometheus's text format, with families of the same name joined."""
    joined: dict[str, Metric] = {}
    for family in families:
        if joined.setdefault(family.name, family) is not family:
            joined[family.name].samples += family.samples

    class Joined:
        def collect(self) -> Iterable[Metric]:
            return joined.values()

    return generate_latest(Joined())
