"""Line segments that cover every place in the unit square where a vote changes its winner.

Less a term that all rows share, a row's squared distance is a *plane*: a linear function of the
query. Two rows swap ranks on the bisector, where their planes cross. The square is split into ever
smaller tiles, each with the rows that can be among its k nearest. A tile is dropped once its winner
is certain. Once few rows are in doubt, their bisectors are drawn right across it.

So some segments separate nothing, and all overshoot their corners. That is what makes equal,
collinear and concyclic rows safe: no rounding can leave a gap in a true boundary.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
FEW = 4  # sites in doubt in a finished tile. Fewer make more tiles; more make more idle segments
DEEPEST = 26  # halvings, for the points where more than FEW sites are equally far
MOST_ENTRIES, MOST_SEGMENTS = 12_000_000, 250_000  # some seconds' work each
QUARTERS = np.array([[-1, -1], [1, -1], [-1, 1], [1, 1]])


@dataclass(frozen=True)
class Vote:
    """Equal rows share a *site*. Rows are sorted by site."""

    planes: Array  # for each site: the slopes along x and y, and the height at the origin
    sites: Array  # for each row
    labels: Array  # for each row
    k: int
    nearest_wins: bool


def boundary_segments(vote: Vote, margin: float) -> Array | None:
    """Ends of segments, as (n, 2, 2); None if that is too much work. Tiles overlap by `margin`."""
    centres, half = np.full((1, 2), 0.5), 0.5
    # An entry is a row that matters in a tile. Entries stay sorted by tile, then by row.
    rows: Array = np.arange(len(vote.sites))
    tiles = np.zeros_like(rows)
    kinds, pieces, entries, drawn = _kinds(vote), [], 0, 0
    for depth in range(DEEPEST + 1):
        if (entries := entries + len(rows)) > MOST_ENTRIES:
            return None
        low, high = _ranges(vote, centres, half + margin, tiles, rows)
        in_reach = low <= _ranked(high, tiles, vote.k)[tiles]
        is_sure = high < _ranked(low, tiles, vote.k + 1)[tiles]
        tiles, rows, is_sure = tiles[in_reach], rows[in_reach], is_sure[in_reach]
        low, high = low[in_reach], high[in_reach]
        is_open, doubts, crowd = _doubts(vote, tiles, rows, low, high, is_sure)
        is_done = is_open & ((crowd <= FEW) | (depth == DEEPEST))
        for doubt in doubts:
            chosen = doubt & is_done[tiles]
            for owners, first, second in _pairs(tiles[chosen], vote.sites[rows[chosen]], kinds):
                pieces.append(_across(vote.planes, first, second, centres[owners], half + margin))
                if (drawn := drawn + len(pieces[-1])) > 4 * MOST_SEGMENTS:
                    return None
        goes_on, half = is_open & ~is_done, half / 2
        if not goes_on.any():
            break
        kept, count = goes_on[tiles], np.count_nonzero(goes_on)
        centres = (centres[goes_on] + QUARTERS[:, None] * half).reshape(-1, 2)
        tiles = ((np.cumsum(goes_on) - 1)[tiles[kept]] + np.arange(4)[:, None] * count).ravel()
        rows = np.tile(rows[kept], 4)
    segments = _joined(vote.planes, np.vstack([np.empty((0, 4)), *pieces]))
    return segments if len(segments) <= MOST_SEGMENTS else None


def _starts(*keys: Array) -> NDArray[np.bool_]:
    """Where a run of equal keys begins."""
    return np.logical_or.reduce([np.diff(key, prepend=-1) != 0 for key in keys])  # type: ignore[no-any-return]


def _kinds(vote: Vote) -> Array:
    """For each site, its rows' label; or a number of its own if they disagree."""
    firsts = np.flatnonzero(_starts(vote.sites))
    least, most = (pick.reduceat(vote.labels, firsts) for pick in (np.minimum, np.maximum))
    return np.where(least == most, least, -1 - np.arange(len(firsts)))


def _places(values: Array, tiles: Array, rank: int) -> tuple[Array, Array]:
    """Each tile's entry of this rank, counted from 1; and whether it has so many."""
    order, counts = np.argsort(values), np.bincount(tiles)
    keys = np.sort(tiles[order] * len(order) + np.arange(len(order)))  # quicker than lexsort
    places = np.cumsum(counts) - counts + np.minimum(rank, counts) - 1
    return order[keys[places] % len(order)], counts >= rank


def _ranked(values: Array, tiles: Array, rank: int) -> Array:
    places, exists = _places(values, tiles, rank)
    return np.where(exists, values[places], np.inf)


