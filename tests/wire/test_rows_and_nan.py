"""Bare words for numbers that are not finite, and samples that come as rows."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rigwatch.core.wire import Decoder, Rejected
from rigwatch.core.wire.formats import load_json
from rigwatch.core.wire.limits import MAX_RECORDS
from tests.wire.streams import own, source

NAN = float("nan")
WORDS = ("nan", "NaN", "-nan", "NAN", "inf", "-inf", "+Inf", "INF", "Infinity", "-Infinity")
WORDS += ("ovf", "-nan(ind)", "nan(0x8000)", "1.#INF00", "-1.#IND", "1.#QNAN")
words = pytest.mark.parametrize("word", WORDS)


def only_block(settings, payload):
    (block,) = Decoder("own", settings).feed("t", payload.encode())
    return {name: values.tolist() for name, values in block.channels.items()}


@words
@pytest.mark.parametrize("settings", [own(), source()])
def test_a_bare_word_is_harmless_or_a_missing_sample(settings, word):
    payload = f'{{"t0":1,"rate":500,"rh":{word},"force":[1, {word}],"displacement":{word} }}'
    expected = {"force": [1, NAN], "displacement": [NAN, NAN]}
    np.testing.assert_equal(only_block(settings, payload), expected)


@words
def test_the_same_in_line_protocol(word):
    settings = source(format="line", time=None, clock="exact")
    found = only_block(settings, f"rig rh={word},force=1,displacement={word} 5")
    np.testing.assert_equal(found, {"force": [1], "displacement": [NAN]})


@settings(derandomize=True, database=None, deadline=None)
@given(
    st.recursive(
        st.floats() | (texts := st.lists(st.sampled_from([*WORDS, *'"\\,: é'])).map("".join)),
        lambda inner: st.lists(inner) | st.dictionaries(texts, inner),
        max_leaves=8,
    )
)
def test_text_stays_text(value):
    payload = json.dumps([NAN, value])
    assert load_json(payload.encode()) == json.loads(payload, parse_constant=lambda _: None)


@pytest.mark.parametrize("value", ["nano", "1nan", "nan nan", "info", '[nan, "nan', "-", "{nan:1}"])
def test_other_bare_words_are_still_malformed(value):
    with pytest.raises(Rejected) as refusal:
        only_block(own(), f'{{"t0":1,"rate":500,"force":[1],"rh":{value}}}')
    assert refusal.value.reason == "malformed"


def rows(x, f, message, time="t0"):
    channels = {"displacement": {"field": x}, "force": {"field": f}}
    return only_block(source(channels=channels, time=time), json.dumps(message))


@pytest.mark.parametrize(
    ("x", "f", "message", "time"),
    [
        ("data.*.0", "data.*.1", {"t0": 0, "data": [[1, 2], [3, 4]]}, "t0"),
        ("a.*.x", "a.*.y.f", {"t0": 0, "a": [{"x": k, "y": {"f": k + 1}} for k in (1, 3)]}, "t0"),
        ("a.0.*", "a.1.*", {"t0": 0, "a": [[1, 3], [2, 4]]}, "t0"),
        ("*.1", "*.2", [[0, 1, 2], [0.002, 3, 4]], "0.0"),
        ("*.x", "*.f", [{"t": 0, "x": 1, "f": 2}, {"x": 3, "f": 4}], "0.t"),
    ],
)
def test_a_star_takes_every_row(x, f, message, time):
    assert rows(x, f, message, time) == {"displacement": [1, 3], "force": [2, 4]}


@pytest.mark.parametrize("odd", [[9], [], None, 9, {"x": 9}])
def test_a_row_that_is_short_or_no_row_is_a_missing_sample(odd):
    found = rows("data.*.0", "data.*.1", {"t0": 0, "data": [[1, 2], odd, [3, 4]]})
    np.testing.assert_equal(found, {"displacement": [1, NAN, 3], "force": [2, NAN, 4]})


def test_an_object_that_lacks_a_key_misses_that_sample_alone():
    found = rows("a.*.x", "a.*.f", {"t0": 0, "a": [{"x": 1}, {"x": 3, "f": 4}]})
    np.testing.assert_equal(found, {"displacement": [1, 3], "force": [NAN, 4]})


@pytest.mark.parametrize(
    ("x", "f", "data", "reason", "says"),
    [
        ("x", "f", [[1, 2]], "missing_field", "'data.*.0', 'data.*.1'"),
        ("data.*.2", "data.*.3", [[1, 2]], "missing_field", "'data.*.0', 'data.*.1'"),
        ("x", "f", [{"x": 1, "f": 2}], "missing_field", "'data.*.x', 'data.*.f'"),
        ("data", "f", [[1, 2]], "bad_value", "data.*.0"),
        ("data.*.0", "data.*.1", [], "empty", "no samples"),
        ("data.*.0", "data.*.1", [[1, 2]] * MAX_RECORDS, "too_many_samples", "limit is 10,000"),
    ],
)
def test_a_refusal_of_rows_says_what_would_work(x, f, data, reason, says):
    with pytest.raises(Rejected) as refusal:
        rows(x, f, {"t0": 0, "data": data})
    assert (refusal.value.reason, says in str(refusal.value)) == (reason, True)
