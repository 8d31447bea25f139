"""`nearkin similar`."""

from argparse import Namespace

import numpy as np

from nearkin.base.results import without_self
from nearkin.cli import console
from nearkin.cli.columns import column_choices, read_options
from nearkin.cli.destination import check_destination
from nearkin.cli.output import open_results
from nearkin.index import Index
from nearkin.tables import TableEncoder, spelling
from nearkin.tables.files import Sheet, open_table
from nearkin.tables.frames import no_such

USUAL_K = 10


def run(options: Namespace) -> None:
    check_destination(options.output, options.table)
    with open_table(options.table, read_options(options), [options.id]) as source:
        name, sheet = source.find(options.id), source.whole()
    row, k = _find(sheet, name, options.to), options.k or min(USUAL_K, len(sheet) - 1)
    if not 0 < k < len(sheet):
        raise ValueError(f"k={k or 1} is too large: there are {len(sheet) - 1} other rows.")
    kinds, weights = column_choices(source, options, name)
    encoder = TableEncoder(kinds, weights)
    points = encoder.fit_transform(
        sheet.table(inferred=set(source.names) - {name, *kinds}).without([name])
    )
    found = Index(points, options.metric).search(points[row], k + 1)
    (distances,), (rows,) = without_self(found, np.array([row]))
    used = [f"{column} ({kind})" for column, kind in encoder.kinds_.items() if kind != "ignore"]
    console.say(f"Compared with {sheet.origin.place(row)} by {', '.join(used)}")
    if encoder.left_out_:
        unused = (f"{column} ({reason})" for column, reason in encoder.left_out_.items())
        console.say(f"Left out: {', '.join(unused)}")
    with open_results(options.output) as results:
        results.write(sheet.take(rows).as_saved(), [("distance", distances)])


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
