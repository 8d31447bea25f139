"""A matrix of compressed sparse rows that kernels can take, and that is cheap to make."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike

from nearkin.base.arrays import Array, Floats, Ints, Mask, Numbers, Sparse
from nearkin.jit.memory import Bundle


@dataclass
class CsrMatrix(Bundle):
    """Row r has the entries from `starts[r]` to `starts[r + 1]`. With no `values`, all are 1."""

    starts: Numbers
    columns: Ints
    values: Floats
    width: int

    @classmethod
    def of(cls, starts: ArrayLike, columns: ArrayLike, width: int, values: ArrayLike = ()) -> Self:
        whole = np.ascontiguousarray
        return cls(whole(starts, np.int64), whole(columns, np.int32), whole(values, float), width)

    @classmethod
    def from_entries(
        cls, rows: Array, columns: Array, shape: tuple[int, int], values: ArrayLike = ()
    ) -> Self:
        """From entries that are in the order of their rows."""
        starts = np.searchsorted(rows, np.arange(shape[0] + 1, dtype=rows.dtype))
        return cls.of(starts, columns, shape[1], values)

    @classmethod
    def identity(cls, size: int) -> Self:
        return cls.of(np.arange(size + 1), np.arange(size), size)

    @classmethod
    def from_scipy(cls, matrix: Sparse) -> Self:
        """From compressed rows, or as the transpose of compressed columns."""
        values = () if matrix.dtype == bool else matrix.data
        return cls.of(matrix.indptr, matrix.indices, matrix.shape[matrix.format == "csr"], values)

    def to_scipy(self) -> Sparse:
        """The same matrix, on the same arrays."""
        has_values = len(self.values) == len(self.columns)
        values = self.values if has_values else np.ones(len(self.columns), bool)
        # With starts of a wider type, SciPy would widen the columns too.
        starts = self.starts.astype(np.int32) if len(values) < 2**31 else self.starts
        return scipy.sparse.csr_array((values, self.columns, starts), (len(self), self.width))

    def __reduce__(self) -> tuple[object, ...]:
        return self.of, (self.starts, self.columns, self.width, self.values)

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, row: int) -> Ints:
        """The columns of a row's entries."""
        return self.columns[self.starts[row] : self.starts[row + 1]]

    def row_values(self, row: int) -> Floats:
        return self.values[self.starts[row] : self.starts[row + 1]]

    def lengths(self) -> Numbers:
        return self.starts[1:] - self.starts[:-1]

    def entry_rows(self) -> Ints:
        """The row of each entry."""
        return np.repeat(np.arange(len(self), dtype=np.int32), self.lengths())

    def entries_of(self, rows: Array) -> tuple[Numbers, Numbers]:
        """Where these rows' entries are, row after row; and how many each row has."""
        lengths = self.starts[rows + 1] - self.starts[rows]
        return _ranges(self.starts[rows], lengths), lengths

    def only(self, kept: Mask) -> Self:
        """Without the entries where `kept` is false."""
        places = np.flatnonzero(kept)
        return self._at(np.searchsorted(places, self.starts), places)

    def first(self, counts: int | Numbers) -> Self:
        """Without the entries that follow so many in their row."""
        lengths = np.minimum(self.lengths(), counts)
        return self._at(np.append(0, np.cumsum(lengths)), _ranges(self.starts[:-1], lengths))

    def with_values(self, values: ArrayLike = ()) -> Self:
        return self.of(self.starts, self.columns, self.width, values)

    def transposed(self) -> Self:
        """The transpose, with each row's entries in the order of their columns."""
        return self.from_scipy(self.to_scipy().tocsc())

    def _at(self, starts: Array, places: Array) -> Self:
        values = self.values[places] if len(self.values) else ()
        return self.of(starts, self.columns[places], self.width, values)


def _ranges(starts: Numbers, lengths: Numbers) -> Numbers:
    """`range(start, start + length)` for each pair, joined."""
    places = np.repeat(starts - (np.cumsum(lengths) - lengths), lengths)
    places += np.arange(len(places))
    return places
