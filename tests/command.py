"""The command, as a user runs it."""

import json

import pytest
from click.testing import CliRunner

from rigwatch.cli.main import main


def attempt(*words, **environment):
    """Run a command in this process, 80 columns wide whatever the terminal is."""
    runner = CliRunner(env={"COLUMNS": "80"} | environment)
    return runner.invoke(main, list(map(str, words)), catch_exceptions=False)


def rigwatch(*words, status=0):
    """The same, and check its exit status."""
    result = attempt(*words)
    assert result.exit_code == status, result.output
    return result


def printed(*words, status=0):
    """The command's JSON Lines: at least one, and with no NaN or infinity in them."""
    output = rigwatch(*words, "--json", status=status).stdout
    assert output, "the command printed nothing"
    return [json.loads(line, parse_constant=pytest.fail) for line in output.splitlines()]
