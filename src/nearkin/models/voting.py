"""The one vote. Classification and regression, over k neighbours or a radius, all go through it.

A `Ballot` lists each query's neighbours, nearest first, with a weight for each. Weights are added
in that order, so a prediction does not depend on which other queries were asked with it.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nearkin.base.arrays import Array, Floats
from nearkin.base.results import Ragged, split
from nearkin.base.threads import pieces

Weights = str | Callable[[Array], ArrayLike] | None
TALLY_CELLS = 2**20  # queries × classes held at once while finding winners
MANY_CLASSES = 256  # above it, sorting the votes is quicker than a tally for every class


@dataclass(frozen=True)
class Ballot:
    queries: int
    owners: NDArray[np.int64]  # the query that each vote belongs to, in rising order
    rows: NDArray[np.int64]
    weights: Floats

    def scaled(self, by_row: Floats | None) -> Ballot:
        """The same votes, each times its row's own weight."""
        return self if by_row is None else replace(self, weights=self.weights * by_row[self.rows])

    def totals(self) -> Array:
        """Each query's weight."""
        return np.bincount(self.owners, self.weights, self.queries)

    def means(self, targets: Array) -> Floats:
        """Each query's weighted mean of a number per row; NaN where nobody votes."""
        sums = np.bincount(self.owners, self.weights * targets[self.rows], self.queries)
        totals = self.totals()
        means = np.full(self.queries, np.nan)
        np.divide(sums, totals, out=means, where=totals != 0)
        return means

    def shares(self, labels: Array, classes: int) -> Floats:
        """Each query's share of the vote by class; zeros where nobody votes."""
        tally = self.tally(labels, classes)
        totals = tally.sum(axis=1, keepdims=True)
        np.divide(tally, totals, out=tally, where=totals != 0)
        return tally

    def winners(self, labels: Array, classes: int, nearest_wins: bool) -> NDArray[np.int64]:
        """Each query's class. A tie goes to the class with the nearest row, or else the first."""
        if classes <= MANY_CLASSES or not len(self.rows):
            return self.tallied_winners(labels, classes, nearest_wins)
        ballot, places, table, starts = self._renumbered(labels, classes)
        winners = ballot.tallied_winners(places, places.max() + 1, nearest_wins)
        return np.asarray(table.take(starts + winners, mode="clip"))

    def _renumbered(self, labels: Array, classes: int) -> tuple[Ballot, Array, Array, Array]:
        """Number each query's own classes from 0, so that a tally is no longer than its list.

        Gives a ballot whose rows are the votes, their new labels, and a table of the old labels in
        which each query has a start.
        """
        cells, places = np.unique(self.owners * classes + labels[self.rows], return_inverse=True)
        starts = np.searchsorted(cells, np.arange(self.queries) * classes)
        ballot = replace(self, rows=np.arange(len(self.rows)))
        return ballot, places - starts[self.owners], cells % classes, starts

    def tallied_winners(self, labels: Array, classes: int, nearest_wins: bool) -> NDArray[np.int64]:
        """`winners`, from a total for every query and class."""
        winners = np.zeros(self.queries, np.int64)
        for part in pieces(self.queries, TALLY_CELLS // classes):
            some = self._part(part)
            tally = some.tally(labels, classes)
            winners[part] = tally.argmax(axis=1)
            best = tally[np.arange(len(tally)), winners[part]]
            if nearest_wins and np.count_nonzero(tally == best[:, None]) > len(tally):  # any tie
                votes = labels[some.rows]
                leads = tally[some.owners, votes] == best[some.owners]
                leading = np.flatnonzero(leads & (some.weights != 0))
                queries, firsts = np.unique(some.owners[leading], return_index=True)
                winners[part][queries] = votes[leading[firsts]]
        return winners

    def means_by_k(self, targets: Array) -> Floats:
        """`means` for every k at once, as (k, queries). All lists must be equally long."""
        weights, rows = self.by_rank()
        with np.errstate(invalid="ignore"):
            return np.asarray(np.cumsum(weights * targets[rows], 0) / np.cumsum(weights, 0))

    def standings(self, labels: Array, classes: int) -> Floats:
        """The total of each vote's class just after that vote, as (k, queries)."""
        ballot = self
        if classes > MANY_CLASSES:
            ballot, labels, *_ = self._renumbered(labels, classes)
            classes = labels.max() + 1
        weights, rows = ballot.by_rank()
        for part in pieces(self.queries, TALLY_CELLS // classes):
            tally = np.zeros((part.stop - part.start) * classes)
            places = labels[rows[:, part]] + np.arange(0, len(tally), classes)
            for cells, totals in zip(places, weights[:, part], strict=True):
                totals += tally.take(cells)
                tally[cells] = totals
        return weights

    def winners_by_k(self, labels: Array, classes: int, nearest_wins: bool) -> Array:
        """`winners` for every k at once, as (k, queries)."""
        standings, (weights, rows) = self.standings(labels, classes), self.by_rank()
        votes = precedence = labels[rows]
        if nearest_wins:
            cells = np.where(weights > 0, votes + np.arange(self.queries) * classes, -1)
            _, firsts, places = np.unique(cells, return_index=True, return_inverse=True)
            precedence = firsts[places].reshape(votes.shape)
        best, first = standings[0], precedence[0].copy()
        for k in range(1, len(votes)):
            leads = (standings[k] > best) | ((standings[k] == best) & (precedence[k] < first))
            best, first = np.maximum(best, standings[k]), np.where(leads, precedence[k], first)
            votes[k] = np.where(leads, votes[k], votes[k - 1])
        return np.asarray(votes)

    def by_rank(self) -> tuple[Floats, NDArray[np.int64]]:
        """Copies of the weights and rows, as (k, queries)."""
        shape = self.queries, -1
        return self.weights.reshape(shape).T.copy(), self.rows.reshape(shape).T.copy()

    def tally(self, labels: Array, classes: int) -> Array:
        """Each class's total weight, as (queries, classes)."""
        cells = self.owners * classes + labels[self.rows]
        tally = np.bincount(cells, self.weights, self.queries * classes)
        return tally.astype(np.float64, copy=False).reshape(self.queries, classes)

    def _part(self, part: slice) -> Ballot:
        votes = slice(*np.searchsorted(self.owners, (part.start, part.stop)))
        owners = self.owners[votes] - part.start
        return Ballot(part.stop - part.start, owners, self.rows[votes], self.weights[votes])


def cast_votes(found: Ragged, weights: Weights, by_row: Floats | None, k: int | None) -> Ballot:
    """The ballot for these neighbours. `k` is the length of every list, where they have one.

    A row at an undefined distance gets no vote. Infinite weights, which `"distance"` gives to
    exact matches, share the whole vote equally.
    """
    counts, distances, rows = found
    owners = np.repeat(np.arange(len(counts)), counts)
    if callable(weights):
        votes = _call(weights, found, k)
    elif weights == "distance":
        with np.errstate(divide="ignore", over="ignore"):
            votes = 1 / distances
    else:
        votes = np.ones(len(rows))
    votes[np.isnan(distances) | (False if by_row is None else by_row[rows] == 0)] = 0
    if not (votes >= 0).all():
        at = np.argmin(votes >= 0)
        raise ValueError(
            f"Query {owners[at]} has a neighbour at distance {distances[at]} with weight "
            f"{votes[at]}. Weights must be 0 or more."
        )
    infinite = np.isinf(votes)
    if infinite.any():
        votes = np.where(np.bincount(owners, infinite)[owners] > 0, infinite, votes)
    return Ballot(len(counts), owners, rows, votes).scaled(by_row)


def _call(weights: Callable[[Array], ArrayLike], found: Ragged, k: int | None) -> Floats:
    """The user's function gets what scikit-learn gives it: a table, or an array of arrays."""
    counts, distances, _ = found
    given = split(counts, distances.copy()) if k is None else distances.reshape(-1, k).copy()
    result: Any = weights(given)
    votes = np.array(np.concatenate(list(result)) if k is None else result, np.float64)
    if votes.shape != (distances.shape if k is None else given.shape):
        raise ValueError(
            f"The weights function must return one weight for each of the {distances.size} "
            f"distances that it is given, but returned shape {votes.shape}."
        )
    return votes.ravel()
