"""Terms of the trend for two columns together, where the effect of one depends on the other."""

import itertools
from collections.abc import Sequence

import numpy as np

from nearkin.base.arrays import Array, Sparse
from nearkin.tables.column_encoders import Amount, Category, ColumnEncoder, Cycle, runs
from nearkin.tables.coordinates import Entries, side_by_side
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
) -> Sparse:
    """The encoders' own bases, then the products of the coarse bases of each two of `paired`,
    which are some of them, in the same order."""
    bases: list[Entries | Sparse] = []
    coarse, wanted = [], set(map(id, paired))
    for run in runs(encoders, read):
        if (first := run.encoders[0]).is_ragged:
            bases.append(first.basis(read[first.column]))
            continue
        (items, values), size = run.entries(), 0
        lines = len(items) // len(run.encoders)
        for at, encoder in enumerate(run.encoders):
            if id(encoder) in wanted:
                own = slice(at * lines, (at + 1) * lines)
                coarse.append(_coarse(encoder, items[own] - size, values[own]))
            size += encoder.size
        bases.append(Entries(items, values, size))
    return side_by_side([*bases, *itertools.starmap(_product, itertools.combinations(coarse, 2))])


def _product(first: Entries, second: Entries) -> Entries:
    shape = len(first.items) * len(second.items), first.items.shape[1]
    items = first.items[:, None] * second.size + second.items
    values = first.values[:, None] * second.values
    return Entries(items.reshape(shape), values.reshape(shape), first.size * second.size)


def _size(encoder: ColumnEncoder) -> int:
    return min(encoder.size, CATEGORIES if isinstance(encoder, Category) else KNOTS)


def _coarse(encoder: ColumnEncoder, items: Array, values: Array) -> Entries:
    """An encoder's entries, with fewer items. A gap counts as the middle of the range."""
    size = _size(encoder)
    if isinstance(encoder, Category):
        return Entries(np.minimum(items, size - 1), values, size)
    shares = (items * values).sum(axis=0) / max(1, encoder.size - 2)  # 0 to 1 along the knots
    places = np.where(shares > 1.001, 0.5, np.minimum(shares, 1)) * (size - 1)
    low = np.minimum(places.astype(np.int32), size - 2)
    hats = np.array([low + 1 - places, places - low], np.float32)
    return Entries(np.array([low, low + 1]), hats, size)
