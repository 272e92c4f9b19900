"""Simulated rigs with known equations, and faults to rehearse alerts with.

>>> from rigwatch_sim import Change, rigs, simulate
>>> recording = simulate(rigs.DUFFING, 10, [Change("x", factor=0.95, at=6)], seed=1)
>>> list(recording)
['time', 'displacement', 'velocity', 'force']
"""

from rigwatch_sim import rigs
from rigwatch_sim.ambient import Ambient
from rigwatch_sim.faults import Change, Fault, LostSamples, SensorFault, UnseenForce
from rigwatch_sim.rig import Rig, SimulationError
from rigwatch_sim.scenarios import SCENARIOS, Scenario
from rigwatch_sim.signals import Random, Sine, Strokes, Sweep, Switched, steps, wander
from rigwatch_sim.simulation import Simulation, simulate

__all__ = [
    "SCENARIOS", "Ambient",
    "Change", "Fault", "LostSamples", "Random", "Rig", "Scenario", "SensorFault",
    "Simulation", "SimulationError", "Sine", "Strokes", "Sweep", "Switched", "UnseenForce", "rigs",
    "simulate", "steps", "wander",
]  # fmt: skip
