"""Named runs: each healthy rig, a rehearsal of each alert, and changes that deserve none."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from rigwatch_sim import rigs
from rigwatch_sim.faults import Change, Fault, LostSamples, SensorFault, UnseenForce
from rigwatch_sim.rig import Rig
from rigwatch_sim.signals import Random, Switched, steps, wander

# Faults begin well after the default baseline of 60 s has been learnt.
ONSET = 100.0


@dataclass(frozen=True)
class Scenario:
    """A rig, what happens to it, and how to watch it."""

    summary: str
    rig: Rig
    faults: tuple[Fault, ...] = ()
    alert: str | None = None
    """The kind of alert that the faults deserve."""
    settings: Mapping[str, object] = field(default_factory=dict)
    """The keys of the rig's configuration that should differ from their defaults."""
    seconds: float = 160.0
    """Long enough to show all that happens."""


_HEAT = replace(
    rigs.LINEAR, temperature=wander(20, 8, 50), sensors=(*rigs.LINEAR.sensors, "temperature")
)
_RIGS = {
    "linear": Scenario("Mass, spring and damper under a random force", rigs.LINEAR),
    "drag": Scenario("With quadratic drag", rigs.DRAG),
    "duffing": Scenario("With a cubic spring", rigs.DUFFING),
    "coulomb": Scenario("With dry friction", rigs.COULOMB),
    "bouc-wen": Scenario("With a measured hysteretic force", rigs.BOUC_WEN),
    "free-decay": Scenario(
        "Duffing let go from 5 mm", rigs.FREE_DECAY, settings={"mass": [1.0]}, seconds=4.0
    ),
    "emps": Scenario(
        "A position-controlled ball-screw axis",
        rigs.EMPS,
        settings={"window": 6.2, "baseline": 25.0, "keep": ["1"]},
    ),
    "accelerometer": Scenario("Only an accelerometer and a load cell", rigs.ACCELEROMETER),
    "shake-table": Scenario(
        "Relative displacement on a moving base", rigs.SHAKE_TABLE, settings={"mass": [1.0]}
    ),
    "two-accelerometers": Scenario(
        "Accelerometers on base and mass", rigs.TWO_ACCELEROMETERS, settings={"mass": [1.0]}
    ),
    "component": Scenario(
        "A friction damper under imposed motion", rigs.COMPONENT, settings={"mass": [0.0]}
    ),
    "chain": Scenario(
        "A three-storey frame", rigs.CHAIN, settings={"mass": [k["a"] for k in rigs.CHAIN.links]}
    ),
    "building": Scenario(
        "Five storeys under wind and traffic",
        rigs.BUILDING,
        settings={
            "analysis": "modal",
            "window": 120.0,
            "baseline": 2400.0,
            "mass": [k["a"] for k in rigs.BUILDING.links],
        },
        seconds=3960.0,
    ),
    "end-stop": Scenario(
        "A stop 5 mm away", rigs.END_STOP, settings={"library": ["default", "gap"]}
    ),
    "wire-rope": Scenario(
        "A wire-rope isolator on a shake table",
        rigs.WIRE_ROPE,
        settings={"mass": [2.2], "library": ["default", "power"]},
    ),
    "joint": Scenario("A bolted joint that slips at 20 N", rigs.JOINT),
    "isolator": Scenario("An isolator with hidden Bouc-Wen hysteresis", rigs.ISOLATOR),
    "damper": Scenario(
        "A friction damper that yields smoothly", rigs.DAMPER, settings={"mass": [0.0]}
    ),
    "gear-train": Scenario("Gears with 3 mm of play", rigs.GEAR_TRAIN),
    "slide": Scenario(
        "A slide that sticks for half of the time",
        rigs.SLIDE,
        settings={"mass": [1.0], "window": 8.0},
    ),
    "temperature": Scenario("Temperature moves stiffness by up to 1.6%", _HEAT),
    "wandering": Scenario(
        "The drive level wanders", replace(rigs.DUFFING, level=wander(1, 0.5, 120))
    ),
    "new-spectrum": Scenario(
        "The drive moves to a narrower, higher band",
        replace(rigs.DUFFING, excitation=Switched(Random(), Random(low=20.0, high=40.0), ONSET)),
    ),
    "shaker-off": Scenario(
        "The shaker stops for 30 s", replace(rigs.LINEAR, level=steps({0: 1, ONSET: 0, 130: 1}))
    ),
}

