"""A state as JSON and a list of arrays, and back.

None, booleans, integers, finite floats, text and lists are JSON's own. Any other value is an object
with one key, its tag.
"""

import datetime
import decimal
import math
import uuid
from collections.abc import Callable
from typing import Any

import numpy as np

from nearkin.base.arrays import Array, Sparse
from nearkin.storage.container import DTYPES, Stacked, aligned

_AS_THEY_ARE = frozenset({type(None), bool, int, str})
_LEAVES = _AS_THEY_ARE | {float}  # of a JSON tree
# For each tag: the type, its JSON, and the way back. A datetime is a date too, so it comes first.
_SIMPLE: dict[str, tuple[type, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "float": (float, repr, float),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "decimal": (decimal.Decimal, str, decimal.Decimal),
    "uuid": (uuid.UUID, str, uuid.UUID),
    "datetime": (datetime.datetime, datetime.datetime.isoformat, datetime.datetime.fromisoformat),
    "date": (datetime.date, datetime.date.isoformat, datetime.date.fromisoformat),
    "time": (datetime.time, datetime.time.isoformat, datetime.time.fromisoformat),
    "timedelta": (
        datetime.timedelta,
        lambda span: [span.days, span.seconds, span.microseconds],
        lambda parts: datetime.timedelta(*parts),
    ),
}


class Encoder:
    """Collects the arrays of the values that it encodes."""

    def __init__(self, describe: Callable[[object], tuple[str, dict[str, Any]] | None]) -> None:
        """`describe` gives the kind and state of an object that can be saved."""
        self.arrays: list[Stacked] = []
        self._describe, self._size = describe, 0

    def encode(self, value: Any, place: str) -> object:
        """The JSON for `value`. `place` names it in an error."""
        if type(value) in _AS_THEY_ARE or (type(value) is float and math.isfinite(value)):
            return value
        if isinstance(value, dict):
            return {"dict": self._pairs(value, place)}
        if isinstance(value, list | tuple):
            items = self._items(value, place)
            return items if isinstance(value, list) else {"tuple": items}
        if isinstance(value, np.generic):
            return {"scalar": self._array(np.asarray(value), place)}
        if isinstance(value, np.ndarray | Stacked) and not np.ma.isMaskedArray(value):
            return self._array(value, place)
        if getattr(value, "format", None) == "csr":
            parts = [list(map(int, value.shape)), value.data, value.indices, value.indptr]
            return {"csr": self._items(parts, place)}
        for tag, (kind, spell, read) in _SIMPLE.items():
            # A subclass may hold more, such as pandas' nanoseconds.
            if isinstance(value, kind) and (type(value) is kind or read(spell(value)) == value):
                return {tag: spell(value)}
        if described := self._describe(value):
            return {"object": self._items(described, place)}
        raise TypeError(
            f"Cannot save {place}: it holds {value!r:.80}, of type {type(value).__name__}. A saved "
            "file holds plain values and nearkin's own classes, never code. Use pickle or joblib."
        )

    def _items(self, items: Any, place: str) -> list[object]:
        if _AS_THEY_ARE.issuperset(map(type, items)):
            return list(items)
        return [self.encode(item, place) for item in items]

    def _pairs(self, mapping: dict[Any, Any], place: str) -> list[object]:
        return [
            [
                key if type(key) is str else self.encode(key, f"{place}.{key}"),
                item if type(item) in _AS_THEY_ARE else self.encode(item, f"{place}.{key}"),
            ]
            for key, item in mapping.items()
        ]

    def _array(self, array: Array | Stacked, place: str) -> object:
        if isinstance(array, np.ndarray) and array.dtype.kind in "OT":
            tag = "objects" if array.dtype.kind == "O" else "strings"
            return {tag: [list(array.shape), self._items(array.ravel().tolist(), place)]}
        dtype = array.dtype.newbyteorder("<")
        if not DTYPES.fullmatch(dtype.str):
            raise TypeError(f"Cannot save {place}: a saved file holds no arrays of {array.dtype}.")
        parts = array.parts if isinstance(array, Stacked) else [np.asarray(array)]
        self.arrays.append(Stacked(array.shape, dtype, parts))
        offset, self._size = self._size, self._size + aligned(array.nbytes)
        return {"array": [dtype.str, list(map(int, array.shape)), offset]}


def decode(tree: object, restore: Callable[..., object]) -> object:
    """The value that `Encoder` encoded, from a tree that holds its arrays already.

    `restore` undoes `describe`. An array stays mapped only under the key "rows": an `Index` notices
    if the file of its rows changes, and nothing else would.
    """
    readers: dict[str, Callable[[Any], Any]] = {
        **{tag: read for tag, (_, _, read) in _SIMPLE.items()},
        "tuple": tuple,
        "scalar": lambda whole: whole.reshape(())[()],
        "objects": lambda parts: _objects(*parts),
        "strings": lambda parts: _objects(*parts).astype(np.dtypes.StringDType()),
        "csr": lambda parts: _csr(*parts),
        "object": lambda parts: restore(*parts),
    }

    def value(node: object) -> object:
        if isinstance(node, list):
            return node if _LEAVES.issuperset(map(type, node)) else list(map(value, node))
        if isinstance(node, dict):
            ((tag, content),) = node.items()
            return mapping(content) if tag == "dict" else readers[tag](value(content))
        return node.copy() if isinstance(node, np.ndarray) and not node.flags.writeable else node

    def mapping(pairs: list[Any]) -> dict[object, object]:
        return {
            key if type(key) is str else value(key): item
            if type(item) in _LEAVES or (type(item) is np.ndarray and key == "rows")
            else value(item)
            for key, item in pairs
        }

    return value(tree)


def _objects(shape: list[int], items: list[object]) -> Array:
    return np.fromiter(items, object, len(items)).reshape(shape)


def _csr(shape: list[int], *parts: Array) -> Sparse:
    import scipy.sparse

    matrix = scipy.sparse.csr_array(parts, tuple(shape), copy=True)
    # SciPy's own check skips this for a matrix without values, and its C code trusts it.
    if (np.diff(matrix.indptr) < 0).any():
        raise ValueError("the rows of a sparse matrix overlap")
    matrix.check_format()
    return matrix
