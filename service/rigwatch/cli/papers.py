"""`rigwatch papers`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from rigwatch.cli.output import json_flag, print_json, say_when_compiling

if TYPE_CHECKING:
    from rigwatch.papers.study import PaperCaseStudy

STUDIES = ("systems", "silverbox", "emps", "effects", "wire-rope")


@click.command()
@click.argument("studies", nargs=-1, type=click.Choice(STUDIES), metavar="[STUDY]...")
@click.option(
    "--data",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    metavar="FOLDER",
    help="Where you unpacked the Silverbox and EMPS data sets of nonlinearbenchmark.org.",
)
@click.option(
    "--seed", type=click.IntRange(0, 2**31), default=0, metavar="N", help="Of the simulations."
)
@json_flag
def command(studies: tuple[str, ...], data: Path | None, seed: int, as_json: bool) -> None:
    """Reproduce the two papers: our figures beside theirs.

    Fuentes et al. (2021) have the studies systems, silverbox and emps, and Kerschen et al. (2003)
    have effects and wire-rope. All are run unless some are named. Silverbox and EMPS need --data.
    """
    from rigwatch.papers import reproduce

    say_when_compiling()
    for name in studies or STUDIES:
        study = reproduce(name, data, seed)
        if as_json:
            print_json({"study": name, **study.to_json()})
        else:
            _show(study)


def _show(study: "PaperCaseStudy") -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table

    console = Console(markup=False, highlight=False, emoji=False)
    console.print(study.title, style="bold")
    console.print(study.note)
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    table.add_column(no_wrap=True)
    for heading in ("Published", "Their method", "Our default"):
        table.add_column(heading, overflow="fold")
    for figure in study.figures:
        table.add_row(*figure.cells())
    console.print(table if study.figures else "")
