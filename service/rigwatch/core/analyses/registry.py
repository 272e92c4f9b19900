"""The analyses by name, and the choice among them."""

from collections.abc import Collection
from typing import TypeVar

from pydantic import ValidationError

from rigwatch.core.analyses.equation.analysis import EquationAnalysis
from rigwatch.core.analyses.modal.analysis import ModalAnalysis
from rigwatch.core.analyses.modal.windows import frequency_channels
from rigwatch.core.analysis import Analysis
from rigwatch.core.errors import InputError
from rigwatch.core.settings import RigSettings

AnySettings = TypeVar("AnySettings", bound=RigSettings)

# The first that suits a rig is its default. The equation suits every rig.
ANALYSES: dict[str, type[Analysis]] = {"modal": ModalAnalysis, "equation": EquationAnalysis}


def analysis_for(channels: Collection[str], settings: RigSettings) -> str:
    """The name of the analysis that the settings ask for, or else that these channels suggest."""
    if settings.analysis is None:
        return next(name for name, each in ANALYSES.items() if each.suits(channels, settings))
    if settings.analysis not in ANALYSES:
        raise InputError(f"analysis must be {' or '.join(ANALYSES)}, not {settings.analysis!r}")
    return settings.analysis


def settings_for(channels: Collection[str], rate: float, settings: AnySettings) -> AnySettings:
    """The settings with the defaults of the analysis that these samples get.

    They are the same object if that changes nothing.
    """
    if analysis_for(channels, settings) != "modal":
        return settings
    given = settings.model_dump(exclude_unset=True)
    table = given | {"analysis": "modal"}
    if frequency_channels(channels) and "window" not in given:
        table["window"] = float(f"{1 / rate:.6g}")
    try:
        return settings if table == given else settings.model_validate(table)
    except ValidationError as error:
        problem = error.errors()[0]["msg"].removeprefix("Value error, ")
        raise InputError(f"these channels get the modal analysis, and then {problem}") from None
