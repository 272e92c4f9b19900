"""The demo, as a person runs it, and the rigs behind its buttons."""

import asyncio
import itertools
import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager

import httpx
import numpy as np
import psutil
import pytest
from playwright.sync_api import expect

import rigwatch
from rigwatch.cli import demo_run
from rigwatch.cli.demo_run import DemoPrinter, DemoRigs
from rigwatch.core.events import BaselineEvent
from rigwatch_sim import SCENARIOS
from tests.servers import wait_for
from tests.web.browser import Tab, chromium
from tests.web.fake import FakeFleet, call


@contextmanager
def demo(folder, *flags):
    """The demo in a process group of its own, as a terminal starts it. It must leave nothing."""
    with subprocess.Popen(
        [sys.executable, "-m", "rigwatch", "demo", *flags],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
        env=os.environ | {"TMPDIR": str(folder)},
        start_new_session=True,
        # Under nohup it would inherit a hang-up that is ignored, and rightly keep running.
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),
    ) as process:
        try:
            page = read_until(process, r"Live page: (http://127\.0\.0\.1:\d+)")[1]
            children = psutil.Process(process.pid).children(recursive=True)
            assert children
            yield process, page
            assert "Traceback" not in process.communicate(timeout=60)[0]
            assert process.returncode == 0
            assert not psutil.wait_procs(children, timeout=5)[1]
            assert not list(folder.iterdir())
        finally:
            process.kill()


def read_until(process, pattern):
    lines = []
    for line in process.stdout:
        if match := re.search(pattern, line):
            return match
        lines.append(line)
    pytest.fail(f"the demo ended without {pattern!r}:\n{''.join(lines)}")


def test_an_offset_and_a_fault_from_the_page_become_alerts_and_ctrl_c_leaves_nothing(tmp_path):
    with demo(tmp_path, "--speed", "12", "--duration", "240") as (process, page):
        assert float(read_until(process, r"axis +learning: .*?(9\d\.\d+)")[1]) == pytest.approx(
            95.1, rel=0.02
        )
        first = read_until(process, r"(\w+) +firing (\w+).*: (.*)")
        assert first.groups()[:2] == ("axis", "coefficient_drift")
        assert "offset" in first[3].lower()
        with chromium() as browser:
            tab = Tab(browser, page, "#rig=spring")
            tab.page.get_by_role("button", name="Freeze the load cell").click()
            expect(tab.page.locator(".alert")).to_contain_text("force channel is stuck")
            expect(tab.page.get_by_role("button", name="Freeze the load cell")).to_be_disabled()
            assert tab.errors == []
        read_until(process, r"spring +firing sensor_fault")
        os.killpg(process.pid, signal.SIGINT)


def test_it_goes_on_after_its_shard_was_away_for_longer_than_its_broker_can_bear(tmp_path):
    def times():
        rigs = httpx.get(f"{page}/api/rigs", trust_env=False, timeout=60).json()["rigs"]
        return [rig["time"] or 0 for rig in rigs if rig["rig"] != "tower"]

    with demo(tmp_path, "--speed", "20") as (process, page):
        read_until(process, "axis +learning")
        children = psutil.Process(process.pid).children()
        (shard,) = [each for each in children if "shard.serve()" in each.cmdline()[-1]]
        shard.kill()
        wait_for(lambda: not shard.is_running())
        # Further than any samples that were on its disk could take it.
        target = max(times()) + 150
        wait_for(lambda: min(times()) > target, 200, every=0.5)
        os.killpg(process.pid, signal.SIGINT)


def test_it_ends_by_itself_after_its_duration(tmp_path):
    with demo(tmp_path, "--duration", "0.5") as (process, _):
        read_until(process, "Stopping")


def test_a_closed_terminal_leaves_nothing(tmp_path):
    with demo(tmp_path) as (process, _):
        os.killpg(process.pid, signal.SIGHUP)


def test_a_daemon_that_is_behind_still_tells_the_story_in_order():
    said = []
    narrator = DemoPrinter(said.append, 0.0)
    narrator.fault("axis", 45, "broken")
    for time in (25, 50):
        narrator.event(BaselineEvent("axis", time, "learnt", "learnt"))
    assert [line.split()[0] for line in said] == ["25", "45", "50"]


@pytest.mark.parametrize("now", [1767607259.0, 1767607278.4])
def test_the_towers_scripted_damage_is_named_whenever_the_demo_starts(now):
    start = demo_run.start_time(now)
    blocks = DemoRigs(start, lambda *_: None).blocks("tower")
    blocks = list(itertools.takewhile(lambda block: block.end < start + 3700, blocks))
    names = blocks[0].channels
    samples = {name: np.concatenate([block.channels[name] for block in blocks]) for name in names}
    samples["time"] = start + np.arange(len(samples["temperature"])) / blocks[0].rate
    events = rigwatch.replay(samples, **SCENARIOS["building"].settings)
    alerts = [event for event in events if isinstance(event, rigwatch.AlertEvent)]
    assert {(alert.kind, alert.location) for alert in alerts} == {("modal_change", "2-3")}


def test_every_button_acts_once_until_the_repair_and_says_so():
    said = []
    rigs = DemoRigs(0.0, lambda rig, at, words: said.append(words))

    def press(rig, fault):
        request = {"method": "POST", "url": "/api/fault", "json": {"rig": rig, "fault": fault}}
        return call(FakeFleet([]), request, faults=rigs).status_code

    for rig in ("axis", "slider", "spring", "tower", "joint"):
        starts = [0, 10, 20] if rig == "tower" else [0, 1, 2]
        said.clear()
        blocks, buttons = rigs.blocks(rig), rigs.choices(rig)
        *faults, repair = buttons
        answers = [press(rig, each) for each in (repair, *faults, faults[0], repair, faults[0])]
        assert answers == [409, *[204] * len(faults), 409, 204, 204]
        assert [block.start for block in itertools.islice(blocks, 3)] == starts
        assert said == [*buttons.values(), buttons[faults[0]]]
    assert press("axis", "crack") == 404


@pytest.mark.parametrize("pressed", [[], ["crack"]])
def test_the_script_leaves_alone_a_rig_that_a_person_has_broken(monkeypatch, pressed):
    monkeypatch.setattr(demo_run, "_SCRIPT", {("slider", 2): "friction", ("slider", 3): "repair"})
    said = []
    rigs = DemoRigs(0.0, lambda rig, at, words: said.append(words))
    for fault in pressed:
        asyncio.run(rigs.inject("slider", fault))
    list(itertools.islice(rigs.blocks("slider"), 5))
    assert said == [rigs.choices("slider")[each] for each in pressed or ["friction", "repair"]]
