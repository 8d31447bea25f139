"""Sparse rows and queries, made ready for a metric.

A total is the row's size plus the query's, less a *gain* from each column that they share.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.sparse

from nearkin.base.arrays import Floats, Ints, Numbers
from nearkin.metrics.forms import GAPS, Form
from nearkin.metrics.table import Metric

CLOSE = 2e-3  # below this cosine total, direct differences are more precise than a dot product


@dataclass(frozen=True)
class Kind:
    form: Form
    is_cosine: bool
    is_jaccard: bool

    @property
    def factor(self) -> int:
        """The gain is this × the product of the values, unless it is made of gaps."""
        return 1 if self.form.is_product else 2


class Entries(NamedTuple):
    """Rows or queries as CSR, with our column numbers and prepared values."""

    starts: Numbers
    columns: Ints
    values: Floats
    owners: Numbers  # the row of each value
    sizes: Floats  # each row's total against a zero vector, added left to right


class Preparation:
    """What turns a checked CSR matrix, of these rows or of queries for them, into `Entries`."""

    def __init__(self, rows: scipy.sparse.csr_array, metric: Metric) -> None:
        self.kind = Kind(metric.form or GAPS, metric.unit, is_jaccard=metric.form is None)
        # Columns that no row uses are numbered out, where they would outweigh the values.
        self._used = np.unique(rows.indices) if rows.shape[1] > rows.nnz else None
        # The last column stands for all unused ones.
        self.width = 1 + (rows.shape[1] if self._used is None else len(self._used))

    def entries(self, matrix: scipy.sparse.csr_array) -> Entries:
        count, starts, columns = matrix.shape[0], matrix.indptr.astype(np.int64), matrix.indices
        owners = np.repeat(np.arange(count), np.diff(starts))
        if self._used is not None:
            places = np.searchsorted(self._used, columns)
            columns = np.where(np.append(self._used, -1)[places] == columns, places, self.width - 1)
        values = np.ones(matrix.nnz) if self.kind.is_jaccard else matrix.data.astype(np.float64)
        if self.kind.is_cosine and matrix.nnz:
            peaks = np.ones(count)  # dividing by them first keeps squares in range
            filled = starts[1:] > starts[:-1]
            peaks[filled] = np.maximum.reduceat(abs(values), starts[:-1][filled])
            values /= peaks[owners]
            values /= np.sqrt(np.bincount(owners, values * values))[owners]
        if self.kind.is_cosine:
            sizes = np.ones(count)
        else:
            terms = self.kind.form.term(values, 0.0, 0.0)
            sizes = np.bincount(owners, terms, count).astype(np.float64)
        return Entries(starts, columns.astype(np.int32, copy=False), values, owners, sizes)

    def matrix(self, entries: Entries) -> scipy.sparse.csr_array:
        shape = len(entries.sizes), self.width
        return scipy.sparse.csr_array((entries.values, entries.columns, entries.starts), shape)
