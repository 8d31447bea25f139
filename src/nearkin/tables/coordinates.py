"""The one route from columns that have been read to coordinates, and to their sparse bases."""

import itertools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse
from numpy.typing import DTypeLike

from nearkin.base.arrays import Array, Sparse
from nearkin.base.threads import pieces
from nearkin.tables.column_encoders import ColumnEncoder, rounded, runs
from nearkin.tables.frames import Table

CHUNK_CELLS = 2**20  # encoded at a time


def coordinates(
    encoders: Sequence[ColumnEncoder],
    weights: Sequence[float],
    read: Table,
    dtype: DTypeLike = np.float32,
    spare: int = 0,
) -> Array:
    """Each encoder's coordinates times its weight, side by side. A weight of 0 leaves one out.

    In float32 they are rounded, so that a column's unit cannot change them. `spare` more columns
    at the end are left for the caller to fill.
    """
    used = [encoder for encoder, weight in zip(encoders, weights, strict=True) if weight]
    widths = [encoder.width for encoder in used]
    scales = np.array([weight for weight in weights if weight], dtype).repeat(widths)
    points = np.empty((len(read), len(scales) + spare), dtype)
    is_rounded = points.dtype == np.float32
    parts = pieces(len(read), max(1024, CHUNK_CELLS // max(1, len(encoders), len(scales) // 4)))
    for part in parts:
        axes = slice(0)
        for run in runs(used, read.take(part) if parts[1:] else read):
            own = rounded(run.coordinates()).astype(dtype) if is_rounded else run.coordinates()
            axes = slice(axes.stop, axes.stop + own.shape[1])
            np.multiply(own, scales[axes], out=points[part, axes])
    return points


class Entries(NamedTuple):
    """A basis in which all rows have equally many items. Both arrays are lines × rows."""

    items: Array
    values: Array
    size: int


def side_by_side(bases: Iterable[Entries | Sparse]) -> Sparse:
    """These bases, as one sparse matrix."""
    blocks: list[Sparse] = []
    for are_even, group in itertools.groupby(bases, lambda each: isinstance(each, Entries)):
        own = list(group)
        blocks += [_as_sparse(own)] if are_even else own
    return scipy.sparse.hstack(blocks, "csr") if blocks[1:] else blocks[0]


def _as_sparse(bases: list[Entries]) -> Sparse:
    rows, lines = bases[0].items.shape[1], sum(len(each.items) for each in bases)
    values, items = np.empty((rows, lines), np.float32), np.empty((rows, lines), np.int32)
    own, size = slice(0), 0
    for each in bases:
        own = slice(own.stop, own.stop + len(each.items))
        items[:, own], values[:, own] = (each.items + size).T, each.values.T
        size += each.size
    ends = np.arange(rows + 1, dtype=np.int32) * lines
    return scipy.sparse.csr_array((values.ravel(), items.ravel(), ends), (rows, size))
