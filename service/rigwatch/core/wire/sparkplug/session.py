"""What a host remembers of an edge node: its sequence number, and what its births declared."""

from dataclasses import dataclass, field
from difflib import get_close_matches
from itertools import islice
from typing import Literal

from rigwatch.core.wire.sparkplug.payload import DATASET, Metric, text_of

SEQUENCE_MODULUS = 256
MAX_LATE_MESSAGES = 32  # a number that was skipped longer ago than this belongs to a new cycle

Arrival = Literal["next", "after_gap", "late"]


@dataclass(slots=True)
class SparkplugSequenceTracker:
    """Follows `seq`, which counts the messages of a node and all its devices, modulo 256."""

    expected: int | None = None
    missing: list[int] = field(default_factory=list)  # recent numbers that may still come

    def restart(self, seq: int | None) -> None:
        """Begin again at a node's birth, which has this number."""
        self.expected, self.missing = None if seq is None else (seq + 1) % SEQUENCE_MODULUS, []

    def classify(self, seq: int | None) -> Arrival:
        """How a message with this number follows the others. With no number, it is the next."""
        if seq is None or self.expected in (None, seq):
            return "next"
        return "late" if seq in self.missing else "after_gap"

    def update(self, seq: int | None) -> Arrival:
        """Take a message, and return its class."""
        arrival = self.classify(seq)
        if seq is None:
            return arrival
        if arrival == "late":
            self.missing.remove(seq)
            return arrival
        if self.expected is not None:
            skipped = (seq - self.expected) % SEQUENCE_MODULUS
            self.missing += [(self.expected + k) % SEQUENCE_MODULUS for k in range(skipped)]
        self.missing = [
            each
            for each in self.missing
            if 0 < (seq - each) % SEQUENCE_MODULUS <= MAX_LATE_MESSAGES
        ]
        self.expected = (seq + 1) % SEQUENCE_MODULUS
        return arrival


@dataclass(slots=True)
class BirthCertificate:
    """The metrics that a node or device has declared. Its data may have only their aliases."""

    names: dict[int, str] = field(default_factory=dict)  # by alias
    datatypes: dict[str, int] = field(default_factory=dict)  # by name

    @classmethod
    def of(cls, metrics: list[tuple[str | None, Metric]]) -> "BirthCertificate":
        birth = cls()
        for name, metric in metrics:
            if name is None:
                continue
            birth.datatypes[name] = metric.datatype
            if metric.HasField("alias"):
                # An alias that is given twice identifies neither metric.
                is_taken = birth.names.get(metric.alias, name) != name
                birth.names[metric.alias] = "" if is_taken else name
        for name, metric in metrics:
            for column in metric.dataset_value.columns if name else ():
                birth.datatypes[f"{name}/{text_of(column)}"] = DATASET
        return birth

    def declares(self, path: str) -> bool:
        """A DataSet may be null in the birth, and then its columns are not known."""
        return path in self.datatypes or self.datatypes.get(path.rpartition("/")[0]) == DATASET

    def nearest(self, path: str) -> list[str]:
        """A few of the names, with those most like `path` first."""
        names = [name[:100] for name in islice(self.datatypes, 1000)]
        return list(dict.fromkeys(get_close_matches(path, names) + names))[:12]


@dataclass(slots=True)
class EdgeNodeSession:
    """One edge node. Keys are the ids of the devices that the rig reads, or "" for the node."""

    sequence: SparkplugSequenceTracker = field(default_factory=SparkplugSequenceTracker)
    birth_sequence: int | None = None  # bdSeq, which ties a death to the birth that it ends
    births: dict[str, BirthCertificate] = field(default_factory=dict)
    deaths: dict[str, str] = field(default_factory=dict)  # NDEATH or DDEATH, while it is offline
    checksums: dict[int, int] = field(default_factory=dict)  # of the last message with each `seq`
