"""Read and check the table of interactions and the table of items."""

import warnings
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

import narwhals.stable.v2 as nw
import numpy as np

from nearkin.base.arrays import Array, Floats, Ints, Sparse
from nearkin.base.checks import is_sparse
from nearkin.engines.sparse.csr import CsrMatrix
from nearkin.recommend.ids import Ids
from nearkin.tables import spelling
from nearkin.tables.frames import Column, Table, TableLike, as_table, no_such
from nearkin.tables.inference import infer, read_as
from nearkin.tables.kinds import recognise
from nearkin.tables.roles import title_column, usual_column

MOSTLY = 0.9  # the share of rows that shows a column to belong to the item, or to the user
CALLER = 5  # the stack level of `fit`'s caller, for a warning from a helper of a table's reader


@dataclass(frozen=True)
class Roles:
    """The columns that `fit` was told of. True asks for one with a usual name, if there is one."""

    user: str
    item: str
    rating: str | None
    time: str | bool
    title: str | bool


@dataclass(frozen=True)
class Data:
    users: Ids
    items: Ids
    owned: CsrMatrix  # users × items; its values are the ratings, if there are any
    times: Array | None  # for each entry of `owned`, a number that grows with time
    time_column: str | None
    titles: Array | None  # for each item; empty where it has none
    descriptions: Table | None  # the distinct rows of the table of items, without ids or titles
    described: Ints  # the item of each of those rows


@dataclass(frozen=True)
class _Interactions:
    """Arrays have a value for each row, but for `titles`, which has one for each item."""

    users: Ids
    user_of: Ints
    items: Ids
    item_of: Ints
    ratings: Floats | None = None
    time: Column | None = None
    titles: Array | None = None


def read(interactions: TableLike | None, items: TableLike | None, roles: Roles) -> Data:
    """Both tables, either of which may be None, with their items numbered together."""
    if interactions is None and items is None:
        raise ValueError("Give interactions, items or both.")
    no_ids, no_rows = Ids(np.empty(0, np.int64)), np.empty(0, np.int32)
    chosen = _Interactions(no_ids, no_rows, no_ids, no_rows)
    if interactions is not None:
        # A title that is named is looked for among the items, if there are any.
        own = roles if items is None else replace(roles, title=roles.title is True)
        chosen = _interactions(interactions, own)
    ids, item_of, titles = chosen.items, chosen.item_of, chosen.titles
    descriptions, described = None, no_rows
    if items is not None:
        listed, described, descriptions, listed_titles = _items(as_table(items), roles)
        ids, old, new = chosen.items.joined(listed)
        if len(old) and len(ids) == len(old) + len(new):
            raise ValueError(
                f"The two tables share no item: in column {roles.item!r}, interactions has ids "
                f"such as {chosen.items.at([0])[0]!r}, and items such as {listed.at([0])[0]!r}."
            )
        item_of, described, titles = old[item_of], new[described], np.full(len(ids), "", object)
        for numbers, some in (old, chosen.titles), (new, listed_titles):
            if some is not None:
                titles[numbers] = np.where(some == "", titles[numbers], some)
    owned, times = _distinct_pairs(replace(chosen, items=ids, item_of=item_of))
    time_column = None if chosen.time is None else chosen.time.name
    titles = titles if titles is not None and any(titles) else None
    return Data(chosen.users, ids, owned, times, time_column, titles, descriptions, described)


def library_of(table: TableLike) -> str | None:
    """The name of the library that a frame comes from."""
    frame = nw.from_native(table, pass_through=True)
    return str(frame.implementation) if isinstance(frame, nw.DataFrame | nw.LazyFrame) else None


