"""The analyses by name, and the choice among them."""

from collections.abc import Collection

from rigwatch.core.analyses.equation.analysis import EquationAnalysis
from rigwatch.core.analysis import Analysis
from rigwatch.core.errors import InputError
from rigwatch.core.settings import RigSettings

# The first that suits a rig is its default. The equation suits every rig.
ANALYSES: dict[str, type[Analysis]] = {"equation": EquationAnalysis}


def analysis_for(channels: Collection[str], settings: RigSettings) -> str:
    """The name of the analysis that the settings ask for, or else that these channels suggest."""
    if settings.analysis is None:
        return next(name for name, each in ANALYSES.items() if each.suits(channels, settings))
    if settings.analysis not in ANALYSES:
        raise InputError(f"analysis must be {' or '.join(ANALYSES)}, not {settings.analysis!r}")
    return settings.analysis
