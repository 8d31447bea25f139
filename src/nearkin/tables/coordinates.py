"""The one route from columns that have been read to coordinates, and to their sparse bases."""

import itertools
from collections.abc import Sequence

import numpy as np
import scipy.sparse
from numpy.typing import DTypeLike

from nearkin.base.arrays import Array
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


def side_by_side(encoders: Sequence[ColumnEncoder], read: Table) -> scipy.sparse.csr_array:
    """These encoders' bases, as one sparse matrix."""
    blocks = []
    for are_ragged, group in itertools.groupby(encoders, lambda each: each.is_ragged):
        if are_ragged:
            blocks += [each.basis(read[each.column]) for each in group]
            continue
        items, values, size = [], [], 0
        for run in runs(group, read):
            own = run.entries()
            items.append(own[0] + size)
            values.append(own[1])
            size += sum(encoder.size for encoder in run.encoders)
        blocks.append(even_basis(items, values, size))
    return scipy.sparse.hstack(blocks, "csr") if blocks[1:] else blocks[0]


def even_basis(items: list[Array], values: list[Array], size: int) -> scipy.sparse.csr_array:
    """The basis with these entries, each of which has a few lines with a place for every row."""
    rows, lines = items[0].shape[1], sum(map(len, items))
    cells, places = np.empty((rows, lines), np.float32), np.empty((rows, lines), np.int32)
    np.concatenate(values, out=cells.T)
    np.concatenate(items, out=places.T)
    ends = np.arange(rows + 1, dtype=np.int32) * lines
    return scipy.sparse.csr_array((cells.ravel(), places.ravel(), ends), (rows, size))
