"""Refuse, before any work, an output that cannot be made or would destroy another kind of file."""

import contextlib
import os
import sys
from pathlib import Path
from typing import Literal

from nearkin import storage
from nearkin.storage.atomic import is_stream

Content = Literal["table", "model", "page"]
_SUFFIXES: dict[Content, str] = {
    "table": ".csv .tsv .txt .xls .xlsx .xlsm .ods .parquet .json .jsonl .arff .npy .gz .zip",
    "model": ".nearkin",
    "page": ".html .htm",
}


def check_destination(path: str | None, *inputs: str | None, content: Content = "table") -> None:
    if path is None or path == "-":
        return
    if os.path.isdir(path) or not os.path.isdir(os.path.dirname(path) or "."):
        reason = "it is a folder" if os.path.isdir(path) else "its folder does not exist"
        raise ValueError(f"Cannot write {path}: {reason}.")
    for source in filter(None, inputs):
        with contextlib.suppress(OSError):
            read = os.fstat(sys.stdin.fileno()) if source == "-" else os.stat(source)
            if os.path.isfile(path) and os.path.samestat(os.stat(path), read):
                raise ValueError(
                    f"{path} is an input, so it will not be replaced. Choose another -o."
                )
    if is_stream(path):
        return
    if os.path.isfile(path) and os.path.getsize(path) and (held := _content(path)) != content:
        what = f"no {content}" if held == "table" else f"a {held}"
        raise ValueError(f"{path} holds {what}, so it will not be replaced. Choose another -o.")
    for other, suffixes in _SUFFIXES.items():
        if other != content and Path(path).suffix.lower() in suffixes.split():
            raise ValueError(
                f"{path} is a name for a {other}, but this command writes a {content}. End it "
                f"with {_SUFFIXES[content].split()[0]}."
            )


def _content(path: str) -> Content:
    with open(path, "rb") as file:
        is_page = file.read(200).lstrip().lower().startswith((b"<!doctype html", b"<html"))
    return "page" if is_page else "model" if storage.is_saved(path) else "table"
