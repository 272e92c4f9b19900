"""The page in Chromium, over the real daemon, a real broker and a simulated rig."""

import time

import pytest
from playwright.sync_api import expect

from rigwatch_sim import Change
from tests.daemon.harness import Daemon
from tests.web.fake import MARKUP
from tests.web.live import PATIENT, Feed


def test_a_fault_is_seen_acknowledged_kept_through_a_kill_and_accepted(visit, mosquitto, tmp_path):
    with Daemon(tmp_path, mosquitto, {MARKUP: PATIENT, "spare": {"silence": 1}}) as daemon:
        tab = visit(daemon.url)
        page, rig = tab.page, Feed(daemon, MARKUP, round(time.time()) - 100)
        names, states = page.locator(".rig h2"), page.locator(".rig .badge")
        expect(states).to_have_text(["No data", "Waiting"])
        rig.send(8)
        expect(states).to_have_text(["No data", "Learning"])
        rig.send(17)
        expect(states).to_have_text(["No data", "Healthy"])

        rig.simulation.inject(Change("x", 0.95))
        rig.send(15)
        expect(states).to_have_text(["Changed", "No data"])
        expect(names).to_have_text([MARKUP, "spare"])
        page.get_by_role("link", name=MARKUP).click()
        alert, state = page.locator(".alert"), page.locator(".named .badge")
        expect(alert.get_by_role("heading")).to_contain_text("Stiffness fell")
        alert.get_by_role("button", name="Show samples").click()
        expect(alert.locator(".js-plotly-plot")).to_be_visible()
        alert.get_by_role("button", name="Acknowledge").click()
        expect(alert.get_by_role("button", name="Acknowledged")).to_be_visible()
        assert tab.errors == []

        past = daemon.rig(MARKUP)["history"]["terms"]["0-1"]["x"]["value"]
        daemon.kill()
        expect(page.get_by_role("alert")).to_contain_text("This is how things stood")
        expect(page.get_by_role("button", name="Rebaseline…")).to_be_disabled()
        daemon.settings["rigs"][MARKUP] = PATIENT | {"silence": 1}
        daemon.start()
        expect(state).to_have_text(["Changed", "No data"])
        assert daemon.stop() == 0
        daemon.settings["rigs"][MARKUP] = PATIENT
        daemon.start()
        expect(page.locator("#contact")).to_have_text("Live")
        expect(page.get_by_role("alert")).to_be_empty()
        expect(alert.get_by_role("button", name="Acknowledged")).to_be_visible()
        tab.expected += ["ERR_CONNECTION", "ERR_EMPTY_RESPONSE", "503"]

        # A page that is loaded afresh draws every window from before the kill.
        page.reload()
        stiffness = page.get_by_label("stiffness over time", exact=True).element_handle()
        drawn = page.wait_for_function("(plot) => plot.data?.[3].y", arg=stiffness).json_value()
        assert drawn == past and len(past) == 37
        assert (past[0], past[-1]) == pytest.approx((10_000, 9500), rel=0.01)
        marks = page.get_by_label("The status over time").evaluate(
            "(plot) => plot.data.at(-1).text"
        )
        assert "Stiffness fell" in marks[0] and "Acknowledged" in marks[0]

        page.get_by_role("button", name="Rebaseline…").click()
        page.get_by_role("button", name="Rebaseline", exact=True).click()
        expect(state).to_have_text(["No data"])
        expect(alert).to_contain_text(["No samples have arrived"])
        expect(page.locator("[data-key='Resolved alerts']")).to_contain_text("Stiffness")
        expect(page.locator("[data-key='Earlier baselines'] .equation")).to_be_visible()
        rig.send(8)
        expect(state).to_have_text(["Learning"])
        expect(alert).to_have_count(0)
        rig.send(17)
        expect(state).to_have_text("Healthy")
        learnt = page.get_by_role("row", name="Stiffness").locator("td").nth(1).inner_text()
        assert 9450 < float(learnt.replace(",", "")) < 9550
        expect(page.get_by_role("heading", level=1)).to_have_text(MARKUP)
        assert page.locator("main img").count() == 0
        page.close()
