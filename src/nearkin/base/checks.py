"""Turn what a user passes into arrays that the engines can trust, or say what is wrong with it."""

import math
import operator
from dataclasses import dataclass
from numbers import Integral
from typing import Any, TypeGuard

import numpy as np
from numpy.typing import NDArray

from nearkin.base.arrays import Array, Matrix, MatrixLike, Sparse
from nearkin.base.mapped import outgrows_memory
from nearkin.base.threads import pieces, run, thread_count

# Up to these limits, no sum of squared differences overflows float64.
LARGEST_VALUE = 1e150
MOST_COLUMNS = 10_000_000  # of dense rows
MOST_ROWS = 2**31 - 2**20  # positions are int32, with room for padding

# The types that engines read as they are. Others are converted.
STORED_TYPES = tuple(map(np.dtype, ("f4", "f8", "u1", "i1", "u2", "i2", "i4")))
_EXACT_INTEGERS = 2**53
_CHUNK_CELLS = 2**17  # stays in cache between the passes over it


@dataclass(frozen=True)
class Limits:
    """The values that a metric can take."""

    largest: float = LARGEST_VALUE
    allows_nan: bool = False
    are_distances: bool = False  # none is negative, and a stored zero in a sparse matrix counts


def is_sparse(values: object) -> TypeGuard[Sparse]:
    return hasattr(values, "tocsr")


def check_rows(rows: MatrixLike, limits: Limits, n_jobs: int | None) -> Matrix:
    """`rows` as usable numbers: an array, which may be the caller's own, or a new CSR array."""
    table = rows if is_sparse(rows) else _as_array(rows, "rows")
    if 0 in table.shape:
        raise ValueError(f"There is nothing to search: rows has shape {table.shape}.")
    if table.ndim != 2:
        hint = " For one column, pass rows.reshape(-1, 1)." if table.ndim == 1 else ""
        raise ValueError(f"rows must be two-dimensional, but has shape {table.shape}.{hint}")
    if table.shape[0] > MOST_ROWS or (table.shape[1] > MOST_COLUMNS and not is_sparse(table)):
        raise ValueError(
            f"rows has shape {table.shape}; the limits are {MOST_ROWS:,} rows "
            f"and {MOST_COLUMNS:,} dense columns."
        )
    return check_values(table, "rows", limits, n_jobs)


def check_queries(
    given: MatrixLike, columns: int, limits: Limits, n_jobs: int | None, what: str = "queries"
) -> Matrix:
    """Like `check_rows`, but there may be no queries, or one as a flat array."""
    queries = given if type(given) is np.ndarray or is_sparse(given) else _as_array(given, what)
    shape = queries.shape
    if len(shape) == 1 and shape[0] == columns:
        queries, shape = queries.reshape(1, columns), (1, columns)
    if shape == (1, columns) and type(queries) is np.ndarray and queries.dtype.char in "df":
        # For one query, the full check would outlast the search.
        size = math.hypot(*queries.tolist()[0]) if columns < 64 else float(abs(queries).max())
        if size <= limits.largest and not limits.are_distances:
            return queries
    if queries.ndim != 2 or queries.shape[1] != columns:
        others = "indexed rows" if what == "rows" else "rows"
        raise ValueError(
            f"{what} has shape {queries.shape}, but the {others} have {columns} columns."
        )
    return check_values(queries, what, limits, n_jobs)


def check_k(k: object, rows: int | None = None, *, own_left_out: bool = False) -> int:
    """`k` as an int. If the number of `rows` is given, they must supply that many neighbours."""
    if isinstance(k, bool) or not hasattr(k, "__index__"):
        raise TypeError(f"k must be a whole number, not {k!r}.")
    k = operator.index(k)
    if k < 1:
        raise ValueError(f"k must be at least 1, not {k}.")
    if rows is not None and k > rows - own_left_out:
        others = f", so each has only {rows - 1} others" if own_left_out else ""
        raise ValueError(f"k={k} is too large: there are {rows} rows{others}.")
    return k


def check_count(count: object, name: str) -> int:
    """How many results a user wants, as an int. More than any table has rows is as good as all."""
    if isinstance(count, bool) or not isinstance(count, Integral) or int(count) < 1:
        raise ValueError(f"{name} must be a whole number of 1 or more, not {count!r}.")
    return min(int(count), 2**31)


def check_radius(radius: object, *, may_be_negative: bool) -> float:
    """`radius` as a float."""
    if not isinstance(radius, int | float | np.integer | np.floating):
        raise TypeError(f"radius must be a number, not {radius!r}.")
    if not radius >= (-np.inf if may_be_negative else 0):
        raise ValueError(
            f"radius must be {'a number' if may_be_negative else '0 or more'}, not {radius}."
        )
    return float(radius)


