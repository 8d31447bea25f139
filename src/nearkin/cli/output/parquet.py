"""Results as Parquet. A column has one type, so one that mixes several becomes text."""

import contextlib
import datetime
import os
from collections.abc import Iterator
from typing import BinaryIO

import polars

from nearkin.cli.output.results import Columns, Results, listed
from nearkin.tables.frames import ColumnLike, uniquely_named


class Parquet(Results):
    """Batches wait in a folder, since a later one may widen a column's type."""

    def __init__(self, file: BinaryIO, folder: str) -> None:
        super().__init__(file)
        self._folder, self._parts = folder, list[polars.LazyFrame]()

    def write_batch(self, columns: Columns) -> None:
        names = uniquely_named(name for name, _ in columns)
        series = (
            _series(cells).alias(name) for name, (_, cells) in zip(names, columns, strict=True)
        )
        path = os.path.join(self._folder, f"{len(self._parts)}.parquet")
        with _as_os_error():
            polars.DataFrame(list(series)).write_parquet(path)
        self._parts.append(polars.scan_parquet(path, glob=False))

    def finish(self) -> None:
        schemas = [part.collect_schema() for part in self._parts]
        mixed = [
            name for name in schemas[0] if len({_family(own[name]) for own in schemas} - {""}) > 1
        ]
        as_text = [
            polars.col(name).map_batches(lambda own: _text(own.to_list()), polars.String)
            for name in mixed
        ]
        parts = [part.with_columns(as_text) for part in self._parts]
        with _as_os_error():
            polars.concat(parts, how="vertical_relaxed").sink_parquet(self.file)


@contextlib.contextmanager
def _as_os_error() -> Iterator[None]:
    """Polars reports a full disk as an error of its own."""
    try:
        yield
    except polars.exceptions.PolarsError as error:
        raise OSError(f"Cannot write Parquet: {str(error).splitlines()[0]}") from None


def _family(dtype: polars.DataType) -> str:
    """The same for types that can share a column without a change of meaning."""
    if dtype.is_numeric() or dtype in (polars.Date, polars.Datetime):
        return "number" if dtype.is_numeric() else "date"
    return "" if dtype in (polars.Null, polars.List(polars.Null)) else str(dtype)


def _series(cells: ColumnLike) -> polars.Series:
    if isinstance(cells, polars.Series) or getattr(cells, "dtype", "O") != "O":
        return polars.Series(cells)
    values = list(listed(cells))
    if all(type(cell) is str for cell in values):
        return polars.Series(values, dtype=polars.String)
    values = [None if cell == "" else cell for cell in values]
    kinds = set(map(type, values)) - {type(None)}
    if kinds == {int, float} and all(abs(cell) <= 2**53 for cell in values if type(cell) is int):
        return polars.Series(values, dtype=polars.Float64, strict=False)
    if kinds == {datetime.date, datetime.datetime}:  # a workbook gives midnight as a date
        return polars.Series(values, dtype=polars.Datetime, strict=False)
    with contextlib.suppress(TypeError, OverflowError, polars.exceptions.PolarsError):
        if len(kinds) < 2 and (series := polars.Series(values)).dtype != polars.Object:
            return series
    return _text(values)


def _text(values: list[object]) -> polars.Series:
    return polars.Series(
        [None if cell is None else str(cell) for cell in values], dtype=polars.String
    )
