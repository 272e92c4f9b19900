"""SIMD vectors of doubles, for compiled loops that are too short for LLVM to vectorise well.

LLVM splits a vector where the processor's registers are narrower. An array must be C-contiguous,
and is indexed as if it were flat. As in all compiled code, no index is checked.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types

from rigwatch.core.compiled import compiled
from rigwatch.core.samples import Array

LANES = 8
_DOUBLES, _INDICES = ir.VectorType(ir.DoubleType(), LANES), ir.VectorType(ir.IntType(32), LANES)
_FAST = "reassoc", "contract"


class _VectorType(types.Type):
    pass


_VECTOR = _VectorType("simd_vector")
extending.register_model(_VectorType)(partial(extending.models.PrimitiveModel, be_type=_DOUBLES))


def intrinsic(typing: Callable[..., Any]) -> Callable[..., Any]:
    """`typing` takes Numba's context and the arguments' types. Callers give the arguments alone."""
    return extending.intrinsic(prefer_literal=True)(typing)


def _call(builder: Any, name: str, result: Any, *values: Any, **flags: Any) -> Any:
    kind = ir.FunctionType(result, [each.type for each in values])
    return builder.call(builder.module.declare_intrinsic(name, fnty=kind), values, **flags)


def _repeated(builder: Any, value: Any) -> Any:
    vector = ir.VectorType(value.type, LANES)(None)
    first = builder.insert_element(vector, value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, vector, _INDICES(None))


def _access(result: Any, array: Any, others: tuple[Any, ...], emit: Callable[..., Any]) -> Any:
    """The typing of an operation at an index of an array. `emit` is given its address."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        data = context.make_array(array)(context, builder, values[0]).data
        address = builder.bitcast(builder.gep(data, [values[1]]), _DOUBLES.as_pointer())
        return emit(builder, address, *values[2:])

    is_flat = array.layout == "C" and array.dtype == types.float64
    return (result(array, types.int64, *others), generate) if is_flat else None


def _mask(builder: Any, count: Any) -> Any:
    lanes = ir.VectorType(count.type, LANES)(list(range(LANES)))
    return builder.icmp_signed("<", lanes, _repeated(builder, count))


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    return _access(_VECTOR, array, (), lambda builder, at: builder.load(at, align=8))


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    def emit(builder: Any, at: Any, value: Any) -> None:
        builder.store(value, at, align=8)

    return _access(types.void, array, (_VECTOR,), emit)


@intrinsic
def load_first(_: Any, array: Any, index: Any, count: Any) -> Any:
    """At most `count` values, and then zeros."""

    def emit(builder: Any, at: Any, most: Any) -> Any:
        values = at, ir.IntType(32)(8), _mask(builder, most), _DOUBLES(None)
        return _call(builder, f"llvm.masked.load.v{LANES}f64.p0", _DOUBLES, *values)

    return _access(_VECTOR, array, (types.int64,), emit)


@intrinsic
def store_first(_: Any, array: Any, index: Any, count: Any, vector: Any) -> Any:
    """Store at most `count` values."""

    def emit(builder: Any, at: Any, most: Any, value: Any) -> None:
        values = value, at, ir.IntType(32)(8), _mask(builder, most)
        _call(builder, f"llvm.masked.store.v{LANES}f64.p0", ir.VoidType(), *values)

    return _access(types.void, array, (types.int64, _VECTOR), emit)


@intrinsic
def broadcast(_: Any, value: Any) -> Any:
    return _VECTOR(types.float64), lambda _, builder, __, values: _repeated(builder, *values)


@intrinsic
def add(_: Any, a: Any, b: Any) -> Any:
    return _VECTOR(a, b), lambda _, builder, __, values: builder.fadd(*values, flags=_FAST)


@intrinsic
def multiply(_: Any, a: Any, b: Any) -> Any:
    return _VECTOR(a, b), lambda _, builder, __, values: builder.fmul(*values, flags=_FAST)


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a b + c."""

    def generate(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return _call(builder, f"llvm.fmuladd.v{LANES}f64", _DOUBLES, *values)

    return _VECTOR(a, b, c), generate


@intrinsic
def lanes_from(_: Any, a: Any, b: Any, first: Any) -> Any:
    """The lanes of a and then b, from the constant `first` on."""
    lanes = _INDICES(list(range(first.literal_value, first.literal_value + LANES)))
    return _VECTOR(a, b, first), lambda _, builder, __, v: builder.shuffle_vector(*v[:2], lanes)


@intrinsic
def lane_of(_: Any, vector: Any, lane: Any) -> Any:
    return types.float64(vector, types.int64), lambda _, builder, __, v: builder.extract_element(*v)


@intrinsic
def lane_sum(_: Any, vector: Any) -> Any:
    def generate(_: Any, builder: Any, __: Any, values: Any) -> Any:
        name, zero = f"llvm.vector.reduce.fadd.v{LANES}f64", ir.DoubleType()(-0.0)
        return _call(builder, name, zero.type, zero, *values, fastmath=_FAST)

    return types.float64(vector), generate


@compiled
def aligned_empty(size: int) -> Array:
    """An array that begins a cache line, so that none of its vectors straddles two."""
    padded = np.empty(size + LANES)
    skipped = -(np.int64(padded.ctypes.data) // 8) % LANES
    return padded[skipped : skipped + size]
