"""The client's side: one `Index` for each partition, and a tree of merges above them."""

import functools
import itertools
import math
import operator
import uuid
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import dask
import numpy as np

from nearkin.base.arrays import Array
from nearkin.base.checks import Limits, check_k
from nearkin.base.results import BATCH_CELLS
from nearkin.base.threads import pieces
from nearkin.distributed import shards, sources
from nearkin.distributed.cluster import Cluster
from nearkin.distributed.shards import BUILD, Found, Scaling
from nearkin.index.approximate import check_recall
from nearkin.metrics.facts import facts
from nearkin.metrics.fitted import FittedMetric
from nearkin.metrics.moments import Moments
from nearkin.metrics.preparations import usable_variances
from nearkin.metrics.table import MetricLike

FAN_IN = 8  # lists that one task merges
BATCH_PAIRS = 2**31  # rows × queries in a task: seconds of work, which a dead worker loses
LEAST_BATCH = 256  # fewer queries would not share a shard's trip from memory
NOTHING = "There is nothing to search: every partition of the rows is empty."


class Shards:
    """Rows on the workers, with a tag for each if the source has them."""

    def __init__(
        self,
        source: sources.Source,
        metric: tuple[MetricLike, float | None, Mapping[str, Any] | None],
        client: Any,
        check_tags: Callable[[Any, int], Array],
        *,
        recall: float | None = None,
        standardise: bool = False,
        has_classes: bool = False,
    ) -> None:
        """`metric` holds its name, p and its parameters."""
        self.recall = check_recall(recall)
        self._cluster, self.columns, self.names = Cluster(client), source.columns, source.names
        self._fitted, self.scaling = self._learn(source, *metric, standardise)
        build = partial(
            shards.build,
            fitted=self._fitted,
            scaling=self.scaling,
            check_tags=check_tags,
            recall=self.recall,
        )
        builds = [_task(build, BUILD)(part, at) for at, part in enumerate(source.parts)]
        sizes = [1 if math.isnan(size) else int(size) for size in source.sizes]
        kept = self._cluster.spread(builds, sizes)
        tasks = [dask.delayed(shards.describe)(shard, has_classes) for shard in kept]
        counts, tags = zip(*self._cluster.compute(tasks), strict=True)
        self._kept, self.counts = list(itertools.compress(kept, counts)), list(filter(None, counts))
        if not self._kept:
            raise ValueError(NOTHING)
        self.tags = [own for own in tags if own is not None]  # as `shards.describe` gives them

    def _learn(
        self,
        source: sources.Source,
        name: MetricLike,
        p: float | None,
        given: Mapping[str, Any] | None,
        standardise: bool,
    ) -> tuple[FittedMetric, Scaling | None]:
        """One metric for all shards. It learns from them what it would learn from all the rows."""
        known = facts(name)
        if known.is_precomputed:
            raise ValueError("metric='precomputed' cannot be sharded.")
        parameters = {key: value for key, value in dict(given or {}).items() if value is not None}
        origin, scaling = np.broadcast_to(0.0, (1, self.columns)), None
        learns = known.learns(parameters)
        if standardise or learns or known.whitens:
            moments, sample = self._summary(source, known.limits, learns and known.whitens)
            origin, spread = np.median(sample, axis=0, keepdims=True), moments.spread(1)
            if standardise:
                scaling = _scaling(moments)
                origin, sizes = scaling(origin), scaling.deviations
                spread = spread / sizes / (sizes[:, None] if spread.ndim == 2 else sizes)
            if learns:
                parameters["V"] = spread if known.whitens else usable_variances(spread)
        return FittedMetric.find(name, p, parameters, origin, 1), scaling

    def _summary(self, source: sources.Source, limits: Limits, products: bool) -> shards.Summary:
        """Two passes over the rows: see `metrics.moments`."""
        first, second = (
            _task(shards.extent, "nearkin_extent"),
            _task(shards.summary, "nearkin_sums"),
        )
        tasks = [first(part, at, limits) for at, part in enumerate(source.parts)]
        counts, extents = zip(*self._cluster.compute(tasks), strict=True)
        if not any(counts):
            raise ValueError(NOTHING)
        whole = functools.reduce(operator.add, filter(None, extents))
        *starts, total = itertools.accumulate(counts, initial=0)
        tasks = [
            second(part, at, limits, whole, (starts[at], total), products)
            for at, part in enumerate(source.parts)
            if counts[at]
        ]
        ((moments, sample),) = self._cluster.compute([_tree(dask.delayed(shards.combined), tasks)])
        return moments, sample

    def answer(
        self, queries: Any, k: int, finish: Callable[[Found], Any], likes: list[Array]
    ) -> list[Any]:
        """The arrays that `finish` makes of each query's k nearest rows. They are like `likes`.

        For a Dask collection they are Dask arrays, and nothing is computed.
        """
        k, arguments = check_k(k, sum(self.counts)), (self.columns, self._fitted, self.scaling)
        is_lazy = sources.is_lazy(queries)
        if is_lazy:
            table = sources.opened(queries, "queries")
            is_named = self.names is not None and hasattr(table, "columns")
            source = sources.read(table, "queries", self._own_columns(table) if is_named else None)
            if source.columns != self.columns:
                raise ValueError(
                    f"queries has {source.columns} columns, but the rows have {self.columns}."
                )
            ready = _task(lambda *part: shards.ready_part(*part, *arguments), "nearkin_queries")
            batches = [ready(part, at) for at, part in enumerate(source.parts)]
        else:
            if self.names is not None and hasattr(queries, "columns"):
                own = self._own_columns(queries)
                queries = queries.select(own) if hasattr(queries, "column_names") else queries[own]
            checked = shards.ready(queries, *arguments)
            parts = pieces(checked.shape[0], self._batch_size(checked.shape[0], k)) or [slice(0)]
            batches = [dask.delayed(checked[part], traverse=False) for part in parts]
        tasks = [_task(finish, "nearkin_finish")(self._search(own, k)) for own in batches]
        if not is_lazy:
            return list(map(np.concatenate, zip(*self._cluster.compute(tasks), strict=True)))
        return [
            sources.as_array([task[at] for task in tasks], source.sizes, like)
            for at, like in enumerate(likes)
        ]

    def _own_columns(self, frame: Any) -> list[Any]:
        """The frame's labels for the indexed columns. It may have others, in any order."""
        labels = {str(label): label for label in getattr(frame, "column_names", frame.columns)}
        for name in self.names or ():
            if name not in labels:
                raise ValueError(f"queries has no column {name!r}, only {list(labels)}.")
        return [labels[name] for name in self.names or ()]

    def _batch_size(self, queries: int, k: int) -> int:
        """So that tasks are short, lists are small, and every thread has work."""
        sharing = -(-self._cluster.threads() // len(self._kept))
        size = max(LEAST_BATCH, min(BATCH_PAIRS // max(self.counts), -(-queries // sharing)))
        size = max(1, min(size, BATCH_CELLS // max(k, self.columns // 4)))
        return -(-queries // max(1, -(-queries // size)))

    def _search(self, batch: Any, k: int) -> Any:
        starts, search = (
            itertools.accumulate(self.counts, initial=0),
            _task(shards.search, "nearkin_search"),
        )
        lists = [search(shard, batch, k, at) for shard, at in zip(self._kept, starts, strict=False)]
        return _tree(_task(partial(shards.merged, k), "nearkin_merge"), lists)


def _scaling(moments: Moments) -> Scaling:
    means, spread = moments.means(), moments.spread(0)
    variances = spread.diagonal() if spread.ndim == 2 else spread
    # As in StandardScaler, a column that varies only by rounding is not magnified.
    noise = np.maximum(np.square(moments.counts.astype(float) * means * 2.0**-52), 1e-300)
    return Scaling(means, np.sqrt(np.where(variances > noise, variances, 1)))


def _task(function: Callable[..., Any], name: str) -> Any:
    """A delayed function whose calls have this name, by which the scheduler knows them."""
    return lambda *arguments: dask.delayed(function)(
        *arguments, dask_key_name=f"{name}-{uuid.uuid4().hex}"
    )


def _tree(join: Callable[[list[Any]], Any], tasks: list[Any]) -> Any:
    while len(tasks) > 1:
        tasks = [join(tasks[part]) for part in pieces(len(tasks), FAN_IN)]
    return tasks[0]
