"""Write a file so that it appears whole or not at all."""

import contextlib
import errno
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO


def is_stream(path: str | os.PathLike[str]) -> bool:
    """Whether a name stands for a file that is open already, as /dev/stdout does."""
    pattern = r"/dev/std(out|err)|/(dev|proc/\w+)/fd/\d+"
    return re.fullmatch(pattern, os.path.abspath(path)) is not None


@contextlib.contextmanager
def whole_file(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A binary file that replaces `path` once the block ends without an error.

    A link is followed, and a file that is replaced keeps its permissions. A device or a pipe
    cannot be replaced, so it is written to directly; a file behind /dev/stdout is added to.
    """
    if is_stream(path) or (os.path.exists(path) and not os.path.isfile(path)):
        with open(path, "ab" if os.path.isfile(path) else "wb") as file:
            yield file
        return
    target = Path(os.path.realpath(path))
    if target.exists() and not os.access(target, os.W_OK):  # renaming would not ask
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), os.fspath(path))
    draft = target.with_name(f".{target.name[:40]}.{os.urandom(6).hex()}.part")
    try:
        with open(draft, "xb") as file:
            with contextlib.suppress(OSError):  # a new file, or a file system without modes
                shutil.copymode(target, draft)
            yield file
        # The caller may have closed the file, as a text wrapper does.
        with open(draft, "r+b") as written:
            os.fsync(written.fileno())
        os.replace(draft, target)
    except OSError as error:
        if error.errno and error.filename in (None, str(draft)):
            raise OSError(error.errno, error.strerror, os.fspath(path)) from error
        raise
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()
