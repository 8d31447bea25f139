"""`TableEncoder`: a raw table in, coordinates for a neighbour search out."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from nearkin.storage import Saveable
from nearkin.tables.column_encoders import (
    ColumnEncoder,
    fit_category,
    fit_date,
    fit_number,
    fit_words,
)
from nearkin.tables.coordinates import coordinates
from nearkin.tables.frames import Table, as_table
from nearkin.tables.kinds import ColumnReader, by_name, choose_readers, read_columns

MOST_COLUMNS = 20_000


class TableEstimator(BaseEstimator, Saveable):  # type: ignore[misc]
    """What estimators of raw tables share: deciding how columns are read, and reading them."""

    column_kinds: Mapping[Any, str] | None
    column_weights: Mapping[Any, float] | None

    def _choose_readers(self, table: Table) -> None:
        shape = len(table), len(table.columns)
        if 0 in shape:
            what = "sample" if shape[1] else "feature"
            raise ValueError(f"X has 0 {what}(s) (shape={shape}) while a minimum of 1 is required.")
        if shape[1] > MOST_COLUMNS:
            raise ValueError(
                f"X has {shape[1]:,} columns; the limit is {MOST_COLUMNS:,}. Give rows that are "
                "already numbers to KNeighborsClassifier or KNeighborsRegressor."
            )
        weights = by_name(self.column_weights, table)
        for name, weight in weights.items():
            if not (isinstance(weight, int | float | np.number) and 0 <= weight <= 1e6):
                raise ValueError(f"The weight of {name!r} must be from 0 to 1e6, not {weight!r}.")
        unwanted = {name: "ignore" for name, weight in weights.items() if not weight}
        readers = choose_readers(table, by_name(self.column_kinds, table) | unwanted)
        if all(reader.kind == "ignore" for reader in readers):
            reasons = "; ".join(f"{reader.name!r}: {reader.note}" for reader in readers[:10])
            raise ValueError(
                f"No column can be used to compare rows ({reasons}; n_samples={len(table)}). Add "
                "one that varies, or give a column's kind to use it anyway."
            )
        self._set_readers(readers, table.is_named, weights)

    def _set_readers(
        self, readers: list[ColumnReader], is_named: bool, weights: dict[str, Any]
    ) -> None:
        self._readers, self._given_weights, self.n_features_in_ = readers, weights, len(readers)
        self.__dict__.pop("feature_names_in_", None)
        if is_named:
            self.feature_names_in_ = np.array([reader.name for reader in readers], object)

    @property
    def kinds_(self) -> dict[str, str]:
        """Each column's kind: "number", "category", "date", "list", "text" or "ignore"."""
        return {reader.name: reader.kind for reader in self._readers}

    @property
    def left_out_(self) -> dict[str, str]:
        """The columns that are not used, each with the reason."""
        return {reader.name: reader.note for reader in self._readers if reader.kind == "ignore"}

    def _read(self, X: Any) -> Table:
        return read_columns(
            self._readers, hasattr(self, "feature_names_in_"), as_table(X), type(self).__name__
        )

    def _fit_aspects(self, read: Table) -> list[ColumnEncoder]:
        kinds, fits = (
            self.kinds_,
            {"number": fit_number, "date": fit_date, "category": fit_category},
        )
        return [
            aspect
            for name, column in read.columns.items()
            for aspect in fits.get(kinds[name], fit_words)(column, len(read.columns))
        ]

    def to_state(self) -> dict[str, Any]:
        check_is_fitted(self)
        return {
            "parameters": self.get_params(deep=False),
            "readers": list(map(asdict, self._readers)),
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
        "number", "category", "date", "list", "text" or "ignore", by column name.
    column_weights : dict, optional
        Multiplies a column's differences. The default is 1.
    """

    def __init__(
        self,
        column_kinds: Mapping[Any, str] | None = None,
        column_weights: Mapping[Any, float] | None = None,
    ) -> None:
        self.column_kinds, self.column_weights = column_kinds, column_weights

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn each column's kind, scale and vocabulary."""
        self.__dict__.pop("_aspects", None)
        table = as_table(X)
        self._choose_readers(table)
        self._aspects = self._fit_aspects(self._read(table))
        return self

    def transform(self, X: Any) -> NDArray[np.float64]:
        """The coordinates of each row."""
        check_is_fitted(self)
        return self._coordinates(X)

    def _coordinates(self, X: Any) -> NDArray[np.float64]:
        weights = [self._given_weights.get(each.column, 1) for each in self._aspects]
        return coordinates(self._aspects, weights, self._read(X), np.float64)

    def fit_transform(self, X: Any, y: Any = None) -> NDArray[np.float64]:
        """`fit`, then `transform`."""
        table = as_table(X)
        return self.fit(table)._coordinates(table)

    @property
    def columns_(self) -> list[str]:
        """The column that each coordinate comes from."""
        return [aspect.column for aspect in self._aspects for _ in range(aspect.width)]

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[Any]:
        """A name for each coordinate: its column's, numbered where that has several."""
        check_is_fitted(self)
        names = [
            f"{name}[{at}]" if count > 1 else name
            for name, count in Counter(self.columns_).items()
            for at in range(count)
        ]
        return np.array(names, object)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_aspects")

    def to_state(self) -> dict[str, Any]:
        return super().to_state() | {
            "aspects": [aspect.state() for aspect in self._aspects],
            "output": getattr(self, "_sklearn_output_config", {}).get("transform"),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        self = super().from_state(state)
        self._aspects = list(map(ColumnEncoder.from_state, state["aspects"]))
        self.set_output(transform=state["output"])
        return self
