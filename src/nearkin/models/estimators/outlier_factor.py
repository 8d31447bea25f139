"""The local outlier factor: how much sparser a row's surroundings are than its neighbours'.

With r(o) the distance from o to its k-th neighbour, a row's spread is the mean of
max(distance to o, r(o)) over its k neighbours o. Its factor is the mean of own spread / o's spread.
"""

import warnings
from typing import Any, Self

import numpy as np
from sklearn import neighbors
from sklearn.utils.metaestimators import available_if

from nearkin.base.arrays import Array, Floats, Numbers
from nearkin.base.checks import is_sparse
from nearkin.base.results import BATCH_CELLS, Neighbours
from nearkin.base.threads import pieces
from nearkin.index import Index
from nearkin.metrics.facts import facts
from nearkin.metrics.table import MetricLike
from nearkin.models.estimators.base import RECALL, constraints
from nearkin.models.estimators.by_count import ByCount
from nearkin.models.inputs import RowsLike

LEAST_SPREAD = 1e-10  # added to every spread, as in scikit-learn
AUTO_OFFSET = -1.5
CACHED_CELLS = 2**16  # rows × k at a time, so that the steps of a score stay in cache


def _is_for_new_rows(model: LocalOutlierFactor) -> bool:
    if not model.novelty:
        raise AttributeError(
            "score_samples is not available when novelty=False. The training rows' scores are in "
            "negative_outlier_factor_. To score new rows, use novelty=True."
        )
    return True


