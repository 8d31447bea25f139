"""The command line. Results go to standard output or `-o`; everything else to standard error.

arguments   the grammar          columns   options about files and columns, as the library's
console     notes, progress      learning  a table to a fitted model, for several commands
output      writing results      scores    how well new rows were predicted
destination what -o may replace  strange   what new rows hold that training rows did not
streaming   predicting while the file is read and written
inputs      whole or saved ones  explained what `predict --explain` adds
interactions the files of `recommend`, as a fitted model

Each command is a module with `run(options)`. It is imported only when it runs, so that `--help`
loads nothing heavy.
"""

import atexit
import contextlib
import errno
import gc
import importlib
import io
import os
import signal
import sys
import threading
from collections.abc import Iterator, Sequence

from nearkin.cli import console
from nearkin.cli.arguments import make_parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. The status is 0, 1 for bad input, 2 for bad usage, or 128 plus a signal."""
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    options = make_parser().parse_args(arguments)
    if arguments is None:  # a process of its own
        gc.set_threshold(200_000)  # imports and rows of cells make many objects but few cycles
        atexit.register(gc.freeze)  # nor need they be searched for cycles at exit
    try:
        from nearkin.engines.planner import one_job

        with _signals_unwind(), console.attached(options.quiet), one_job():
            importlib.import_module(f"nearkin.cli.{options.command.replace('-', '_')}").run(options)
        sys.stdout.flush()  # so that a closed pipe or a full disk is met here, and not at exit
    except KeyboardInterrupt:
        return 130
    except _Stopped as stop:
        return 128 + stop.number
    except Exception as error:
        if _is_closed_pipe(error):
            # Otherwise Python would complain at exit, when it flushes standard output.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 141
        if os.environ.get("NEARKIN_DEBUG"):
            raise
        print(f"nearkin: error: {console.printable(_cause(error))}", file=sys.stderr)
        return 1
    return 0


class _Stopped(BaseException):
    def __init__(self, number: int) -> None:
        self.number = number


@contextlib.contextmanager
def _signals_unwind() -> Iterator[None]:
    """A request to stop is an exception, as Ctrl-C is, so that temporary files are deleted."""

    def stop(number: int, frame: object) -> None:
        raise _Stopped(number)

    is_main = threading.current_thread() is threading.main_thread()
    known = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    caught = [each for each in known if is_main and signal.getsignal(each) == signal.SIG_DFL]
    for number in caught:
        signal.signal(number, stop)
    try:
        yield
    finally:
        for number in caught:
            signal.signal(number, signal.SIG_DFL)


def _is_closed_pipe(error: Exception) -> bool:
    """Windows reports a write to one as EINVAL, as the subprocess module also knows."""
    is_invalid = isinstance(error, OSError) and error.errno == errno.EINVAL and not error.filename
    return isinstance(error, BrokenPipeError) or (is_invalid and os.name == "nt")


def _cause(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    if isinstance(error, MemoryError):
        return f"Out of memory. {error}"
    if isinstance(error, ValueError | TypeError | OSError):
        return str(error)
    return f"{error!r}. This is a fault in nearkin; NEARKIN_DEBUG=1 shows where."
