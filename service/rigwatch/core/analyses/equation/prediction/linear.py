"""The linear model that is nearest to the identified one, and frequency responses.

M ẍ + C ẋ + K x = f - M 1 a_base, with x relative to the base. Each link's nonlinear terms are
replaced by their least-squares fit k x + c v over the recorded motion (equivalent linearisation),
so the model holds at the recording's amplitude. Values are in SI if the units are known.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rigwatch.core.analyses.equation.design.model import BASE, BASES
from rigwatch.core.analyses.equation.prediction.link_force import LinkForce, link_forces
from rigwatch.core.analyses.equation.selection.identify import Identification
from rigwatch.core.errors import InputError
from rigwatch.core.samples import MOTIONS, Array

Complex = NDArray[np.complex128]

_SEGMENTS = 8
# A frequency at which the drive has less than this share of its peak power is not excited.
_LEAST_POWER = 1e-4


class LinearisedMatrices(NamedTuple):
    """The matrices M, C and K, with a row and a column for each mass, from the ground up."""

    mass: Array
    damping: Array
    stiffness: Array


class FrequencyResponse(NamedTuple):
    """The channel `response` over the channel `drive`, at each excited `frequency`, in hertz.

    `measured` is the H1 estimate, S_fx / S_ff, and `coherence` is |S_fx|² / (S_ff S_xx).
    """

    frequency: Array
    measured: Complex
    modelled: Complex
    coherence: Array
    drive: str
    response: str


def linearise(found: Identification) -> LinearisedMatrices:
    links = link_forces(found)
    stiffness, damping = np.array([_equivalent(each) for each in links]).T
    deformation = np.eye(len(links)) - np.eye(len(links), k=-1)
    matrices = (deformation.T @ np.diag(each) @ deformation for each in (damping, stiffness))
    return LinearisedMatrices(np.diag([each.mass for each in links]), *matrices)


def _equivalent(link: LinkForce) -> Array:
    """The link's equivalent stiffness and damping."""
    found, terms = link.found, link.found.equation.terms
    weights = found.fit.values.copy()
    weights[[found.link.inertia, *(found.link.index[s] for s in "xv" if s in terms)]] = 0.0
    known = found.rows.any(axis=0)
    motion = found.motion[:, known] - found.motion[:, known].mean(axis=1, keepdims=True)
    sizes = motion.std(axis=1)
    fitted = np.linalg.lstsq(motion.T / sizes, (weights @ found.rows)[known])[0] / sizes
    linear = [terms[s].value if s in terms else 0.0 for s in "xv"]
    result: Array = (linear + fitted) * link.force / link.length
    return result


def frequency_response(found: Identification, level: int) -> FrequencyResponse:
    """Of the mass at `level`, measured by Welch's method on the excerpt that the result keeps."""
    from scipy.signal import csd

    channels = found.model.channels
    drives = [at for at in channels if at[0] in ("force", *BASES)]
    if len(drives) != 1 or found.excerpt is None:
        raise InputError("a frequency response needs exactly one drive: a force, or the base")
    ((kind, driven),), quantity, link = drives, found.model.motions[0], link_forces(found)[0]
    names = channels[kind, driven], channels[quantity, level]
    drive = found.excerpt.channels[names[0]] * (link.force if kind == "force" else link.length)
    response = found.excerpt.channels[names[1]] * link.length
    length = 2 * len(drive) // (_SEGMENTS + 1)
    (frequency, cross), (_, own), (_, other) = (
        csd(first, second, found.excerpt.rate, nperseg=length)
        for first, second in ((drive, response), (drive, drive), (response, response))
    )
    # A displacement is weighed as the acceleration that it stands for.
    power = own.real * (frequency**4 if kind not in ("force", BASE) else 1.0)
    in_band = (frequency > frequency[1]) & (frequency < 3 * found.bandwidth)
    kept = in_band & (power > _LEAST_POWER * power[in_band].max(initial=0.0))
    frequency, cross, own, other = frequency[kept], cross[kept], own.real[kept], other.real[kept]

    mass, damping, stiffness = linearise(found)
    s = 2j * np.pi * frequency
    load = np.eye(len(mass))[driven] if kind == "force" else -np.diag(mass)
    dynamic = s[:, None, None] ** 2 * mass + s[:, None, None] * damping + stiffness
    modelled = np.linalg.solve(dynamic, load)[:, level] * s ** MOTIONS.index(quantity)
    if kind != "force":  # An accelerometer also reads the base's own acceleration.
        modelled = (modelled + (quantity == MOTIONS[2])) * (1.0 if kind == BASE else s**2)
    coherence = np.abs(cross) ** 2 / (own * other)
    return FrequencyResponse(frequency, cross / own, modelled, coherence, *names)
