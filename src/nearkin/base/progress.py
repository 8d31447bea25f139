"""How long loops tell a watcher, such as a bar on a terminal, how far they have come.

A report is the name of a stage and the share of it that is done. One call may pass through several
stages, and through one more than once. Reports come from any thread, but one at a time.
"""

import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar

from nearkin.base.threads import run

Watcher = Callable[[str, float], None]

SEARCHING = "Searching"

_watcher: ContextVar[Watcher | None] = ContextVar("watcher", default=None)


@contextlib.contextmanager
def watched(watcher: Watcher | None) -> Iterator[None]:
    """Send this watcher the reports of the loops that start inside, in this thread."""
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)


def report(stage: str, done: float) -> None:
    if watcher := _watcher.get():
        watcher(stage, done)


def run_stage[T](stage: str, work: Callable[[T], object], tasks: Sequence[T], threads: int) -> None:
    """`threads.run`, with a report after each task. Loops inside a task report nothing."""
    if len(tasks) <= threads or (watcher := _watcher.get()) is None:  # one round has no midway
        run(work, tasks, threads)
        return
    lock, done = threading.Lock(), 0

    def reporting(task: T) -> None:
        nonlocal done
        work(task)
        with lock:
            done += 1
            watcher(stage, done / len(tasks))

    watcher(stage, 0.0)
    with watched(None):
        run(reporting, tasks, threads)
