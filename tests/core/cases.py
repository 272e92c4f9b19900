"""Simulated rigs and faults, with the alerts that each must raise and no others."""

from dataclasses import dataclass, field, replace

from rigwatch_sim import (
    Change,
    LostSamples,
    Random,
    SensorFault,
    Sine,
    Sweep,
    Switched,
    UnseenForce,
    rigs,
    steps,
    wander,
)

AT = 30


@dataclass
class Case:
    rig: object
    faults: tuple = ()
    expected: tuple = ()
    seconds: int = 50
    settings: dict = field(default_factory=dict)


def case(rig, *faults_and_labels, seconds=50, **settings):
    labels = tuple(each for each in faults_and_labels if isinstance(each, str))
    faults = tuple(each for each in faults_and_labels if not isinstance(each, str))
    return Case(rig, faults, labels, seconds, settings)


def times(term, factor, **when):
    return Change(term, factor=factor, **{"at": AT} | when)


def plus(term, amount, **when):
    return Change(term, add=amount, **{"at": AT} | when)


def sensor(channel, kind, size=None, **when):
    return SensorFault(channel, kind, size, **{"at": AT} | when)


def driven(rig, then):
    return replace(rig, excitation=Switched(rig.excitation, then, AT))


def at_level(rig, level):
    return replace(rig, level=steps({0: 1, AT: level}))


LINEAR, DUFFING, CHAIN = rigs.LINEAR, rigs.DUFFING, rigs.CHAIN
FRICTION = rigs.COULOMB.with_terms({"sgn(v)": 4.0})
ONE_SENSOR = replace(DUFFING, sensors=("displacement", "force"))
MILD_ACCELEROMETER = rigs.ACCELEROMETER.with_terms({"x^3": 5e7})
WARM = replace(LINEAR, sensors=(*LINEAR.sensors, "temperature"), temperature=wander(20, 8, 40))
LAW, WITH_POWER = "sgn(x)*|x|^p", {"library": "default,power"}
POWER = LINEAR.with_terms({LAW: 2e7, "exponent": 2.4})
STICKY = rigs.COULOMB.with_terms({"sgn(v)": 20.0})
STEEP = replace(DUFFING, sensors=WARM.sensors, thermal=-0.02, temperature=wander(20, 2, 40))
MASSES, AXIS = {"mass": (1.0, 1.0, 0.8)}, {"window": 6.2, "baseline": 25, "keep": "1"}

