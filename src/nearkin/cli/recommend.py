"""`nearkin recommend`."""

from argparse import Namespace
from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from nearkin.cli import console
from nearkin.cli.columns import read_options
from nearkin.cli.destination import check_destination
from nearkin.cli.output import Columns, open_results
from nearkin.recommend import Recommendation, Recommender
from nearkin.tables import quantities, spelling
from nearkin.tables.files import Source, open_table
from nearkin.tables.frames import Column, Table, no_such
from nearkin.tables.kinds import recognise
from nearkin.tables.reader import ColumnReader
from nearkin.tables.roles import title_column, usual_column
from nearkin.tables.spelling import folded

MOST_STARS = 21  # distinct values; a nameless third column with more may hold counts or times
REASONS = 3

Titles = dict[Hashable, str]  # by item; empty where it has none


def run(options: Namespace) -> None:
    check_destination(options.output, options.ratings, options.items)
    console.progress("Reading", None)
    given = {role: getattr(options, f"{role}_column") for role in ("user", "item", "rating")}
    wanted = [*filter(None, given.values()), "user", "item"]
    source, table = _whole(options.ratings, options, wanted)
    columns = _roles(source, table, given)
    item, names = columns["item"].name, {role: column.name for role, column in columns.items()}
    title = usual_column("title", table.without(names.values()).columns)
    if options.title_column and not options.items:
        title = source.find(options.title_column)
    titles, items = _titles(table, columns["item"], title), None
    if options.items:
        items, listed = _items(item, options)
        titles |= {key: title or titles.get(key, "") for key, title in listed.items()}
    basket = options.liked and [_item(text, titles) for text in options.liked]
    console.progress("Finding neighbours", None)
    model = Recommender(liked_from=options.liked_from).fit(
        Table.of(columns.values()), items, **names
    )
    _report(model, names, has_items=items is not None)
    user = None if basket else _user(options.user, columns["user"])
    found = model.recommend(user, options.n, liked=basket)
    if not found:
        console.note("There is nothing to recommend: no other item is linked or liked.")
    elif found[0].is_popular:
        console.note("These are the most popular items, for want of likes that lead to others.")
    with open_results(options.output) as results:
        results.write(_output(found, titles))


def _whole(path: str, options: Namespace, wanted: list[str]) -> tuple[Source, Table]:
    with open_table(path, read_options(options), wanted) as source:
        return source, source.whole().table()


def _roles(source: Source, table: Table, given: dict[str, str | None]) -> dict[str, Column]:
    """The user's, the item's and any rating's column: as given, by name, or else by position."""
    names = {role: source.find(name) for role, name in given.items() if name}
    for role in given:
        if role not in names and (
            usual := usual_column(role, table.without(names.values()).columns)
        ):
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
        is_scale = (
            recognise(table, third.name).kind == "number" and len(third.coded()[0]) <= MOST_STARS
        )
        if is_scale and not source.has_header:
            names["rating"] = third.name
        elif is_scale:
            console.note(f"{third.name} is not used. If it holds ratings, give --rating-column.")
    columns = {role: _ids(table, names[role]) for role in ("user", "item")}
    if name := names.get("rating"):
        ratings = quantities.read_with_strays(ColumnReader(name, "number"), table)[0]
        for row in np.flatnonzero(np.isnan(ratings))[:1]:
            raise ValueError(
                f"{table.cell(row, name)} is {table[name].cells().tolist()[row]!r:.60}, which is "
                "not a number. Correct it, or drop the row."
            )
        columns["rating"] = Column(name, ratings)
    return columns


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


def _titles(table: Table, ids: Column, name: str | None) -> Titles:
    items, codes = ids.coded()
    titles = np.full(len(items), "", object)
    if name:
        cells, places = table[name].coded()
        chosen = np.empty(len(items), np.intp)
        chosen[codes] = places
        titles[:] = [spelling.label(cell) for cell in cells[chosen]]
        if (chosen[codes] != places).mean() > 0.1:  # the names of users, or the titles of reviews
            titles[:] = ""
    return dict(zip(items, titles, strict=True))


def _items(item: str, options: Namespace) -> tuple[Table, Titles]:
    """The table of items, with its ids in a column called `item`; and their titles."""
    given = [name for name in (options.items_id_column, options.title_column) if name]
    source, table = _whole(options.items, options, [*given, *[item] * (item[:7] != "column_")])
    own = source.match(item) if source.has_header else None
    name = own or source.match("id") or usual_column("item", source.names) or source.names[0]
    name = source.find(options.items_id_column) if options.items_id_column else name
    title = title_column(table.without([name]))
    title = source.find(options.title_column) if options.title_column else title
    ids, others = _ids(table, name), table.without([name, title or name]).columns.values()
    # Without headers, the name that the ids had among the ratings may be an attribute's here.
    renamed = [replace(each, name=each.name + "_" * (each.name == item)) for each in others]
    columns = {each.name: each for each in [replace(ids, name=item), *renamed]}
    return replace(table, columns=columns), _titles(table, ids, title)


def _item(text: str, titles: Titles) -> Hashable:
    """The item with this id or title: spelled exactly so, if there is one."""
    for spell in str.strip, folded:
        for labels in map(str, titles), titles.values():
            pairs = zip(titles, labels, strict=True)
            found = [item for item, label in pairs if label and spell(label) == spell(text)]
            if found[1:]:
                ids = ", ".join(sorted(map(str, found))[:10])
                raise ValueError(f"{len(found)} items are called {text!r}. Give an id: {ids}.")
            if found:
                return found[0]
    raise ValueError(no_such("item", text, [*filter(None, titles.values()), *map(str, titles)]))


def _user(text: str, users: Column) -> Hashable:
    if _id(text) not in set(users.values):
        console.note(no_such("user", text, map(str, users.values)))
    return _id(text)


def _report(model: Recommender, names: dict[str, str], has_items: bool) -> None:
    console.say(f"Columns: {', '.join(f'{name} as the {role}' for role, name in names.items())}")
    least = model.liked_from_
    console.say("Every row is a like" if least is None else f"A like is {least:g} or more")
    used = [f"{column} ({kind})" for column, kind in model.kinds_.items() if kind != "ignore"]
    if has_items:
        console.say(f"Attributes: {', '.join(used) or 'none that can compare items'}")


def _output(found: list[Recommendation], titles: Titles) -> Columns:
    def reasons(each: Recommendation) -> str:
        named = (str(titles[item] or item) for item, _ in each.because[:REASONS])
        return "popular" if each.is_popular else " | ".join(named)

    return [
        ("item", [str(each.item) for each in found]),
        *[("title", [titles[each.item] for each in found])] * any(titles.values()),
        ("score", np.array([each.score for each in found])),
        ("because", list(map(reasons, found))),
    ]
