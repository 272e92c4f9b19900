"""rigwatch's own payload."""

import msgspec

from rigwatch.core.samples import Block, is_channel
from rigwatch.core.wire.formats import load_json
from rigwatch.core.wire.limits import Rejected, checked_rate, checked_time, missing
from rigwatch.core.wire.packets import Packet
from rigwatch.core.wire.values import packet_of, parse_count, parse_reading


def encode(block: Block, seq: int | None = None) -> bytes:
    """`block` as rigwatch's own payload. Every digit is kept, and NaN becomes null."""
    head: dict[str, object] = {"t0": float(block.start), "rate": float(block.rate)}
    if seq is not None:
        head["seq"] = int(seq)
    return msgspec.json.encode(head | {name: x.tolist() for name, x in block.channels.items()})


def decode(payload: bytes) -> Packet:
    """The packet in one message. Raises `Rejected`."""
    fields = load_json(payload)
    if not isinstance(fields, dict):
        raise Rejected("malformed", "the message is not a JSON object")
    channels = {name: value for name, value in fields.items() if is_channel(name)}
    if not channels:
        raise missing("channel", fields)
    for key in ("t0", "rate"):
        if key not in fields:
            raise missing(key, fields)
    packet = packet_of(channels, checked_rate(parse_reading("rate", fields["rate"], "bad_rate")))
    packet.stamp = packet.time = checked_time(parse_reading("t0", fields["t0"], "bad_time"))
    if fields.get("seq") is not None:
        packet.count = parse_count("seq", fields["seq"])
    return packet