class LocalOutlierFactor(ByCount, neighbors.LocalOutlierFactor):  # type: ignore[misc]
    """Find rows that lie in sparser surroundings than their neighbours do.

    Parameters
    ----------
    n_neighbors : int, default 20
    contamination : "auto" or float
        The share of the training rows to call outliers. With "auto", those whose factor is above
        1.5.
    novelty : bool, default False
        If true, score new rows with `predict`, `decision_function` and `score_samples`. If false,
        label the training rows with `fit_predict`.
    metric, p, metric_params, n_jobs, algorithm, leaf_size
        As in `NearestNeighbors`.
    recall : float, optional
        Find about this share of the true neighbours, sooner. The default is all of them.

    Attributes
    ----------
    negative_outlier_factor_ : array of shape (n_rows,)
        About −1 for an ordinary row, and lower for an outlier.
    offset_ : float
        Rows that score below it are outliers.

    Examples
    --------
    >>> from nearkin import LocalOutlierFactor
    >>> LocalOutlierFactor(2).fit_predict([[0], [0], [0], [1], [2], [50]])
    array([ 1,  1,  1,  1,  1, -1])
    """

    _parameter_constraints = constraints(neighbors.LocalOutlierFactor, recall=RECALL)

    def __init__(
        self,
        n_neighbors: int = 20,
        *,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: MetricLike = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        contamination: str | float = "auto",
        novelty: bool = False,
        n_jobs: int | None = None,
        recall: float | None = None,
    ) -> None:
        super().__init__(n_neighbors, algorithm=algorithm, leaf_size=leaf_size, n_jobs=n_jobs)
        self.metric, self.p, self.metric_params = metric, p, metric_params
        self.contamination, self.novelty, self.recall = contamination, novelty, recall

    def fit(self, X: RowsLike, y: object = None) -> Self:
        """Score the rows of X. `y` is ignored."""
        if facts(self.metric).is_signed:
            raise ValueError(f"metric={self.metric!r} can be negative, so it gives no density.")
        index = self._index = self._fit_rows(X)
        if self.n_neighbors > len(index):
            warnings.warn(
                f"n_neighbors ({self.n_neighbors}) is greater than the number of rows "
                f"({len(index)}). n_neighbors will be set to (n_samples - 1).",
                stacklevel=2,
            )
        self.n_neighbors_ = max(1, min(self.n_neighbors, len(index) - 1))
        try:
            found = self._found(None)
            self._radii = _radii(index, found)
        except BaseException:
            del self._index  # the scores of an earlier fit must not go with these rows
            raise
        self._densities = 1 / self._spreads(found)
        scores = self._scores(1 / self._densities, found[1], index.dtype)
        self.negative_outlier_factor_ = scores
        share = self.contamination
        self.offset_ = AUTO_OFFSET if isinstance(share, str) else np.percentile(scores, 100 * share)
        return self

    @available_if(_is_for_new_rows)  # type: ignore[untyped-decorator]
    def score_samples(self, X: RowsLike) -> Array:
        """Minus the outlier factor of each new row. Only with `novelty=True`."""
        if X is None:
            raise ValueError("Pass new rows. The training rows have negative_outlier_factor_.")
        found = self._found(X)
        types = getattr(X, "dtypes", [getattr(X, "dtype", None)])
        is_narrow = all(str(own).lower() == "float32" for own in types)
        return self._scores(self._spreads(found), found[1], np.float32 if is_narrow else np.float64)

    def _found(self, X: RowsLike) -> Neighbours:
        self._check_is_fitted()
        distances, ids = self.kneighbors(X, self.n_neighbors_)
        for row in np.flatnonzero(np.isnan(distances[:, -1]))[:1]:
            raise ValueError(
                f"Row {row} has a distance to fewer than {self.n_neighbors_} rows, so it has no "
                "density. Fill in its missing values."
            )
        return distances, ids

    def _spreads(self, found: Neighbours) -> Floats:
        distances, ids = found
        spreads = np.empty(len(ids))
        for part in pieces(len(ids), CACHED_CELLS // ids.shape[1]):
            spreads[part] = np.maximum(distances[part], self._radii.take(ids[part])).mean(axis=1)
        return spreads + LEAST_SPREAD

    def _scores(self, spreads: Floats, ids: Numbers, dtype: object) -> Array:
        scores = np.empty(len(ids), np.float32 if dtype == np.float32 else np.float64)
        for part in pieces(len(ids), CACHED_CELLS // ids.shape[1]):
            scores[part] = -spreads[part] * self._densities.take(ids[part]).mean(axis=1)
        return scores

    def to_state(self) -> dict[str, Any]:
        return {
            **super().to_state(),
            "k": self.n_neighbors_,
            "radii": self._radii,
            "densities": self._densities,
            "scores": self.negative_outlier_factor_,
            "offset": float(self.offset_),
        }

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        self.n_neighbors_, self.offset_ = state["k"], state["offset"]
        self._radii, self._densities = state["radii"], state["densities"]
        self.negative_outlier_factor_ = state["scores"]
        if any(state[key].shape != (len(self._index),) for key in ("radii", "densities", "scores")):
            raise ValueError("the scores do not match the rows")


def _radii(index: Index, found: Neighbours) -> Floats:
    """Each row's distance to its k-th neighbour, or where that is 0, to the k-th that differs.

    A radius of 0 would make a heap of copies infinitely dense, and every row near it an outlier.
    """
    distances, ids = found
    radii, k = distances[:, -1].copy(), ids.shape[1]
    heaped = np.flatnonzero(radii == 0)
    if len(heaped):
        # Ties come in row order, so all the copies of a row lead to the first of them.
        firsts, heaps = np.unique(np.minimum(heaped, ids[heaped, 0]), return_inverse=True)
        radii[heaped] = _beyond_copies(index, index.rows()[firsts], k)[heaps]
        if radii.any():  # a sparse matrix of distances may list nothing but a row's copies
            radii[radii == 0] = np.median(radii[radii > 0])
    return radii


def _beyond_copies(index: Index, rows: RowsLike, k: int) -> Floats:
    """Each row's distance to the k-th nearest of those that differ from it.

    If only m < k differ, they are too few to be a cluster of their own. The result is then m / k of
    the distance to the nearest, which leaves them outliers.
    """
    is_listed = is_sparse(rows) and facts(index.metric).is_precomputed
    most = int(np.diff(rows.indptr).min()) if is_listed else len(index)
    radii, waiting, depth = np.zeros(rows.shape[0]), np.arange(rows.shape[0]), k
    while len(waiting):
        depth, unsettled = min(4 * depth, most), []
        for part in pieces(len(waiting), BATCH_CELLS // depth):
            own = waiting[part]
            distances = index.search(rows[own], depth)[0]
            copies, others = (distances == 0).sum(axis=1), (distances > 0).sum(axis=1)
            places = np.minimum(copies + np.where(others >= k, k - 1, 0), depth - 1)
            reached = np.nan_to_num(distances[np.arange(len(own)), places])
            radii[own] = reached * np.minimum(others / k, 1)
            unsettled.append(own[(copies + k > depth) & (depth < most)])
        waiting = np.concatenate(unsettled)
    return radii
