"""Radius searches with a radius for each query, or whose lists are only counted."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from nearkin.base.arrays import Floats, Matrix, Numbers
from nearkin.base.checks import check_radius
from nearkin.base.results import BATCH_CELLS, Ragged, joined, only, reordered
from nearkin.index import Index

SIMILAR = 1.25  # radii within this ratio can share a search
GROWTH = 4  # of the number of queries from one batch to the next


def check_radii(index: Index, radius: ArrayLike, queries: int) -> Floats:
    """One radius for each query, given that or one for all."""
    radii = np.asarray(radius, np.float64)
    if radii.size != 1 and radii.shape != (queries,):
        raise ValueError(f"radius has shape {radii.shape}, but there are {queries} queries.")
    if radii.size:
        check_radius(radii.min(), may_be_negative=index.fitted_metric.metric.facts.is_signed)
    return np.broadcast_to(radii.ravel(), queries)


def within_radii(index: Index, queries: Matrix, radii: Floats) -> Ragged:
    """The rows within each query's own radius, nearest first."""
    if not len(radii):
        return index.within_flat(queries, 0.0)
    asked, lists = zip(*_batches(index, queries, radii), strict=True)
    return reordered(joined(lists), np.argsort(np.concatenate(asked)))


def count_within(index: Index, queries: Matrix, radii: Floats) -> Numbers:
    """How many rows are within each query's radius. The lists are never all held at once."""
    counts = np.zeros(len(radii), np.int64)
    for asked, found in _batches(index, queries, radii):
        counts[asked] = found[0]
    return counts


def _batches(index: Index, queries: Matrix, radii: Floats) -> Iterator[tuple[Numbers, Ragged]]:
    """Some queries and their lists. Each batch is sized by the lengths of the lists before it."""
    order, start = np.argsort(radii, kind="stable"), 0
    radii = radii[order]
    size = safe = max(1, BATCH_CELLS // len(index))  # so few fit even if they find every row
    while start < len(order):
        similar = int(np.searchsorted(radii, radii[start] * SIMILAR, "right"))
        stop = min(len(order), max(start + safe, min(start + size, similar)))
        own = radii[start:stop]
        found = index.within_flat(queries[order[start:stop]], own[-1])
        size = min(GROWTH * max(size, len(own)), len(own) * BATCH_CELLS // (len(found[1]) + 1))
        if own[0] < own[-1]:
            found = only(found, found[1] <= np.repeat(own, found[0]))
        yield order[start:stop], found
        start = stop