def check_n_jobs(n_jobs: object) -> int | None:
    """`n_jobs` as an int or None."""
    if n_jobs is None:
        return None
    if not hasattr(n_jobs, "__index__") or n_jobs == 0:
        raise ValueError(f"n_jobs must be None or a whole number other than 0, not {n_jobs!r}.")
    return operator.index(n_jobs)


def check_names(table: object, wanted: list[str] | None, what: str) -> None:
    """Refuse a data frame whose columns are not those of the indexed one."""
    names = None if wanted is None else names_of(table)
    if names is not None and wanted is not None and len(names) == len(wanted):
        for at, (found, own) in enumerate(zip(names, wanted, strict=True)):
            if found != own:
                raise ValueError(
                    f"{what}: column {at} is {found!r}, but in the index it is {own!r}."
                )


def check_values(table: Matrix, what: str, limits: Limits, n_jobs: int | None) -> Matrix:
    """A two-dimensional table in one of the `STORED_TYPES`, if all its values are within limits.

    A mapped table that is too large to convert keeps its type.
    """
    if table.dtype.kind in "OUST":
        table = _from_objects(table, what)
    if table.dtype.kind not in "biuf":
        raise TypeError(f"{what} must hold real numbers, not {table.dtype}.")
    if is_sparse(table):
        table = _canonical(table, limits)
        fault = _first_fault(table.data[:, None], limits, n_jobs)
        if fault is not None:
            row = np.searchsorted(table.indptr, fault[0], "right") - 1
            raise _complaint(what, row, table.indices[fault[0]], table.data[fault[0]], limits)
    elif (fault := _first_fault(table, limits, n_jobs)) is not None:
        raise _complaint(what, *fault, table[fault], limits)
    return table if table.dtype in STORED_TYPES or outgrows_memory(table) else stored(table)


def stored(table: Matrix) -> Matrix:
    """Checked numbers in one of the `STORED_TYPES`."""
    if table.dtype in STORED_TYPES:
        return table
    if table.dtype == bool and not is_sparse(table):
        return table.view(np.uint8)
    return table.astype(np.float32 if np.can_cast(table.dtype, np.float32) else np.float64)


def narrowed(table: Matrix, dtype: np.dtype[np.generic]) -> Matrix:
    """A checked table as `dtype`, if that changes no value."""
    if table.dtype == dtype or dtype not in STORED_TYPES or outgrows_memory(table):
        return table
    with np.errstate(invalid="ignore", over="ignore"):
        narrow = table.astype(dtype)
    old, new = (table.data, narrow.data) if is_sparse(table) else (table, narrow)
    return narrow if ((old == new) | ((old != old) & (new != new))).all() else table


def _canonical(matrix: Sparse, limits: Limits) -> Sparse:
    """A CSR copy with each row's columns in order, once each."""
    if limits.are_distances and matrix.format not in ("csr", "csc", "coo", "lil"):
        raise TypeError(
            f"Distances in {matrix.format!r} format are not supported due to its handling of "
            "explicit zeros, which it cannot tell from missing ones. Use CSR."
        )
    copy = matrix.tocsr(copy=True)  # keeps its class, on which the meaning of `*` depends
    copy.check_format()  # kernels trust the indices
    copy.sum_duplicates()
    if not limits.are_distances:
        copy.eliminate_zeros()
    return copy


def _as_array(values: Any, what: str) -> Array:
    if np.ma.is_masked(values):
        values = values.astype(np.float64).filled(np.nan)
    try:
        array = np.asarray(values)
    except ValueError as error:
        for number, row in enumerate(values):
            if np.size(row) != np.size(values[0]):
                raise ValueError(
                    f"{what}: row {number} has {np.size(row)} values, "
                    f"but row 0 has {np.size(values[0])}."
                ) from error
        raise
    check_conversion(values, array, what)
    return array


def check_conversion(original: Any, array: Array, what: str) -> None:
    """Refuse whole numbers that were rounded when a mixed table became `array`."""
    if (
        isinstance(original, np.ndarray)
        or array.dtype != np.float64
        or array.ndim != 2
        or not array.size
    ):
        return
    if max(np.fmax.reduce(array, None), -np.fmin.reduce(array, None)) < _EXACT_INTEGERS:
        return
    for column in np.flatnonzero((abs(array) >= _EXACT_INTEGERS).any(axis=0)):
        if (names := names_of(original)) is None:
            cells = np.asarray(original, object)[:, column]
        else:
            cells = (
                original.iloc[:, column]
                if hasattr(original, "iloc")
                else original[names[column]].to_numpy()
            )
        for row, cell in enumerate(cells):
            if _is_rounded(cell):
                raise _complaint(what, row, column, cell, Limits())


