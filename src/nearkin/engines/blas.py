"""Keep BLAS to the calling thread, while our own threads share out a job of matrix products."""

import contextlib
import os
import threading
from collections.abc import Iterator

from nearkin.base.threads import thread_count

SHORT_SECONDS = 0.03  # such a job does not repay the search for BLAS's setting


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


@contextlib.contextmanager
def shared_out(n_jobs: int | None, seconds: float) -> Iterator[int]:
    """Gives the number of our threads for a job of this length. BLAS starts none beside them."""
    if seconds < SHORT_SECONDS:
        yield 1
        return
    process = os.getpid()
    with (_limits.get(process) or _limits.setdefault(process, _Limit())).held():
        yield thread_count(n_jobs, seconds)
