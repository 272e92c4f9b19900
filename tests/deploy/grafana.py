"""The provisioned files, and what Grafana's InfluxDB data source does with a query in them."""

import json
import re
from collections import defaultdict

import yaml

from tests.conftest import ROOT

FOLDER = ROOT / "deploy" / "grafana"
DASHBOARDS = {
    path.name.removesuffix("-dashboard.json"): json.loads(path.read_text())
    for path in sorted(FOLDER.rglob("*dashboard*.json"))
}
ALL = object()


def provisioned(kind):
    return yaml.safe_load((FOLDER / "provisioning" / kind / "rigwatch.yaml").read_text())


def alert_rules():
    return [rule for group in provisioned("alerting")["groups"] for rule in group["rules"]]


def values_of(key, tree):
    """The value of every `key`, however deep."""
    if isinstance(tree, dict):
        if key in tree:
            yield tree[key]
        tree = list(tree.values())
    if isinstance(tree, list):
        for branch in tree:
            yield from values_of(key, branch)


class Viewer:
    """One dashboard over a time range, with each variable set to a value, a list or `ALL`."""

    def __init__(self, influx, dashboard, first, last, **chosen):
        self.influx, self.dashboard, self.chosen = influx, DASHBOARDS[dashboard], chosen
        self.first = first
        self.time_filter = f"time >= {round(first * 1000)}ms and time <= {round(last * 1000)}ms"
        self.not_run = set(values_of("query", self.dashboard))

    def options(self, variable):
        rows = self.run(self._named("templating", variable)["query"])
        return sorted({row["value"] for row in rows})

    def annotations(self, name):
        return self.run(self._named("annotations", name)["target"]["query"])

    def table(self, title):
        """A table panel's rows, whose columns must be those that the panel arranges."""
        panel, target = self._panel(title, "table")
        rows = self.run(target["query"])
        (organize,) = panel["transformations"]
        arranged = {*organize["options"]["indexByName"], *organize["options"]["excludeByName"]}
        assert all({name.replace("time", "Time") for name in row} == arranged for row in rows)
        assert set(_overridden(panel)) <= arranged
        return rows

    def series(self, title):
        """A panel's values that are not null, by the name that Grafana gives each series."""
        panel, target = self._panel(title, "time_series")
        tags = re.findall(r"\$tag_(\w+)", target["alias"])
        found = defaultdict(list)
        for row in self.run(target["query"]):
            for column in row.keys() - {"time", *tags}:
                name = target["alias"].replace("$col", column)
                for tag in tags:
                    name = name.replace(f"$tag_{tag}", row[tag])
                if row[column] is not None:
                    found[name].append(row[column])
        for shown in values_of("fields", panel["options"]):
            assert all(re.search(shown.strip("/"), name) for name in found)
        assert not found or set(_overridden(panel)) <= set(found)
        return dict(found)

    def run(self, query):
        """Grafana fills in variables in the browser, and then its macros on the server."""
        self.not_run.discard(query)
        query = re.sub(r"\$\{(\w+):regex\}", lambda match: self._as_regex(match[1]), query)
        query = query.replace("$timeFilter", self.time_filter).replace("$__interval", "1s")
        return self.influx.query(query)

    def _as_regex(self, variable):
        value = self.chosen[variable]
        if value is ALL:
            if custom := self._named("templating", variable).get("allValue"):
                return custom
            value = self.options(variable)
        listed = value if isinstance(value, list) else [value]
        escaped = [re.sub(r"[\\^$*+?.()|[\]{}/]", r"\\\g<0>", each) for each in listed]
        return escaped[0] if len(escaped) == 1 else f"({'|'.join(escaped)})"

    def _named(self, part, name):
        (found,) = (each for each in self.dashboard[part]["list"] if each["name"] == name)
        return found

    def _panel(self, title, result_format):
        (panel,) = (each for each in self.dashboard["panels"] if each["title"].startswith(title))
        (target,) = panel["targets"]
        assert target["resultFormat"] == result_format
        return panel, target


def _overridden(panel):
    return (override["matcher"]["options"] for override in panel["fieldConfig"]["overrides"])
