"""`rigwatch identify`."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rigwatch.cli.flags import FILE, cluster_flag, located, report_flag, rig_flags, settings_from
from rigwatch.cli.output import json_flag, print_json, progress, say_when_compiling, write_page
from rigwatch.core.errors import InputError

if TYPE_CHECKING:
    from rigwatch.core.analyses.equation.prediction.validation import Validation
    from rigwatch.core.analyses.equation.selection.identify import (
        Identification,
        LinkIdentification,
    )
    from rigwatch.core.analyses.modal.identification import ModalResult

# A runner-up that is less probable than this is not worth a line.
CLOSE = 0.05


@click.command()
@click.argument("files", nargs=-1, required=True, type=FILE, metavar="FILE...")
@click.option("--pool", is_flag=True, help="Fit one equation to all the files.")
@click.option(
    "--validate",
    "held_out",
    type=FILE,
    help="Run the equation freely on this other recording. One more --mass at the end is its own.",
)
@rig_flags
@report_flag
@cluster_flag
@json_flag
def command(
    files: tuple[Path, ...],
    pool: bool,
    held_out: Path | None,
    report: Path | None,
    cluster: str | None,
    as_json: bool,
    **flags: Any,
) -> None:
    """Find the equation of motion, or the modes, in each recording.

    A recording has time and, say, displacement and force, as columns with those names.
    Motion at several points, with no force, gives modes.

    \b
    rigwatch simulate duffing --duration 4 --out rig.csv
    rigwatch identify rig.csv --report rig.html
    """
    from rigwatch.io.cluster import spread
    from rigwatch.offline import identify_files

    say_when_compiling()
    _, settings = settings_from(flags)
    if len(settings) not in (1, len(files), len(files) + bool(held_out)):
        raise InputError(f"--mass is given {len(settings)} times, for {len(files)} files")
    sources = [
        (located(path, cluster), settings[i % len(settings)]) for i, path in enumerate(files)
    ]
    own = settings[-1 if len(settings) > len(files) else 0]
    own = own.model_copy(update={"from_s": 0.0, "to_s": None})
    other = (located(held_out, cluster), own) if held_out else None
    jobs = [(sources, other)] if pool else [([each], other) for each in sources]
    names = [", ".join(map(str, files))] if pool else list(map(str, files))
    results = []
    work = partial(identify_files, with_diagram=bool(report))
    with progress("Identifying") as on_progress:
        for done, (found, validation) in enumerate(spread(work, jobs, cluster)):
            name = names[done]
            if as_json:
                checked = {"validation": validation.to_json()} if validation else {}
                print_json({"file": name, **found.to_json(), **checked})
            else:
                click.echo("\n".join([name, *summary(found, validation)]))
            results += [(name, found, validation)] * bool(report)
            on_progress((done + 1) / len(jobs))
    if report:
        from rigwatch.report.equation import equation_page

        write_page(report, equation_page(results, str(held_out or "")))


def summary(found: "Identification | ModalResult", validation: "Validation | None") -> list[str]:
    """A result for people."""
    from rigwatch.core.analyses.modal.identification import ModalResult

    if isinstance(found, ModalResult):
        return [f"  {line}" for line in found.lines()]
    lines = [f"  Cannot tell: {found.reason}."] if found.reason else []
    for each in found.links:
        where = f"{each.link.location}: " * (len(found.links) > 1)
        lines += [f"  {where}{each.equation}", *_term_table(each)]
        lines.append(f"    NMSE {each.equation.nmse:.3g}%")
        if (stuck := each.equation.stuck) is not None:
            lines.append(f"    Stuck for {stuck:.0%} of the time, and fitted while it slides")
        close = [model for model in each.ranked[1:] if model.probability >= CLOSE]
        lines += [f"    Also possible ({m.probability:.0%}): {', '.join(m.terms)}" for m in close]
    if found.modes:
        lines.append(f"  Modes of the linear terms: {', '.join(map(str, found.modes))}")
    lines += [f"  {found.units_note}"] * bool(found.links)
    if validation:
        lines.append(f"  {validation}")
    return lines + [f"  Warning: {each}." for each in found.warnings]


def _term_table(found: "LinkIdentification") -> list[str]:
    """A line for each term, in SI and with a column of units if they are known."""
    equation = found.equation.in_si()
    system = equation.units if equation.is_convertible else None
    rows = [("term", "value", "std", "unit" if system else "", "probability", "")]
    for name, term in equation.terms.items():
        meaning = found.link.meaning(name)
        for key, (value, std) in term.parameters.items():
            unit = system.parameter(name, key).suffix if system else ""
            meaning += f", {key} {value:.4g} ± {std:.2g}{unit}"
        unit = equation.conversion(name).unit if system else ""
        chance = f"{term.probability:.2f}" if found.probabilities else "-"
        rows.append((name, f"{term.value:.5g}", f"{term.std:.2g}", unit, chance, meaning))
    width = max(len(row[3]) for row in rows) + 2 if system else 0
    return [
        f"    {name:14}{value:>12}{std:>10}  {unit.ljust(width)}{chance:>11}  {meaning}".rstrip()
        for name, value, std, unit, chance, meaning in rows
    ]
