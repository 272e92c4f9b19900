"""Terms with a gap or an exponent: their columns, and the values worth trying."""

from dataclasses import dataclass

import numpy as np

from rigwatch.core.models.terms import LinkState, Term
from rigwatch.core.samples import Array

EXPONENTS: Array = np.r_[0.2:0.9:0.1, 1.1:3:0.1, 3:7.1:0.5]
# Shares of the time spent beyond a stop.
CONTACT_SHARES = np.array([0.45, 0.4, 0.35, 0.3, 0.25, 0.2, 0.15, 0.1, 0.06, 0.03, 0.015, 0.005])


@dataclass(frozen=True)
class NonlinearParameter:
    """A term's gap or exponent, and the typical displacement about which a power law pivots.

    A power law's column is divided by pivot^exponent. Its coefficient is then the force at the
    pivot, which stays put when the exponent moves, in any unit.
    """

    value: float
    pivot: float

    def unit(self, term: Term) -> float:
        """The column's coefficient divided by the physical one."""
        return float(self.pivot**self.value) if term.parameter == "exponent" else 1.0

    def moved(self, by: float) -> "NonlinearParameter":
        return NonlinearParameter(self.value + by, self.pivot)

    def signal(self, term: Term, state: LinkState) -> Array:
        """The term, sample by sample."""
        return term.at(self.value).evaluate(state) / self.unit(term)

    def slope(self, term: Term, state: LinkState) -> Array:
        """The signal's derivative against the gap or exponent."""
        step = 1e-3 * (1.0 if term.parameter == "exponent" else abs(self.value)) or 1e-300
        above, below = (self.moved(by).signal(term, state) for by in (step, -step))
        return (above - below) / (2 * step)


def values_to_try(term: Term, x: Array) -> Array:
    """An ascending grid of gaps or exponents for a link that moved through `x`."""
    if term.parameter == "exponent":
        return EXPONENTS
    gaps: Array = np.unique(np.quantile(x, np.r_[CONTACT_SHARES, 1 - CONTACT_SHARES]))
    return gaps
