"""Compare a query that has gaps by what it has.

The encoders fill a gap with a typical value. That is right where the training rows have gaps there
too, since the model has then learned what such a gap means. Any other gap makes its column
*unknown*, and the query is searched for in a space without that column:

- The column's axes are dropped.
- Its part in the trend is replaced, for the query and for every row, by the part that a ridge
  regression expects from the known columns. So a column that the model passed over, because the
  unknown one said the same, counts again.

Queries that lack the same columns share one space.
"""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import stdtrit

from nearkin.base.arrays import Array, Floats, Mask, Numbers, Sparse
from nearkin.base.results import Neighbours
from nearkin.index import Index
from nearkin.models.calibration import Calibration, Tally
from nearkin.models.tuning.embedding import Embedding
from nearkin.models.tuning.pairs import pair_sizes, trend_basis
from nearkin.tables.coordinates import coordinates
from nearkin.tables.frames import Column, Table, row_numbers
from nearkin.tables.inference import read_new
from nearkin.tables.reader import ColumnReader

LEARNED_GAPS = 20  # from so many training rows, the model has learned what a gap means
MOST = 0.5  # of the columns' squared weight. Few rows lack so much, even where gaps are common
SLIGHT = 0.01  # a column with less of that weight, and under half the usual, stays filled in
HUMBLE_WEIGHT = 4.0  # the least `prior_weight` for a query that lacks nearly everything
HINT_AXES, HINT_ROWS, RIDGE = 256, 4000, 2.0  # of the regression


@dataclass(frozen=True)
class StoredCells(Mapping[str, Column]):
    """The columns of the user's table, in the index's order. Each is read when it is asked for.

    Texts that a sentence model reads are left out, since reading those again could take minutes.
    """

    readers: Sequence[ColumnReader]
    table: Table
    order: Numbers

    @cached_property
    def _by_name(self) -> dict[str, ColumnReader]:
        kept = self.table.columns.keys()
        usable = (own for own in self.readers if own.is_used and not own.model)
        return {own.name: own for own in usable if kept >= set(own.sources)}

    def __getitem__(self, name: str) -> Column:
        return read_new([self._by_name[name]], True, self.table, "the model")[name].take(self.order)

    def __contains__(self, name: object) -> bool:
        return name in self._by_name

    def __iter__(self) -> Iterator[str]:
        return iter(self._by_name)

    def __len__(self) -> int:
        return len(self._by_name)


