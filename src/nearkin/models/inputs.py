"""Check targets and row weights, and turn labels into class numbers."""

import warnings
from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray
from sklearn.exceptions import DataConversionWarning
from sklearn.utils import check_array
from sklearn.utils.multiclass import check_classification_targets

from nearkin.base.arrays import Array, Floats
from nearkin.base.checks import is_missing

# An array, a sparse matrix, or a raw table in any frame. Untyped libraries make and check these.
type RowsLike = Any
type Folds = Any  # what scikit-learn takes as `cv`: a number, a splitter, or a list of splits
type Scoring = str | Callable[..., float] | None
type ClassWeight = Literal["balanced"] | dict[Any, float] | None


def check_targets(y: ArrayLike | None, rows: int, dtype: DTypeLike | None, owner: str) -> Array:
    """A copy of `y`, with one or two dimensions."""
    if y is None:
        raise ValueError(f"{owner} requires y to be passed, but the target y is None.")
    targets: Array = check_array(
        y, ensure_2d=False, dtype=dtype, ensure_all_finite=False, copy=True, input_name="y"
    )
    if len(targets) != rows:
        raise ValueError(
            f"X has {rows} rows but y has {len(targets)}: inconsistent numbers of samples."
        )
    if targets.dtype.kind in "fO":
        is_bad = (
            np.vectorize(is_missing, [bool])(targets)
            if targets.dtype == object
            else ~np.isfinite(targets)
        )
        for place in np.argwhere(is_bad)[:1]:
            value = targets[tuple(place)]
            what = (
                "infinity" if isinstance(value, float | np.floating) and np.isinf(value) else "NaN"
            )
            raise ValueError(
                f"Input y contains {what}: row {place[0]} is {value}. Leave such rows out."
            )
    return targets


def encode_labels(targets: Array) -> tuple[list[Array], NDArray[np.intp]]:
    """Each output's classes in order, and a table of class numbers with a column per output."""
    if targets.shape[1:] == (1,):
        message = "A column-vector y was passed when a 1d array was expected; it is flattened."
        warnings.warn(message, DataConversionWarning, stacklevel=4)
    table = targets.reshape(len(targets), -1)
    if table.dtype.kind not in "iubU":
        check_classification_targets(table)
    found = [np.unique(column, return_inverse=True) for column in table.T]
    return [classes for classes, _ in found], np.column_stack([codes for _, codes in found])


def row_weights(sample_weight: ArrayLike | None, rows: int) -> Floats | None:
    """A checked copy of `sample_weight`."""
    if sample_weight is None:
        return None
    weights = np.array(sample_weight, np.float64)
    if weights.shape not in ((), (rows,)):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {rows} rows.")
    weights = np.broadcast_to(weights, rows).copy()
    usable = np.isfinite(weights) & (weights >= 0)
    if not usable.all():
        row = usable.argmin()
        raise ValueError(
            f"sample_weight: row {row} is {weights[row]}; it must be finite and 0 or more."
        )
    if not weights.any():
        raise ValueError("Every sample weight is zero, so no row can vote.")
    return weights


def class_weights(
    class_weight: ClassWeight, classes: Array, codes: Array, by_row: Array | None
) -> Floats | None:
    """Each row's weight in the vote for one output. "balanced" gives all classes the same total."""
    if class_weight is None:
        return by_row
    if isinstance(class_weight, str):
        totals = np.bincount(codes, by_row)
        by_class = totals.sum() / len(totals) / np.where(totals > 0, totals, np.inf)
    else:
        labels = classes.tolist()
        unknown = [label for label in class_weight if label not in labels]
        # A fold may lack a class; but if a class also lacks a weight, a label was mistyped.
        if unknown and len(class_weight) - len(unknown) < len(labels):
            raise ValueError(f"class_weight names {unknown}, but the classes are {labels}.")
        by_class = np.array([class_weight.get(label, 1) for label in labels], np.float64)
    weights: Floats = by_class[codes] * (1 if by_row is None else by_row)
    if not (np.isfinite(weights) & (weights >= 0)).all() or not weights.any():
        raise ValueError(
            f"Class weights must be finite, 0 or more and not all 0, not {class_weight}."
        )
    return weights
