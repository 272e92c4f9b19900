"""Failures that a message explains. Any other exception is a bug, and keeps its traceback."""


class RigwatchError(Exception):
    """The work could not be done, for a reason outside rigwatch (exit status 1)."""


class InputError(RigwatchError, ValueError):
    """A file, payload, flag or setting that its author can mend (exit status 2)."""


class CannotTell(Exception):
    """The data cannot pin an equation down. The message says why, and what to do."""


class BadSamples(CannotTell):
    """The fault is in the samples, not in how the rig was driven."""