class Spaces:
    """A model's space, and the spaces that lack some of its columns or its trend.

    `cells` are the indexed rows' columns, read. The first `fitted_rows` of them decide which gaps
    are learned; with none, every gap is filled in. Nothing is read until a query has a gap.
    """

    def __init__(
        self,
        space: Embedding,
        index: Index,
        metric: str,
        cells: Mapping[str, Column],
        fitted_rows: int,
    ) -> None:
        self.space, self.index, self._metric = space, index, metric
        self._cells, self._fitted = cells, slice(fitted_rows)
        weights = space.column_weights()
        self.columns = list(weights)
        squares = np.square(list(weights.values()))
        self.shares: Floats = squares / (squares.sum() or 1)
        least = min(SLIGHT, 0.5 / len(squares)) if fitted_rows else np.inf
        self._weighty = [
            at for at, name in enumerate(weights) if self.shares[at] >= least and name in cells
        ]
        places = {name: at for at, name in enumerate(weights)}
        self._owners = [places[each.column] for each in space.encoders]
        widths = [
            each.width * bool(own) for each, own in zip(space.encoders, space.weights, strict=True)
        ]
        self.axes: Numbers = np.repeat(self._owners, widths)  # each one's column; the trend follows
        self._basis: Sparse | None = None  # of the rows, for the trend

    def queries(self, read: Table, points: Array) -> Queries:
        """These rows, with the columns of each that count as unknown."""
        gaps = np.zeros((len(read), len(self.columns)), bool)
        if not self._weighty or all(own.is_filled().all() for own in read.columns.values()):
            return Queries(self, read, points, gaps)
        for at in self._weighty:
            gaps[:, at] = ~read[self.columns[at]].is_filled()
        if gaps.any():
            is_learned, knows_most = self._learned
            lacks_most = (self.lost(gaps) >= MOST) & (not knows_most)
            gaps &= ~is_learned | lacks_most[:, None]
            # The slight columns go too, or their filling could be all that is left to compare.
            some = np.flatnonzero(lacks_most)
            for at, name in enumerate(self.columns if len(some) else []):
                gaps[some, at] = name in self._cells and ~read[name].take(some).is_filled()
            gaps[gaps.all(axis=1)] = False  # a blank row has nothing to be compared by
        return Queries(self, read, points, gaps)

    def lost(self, unknown: Mask) -> Floats:
        """For each row, these columns' share of the squared weight."""
        return np.asarray(np.einsum("ij,j->i", unknown, self.shares))

    @cached_property
    def rows(self) -> Array:
        return np.asarray(self.index.rows())

    @cached_property
    def _training(self) -> Table:
        return Table.of(self._cells[name] for name in self.columns if name in self._cells)

    @cached_property
    def _learned(self) -> tuple[Mask, bool]:
        """Which columns have many gaps in the training rows, and whether many rows lack most."""
        gaps = np.zeros((len(self._training), len(self.columns)), bool)
        for at in self._weighty:
            gaps[:, at] = ~self._training[self.columns[at]].is_filled()
        gaps = gaps[self._fitted]
        knows_most = (self.lost(gaps) >= MOST).sum() >= LEARNED_GAPS
        return gaps.sum(axis=0) >= LEARNED_GAPS, bool(knows_most)

    @cached_property
    def _without_trend(self) -> Index:
        return self._indexed(self.rows[:, : len(self.axes)])

    def _indexed(self, rows: Array) -> Index:
        return Index(rows, self._metric, n_jobs=self.index.n_jobs)

    def without(
        self, unknown: Mask, read: Table, points: Array, has_trend: bool
    ) -> tuple[Index, Array]:
        """An index of the rows, and these queries' points, without the unknown columns."""
        has_trend = has_trend and self.space.trend is not None
        if not unknown.any():
            if has_trend or self.space.trend is None:
                return self.index, points
            return self._without_trend, points[:, : len(self.axes)]
        known = np.flatnonzero(~unknown[self.axes])
        rows, queries = self.rows[:, known], points[:, known]
        if has_trend:
            trends = self._trends(unknown, read)
            rows, queries = np.hstack([rows, trends[0]]), np.hstack([queries, trends[1]])
        elif not len(known):  # all that the query has is what the model passed over
            is_hint = ~unknown[self._hints.axes]
            rows, queries = self._hints.rows * is_hint, self._hints.of(read) * is_hint
        return self._indexed(rows), queries

    def _trends(self, unknown: Mask, read: Table) -> tuple[Array, Array]:
        """The trend of the rows and of these queries, from the known columns alone."""
        assert self.space.trend is not None
        encoders, trending, paired = self.space.encoders, self.space.trending, self.space.paired
        terms = [*((at,) for at in trending), *itertools.combinations(paired, 2)]
        sizes = [encoders[at].size for at in trending] + pair_sizes([encoders[at] for at in paired])
        is_stored = [all(encoders[at].column in self._cells for at in term) for term in terms]
        is_known = [not any(unknown[self._owners[at]] for at in term) for term in terms]
        known = (self.space.trend * np.repeat(is_known, sizes)[:, None])[
            np.repeat(is_stored, sizes)
        ]
        singly, in_pairs = (
            [encoders[at] for at in own if encoders[at].column in self._cells]
            for own in (trending, paired)
        )
        if self._basis is None:
            self._basis = trend_basis(singly, in_pairs, self._training)
        rows, queries = self._basis @ known, trend_basis(singly, in_pairs, read) @ known
        rest = self.rows[:HINT_ROWS, len(self.axes) :] - rows[:HINT_ROWS]
        slopes = self._hints.slopes(~unknown[self._hints.axes], rest)
        # BLAS would round a query by the size of its batch, and could part equal rows.
        return (
            rows + np.einsum("ij,kj->ik", self._hints.rows, slopes),
            queries + np.einsum("ij,kj->ik", self._hints.of(read), slopes),
        )

    @cached_property
    def _hints(self) -> _Hints:
        kept = [at for at, each in enumerate(self.space.encoders) if each.column in self._cells]
        kept.sort(key=lambda at: -self.shares[self._owners[at]])
        widths = np.cumsum([self.space.encoders[at].width for at in kept])
        kept = kept[: max(1, int((widths <= HINT_AXES).sum()))]
        fitted = slice(min(self._fitted.stop, HINT_ROWS))
        return _Hints(self.space, kept, [self._owners[at] for at in kept], self._training, fitted)


