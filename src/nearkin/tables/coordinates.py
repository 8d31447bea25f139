"""The one route from columns that have been read to coordinates, and to their sparse bases."""

import itertools
from collections.abc import Sequence

import numpy as np
import scipy.sparse
from numpy.typing import DTypeLike

from nearkin.base.arrays import Array
from nearkin.base.threads import pieces
from nearkin.tables.column_encoders import ColumnEncoder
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
    used = [pair for pair in zip(encoders, weights, strict=True) if pair[1]]
    edges = np.cumsum([0] + [encoder.width for encoder, _ in used])
    points = np.empty((len(read), edges[-1] + spare), dtype)
    is_rounded = points.dtype == np.float32
    parts = pieces(len(read), max(1024, CHUNK_CELLS // max(1, len(encoders), int(edges[-1]) // 4)))
    for part in parts:
        some = read.take(part) if parts[1:] else read
        for (encoder, weight), start in zip(used, edges, strict=False):
            own = encoder.rounded(some) if is_rounded else encoder.coordinates(some[encoder.column])
            out = points[part, start : start + encoder.width]
            np.multiply(own, points.dtype.type(weight), out=out)
    return points


def side_by_side(encoders: Sequence[ColumnEncoder], read: Table) -> scipy.sparse.csr_array:
    """These encoders' bases, as one sparse matrix."""
    blocks = []
    for are_ragged, group in itertools.groupby(encoders, lambda each: each.is_ragged):
        own = list(group)
        if are_ragged:
            blocks += [each.basis(read[each.column]) for each in own]
            continue
        items, values = zip(*(each.entries(read[each.column]) for each in own), strict=True)
        *starts, size = np.cumsum([0, *(encoder.size for encoder in own)]).tolist()
        places = np.concatenate([part + start for part, start in zip(items, starts, strict=True)])
        ends = np.arange(len(read) + 1, dtype=np.int32) * len(places)
        cells = np.concatenate(values).T.ravel(), places.T.ravel(), ends
        blocks.append(scipy.sparse.csr_array(cells, (len(read), size)))
    return scipy.sparse.hstack(blocks, "csr") if blocks[1:] else blocks[0]
