"""The schema of the equation analysis's snapshot, and its migration from version 1."""

from rigwatch.core.analyses.equation.baseline.comparison import Baseline, LinkBaseline
from rigwatch.core.analyses.equation.baseline.training import TrainingState
from rigwatch.core.analyses.equation.design.filters import FilterScales
from rigwatch.core.analyses.equation.design.gram import Gram
from rigwatch.core.analyses.equation.design.hidden import HiddenState
from rigwatch.core.analyses.equation.design.link import RestCriterion
from rigwatch.core.analyses.equation.diagnosis.detector_state import DetectorState
from rigwatch.core.analyses.equation.diagnosis.explanation import (
    CoefficientChange,
    LinkDiagnosis,
    RigDiagnosis,
)
from rigwatch.core.analyses.equation.diagnosis.pooling import SlowDriftPool
from rigwatch.core.analyses.equation.diagnosis.rate_change import BaselineAtRate
from rigwatch.core.analyses.equation.selection.fit import LinkCalibration, LinkFit
from rigwatch.core.analyses.equation.selection.survey import SignalSurvey
from rigwatch.core.analyses.equation.state import EquationState
from rigwatch.core.analyses.equation.windows.builder import Corrections, Preprocessing
from rigwatch.core.analyses.equation.windows.statistics import WindowStatistics
from rigwatch.core.models.elements import ParameterValues
from rigwatch.core.snapshot.format import Schema, SnapshotFormat, StoredFieldSchema, migration
from rigwatch.core.snapshot.shared import SHARED, VERSION

_STATE_FROM_1 = migration(
    {
        "optics": "preprocessing",
        "course": "training",
        "beliefs": "detection",
        "baseline": "summary",
        "findings": "changes",
        "channels": "channel_faults",
    },
    original=None,
    former_levels={},
    hidden_states={},
)
_LINK_BASELINE_FROM_1 = migration(
    {
        "least": "min_change",
        "shared": "projections",
        "per_degree": "temperature_slope",
        "per_degree_std": "temperature_slope_std",
        "trail": "minor_terms",
        "slips": "kinematic_residuals",
    }
)
_DETECTOR_FROM_1 = migration(
    {
        "agreed": "agreed_at",
        "calm": "unchanged_at",
        "slow": "pools",
        "stirred": "suspected_hop",
        "doubted": "departure_hop",
        "waited": "attempts",
    },
    resized_hops=0,
    mismatch_hops=0,
    transients=0,
    inconsistent_hops=0,
    is_overdue=False,
    last_hop=None,
    examined_hop=None,
    findings=None,
    tracker={"tracks": {}},
    caveat=None,
)

_SCHEMA: Schema = {
    EquationState: StoredFieldSchema(
        "preprocessing precisions training detection summary original refusal former_levels "
        "changes channel_faults hidden_states",
        {1: _STATE_FROM_1},
    ),
    Preprocessing: StoredFieldSchema(
        "channels centres survey terms calibrations whitening",
        {1: migration({"tunings": "calibrations"})},
    ),
    SignalSurvey: StoredFieldSchema("scales noise motion_bandwidth"),
    FilterScales: StoredFieldSchema(
        "rate bandwidth drift_s highpass_s band residual", {1: migration(band=None, residual=0.0)}
    ),
    LinkCalibration: StoredFieldSchema(
        "misfit inflation noise most_rows parameters rest usable",
        {1: migration({"shapes": "parameters"}, rest=None, usable=1.0)},
    ),
    RestCriterion: StoredFieldSchema("speed sticks"),
    ParameterValues: StoredFieldSchema(
        "values rms_displacement",
        {1: lambda old: {"values": [old["value"]], "rms_displacement": old["pivot"]}},
    ),
    HiddenState: StoredFieldSchema("values states bounds"),
    TrainingState: StoredFieldSchema(
        "after counted seconds windows offered stride amplitude warnings loops",
        {1: migration({"lessons": "windows"}, loops={})},
    ),
    WindowStatistics: StoredFieldSchema(
        "grams channel_statistics motion temperature_sum readings",
        {1: migration({"vitals": "channel_statistics", "warmth": "temperature_sum"})},
    ),
    Gram: StoredFieldSchema("white plain rows"),
    Baseline: StoredFieldSchema(
        "links channel_statistics windows temperatures",
        {1: migration({"vitals": "channel_statistics"})},
    ),
    BaselineAtRate: StoredFieldSchema("preprocessing baseline"),
    LinkBaseline: StoredFieldSchema(
        "fit min_change projections scatter temperature_slope temperature_slope_std minor_terms "
        "noise error force nonlinear kinematic_residuals acceleration",
        {1: _LINK_BASELINE_FROM_1},
    ),
    LinkFit: StoredFieldSchema("columns values covariance"),
    DetectorState: StoredFieldSchema(
        "baseline explanation agreed_at unchanged_at pools suspected_hop departure_hop attempts "
        "resized_hops mismatch_hops transients inconsistent_hops is_overdue last_hop examined_hop "
        "findings tracker caveat",
        {1: _DETECTOR_FROM_1},
    ),
    RigDiagnosis: StoredFieldSchema(
        "links corrections symptoms alternatives", {1: migration({"rivals": "alternatives"})}
    ),
    LinkDiagnosis: StoredFieldSchema(
        "changes residual unexplained level fitted", {1: migration(level=1.0, fitted={})}
    ),
    CoefficientChange: StoredFieldSchema(
        "expected size std critical alternatives total_std",
        {1: migration({"rivals": "alternatives"}, total_std=0.0)},
    ),
    Corrections: StoredFieldSchema("sizes parameters", {1: migration({"shapes": "parameters"})}),
    SlowDriftPool: StoredFieldSchema(
        "scores pool pooled has_symptom extrapolation",
        {1: migration({"tainted": "has_symptom"}, extrapolation=0.0)},
    ),
}
EQUATION_FORMAT = SnapshotFormat(
    EquationState, VERSION, {**SHARED, **_SCHEMA}, "a rig's stored state"
)
