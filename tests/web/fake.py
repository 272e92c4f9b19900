"""A fleet made of events, with one rig in each state, and a server for it."""

import asyncio
import threading
from dataclasses import dataclass, field, replace

import httpx
import numpy as np
import uvicorn

from rigwatch.config.web import WebSettings
from rigwatch.core.errors import InputError
from rigwatch.core.events import STRUCTURAL, AlertEvent, BaselineEvent, WindowEvent
from rigwatch.core.models.equation import Coefficient, Equation
from rigwatch.core.samples import Block
from rigwatch.history.memory import MemoryHistory
from rigwatch.web.app import create_app
from rigwatch.web.fleet import RigDetail, RigSummary
from tests.servers import free_port, wait_for

START = 1_767_607_200.0
TOKEN = "a-token-for-the-tests"
MARKUP = '<img src=x onerror="alert(1)">&amp;'
CAUSE = "Every sample is dropped as late, because the rig's clock has stopped."
CURE = "Set the logger's clock, or map a counter in its place."
NOTICE = "The new setting of window is not in force yet: an alert is firing."
LINEAR = {"a": 1.0, "v": 20.0, "x": 10_000.0}


@dataclass(frozen=True)
class FakeRig(RigDetail):
    """With the events that its history is made of: its baseline, its `windows` and its alerts."""

    windows: list = field(default_factory=list)


def equation(terms, rng=None, baseline=(), location="0-1"):
    def fit(name, value):
        std = 4e-4 * abs(value)
        noise = rng.normal(0, std) if rng else 0.0
        parameter = ("gap", 0.005, 1e-6) if name == "gap(x)" else ()
        return Coefficient(value + noise, std, 1.0, dict(baseline).get(name), *parameter)

    ranges = {"x": (-0.01, 0.01), "v": (-1.0, 1.0)}
    return Equation(location, {name: fit(name, k) for name, k in terms.items()}, 0.012, ranges)


def signals(start, seconds=4):
    rng, size = np.random.default_rng(0), seconds * 2048
    force = np.convolve(rng.normal(0, 400, size), np.hanning(60) / 30, "same")
    return Block(start, 2048.0, {"displacement": np.roll(force, 30) / 1e4, "force": force})


def alert(rig, kind, message, severity="warning", **more):
    since = START + 80
    return AlertEvent(rig, since + 4, f"{kind}/1", "firing", kind, since, severity, message, **more)


def rig(name, terms=LINEAR, then=None, alerts=(), locations=("0-1",), windows=120, **latest):
    """A rig whose terms turn into `then` after 80 windows."""
    rng = np.random.default_rng(1)
    history = []
    for index in range(windows):
        changed = then and index > 80
        found = {at: equation(then if changed else terms, rng, terms, at) for at in locations}
        history.append(WindowEvent(name, START + index, "changed" if changed else "healthy", found))
    history[-1] = replace(history[-1], **latest)
    learnt = {at: equation(terms, location=at) for at in locations}
    smallest = {at: {term: 3e-3 * abs(k) for term, k in terms.items()} for at in locations}
    baseline = BaselineEvent(name, START, "learnt", "Baseline learnt", learnt, smallest)
    summary = RigSummary(name, history[-1], alerts, 1.0, 0.2)
    return FakeRig(summary, baseline, signals=signals(START + windows - 5), windows=history)


def altered(detail, **summary):
    return replace(detail, summary=replace(detail.summary, **summary))


def every_state():
    softer = alert(
        "press", "coefficient_drift", "Stiffness fell 2.0% (10,000 to 9,800 ± 4)",
        location="0-1", term="x", baseline=10_000.0, value=9800.0, std=4.0,
    )  # fmt: skip
    rubbing = alert(
        "slide", "term_appeared", "Coulomb friction appeared (3.00 ± 0.01)", "critical",
        location="0-1", term="sgn(v)", baseline=0.0, value=3.0, std=0.01,
    )  # fmt: skip
    stuck = alert("pump", "sensor_fault", "The force sensor is stuck", channel="force")
    silent = alert("hoist", "no_data", "No samples for 30 s", acknowledged=True)
    nonlinear = LINEAR | {"x^3": 1e9, "v*|v|": -2.0, "gap(x)": 5e4, "1": -3.1}
    learner = rig("new-frame", windows=25, status="learning")
    return [
        rig("rig-10", nonlinear),
        rig("rig-9", locations=("0-1", "1-2")),
        rig("press", then=LINEAR | {"x": 9800.0}, alerts=[softer]),
        rig("slide", then=LINEAR | {"sgn(v)": 3.0}, alerts=[rubbing]),
        rig("pump", alerts=[stuck], status="bad_data", equations={}, reason="force is constant"),
        altered(rig("hoist", alerts=[silent]), silent_for=400.0),
        rig("table", status="low_excitation", equations={}, reason="the rig is barely moving"),
        replace(altered(learner, progress=0.4), baseline=None),
        FakeRig(RigSummary("spare")),
    ]


