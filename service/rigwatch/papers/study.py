"""A study's figures, each as published and as found here."""

from dataclasses import asdict, dataclass

import numpy as np

from rigwatch.core.models.equation import Json
from rigwatch.core.samples import Array

Value = float | str | list[str] | None


@dataclass(frozen=True)
class PaperComparison:
    """`paper` is by the published method and `default` by ours. None means that there is none."""

    name: str
    published: Value
    paper: Value
    default: Value

    def cells(self) -> list[str]:
        return [self.name, *map(_cell, (self.published, self.paper, self.default))]


@dataclass(frozen=True)
class PaperCaseStudy:
    """It has no figures if it was skipped, and `note` then says why."""

    title: str
    note: str
    figures: list[PaperComparison]

    def to_json(self) -> Json:
        return {"skipped": not self.figures, **asdict(self)}


def nmse(measured: Array, predicted: Array) -> float:
    """In percent: Fuentes' eq. 24, and Kerschen's eq. 20."""
    return float(100 * np.mean((measured - predicted) ** 2) / np.var(measured))


def _cell(value: Value) -> str:
    if isinstance(value, list):
        return ", ".join(value)
    if isinstance(value, float | int):
        return f"{value:.{3 if abs(value) < 1 else 4}g}"
    return value or "-"
