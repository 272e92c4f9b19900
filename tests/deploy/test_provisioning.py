"""How Grafana's files fit together."""

import itertools
import re
from typing import get_args

import pytest

from rigwatch.core.events import Severity, Status
from tests.deploy.grafana import DASHBOARDS, alert_rules, provisioned, values_of

COLUMNS = 24
each_dashboard = pytest.mark.parametrize("dashboard", DASHBOARDS.values(), ids=list(DASHBOARDS))


@each_dashboard
def test_everything_that_asks_names_the_provisioned_data_source(dashboard):
    (source,) = provisioned("datasources")["datasources"]
    assert (source["access"], source["jsonData"]["version"]) == ("proxy", "InfluxQL")
    panels = dashboard["panels"]
    targets = [target for panel in panels for target in panel["targets"]]
    variables, annotations = dashboard["templating"]["list"], dashboard["annotations"]["list"]
    for each in [*panels, *targets, *variables, *annotations]:
        assert each["datasource"] == {"type": source["type"], "uid": source["uid"]}
    assert all(target["rawQuery"] for target in targets)


@each_dashboard
def test_panels_are_built_in_and_tile_the_grid(dashboard):
    panels = dashboard["panels"]
    assert {each["type"] for each in panels} <= {"stat", "table", "timeseries", "state-timeline"}
    assert len({each["id"] for each in panels}) == len(panels)
    cells = []
    for panel in panels:
        x, y, width, height = (panel["gridPos"][key] for key in "xywh")
        width *= panel.get("maxPerRow", 1)
        cells += itertools.product(range(x, x + width), range(y, y + height))
    assert sorted(cells) == list(itertools.product(range(COLUMNS), range(len(cells) // COLUMNS)))


@each_dashboard
def test_variables_reach_queries_only_escaped_and_anchored(dashboard):
    known = []
    for variable in dashboard["templating"]["list"]:
        assert set(re.findall(r"\$\{(\w+)", variable["query"])) <= set(known)
        known.append(variable["name"])
    safe = rf"=~ /\^\$\{{({'|'.join(known)}):regex\}}\$/|\$timeFilter|time\(\$__interval\)"
    for query in values_of("query", dashboard):
        assert "$" not in re.sub(safe, "", query)
    assert set(values_of("repeat", dashboard)) <= set(known)


@each_dashboard
def test_every_status_and_severity_is_given_a_word(dashboard):
    mappings = [each for each in values_of("options", dashboard) if isinstance(each, dict)]
    worded = {frozenset(each) for each in mappings if {"healthy", "warning"} & set(each)}
    assert worded == {frozenset(get_args(Status)), frozenset(get_args(Severity))}


def test_the_fleet_links_to_a_rigs_dashboard():
    start = f"/d/{DASHBOARDS['rig']['uid']}?var-rig=${{__value.raw:percentencode}}&"
    assert {url[: len(start)] for url in values_of("url", DASHBOARDS["fleet"])} == {start}


@pytest.mark.parametrize("rule", alert_rules(), ids=lambda rule: rule["uid"])
def test_an_alert_rule_is_a_chain_from_the_data_source(rule):
    (source,) = provisioned("datasources")["datasources"]
    query, *steps = rule["data"]
    assert query["datasourceUid"] == source["uid"]
    for before, step in zip(rule["data"], steps, strict=False):
        assert (step["datasourceUid"], step["model"]["expression"]) == ("__expr__", before["refId"])
    assert rule["condition"] == steps[-1]["refId"]
