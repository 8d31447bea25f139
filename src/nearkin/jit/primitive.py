"""Define operations that turn straight into LLVM IR.

A definition receives the Numba types of its arguments. It returns the result's type and a
function `emit(context, builder, *values)`, or None if it does not apply to those types.
Unlike an overload, this compiles no function of its own, which keeps first use short.
"""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

Definition = tuple[Any, Callable[..., Any]] | None

I32, I64 = ir.IntType(32), ir.IntType(64)


def extend(function: Any, *classes: Any) -> Callable[[Callable[..., Definition]], Any]:
    """Teach compiled code what `function` means for arguments of these classes of type."""

    def register(define: Callable[..., Definition]) -> Any:
        class Template(AbstractTemplate):  # type: ignore[misc]
            key = staticmethod(function)
            prefer_literal = True

            def generic(self, kinds: Sequence[Any], keywords: Any) -> Any:
                if len(kinds) == len(classes) and all(map(isinstance, kinds, classes)):
                    definition = define(*kinds)
                    return definition and definition[0](*kinds)
                return None

        def lower(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> Any:
            definition = define(*signature.args)
            assert definition is not None
            result = definition[1](context, builder, *values)
            return context.get_dummy_value() if result is None else result

        infer_global(function, types.Function(Template))
        lower_builtin(function, *classes)(lower)
        return function

    return register


def primitive(define: Callable[..., Definition]) -> Any:
    """Make a new function for compiled code out of its definition."""

    def function(*arguments: Any) -> Any:
        raise TypeError(f"{define.__name__} exists only in compiled code")

    function.__name__ = function.__qualname__ = define.__name__
    function.__doc__ = define.__doc__
    return extend(function, *[types.Type] * len(inspect.signature(define).parameters))(define)


def call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    """Call the LLVM intrinsic `name`."""
    signature = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), values)


def splat(builder: Any, value: Any, lanes: int) -> Any:
    """`value` in every lane."""
    empty = ir.Constant(ir.VectorType(value.type, lanes), ir.Undefined)
    return pick(builder, builder.insert_element(empty, value, I32(0)), [0] * lanes)


def pick(builder: Any, vector: Any, lanes: Sequence[int]) -> Any:
    """A vector of the given lanes of `vector`."""
    mask = ir.Constant(ir.VectorType(I32, len(lanes)), list(lanes))
    return builder.shuffle_vector(vector, vector, mask)


def read_at(builder: Any, pointer: Any, offset: Any, kind: Any) -> Any:
    """Load a `kind`, aligned or not, from `offset` elements past `pointer`."""
    address = builder.gep(pointer, [I64(offset) if isinstance(offset, int) else offset])
    return builder.load(builder.bitcast(address, kind.as_pointer()), align=1)


def write_at(builder: Any, pointer: Any, offset: Any, value: Any) -> None:
    """Store `value`, aligned or not, `offset` elements past `pointer`."""
    address = builder.gep(pointer, [I64(offset) if isinstance(offset, int) else offset])
    builder.store(value, builder.bitcast(address, value.type.as_pointer()), align=1)
