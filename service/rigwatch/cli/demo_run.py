"""The demo: an embedded broker, simulated rigs that can be broken, and the real daemon."""

import asyncio
import math
import signal
import socket
import sys
import tempfile
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from queue import SimpleQueue
from typing import cast

import iotcore

from rigwatch.cli.output import describe
from rigwatch.core.errors import InputError, RigwatchError
from rigwatch.core.events import Event, WindowEvent
from rigwatch.core.samples import Block
from rigwatch.core.wire.limits import MAX_BYTES
from rigwatch.daemon import running
from rigwatch.daemon.clock import running_time
from rigwatch.daemon.config import Config
from rigwatch.daemon.fleet import ShardedFleet
from rigwatch.io.publisher import publish
from rigwatch.io.simulated import simulated_blocks
from rigwatch_sim import (
    SCENARIOS,
    Change,
    Fault,
    SensorFault,
    Simulation,
    SimulationError,
    UnseenForce,
)

LOOPBACK = "127.0.0.1"
BASELINE_S = 25.0
REPAIR = "repair"

# By name, each fault's words and the fault.
_FAULTS: dict[str, tuple[str, Fault]] = {
    "offset": ("Add 3 N of offset", Change("1", add=3)),
    "payload": ("Add 5% of mass", Change("a", 1.05)),
    "wear": ("Raise the friction 25%", Change("sgn(v)", 1.25)),
    "soften": ("Soften the spring 5%", Change("x", 0.95)),
    "friction": ("Add 3 N of dry friction", Change("sgn(v)", add=3)),
    "crack": ("Open a breathing crack", Change("|x|", add=-500)),
    "loosen": ("Loosen the bolt 15%", Change("slip(x)", 0.85)),
    "unseen": ("Add an unmeasured force", UnseenForce(20)),
    "stuck": ("Freeze the load cell", SensorFault("force", "stuck")),
    "first": ("Soften the first storey 8%", Change("x", 0.92)),
    "third": ("Soften the third storey 8%", Change("x", 0.92, link=3)),
    "floor": ("Freeze the second floor's sensor", SensorFault("acceleration_2", "stuck")),
}
# By name, each rig's scenario and the faults that it can be given.
_RIGS = {
    "axis": ("emps", ("offset", "payload", "wear", "stuck")),
    "slider": ("linear", ("soften", "friction", "crack", "unseen", "stuck")),
    "spring": ("duffing", ("soften", "friction", "payload", "stuck")),
    "tower": ("building", ("first", "third", "floor")),
    "joint": ("joint", ("loosen", "soften", "stuck")),
}
# A building's windows take minutes, so its time runs this much faster than the others'.
_FASTER = {"tower": 20}
# What happens by itself, at which second of which rig's samples.
_SCRIPT = {
    ("axis", 45): "offset",
    ("slider", 90): "friction",
    ("slider", 140): REPAIR,
    ("joint", 120): "loosen",
    ("tower", 3000): "third",
}


class DemoRigs:
    """The simulated rigs. It is the live page's `FaultInjector`.

    A fault is either present or not. Once a person has pressed a button of a rig, the script
    leaves that rig alone.
    """

    def __init__(self, start: float, on_fault: Callable[[str, float, str], None]) -> None:
        self._start, self._on_fault = start, on_fault
        self._simulations = {rig: Simulation(SCENARIOS[_RIGS[rig][0]].rig) for rig in _RIGS}
        self._pending: dict[str, SimpleQueue[str]] = {rig: SimpleQueue() for rig in _RIGS}
        self._present: dict[str, frozenset[str]] = dict.fromkeys(_RIGS, frozenset())
        self._scripted = set(_RIGS)
        self._lock = threading.Lock()

    def choices(self, rig: str) -> Mapping[str, str]:
        if rig not in _RIGS:
            return {}
        return {name: _FAULTS[name][0] for name in _RIGS[rig][1]} | {REPAIR: "Repair the rig"}

    def refused(self, rig: str) -> Mapping[str, str]:
        if present := self._present.get(rig):
            return dict.fromkeys(present, "The rig already has this fault. Repair it first")
        return {REPAIR: "The rig has no fault to repair"}

    async def inject(self, rig: str, fault: str) -> None:
        if fault not in self.choices(rig):
            raise InputError(f"rig {rig!r} cannot be given the fault {fault!r}")
        with self._lock:
            if why := self.refused(rig).get(fault):
                raise InputError(why)
            self._scripted.discard(rig)
            self._request(rig, fault)

    def blocks(self, rig: str) -> Iterator[Block]:
        """The rig's samples, without end. Faults are applied here, in their reader's thread."""
        simulation, pending = self._simulations[rig], self._pending[rig]
        for block in simulated_blocks(simulation, math.inf, self._start):
            yield block
            with self._lock:
                if rig in self._scripted and (name := _SCRIPT.get((rig, round(simulation.time)))):
                    self._request(rig, name)
            while not pending.empty():
                if (name := pending.get()) == REPAIR:
                    simulation.repair()
                else:
                    simulation.inject(_FAULTS[name][1])
                self._on_fault(rig, block.end, self.choices(rig)[name])

    def _request(self, rig: str, fault: str) -> None:
        self._present[rig] = frozenset() if fault == REPAIR else self._present[rig] | {fault}
        self._pending[rig].put(fault)