def _is_rounded(cell: object) -> bool:
    return isinstance(cell, int | np.integer) and float(cell) != int(cell)


def names_of(table: Any) -> list[str] | None:
    """A data frame's column names, or the labels of one row of a pandas frame."""
    if hasattr(table, "iloc") and table.ndim == 1:
        return list(table.index) if all(type(label) is str for label in table.index) else None
    names = getattr(table, "column_names", None) or getattr(table, "columns", None)
    return None if names is None else list(map(str, names))


def _first_fault(array: Array, limits: Limits, n_jobs: int | None) -> tuple[int, int] | None:
    if array.dtype.kind != "f" and array.dtype.itemsize < 8 and not limits.are_distances:
        return None
    found: list[tuple[int, int]] = []

    def inspect(chunk: slice) -> None:
        faults = _faults(array[chunk], limits)
        if faults is not None and faults.any():
            row, column = np.argwhere(faults)[0]
            found.append((chunk.start + row, column))

    chunks = pieces(len(array), _CHUNK_CELLS // array.shape[1])
    run(inspect, chunks, thread_count(n_jobs, array.nbytes * 5e-11))
    return min(found, default=None)


def _faults(values: Array, limits: Limits) -> NDArray[np.bool_] | None:
    """Which cells cannot be used, or None if it is plain that all can."""
    low = 0 if limits.are_distances else -limits.largest
    plain = np.inf if values.dtype.kind == "f" else _EXACT_INTEGERS
    if max(low, -plain) <= values.min().item() and values.max().item() <= min(
        limits.largest, plain
    ):
        return None
    with np.errstate(invalid="ignore", over="ignore"):
        wide = values.astype(np.float64)
        faults: NDArray[np.bool_] = (wide < low) | (wide > limits.largest)
        if values.dtype.kind != "f":
            faults |= wide.astype(values.dtype) != values
    return faults if limits.allows_nan else faults | np.isnan(wide)


def _complaint(what: str, row: Any, column: Any, value: Any, limits: Limits) -> ValueError:
    place = f"{what}: row {row}, column {column}"
    if np.isnan(float(value)):
        return ValueError(f"{place} is NaN. Fill in missing values, or use metric='nan_euclidean'.")
    if np.isinf(float(value)):
        return ValueError(f"{place} is {'minus ' * int(value < 0)}infinity; values must be finite.")
    if value < 0 and limits.are_distances:
        return ValueError(
            f"Negative values in data passed to precomputed distance matrix. {place} is {value}."
        )
    if abs(float(value)) > limits.largest:
        return ValueError(
            f"{place} is {value:g}, which is too large: beyond ±{limits.largest:.3g}, "
            "the sum of squares or powers can overflow. Rescale the column."
        )
    return ValueError(f"{place} is {value}, which float64 cannot hold. Subtract an offset first.")


def _from_objects(array: Array, what: str) -> NDArray[np.float64]:
    """Python numbers as float64. Text is refused even where it spells a number."""
    cells = array.astype(object)
    if not any(issubclass(kind, str | bytes) for kind in set(map(type, cells.flat))):
        cells[np.vectorize(is_missing, [bool])(cells)] = np.nan
        try:
            numbers = cells.astype(np.float64)
        except TypeError, ValueError, OverflowError:
            pass
        else:
            check_conversion(cells.tolist(), numbers, what)
            return numbers
    # In a mixed list NumPy has turned every number into text, so blame a real word first.
    culprits = (at for at, cell in np.ndenumerate(cells) if not _spells_number(cell))
    texts = (at for at, cell in np.ndenumerate(cells) if isinstance(cell, str | bytes))
    row, column = next(culprits, None) or next(texts)
    cell = cells[row, column]
    kind = "text" if isinstance(cell, str | bytes) else type(cell).__name__
    raise ValueError(f"{what}: row {row}, column {column} is {cell!r}: {kind}, not a number.")


def is_missing(cell: object) -> bool:
    """Whether an object is None, NaN or pandas' NA."""
    # Comparing a NaN would set the CPU's invalid flag, which `np.vectorize` reports as a warning.
    is_nan = isinstance(cell, float | np.floating) and math.isnan(cell)
    return cell is None or is_nan or type(cell).__name__ in ("NAType", "NaTType")


def _spells_number(cell: Any) -> bool:
    try:
        float(cell)
    except TypeError, ValueError, OverflowError:
        return False
    return True
