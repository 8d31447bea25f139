"""What `AutoKNNClassifier` and `AutoKNNRegressor` share: a raw table in, a tuned model out."""

import os
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import check_scoring
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted

from nearkin.base.arrays import Array, Numbers
from nearkin.base.checks import check_k, check_n_jobs
from nearkin.models.copies import originals
from nearkin.models.curve import KCurve
from nearkin.models.inputs import Folds, RowsLike, Scoring
from nearkin.models.model import NeighbourModel, Target
from nearkin.models.tuning import notices
from nearkin.models.tuning.choose import Constraints
from nearkin.models.tuning.comparables import Filter, matching, nearest
from nearkin.models.tuning.dates import Horizon, Timeline
from nearkin.models.tuning.explanation import Explanation, own_index
from nearkin.models.tuning.gaps import StoredCells
from nearkin.models.tuning.held_out import HeldOut
from nearkin.models.tuning.judge import Scorer
from nearkin.models.tuning.order import fingerprints, row_order
from nearkin.models.tuning.roles import Roles
from nearkin.models.tuning.settings import VOTES, Settings
from nearkin.models.tuning.splits import FOLDS, Splitter, own_splits
from nearkin.models.tuning.study import Study
from nearkin.models.tuning.summarise import summarise
from nearkin.models.tuning.summary import Summary
from nearkin.models.tuning.table_model import Answers, TableModel
from nearkin.tables.encoder import TableEstimator
from nearkin.tables.frames import Column, Table, as_table, plain_objects
from nearkin.tables.inference import GivenKinds, TypedTable
from nearkin.tables.reader import AN_ID, AS_ASKED
from nearkin.tables.strange import StrangeCells, strange_cells

METRICS = ("euclidean", "manhattan", "chebyshev", "cosine")
PARAMETERS: dict[str, list[object]] = {
    "n_neighbors": [Interval(Integral, 1, None, closed="left"), None],
    "weights": [StrOptions(set(VOTES)), None],
    "metric": [StrOptions(set(METRICS)), None],
    "learn_weights": ["boolean"],
    "column_kinds": [Mapping, None],
    "column_weights": [Mapping, None],
    "embed": [str, os.PathLike, None],
    "cv": ["cv_object"],
    "scoring": [str, callable, None],
    "n_jobs": [Integral, None],
    "recall": [Interval(Real, 0, 1, closed="right"), None],
}


