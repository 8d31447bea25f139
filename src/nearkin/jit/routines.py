"""Routines: plain Python functions that compiled code can call.

Numba optimises each jitted function and turns it into machine code, and then does both again
inside every caller. A routine is only lowered to IR, so that this happens once, in the kernel.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import binding as llvm
from numba import types
from numba.core import compiler
from numba.core.codegen import JITCodeLibrary
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin


class KernelLibrary(JITCodeLibrary):  # type: ignore[misc]
    """Optimises once, and leaves loops as they are written.

    Kernels spell out their vectors, and many of their loops run only two or three times: unrolled
    or vectorised, those are slower, and so is compiling.
    """

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout  # noqa: SLF001

    def _optimize_final_module(self) -> None:
        options = llvm.create_pipeline_tuning_options(speed_level=2)
        options.loop_unrolling = options.loop_vectorization = options.loop_interleaving = False
        passes = llvm.create_pass_builder(self._codegen._tm, options)  # noqa: SLF001
        passes.getModulePassManager().run(self._final_module, passes)


class _RoutineLibrary(KernelLibrary):
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


def _general(kind: Any) -> Any:
    """One copy of a routine serves every constant and integer width."""
    kind = types.unliteral(kind)
    return types.int64 if isinstance(kind, types.Integer) else kind


@functools.cache
def routine_type(function: Callable[..., Any], inline: bool | None) -> Any:
    """The Numba type through which compiled code calls `function`. None lets LLVM choose."""

    @functools.cache
    def lowered(kinds: tuple[Any, ...]) -> Any:
        flags, context = compiler.Flags(), cpu_target.target_context
        flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
        flags.forceinline, flags.error_model = bool(inline), "numpy"
        library = _RoutineLibrary(context.codegen(), function.__qualname__)
        typing = cpu_target.typing_context
        result = compiler.compile_extra(typing, context, function, kinds, None, flags, {}, library)
        if inline is False:
            library.get_function(result.fndesc.mangled_name).add_function_attribute("noinline")
        return result

    class Template(AbstractTemplate):  # type: ignore[misc]
        key = staticmethod(function)

        def generic(self, kinds: Sequence[Any], keywords: Any) -> Any:
            return lowered(tuple(map(_general, kinds))).signature

    @lower_builtin(function, types.VarArg(types.Any))
    def call(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> Any:
        result = lowered(signature.args)
        context.add_linking_libs([result.library])
        return context.call_internal(builder, result.fndesc, signature, values)

    return types.Function(Template)


def routine[F: Callable[..., Any]](function: F, *, inline: bool | None = None) -> F:
    """Make `function` callable from compiled code, with positional arguments."""
    kind = routine_type(function, inline)
    infer_global(function, kind)
    return function


def separate[F: Callable[..., Any]](function: F) -> F:
    """A routine that is never merged into its caller, and so has all the registers to itself."""
    return routine(function, inline=False)


def inlined[F: Callable[..., Any]](function: F) -> F:
    """A routine that is always merged into its caller."""
    return routine(function, inline=True)
