"""The files of `nearkin recommend`, with their options, as a fitted `Recommender`."""

from argparse import Namespace
from dataclasses import replace

import numpy as np

from nearkin.cli import console
from nearkin.cli.columns import read_options
from nearkin.recommend import Recommender
from nearkin.recommend.ids import Id
from nearkin.tables import quantities, spelling
from nearkin.tables.files import Source, open_table
from nearkin.tables.frames import Column, Table
from nearkin.tables.kinds import recognise
from nearkin.tables.reader import ColumnReader
from nearkin.tables.roles import usual_column
from nearkin.tables.wording import annotated

MOST_STARS = 21  # distinct values; a nameless third column with more may hold counts or times
EARLIEST_TIME = 1e8  # seconds since 1970; a nameless column of larger numbers holds times


def fitted(options: Namespace) -> Recommender:
    console.progress("Reading", None)
    given = {role: getattr(options, f"{role}_column") for role in ("user", "item", "rating")}
    wanted = list(filter(None, [*given.values(), options.time_column]))
    baskets = False if wanted and options.baskets is None else options.baskets
    source, table = _whole(options.ratings, options, [*wanted, "user", "item"], baskets)
    names = _roles(source, table, given)
    time = source.find(options.time_column) if options.time_column else _time(source, table, names)
    read = [_ids(table, names["user"]), _ids(table, names["item"])]
    read += [_ratings(table, names["rating"])] if "rating" in names else []
    table = replace(table, columns=table.columns | {column.name: column for column in read})
    items, title = None, options.title_column
    if options.items:
        items, title = _items(names["item"], options)
    elif title:
        title = source.find(title)
    console.progress("Finding neighbours", None)
    model = Recommender(liked_from=options.liked_from)
    model.fit(table, items, **names, time=time or True, title=title or True)
    console.say(f"Columns: {', '.join(f'{name} as the {role}' for role, name in names.items())}")
    least = model.liked_from_
    console.say("Every row is a like" if least is None else f"A like is {least:g} or more")
    used = {column: kind for column, kind in model.kinds_.items() if kind != "ignore"}
    if items is not None:
        console.say(f"Attributes: {annotated(used) or 'none that can compare items'}")
    return model


def listed_items(path: str, options: Namespace) -> list[Id]:
    """The ids in a table of items."""
    with open_table(path, read_options(options), ["item", "id"]) as source:
        table = next(source.sheets(is_bounded=False)).table()
    if not len(table):  # all the ids are on one line
        return list(map(_id, source.names))
    name = _id_column(source)
    # In a bare list, the first id can pass for a header.
    return [*_ids(table, name).values, _id(name)]


def _id_column(items: Source) -> str:
    return items.match("id") or usual_column("item", items.names) or items.names[0]


def _whole(
    path: str, options: Namespace, wanted: list[str], baskets: bool | None = False
) -> tuple[Source, Table]:
    with open_table(path, replace(read_options(options), baskets=baskets), wanted) as source:
        return source, source.whole().table()


def _roles(source: Source, table: Table, given: dict[str, str | None]) -> dict[str, str]:
    """The user's, the item's and any rating's column: as given, by name, or else by position."""
    names = {role: source.find(name) for role, name in given.items() if name}
    for role in given:
        usual = usual_column(role, table.without(names.values()).columns)
        if role not in names and usual:
            names[role] = usual
    spare = [name for name in source.names if name not in names.values()]
    for role in (role for role in ("user", "item") if role not in names):
        if not spare:
            raise ValueError(
                f"{source.label} has no column for the {role}. If that is wrong, give --separator."
            )
        names[role] = spare.pop(0)
    if len(set(names.values())) < len(names):
        raise ValueError("The user, the item and the rating need a column each.")
    if "rating" not in names and spare:
        third = table[spare[0]]
        is_number = recognise(table, third.name).kind == "number"
        if is_number and len(third.coded()[0]) <= MOST_STARS:
            if not source.has_header:
                names["rating"] = third.name
            elif not usual_column("time", [third.name]):
                console.note(
                    f"{third.name} is not used. If it holds ratings, give --rating-column."
                )
    return {role: names[role] for role in given if role in names}


def _time(source: Source, table: Table, names: dict[str, str]) -> str | None:
    """In a file without a header, the first other column of dates or of seconds since 1970."""
    for name in () if source.has_header else table.without(names.values()).columns:
        reader = recognise(table, name)
        if reader.kind == "number":
            values = quantities.read_with_strays(reader, table)[0]
            if (values >= EARLIEST_TIME).all():
                return name
        elif reader.kind == "date":
            return name
    return None


def _ratings(table: Table, name: str) -> Column:
    ratings = quantities.read_with_strays(ColumnReader(name, "number"), table)[0]
    for row in np.flatnonzero(np.isnan(ratings))[:1]:
        raise ValueError(
            f"{table.cell(row, name)} is {table[name].cells().tolist()[row]!r:.60}, which is "
            "not a number. Correct it, or drop the row."
        )
    return Column(name, ratings)


def _id(cell: object) -> str | int:
    """The same whichever format the cell came from. 7 is a number, but 007 is not."""
    label = spelling.label(cell)
    return int(label) if spelling.INTEGER.fullmatch(label) else label


def _ids(table: Table, name: str) -> Column:
    column = Column(name, *table[name].coded())
    column = column.mapped(list(map(_id, column.values)))
    for row in np.flatnonzero((column.values == "")[column.codes])[:1]:
        raise ValueError(f"{table.cell(row, name)} is empty. Give it an id, or drop the row.")
    return column


def _items(item: str, options: Namespace) -> tuple[Table, str | None]:
    """The table of items, with its ids in a column called `item`; and its titles, if named."""
    given = [name for name in (options.items_id_column, options.title_column) if name]
    source, table = _whole(options.items, options, [*given, *[item] * (item[:7] != "column_")])
    own = source.match(item) if source.has_header else None
    name = own or _id_column(source)
    name = source.find(options.items_id_column) if options.items_id_column else name
    # Without headers, the name that the ids had among the ratings may be an attribute's here.
    renamed = {other: other + "_" * (other == item) for other in source.names if other != name}
    columns = {item: replace(_ids(table, name), name=item)}
    columns |= {new: replace(table[old], name=new) for old, new in renamed.items()}
    title = renamed.get(source.find(options.title_column)) if options.title_column else None
    return replace(table, columns=columns), title
