"""Searches that may miss rows: each large segment's approximate engine, and the recall asked of it.

An engine is trained when it is first needed, from its segment's rows alone. So answers do not
depend on when that was, and a run of updates trains nothing.
"""

import importlib
import numbers
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from nearkin.base.arrays import Array, Floats, Mask, Numbers
from nearkin.base.locks import ProcessLock, no_fork
from nearkin.base.results import Neighbours
from nearkin.engines import planner
from nearkin.metrics.table import Metric

if TYPE_CHECKING:
    from nearkin.engines.approximate import ApproximateEngine
    from nearkin.index.segments import View

LEAST_SAMPLE, MOST_SAMPLE = 100, 2000  # of the queries that a user gives to calibrate on
_NO_MASK, _NO_STAMPS, _NO_ROWS = np.empty(0, bool), np.empty(0, np.int32), np.empty(0, np.int64)


def check_recall(recall: object) -> float:
    """`recall` as a float, where None stands for exact search."""
    if recall is None:
        return 1.0
    if isinstance(recall, bool) or not isinstance(recall, numbers.Real):
        raise TypeError(f"recall must be a number such as 0.95, not {recall!r}.")
    if not 0 < float(recall) <= 1:
        raise ValueError(f"recall must be above 0 and at most 1, such as 0.95, not {recall}.")
    return float(recall)


def check_sample(queries: Array) -> Floats:
    """Checked queries as they are kept for calibration."""
    if len(queries) < LEAST_SAMPLE:
        raise ValueError(
            f"sample_queries has {len(queries)} rows, but calibration needs {LEAST_SAMPLE} or more."
        )
    kept = np.linspace(0, len(queries) - 1, min(len(queries), MOST_SAMPLE)).astype(int)
    return np.ascontiguousarray(queries[kept], np.float64)


def _engines() -> type[ApproximateEngine]:
    with no_fork:  # a child would wait for ever on a module that was being imported
        found: type[ApproximateEngine] = importlib.import_module(
            "nearkin.engines.approximate"
        ).ApproximateEngine
    return found


class Approximation:
    """One segment's approximate engine, if it has one."""

    def __init__(self, metric: Metric, n_jobs: int | None, *, is_possible: bool) -> None:
        self._metric, self._n_jobs, self._lock = metric, n_jobs, ProcessLock()
        self.engine: ApproximateEngine | None = None
        self.is_decided = not is_possible

    def decide(self, rows: Callable[[], Array], sample: Floats | None) -> ApproximateEngine | None:
        """Train the engine, unless that is done or would not pay."""
        if not self.is_decided:
            with self._lock.own():
                if not self.is_decided:
                    values = rows()
                    if planner.repays_approximating(values, self._metric):
                        self.engine = _engines().build(values, self._metric, sample, self._n_jobs)
                    self.is_decided = True
        return self.engine

    def to_state(self, kept: Numbers) -> dict[str, Any]:
        return {"is_decided": self.is_decided, "engine": self.engine and self.engine.to_state(kept)}

    def restore(self, state: dict[str, Any], values: Array) -> None:
        if state["engine"] is not None:
            self.engine = _engines().from_state(state["engine"], values, self._metric, self._n_jobs)
        self.is_decided = self.is_decided or bool(state["is_decided"])


def nearest(
    view: View,
    queries: Array,
    k: int,
    recall: float,
    n_jobs: int | None,
    exactly: Callable[[Array], Neighbours],
    count: int,
    mask: Callable[[], Mask] | None = None,
    excluded: Numbers = _NO_ROWS,
) -> Neighbours:
    """Search the `count` rows of a view that are in `mask` and not `excluded`, in order.

    What the engine declines, all queries or a few, is searched `exactly`.
    """
    engine = view.segment.approximation.engine
    effort = engine.effort(k, recall, count) if engine else None
    if engine is None or effort is None:
        return exactly(queries)
    wanted = None
    if count < view.segment.count:
        stamps = view.segment.stamps if view.removed else _NO_STAMPS
        wanted = engine.wanting(mask() if mask else _NO_MASK, stamps, view.alive, excluded)
    found, left = engine.nearest(queries, k, effort, wanted, n_jobs)
    if len(left):
        found[0][left], found[1][left] = exactly(queries[left])
    return found


def recall_of(found: Array, truth: Array) -> float:
    """The share of the true lists' ids that the found lists hold."""
    hits = sum(
        len(set(own) & set(true)) for own, true in zip(found.tolist(), truth.tolist(), strict=True)
    )
    return hits / truth.size if truth.size else 1.0
