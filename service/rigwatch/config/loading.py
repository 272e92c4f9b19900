"""Read the TOML file."""

import re
import tomllib
import unicodedata
from pathlib import Path
from typing import Any, Literal

from rigwatch.config.checking import validated
from rigwatch.config.files import BACKSLASH, read_text
from rigwatch.config.tables import ConfigTables
from rigwatch.core.errors import InputError


def read_tables(path: Path) -> dict[str, Any]:
    text = read_text(path)
    try:
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}{_syntax_hint(text, error)}") from None


def load_table(path: Path, only: Literal["rigs", "web", "state_dir"]) -> ConfigTables:
    """One key of a file. The others keep their defaults, so their secrets need not be at hand."""
    tables = {key: value for key, value in read_tables(path).items() if key == only}
    return validated(ConfigTables, tables, str(path), path.parent)


def _syntax_hint(text: str, error: Exception) -> str:
    """A hint at a look-alike character or a stray backslash.

    The line itself is not quoted, since it may hold a secret.
    """
    if place := re.search(r"line (\d+), column (\d+)", str(error)):
        line, column = text.split("\n")[int(place[1]) - 1], int(place[2]) - 1
        character = line[column:][:1]
        if "\\" in line[max(column - 2, 0) : column]:
            return f"; {BACKSLASH}"
        if line.startswith("```"):
            return "; remove the ``` lines that came with the copied text"
        if not character.isascii():
            name = unicodedata.name(character, "character that has no name").lower()
            return f", at a {name}; retype it, or put the name that holds it in plain quotes"
    return ""
