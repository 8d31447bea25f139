"""What every engine promises, and the rows that it is built from."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.base.arrays import Numbers
from nearkin.base.results import Neighbours, Ragged, blank, smallest
from nearkin.base.threads import pieces, run, thread_count
from nearkin.engines.radius import within

QUERY_CELLS = 2**22
LoneSearch = Callable[[Any, int | None, float], Neighbours]  # takes a query, n_jobs and a radius
COPIED_BYTES = 2**22  # by one thread at a time
# An engine's codes may take this share of the rows' own bytes, plus this many bytes.
CODES_SHARE, CODES_ALLOWANCE = 0.5, 120e6


@dataclass(frozen=True)
class Rows:
    """Checked rows. An engine measures from `values[i] * factors[i]`, computed in float64."""

    values: NDArray[Any]
    factors: NDArray[np.float64] | None = None
    owned: bool = False  # nobody else will write to `values`

    def wide(self, which: Any = slice(None)) -> NDArray[np.float64]:
        """The chosen rows as the engine sees them."""
        # `take` is several times quicker, but copies the whole of an array that is not contiguous.
        is_quick = type(which) is np.ndarray and self.values.flags.c_contiguous
        chosen = self.values.take(which, axis=0) if is_quick else self.values[which]
        values = np.ascontiguousarray(chosen, np.float64)
        return values if self.factors is None else values * self.factors[which, None]

    def sample(self, size: int) -> NDArray[np.int64]:
        """Distinct row numbers: one from each of `size` equal ranges, in a fixed, jumbled order."""
        steps = np.arange(size)
        jitter = (steps * steps * 0.6180339887498949) % 1
        edges = np.arange(size + 1) * len(self.values) // size
        numbers: NDArray[np.int64] = edges[:-1] + (jitter * np.diff(edges)).astype(np.int64)
        return numbers[np.argsort(steps * 0.7548776662466927 % 1)]

    def subset(self, numbers: slice | NDArray[Any]) -> Rows:
        """A copy of the rows with these numbers."""
        factors = None if self.factors is None else self.factors[numbers]
        return Rows(self.values[numbers], factors, owned=True)

    def kept(self, n_jobs: int | None) -> Rows:
        """The same rows, C-contiguous and safe from the caller's later changes."""
        if self.owned and self.values.flags.c_contiguous:
            return self
        if self.values.nbytes <= COPIED_BYTES:
            return Rows(self.values.copy(), self.factors, owned=True)
        copy = np.empty(self.values.shape, self.values.dtype)
        run(
            lambda part: np.copyto(copy[part], self.values[part]),
            pieces(len(copy), COPIED_BYTES // copy[0].nbytes),
            thread_count(n_jobs, copy.nbytes * 2e-10),
        )
        return replace(self, values=copy, owned=True)


def room_for_codes(row_bytes: int) -> float:
    return CODES_SHARE * row_bytes + CODES_ALLOWANCE


def is_binary(values: NDArray[Any]) -> bool:
    """Whether there are only zeros and ones."""
    if values.dtype.kind == "u":
        return bool(values.max(initial=0) <= 1)
    parts = (values[part] for part in pieces(len(values), 2**16 // values.shape[1]))
    return all(((part == 0) | (part == 1)).all() for part in parts)


def spread(firsts: Numbers, lengths: Numbers) -> tuple[Numbers, Numbers]:
    """For ranges laid end to end: the range that each item is in, and the item."""
    ranges = np.repeat(np.arange(len(lengths)), lengths)
    return ranges, np.arange(len(ranges)) + (firsts - (np.cumsum(lengths) - lengths))[ranges]


def places_of(numbers: NDArray[Any]) -> NDArray[np.int32]:
    """The place of each row, given the row at each place."""
    places = np.empty(len(numbers), np.int32)
    places[numbers] = np.arange(len(numbers), dtype=np.int32)
    return places


def in_parts(
    answer: Callable[[NDArray[Any]], Neighbours], queries: NDArray[Any], k: int
) -> Neighbours:
    """Call `answer`, which makes a float64 copy of its queries, on a bounded number at a time."""
    if 0 < queries.size <= QUERY_CELLS:
        return answer(queries)
    distances, ids = blank(len(queries), k)
    for part in pieces(len(queries), QUERY_CELLS // queries.shape[1]):
        distances[part], ids[part] = answer(queries[part])
    return distances, ids


class Engine(ABC):
    """An immutable search structure. Any number of threads may use one at the same time."""

    name: str
    count: int  # of rows
    can_measure = False  # it has `distances`

    @abstractmethod
    def nearest(
        self, queries: NDArray[Any], k: int, n_jobs: int | None, radius: float = np.inf
    ) -> Neighbours:
        """Each query's k nearest rows at a distance of at most `radius`, for 1 ≤ k ≤ `count`.

        The lists are those of a float64 brute force, bit for bit, whatever the engine.
        """

    @abstractmethod
    def values(self) -> NDArray[Any]:
        """The rows that it was built from, in their order. The caller must not write to them."""

    def take(self, numbers: NDArray[Any]) -> NDArray[Any]:
        """A copy of these rows, at a cost that does not grow with the others."""
        rows: NDArray[Any] = self.values()[numbers]
        return rows

    def distances(self, query: NDArray[Any], numbers: NDArray[np.int64]) -> NDArray[np.float64]:
        """From one flat query to each of these rows. Only if `can_measure`."""
        raise NotImplementedError

    def nearest_among(
        self, queries: NDArray[Any], numbers: NDArray[np.int64], k: int
    ) -> Neighbours:
        """`nearest` for these rows alone, given in order, by measuring all of them."""
        distances, ids = np.empty((len(queries), k)), np.empty((len(queries), k), np.int64)
        for at, query in enumerate(queries):
            found = self.distances(query, numbers)
            best = smallest(found, k)
            distances[at], ids[at] = found[best], numbers[best]
        return distances, ids

    def lone_search(self, k: int) -> LoneSearch:
        """`nearest` for one query at a time, with as little as can be left to do in each call."""
        return lambda query, n_jobs, radius: self.nearest(query, k, n_jobs, radius)

    def warm_up(self, queries: NDArray[Any]) -> None:
        """Call every kernel that this engine may come to need, with a few hundred queries."""
        self.nearest(queries, 2, 1)
        self.nearest(queries[:1], 2, 1)
        if self.can_measure:
            self.distances(queries[0], np.arange(2))

    def within(self, queries: NDArray[Any], radius: float, n_jobs: int | None) -> Ragged:
        """All rows at a distance of at most `radius` from each query."""
        return within(self.nearest, self.count, queries, radius, n_jobs)


# Gives an engine for other rows under the same metric, to one that stands in front of it.
Plan = Callable[[Rows], Engine]
