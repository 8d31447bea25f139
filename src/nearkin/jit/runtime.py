"""Compile kernels on first use, and keep them on disk.

A `kernel` is called from Python, releases the GIL and allocates nothing. It never uses fast-math,
so its float64 results are the same on every CPU.
"""

import dataclasses
import functools
import hashlib
import logging
import pickle
from collections.abc import Callable
from types import FunctionType
from typing import Any

import llvmlite
import numba
import numpy as np
from llvmlite import binding as llvm
from numba.core import compiler, serialize
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys

from nearkin.base.locks import no_fork
from nearkin.jit import cache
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


@functools.cache
def target() -> tuple[str, str, str]:
    """The triple, CPU name and feature list that Numba compiles for."""
    with no_fork:
        triple, cpu, features = cpu_target.target_context.codegen().magic_tuple()
    return triple, cpu, features


@functools.cache
def features() -> frozenset[str]:
    """What that target can run. An instruction that it lacks would abort LLVM."""
    return features_of(*target())


def can_fuse() -> bool:
    """Whether `vector.fused` is one instruction. Otherwise it is a call to the C library."""
    return bool(features() & {"fma", "neon"})


def features_of(triple: str, cpu: str, flags: str) -> frozenset[str]:
    """On x86 the flags list everything. On Arm the CPU's name implies most, so LLVM is asked."""
    listed = frozenset(flag[1:] for flag in flags.split(",") if flag.startswith("+"))
    if not triple.startswith(("aarch64", "arm64")):
        return listed
    machine = llvm.Target.from_triple(triple).create_target_machine(cpu, flags)
    has_dot = "sdot" in machine.emit_assembly(llvm.parse_assembly(_DOT_PRODUCT))
    return listed | ({"neon", "dotprod"} if has_dot else set())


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
            with no_fork:
                if kinds not in self._entries:
                    self._entries[kinds] = self._compile(kinds)
        return self._entries[kinds]

    def _compile(self, kinds: tuple[Any, ...]) -> Callable[..., Any]:
        versions = numba.__version__, llvmlite.__version__, np.__version__
        variant = repr((kinds, target(), numba.config.BOUNDSCHECK, versions))
        function = FunctionType(self._function.__code__, self._function.__globals__)
        function.__qualname__ += "_" + hashlib.sha256(variant.encode()).hexdigest()[:16]
        name = f"{function.__module__}.{function.__qualname__}"
        is_cacheable = all(map(cache.covers, _modules((function, kinds))))
        # Numba's wrapper refers to its runtime even in code that allocates nothing.
        rtsys.initialize(cpu_target.target_context)
        saved = cache.read(name) if is_cacheable else None
        with global_compiler_lock:
            if saved is not None:
                # Numba's own cache first registers all that it can compile, which takes 0.5 s.
                fields = pickle.loads(saved)
                result = compiler.CompileResult._rebuild(cpu_target.target_context, *fields)  # noqa: SLF001
            else:
                result = _compiled(function, tuple(map(numba_type, kinds)))
                if is_cacheable and not result.library.has_dynamic_globals:
                    cache.write(name, serialize.dumps(result._reduce()))  # noqa: SLF001
        _results.append(result)
        entry: Callable[..., Any] = result.entry_point
        return entry


def _modules(kind: object) -> set[str]:
    """Where the functions and classes among a kernel's constants are defined."""
    if isinstance(kind, tuple):
        return set().union(*map(_modules, kind))
    if isinstance(kind, type | FunctionType):
        return {kind.__module__} - {"builtins"}
    if dataclasses.is_dataclass(kind):
        return _modules((type(kind), *vars(kind).values()))
    return _modules(type(kind))


def _compiled(function: Callable[..., Any], signature: tuple[Any, ...]) -> Any:
    # Python cannot run a kernel, so NUMBA_DISABLE_JIT has to pass them by.
    is_disabled, numba.config.DISABLE_JIT = numba.config.DISABLE_JIT, 0
    try:
        dispatcher = numba.njit(nogil=True, pipeline_class=_Compiler, **_OPTIONS)(function)
        dispatcher.compile(signature)
    finally:
        numba.config.DISABLE_JIT = is_disabled
    _results.append(dispatcher)
    return dispatcher.overloads[signature]


# An entry point is valid only while these live.
_results: list[Any] = []
