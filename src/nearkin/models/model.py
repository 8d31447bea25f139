"""The one model: an index of rows, their targets, and a rule for the vote.

Searching and voting are separate steps. So a model can also vote on lists that were found
elsewhere: by radius, on Dask's workers, or once for many values of k.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self

import numpy as np

from nearkin.base.arrays import Array, Floats
from nearkin.base.results import Neighbours, Ragged, as_ragged
from nearkin.index import Index
from nearkin.models.voting import Ballot, Weights, cast_votes


@dataclass(frozen=True)
class Target:
    """One thing to predict: a number for each row, or a class code from 0 to `classes` - 1."""

    values: Array
    classes: int = 0  # none for numbers
    weights: Floats | None = None  # multiplies each row's vote

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: Array | slice) -> Self:
        weights = None if self.weights is None else self.weights[rows]
        return replace(self, values=self.values[rows], weights=weights)

    def counts(self) -> Array:
        """The number of rows in each class."""
        return np.bincount(self.values, minlength=self.classes)


@dataclass(frozen=True)
class Vote:
    """Which neighbours vote, and how much each one counts."""

    k: int | None  # None where a radius decides
    weights: Weights = "uniform"
    nearest_wins: bool = False  # a tie goes to the class with the nearest row, not to the first


class Searcher(Protocol):
    def search(self, queries: Any, k: int) -> Neighbours:
        """Each query's k nearest rows, by row number. None stands for the rows themselves."""


@dataclass(frozen=True)
class NeighbourModel:
    """Rows, their targets, and how neighbours vote on them.

    Parameters
    ----------
    index : Index or None
        The training rows. Without one, the model only votes on lists that it is given.
    targets : sequence of Target
        One for each output.
    vote : Vote
    voters : Searcher, optional
        Finds the neighbours in place of `index`, for instance when some rows may not vote.

    Examples
    --------
    >>> model = NeighbourModel(Index([[0], [1], [9]]), [Target(np.array([2.0, 4, 50]))], Vote(2))
    >>> model.outcome(model.ballot(model.search([[0]])))
    array([3.])
    """

    index: Index | None
    targets: Sequence[Target]
    vote: Vote
    voters: Searcher | None = None

    def search(self, queries: Any, k: int | None = None) -> Neighbours:
        """Each query's voters, nearest first: as many as vote, unless `k` is given."""
        searcher, k = self.index if self.voters is None else self.voters, k or self.vote.k
        assert searcher is not None
        assert k is not None
        return searcher.search(queries, k)

    def with_k(self, k: int) -> Self:
        return replace(self, vote=replace(self.vote, k=k))

    def ballot(self, found: Neighbours | Ragged, output: int = 0) -> Ballot:
        """The votes of these neighbours. Of lists of one length, only the first k vote."""
        k = None
        if len(found) == 2:
            distances, rows = found[0][:, : self.vote.k], found[1][:, : self.vote.k]
            found, k = as_ragged((distances, rows)), rows.shape[1]
        ballot = cast_votes(found, self.vote.weights, self.targets[output].weights, k)
        _check_has_votes(ballot, found[1])
        return ballot

    def outcome(self, ballot: Ballot, output: int = 0) -> Array:
        """Each query's winning class code, or its weighted mean."""
        target = self.targets[output]
        if target.classes:
            return ballot.winners(target.values, target.classes, self.vote.nearest_wins)
        return ballot.means(target.values)

    def outcomes_by_k(self, ballot: Ballot) -> Array:
        """`outcome` of the first output for every k up to the lists' length, as (k, queries)."""
        target = self.targets[0]
        if target.classes:
            return ballot.winners_by_k(target.values, target.classes, self.vote.nearest_wins)
        return ballot.means_by_k(target.values)

    def shares(self, ballot: Ballot, output: int = 0) -> Floats:
        """Each class's share of each query's vote."""
        return ballot.shares(self.targets[output].values, self.targets[output].classes)


def _check_has_votes(ballot: Ballot, distances: Floats) -> None:
    """Refuse a query that has neighbours, none of which has any weight."""
    is_silent = ballot.totals() == 0
    if not is_silent.any():
        return
    for vote in np.flatnonzero(is_silent[ballot.owners])[:1]:
        query = ballot.owners[vote]
        if np.isnan(distances[vote]):
            raise ValueError(
                f"Query {query} is at an undefined distance from every row, so it gets no "
                "vote. With nan_euclidean, it shares no known column with any of them."
            )
        raise ValueError(
            # scikit-learn's tests look for its own words.
            "All neighbors of some sample is getting zero weights. Please modify 'weights' "
            "to avoid this case if you are using a user-defined function. The first is "
            f"query {query}."
        )
