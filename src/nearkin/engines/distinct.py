"""Search each repeated row once.

Ties cannot be discarded by any bound, so a thousand copies of a row would cost every query near
them a thousand exact distances. Here another engine holds the first copy of each row, and each such
*group* lists all its rows in order.
"""

from typing import Any

import numpy as np
from numba import int64, uint64
from numpy.typing import NDArray

from nearkin.base.arrays import Array, Floats, Ints, Mask, Numbers
from nearkin.base.results import ABSENT, BATCH_CELLS, Neighbours
from nearkin.base.threads import pieces, run, thread_count
from nearkin.engines.batches import SEARCHER_ARGUMENTS
from nearkin.engines.contract import Engine, Plan, Rows
from nearkin.jit.memory import section, view
from nearkin.jit.routines import inlined
from nearkin.jit.runtime import kernel

MIXER = 0x2545F4914F6CDD1D  # odd, with bits in no pattern


class DistinctEngine(Engine):
    def __init__(self, rows: Rows, plan: Plan) -> None:
        self.count = len(rows.values)
        table = np.full(2 << self.count.bit_length(), ABSENT, np.int32)
        self._groups, sizes = np.empty(self.count, np.int32), np.zeros(self.count + 2, np.int32)
        values = np.ascontiguousarray(rows.values).view(np.uint8)
        members = np.empty(self.count, np.int32)
        found = _group(values, table, self._groups, sizes, members)
        starts = sizes[: found + 1].copy()
        del table, sizes
        self._inner = plan(rows.subset(members[starts[:-1]]))
        self.can_measure = self._inner.can_measure
        self._expand = _expand.bind(starts, members, then=SEARCHER_ARGUMENTS[2:] * 2)

    @property
    def name(self) -> str:  # type: ignore[override]
        return self._inner.name

    def values(self) -> Array:
        return self._inner.values()[self._groups]

    def take(self, numbers: Array) -> Array:
        return self._inner.take(self._groups[numbers])

    def distances(self, query: Array, numbers: Numbers) -> Floats:
        return self._inner.distances(query, self._groups[numbers].astype(np.int64))

    def nearest(
        self, queries: Array, k: int, n_jobs: int | None, radius: float = np.inf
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
        self, queries: Array, groups: int, n_jobs: int | None, radius: float, out: Neighbours
    ) -> Mask:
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
def _group(rows: NDArray[np.uint8], table: Ints, groups: Ints, starts: Ints, members: Ints) -> int:
    """Number the groups in order of their first rows, and return how many there are.

    Group g's rows are left in `members[starts[g] : starts[g + 1]]`. `table` is a hash table.
    """
    words, mask, found = (len(rows[0]) >> 3) + (len(rows[0]) & 7), len(table) - 1, 0
    for row in range(len(rows)):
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
        if table[slot] == ABSENT:
            table[slot], groups[row], found = row, found, found + 1
        groups[row] = groups[table[slot]]
        starts[groups[row] + 2] += 1
    # A counting sort. Filling a group moves its start to its end, which is the next one's start.
    for group in range(found):
        starts[group + 2] += starts[group + 1]
    for row in range(len(rows)):
        members[starts[groups[row] + 1]] = row
        starts[groups[row] + 1] += 1
    return found


@kernel
def _expand(
    starts: Ints, members: Ints, near: Floats, groups: Numbers, distances: Floats, ids: Numbers
) -> None:
    """Turn each query's sorted list of groups into one of rows."""
    for query in range(len(near)):
        keys, own, out, filled, tied = near[query], groups[query], ids[query], 0, 0
        for at in range(len(own)):
            if at == 0 or keys[at] != keys[at - 1]:
                tied = filled  # where the rows at this distance begin
            if own[at] == ABSENT or tied == len(out):
                break
            rows = section(members, starts[own[at]], starts[own[at] + 1])
            end = _merge_in(section(out, tied, len(out)), filled - tied, rows) + tied
            for place in range(filled, end):
                distances[query][place] = keys[at]
            filled = end
        for place in range(filled, len(out)):
            distances[query][place], out[place] = np.inf, ABSENT


@inlined
def _merge_in(out: Numbers, count: int, rows: Ints) -> int:
    """Merge sorted rows into the first `count` of `out`, as far as they fit. Returns the length."""
    new = min(len(rows), len(out))
    if count == 0:
        for at in range(new):
            out[at] = rows[at]
        return new
    if count == len(out):  # only rows before its last can enter
        new = 0
        while new < min(len(rows), len(out)) and rows[new] < out[count - 1]:
            new += 1
    length = min(count + new, len(out))
    while new:  # from the back, so that nothing is overwritten before it is read
        place = count + new - 1
        if count and out[count - 1] > rows[new - 1]:
            row, count = out[count - 1], count - 1
        else:
            row, new = int64(rows[new - 1]), new - 1
        if place < len(out):
            out[place] = row
    return length
