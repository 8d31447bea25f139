"""SIMD values for kernels.

A vector has a fixed number of lanes, which LLVM maps onto whatever registers the CPU has.
Arithmetic and comparisons work lane by lane, and a number on the right fills every lane.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, register_model

from nearkin.jit.memory import Span, locate, parts
from nearkin.jit.primitive import (
    I64,
    Definition,
    call,
    extend,
    pick,
    primitive,
    read_at,
    splat,
    write_at,
)


class Vector(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"{dtype}x{lanes}")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Vector) -> None:
        lane = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(lane, kind.lanes))


def _spread(context: Any, builder: Any, value: Any, kind: Any, like: Vector) -> Any:
    if isinstance(kind, Vector):
        return value
    return splat(builder, context.cast(builder, value, kind, like.dtype), like.lanes)


def _suffix(vector: Vector) -> str:
    return f"v{vector.lanes}f{vector.dtype.bitwidth}"


Combine = Callable[[Any, Any, Any], Any]


def _is_float(value: Any) -> bool:
    return not isinstance(getattr(value.type, "element", value.type), ir.IntType)


def _arithmetic(name: str) -> Combine:
    return lambda builder, a, b: getattr(builder, "f" + name if _is_float(a) else name)(a, b)


def _comparison(sign: str) -> Combine:
    return lambda builder, a, b: (builder.fcmp_ordered if _is_float(a) else builder.icmp_signed)(
        sign, a, b
    )


def _extreme(sign: str) -> Combine:
    return lambda builder, a, b: builder.select(_comparison(sign)(builder, b, a), b, a)


def _lanewise(function: Any, combine: Combine, compares: bool = False) -> None:
    @extend(function, Vector, types.Type)
    def define(left: Vector, right: Any) -> Definition:
        if isinstance(right, Vector) and right != left:
            return None
        # As in NumPy, arithmetic treats a comparison's lanes as 0 and 1.
        common = Vector(types.float64, left.lanes) if left.dtype == types.boolean else left

        def emit(context: Any, builder: Any, a: Any, b: Any) -> Any:
            a = cast(builder, a, left.dtype, common.dtype, context.get_value_type(common))
            return combine(builder, a, _spread(context, builder, b, right, common))

        return (Vector(types.boolean, left.lanes) if compares else common), emit


for _name in ("add", "sub", "mul"):
    _lanewise(getattr(operator, _name), _arithmetic(_name))
    _lanewise(getattr(operator, "i" + _name), _arithmetic(_name))
for _name, _sign in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
    _lanewise(getattr(operator, _name), _comparison(_sign), compares=True)
_lanewise(operator.truediv, _arithmetic("div"))
_lanewise(operator.rshift, lambda builder, a, b: builder.ashr(a, b))
_lanewise(operator.lshift, lambda builder, a, b: builder.shl(a, b))
_lanewise(np.fmax, lambda builder, a, b: _extreme(">")(builder, b, a))  # a NaN first loses
_lanewise(np.fmin, lambda builder, a, b: _extreme("<")(builder, b, a))
_lanewise(np.float_power, lambda b, x, y: call(b, f"llvm.pow.v{x.type.count}f64", x.type, x, y))


def _chooser(sign: str) -> Any:
    def choose(left: Any, right: Any) -> Definition:
        def emit(context: Any, builder: Any, a: Any, b: Any) -> Any:
            if isinstance(left, Vector):
                return _extreme(sign)(builder, a, _spread(context, builder, b, right, left))
            return _extreme(sign)(builder, a, context.cast(builder, b, right, left))

        return types.unliteral(left), emit

    return primitive(choose)


# For vectors and numbers alike. The result has the first argument's type; a NaN second loses.
lesser, greater = _chooser("<"), _chooser(">")


def _fold(builder: Any, value: Any, combine: Combine, lanes: int) -> Any:
    while value.type.count > lanes:
        half = value.type.count // 2
        halves = pick(builder, value, range(half)), pick(builder, value, range(half, 2 * half))
        value = combine(builder, *halves)
    return value


def _reduction(combine: Combine) -> Any:
    def reduce(vector: Vector) -> Definition:
        return vector.dtype, lambda context, builder, value: builder.extract_element(
            _fold(builder, value, combine, 1), I64(0)
        )

    return primitive(reduce)


total, least, greatest = map(_reduction, (_arithmetic("add"), _extreme("<"), _extreme(">")))


@primitive
def fold(vector: Vector, lanes: Any) -> Definition:
    """Add up the lanes whose positions are equal modulo `lanes`."""
    count = lanes.literal_value
    return Vector(vector.dtype, count), lambda context, builder, value, _: _fold(
        builder, value, _arithmetic("add"), count
    )


@extend(operator.getitem, Vector, types.Integer)
def _lane(vector: Vector, index: Any) -> Definition:
    return vector.dtype, lambda context, builder, value, at: builder.extract_element(value, at)


def _unary(name: str) -> Callable[[Vector], Definition]:
    def define(vector: Vector) -> Definition:
        return vector, lambda context, builder, value: call(
            builder, f"llvm.{name}.{_suffix(vector)}", value.type, value
        )

    return define


extend(abs, Vector)(_unary("fabs"))
roots = primitive(_unary("sqrt"))


def _multiplying(name: str) -> Any:
    def multiply_add(vector: Vector, factor: Any, addend: Any) -> Definition:
        def emit(context: Any, builder: Any, a: Any, b: Any, c: Any) -> Any:
            b = _spread(context, builder, b, factor, vector)
            c = _spread(context, builder, c, addend, vector)
            return call(builder, f"llvm.{name}.{_suffix(vector)}", a.type, a, b, c)

        return vector, emit

    return primitive(multiply_add)


# Both are `vector * factor + addend`. The first rounds once or twice as the CPU prefers, so it is
# for bounds only. The second rounds once on every CPU, however slowly.
multiply_add, fused = _multiplying("fmuladd"), _multiplying("fma")


@primitive
def where(mask: Vector, chosen: Vector, other: Any) -> Definition:
    """Lanes of `chosen` where `mask` holds, and of `other` elsewhere."""
    return chosen, lambda context, builder, m, a, b: builder.select(
        m, a, _spread(context, builder, b, other, chosen)
    )


@primitive
def choose(condition: Any, chosen: Any, other: Any) -> Definition:
    """`chosen if condition else other` for integers, as a move: a branch would be a coin toss."""

    def emit(context: Any, builder: Any, test: Any, a: Any, b: Any) -> Any:
        a, b = (context.cast(builder, *pair, types.int64) for pair in ((a, chosen), (b, other)))
        result = builder.select(test, a, b)
        result.set_metadata("unpredictable", builder.module.add_metadata([]))
        return result

    return types.int64, emit


@primitive
def full(value: Any, lanes: Any) -> Definition:
    """A vector with `value` in every lane."""
    result = Vector(types.unliteral(value), lanes.literal_value)
    return result, lambda context, builder, number, _: splat(builder, number, result.lanes)


@primitive
def like(span: Span, number: Any) -> Definition:
    """A number in the type of a span's items."""
    return span.dtype, lambda context, builder, _, value: context.cast(
        builder, value, number, span.dtype
    )


