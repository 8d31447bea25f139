"""Lists of neighbours, in the one order: by distance, then by row number.

A list shorter than k is padded with an infinite distance and the row number `ABSENT`.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

ABSENT = -1

# Distances and row numbers, both of shape (queries, k).
Neighbours = tuple[NDArray[np.float64], NDArray[np.int64]]
# How many neighbours each query has, then all their distances and row numbers, query by query.
Ragged = tuple[NDArray[np.int64], NDArray[np.float64], NDArray[np.int64]]


def blank(queries: int, k: int) -> Neighbours:
    """Lists with no neighbours in them."""
    return np.full((queries, k), np.inf), np.full((queries, k), ABSENT, np.int64)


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
