"""The studies of Fuentes et al. (2021) and Kerschen et al. (2003), run again."""

from pathlib import Path

from rigwatch.papers import effects, emps, silverbox, systems, wire_rope
from rigwatch.papers.measured import MissingDataFile
from rigwatch.papers.study import PaperCaseStudy

_SIMULATED = {"systems": systems, "effects": effects, "wire-rope": wire_rope}
_MEASURED = {"silverbox": silverbox, "emps": emps}


def reproduce(name: str, data: Path | None, seed: int) -> PaperCaseStudy:
    """One study. `data` is the folder of measured recordings; without it, theirs is skipped."""
    study = (_SIMULATED | _MEASURED)[name]
    try:
        return PaperCaseStudy(
            study.TITLE, study.NOTE, list(study.run(data if name in _MEASURED else seed))
        )
    except MissingDataFile as reason:
        return PaperCaseStudy(study.TITLE, f"Skipped: {reason}", [])
