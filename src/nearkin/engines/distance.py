"""The exact distance: a term for each column, in float64, joined in one fixed order.

The order is NumPy's for `((rows - query) ** 2).sum(axis=1)`: left to right below 8 columns,
in 8 interleaved sums up to 128, and by halves above that. No multiply is fused with an add.
So every CPU, and the NumPy engine, gives the same bits.
"""

import math
from dataclasses import dataclass
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import float64, types
from numba.core import cgutils

from nearkin.base.arrays import Array, Floats, Ints, Numbers
from nearkin.base.checks import STORED_TYPES
from nearkin.engines.contract import Rows
from nearkin.jit.memory import CACHE_LINE, Bundle, Span, aligned, locate, parts, prefetch
from nearkin.jit.primitive import I64, Definition, primitive, read_at, splat, write_at
from nearkin.jit.routines import inlined, routine, separate
from nearkin.jit.vector import Vector, cast, convert, lesser, load, roots, store
from nearkin.metrics import forms
from nearkin.metrics.forms import GAPS, Form
from nearkin.metrics.table import Ending, Metric

LANES, HALF = 8, 4
LONGEST_RUN = 128
DEEPEST_SUM = 32  # partial sums that can wait at once

QUOTIENT, SQUARE_ROOT, ROOT, _, COSINE = map(int, Ending)
known, completed, cosine = inlined(forms.known), inlined(forms.completed), inlined(forms.cosine)
# Rounding 1 / power can move a root by 750 units in its last place, and its total by 20 times that.
BLURS = {Ending.ROOT: 2048, Ending.COSINE: 32}


@dataclass
class KernelMetric(Bundle):
    """A metric as kernels see it, for rows of one width."""

    form: Form
    power: float
    weights: Floats
    heaviest: float  # the sum of the weights, or 1 if that is more
    columns: int
    runs: Numbers  # for each run of columns: its end, and how many waiting sums it joins
    slack: float  # bounds the relative error of a total, summed in any order, with room to spare
    ending: int
    divisor: float
    ceiling: float
    top: float  # totals from here up may all give the ceiling as their distance
    blur: float  # totals that give the same distance differ by less than this share,
    floor: float  # plus this much


def make_kernel_metric(metric: Metric, columns: int) -> KernelMetric:
    """`metric` in the form that kernels take."""
    weights = np.ones(columns) if metric.weights is None else metric.weights
    return KernelMetric(
        form=metric.form or GAPS,
        power=metric.power,
        weights=weights,
        heaviest=max(1.0, float(weights.sum())),
        columns=columns,
        runs=np.array(_runs(0, columns, 0), np.int64),
        slack=(columns + 16) * 2.0**-50,
        ending=metric.ending,
        divisor=metric.divisor,
        ceiling=metric.ceiling,
        top=4 - 2.0**-40 if metric.ceiling < np.inf else np.inf,  # both such metrics are chords
        blur=2.0**-48 * BLURS.get(metric.ending, 1),
        floor=forms.PARALLEL if metric.ending == Ending.COSINE else 1e-315,
    )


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

    values: Array
    type_code: int
    size: int  # of a value, in bytes
    factors: Floats  # empty where all are 1


def store_rows(rows: Rows) -> Stored:
    """A view of C-contiguous rows."""
    factors = np.empty(0) if rows.factors is None else rows.factors
    dtype = rows.values.dtype
    return Stored(rows.values.view(np.uint8), STORED_TYPES.index(dtype), dtype.itemsize, factors)


@primitive
def _widen(values: Span, type_code: Any, row: Any, factor: Any, out: Span) -> Definition:
    """Write a row of `Stored.values`, times `factor`, to `out` as float64."""

    def copy(context: Any, builder: Any, ends: Any, dtype: Any, columns: Any) -> None:
        whole = builder.and_(columns, I64(-LANES))
        copy_by(context, builder, ends, dtype, LANES, (I64(0), whole))
        copy_by(context, builder, ends, dtype, 1, (whole, columns))

    def copy_by(
        context: Any, builder: Any, ends: Any, dtype: Any, lanes: int, columns: Any
    ) -> None:
        source, stride, scale, target = ends
        narrow, wide = (context.get_value_type(Vector(kind, lanes)) for kind in (dtype, float64))
        source = builder.bitcast(source, narrow.element.as_pointer())
        with cgutils.for_range_slice(builder, *columns, I64(lanes)) as (column, _):
            some = (
                read_at(builder, source, column, narrow) if stride is None else narrow(ir.Undefined)
            )
            for lane in range(0 if stride is None else lanes):
                at = builder.mul(builder.add(column, I64(lane)), stride)
                some = builder.insert_element(
                    some, read_at(builder, source, at, narrow.element), I64(lane)
                )
            some = cast(builder, some, dtype, float64, wide)
            write_at(builder, target, column, builder.fmul(some, splat(builder, scale, lanes)))

    def from_bytes(context: Any, builder: Any, span: Any, code: Any, at: Any, *rest: Any) -> None:
        ends = locate(context, builder, span, at), None, rest[0], parts(builder, rest[1])[0]
        done = builder.append_basic_block("widened")
        switch = builder.switch(code, done)
        for number, dtype in enumerate(STORED_TYPES):
            builder.position_at_end(builder.append_basic_block(dtype.name))
            switch.add_case(I64(number), builder.block)
            columns = builder.udiv(parts(builder, span)[2], I64(dtype.itemsize))
            copy(context, builder, ends, numba.from_dtype(dtype), columns)
            builder.branch(done)
        builder.position_at_end(done)

    def from_leaves(context: Any, builder: Any, span: Any, _: Any, at: Any, *rest: Any) -> None:
        *_, columns, size = parts(builder, span)
        leaf = locate(context, builder, span, builder.udiv(at, size))
        ends = (
            builder.gep(leaf, [builder.urem(at, size)]),
            size,
            rest[0],
            parts(builder, rest[1])[0],
        )
        copy(context, builder, ends, values.dtype, columns)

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
def expect(stored: Stored, row: int, start: int, stop: int) -> None:
    """Start fetching these bytes of a row that will be read soon."""
    if _is_flat(stored.values):
        source = stored.values[row]
        stop = lesser(stop, len(source))
        prefetch(source, stop - 1)
        for at in range(start, stop, CACHE_LINE):
            prefetch(source, at)


