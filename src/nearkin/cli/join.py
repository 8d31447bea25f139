"""`nearkin join`."""

from argparse import Namespace

import numpy as np

from nearkin.base.arrays import Numbers
from nearkin.cli import console
from nearkin.cli.columns import column_choices
from nearkin.cli.destination import check_destination
from nearkin.cli.inputs import read_whole
from nearkin.cli.output import Columns, open_results, say_written
from nearkin.cli.output.results import listed
from nearkin.matching.columns import Choices, compare
from nearkin.matching.joins import nearest_pairs, side_names
from nearkin.matching.space import Space
from nearkin.tables.files import Sheet, Source
from nearkin.tables.frames import uniquely_named

FAR = 0.5  # on the scale where unrelated rows are about 1 apart


def run(options: Namespace) -> None:
    check_destination(options.output, options.left, options.right)
    wanted = [name for text in options.on for name in text.split("=")]
    with open_results(options.output) as results:
        console.progress("Reading", None)
        left, right = (read_whole(path, options, wanted) for path in (options.left, options.right))
        on = dict(pair for text in options.on for pair in _pairs(text, left.source, right.source))
        choices = Choices(on or None, *column_choices(left.source, options), options.embed)
        compared = compare([left.table(), right.table()], choices)
        space, limit = Space.of(compared), options.max_distance
        console.say(compared.report(space.unit))
        pairs = nearest_pairs(space, len(left), options.k, np.inf if limit is None else limit)
        is_alone = pairs.right < 0
        numbers = np.where(is_alone, np.array(None), pairs.right) if is_alone.any() else pairs.right
        columns = [("left_row", pairs.left), ("right_row", numbers), ("distance", pairs.distances)]
        own, theirs = side_names(left.source.names, right.source.names)
        names = uniquely_named([*(name for name, _ in columns), *own, *theirs])
        cells = [
            cells for _, cells in columns + _taken(left, pairs.left) + _taken(right, pairs.right)
        ]
        results.write(list(zip(names, cells, strict=True)))
    if is_alone.any():
        console.note(f"{is_alone.sum():,} of {len(left):,} left rows have no match.")
    firsts = pairs.distances[np.unique(pairs.left, return_index=True)[1]]
    if limit is None and space.power == 2 and (far := int((firsts > FAR).sum())):
        console.note(
            f"For {far:,} of {len(left):,} left rows, even the nearest row is over {FAR} away, and "
            f"may be unrelated. --max-distance {FAR} leaves those without a match."
        )
    say_written(options.output, results.count)


def _pairs(text: str, left: Source, right: Source) -> list[tuple[str, str]]:
    """The columns in one `--on`: `a`, `a,b`, `a=x` or `a,b=x,y`."""
    own, _, theirs = (text, "", "") if left.match(text) else text.partition("=")
    names = left.find_all([own]), right.find_all([theirs or own])
    if len(names[0]) != len(names[1]):
        raise ValueError(f"--on {text} must name equally many columns on both sides of the =.")
    return list(zip(*names, strict=True))


def _taken(sheet: Sheet, rows: Numbers) -> Columns:
    """These rows as they were saved, with empty cells for -1."""
    columns, gaps = sheet.take(np.maximum(rows, 0)).as_saved(), (rows < 0).tolist()
    if not any(gaps):
        return columns
    return [
        (name, [None if is_gap else cell for cell, is_gap in zip(listed(cells), gaps, strict=True)])
        for name, cells in columns
    ]
