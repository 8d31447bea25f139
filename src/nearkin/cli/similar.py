"""`nearkin similar`."""

from argparse import Namespace

import numpy as np

from nearkin.cli import console
from nearkin.cli.columns import column_choices, read_options
from nearkin.cli.destination import check_destination
from nearkin.cli.output import open_results
from nearkin.matching.columns import Choices
from nearkin.matching.lookups import Found, like_cells, like_row, like_text
from nearkin.tables import spelling
from nearkin.tables.files import Sheet, open_table
from nearkin.tables.frames import no_such
from nearkin.tables.wording import annotated

USUAL_K = 10


def run(options: Namespace) -> None:
    check_destination(options.output, options.table)
    wanted = [options.id] if options.id else []
    with open_table(options.table, read_options(options), wanted) as source:
        name, sheet = options.id and source.find(options.id), source.whole()
    if name and options.to is not None:
        found = _like_row(sheet, name, options)
    else:
        found = _like_query(sheet, options.query or [options.to], options)
    if found.left_out:
        console.say(f"Left out: {annotated(found.left_out)}")
    with open_results(options.output) as results:
        results.write(sheet.take(found.rows).as_saved(), [("distance", found.distances)])


def _like_row(sheet: Sheet, name: str, options: Namespace) -> Found:
    row, k = _find(sheet, name, options.to), options.k or min(USUAL_K, len(sheet) - 1)
    if not 0 < k < len(sheet):
        raise ValueError(f"k={k or 1} is too large: there are {len(sheet) - 1} other rows.")
    kinds, weights = column_choices(sheet.source, options, name)
    table = sheet.table(inferred=set(sheet.source.names) - {name, *kinds}).without([name])
    found = like_row(table, row, k, options.metric, Choices(None, kinds, weights, options.embed))
    console.say(f"Compared with {sheet.origin.place(row)} by {found.by}")
    return found


def _like_query(sheet: Sheet, texts: list[str], options: Namespace) -> Found:
    """Several queries are cells. So is a single one that begins with a column's name and =."""
    if options.metric:
        raise ValueError("--metric is for comparing with a row. Leave it out with a query.")
    source, k, parts = sheet.source, options.k or USUAL_K, [text.partition("=") for text in texts]
    choices = Choices(None, *column_choices(source, options), options.embed)
    if parts[1:] or (parts[0][1] and source.match(parts[0][0])):
        cells = {source.find(name): cell for name, _, cell in parts}
        found = like_cells(sheet.table(), cells, k, choices)
    else:
        found = like_text(sheet.table(), texts[0], k, choices)
    console.say(f"Compared with the query by {found.by}")
    if not len(found.rows):
        console.note("No row has anything in common with the query.")
    return found


def _find(sheet: Sheet, name: str, value: str) -> int:
    """The row with this id: spelled exactly so, if there is one."""
    cells, codes = sheet.table([name])[name].coded()
    labels = list(map(spelling.label, cells))
    for spell in str.strip, spelling.folded:
        rows = np.flatnonzero(np.array([spell(label) == spell(value) for label in labels])[codes])
        if len(rows) > 1:
            console.note(f"{len(rows)} rows have {name} {value!r}; the first is used.")
        if len(rows):
            return int(rows[0])
    raise ValueError(f"{sheet.source.label}: {no_such(name, value, labels)}")
