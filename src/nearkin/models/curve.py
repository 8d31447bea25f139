"""`k_curve`: training and validation scores for every k, from one search per split."""

import copy
import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np
from sklearn import neighbors
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.metrics import check_scoring
from sklearn.model_selection import LeaveOneOut, check_cv
from sklearn.utils import _safe_indexing, get_tags, indexable

from nearkin.base.arrays import Array
from nearkin.base.checks import check_k, is_sparse
from nearkin.base.results import Neighbours
from nearkin.metrics.facts import facts
from nearkin.models.copies import originals
from nearkin.models.estimators import KNeighborsClassifier, KNeighborsRegressor
from nearkin.models.inputs import Folds, RowsLike, Scoring
from nearkin.models.model import NeighbourModel, Target
from nearkin.models.pipelines import last_step, our_namesake, prepared, with_last_step
from nearkin.tables.frames import as_table

USUAL_KS = range(1, 51)
SHUFFLED, FOLDS = "shuffled", 5
# Scores that `plain_scores` computes for all k together.
PLAIN = {
    True: ("accuracy",),
    False: (
        "r2",
        "neg_mean_squared_error",
        "neg_root_mean_squared_error",
        "neg_mean_absolute_error",
    ),
}


class KCurve:
    """Mean scores, one for each k. Greater is better.

    Attributes
    ----------
    k : array of int
        The values of k that were tried.
    validation : array of float
        The score of each on held-out rows.
    """

    def __init__(self, k: Array, train: Array | Callable[[], Array], validation: Array) -> None:
        self.k, self._train, self.validation = k, train, validation

    @property
    def train(self) -> Array:
        """On the rows that were learned from. These cost the most, so they wait until asked for."""
        if callable(self._train):
            self._train = self._train()
        return self._train

    @property
    def best_k(self) -> int:
        """The first k with the best validation score."""
        return int(self.k[np.nanargmax(self.validation)])

    def __repr__(self) -> str:
        if not len(self.k):
            return "<KCurve with no k>"
        best = f"best_k={self.best_k}, validation={np.nanmax(self.validation):.4g}"
        return f"<KCurve of {len(self.k)} values of k, {best}>"


def k_curve(
    estimator: BaseEstimator,
    X: RowsLike,
    y: RowsLike,
    ks: Iterable[int] = USUAL_KS,
    cv: Folds = SHUFFLED,
    scoring: Scoring = None,
    *,
    groups: RowsLike = None,
    validation: tuple[RowsLike, RowsLike] | None = None,
) -> KCurve:
    """The scores that `GridSearchCV` gives over `n_neighbors`, from one search per split.

    Parameters
    ----------
    estimator : KNeighborsClassifier, KNeighborsRegressor, or a Pipeline that ends in one
        It is cloned and fitted afresh in each split.
    ks : iterable of int
        By default 1 to 50, as far as there are rows.
    cv : int, splitter, list of splits or None
        The default is five shuffled folds that keep groups, or else copies of a row, together. A
        number means what it does to `GridSearchCV`: folds in the rows' order. None is
        leave-one-out, scored over all its predictions together.
    scoring : str or scorer, optional
        The default is accuracy or R².
    groups : array-like, optional
        For the splitter.
    validation : (X, y), optional
        Rows to score on, in place of `cv`.

    Examples
    --------
    >>> X, y = [[0], [1], [2], [7], [8], [9]], ["a", "a", "a", "b", "b", "b"]
    >>> k_curve(nearkin.KNeighborsClassifier(), X, y, ks=[1, 3, 5], cv=None).validation
    array([1., 1., 0.])
    """
    X, y, groups = indexable(*copy.deepcopy((X, y)), groups)  # `train` may be read much later
    job = _Job(_ours(estimator), X, y, scoring)
    count = X.shape[0] if hasattr(X, "shape") else len(X)
    if validation is None and cv is not None:
        if isinstance(cv, str) and cv == SHUFFLED:
            cv = _shuffled_folds(X, np.asarray(y), groups, job.classifies)
        splits = list(check_cv(cv, y, classifier=job.classifies).split(X, y, groups))
        if not splits:
            raise ValueError("cv gave no splits.")
        job.choose_ks(ks, min(len(np.arange(count)[train]) for train, _ in splits))
        scores = np.mean([job.split_scores(train, test) for train, test in splits], axis=0)
        return KCurve(job.ks, functools.partial(job.train_scores, [t for t, _ in splits]), scores)
    job.choose_ks(ks, count - (validation is None))
    scores = job.left_out_scores() if validation is None else job.scores(job.fit(X, y), *validation)
    return KCurve(job.ks, functools.partial(job.train_scores, [np.arange(count)]), scores)


