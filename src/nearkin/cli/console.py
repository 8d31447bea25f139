"""What the user is told on standard error. Progress is shown only on a terminal."""

import contextlib
import logging
import re
import sys
import warnings
from collections.abc import Iterator
from typing import Any

_CONTROLS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")

notes: list[str] = []  # all that `note` has said, for the JSON report


class _Console(logging.Handler):
    """Shows the library's own log records as progress."""

    is_quiet = False
    bar: Any = None

    def emit(self, record: logging.LogRecord) -> None:
        if hasattr(record, "done"):
            progress(record.getMessage(), record.done)
        elif sys.stderr.isatty() and record.getMessage() not in self.said:
            self.said.add(record.getMessage())
            say(record.getMessage())

    said: set[str]


_console = _Console()


@contextlib.contextmanager
def attached(is_quiet: bool) -> Iterator[None]:
    """While this lasts, warnings become notes and the library's log becomes progress."""
    log, _console.is_quiet, _console.said = logging.getLogger("nearkin"), is_quiet, set()
    notes.clear()
    log.addHandler(_console)
    log.setLevel(logging.INFO)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: note(str(message))
            yield
    finally:
        finish_progress()
        log.removeHandler(_console)


def printable(text: str) -> str:
    """Without the control characters by which a cell could steer a terminal."""
    return _CONTROLS.sub(lambda found: repr(found[0])[1:-1], text)


def say(text: str) -> None:
    if not _console.is_quiet:
        finish_progress()
        print(printable(text), file=sys.stderr)


def note(text: str) -> None:
    """Tell the user, once, of something that was decided for them."""
    if text not in notes:
        notes.append(text)
        say(f"Note: {text}")


def progress(stage: str, done: float | None) -> None:
    """Show what is being done, and the share of it that is finished, if that is known."""
    if _console.is_quiet or not sys.stderr.isatty():
        return
    bar = _console.bar  # another thread may finish it meanwhile
    if bar is None:
        from rich.console import Console
        from rich.progress import Progress

        bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
        bar.add_task(stage, total=None)
        bar.start()
        _console.bar = bar
    total = None if done is None else 1
    bar.update(bar.task_ids[0], description=stage, completed=done, total=total)


def finish_progress() -> None:
    if _console.bar is not None:
        _console.bar.stop()
        _console.bar = None
