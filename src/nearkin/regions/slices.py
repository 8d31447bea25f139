"""A model of many columns as a model of one or two, with the others held still."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import get_tags

from nearkin.base.arrays import Array
from nearkin.base.results import Neighbours
from nearkin.models.inputs import RowsLike
from nearkin.models.pipelines import k_of, last_step, prepared
from nearkin.tables.frames import Column, as_table, make_frame


class Slice(BaseEstimator):  # type: ignore[misc]
    """It takes points with a value for each of `columns`, and asks the model about whole rows.

    Parameters
    ----------
    model : a fitted estimator or Pipeline
    columns : list of str
        Those that vary. An array's are called x0, x1, and so on.
    held : dict
        For every column of the model, in its order, a column of one cell.
    like : a table in the form that the model was fitted with
    """

    def __init__(
        self,
        model: BaseEstimator,
        columns: Sequence[str],
        held: Mapping[str, Column],
        like: RowsLike,
    ) -> None:
        self.model, self.columns, self.held, self.like = model, columns, held, like
        self.n_features_in_, self.n_neighbors = len(columns), k_of(model)
        self._is_named = as_table(like).is_named

    @property
    def classes_(self) -> Array:
        return np.asarray(self.model.classes_)

    def fit(self, X: RowsLike, y: RowsLike) -> Self:
        """scikit-learn asks that an estimator has this method."""
        raise TypeError("A slice cannot be fitted. Fit its model.")

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_tags__(self) -> Any:
        return get_tags(self.model)

    def _rows(self, points: Array) -> RowsLike:
        cells = {name: own.cells().repeat(len(points)) for name, own in self.held.items()}
        cells |= zip(self.columns, points.T, strict=True)
        if self._is_named:
            return make_frame(cells.items(), self.like)
        return np.column_stack(list(cells.values()))

    def predict(self, points: Array) -> Array:
        return np.asarray(self.model.predict(self._rows(points)))

    def kneighbors(self, points: Array, k: int | None = None) -> Neighbours:
        distances, rows = last_step(self.model).kneighbors(
            prepared(self.model, self._rows(points)), k
        )
        return distances, rows
