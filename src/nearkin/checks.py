"""Turn what a user passes into arrays that the engines can trust, or say what is wrong with it."""

import math
import operator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.threads import pieces, run, thread_count

# Up to these limits, no sum of squared differences overflows float64.
LARGEST_VALUE = 1e150
MOST_COLUMNS = 10_000_000
MOST_ROWS = 2**31 - 2**20  # positions are int32, with room for padding

# The types that engines read as they are. Others become float64.
STORED_TYPES = tuple(map(np.dtype, ("f4", "f8", "u1", "i1", "u2", "i2", "i4")))
_EXACT_INTEGERS = 2**53
_CHUNK_CELLS = 2**17  # stays in cache between the passes over it


def check_rows(rows: Any, n_jobs: int | None = None) -> NDArray[Any]:
    """`rows` as a two-dimensional array of finite numbers. It may be the caller's own array."""
    array = _as_array(rows, "rows")
    if array.size == 0:
        raise ValueError(f"There is nothing to search: rows has shape {array.shape}.")
    if array.ndim != 2:
        hint = " For one column, pass rows.reshape(-1, 1)." if array.ndim == 1 else ""
        raise ValueError(f"rows must be two-dimensional, but has shape {array.shape}.{hint}")
    if len(array) > MOST_ROWS or array.shape[1] > MOST_COLUMNS:
        raise ValueError(
            f"rows has shape {array.shape}; the limits are {MOST_ROWS:,} rows "
            f"and {MOST_COLUMNS:,} columns."
        )
    return _numbers(array, "rows", n_jobs)


def check_queries(queries: Any, columns: int, n_jobs: int | None = None) -> NDArray[Any]:
    """Like `check_rows`, but there may be no queries, or one as a flat array."""
    array = queries if type(queries) is np.ndarray else _as_array(queries, "queries")
    if array.ndim == 1 and len(array) == columns:
        array = array[None]
    if array.ndim != 2 or array.shape[1] != columns:
        raise ValueError(f"queries has shape {array.shape}, but the rows have {columns} columns.")
    # For one short query, NumPy's overhead would outlast the search.
    short = array.size == columns < 32 and array.dtype in STORED_TYPES
    if short and math.hypot(*array.tolist()[0]) <= LARGEST_VALUE:
        return array
    return _numbers(array, "queries", n_jobs)


def check_k(k: Any, rows: int, *, own_left_out: bool = False) -> int:
    """`k` as an int, if `rows` rows can supply that many neighbours."""
    if isinstance(k, bool) or not hasattr(k, "__index__"):
        raise TypeError(f"k must be a whole number, not {k!r}.")
    if k < 1:
        raise ValueError(f"k must be at least 1, not {k}.")
    if k > rows - own_left_out:
        others = f", so each has only {rows - 1} others" if own_left_out else ""
        raise ValueError(f"k={k} is too large: there are {rows} rows{others}.")
    return operator.index(k)


def check_radius(radius: Any) -> float:
    """`radius` as a float."""
    if not isinstance(radius, int | float | np.integer | np.floating):
        raise TypeError(f"radius must be a number, not {radius!r}.")
    if not radius >= 0:
        raise ValueError(f"radius must be 0 or more, not {radius}.")
    return float(radius)


def check_n_jobs(n_jobs: Any) -> int | None:
    """`n_jobs` as an int or None."""
    if n_jobs is not None and (not hasattr(n_jobs, "__index__") or n_jobs == 0):
        raise ValueError(f"n_jobs must be None or a whole number other than 0, not {n_jobs!r}.")
    return None if n_jobs is None else operator.index(n_jobs)


def _as_array(values: Any, what: str) -> NDArray[Any]:
    if np.ma.is_masked(values):
        values = values.astype(np.float64).filled(np.nan)
    if hasattr(values, "tocsr"):
        raise TypeError(f"{what} is a sparse matrix; pass a dense array.")
    try:
        return np.asarray(values)
    except ValueError as error:
        for number, row in enumerate(values):
            if np.size(row) != np.size(values[0]):
                raise ValueError(
                    f"{what}: row {number} has {np.size(row)} values, "
                    f"but row 0 has {np.size(values[0])}."
                ) from error
        raise


def _numbers(array: NDArray[Any], what: str, n_jobs: int | None) -> NDArray[Any]:
    if array.dtype.kind in "OUST":
        array = _from_objects(array, what)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{what} must hold real numbers, not {array.dtype}.")
    if array.dtype.kind == "f" or array.dtype.itemsize == 8:
        chunks = pieces(len(array), _CHUNK_CELLS // array.shape[1])
        faulty: list[int] = []

        def inspect(chunk: slice) -> None:
            if _faults(array[chunk]) is not None:
                faulty.append(chunk.start)

        run(inspect, chunks, thread_count(n_jobs, array.nbytes * 5e-11))
        if faulty:
            start = min(faulty)
            faults = _faults(array[start : start + chunks[0].stop])
            assert faults is not None
            row, column = np.argwhere(faults)[0] + (start, 0)
            raise ValueError(_complaint(what, row, column, array[row, column]))
    if array.dtype in STORED_TYPES:
        return array
    return array.astype(next((t for t in map(np.dtype, ("u1", "f4")) if array.dtype <= t), "f8"))


def _faults(values: NDArray[Any]) -> NDArray[np.bool_] | None:
    """Which cells cannot be used, or None if all can."""
    limit = LARGEST_VALUE if values.dtype.kind == "f" else _EXACT_INTEGERS
    if -limit <= values.min().item() and values.max().item() <= limit:
        return None
    with np.errstate(invalid="ignore", over="ignore"):
        wide = values.astype(np.float64)
        faults = ~(abs(wide) <= limit) if values.dtype.kind == "f" else (
            wide.astype(values.dtype) != values
        )
    return faults if faults.any() else None


def _complaint(what: str, row: int, column: int, value: Any) -> str:
    if isinstance(value, np.integer):
        cause = f"is {value}, which float64 cannot hold exactly. Subtract an offset first"
    elif np.isnan(value):
        cause = "is NaN. Fill in or drop missing values first"
    elif np.isinf(value):
        cause = f"is {'minus ' * int(value < 0)}infinity. Distances need finite values"
    else:
        cause = f"is {value:g}. Beyond ±{LARGEST_VALUE:g}, squares overflow; rescale the column"
    return f"{what}: row {row}, column {column} {cause}."


def _from_objects(array: NDArray[Any], what: str) -> NDArray[np.float64]:
    """Python numbers as float64. Text is refused even where it spells a number."""
    cells = array.astype(object)
    if not any(issubclass(kind, str | bytes) for kind in set(map(type, cells.flat))):
        try:
            return cells.astype(np.float64)
        except (TypeError, ValueError, OverflowError):
            pass
    # In a mixed list NumPy has turned every number into text, so blame a real word first.
    culprits = (at for at, cell in np.ndenumerate(cells) if not _spells_number(cell))
    texts = (at for at, cell in np.ndenumerate(cells) if isinstance(cell, str | bytes))
    row, column = next(culprits, None) or next(texts)
    raise ValueError(f"{what}: row {row}, column {column} is {cells[row, column]!r}, not a number.")


def _spells_number(cell: Any) -> bool:
    try:
        float(cell)
    except (TypeError, ValueError, OverflowError):
        return False
    return True
