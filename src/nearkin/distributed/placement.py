"""Have the scheduler send each task that reads a shard to the worker that holds it.

Left alone, Dask would copy shards to whichever worker is less busy, until each held them all.
Annotations cannot say this: optimising a Dask array drops them, and they go stale when a shard is
rebuilt. The restrictions are loose, so they lapse when their worker dies.
"""

from collections.abc import Iterable
from typing import Any

from distributed import SchedulerPlugin, stealing

from nearkin.distributed.shards import BUILD


class StayWithShards(SchedulerPlugin):  # type: ignore[misc]
    name, idempotent = "nearkin", True

    async def start(self, scheduler: Any) -> None:
        self._tasks = scheduler.tasks
        _forbid_stealing(BUILD)

    def update_graph(self, scheduler: Any, *, tasks: Iterable[Any], **rest: Any) -> None:
        for task in filter(None, map(self._tasks.get, tasks)):
            for needed in task.dependencies:
                if needed.prefix.name == BUILD:
                    _send(task, needed)

    def transition(self, key: Any, start: str, finish: str, *details: Any, **rest: Any) -> None:
        if finish == "memory" and self._tasks[key].prefix.name == BUILD:
            for task in self._tasks[key].dependents:
                _send(task, self._tasks[key])


def _send(task: Any, shard: Any) -> None:
    if shard.who_has:
        task.worker_restrictions = {worker.address for worker in shard.who_has}
        task.loose_restrictions = True
        _forbid_stealing(task.prefix.name)


def _forbid_stealing(name: str) -> None:
    """An idle worker may steal a loosely restricted task, unless its name is in this set."""
    stealing.fast_tasks.add(name)
