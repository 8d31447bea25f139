"""An order for the training rows that depends on their content alone, and looks random.

Rows tied at the k-th distance are taken in this order, and samples and folds are cut from it. So
neither the order of a file, nor a unit, nor the name of a class can change a model.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.tables.column_encoders import scrambled
from nearkin.tables.frames import Column, Table, row_numbers

GOLDEN = 0.6180339887498949


def fingerprints(read: Table) -> NDArray[np.uint64]:
    """A number for each row, equal only where the rows are."""
    prints = np.zeros(len(read), np.uint64)
    for column in read.columns.values():
        prints = scrambled(prints ^ ranks(column).astype(np.uint64))
    return prints


def ranks(column: Column) -> NDArray[np.intp]:
    """Each cell's place among the column's distinct values."""
    if column.values.ndim > 1:
        return row_numbers(column.values)
    if column.codes is None:
        return np.unique(column.values, return_inverse=True)[1]
    keys = [(str(value).casefold(), value) for value in column.values]
    return np.argsort(sorted(range(len(keys)), key=keys.__getitem__))[column.codes]


def class_order(codes: NDArray[np.intp], prints: NDArray[np.uint64]) -> NDArray[np.intp]:
    """The classes, commonest first. Their rows, not their names, settle equal counts."""
    sums = np.bincount(codes, (prints >> np.uint64(44)).astype(np.float64))
    firsts = np.unique(codes, return_index=True)[1]
    return np.lexsort((firsts, sums, -np.bincount(codes)))


def row_order(prints: NDArray[np.uint64], targets: NDArray[Any]) -> NDArray[np.intp]:
    """Equal rows are spread evenly, in such a way that the first few have the targets of all."""
    order = np.argsort(prints)
    _, starts, sizes = np.unique(prints[order], return_index=True, return_counts=True)
    if len(starts) == len(order):
        return order
    starts, sizes = np.repeat(starts, sizes), np.repeat(sizes, sizes)
    order, places = np.lexsort((targets, prints)), np.arange(len(order)) - starts
    # By target, the places (½ + i × the golden ratio) mod 1 fill a range evenly at every length.
    turns = np.lexsort(((0.5 + places * GOLDEN) % 1, starts)) - starts
    return order[np.argsort((turns + prints[order] * 2.0**-64) / sizes, kind="stable")]
