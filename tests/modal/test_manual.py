"""The manual's page on modes, as far as the daemon, which `test_building.py` runs."""

import tomllib
from contextlib import chdir

from rigwatch.core.wire import Decoder
from rigwatch.daemon.config import Config
from tests.command import rigwatch
from tests.manual.page import Page

PAGE = Page("docs/modes.md")


def test_the_commands_find_five_modes_name_the_storey_and_write_a_configuration(tmp_path):
    with chdir(tmp_path):
        said = {
            words[1]: rigwatch(*words[1:]).stdout
            for words in PAGE.commands("rigwatch")
            if words[1] not in ("run", "publish", "status")
        }
        proposed = tomllib.loads(rigwatch("init", "healthy.csv").stdout)["rigs"]["healthy"]
    assert [line.split()[0] for line in said["identify"].splitlines()[2:]] == list("12345")
    assert "storey 3" in said["replay"] and "; 1 alert." in said["replay"], said["replay"]
    assert "Stabilisation diagram" in (tmp_path / "modes.html").read_text("utf-8")
    config = Config.model_validate(tomllib.loads((tmp_path / "rigwatch.toml").read_text("utf-8")))
    assert (config.rigs["tower"].analysis, config.rigs["tower"].hop) == ("modal", 120)
    assert [proposed[key] for key in ("window", "hop", "baseline")] == [600, 600, 7 * 86400]

    (row,) = PAGE.blocks("json")
    decoder = Decoder("deck", config.rigs["tower"])
    (block,) = [*decoder.feed("rigwatch/deck/samples", row.encode()), *decoder.flush()]
    assert (block.channels["frequency_2"].tolist(), round(1 / block.rate)) == ([5.19], 3600)


def test_the_python_example_runs():
    exec(*PAGE.blocks("python"), found := {})
    assert len(found["result"].modes) == 5 and found["figure"].data
