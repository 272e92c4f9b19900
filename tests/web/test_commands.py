import json
import sys

import pytest

from tests.command import attempt
from tests.servers import Server, free_port
from tests.web.fake import TOKEN, rig


def rigwatch(url, *words, token=None):
    return attempt(*words, RIGWATCH_URL=url, RIGWATCH_TOKEN=token)


def test_status_shows_state_equation_and_alerts(serve, fleet):
    fleet.rigs["[red]x"] = rig("[red]x")
    result = rigwatch(serve().url, "status")
    assert result.exit_code == 0
    assert result.stdout.startswith("slide: changed\n  force = ")
    for line in (
        "  warning: Stiffness fell 2.0% (10,000 to 9,800 ± 4)",
        "  warning, acknowledged: No samples for 30 s",
        "new-frame: learning (40%)",
        "[red]x: healthy",
    ):
        assert line in result.stdout.splitlines()


def test_json_is_one_line_for_each_rig(serve, fleet):
    url = serve().url
    lines = rigwatch(url, "status", "--json").stdout.splitlines()
    assert {json.loads(line)["rig"] for line in lines} == set(fleet.rigs)
    assert json.loads(rigwatch(url, "status", "press", "--json").stdout)["state"] == "changed"


def test_ack_and_rebaseline(serve, fleet):
    url = serve().url
    assert json.loads(rigwatch(url, "ack", "press", "--json").stdout)["acknowledged"] is True
    assert "No alert is firing" in rigwatch(url, "ack", "rig-9").stderr
    assert json.loads(rigwatch(url, "rebaseline", "press", "--json").stdout)["state"] == "learning"
    assert fleet.changes == [("ack", "press", "coefficient_drift/1"), ("rebaseline", "press")]


@pytest.mark.parametrize(
    ("words", "why"),
    [
        (["status", "pres"], "no rig 'pres'"),
        (["rebaseline", "nobody"], "no rig 'nobody'"),
        (["ack", "press", "coefficient_drift/1", "typo"], "No alert 'typo'"),
        (["status", "--url", "mqtt://127.0.0.1"], "must look like"),
        (["status", "--url", "http://127.0.0.1:port"], "must look like"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(serve, fleet, words, why):
    result = rigwatch(serve().url, *words)
    assert (result.exit_code, fleet.changes) == (2, [])
    assert why in result.stderr


def test_no_daemon_is_a_plain_failure(tmp_path):
    absent = rigwatch(f"user:hidden@127.0.0.1:{free_port()}", "status")
    assert absent.exit_code == 1
    assert "No daemon answers" in absent.stderr and "hidden" not in absent.stderr
    files = [sys.executable, "-m", "http.server", "--bind", "127.0.0.1", port := free_port()]
    with Server(tmp_path, files, port):
        assert "is not rigwatch" in rigwatch(f"127.0.0.1:{port}", "status").stderr


def test_the_token_comes_from_the_environment_or_the_configuration(serve, fleet, tmp_path):
    site = serve(token=TOKEN)
    # The last ends in the byte E9, which an environment can hold in any locale.
    for wrong in (None, f"{TOKEN}x", f"{TOKEN}\n\udce9"):
        result = rigwatch(site.url, "ack", "press", token=wrong)
        assert (result.exit_code, fleet.changes) == (2, [])
        assert "token" in result.stderr and TOKEN not in result.output
    assert rigwatch(site.url, "ack", "press", token=TOKEN).exit_code == 0

    (tmp_path / "token").write_text(f"{TOKEN}\n")
    config = tmp_path / "rigwatch.toml"
    config.write_text(f'[web]\nlisten = "127.0.0.1:{site.port}"\ntoken = {{ file = "token" }}\n')
    assert rigwatch(None, "rebaseline", "press", "--config", str(config)).exit_code == 0
    assert len(fleet.changes) == 2
