"""Splits of the training rows: outer ones for the honest score, inner ones for the choices."""

import functools
import itertools

import numpy as np
from sklearn.model_selection import check_cv

from nearkin.base.arrays import Numbers
from nearkin.models.inputs import Folds, RowsLike
from nearkin.models.model import Target

Split = tuple[Numbers, Numbers]  # rows to learn from and rows to predict, each in rising order
FOLDS, MOST_SPLITS = 5, 20
MOST_HELD_OUT = 5000  # in one split; more would sharpen no score


class Splitter:
    """Folds that keep each group whole, or else the user's own splits."""

    def __init__(self, folds: int, groups: Numbers | None, given: list[Split]) -> None:
        if folds < 2:
            raise ValueError(f"cv={folds} is too few folds: give 2 or more.")
        self._folds, self._groups, self._given, self.is_given = folds, groups, given, bool(given)

    def splits(self, rows: Numbers, target: Target) -> list[Split]:
        """Splits of these rows, as positions among them. The last of the user's comes first."""
        splits = [
            (np.flatnonzero(np.isin(rows, train)), np.flatnonzero(np.isin(rows, test)))
            for train, test in reversed(self._given)
        ]
        splits = [(train, test) for train, test in splits if len(train) * len(test)]
        if not splits and self._groups is not None:
            splits = _stratified(target.take(rows), self._groups[rows], self._folds)
        splits = splits or _stratified(target.take(rows), np.arange(len(rows)), self._folds)
        return [(train, test[:MOST_HELD_OUT]) for train, test in splits]


def own_splits(
    cv: Folds, X: RowsLike, y: RowsLike, groups: RowsLike, order: Numbers
) -> list[Split]:
    """The user's splits, as positions in `order`. Rows that are not in it are left out."""
    splitter, places, given = check_cv(cv), np.full(len(y), -1), []
    places[order] = np.arange(len(order))
    size = -(-splitter.get_n_splits(X, y, groups) // MOST_SPLITS)
    splits = iter(splitter.split(X, y, groups))
    # Many small splits, as in leave-one-out, are joined with their successors.
    while some := list(itertools.islice(splits, 1)):
        train, test = functools.reduce(_joined, itertools.islice(splits, size - 1), some[0])
        if groups is not None:
            for name in np.intersect1d(*(np.asarray(groups)[own] for own in (train, test)))[:1]:
                raise ValueError(
                    f"cv puts group {name} on both sides of a split. Use a splitter that heeds "
                    "groups, such as GroupKFold, or leave cv out."
                )
        train, test = (np.sort(own[own >= 0]) for own in (places[train], places[test]))
        given.append((train, test))
    if not given or any(len(np.intersect1d(*split)) for split in given):
        raise ValueError("cv must give at least one split, with no row on both of its sides.")
    return given


def _joined(split: Split, other: Split) -> Split:
    train = np.intersect1d(split[0], other[0], assume_unique=True)
    return (train, np.union1d(split[1], other[1])) if 2 * len(train) > len(other[0]) else split


def _stratified(target: Target, groups: Numbers, folds: int) -> list[Split]:
    """Deal the groups out to the folds in the order of their mean targets."""
    _, firsts, groups, sizes = np.unique(groups, True, True, True)
    # Classes have no mean. Numbers are ranked, so that their unit cannot change the order.
    ranks = np.unique(target.values, return_inverse=True)[1]
    keys = ranks[firsts] if target.classes > 2 else np.bincount(groups, ranks) / sizes
    turns = np.argsort(np.lexsort((firsts, keys)))[groups]
    turns %= max(folds, -(-len(target) // MOST_HELD_OUT))
    wanted = range(min(folds, len(firsts), MOST_SPLITS) if len(firsts) > 1 else 0)
    return [(np.flatnonzero(turns != at), np.flatnonzero(turns == at)) for at in wanted]


def enough(splits: list[Split], rows: int) -> list[Split]:
    """The first few splits, which hold out at least this many rows between them if all do."""
    totals = np.cumsum([len(test) for _, test in splits])
    return splits[: int(np.searchsorted(totals, rows)) + 1]
