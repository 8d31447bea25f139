"""Files as rows of cells, exactly as they were saved, a bounded number at a time.

source      an open table, and a batch of its rows    text        CSV and its relatives
records     the records among a file's rows           workbook    Excel and OpenDocument
layout      the header, titles, units and footers     structured  JSON, ARFF and libsvm
baskets     one basket a line                         lines       bytes as text
archives    compressed files                          arrays      Parquet and .npy
"""

import contextlib
import os
import shutil
import sys
import tempfile
from collections.abc import Collection, Iterator
from typing import BinaryIO

from nearkin import storage
from nearkin.tables.files import archives, structured
from nearkin.tables.files.arrays import ArraySource, ParquetSource
from nearkin.tables.files.lines import TextFile
from nearkin.tables.files.source import Request, Sheet, Source
from nearkin.tables.files.text import TextSource
from nearkin.tables.files.workbook import worksheet
from nearkin.tables.options import ReadOptions

__all__ = ["ArraySource", "Sheet", "Source", "open_table"]


@contextlib.contextmanager
def open_table(
    path: str | os.PathLike[str],
    options: ReadOptions,
    wanted: Collection[str] = (),
    keep_empty_rows: bool = False,
) -> Iterator[Source]:
    """A file of any format, told by its first bytes; "-" is standard input.

    `wanted` names help to find its header.
    """
    path = os.fspath(path)
    request = Request("standard input" if path == "-" else path, options, wanted, keep_empty_rows)
    with contextlib.ExitStack() as stack:

        def copied(stream: BinaryIO) -> str:
            copy = os.path.join(stack.enter_context(tempfile.TemporaryDirectory()), "input")
            with open(copy, "wb") as file:
                shutil.copyfileobj(stream, file)
            return copy

        own = path
        if path == "-" or (os.path.exists(path) and not os.path.isfile(path)):  # a pipe cannot seek
            own = copied(sys.stdin.buffer if path == "-" else stack.enter_context(open(path, "rb")))
        with archives.unpacked(own, request) as stream:
            own = own if stream is None else copied(stream)
        file = stack.enter_context(open(own, "rb"))
        yield _source(request, own, file, stack, is_copy=own != path)


def _source(
    request: Request, path: str, file: BinaryIO, stack: contextlib.ExitStack, is_copy: bool
) -> Source:
    magic = file.read(512)
    file.seek(0)
    if storage.is_saved(path):
        raise ValueError(f"{request.label} is a saved model, but a table is needed here.")
    if magic.startswith(b"\x93NUMPY"):
        return ArraySource(request, path, may_map=not is_copy)  # Windows deletes no mapped file
    if magic.startswith(b"PAR1") and not magic[4:6].decode("latin-1").isprintable():
        return ParquetSource(request, os.path.abspath(path))
    if magic.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return worksheet(request, file)
    if magic[257:263] in (b"ustar\0", b"ustar "):
        raise ValueError(f"{request.label} is a tar archive. Unpack it, and give the table in it.")
    text = stack.enter_context(contextlib.closing(TextFile(request, file)))
    return structured.source(request, text) or TextSource(request, text)
