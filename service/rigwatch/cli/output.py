"""What commands print: results on standard output, progress on standard error."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rigwatch.core.errors import InputError

if TYPE_CHECKING:
    from rigwatch.core.events import Event

json_flag = click.option("--json", "as_json", is_flag=True, help="Print JSON Lines only.")


def print_json(record: dict[str, Any]) -> None:
    """One line of JSON Lines."""
    click.echo(json.dumps(record, allow_nan=False))


def write_page(path: Path, page: str) -> None:
    try:
        path.write_text(page, encoding="utf-8")
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
    click.echo(f"Wrote {path}", err=True)


@contextmanager
def progress(label: str) -> Iterator[Callable[[float], None]]:
    """A bar on a terminal's standard error. Call what it yields with the share done, 0 to 1."""
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(
        console=console, transient=True, disable=not console.is_terminal, redirect_stdout=False
    ) as bar:
        task = bar.add_task(escape(label), total=1.0)
        yield lambda share: bar.update(task, completed=share)


def say_when_compiling() -> None:
    """For the rest of this command, explain on standard error a wait for the compiler."""
    from rigwatch.io.compilation import COMPILING, NumbaCompilationListener

    # A progress bar redirects `sys.stderr`, to print above itself.
    watch = NumbaCompilationListener(lambda: click.echo(COMPILING, file=sys.stderr))
    click.get_current_context().with_resource(watch)


def describe(event: "Event") -> str:
    """An event for people, without its time or rig."""
    from rigwatch.core.events import AlertEvent, BaselineEvent
    from rigwatch.core.models.equation import written

    if isinstance(event, AlertEvent):
        return f"{event.state} {event.kind} ({event.severity}): {event.message}"
    equations = written(event.equations)
    if event.modes:
        equations = [f"modes at {', '.join(f'{each.frequency:.4g}' for each in event.modes)} Hz"]
    if isinstance(event, BaselineEvent):
        return "\n  ".join([event.message, *equations, *event.warnings])
    return f"{event.status}: {event.reason or '; '.join(equations)}"


def moment(time: float) -> str:
    from rigwatch.core.samples import is_date

    if is_date(time):
        return f"{datetime.fromtimestamp(time, UTC).astimezone():%Y-%m-%d %H:%M:%S %Z}"
    return f"{time:.1f} s"