STRUCTURE = {
    "stiffness up": case(LINEAR, times("x", 1.05), "drift x"),
    "stiffness down": case(LINEAR, times("x", 0.95), "drift x"),
    "stiffness halves": case(LINEAR, times("x", 0.5), "drift x"),
    "mass doubles": case(DUFFING, times("a", 2), "drift a"),
    "damping triples": case(DUFFING, times("v", 3), "drift v"),
    "damping and stiffness": case(LINEAR, times("v", 1.3), times("x", 0.9), "drift v", "drift x"),
    "given mass": case(LINEAR, times("a", 1.05), "drift a", mass=1),
    "given mass, slightly": case(LINEAR, times("a", 1.015), "drift a", mass=1),
    "under one tone": case(LINEAR.under("sine"), times("x", 0.95), "drift x", mass=1, terms="v,x"),
    "large cubic": case(LINEAR, plus("x^3", 1e9), "appeared x^3"),
    "cubic goes": case(DUFFING, times("x^3", 0), "vanished x^3"),
    "drag": case(LINEAR, plus("v*|v|", 4), "appeared v*|v|"),
    "quadratic spring": case(LINEAR, plus("x^2", 1e5), "appeared x^2"),
    "friction on a cubic": case(DUFFING, plus("sgn(v)", 5), "appeared sgn(v)"),
    "friction grows": case(FRICTION, times("sgn(v)", 1.5), "drift sgn(v)"),
    "friction goes": case(FRICTION, times("sgn(v)", 0), "vanished sgn(v)"),
    "no velocity": case(ONE_SENSOR, times("x", 0.9), "drift x"),
    "noisy sensors": case(replace(LINEAR, noise=0.05), times("x", 0.95), "drift x"),
    "no noise": case(replace(DUFFING, noise=0.0), times("x", 0.95), "drift x"),
    "under a sweep": case(LINEAR.under("sweep"), times("x", 0.97), "drift x"),
    "as the drive doubles": case(at_level(DUFFING, 2), times("x", 0.9), "drift x"),
    "ramp": case(LINEAR, times("x", 0.9, ramp=30), "drift x", seconds=70),
    "one after another": case(
        DUFFING, times("x^3", 1.2), times("v", 1.3, at=45), "drift x^3", "drift v", seconds=60
    ),
    "amid lost samples": case(LINEAR, LostSamples(0.2, 3), times("x", 0.95), "drift x"),
    "in the heat": case(WARM, times("x", 0.97, at=70), "drift x", seconds=90, baseline=60),
    "steeply with heat": case(STEEP, times("x", 0.96, at=100), "drift x", seconds=120, baseline=60),
    "friction seizes": case(STICKY, times("sgn(v)", 4), "mismatch"),
    "unseen force": case(DUFFING, UnseenForce(25, at=AT), "mismatch"),
    "accelerometer": case(rigs.ACCELEROMETER, times("x", 0.95), "drift x"),
    "accelerometer, friction": case(rigs.ACCELEROMETER, plus("sgn(v)", 4), "appeared sgn(v)"),
    "accelerometer, cubic": case(MILD_ACCELEROMETER, times("x^3", 1.15), "drift x^3"),
    "accelerometer, unseen force": case(MILD_ACCELEROMETER, UnseenForce(25, at=AT), "mismatch"),
    "shake table": case(rigs.SHAKE_TABLE, times("x", 0.95), "drift x", mass=1),
    "two accelerometers": case(rigs.TWO_ACCELEROMETERS, times("x", 0.95), "drift x", mass=1),
    "component": case(rigs.COMPONENT, times("sgn(v)", 0.7), "drift sgn(v)", mass=0),
    "top storey": case(CHAIN, times("x", 0.95, link=3), "drift x 2-3", **MASSES),
    "storey friction": case(CHAIN, plus("sgn(v)", 3, link=2), "appeared sgn(v) 1-2", **MASSES),
    "storey mass": case(CHAIN, times("a", 1.1, link=2), "drift a 1-2", **MASSES),
    "stop wears": case(rigs.END_STOP, times("gap", 1.2), "drift gap", library="default,gap"),
    "stop softens": case(
        rigs.END_STOP, times("gap(x)", 0.7), "drift gap(x)", library="default,gap"
    ),
    "stop appears": case(
        LINEAR.with_terms({"gap": 0.005}),
        plus("gap(x)", 4e4),
        "appeared gap(x)",
        library="default,gap",
    ),
    "stop with no candidate": case(
        LINEAR.with_terms({"gap": 0.005}), plus("gap(x)", 1e5), "mismatch", library="default"
    ),
    "soft stop with no candidate": case(
        LINEAR.with_terms({"gap": 0.005}), plus("gap(x)", 5e3), "mismatch", library="default"
    ),
    "exponent": case(POWER, plus("exponent", 0.15), "drift exponent", **WITH_POWER),
    "exponent nears 2": case(POWER, plus("exponent", -0.3), "drift exponent", **WITH_POWER),
    "power law stiffens": case(POWER, times(LAW, 1.2), f"drift {LAW}", **WITH_POWER),
    "stop wears slowly": case(
        rigs.END_STOP, times("gap", 1.2, ramp=100), "drift gap", seconds=100, library="default,gap"
    ),
    "hysteresis law": case(rigs.BOUC_WEN, times("dz:v", 0.9), "drift v z"),
    "beside hysteresis": case(rigs.BOUC_WEN, times("x", 0.9), "drift x"),
    "axis friction": case(rigs.EMPS, times("sgn(v)", 1.2, at=35), "drift sgn(v)", **AXIS),
    "axis payload": case(rigs.EMPS, times("a", 1.05, at=35), "drift a", **AXIS),
}

