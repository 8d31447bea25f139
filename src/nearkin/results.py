"""Lists of neighbours, in the one order: by distance, then by row number.

A list shorter than k is padded with an infinite distance and the row number `ABSENT`.
"""

from collections.abc import Sequence
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

ABSENT = -1

# Distances and row numbers, both of shape (queries, k).
Neighbours = tuple[NDArray[np.float64], NDArray[np.int64]]
# How many neighbours each query has, then all their distances and row numbers, query by query.
Ragged = tuple[NDArray[np.int64], NDArray[np.float64], NDArray[np.int64]]
Lists = TypeVar("Lists", Neighbours, Ragged)


def blank(queries: int, k: int) -> Neighbours:
    """Lists with no neighbours in them."""
    return np.full((queries, k), np.inf), np.full((queries, k), ABSENT, np.int64)


def in_order(
    queries: int, owners: NDArray[Any], distances: NDArray[Any], ids: NDArray[Any], radius: float
) -> Ragged:
    """Lists from pairs that come sorted by query and then by row, less those beyond `radius`."""
    if radius < np.inf:
        near = distances <= radius
        owners, distances, ids = owners[near], distances[near], ids[near]
    order = np.lexsort((distances, owners.astype(np.min_scalar_type(queries))))
    return np.bincount(owners, minlength=queries), distances[order], ids[order]


def first_k(found: Ragged, k: int) -> Neighbours:
    """The start of each list."""
    counts, distances, ids = found
    places = (np.cumsum(counts) - counts)[:, None] + np.arange(k)
    if counts.min(initial=k) >= k:
        return distances[places], ids[places]
    places[np.arange(k) >= counts[:, None]] = len(ids)
    return np.append(distances, np.inf)[places], np.append(ids, ABSENT)[places]


def only(found: Ragged, kept: NDArray[np.bool_]) -> Ragged:
    """The lists without the neighbours where `kept` is false."""
    counts, distances, ids = found
    losers = np.searchsorted(np.cumsum(counts), np.flatnonzero(~kept), "right")
    return counts - np.bincount(losers, minlength=len(counts)), distances[kept], ids[kept]


def split(counts: NDArray[np.int64], values: NDArray[Any]) -> NDArray[Any]:
    """An array that holds each query's part of `values`."""
    ends = np.cumsum(counts)
    parts = map(slice, (ends - counts).tolist(), ends.tolist())
    return np.fromiter(map(values.__getitem__, parts), object, len(counts))


def joined(parts: Sequence[Lists]) -> Lists:
    """The lists of successive batches of queries, as one."""
    if len(parts) == 1:
        return parts[0]
    return cast(Lists, tuple(map(np.concatenate, zip(*parts, strict=True))))


def merge(lists: Sequence[Neighbours], k: int) -> Neighbours:
    """The best k for each query, out of lists that share no row."""
    distances, ids = (np.concatenate(part, axis=1) for part in zip(*lists, strict=True))
    best = np.lexsort((ids, distances))[:, :k]
    return np.take_along_axis(distances, best, 1), np.take_along_axis(ids, best, 1)


def renumber(ids: NDArray[np.int64], numbers: NDArray[Any]) -> NDArray[np.int64]:
    """Positions in a subset of the rows, as the row numbers that the subset came from."""
    return np.where(ids == ABSENT, ids, numbers[ids])


def without_self(neighbours: Neighbours, own: NDArray[np.int64]) -> Neighbours:
    """Drop each query's own row, or its last neighbour where equal rows crowded it out."""
    distances, ids = neighbours
    keep = ids != own[:, None]
    keep[:, -1] &= ~keep.all(axis=1)
    return distances[keep].reshape(len(ids), -1), ids[keep].reshape(len(ids), -1)
