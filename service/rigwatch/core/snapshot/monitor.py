"""The schema of a monitor's snapshot."""

from rigwatch.core.alerts import AlertLedger
from rigwatch.core.snapshot.format import (
    Fields,
    SnapshotFormat,
    StoredFieldSchema,
    migration,
    pack_fields,
)
from rigwatch.core.snapshot.shared import SHARED, VERSION
from rigwatch.core.state import MonitorState
from rigwatch.core.stream.hop_buffer import HopSamples, SampleGrid
from rigwatch.core.stream.timeline import OutOfSequenceBlock, Timeline
from rigwatch.core.tracking.degradation import DegradationFilter
from rigwatch.core.tracking.forecasts import Forecaster
from rigwatch.core.tracking.trend import Trend


def _monitor_from_1(old: Fields) -> Fields:
    """Version 1 had only the equation analysis, and held its fields beside the monitor's."""
    moved = ("refusal", "optics", "precisions", "course", "beliefs", "findings", "channels")
    analysis = {name: old[name] for name in (*moved, "baseline")}
    if old["beliefs"]:
        phase = "watching" if old["beliefs"]["doubted"] is None else "diagnosing"
    elif old["course"]:
        phase = "learning" if old["course"]["amplitude"] else "calibrating"
    else:
        phase = "waiting"
    own = {name: value for name, value in old.items() if name not in moved}
    return migration(
        {"unlearnable": "learn_after"},
        phase=phase,
        analysis="equation",
        analysis_snapshot=pack_fields(1, analysis),
        used=None,
        learning_s=0.0,
        restart_reason="",
        stalled=None,
        forecasts={"trends": {}, "held": {}, "issued": {}, "reached": []},
    )(own | {"basis": old["basis"] | {"analysis": "None", "band": "None"}})


MONITOR_FORMAT = SnapshotFormat(
    MonitorState,
    VERSION,
    {
        **SHARED,
        MonitorState: StoredFieldSchema(
            "timeline ledger basis analysis analysis_snapshot phase clock latest used baseline "
            "limits forecasts learn_after learning_s restart_reason stalled",
            {1: _monitor_from_1},
        ),
        Forecaster: StoredFieldSchema("trends held issued reached"),
        Trend: StoredFieldSchema(
            "margin time_unit last_window opened temperature sums readings scatter scatter_count "
            "filter"
        ),
        DegradationFilter: StoredFieldSchema("weight age mean covariance readings"),
        AlertLedger: StoredFieldSchema("rig firing"),
        Timeline: StoredFieldSchema(
            "window hop lateness grid clocks strays dropped is_abandoned",
            {1: migration(is_abandoned=False)},
        ),
        SampleGrid: StoredFieldSchema(
            "origin rate phase oldest newest closed open kept marks backlog",
            {1: migration(backlog=None)},
        ),
        HopSamples: StoredFieldSchema("arrived channels"),
        OutOfSequenceBlock: StoredFieldSchema("start rate channels newest"),
    },
    "a rig's stored state",
)
