"""The columns of a recommender's users, items, ratings, times and titles, by their usual names."""

import re
from collections.abc import Iterable

from nearkin.tables.frames import Table
from nearkin.tables.kinds import recognise
from nearkin.tables.spelling import folded

# Likeliest first. "Id" may follow.
NAMES = {
    "user": "user customer client member reader visitor household basket order session",
    "item": "item product movie film book song track article game sku isbn title",
    "rating": "rating stars score",
    "title": "title name",
    "time": "timestamp datetime date time ts at",
}
# What may stand before the name of a time, as in `InvoiceDate` or `created_at`.
_EVENTS = (
    "event order purchase transaction invoice rating review unixreview visit view click unix "
    "created ordered purchased rated viewed watched played"
)


def usual_column(role: str, names: Iterable[str]) -> str | None:
    """The column with a usual name for this role, such as `userId` or `Book-Rating`."""
    spelled = {re.sub(r"[\W_]", "", folded(name)): name for name in reversed(list(names))}
    words = NAMES[role].split()
    if role in ("user", "item"):
        usual = [word + ending for word in words for ending in ("id", "")]
    elif role == "time":
        usual = [event + word for word in words for event in ("", *_EVENTS.split())]
        usual.remove("at")
    else:
        owners = ["", *NAMES["item"].split(), *["user", "review"] * (role == "rating")]
        usual = [owner + word for word in words for owner in owners]
    return next((spelled[name] for name in usual if name in spelled), None)


def title_column(items: Table) -> str | None:
    """The column that names the items, in a table without their ids. Where the columns have no
    names, it is the first in which nearly every item has a text of its own."""
    if not all(re.fullmatch(r"column_\d+_?", name) for name in items.columns):
        return usual_column("title", items.columns)
    for name, column in items.columns.items():
        is_varied = column.codes is not None and len(column.values) >= 0.9 * len(column)
        if is_varied and recognise(items, name).kind not in ("number", "date"):
            return name
    return None
