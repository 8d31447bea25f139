"""A metric as the user named it, with whatever it learned from the rows."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from nearkin.base.arrays import Matrix
from nearkin.base.checks import Limits, check_values
from nearkin.base.threads import pieces
from nearkin.metrics.preparations import CHUNK_CELLS
from nearkin.metrics.table import Metric, MetricLike, find_metric, restore_metric


def plain_parameters(parameters: Mapping[str, Any] | None) -> dict[str, Any] | None:
    """A copy of a metric's parameters, with series and the like as arrays."""

    def plain(value: Any) -> object:
        is_table = isinstance(value, range) or (hasattr(value, "__array__") and np.ndim(value))
        return np.array(value) if is_table else copy.copy(value)

    return None if parameters is None else {key: plain(value) for key, value in parameters.items()}


@dataclass(frozen=True)
class FittedMetric:
    name: MetricLike
    p: float | None
    parameters: dict[str, Any]
    metric: Metric
    limits: Limits  # the metric's, which are too slow to work out for each query

    @classmethod
    def find(
        cls,
        name: MetricLike,
        p: float | None,
        parameters: Mapping[str, Any] | None,
        rows: Matrix,
        n_jobs: int | None,
    ) -> Self:
        """The metric for rows within `Facts.limits`, if it can take them."""
        metric = find_metric(name, p, parameters, rows)
        if metric.limits != metric.facts.limits:
            check_values(rows, "rows", metric.limits, n_jobs)
        metric.check(rows, "rows")
        # A function's parameters can be anything, and it is never saved.
        own = (
            plain_parameters(parameters)
            if not callable(name) and "func" not in (parameters or {})
            else parameters
        )
        return cls(name, p, dict(own or {}), metric, metric.limits)

    def relearned(self, rows: Matrix, n_jobs: int | None) -> Self:
        return self.find(self.name, self.p, self.parameters, rows, n_jobs)

    def check_added(self, rows: Matrix, n_jobs: int | None) -> None:
        """Refuse rows within `limits` that building an engine would refuse, perhaps much later."""
        self.metric.check(rows, "rows")
        if self.metric.prepare is not None and not self.metric.learned:
            for part in pieces(len(rows), CHUNK_CELLS // rows.shape[1]):
                prepared = self.metric.prepare(np.asarray(rows[part], np.float64))
                what = f"rows from {part.start} on, as the metric transforms them"
                check_values(prepared, what, self.limits, n_jobs)

    def to_state(self) -> dict[str, Any]:
        return {
            "metric": self.name,
            "p": self.p,
            "metric_params": self.parameters,
            "learned": dict(self.metric.learned),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any], columns: int) -> Self:
        name, p, parameters, learned = (
            state[key] for key in ("metric", "p", "metric_params", "learned")
        )
        if learned:
            metric = restore_metric(name, learned, columns)
        else:
            metric = find_metric(name, p, parameters, np.broadcast_to(0.0, (1, columns)))
        return cls(name, p, parameters, metric, metric.limits)
