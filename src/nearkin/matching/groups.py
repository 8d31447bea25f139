"""`duplicates`: groups of rows that are all near to each other."""

import logging
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import connected_components

from nearkin.base.arrays import Floats, Matrix, Numbers, Sparse
from nearkin.base.results import Ragged
from nearkin.index import Index
from nearkin.matching.columns import Choices, Compared, On, compare, to_table
from nearkin.matching.space import Space, check_distance
from nearkin.matching.threshold import usual_threshold
from nearkin.tables.column_encoders import scrambled
from nearkin.tables.frames import TableLike, row_numbers
from nearkin.tables.inference import GivenKinds
from nearkin.tables.options import TableWarning
from nearkin.tables.results import frame_of

MOST_PAIRS = 20_000_000  # of distinct rows within the threshold
FIRST_BATCH = 64  # batches grow while they find few pairs


@dataclass(frozen=True)
class Groups:
    """The rows that have a duplicate, group by group. Groups are numbered by their first rows."""

    rows: Numbers
    groups: Numbers
    distances: Floats  # from the group's first row
    threshold: float


def duplicates(
    table: TableLike,
    on: On = None,
    max_distance: float | None = None,
    *,
    column_kinds: GivenKinds | None = None,
    column_weights: Mapping[Any, float] | None = None,
    embed: str | None = None,
) -> TableLike:
    """The rows that are nearly equal to another, in groups.

    The frame has `row` (its position, from 0), `group`, `distance` (from the group's first row),
    and then the row's cells. Any two rows of a group are within `max_distance`, so a chain of
    small differences never links unlike rows.

    Parameters
    ----------
    table : a frame, a dict of columns, an array, or a list of strings
    on : a column's name or a list of names, optional
        The default is all columns but ids.
    max_distance : float, optional
        In the units that `join` has. The default is a distance within which hardly any of the
        table's rows would come by chance. A `TableWarning` states it.
    column_kinds, column_weights, embed : optional
        As for `TableEncoder`.

    Examples
    --------
    >>> names = ["Anna Berg", "Tom Hill", "BERG, Anna", "Eva Lund"]
    >>> list(duplicates({"name": names}, max_distance=0.4)["row"])
    [0, 2]
    """
    cells = to_table(table)
    check_distance(max_distance)
    compared = compare([cells], Choices(on, column_kinds, column_weights, embed))
    space = Space.of(compared)
    found = find_groups(compared, space, max_distance)
    if max_distance is None:
        within = f"{found.threshold:g} {space.unit}".strip()
        text = f"Rows within {within} are taken as duplicates; max_distance changes that."
        warnings.warn(text, TableWarning, stacklevel=2)
    ours = {"row": found.rows, "group": found.groups, "distance": found.distances}
    return frame_of(ours, [(table, cells, found.rows, list(cells.columns))])


def find_groups(compared: Compared, space: Space, threshold: float | None) -> Groups:
    """With no threshold, one is taken from the rows, to two digits."""
    rows = np.flatnonzero(space.is_known)
    if not len(rows):
        return Groups(rows, rows, np.empty(0), threshold or 0.0)
    firsts, copies = _distinct(space.points[rows])
    points = space.points[rows[firsts]]
    index = Index(points, space.metric)
    if threshold is None:
        usual = usual_threshold(index, points, space, compared)
        threshold = float(f"{usual:.2g}")
    links = _links(index, points, space, threshold)
    leaders, distances = _complete_groups(links)
    leaders, distances = leaders[copies], distances[copies]
    kept = np.flatnonzero(np.bincount(leaders)[leaders] > 1)
    kept = kept[np.argsort(leaders[kept], kind="stable")]
    groups = np.unique(leaders[kept], return_inverse=True)[1]
    return Groups(rows[kept], groups, distances[kept], threshold)


