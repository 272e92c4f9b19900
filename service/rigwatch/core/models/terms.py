"""The candidate terms. A new built-in term is one line in `FAMILIES`."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from rigwatch.core.errors import InputError
from rigwatch.core.samples import Array

INERTIA = "a"
OFFSET = "1"
DEGREE = 6
# A term that costs this much or more has no plain physical name.
ODD_COST = 2


class LinkState(NamedTuple):
    """A link's displacement, velocity and hysteretic force, sample by sample."""

    x: Array
    v: Array
    z: Array


class Factor(NamedTuple):
    """s^power, times sgn(s) if `signed`: so |s| is the signed first power."""

    power: int = 0
    signed: bool = False


@dataclass(frozen=True, slots=True)
class Term:
    """A function of a link's state that may belong in its equation.

    A term is the product of its `factors` of x, v and z, unless it has a `function`.
    `cost` lowers its prior log-odds, in nats: of two terms that fit alike, the plainer one wins.
    A term with `parents` is an interaction of those terms, in the sense of the heredity prior.
    """

    name: str
    meaning: str
    cost: float = 0.0
    factors: tuple[Factor, Factor, Factor] = (Factor(), Factor(), Factor())
    parents: tuple[str, ...] = ()
    function: Callable[[LinkState, float], Array] | None = None
    parameter: Literal["gap", "exponent"] | None = None
    parameter_value: float = 0.0

    def at(self, parameter_value: float) -> "Term":
        """This term with its gap or exponent set."""
        return replace(self, parameter_value=parameter_value) if self.parameter else self

    def evaluate(self, state: LinkState) -> Array:
        """The term's value at each sample."""
        if self.function:
            return self.function(state, self.parameter_value)
        product = np.ones_like(state.x)
        for signal, (power, signed) in zip(state, self.factors, strict=True):
            product = product * signal**power * (np.sign(signal) if signed else 1.0)
        return product


def _product(name: str, meaning: str, cost: float, *parents: str) -> Term:
    """The term that a name such as `|v|*z*|z|` spells."""
    powers, signs = dict.fromkeys("xvz", 0), dict.fromkeys("xvz", 0)
    for factor in name.split("*") if name != OFFSET else ():
        base, _, exponent = factor.partition("^")
        symbol, power = base.removeprefix("sgn").strip("(|)"), int(exponent or 1)
        powers[symbol] += 0 if base.startswith("sgn") else power
        signs[symbol] += power if base != symbol else 0
    x, v, z = (Factor(powers[symbol], signs[symbol] % 2 == 1) for symbol in "xvz")
    return Term(name, meaning, cost, (x, v, z), parents)


def _raised(symbol: str, power: int) -> str:
    return symbol if power == 1 else f"{symbol}^{power}"


def _polynomials() -> Iterable[Term]:
    """The products that have no common physical name."""
    for degree in range(2, DEGREE + 1):
        if degree > 3:
            yield _product(f"x^{degree}", f"stiffness of order {degree}", degree)
            yield _product(f"v^{degree}", f"damping of order {degree}", degree + 1)
        for power in range(1, degree):
            parents = _raised("x", degree - power), _raised("v", power)
            name = "*".join(parents)
            yield _product(name, f"coupling {name}", degree, *parents)


def _power_law(state: LinkState, exponent: float) -> Array:
    law: Array = np.sign(state.x) * np.abs(state.x) ** exponent
    return law


def _past_stop(state: LinkState, gap: float) -> Array:
    return np.maximum(state.x - gap, 0.0) if gap >= 0 else np.minimum(state.x - gap, 0.0)


def _trigonometric(function: np.ufunc, symbol: str) -> Term:
    name = f"{function.__name__}({symbol})"
    return Term(name, name, 1, function=lambda state, _: function(getattr(state, symbol)))


def _hysteresis_laws() -> Iterable[Term]:
    """Bouc-Wen laws of order 1 to 3, and the other low products of v and z."""
    yield _product("v", "initial hysteretic stiffness", 0)
    for name in ("|v|*z", "v*|z|", "|v|*z*|z|", "v*z^2", "|v|*z^3", "v*|z|^3"):
        yield _product(name, f"hysteresis shape {name}", 1)
    for name in ("1", "x", "z", "|v|", "v*|v|", "z*|z|", "v*z", "|v|*|z|", "x*|v|", "|x|*v"):
        yield _product(name, f"hysteresis term {name}", 4)


FAMILIES: dict[str, tuple[Term, ...]] = {
    "default": (
        _product("1", "force offset", 0),
        _product("v", "damping", 0),
        _product("x", "stiffness", 0),
        _product("sgn(v)", "Coulomb friction", 0),
        _product("v*|v|", "quadratic drag", 0),
        _product("x^3", "cubic stiffness", 0),
        _product("|x|", "stiffness asymmetry (a breathing crack)", 1),
        _product("x^2", "quadratic stiffness", 1),
        _product("sgn(x)", "preload", 2),
        _product("x*|x|", "signed quadratic stiffness", 2),
        _product("v^2", "damping asymmetry", 2),
        _product("v^3", "cubic damping", 4),
        *_polynomials(),
    ),
    "power": (
        Term("sgn(x)*|x|^p", "power-law stiffness", 2, function=_power_law, parameter="exponent"),
    ),
    "gap": (Term("gap(x)", "end-stop stiffness", 2, function=_past_stop, parameter="gap"),),
    "trig": tuple(
        _trigonometric(function, symbol) for symbol in "xv" for function in (np.sin, np.cos, np.tan)
    ),
}
HYSTERETIC_FORCE = _product("z", "hysteretic force", 0)
HYSTERESIS_LAWS = tuple(_hysteresis_laws())

_BY_NAME = {
    term.name: term
    for terms in (HYSTERESIS_LAWS, *FAMILIES.values(), [HYSTERETIC_FORCE])
    for term in terms
}


def term_named(name: str) -> Term:
    """The built-in term that is spelt `name`."""
    if name not in _BY_NAME:
        known = ", ".join(term.name for terms in FAMILIES.values() for term in terms)
        raise InputError(f"{name!r} is not a term. The terms are a, {known} and z")
    return _BY_NAME[name]


def is_built_in(name: str) -> bool:
    return name in _BY_NAME or name == INERTIA


def own_term(name: str, function: Callable[[Array, Array], Array]) -> Term:
    """A user's candidate, as a function of x and v."""
    if is_built_in(name):
        raise InputError(f"{name!r} is already a term: give your candidate another name")

    def evaluate(state: LinkState, _: float) -> Array:
        values = np.asarray(function(state.x, state.v), float)
        if values.shape != state.x.shape or not np.isfinite(values).all():
            raise InputError(f"the candidate {name!r} must give a finite value for each x and v")
        return values

    return Term(name, name, function=evaluate)


def meaning_of(name: str, in_law: bool = False) -> str:
    """A term in an engineer's words, which differ `in_law` of a hysteretic force."""
    if in_law:
        return next((term.meaning for term in HYSTERESIS_LAWS if term.name == name), name)
    return "mass" if name == INERTIA else _BY_NAME[name].meaning if name in _BY_NAME else name
