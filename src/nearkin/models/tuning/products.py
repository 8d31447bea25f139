"""Many products of one sparse matrix with a few dense columns.

Each sum takes its terms in the same order as in `matrix @ values`, so the bits of a result do not
depend on the number of threads.
"""

import numpy as np

from nearkin.base.arrays import Array, Sparse
from nearkin.base.threads import pieces, run, thread_count

LANES = 4  # SciPy's loop takes so many columns at once, and is slow for any that are left over
SECONDS_PER_VALUE = 5e-10  # of the matrix, at the least


class Multiplier:
    """The matrix in one band of rows for each thread, to be multiplied by so many columns."""

    def __init__(self, matrix: Sparse, columns: int, n_jobs: int | None) -> None:
        self._count, self._columns = matrix.shape[0], columns
        self._spare = -columns % LANES if columns > 1 else 0
        threads = thread_count(n_jobs, matrix.nnz * SECONDS_PER_VALUE)
        parts = pieces(self._count, -(-self._count // threads))
        bands = [matrix[part] for part in parts] if parts[1:] else [matrix]
        # By rows, each step of SciPy's loop for several columns waits for the sum before it.
        # Going by columns keeps the order of the terms only where that is the columns' order.
        self._bands = [
            (part, band.tocsc() if columns > 1 and band.has_sorted_indices else band)
            for part, band in zip(parts, bands, strict=True)
        ]

    def __matmul__(self, values: Array) -> Array:
        padded = np.zeros((len(values), self._columns + self._spare), values.dtype)
        padded[:, : self._columns] = values
        product = np.empty((self._count, self._columns), values.dtype)

        def multiply(band: tuple[slice, Sparse]) -> None:
            product[band[0]] = (band[1] @ padded)[:, : self._columns]

        run(multiply, self._bands, len(self._bands))
        return product
