"""A metric as the user named it, with whatever it learned from the rows."""

import copy
import functools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from nearkin.base.checks import Limits, check_values
from nearkin.base.threads import pieces
from nearkin.metrics.preparations import CHUNK_CELLS, per_column
from nearkin.metrics.table import Metric, find_metric, first_limits


def plain_parameters(parameters: Mapping[str, Any] | None) -> dict[str, Any] | None:
    """A copy of a metric's parameters, with series and the like as arrays."""

    def plain(value: Any) -> Any:
        is_table = isinstance(value, range) or (hasattr(value, "__array__") and np.ndim(value))
        return np.array(value) if is_table else copy.copy(value)

    return None if parameters is None else {key: plain(value) for key, value in parameters.items()}


@dataclass(frozen=True)
class FittedMetric:
    name: Any
    p: float | None
    parameters: dict[str, Any]
    metric: Metric
    limits: Limits  # the metric's, which are too slow to work out for each query

    @classmethod
    def find(
        cls, name: Any, p: Any, parameters: Mapping[str, Any] | None, rows: Any, n_jobs: int | None
    ) -> Self:
        """The metric for rows within `first_limits`, if it can take them."""
        metric = find_metric(name, p, parameters, rows)
        if metric.limits != first_limits(name):
            check_values(rows, "rows", metric.limits, n_jobs)
        metric.check(rows, "rows")
        # A function's parameters can be anything, and it is never saved.
        own = plain_parameters(parameters) if metric.name != "function" else parameters
        return cls(name, p, dict(own or {}), metric, metric.limits)

    def relearned(self, rows: Any, n_jobs: int | None) -> Self:
        return self.find(self.name, self.p, self.parameters, rows, n_jobs)

    def check_added(self, rows: Any, n_jobs: int | None) -> None:
        """Refuse rows within `limits` that building an engine would refuse, perhaps much later."""
        self.metric.check(rows, "rows")
        if self.metric.prepare is not None and not self.learned:
            for part in pieces(len(rows), CHUNK_CELLS // rows.shape[1]):
                prepared = self.metric.prepare(np.asarray(rows[part], np.float64))
                what = f"rows from {part.start} on, as the metric transforms them"
                check_values(prepared, what, self.limits, n_jobs)

    @property
    def learned(self) -> dict[str, Any]:
        """The arrays that came from the rows. Their last bits depend on the CPU's libraries."""
        if self.metric.name == "seuclidean" and self.parameters.get("V") is None:
            return {"weights": self.metric.weights}
        if self.metric.name == "mahalanobis" and isinstance(self.metric.prepare, functools.partial):
            return dict(zip(("origin", "axes"), self.metric.prepare.args, strict=True))
        return {}

    def to_state(self) -> dict[str, Any]:
        return {
            "metric": self.name,
            "p": self.p,
            "metric_params": self.parameters,
            "learned": self.learned,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any], columns: int) -> Self:
        name, p, parameters, learned = (
            state[key] for key in ("metric", "p", "metric_params", "learned")
        )
        stand_in = np.broadcast_to(0.0, (1, columns))
        if "axes" in learned:
            origin, axes = (np.array(learned[key], np.float64) for key in ("origin", "axes"))
            if origin.shape != (columns,) or axes.shape != (columns, columns):
                raise ValueError(f"the metric's axes do not suit {columns} columns")
            metric = find_metric(name, p, {"VI": np.eye(columns)}, stand_in)
            assert isinstance(metric.prepare, functools.partial)
            metric = replace(metric, prepare=functools.partial(metric.prepare.func, origin, axes))
        elif "weights" in learned:
            weights = per_column(learned["weights"], "weights", columns)
            metric = find_metric(name, p, parameters, stand_in).weighted(weights)
        else:
            metric = find_metric(name, p, parameters, stand_in)
        return cls(name, p, parameters, metric, metric.limits)
