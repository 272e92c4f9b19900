"""The page in Chromium, over a fleet that has every state."""

from urllib.parse import urlencode

import numpy as np
import pytest
from playwright.sync_api import expect
from starlette.responses import HTMLResponse

from rigwatch.core.errors import RigwatchError
from rigwatch.core.models.equation import Coefficient, with_loop
from rigwatch.core.models.unit_system import UnitSystem
from rigwatch.core.si import with_units
from tests.web.browser import PHONE
from tests.web.fake import MARKUP, TOKEN, alert, out_of_sight, rig

ALL_DRAWN = "() => [...document.querySelectorAll('[data-plot]')].every((each) => each.data)"
OVERFLOWS = "() => document.documentElement.scrollWidth > innerWidth"
SPILLING = """() => [...document.querySelectorAll("th, td, :has(> table), .card, .rig, .badge")]
  .filter((each) => each.scrollWidth > each.clientWidth).map((each) => each.textContent)"""
# Every character is 0.72 em wide, whichever fonts are installed. A digit of DejaVu Sans is 0.64 em.
WIDE_FONT = "* { font-family: monospace !important; letter-spacing: calc(0.72em - 1ch) !important }"


def test_each_state_has_its_own_word_and_shape(visit, serve):
    tab = visit(serve().url, viewport=PHONE)
    badges = tab.page.locator(".rig .badge")
    words = ["Changed", "Changed", "Bad data", "No data", "Low excitation", "Waiting", "Learning"]
    expect(badges).to_have_text([*words, "Healthy", "Healthy"])
    assert len({each.get_attribute("d") for each in badges.locator("path").all()}) == 7
    expect(tab.page.get_by_role("heading", level=1)).to_have_text("4 of 9 rigs need attention")
    expect(tab.page.locator("mrow[data-severity=critical]")).to_contain_text("sgn(v)")
    expect(tab.page.locator("[data-key=rig-10] msup")).to_have_text(["109", "x3"])
    assert not tab.page.evaluate(OVERFLOWS)
    assert not any("plotly" in url for url in tab.requests)


def test_every_rigs_view_fits_a_phone(visit, serve, fleet):
    fleet.rigs |= {each.summary.name: each for each in out_of_sight()}
    site = serve()
    page = visit(site.url, viewport=PHONE).page
    wide = page.add_style_tag(content=WIDE_FONT)
    expect(page.locator(".rig")).to_have_count(len(fleet.rigs))
    assert (page.evaluate(OVERFLOWS), page.evaluate(SPILLING)) == (False, [])
    for name in ("rig-10", "slide", "pump", "hoist", "new-frame", "worn-late", "spare"):
        page.goto(f"{site.url}/#rig={name}")
        expect(page.get_by_role("heading", level=1)).to_have_text(name)
        page.wait_for_function(ALL_DRAWN)
        for is_off in (True, False):
            wide.evaluate("(style, off) => { style.disabled = off }", is_off)
            assert (page.evaluate(OVERFLOWS), page.evaluate(SPILLING)) == (False, []), name
        # With no equation of its own, the pump shows its baseline's.
        expect(page.locator(".equation")).to_have_count(int(name != "spare"))
    expect(page.get_by_text("No samples have arrived yet.")).to_be_visible()


@pytest.mark.parametrize("width", [320, 720])
def test_the_longest_numbers_neither_overlap_nor_widen_the_page(visit, serve, fleet, width):
    fleet.rigs = {"tiny": rig("tiny", {"x^3*v^2": -1.234e-12, "1": -3.1e-11})}
    page = visit(serve().url, "#rig=tiny", viewport=PHONE | {"width": width}).page
    page.add_style_tag(content=WIDE_FONT)
    expect(page.locator("td").first).to_contain_text("×10⁻¹²")
    page.wait_for_function(ALL_DRAWN)
    assert not page.evaluate(OVERFLOWS)
    # A table that cannot fit scrolls sideways, alone.
    assert page.evaluate(SPILLING) in ([], [page.locator("table").text_content()])


