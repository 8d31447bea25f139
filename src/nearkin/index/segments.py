"""Immutable runs of rows, and marks for the rows that have been removed from them.

A removal stamps its rows with the number of rows that were alive before it. A `View` made when
`alive` were left sees the rows whose stamp is at most `alive`. So all views of a segment share one
array of stamps, and a removal copies nothing and changes no earlier view.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nearkin.base.arrays import Ints, Mask, Matrix, Numbers
from nearkin.base.checks import is_sparse
from nearkin.base.mapped import MappedRows
from nearkin.base.results import ABSENT
from nearkin.base.threads import pieces
from nearkin.engines import planner
from nearkin.engines.contract import Engine
from nearkin.engines.streamed import StreamedEngine
from nearkin.index import frames
from nearkin.index.approximate import Approximation
from nearkin.index.ids import NO_ROWS, Ids, finder
from nearkin.index.metadata import Kind, Metadata, stacked, taken
from nearkin.index.schema import DType
from nearkin.index.subsets import Subsets
from nearkin.metrics.table import Metric

COPIED_CELLS = 2**20  # of surviving rows, at a time
# A segment this small is copied with every addition, which costs less than searching one more.
TINY_ROWS, TINY_CELLS = 512, 2**15


class Segment:
    """Checked rows with their ids and metadata."""

    _last_removal = 0, NO_ROWS  # the rows that were alive before it, and its own
    _is_busy = False
    _frame: tuple[object, frames.Frame] = None, None  # what it was made for, and the frame

    def __init__(
        self,
        values: Matrix,
        ids: Ids | None,
        metadata: Metadata,
        metric: Metric,
        n_jobs: int | None,
        *,
        owned: bool,
    ) -> None:
        """Unless the rows are `owned`, `settle` must be called before they can change.

        Without `ids`, they are 0, 1, 2, …
        """
        self.count, columns = int(values.shape[0]), int(values.shape[1])
        self.ids, self.metadata, self.metric, self.dtype = ids, metadata, metric, values.dtype
        self.width = max(1, values.nnz // self.count) if is_sparse(values) else columns
        self.is_streamed = not owned and planner.is_streamed(values, metric)  # so never copied
        self.is_small = planner.is_small(self.count, self.width) and not self.is_streamed
        self.is_tiny = is_tiny(self.count, self.width) and self.is_small
        if ids is None or ids.dtype == np.int64:
            self.int_ids = NO_ROWS if ids is None else np.ascontiguousarray(ids)
        self.measured: dict[int, int] = {}  # by k, the largest filter that a lone query measured
        self._values: Matrix | None = values
        self._owned, self._n_jobs = owned, n_jobs
        self._mapped = MappedRows(values, n_jobs) if self.is_streamed else None

    @cached_property
    def engine(self) -> Engine:
        if self._mapped is not None:
            return self._streamed(self.count, self._mapped.read)
        return planner.build(
            self._values, self.metric, self._n_jobs, owned=self._owned, is_busy=self._is_busy
        )

    @property
    def kind(self) -> str:
        """What the table of costs calls its engine."""
        is_function = self.metric.function is not None and not self.is_streamed
        return "function" if is_function else self.engine.name

    @cached_property
    def approximation(self) -> Approximation:
        is_possible = self.count >= planner.APPROXIMATED_ROWS and not self.is_streamed
        return Approximation(self.metric, self._n_jobs, is_possible=is_possible)

    @cached_property
    def subsets(self) -> Subsets:
        row_bytes = self.width * (self.dtype.itemsize + 1) + 16
        return Subsets(self.count, row_bytes, keeps_engines=not self.is_streamed)

    @cached_property
    def int_ids(self) -> Numbers:
        """The ids as kernels take them. It is empty for row numbers, and for all but integers."""
        assert self.ids is not None
        return self.ids.astype(np.int64, "C") if self.ids.dtype.kind in "iu" else NO_ROWS

    @cached_property
    def stamps(self) -> Ints:
        return np.zeros(self.count, np.int32)

    @cached_property
    def find(self) -> Callable[[Ids], Numbers]:
        return finder(self.ids, self.count)

    def settle(self, *, is_busy: bool = False) -> None:
        """Make it ready to share. A small one may be merged unsearched, so its engine can wait.

        `is_busy` says that many searches are coming, and none of them should wait for a build.
        """
        if self._values is None:
            return
        self._is_busy = is_busy and not self.is_tiny
        if self.is_small and not self._owned:
            self._values, self._owned = self._values.copy(), True
        if self._is_busy or not self.is_small:
            self.engine  # noqa: B018 (builds it)
        if not self.is_small:
            self._values = None

    def stamp(self, numbers: Numbers, alive: int) -> None:
        """Remove these rows, out of the `alive` that are left."""
        before, earlier = self._last_removal
        if before == alive:  # that removal was cut short, by an error or by a fork
            self.stamps[earlier] = 0
        self._last_removal = alive, numbers
        self.stamps[numbers] = alive

    def rows(self, numbers: Numbers | None = None) -> Matrix:
        """A copy of these rows, or else all rows, which must not be written to."""
        if self._mapped is not None:
            return self._mapped.whole() if numbers is None else self._mapped.read(numbers)
        values = self._values
        if values is not None:
            return values if numbers is None else values[numbers]
        return self.engine.values() if numbers is None else self.engine.take(numbers)

    def build(self, rows: Matrix, *, is_busy: bool = False) -> Engine:
        """An engine for a copy of some of the rows."""
        return planner.build(rows, self.metric, self._n_jobs, owned=True, is_busy=is_busy)

    def engine_of(self, numbers: Numbers) -> Engine:
        """An engine for one search of these rows, in bounded memory."""
        if len(numbers) <= self._piece_size():
            return self.build(self.rows(numbers))
        return self._streamed(len(numbers), lambda part: self.rows(numbers[part]))

    def frame(self, kinds: Mapping[str, Kind], library: str) -> frames.Frame:
        """The metadata, for evaluating expressions."""
        purpose, frame = self._frame
        if purpose != (kinds, library):
            frame = frames.for_expressions(self.metadata, kinds, self.count, library)
            self._frame = (kinds, library), frame
        return frame

    def _streamed(self, count: int, read: Callable[[slice | Numbers], Matrix]) -> Engine:
        return StreamedEngine(count, self._piece_size(), read, self.build)

    def _piece_size(self) -> int:
        return planner.piece_size(self.width, is_short_of_memory=self.is_streamed)


def is_tiny(count: int, width: int) -> bool:
    return count < TINY_ROWS and count * width < TINY_CELLS


class View(NamedTuple):
    """A segment as it was when `alive` of its rows had not been removed."""

    segment: Segment
    alive: int

    @property
    def removed(self) -> int:
        return self.segment.count - self.alive

    def sees(self, numbers: Numbers | slice) -> Mask:
        stamps: Ints = self.segment.stamps[numbers]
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

    def metadata(self) -> Metadata:
        own = self.segment.metadata
        return taken(own, self.numbers()) if own and self.removed else own

    def chunks(self) -> Iterator[Matrix]:
        """The surviving rows, in order."""
        segment = self.segment
        if not self.removed and not segment.is_streamed:
            yield segment.rows()
            return
        for part in pieces(segment.count, COPIED_CELLS // segment.width):
            numbers = np.arange(part.start, part.stop)
            yield segment.rows(numbers[self.sees(part)] if self.removed else numbers)


def common_dtype(views: Sequence[View]) -> DType:
    """A type that holds all of their values exactly."""
    return np.result_type(*(view.segment.dtype for view in views))


def surviving_rows(views: Sequence[View]) -> Matrix:
    """A new table of the rows that these views see. There must be at least one view."""
    chunks = (chunk for view in views for chunk in view.chunks())
    return stacked_rows(chunks, sum(view.alive for view in views), common_dtype(views))


def stacked_rows(chunks: Iterator[Matrix], count: int, dtype: DType) -> Matrix:
    """A new table of `count` rows, from at least one chunk."""
    rows, done = None, 0
    for chunk in chunks:
        if is_sparse(chunk):
            import scipy.sparse

            return scipy.sparse.vstack([chunk, *chunks], "csr", dtype)
        if rows is None:
            rows = np.empty((count, chunk.shape[1]), dtype)
        rows[done : done + len(chunk)] = chunk
        done += len(chunk)
    return rows


def surviving_metadata(views: Sequence[View]) -> Metadata:
    return stacked([view.metadata() for view in views], [view.alive for view in views])
