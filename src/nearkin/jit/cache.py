"""Files that outlive a process, kept under a digest of the source that they were made from.

The digest covers every file of `FLOORS`, and nothing in them imports from another floor: an import
contract in pyproject.toml checks that. So no edit to the package can leave a stale kernel. Paths
and times are no part of a name, so a cache survives a reinstall, and a copy into an image.

Nothing here fails. A file that cannot be read whole is absent, and one that cannot be written is
lost. This module does not import Numba.
"""

import contextlib
import functools
import hashlib
import os
import sys
import time
from pathlib import Path

from nearkin.base import IMPORTED_AT

PACKAGE = Path(__file__).parents[1]
FLOORS = "base", "metrics", "jit", "engines"
CHECKSUM_BYTES = 32  # of SHA-256, at the start of each file; damaged machine code could do anything


def covers(module: str) -> bool:
    """Whether an edit to this module changes the digest."""
    return f"{module}.".startswith(tuple(f"nearkin.{floor}." for floor in FLOORS))


def read(name: str) -> bytes | None:
    """What was written under this name, if it is still whole."""
    for folder in _folders():
        with contextlib.suppress(OSError):
            data = (folder / name).read_bytes()
            checksum, content = data[:CHECKSUM_BYTES], data[CHECKSUM_BYTES:]
            if checksum == hashlib.sha256(content).digest():
                return content
    return None


def write(name: str, content: bytes) -> Path | None:
    """Keep `content` in the first folder that takes it, which is returned."""
    for folder in _folders():
        draft = folder / f"{name}.{os.urandom(6).hex()}.part"
        try:
            folder.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(hashlib.sha256(content).digest() + content)
            os.replace(draft, folder / name)
            return folder
        except OSError:
            pass
        finally:
            with contextlib.suppress(OSError):
                draft.unlink()
    return None


def _folders() -> list[Path]:
    """`NUMBA_CACHE_DIR` if it is set; else beside the package, and then in the user's cache."""
    digest = _source_digest()
    if digest is None or not _source_is_unchanged():
        return []
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        return [Path(chosen, "nearkin", digest)]
    users = os.environ.get("LOCALAPPDATA" if sys.platform == "win32" else "XDG_CACHE_HOME")
    users = users or os.path.expanduser("~/.cache")
    beside = PACKAGE / "__pycache__" / "kernels" / digest
    return [beside, Path(users, "nearkin", digest)] if os.path.isabs(users) else [beside]


@functools.cache
def _sources() -> list[Path]:
    return sorted(path for floor in FLOORS for path in PACKAGE.glob(f"{floor}/**/*.py"))


@functools.cache
def _source_digest() -> str | None:
    """None if there are no source files to read, as in a zip file or a frozen program."""
    digest = hashlib.sha256(sys.version.encode())
    try:
        for path in _sources():
            digest.update(repr((path.relative_to(PACKAGE).as_posix(), path.read_bytes())).encode())
    except OSError:
        return None
    return digest.hexdigest()[:16] if _sources() else None


def _source_is_unchanged() -> bool:
    """Modules are imported as they are needed, so after an edit a process may run a mixture."""
    try:
        changes = [at for file in map(os.stat, _sources()) for at in (file.st_mtime, file.st_ctime)]
    except OSError:
        return False
    now = time.time()
    return not any(IMPORTED_AT <= change <= now for change in changes)
