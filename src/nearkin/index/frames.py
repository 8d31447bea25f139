"""Metadata from and to data frames, and Narwhals expressions over it.

A frame library is imported only when a frame is given or asked for.
"""

import copy
import importlib
import importlib.util
import os
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from nearkin.base.arrays import Mask
from nearkin.index.ids import is_collection
from nearkin.index.metadata import NESTED, Column, Kind, Metadata, from_array, from_cells

Frame = Any  # of pandas, Polars or PyArrow, only one of which is sure to be installed
MetadataLike = Frame | Mapping[str, object] | Sequence[Mapping[str, object]]
LIBRARIES = ("polars", "pandas", "pyarrow")  # the first is the default
Typed = dict[str, tuple[Kind, Column]]

# Polars waits for ever on threads that a forked child lacks, so such a child uses PyArrow.
_inherited: set[str] = set()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _inherited.update(sys.modules.keys() & {"polars"}))


def read(given: MetadataLike, count: int) -> tuple[Typed, str | None]:
    """The columns of the metadata for `count` rows, and the library of its frame if it is one."""
    if hasattr(given, "iloc") and given.ndim == 1:  # type: ignore[union-attr]
        given = [dict(given)]  # type: ignore[arg-type]
    if isinstance(given, Mapping):
        return {_name(name): _read_column(name, own, count) for name, own in given.items()}, None
    if isinstance(given, list | tuple) and all(isinstance(row, Mapping) for row in given):
        _check_length("metadata", len(given), count)
        names = dict.fromkeys(name for row in given for name in row)
        return read({name: [row.get(name) for row in given] for name in names}, count)
    import narwhals as nw

    frame = nw.from_native(given, eager_only=True, pass_through=True)
    if not isinstance(frame, nw.DataFrame):
        raise TypeError(
            "metadata must be a data frame, a dict of columns or a list of dicts, "
            f"not {type(given).__name__}."
        )
    _check_length("metadata", len(frame), count)
    library = frame.implementation.value
    columns = {_name(own.name): _read_series(own, _place(own.name)) for own in frame.iter_columns()}
    return columns, library if library in LIBRARIES else None


def left_out(given: MetadataLike | None) -> dict[str, Mask]:
    """For each key that only some of a list's dicts have, the rows that lack it."""
    rows = given if isinstance(given, list | tuple) else ()
    names = dict.fromkeys(name for row in rows for name in row)
    masks = {name: np.array([name not in row for row in rows]) for name in names}
    return {name: mask for name, mask in masks.items() if mask.any()}


def _name(name: object) -> str:
    if not isinstance(name, str):
        raise TypeError(f"The names of metadata columns must be text, not {name!r}.")
    return str.__str__(name)


def _place(name: object) -> str:
    return f"metadata column {name!r}"


def _check_length(what: str, length: int, count: int) -> None:
    if length != count:
        raise ValueError(f"{what} has length {length}, but there are {count} rows.")


def _read_column(name: object, given: Any, count: int) -> tuple[Kind, Column]:
    """From a collection with a value for each row, or from one value for all of them."""
    if not is_collection(given) or isinstance(given, Mapping):
        return from_cells([given] * count, _place(name))
    if isinstance(given, set | frozenset):
        raise TypeError(f"{_place(name)} must be in the order of the rows, so it cannot be a set.")
    kind, column = read_values(given, _place(name))
    _check_length(_place(name), len(column.values), count)
    return kind, column


def read_values(given: Any, what: str) -> tuple[Kind, Column]:
    """A column from an array, a series or any other collection."""
    if isinstance(given, np.ndarray):
        is_flat = given.ndim == 1 and not np.ma.isMaskedArray(given)
        return from_array(given, None, what) if is_flat else from_cells(given.tolist(), what)
    if hasattr(given, "to_numpy"):
        import narwhals as nw

        series = nw.from_native(given, series_only=True, pass_through=True)
        if isinstance(series, nw.Series):
            return _read_series(series, what)
        given = given.to_pylist() if hasattr(given, "to_pylist") else given
    return from_cells(list(given), what)


def _read_series(series: Any, what: str) -> tuple[Kind, Column]:
    import narwhals as nw

    dtype = series.dtype
    if dtype == nw.Datetime:
        if dtype.time_zone:
            series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        kind, column = from_array(series.to_numpy(), None, what)
        return kind._replace(zone=dtype.time_zone), column
    is_number = dtype.is_integer() or dtype.is_float() or dtype == nw.Boolean
    if is_number and not series.null_count():
        return from_array(series.to_numpy(), None, what)
    return from_cells(series.to_list(), what)


