"""The rows of a table that are most like one of its rows, or like a query that somebody typed."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from nearkin.base.arrays import Floats, Numbers
from nearkin.base.results import without_self
from nearkin.index import Index
from nearkin.matching.columns import Choices, Compared, as_a_model_would, compare
from nearkin.matching.joins import nearest_pairs
from nearkin.matching.space import Space, encoded
from nearkin.tables.frames import Table, as_table
from nearkin.tables.kinds import recognise
from nearkin.tables.texts import UNIT_OF


@dataclass(frozen=True)
class Found:
    """Nearest first."""

    rows: Numbers
    distances: Floats
    by: str  # the columns that were compared, in words
    left_out: dict[str, str]


def like_row(table: Table, row: int, k: int, metric: str | None, choices: Choices) -> Found:
    """By the columns that a model would use. A place alone is measured in km."""
    compared = as_a_model_would(table, choices)
    if metric is None and list(compared.kinds.values()) == ["place"]:
        space, others = Space.of(compared), np.arange(len(table)) != row
        if not space.is_known[row]:
            raise ValueError(f"{table.cell(row, next(iter(compared.kinds)))} is empty.")
        order = np.append(row, np.flatnonzero(others))
        space = replace(space, points=space.points[order], is_known=space.is_known[order])
        found = _nearest(space, k, compared)
        return replace(found, rows=order[1:][found.rows])
    points = encoded(compared, has_cycles=True)[0]
    near = Index(points, metric or "euclidean").search(points[row : row + 1], k + 1)
    (distances,), (rows,) = without_self(near, np.array([row]))
    return Found(rows, distances, compared.described(), compared.left_out)


def like_cells(table: Table, cells: Mapping[str, str], k: int, choices: Choices) -> Found:
    """By these columns alone, with the distances of a join."""
    query = as_table({name: [cells.get(name)] for name in table.columns})
    compared = compare([query, table], replace(choices, on=list(cells)))
    return _nearest(Space.of(compared), k, compared)


def like_text(table: Table, text: str, k: int, choices: Choices) -> Found:
    """By whichever of a row's texts and names is nearest. Rows that share nothing are left out."""
    given = choices.kinds or {}
    found = {
        name: given.get(name) or recognise(table, name).kind
        for name, column in table.columns.items()
        if column.codes is not None
    }
    kinds = {name: kind for name, kind in found.items() if kind in UNIT_OF}
    kinds = kinds or {name: "name" for name, kind in found.items() if kind == "category"}
    if not kinds:
        raise ValueError("The table has no column of text. Say which column the query is for.")
    has_text = "text" in kinds.values()
    parts = [
        like_cells(table, {name: text}, k, Choices(kinds={name: kind}, embed=embed))
        for name, kind in kinds.items()
        for embed in [choices.embed if kind == "text" or not has_text else None]
    ]
    rows = np.concatenate([part.rows for part in parts])
    # Among many names, some share a few letters with any text. So their likeness is squared.
    powers = [2 if has_text and kind == "name" else 1 for kind in kinds.values()]
    pairs = zip(parts, powers, strict=True)
    distances = np.concatenate([1 - (1 - part.distances) ** power for part, power in pairs])
    order = np.lexsort((rows, distances))
    order = order[np.sort(np.unique(rows[order], return_index=True)[1])[:k]]
    order = order[~np.isclose(distances[order], 1, rtol=0, atol=1e-9)]
    return Found(rows[order], distances[order], " or ".join(part.by for part in parts), {})


def _nearest(space: Space, k: int, compared: Compared) -> Found:
    """The space's first row is the query."""
    pairs = nearest_pairs(space, 1, k, np.inf)
    kept, by = pairs.right >= 0, compared.described() + f", in {space.unit}" * bool(space.unit)
    return Found(pairs.right[kept], pairs.distances[kept], by, compared.left_out)
