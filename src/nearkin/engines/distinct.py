"""Search each repeated row once.

Ties cannot be discarded by any bound, so a thousand copies of a row would cost every query near
them a thousand exact distances. Here another engine holds the first copy of each row, and a chain
leads from it through the others in order.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import int64, uint64
from numpy.typing import NDArray

from nearkin.base.arrays import Floats, Ints
from nearkin.base.locks import cached_property
from nearkin.base.results import ABSENT, BATCH_CELLS, Neighbours
from nearkin.base.threads import pieces, run, thread_count
from nearkin.engines.batches import SEARCHER_ARGUMENTS
from nearkin.engines.contract import Engine, Rows
from nearkin.jit.memory import view
from nearkin.jit.routines import inlined
from nearkin.jit.runtime import kernel

MIXER = 0x2545F4914F6CDD1D  # odd, with bits in no pattern


class DistinctEngine(Engine):
    def __init__(self, rows: Rows, build: Callable[[Rows], Engine]) -> None:
        self.count = len(rows.values)
        table = np.full(2 << self.count.bit_length(), ABSENT, np.int32)
        self._following = np.empty(self.count, np.int32)
        _chain(np.ascontiguousarray(rows.values).view(np.uint8), table, self._following)
        self._firsts = np.sort(table[table != ABSENT])
        del table
        self._inner = build(rows.subset(self._firsts))
        self.can_measure = self._inner.can_measure
        table_like = SEARCHER_ARGUMENTS[2:]
        self._expand = _expand.bind(self._firsts, self._following, then=table_like * 2)

    @property
    def name(self) -> str:  # type: ignore[override]
        return self._inner.name

    def values(self) -> NDArray[Any]:
        return self._inner.values()[self._groups]

    def take(self, numbers: NDArray[Any]) -> NDArray[Any]:
        return self._inner.take(self._groups[numbers])

    def distances(self, query: NDArray[Any], numbers: NDArray[np.int64]) -> NDArray[np.float64]:
        return self._inner.distances(query, self._groups[numbers].astype(np.int64))

    @cached_property
    def _groups(self) -> Ints:
        groups = np.empty(self.count, np.int32)
        _label(self._firsts, self._following, groups)
        return groups

    def nearest(
        self, queries: NDArray[Any], k: int, n_jobs: int | None, radius: float = np.inf
    ) -> Neighbours:
        out = np.empty((len(queries), k)), np.empty((len(queries), k), np.int64)
        # Few distinct rows usually supply k neighbours. The first copies of k always do.
        enough = min(k, self._inner.count)
        likely = min(enough, 2 + 3 * k * self._inner.count // (2 * self.count))
        for part in pieces(len(queries), BATCH_CELLS // enough):
            distances, ids = out[0][part], out[1][part]
            unsure = self._fill(queries[part], likely, n_jobs, radius, (distances, ids))
            if likely < enough and unsure.any():
                again = distances[unsure], ids[unsure]
                self._fill(queries[part][unsure], enough, n_jobs, radius, again)
                distances[unsure], ids[unsure] = again
        return out

    def _fill(
        self, queries: NDArray[Any], groups: int, n_jobs: int | None, radius: float, out: Neighbours
    ) -> NDArray[np.bool_]:
        """Answer from the nearest `groups` distinct rows. Returns where more could change that."""
        distances, ids = self._inner.nearest(queries, groups, n_jobs, radius)
        last = distances[:, -1].copy()
        threads = thread_count(n_jobs, out[1].size * 5e-9)
        if threads == 1:
            self._expand(distances, ids, *out)
        else:
            run(
                lambda part: self._expand(distances[part], ids[part], out[0][part], out[1][part]),
                pieces(len(ids), -(-len(ids) // threads)),
                threads,
            )
        return (out[0][:, -1] >= last) & (last < np.inf)


@inlined
def _word(row: NDArray[np.uint8], at: int) -> Any:
    """A row's whole 8-byte words, then its other bytes one by one."""
    whole = len(row) >> 3
    return view(row, int64)[at] if at < whole else row[at + 7 * whole]


@kernel
def _chain(rows: NDArray[np.uint8], table: Ints, following: Ints) -> None:
    """Link each row to its next copy. Leaves the first copies in `table`, a hash table."""
    words, mask = (len(rows[0]) >> 3) + (len(rows[0]) & 7), len(table) - 1
    for row in range(len(rows) - 1, -1, -1):
        digest = 0
        for at in range(words):
            digest = int64((uint64(digest) ^ uint64(_word(rows[row], at))) * uint64(MIXER))
            digest ^= digest >> 32
        slot = int64(uint64(digest) * uint64(MIXER) >> uint64(31)) & mask
        while table[slot] != ABSENT:
            differences = 0
            for at in range(words):
                differences |= _word(rows[row], at) ^ _word(rows[table[slot]], at)
            if not differences:
                break
            slot = (slot + 1) & mask
        following[row], table[slot] = table[slot], row


@kernel
def _label(firsts: Ints, following: Ints, groups: Ints) -> None:
    for group in range(len(firsts)):
        groups[firsts[group]] = group
    for row in range(len(following)):
        if following[row] != ABSENT:
            groups[following[row]] = groups[row]


@kernel
def _expand(
    firsts: Ints, following: Ints, near: Floats, groups: Any, distances: Floats, ids: Any
) -> None:
    """Merge each query's chains. Its sorted list of groups is used up as a heap of chains."""
    for query in range(len(near)):
        keys, rows, size = near[query], groups[query], 0
        while size < len(rows) and rows[size] != ABSENT:
            rows[size] = firsts[rows[size]]
            size += 1
        for at in range(len(ids[query])):
            distances[query][at] = keys[0] if size else np.inf
            ids[query][at] = rows[0] if size else ABSENT
            if size:
                key, row = keys[0], int64(following[rows[0]])
                if row == ABSENT:
                    size -= 1
                    key, row = keys[size], rows[size]
                _sink(keys, rows, size, key, row)


@inlined
def _sink(keys: Floats, rows: Any, size: int, key: float, row: int) -> None:
    """Replace the top of a heap."""
    at = 0
    while 2 * at + 1 < size:
        child, other = 2 * at + 1, min(2 * at + 2, size - 1)
        if keys[other] < keys[child] or (keys[other] == keys[child] and rows[other] < rows[child]):
            child = other
        if key < keys[child] or (key == keys[child] and row < rows[child]):
            break
        keys[at], rows[at], at = keys[child], rows[child], child
    keys[at], rows[at] = key, row
