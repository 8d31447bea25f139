"""Write results, a batch of rows at a time. A file appears whole or not at all."""

import contextlib
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, TypeGuard

from nearkin.cli import console
from nearkin.cli.output.results import Columns, Results, report_as_json
from nearkin.cli.output.terminal import Terminal
from nearkin.cli.output.text import Delimited, Json
from nearkin.storage import whole_file

__all__ = ["Columns", "Results", "is_file", "open_results", "report_as_json", "say_written"]
UNWRITTEN = ".xls", ".xlsm", ".ods", ".npy", ".gz", ".zip", ".bz2", ".xz", ".arff", ".jsonl"


@contextlib.contextmanager
def open_results(path: str | None, is_json: bool = False) -> Iterator[Results]:
    """A file in the format that its name ends with, or standard output."""
    with contextlib.ExitStack() as stack:
        if not is_file(path):
            results = _on_standard_output(is_json)
        elif (suffix := Path(path).suffix.lower()) in UNWRITTEN:
            raise ValueError(f"Cannot write {suffix}: choose .csv, .tsv, .xlsx, .parquet or .json.")
        else:
            results = _in_file(stack.enter_context(whole_file(path)), suffix, stack)
        yield results
        results.finish()


def is_file(path: str | None) -> TypeGuard[str]:
    """Whether `-o` names a file, and not standard output."""
    return path not in (None, "-")


def say_written(path: str | None, count: int, remark: str = "") -> None:
    if is_file(path):
        console.say(f"\nWrote {count:,} rows to {path}{remark}.")


def _on_standard_output(is_json: bool) -> Results:
    file = sys.stdout.buffer
    if is_json:
        return Json(file)
    # On Windows, NUL claims to be a terminal, but has no size.
    with contextlib.suppress(OSError):
        if file.isatty():
            return Terminal(file, os.get_terminal_size(file.fileno()).columns or 80)
    return Delimited(file, ",", is_for_people=False)


def _in_file(file: BinaryIO, suffix: str, stack: contextlib.ExitStack) -> Results:
    if suffix == ".json":
        return Json(file)
    if suffix not in (".xlsx", ".parquet"):
        return Delimited(file, "\t" if suffix == ".tsv" else ",", is_for_people=True)
    folder = stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
    if suffix == ".xlsx":
        from nearkin.cli.output.excel import Excel

        return Excel(file, folder)
    from nearkin.cli.output.parquet import Parquet

    return Parquet(file, folder)
