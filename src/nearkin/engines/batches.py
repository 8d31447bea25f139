"""What the compiled engines share in Python: cutting a search into batches for threads."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.base.arrays import Array, Floats, Numbers
from nearkin.base.progress import SEARCHING, run_stage
from nearkin.base.results import Neighbours
from nearkin.base.threads import pieces, run, thread_count
from nearkin.engines.contract import Engine

SORTED_TOGETHER = 2**21  # queries; bounds the memory that their order takes
FEW = 8  # queries that are answered at once, with scratch space kept from call to call
KEPT_K = 2560  # larger scratch space is not kept
KEPT_KINDS = 8  # of scratch space; searches under a filter ask for several values of k in turn

# Takes a batch of queries, a radius, and the arrays for all distances and ids.
Searcher = Callable[[Any, float, Floats, Numbers], object]
SEARCHER_ARGUMENTS = np.empty((0, 0)), 0.0, np.empty((0, 0)), np.empty((0, 0), np.int64)
# A searcher, and the array in which it looks up each query's row of the output.
Worker = tuple[Searcher, Numbers]


class Shelves(dict[Any, list[Any]]):
    """Idle scratch space by kind. A thread pops what it uses, and appends it afterwards."""

    def __missing__(self, kind: Any) -> list[Any]:
        if len(self) >= KEPT_KINDS:
            self.clear()
        return self.setdefault(kind, [])


class BatchedEngine(Engine):
    """An engine whose kernel answers a batch of queries, using scratch space of its own."""

    @staticmethod
    def _ready(queries: Any) -> Any:
        """A batch as the searcher takes it."""
        return np.ascontiguousarray(queries, np.float64)

    def __init__(self, seconds_per_query: float) -> None:
        self._seconds = seconds_per_query  # a rough figure, for one thread and a small k
        self._idle = Shelves()

    @abstractmethod
    def _worker(self, k: int, queries: int) -> Worker:
        """A new searcher for one thread, taking up to this many queries at a time."""

    @abstractmethod
    def _batch_size(self, k: int, threads: int) -> int:
        """The most queries in a batch."""

    def _homes(self, queries: Floats) -> NDArray[np.uint16]:
        """A key for each query, such that queries with equal keys need the same rows."""
        raise NotImplementedError

    def _gains_from_sorting(self, queries: int) -> bool:
        """Whether to put queries in the order of `_homes` first."""
        return False

    def nearest(
        self, queries: Array, k: int, n_jobs: int | None, radius: float = np.inf
    ) -> Neighbours:
        count = queries.shape[0]
        distances, ids = np.empty((count, k)), np.empty((count, k), np.int64)
        if count <= FEW and k <= KEPT_K:
            idle = self._idle[k]
            try:
                search = idle.pop()
            except IndexError:
                search = self._worker(k, FEW)[0]
            search(self._ready(queries), radius, distances, ids)
            idle.append(search)
        else:
            for part in pieces(count, SORTED_TOGETHER):
                self._in_batches(queries[part], n_jobs, radius, (distances[part], ids[part]))
        return distances, ids

    def _in_batches(
        self, queries: Array, n_jobs: int | None, radius: float, out: Neighbours
    ) -> None:
        count, k = out[1].shape
        threads = thread_count(n_jobs, count * (self._seconds + k * 3e-8))
        size = self._even_size(count, self._batch_size(k, threads), threads)
        order = self._order(queries, threads) if self._gains_from_sorting(count) else None
        workers: list[Worker] = []

        def answer(part: slice) -> None:
            try:
                search, targets = workers.pop()
            except IndexError:
                search, targets = self._worker(k, size)
            chosen = np.arange(part.start, part.stop) if order is None else order[part]
            targets[: len(chosen)] = chosen
            batch = queries[part] if order is None else _gather(queries, chosen)
            search(self._ready(batch), radius, *out)
            workers.append((search, targets))

        run_stage(SEARCHING, answer, pieces(count, size), threads)

    def _even_size(self, count: int, largest: int, threads: int) -> int:
        """A batch size that gives every thread the same number of batches."""
        rounds = -(-count // (largest * threads))
        return -(-count // (rounds * threads))

    def _order(self, queries: Array, threads: int) -> Numbers:
        homes = np.empty(len(queries), np.uint16)

        def find(part: slice) -> None:
            homes[part] = self._homes(np.ascontiguousarray(queries[part], np.float64))

        run(find, pieces(len(queries), 2**17 // queries.shape[1]), threads)
        return np.argsort(homes, kind="stable")


def _gather(queries: Array, chosen: Numbers) -> Array:
    # `take` is several times quicker, but copies the whole of an array that is not contiguous.
    return queries.take(chosen, axis=0) if queries.flags.c_contiguous else queries[chosen]
