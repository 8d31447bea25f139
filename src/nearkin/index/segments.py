"""Immutable runs of rows, and marks for the rows that have been removed from them.

A removal stamps its rows with the number of rows that were alive before it. A `View` made when
`alive` were left sees the rows whose stamp is at most `alive`. So all views of a segment share one
array of stamps, and a removal copies nothing and changes no earlier view.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.base.checks import is_sparse
from nearkin.base.locks import cached_property
from nearkin.base.mapped import MappedRows
from nearkin.base.results import ABSENT
from nearkin.base.threads import pieces
from nearkin.engines import planner
from nearkin.engines.contract import Engine
from nearkin.engines.streamed import StreamedEngine
from nearkin.index.ids import Ids, Numbers, finder
from nearkin.index.subsets import Subsets
from nearkin.metrics.table import Metric

COPIED_CELLS = 2**20  # of surviving rows, at a time


class Segment:
    """Checked rows with their ids."""

    def __init__(
        self, values: Any, ids: Ids | None, metric: Metric, n_jobs: int | None, *, owned: bool
    ) -> None:
        """Unless the rows are `owned`, `settle` must be called before they can change.

        Without `ids`, they are 0, 1, 2, …
        """
        self.count, columns = int(values.shape[0]), int(values.shape[1])
        self.ids, self.metric, self.dtype = ids, metric, values.dtype
        self.width = max(1, values.nnz // self.count) if is_sparse(values) else columns
        self.is_streamed = planner.is_streamed(values, metric)  # so it is never copied
        self.is_small = planner.is_small(self.count, self.width) and not self.is_streamed
        self._values, self._owned, self._n_jobs = values, owned, n_jobs
        self.subsets = Subsets(0 if self.is_streamed else self.count)
        self._last_removal = 0, np.empty(0, np.int64)  # the rows alive before it, and its own
        self._mapped = MappedRows(values, n_jobs) if self.is_streamed else None

    @cached_property
    def engine(self) -> Engine:
        if self._mapped is not None:
            return self.streamed(self.count, self._mapped.read)
        return planner.build(self._values, self.metric, self._n_jobs, owned=self._owned)

    def build(self, rows: Any) -> Engine:
        """An engine for a copy of some of the rows."""
        return planner.build(rows, self.metric, self._n_jobs, owned=True)

    def streamed(self, count: int, read: Callable[[Any], Any]) -> Engine:
        """An engine that indexes a piece of the rows at a time. `read` gives a copy of some."""
        size = planner.piece_size(self.width, is_short_of_memory=self.is_streamed)
        return StreamedEngine(count, size, read, self.build)

    def settle(self, *, is_searched: bool = False) -> None:
        """Make it ready to share. A small one may be merged unsearched, so its engine can wait."""
        if self._values is None:
            return
        is_small = self.is_small
        if is_small and not self._owned:
            self._values, self._owned = self._values.copy(), True
        if is_searched or not is_small:
            self.engine  # noqa: B018 (builds it)
        if not is_small:
            self._values = None

    @cached_property
    def stamps(self) -> NDArray[np.int32]:
        return np.zeros(self.count, np.int32)

    def stamp(self, numbers: Numbers, alive: int) -> None:
        """Remove these rows, out of the `alive` that are left."""
        before, earlier = self._last_removal
        if before == alive:  # that removal was cut short, by an error or by a fork
            self.stamps[earlier] = 0
        self._last_removal = alive, numbers
        self.stamps[numbers] = alive

    @cached_property
    def find(self) -> Callable[[Ids], Numbers]:
        return finder(self.ids, self.count)

    def rows(self, numbers: Numbers | None = None) -> Any:
        """A copy of these rows, or else all rows, which must not be written to."""
        if self._mapped is not None and numbers is None:
            return self._mapped.whole()
        values = None if self.is_streamed else self._values
        if values is not None:
            return values if numbers is None else values[numbers]
        return self.engine.values() if numbers is None else self.engine.take(numbers)


class View(NamedTuple):
    """A segment as it was when `alive` of its rows had not been removed."""

    segment: Segment
    alive: int

    @property
    def removed(self) -> int:
        return self.segment.count - self.alive

    def sees(self, numbers: Any) -> NDArray[np.bool_]:
        stamps: NDArray[np.int32] = self.segment.stamps[numbers]
        return stamps <= self.alive

    def numbers(self) -> Numbers:
        """Those of the surviving rows."""
        return np.flatnonzero(self.sees(slice(None))) if self.removed else np.arange(self.alive)

    def find(self, ids: Ids) -> Numbers:
        """The number of each id's row, or `ABSENT`."""
        numbers = self.segment.find(ids)
        return np.where(self.sees(numbers), numbers, ABSENT) if self.removed else numbers

    def ids(self) -> Ids:
        own = self.segment.ids
        if own is None:
            return self.numbers()
        return own[self.sees(slice(None))] if self.removed else own

    def chunks(self) -> Iterator[Any]:
        """The surviving rows, in order."""
        if not self.removed and not self.segment.is_streamed:
            yield self.segment.rows()
            return
        for part in pieces(self.segment.count, COPIED_CELLS // self.segment.width):
            numbers = (
                np.flatnonzero(self.sees(part))
                if self.removed
                else np.arange(part.stop - part.start)
            )
            yield self.segment.rows(part.start + numbers)


def common_dtype(views: Sequence[View]) -> np.dtype[Any]:
    """A type that holds all of their values exactly."""
    return np.result_type(*(view.segment.dtype for view in views))


def surviving_rows(views: Sequence[View]) -> Any:
    """A new table of the rows that these views see. There must be at least one view."""
    rows, done = None, 0
    chunks = (chunk for view in views for chunk in view.chunks())
    for chunk in chunks:
        if is_sparse(chunk):
            import scipy.sparse

            return scipy.sparse.vstack([chunk, *chunks], "csr", common_dtype(views))
        if rows is None:
            shape = sum(view.alive for view in views), chunk.shape[1]
            rows = np.empty(shape, common_dtype(views))
        rows[done : done + len(chunk)] = chunk
        done += len(chunk)
    return rows
