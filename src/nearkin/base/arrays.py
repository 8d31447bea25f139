"""Names for the types of arrays."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]  # of any element type
