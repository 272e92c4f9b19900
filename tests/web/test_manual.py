import re
import tomllib

from rigwatch.config.web import WebSettings
from rigwatch.daemon.config import Config
from rigwatch.web import views
from rigwatch.web.app import create_app
from tests.manual.page import Page
from tests.web.fake import TOKEN, call

PAGE = Page("docs/web.md")


def test_the_routes_listed_are_the_routes_served(fleet):
    app = create_app(fleet, WebSettings(), fleet)
    paths = app.openapi()["paths"]
    served = {f"{method.upper()} {path}" for path in paths for method in paths[path]}
    assert set(re.findall(r"`((?:GET|POST) \S+)`", PAGE.text)) == served | {
        f"GET {app.openapi_url}"
    }


def test_every_state_and_every_field_of_a_rig_is_named(fleet):
    rig, history = (
        call(fleet, {"method": "GET", "url": f"/api/{each}?rig=press"}).json()
        for each in ("rig", "history")
    )
    fields = (
        *views.fleet([], "", None),
        *rig,
        *history,
        *history["series"][0],
        *history["alerts"][0],
    )
    for name in (*views.CONDITIONS, *fields):
        assert f"`{name}`" in PAGE.text


def test_the_example_is_a_valid_table(monkeypatch):
    monkeypatch.setenv("RIGWATCH_TOKEN", TOKEN)
    (example,) = PAGE.blocks("toml")
    assert Config.model_validate(tomllib.loads(example)).web.token.get_secret_value() == TOKEN
