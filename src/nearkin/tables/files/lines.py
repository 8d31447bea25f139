"""A file's bytes as lines of text."""

import io
import itertools
import os
from collections.abc import Iterator
from typing import BinaryIO

from nearkin.tables.files.source import Request

HEAD_BYTES = 2**22  # that decide the encoding
# chardet's names for what it may answer, each with the codec to read by. More would be guessed
# wrongly more often than they are met. An option takes any.
ENCODINGS = {
    "ascii": "utf-8",  # the rest of the file may need more
    "utf-8": "utf-8",
    "utf-8-sig": "utf-8",
    "utf-16": "utf-16",
    "utf-16-le": "utf-16-le",
    "utf-16-be": "utf-16-be",
    "cp1252": "cp1252",
    # This is chardet's answer for figures with a rare accent. Without it, "Sí" passes for Cyrillic.
    "iso8859-3": "cp1252",
    "cp1251": "cp1251",
    "cp932": "cp932",
    "gb18030": "gb18030",
    "cp949": "cp949",
}


class TextFile:
    """The lines of a file, as often as they are wanted, but by one reader at a time."""

    def __init__(self, request: Request, file: BinaryIO) -> None:
        self._request, self._file, self.size = request, file, os.fstat(file.fileno()).st_size
        encoding = request.options.encoding or _encoding(request, file)
        self._text = io.TextIOWrapper(file, encoding, newline="")

    def close(self) -> None:
        self._text.close()

    @property
    def done(self) -> float:
        return 1.0 if self._file.closed else self._file.tell() / max(1, self.size)

    def lines(self) -> Iterator[str]:
        return itertools.chain.from_iterable(self._runs())

    def _runs(self) -> Iterator[list[str]]:
        self._text.seek(0)
        try:
            while lines := self._text.readlines(2**14):
                # Files that were joined end to end have a byte-order mark at each joint.
                is_marked = "\ufeff" in "".join(lines)
                yield [line.removeprefix("\ufeff") for line in lines] if is_marked else lines
        except UnicodeError as error:
            raise ValueError(
                f"{self._request.label} is not {self._text.encoding} ({error}). Give "
                f"{self._request.options.spelled('encoding')}."
            ) from None


def _encoding(request: Request, file: BinaryIO) -> str:
    import chardet

    head = file.read(HEAD_BYTES + 1)  # one more tells chardet that a last character may be cut
    found = chardet.detect(
        head, max_bytes=HEAD_BYTES, include_encodings=ENCODINGS, compat_names=False
    )["encoding"]
    label, option = request.label, request.options.spelled("encoding")
    if found is None:
        raise ValueError(
            f"{label} is not CSV or any other format that nearkin reads. If it is text, give "
            f"{option}."
        )
    if not (name := ENCODINGS[found]).startswith("utf"):
        request.options.note(f"{label} is read as {name}; {option} gives another.")
    return name
