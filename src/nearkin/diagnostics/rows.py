"""A table and its targets, read as a model reads them."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.utils.validation import column_or_1d

from nearkin.models.inputs import check_targets
from nearkin.models.pipelines import steps
from nearkin.tables.frames import Column, Table, plain_objects
from nearkin.tables.kinds import choose_readers


def read_rows(table: Table, model: BaseEstimator | None) -> tuple[Table, dict[str, str]]:
    """The columns in use, read; and their kinds.

    A model that reads tables has decided those. A bare kNN estimator uses every column as numbers.
    Otherwise they are inferred.
    """
    first = steps(model)[0]
    known = getattr(first, "kinds_", {})
    if known.keys() & table.columns.keys():  # it picks its columns by name, and passes over others
        known = dict.fromkeys(table.columns, "ignore") | known
    is_bare = hasattr(first, "effective_metric_")
    readers = [
        replace(reader, kind="number" if is_bare else known.get(reader.name, reader.kind))
        for reader in choose_readers(table, None)
    ]
    used = [reader for reader in readers if reader.kind != "ignore"]
    read = Table.of(reader.read(table[reader.name]) for reader in used)
    return read, {reader.name: reader.kind for reader in used}


def numbers(column: Column) -> NDArray[np.float64]:
    """A column read as numbers, with NaN for gaps."""
    (reader,) = choose_readers(Table.of([column]), None)
    return replace(reader, kind="number").read(column).values


def coded_targets(y: ArrayLike, rows: int) -> tuple[list[Any], NDArray[np.intp]]:
    """The distinct targets in order, as plain values; and each row's place among them."""
    targets = column_or_1d(check_targets(y, rows, None, "This function"))
    column = Column.of_objects("y", plain_objects(targets).tolist())  # hashing beats sorting text
    labels, codes = column.coded()
    order = np.argsort(labels)
    return labels[order].tolist(), np.argsort(order)[codes]


def sample(count: int, at_most: int, seed: int = 0) -> NDArray[np.intp]:
    """All row numbers, or the same random ones every time, in rising order."""
    if count <= at_most:
        return np.arange(count)
    return np.sort(np.random.default_rng(seed).choice(count, at_most, replace=False))
