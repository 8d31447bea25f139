"""A table's rows as the checks measure them: in a model's own space, or else standardised."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator

from nearkin.base.arrays import Array
from nearkin.base.checks import is_sparse
from nearkin.index import Index
from nearkin.metrics.facts import facts
from nearkin.models.inputs import RowsLike
from nearkin.models.pipelines import coordinates, metric_of
from nearkin.tables import TableEncoder


class Points:
    """The coordinates of a table's rows, and the metric between them."""

    def __init__(self, X: RowsLike, model: BaseEstimator | None) -> None:
        self.metric: Any
        self.metric, self._parameters = ("euclidean", {}) if model is None else metric_of(model)
        if facts(self.metric).is_precomputed or facts(self.metric).is_signed:
            raise ValueError(f"The checks need rows and true distances, not {self.metric!r}.")
        self.place = (
            TableEncoder().fit(X).transform if model is None else partial(coordinates, model)
        )
        points: RowsLike = self.place(X)
        self.points = points.tocsr() if is_sparse(points) else points
        self.count, self.width = self.points.shape

    def index(self, rows: Array | slice = slice(None)) -> Index:
        return Index(self.points[rows], self.metric, metric_params=self._parameters)

    def distinct(self) -> NDArray[np.intp]:
        """The first of each set of equal rows."""
        # Rows are told apart by one random projection, which is far cheaper than sorting them.
        weights = np.random.default_rng(0).normal(size=self.width)
        if is_sparse(self.points):
            keys = self.points @ weights
        else:  # not by BLAS, which can round equal rows differently
            keys = np.einsum("ij,j->i", self.points - np.nan_to_num(self.points[0] * 1.0), weights)
        return np.sort(np.unique(keys, return_index=True, equal_nan=False)[1])
