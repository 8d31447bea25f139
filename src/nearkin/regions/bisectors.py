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
from functools import partial

import numpy as np
from numpy.typing import NDArray

from nearkin.base.arrays import Array
from nearkin.base.threads import run, thread_count

FEW = 4  # sites in doubt in a finished tile. Fewer make more tiles; more make more idle segments
LATE, EARLY = 9, 6  # halvings after which tiles are finished with larger crowds
DEEPEST = 26  # halvings, for the points where more than FEW sites are equally far
MOST_ENTRIES, MOST_SEGMENTS = 8_000_000, 250_000  # some seconds' work each
BATCH_ENTRIES, SECONDS_PER_ENTRY = 2**16, 2e-7  # so many stay in cache
BRIDGED = 0.05  # the gap in a bisector that costs less to draw than to leave
QUARTERS = np.array([[-1, -1], [1, -1], [-1, 1], [1, 1]])


@dataclass(frozen=True)
class Vote:
    """Equal rows share a *site*. Rows are sorted by site."""

    planes: Array  # for each site: the slopes along x and y, and the height at the origin
    sites: Array  # for each row
    labels: Array  # for each row
    k: int
    nearest_wins: bool


@dataclass(frozen=True)
class Entries:
    """The rows that still matter in each tile, sorted by tile and then by row."""

    tiles: Array
    rows: Array
    # Rows that vote all over a tile are only counted: (tile, label, count), as three lines.
    banked: Array

    def repeated(self, goes_on: Array, times: int) -> Entries:
        """Those of these tiles, so many times over."""
        numbers, shifts = np.cumsum(goes_on) - 1, np.arange(times)[:, None] * goes_on.sum()
        kept, (homes, *rest) = goes_on[self.tiles], self.banked[:, goes_on[self.banked[0]]]
        banked = np.vstack([(numbers[homes] + shifts).ravel(), np.tile(rest, times)])
        tiles = (numbers[self.tiles[kept]] + shifts).ravel()
        return Entries(tiles, np.tile(self.rows[kept], times), banked)


