"""The exact distance: squared differences in float64, added in one fixed order.

The order is NumPy's for `((rows - query) ** 2).sum(axis=1)`: left to right below 8 columns,
in 8 interleaved sums up to 128, and by halves above that. No multiply is fused with an add.
So every CPU, and the NumPy engine, gives the same bits.
"""

import functools
import math
from dataclasses import dataclass
from typing import Any

import numba
import numpy as np
from numba import float64, types
from numba.core import cgutils
from numpy.typing import NDArray

from nearkin.checks import STORED_TYPES
from nearkin.engines.contract import Rows
from nearkin.engines.jit.memory import CACHE_LINE, Bundle, Span, locate, parts, prefetch
from nearkin.engines.jit.primitive import I64, Definition, primitive, read_at, splat, write_at
from nearkin.engines.jit.runtime import inlined, routine
from nearkin.engines.jit.vector import Vector, cast, convert, load
from nearkin.metrics import Metric

LANES = 8
LONGEST_RUN = 128
DEEPEST_SUM = 32  # partial sums that can wait at once
PREFETCH_BYTES = 512  # the hardware follows on from there

Floats = NDArray[np.float64]


@dataclass
class Ruler(Bundle):
    """A metric, for rows of one width."""

    columns: int
    runs: NDArray[np.int64]  # for each run of columns: its end, and how many waiting sums it joins
    slack: float  # bounds the relative error of a total, summed in any order, with room to spare
    root: int
    scale: float
    ceiling: float


@functools.lru_cache(64)
def make_ruler(metric: Metric, columns: int) -> Ruler:
    """The ruler for `metric`."""
    runs = np.array(_runs(0, columns, 0), np.int64)
    slack = (columns + 16) * 2.0**-50
    return Ruler(columns, runs, slack, metric.root, metric.scale, metric.ceiling)


def _runs(start: int, stop: int, joins: int) -> list[tuple[int, int]]:
    if stop - start <= LONGEST_RUN:
        return [(stop, joins)]
    middle = start + (stop - start) // 2 // LANES * LANES
    return _runs(start, middle, 0) + _runs(middle, stop, joins + 1)


@dataclass
class Stored(Bundle):
    """Rows in their own type, as kernels read them.

    `values` is either bytes, one row after another, which lets one compiled kernel serve every
    type; or floats of shape (leaves, columns, rows per leaf).
    """

    values: NDArray[Any]
    type_code: int
    factors: Floats  # empty where all are 1


def store_rows(rows: Rows) -> Stored:
    """A view of C-contiguous rows."""
    factors = np.empty(0) if rows.factors is None else rows.factors
    return Stored(rows.values.view(np.uint8), STORED_TYPES.index(rows.values.dtype), factors)


@primitive
def _widen(values: Span, type_code: Any, row: Any, factor: Any, out: Span) -> Definition:
    """Write a row of `Stored.values`, times `factor`, to `out` as float64."""

    def copy(context: Any, builder: Any, ends: Any, dtype: Any, lanes: int, columns: Any) -> None:
        source, stride, scale, target = ends
        narrow, wide = (context.get_value_type(Vector(kind, lanes)) for kind in (dtype, float64))
        source = builder.bitcast(source, narrow.element.as_pointer())
        with cgutils.for_range_slice(builder, *columns, I64(lanes)) as (column, _):
            some = read_at(builder, source, builder.mul(column, stride), narrow)
            some = cast(builder, some, dtype, float64, wide)
            write_at(builder, target, column, builder.fmul(some, splat(builder, scale, lanes)))

    def from_bytes(context: Any, builder: Any, span: Any, code: Any, at: Any, *rest: Any) -> None:
        ends = locate(context, builder, span, at), I64(1), rest[0], parts(builder, rest[1])[0]
        done = builder.append_basic_block("widened")
        switch = builder.switch(code, done)
        for number, dtype in enumerate(STORED_TYPES):
            builder.position_at_end(builder.append_basic_block(dtype.name))
            switch.add_case(I64(number), builder.block)
            columns = builder.udiv(parts(builder, span)[2], I64(dtype.itemsize))
            whole = builder.and_(columns, I64(-LANES))
            copy(context, builder, ends, numba.from_dtype(dtype), LANES, (I64(0), whole))
            copy(context, builder, ends, numba.from_dtype(dtype), 1, (whole, columns))
            builder.branch(done)
        builder.position_at_end(done)

    def from_leaves(context: Any, builder: Any, span: Any, _: Any, at: Any, *rest: Any) -> None:
        *_, columns, size = parts(builder, span)
        leaf = locate(context, builder, span, builder.udiv(at, size))
        ends = builder.gep(leaf, [builder.urem(at, size)]), size, rest[0], parts(builder, rest[1])[0]
        copy(context, builder, ends, values.dtype, 1, (I64(0), columns))

    return types.none, from_bytes if values.ndim == 2 else from_leaves


@routine
def read(stored: Stored, row: int, out: Floats) -> None:
    """Write one row to the start of `out`."""
    factor = stored.factors[row] if len(stored.factors) else 1.0
    _widen(stored.values, stored.type_code, row, factor, out)


@primitive
def _is_flat(values: Span) -> Definition:
    return types.boolean, lambda context, builder, _: cgutils.bool_t(values.ndim == 2)


@inlined
def expect(stored: Stored, row: int) -> None:
    """Start fetching a row that will be read soon."""
    if _is_flat(stored.values):
        source = stored.values[row]
        prefetch(source, len(source) - 1)
        for at in range(0, min(len(source), PREFETCH_BYTES), CACHE_LINE):
            prefetch(source, at)


@inlined
def _term(values: Any, query: Any) -> Any:
    difference = convert(values, float64) - query
    return difference * difference


@inlined
def plain_total(row: Any, query: Floats) -> Any:
    """The total, added left to right: exact below `LANES` columns. `row` may hold vectors."""
    total = _term(row[0], query[0])
    for column in range(1, len(query)):
        total += _term(row[column], query[column])
    return total


@inlined
def _run_total(row: Floats, query: Floats, start: int, stop: int) -> Any:
    sums = _term(load(row, start, LANES), load(query, start, LANES))
    at = start + LANES
    while at + LANES <= stop:
        sums += _term(load(row, at, LANES), load(query, at, LANES))
        at += LANES
    total = ((sums[0] + sums[1]) + (sums[2] + sums[3])) + ((sums[4] + sums[5]) + (sums[6] + sums[7]))
    for column in range(at, stop):
        total += _term(row[column], query[column])
    return total


@routine
def exact_total(ruler: Ruler, row: Floats, query: Floats, waiting: Floats) -> Any:
    """The total that a reported distance comes from. `waiting` is scratch for `DEEPEST_SUM`."""
    if ruler.columns < LANES:
        return plain_total(row, query)
    start = depth = 0
    for run in range(len(ruler.runs)):
        stop = ruler.runs[run][0]
        total = _run_total(row, query, start, stop)
        for _ in range(ruler.runs[run][1]):
            depth -= 1
            total += waiting[depth]
        waiting[depth] = total
        start, depth = stop, depth + 1
    return waiting[0]


@inlined
def report(ruler: Ruler, total: float) -> float:
    """The distance for a total: `Metric.report`, compiled."""
    return math.sqrt(total) if ruler.root else min(total * ruler.scale, ruler.ceiling)


@inlined
def total_for(ruler: Ruler, distance: float) -> float:
    """About the largest total whose distance is at most `distance`."""
    if distance >= ruler.ceiling:
        return np.inf
    return distance * distance if ruler.root else distance / ruler.scale
