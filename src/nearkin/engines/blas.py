"""Keep BLAS to the calling thread, while our own threads share out a job of matrix products."""

import contextlib
import os
import threading
from collections.abc import Iterator


class _Limit:
    """BLAS has one setting for the process, so the first job in sets it and the last out resets."""

    def __init__(self) -> None:
        import threadpoolctl

        self._libraries = threadpoolctl.ThreadpoolController()
        self._lock, self._jobs, self._undo = threading.Lock(), 0, contextlib.ExitStack()

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        with self._lock:
            if not self._jobs:
                self._undo.enter_context(self._libraries.limit(limits=1, user_api="blas"))
            self._jobs += 1
        try:
            yield
        finally:
            with self._lock:
                self._jobs -= 1
                if not self._jobs:
                    self._undo.close()


_limits: dict[int, _Limit] = {}  # by process, since a forked child must not inherit a held lock


def on_one_thread() -> contextlib.AbstractContextManager[None]:
    """Within this block, BLAS starts no threads of its own."""
    process = os.getpid()
    return (_limits.get(process) or _limits.setdefault(process, _Limit())).held()
