"""Any frame or array, as named columns that hold the user's own cells."""

import contextlib
import datetime
import difflib
import importlib.util
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import DTypeLike, NDArray

from nearkin.base.arrays import Array
from nearkin.base.checks import is_missing, is_sparse
from nearkin.tables.origin import Conventions, Origin

# What users pass. The libraries of frames are optional, so their types cannot be named.
type TableLike = Any  # a pandas, Polars or Arrow frame, a dict of columns, or an array
type ColumnLike = Any  # a series, an array or a list
type Rows = slice | list[int] | Array  # row numbers, or a flag for each row

MANY_ROWS = 4096  # for more, Polars numbers the distinct texts sooner than a dict does
_PLAIN_NUMBERS = frozenset(map(np.dtype, "?bhiqBHIQfd"))
_PLAIN = str, int, float, np.generic, Decimal, datetime.date, datetime.time, datetime.timedelta


@dataclass(frozen=True)
class Column:
    """Numbers or datetimes in `values`; or other objects, each once, with `codes` into them.

    Vectors and places have a row of `values` each.
    """

    name: str
    values: Array
    codes: NDArray[np.intp] | None = None
    is_categorical: bool = False  # its type says that labels which differ at all are different

    @classmethod
    def of_objects(cls, name: str, cells: Sequence[object]) -> Self:
        """A missing cell becomes None, a list a tuple, and any rarer object its text."""
        try:
            places = dict.fromkeys(cells, 0)
        except TypeError:
            cells = list(map(_hashable, cells))
            places = dict.fromkeys(cells, 0)
        if len(places) == len(cells) and set(map(type, places)) == {str}:  # as names often are
            return cls(name, np.array(cells, object), np.arange(len(cells)))
        distinct: dict[object, int] = {}
        for cell in places:
            plain = cell if type(cell) is str else None if is_missing(cell) else _hashable(cell)
            places[cell] = distinct.setdefault(plain, len(distinct))
        codes = np.fromiter(map(places.__getitem__, cells), np.intp, len(cells))
        return cls(name, np.fromiter(distinct, object, len(distinct)), codes)

    def __len__(self) -> int:
        return len(self.values if self.codes is None else self.codes)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.array(self.cells(), dtype)

    def take(self, rows: Rows) -> Self:
        if self.codes is None:
            return type(self)(self.name, self.values[rows], None, self.is_categorical)
        values, codes = self.values, self.codes[rows]
        if len(codes) < len(values):  # work per value must shrink too
            used, codes = np.unique(codes, return_inverse=True)
            values = values[used]
        return type(self)(self.name, values, codes, self.is_categorical)

    def renamed(self, name: str) -> Self:
        if name == self.name:
            return self
        return type(self)(name, self.values, self.codes, self.is_categorical)

    def cells(self) -> Array:
        return self.values if self.codes is None else self.values[self.codes]

    def is_filled(self) -> NDArray[np.bool_]:
        """For a column that has been read as any kind, which of its rows are no gaps."""
        if self.codes is not None:
            return self.values.astype(bool)[self.codes]
        is_number = self.values == self.values
        return np.asarray(is_number if is_number.ndim == 1 else is_number.all(axis=1))

    def coded(self) -> tuple[Array, NDArray[np.intp]]:
        """The distinct values as objects, and each row's place among them."""
        if self.codes is not None:
            return self.values, self.codes
        if self.values.ndim > 1:
            return self.of_objects(self.name, _listed(self.values)).coded()
        distinct, codes = np.unique(self.values, return_inverse=True)
        return np.where(distinct == distinct, plain_objects(distinct), np.array(None)), codes

    def mapped(self, values: Sequence[object]) -> Self:
        """The column with each of `coded()`'s values replaced. Equal ones are merged."""
        merged = self.of_objects(self.name, values)
        return replace(merged, codes=merged.coded()[1][self.coded()[1]])


@dataclass(frozen=True)
class Table:
    columns: dict[str, Column]
    count: int
    is_named: bool = True  # otherwise its columns are called x0, x1, … and matched by position
    origin: Origin | None = None  # if it was read from a file

    @classmethod
    def of(cls, columns: Iterable[Column], is_named: bool = True) -> Self:
        named: dict[str, Column] = {}
        for column in columns:
            if named.setdefault(column.name, column) is not column:
                raise ValueError(f"Two columns are called {column.name!r}. Rename one.")
        lengths = {name: len(column) for name, column in named.items()}
        if len(set(lengths.values())) > 1:
            raise ValueError(f"The columns differ in length: {lengths}.")
        return cls(named, max(lengths.values(), default=0), is_named)

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, name: str) -> Column:
        if name not in self.columns:
            raise ValueError(no_such("column", name, self.columns))
        return self.columns[name]

    def take(self, rows: Rows) -> Self:
        columns = {name: column.take(rows) for name, column in self.columns.items()}
        origin = self.origin and replace(self.origin, lines=self.origin.lines[rows])
        count = len(next(iter(columns.values())) if columns else np.empty(self.count, bool)[rows])
        return replace(self, columns=columns, count=count, origin=origin)

    def without(self, names: Collection[str]) -> Self:
        kept = {name: column for name, column in self.columns.items() if name not in names}
        return replace(self, columns=kept)

    @property
    def file(self) -> Conventions | None:
        return self.origin.file if self.origin else None

    def cell(self, row: int, name: str) -> str:
        """Where a cell is, for a message."""
        return f"{self.origin.place(row)}: {name}" if self.origin else f"Row {row}, column {name!r}"

    def state(self) -> dict[str, Any]:
        columns = [
            {"name": each.name, "values": each.values, "codes": each.codes}
            for each in self.columns.values()
        ]
        return {"columns": columns, "is_named": self.is_named}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return cls.of((Column(**column) for column in state["columns"]), state["is_named"])


