"""Where tasks run: on a client's workers, or on Dask's local scheduler.

Placements are wishes, never demands. When a worker dies, Dask runs its tasks elsewhere, and builds
its shards again from their source.
"""

import contextlib
import sys
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import dask
from dask.system import CPU_COUNT


class Cluster:
    def __init__(self, client: Any) -> None:
        """Without a client, Dask's current one if there is any."""
        if client is None and "distributed" in sys.modules:
            with contextlib.suppress(ValueError):
                client = sys.modules["distributed"].default_client()
        self._client = client
        self._scheduler = client or dask.config.get("scheduler", None) or "threads"

    def threads(self) -> int:
        return max(1, sum(self._client.nthreads().values()) if self._client else CPU_COUNT)

    def compute(self, tasks: Sequence[Any]) -> list[Any]:
        with _sending_data():
            return list(dask.compute(*tasks, scheduler=self._scheduler))

    def keep(self, tasks: Sequence[Any]) -> list[Any]:
        """Start these tasks. Returns tasks that stand for their results, which are kept."""
        with _sending_data():
            kept = self._client.persist(list(tasks)) if self._client else None
            return list(kept or dask.persist(*tasks, scheduler=self._scheduler))

    def spread(self, tasks: Sequence[Any], sizes: Sequence[int]) -> list[Any]:
        """`keep`, with the same total size for each thread, since the slowest sets the pace."""
        if not self._client:
            return self.keep(tasks)
        from nearkin.distributed.placement import StayWithShards

        self._client.register_plugin(StayWithShards())
        threads = self._client.nthreads()
        if not threads:
            return self.keep(tasks)
        shares: dict[str, list[int]] = {worker: [] for worker in threads}
        loads = dict.fromkeys(threads, 0)
        for at in sorted(range(len(tasks)), key=lambda at: -sizes[at]):
            worker = min(loads, key=lambda own: (loads[own] + sizes[at]) / threads[own])
            shares[worker].append(at)
            loads[worker] += sizes[at]
        kept: dict[int, Any] = {}
        with _sending_data():
            for worker, share in shares.items():
                own = [tasks[at] for at in share]
                own = own and self._client.persist(own, workers=[worker], allow_other_workers=True)
                kept.update(zip(share, own, strict=True))
        return [kept[at] for at in range(len(tasks))]


@contextlib.contextmanager
def _sending_data() -> Iterator[None]:
    """Queries and models travel in the graph: unlike scattered data, it outlives any worker."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        yield
