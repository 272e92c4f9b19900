"""No rig reads healthy while it cannot be judged, and none hides its damage: API, status, page."""

import json
import re
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from rigwatch.web import views
from tests.web.fake import CAUSE, CURE, NOTICE, FakeFleet, altered, call, out_of_sight, rig
from tests.web.test_commands import rigwatch

# Worst first: each rig's `state`, and what people read.
RIGS = {
    "worn-late": ("changed", "changed, not watched"),
    "worn-silent": ("no_data", "changed, no data"),
    "late": ("bad_data", "not watched"),
    "late-idle": ("bad_data", "not watched"),
    "late-new": ("bad_data", "not watched"),
    "late-silent": ("no_data", "not watched, no data"),
    "poor": ("bad_data", "not watched"),
    "stuck": ("bad_data", "bad data"),
    "fine": ("healthy", "healthy"),
}
HEALTHY = re.compile("healthy", re.IGNORECASE)


@pytest.fixture
def fleet():
    return FakeFleet(out_of_sight())


def test_the_api_keeps_its_states_and_counts_a_rig_under_all_that_holds(fleet):
    answer = call(fleet, {"method": "GET", "url": "/api/rigs"}).json()
    assert [(each["rig"], each["state"]) for each in answer["rigs"]] == [
        (name, state) for name, (state, _) in RIGS.items()
    ]
    assert answer["counts"] == {"changed": 2, "bad_data": 7, "no_data": 2, "healthy": 1}
    assert (answer["total"], answer["alerting"], answer["not_watched"]) == (9, 8, 6)
    assert [each["notice"] for each in answer["rigs"]] == [None] * 8 + [NOTICE]


def test_status_names_all_that_holds_and_dates_an_old_equation(serve):
    shown = rigwatch(serve().url, "status").stdout
    blocks = {each.split(":")[0]: each.splitlines() for each in re.split(r"\n(?=\S)", shown)}
    assert [lines[0] for lines in blocks.values()] == [
        f"{name}: {words}" for name, (_, words) in RIGS.items()
    ]
    assert f"  warning: {CAUSE} {CURE}" in blocks["late"]
    for name in ("worn-late", "worn-silent"):
        assert "  warning: Stiffness fell 2.0% (10,000 to 9,800 ± 4)" in blocks[name]
        assert re.match(r"  last seen 2026-01-0.*: force = ", blocks[name][1])
    assert blocks["poor"][1].startswith("  force = ")
    assert "barely moving" not in shown
    assert blocks["fine"][1] == f"  {NOTICE}"


def test_status_calls_no_rig_healthy_while_the_daemon_is_not_ready(serve, fleet):
    fleet.parts["state"] = "the disk is full"
    result = rigwatch(serve().url, "status")
    assert "state: the disk is full" in result.stderr
    assert "fine: unknown (the daemon is not ready)" in result.stdout
    assert "worn-silent: changed, no data" in result.stdout and "healthy" not in result.stdout


def test_status_reads_a_daemon_that_sends_no_conditions_or_notice(serve, monkeypatch):
    def released(rig, summary=views.summary):
        return {k: v for k, v in summary(rig).items() if k not in ("conditions", "notice")}

    monkeypatch.setattr(views, "summary", released)
    assert "worn-silent: no data\n" in rigwatch(serve().url, "status").stdout


def test_rebaseline_says_what_still_fires(serve):
    url = serve().url
    accepted, *still = rigwatch(url, "rebaseline", "worn-late").stdout.splitlines()
    assert "accepted as it is" in accepted and still == [f"Still firing: {CAUSE} {CURE}"]
    summary = json.loads(rigwatch(url, "rebaseline", "worn-silent", "--json").stdout)
    assert summary["conditions"] == ["no_data"]


def test_the_fleet_s_page_names_all_that_holds_and_counts_each_rig_once(visit, serve):
    page = visit(serve().url).page
    heading = page.get_by_role("heading", level=1)
    expect(heading).to_have_text("8 of 9 rigs need attention: 6 are not watched")
    expect(page).to_have_title("(8 · 6 not watched) rigwatch")
    expect(page.locator(".counts .badge")).to_have_text(
        ["2 changed", "6 not watched", "1 bad data", "2 no data", "1 healthy"]
    )
    for name, (_, words) in RIGS.items():
        badges = page.locator(f"[data-key={name}] .badge")
        expect(badges).to_have_text([each.capitalize() for each in words.split(", ")])
    expect(page.locator("[data-key=late]")).to_contain_text(f"{CAUSE} {CURE}")
    expect(page.locator("[data-key=late]")).to_contain_text("The equation is its last")
    expect(page.locator("[data-key=poor]")).not_to_contain_text("The equation is its last")
    expect(page.locator("[data-key=fine]")).to_contain_text(NOTICE)
    expect(page.locator("[data-key=worn-silent]")).to_contain_text("Stiffness fell")
    expect(page.locator("main")).not_to_contain_text(re.compile("Barely moving|baseline learnt"))