def _interactions(given: TableLike, roles: Roles) -> _Interactions:
    table, names = _sparse_columns(given, roles) if is_sparse(given) else _columns(given, roles)
    if not len(table):
        raise ValueError("interactions has no rows.")
    users, user_of = Ids.of(table[names["user"]], "interactions")
    if is_sparse(given):  # an empty column is still an item
        items, item_of = Ids(np.arange(given.shape[1])), table["item"].values.astype(np.int32)
    else:
        items, item_of = Ids.of(table[names["item"]], "interactions")
    found = _Interactions(users, user_of, items, item_of)
    if "rating" in names:
        ratings = read_as(table[names["rating"]], "number").values
        if np.isnan(ratings).any():
            raise ValueError(
                f"interactions: row {np.isnan(ratings).argmax()}, column {roles.rating!r} is "
                "empty. Give it a rating, or drop the row."
            )
        found = replace(found, ratings=ratings)
    if "time" in names:
        found = replace(found, time=_time(table, names["time"], found, roles.time is not True))
    if "title" in names:
        column = table[names["title"]]
        codes = column.coded()[1]
        # Otherwise they are the titles of reviews, or the names of users.
        are_titles = _share_fixed(codes, item_of) >= max(MOSTLY, _share_fixed(codes, user_of))
        if roles.title is not True or (are_titles and _share_fixed(codes, user_of) < 1):
            found = replace(found, titles=_titles(column, item_of, len(items)))
    return found


def _sparse_columns(matrix: Sparse, roles: Roles) -> tuple[Table, dict[str, str]]:
    entries = matrix.tocoo()
    table = Table.of([Column("user", entries.row), Column("item", entries.col)])
    if roles.rating is None:  # a stored zero is no purchase
        table = table.take(entries.data != 0)
    else:
        table = Table.of([*table.columns.values(), Column("rating", entries.data)])
    return table, {name: name for name in table.columns}


def _columns(given: TableLike, roles: Roles) -> tuple[Table, dict[str, str]]:
    """The table, and each role's column in it. A frame's other columns are not read."""
    frame = nw.from_native(given, pass_through=True)
    if isinstance(frame, nw.DataFrame | nw.LazyFrame):
        types = {str(name): dtype for name, dtype in frame.collect_schema().items()}
        names = _names(roles, types, lambda name: types[name] in (nw.Datetime, nw.Date))
        places = [list(types).index(name) for name in names.values()]
        return as_table(frame.select(nw.nth(places)).to_native()), names
    table = as_table(given)
    if not table.is_named:  # its columns are in the order of the roles
        asked = [roles.user, roles.item, roles.rating, roles.time]
        pairs = zip(
            [name for name in asked if isinstance(name, str)], table.columns.values(), strict=False
        )
        table = Table.of(replace(column, name=name) for name, column in pairs)
    return table, _names(roles, table.columns, lambda name: _is_dated(table, name))


def _is_dated(table: Table, name: str) -> bool:
    """A file has no types, so there it is text that spells dates."""
    if table[name].codes is None:
        return table[name].values.dtype.kind == "M"
    return recognise(table, name).kind == "date"


def _names(roles: Roles, held: Collection[str], is_dated: Callable[[str], bool]) -> dict[str, str]:
    given = {role: name for role, name in vars(roles).items() if name is not None}
    names = {role: str(name) for role, name in given.items() if not isinstance(name, bool)}
    if len(set(names.values())) < len(names):
        raise ValueError(f"{', '.join(names)} must name different columns, not {names}.")
    for role, name in given.items():
        # `userId`, say, stands in for a `user` that the table lacks.
        if name is True or (name == role and name not in held):
            spare = [each for each in held if each not in names.values()]
            dated = list(filter(is_dated, spare)) if role == "time" else []
            if found := usual_column(role, spare) or (len(dated) == 1 and dated[0]):
                names[role] = found
        if role in names and names[role] not in held:
            raise ValueError(f"interactions: {no_such('column', name, held)}")
    return names