class AutoEstimator(TableEstimator):
    """Inside, rows stand in an order of their own, without copies. `_order` has their numbers."""

    _parameter_constraints: ClassVar[dict[str, list[object]]] = PARAMETERS
    _labels: Array | None = None  # a classifier's, by code
    _row_index: Column | None = None  # of a pandas frame. It may identify rows, so it is not saved

    def __init__(
        self,
        n_neighbors: int | None = None,
        *,
        weights: str | None = None,
        metric: str | None = None,
        learn_weights: bool = True,
        column_kinds: GivenKinds | None = None,
        column_weights: Mapping[Any, float] | None = None,
        embed: str | None = None,
        cv: Folds = None,
        scoring: Scoring = None,
        n_jobs: int | None = None,
        recall: float | None = None,
    ) -> None:
        self.n_neighbors, self.weights, self.metric = n_neighbors, weights, metric
        self.learn_weights, self.cv, self.scoring, self.n_jobs = learn_weights, cv, scoring, n_jobs
        self.column_kinds, self.column_weights, self.embed = column_kinds, column_weights, embed
        self.recall = recall

    def fit(
        self,
        X: RowsLike,
        y: RowsLike,
        groups: RowsLike = None,
        time: RowsLike = None,
        ids: RowsLike = None,
    ) -> Self:
        """Read the columns, choose the settings, score them on other rows, and index the rows.

        Parameters
        ----------
        X : a frame, a dict of columns or an array
        y : a target for each row
        groups : a column's name, or a value for each row, optional
            Rows that share a value are never on both sides of a split. The default is a repeating
            identifier, if X has one.
        time : a column's name, or a date or number for each row, optional
            Choose the settings that best predict later rows from earlier ones.
        ids : a column's name, a list of names, or a value for each row, optional
            Identifiers to keep in a saved model, for `explain`. No other identifier is saved.
        """
        self._validate_params()
        self.__dict__.pop("_model", None)  # a refit that fails must not leave half of each model
        roles = Roles.of(as_table(X), groups, time, ids)
        typed = self._choose_readers(roles.table, roles.unused())
        if self.n_neighbors:
            check_k(self.n_neighbors, len(typed))
        truth, timeline = self._checked_targets(y, len(typed)), roles.timeline(typed)
        order, target = self._arranged(typed.values, truth, timeline)
        grouping, is_own_cv = roles.grouping(typed), not isinstance(self.cv, Integral | None)
        if is_own_cv:
            named = None if roles.groups is None else roles.groups.cells()
            splitter = Splitter(FOLDS, None, own_splits(self.cv, X, truth, named, order))
            grouping = None if named is None else grouping
        else:
            folds = FOLDS if self.cv is None else int(self.cv)
            splitter = Splitter(folds, grouping[1][order] if grouping else None, [])
        study = Study(
            typed.values.take(order),
            target,
            splitter,
            timeline and timeline.take(order),
            self._constraints(target),
            self._fit_encoders,
        )
        results, name = study.run(), getattr(y, "name", None)
        self._order, self._held_out, self._later = order, results.held_out, results.later
        self._horizon, self.curve_ = self._horizon_of(timeline, typed), results.curve
        self._keep_cells(typed, roles)
        name = name if isinstance(name, str) and name else "target"
        self._summary = summarise(name, typed, study, results, self._labels, grouping)
        self._row_index = own_index(X)
        self._set_model(results.model)
        for caution in self._summary.cautions:
            warnings.warn(caution, stacklevel=2)
        return self

    def _arranged(
        self, read: Table, truth: Array, timeline: Timeline | None
    ) -> tuple[Numbers, Target]:
        """The rows that are no copies, in an order set by their content; and their targets."""
        columns = list(read.columns.values())
        if timeline and timeline.name not in read.columns:
            columns.append(Column(timeline.name, timeline.times))
        kept = np.flatnonzero(originals(columns, truth) == np.arange(len(read)))
        prints = fingerprints(read if len(kept) == len(read) else read.take(kept))
        target = self._target(truth[kept], prints)
        order = row_order(prints, target.values)
        return kept[order], target.take(order)

    @staticmethod
    def _horizon_of(timeline: Timeline | None, typed: TypedTable) -> Horizon | None:
        if timeline is None:
            return None
        read = typed.values.columns.get(timeline.name)
        is_feature = (
            read is not None
            and read.codes is None
            and np.array_equal(read.values, timeline.times, equal_nan=True)
        )
        return Horizon(timeline.name if is_feature else None, float(np.nanmax(timeline.times)))

    def _keep_cells(self, typed: TypedTable, roles: Roles) -> None:
        """Keep the cells that `explain` shows: all but those that the user left out."""
        self._named_ids = [column.name for column in roles.ids]
        outside = [column for column in roles.ids if not roles.is_in_table(column)]
        names = [r.name for r in typed.readers if r.note != AS_ASKED or r.name in self._named_ids]
        self._table = Table.of([*outside, *(typed[name] for name in names)])

    def _set_model(self, model: TableModel) -> None:
        """It gets the cells that a saved model has, so that both give the same answers."""
        cells = StoredCells(self._readers, self._public_cells(), self._order)
        self._model = replace(model, cells=cells)

    def _public_cells(self) -> Table:
        """Those that may go into a file: no identifier, unless the user named it."""
        private = {r.name for r in self._readers if r.is_identifier or r.note == AN_ID}
        return self._table.without(private - set(self._named_ids))

    def _checked_targets(self, y: RowsLike, count: int) -> Array:
        raise NotImplementedError

    def _target(self, truth: Array, prints: Array) -> Target:
        """The training rows' targets, as the tuning takes them."""
        raise NotImplementedError

    def _more_targets(self, truth: Array) -> tuple[Target, Array | None]:
        """The same for rows that are added later, and the labels by code once they are."""
        raise NotImplementedError

    def _constraints(self, target: Target) -> Constraints:
        name = self.scoring if isinstance(self.scoring, str) else "score"
        scorer = (
            Scorer(check_scoring(self, self.scoring), self._labels, name) if self.scoring else None
        )
        start = Settings(
            k=int(self.n_neighbors or 1),
            vote=self.weights or "uniform",
            metric=self.metric or "euclidean",
            given_weights=self._given_weights,
        )
        fixed, n_jobs = (self.n_neighbors, self.weights, self.metric), check_n_jobs(self.n_jobs)
        return Constraints(*fixed, self.learn_weights, False, scorer, n_jobs, start, self.recall)

    def add(self, X: RowsLike, y: RowsLike, ids: RowsLike = None) -> Self:
        """Take more labelled rows, without changing the coordinates, the settings or the scores.

        Only predictions that have a new row among their neighbours change. The rows are numbered
        after those that the model has. Give `ids` here if `fit` got them apart from X.
        """
        check_is_fitted(self)
        read, table = self._read(X), as_table(X)
        target, labels = self._more_targets(self._checked_targets(y, len(read)))
        if table.columns.keys().isdisjoint(read.columns):  # they were matched by position
            cells = dict(zip(self.kinds_, table.columns.values(), strict=False))
        else:
            cells = dict(table.columns)
        cells |= zip(self._named_ids, Roles.of(table, None, None, ids).ids, strict=False)
        columns = self._table.columns.items()
        whole = Table.of(_extended(own, cells.get(name), len(read)) for name, own in columns)
        self._warn_of_cells(read)
        model = self._model.add(read, target)
        self._order = np.append(self._order, self.n_samples_fit_ + np.arange(len(read)))
        self._table, self._labels = whole, labels
        self._row_index = self._row_index and _extended(self._row_index, own_index(X), len(read))
        self._set_model(model)
        self._summary = self._summary.with_more(len(read), labels, self._model.target)
        return self

    def _named(self, values: Array) -> Array:
        return values if self._labels is None else self._labels[values]

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    @property
    def model_(self) -> NeighbourModel:
        """The index of the training rows' coordinates, their targets, and the vote."""
        return self._model.model

    @property
    def n_samples_fit_(self) -> int:
        """How many training rows the model has."""
        return self._summary.rows

    @property
    def n_neighbors_(self) -> int:
        """The k in use."""
        return self._model.settings.k

    @property
    def weights_(self) -> str:
        """How votes are weighted: "uniform", "distance", "gaussian" or "exponential"."""
        return self._model.settings.vote

    @property
    def metric_(self) -> str:
        """The name of the metric in use."""
        return self._model.settings.metric

    @property
    def column_weights_(self) -> dict[str, float]:
        """How much each column in use counts. With none learned or given, all are 1."""
        used = (reader for reader in self._readers if reader.is_used)
        weights = self._model.space.column_weights()
        return {name: weights.get(own.name, 0.0) for own in used for name in own.sources}

    @property
    def held_out_(self) -> tuple[Array, Array, Array]:
        """The rows behind the honest score: their numbers, true targets and predictions."""
        rows, predictions = self._held_out.rows, self._held_out.predictions
        truth = self._model.target.values[rows]
        return self._order[rows], self._named(truth), self._named(predictions)

    @property
    def held_out_voters_(self) -> tuple[Array, Array, Array] | None:
        """For each row of `held_out_`, the five rows that counted most in that prediction.

        It gives their row numbers (-1 where there were fewer), distances and shares. A model from a
        file of format 1 has None.
        """
        if not (own := self._held_out.leaders):
            return None
        rows = np.where(own["voters"] < 0, -1, self._order[own["voters"]])
        return rows, own["distances"], own["shares"]

    @property
    def cells_(self) -> Table:
        """The training rows' cells that `explain` shows."""
        return self._table

    @property
    def named_ids_(self) -> list[str]:
        """The names of the identifiers that were given to `fit`."""
        return list(self._named_ids)

    def summary(self) -> Summary:
        """What became of each column, the settings, and the honest score. It prints as a report."""
        check_is_fitted(self)
        return self._summary

    def coordinates(self, X: RowsLike) -> NDArray[np.float32]:
        """The points between which the model measures its distances."""
        check_is_fitted(self)
        return self._model.space.coordinates(self._read(X))

    def strange_cells(self, X: RowsLike) -> list[StrangeCells]:
        """For each column of X that has any, the rows with unseen categories or far-out values."""
        check_is_fitted(self)
        return strange_cells(self._model.space.encoders, self._read(X))

    def _warn_of_cells(self, read: Table) -> None:
        if found := strange_cells(self._model.space.encoders, read):
            dates = [name for name, kind in self.kinds_.items() if kind == "date"]
            notices.warn_of_cells(found, read, dates)

    def _batches(self, X: RowsLike, least: int = 1, warns: bool = True) -> Iterator[Answers]:
        """The answers for X, in order, each with at least so many neighbours."""
        check_is_fitted(self)
        read, blanks = self._read(X), []
        if warns:
            self._warn_of_cells(read)
        self._model.index.n_jobs = check_n_jobs(self.n_jobs)
        is_later = self._horizon.are_later(read) if self._horizon else np.zeros(len(read), bool)
        for answers in self._model.answers(read, is_later, least):
            blanks.append(answers.is_blank)
            yield answers
        if warns:
            notices.warn_of_blanks(np.concatenate(blanks))

    def predict(self, X: RowsLike) -> Array:
        """The vote or the weighted mean of each row's neighbours."""
        return self._named(np.concatenate([answers.predictions for answers in self._batches(X)]))

    def kneighbors(
        self,
        X: RowsLike,
        n_neighbors: int | None = None,
        *,
        where: Any = None,
        allow: RowsLike = None,
        exclude: RowsLike = None,
    ) -> tuple[Any, Any]:
        """The distances and training row numbers of each row's neighbours, nearest first.

        If fewer rows pass the filters, there are fewer columns.

        Parameters
        ----------
        n_neighbors : int, optional
            The default is the model's own k.
        where : dict or Narwhals expression, optional
            Search only the training rows whose cells or target match, as in `Index.search`.
        allow, exclude : row numbers, or a flag for each training row, optional
            Search only these rows; search all but these. Either can also hold one such collection
            for each row of X. The results are then lists, with an array for each.

        Examples
        --------
        >>> from nearkin import AutoKNNRegressor
        >>> model = AutoKNNRegressor().fit({"area": [40, 60, 70, 120]}, [100, 150, 170, 280])
        >>> model.kneighbors({"area": [62]}, 2, exclude=[1])[1]
        array([[2, 0]])
        """
        check_is_fitted(self)
        count, read, passing = self.n_samples_fit_, self._read(X), None
        k = self.n_neighbors_ if n_neighbors is None else check_k(n_neighbors, count)
        if where is not None:
            passing = matching(self._table, self._target_column(), where)
        wanted = Filter(self._order, count, allow, exclude, passing)
        wanted.check(len(read))
        self._model.index.n_jobs = check_n_jobs(self.n_jobs)
        return nearest(self._model.queries(read, k), k, wanted, self._order)

    def _target_column(self) -> Column:
        """By training row. A copy, which is never a neighbour, gets any target."""
        places = np.zeros(self.n_samples_fit_, np.intp)
        places[self._order] = np.arange(len(self._order))
        return Column(self._summary.target, self._named(self._model.target.values[places]))

    def explain(self, X: RowsLike, n: int | None = 5) -> RowsLike:
        """A frame with the n rows that count most in each prediction, nearest first.

        A pandas or Polars frame prints with a few sentences for each query, and has them all as
        `.sentences`. The columns are:

        - `query`, `prediction`, `row` (among the training rows), `distance`, `share` (of the vote)
          and the target
        - the neighbour's own cells, and `row_index` and `query_index` if those frames had an index
        - `others_share`, which the rows that are not listed hold
        - `alike_in` and `differs_in`, the columns that do most to bring it near and set it apart
        - `by_trend`, if it is near by its expected target rather than by likeness

        Parameters
        ----------
        n : int or None
            None lists every row with a share. A class's shares then add up to its probability: one
            that none of the k nearest has is listed by its own nearest row.

        Examples
        --------
        >>> from nearkin import AutoKNNRegressor
        >>> model = AutoKNNRegressor().fit({"area": [40, 60, 120]}, [100, 150, 280])
        >>> model.explain({"area": [65]}).sentences
        ['The predicted target is 150, from row 1 (150). That row is like this one in area.']
        """
        found = self.explanation(X, n)
        rows = found.rows
        cells = [(name, own.take(rows).cells()) for name, own in self._table.columns.items()]
        if self._row_index:
            cells.append(("row_index", self._row_index.take(rows).cells()))
        if found.query_names:
            cells.append(("query_index", found.query_names.take(found.lines.queries).cells()))
        return found.frame(cells, like=X)

    def explanation(self, X: RowsLike, n: int | None = 5) -> Explanation:
        """What `explain` says, as arrays and sentences."""
        check_is_fitted(self)
        if not (n is None or (isinstance(n, Integral) and n > 0)):
            raise ValueError(f"n must be a whole number from 1, or None for all rows, not {n!r}.")
        most = None if n is None or n > max(self.n_samples_fit_ - 1, 5) else int(n)
        batches, target = self._batches(X, warns=False), self._summary.target
        found = Explanation.of(self._model, batches, most, target, self._labels, self._order)
        rows = self._table[self._named_ids[0]] if self._named_ids else self._row_index
        queries = own_index(X)
        if queries and len(queries) != len(found.predictions):  # a series that is one row
            queries = None
        return replace(found, row_names=rows, query_names=queries)

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        return (
            state | {"_table": self._public_cells(), "_row_index": None}
            if "_model" in state
            else state
        )

    def to_state(self) -> dict[str, Any]:
        state = super().to_state()
        # A splitter or a scoring function is code. Both have done their work.
        for name, plain in (("cv", Integral), ("scoring", str)):
            if not isinstance(state["parameters"][name], plain):
                state["parameters"][name] = None
        return state | {
            "model": self._model.state(),
            "labels": self._labels,
            "table": self._public_cells().state(),
            "named_ids": self._named_ids,
            "order": self._order,
            "held_out": vars(self._held_out),
            "later": self._later and vars(self._later),
            "horizon": self._horizon and vars(self._horizon),
            "curve": {name: getattr(self.curve_, name) for name in ("k", "train", "validation")},
            "summary": self._summary.state(),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        self = super().from_state(state)
        self._labels = state["labels"]
        self._table, self._order = Table.from_state(state["table"]), state["order"]
        self._held_out, self._summary = (
            HeldOut(**state["held_out"]),
            Summary.from_state(state["summary"]),
        )
        self._later = HeldOut(**state["later"]) if state.get("later") else None
        self._horizon = Horizon(**state["horizon"]) if state.get("horizon") else None
        self._named_ids, self.curve_ = state.get("named_ids", []), KCurve(**state["curve"])
        self._set_model(TableModel.from_state(state["model"]))
        return self


def _extended(column: Column, more: Column | None, count: int) -> Column:
    """The column with so many more cells, which are empty if the new rows lack it."""
    if more is not None and column.codes is None and more.codes is None:
        kinds = {column.values.dtype.kind, more.values.dtype.kind}
        if len(kinds) == 1 or kinds == {"i", "f"}:
            return Column(column.name, np.concatenate([column.values, more.values]))
    (old, codes), blank = column.coded(), (np.array([None]), np.zeros(count, np.intp))
    new, new_codes = blank if more is None else more.coded()
    merged = Column.of_objects(column.name, [*plain_objects(old), *plain_objects(new)])
    return replace(merged, codes=merged.coded()[1][np.append(codes, new_codes + len(old))])
