"""Fuentes et al. (2021) as published: point differences, their dictionary, and a plain RVM.

It is here for comparison. To their dictionary (eq. 22) we add v*|v|, which their system 2 needs,
and the constant that their EMPS has. A hysteresis law has the same candidates as by default.
"""

from collections.abc import Sequence

import numpy as np

from rigwatch.core.analyses.equation.design.filters import second_derivative
from rigwatch.core.analyses.equation.design.gram import Gram
from rigwatch.core.analyses.equation.design.link import Link
from rigwatch.core.analyses.equation.design.model import BASE, BASE_DISPLACEMENT, RigModel
from rigwatch.core.analyses.equation.selection.fit import LinkFit, physical, regression
from rigwatch.core.analyses.equation.selection.rvm import fit_rvm
from rigwatch.core.errors import InputError
from rigwatch.core.models.elements import Element, LinkState
from rigwatch.core.models.terms import FAMILIES, FunctionTerm
from rigwatch.core.samples import Array
from rigwatch.core.settings import ModelSettings
from rigwatch.core.stream.runs import ContiguousRun

NOT_IN_PAPER = ("|x|", "x*|x|")


def _has_parameters(link: Link) -> bool:
    return any(link.name(column) not in link.unasked for column in link.slope_columns)


def check_paper_applies(model: RigModel) -> None:
    if model.integrates or len(model.masses) > 1 or any(map(_has_parameters, model.links)):
        raise InputError(
            "method paper takes one mass, its displacement, and no gap, power or hysteresis terms"
        )


def paper_links(model: RigModel, settings: ModelSettings, state: Array | None = None) -> list[Link]:
    """The model's links, with the paper's dictionary unless terms are given.

    The paper scales x and v to unit spread, without which sin(x) is x over again in metres.
    `state` gives those spreads. A monitor gives none, since its terms must keep their names.
    """
    check_paper_applies(model)
    links, trigonometric = [], FAMILIES["trig"] if state is None else _of_scaled_state(state)
    for link in model.links:
        terms = tuple(term for term in link.terms if not term.parameters)
        if not link.is_law and not settings.terms:
            known = {
                t.name: t
                for t in (*terms, *trigonometric)
                if t.name not in NOT_IN_PAPER or t.name in settings.keep
            }
            terms = tuple(known.values())
        links.append(link.with_terms(terms))
    return links


def _of_scaled_state(state: Array) -> tuple[Element, ...]:
    def scaled(term: Element, spread: float) -> Element:
        name = term.name.replace(")", f"/{spread:g})")
        return FunctionTerm(name, lambda at: term.evaluate(LinkState(*np.divide(at, spread))))

    x, v = (float(f"{np.std(each):.3g}") or 1.0 for each in state[:2])
    return tuple(scaled(term, x if "(x)" in term.name else v) for term in FAMILIES["trig"])


def paper_state(model: RigModel, run: ContiguousRun, rate: float) -> tuple[Array, Array]:
    """Shape (3, time) each: x, v and z, and the point differences of v and z beside the force."""
    signals = {at[0]: run.samples[model.names.index(name)] for at, name in model.channels.items()}
    x, nothing = signals["displacement"], np.zeros(run.samples.shape[1])
    v = signals.get("velocity", np.diff(x, prepend=x[0]) * rate)
    z = signals.get("hysteretic_force", nothing)
    if BASE_DISPLACEMENT in signals:
        signals[BASE] = second_derivative(signals[BASE_DISPLACEMENT], rate)
    a = signals.get("acceleration", np.diff(v, append=v[-1]) * rate + signals.get(BASE, nothing))
    others = a, signals.get("force", nothing), np.diff(z, append=z[-1]) * rate
    return np.array([x, v, z])[:, 1:-1], np.array(others)[:, 1:-1]


def paper_rows(link: Link, state: Array, others: Array) -> Array:
    """One row for each sample."""
    rows = np.zeros((link.width, state.shape[1]))
    rows[link.term_columns] = [term.evaluate(LinkState(*state)) for term in link.terms]
    rows[link.inertia], rows[link.load] = (0.0, others[2]) if link.is_law else others[:2]
    rows[link.unit] = 1.0
    return rows


def paper_fit(link: Link, pieces: Sequence[Array], on_force: bool = False) -> tuple[Gram, LinkFit]:
    """The RVM's posterior, on columns of unit standard deviation, as physical coefficients.

    The target is the acceleration or, as in the paper's second fit of EMPS, the force.
    """
    rows = np.hstack(pieces)
    target, partner = regression(link, misfit=on_force)
    regressors = [*link.term_columns, *([] if partner is None else [partner])]
    columns = np.vstack([rows[regressors], target @ rows])
    # The RVM's result does not depend on the columns' scale, so unit norm stands in for that.
    norms = np.linalg.norm(columns, axis=1) + 1e-150
    matrix = (columns / norms[:, None]) @ (columns / norms[:, None]).T
    costs = np.zeros(len(regressors))
    costs[[i for i, c in enumerate(regressors) if c in link.kept or c == partner]] = -np.inf
    relevance = fit_rvm(matrix, rows.shape[1], costs)
    mean, covariance = relevance.posterior(matrix)
    scale = norms[-1] / norms[relevance.active]
    chosen = [regressors[i] for i in relevance.active]
    return Gram.of(rows, rows), physical(
        link, target, chosen, mean * scale, covariance * np.outer(scale, scale)
    )