def _shuffled_folds(
    X: RowsLike, y: Array, groups: RowsLike, classifies: bool
) -> list[tuple[Array, Array]]:
    """Five folds that owe nothing to the rows' order, with the classes spread evenly over them."""
    if groups is None:
        is_table = y.ndim == 1 and not is_sparse(X) and np.ndim(_safe_indexing(X, [0])) == 2
        groups = originals(list(as_table(X).columns.values()), y) if is_table else np.arange(len(y))
    _, firsts, groups = np.unique(groups, return_index=True, return_inverse=True)
    if len(firsts) < 2:
        raise ValueError("k_curve needs at least two rows, or two groups, to make folds.")
    order = np.random.default_rng(0).permutation(len(firsts))
    if classifies and y.ndim == 1:
        order = order[np.argsort(y[firsts[order]], kind="stable")]
    folds = np.argsort(order)[groups] % FOLDS
    return [(np.flatnonzero(folds != at), np.flatnonzero(folds == at)) for at in np.unique(folds)]


def plain_scores(predictions: Array, truth: Array, name: str) -> Array:
    """One of the `PLAIN` scores, along the last axis."""
    if name == "accuracy":
        return np.asarray((predictions == truth).mean(axis=-1))
    if name == "neg_mean_absolute_error":
        return np.asarray(-abs(predictions - truth).mean(axis=-1))
    errors = np.square(predictions - truth).mean(axis=-1)
    if name != "r2":
        return np.asarray(-errors if name == "neg_mean_squared_error" else -np.sqrt(errors))
    if len(truth) < 2:
        return np.asarray(errors * np.nan)
    return np.asarray(1 - errors / truth.var() if truth.var() else (errors == 0) * 1.0)


def scores_by_k(model: NeighbourModel, found: Neighbours, truth: Array, name: str) -> Array:
    """A `PLAIN` score for every k from 1 to the lists' length. Classes are given as codes."""
    longest = model.with_k(found[1].shape[1])
    return plain_scores(longest.outcomes_by_k(longest.ballot(found)), truth, name)


def _ours(estimator: BaseEstimator) -> BaseEstimator:
    """A clone, with scikit-learn's estimator replaced by its namesake."""
    estimator = clone(estimator)
    last = last_step(estimator)
    if isinstance(last, KNeighborsClassifier | KNeighborsRegressor):
        return estimator
    if type(last) in (neighbors.KNeighborsClassifier, neighbors.KNeighborsRegressor):
        return with_last_step(estimator, our_namesake(last))
    raise TypeError(
        "k_curve takes a KNeighborsClassifier, a KNeighborsRegressor or a Pipeline that ends in "
        f"one, not {type(last).__name__}. A fitted Auto estimator has its own, as curve_."
    )


@dataclass(frozen=True)
class _Remembered:
    """Answers one set of queries from lists that were found before, and searches for others."""

    model: NeighbourModel
    queries: RowsLike
    found: Neighbours

    def search(self, queries: RowsLike, k: int) -> Neighbours:
        if queries is self.queries or _are_equal(queries, self.queries):
            return self.found[0][:, :k], self.found[1][:, :k]
        return self.model.search(queries, k)


def _are_equal(a: RowsLike, b: RowsLike) -> bool:
    if is_sparse(a) or is_sparse(b):
        return is_sparse(a) and is_sparse(b) and a.shape == b.shape and not (a != b).nnz
    return bool(np.array_equal(a, b, equal_nan=a.dtype.kind == b.dtype.kind == "f"))


