"""The rows that can be nearest to one query, from one pass of NumPy over rows as they are stored.

A lone query repays no preparation of the rows, not even a copy in float64. This is what makes the
first answer after `load` quick.
"""

import math
from collections.abc import Callable

import numpy as np

from nearkin.base.arrays import Array, Floats, Numbers
from nearkin.base.threads import pieces, run, thread_count
from nearkin.engines.contract import Rows
from nearkin.engines.estimates import blurred, reach_of
from nearkin.metrics.table import Metric

BOX_COLUMNS = 6  # up to here, a box around the query holds few rows beyond the answer
SAMPLE_SHARE = 1 / 128  # of the rows, whose k-th distance gives the size of that box
DOT_COLUMNS = 32  # from here, a call of the BLAS for each row beats NumPy's own loop
CHUNK_BYTES = 2**18  # stays in cache between the passes over it
SECONDS_PER_BYTE = 1.5e-10


def candidates(
    rows: Rows,
    metric: Metric,
    query: Floats,
    k: int,
    n_jobs: int | None,
    measure: Callable[[Numbers], Floats],
) -> Numbers | None:
    """Rows in order, among which are the k nearest. None if too many would be left.

    `query` is flat, and `measure` gives its exact distance to some rows.
    """
    form, values = metric.form, rows.values
    if form is None or form.weighted or values.dtype.kind != "f" or len(values) < 64 * k:
        return None
    is_narrow = values.shape[1] <= BOX_COLUMNS and rows.factors is None
    with np.errstate(all="ignore"):
        if is_narrow and (form.is_square or form.is_gap):
            step = len(values) // max(16 * k, int(len(values) * SAMPLE_SHARE))
            sampled = measure(np.arange(0, len(values), step))
            reach = reach_of(metric, np.partition(sampled, k - 1)[k - 1])
            numbers = _in_box(values, query, math.sqrt(reach) if form.is_square else reach)
        elif form.is_square or form.is_product:
            numbers = _by_products(rows, metric, query, k, n_jobs)
        else:
            return None
    return numbers if k <= len(numbers) <= len(values) // 4 else None


def _in_box(values: Array, query: Floats, reach: float) -> Numbers:
    """The rows that are within `reach` of the query in every column."""
    dtype = values.dtype
    low = np.nextafter((query - reach).astype(dtype), dtype.type(-np.inf))
    high = np.nextafter((query + reach).astype(dtype), dtype.type(np.inf))
    found = []
    for part in pieces(len(values), 4 * CHUNK_BYTES // values[0].nbytes):
        first = values[part, 0].copy()  # comparing is much quicker on contiguous values
        found.append(part.start + np.flatnonzero((first >= low[0]) & (first <= high[0])))
    numbers, flat = np.concatenate(found), values.reshape(-1)
    for column in range(1, len(query)):
        own = flat.take(numbers * len(query) + column)
        numbers = numbers.compress((own >= low[column]) & (own <= high[column]))
    return numbers


def _by_products(rows: Rows, metric: Metric, query: Floats, k: int, n_jobs: int | None) -> Numbers:
    """By T = |x|² − 2x·q + |q|², or T = −x·q, in the rows' own type. No row if that overflows.

    In any order of summation, and with q rounded to that type, an estimate is out by less than
    e(|x|² + |q|²), where e = 2(columns + 16)ε, plus a floor for what underflows.
    """
    values, factors, columns = rows.values, rows.factors, len(query)
    narrow, (products, squares) = (
        query.astype(values.dtype),
        np.ones((2, len(values)), values.dtype),
    )

    def dot(left: Array, right: Array, out: Array) -> None:
        if columns >= DOT_COLUMNS:
            np.vecdot(left, right, out=out)
        else:
            np.einsum("...j,...j->...", left, right, out=out)

    def scan(part: slice) -> None:
        with np.errstate(all="ignore"):
            dot(values[part], narrow, products[part])
            if factors is None:  # if not, the rows stand for unit vectors
                dot(values[part], values[part], squares[part])

    threads = thread_count(n_jobs, values.nbytes * SECONDS_PER_BYTE)
    run(scan, pieces(len(values), 2 * CHUNK_BYTES // values[0].nbytes), threads)
    own, limits = float(np.square(query).sum()), np.finfo(values.dtype)
    floor = 8 * columns * float(limits.smallest_normal) * (1 if factors is None else 1 + factors)
    errors = 2 * (columns + 16) * float(limits.eps) * np.add(squares, own, dtype=float) + floor
    estimates = np.multiply(products, -1.0 if factors is None else -factors, dtype=float)
    if metric.form and metric.form.is_square:
        estimates = 2 * estimates + squares + own
    upper = estimates + errors
    if not np.isfinite(upper).all():
        return np.empty(0, np.int64)
    upper.partition(k - 1)
    return np.flatnonzero(estimates - errors <= blurred(metric, upper[k - 1]))
