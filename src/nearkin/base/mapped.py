"""Rows that lie in a memory-mapped file, and whether this process has room to index them.

Rows that fit in memory are always copied. The others are read through `MappedRows`.
"""

import contextlib
import mmap
import os
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from zlib_ng.zlib_ng import crc32

from nearkin.base.arrays import Array, Numbers
from nearkin.base.threads import pieces, run, thread_count

MAPPED_BYTES = 2**25  # smaller arrays always count as fitting
ASSUMED_MEMORY = 2**33  # where the system does not say
BLOCK_BYTES = 2**19  # of rows that share a checksum; a block stays in cache while it is checked
SECONDS_PER_BYTE = 2e-10  # to copy and check
CGROUPS, OWN_PROCESS = Path("/sys/fs/cgroup"), Path("/proc/self")


class MappedRows:
    """Rows that stay in their file. A read gives what they held at first, or raises OSError.

    Each block has a checksum, since a file's date misses writes through another map.
    """

    def __init__(self, values: Array, n_jobs: int | None) -> None:
        self._values, self._map, self._n_jobs = values, map_of(values), n_jobs
        self._block_rows = max(1, BLOCK_BYTES // (values.shape[1] * values.itemsize))
        self._blocks = pieces(len(values), self._block_rows)
        self._size, self._checksums = self._file_size(), np.empty(len(self._blocks), np.uint32)

        def note(block: int) -> None:
            self._checksums[block] = crc32(np.ascontiguousarray(values[self._blocks[block]]).data)

        run(note, range(len(self._blocks)), self._threads(len(self._blocks)))

    def whole(self) -> Array:
        """The map itself, once all of it has been checked."""
        run(self._checked, range(len(self._blocks)), self._threads(len(self._blocks)))
        return self._values

    def read(self, which: slice | Numbers) -> Array:
        """A copy of these rows."""
        numbers = (
            np.arange(*which.indices(len(self._values))) if isinstance(which, slice) else which
        )
        order = np.argsort(numbers, kind="stable")
        blocks, offsets = np.divmod(numbers[order], self._block_rows)
        edges = [*np.flatnonzero(np.diff(blocks, prepend=-1)).tolist(), len(numbers)]
        rows = np.empty((len(numbers), self._values.shape[1]), self._values.dtype)

        def copy(own: slice) -> None:
            block = self._checked(blocks[own.start])
            if isinstance(which, slice):
                rows[own] = block[offsets[own.start] : offsets[own.stop - 1] + 1]
            else:
                rows[order[own]] = block[offsets[own]]

        run(copy, map(slice, edges, edges[1:]), self._threads(len(edges) - 1))
        return rows

    def _checked(self, block: int) -> Array:
        """A copy of a block. It is the copy that is checked, so no write can slip in between."""
        if self._file_size() >= self._size:  # reading beyond a file's end would kill the process
            rows = np.array(self._values[self._blocks[block]], order="C")
            if crc32(rows.data) == self._checksums[block]:
                return rows
        raise OSError(
            "The file of this index's rows has changed. They are too large to copy into memory, "
            "so every search reads them from it. Build or load the index again."
        )

    def _file_size(self) -> int:
        with contextlib.suppress(OSError):  # the map has no file
            return self._map.size() if self._map is not None else 0
        return 0

    def _threads(self, blocks: int) -> int:
        return thread_count(self._n_jobs, blocks * BLOCK_BYTES * SECONDS_PER_BYTE)


def map_of(values: object) -> mmap.mmap | None:
    """The memory map that this array is a view of, if any."""
    while isinstance(values, np.ndarray | memoryview):
        values = values.base if isinstance(values, np.ndarray) else values.obj
    return values if isinstance(values, mmap.mmap) else None


def outgrows_memory(values: object, *, is_widened: bool = False) -> bool:
    """Whether these are mapped rows whose engine might not fit. Widened ones get a float64 copy."""
    if not isinstance(values, np.ndarray) or values.nbytes < MAPPED_BYTES:
        return False
    return map_of(values) is not None and is_too_large(values.shape, values.itemsize, is_widened)


def is_too_large(shape: tuple[int, ...], itemsize: int, is_widened: bool) -> bool:
    """Whether an engine for rows of this shape would take over half of the memory allowed."""
    if len(shape) != 2 or shape[0] * shape[1] * itemsize < MAPPED_BYTES:
        return False
    value_bytes = max(itemsize, 4) + 10 * is_widened
    return 2 * shape[0] * (shape[1] * value_bytes + 16) > allowed_bytes()


def allowed_bytes() -> int:
    """The least of the machine's memory, its container's, and what the process's limits leave."""
    if sys.platform == "win32":
        return ASSUMED_MEMORY
    import resource

    limits = [os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE, *_container_limits()]
    pages = "".join(_lines(OWN_PROCESS / "statm")).split() or ["0"] * 6
    for kind, used in ((resource.RLIMIT_AS, pages[0]), (resource.RLIMIT_DATA, pages[5])):
        if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            limits.append(limit - int(used) * mmap.PAGESIZE)
    return min(limits)


def _container_limits() -> Iterator[int]:
    """Those of this process's control group and the groups above it, in either version."""
    for line in _lines(OWN_PROCESS / "cgroup"):
        _, controller, group = line.split(":", 2)
        if name := {"": "memory.max", "memory": "memory.limit_in_bytes"}.get(controller):
            own = Path(group.lstrip("/"))
            for folder in (own, *own.parents):
                limits = _lines(CGROUPS / controller / folder / name)
                yield from (int(limit) for limit in limits if limit.isdigit())


def _lines(path: Path) -> list[str]:
    with contextlib.suppress(OSError):
        return path.read_text().splitlines()
    return []
