"""The bytes of a saved file: a preamble, a JSON header, arrays, and a checksum of all three.

The reader believes no size until it has compared it with the size of the file.
"""

import io
import json
import math
import os
import re
import struct
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from zlib_ng.zlib_ng import crc32, crc32_combine

from nearkin.base import mapped
from nearkin.base.arrays import Array
from nearkin.base.threads import pieces, run, thread_count

MAGIC = b"\x89nearkin\r\n\x1a\n"  # like PNG's, it shows up a transfer in text mode
VERSION = 2
PREAMBLE = struct.Struct("<12sIQQ")  # magic, version, the header's length, the file's length
CHECKSUM = struct.Struct("<I")
ALIGNMENT = 64
CHUNK_BYTES = 2**19  # stays in cache between its read and its checksum
SECONDS_PER_BYTE = 3e-10  # to read and check
_MISMATCH = "is damaged: its checksum does not match its contents."
# Types whose bytes mean the same on every CPU.
DTYPES = re.compile(r"\|[biu]1|<[iuf][248]|<c(8|16)|(<U|\|S)[1-9]\d{0,7}|<[mM]8(\[\d*[a-zA-Z]+\])?")


class RefusedError(Exception):
    """The message completes a sentence that starts with the file's name."""


@dataclass(frozen=True)
class Stacked:
    """An array that is saved part by part, and is never whole in memory. It loads as any other."""

    shape: tuple[int, ...]
    dtype: np.dtype[np.generic]
    parts: Iterable[Array]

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


def write(file: BinaryIO, tree: object, arrays: list[Stacked]) -> None:
    """Write a whole file."""
    checksum = 0
    for chunk in _chunks(json.dumps(tree, allow_nan=False, separators=(",", ":")).encode(), arrays):
        file.write(chunk)
        checksum = crc32(chunk, checksum)
    file.write(CHECKSUM.pack(checksum))


def _chunks(header: bytes, arrays: list[Stacked]) -> Iterator[bytes | memoryview]:
    start = aligned(PREAMBLE.size + len(header))
    length = start + sum(aligned(array.nbytes) for array in arrays) + CHECKSUM.size
    yield (PREAMBLE.pack(MAGIC, VERSION, len(header), length) + header).ljust(start, b"\0")
    for array in arrays:
        for part in map(np.atleast_1d, array.parts):
            step = max(1, CHUNK_BYTES // max(1, part[:1].nbytes))
            for first in range(0, len(part), step):
                some = np.ascontiguousarray(part[first : first + step], array.dtype)
                yield some.reshape(-1).view(np.uint8).data
        yield bytes(aligned(array.nbytes) - array.nbytes)


class Reader:
    """An open file whose length is right."""

    def __init__(self, file: io.BufferedReader) -> None:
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
        self._file, self._end = file, size - CHECKSUM.size
        self._start = aligned(PREAMBLE.size + self._header_size)
        if not version or self._start > self._end:
            raise RefusedError(_MISMATCH)
        self._checksum, self._done, self._used = crc32(preamble), PREAMBLE.size, 0

    def tree(self) -> object:
        """The header, with each array in place of its description, if the checksum is right.

        The file is read once. An array that may be too large to index in memory is a read-only map.
        """
        header = np.empty(self._header_size, np.uint8)
        self._read_into(header)
        try:
            return json.loads(header.tobytes(), object_hook=self._filled)
        finally:  # damage explains any other error, so it is reported instead
            self._skip_to(self._end)
            if self._file.read() != CHECKSUM.pack(self._checksum):
                raise RefusedError(_MISMATCH)

    def _filled(self, node: dict[str, Any]) -> object:
        return self._array(*node["array"]) if "array" in node and len(node) == 1 else node

    def _array(self, dtype: str, shape: list[int], offset: int) -> Array:
        """The next array. None overlaps another, so together they are no larger than the file."""
        if not DTYPES.fullmatch(dtype) or not all(type(n) is int and n >= 0 for n in shape):
            raise ValueError(f"no array has type {dtype!r:.40} and shape {shape!r:.80}")
        kind, start = np.dtype(dtype), self._start + self._used
        size = math.prod(shape[:65]) * kind.itemsize
        if offset != self._used or start + size > self._end:
            raise ValueError(f"an array of shape {shape!r:.80} does not fit its place")
        self._used += aligned(size)
        self._skip_to(start)
        if mapped.is_too_large(tuple(shape), kind.itemsize, is_widened=True):
            array = np.asarray(np.memmap(self._file, kind, "r", start, tuple(shape)))
            self._file.seek(start)
        else:
            array = np.empty(shape, kind)
            self._read_into(array.reshape(-1).view(np.uint8))
        if kind.kind == "U" and array.reshape(-1).view("<u4").max(initial=0) > sys.maxunicode:
            raise ValueError("an array of text holds something that is not a character")
        return array

    def _skip_to(self, place: int) -> None:
        while self._done < place:
            self._read_into(np.empty(min(CHUNK_BYTES, place - self._done), np.uint8))

    def _read_into(self, buffer: NDArray[np.uint8]) -> None:
        """Read on, and add what was read to the checksum. Threads share a long read."""
        threads = thread_count(None, len(buffer) * SECONDS_PER_BYTE)
        if threads == 1 or not hasattr(os, "preadv"):
            for part in pieces(len(buffer), CHUNK_BYTES):
                self._file.readinto(buffer[part].data)
                self._checksum = crc32(buffer[part].data, self._checksum)
        else:
            shares = pieces(len(buffer), -(-len(buffer) // threads))
            checksums = [0] * len(shares)

            def read(at: int) -> None:
                own, start = buffer[shares[at]], self._done + shares[at].start
                for part in pieces(len(own), CHUNK_BYTES):
                    os.preadv(self._file.fileno(), [own[part].data], start + part.start)
                    checksums[at] = crc32(own[part].data, checksums[at])

            run(read, range(len(shares)), threads)
            for share, checksum in zip(shares, checksums, strict=True):
                self._checksum = crc32_combine(self._checksum, checksum, share.stop - share.start)
            self._file.seek(self._done + len(buffer))
        self._done += len(buffer)