class _Hints:
    """The unweighted coordinates of the heaviest columns, from which the regression works."""

    def __init__(
        self, space: Embedding, kept: list[int], owners: list[int], training: Table, fitted: slice
    ) -> None:
        self._encoders, self._fitted = [space.encoders[at] for at in kept], fitted
        self.axes = np.repeat(owners, [each.width for each in self._encoders])
        self.rows = self.of(training)
        self._centred = self.rows[fitted] - self.rows[fitted].mean(axis=0, dtype=np.float64)
        self._gram = self._centred.T @ self._centred + RIDGE * np.eye(len(self.axes))

    def of(self, read: Table) -> Array:
        return coordinates(self._encoders, [1] * len(self._encoders), read)

    def slopes(self, is_known: Mask, parts: Array) -> Array:
        """For each output, the coefficient of each axis; 0 for those that are not known."""
        slopes = np.zeros((parts.shape[1], len(is_known)), np.float32)
        wanted = (self._centred.T @ parts[self._fitted])[is_known]
        slopes[:, is_known] = np.linalg.solve(self._gram[is_known][:, is_known], wanted).T
        return slopes


@dataclass(frozen=True)
class Queries:
    """One batch of rows, each to be searched for in its own space."""

    spaces: Spaces
    read: Table
    points: Array
    unknown: Mask  # queries × `spaces.columns`

    @cached_property
    def lost(self) -> Floats:
        """The share of the columns' squared weight that each query has to do without."""
        return self.spaces.lost(self.unknown) if self.unknown.any() else np.zeros(len(self.points))

    def take(self, some: Numbers) -> Queries:
        return Queries(self.spaces, self.read.take(some), self.points[some], self.unknown[some])

    def groups(self, has_trend: bool = True) -> Iterator[tuple[Numbers, Index, Array]]:
        """For each set of unknown columns: its queries' numbers, its index, and their points."""
        if not self.unknown.any():
            none = np.zeros(self.unknown.shape[1], bool)
            own = self.spaces.without(none, self.read, self.points, has_trend)
            yield np.arange(len(self.points)), *own
            return
        sets = row_numbers(np.packbits(self.unknown, axis=1))
        for some in np.split(np.argsort(sets, kind="stable"), np.cumsum(np.bincount(sets))[:-1]):
            unknown, read = self.unknown[some[0]], self.read.take(some)
            yield some, *self.spaces.without(unknown, read, self.points[some], has_trend)

    def search(self, k: int, allow: Numbers | None = None, has_trend: bool = True) -> Neighbours:
        """Each query's k nearest rows, or k nearest of those that are allowed."""
        parts = [(some, *own.search(at, k, allow)) for some, own, at in self.groups(has_trend)]
        if len(parts) == 1:
            return parts[0][1], parts[0][2]
        numbers, distances, places = map(np.concatenate, zip(*parts, strict=True))
        order = np.argsort(numbers)
        return distances[order], places[order]


def humbled(tally: Tally, calibration: Calibration, lost: Floats) -> Tally:
    """The tally, as it should count for queries that lack so much of what the model was tuned on.

    Where all columns are known, neighbours may agree so well that their vote can be sharpened.
    With fewer they are only a sample of the rows that could be meant. So the power moves towards
    1, and the prior's weight towards `HUMBLE_WEIGHT`, by the square root of the lost share.
    """
    if not lost.any():
        return tally
    step, weaker = np.sqrt(np.minimum(lost, 1)), min(1, calibration.prior_weight / HUMBLE_WEIGHT)
    doubts = tally.doubts * (1 - step) if calibration.power > 1 else tally.doubts
    return replace(tally, ratios=tally.ratios * weaker**step, doubts=doubts)


def sampled_reach(errors: Floats, coverage: float) -> Floats:
    """The reach of an interval, from how far each query's neighbours lie from its prediction.

    Held-out errors say little about a query that lacks a column which those rows had. Its
    neighbours are a sample of the rows that could be meant, so this is Student's interval for one
    more of them.
    """
    count = max(errors.shape[1], 2)
    variances = (errors * errors).sum(axis=1) / (count - 1) * (1 + 1 / count)
    return np.asarray(stdtrit(count - 1, (1 + coverage) / 2) * np.sqrt(variances))
