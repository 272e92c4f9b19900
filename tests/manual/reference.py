"""Write docs/configuration.md from the settings models.

uv run python -m tests.manual.reference
"""

import json
from typing import NamedTuple

from rigwatch.config import RigConfig
from rigwatch.daemon.config import Config
from tests.conftest import ROOT

PAGE = ROOT / "docs" / "configuration.md"
OPENING = """\
<!-- Written by `python -m tests.manual.reference`, from the settings models. -->
# Configuration

One TOML file. Only a table under `[rigs]` is needed, and it may be empty. Relative paths start from
the file's folder. `rigwatch init RECORDING` suggests one, and `rigwatch check` tries it.
[Running the daemon](operations.md) and [payloads](payloads.md) have examples.
"""
WORDS = {"string": "text", "integer": "whole number", "boolean": "true or false"}
BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}
SCHEMA = Config.model_json_schema()


class Key(NamedTuple):
    table: str
    name: str
    takes: str
    default: str
    meaning: str


def takes(schema):
    options = [each for each in schema.get("anyOf", ()) if each.get("type") != "null"]
    if options:
        return " or ".join(map(takes, options))
    if "prefixItems" in schema:
        return f"two of {takes(schema['prefixItems'][0])}"
    if "enum" in schema:
        return ", ".join(f"`{each}`" for each in schema["enum"])
    if inner := schema.get("items") or schema.get("additionalProperties"):
        return f"{'list' if 'items' in schema else 'table'} of {takes(inner)}"
    kind = {"path": "path", "password": "secret"}.get(schema.get("format"), schema["type"])
    bounds = (f" {sign} {schema[key]:,.10g}" for key, sign in BOUNDS.items() if key in schema)
    return WORDS.get(kind, kind) + ",".join(bounds)


def keys(table="", model=SCHEMA):
    """Every key, table by table."""
    below = []
    for name, schema in model["properties"].items():
        path = f"{table.strip('[]')}.{name}".lstrip(".")
        inner = next(iter(schema.get("anyOf", [schema])))
        for part, heading in (
            (inner, f"[{path}]"),
            (inner.get("items"), f"[[{path}]]"),
            (
                inner.get("additionalProperties"),
                f"[{path}.{'NAME' if name == 'rigs' else 'CHANNEL'}]",
            ),
        ):
            if isinstance(part, dict) and "$ref" in part:
                below.append((heading, SCHEMA["$defs"][part["$ref"].rpartition("/")[2]]))
                break
        else:
            default = schema.get("default")
            shown = "" if default in (None, [], {}) else f"`{json.dumps(default)}`"
            shown = "required" if name in model.get("required", ()) else shown
            yield Key(table, name, takes(schema), shown, " ".join(schema["description"].split()))
    for each in below:
        yield from keys(*each)


def page():
    lines, table = [OPENING.rstrip()], None
    everyday = list(RigConfig.model_fields)
    everyday = everyday[everyday.index("mass") :]
    found = list(keys())
    tables = sorted((key.table for key in found), key=lambda table: "rigs" in table)
    for key in sorted(found, key=lambda key: (tables.index(key.table), key.name not in everyday)):
        if key.table != table:
            table = key.table
            heading = f"`{table}`" if table else "At the top"
            lines += [
                "",
                f"## {heading}",
                "",
                "| Key | Takes | Default | Meaning |",
                "|---|---|---|---|",
            ]
        lines.append(f"| `{key.name}` | {key.takes} | {key.default} | {key.meaning} |")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
