"""Checks of the targets."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator

from nearkin.base.arrays import Array
from nearkin.base.checks import check_k, is_sparse
from nearkin.base.results import without_self
from nearkin.diagnostics.finding import Finding, percent
from nearkin.diagnostics.points import Points
from nearkin.diagnostics.rows import coded_targets, read_rows, sample
from nearkin.models.inputs import RowsLike
from nearkin.models.model import NeighbourModel, Target, Vote
from nearkin.models.pipelines import coordinates, steps
from nearkin.models.tuning.order import fingerprints
from nearkin.tables.frames import as_table
from nearkin.tables.wording import counted

OUTVOTED = 0.7  # the share of the neighbours that must agree on another class
MANY = 0.05  # the share of rows from which suspects or conflicts earn a warning
LOPSIDED = 4  # the commonest class over the rarest


@dataclass(frozen=True, repr=False, eq=False)
class SuspectLabels(Finding):
    title = "Suspect labels"
    rows: NDArray[np.intp]  # the most clearly outvoted first
    suggestions: list[Any]  # the neighbours' class, for each of those
    shares: Array  # of the neighbours that have it
    checked: int
    neighbours: NDArray[np.intp]  # of each of those rows, nearest first
    distances: Array


def suspect_labels(
    X: RowsLike, y: RowsLike, model: BaseEstimator | None = None, k: int = 7, at_most: int = 20_000
) -> SuspectLabels:
    """The rows of which at least 70% of the k nearest others agree on another class.

    Of a longer table, `at_most` random rows are checked, against all rows.

    The result has those `rows`, the neighbours' `suggestions`, and their `shares` of the vote.
    """
    space = Points(X, model)
    labels, codes = coded_targets(y, space.count)
    k = check_k(min(k, max(space.count - 1, 1)), space.count, own_left_out=True)
    rows = sample(space.count, at_most)
    plain = NeighbourModel(space.index(), [Target(codes, len(labels))], Vote(k, nearest_wins=True))
    found = without_self(plain.search(space.points[rows], k + 1), rows)
    winners = plain.outcome(plain.ballot(found))
    shares = (codes[found[1]] == winners[:, None]).mean(axis=1)
    outvoted = np.flatnonzero((winners != codes[rows]) & (shares >= OUTVOTED))
    outvoted = outvoted[np.argsort(-shares[outvoted], kind="stable")]
    among = f"{'a sample of ' * (len(rows) < space.count)}{counted(len(rows), 'row')}"
    sentence = f"None of {among} is clearly outvoted by its {k} nearest."
    if len(outvoted):
        pairs = Counter(zip(codes[rows[outvoted]], winners[outvoted], strict=True))
        (((given, suggested), _),) = pairs.most_common(1)
        sentence = (
            f"Clearly outvoted by the {k} nearest: {len(outvoted):,} of {among}, most often "
            f"class {labels[given]!r} amid class {labels[suggested]!r}. Those labels may be "
            "wrong, or the classes may overlap."
        )
    suggestions = [labels[code] for code in winners[outvoted]]
    is_many = len(outvoted) >= MANY * len(rows)
    figures = rows[outvoted], suggestions, shares[outvoted], len(rows)
    return SuspectLabels(sentence, is_many, *figures, found[1][outvoted], found[0][outvoted])


@dataclass(frozen=True, repr=False, eq=False)
class Conflicts(Finding):
    title = "Conflicting duplicates"
    groups: list[NDArray[np.intp]]  # each holds equal rows whose targets are not all equal
    unavoidable_errors: int


def conflicting_duplicates(
    X: RowsLike, y: RowsLike, model: BaseEstimator | None = None
) -> Conflicts:
    """Rows that are equal in every column in use, ids aside, but differ in their target.

    The result has the `groups` of row numbers, and the count of `unavoidable_errors`.
    """
    table = as_table(X)
    labels, codes = coded_targets(y, len(table))
    read, (first, *later) = read_rows(table, model)[0], steps(model)
    if later and not hasattr(first, "kinds_"):  # only its coordinates show which columns it uses
        points = coordinates(model, X)
        read = read if is_sparse(points) else as_table(points)
    prints = fingerprints(read) if read.columns else np.zeros(len(table))
    _, sets, sizes = np.unique(prints, return_inverse=True, return_counts=True)
    pairs, counts = np.unique(sets * len(labels) + codes, return_counts=True)
    commonest = np.zeros_like(sizes)
    np.maximum.at(commonest, pairs // len(labels), counts)
    rows = np.flatnonzero((commonest < sizes)[sets])
    if not len(rows):
        return Conflicts("No two equal rows have different targets.", False, [], 0)
    rows, errors = rows[np.argsort(sets[rows], kind="stable")], int((sizes - commonest).sum())
    groups = sorted(np.split(rows, np.flatnonzero(np.diff(sets[rows])) + 1), key=lambda g: g[0])
    sentence = (
        f"{len(rows):,} rows, in {counted(len(groups), 'group')}, are equal in every column but "
        f"differ in their target. Any model must miss at least {errors:,} of them."
    )
    return Conflicts(sentence, len(rows) >= MANY * len(table), groups, errors)


@dataclass(frozen=True, repr=False, eq=False)
class Imbalance(Finding):
    title = "Class balance"
    counts: dict[Any, int]  # commonest first
    ratio: float  # the commonest class over the rarest


def imbalance(y: RowsLike) -> Imbalance:
    """Whether common classes can outvote rare ones by numbers alone.

    The result has the classes' `counts`, and the `ratio` of the commonest to the rarest.
    """
    labels, codes = coded_targets(y, len(y))
    counts = dict(
        Counter(dict(zip(labels, np.bincount(codes).tolist(), strict=True))).most_common()
    )
    (common, most), (rare, least) = (list(counts.items())[at] for at in (0, -1))
    if len(counts) == 1:
        return Imbalance(f"Every row is {common!r}, so there is nothing to learn.", True, counts, 1)
    is_lopsided = most >= LOPSIDED * least
    verdict = (
        "Common classes can win votes by numbers alone, so judge rare ones by their recall."
        if is_lopsided
        else "That is even enough for a fair vote."
    )
    sentence = (
        f"Class {common!r} has {percent(most / len(codes))} of the rows and class {rare!r} has "
        f"{percent(least / len(codes))}. {verdict}"
    )
    return Imbalance(sentence, is_lopsided, counts, most / least)
