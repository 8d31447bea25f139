"""Splits of the training rows: outer ones for the honest score, inner ones for the choices."""

import functools
import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import GroupKFold, check_cv

from nearkin.models.model import Target

Rows = NDArray[np.intp]
Split = tuple[Rows, Rows]  # rows to learn from and rows to predict, each in rising order
FOLDS, MOST_SPLITS = 5, 20
MOST_HELD_OUT = 5000  # in one split; more would sharpen no score


class Splitter:
    """The user's `cv`, for rows that have been put in another order."""

    def __init__(self, cv: Any, X: Any, y: Any, groups: Any, order: Rows) -> None:
        self._given: list[Split] = []
        self._folds = FOLDS
        if cv is None or isinstance(cv, int | np.integer):
            self._folds = FOLDS if cv is None else int(cv)
            if self._folds < 2:
                raise ValueError(f"cv={cv} is too few folds: give 2 or more.")
            if groups is None:
                return
            cv = GroupKFold(min(self._folds, max(2, len(np.unique(groups)))))
        cv, places = check_cv(cv), np.argsort(order)
        size = -(-cv.get_n_splits(X, y, groups) // MOST_SPLITS)
        splits = iter(cv.split(X, y, groups))
        # Many small splits, as in leave-one-out, are joined with their successors.
        while some := list(itertools.islice(splits, 1)):
            train, test = functools.reduce(_joined, itertools.islice(splits, size - 1), some[0])
            if groups is not None:
                for name in np.intersect1d(*(np.asarray(groups)[own] for own in (train, test)))[:1]:
                    raise ValueError(
                        f"cv puts group {name} on both sides of a split. Use a splitter that "
                        "heeds groups, such as GroupKFold, or leave cv out."
                    )
            self._given.append((np.sort(places[train]), np.sort(places[test])))
        if not self._given or any(len(np.intersect1d(*split)) for split in self._given):
            raise ValueError("cv must give at least one split, with no row on both of its sides.")

    def splits(self, rows: Rows, target: Target) -> list[Split]:
        """Splits of these rows, as positions among them. The last of the user's comes first."""
        splits = [
            (np.flatnonzero(np.isin(rows, train)), np.flatnonzero(np.isin(rows, test)))
            for train, test in reversed(self._given)
        ]
        splits = [(train, test[:MOST_HELD_OUT]) for train, test in splits if len(train) * len(test)]
        return splits or _stratified(target.take(rows), self._folds)


def _joined(split: Split, other: Split) -> Split:
    train = np.intersect1d(split[0], other[0], assume_unique=True)
    return (train, np.union1d(split[1], other[1])) if 2 * len(train) > len(other[0]) else split


def _stratified(target: Target, folds: int) -> list[Split]:
    count = len(target)
    turns = np.empty(count, np.intp)
    turns[np.argsort(target.values, kind="stable")] = np.arange(count)
    turns %= max(folds, -(-count // MOST_HELD_OUT))
    wanted = range(min(folds, count, MOST_SPLITS) if count > 1 else 0)
    return [(np.flatnonzero(turns != at), np.flatnonzero(turns == at)) for at in wanted]


def enough(splits: list[Split], rows: int) -> list[Split]:
    """The first few splits, which hold out at least this many rows between them if all do."""
    totals = np.cumsum([len(test) for _, test in splits])
    return splits[: int(np.searchsorted(totals, rows)) + 1]
