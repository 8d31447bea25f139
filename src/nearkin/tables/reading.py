"""`read_table`: a file as a frame, read as the command line reads it."""

import os
from collections.abc import Iterable, Mapping

import narwhals.stable.v2 as nw

from nearkin.tables.files import open_table
from nearkin.tables.frames import TableLike, make_frame
from nearkin.tables.inference import infer
from nearkin.tables.options import ReadOptions, missing_codes


def read_table(
    path: str | os.PathLike[str],
    *,
    columns: Iterable[str] | None = None,
    column_kinds: Mapping[str, str] | None = None,
    header: bool | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    dates: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    missing: str | float | Iterable[str | float] | None = None,
    match_case: bool = False,
    keep_empty_rows: bool = False,
    baskets: bool = False,
    library: str | None = None,
) -> TableLike:
    """A file as a frame of numbers, dates and labels. What is left at None is found out.

    It reads CSV and its relatives, workbooks, Parquet, JSON, ARFF, libsvm and .npy, compressed or
    not. What it decides for you is a `TableWarning`. What could be read in two ways is a
    `ValueError` that names the line and the option.

    Parameters
    ----------
    columns : list of str, optional
        Read only these. Their names also help to find the header.
    column_kinds : dict, optional
        As for `TableEncoder`.
    header : bool, optional
        Whether the columns have names. Otherwise they are `column_1` and so on.
    separator : str, optional
        Between cells, of any length. A space stands for any white space.
    decimal : "." or ",", optional
    dates : "day-first" or "month-first", optional
    encoding : str, optional
    sheet : str, optional
        A worksheet, or a file in a .zip.
    missing : value or list of values, optional
        Codes for a gap, such as -999. With `[]` or "none", no number is taken for one.
    match_case : bool
        Whether labels that differ only in letter case stay apart.
    keep_empty_rows : bool
        Whether a row of empty cells is a record.
    baskets : bool
        Whether each line is a basket of items. The frame then has the columns `basket` and `item`.
    library : "pandas", "polars" or "pyarrow", optional
        Of the frame. The default is pandas if it is installed, or else Polars.

    Examples
    --------
    >>> read_table("examples/penguins.csv").shape
    (344, 8)
    """
    if library not in (None, "pandas", "polars", "pyarrow"):
        raise ValueError(f"library must be 'pandas', 'polars' or 'pyarrow', not {library!r}.")
    options = ReadOptions(
        header,
        separator,
        decimal,
        dates,
        encoding,
        sheet,
        missing_codes(missing),
        match_case,
        baskets=baskets,
    )
    wanted, kinds = list(columns or ()), column_kinds or {}
    with open_table(path, options, [*wanted, *map(str, kinds)], keep_empty_rows) as source:
        names = [source.find(str(name)) for name in wanted] or None
        kinds = {source.find(str(name)): kind for name, kind in kinds.items()}
        table = infer(source.whole().table(names, inferred=set(source.names) - set(kinds)), kinds)
    frame = make_frame(((name, own.cells()) for name, own in table.columns.items()), None, library)
    # As plain text, a model would merge their cases after all.
    exact = [
        reader.name
        for reader in table.readers
        if reader.kind == "category" and match_case and table[reader.name].codes is not None
    ]
    if not exact:
        return frame
    return nw.from_native(frame).with_columns(nw.col(*exact).cast(nw.Categorical)).to_native()