@inlined
def term(metric: KernelMetric, values: Any, query: Any, weight: Any) -> Any:
    """One column's part of a total, for numbers or vectors."""
    plain = metric.form.term(convert(values, float64), query, metric.power)
    return plain * weight if metric.form.weighted else plain


@inlined
def plain_total(metric: KernelMetric, row: Any, query: Floats) -> Any:
    """The terms joined left to right: exact below `LANES` columns. `row` may hold vectors."""
    total = term(metric, row[0], query[0], metric.weights[0])
    for column in range(1, len(query)):
        total = metric.form.join(
            total, term(metric, row[column], query[column], metric.weights[column])
        )
    return total


@inlined
def complete(metric: KernelMetric, total: Any, row: Any, query: Floats) -> Any:
    """Make up for the columns that were left out as NaN."""
    if not metric.form.skips_nan:
        return total
    shared = known(convert(row[0], float64), query[0])
    for column in range(1, len(query)):
        shared += known(convert(row[column], float64), query[column])
    return completed(total, shared, len(query))


@inlined
def _terms(metric: KernelMetric, row: Floats, query: Floats, at: int) -> Any:
    return term(
        metric, load(row, at, LANES), load(query, at, LANES), load(metric.weights, at, LANES)
    )


@inlined
def run_total(metric: KernelMetric, row: Floats, query: Floats, start: int, stop: int) -> Any:
    """The total over one run of at least `LANES` columns."""
    join, sums, at = metric.form.join, _terms(metric, row, query, start), start + LANES
    while at + LANES <= stop:
        sums = join(sums, _terms(metric, row, query, at))
        at += LANES
    total = join(join(sums[0], sums[1]), join(sums[2], sums[3]))
    total = join(total, join(join(sums[4], sums[5]), join(sums[6], sums[7])))
    for column in range(at, stop):
        total = join(total, term(metric, row[column], query[column], metric.weights[column]))
    return total


@dataclass
class ExactScorer(Bundle):
    """One thread's means of measuring stored rows. See `select.Collector.scorer`."""

    reader: type[_Reader]
    stored: Stored
    sources: Ints  # where each of the engine's places is stored; empty if just there
    row: Floats
    waiting: Floats


class _Reader:
    @staticmethod
    def total(
        scorer: ExactScorer, metric: KernelMetric, place: int, later: int, query: Floats
    ) -> Any:
        """The total that a reported distance comes from."""
        row, waiting, stored = scorer.row, scorer.waiting, scorer.stored
        if len(scorer.sources):
            place, later = scorer.sources[place], scorer.sources[later]
        read(stored, place, row)
        if len(query) < LANES:
            return complete(metric, plain_total(metric, row, query), row, query)
        start = depth = 0
        for run in range(len(metric.runs)):
            stop = metric.runs[run][0]
            expect(stored, later, start * stored.size, stop * stored.size)
            total = run_total(metric, row, query, start, stop)
            for _ in range(metric.runs[run][1]):
                depth -= 1
                total = metric.form.join(total, waiting[depth])
            waiting[depth] = total
            start, depth = stop, depth + 1
        return complete(metric, waiting[0], row, query)


def make_scorer(stored: Stored, sources: Ints, columns: int) -> ExactScorer:
    row = aligned((columns + LANES,), np.float64)
    return ExactScorer(_Reader, stored, sources, row, aligned((DEEPEST_SUM,), np.float64))


@inlined
def report(metric: KernelMetric, total: float) -> float:
    """The distance for a total: `Metric.report`, compiled."""
    if metric.ending == SQUARE_ROOT:
        return math.sqrt(total)
    if metric.ending == QUOTIENT:
        return total / metric.divisor + 0.0  # never -0.0
    if metric.ending == COSINE:
        return float(cosine(total))
    if metric.ending == ROOT:
        return math.pow(total, 1 / metric.power)
    return 2 * math.asin(lesser(math.sqrt(total) / 2, 1.0))


@inlined
def report_all(metric: KernelMetric, totals: Floats, count: int, distances: Floats) -> None:
    """`report` for the first `count` totals. Both spans have room for a whole last vector."""
    if metric.ending == SQUARE_ROOT:
        for at in range(0, count, HALF):
            store(distances, at, roots(load(totals, at, HALF)))
    else:
        for at in range(count):
            distances[at] = report(metric, totals[at])


@separate
def total_for(metric: KernelMetric, distance: float) -> float:
    """The largest total whose distance is at most `distance`, to within `KernelMetric.blur`."""
    if distance >= metric.ceiling:
        return np.inf
    if metric.ending == SQUARE_ROOT:
        return distance * distance
    if metric.ending == QUOTIENT:
        return distance * metric.divisor
    if metric.ending == COSINE:
        return 2 * distance
    if metric.ending == ROOT:
        return math.pow(distance, metric.power)
    return 4 * math.sin(distance / 2) * math.sin(distance / 2)
