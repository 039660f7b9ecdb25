"""Eight numbers that a kernel treats as one, so that eight EM starts cost about as much as one.

A value of lanes takes + - * / with another or with a scalar, and lives in a vector register. LLVM cuts it
to fit processors with narrower ones. Its auto-vectoriser is no substitute: it gives up on `exp` and `log`.
A *table* is a C-ordered array of shape (rows, WIDTH). Nothing here can be called outside a kernel.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, TypeAlias, cast

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from twolocus.engine.arrays import Floats
from twolocus.engine.compiled import kernel

WIDTH = 8

Lanes: TypeAlias = Any

_DOUBLES = ir.VectorType(ir.DoubleType(), WIDTH)
_BITS = ir.VectorType(ir.IntType(64), WIDTH)


class _LanesType(types.Type):  # type: ignore[misc]
    pass


_LANES = _LanesType("Lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _DOUBLES))


def _as_lanes(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if kind == _LANES:
        return value
    scalar = context.cast(builder, value, kind, types.float64)
    first = builder.insert_element(_DOUBLES(None), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WIDTH)(None))


def _instruction(emit: Callable[..., Any]) -> Callable[..., Lanes]:
    """Turn a function that emits LLVM code for vectors into one that kernels call on lanes or scalars."""

    def typed(_: Any, *kinds: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
            pairs = zip(cgutils.unpack_tuple(builder, packed[0]), signature.args[0], strict=True)
            return emit(builder, *(_as_lanes(context, builder, *pair) for pair in pairs))

        return _LANES(types.StarArgTuple.from_types(kinds)), generate

    return cast(Callable[..., Lanes], intrinsic(typed))


def _define_operator(symbol: Any, name: str) -> None:
    # Contraction lets a product and a sum fuse, and gives up nothing else of IEEE arithmetic.
    apply = _instruction(lambda builder, a, b: getattr(builder, name)(a, b, flags=["contract"]))
    overload(symbol)(lambda a, b: (lambda a, b: apply(a, b)) if _LANES in (a, b) else None)


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")
_define_operator(operator.iadd, "fadd")
_define_operator(operator.imul, "fmul")


@_instruction
def spread(builder: Any, scalar: Any) -> Any:
    return scalar


@_instruction
def if_greater(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), then, otherwise)


@_instruction
def maximum(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


@_instruction
def sqrt(builder: Any, a: Any) -> Any:
    kind = ir.FunctionType(_DOUBLES, [_DOUBLES])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.sqrt.v{WIDTH}f64"), [a])


@_instruction
def _low_bits_to_exponent(builder: Any, a: Any) -> Any:
    return builder.bitcast(builder.shl(builder.bitcast(a, _BITS), _BITS([52] * WIDTH)), _DOUBLES)


@_instruction
def _biased_exponent(builder: Any, a: Any) -> Any:
    field = builder.lshr(builder.bitcast(a, _BITS), _BITS([52] * WIDTH))
    return builder.sitofp(builder.trunc(field, ir.VectorType(ir.IntType(32), WIDTH)), _DOUBLES)


def _row_address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    table = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.gep(builder.bitcast(table.data, _DOUBLES.as_pointer()), [arguments[1]])


def _load(_: Any, table: Any, row: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_row_address(context, builder, signature, arguments), align=8, typ=_DOUBLES)

    return _LANES(table, types.intp), generate


def _store(_: Any, table: Any, row: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _row_address(context, builder, signature, arguments), align=8)

    return types.void(table, types.intp, _LANES), generate


load: Callable[[Floats, int], Lanes] = intrinsic(_load)
store: Callable[[Floats, int, Lanes], None] = intrinsic(_store)

_LOG_2 = math.log(2)
_ROUNDER = 2.0**52 + 1023
"""Adding this rounds to a whole number, and leaves it in the low bits as a biased exponent."""
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(10, -1, -1))
_ATANH_SERIES = tuple(1 / power for power in range(17, 0, -2))


@kernel
def exp(x: Lanes) -> Lanes:
    """To 12 digits, for x up to 700. It never falls below exp(-300), so no product becomes subnormal."""
    floored = maximum(x, -300.0)
    rounded = floored * (1 / _LOG_2) + _ROUNDER
    rest = floored - (rounded - _ROUNDER) * _LOG_2
    series = spread(_EXP_SERIES[0])
    for coefficient in _EXP_SERIES[1:]:
        series = series * rest + coefficient
    return series * _low_bits_to_exponent(rounded)


@kernel
def log(x: Lanes) -> Lanes:
    """To 14 digits, for positive x."""
    power = _biased_exponent(x * math.sqrt(2)) - 1023
    mantissa = x * _low_bits_to_exponent(_ROUNDER - power)
    ratio = (mantissa - 1) / (mantissa + 1)
    series = spread(_ATANH_SERIES[0])
    for coefficient in _ATANH_SERIES[1:]:
        series = series * (ratio * ratio) + coefficient
    return power * _LOG_2 + 2 * ratio * series
