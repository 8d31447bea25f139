"""Rows that lie in a memory-mapped file, and whether this process has room to index them."""

import contextlib
import mmap
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

MAPPED_BYTES = 2**25  # smaller arrays are copied, which frees their file
ASSUMED_MEMORY = 2**33  # where the system does not say
CGROUPS, OWN_PROCESS = Path("/sys/fs/cgroup"), Path("/proc/self")


def _large_map(values: Any) -> mmap.mmap | None:
    if not isinstance(values, np.ndarray) or values.nbytes < MAPPED_BYTES:
        return None
    while isinstance(values, np.ndarray):
        values = values.base
    return values if isinstance(values, mmap.mmap) else None


def stays_in_file(values: Any) -> bool:
    """Whether an index reads these rows where they are, instead of copying them."""
    file = _large_map(values)
    return file is not None and memoryview(file).readonly


def outgrows_memory(values: Any, *, is_widened: bool = False) -> bool:
    """Whether these are mapped rows whose engine might not fit. Widened ones get a float64 copy."""
    if _large_map(values) is None:
        return False
    value_bytes = max(values.itemsize, 4) + 10 * is_widened
    return bool(2 * len(values) * (values.shape[1] * value_bytes + 16) > allowed_bytes())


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
