"""Names for the types of arrays."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]  # of any element type
Floats = NDArray[np.float64]
Ints = NDArray[np.int32]  # row numbers within one engine, and other counts that fit 32 bits
