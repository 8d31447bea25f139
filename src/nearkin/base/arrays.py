"""Names for the types of arrays."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]  # of any element type
Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Ints = NDArray[np.int32]  # row numbers within one engine, and other counts that fit 32 bits
Numbers = NDArray[np.int64]  # row numbers as users and the layers above the engines see them
Mask = NDArray[np.bool_]

type Sparse = Any  # a SciPy matrix; SciPy has no types
type Matrix = Array | Sparse  # checked rows or queries: an array, or a CSR matrix
type MatrixLike = ArrayLike | Sparse  # what a user may pass for them, data frames included
