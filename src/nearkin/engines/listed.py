"""Exact distances from one query to a list of rows, read where an engine stores them."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.base.arrays import Floats, Ints
from nearkin.engines.distance import ExactScorer, KernelMetric, Stored, make_scorer, report
from nearkin.engines.select import LOOKAHEAD
from nearkin.jit.runtime import kernel
from nearkin.jit.vector import lesser


class Lister:
    def __init__(self, metric: KernelMetric, stored: Stored, places: Ints) -> None:
        """`places` says where each row is stored. It is empty if they are in their own order."""
        self._fixed = metric, stored, places
        self._idle: list[Callable[..., None]] = []

    def __call__(self, query: NDArray[Any], numbers: NDArray[np.int64]) -> Floats:
        out, wide = np.empty(len(numbers)), np.ascontiguousarray(query, np.float64)
        numbers = np.ascontiguousarray(numbers, np.int64)
        try:
            measure = self._idle.pop()
        except IndexError:
            metric, stored, places = self._fixed
            scorer = make_scorer(stored, places, metric.columns)
            measure = _measure.bind(metric, scorer, then=(wide, numbers, out))
        measure(wide, numbers, out)
        self._idle.append(measure)
        return out


@kernel
def _measure(
    metric: KernelMetric,
    scorer: ExactScorer,
    query: Floats,
    numbers: NDArray[np.int64],
    out: Floats,
) -> None:
    for at in range(len(numbers)):
        later = numbers[lesser(at + LOOKAHEAD, len(numbers) - 1)]
        out[at] = report(metric, scorer.reader.total(scorer, metric, numbers[at], later, query))