def out_of_sight():
    """Rigs that cannot be judged, some of them damaged, beside a stuck sensor and a healthy rig."""
    known = {each.summary.name: each for each in every_state()}
    softer, stuck, silent = (known[name].summary.firing[0] for name in ("press", "pump", "hoist"))
    dropped = alert("", "not_watched", f"{CAUSE} {CURE}", on_messages=True)
    poor = alert("", "not_watched", "The baseline is too poor to judge by.", location="0-1")

    def firing(name, *alerts, **more):
        return rig(name, alerts=[replace(each, rig=name) for each in alerts], **more)

    cracked = {"then": LINEAR | {"x": 9800.0}}
    return [
        altered(rig("fine"), notice=NOTICE),
        firing("late", dropped),
        firing("late-idle", dropped, status="low_excitation", equations={}, reason="barely moving"),
        FakeRig(RigSummary("late-new", None, [replace(dropped, rig="late-new")], 0.0, 0.2)),
        firing("late-silent", dropped, silent),
        firing("poor", poor),
        firing("stuck", stuck),
        firing("worn-late", softer, dropped, **cracked),
        altered(firing("worn-silent", softer, silent, **cracked), silent_for=400.0),
    ]


class FakeFleet:
    def __init__(self, rigs):
        self.rigs = {each.summary.name: each for each in rigs}
        self.parts = {"broker": None, "state": None}
        self.changes, self.compiling = [], False

    async def readiness(self):
        return self.parts

    async def is_compiling(self):
        return self.compiling

    async def metrics(self):
        return b"rigwatch_up 1.0\n"

    async def summaries(self):
        return [each.summary for each in self.rigs.values()]

    async def detail(self, rig):
        if rig not in self.rigs:
            raise InputError(f"There is no rig {rig!r}")
        return self.rigs[rig]

    async def history(self, rig, query):
        if rig not in self.rigs:
            raise InputError(f"There is no rig {rig!r}")
        found, history = self.rigs[rig], MemoryHistory()
        events = [found.baseline, *getattr(found, "windows", ()), *found.summary.firing]
        history.add((each, START) for each in events if each)
        return history.read(query)

    async def evidence(self, rig, alert_id):
        return signals(START + 74, 12) if rig == "press" else None

    async def acknowledge(self, rig, alert_id):
        old = await self.detail(rig)
        firing = [replace(a, acknowledged=a.id == alert_id) for a in old.summary.firing]
        self.rigs[rig] = altered(old, firing=firing)
        self.changes.append(("ack", rig, alert_id))

    async def rebaseline(self, rig):
        old = await self.detail(rig)
        retired = replace(old.baseline, action="retired", message="Retired by an operator")
        kept = [each for each in old.summary.firing if each.kind not in STRUCTURAL]
        resolved = [replace(a, state="resolved") for a in old.summary.firing if a not in kept]
        fresh = altered(old, firing=kept, progress=0.0)
        self.rigs[rig] = replace(fresh, baseline=None, retired=[retired], alerts=resolved)
        self.changes.append(("rebaseline", rig))

    def choices(self, rig):
        return {"crack": "Open a crack", "repair": "Repair"}

    def refused(self, rig):
        return {"crack": "It is cracked"} if ("fault", rig, "crack") in self.changes else {}

    async def inject(self, rig, fault):
        self.changes.append(("fault", rig, fault))


class Site:
    """The app on a loopback port, whatever `listen` tells it that it is bound to."""

    def __init__(self, fleet, faults=None, in_front=lambda app: app, **settings):
        self.fleet, self.port = fleet, free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.app = in_front(create_app(fleet, WebSettings(**settings), faults))

    def start(self):
        config = uvicorn.Config(
            self.app, port=self.port, log_config=None, ws="none", lifespan="off"
        )
        self.server = uvicorn.Server(config)
        self.thread = threading.Thread(target=self.server.run, daemon=True)
        self.thread.start()
        wait_for(lambda: self.server.started, every=0.01)
        return self

    def stop(self):
        self.server.should_exit = True
        self.thread.join()


def call(fleet, *requests, faults=None, **settings):
    """The replies to requests that are handed to the app all at once, with no socket."""
    transport = httpx.ASGITransport(create_app(fleet, WebSettings(**settings), faults))

    async def send():
        async with httpx.AsyncClient(transport=transport, base_url="http://127.0.0.1:8750") as web:
            return await asyncio.gather(*(web.request(**each) for each in requests))

    replies = asyncio.run(send())
    return replies if len(replies) > 1 else replies[0]
