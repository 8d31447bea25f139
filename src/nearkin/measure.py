"""A metric as the user named it, with whatever it learned from the rows."""

import copy
import functools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from nearkin.metrics import Metric, find_metric
from nearkin.preparations import per_column


def plain_parameters(parameters: Mapping[str, Any] | None) -> dict[str, Any] | None:
    """A copy of a metric's parameters, with series and the like as arrays."""

    def plain(value: Any) -> Any:
        is_table = isinstance(value, range) or (hasattr(value, "__array__") and np.ndim(value))
        return np.array(value) if is_table else copy.copy(value)

    return None if parameters is None else {key: plain(value) for key, value in parameters.items()}


@dataclass(frozen=True)
class Measure:
    name: Any
    p: float | None
    parameters: dict[str, Any]
    metric: Metric

    @classmethod
    def find(cls, name: Any, p: Any, parameters: Mapping[str, Any] | None, rows: Any) -> Self:
        """The measure for checked rows."""
        metric = find_metric(name, p, parameters, rows)
        # A function's parameters can be anything, and it is never saved.
        own = plain_parameters(parameters) if metric.name != "function" else parameters
        return cls(name, p, dict(own or {}), metric)

    @property
    def learned(self) -> dict[str, Any]:
        """The arrays that came from the rows. Their last bits depend on the CPU's libraries."""
        if self.metric.name == "seuclidean" and self.parameters.get("V") is None:
            return {"weights": self.metric.weights}
        if self.metric.name == "mahalanobis" and isinstance(self.metric.prepare, functools.partial):
            return dict(zip(("origin", "axes"), self.metric.prepare.args, strict=True))
        return {}

    def state(self) -> dict[str, Any]:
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
        return cls(name, p, parameters, metric)
