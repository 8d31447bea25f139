"""What it costs this process to start an engine, and how much of that has been repaid.

Nobody knows how many searches are still to come. So a process counts the time that it has lost for
want of an engine, and starts that engine once the loss is as large as the cost. It then spends at
most a small multiple of what perfect foresight would have spent.
"""

import contextlib
import contextvars
import sys
from collections import defaultdict
from collections.abc import Iterator

from nearkin.engines import costs
from nearkin.jit import cache

# Work tends to go on, so each second lost counts as this many. Loading is a small bet.
HOPE_FOR_COMPILING, HOPE_FOR_LOADING = 1.5, 8.0

# What the program has said of its future: "one job", "long run", or nothing.
_outlook = contextvars.ContextVar("outlook", default="")


def one_job() -> contextlib.AbstractContextManager[None]:
    """For a process that ends after this block, so that no later work can repay a start."""
    return _with_outlook("one job")


def long_run() -> contextlib.AbstractContextManager[None]:
    """For a process in which every start will be repaid, such as a benchmark of the kernels."""
    return _with_outlook("long run")


@contextlib.contextmanager
def _with_outlook(outlook: str) -> Iterator[None]:
    token = _outlook.set(outlook)
    try:
        yield
    finally:
        _outlook.reset(token)


class Ledger:
    """The account of each set of kernels, by a name that is fit for a file.

    Threads take no lock: at worst, a loss goes uncounted.
    """

    def __init__(self) -> None:
        self._loaded: set[str] = set()
        self._lost: defaultdict[str, float] = defaultdict(float)
        self._saved: defaultdict[str, float] = defaultdict(float)  # the part of that on disk
        self._earlier: dict[str, float] = {}

    def is_loaded(self, kernels: str) -> bool:
        return kernels in self._loaded

    def owed(self, kernels: str, compiling: float, saving: float) -> float:
        """The part of a start that is not yet repaid. The job at hand would gain `saving`."""
        if kernels in self._loaded or _outlook.get() == "long run":
            return 0.0
        lost, earlier = self._lost[kernels], self._lost_earlier(kernels)
        if earlier == float("inf"):
            has_numba = "nearkin.jit.runtime" in sys.modules
            cost = costs.LOADING_KERNELS + (0.0 if has_numba else costs.IMPORTING_NUMBA)
            hope = HOPE_FOR_LOADING
        else:
            # Otherwise a program that is run again and again would never compile. Only one that
            # would gain from compiled kernels pays for them.
            would_gain = lost + saving > costs.IMPORTING_NUMBA + costs.LOADING_KERNELS
            cost, hope = compiling - earlier * would_gain, HOPE_FOR_COMPILING
        return max(0.0, cost - lost * (1.0 if _outlook.get() == "one job" else hope))

    def lose(self, kernels: str, seconds: float) -> None:
        """Note that these kernels would have saved so much."""
        self._lost[kernels] += seconds
        unsaved = self._lost[kernels] - self._saved[kernels]
        if unsaved > costs.IMPORTING_NUMBA + costs.LOADING_KERNELS:
            self._saved[kernels] += unsaved
            cache.write(f"lost.{kernels}", repr(_on_disk(kernels) + unsaved).encode())

    def load(self, kernels: str) -> None:
        """Note that these kernels are in this process, and so in the disk cache too."""
        if kernels not in self._loaded:
            self._loaded.add(kernels)
            if _on_disk(kernels) < float("inf"):
                cache.write(f"lost.{kernels}", b"inf")

    def _lost_earlier(self, kernels: str) -> float:
        if kernels not in self._earlier:
            self._earlier[kernels] = _on_disk(kernels)
        return self._earlier[kernels]


def _on_disk(kernels: str) -> float:
    """The seconds that all processes have lost, or infinity once one of them has compiled."""
    return float(cache.read(f"lost.{kernels}") or 0)


ledger = Ledger()