class _Job:
    """One call of `k_curve`: its estimator, rows and scorer."""

    def __init__(
        self, estimator: BaseEstimator, X: RowsLike, y: RowsLike, scoring: Scoring
    ) -> None:
        if isinstance(scoring, list | tuple | set | dict):
            raise ValueError("k_curve takes one scorer. Call it once for each.")
        self.estimator, self.X, self.y = estimator, X, y
        self.classifies = is_classifier(estimator)
        self.scoring = scoring or PLAIN[self.classifies][0]
        self.scorer = check_scoring(estimator, self.scoring)

    def choose_ks(self, ks: Iterable[int], rows: int) -> None:
        self.ks = np.array([check_k(k, rows) for k in (USUAL_KS[:rows] if ks is USUAL_KS else ks)])
        if not len(self.ks):
            raise ValueError("ks is empty: give at least one k.")
        last_step(self.estimator).n_neighbors = int(self.ks.max())

    def fit(self, X: RowsLike, y: RowsLike) -> BaseEstimator:
        return clone(self.estimator).fit(X, y)

    def part(self, rows: Array, train: Array) -> tuple[RowsLike, RowsLike]:
        X = _safe_indexing(self.X, rows)
        is_pairwise = get_tags(self.estimator).input_tags.pairwise
        return _safe_indexing(X, train, axis=1) if is_pairwise else X, _safe_indexing(self.y, rows)

    def split_scores(self, train: Array, test: Array) -> Array:
        return self.scores(self.fit(*self.part(train, train)), *self.part(test, train))

    def train_scores(self, trains: list[Array]) -> Array:
        return np.asarray(np.mean([self.split_scores(train, train) for train in trains], axis=0))

    def left_out_scores(self) -> Array:
        fitted = self.fit(self.X, self.y)
        knn = last_step(fitted)
        learns = facts(knn.metric).learns(knn.metric_params)
        if fitted is knn and not learns and getattr(knn, "class_weight", None) != "balanced":
            return self.scores(fitted, self.X, self.y, knn.model_.search(None))
        # What is learned must not see the row left out, so a vote's weight can differ from one fit
        # to the next. Each vote therefore becomes a row of its own, after the real ones.
        distances, rows, weights = [], [], []
        for train, test in LeaveOneOut().split(self.y):
            own = self.fit(*self.part(train, train))
            model = last_step(own).model_
            near, places = model.search(
                last_step(own).queries(prepared(own, self.part(test, train)[0]))
            )
            distances.append(near[0])
            rows.append(train[places[0]])
            weights.append([_row_weights(target.take(places[0])) for target in model.targets])
        count, targets = len(rows), []
        for target, by_vote in zip(knn.model_.targets, np.hstack(weights), strict=True):
            values = np.append(target.values, target.values[np.ravel(rows)])
            targets.append(Target(values, target.classes, np.append(_row_weights(target), by_vote)))
        fitted = with_last_step(fitted, knn.voting_as(replace(knn.model_, targets=targets)))
        found = np.array(distances), count + np.arange(np.size(rows)).reshape(count, -1)
        return self.scores(fitted, self.X, self.y, found)

    def scores(
        self, fitted: BaseEstimator, X: RowsLike, y: RowsLike, found: Neighbours | None = None
    ) -> Array:
        """The score for each k, from these lists or else from one search."""
        knn, rows, truth = last_step(fitted), prepared(fitted, X), np.asarray(y)
        model, queries = knn.model_, knn.queries(rows)
        found = found or model.search(queries)
        if len(truth) != len(found[1]):
            raise ValueError(f"There are {len(found[1])} rows to score, but {len(truth)} targets.")
        is_plain = truth.ndim == 1 and not callable(knn.weights)
        if is_plain and isinstance(self.scoring, str) and self.scoring in PLAIN[self.classifies]:
            if self.classifies:
                codes = {label: code for code, label in enumerate(knn.classes_.tolist())}
                truth = np.array([codes.get(label, -1) for label in truth.tolist()])
            return np.asarray(scores_by_k(model, found, truth, self.scoring)[self.ks - 1])
        remembering = replace(model, voters=_Remembered(model, queries, found))
        twins = (knn.voting_as(remembering.with_k(k)) for k in self.ks.tolist())
        if isinstance(self.scoring, str):  # these only predict, so the rows need preparing once
            return np.array([self.scorer(twin, rows, y) for twin in twins])
        return np.array([self.scorer(with_last_step(fitted, twin), X, y) for twin in twins])


def _row_weights(target: Target) -> Array:
    return np.ones(len(target)) if target.weights is None else target.weights
