"""What `nearkin predict --explain` adds: a line for each neighbour, or all of them in one cell."""

import itertools
from dataclasses import replace

import numpy as np

from nearkin.base.arrays import Array
from nearkin.cli.learning import FitResult
from nearkin.cli.output import Columns
from nearkin.models.tuning import Auto
from nearkin.models.tuning.explanation import Explanation, cell_text
from nearkin.tables.frames import Column, Table, plain_objects

NEIGHBOURS, PACKED_COLUMNS, DECIMALS = 5, 3, 4


def line_each(
    model: Auto, table: Table, fitted: FitResult | None, given: Columns, added: Columns
) -> tuple[Columns, Columns]:
    """The user's columns and the answers, repeated beside each neighbour and its cells."""
    found, places = _explanation(model, table, fitted)
    queries, rows = found.lines.queries, found.rows
    (_, distances), (_, shares), target = found.votes()[3:]
    (_, others), *causes = found.causes()
    names = [*model.named_ids_, *_used(model)]
    own = [
        ("neighbour", np.arange(len(rows)) - np.searchsorted(queries, queries) + 1),
        (f"neighbour_{places.name.replace(' ', '_')}", places.values[rows]),
        ("distance", distances.round(DECIMALS)),
        ("share", shares.round(DECIMALS)),
        ("others_share", others.round(DECIMALS)),
        *causes,
        (f"neighbour_{target[0]}", target[1]),
        *((f"neighbour_{name}", _cells(model, name, rows)) for name in dict.fromkeys(names)),
        ("explanation", np.array(list(map(found.sentence, range(len(table)))), object)[queries]),
    ]

    def repeated(columns: Columns) -> Columns:
        return [
            (
                name,
                [cells[at] for at in queries]
                if isinstance(cells, list | tuple)
                else cells[queries],
            )
            for name, cells in columns
        ]

    return repeated(given), repeated(added) + own


def packed(model: Auto, table: Table, fitted: FitResult | None) -> Array:
    """For each row, its neighbours with the cells that count most, and why those rows."""
    found, places = _explanation(model, table, fitted)
    names = [*model.named_ids_[:1], *_used(model)[:PACKED_COLUMNS]]
    queries, _, rows, distances, shares, targets = (plain_objects(own) for _, own in found.votes())
    cells = {name: plain_objects(_cells(model, name, found.rows)) for name in names}
    ends, texts = np.searchsorted(queries.astype(int), np.arange(len(table) + 1)).tolist(), []
    for query, (first, last) in enumerate(itertools.pairwise(ends)):
        lines = [
            f"{cell_text(targets[at])}: {shares[at]:.0%} of the vote, distance "
            f"{distances[at]:.3g}, {places.name} {places.values[rows[at]]} "
            f"({', '.join(f'{name}={cell_text(own[at])}' for name, own in cells.items())})"
            for at in range(first, last)
        ]
        if more := model.n_neighbors_ - len(lines):
            lines.append(f"{more} more: {found.others[query]:.0%}")
        texts.append(" | ".join(filter(None, [*lines, found.why(query)])))
    return np.array(texts, object)


def _explanation(model: Auto, table: Table, fitted: FitResult | None) -> tuple[Explanation, Column]:
    """With each training row's place in its file; a saved model knows only its number, from 1."""
    origin = fitted.table.origin if fitted else None
    places = Column("training row", np.arange(1, model.n_samples_fit_ + 1))
    places = Column(origin.file.unit, origin.lines) if origin else places
    found = model.explanation(table, NEIGHBOURS)
    return found if model.named_ids_ else replace(found, row_names=places), places


def _used(model: Auto) -> list[str]:
    """The columns that the model compares, heaviest first, without any identifier."""
    weights = model.column_weights_
    readers = [each for each in model.readers_ if each.is_used and not each.is_identifier]
    readers = [each for each in readers if each.kind != "vector"]  # it means nothing to a reader
    readers.sort(key=lambda reader: -weights[reader.name])
    return [name for each in readers for name in each.sources if name in model.cells_.columns]


def _cells(model: Auto, name: str, rows: Array) -> Array:
    """A list's items are joined, since a file's cell holds one value."""
    column = model.cells_[name].take(rows)
    if column.codes is not None and any(isinstance(cell, tuple) for cell in column.values):
        texts = ["|".join(map(str, c)) if isinstance(c, tuple) else c for c in column.values]
        column = column.mapped(texts)
    return column.cells()
