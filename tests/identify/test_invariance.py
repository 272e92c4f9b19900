"""Units, the clock's zero and the order of the candidates change no conclusion."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rigwatch
from rigwatch.core.models import terms
from tests.identify.common import TRUTHS, near, recorded, values, without

seeded = settings(max_examples=12, derandomize=True, deadline=None, database=None)
rig_names = st.sampled_from(list(TRUTHS))
factors = st.floats(-6, 6).map(lambda power: 10.0**power)
# The powers of length and of time in each term.
DIMENSIONS = {
    "a": (1, -2), "v": (1, -1), "x": (1, 0), "x^3": (3, 0), "v*|v|": (2, -2), "sgn(v)": (0, 0),
}  # fmt: skip


def assert_same(result, expected, convert=lambda name: 1.0):
    assert expected.identifiable and len(expected.terms) >= 2
    assert (result.adequate, result.warnings) == (expected.adequate, expected.warnings)
    assert result.terms.keys() == expected.terms.keys()
    for name, term in expected.terms.items():
        found, factor = result.terms[name], convert(name)
        assert found.value / factor == pytest.approx(term.value, abs=term.std / 10)
        assert found.std / factor == pytest.approx(term.std, rel=0.02)
    assert result.probabilities() == pytest.approx(expected.probabilities(), abs=0.02)


@seeded
@given(rig_names, st.booleans(), factors, factors, st.floats(-3, 3))
def test_any_units_give_the_same_equation_converted(rig, has_velocity, length, force, pace):
    recording, time = (
        recorded(rig) if has_velocity else without(recorded(rig), "velocity"),
        10**pace,
    )
    scales = {"time": time, "displacement": length, "velocity": length / time, "force": force}
    scaled = {name: scales[name] * channel for name, channel in recording.items()}
    assert_same(
        rigwatch.identify(scaled),
        rigwatch.identify(recording),
        lambda name: force / (length ** DIMENSIONS[name][0] * time ** DIMENSIONS[name][1]),
    )


@pytest.mark.parametrize(
    ("rig", "library", "term", "power"),
    [("END_STOP", "default,gap", "gap(x)", 1), ("WIRE_ROPE", "default,power", "sgn(x)*|x|^p", 0)],
)
def test_in_millimetres_a_gap_is_converted_and_an_exponent_is_not(rig, library, term, power):
    metres = recorded(rig, 2)
    millimetres = {n: c if n in ("time", "force") else 1e3 * c for n, c in metres.items()}
    one, other = (rigwatch.identify(each, library=library).terms for each in (metres, millimetres))
    assert one.keys() == other.keys() == {"a", "v", "x", term}
    assert other[term].parameter_value == near(1e3**power * one[term].parameter_value, 1e-4)


@seeded
@given(rig_names, st.floats(-1e6, 2e9))
def test_any_start_time_gives_the_same_equation(rig, start):
    recording = recorded(rig)
    shifted = recording | {"time": recording["time"] + start}
    assert_same(rigwatch.identify(shifted), rigwatch.identify(recording))


@seeded
@given(rig_names, st.permutations(terms.FAMILIES["default"]))
def test_any_order_of_the_library_gives_the_same_equation(rig, shuffled):
    expected = rigwatch.identify(recorded(rig))
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(terms.FAMILIES, "default", tuple(shuffled))
        result = rigwatch.identify(recorded(rig))
    assert list(result.probabilities()) == [term.name for term in shuffled]
    assert_same(result, expected)
    assert values(result) == near(TRUTHS[rig], 0.1)


@seeded
@given(st.permutations(range(8)), st.lists(factors, min_size=8, max_size=8), factors)
def test_screening_ignores_the_order_and_the_units_of_the_effects(order, scales, unit):
    matrix = np.random.default_rng(0).normal(size=(9, 150))
    response = unit * (matrix[1] - 2 * matrix[5] + 0.2 * matrix[8])
    found = rigwatch.screen({f"e{i}": scales[i] * matrix[i] for i in order}, response)
    assert found.coefficients == near({"e1": unit / scales[1], "e5": -2 * unit / scales[5]}, 0.05)
