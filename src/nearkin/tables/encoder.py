"""`TableEncoder`: a raw table in, coordinates for a neighbour search out."""

import os
from collections import Counter
from collections.abc import Collection, Mapping
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from nearkin.storage import Saveable
from nearkin.tables.column_encoders import ColumnEncoder
from nearkin.tables.coordinates import coordinates
from nearkin.tables.frames import ColumnLike, Table, TableLike, as_table
from nearkin.tables.inference import (
    GivenKinds,
    TypedTable,
    by_meaning,
    by_name,
    checked_weights,
    fit_encoders,
    infer,
    read_new,
    weighted_kinds,
)
from nearkin.tables.reader import ColumnReader, kinds_in_use, reasons_left_out
from nearkin.tables.wording import no_usable_column

MOST_COLUMNS = 20_000


class TableEstimator(BaseEstimator, Saveable):  # type: ignore[misc]
    """What estimators of raw tables share: deciding how columns are read, and reading them."""

    column_kinds: GivenKinds | None
    column_weights: Mapping[Any, float] | None
    embed: str | None = None

    def _choose_readers(self, table: Table, unused: Collection[str] = ()) -> TypedTable:
        """Decide how each column is read. The table's `values` are what `_read` would give.

        `unused` columns are left out, unless `column_kinds` names them.
        """
        shape = len(table), len(table.columns)
        if 0 in shape:
            what = "sample" if shape[1] else "feature"
            raise ValueError(f"X has 0 {what}(s) (shape={shape}) while a minimum of 1 is required.")
        if shape[1] > MOST_COLUMNS:
            raise ValueError(
                f"X has {shape[1]:,} columns; the limit is {MOST_COLUMNS:,}. Give rows that are "
                "already numbers to KNeighborsClassifier or KNeighborsRegressor."
            )
        weights = checked_weights(self.column_weights, table)
        kinds = dict.fromkeys(unused, "ignore") | by_name(self.column_kinds, table)
        typed = by_meaning(infer(table, weighted_kinds(kinds, weights, table)), self.embed)
        readers = typed.readers
        if all(reader.kind == "ignore" for reader in readers):
            reasons = {reader.name: reader.note for reader in readers}
            raise ValueError(
                f"{no_usable_column(reasons, f'n_samples={len(table)}')} Add one that varies, or "
                "give a column's kind to use it anyway."
            )
        self._set_readers(readers, table.is_named, weights)
        return typed

    def _set_readers(
        self, readers: list[ColumnReader], is_named: bool, weights: dict[str, float]
    ) -> None:
        self._readers, self._given_weights, self.n_features_in_ = readers, weights, len(readers)
        self.__dict__.pop("feature_names_in_", None)
        if is_named:
            self.feature_names_in_ = np.array([reader.name for reader in readers], object)

    @property
    def readers_(self) -> list[ColumnReader]:
        """How each column is read."""
        return self._readers

    @property
    def kinds_(self) -> dict[str, str]:
        """Each column's kind, such as "number" or "ignore". A place has two columns."""
        used = kinds_in_use(self._readers)
        return {reader.name: used.get(reader.name, "ignore") for reader in self._readers}

    @property
    def left_out_(self) -> dict[str, str]:
        """The columns that are not used, each with the reason."""
        return reasons_left_out(self._readers)

    def _read(self, X: TableLike) -> Table:
        is_named = hasattr(self, "feature_names_in_")
        if nw.dependencies.is_into_series(X) and not self._is_one_column(X):  # one row of a frame
            row = nw.maybe_get_index(nw.from_native(X, series_only=True))
            cells = list(X)
            X = [cells] if row is None or not is_named else [dict(zip(row, cells, strict=True))]
        return read_new(self._readers, is_named, X, type(self).__name__)

    def _is_one_column(self, series: ColumnLike) -> bool:
        """Whether a series is the only column in use. Otherwise it has to be a row."""
        used = list(kinds_in_use(self._readers))
        index = nw.maybe_get_index(nw.from_native(series, series_only=True))
        return len(used) == 1 and (index is None or used[0] not in index)

    def _fit_encoders(self, read: Table) -> list[ColumnEncoder]:
        return fit_encoders(self._readers, read)

    def to_state(self) -> dict[str, Any]:
        check_is_fitted(self)
        embed = self.embed and os.fspath(self.embed)
        return {
            "parameters": self.get_params(deep=False) | {"embed": embed},
            "readers": list(map(vars, self._readers)),
            "is_named": hasattr(self, "feature_names_in_"),
            "given_weights": self._given_weights,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        self = cls(**state["parameters"])
        readers = [ColumnReader(**reader) for reader in state["readers"]]
        self._set_readers(readers, state["is_named"], state["given_weights"])
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags


class TableEncoder(TransformerMixin, TableEstimator):  # type: ignore[misc]
    """Turns numbers, categories, dates, lists, text and gaps into standardised coordinates.

    Ids and constant columns are left out; `left_out_` says which. It learns nothing from a target.

    Parameters
    ----------
    column_kinds : dict, optional
        "number", "category", "date", "list", "text", "name", "vector" or "ignore", by column name;
        or "place", by a pair of names: `{("lat", "lon"): "place"}`.
    column_weights : dict, optional
        Multiplies a column's differences. The default is 1.
    embed : str, optional
        A sentence model, by its folder or its name on the Hugging Face Hub. Columns of text, or
        else those of names, are then compared by meaning. It needs the extra `nearkin[embed]`.

    Examples
    --------
    >>> TableEncoder().fit_transform({"size": [1, 3], "colour": ["red", "blue"]}).round(2).tolist()
    [[-1.0, 0.71], [1.0, -0.71]]
    """

    def __init__(
        self,
        column_kinds: GivenKinds | None = None,
        column_weights: Mapping[Any, float] | None = None,
        embed: str | None = None,
    ) -> None:
        self.column_kinds, self.column_weights, self.embed = column_kinds, column_weights, embed

    def fit(self, X: TableLike, y: object = None) -> Self:
        """Learn each column's kind, scale and vocabulary."""
        self._fit(X)
        return self

    def _fit(self, X: TableLike) -> TypedTable:
        self.__dict__.pop("_encoders", None)
        typed = self._choose_readers(as_table(X))
        self._encoders = self._fit_encoders(typed.values)
        return typed

    def transform(self, X: TableLike) -> NDArray[np.float64]:
        """The coordinates of each row."""
        check_is_fitted(self)
        return self._coordinates(X)

    def _coordinates(self, X: TableLike) -> NDArray[np.float64]:
        weights = [self._given_weights.get(each.column, 1) for each in self._encoders]
        return coordinates(self._encoders, weights, self._read(X), np.float64)

    def fit_transform(self, X: TableLike, y: object = None) -> NDArray[np.float64]:
        """`fit`, then `transform`."""
        return self._coordinates(self._fit(X))

    @property
    def columns_(self) -> list[str]:
        """The column that each coordinate comes from."""
        return [encoder.column for encoder in self._encoders for _ in range(encoder.width)]

    def get_feature_names_out(self, input_features: object = None) -> NDArray[np.object_]:
        """A name for each coordinate: its column's, numbered where that has several."""
        check_is_fitted(self)
        names = [
            f"{name}[{at}]" if count > 1 else name
            for name, count in Counter(self.columns_).items()
            for at in range(count)
        ]
        return np.array(names, object)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_encoders")

    def to_state(self) -> dict[str, Any]:
        return super().to_state() | {
            "aspects": [encoder.state() for encoder in self._encoders],
            "output": getattr(self, "_sklearn_output_config", {}).get("transform"),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        self = super().from_state(state)
        self._encoders = list(map(ColumnEncoder.from_state, state["aspects"]))
        self.set_output(transform=state["output"])
        return self
