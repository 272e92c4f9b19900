"""Chromium, watched for errors and for requests that leave the test's own servers."""

from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from tests.servers import program

DESKTOP = {"width": 1200, "height": 800}
PHONE = {"width": 360, "height": 740}
# Or the machine's own language and time zone would decide how the page writes a time.
USUAL = {"viewport": DESKTOP, "locale": "en-GB", "timezone_id": "UTC"}

expect.set_options(timeout=30_000)


@contextmanager
def chromium():
    path = program("chromium")
    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-quic", "--no-proxy-server"]
        browser = playwright.chromium.launch(executable_path=path, args=flags)
        yield browser
        browser.close()


class Tab:
    """Any request that is not for `origin` is stopped, and counts as an error."""

    def __init__(self, browser, origin, fragment="", **options):
        self.errors, self.requests, self.expected = [], [], []
        self.page = page = browser.new_page(**USUAL | options)
        page.on("console", lambda note: note.type == "error" and self.errors.append(note.text))
        page.on("pageerror", lambda error: self.errors.append(str(error)))
        page.on("dialog", lambda dialog: self.errors.append("A script opened a dialog"))
        page.on("request", lambda request: self.requests.append(request.url))
        page.route(lambda url: not url.startswith(f"{origin}/"), self._stop)
        page.goto(f"{origin}/{fragment}")

    def _stop(self, route):
        self.errors.append(f"Outside request: {route.request.url}")
        route.abort()

    def unexpected_errors(self):
        """Chromium itself logs each failed request. Those that name an `expected` cause pass."""
        return [
            error
            for error in self.errors
            if not (error.startswith("Failed to load") and any(x in error for x in self.expected))
        ]
