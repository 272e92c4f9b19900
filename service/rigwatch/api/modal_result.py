"""What `identify` returns for a modal analysis."""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from rigwatch.api.result import Result
from rigwatch.core.analyses.equation.prediction.validation import Validation
from rigwatch.core.analyses.equation.selection.identify import LinkIdentification
from rigwatch.core.analyses.modal.identification import ModalResult
from rigwatch.core.errors import InputError
from rigwatch.core.models.equation import Equation, Json
from rigwatch.core.models.modes import Mode, Tone

if TYPE_CHECKING:
    from plotly.graph_objects import Figure


class ModalIdentificationResult(Result):
    """A `Result` with modes and no equations. It prints as a table of the modes."""

    def __init__(self, found: ModalResult) -> None:
        self._modal = found

    def __repr__(self) -> str:
        return "\n".join(self._modal.lines())

    @property
    def identifiable(self) -> bool:
        return bool(self.modes)

    @property
    def reason(self) -> str | None:
        return self._modal.reason

    @property
    def adequate(self) -> bool:
        return self.identifiable

    @property
    def warnings(self) -> tuple[str, ...]:
        return self._modal.warnings

    @property
    def equations(self) -> dict[str, Equation]:
        return {}

    @property
    def modes(self) -> tuple[Mode, ...]:
        return self._modal.modes

    @property
    def tones(self) -> tuple[Tone, ...]:
        return self._modal.tones

    def plot(self, kind: str = "fit", location: str = "0-1") -> "Figure":
        """The `stabilisation` diagram, which is also the default, or the `shapes`."""
        from rigwatch.report.modes import modal_plots

        plots = modal_plots(self._modal)
        if not (plot := plots.get("stabilisation" if kind == "fit" else kind)):
            raise InputError(
                f"there is no plot {kind!r}: {self.reason or f'choose from {list(plots)}'}"
            )
        return plot.figure.update_layout(title=plot.title, margin_t=72, height=420)

    def report(self, path: str | PathLike[str], validation: Validation | None = None) -> None:
        from rigwatch.report.equation import equation_page

        page = equation_page([(Path(path).stem, self._modal, None)])
        Path(path).write_text(page, encoding="utf-8")

    def to_json(self) -> Json:
        return self._modal.to_json()

    def _at(self, location: str) -> LinkIdentification:
        raise InputError("a modal analysis gives modes, and no equation")
