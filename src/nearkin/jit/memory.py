"""How kernels see memory.

An array arrives as a *span*: a pointer and a shape. `span[i]` is an element or a sub-span and
`len(span)` works; there are no negative indices, slices or reference counts. Every access is
checked when NUMBA_BOUNDSCHECK=1.

A `Bundle` gathers arrays, numbers and other bundles behind one pointer, so that calling a kernel
costs the same however much state it needs. Any other field is a *constant*, fixed when the kernel
compiles: kernels can read its integers and inner constants, and call its functions. Its `repr`
identifies it.
"""

import array
import dataclasses
import functools
import hashlib
import itertools
import operator
import struct
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import NativeValue, lower_getattr_generic, models, register_model, unbox
from numpy.typing import DTypeLike, NDArray

from nearkin.jit.primitive import I32, I64, Definition, call, extend, primitive, read_at
from nearkin.jit.routines import routine_type

CACHE_LINE = 64


@dataclasses.dataclass
class Bundle:
    """Base of dataclasses that kernels take. Arrays may be written to; fields are never rebound."""

    def __post_init__(self) -> None:
        fields = vars(self).copy()
        self.signature = tuple(zip(fields, map(describe, fields.values()), strict=True))
        self._table = array.array("q", itertools.chain(*map(_words, fields.values())))
        self.address = self._table.buffer_info()[0]

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("a bundle holds addresses, so it cannot be copied or pickled")


def aligned(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """An uninitialised array that starts on a cache line, so that no vector straddles two."""
    size = functools.reduce(operator.mul, shape) * np.dtype(dtype).itemsize
    raw = np.empty(size + CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, raw, -raw.ctypes.data % CACHE_LINE)


def describe(value: Any) -> Any:
    """A hashable summary of what compiled code assumes about `value`."""
    if isinstance(value, np.ndarray):
        if not value.flags.c_contiguous:
            raise TypeError("kernels take C-contiguous arrays")
        return _array_kind(value.ndim, value.dtype)
    if isinstance(value, Bundle):
        return value.signature
    if isinstance(value, float):
        return float
    return int if isinstance(value, int | np.integer) else value


@functools.cache
def _array_kind(ndim: int, dtype: np.dtype[Any]) -> str:
    return f"{ndim}{dtype.str}"


def _words(value: Any) -> tuple[int, ...]:
    if isinstance(value, np.ndarray):
        return (value.ctypes.data, *value.shape)
    if isinstance(value, Bundle):
        return (value.address,)
    if isinstance(value, float):
        return struct.unpack("q", struct.pack("d", value))
    return (int(value) if isinstance(value, int | np.integer) else 0,)


def numba_type(kind: Any) -> Any:
    """The Numba type for a result of `describe`."""
    if isinstance(kind, str):
        return Span(numba.from_dtype(np.dtype(kind[1:])), int(kind[0]))
    if isinstance(kind, tuple):
        return BundleType(tuple((name, numba_type(field)) for name, field in kind))
    return {float: types.float64, int: types.int64}.get(kind) or ConstantType(kind)


def _short_name(prefix: str, content: Any) -> str:
    """A type's name is repeated in every symbol that takes it, so a long one slows compiling."""
    return f"{prefix}_{hashlib.sha256(repr(content).encode()).hexdigest()[:16]}"


class Span(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, ndim: int) -> None:
        self.dtype, self.ndim = dtype, ndim
        super().__init__(f"span{ndim}_{dtype}")


class ConstantType(types.Type):  # type: ignore[misc]
    def __init__(self, value: Any) -> None:
        self.value = value
        super().__init__(_short_name("constant", value))


class BundleType(types.Type):  # type: ignore[misc]
    def __init__(self, fields: tuple[tuple[str, Any], ...]) -> None:
        self.fields = dict(fields)
        super().__init__(_short_name("bundle", fields))


register_model(ConstantType)(models.OpaqueModel)


@register_model(BundleType)
class _BundleModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: BundleType) -> None:
        super().__init__(manager, kind, I64.as_pointer())


@register_model(Span)
class _SpanModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Span) -> None:
        pointer = manager.lookup(kind.dtype).get_value_type().as_pointer()
        super().__init__(manager, kind, ir.LiteralStructType([pointer] + [I64] * kind.ndim))


def parts(builder: Any, span: Any) -> list[Any]:
    """A span's pointer, then its sizes."""
    return [builder.extract_value(span, at) for at in range(len(span.type.elements))]


def locate(context: Any, builder: Any, span: Any, index: Any, count: int = 1) -> Any:
    """The address of `span[index]`, where `count` items are about to be used."""
    pointer, length, *inner = parts(builder, span)
    if index.type != I64:
        index = builder.zext(index, I64)  # no index is negative
    if numba.config.BOUNDSCHECK:
        cgutils.do_boundscheck(context, builder, index, builder.sub(length, I64(count - 1)))
    return builder.gep(pointer, [functools.reduce(builder.mul, inner, index)], inbounds=True)


