"""A frame of our own columns and some of the user's rows, whose cells keep their types."""

from collections.abc import Mapping, Sequence

import narwhals.stable.v2 as nw
import numpy as np

from nearkin.base.arrays import Array, Numbers
from nearkin.tables.frames import Table, TableLike, make_frame, uniquely_named

# What the user gave, the same as a table, the rows to take (-1 for none), and its columns' names.
Side = tuple[TableLike, Table, Numbers, Sequence[str]]


def frame_of(ours: Mapping[str, Array], sides: Sequence[Side]) -> TableLike:
    """In our columns, -1 and NaN are gaps. A user's column with one of our names gets a `_`."""
    first = nw.from_native(make_frame(ours.items(), like=sides[0][0]), eager_only=True)
    parts = []
    for name, cells in ours.items():
        is_filled = cells.dtype == object or cells >= 0
        parts.append(_taken(first.select(name), np.where(is_filled, np.arange(len(cells)), -1)))
    for given, table, rows, _ in sides:
        frame = nw.from_native(given, pass_through=True)
        if not isinstance(frame, nw.DataFrame) or frame.implementation != first.implementation:
            columns = ((name, column.cells()) for name, column in table.columns.items())
            frame = nw.from_native(make_frame(columns, like=sides[0][0]), eager_only=True)
        parts.append(_taken(frame, rows))
    names = iter(uniquely_named([*ours, *(name for side in sides for name in side[3])]))
    renamed = [part.rename({old: next(names) for old in part.columns}) for part in parts]
    return nw.concat(renamed, how="horizontal").to_native()


def _taken(frame: nw.DataFrame[TableLike], rows: Numbers) -> nw.DataFrame[TableLike]:
    """These rows, with a row of gaps for -1. Each library has its own way to say that."""
    native, gaps = frame.to_native(), rows < 0
    if frame.implementation.is_pandas_like():
        native = native.reset_index(drop=True)
        if gaps.any():  # whole numbers would become floats, and large ones lose digits
            whole = native.select_dtypes(["integer", "bool"]).convert_dtypes()
            native = native.astype(whole.dtypes.to_dict())
        native = native.reindex(rows).reset_index(drop=True)
    elif frame.implementation.is_polars():
        import polars

        places = polars.Series(rows).scatter(np.flatnonzero(gaps), None)
        native = native.select(polars.all().gather(places))
    else:
        import pyarrow

        native = native.take(pyarrow.array(rows, mask=gaps))
    taken: nw.DataFrame[TableLike] = nw.from_native(native, eager_only=True)
    return taken