def _distinct(points: Matrix) -> tuple[Numbers, Numbers]:
    """The first of each set of equal rows, in order; and each row's place among those."""
    if isinstance(points, np.ndarray):
        keys = row_numbers(points)
    else:  # by a 64-bit hash of the entries
        hashes = scrambled(scrambled(points.indices) ^ points.data.view(np.uint64))
        keys = np.diff(np.append(np.uint64(0), np.cumsum(hashes))[points.indptr])
    _, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
    return np.unique(firsts[places], return_inverse=True)


def _links(index: Index, points: Matrix, space: Space, threshold: float) -> Sparse:
    """The distances that are within the threshold, each row's own included."""
    count, parts, start, size, total = len(index), [], 0, FIRST_BATCH, 0
    while start < count:
        logging.getLogger("nearkin").info("Matching", extra={"done": start / count})
        found = index.within_flat(points[start : start + size], space.radius(threshold))
        parts.append(_as_matrix(found, space, threshold, count))
        start, total = start + size, total + parts[-1].nnz - parts[-1].shape[0]
        if total > 2 * MOST_PAIRS:
            raise ValueError(
                f"More than {MOST_PAIRS:,} pairs of rows are within {threshold:g} of each other. "
                "Give a smaller distance."
            )
        size = int(np.clip(MOST_PAIRS / 8 * start / (total + 1), 1, min(8 * size, 2**17)))
    return scipy.sparse.vstack(parts, "csr")


def _as_matrix(found: Ragged, space: Space, threshold: float, width: int) -> Sparse:
    counts, distances, places = found
    distances = space.reported(distances)
    kept = np.flatnonzero(distances <= threshold)
    starts = np.searchsorted(kept, np.append(0, np.cumsum(counts)))
    entries = distances[kept], places[kept], starts
    return scipy.sparse.csr_array(entries, (len(counts), width))


def _complete_groups(links: Sparse) -> tuple[Numbers, Floats]:
    """For each row, the first row of its group, and the distance between them.

    Links are taken from the shortest up. One merges two groups if all their rows are linked.
    """
    count, lengths = links.shape[0], np.diff(links.indptr)
    owners, others = np.repeat(np.arange(count), lengths), links.indices
    pattern = scipy.sparse.csr_array((np.ones(links.nnz, bool), others, links.indptr), links.shape)
    parts = connected_components(pattern, directed=False)[1]
    leaders = np.unique(parts, return_index=True)[1][parts]
    # Most connected parts have every link, and need no more work.
    is_chained = np.isin(parts, parts[lengths < np.bincount(parts)[parts]])
    chosen = np.flatnonzero(is_chained[owners] & (owners < others))
    chosen = chosen[np.argsort(links.data[chosen], kind="stable")]
    leaders[is_chained] = np.flatnonzero(is_chained)
    leaders = _merged(leaders.tolist(), owners[chosen].tolist(), others[chosen].tolist())
    distances, is_to_leader = np.zeros(count), others == leaders[owners]
    distances[owners[is_to_leader]] = links.data[is_to_leader]
    return leaders, distances


def _merged(leaders: list[int], lefts: list[int], rights: list[int]) -> Numbers:
    """Complete linkage: two groups merge when the last of the links between them has come."""
    members: dict[int, list[int]] = {}
    seen: dict[int, dict[int, int]] = {}  # for each group, the links so far to each other group
    for left, right in zip(lefts, rights, strict=True):
        first, second = sorted((leaders[left], leaders[right]))
        own, theirs = seen.setdefault(first, {}), seen.setdefault(second, {})
        own[second] = theirs[first] = own.get(second, 0) + 1
        kept, moved = members.setdefault(first, [first]), members.setdefault(second, [second])
        if own[second] == len(kept) * len(moved):
            for row in moved:
                leaders[row] = first
            kept += members.pop(second)
            del own[second], theirs[first]
            for other, count in seen.pop(second).items():
                del seen[other][second]
                own[other] = seen[other][first] = own.get(other, 0) + count
    return np.array(leaders, np.int64)
