"""`ShardedIndex`: search over shards, with ids."""

from collections.abc import Iterable, Mapping
from operator import itemgetter
from typing import Any

import numpy as np

from nearkin.base.checks import check_k
from nearkin.distributed import sources
from nearkin.distributed.coordinator import Shards
from nearkin.index.ids import check_ids
from nearkin.metrics.table import MetricLike


class ShardedIndex:
    """Search over rows that are spread across Dask's workers.

    Each partition becomes an `Index` on one worker, and stays there while this object lives.
    Unless a `recall` is given, answers are those of a single `Index` of all the rows.

    Parameters
    ----------
    rows : Dask array, Dask frame, or the path of a folder of Parquet files
    metric, p, metric_params
        As for `Index`, except "precomputed".
    ids : column name or Dask collection, optional
        Integers, strings or UUIDs to report in place of row numbers.
    columns : list of column names, optional
        The columns to search. By default, all except `ids`.
    client : distributed.Client, optional
        By default the current client, or without one Dask's local threads.
    recall : float, optional
        As for `Index`. Each shard tunes itself to it, or stays exact if it is small.
    """

    def __init__(
        self,
        rows: Any,
        metric: MetricLike = "euclidean",
        p: float | None = None,
        ids: Any = None,
        *,
        metric_params: Mapping[str, Any] | None = None,
        columns: Iterable[str] | None = None,
        client: Any = None,
        recall: float | None = None,
    ) -> None:
        if not (ids is None or isinstance(ids, str) or sources.is_lazy(ids)):
            ids = check_ids(ids, len(ids))  # all together, while they are still the user's own
        source, self.metric = sources.read(rows, "rows", columns, ids, "ids"), metric
        self._shards = Shards(source, (metric, p, metric_params), client, check_ids, recall=recall)
        self.recall = self._shards.recall

    def __len__(self) -> int:
        return sum(self._shards.counts)

    def __repr__(self) -> str:
        size = f"{len(self):,} rows × {self._shards.columns:,} columns"
        return (
            f"<ShardedIndex of {size} in {len(self._shards.counts)} shards, metric={self.metric!r}>"
        )

    def search(self, queries: Any, k: int = 10) -> tuple[Any, Any]:
        """The distances and ids of each query's k nearest rows, both of shape (n_queries, k).

        With fewer than k rows, they have a column for each row.
        They are NumPy arrays, or lazy Dask arrays if `queries` is a Dask collection or a folder.
        """
        k, tags = min(check_k(k), len(self)), self._shards.tags
        id_type = np.result_type(*tags) if tags else np.dtype(np.int64)
        likes = [np.empty((0, k)), np.empty((0, k), id_type)]
        distances, ids = self._shards.answer(queries, k, itemgetter(0, 2 if tags else 1), likes)
        return distances, ids
