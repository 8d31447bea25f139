"""Read and check the table of interactions and the table of items."""

import warnings
from dataclasses import dataclass
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from nearkin.base.checks import is_sparse
from nearkin.engines.sparse.products import Sparse
from nearkin.recommend.ids import Ids
from nearkin.tables.frames import Column, Table, as_column, as_table, no_such
from nearkin.tables.inference import read_as
from nearkin.tables.roles import NAMES, usual_column

Numbers = NDArray[np.int32]


@dataclass(frozen=True)
class Data:
    users: Ids
    items: Ids
    owned: Sparse  # users × items; its values are the ratings, if there are any
    descriptions: Table | None  # the distinct rows of the table of items, without their ids
    described: Numbers  # the item of each of those rows


def read(interactions: Any, items: Any, user: str, item: str, rating: str | None) -> Data:
    """Both tables, either of which may be None, with their items numbered together."""
    if interactions is None and items is None:
        raise ValueError("Give interactions, items or both.")
    none = Ids(np.empty(0, np.int64)), np.empty(0, np.int32)
    (users, who), (chosen, what), ratings = none, none, None
    if interactions is not None:
        (users, who), (chosen, what), ratings = _interactions(interactions, user, item, rating)
    descriptions, described = None, none[1]
    if items is not None:
        listed, described, descriptions = _items(items, item)
        both, old, new = chosen.joined(listed)
        if len(chosen) and len(both) == len(chosen) + len(listed):
            raise ValueError(
                f"The two tables share no item: in column {item!r}, interactions has ids such as "
                f"{chosen.at([0])[0]!r}, and items such as {listed.at([0])[0]!r}."
            )
        chosen, what, described = both, old[what], new[described]
    owned = _matrix(who, what, ratings, (len(users), len(chosen)))
    return Data(users, chosen, owned, descriptions, described)


def library_of(table: Any) -> str | None:
    """The name of the library that a frame comes from."""
    frame = nw.from_native(table, pass_through=True)
    return str(frame.implementation) if isinstance(frame, nw.DataFrame | nw.LazyFrame) else None


def _interactions(
    given: Any, user: str, item: str, rating: str | None
) -> tuple[tuple[Ids, Numbers], tuple[Ids, Numbers], NDArray[np.float64] | None]:
    names = [user, item] if rating is None else [user, item, rating]
    if len(set(names)) < len(names):
        raise ValueError(f"user, item and rating must name different columns, not {names}.")
    if is_sparse(given):
        entries = given.tocoo()
        columns = list(map(Column, names, (entries.row, entries.col, entries.data)))
        if rating is None:  # a stored zero is no purchase
            columns = [column.take(entries.data != 0) for column in columns]
    else:
        columns = _columns(given, names)
    if not len(columns[0]):
        raise ValueError("interactions has no rows.")
    ratings = None if rating is None else read_as(columns[2], "number").values
    if ratings is not None and np.isnan(ratings).any():
        raise ValueError(
            f"interactions: row {np.isnan(ratings).argmax()}, column {rating!r} is empty. Give it "
            "a rating, or drop the row."
        )
    users = Ids.of(columns[0], "interactions")
    if is_sparse(given):  # an empty column is still an item
        return users, (Ids(np.arange(given.shape[1])), columns[1].values.astype(np.int32)), ratings
    return users, Ids.of(columns[1], "interactions"), ratings


def _columns(given: Any, names: list[str]) -> list[Column]:
    """The named columns. A frame's other ones are not read; a table with no names goes in order."""
    frame = nw.from_native(given, pass_through=True)
    if isinstance(frame, nw.DataFrame | nw.LazyFrame):
        held = frame.collect_schema().names()
        names = _found(names, held)
        if set(names) <= set(held):
            frame = frame.lazy().select(nw.nth([held.index(name) for name in names])).collect()
            return list(map(_column, frame.iter_columns()))
    table = as_table(given)
    if not table.is_named and len(table.columns) >= len(names):
        pairs = zip(names, table.columns.values(), strict=False)
        return [Column(name, column.values, column.codes) for name, column in pairs]
    return [_named(table, name, "interactions") for name in _found(names, list(table.columns))]


def _found(names: list[str], held: list[str]) -> list[str]:
    """The names, with a usual one such as `userId` in place of a `user` that the table lacks."""
    spare = [name for name in held if name not in names]
    return [
        (name in NAMES and name not in held and usual_column(name, spare)) or name for name in names
    ]


def _column(series: Any) -> Column:
    name = str(series.name)
    if series.dtype not in (nw.String, nw.Categorical) or series.null_count() or not len(series):
        return as_column(name, series)
    # The frame's own library numbers text without making a Python object for every row.
    if series.implementation.is_pandas():  # Narwhals' way takes it several times as long
        codes, found = series.to_native().factorize(sort=True)
        distinct = found.tolist()
    else:
        series = series.cast(nw.String)
        distinct = series.unique().sort().to_list()
        places = series.replace_strict(distinct, range(len(distinct)), return_dtype=nw.Int64)
        codes = places.to_numpy()
    return Column(name, np.fromiter(distinct, object, len(distinct)), codes)


def _named(table: Table, name: str, what: str) -> Column:
    if str(name) not in table.columns:
        raise ValueError(f"{what}: {no_such('column', name, table.columns)}")
    return table[str(name)]


def _items(given: Any, item: str) -> tuple[Ids, Numbers, Table]:
    table = as_table(given)
    (name,) = _found([item], [name for name in table.columns if name.lower() != "title"])
    is_plain_id = name not in table.columns and "id" in table.columns
    column = _named(table, "id" if is_plain_id else name, "items")
    if not len(table):
        raise ValueError("items has no rows.")
    ids, numbers = Ids.of(column, "items")
    if len(ids) < len(table):
        codes = np.column_stack([each.coded()[1] for each in table.columns.values()])
        rows = np.sort(np.unique(codes, axis=0, return_index=True)[1])
        table, numbers = table.take(rows), numbers[rows]
        if repeated := ids.at(np.bincount(numbers) > 1):
            others = f", and so do {len(repeated) - 1:,} more ids" if repeated[1:] else ""
            warnings.warn(
                f"items: {repeated[0]!r} has several rows that differ{others}. An id is one item, "
                "described by the mean of its rows. To keep them apart, give each its own id.",
                stacklevel=4,
            )
    return ids, numbers, table.without([column.name])


def _matrix(
    who: Numbers, what: Numbers, ratings: NDArray[np.float64] | None, shape: tuple[int, int]
) -> Sparse:
    """Each pair once, with the rating of its last row."""
    keys = who.astype(np.int64) << 32 | what
    if ratings is None:
        keys.sort()
    else:
        order = np.argsort(keys)
        keys = keys[order]
    is_first = np.ones(len(keys), bool)
    is_first[1:] = keys[1:] != keys[:-1]
    keys = keys[is_first]
    last = () if ratings is None else ratings[np.maximum.reduceat(order, np.flatnonzero(is_first))]
    return Sparse.from_entries(keys >> 32, keys.astype(np.int32), shape, last)
