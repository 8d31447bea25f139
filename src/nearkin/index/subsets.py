"""Remember the filters that a segment has met, since the same ones tend to come again.

A subset may include removed rows, so one that follows from the rows themselves outlasts updates.
Threads take no lock: at worst, a subset is forgotten or indexed twice.
"""

import itertools
import weakref
from collections.abc import Hashable
from functools import cached_property

import numpy as np

from nearkin.base.arrays import Array, Mask, Numbers
from nearkin.base.results import ABSENT
from nearkin.engines.contract import Engine

MOST_SUBSETS = 2048
# The memory for lists of rows, and that for engines: a share of the segment's, plus some bytes.
LIST_SHARE, LIST_BYTES = 1 / 16, 2**25
ENGINE_SHARE, ENGINE_BYTES = 1 / 6, 2**26
IDLE = 4096  # filtered searches without a use, after which an engine makes way for another

# A copy of the ids that a subset was made from, where its key alone cannot tell.
Witness = Array | list[object] | None


class Subset:
    """The rows of a segment that a filter allows."""

    engine: Engine | None = None  # of `numbers` alone
    bits: Array | None = None  # `mask`, as kernels take it
    witness: Witness = None
    is_kept = False
    spent = 0.0  # seconds that searches have taken for want of an engine
    used = 0  # the time of its last use, counted in filtered searches
    counted = 0, 0  # of the last view that asked: its surviving rows, and those of them in here

    def __init__(self, found: Numbers, rows: int) -> None:
        """`found` may be in any order, with repeats and numbers outside the segment's `rows`."""
        self.found, self.rows = found, rows

    @cached_property
    def numbers(self) -> Numbers:
        """In order, once each."""
        return distinct(self.found, self.rows)

    @cached_property
    def mask(self) -> Mask:
        return _mask(self.numbers, self.rows)

    @property
    def nbytes(self) -> int:
        """At most, apart from its engine. Only one that is not narrow ever needs its mask."""
        size = len(self.found)
        return size * (8 if self.witness is None else 16) + self.rows * (50 * size > self.rows)


class Subsets:
    def __init__(self, rows: int, row_bytes: int, *, keeps_engines: bool) -> None:
        self._list_room = min(LIST_SHARE * rows * row_bytes + LIST_BYTES, 2**10 * rows)
        self._engine_room = keeps_engines * min(
            ENGINE_SHARE * rows + ENGINE_BYTES / row_bytes, 4 * rows
        )
        self._known: dict[Hashable, Subset] = {}
        self._links: dict[Hashable, weakref.ref[Subset]] = {}
        self._seen: set[Hashable] = set()
        self._engines: list[Subset] = []
        self._bytes, self._clock = 0, itertools.count(1)

    def recall(self, key: Hashable, witness: Witness) -> Subset | None:
        """The subset that was kept under this key, if it was made from the same ids."""
        subset = self._known.get(key)
        if subset is None or not (witness is None or _are_equal(witness, subset.witness)):
            return None
        subset.used = next(self._clock)
        return subset

    def is_new(self, key: Hashable) -> bool:
        """Whether this is the first time lately that this key is asked about."""
        if key in self._seen:
            return False
        if len(self._seen) >= MOST_SUBSETS:
            self._seen.clear()
        self._seen.add(key)
        return True

    def keep(self, key: Hashable, witness: Witness, subset: Subset) -> Subset:
        """A subset of the same rows, which `recall` will find. The caller's arrays are copied."""
        kept = Subset(subset.numbers.copy(), subset.rows)
        kept.numbers, kept.is_kept, kept.used = kept.found, True, next(self._clock)
        kept.witness = None if witness is None else witness.copy()
        self._bytes += kept.nbytes
        if self._bytes > self._list_room or len(self._known) >= MOST_SUBSETS:
            self._forget_half()
            self._bytes += kept.nbytes
        self._known[key] = kept
        return kept

    def link(self, key: Hashable, subset: Subset) -> None:
        """Note a second key for a subset, unless it is None. That does not keep the subset."""
        if len(self._links) >= MOST_SUBSETS:
            self._links = {}
        if key is not None:
            self._links[key] = weakref.ref(subset)

    def follow(self, key: Hashable) -> Subset | None:
        link = self._links.get(key)
        subset = link() if link else None
        if subset is not None:
            subset.used = next(self._clock)
        return subset

    def has_room(self, subset: Subset) -> bool:
        """Whether an engine for this subset could be kept. Idle ones are dropped."""
        if not subset.is_kept or len(subset.found) > self._engine_room / 2:
            return False
        for other in self._engines:
            if subset.used - other.used > IDLE:
                other.engine, other.spent = None, 0.0
        self._engines = [other for other in self._engines if other.engine is not None]
        return sum(len(own.found) for own in (subset, *self._engines)) <= self._engine_room

    def give(self, subset: Subset, engine: Engine) -> None:
        subset.engine = engine
        self._engines.append(subset)

    def _forget_half(self) -> None:
        """Those without an engine go first, and among equals those that were used longest ago."""
        known = list(self._known.copy().items())
        known.sort(key=lambda pair: (pair[1].engine is not None, pair[1].used), reverse=True)
        sizes = itertools.accumulate(subset.nbytes for _, subset in known[: MOST_SUBSETS // 2])
        fitting = [size for size in sizes if size <= self._list_room / 2]
        self._known, self._bytes = dict(known[: len(fitting)]), max(fitting, default=0)
        self._engines = [own for _, own in known[: len(fitting)] if own.engine is not None]


def _are_equal(given: Witness, kept: Witness) -> bool:
    if isinstance(given, np.ndarray) and isinstance(kept, np.ndarray):
        return given.dtype == kept.dtype and bool((given == kept).all())
    return type(given) is type(kept) and bool(given == kept)


def _mask(numbers: Numbers, rows: int) -> Mask:
    mask = np.zeros(rows, bool)
    mask[numbers] = True
    return mask


def distinct(numbers: Numbers, rows: int) -> Numbers:
    """Those of the numbers that are in range(rows), in order, once each."""
    if not len(numbers):
        return numbers
    if (numbers[1:] > numbers[:-1]).all():
        return numbers[numbers.searchsorted(0) : numbers.searchsorted(rows)]
    numbers = numbers[numbers.view(np.uint64) < rows]  # unsigned, a negative number is a huge one
    if 64 * len(numbers) > rows:
        return np.flatnonzero(_mask(numbers, rows))
    ordered = np.sort(numbers)
    return ordered.compress(ordered != np.append(ABSENT, ordered[:-1]))


def among(numbers: Numbers, ordered: Numbers) -> Mask:
    """Whether each of the numbers is in a sorted array."""
    if not len(ordered):
        return np.zeros(numbers.shape, bool)
    is_found: Mask = ordered.take(ordered.searchsorted(numbers), mode="clip") == numbers
    return is_found
