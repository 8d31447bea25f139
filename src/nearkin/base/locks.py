"""Locks that are safe across `fork`.

A forked child has only the thread that forked. A lock that another thread held at that moment would
stay held for ever, so each of ours is either replaced in the child or waited for by the fork.
"""

import functools
import os
import threading

# A fork waits for whoever holds this. It is for work that takes other libraries' locks, which a
# child could not replace: importing a module, or compiling.
no_fork = threading.RLock()
_this_process = functools.cache(object)

if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=no_fork.acquire, after_in_parent=no_fork.release, after_in_child=no_fork.release
    )
    os.register_at_fork(after_in_child=_this_process.cache_clear)
    os.register_at_fork(after_in_child=_this_process)
_this_process()  # now, so that no two threads race to make it


class ProcessLock:
    """A lock of which each process has its own. What it guards must be sound at every moment."""

    def __init__(self) -> None:
        self._locks: dict[object, threading.Lock] = {}

    def own(self) -> threading.Lock:
        return self._locks.setdefault(_this_process(), threading.Lock())