def as_frame(
    metadata: Metadata, kinds: Mapping[str, Kind], count: int, library: str | None
) -> Frame:
    """A frame of `count` rows with a column for each of `kinds`, which shares nothing with them."""
    if library is None or importlib.util.find_spec(library) is None:
        library = LIBRARIES[0]
    columns = {}
    for name, kind in kinds.items():
        column = metadata.get(name) or _blank(kind, count)
        values = copy.deepcopy(column.values) if kind.name in NESTED else column.values.copy()
        columns[name] = _series(Column(values, column.present), kind, library)
    return _frame(columns, library)


def _blank(kind: Kind, count: int) -> Column:
    dtypes = {"boolean": "?", "integer": "i8", "float": "f8", "datetime": "M8[us]"}
    return Column.blank(count, np.dtype(dtypes.get(kind.name or "", "O")))


def _frame(columns: dict[str, Any], library: str) -> Frame:
    module = importlib.import_module(library)
    return module.table(columns) if library == "pyarrow" else module.DataFrame(columns)


def _series(column: Column, kind: Kind, library: str) -> Any:
    module, values, missing = importlib.import_module(library), column.values, ~column.present
    is_text, code = kind.name == "text", values.dtype.kind
    if library == "pyarrow":
        array = module.array(values, module.string() if is_text else None, mask=missing)
        return array.cast(module.timestamp(array.type.unit, kind.zone)) if kind.zone else array
    if library == "pandas":
        if code in "bi" and missing.any():
            nullable = module.arrays.BooleanArray if code == "b" else module.arrays.IntegerArray
            return module.Series(nullable(values, missing))
        series = module.Series(values.tolist() if code == "O" else values)
        return series.dt.tz_localize("UTC").dt.tz_convert(kind.zone) if kind.zone else series
    if code == "O":
        return module.Series(
            values.tolist(), dtype=module.String if is_text else None, strict=False
        )
    series = module.Series(values, nan_to_null=True)
    if code in "bi" and missing.any():
        series = series.scatter(np.flatnonzero(missing), None)
    return (
        series.dt.replace_time_zone("UTC").dt.convert_time_zone(kind.zone) if kind.zone else series
    )


def evaluating_library() -> str:
    """The library that evaluates expressions in this process."""
    if not _inherited:
        return "polars"
    if importlib.util.find_spec("pyarrow") is None:
        raise ImportError(
            "Polars can hang in a process forked after it was imported, so `where` with an "
            "expression needs PyArrow there. Install pyarrow, or give `where` a dict."
        )
    return "pyarrow"


def for_expressions(
    metadata: Metadata, kinds: Mapping[str, Kind], count: int, library: str
) -> Frame:
    """Like `as_frame`, but UUIDs are text, which every library can compare."""
    columns = {}
    for name, kind in kinds.items():
        column = metadata.get(name) or _blank(kind, count)
        if kind.name == "UUID":
            texts = np.array([cell and str(cell) for cell in column.values], object)
            column, kind = Column(texts, column.present), Kind("text")
        columns[name] = _series(column, kind, library)
    return _frame(columns, library)


def is_expression(where: object) -> bool:
    return isinstance(where, getattr(sys.modules.get("narwhals"), "Expr", ()))


def evaluate(expression: Any, parts: Sequence[Frame], is_alive: Mask | None, library: str) -> Mask:
    """Whether it is true for each surviving row of these frames. A null is not true.

    They are joined first, since an expression may compare a row with others, or with their mean.
    """
    import narwhals as nw

    module = importlib.import_module(library)
    if library == "polars":
        whole = module.concat(parts, how="vertical_relaxed", rechunk=False)
    else:
        whole = module.concat_tables(parts, promote_options="permissive")
    frame = nw.from_native(whole, eager_only=True)
    names, flag = frame.columns, nw.generate_temporary_column_name(8, frame.columns)
    rows = frame.lazy()
    if is_alive is not None:
        alive = nw.new_series(flag, is_alive, backend=module)
        rows = frame.with_columns(alive).lazy().filter(nw.col(flag)).drop(flag)
    try:
        result = rows.with_columns(expression.alias(flag)).select(flag).collect()[flag]
    except MemoryError:
        raise
    except Exception as error:  # each library has classes of its own
        cause = str(error).strip().partition("\n")[0]
        raise ValueError(
            f"where cannot be evaluated on the metadata, whose columns are {names}: {cause}"
        ) from error
    if result.dtype != nw.Boolean and result.null_count() < len(result):
        raise TypeError(f"where must be true or false for each row, but gives {result.dtype}.")
    return np.asarray(result.cast(nw.Boolean).fill_null(False).to_numpy(), bool)
