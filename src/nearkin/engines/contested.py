"""A tree that only just beat the dense engine, and hands it the large batches with a large k.

A longer reach makes a tree visit more leaves, but hardly slows a screen of every row.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.base.results import Neighbours
from nearkin.engines.contract import Engine, Rows

LARGE_K = 8


class ContestedEngine(Engine):
    def __init__(self, tree: Engine, rows: Rows, build: Callable[[Rows], Engine]) -> None:
        self._tree, self._factors, self._build = tree, rows.factors, build
        self.name, self.count, self.can_measure = tree.name, tree.count, tree.can_measure

    @cached_property
    def _rival(self) -> Engine:
        return self._build(Rows(self.values(), self._factors, owned=True))

    def nearest(
        self, queries: NDArray[Any], k: int, n_jobs: int | None, radius: float = np.inf
    ) -> Neighbours:
        # So many neighbours in one call repay the build.
        is_large = k >= LARGE_K and len(queries) * k >= self.count and radius == np.inf
        return (self._rival if is_large else self._tree).nearest(queries, k, n_jobs, radius)

    def values(self) -> NDArray[Any]:
        return self._tree.values()

    def take(self, numbers: NDArray[Any]) -> NDArray[Any]:
        return self._tree.take(numbers)

    def distances(self, query: NDArray[Any], numbers: NDArray[np.int64]) -> NDArray[np.float64]:
        return self._tree.distances(query, numbers)