def no_such(what: str, name: object, names: Iterable[object]) -> str:
    """A message about an unknown name, with the nearest known ones."""
    known = {str(each).casefold(): each for each in names}
    wanted = str(name).casefold()
    words = re.findall(r"\w+", wanted) if len(wanted) > 2 else []
    holding = sorted(
        (each for each in known if words and all(word in each for word in words)), key=len
    )
    near = holding[:3] or difflib.get_close_matches(wanted, known)
    if near:
        hint = f"Did you mean {' or '.join(repr(known[each]) for each in near)}?"
    else:
        hint = f"There are {', '.join(map(repr, list(known.values())[:8]))}"
        hint += f" and {len(known) - 8:,} more." if len(known) > 8 else "."
    return f"There is no {what} {name!r}. {hint if known else ''}".strip()


def plain_objects(values: Array) -> Array:
    """An array as Python's own numbers, strings and datetimes."""
    if values.dtype.kind in "Mm":  # finer units would come out as integers
        values = values.astype(f"{values.dtype.kind}8[us]")
    return values.astype(object)


def row_numbers(values: Array) -> NDArray[np.intp]:
    """Each row's place among an array's distinct rows, in the order of their bytes."""
    whole = np.ascontiguousarray(values + 0)  # so that -0 is 0
    rows = whole.view(f"V{whole.shape[1] * whole.itemsize}").ravel()
    return np.unique(rows, return_inverse=True)[1]


def _listed(vectors: Array) -> list[list[float] | None]:
    """Each row as a list, or as None if it is a gap."""
    is_filled = (vectors == vectors).any(axis=1)
    return [row if own else None for row, own in zip(vectors.tolist(), is_filled, strict=True)]


def _from_cells(name: str, cells: Sequence[Any]) -> Column:
    """Lists of fractions that are all equally long become one array, with NaN for a gap."""
    first = next((cell for cell in cells if not is_missing(cell)), None)
    if isinstance(first, list | tuple | np.ndarray) and not any(isinstance(x, str) for x in first):
        with contextlib.suppress(ValueError, TypeError):  # they differ in length or in type
            gap = np.full(len(first), np.nan, np.float32)
            values = np.array([gap if is_missing(cell) else cell for cell in cells])
            if values.ndim == 2 and values.dtype.kind == "f" and _has_fraction(values):
                return Column(name, values)
    return Column.of_objects(name, cells)


def _has_fraction(values: Array) -> bool:
    return any((np.floor(row) < row).any() for row in values)


def as_table(X: TableLike) -> Table:
    """A copy of a pandas, Polars or Arrow frame, a dict of columns, dicts of cells, or an array."""
    if isinstance(X, Table):
        return X
    if is_sparse(X):
        raise TypeError(
            "A sparse matrix is not a table of raw columns. Pass it to KNeighborsClassifier, "
            "KNeighborsRegressor or Index, or call its toarray()."
        )
    if nw.dependencies.is_into_series(X):  # one column
        name = nw.from_native(X, series_only=True).name
        is_named = isinstance(name, str) and bool(name)
        return Table.of([as_column(name if is_named else "x0", X)], is_named)
    if isinstance(X, list) and X and isinstance(X[0], Mapping):
        X = {name: [row.get(name) for row in X] for name in {key: 0 for row in X for key in row}}
    is_pandas = nw.dependencies.is_pandas_dataframe(X)
    if is_pandas and not X.columns.is_unique:
        raise ValueError(f"Two columns are called {X.columns[X.columns.duplicated()][0]!r}.")
    if is_pandas or isinstance(X, Mapping):
        return Table.of(as_column(str(name), cells) for name, cells in X.items())
    frame = nw.from_native(X, pass_through=True)
    frame = frame.collect() if isinstance(frame, nw.LazyFrame) else frame
    if isinstance(frame, nw.DataFrame):
        return Table.of(_from_series(str(series.name), series) for series in frame.iter_columns())
    array = np.array(X, object) if isinstance(X, list | tuple) else np.asanyarray(X)
    if array.ndim != 2:
        raise ValueError(
            f"Expected a table with rows of equal length, but X has shape {array.shape}. Reshape "
            "your data with reshape(-1, 1) if it is one column, or reshape(1, -1) if one row."
        )
    columns = (as_column(f"x{at}", cells) for at, cells in enumerate(array.T))
    return replace(Table.of(columns, is_named=False), count=len(array))


