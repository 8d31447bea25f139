"""The bytes of a saved file: a preamble, a JSON header, arrays, and a checksum of all three.

The reader believes no size until it has compared it with the size of the file.
"""

import json
import math
import os
import re
import struct
import sys
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from nearkin.base import mapped

MAGIC = b"\x89nearkin\r\n\x1a\n"  # like PNG's, it shows up a transfer in text mode
VERSION = 2
PREAMBLE = struct.Struct("<12sIQQ")  # magic, version, the header's length, the file's length
CHECKSUM = struct.Struct("<I")
ALIGNMENT = 64
CHUNK_BYTES = 2**20
# Types whose bytes mean the same on every CPU.
DTYPES = re.compile(r"\|[biu]1|<[iuf][248]|<c(8|16)|(<U|\|S)[1-9]\d{0,7}|<[mM]8(\[\d*[a-zA-Z]+\])?")


class RefusedError(Exception):
    """The message completes a sentence that starts with the file's name."""


@dataclass(frozen=True)
class Stacked:
    """An array that is saved part by part, and is never whole in memory. It loads as any other."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    parts: Iterable[NDArray[Any]]

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


def aligned(size: int) -> int:
    return size + -size % ALIGNMENT


def is_saved(path: str | os.PathLike[str]) -> bool:
    """Whether this is a file that starts as a saved one does. A pipe is left unread."""
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return file.read(len(MAGIC)) == MAGIC


def write(file: BinaryIO, tree: Any, arrays: list[Stacked]) -> None:
    """Write a whole file."""
    checksum = 0
    for chunk in _chunks(json.dumps(tree, allow_nan=False, separators=(",", ":")).encode(), arrays):
        file.write(chunk)
        checksum = zlib.crc32(chunk, checksum)
    file.write(CHECKSUM.pack(checksum))


def _chunks(header: bytes, arrays: list[Stacked]) -> Iterator[Any]:
    start = aligned(PREAMBLE.size + len(header))
    length = start + sum(aligned(array.nbytes) for array in arrays) + CHECKSUM.size
    yield (PREAMBLE.pack(MAGIC, VERSION, len(header), length) + header).ljust(start, b"\0")
    for array in arrays:
        for part in map(np.atleast_1d, array.parts):
            step = max(1, CHUNK_BYTES // max(1, part[:1].nbytes))
            for first in range(0, len(part), step):
                some = np.ascontiguousarray(part[first : first + step], array.dtype)
                yield some.reshape(-1).view(np.uint8)
        yield bytes(aligned(array.nbytes) - array.nbytes)


class Reader:
    """An open file whose length and checksum are right."""

    def __init__(self, file: BinaryIO) -> None:
        preamble, size = file.read(PREAMBLE.size), os.fstat(file.fileno()).st_size
        if not preamble:
            raise RefusedError("is empty.")
        if not MAGIC.startswith(preamble[: len(MAGIC)]):
            raise RefusedError("is not a file that nearkin saved.")
        if len(preamble) < PREAMBLE.size:
            raise RefusedError(f"is cut short: it has only {len(preamble)} bytes.")
        if not file.seekable():
            raise RefusedError("is a pipe. Copy it to a file first.")
        _, version, self._header_size, length = PREAMBLE.unpack(preamble)
        if version > VERSION:
            raise RefusedError(
                f"has format version {version}, which is newer than this release of nearkin "
                f"can read ({VERSION}). Upgrade nearkin."
            )
        if size != length:
            fault = "cut short" if size < length else "damaged"
            raise RefusedError(f"is {fault}: it has {size:,} bytes, but should have {length:,}.")
        self._file, self._end, self._used = file, size - CHECKSUM.size, 0
        self._start = aligned(PREAMBLE.size + self._header_size)
        if not version or self._start > self._end or not self._is_intact():
            raise RefusedError("is damaged: its checksum does not match its contents.")

    def _is_intact(self) -> bool:
        self._file.seek(0)
        checksum = 0
        for done in range(0, self._end, CHUNK_BYTES):
            checksum = zlib.crc32(self._file.read(min(CHUNK_BYTES, self._end - done)), checksum)
        return self._file.read() == CHECKSUM.pack(checksum)

    def tree(self) -> Any:
        self._file.seek(PREAMBLE.size)
        return json.loads(self._file.read(self._header_size))

    def array(self, dtype: str, shape: list[int], offset: int) -> NDArray[Any]:
        """The next array. None overlaps another, so together they are no larger than the file."""
        if not DTYPES.fullmatch(dtype) or not all(type(n) is int and n >= 0 for n in shape):
            raise ValueError(f"no array has type {dtype!r:.40} and shape {shape!r:.80}")
        kind, start = np.dtype(dtype), self._start + self._used
        size = math.prod(shape[:65]) * kind.itemsize
        if offset != self._used or start + size > self._end:
            raise ValueError(f"an array of shape {shape!r:.80} does not fit its place")
        self._used += aligned(size)
        if size >= mapped.MAPPED_BYTES:
            array = np.asarray(np.memmap(self._file, kind, "r", start, tuple(shape)))
        else:
            self._file.seek(start)
            array = np.frombuffer(self._file.read(size), kind).reshape(shape).copy()
        if kind.kind == "U" and array.reshape(-1).view("<u4").max(initial=0) > sys.maxunicode:
            raise ValueError("an array of text holds something that is not a character")
        return array
