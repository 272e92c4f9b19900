"""The bundled rigs, in SI units. Vary one with `dataclasses.replace` or `Rig.with_terms`."""

from dataclasses import replace

from rigwatch_sim.ambient import Ambient
from rigwatch_sim.rig import Rig
from rigwatch_sim.signals import Random, Sine, Strokes, Sweep, wander

# Fuentes et al., Table 1, with friction in sgn(v) and the Bouc-Wen order 2 of their results.
LINEAR = Rig(({"a": 1.0, "v": 20.0, "x": 1e4},))
DRAG = LINEAR.with_terms({"v*|v|": 2.0})
DUFFING = replace(LINEAR.with_terms({"x^3": 1e9}), substeps=8)
COULOMB = replace(LINEAR.with_terms({"sgn(v)": 1.0}), substeps=8)
BOUC_WEN = replace(
    LINEAR.with_terms({"dz:v": 6800.0, "dz:|v|*z*|z|": -1.5, "dz:v*z^2": 1.5}),
    sensors=(*LINEAR.sensors, "hysteretic_force"),
)

# The coefficients that Janot, Gautier and Brunot (2019) published for their ball-screw axis.
EMPS = Rig(
    ({"a": 95.1089, "v": 203.5034, "sgn(v)": 20.3935, "1": -3.1648},),
    Strokes(),
    drive="servo",
    gains=(1.4e6, 1.2e4),
    sensors=("displacement", "force"),
    rate=1000.0,
    noise={"displacement": 2e-7, "force": 0.005},
    substeps=8,
)

FREE_DECAY = replace(
    DUFFING.with_terms({"v": 2.0}),
    excitation=None,
    released_from=0.005,
    sensors=("displacement", "velocity"),
)
ACCELEROMETER = replace(LINEAR, excitation=Random(low=4.0), sensors=("acceleration", "force"))
SHAKE_TABLE = replace(LINEAR, drive="base", sensors=("displacement", "base_acceleration"))
TWO_ACCELEROMETERS = replace(
    SHAKE_TABLE, excitation=Random(low=4.0), sensors=("acceleration", "base_acceleration")
)
COMPONENT = Rig(
    ({"v": 800.0, "x": 5e4, "sgn(v)": 150.0},),
    Sweep(0.01, 0.5, 4.0),
    drive="motion",
    gains=(1e4, 140.0),
    sensors=("displacement", "force"),
    rate=1024.0,
    noise={"displacement": 0.001, "force": 0.01},
)
CHAIN = Rig(
    (
        {"a": 1.0, "v": 30.0, "x": 3e4},
        {"a": 1.0, "v": 25.0, "x": 2e4},
        {"a": 0.8, "v": 20.0, "x": 1.5e4},
    )
)
END_STOP = replace(LINEAR.with_terms({"gap(x)": 4e4, "gap": 0.005}), substeps=8)

# A spring, and beside it a bolted joint that is as stiff as 10^4 N/m until it slips at 20 N.
JOINT = replace(LINEAR.with_terms({"x": 5e3, "slip(x)": 20.0, "travel": 2e-3}), substeps=8)
ISOLATOR = LINEAR.with_terms({"x": 5e3, "bouc_wen(x)": 1e4, "beta": 300.0, "gamma": 100.0})
# A friction damper that follows Dahl's law, and slides at bouc_wen(x) / beta = 4 kN.
DAMPER = replace(
    COMPONENT,
    links=({"v": 4e3, "bouc_wen(x)": 1.6e6, "beta": 400.0},),
    excitation=Sine(0.02, 0.5),
    rate=512.0,
)
GEAR_TRAIN = replace(LINEAR.with_terms({"x": 5e3, "clearance(x)": 2e4, "gap": 3e-3}), substeps=8)
# The friction holds the mass for about half of the time.
SLIDE = replace(
    LINEAR.with_terms({"sgn(v)": 30.0}), excitation=Random(45.0, 0.5, 8.0), noise=0.002, substeps=16
)

# Kerschen et al., Table 3. The spring softens, and its law holds only below 5e-5 m.
WIRE_ROPE = Rig(
    ({"a": 2.2, "v": 183.44, "x": 1.09e6, "sgn(x)*|x|^p": -8.52e7, "exponent": 1.5},),
    Random(1.5, 10.0, 300.0),
    drive="base",
    sensors=("acceleration", "base_acceleration"),
    rate=4096.0,
    noise_cutoff=400.0,
)


def wire_rope(mass: float = 2.2, level: float = 1.0) -> Rig:
    """The isolator under `mass` kg. At `level` 1 it nears the end of its law's range."""
    # This keeps the displacement's spread the same under any mass.
    rms = 1.5 * level * 2.2 / mass
    return replace(WIRE_ROPE.with_terms({"a": mass}), excitation=Random(rms, 10.0, 300.0))


BUILDING = Rig(
    tuple(
        {"a": 1e3 * tonnes, "v": 7e5 * share, "x": 6e8 * share}
        for tonnes, share in ((320, 1.0), (300, 0.95), (300, 0.85), (280, 0.75), (220, 0.6))
    ),
    Ambient(wind=2000, traffic=500),
    sensors=("acceleration", "temperature"),
    rate=50.0,
    noise={"acceleration": 0.1},
    temperature=wander(15, 6, 1500),
)
"""Five storeys under wind and traffic, with modes from 2 to 13 Hz. Its day lasts 25 minutes."""