DRIFT, APPEARED, SENSOR = "coefficient_drift", "term_appeared", "sensor_fault"
# Name, healthy rig, summary, alert, faults.
_REHEARSALS: tuple[tuple[str, str, str, str | None, *tuple[Fault, ...]], ...] = (
    ("stiffness", "linear", "Stiffness falls 5%", DRIFT, Change("x", 0.95)),
    ("slow-drift", "linear", "Stiffness falls 4% over 50 s", DRIFT, Change("x", 0.96, ramp=50)),
    ("damping", "linear", "Damping rises 25%", DRIFT, Change("v", 1.25)),
    ("added-mass", "linear", "Mass rises 5%", DRIFT, Change("a", 1.05)),
    ("repaired", "linear", "Stiffness is 5% low for 25 s", DRIFT, Change("x", 0.95, until=25)),
    ("hot-damage", "temperature", "Stiffness falls 3% amid heat", DRIFT, Change("x", 0.97)),
    ("emps-offset", "emps", "The axis's offset rises 3 N", DRIFT, Change("1", add=3)),
    ("storey", "chain", "The second storey softens 8%", DRIFT, Change("x", 0.92, link=2)),
    ("stop-wear", "end-stop", "The stop's gap opens 20%", DRIFT, Change("gap", 1.2)),
    ("damper-wear", "component", "The damper's friction falls 30%", DRIFT, Change("sgn(v)", 0.7)),
    ("table-damage", "shake-table", "Stiffness falls 5% on the table", DRIFT, Change("x", 0.95)),
    ("rope-wear", "wire-rope", "The isolator's damping rises 30%", DRIFT, Change("v", 1.3)),
    ("rope-law", "wire-rope", "The isolator's exponent rises 5%", DRIFT, Change("exponent", 1.05)),
    ("soft-mount", "accelerometer", "An accelerometer rig softens 5%", DRIFT, Change("x", 0.95)),
    ("soft-base", "two-accelerometers", "The same, on a shake table", DRIFT, Change("x", 0.95)),
    ("hysteresis", "bouc-wen", "The hysteresis law's v falls 10%", DRIFT, Change("dz:v", 0.9)),
    ("joint-loosens", "joint", "The joint loses 15% of its preload", DRIFT,
        Change("slip(x)", 0.85), Change("travel", 0.85)),
    ("damper-fades", "damper", "The damper fades by 25%", DRIFT, Change("bouc_wen(x)", 0.75)),
    ("gear-wear", "gear-train", "Wear opens the play 10%", DRIFT, Change("gap", 1.1)),
    ("slide-binds", "slide", "The slide's friction rises 15%", DRIFT, Change("sgn(v)", 1.15)),
    ("two-changes", "linear", "Stiffness falls, and then damping rises", DRIFT,
        Change("x", 0.95), Change("v", 1.25, at=30)),
    ("friction-onset", "linear", "3 N of friction appears", APPEARED, Change("sgn(v)", add=3)),
    ("hardening", "linear", "A cubic spring appears", APPEARED, Change("x^3", add=3e6)),
    ("crack", "linear", "A breathing crack opens", APPEARED, Change("|x|", add=-500)),
    ("drag-onset", "linear", "Quadratic drag appears", APPEARED, Change("v*|v|", add=4)),
    ("offset", "linear", "A steady 5 N appears", APPEARED, Change("1", add=5)),
    ("joint-slips", "linear", "A joint begins to slip", APPEARED,
        Change("travel", add=2e-3), Change("slip(x)", add=20)),
    ("drag-gone", "drag", "The drag vanishes", "term_vanished", Change("v*|v|", 0)),
    ("unseen-force", "linear", "An unmeasured force acts", "model_mismatch", UnseenForce(20)),
    ("stuck", "linear", "The displacement freezes", SENSOR, SensorFault("displacement", "stuck")),
    ("emps-stuck", "emps", "The axis's force freezes", SENSOR, SensorFault("force", "stuck")),
    ("clipped", "linear", "The force saturates", SENSOR, SensorFault("force", "clipped")),
    ("spiking", "linear", "The velocity spikes", SENSOR, SensorFault("velocity", "spiking")),
    ("zero", "duffing", "Displacement's zero moves", SENSOR, SensorFault("displacement", "zero")),
    ("gain", "linear", "The load cell reads 10% high", SENSOR, SensorFault("force", "gain")),
    ("noisy", "linear", "The velocity gets noisy", SENSOR, SensorFault("velocity", "noisy")),
    ("glitches", "linear", "The force spikes once in about 10 s", None,
        SensorFault("force", "spiking", every=10)),
    ("lost-samples", "linear", "0.2 s in every 5 s is lost", None, LostSamples(0.2, 5)),
)  # fmt: skip

SCENARIOS: Mapping[str, Scenario] = _RIGS | {
    name: replace(
        _RIGS[rig], summary=summary, alert=alert, faults=tuple(each.later(ONSET) for each in faults)
    )
    for name, rig, summary, alert, *faults in _REHEARSALS
}
SCENARIOS = {
    **SCENARIOS,
    "building-storey": replace(
        _RIGS["building"],
        summary="The building's third storey softens 8%",
        alert="modal_change",
        faults=(Change("x", 0.92, link=3, at=3000.0),),
    ),
}
