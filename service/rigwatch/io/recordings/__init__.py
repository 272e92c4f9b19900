"""Recordings: files of samples, as people and instruments save them."""

from rigwatch.io.recordings.channel_units import ReadingNotes
from rigwatch.io.recordings.read import blocks_from_arrays, read_blocks, read_recording
from rigwatch.io.recordings.write import write_recording

__all__ = ["ReadingNotes", "blocks_from_arrays", "read_blocks", "read_recording", "write_recording"]