def as_column(name: str, cells: ColumnLike) -> Column:
    """A copy of a series, an array or a list. A single value is a column of one row."""
    if not isinstance(cells, np.ndarray):
        if nw.dependencies.is_pandas_series(cells) and cells.dtype in _PLAIN_NUMBERS:
            return as_column(name, cells.to_numpy())  # Narwhals takes longer than the copy
        series = nw.from_native(cells, series_only=True, pass_through=True)
        if isinstance(series, nw.Series):
            return _from_series(name, series)
        is_single = isinstance(cells, str) or not isinstance(cells, Iterable)
        return _from_cells(name, [cells] if is_single else list(cells))
    if cells.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: column {name!r} is {cells.dtype}.")
    if cells.dtype.kind in "biufMm" and not np.ma.is_masked(cells):
        return Column(name, np.array(cells))
    return _from_cells(name, cells.tolist())


def _from_series(name: str, series: ColumnLike) -> Column:
    dtype = series.dtype
    if isinstance(dtype, nw.Datetime) and dtype.time_zone:
        series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    is_dated = isinstance(dtype, nw.Datetime | nw.Date | nw.Duration)
    if dtype.is_integer() and series.null_count():
        # NumPy would make them floats, which cannot tell large codes apart.
        known = series.drop_nulls()
        if len(known) and max(-int(known.min()), int(known.max())) > 2**53:
            return Column.of_objects(name, series.to_list())
    if dtype.is_integer() or dtype.is_float() or dtype == nw.Boolean or is_dated:
        return as_column(name, series.to_numpy())
    if isinstance(dtype, nw.List | nw.Array) and dtype.inner.is_float():
        return _from_cells(name, list(series.to_numpy()))
    is_categorical = dtype in (nw.Categorical, nw.Enum)
    if series.implementation.is_pandas() and dtype in (nw.String, nw.Categorical, nw.Enum):
        with contextlib.suppress(TypeError):  # lists further down a column of objects
            codes, distinct = series.to_native().factorize(use_na_sentinel=False)
            column = Column.of_objects(name, distinct.tolist()).take(codes)
            return replace(column, is_categorical=is_categorical)
    if series.implementation.is_polars() and dtype == nw.String and len(series) > MANY_ROWS:
        distinct = series.unique(maintain_order=True)
        old, new = distinct.to_native(), np.arange(len(distinct))
        codes = series.to_native().replace_strict(old, new)
        return Column(name, np.array(distinct.to_list(), object), codes.to_numpy())
    elif (is_categorical or dtype == nw.String) and not series.null_count():
        text = series.cast(nw.String)
        labels = text.unique(maintain_order=True)
        if 2 * len(labels) < len(text):  # then a Python object for every row would be a waste
            cells = labels.to_list()
            places = text.replace_strict(cells, range(len(cells)), return_dtype=nw.Int64)
            column = Column.of_objects(name, cells).take(places.to_numpy())
            return replace(column, is_categorical=is_categorical)
    return replace(_from_cells(name, series.to_list()), is_categorical=is_categorical)


def make_frame(
    columns: Iterable[tuple[str, Array]], like: TableLike, library: str | None = None
) -> TableLike:
    """A frame from the library that `like` comes from; else from pandas if it is installed, or
    from Polars. A name that is taken gets an underscore."""
    given = nw.from_native(like, pass_through=True)
    named: dict[str, Any] = {}
    backend: Any = library or ("pandas" if importlib.util.find_spec("pandas") else "polars")
    if isinstance(given, nw.DataFrame | nw.LazyFrame):
        backend = given.implementation
    names, arrays = zip(*columns, strict=True)
    for name, cells in zip(uniquely_named(names), arrays, strict=True):
        if cells.ndim > 1:
            named[name] = _listed(cells)
        elif cells.dtype == object:
            kinds = set(map(type, cells)) - {type(None)}
            is_mixed = len(kinds) > 1 and kinds != {int, float}
            are_plain = kinds == {str}
            named[name] = (
                cells.tolist()
                if are_plain
                else [_plain(cell, is_mixed, float in kinds) for cell in cells]
            )
        else:
            named[name] = cells.astype("M8[us]") if cells.dtype == "M8[s]" else cells
    return nw.from_dict(named, backend=backend).to_native()


def uniquely_named(names: Iterable[str]) -> list[str]:
    """The names, with underscores after those that were already taken."""
    taken: dict[str, None] = {}
    for name in names:
        while name in taken:
            name += "_"
        taken[name] = None
    return list(taken)


def _plain(cell: Any, as_text: bool, as_float: bool) -> object:
    if cell is None:
        return None
    if as_text or as_float:
        return str(cell) if as_text else float(cell)
    return list(cell) if isinstance(cell, tuple) else cell


def _hashable(cell: object) -> object:
    """A cell as a value that can also be saved."""
    if isinstance(cell, list | tuple | np.ndarray | set):
        return tuple(map(_hashable, sorted(cell, key=str) if isinstance(cell, set) else cell))
    return cell if isinstance(cell, _PLAIN) else None if is_missing(cell) else str(cell)
