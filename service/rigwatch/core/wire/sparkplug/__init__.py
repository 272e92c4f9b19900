"""Sparkplug B, version 3.0 of the Eclipse Foundation's specification, as a host that only reads.

`payload` parses the protobuf, and `session` follows each edge node's births, deaths and sequence
numbers. `extraction` picks the rig's readings, `merging` and `assembly` make packets of them, and
`backlog` puts historical ones before live ones. `reader` runs these in order. `rebirth` says when
to ask a node for a new birth.
"""