SENSORS = {
    f"{channel} {kind} {size or ''} on {name}": case(
        rig, sensor(channel, kind, size), f"fault {channel}"
    )
    for name, rig in {"linear": LINEAR, "Duffing": DUFFING}.items()
    for channel in LINEAR.sensors
    for kind, size in (
        ("stuck", None), ("clipped", None), ("spiking", None), ("noisy", None),
        ("gain", 1.05), ("gain", 0.5), ("gain", 10), ("gain", -1),
    )
    # The other sensors' noise outweighs this, so the equation is unharmed.
    if (name, channel, kind) != ("Duffing", "force", "noisy")
} | {
    "velocity zero": case(LINEAR, sensor("velocity", "zero"), "fault velocity"),
    "displacement zero": case(DUFFING, sensor("displacement", "zero"), "fault displacement"),
    "a zero that a force would mimic": case(LINEAR, sensor("displacement", "zero"), "appeared 1"),
    "gain, then stiffness": case(
        LINEAR, sensor("force", "gain"), times("x", 0.95, at=40), "fault force", "drift x"
    ),
    "stiffness, then gain": case(
        LINEAR, times("x", 0.95), sensor("force", "gain", at=40), "drift x", "fault force"
    ),
    "storey gain": case(CHAIN, sensor("displacement_2", "gain"), "fault displacement_2", **MASSES),
    "storey stuck": case(CHAIN, sensor("velocity_3", "stuck"), "fault velocity_3", **MASSES),
    "storey load cell": case(CHAIN, sensor("force_1", "gain"), "fault force_1", **MASSES),
    "accelerometer clipped": case(
        rigs.ACCELEROMETER, sensor("acceleration", "clipped"), "fault acceleration"
    ),
    "base stuck": case(
        rigs.SHAKE_TABLE, sensor("base_acceleration", "stuck"), "fault base_acceleration", mass=1
    ),
}  # fmt: skip

HEALTHY = {
    f"{name}, {change}": case(vary(rig), seconds=60, **settings)
    for name, (rig, settings) in {
        "linear": (LINEAR, {}),
        "Duffing": (DUFFING, {}),
        "friction": (FRICTION, {}),
        "drag": (rigs.DRAG, {}),
        "no velocity": (ONE_SENSOR, {}),
        "accelerometer": (MILD_ACCELEROMETER, {}),
        "hysteresis": (rigs.BOUC_WEN, {}),
        "chain": (CHAIN, MASSES),
        "end stop": (rigs.END_STOP, {"library": "default,gap"}),
    }.items()
    for change, vary in {
        "harder": lambda rig: at_level(rig, 3),
        "softer": lambda rig: at_level(rig, 0.25),
        "stopped": lambda rig: at_level(rig, 0),
        "higher band": lambda rig: driven(rig, Random(low=20, high=80)),
        "lower band": lambda rig: driven(rig, Random(low=2, high=10)),
        "a tone": lambda rig: driven(rig, Sine()),
        "a sweep": lambda rig: driven(rig, Sweep()),
    }.items()
} | {
    "a knock": case(LINEAR, UnseenForce(200, at=AT, until=AT + 0.3)),
    "a long knock": case(LINEAR, UnseenForce(200, at=AT, until=AT + 2)),
    "a trifling force": case(replace(LINEAR, noise=0.001), UnseenForce(0.5, at=AT)),
    "a trifling kept term": case(replace(LINEAR, noise=0.0), plus("x^3", 1e4), keep="x^3"),
    "filtered noise, stopped": case(at_level(replace(LINEAR, noise_cutoff=150.0), 0)),
    "sticking in a lower band": case(driven(replace(STICKY, noise=0.001), Random(low=2, high=10))),
    "sticking amid noise": case(at_level(replace(STICKY, noise=0.05), 0.18)),
    "a few glitches": case(DUFFING, sensor("force", "spiking", every=3)),
    "accelerometer bias": case(rigs.ACCELEROMETER, sensor("acceleration", "zero")),
    "an outage": case(DUFFING, LostSamples(at=AT, until=AT + 9)),
    "temperature": case(WARM, seconds=120, baseline=60),
}
