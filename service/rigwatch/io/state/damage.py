"""Damaged files that the daemon went on without, each kept with a report of what was lost."""

import zlib
from contextlib import suppress
from pathlib import Path


def quarantine(state_dir: Path, owner: str, name: str, content: bytes, report: str) -> Path:
    """Copy a damaged file of `owner` into `damaged/`. The same content is kept only once."""
    path = state_dir / "damaged" / f"{owner}.{zlib.crc32(content):08x}.{name}"
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(content)
    advice = f"It is kept as damaged/{path.name}. Empty that folder to clear this notice."
    Path(f"{path}.txt").write_text(f"{report} {advice}", "utf-8")
    return path


def damage_reports(state_dir: Path) -> list[tuple[str, str]]:
    """The owner and the report of each damaged file that is still kept."""
    found = []
    for path in sorted(state_dir.glob("damaged/*.txt")):
        with suppress(OSError):
            found.append((path.name.partition(".")[0], path.read_text("utf-8", "replace")))
    return found
