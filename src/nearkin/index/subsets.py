"""Remember the narrow filters that a segment has met, since the same ones tend to come again."""

from dataclasses import dataclass

import numpy as np

from nearkin.engines.contract import Engine
from nearkin.index.ids import Numbers

MOST_SUBSETS = 64
SHARE = 1 / 8  # of a segment's rows, that its remembered subsets may hold together


@dataclass
class Subset:
    numbers: Numbers
    engine: Engine | None = None
    spent: float = 0.0  # seconds that searches have taken for want of that engine


class Subsets:
    """Threads take no lock: at worst, a subset is forgotten or indexed twice."""

    def __init__(self, rows: int) -> None:
        self._room = SHARE * rows
        self._known: dict[tuple[int, int], Subset] = {}

    def recall(self, numbers: Numbers) -> Subset:
        """What is known about these rows. If they are too many to remember, nothing."""
        if len(numbers) > self._room:
            return Subset(numbers)
        key = len(numbers), int(numbers.sum())
        subset = self._known.get(key)
        if subset is None or not np.array_equal(subset.numbers, numbers):
            sizes = [size for size, _ in self._known.copy()]
            if len(sizes) >= MOST_SUBSETS or sum(sizes) + len(numbers) > self._room:
                self._known.clear()
            subset = self._known[key] = Subset(numbers.copy())
        return subset