def _ranges(vote: Vote, centres: Array, half: float, tiles: Array, rows: Array) -> list[Array]:
    """Each entry's lowest and highest point in its tile.

    They are measured from the plane that is k-th at the centre, whose rivals slope much as it does.
    """
    planes, (x, y) = vote.planes.take(vote.sites[rows], axis=0), centres.take(tiles, axis=0).T
    places, _ = _places(planes[:, 0] * x + planes[:, 1] * y + planes[:, 2], tiles, vote.k)
    planes -= planes.take(places[tiles], axis=0)
    middle = planes[:, 0] * x + planes[:, 1] * y + planes[:, 2]
    reach = (abs(planes[:, 0]) + abs(planes[:, 1])) * half
    return [middle - reach, middle + reach]


def _doubts(
    vote: Vote, tiles: Array, rows: Array, low: Array, high: Array, is_sure: Array
) -> tuple[Array, list[Array], Array]:
    """Which tiles have no certain winner, the sets of entries whose order could decide it, and the
    most sites that compete for one place in each tile."""
    classes = vote.labels.max() + 1
    keys, parties = np.unique(tiles * classes + vote.labels[rows], return_inverse=True)
    homes = keys // classes  # a party is one class in one tile
    sure, unsure = np.bincount(parties, is_sure), np.bincount(parties, ~is_sure)
    seats = vote.k - np.bincount(homes, sure)[homes]
    least = sure + np.maximum(0, seats - (np.bincount(homes, unsure)[homes] - unsure))
    firsts = np.flatnonzero(_starts(homes))
    can_win = sure + np.minimum(unsure, seats) >= np.maximum.reduceat(least, firsts)[homes]
    is_open, is_new = np.bincount(homes, can_win) > 1, _starts(tiles, vote.sites[rows])
    doubts, crowd = [~is_sure], np.bincount(tiles, ~is_sure & is_new)
    if vote.nearest_wins and vote.k > 1 and (classes > 2 or vote.k % 2 == 0):
        # A tied vote is settled by each party's nearest row.
        nearest = np.full(len(keys), np.inf)
        np.minimum.at(nearest, parties, high)
        doubts.append(can_win[parties] & (low <= nearest[parties]))
        rivals = np.bincount(parties, doubts[-1] & is_new)
        crowd = np.maximum(crowd, np.maximum.reduceat(rivals, firsts))
    return is_open, doubts, crowd


def _pairs(tiles: Array, sites: Array, kinds: Array) -> Iterator[tuple[Array, Array, Array]]:
    """Batches of a tile and two of its sites that vote differently."""
    is_new = _starts(tiles, sites)
    tiles, sites = tiles[is_new], sites[is_new]
    for gap in range(1, np.bincount(tiles).max(initial=0)):
        first, second = sites[:-gap], sites[gap:]
        are_rivals = (tiles[:-gap] == tiles[gap:]) & (kinds[first] != kinds[second])
        yield tiles[gap:][are_rivals], first[are_rivals], second[are_rivals]


def _lines(planes: Array, first: Array, second: Array) -> tuple[Array, Array]:
    """A point on each bisector, and its direction. Both are NaN for planes that never cross."""
    gaps = planes[first] - planes[second]
    lengths = np.hypot(gaps[:, :1], gaps[:, 1:2])
    gaps /= np.where(lengths > 0, lengths, np.nan)
    return -gaps[:, 2:] * gaps[:, :2], gaps[:, 1::-1] * [-1, 1]


def _across(planes: Array, first: Array, second: Array, centres: Array, half: float) -> Array:
    """Both sites, and how far along their bisector it enters and leaves the tile, if it does."""
    points, directions = _lines(planes, first, second)
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        sides = (centres - points + np.array([-half, half])[:, None, None]) / directions
    enters, leaves = sides.min(axis=0).max(axis=1), sides.max(axis=0).min(axis=1)
    return np.asarray(np.column_stack([first, second, enters, leaves])[enters < leaves])


def _joined(planes: Array, pieces: Array) -> Array:
    """Pieces of one bisector that overlap, made one."""
    first, second, enters, leaves = pieces[np.lexsort(pieces.T[2::-1])].T
    starts = np.flatnonzero(_starts(first, second) | (enters > np.roll(leaves, 1)))
    points, directions = _lines(planes, first[starts].astype(int), second[starts].astype(int))
    ends = np.column_stack([enters[starts], np.maximum.reduceat(leaves, starts)])
    return np.asarray(points[:, None] + ends[:, :, None] * directions[:, None])
