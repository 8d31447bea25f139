"""Why a row is a neighbour: the columns that bring it near or set it apart, or else the trend."""

from dataclasses import dataclass

import numpy as np

from nearkin.base.arrays import Array, Mask, Numbers
from nearkin.base.threads import pieces
from nearkin.models.tuning.gaps import Queries
from nearkin.models.tuning.voters import Lines

NAMED_ALIKE, NAMED_APART = 3, 2
# A column's squared difference from a neighbour, over that from a row drawn at random. Below the
# first, the two are alike in it; above the second, they differ.
ALIKE, APART = 0.2, 0.3
LIKE_ROWS = (
    50  # a neighbour outside so many of the most alike rows, or k if more, came by the trend
)
USUAL_ROWS = 2000  # that stand for a row drawn at random
CHUNK_CELLS = 2**20


@dataclass(frozen=True)
class Reasons:
    """Columns are numbered as in `Spaces.columns`, the strongest first. -1 stands for none."""

    alike: Numbers  # for each query, over its listed rows
    apart: Numbers
    line_alike: Numbers  # one for each line
    line_apart: Numbers
    by_trend: Mask  # for each line


def reasons(queries: Queries, lines: Lines, k: int) -> Reasons:
    """For the lines of a model with this k. Every query has a line or more."""
    spaces, count = queries.spaces, len(queries.points)
    width, starts = len(spaces.axes), np.searchsorted(lines.queries, np.arange(count + 1))
    sample = spaces.rows[:USUAL_ROWS, :width]  # the index's order is as good as random
    means, variances = sample.mean(axis=0), sample.var(axis=0)
    firsts = np.flatnonzero(np.diff(spaces.axes, prepend=-1))
    columns, parts = spaces.axes[firsts], []
    longest = int(np.diff(starts).max(initial=1))
    for some in pieces(count, max(1, CHUNK_CELLS // (longest * width))) or [slice(0, 0)]:
        points, is_known = queries.points[some, :width], ~queries.unknown[some][:, columns]
        ends = starts[some.start : some.start + len(points) + 1]
        own = slice(ends[0], ends[-1])
        owners = lines.queries[own] - some.start
        steps = spaces.rows[lines.places[own], :width] - points[owners]
        found = np.add.reduceat(steps * steps, firsts, axis=1) * is_known[owners]
        usual = np.add.reduceat((points - means) ** 2 + variances, firsts, axis=1) * is_known
        mean = np.add.reduceat(found, ends[:-1] - ends[0], axis=0) / np.diff(ends)[:, None]
        parts.append(
            [
                *_strongest(mean, usual, columns, NAMED_ALIKE, NAMED_APART),
                *(each[:, 0] for each in _strongest(found, usual[owners], columns, 1, 1)),
            ]
        )
    alike, apart, line_alike, line_apart = map(np.concatenate, zip(*parts, strict=True))
    return Reasons(alike, apart, line_alike, line_apart, _by_trend(queries, lines, k))


def _strongest(
    found: Array, usual: Array, columns: Numbers, alike: int, apart: int
) -> list[Numbers]:
    """The columns that take most off the usual distance, and those that add most to this one."""
    chosen = []
    saved, added = (usual - found) * (found < ALIKE * usual), found * (found > APART * usual)
    for sizes, most in (saved, alike), (added, apart):
        best = np.argsort(-sizes, kind="stable")[:, :most] if most > 1 else sizes.argmax(1)[:, None]
        chosen.append(np.where(np.take_along_axis(sizes, best, axis=1) > 0, columns[best], -1))
    return chosen


def _by_trend(queries: Queries, lines: Lines, k: int) -> Mask:
    """Whether each voter would be far from its query without the trend's axes."""
    count, is_far = len(queries.spaces.index), np.zeros(len(lines.places), bool)
    if queries.spaces.space.trend is None or not len(is_far):
        return is_far
    like = min(max(k, min(LIKE_ROWS, count // 5)), count)
    longest = int(np.bincount(lines.queries).max())
    ranks = np.arange(len(is_far)) - np.searchsorted(lines.queries, lines.queries)
    for some in pieces(len(queries.points), CHUNK_CELLS // max(like, longest)):
        numbers = np.arange(len(queries.points))[some]
        distances, places = queries.take(numbers).search(like, has_trend=False)
        own = slice(*np.searchsorted(lines.queries, [numbers[0], numbers[-1] + 1]))
        alike = (numbers[:, None] * count + np.sort(places, axis=1)).ravel()
        voters = lines.queries[own] * count + lines.places[own]
        is_listed = alike.take(alike.searchsorted(voters), mode="clip") == voters
        # Where all the most alike rows tie, more of them may lie beyond the list.
        is_open = (distances[:, 0] == distances[:, -1])[lines.queries[own] - numbers[0]]
        is_far[own] = ~is_listed & ~is_open
    return is_far & (ranks < k)  # a stand-in for a class was not brought by anything