def test_an_alert_is_worked_through_from_the_keyboard(visit, serve, fleet):
    page = visit(serve(token=TOKEN).url).page
    page.get_by_role("searchbox").focus()
    page.keyboard.type("press")
    expect(page.locator(".rig")).to_have_count(1)
    for key in ("Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_role("heading", name="press")).to_be_focused()
    expect(page.locator(".alert dd")).to_contain_text(["x", "10,000", "9,800 ± 4", "−2.0%"])

    for key in ("Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.locator(".alert .js-plotly-plot")).to_be_visible()
    band, _, _, stiffness = page.get_by_label("stiffness over time").evaluate("(e) => e.data")
    assert {y for y in band["y"] if y} == {9970, 10_030}
    assert stiffness["y"][-1] == pytest.approx(9800, abs=15)

    for key in ("Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_label("Token", exact=True)).to_be_focused()
    page.keyboard.type(f"{TOKEN}\n")
    expect(page.get_by_role("button", name="Acknowledged")).to_be_focused()
    assert fleet.changes == [("ack", "press", "coefficient_drift/1")]
    kept = page.evaluate("() => JSON.stringify([localStorage, sessionStorage, document.cookie])")
    assert TOKEN not in page.content() + page.url + kept


def test_nothing_changes_without_consent(visit, serve, fleet):
    page = visit(serve().url, "#rig=press").page
    page.get_by_role("button", name="Rebaseline…").click()
    page.keyboard.press("Escape")
    page.get_by_role("button", name="Rebaseline…").click()
    page.get_by_role("button", name="Cancel").click()
    page.get_by_role("button", name="Acknowledge").click()
    expect(page.get_by_role("button", name="Acknowledged")).to_be_visible()
    assert fleet.changes == [("ack", "press", "coefficient_drift/1")]


def test_a_search_does_not_announce_an_old_alert_as_new(visit, serve):
    page = visit(serve().url).page
    for name in ("table", "press"):
        page.get_by_role("searchbox").fill(name)
        expect(page.locator(".rig")).to_contain_text([name])
        expect(page.locator(".rig")).to_have_count(1)
    assert page.locator("#toast").text_content() == ""


def test_nothing_changes_without_the_right_token(visit, serve, fleet):
    tab = visit(serve(token=TOKEN).url, "#rig=hoist")
    page = tab.page
    page.get_by_role("button", name="Rebaseline…").click()
    page.keyboard.type("wröng\n")
    expect(page.locator("#toast")).to_have_text("The token is missing or wrong")
    tab.expected.append("401")

    page = visit(serve(listen="0.0.0.0:8750").url, "#rig=hoist").page
    expect(page.get_by_role("button", name="Rebaseline…")).to_be_disabled()
    expect(page.get_by_text("Read-only")).to_be_visible()
    assert fleet.changes == []


def test_names_and_messages_stay_text(visit, serve, fleet):
    fleet.rigs = {MARKUP: rig(MARKUP, alerts=[alert(MARKUP, "model_mismatch", MARKUP)])}
    page = visit(serve().url).page
    expect(page.locator(".finding strong")).to_have_text(MARKUP)
    page.get_by_role("link", name=MARKUP).click()
    expect(page.get_by_role("heading", level=1)).to_have_text(MARKUP)
    page.get_by_role("button", name="Rebaseline…").click()
    expect(page.get_by_role("dialog")).to_contain_text(MARKUP)
    assert page.locator("main img, dialog img").count() == 0


def test_a_gap_that_drifts_is_marked_and_plotted_in_place_of_its_coefficient(visit, serve, fleet):
    wider = {"location": "0-1", "term": "gap(x)", "parameter": "gap"}
    moved = alert("stop", "coefficient_drift", "The gap rose 2.5%. Look at the stop.", **wider)
    fleet.rigs = {"stop": rig("stop", {"x": 1e4, "gap(x)": 5e4}, alerts=[moved])}
    fleet.rigs["stop"].windows[50].equations["0-1"].terms["x"] = Coefficient(-1e6, 1e5, 1.0)
    page = visit(serve().url, "#rig=stop").page
    expect(page.locator(".alert h2")).to_have_text("The gap rose 2.5%.")
    expect(page.locator(".advice")).to_have_text("Look at the stop.")
    expect(page.locator("tr[data-severity] > *")).to_contain_text(["Its gap", "0.005 ±"])
    page.wait_for_function(ALL_DRAWN)
    assert set(page.get_by_label("gap of the").evaluate("(e) => e.data[3].y")) == {0.005}
    stiffness = page.get_by_label("stiffness over time", exact=True)
    low, high = stiffness.evaluate("(e) => e.layout.yaxis.range")
    assert 9800 < low < 9970 < 10_030 < high < 10_200, "One wild window must not flatten the rest"


def test_a_rig_in_mm_and_kn_is_shown_in_si_while_its_json_keeps_its_units(visit, serve, fleet):
    units = UnitSystem(1e-3, 1e3, 1e3, "m", "N")
    fell = {"location": "0-1", "term": "x", "baseline": 0.01, "value": 0.0098, "std": 4e-6}
    softer = alert("press", "coefficient_drift", "It fell.", **fell, si=units.coefficient("x"))
    press = fleet.rigs["press"] = rig("press", {"a": 2e-6, "x": 0.01}, alerts=[softer])
    for event in (press.baseline, *press.windows):
        event.equations.update(with_units(event, units).equations)
    site = serve()
    page = visit(site.url, "#rig=press").page
    expect(page.locator(".alert dd")).to_contain_text(["10,000\xa0N/m", "9,800"])
    expect(page.locator(".terms tbody tr")).to_contain_text(["kg", "N/m"])
    page.wait_for_function(ALL_DRAWN)
    plotted = page.get_by_label("stiffness over time", exact=True).evaluate("(e) => e.data[3].y")
    assert plotted[-1] == pytest.approx(10_000, rel=0.01)
    answer = page.request.get(f"{site.url}/api/rig?rig=press").json()
    assert answer["equations"]["0-1"]["terms"]["x"]["value"] == pytest.approx(0.01, rel=0.01)


def test_an_offset_changes_by_an_amount_and_a_vanished_term_falls_to_nothing(visit, serve, fleet):
    moved = alert(
        "axis", "coefficient_drift", "Force offset rose", location="0-1", term="1",
        baseline=-3.1, value=-0.1,
    )  # fmt: skip
    before, after = {"v": 200.0, "sgn(v)": 20.0, "1": -3.1}, {"v": 200.0, "1": -0.1}
    fleet.rigs = {"axis": rig("axis", before, after, [moved])}
    page = visit(serve().url, "#rig=axis").page
    expect(page.locator(".alert dd")).to_contain_text(["Force offset", "−3.1", "+3"])
    expect(page.get_by_role("row", name="Coulomb friction")).to_contain_text("gone")
    page.wait_for_function(ALL_DRAWN)
    friction = page.get_by_label("Coulomb friction over time")
    assert friction.evaluate("(e) => e.data[3].y.at(-1)") == 0
    assert friction.evaluate("(e) => e.layout.yaxis.range[0]") < 0
    expect(page.locator("[data-key='Restoring force'] figcaption")).to_have_text(
        ["Against velocity"]
    )


def test_no_rigs_an_unknown_rig_and_a_daemon_in_trouble(visit, serve, fleet):
    async def unreachable():
        raise RigwatchError("A worker is restarting")

    fleet.rigs, fleet.parts["broker"] = {}, "connection refused"
    site = serve()
    tab = visit(site.url, "#" + urlencode({"rig": MARKUP}))
    expect(tab.page.get_by_role("heading", name="No such rig")).to_be_visible()
    tab.page.get_by_role("link", name="See all rigs").click()
    expect(tab.page.get_by_role("heading", name="No rigs yet")).to_be_visible()
    expect(tab.page.get_by_role("alert")).to_contain_text("Broker: connection refused")
    fleet.summaries = unreachable
    expect(tab.page.get_by_role("alert")).to_contain_text("A worker is restarting")
    tab.expected += ["404", "503"]


def test_another_site_s_page_can_neither_change_nor_read_anything(browser, serve, fleet):
    site, other = serve(), serve(in_front=lambda _: HTMLResponse())
    page = browser.new_page()
    page.goto(other.url)
    tries = """async (url) => {
      const post = { method: "POST", body: JSON.stringify({ rig: "press" }) };
      const headers = { "Content-Type": "application/json" };
      const replies = await Promise.allSettled([
        fetch(`${url}/api/rebaseline`, { ...post, mode: "no-cors" }),
        fetch(`${url}/api/rebaseline`, { ...post, headers }),
        fetch(`${url}/api/rigs`),
      ]);
      return replies.map((each) => Boolean(each.value?.ok));
    }"""
    assert (page.evaluate(tries, site.url), fleet.changes) == ([False] * 3, [])
    page.goto(site.url)
    assert page.evaluate(tries, site.url) == [False, True, True]
    page.close()


def test_the_page_works_under_a_proxy_s_path(visit, serve, fleet):
    def proxy(app):
        async def forward(scope, receive, send):
            await app(scope | {"path": scope["path"].removeprefix("/rigs")}, receive, send)

        return forward

    page = visit(f"{serve(in_front=proxy).url}/rigs", "#rig=press").page
    page.get_by_role("button", name="Acknowledge").click()
    expect(page.get_by_role("button", name="Acknowledged")).to_be_visible()
    page.wait_for_function(ALL_DRAWN)


def test_a_large_fleet_shows_its_worst_rigs_and_finds_the_others(visit, serve, fleet):
    fleet.rigs |= {f"bench-{n}": rig(f"bench-{n}", windows=1) for n in range(250)}
    page = visit(serve().url).page
    expect(page.get_by_text("Showing the worst 200 of 259")).to_be_visible()
    expect(page.locator(".rig h2").first).to_have_text("slide")
    page.locator("#match").fill("-249")
    expect(page.locator(".rig h2")).to_have_text(["bench-249"])


def test_a_joint_s_loop_is_drawn_now_and_at_the_baseline(visit, serve, fleet):
    fleet.rigs = {"joint": (joint := rig("joint", {"x": 5e3, "slip(x)": 20.0}))}
    x = np.array([-0.01, 0.0, np.nan, 0.01])
    for event, force in ((joint.baseline, 20), (joint.summary.latest, 17)):
        loop = np.array([x, 5e3 * x + force + 1, 5e3 * x + force])
        event.equations["0-1"] = with_loop(event.equations["0-1"], loop)
        event.equations["0-1"].terms["slip(x)"] = Coefficient(
            force, 0.1, 1, 20, "travel", 2e-3, 1e-5
        )
    tab = visit(serve().url, "#rig=joint")
    plot = tab.page.get_by_label("The force against displacement, measured and modelled")
    plot.scroll_into_view_if_needed()
    tab.page.wait_for_function(ALL_DRAWN)
    assert plot.evaluate("(e) => e.data.map((each) => each.y[1])") == [21, 20, 18, 17]
    assert plot.evaluate("(e) => e.data[0].x[2]") is None and tab.errors == []
    expect(tab.page.get_by_role("row", name="Its travel")).to_contain_text("0.002")
