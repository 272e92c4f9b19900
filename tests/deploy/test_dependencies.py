"""pyproject.toml lists the packages that the code imports, and no others."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions

from tests.conftest import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
EXTRAS = [each for extra in PROJECT["optional-dependencies"].values() for each in extra]
REQUIREMENTS = [*PROJECT["dependencies"], *EXTRAS]


def canonical(requirement):
    return re.match(r"[\w.-]+", requirement)[0].lower().replace("_", "-")


def imported_modules():
    """Those of import statements, and the file readers that `import_reader` imports by name."""
    for path in (path for top in ("service", "simulators") for path in (ROOT / top).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_bytes())):
            match node:
                case ast.Import(names=names):
                    yield from (each.name for each in names)
                case ast.ImportFrom(module=name, level=0):
                    yield name
                case ast.Call(
                    func=ast.Name(id="import_reader"), args=[ast.Constant(value=name), *_]
                ):
                    yield name


def test_the_packages_listed_are_the_packages_imported():
    tops = {name.partition(".")[0] for name in imported_modules()}
    outside = tops - sys.stdlib_module_names - {"rigwatch", "rigwatch_sim"}
    providers = packages_distributions()
    imported = {canonical(providers.get(top, [top])[0]) for top in outside}
    assert imported == set(map(canonical, REQUIREMENTS))


def test_each_has_a_lower_bound():
    assert [each for each in REQUIREMENTS if ">=" not in each] == []
