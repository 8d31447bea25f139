"""A table inside a .gz, .bz2, .xz or .zip file."""

import bz2
import contextlib
import gzip
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from typing import BinaryIO, cast

from nearkin.tables.files.source import Request
from nearkin.tables.frames import no_such

_OPENERS = {rb"\x1f\x8b": gzip.open, rb"BZh\d1AY&SY": bz2.open, rb"\xfd7zXZ": lzma.open}
_OF_A_WORKBOOK = {"[Content_Types].xml", "mimetype"}
_NO_TABLE = re.compile(
    r"(.*/)?(__MACOSX/.*|\..*|(readme|licen[cs]e|index)(\.txt)?|.*\.(md|names|pdf)|)", re.IGNORECASE
)
# zipfile raises RuntimeError for a password or an unknown method, and bz2 a bare OSError.
_DAMAGE = EOFError, RuntimeError, OSError, zlib.error, lzma.LZMAError, zipfile.BadZipFile


@contextlib.contextmanager
def unpacked(path: str, request: Request) -> Iterator[BinaryIO | None]:
    """The table's bytes, or None if the file is no archive."""
    with open(path, "rb") as file:
        magic = file.read(10)
    try:
        with contextlib.ExitStack() as stack:
            stream: object = None
            for pattern, opener in _OPENERS.items():
                if re.match(pattern, magic):
                    stream = stack.enter_context(opener(path))  # type: ignore[operator]
            if magic.startswith(b"PK\x03\x04") and zipfile.is_zipfile(path):
                archive = stack.enter_context(zipfile.ZipFile(path))
                if _OF_A_WORKBOOK.isdisjoint(archive.namelist()):
                    stream = stack.enter_context(archive.open(_member(archive, request)))
            yield cast(BinaryIO | None, stream)
    except _DAMAGE as error:
        if getattr(error, "errno", None):  # a fault of the disk, not of the file
            raise
        raise ValueError(f"{request.label} cannot be unpacked: {error}.") from None


def _member(archive: zipfile.ZipFile, request: Request) -> str:
    names = [name for name in archive.namelist() if not _NO_TABLE.fullmatch(name)]
    chosen = request.options.sheet
    if len(names) == 1:
        return names[0]
    if chosen is None:
        listed = f" ({', '.join(names[:8])}). Unpack it, or give {request.options.spelled('sheet')}"
        raise ValueError(f"{request.label} holds {len(names)} tables{listed * bool(names)}.")
    if chosen not in names:
        raise ValueError(f"{request.label}: {no_such('file', chosen, names)}")
    return chosen
