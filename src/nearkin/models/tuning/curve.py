"""`k_curve`: training and validation scores for every k, from one search per split."""

import copy
import functools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from sklearn import neighbors
from sklearn.base import clone, is_classifier
from sklearn.metrics import check_scoring
from sklearn.model_selection import LeaveOneOut, check_cv
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing, get_tags, indexable

from nearkin.base.arrays import Array
from nearkin.base.checks import check_k, is_sparse
from nearkin.base.results import Neighbours, as_ragged
from nearkin.models.estimators import KNeighborsClassifier, KNeighborsRegressor

USUAL_KS = range(1, 51)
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
    """Mean scores, one for each k. Greater is better."""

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
    estimator: Any,
    X: Any,
    y: Any,
    ks: Iterable[int] = USUAL_KS,
    cv: Any = 5,
    scoring: Any = None,
    *,
    groups: Any = None,
    validation: tuple[Any, Any] | None = None,
) -> KCurve:
    """The scores that `GridSearchCV` gives over `n_neighbors`, from one search per split.

    Parameters
    ----------
    estimator : KNeighborsClassifier, KNeighborsRegressor, or a Pipeline that ends in one
        It is cloned and fitted afresh in each split.
    ks : iterable of int
        By default 1 to 50, as far as there are rows.
    cv : int, splitter, list of splits or None
        None is leave-one-out, scored over all its predictions together.
    scoring : str or scorer, optional
        The default is accuracy or R².
    groups : array-like, optional
        For the splitter.
    validation : (X, y), optional
        Rows to score on, in place of `cv`.
    """
    X, y, groups = indexable(*copy.deepcopy((X, y)), groups)  # `train` may be read much later
    job = _Job(_ours(estimator), X, y, scoring)
    count = X.shape[0] if hasattr(X, "shape") else len(X)
    if validation is None and cv is not None:
        splits = list(check_cv(cv, y, classifier=job.classifies).split(X, y, groups))
        if not splits:
            raise ValueError("cv gave no splits.")
        job.choose_ks(ks, min(len(np.arange(count)[train]) for train, _ in splits))
        scores = np.mean([job.split_scores(train, test) for train, test in splits], axis=0)
        return KCurve(job.ks, functools.partial(job.train_scores, [t for t, _ in splits]), scores)
    job.choose_ks(ks, count - (validation is None))
    scores = job.left_out_scores() if validation is None else job.scores(job.fit(X, y), *validation)
    return KCurve(job.ks, functools.partial(job.train_scores, [np.arange(count)]), scores)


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


def _ours(estimator: Any) -> Any:
    """A clone, with scikit-learn's estimator replaced by its namesake."""
    if isinstance(estimator, Pipeline):
        *before, (name, last) = clone(estimator).steps
        return Pipeline([*before, (name, _ours(last))])
    for kind in KNeighborsClassifier, KNeighborsRegressor:
        if isinstance(estimator, kind):
            return clone(estimator)
        if type(estimator) is getattr(neighbors, kind.__name__):
            return kind(**estimator.get_params())
    raise TypeError(
        "k_curve takes a KNeighborsClassifier, a KNeighborsRegressor or a Pipeline that ends in "
        f"one, not {type(estimator).__name__}. A fitted Auto estimator has its own, as curve_."
    )


def steps(model: Any) -> list[Any]:
    """The estimators that a row goes through, in order."""
    if not isinstance(model, Pipeline):
        return [model]
    inner = (step for _, step in model.steps if step not in (None, "passthrough"))
    return [each for step in inner for each in steps(step)]


def prepared(model: Any, X: Any) -> Any:
    """The rows as the last step gets them."""
    for step in steps(model)[:-1]:
        X = step.transform(X)
    return X


def _last(model: Any) -> Any:
    return steps(model)[-1]


def _with_last(model: Any, last: Any) -> Any:
    if not isinstance(model, Pipeline):
        return last
    return Pipeline([*model.steps[:-1], (model.steps[-1][0], _with_last(model[-1], last))])


def _lists(knn: Any, queries: Any) -> Neighbours:
    (_, distances, rows), k = knn._voters(queries)
    return distances.reshape(-1, k), rows.reshape(-1, k)


