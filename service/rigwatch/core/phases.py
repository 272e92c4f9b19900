"""The phases of a monitor, and every transition between them.

    waiting ──▶ calibrating ◀──▶ learning ──▶ watching ◀──▶ diagnosing
       ▲                                                         │
       └──────────────── restart, from any phase ────────────────┘

One window may pass through several of the phases before `watching`.
"""

from enum import StrEnum, auto


class Phase(StrEnum):
    """What a monitor does with the next window."""

    WAITING = "waiting"  # for a whole window of samples that it may learn from
    CALIBRATING = "calibrating"  # choosing the filters and the noise model
    LEARNING = "learning"  # gathering the windows of a baseline
    WATCHING = "watching"  # testing each window against the baseline
    DIAGNOSING = "diagnosing"  # windows depart from it, and their cause is being sought

    @property
    def has_baseline(self) -> bool:
        return TRANSITIONS[self] is _WITH_BASELINE


class PhaseTrigger(StrEnum):
    """What ends a phase: the outcome of a window or, for `RESTART`, also a user's command."""

    RESTART = auto()  # all that was learnt is discarded, and only later samples count
    NOT_CALIBRATED = auto()
    CALIBRATED = auto()
    BASELINE_LEARNT = auto()
    DEPARTURE = auto()  # there is a departure that has not been explained yet
    NO_DEPARTURE = auto()


_WITHOUT_BASELINE = {
    PhaseTrigger.RESTART: Phase.WAITING,
    PhaseTrigger.NOT_CALIBRATED: Phase.CALIBRATING,
    PhaseTrigger.CALIBRATED: Phase.LEARNING,
    PhaseTrigger.BASELINE_LEARNT: Phase.WATCHING,
}
_WITH_BASELINE = {
    PhaseTrigger.RESTART: Phase.WAITING,
    PhaseTrigger.DEPARTURE: Phase.DIAGNOSING,
    PhaseTrigger.NO_DEPARTURE: Phase.WATCHING,
}
TRANSITIONS = {
    Phase.WAITING: _WITHOUT_BASELINE,
    Phase.CALIBRATING: _WITHOUT_BASELINE,
    Phase.LEARNING: _WITHOUT_BASELINE,
    Phase.WATCHING: _WITH_BASELINE,
    Phase.DIAGNOSING: _WITH_BASELINE,
}


def next_phase(phase: Phase, trigger: PhaseTrigger) -> Phase:
    """A pair that is not in the table is a fault of the analysis."""
    if trigger not in TRANSITIONS[phase]:
        raise RuntimeError(f"{trigger.name} cannot occur while a monitor is {phase.value}")
    return TRANSITIONS[phase][trigger]
