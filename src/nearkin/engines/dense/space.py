"""Vectors relative to a centre, in the norm that a metric calls for."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.base.arrays import Floats
from nearkin.jit.memory import Bundle
from nearkin.jit.routines import routine
from nearkin.jit.vector import full, greatest, load, multiply_add, store, total
from nearkin.metrics.forms import SQUARES, Form
from nearkin.metrics.table import Metric

STRIDE = 16  # float64 rows are padded with zeros to a multiple of this
NEGLIGIBLE = 1e-140  # a smaller Euclidean norm is taken as zero, since its square may underflow


@dataclass
class NormedSpace(Bundle):
    form: Form
    stretch: Floats  # padded column scales, which stand in for the metric's weights
    origin: Floats


def make_space(metric: Metric, columns: int) -> NormedSpace:
    form = metric.form if metric.form and metric.form.is_gap else SQUARES
    weighted = metric.weights is not None
    stretch = pad(metric.stretch(columns)[None])[0]
    return NormedSpace(Form(form.term, form.join, weighted), stretch, np.zeros(len(stretch)))


def padded(columns: int) -> int:
    return -(-columns // STRIDE) * STRIDE


def pad(rows: NDArray[Any]) -> Floats:
    """A float64 copy with zero columns up to a multiple of `STRIDE`."""
    copy = np.zeros((len(rows), padded(rows.shape[1])))
    copy[:, : rows.shape[1]] = rows
    return copy


@routine
def offset_from(space: NormedSpace, centre: Floats, row: Floats, out: Floats) -> Any:
    """Write `row - centre`, stretched, to `out`. Returns its norm."""
    form, sizes = space.form, full(0.0, STRIDE)
    for at in range(0, len(centre), STRIDE):
        some = load(row, at, STRIDE) - load(centre, at, STRIDE)
        some = some * load(space.stretch, at, STRIDE) if form.weighted else some
        store(out, at, some)
        sizes = multiply_add(some, some, sizes) if form.is_square else form.join(sizes, abs(some))
    if not form.is_square:
        return greatest(sizes) if form.is_max else total(sizes)
    norm = math.sqrt(total(sizes))
    return norm if norm >= NEGLIGIBLE else 0.0


@routine
def dot(a: Floats, b: Floats) -> Any:
    products = full(0.0, STRIDE)
    for at in range(0, len(a), STRIDE):
        products = multiply_add(load(a, at, STRIDE), load(b, at, STRIDE), products)
    return total(products)


@routine
def products(a: Floats, b: Floats) -> tuple[float, float]:
    """The dot product, and the sum of its terms' sizes. Their bits are the same on every CPU."""
    sums = sizes = full(0.0, STRIDE)
    for at in range(0, len(a), STRIDE):
        some = load(a, at, STRIDE) * load(b, at, STRIDE)
        sums, sizes = sums + some, sizes + abs(some)
    return total(sums), total(sizes)
