"""How `status`, `ack` and `rebaseline` find the daemon."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from rigwatch.cli.output import json_flag

if TYPE_CHECKING:
    from rigwatch.web.client import ApiClient


def daemon_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Adds `--url`, `--config` and `--json`."""
    url = click.option(
        "--url",
        metavar="URL",
        help="The daemon's address.  [default: $RIGWATCH_URL, or http://127.0.0.1:8750]",
    )
    config = click.option(
        "--config",
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
        help="The daemon's configuration, to take the address and the token from.",
    )
    return url(config(json_flag(command)))


def connect(url: str | None, config: Path | None) -> "ApiClient":
    """Flags come first, then the configuration, then the environment."""
    from rigwatch.config.web import WebSettings
    from rigwatch.web.client import ApiClient

    web = WebSettings()
    if config:
        from rigwatch.config import load_table

        web = load_table(config, "web").web
    else:
        url = url or os.environ.get("RIGWATCH_URL")
    token = web.token.get_secret_value() if web.token else os.environ.get("RIGWATCH_TOKEN", "")
    return ApiClient(url or web.url, token.strip())