class DemoPrinter:
    """Prints the demo's faults and events, one line each, in order of sample time."""

    def __init__(self, say: Callable[[str], None], start: float) -> None:
        self._say, self._start = say, start
        self._introduced: set[str] = set()
        self._unprinted: dict[str, deque[tuple[float, str]]] = {rig: deque() for rig in _RIGS}

    def fault(self, rig: str, at: float, words: str) -> None:
        """Queue a fault's line until the daemon reaches its time, since it may be far behind."""
        self._unprinted[rig].append((at, words))

    def event(self, event: Event) -> None:
        unprinted = self._unprinted[event.rig]
        while unprinted and unprinted[0][0] < event.time:
            at, words = unprinted.popleft()
            self._line(event.rig, at, f">>> {words}")
        if isinstance(event, WindowEvent):
            if event.rig in self._introduced or not event.has_estimates:
                return
            self._introduced.add(event.rig)
        self._line(event.rig, event.time, describe(event))

    def _line(self, rig: str, at: float, text: str) -> None:
        self._say(f"{at - self._start:5.0f} s  {rig:8}{text}".replace("\n", "\n" + " " * 15))


def start_time(now: float) -> float:
    """The last edge of the tower's windows, so that every run cuts its samples alike.

    Its baseline is short, and some other cuts give one too uncertain to show the scripted damage.
    """
    return now - now % cast(float, SCENARIOS[_RIGS["tower"][0]].settings["window"])


async def run_demo(seconds: float | None, speed: float, say: Callable[[str], None]) -> None:
    """Run the rigs for `seconds` by the wall clock, or until this task is cancelled."""
    start = start_time(time.time())
    printer = DemoPrinter(say, start)
    simulated = DemoRigs(start, printer.fault)
    with tempfile.TemporaryDirectory(prefix="rigwatch-demo-") as folder:
        with socket.create_server((LOOPBACK, 0)) as one, socket.create_server((LOOPBACK, 0)) as two:
            mqtt_port, web_port = one.getsockname()[1], two.getsockname()[1]
        config = _config(folder, mqtt_port, web_port)
        with _broker(mqtt_port):
            async with running(config, on_event=printer.event, faults=simulated) as daemon:
                await daemon.ready()
                say(f"Live page: {config.web.url}  (break a rig from there; Ctrl-C stops)")
                say(f"From another terminal: rigwatch status --url {config.web.url}")
                say(f"Simulated rigs, at {speed:g} times real time, on {config.mqtt.url}:")
                for rig, (scenario, _) in _RIGS.items():
                    faster = f", {_FASTER[rig]} times faster still" if rig in _FASTER else ""
                    say(f"  {rig:8}{SCENARIOS[scenario].summary}{faster}")
                try:
                    async with asyncio.timeout(seconds), asyncio.TaskGroup() as rigs:
                        for rig in _RIGS:
                            pace = speed * _FASTER.get(rig, 1)
                            blocks = _paced(simulated.blocks(rig), pace, daemon)
                            sending = publish(config.mqtt, rig, blocks, pace)
                            rigs.create_task(sending, name=f"simulate {rig}")
                except* TimeoutError:
                    pass
                except* (RigwatchError, SimulationError) as failures:
                    raise RigwatchError(str(failures.exceptions[0])) from None
                finally:
                    # A fit that is still compiling is waited for, and the terminal may be gone.
                    with suppress(OSError):
                        say("Stopping.")


def _paced(blocks: Iterator[Block], speed: float, daemon: ShardedFleet) -> Iterator[Block]:
    """`blocks` at `speed`, halted during a pause and while the daemon is not ready.

    Catching up afterwards would queue messages for the daemon's session, and with 100 of them
    waiting the embedded broker answers no subscription.
    """
    due = running_time()
    for block in blocks:
        while running_time() < due or any(supervisor.problems for supervisor in daemon.supervisors):
            time.sleep(0.02)
            yield block.cut(0, 0)  # So that the reader can stop.
        due = max(due, running_time() - 1) + (block.end - block.start) / speed
        yield block


@contextmanager
def _broker(port: int) -> Iterator[None]:
    broker = iotcore.Broker(port, LOOPBACK, max_payload_size=MAX_BYTES)
    # Its process inherits the mask, and so outlives Ctrl-C until the daemon has finished with it.
    if sys.platform != "win32":
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        broker.start(timeout=60)
    except (OSError, RuntimeError) as error:
        raise RigwatchError(f"the embedded broker did not start: {error}") from None
    finally:
        if sys.platform != "win32":
            signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
    with broker:
        yield


def _config(folder: str, mqtt_port: int, web_port: int) -> Config:
    rigs = {rig: {"baseline": BASELINE_S, **SCENARIOS[_RIGS[rig][0]].settings} for rig in _RIGS}
    return Config.model_validate(
        {
            "state_dir": folder,
            "shards": 1,
            "mqtt": {"url": f"mqtt://{LOOPBACK}:{mqtt_port}"},
            "web": {"listen": f"{LOOPBACK}:{web_port}"},
            "log": {"level": "error"},
            "rigs": rigs,
        }
    )