def _time(table: Table, name: str, rows: _Interactions, is_named: bool) -> Column | None:
    """Numbers in the order of the times, with a gap before all. None, if the column is no help."""
    values = table[name].values
    try:
        if table[name].codes is not None:
            reader = recognise(table, name)
            if reader.kind not in ("date", "number"):
                raise ValueError(f"Column {name!r} is {reader.note or 'not one of dates'}.")
            alone = table.without(table.columns.keys() - {name})
            values = infer(alone, {name: reader.kind}).values[name].values
    except ValueError as error:
        if is_named:
            raise
        message = f"{error} So the order in time is unknown, and evaluation is at random."
        warnings.warn(message, stacklevel=CALLER)
        return None
    if values.dtype.kind in "Mm":
        values = values.view(np.int64)  # of which NaT is the least
    elif values.dtype.kind == "f":
        values = np.where(np.isnan(values), -np.inf, values)
    # The day of a sign-up or of a basket puts none of a user's items after another. Nor is the day
    # of a release the time of an interaction.
    is_release = not usual_column("time", [name]) and _share_fixed(values, rows.item_of) == 1
    if not is_named and (is_release or _share_fixed(values, rows.user_of) == 1):
        return None
    return Column(name, values)


def _share_fixed(values: Array, groups: Ints) -> float:
    """The share of rows that have the same value as the last row of their group."""
    last = np.empty(groups.max() + 1, values.dtype)
    last[groups] = values
    return float((last[groups] == values).mean())


def _titles(column: Column, item_of: Ints, count: int) -> Array:
    cells, codes = column.coded()
    last = np.empty(count, np.intp)
    last[item_of] = codes
    return np.fromiter(map(spelling.label, cells[last]), object, count)


def _items(table: Table, roles: Roles) -> tuple[Ids, Ints, Table, Array | None]:
    """The ids; each distinct row's item, and its attributes; and any titles."""
    name = str(roles.item)
    if name == "item" and name not in table.columns:
        others = [each for each in table.columns if each.lower() != "title"]
        name = usual_column("item", others) or name
    name = "id" if name not in table.columns and "id" in table.columns else name
    title = title_column(table.without([name])) if roles.title is True else roles.title or None
    for each in name, title:
        if each is not None and each not in table.columns:
            raise ValueError(f"items: {no_such('column', each, table.columns)}")
    if not len(table):
        raise ValueError("items has no rows.")
    ids, item_of = Ids.of(table[name], "items")
    titles = _titles(table[title], item_of, len(ids)) if title else None
    if len(ids) < len(table):
        codes = np.column_stack([each.coded()[1] for each in table.columns.values()])
        rows = np.sort(np.unique(codes, axis=0, return_index=True)[1])
        table, item_of = table.take(rows), item_of[rows]
        if repeated := ids.at(np.bincount(item_of) > 1):
            more = f", and so do {len(repeated) - 1:,} more ids" if repeated[1:] else ""
            warnings.warn(
                f"items: {repeated[0]!r} has several rows that differ{more}. An id is one item, "
                "described by the mean of its rows. To keep them apart, give each its own id.",
                stacklevel=CALLER - 1,
            )
    return ids, item_of, table.without([name, title or name]), titles


def _distinct_pairs(rows: _Interactions) -> tuple[CsrMatrix, Array | None]:
    """Each pair once, with the rating of its last row; and the earliest time of each."""
    keys = rows.user_of.astype(np.int64) << 32 | rows.item_of
    ratings, times = np.empty(0), None
    if rows.ratings is None and rows.time is None:
        keys.sort()
        keys = keys[_are_first(keys)]
    else:
        order = np.argsort(keys)
        keys = keys[order]
        firsts = np.flatnonzero(_are_first(keys))
        keys = keys[firsts]
        if rows.ratings is not None:
            ratings = rows.ratings[np.maximum.reduceat(order, firsts)]
        if rows.time is not None:
            times = np.minimum.reduceat(rows.time.values[order], firsts)
    shape = len(rows.users), len(rows.items)
    return CsrMatrix.from_entries(keys >> 32, keys.astype(np.int32), shape, ratings), times


def _are_first(keys: Array) -> Array:
    is_first = np.ones(len(keys), bool)
    is_first[1:] = keys[1:] != keys[:-1]
    return is_first
