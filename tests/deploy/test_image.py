"""The Dockerfile's install steps outside Docker, and the stack's own settings and commands."""

import gzip
import json
import os
import shlex
import shutil
import subprocess

import httpx
import pytest

from tests.command import attempt
from tests.conftest import ROOT
from tests.daemon.inline import Receiver
from tests.deploy.files import DOCKER, compose, daemon_from, dockerfile, moved, stack_broker
from tests.manual.page import Page
from tests.servers import program, wait_for


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The image's `bin` folder. Packages come from uv's cache, which `make test` has filled."""
    source, target = tmp_path_factory.mktemp("src"), tmp_path_factory.mktemp("opt")
    context = (DOCKER / "Dockerfile.dockerignore").read_text().split()
    env = os.environ | {"UV_OFFLINE": "1", "PATH": f"{program('uv').parent}:{os.environ['PATH']}"}
    steps = dockerfile()
    stage = steps[steps.index(["FROM", "base AS build"]) : steps.index(["FROM", "base"])]
    for instruction, text in stage:
        words = shlex.split(text.replace("/opt/rigwatch", str(target)))
        if instruction in ("ARG", "ENV"):
            env |= dict(word.split("=", 1) for word in words)
        elif instruction == "COPY":
            for name in words[:-1]:
                assert f"!{name}" in context
                copy = shutil.copytree if (ROOT / name).is_dir() else shutil.copy
                copy(ROOT / name, source / words[-1])
        elif instruction == "RUN" and words[0] == "uv":
            # Copying and compiling every dependency would take longer than all the rest.
            quick = env | {"UV_LINK_MODE": "symlink"}
            del quick["UV_COMPILE_BYTECODE"]
            command = f"{text} --no-compile-bytecode"
            subprocess.run(command, shell=True, cwd=source, env=quick, check=True)
    shutil.rmtree(source)
    return target / "bin"


@pytest.fixture
def stack(tmp_path):
    """The stack's broker, its daemon (not started), and what reaches a stand-in database."""
    subprocess.run(["sh", DOCKER / "make-secrets.sh", tmp_path], check=True)
    with stack_broker() as broker, Receiver() as database:
        places = {"influxdb:8086": f"127.0.0.1:{database.port}", "/secrets": tmp_path}
        yield (
            broker,
            daemon_from(DOCKER / "rigwatch.toml", tmp_path, broker, places),
            database.requests,
        )


def test_the_installed_daemon_starts_serves_its_page_and_is_healthy(installed, stack):
    image, (_, daemon, _) = dict(dockerfile()), stack
    (entrypoint,), (run, config) = json.loads(image["ENTRYPOINT"]), json.loads(image["CMD"])
    assert config in [each["target"] for each in compose()["services"]["rigwatch"]["volumes"]]
    assert not image["USER"].startswith(("0", "root"))
    check = moved(image["HEALTHCHECK"], {image["EXPOSE"]: daemon.port})
    python, *probe = json.loads(check.partition("CMD")[2])

    def is_healthy():
        return subprocess.run([installed / python, *probe], capture_output=True).returncode == 0

    assert not is_healthy()
    daemon.command = [installed / entrypoint, run, daemon.config]
    daemon.settings["shards"] = 1
    with daemon:
        assert is_healthy()
        for path in ("/", "/static/app.js", "/plotly.min.js"):
            assert daemon.http.get(path).status_code == 200


def test_the_readmes_example_works_on_the_built_wheel(installed, tmp_path):
    page = Page("README.md")
    *_, last = (
        subprocess.check_output([installed / command, *words], cwd=tmp_path, text=True)
        for command, *words in page.commands("rigwatch")
    )
    assert set(page.blocks("text")[-1].splitlines()) <= set(last.splitlines())


def test_the_simulators_reach_the_database_and_changes_need_the_token(stack, tmp_path):
    services, (broker, daemon, writes) = compose()["services"], stack
    rigs = list(daemon.settings["rigs"])

    def written():
        return b"".join(gzip.decompress(each.body) for each in writes).decode()

    with daemon:
        for rig in rigs:
            command = moved(
                shlex.join(services[rig]["command"]), {"mqtt://mosquitto:1883": broker.url}
            )
            assert rigwatch(*shlex.split(command), "--duration=6", "--speed=0").exit_code == 0
        wait_for(lambda: all(f"window,rig={rig} " in written() for rig in rigs))
        assert "token is missing" in rigwatch("rebaseline", rigs[0], "--url", daemon.url).stderr
        assert rigwatch("rebaseline", rigs[0], "--config", str(daemon.config)).exit_code == 0
        shown = "".join(daemon.http.get(each).text for each in ("/api/rigs", "/metrics"))

    path, authorization = writes[0].path, writes[0].headers["Authorization"]
    for key in ("org", "bucket"):
        made = services["influxdb"]["environment"][f"DOCKER_INFLUXDB_INIT_{key.upper()}"]
        assert httpx.URL(path).params[key] == made
    assert authorization == f"Token {(tmp_path / 'influxdb-token').read_text()}"
    for secret in ("influxdb-token", "web-token"):
        assert (tmp_path / secret).read_text() not in shown + daemon.log


def rigwatch(*words):
    return attempt(*words, RIGWATCH_TOKEN=None)