@unbox(Span)
def _unbox_span(kind: Span, value: Any, c: Any) -> Any:
    array_type = types.Array(kind.dtype, kind.ndim, "C")
    native = c.unbox(array_type, value)
    whole = c.context.make_array(array_type)(c.context, c.builder, native.value)
    fields = [whole.data, *cgutils.unpack_tuple(c.builder, whole.shape)]
    return NativeValue(cgutils.make_anonymous_struct(c.builder, fields), native.is_error)


@unbox(BundleType)
def _unbox_bundle(kind: BundleType, value: Any, c: Any) -> Any:
    native = c.unbox(types.int64, value)  # Python passes the bundle's address
    return NativeValue(c.builder.inttoptr(native.value, I64.as_pointer()), native.is_error)


@infer_getattr
class _BundleFields(AttributeTemplate):  # type: ignore[misc]
    key = BundleType

    def generic_resolve(self, kind: BundleType, name: str) -> Any:
        return kind.fields.get(name)


@infer_getattr
class _ConstantFields(AttributeTemplate):  # type: ignore[misc]
    key = ConstantType

    def generic_resolve(self, kind: ConstantType, name: str) -> Any:
        value = getattr(kind.value, name)
        if callable(value):
            return routine_type(value, True)
        return types.IntegerLiteral(int(value)) if isinstance(value, int) else ConstantType(value)


@lower_getattr_generic(ConstantType)
def _constant_field(context: Any, builder: Any, kind: ConstantType, _: Any, name: str) -> Any:
    value = getattr(kind.value, name)
    return I64(int(value)) if isinstance(value, int) else context.get_dummy_value()


@lower_getattr_generic(BundleType)
def field(context: Any, builder: Any, kind: BundleType, table: Any, name: str) -> Any:
    """The IR value of one of a bundle's fields."""
    before = list(kind.fields.values())[: list(kind.fields).index(name)]
    start = sum(1 + getattr(other, "ndim", 0) for other in before)
    wanted = context.get_value_type(kind.fields[name])
    is_span = isinstance(kind.fields[name], Span)
    words = [
        read_at(builder, table, start + at, word)
        for at, word in enumerate(wanted.elements if is_span else [wanted])
    ]
    for word in words:
        word.set_metadata("invariant.load", builder.module.add_metadata([]))
    return cgutils.make_anonymous_struct(builder, words) if is_span else words[0]


@extend(len, Span)
def _length(span: Span) -> Definition:
    return types.int64, lambda context, builder, value: builder.extract_value(value, 1)


@extend(operator.getitem, Span, types.Integer)
def _get(span: Span, index: Any) -> Definition:
    def emit(context: Any, builder: Any, value: Any, at: Any) -> Any:
        address = locate(context, builder, value, at)
        if span.ndim == 1:
            return builder.load(address, align=1)
        return cgutils.make_anonymous_struct(builder, [address, *parts(builder, value)[2:]])

    return (span.dtype if span.ndim == 1 else Span(span.dtype, span.ndim - 1)), emit


@extend(operator.setitem, Span, types.Integer, types.Type)
def _set(span: Span, index: Any, item: Any) -> Definition:
    def emit(context: Any, builder: Any, value: Any, at: Any, new: Any) -> None:
        new = context.cast(builder, new, item, span.dtype)
        builder.store(new, locate(context, builder, value, at))

    return types.none, emit


@primitive
def section(span: Span, start: Any, stop: Any) -> Definition:
    """`span[start:stop]`."""

    def emit(context: Any, builder: Any, value: Any, first: Any, last: Any) -> Any:
        first = context.cast(builder, first, start, types.int64)
        last = context.cast(builder, last, stop, types.int64)
        locate(context, builder, value, last, 0)
        address = locate(context, builder, value, first, 0)
        sizes = [builder.sub(last, first), *parts(builder, value)[2:]]
        return cgutils.make_anonymous_struct(builder, [address, *sizes])

    return span, emit


@primitive
def view(span: Span, dtype: Any) -> Definition:
    """The bytes of a one-dimensional span, as another type."""
    result = Span(dtype.dtype, 1)

    def emit(context: Any, builder: Any, value: Any, _: Any) -> Any:
        pointer, length = parts(builder, value)
        pointer = builder.bitcast(pointer, context.get_value_type(result.dtype).as_pointer())
        bits = builder.mul(length, I64(span.dtype.bitwidth))
        length = builder.udiv(bits, I64(result.dtype.bitwidth))
        return cgutils.make_anonymous_struct(builder, [pointer, length])

    return result, emit


@primitive
def prefetch(span: Span, index: Any) -> Definition:
    """Ask for the cache line that holds the start of `span[index]`."""

    def emit(context: Any, builder: Any, value: Any, at: Any) -> None:
        address = builder.bitcast(locate(context, builder, value, at), cgutils.voidptr_t)
        call(builder, "llvm.prefetch.p0", ir.VoidType(), address, I32(0), I32(3), I32(1))

    return types.none, emit
