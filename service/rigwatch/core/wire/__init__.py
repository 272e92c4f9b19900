"""Messages to blocks of samples, with no I/O and no clock.

`formats` parses a message into records, and `mapping` reads a packet of readings from a record
(`native` does both for our own payload). `timing` gives each packet its sample times, by `stamps`,
`coarse_stamps` or a `counter`. `align` merges the channels, and `drift_correction` keeps the
result near the device's clock. `decoder` runs these in order, and `snapshot` stores their state.
"""

from rigwatch.core.wire.align import Aligner
from rigwatch.core.wire.decoder import Decoder
from rigwatch.core.wire.limits import Rejected
from rigwatch.core.wire.native import encode
from rigwatch.core.wire.settings import ChannelSettings, PayloadSettings, SourceSettings
from rigwatch.core.wire.topics import matches, rig_of, subscriptions

__all__ = [
    "Aligner",
    "ChannelSettings",
    "Decoder",
    "PayloadSettings",
    "Rejected",
    "SourceSettings",
    "encode",
    "matches",
    "rig_of",
    "subscriptions",
]
