"""What a picture of a model shows: which columns, which rows, and what became of other columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.stats import rankdata
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils.validation import check_is_fitted

from nearkin.base.arrays import Array, Numbers
from nearkin.diagnostics.rows import coded_targets, numbers, sample_by_class
from nearkin.models.inputs import RowsLike
from nearkin.models.numerals import Numerals
from nearkin.models.pipelines import steps
from nearkin.models.tuning.explanation import cell_text
from nearkin.plot import style
from nearkin.regions.slices import Slice
from nearkin.tables.frames import Column, Table, as_column, as_table, no_such, plain_objects
from nearkin.tables.inference import by_name

Bounds = Sequence[float] | None
Columns = Sequence[str | int] | None
Held = Mapping[Any, object] | None
MARGIN = 0.06  # around the rows, as a share of their range
DRAWN_ROWS = 5000  # more would hide the regions
STATED_COLUMNS = 4


@dataclass(frozen=True)
class Scene:
    model: BaseEstimator  # of the columns on the axes
    names: list[str]
    points: Array  # NaN where a cell is empty. With one column, the second is the target
    target: str
    labels: list[Any]
    codes: Array
    bounds: tuple[float, ...]
    others: str  # what became of the columns that are not drawn

    @classmethod
    def of(
        cls,
        model: BaseEstimator,
        X: RowsLike,
        y: RowsLike,
        bounds: Bounds = None,
        columns: Columns = None,
        at: Held = None,
        query: Array | None = None,
    ) -> Self:
        """`query` has a number for each axis, or for each column of the model."""
        table, kinds = model_columns(model, X)
        labels, codes = coded_targets(y, len(table))
        names = _chosen(model, table, kinds, codes, columns)
        if len(names) == 1 and is_classifier(model):
            raise ValueError("A classifier's picture needs two columns of numbers.")
        if query is not None and len(query) != len(names):
            at = {**dict(zip(kinds, query.tolist(), strict=True)), **by_name(at, table)}
        others = ""
        if names != list(kinds) or len(names) == 1 or at:
            held, others = _held(table, kinds, names, by_name(at, table))
            model = Slice(model, names, held, X)
        axes = [numbers(table[name]) for name in names]
        points = np.column_stack(axes if axes[1:] else [*axes, np.array(labels, float)[codes]])
        known = points[~np.isnan(points).any(axis=1)]
        if not len(known):
            raise ValueError(f"No row has {' and '.join(map(repr, names))}.")
        if bounds is None:
            low, high = known.min(axis=0), known.max(axis=0)
            if query is not None:
                own = slice(len(names))
                point = (
                    query[list(map(list(kinds).index, names))]
                    if query[len(names) :].size
                    else query
                )
                low[own], high[own] = np.minimum(low[own], point), np.maximum(high[own], point)
            margin = MARGIN * np.where(high > low, high - low, np.maximum(abs(low), 1))
            bounds = *(low - margin), *(high + margin)
        name = getattr(y, "name", None)
        target = style.short(name) if isinstance(name, str) else ""
        return cls(model, names, points, target, labels, codes, tuple(bounds), others)

    def drawn(self) -> tuple[Numbers, str]:
        """The rows that get a marker, and a note if that is not all of them."""
        rows = np.flatnonzero(~np.isnan(self.points).any(axis=1))
        codes = self.codes[rows] * is_classifier(self.model)
        rows, count = rows[sample_by_class(codes, DRAWN_ROWS)], len(self.points)
        return rows, f" ({len(rows):,} of {count:,} rows drawn)" * (len(rows) < count)


def model_columns(model: BaseEstimator, X: RowsLike) -> tuple[Table, dict[str, str]]:
    """The columns of X that the model takes, and the kinds of those that it uses."""
    check_is_fitted(model)
    first, table = steps(model)[0], as_table(X)
    names, kinds = getattr(first, "feature_names_in_", None), getattr(first, "kinds_", {})
    if names is not None and table.is_named:
        table = Table.of(table[name] for name in names if kinds.get(name) != "ignore")
    elif len(table.columns) != (count := getattr(first, "n_features_in_", len(table.columns))):
        raise ValueError(f"X has {len(table.columns)} columns, but the model takes {count}.")
    else:
        kinds = dict(zip(table.columns, kinds.values(), strict=False))
    used = {name: kinds.get(name) or _plain_kind(own) for name, own in table.columns.items()}
    return table, {name: kind for name, kind in used.items() if kind != "ignore"}


def _plain_kind(column: Column) -> str:
    is_text = column.codes is not None and any(isinstance(cell, str) for cell in column.values)
    return "category" if is_text or column.values.dtype.kind == "M" else "number"


def _chosen(
    model: BaseEstimator, table: Table, kinds: dict[str, str], codes: Array, columns: Columns
) -> list[str]:
    """The user's columns, or else the two that say most about the target on their own."""
    numeric = [name for name, kind in kinds.items() if kind in ("number", "place")]
    if columns is not None:
        given, every = [columns] if isinstance(columns, str | int) else columns, list(table.columns)
        names = [every[own] if own in range(len(every)) else str(own) for own in given]  # type: ignore[index]
        if len(set(names)) != len(names) or len(names) not in (1, 2):
            raise ValueError(f"columns must name one column or two, not {columns!r}.")
    elif len(kinds) <= 2 or len(numeric) < 2:
        names = list(kinds)[:2] if is_classifier(model) or not numeric else numeric
    else:
        merits = {
            name: _merit(numbers(table[name]), codes, is_classifier(model)) for name in numeric
        }
        names = sorted(sorted(numeric, key=lambda name: -merits[name])[:2], key=numeric.index)
    for name in names:
        if name not in kinds:
            raise ValueError(no_such("column in the model called", name, kinds))
        if name not in numeric:
            raise ValueError(f"Column {name!r} is a {kinds[name]}, but an axis needs numbers.")
    return names


