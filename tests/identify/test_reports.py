"""The pages of `identify` and `replay`, in a real browser."""

import re

from playwright.sync_api import expect

from rigwatch_sim import Change, rigs, simulate
from tests.command import rigwatch as run
from tests.identify.common import recorded, saved
from tests.web.browser import PHONE, Tab, chromium

NAME = "<img src=x onerror=alert(1)>.csv"
IDENTIFIED = [
    "Coefficients", "Ranked models", "Each term's share of the force", "Term probabilities",
    "Measured and predicted", "Restoring force against displacement",
    "Restoring force against velocity", "Phase portrait", "Residual spectrum", "Error against gap",
    "Free run",
]  # fmt: skip
REPLAYED = ["Alerts", "Status", "a", "v", "x", "gap(x)", "The gap of gap(x)", "Fit error"]


def test_both_pages_draw_every_plot_with_no_error_and_no_outside_request(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    saved(NAME, recorded("END_STOP", 2))
    saved("other.csv", recorded("END_STOP", 0.5, seed=1))
    run("identify", NAME, "--library=default,gap", "--validate=other.csv", "--report=found.html")
    widening = simulate(rigs.END_STOP, 20, [Change("gap", factor=1.2, at=13)])
    saved(NAME, widening | {"time": widening["time"] + 1_767_607_200})
    run("replay", NAME, "--library=default,gap", "--window=2", "--baseline=8", "--report=seen.html")

    with chromium() as browser:
        for file, titles, tables in (("found.html", IDENTIFIED, 2), ("seen.html", REPLAYED, 1)):
            tab = Tab(browser, tmp_path.as_uri(), file, viewport=PHONE, timezone_id="Asia/Tokyo")
            page = tab.page
            expect(page.locator("h1")).to_have_text(NAME)
            # A window that straddles the change may add a term of its own.
            shown = page.locator("h3").all_inner_texts()
            assert [each for each in shown if each in titles] == titles
            expect(page.locator("figure:has(.cartesianlayer .trace path)")).to_have_count(
                len(shown) - tables
            )
            expect(page.locator(".equation")).to_contain_text("gap(x, 0.00")
            assert page.locator("img, .modebar [data-title*=Share]").count() == 0
            assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
            assert (tab.errors, tab.requests) == ([], [page.url])
            expect(page.locator(".equation + .note")).to_contain_text("x is displacement")
            expect(page.locator("h2")).to_have_text(["Validation on other.csv"] * (tables - 1))

        expect(page.locator("td").first).to_contain_text("2026-01-05 10:00:1")
        over_time = page.locator("figure", has_text="sample time (UTC)").all()
        assert len(over_time) >= 7
        for plot in over_time:
            expect(plot.locator(".xtick").first).to_have_text(re.compile("10:00:.*Jan 5, 2026"))
        expect(page.locator("td").last).to_contain_text("The gap in the end-stop stiffness rose")
        shaded = page.locator("figure:has(.shapelayer path) h3")
        expect(shaded).to_have_text(["The gap of gap(x)"])