def _answering(knn: Any, queries: Any, found: Neighbours, k: int) -> Any:
    """A copy of `knn` with this k, which takes these queries' neighbours from `found`."""
    twin = copy.copy(knn)

    def voters(X: Any) -> Any:
        if X is queries or _are_equal(X, queries):
            return as_ragged((found[0][:, :k], found[1][:, :k])), k
        return type(knn)._voters(twin, X)

    twin.n_neighbors, twin._voters = k, voters
    return twin


def _are_equal(a: Any, b: Any) -> bool:
    if is_sparse(a) or is_sparse(b):
        return is_sparse(a) and is_sparse(b) and a.shape == b.shape and not (a != b).nnz
    return bool(np.array_equal(a, b))


class _Job:
    def __init__(self, estimator: Any, X: Any, y: Any, scoring: Any) -> None:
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
        _last(self.estimator).n_neighbors = int(self.ks.max())

    def fit(self, X: Any, y: Any) -> Any:
        return clone(self.estimator).fit(X, y)

    def part(self, rows: Any, train: Any) -> tuple[Any, Any]:
        X = _safe_indexing(self.X, rows)
        is_pairwise = get_tags(self.estimator).input_tags.pairwise
        return _safe_indexing(X, train, axis=1) if is_pairwise else X, _safe_indexing(self.y, rows)

    def split_scores(self, train: Any, test: Any) -> Array:
        return self.scores(self.fit(*self.part(train, train)), *self.part(test, train))

    def train_scores(self, trains: list[Any]) -> Array:
        return np.asarray(np.mean([self.split_scores(train, train) for train in trains], axis=0))

    def left_out_scores(self) -> Array:
        model = self.fit(self.X, self.y)
        knn, given = _last(model), _last(model).metric_params or {}
        learns = knn.metric in ("seuclidean", "mahalanobis") and not {"V", "VI"} & set(given)
        if model is knn and not learns and getattr(knn, "class_weight", None) != "balanced":
            return self.scores(model, self.X, self.y, _lists(knn, None))
        # What is learned must not see the row left out. Each vote becomes a row of its own, since
        # its weight can differ from one fit to the next.
        distances, rows, weights = [], [], []
        for train, test in LeaveOneOut().split(self.y):
            own = self.fit(*self.part(train, train))
            near, places = _lists(_last(own), prepared(own, self.part(test, train)[0]))
            distances.append(near[0])
            rows.append(train[places[0]])
            by_output = _last(own)._row_weights
            weights.append(
                [near[0] * 0 + 1 if each is None else each[places[0]] for each in by_output]
            )
        knn._y, knn._row_weights = knn._y[np.ravel(rows)], list(np.hstack(weights))
        found = np.array(distances), np.arange(np.size(rows)).reshape(len(rows), -1)
        return self.scores(model, self.X, self.y, found)

    def scores(self, model: Any, X: Any, y: Any, found: Neighbours | None = None) -> Array:
        knn, queries = _last(model), prepared(model, X)
        found, truth = found or _lists(knn, queries), np.asarray(y)
        if len(truth) != len(found[1]):
            raise ValueError(f"There are {len(found[1])} rows to score, but {len(truth)} targets.")
        if self.scoring in PLAIN[self.classifies] and truth.ndim == 1 and not callable(knn.weights):
            (ballot,) = _answering(knn, queries, found, knn.n_neighbors)._ballots(queries)
            if not self.classifies:
                return plain_scores(ballot.means_by_k(knn._y)[self.ks - 1], truth, self.scoring)
            winners = ballot.winners_by_k(knn._y, len(knn.classes_), knn.ties == "nearest")
            codes = {label: code for code, label in enumerate(knn.classes_.tolist())}
            truth = np.array([codes.get(label, -1) for label in truth.tolist()])
            return plain_scores(winners[self.ks - 1], truth, self.scoring)
        twins = (_answering(knn, queries, found, k) for k in self.ks.tolist())
        if isinstance(self.scoring, str):  # these only predict, so the rows need preparing once
            return np.array([self.scorer(twin, queries, y) for twin in twins])
        return np.array([self.scorer(_with_last(model, twin), X, y) for twin in twins])