@primitive
def counting(lanes: Any) -> Definition:
    """The int32 vector 0, 1, 2 and so on."""
    result = Vector(types.int32, lanes.literal_value)
    return result, lambda context, builder, _: ir.Constant(
        context.get_value_type(result), list(range(result.lanes))
    )


def cast(builder: Any, value: Any, source: Any, target: Any, kind: Any) -> Any:
    """Convert a number or vector with lanes of Numba type `source` to the IR type `kind`."""
    if source == target:
        return value
    wider = target.bitwidth > getattr(source, "bitwidth", 1)
    signed = getattr(source, "signed", False)
    if isinstance(source, types.Float) and isinstance(target, types.Float):
        name = "fpext" if wider else "fptrunc"
    elif isinstance(source, types.Float):
        name = "fptosi"
    elif isinstance(target, types.Float):
        name = "sitofp" if signed else "uitofp"
    else:
        name = ("sext" if signed else "zext") if wider else "trunc"
    return getattr(builder, name)(value, kind)


@primitive
def convert(value: Any, dtype: Any) -> Definition:
    """A number or vector as another type."""
    is_vector = isinstance(value, Vector)
    result = Vector(dtype.dtype, value.lanes) if is_vector else dtype.dtype
    source = value.dtype if is_vector else value
    return result, lambda context, builder, old, _: cast(
        builder, old, source, dtype.dtype, context.get_value_type(result)
    )


@primitive
def reinterpret(vector: Vector, dtype: Any) -> Definition:
    """A vector's bits as lanes of another type."""
    result = Vector(dtype.dtype, vector.lanes * vector.dtype.bitwidth // dtype.dtype.bitwidth)
    return result, lambda context, builder, value, _: builder.bitcast(
        value, context.get_value_type(result)
    )


@primitive
def load(span: Span, index: Any, lanes: Any) -> Definition:
    """`lanes` items, starting at `span[index]`."""
    result = Vector(span.dtype, lanes.literal_value)
    return result, lambda context, builder, value, at, _: read_at(
        builder,
        locate(context, builder, value, at, result.lanes),
        0,
        context.get_value_type(result),
    )


@primitive
def store(span: Span, index: Any, vector: Vector) -> Definition:
    """Write a vector, converted to the span's type, starting at `span[index]`."""

    def emit(context: Any, builder: Any, value: Any, at: Any, new: Any) -> None:
        kind = context.get_value_type(Vector(span.dtype, vector.lanes))
        new = cast(builder, new, vector.dtype, span.dtype, kind)
        write_at(builder, locate(context, builder, value, at, vector.lanes), 0, new)

    return types.none, emit


@primitive
def vectors(span: Span, lanes: Any) -> Definition:
    """A span of shape (n, `lanes`) as a span of n vectors."""
    result = Span(Vector(span.dtype, lanes.literal_value), 1)

    def emit(context: Any, builder: Any, value: Any, _: Any) -> Any:
        pointer, length, _ = parts(builder, value)
        pointer = builder.bitcast(pointer, context.get_value_type(result.dtype).as_pointer())
        return cgutils.make_anonymous_struct(builder, [pointer, length])

    return result, emit


@primitive
def bits(mask: Vector) -> Definition:
    """A comparison's result as an integer, lane 0 lowest."""
    return types.int64, lambda context, builder, value: builder.zext(
        builder.bitcast(value, ir.IntType(mask.lanes)), I64
    )


@primitive
def lowest_bit(number: Any) -> Definition:
    """The position of the lowest set bit, which must exist."""
    return types.int64, lambda context, builder, value: builder.cttz(value, cgutils.true_bit)


@primitive
def count_bits(number: Any) -> Definition:
    """The number of set bits."""
    return types.int64, lambda context, builder, value: builder.ctpop(value)
