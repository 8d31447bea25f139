"""A table's rows as the checks measure them: in a model's own space, or else standardised."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.base.checks import is_sparse
from nearkin.index import Index
from nearkin.models.fitted import Fitted
from nearkin.tables import TableEncoder


class Space:
    def __init__(self, X: Any, model: Any) -> None:
        self._fitted = None if model is None else Fitted(model)
        self.metric = self._fitted.metric if self._fitted else "euclidean"
        if self.metric in ("precomputed", "inner_product", "dot"):
            raise ValueError(f"The checks need rows and true distances, not {self.metric!r}.")
        self.place = self._fitted.coordinates if self._fitted else TableEncoder().fit(X).transform
        points: Any = self.place(X)
        self.points = points.tocsr() if is_sparse(points) else points
        self.count, self.width = self.points.shape

    def index(self, rows: Any = slice(None)) -> Index:
        points = self.points[rows]
        return self._fitted.index(points) if self._fitted else Index(points)

    def distinct(self) -> NDArray[np.intp]:
        """The first of each set of equal rows."""
        # Rows are told apart by one random projection, which is far cheaper than sorting them.
        weights = np.random.default_rng(0).normal(size=self.width)
        if is_sparse(self.points):
            keys = self.points @ weights
        else:  # not by BLAS, which can round equal rows differently
            keys = np.einsum("ij,j->i", self.points - np.nan_to_num(self.points[0] * 1.0), weights)
        return np.sort(np.unique(keys, return_index=True, equal_nan=False)[1])
