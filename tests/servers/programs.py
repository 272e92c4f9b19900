"""Finds each program that a test needs, or obtains it into `.tools/` without being root.

`python -m tests.servers` obtains them all.
"""

import asyncio
import os
import shlex
import shutil
import subprocess
import sysconfig
import tempfile
from pathlib import Path

import pytest

TOOLS = Path(__file__).resolve().parents[2] / ".tools"


class Unavailable(Exception):
    pass


def _from_conda_forge(spec, folder):
    import rattler

    async def install():
        cache = TOOLS / "cache"
        records = await rattler.solve(
            ["conda-forge"],
            [spec],
            gateway=rattler.Gateway(cache_dir=cache),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, folder, cache_dir=cache, show_progress=False)

    try:
        asyncio.run(install())
    except Exception as error:
        raise Unavailable(f"conda-forge gave no {spec}: {error}") from None
    return []


def _from_debian(package, folder):
    """Unpack a package and the dependencies that this machine lacks. Returns their libraries."""
    if not shutil.which("apt-get"):
        raise Unavailable(f"Debian's {package} needs apt-get")
    lists = TOOLS / "cache" / "apt"
    (lists / "partial").mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as debs:
        Path(debs, "partial").mkdir()
        options = [f"Dir::State::lists={lists}", f"Dir::Cache={debs}"]
        options += [f"Dir::Cache::archives={debs}", "Debug::NoLocking=1"]
        apt = ["apt-get", "-qq", *(f"-o{option}" for option in options)]
        download = ["install", "--reinstall", "--download-only", "--no-install-recommends"]
        try:
            for command in (["update"], [*download, package]):
                subprocess.run(apt + command, check=True, capture_output=True, text=True)
        except subprocess.CalledProcessError as error:
            raise Unavailable(f"apt-get gave no {package}: {error.stderr.strip()}") from None
        for deb in Path(debs).glob("*.deb"):
            subprocess.run(["dpkg", "-x", deb, folder], check=True)
    arch = sysconfig.get_config_var("MULTIARCH")
    inner = ("", "systemd", "pulseaudio")
    return [folder / top / arch / each for top in ("usr/lib", "lib") for each in inner]


# For each program: how it is obtained, its package, and where it lies in that package.
PROGRAMS = {
    "mosquitto": (_from_conda_forge, "mosquitto 2.*", "sbin/mosquitto"),
    "mosquitto_passwd": (_from_conda_forge, "mosquitto 2.*", "bin/mosquitto_passwd"),
    "nats-server": (_from_debian, "nats-server", "usr/sbin/nats-server"),
    "influxd": (_from_debian, "influxdb", "usr/bin/influxd"),
    "prometheus": (_from_conda_forge, "prometheus", "bin/prometheus"),
    "chromium": (_from_debian, "chromium", "usr/lib/chromium/chromium"),
    "systemd-analyze": (_from_debian, "systemd", "usr/bin/systemd-analyze"),
    "docker-compose": (_from_conda_forge, "docker-compose", "bin/docker-compose"),
    "etcd": (_from_conda_forge, "etcd", "bin/etcd"),
    "kube-apiserver": (_from_conda_forge, "kubernetes-server", "bin/kube-apiserver"),
    "kubectl": (_from_conda_forge, "kubernetes-client", "bin/kubectl"),
}
# Too large to obtain for every run of the tests.
FOR_BENCHMARKS = {
    "rabbitmq-server": (_from_conda_forge, "rabbitmq-server", "bin/rabbitmq-server"),
    "epmd": (_from_conda_forge, "rabbitmq-server", "bin/epmd"),
}
# Any version of these will do, and `make` provides uv. The rest must be the expected builds.
FROM_THE_MACHINE = ("chromium", "systemd-analyze", "uv")


def _found(name):
    folders = [str(TOOLS / "bin"), *(os.get_exec_path() if name in FROM_THE_MACHINE else ())]
    found = shutil.which(name, path=os.pathsep.join(folders))
    return found and Path(found)


def obtain(name):
    """The path of a program. Raises `Unavailable` if this platform does not offer it."""
    if found := _found(name):
        return found
    fetch, package, inside = (PROGRAMS | FOR_BENCHMARKS)[name]
    folder = TOOLS / package.split()[0]
    folder.mkdir(parents=True, exist_ok=True)
    libraries = os.pathsep.join(str(each) for each in fetch(package, folder))
    if not (folder / inside).exists():
        raise Unavailable(f"the package {package} has no {inside} on this platform")
    launcher = TOOLS / "bin" / name
    launcher.parent.mkdir(exist_ok=True)
    setting = f"LD_LIBRARY_PATH={shlex.quote(libraries)} " if libraries else ""
    if (folder / "bin").is_dir():  # RabbitMQ looks there for Erlang.
        setting += f'PATH={shlex.quote(str(folder / "bin"))}:"$PATH" '
    launcher.write_text(f'#!/bin/sh\n{setting}exec {shlex.quote(str(folder / inside))} "$@"\n')
    launcher.chmod(0o755)
    return launcher


def program(name):
    """The path of a program. Without it the test is skipped, or in CI fails."""
    if not (found := _found(name)):
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up(f"{name} is missing; `make test` obtains what it can")
    return found
