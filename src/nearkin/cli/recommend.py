"""`nearkin recommend`."""

import re
from argparse import Namespace
from typing import Any

import numpy as np

from nearkin.cli import console
from nearkin.cli.cells import Cells
from nearkin.cli.layout import folded
from nearkin.cli.output import Columns, check_destination, open_results
from nearkin.cli.sheets import Sheet, Source, open_table
from nearkin.recommend import Recommendation, Recommender
from nearkin.tables import spelling
from nearkin.tables.frames import Column, Table, as_column, no_such

# What each column is usually called, likeliest first. "Id" may follow.
NAMES = {
    "user": "user customer client member reader visitor household basket order session",
    "item": "item product movie film book song track article game sku isbn title",
    "rating": "rating stars score",
    "title": "title name",
}
MOST_STARS = 21  # distinct values; a nameless third column with more may hold counts or times
REASONS = 3
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")


def run(options: Namespace) -> None:
    check_destination(options.output, options.ratings, options.items)
    console.progress("Reading", None)
    given = {role: getattr(options, f"{role}_column") for role in ("user", "item", "rating")}
    sheet = _whole(options.ratings, options, [*filter(None, given.values()), "user", "item"])
    columns = _roles(sheet, given, Cells(sheet, options))
    item, names = columns["item"].name, {role: column.name for role, column in columns.items()}
    titles, items = _titles(sheet, columns["item"]), None
    if options.items:
        items, listed = _items(_whole(options.items, options, [item]), item, options)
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


def _whole(path: str, options: Namespace, wanted: list[str]) -> Sheet:
    with open_table(path, options, wanted) as source:
        return source.whole()


def _usual(source: Source, role: str, taken: set[str]) -> str | None:
    """The column with a usual name for this role."""
    spelled = {folded(name).replace(" ", ""): name for name in source.names if name not in taken}
    usual = (word + ending for word in NAMES[role].split() for ending in ("id", ""))
    return next((spelled[name] for name in usual if name in spelled), None)


def _roles(sheet: Sheet, given: dict[str, str | None], cells: Cells) -> dict[str, Column]:
    """The user's, the item's and any rating's column: as given, by name, or else by position."""
    source = sheet.source
    names = {role: source.find(name) for role, name in given.items() if name}
    for role in given:
        if role not in names and (usual := _usual(source, role, set(names.values()))):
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
        third = as_column(spare[0], sheet.columns[spare[0]])
        is_scale = cells.kind(third) == "number" and len(third.coded()[0]) <= MOST_STARS
        if is_scale and not source.has_header:
            names["rating"] = third.name
        elif is_scale:
            console.note(f"{third.name} is not used. If it holds ratings, give --rating-column.")
    columns = {role: _ids(sheet, names[role]) for role in ("user", "item")}
    if name := names.get("rating"):
        ratings = cells.quantities(sheet, name, "number")[0]
        for row in np.flatnonzero(np.isnan(ratings))[:1]:
            raise ValueError(
                f"{sheet.place(row)}: {name} is {sheet.columns[name][int(row)]!r:.60}, which is "
                "not a number. Correct it, or drop the row."
            )
        columns["rating"] = Column(name, ratings)
    return columns


def _id(cell: Any) -> str | int:
    """The same whichever format the cell came from. 7 is a number, but 007 is not."""
    label = spelling.label(cell)
    return int(label) if _INTEGER.fullmatch(label) else label


def _ids(sheet: Sheet, name: str) -> Column:
    column = Column(name, *as_column(name, sheet.columns[name]).coded())
    column = column.mapped(list(map(_id, column.values)))
    for row in np.flatnonzero((column.values == "")[column.codes])[:1]:
        raise ValueError(f"{sheet.place(row)}: {name} is empty. Give it an id, or drop the row.")
    return column


def _titles(sheet: Sheet, ids: Column) -> dict[Any, str]:
    """Every item's title, which is empty if the table has none."""
    (items, codes), name = ids.coded(), _usual(sheet.source, "title", {ids.name})
    titles = np.full(len(items), "", object)
    if name:
        cells, places = as_column(name, sheet.columns[name]).coded()
        chosen = np.empty(len(items), np.intp)
        chosen[codes] = places
        titles[:] = [spelling.label(cell) for cell in cells[chosen]]
        if (chosen[codes] != places).mean() > 0.1:  # the names of users, or the titles of reviews
            titles[:] = ""
    return dict(zip(items, titles, strict=True))


def _items(sheet: Sheet, item: str, options: Namespace) -> tuple[Table, dict[Any, str]]:
    """The table of items, with its ids in a column called `item`; and their titles."""
    source, cells = sheet.source, Cells(sheet, options)
    own = source.match(item) if source.has_header else None
    name = own or source.match("id") or _usual(source, "item", set()) or source.names[0]
    ids, title = _ids(sheet, name), _usual(source, "title", {name})
    others = (other for other in source.names if other not in (name, title))
    attributes = (cells.inferred(sheet, other, None) for other in others)
    # Without headers, the name that the ids had among the ratings may be an attribute's here.
    renamed = (Column(c.name + "_" * (c.name == item), c.values, c.codes) for c in attributes)
    return Table.of([Column(item, ids.values, ids.codes), *renamed]), _titles(sheet, ids)


def _item(text: str, titles: dict[Any, str]) -> Any:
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


def _user(text: str, users: Column) -> Any:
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


def _output(found: list[Recommendation], titles: dict[Any, str]) -> Columns:
    def reasons(each: Recommendation) -> str:
        named = (str(titles[item] or item) for item, _ in each.because[:REASONS])
        return "popular" if each.is_popular else " | ".join(named)

    return [
        ("item", [str(each.item) for each in found]),
        *[("title", [titles[each.item] for each in found])] * any(titles.values()),
        ("score", np.array([each.score for each in found])),
        ("because", list(map(reasons, found))),
    ]
