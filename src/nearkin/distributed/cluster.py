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

# Names of the tasks that make or read a shard.
BUILD, SEARCH = "nearkin_build", "nearkin_search"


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
        threads = self._client.nthreads() if self._client else {}
        if not threads:
            return self.keep(tasks)
        self._client.run_on_scheduler(_forbid_stealing)
        shares: dict[str, list[int]] = {worker: [] for worker in threads}
        loads = dict.fromkeys(threads, 0)
        for at in sorted(range(len(tasks)), key=lambda at: -sizes[at]):
            worker = min(loads, key=lambda own: (loads[own] + sizes[at]) / threads[own])
            shares[worker].append(at)
            loads[worker] += sizes[at]
        kept: dict[int, Any] = {}
        with _sending_data():
            for worker, share in shares.items():
                own, wish = [tasks[at] for at in share], _wish([worker])
                kept.update(
                    zip(share, self._client.persist(own, **wish) if own else [], strict=True)
                )
        return [kept[at] for at in range(len(tasks))]

    def beside(self, kept: Sequence[Any], *, wait: bool = False) -> list[dict[str, Any]]:
        """For each kept result, the annotations that send a task to where it is now."""
        if not self._client:
            return [{} for _ in kept]
        futures = self._client.futures_of(list(kept))
        if wait:
            with self._client.as_current():
                sys.modules["distributed"].wait(futures)
        holders = self._client.who_has(futures)
        return [_wish(holders.get(task.key, ())) for task in kept]


def _wish(workers: Sequence[str]) -> dict[str, Any]:
    return {"workers": list(workers), "allow_other_workers": True} if workers else {}


def _forbid_stealing() -> None:
    """An idle worker would take a busy one's tasks, and with them a copy of their shard."""
    from distributed import stealing

    if hasattr(stealing, "fast_tasks"):  # the names that are never stolen; not a public interface
        stealing.fast_tasks.update((BUILD, SEARCH))


@contextlib.contextmanager
def _sending_data() -> Iterator[None]:
    """Queries and models travel in the graph: unlike scattered data, it outlives any worker."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        yield
