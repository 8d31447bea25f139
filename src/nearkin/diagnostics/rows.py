"""A table and its targets, read as a model reads them."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.utils.validation import column_or_1d

from nearkin.models.inputs import check_targets
from nearkin.models.pipelines import steps
from nearkin.tables.frames import Column, Table, plain_objects
from nearkin.tables.inference import infer, read_as, read_new
from nearkin.tables.reader import kinds_in_use

RARE_ROWS = 50


def read_rows(table: Table, model: BaseEstimator | None) -> tuple[Table, dict[str, str]]:
    """The columns in use, read; and their kinds.

    A model that reads tables has decided those. A bare kNN estimator uses every column as numbers.
    Otherwise they are inferred.
    """
    first = steps(model)[0]
    readers = [each for each in getattr(first, "readers_", []) if each.name in table.columns]
    if readers:  # it picks its columns by name, and passes over others
        read = read_new(readers, True, table, type(first).__name__)
    else:
        is_bare = hasattr(first, "effective_metric_")
        known = dict(zip(table.columns, getattr(first, "kinds_", {}).values(), strict=False))
        typed = infer(table, dict.fromkeys(table.columns, "number") if is_bare else known)
        readers, read = typed.readers, typed.values
    return read, kinds_in_use(readers)


def numbers(column: Column) -> NDArray[np.float64]:
    """A column read as numbers, with NaN for gaps."""
    typed = infer(Table.of([column]))
    is_read = typed.readers[0].kind == "number"
    return (typed.values[column.name] if is_read else read_as(column, "number")).values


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


def sample_by_class(codes: NDArray[np.intp], at_most: int) -> NDArray[np.intp]:
    """As `sample`, but a rare class keeps `RARE_ROWS` rows, if half of the sample has room."""
    if len(codes) <= at_most:
        return np.arange(len(codes))
    shuffled, sizes = np.random.default_rng(0).permutation(len(codes)), np.bincount(codes)
    order = np.argsort(codes[shuffled], kind="stable")
    ranks = np.empty(len(codes), np.intp)
    ranks[order] = np.arange(len(codes)) - (np.cumsum(sizes) - sizes).repeat(sizes)
    is_kept = ranks < min(RARE_ROWS, at_most // (2 * len(sizes)))
    return np.sort(shuffled[np.argsort(~is_kept, kind="stable")[:at_most]])
