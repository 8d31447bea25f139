"""Share work between the calling thread and one lasting pool.

The pool starts on first need, serves any number of callers at once, and is dropped in a forked
child. The caller always works too, so a busy pool slows a job but never blocks it.
"""

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from queue import SimpleQueue

# Waking a thread costs about 0.1 ms, so each needs several times that much work.
SECONDS_PER_THREAD = 2.5e-4
MOST_THREADS = 1024

_job = threading.local()


class _AbandonedError(Exception):
    """Another thread of this job failed or was interrupted."""


class _Pool:
    """As many threads as the largest job has asked for. ThreadPoolExecutor can start more."""

    def __init__(self) -> None:
        self._calls: SimpleQueue[tuple[Future[None], Callable[[], None]]] = SimpleQueue()
        self._size, self._lock = 0, threading.Lock()

    def offer(self, call: Callable[[], None], threads: int) -> list[Future[None]]:
        """Have up to this many threads make a call that raises nothing, unless it is cancelled."""
        with self._lock, contextlib.suppress(RuntimeError):  # at exit, or at a system limit
            while self._size < threads:
                threading.Thread(target=self._serve, name="nearkin", daemon=True).start()
                self._size += 1
        futures: list[Future[None]] = [Future() for _ in range(min(threads, self._size))]
        for future in futures:
            self._calls.put((future, call))
        return futures

    def _serve(self) -> None:
        while True:
            future, call = self._calls.get()
            if future.set_running_or_notify_cancel():
                call()
                del call  # an idle thread must not keep a job's arrays alive
                future.set_result(None)
            else:
                del call


_pool = functools.cache(_Pool)


@functools.cache
def _cores() -> int:
    import joblib  # knows about affinity and container quotas

    return int(joblib.cpu_count())


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)
    os.register_at_fork(after_in_child=_cores.cache_clear)


def usable_threads() -> int:
    """The cores that this process may use, within the limits that joblib gives its workers."""
    limits = (os.environ.get(name, "") for name in ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS"))
    return min([_cores()] + [int(limit) for limit in limits if limit.isdigit() and int(limit)])


def thread_count(n_jobs: int | None, seconds: float) -> int:
    """How many threads to give a job that would take one of them about `seconds`."""
    useful = int(seconds / SECONDS_PER_THREAD)
    if useful < 2:
        return 1
    if n_jobs is None or n_jobs < 0:
        n_jobs = usable_threads() + 1 + (n_jobs or -1)
    return max(1, min(n_jobs, useful, MOST_THREADS))


def pieces(count: int, size: int) -> list[slice]:
    """Slices of at most `size` that cover range(count)."""
    size = max(1, size)
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def checkpoint() -> None:
    """Give up here if this thread's job has failed elsewhere. Long tasks call it between steps."""
    if getattr(_job, "failures", None):
        raise _AbandonedError


def run[T](work: Callable[[T], object], tasks: Iterable[T], threads: int) -> None:
    """Call `work` on every task. The first failure, Ctrl-C included, stops all and is raised."""
    if threads == 1:
        for task in tasks:
            checkpoint()
            work(task)
        return
    pending = iter(list(tasks))
    failures: list[BaseException] = []

    def drain() -> None:
        outer, _job.failures = getattr(_job, "failures", None), failures
        try:
            for task in pending:
                checkpoint()
                work(task)
        except BaseException as failure:
            failures.append(failure)
        finally:
            _job.failures = outer

    try:
        helpers = _pool().offer(drain, threads - 1)
        drain()
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    except BaseException as failure:
        failures.append(failure)
    if failures:
        raise failures[0]