@dataclass(frozen=True)
class Batch:
    """Some tiles of one size."""

    centres: Array
    entries: Entries

    def quartered(self, goes_on: Array, half: float) -> list[Batch]:
        """The quarters of these tiles, in one batch or, if that would be large, in four."""
        if not (size := 4 * np.count_nonzero(goes_on[self.entries.tiles])):
            return []
        parts = 1 if size <= BATCH_ENTRIES else 4
        entries = self.entries.repeated(goes_on, 4 // parts)
        centres = (self.centres[goes_on] + QUARTERS[:, None] * half).reshape(parts, -1, 2)
        return [Batch(own, entries) for own in centres]


def boundary_segments(vote: Vote, margin: float) -> Array | None:
    """Ends of segments, as (n, 2, 2); None if that is too much work. Tiles overlap by `margin`."""
    # Rows on a lattice have bisectors that coincide, or nearly, so halving never thins their
    # crowd. Once tiles far outnumber rows, each halving doubles the crowd that is drawn as it is.
    # Starting that sooner draws many idle segments, but copes with more.
    depth = len(vote.sites).bit_length() - 3
    found = _segments(vote, margin, max(depth, LATE))
    return _segments(vote, margin, EARLY) if found is None and depth < LATE else found


def _segments(vote: Vote, margin: float, patient: int) -> Array | None:
    count, kinds = len(vote.sites), _kinds(vote)
    everything = Entries(np.zeros(count, np.intp), np.arange(count), np.empty((3, 0), np.intp))
    waiting, pieces = [Batch(np.full((1, 2), 0.5), everything)], [np.empty((0, 4))]
    sizes, work = list[int](), 0

    def halve(depth: int, batch: Batch) -> None:
        """Draw the tiles that are finished, and put the quarters of the others in `waiting`."""
        centres, half, drawn = batch.centres, 0.5 ** (depth + 1), sum(sizes)
        entries, is_open, doubts, crowd = _sift(vote, batch.entries, centres, half + margin)
        is_done = is_open & ((crowd <= FEW << max(0, depth - patient)) | (depth == DEEPEST))
        own = 0
        for tiles, sites in doubts:
            done = is_done[tiles]
            for owners, first, second in _pairs(tiles[done], sites[done], kinds):
                if drawn + own > 4 * MOST_SEGMENTS:
                    break
                found = _across(vote.planes, first, second, centres[owners], half + margin)
                pieces.append(found)
                own += len(found)
        sizes.append(own)
        waiting.extend(Batch(centres, entries).quartered(is_open & ~is_done, half / 2))

    for depth in range(DEEPEST + 1):
        batches, size = waiting.copy(), sum(len(batch.entries.rows) for batch in waiting)
        if (work := work + size) > MOST_ENTRIES:
            return None
        waiting.clear()
        threads = min(thread_count(None, size * SECONDS_PER_ENTRY), len(batches) or 1)
        run(partial(halve, depth), batches, threads)
        if sum(sizes) > 4 * MOST_SEGMENTS:
            return None
    segments = _joined(vote.planes, np.vstack(pieces))
    return segments if len(segments) <= MOST_SEGMENTS else None


def _starts(*keys: Array) -> NDArray[np.bool_]:
    """Where a run of equal keys begins."""
    return np.logical_or.reduce([np.diff(key, prepend=-1) != 0 for key in keys])  # type: ignore[no-any-return]


def _kinds(vote: Vote) -> Array:
    """For each site, its rows' label; or a number of its own if they disagree."""
    firsts = np.flatnonzero(_starts(vote.sites))
    least, most = (pick.reduceat(vote.labels, firsts) for pick in (np.minimum, np.maximum))
    return np.where(least == most, least, -1 - np.arange(len(firsts)))


def _places(values: Array, tiles: Array, rank: Array) -> tuple[Array, Array]:
    """Each tile's entry of this rank, counted from 1; and whether it has so many."""
    order, counts = np.argsort(values), np.bincount(tiles)
    keys = np.sort(tiles[order] * len(order) + np.arange(len(order)))  # quicker than lexsort
    places = np.cumsum(counts) - counts + np.minimum(rank, counts) - 1
    return order[keys[places] % len(order)], counts >= rank


def _ranked(values: Array, tiles: Array, rank: Array) -> Array:
    places, exists = _places(values, tiles, rank)
    return np.where(exists, values[places], np.inf)


def _ranges(vote: Vote, entries: Entries, centres: Array, half: float, ks: Array) -> list[Array]:
    """Each entry's lowest and highest point in its tile.

    They are measured from the plane that is k-th at the centre, whose rivals slope much as it does.
    """
    planes, tiles = vote.planes.take(vote.sites[entries.rows], axis=0), entries.tiles
    x, y = centres.take(tiles, axis=0).T
    places, _ = _places(planes[:, 0] * x + planes[:, 1] * y + planes[:, 2], tiles, ks)
    planes -= planes.take(places[tiles], axis=0)
    middle = planes[:, 0] * x + planes[:, 1] * y + planes[:, 2]
    reach = (abs(planes[:, 0]) + abs(planes[:, 1])) * half
    return [middle - reach, middle + reach]


def _sift(
    vote: Vote, entries: Entries, centres: Array, half: float
) -> tuple[Entries, Array, list[tuple[Array, Array]], Array]:
    """The entries that are left; the tiles without a certain winner; sets of (tiles, sites) whose
    order could decide it; and the most sites that compete for one place in each tile."""
    tiles, (banks, labels, counts) = entries.tiles, entries.banked
    ks = vote.k - np.bincount(banks, counts, len(centres)).astype(np.intp)
    low, high = _ranges(vote, entries, centres, half, ks)
    kept = low <= _ranked(high, tiles, ks)[tiles]
    is_sure = (high < _ranked(low, tiles, ks + 1)[tiles])[kept]
    tiles, rows, low, high = tiles[kept], entries.rows[kept], low[kept], high[kept]
    # A party is one class in one tile.
    classes, sites = vote.labels.max() + 1, vote.sites[rows]
    keys = np.concatenate([tiles * classes + vote.labels[rows], banks * classes + labels])
    keys, parties = np.unique(keys, return_inverse=True)
    (homes, names), (parties, savers) = np.divmod(keys, classes), np.split(parties, [len(rows)])
    saved = np.bincount(savers, counts, len(keys))
    sure, unsure = (np.bincount(parties, each, len(keys)) for each in (is_sure, ~is_sure))
    can_win = _contenders(vote.k, homes, saved + sure, unsure)
    doubts, is_new = [~is_sure], _starts(tiles, sites)
    crowd = np.bincount(tiles, ~is_sure & is_new)
    if vote.nearest_wins and vote.k > 1 and (classes > 2 or vote.k % 2 == 0):
        # A tied vote is settled by each party's nearest row.
        nearest = np.full(len(keys), np.inf)
        np.minimum.at(nearest, parties, high)
        doubts.append(can_win[parties] & (low <= nearest[parties]))
        np.maximum.at(crowd, homes, np.bincount(parties, doubts[-1] & is_new, len(keys)))
    stays = np.logical_or.reduce(doubts)
    saved = (saved + np.bincount(parties, ~stays, len(keys))).astype(np.intp)
    left = Entries(tiles[stays], rows[stays], np.array([homes, names, saved])[:, saved > 0])
    return left, np.bincount(homes, can_win) > 1, [(tiles[d], sites[d]) for d in doubts], crowd


def _contenders(k: int, homes: Array, sure: Array, unsure: Array) -> Array:
    """The parties that can get as many votes as any other in their tile is certain of."""
    seats = k - np.bincount(homes, sure)[homes]
    least = sure + np.maximum(0, seats - (np.bincount(homes, unsure)[homes] - unsure))
    bar = np.maximum.reduceat(least, np.flatnonzero(_starts(homes)))
    return np.asarray(sure + np.minimum(unsure, seats) >= bar[homes])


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
    """Pieces of one bisector that overlap, or nearly, made one."""
    first, second, enters, leaves = pieces[np.lexsort(pieces.T[2::-1])].T
    starts = np.flatnonzero(_starts(first, second) | (enters > np.roll(leaves, 1) + BRIDGED))
    points, directions = _lines(planes, first[starts].astype(int), second[starts].astype(int))
    ends = np.column_stack([enters[starts], np.maximum.reduceat(leaves, starts)])
    return np.asarray(points[:, None] + ends[:, :, None] * directions[:, None])
