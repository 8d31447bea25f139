"""Fill the gaps in a table of numbers from the nearest rows that have a value there."""

import math
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import impute
from sklearn.utils.validation import FLOAT_DTYPES, check_is_fitted, validate_data

from nearkin.base.arrays import Array, Floats, Mask, Numbers
from nearkin.base.checks import is_missing
from nearkin.base.results import BATCH_CELLS, Neighbours, as_ragged
from nearkin.base.threads import pieces
from nearkin.index import Index
from nearkin.models.estimators.patterns import PatternSearch
from nearkin.models.inputs import RowsLike
from nearkin.models.voting import cast_votes
from nearkin.storage import Saveable

# A column that is known in a smaller share of the rows is searched among those rows alone.
RARELY_KNOWN = 0.1


class KNNImputer(Saveable, impute.KNNImputer):  # type: ignore[misc]
    """Fill each gap with the mean of the nearest rows that have a value in its column.

    Parameters
    ----------
    missing_values : float, default NaN
        What stands for a gap.
    n_neighbors : int, default 5
    weights : "uniform", "distance" or a function of the distances
    metric : "nan_euclidean" or a function
        A function is called for every pair of rows, by scikit-learn's own code.
    copy : bool, default True
        If false, `transform` fills an array of floats in place.
    add_indicator : bool, default False
        Append a column of marks for each column that had gaps in `fit`.
    keep_empty_features : bool, default False
        Keep, as zeros, the columns that had no value in `fit`.

    Examples
    --------
    >>> from nearkin import KNNImputer
    >>> KNNImputer(n_neighbors=2).fit_transform([[1, 10], [2, None], [3, 30], [9, 90]])[1]
    array([ 2., 20.])
    """

    def fit(self, X: RowsLike, y: object = None) -> Self:
        """Index the rows of X. `y` is ignored."""
        super().fit(X)
        self._fit_X: Array
        self._index = None
        if not callable(self.metric):
            self._index = Index(self._with_nan(self._fit_X, self._mask_fit_X), "nan_euclidean")
            self._fit_X = self._index.rows()
        return self

    def transform(self, X: RowsLike) -> RowsLike:
        """X with its gaps filled, less the columns that had no value in `fit`."""
        check_is_fitted(self, "_index")
        if self._index is None:
            return super().transform(X)
        is_nan = is_missing(self.missing_values)
        X = validate_data(
            self,
            X,
            dtype=FLOAT_DTYPES,
            force_writeable=True,
            ensure_all_finite="allow-nan" if is_nan else True,
            copy=self.copy,
            reset=False,
        )
        gaps = np.isnan(X) if is_nan else np.equal(X, self.missing_values)
        marks = self._transform_indicator(gaps)
        queries, kept = self._with_nan(X, gaps), self._valid_mask
        # Nothing is written until every search is over, since X may be the queries.
        for rows, column, values in list(self._fills(self._index, queries, gaps & kept)):
            X[rows, column] = values
        if self.keep_empty_features:
            X[:, ~kept] = 0
        elif not kept.all():
            X = X[:, kept]
        return self._concatenate_indicator(X, marks)

    def _with_nan(self, X: Array, gaps: Mask) -> Array:
        return X if is_missing(self.missing_values) else np.where(gaps, np.nan, X)

    def _fills(
        self, index: Index, queries: Array, gaps: Mask
    ) -> Iterator[tuple[Numbers, int, Floats]]:
        """Some queries, a column, and its values for them, until every gap has had one."""
        waiting = gaps & ~np.isnan(queries[:, self._valid_mask]).all(axis=1, keepdims=True)
        unfilled = gaps.copy()
        for rows, column, found in _donors(
            index, self._mask_fit_X, queries, waiting, self.n_neighbors
        ):
            weights = self._call_weights if callable(self.weights) else self.weights
            ballot = cast_votes(as_ragged(found), weights, None, found[1].shape[1])
            values = ballot.means(self._fit_X[:, column])
            unfilled[rows, column] = np.isnan(values)
            yield rows, column, values
        # These rows share no column with any row that could fill the gap.
        for column in np.flatnonzero(unfilled.any(axis=0)).tolist():
            mean = np.nanmean(self._fit_X[:, column], dtype=np.float64)
            yield np.flatnonzero(unfilled[:, column]), column, np.array([mean])

    def _call_weights(self, distances: Array) -> ArrayLike:
        weights: ArrayLike | None = self.weights(distances)
        return np.ones(distances.shape) if weights is None else weights

    def to_state(self) -> dict[str, Any]:
        check_is_fitted(self, "_index")
        return {
            "parameters": self.get_params(deep=False),
            "rows": self._fit_X,
            "feature_names": getattr(self, "feature_names_in_", None),
            "output": getattr(self, "_sklearn_output_config", {}).get("transform"),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        self, rows = cls(**state["parameters"]), state["rows"]
        if not is_missing(self.missing_values):
            rows = np.where(np.isnan(rows), rows.dtype.type(self.missing_values), rows)
        self.fit(rows)
        if state["feature_names"] is not None:
            self.feature_names_in_ = state["feature_names"]
        if state["output"] is not None:
            self.set_output(transform=state["output"])
        return self


def _donors(
    index: Index, is_gap: Mask, queries: Array, waiting: Mask, k: int
) -> Iterator[tuple[Numbers, int, Neighbours]]:
    """For each waiting cell, the k nearest rows that have a value in its column.

    One longer search serves all the gaps of a query. A gap for which it finds too few such rows is
    then searched for among them alone. `waiting` is used up.
    """
    count, columns = len(index), np.flatnonzero(waiting.any(axis=0))
    known = {column: ~is_gap[:, column] for column in columns.tolist()}
    shares = {column: np.count_nonzero(own) / count for column, own in known.items()}
    usual = [column for column, share in shares.items() if share >= RARELY_KNOWN]
    # Where gaps fall at random, k + 3√k rows with a value are expected, so k are all but certain.
    least = min((shares[column] for column in usual), default=1.0)
    depth = min(count, math.ceil((k + 3 * math.sqrt(k)) / least))
    asked = np.flatnonzero(waiting[:, usual].any(axis=1))
    for rows, (distances, ids) in PatternSearch(index).batches(queries, asked, depth):
        for column in usual:
            own = np.flatnonzero(waiting[rows, column])
            is_donor = known[column][ids[own]]
            has_enough = is_donor.sum(axis=1) >= k
            own, is_donor = own[has_enough], is_donor[has_enough]
            if len(own):
                first = own[:, None], np.argsort(~is_donor, axis=1, kind="stable")[:, :k]
                waiting[rows[own], column] = False
                yield rows[own], column, (distances[first], ids[first])
    for column in np.flatnonzero(waiting.any(axis=0)).tolist():
        asked, donors = np.flatnonzero(waiting[:, column]), np.flatnonzero(known[column])
        depth = min(k, len(donors))
        for part in pieces(len(asked), BATCH_CELLS // max(depth, index.columns)):
            yield asked[part], column, index.search(queries[asked[part]], depth, allow=donors)
