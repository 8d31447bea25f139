"""Terms of the trend for two columns together, where the effect of one depends on the other."""

import itertools
from collections.abc import Sequence

import numpy as np
import scipy.sparse

from nearkin.base.arrays import Array
from nearkin.tables.column_encoders import Amount, Category, ColumnEncoder, Cycle
from nearkin.tables.coordinates import even_basis, side_by_side
from nearkin.tables.frames import Table

# A pair's grid is coarse: so many knots for an amount, and so many of the commonest categories.
KNOTS, CATEGORIES = 5, 16


def can_pair(encoder: ColumnEncoder) -> bool:
    return isinstance(encoder, Amount | Cycle | Category)


def pair_sizes(paired: Sequence[ColumnEncoder]) -> list[int]:
    """The number of items in the basis of each two of these encoders."""
    return [_size(first) * _size(second) for first, second in itertools.combinations(paired, 2)]


def trend_basis(
    encoders: Sequence[ColumnEncoder], paired: Sequence[ColumnEncoder], read: Table
) -> scipy.sparse.csr_array:
    """The encoders' own bases, then the products of the coarse bases of each two of `paired`."""
    basis = side_by_side(encoders, read)
    if len(paired) < 2:
        return basis
    items, values, start = [], [], 0
    coarse = [(*_coarse(encoder, read), _size(encoder)) for encoder in paired]
    for (rows, heights, tall), (columns, widths, wide) in itertools.combinations(coarse, 2):
        lines = len(rows) * len(columns), len(read)
        items.append((start + rows[:, None] * wide + columns).reshape(lines))
        values.append((heights[:, None] * widths).reshape(lines))
        start += tall * wide
    return scipy.sparse.hstack([basis, even_basis(items, values, start)], "csr")


def _size(encoder: ColumnEncoder) -> int:
    return min(encoder.size, CATEGORIES if isinstance(encoder, Category) else KNOTS)


def _coarse(encoder: ColumnEncoder, read: Table) -> tuple[Array, Array]:
    """As `ColumnEncoder.entries`, with fewer items. A gap counts as the middle of the range."""
    (items, values), size = encoder.entries(read[encoder.column]), _size(encoder)
    if isinstance(encoder, Category):
        return np.minimum(items, size - 1), values
    shares = (items * values).sum(axis=0) / max(1, encoder.size - 2)  # 0 to 1 along the knots
    places = np.where(shares > 1.001, 0.5, np.minimum(shares, 1)) * (size - 1)
    low = np.minimum(places.astype(np.int32), size - 2)
    return np.array([low, low + 1]), np.array([low + 1 - places, places - low], np.float32)
