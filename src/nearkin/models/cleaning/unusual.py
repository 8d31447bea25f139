"""`outliers`: rank a table's rows by how far they are from others, and say in which columns.

Two mean distances are each divided by their mean over all rows: `near`, to the 10 nearest rows, and
`wide`, to the nearest eighth of the table. The score is (wide + max(near, wide)) / 2. So `near` can
show up a lone oddity, but a few others like it cannot make a row ordinary.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse

from nearkin.base.arrays import Array, Floats, Mask, Numbers
from nearkin.base.checks import check_count
from nearkin.base.results import Neighbours, without_self
from nearkin.base.threads import pieces
from nearkin.index import Index
from nearkin.models.cleaning.rows import Rows
from nearkin.models.estimators import KNNImputer
from nearkin.tables.column_encoders import Amount, Category, ColumnEncoder, scrambled
from nearkin.tables.frames import Column, Table, TableLike, as_table
from nearkin.tables.inference import GivenKinds, by_name, checked_weights, weighted_kinds
from nearkin.tables.reader import ColumnReader
from nearkin.tables.results import frame_of
from nearkin.tables.wording import no_usable_column

NEAR = 10
SAMPLED, WIDE_SHARE = 400, 1 / 8  # the nearest eighth is sought in a sample
DONORS = 2000  # rows from which gaps are filled, so that a gap makes no row unusual
STRAIGHT = 4.0  # standard deviations, beyond which a number's distance grows as its logarithm
FAR = 6.0  # times the spread of the middle 80%; no value adds more to a standard deviation
MOST_NAMED, NAMED_SHARE = 3, 1 / 3  # a further column is named if it has this share of the first's
CHUNK_CELLS = 2**21


@dataclass(frozen=True)
class Ranking:
    """The rows, most unusual first."""

    rows: Numbers
    scores: Floats
    columns: list[tuple[str, ...]]  # those that set each row apart, the chief one first
    nearest: Numbers
    readers: list[ColumnReader]

    def named(self) -> list[tuple[str, Array]]:
        """As the columns of a table."""
        names = np.array([" | ".join(own) for own in self.columns], object)
        own = self.rows, self.scores, names, self.nearest
        return list(zip(("row", "score", "columns", "nearest_row"), own, strict=True))


def outliers(
    table: TableLike,
    n: int | None = None,
    *,
    column_kinds: GivenKinds | None = None,
    column_weights: Mapping[Any, float] | None = None,
    recall: float | None = None,
    n_jobs: int | None = None,
) -> TableLike:
    """Rank the rows by how unlike the others they are, over columns of any kind.

    Parameters
    ----------
    table : a frame, a dict of columns or an array
    n : int, optional
        List only so many rows.
    column_kinds, column_weights : dict, optional
        As for `TableEncoder`.
    recall : float, optional
        Find about this share of each row's nearest rows, which is quicker on a large table.
    n_jobs : int, optional
        The most threads to use. The default is all usable cores.

    Returns
    -------
    A frame from the library that the input came from, with the most unusual row first. It has `row`
    (counted from 0), `score` (about 1 for an ordinary row), `columns` (up to three that set the row
    apart), `nearest_row`, and then the row's own cells.

    Examples
    --------
    >>> people = {"cm": [160, 165, 170, 175, 180, 185], "kg": [55, 60, 68, 740, 80, 88]}
    >>> top = outliers(people, n=1)
    >>> list(top["row"]), list(top["columns"])
    ([3], ['kg'])
    """
    cells = as_table(table)
    ranking = rank(cells, n, column_kinds, column_weights, recall, n_jobs)
    return frame_of(dict(ranking.named()), [(table, cells, ranking.rows, list(cells.columns))])


def rank(
    table: Table,
    n: int | None,
    kinds: GivenKinds | None,
    weights: Mapping[Any, float] | None,
    recall: float | None,
    n_jobs: int | None,
) -> Ranking:
    """The n most unusual rows, or all."""
    n, weights = len(table) if n is None else check_count(n, "n"), checked_weights(weights, table)
    if len(table) < 3:
        raise ValueError(f"It takes 3 rows for one to be unusual, but there are {len(table)}.")
    rows = Rows.of(table, weighted_kinds(by_name(kinds, table), weights, table))
    if not rows.encoders:
        raise ValueError(no_usable_column({reader.name: reader.note for reader in rows.readers}))
    blocks = [_coordinates(each, rows.read) * weights.get(each.column, 1) for each in rows.encoders]
    owners = np.repeat([each.column for each in rows.encoders], [len(own.T) for own in blocks])
    points, shuffled = np.hstack(blocks), np.argsort(scrambled(np.arange(len(table))))
    del blocks
    is_gap = np.isnan(points)
    if is_gap.any():
        imputer = KNNImputer(n_neighbors=NEAR, copy=False, keep_empty_features=True)
        points = imputer.fit(points[shuffled[:DONORS]]).transform(points)

    near = Index(points, n_jobs=n_jobs, recall=recall).search(None, min(NEAR, len(points) // 2))
    sample = np.sort(shuffled[:SAMPLED])
    wide = _Wide(Index(points[sample], ids=sample, n_jobs=n_jobs), points, near[1].shape[1])
    ratios = _relative(near[0].mean(axis=1)), _relative(wide.mean_distances())
    scores = ((np.maximum(*ratios) + ratios[1]) / 2).round(4)
    order, columns = np.argsort(-scores, kind="stable")[:n], []
    for piece in pieces(len(order), CHUNK_CELLS // max(wide.k, points.shape[1])):
        own = order[piece]
        # Each distance speaks for a row as far as it is above the usual.
        of_near, of_wide = (np.maximum(ratio[own, None] - 1, 0) for ratio in ratios)
        shares = (of_near + 0.01) * _shares(points, own, near[1][own])
        shares += of_wide * _shares(points, own, wide.search(own)[1])
        columns += _chief_columns(shares, is_gap[own], owners)
    return Ranking(order, scores[order], columns, near[1][order, 0], rows.readers)


class _Wide:
    """Searches a sample for as many rows as stand for the nearest eighth of the table."""

    def __init__(self, sample: Index, points: Array, least: int) -> None:
        self._sample, self._points = sample, points
        self.k = max(least, int(len(sample) * WIDE_SHARE))

    def search(self, rows: Numbers) -> Neighbours:
        return without_self(self._sample.search(self._points[rows], self.k + 1), rows)

    def mean_distances(self) -> Floats:
        everyone = np.arange(len(self._points))
        parts = pieces(len(everyone), CHUNK_CELLS // max(self.k, self._points.shape[1]))
        return np.concatenate([self.search(everyone[part])[0].mean(axis=1) for part in parts])


def _relative(distances: Floats) -> Floats:
    return distances / distances.mean() if distances.any() else np.ones(len(distances))


def _coordinates(encoder: ColumnEncoder, read: Table) -> Array:
    """The encoder's, with NaN for a gap. A prediction pulls rare values in; here they stand out."""
    column = read[encoder.column]
    if isinstance(encoder, Amount):
        return _deviations(column.values - encoder.median, encoder.spread)[:, None].astype(
            np.float32
        )
    points, is_known = encoder.rounded(read), encoder.is_known(column)
    if isinstance(encoder, Category) and is_known.any():
        points[is_known] *= _rarities(column, is_known)[:, None]
    if column.codes is None or isinstance(encoder, Category):
        points[~is_known] = np.nan
    return points


