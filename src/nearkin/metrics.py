"""The table of metrics: how rows are prepared, and how a kernel's total becomes a distance."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Metric:
    """A distance that rises with the sum of squared differences, its *total*."""

    name: str
    unit: bool = False  # rows are scaled to length 1 first
    root: bool = False  # the distance is the total's square root, otherwise `scale` × the total
    scale: float = 1.0
    ceiling: float = np.inf  # rounding may not carry a distance past this

    def report(self, totals: NDArray[Any]) -> NDArray[np.float64]:
        """The distances for these totals."""
        return np.sqrt(totals) if self.root else np.minimum(totals * self.scale, self.ceiling)


METRICS = {
    "euclidean": Metric("euclidean", root=True),
    "cosine": Metric("cosine", unit=True, scale=0.5, ceiling=2.0),
}
ALIASES = {"l2": "euclidean", "minkowski": "euclidean"}


def find_metric(name: str, p: float | None = None) -> Metric:
    """The table's row for a user's `metric` and `p`."""
    if not isinstance(name, str) or ALIASES.get(name, name) not in METRICS:
        raise ValueError(f"Unknown metric {name!r}. Choose from {', '.join(METRICS)}.")
    if p is not None and (p != 2 or name == "cosine"):
        raise ValueError(f"p={p!r} is not available with metric={name!r}.")
    return METRICS[ALIASES.get(name, name)]
