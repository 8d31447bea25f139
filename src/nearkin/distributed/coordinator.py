"""The client's side: one `Index` for each partition, and a tree of merges above them."""

import itertools
import math
import uuid
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import dask
import numpy as np

from nearkin.base.arrays import Array
from nearkin.base.checks import check_k
from nearkin.base.results import BATCH_CELLS
from nearkin.base.threads import pieces
from nearkin.distributed import shards, sources
from nearkin.distributed.cluster import Cluster
from nearkin.distributed.shards import BUILD, Found, Moments, Scaling
from nearkin.metrics.fitted import FittedMetric
from nearkin.metrics.table import first_limits

FAN_IN = 8  # lists that one task merges
BATCH_PAIRS = 2**31  # rows × queries in a task: seconds of work, which a dead worker loses
LEAST_BATCH = 256  # fewer queries would not share a shard's trip from memory
NOTHING = "There is nothing to search: every partition of the rows is empty."


class Shards:
    """Rows on the workers, with a tag for each if the source has them."""

    def __init__(
        self,
        source: sources.Source,
        metric: tuple[Any, float | None, Mapping[str, Any] | None],
        client: Any,
        check_tags: Callable[[Any, int], Array],
        *,
        standardise: bool = False,
        has_classes: bool = False,
    ) -> None:
        """`metric` holds its name, p and its parameters."""
        self._cluster, self.columns, self.names = Cluster(client), source.columns, source.names
        self._fitted, self.scaling = self._learn(source, *metric, standardise)
        build = partial(
            shards.build, fitted=self._fitted, scaling=self.scaling, check_tags=check_tags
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
        self, source: sources.Source, name: Any, p: Any, given: Any, standardise: bool
    ) -> tuple[FittedMetric, Scaling | None]:
        """One measure for all shards. What it learns comes from a pass over all of their rows."""
        if name == "precomputed":
            raise ValueError("metric='precomputed' cannot be sharded.")
        parameters = {key: value for key, value in dict(given or {}).items() if value is not None}
        centre, scaling = np.broadcast_to(0.0, self.columns), None
        is_full = name == "mahalanobis"
        learns = (is_full or name == "seuclidean") and not {"V", "VI"} & set(parameters)
        if standardise or learns or is_full:
            counts, centre, squares = self._moments(source, name, is_full)
            if standardise:
                variances = (squares.diagonal() if is_full else squares) / np.maximum(counts, 1)
                # As in StandardScaler, a column that varies only by rounding is not magnified.
                noise = np.maximum(np.square(counts * centre * 2.0**-52), 1e-300)
                deviations = np.sqrt(np.where(variances > noise, variances, 1))
                scaling, centre = Scaling(centre, deviations), np.zeros(self.columns)
                squares = squares / deviations / (deviations[:, None] if is_full else deviations)
            if learns:
                spread = squares / np.maximum(counts - 1, 1)
                parameters["V"] = spread if is_full else np.where(spread > 1e-300, spread, 1)
        return FittedMetric.find(name, p, parameters, centre[None], 1), scaling

    def _moments(self, source: sources.Source, name: Any, has_products: bool) -> Moments:
        measure = partial(shards.moments, limits=first_limits(name), has_products=has_products)
        parts = [_task(measure, "nearkin_moments")(*pair[::-1]) for pair in enumerate(source.parts)]
        (found,) = self._cluster.compute([_tree(dask.delayed(shards.combined), parts)])
        if found is None:
            raise ValueError(NOTHING)
        return Moments(*found)

    def answer(
        self, queries: Any, k: Any, finish: Callable[[Found], Any], likes: list[Array]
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


def _task(function: Callable[..., Any], name: str) -> Any:
    """A delayed function whose calls have this name, by which the scheduler knows them."""
    return lambda *arguments: dask.delayed(function)(
        *arguments, dask_key_name=f"{name}-{uuid.uuid4().hex}"
    )


def _tree(join: Callable[[list[Any]], Any], tasks: list[Any]) -> Any:
    while len(tasks) > 1:
        tasks = [join(tasks[part]) for part in pieces(len(tasks), FAN_IN)]
    return tasks[0]
