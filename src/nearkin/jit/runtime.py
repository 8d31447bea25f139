"""Compile kernels on first use, and keep them on disk.

A `kernel` is called from Python, releases the GIL and allocates nothing. It never uses fast-math,
so its float64 results are the same on every CPU.
"""

import contextlib
import functools
import hashlib
import logging
import os
import threading
from collections.abc import Callable
from pathlib import Path
from types import FunctionType
from typing import Any

import numba
from llvmlite import binding as llvm
from numba.core import compiler
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys

from nearkin.jit.memory import Bundle, describe, numba_type
from nearkin.jit.routines import KernelLibrary

_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}

_DOT_PRODUCT = """
define i32 @dot(<16 x i8> %a, <16 x i8> %b) {
  %x = sext <16 x i8> %a to <16 x i32>
  %y = sext <16 x i8> %b to <16 x i32>
  %products = mul <16 x i32> %x, %y
  %sum = call i32 @llvm.vector.reduce.add.v16i32(<16 x i32> %products)
  ret i32 %sum
}
"""

# A child forked in mid-compilation would inherit Numba's lock, held by a thread that it lacks.
_compiling = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_compiling.acquire,
        after_in_parent=_compiling.release,
        after_in_child=_compiling.release,
    )


@functools.cache
def target() -> tuple[str, str, str]:
    """The triple, CPU name and feature list that Numba compiles for."""
    with _compiling:
        triple, cpu, features = cpu_target.target_context.codegen().magic_tuple()
    return triple, cpu, features


@functools.cache
def features() -> frozenset[str]:
    """What that target can run. An instruction that it lacks would abort LLVM."""
    return features_of(*target())


def features_of(triple: str, cpu: str, flags: str) -> frozenset[str]:
    """On x86 the flags list everything. On Arm the CPU's name implies most, so LLVM is asked."""
    listed = frozenset(flag[1:] for flag in flags.split(",") if flag.startswith("+"))
    if not triple.startswith(("aarch64", "arm64")):
        return listed
    machine = llvm.Target.from_triple(triple).create_target_machine(cpu, flags)
    has_dot = "sdot" in machine.emit_assembly(llvm.parse_assembly(_DOT_PRODUCT))
    return listed | ({"neon", "dotprod"} if has_dot else set())


@functools.cache
def _source_digest() -> str:
    """Of every file that gives kernels a function or a constant."""
    package = Path(__file__).parents[1]
    floors = "base", "metrics", "jit", "engines"
    sources = sorted(path for floor in floors for path in package.glob(f"{floor}/**/*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


class _Compiler(compiler.Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Any) -> Any:
        logging.getLogger("nearkin").info("Compiling for this CPU. Later runs reuse the result.")
        self.state.library = KernelLibrary(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


def _passed(argument: Any) -> Any:
    return argument.address if isinstance(argument, Bundle) else argument


class kernel:  # noqa: N801 (a decorator)
    """A compiled entry point. It takes bundles, C-contiguous arrays, ints and floats."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._entries: dict[tuple[Any, ...], Callable[..., Any]] = {}

    def __call__(self, *arguments: Any) -> Any:
        return self._entry(arguments)(*map(_passed, arguments))

    def bind(self, *fixed: Any, then: tuple[Any, ...]) -> Callable[..., Any]:
        """Fix the first arguments. The rest must be like `then`; for speed, nothing checks that."""
        bound = functools.partial(self._entry(fixed + then), *map(_passed, fixed))
        vars(bound)["keeps_alive"] = fixed
        return bound

    def _entry(self, arguments: tuple[Any, ...]) -> Callable[..., Any]:
        kinds = tuple(map(describe, arguments))
        if kinds not in self._entries:
            with _compiling:
                if kinds not in self._entries:
                    self._entries[kinds] = self._compile(kinds)
        return self._entries[kinds]

    def _compile(self, kinds: tuple[Any, ...]) -> Callable[..., Any]:
        # Numba stamps its cache from one source file, and two processes that add different
        # signatures to one cache index can overwrite each other's code. A name of its own for
        # each variant avoids both.
        variant = repr((kinds, target(), numba.config.BOUNDSCHECK, _source_digest()))
        function = FunctionType(self._function.__code__, self._function.__globals__)
        function.__qualname__ += "_" + hashlib.sha256(variant.encode()).hexdigest()[:16]
        # Numba's wrapper refers to its runtime even in code that allocates nothing.
        rtsys.initialize(cpu_target.target_context)
        dispatcher = numba.njit(nogil=True, pipeline_class=_Compiler, **_OPTIONS)(function)
        with contextlib.suppress(RuntimeError):  # no cache folder is writable
            dispatcher.enable_caching()
        signature = tuple(map(numba_type, kinds))
        result = _from_cache(dispatcher, signature) or _compiled(dispatcher, signature)
        _results.append(result)
        entry: Callable[..., Any] = result.entry_point
        return entry


def _from_cache(dispatcher: Any, signature: tuple[Any, ...]) -> Any:
    """Numba's own way first registers all that it can compile, which takes half a second."""
    with global_compiler_lock, contextlib.suppress(AttributeError, OSError):
        return dispatcher._cache._load_overload(signature, cpu_target.target_context)


def _compiled(dispatcher: Any, signature: tuple[Any, ...]) -> Any:
    try:
        dispatcher.compile(signature)
    except OSError:  # a full disk loses the cache, not the search
        if signature not in dispatcher.overloads:
            raise
    _results.append(dispatcher)
    return dispatcher.overloads[signature]


# An entry point is valid only while these live.
_results: list[Any] = []