def _deviations(values: Floats, spread: float) -> Floats:
    """Centred values in standard deviations, to which far values add little so as to hide none."""
    known, limit = values[values == values], FAR * spread
    deviation = (np.clip(known, -limit, limit) / spread).std() if len(known) else 0.0
    # A column that is nearly always the same would have huge exceptions, were it not for the floor.
    unit = spread * max(deviation, 1 / STRAIGHT)
    return np.asarray(STRAIGHT * np.arcsinh(values / (STRAIGHT * unit)))


def _rarities(column: Column, is_known: Mask) -> Floats:
    """For each label, the deviations at which a normal value is as surprising; at least 1.

    That is √(2(s − mean s)), where the surprise s is minus the logarithm of the label's share.
    """
    codes = column.coded()[1][is_known]
    surprises = -np.log(np.bincount(codes)[codes] / len(codes))
    return np.asarray(np.sqrt(np.maximum(2 * (surprises - surprises.mean()), 1)))


def _shares(points: Array, rows: Numbers, neighbours: Numbers) -> Floats:
    """Each coordinate's share in the squared distances from these rows to their neighbours."""
    used, places = np.unique(neighbours, return_inverse=True)
    k, own, others = neighbours.shape[1], points[rows], points[used].astype(np.float64)
    cells = np.full(places.size, 1 / k), places.ravel(), np.arange(len(rows) + 1) * k
    averaging = scipy.sparse.csr_array(cells, (len(rows), len(used)))
    means = averaging @ others
    # The mean of (x − y)² is (x − mean y)² plus the variance of y.
    squares = (own - means) ** 2 + (averaging @ (others * others) - means * means)
    squares[squares < 1e-9] = 0
    return np.asarray(squares / np.maximum(squares.sum(axis=1, keepdims=True), 1e-9))


def _chief_columns(shares: Floats, is_gap: Mask, owners: Array) -> list[tuple[str, ...]]:
    """For each row, the few columns with the largest shares. `owners` names each coordinate's."""
    starts = np.flatnonzero(np.append(True, owners[1:] != owners[:-1]))
    totals = np.add.reduceat(np.where(is_gap, 0, shares), starts, axis=1)
    best = np.argsort(-totals, axis=1, kind="stable")[:, :MOST_NAMED]
    totals = np.take_along_axis(totals, best, axis=1)
    counts = (totals > NAMED_SHARE * totals[:, :1]).sum(axis=1).tolist()
    names = owners[starts].astype(object)[best].tolist()
    return [tuple(own[:count]) for own, count in zip(names, counts, strict=True)]
