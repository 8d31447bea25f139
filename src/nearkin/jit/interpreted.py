"""Kernels that Python runs as they are written, until there is enough work to load a compiler.

Such a kernel keeps to float64 and integer arithmetic on spans, so both ways give the same bits.
"""

from collections.abc import Callable
from typing import Any

from numba.core.typing.templates import infer_global

from nearkin.jit.routines import routine_type
from nearkin.jit.runtime import kernel

PATIENCE = 500_000  # steps of a kernel's inner loop; Python takes about half a second for them


class patient_kernel:  # noqa: N801 (a decorator)
    """A kernel that is compiled once a process has asked more than `PATIENCE` steps of it."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function, self._compiled, self._steps = function, kernel(function), 0.0

    def for_job(self, steps: float) -> Callable[..., Any]:
        """What to call for a job of about this many steps."""
        self._steps += steps
        return self._compiled if self._steps > PATIENCE else self._function


def stands_in_for[F: Callable[..., Any]](function: Callable[..., Any]) -> Callable[[F], F]:
    """Mark what Python calls where compiled code calls `function`, which Python cannot run."""

    def register(stand_in: F) -> F:
        infer_global(stand_in, routine_type(function, None))
        return stand_in

    return register
