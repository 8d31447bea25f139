"""`join`: each row of one table beside its nearest rows of another."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nearkin.base.arrays import Floats, Numbers
from nearkin.base.checks import check_count
from nearkin.base.threads import pieces
from nearkin.index import Index
from nearkin.matching.columns import Choices, On, compare, to_table
from nearkin.matching.space import Space, check_distance
from nearkin.tables.frames import TableLike
from nearkin.tables.inference import GivenKinds
from nearkin.tables.results import frame_of

BATCH = 2**17  # left rows between two reports of progress


@dataclass(frozen=True)
class Pairs:
    """By left row, then nearest first. A left row without a match has one pair, with -1 and NaN."""

    left: Numbers
    right: Numbers
    distances: Floats


def join(
    left: TableLike,
    right: TableLike,
    on: On = None,
    k: int = 1,
    max_distance: float | None = None,
    *,
    column_kinds: GivenKinds | None = None,
    column_weights: Mapping[Any, float] | None = None,
    embed: str | None = None,
) -> TableLike:
    """Each left row beside its k nearest right rows, by spelling, words, place or any columns.

    The frame has `left_row` and `right_row` (positions, from 0), `distance`, and then both rows'
    cells. A name that both tables have gets `_right` on the right. A left row without a match
    stays, with gaps on the right.

    Parameters
    ----------
    left, right : frames, dicts of columns, arrays, or lists of strings
        The result comes from the library of `left`.
    on : a column's name, a list of names, or a dict from left names to right names, optional
        The default is the columns that both tables have, without ids.
    k : int
        The most matches for one left row.
    max_distance : float, optional
        For one place it is in km, for one date in days, and for one number or vector in its own
        unit. Otherwise equal rows are 0 apart, and unrelated ones about 1.
    column_kinds, column_weights, embed : optional
        As for `TableEncoder`, by the names on the left.

    Examples
    --------
    >>> found = join({"firm": ["Acme Ltd", "Bölt"]}, {"firm": ["BOLT", "ACME Ltd.", "Cog"]})
    >>> list(found["firm_right"])
    ['ACME Ltd.', 'BOLT']
    """
    tables = to_table(left), to_table(right)
    limit, k = check_distance(max_distance), check_count(k, "k")
    space = Space.of(compare(tables, Choices(on, column_kinds, column_weights, embed)))
    pairs = nearest_pairs(space, len(tables[0]), k, limit)
    names = side_names(list(tables[0].columns), list(tables[1].columns))
    ours = {"left_row": pairs.left, "right_row": pairs.right, "distance": pairs.distances}
    sides = zip((left, right), tables, (pairs.left, pairs.right), names, strict=True)
    return frame_of(ours, list(sides))


def side_names(left: Sequence[str], right: Sequence[str]) -> tuple[list[str], list[str]]:
    """What a join calls the columns of its two tables."""
    return list(left), [f"{name}_right" if name in left else name for name in right]


def nearest_pairs(space: Space, count: int, k: int, limit: float) -> Pairs:
    """The first `count` rows of the space are the left table's, and the others the right one's."""
    queries, rows = np.flatnonzero(space.is_known[:count]), np.flatnonzero(space.is_known[count:])
    k = max(1, min(k, len(rows)))
    distances, found = np.full((count, k), np.nan), np.full((count, k), -1)
    if len(rows) and len(queries):
        index = Index(space.points[rows + count], space.metric)
        for part in pieces(len(queries), BATCH):
            done = {"done": part.start / len(queries)}
            logging.getLogger("nearkin").info("Matching", extra=done)
            own, places = index.search(space.points[queries[part]], k)
            distances[queries[part]], found[queries[part]] = space.reported(own), rows[places]
    is_kept = distances <= limit
    distances[~is_kept], found[~is_kept] = np.nan, -1
    is_kept[:, 0] = True
    return Pairs(np.nonzero(is_kept)[0], found[is_kept], distances[is_kept])
