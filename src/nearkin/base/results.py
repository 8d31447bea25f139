"""Lists of neighbours, in the one order: by distance, then by row number.

A list shorter than k is padded with an infinite distance and the row number `ABSENT`.
"""

from collections.abc import Iterator, Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from nearkin.base.arrays import Array

ABSENT = -1
BATCH_CELLS = 2**21  # queries × k, where a search is made in parts to bound its memory

# Distances and row numbers, both of shape (queries, k).
Neighbours = tuple[NDArray[np.float64], NDArray[np.int64]]
# How many neighbours each query has, then all their distances and row numbers, query by query.
Ragged = tuple[NDArray[np.int64], NDArray[np.float64], NDArray[np.int64]]


class Lists(Sequence[Array]):
    """One array for each query. Query i's is `values[starts[i] : starts[i + 1]]`."""

    def __init__(self, counts: NDArray[np.int64], values: Array) -> None:
        self.starts, self.values = np.append(0, np.cumsum(counts)), values

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, query: Any) -> Any:
        chosen = range(len(self))[query]
        if isinstance(chosen, range):
            return [self[at] for at in chosen]
        return self.values[self.starts[chosen] : self.starts[chosen + 1]]

    def __iter__(self) -> Iterator[Array]:
        edges = self.starts.tolist()
        return map(self.values.__getitem__, map(slice, edges, edges[1:]))

    def __repr__(self) -> str:
        return f"[{', '.join(map(repr, self[:5]))}{', ...' * (len(self) > 5)}]"


def blank(queries: int, k: int) -> Neighbours:
    """Lists with no neighbours in them."""
    return np.full((queries, k), np.inf), np.full((queries, k), ABSENT, np.int64)


def in_order(queries: int, owners: Array, distances: Array, ids: Array, radius: float) -> Ragged:
    """Lists from pairs, each query's in the order of their rows, less those beyond `radius`."""
    if radius < np.inf:
        near = distances <= radius
        owners, distances, ids = owners[near], distances[near], ids[near]
    order = np.lexsort((distances, owners.astype(np.min_scalar_type(queries))))
    return np.bincount(owners, minlength=queries), distances[order], ids[order]


def smallest(distances: NDArray[np.float64], k: int) -> NDArray[np.int64]:
    """The positions of the first k in the one order, for one query's distances without NaN."""
    if len(distances) <= 128:
        return distances.argsort(kind="stable")[:k]
    near: NDArray[np.int64] = (distances <= np.partition(distances, k - 1)[k - 1]).nonzero()[0]
    return near.take(distances[near].argsort(kind="stable")[:k])


def first_k(found: Ragged, k: int) -> Neighbours:
    """The start of each list."""
    counts, distances, ids = found
    places = (np.cumsum(counts) - counts)[:, None] + np.arange(k)
    if counts.min(initial=k) >= k:
        return distances[places], ids[places]
    places[np.arange(k) >= counts[:, None]] = len(ids)
    return np.append(distances, np.inf)[places], np.append(ids, ABSENT)[places]


def as_ragged(found: Neighbours) -> Ragged:
    """Lists without padding, end to end."""
    distances, ids = found
    return np.full(len(ids), ids.shape[1]), distances.ravel(), ids.ravel()


def at_most(found: Ragged, k: int) -> Ragged:
    """The lists, cut short after k."""
    counts = found[0]
    return only(found, np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts) < k)


def only(found: Ragged, kept: NDArray[np.bool_]) -> Ragged:
    """The lists without the neighbours where `kept` is false."""
    counts, distances, ids = found
    losers = np.searchsorted(np.cumsum(counts), np.flatnonzero(~kept), "right")
    return counts - np.bincount(losers, minlength=len(counts)), distances[kept], ids[kept]


def split(counts: NDArray[np.int64], values: Array) -> Array:
    """`Lists` as scikit-learn has them: an array of arrays."""
    return np.fromiter(Lists(counts, values), object, len(counts))


def reordered(found: Ragged, order: NDArray[np.int64]) -> Ragged:
    """The lists of the queries in `order`."""
    counts, distances, ids = found
    shifts = np.cumsum(counts)[order] - np.cumsum(counts[order])
    places = np.repeat(shifts, counts[order]) + np.arange(len(ids))
    return counts[order], distances[places], ids[places]


def joined[Found: (Neighbours, Ragged)](parts: Sequence[Found]) -> Found:
    """The lists of successive batches of queries, as one."""
    if len(parts) == 1:
        return parts[0]
    return cast(Found, tuple(map(np.concatenate, zip(*parts, strict=True))))


def merge(lists: Sequence[Neighbours], k: int) -> Neighbours:
    """The best k for each query, out of lists that share no row."""
    if len(lists) == 1 and lists[0][1].shape[1] <= k:
        return lists[0]
    distances, ids = (np.concatenate(part, axis=1) for part in zip(*lists, strict=True))
    best = np.lexsort((ids, distances))[:, :k] + (np.arange(len(ids)) * ids.shape[1])[:, None]
    return distances.take(best), ids.take(best)


def merge_ragged(lists: Sequence[Ragged]) -> Ragged:
    """Each query's lists as one, where each list's rows come after those of the list before."""
    if len(lists) == 1:
        return lists[0]
    queries = np.arange(len(lists[0][0]))
    owners = np.concatenate([np.repeat(queries, counts) for counts, _, _ in lists])
    return in_order(len(queries), owners, *joined(lists)[1:], np.inf)


def shifted[Found: (Neighbours, Ragged)](found: Found, start: int) -> Found:
    """Lists from rows that were numbered from 0, for the same rows numbered from `start`."""
    if not start:
        return found
    return cast(Found, (*found[:-1], np.where(found[-1] == ABSENT, ABSENT, found[-1] + start)))


def renumber(ids: NDArray[np.int64], numbers: Array) -> NDArray[np.int64]:
    """Positions in a subset of the rows, as the row numbers that the subset came from."""
    return np.where(ids == ABSENT, ids, numbers[ids])


def without_self(neighbours: Neighbours, own: NDArray[np.int64]) -> Neighbours:
    """Drop each query's own row, or its last neighbour where equal rows crowded it out."""
    distances, ids = neighbours
    if (ids[:, 0] == own).all():
        return distances[:, 1:], ids[:, 1:]
    keep = ids != own[:, None]
    keep[:, -1] &= ~keep.all(axis=1)
    return distances[keep].reshape(len(ids), -1), ids[keep].reshape(len(ids), -1)