def test_a_rig_s_view_shows_its_damage_its_cause_and_its_notice(visit, serve):
    site = serve()
    page = visit(site.url, "#rig=worn-late").page
    badges, unwatched = page.locator(".named .badge"), page.locator(".alert", has_text=CAUSE)
    expect(badges).to_have_text(["Changed", "Not watched"])
    expect(page).to_have_title("(2 · not watched) worn-late · rigwatch")
    expect(unwatched.locator(".kind, .advice")).to_have_text(["Warning · Not watched", CURE])
    expect(unwatched.get_by_role("button")).to_have_text(["Acknowledge"])
    expect(page.locator("[data-key='Last equation'] thead")).not_to_contain_text("Now")
    page.get_by_role("button", name="Rebaseline…").click()
    expect(page.get_by_role("dialog")).to_contain_text("on unusable messages keep firing")
    page.get_by_role("button", name="Rebaseline", exact=True).click()
    expect(badges).to_have_text(["Not watched"])

    page.goto(f"{site.url}/#rig=worn-silent")
    expect(badges).to_have_text(["Changed", "No data"])
    expect(page.locator("tr[data-severity]")).to_contain_text("Stiffness")
    page.goto(f"{site.url}/#rig=poor")
    expect(page.locator(".alert dd").first).to_have_text("0-1")
    expect(page.locator("[data-key=Equation] thead")).to_contain_text("Now")
    page.goto(f"{site.url}/#rig=fine")
    expect(page.get_by_text(NOTICE)).to_be_visible()


@pytest.mark.parametrize("view", ["", "#rig=fine"])
def test_healthy_needs_a_daemon_that_is_ready_and_in_contact(visit, serve, fleet, view):
    fleet.rigs = {"fine": rig("fine", windows=1)}
    site = serve()
    tab = visit(site.url, view)
    page, badge = tab.page, tab.page.locator(".badges")

    def is_doubted(why):
        expect(page.locator("#contact")).to_have_text(why)
        expect(page).to_have_title(re.compile(rf"^\({why.lower()}\)"))
        expect(badge).to_have_text("Unknown")
        # The history's legend names the statuses of the past, which are not in doubt.
        expect(page.locator("main").get_by_text(HEALTHY)).to_have_count(1 if view else 0)
        expect(page.locator("[data-state=healthy]")).to_have_count(0)

    expect(badge).to_have_text("Healthy")
    fleet.parts["state"] = "the disk is full"
    is_doubted("Not ready")
    fleet.parts["state"] = None
    expect(badge).to_have_text("Healthy")
    site.stop()
    is_doubted("Not live")
    tab.expected += ["ERR_CONNECTION", "ERR_EMPTY_RESPONSE"]


def test_an_alert_is_redrawn_as_it_grows_and_eases_under_one_id(visit, serve, fleet):
    worn = fleet.rigs["worn-late"]
    site, first = serve(), worn.summary.firing[0]
    fleet.rigs["worn-late"] = altered(worn, firing=[first])
    row = visit(site.url).page.locator("[data-key=worn-late]")
    page = visit(site.url, "#rig=worn-late").page
    expect(page.locator(".alert h2")).to_contain_text("fell 2.0%")
    for severity, percent, colour in (("critical", 69, "#b3261e"), ("warning", 12, "#9a5400")):
        message, value = f"Stiffness fell {percent}%", 10_000.0 - 100 * percent
        now = replace(first, state="updated", severity=severity, message=message, value=value)
        fleet.rigs["worn-late"] = altered(worn, firing=[now])
        if severity == "critical":
            expect(page.locator("#toast")).to_have_text(f"Now critical on worn-late: {message}")
        expect(page.locator(f".alert[data-severity={severity}] h2")).to_have_text(message)
        expect(page.locator(".alert dd")).to_contain_text([f"−{percent}.0%"])
        expect(row.locator(".finding")).to_contain_text(f"{message} {severity.capitalize()}")
        for within in (row, page):
            expect(within.locator(f"mrow[data-severity={severity}]")).to_have_count(1)
            marked = within.locator(".badge[data-severity=critical]")
            expect(marked).to_have_count(int(severity == "critical"))
        stiffness = page.get_by_label("stiffness over time").element_handle()
        drawn = "([plot, colour]) => plot.data?.[3].line.color === colour"
        page.wait_for_function(drawn, arg=[stiffness, colour])