def _merit(values: Array, codes: Array, are_classes: bool) -> float:
    """The share of the variance of a column's ranks that lies between classes, or target tenths."""
    ranks, codes = rankdata(values[values == values]), codes[values == values]
    if not len(ranks) or not np.ptp(ranks):
        return -1.0
    groups = codes if are_classes else (rankdata(codes, "min") - 1) * 10 // len(codes)
    groups, ranks = groups.astype(int), ranks - ranks.mean()
    between = np.bincount(groups, ranks) ** 2 / np.maximum(np.bincount(groups), 1)
    return float(between.sum() / (ranks * ranks).sum())


def _held(
    table: Table, kinds: dict[str, str], axes: list[str], given: dict[str, object]
) -> tuple[dict[str, Column], str]:
    """A cell for every column, and the words for those that are not on an axis."""
    held, stated = {}, []
    for name, column in table.columns.items():
        if name in given:
            held[name], how = as_column(name, np.array([given[name]])), ""
            text = cell_text(given[name])
        elif kinds.get(name) in ("number", "place"):
            values = numbers(column)
            median = np.median(values[values == values]) if (values == values).any() else np.nan
            held[name], how = Column(name, np.array([median])), " (median)"
            text = Numerals.of(values)(float(median))
        else:
            codes = column.coded()[1]
            held[name] = column.take([int((codes == np.bincount(codes).argmax()).argmax())])
            text, how = cell_text(plain_objects(held[name].cells())[0]), " (commonest)"
        if name in kinds and name not in axes:
            stated.append(f"{style.short(name)} = {style.short(text)}{how}")
    if len(stated) > STATED_COLUMNS:
        rest = len(stated) - STATED_COLUMNS + 1
        stated[-rest:] = [f"and {rest:,} more columns likewise"]
    return held, f"Held at {', '.join(stated)}" if stated else ""
