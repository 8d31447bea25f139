"""Names for the types of arrays."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]  # of any element type
Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Ints = NDArray[np.int32]  # row numbers within one engine, and other counts that fit 32 bits
Numbers = NDArray[np.int64]  # row numbers as users and the layers above the engines see them
Mask = NDArray[np.bool_]

Sparse: TypeAlias = Any  # a SciPy matrix; SciPy has no types
Matrix: TypeAlias = Array | Sparse  # checked rows or queries: an array, or a CSR matrix
MatrixLike: TypeAlias = ArrayLike | Sparse  # what a user may pass for them, data frames included
