"""Apply a metric's preparation to rows and queries, in front of another engine."""

from collections.abc import Callable

import numpy as np

from nearkin.base.arrays import Array, Floats, Numbers
from nearkin.base.checks import check_values
from nearkin.base.results import Neighbours
from nearkin.base.threads import pieces, run, thread_count
from nearkin.engines.contract import Engine, Rows, in_parts
from nearkin.metrics.table import Metric

CHUNK_CELLS = 2**15  # stays in cache


class PreparedEngine(Engine):
    def __init__(
        self,
        rows: Rows,
        metric: Metric,
        n_jobs: int | None,
        build: Callable[[Rows], Engine],
    ) -> None:
        assert metric.prepare is not None
        self.count, self._prepare, self._limits = len(rows.values), metric.prepare, metric.limits
        self._values = rows.kept(n_jobs).values
        self._inner = build(Rows(self._prepared(self._values, "rows", n_jobs), owned=True))
        self.can_measure = self._inner.can_measure

    @property
    def name(self) -> str:  # type: ignore[override]
        return self._inner.name

    def values(self) -> Array:
        return self._values

    def nearest(
        self, queries: Array, k: int, n_jobs: int | None, radius: float = np.inf
    ) -> Neighbours:
        def answer(some: Array) -> Neighbours:
            return self._inner.nearest(self._prepared(some, "queries", n_jobs), k, n_jobs, radius)

        return in_parts(answer, queries, k)

    def distances(self, query: Array, numbers: Numbers) -> Floats:
        return self._inner.distances(self._prepared(query[None], "queries", 1)[0], numbers)

    def _prepared(self, values: Array, what: str, n_jobs: int | None) -> Array:
        rows, chunks = Rows(values), pieces(len(values), CHUNK_CELLS // values.shape[1])
        first = self._prepare(rows.wide(chunks[0]))
        prepared = np.empty((len(values), first.shape[1]))
        prepared[chunks[0]] = first
        run(
            lambda part: np.copyto(prepared[part], self._prepare(rows.wide(part))),
            chunks[1:],
            thread_count(n_jobs, values.size * 1e-8),
        )
        check_values(prepared, f"{what}, as the metric transforms them", self._limits, n_jobs)
        return prepared
