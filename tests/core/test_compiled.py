"""A compiled loop's cache lasts until something that is built into it changes."""

import subprocess
import sys

import pytest

HEAD = "from rigwatch.core.compiled import compiled\n"
OUTER = HEAD + "from middle import middle\n@compiled\ndef outer(x):\n    return middle(x)\n"
MIDDLE = HEAD + "from inner import inner\n@compiled\ndef middle(x):\n    return inner(x)\n"
INNER = HEAD + "from sizes import SIZE\n@compiled\ndef inner(x):\n    return x {} SIZE\n"
INTRINSIC = """from rigwatch.core.simd import intrinsic
def emit(builder, x):
    return builder.{}(x, x)
@intrinsic
def inner(_, x):
    return x(x), lambda _, builder, __, values: emit(builder, *values)
"""
RUN = "from outer import outer; print(outer(10), len(outer.stats.cache_hits))"


@pytest.fixture
def result_and_hits(tmp_path):
    def run(**sources):
        for name, text in sources.items():
            (tmp_path / f"{name}.py").write_text(text)
        command = [sys.executable, "-B", "-c", RUN]
        return subprocess.check_output(command, cwd=tmp_path, text=True).split()

    return run


def test_a_cache_does_not_outlive_a_change_to_a_callee_or_a_constant_in_another_file(
    result_and_hits,
):
    first = {"outer": OUTER, "middle": MIDDLE, "inner": INNER.format("+"), "sizes": "SIZE = 2"}
    assert result_and_hits(**first) == ["12", "0"]
    assert result_and_hits() == ["12", "1"]
    assert result_and_hits(inner=INNER.format("*")) == ["20", "0"]
    assert result_and_hits(sizes="SIZE = 3") == ["30", "0"]


def test_a_cache_does_not_outlive_a_change_to_an_intrinsic(result_and_hits):
    assert result_and_hits(outer=OUTER, middle=MIDDLE, inner=INTRINSIC.format("add")) == ["20", "0"]
    assert result_and_hits() == ["20", "1"]
    assert result_and_hits(inner=INTRINSIC.format("mul")) == ["100", "0"]
