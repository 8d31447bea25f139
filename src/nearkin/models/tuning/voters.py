"""The rows behind each answer, and the share of it that each one carries."""

from dataclasses import dataclass

import numpy as np

from nearkin.base.arrays import Array, Floats, Numbers
from nearkin.models.calibration import FEW_CLASSES
from nearkin.models.tuning.table_model import Answers, TableModel
from nearkin.models.voting import Ballot


@dataclass(frozen=True)
class Lines:
    """One for each query and row, by query and then nearest first."""

    queries: Numbers  # within the batch
    places: Numbers  # in the index
    distances: Floats
    shares: Floats


def leading_voters(model: TableModel, answers: Answers, most: int | None) -> Lines:
    """Of the k nearest rows, so many with the heaviest votes; or all that have a share.

    For numbers, the shares weigh the targets into the prediction. For classes, each class's
    probability is divided among its rows by their votes. In a full list, a class that has a chance
    but none of the k nearest stands as its own nearest row. No row has a share in the prior that a
    blank query gets.
    """
    ballot, k = model.model.ballot(answers.found), model.settings.k
    ranks = np.broadcast_to(np.arange(k)[:most], (ballot.queries, min(k, most or k)))
    if model.settings.class_weights is not None:  # otherwise the nearest votes are the heaviest
        ranks = np.sort(np.argsort(-ballot.weights.reshape(-1, k), kind="stable")[:, :most])
    shown = (ranks + k * np.arange(ballot.queries)[:, None]).ravel()
    if model.target.classes:
        shares = _shares_of_chances(model, answers, ballot, shown.reshape(ranks.shape))
    else:
        shares = ballot.weights[shown] / ballot.totals()[ballot.owners[shown]]
    distances = np.take_along_axis(answers.found[0], ranks, axis=1).ravel()
    parts = [[ballot.owners[shown], ballot.rows[shown], distances, shares]]
    if most is None and 0 < model.target.classes <= FEW_CLASSES:
        parts += _stand_ins(model, answers, model.target.values[ballot.rows].reshape(-1, k))
    queries, places, distances, shares = map(np.concatenate, zip(*parts, strict=True))
    order = np.lexsort((distances, queries)) if parts[1:] else slice(None)
    shares = np.where(answers.is_blank[queries], 0, shares)
    return Lines(queries[order], places[order], distances[order], shares[order])


def _shares_of_chances(
    model: TableModel, answers: Answers, ballot: Ballot, shown: Numbers
) -> Floats:
    """For these votes, as queries × ranks, their parts in their classes' probabilities."""
    codes = model.target.values[ballot.rows]
    cells = ballot.owners * model.target.classes + codes
    if model.target.classes > FEW_CLASSES:
        cells = np.unique(cells, return_inverse=True)[1]
    weights = ballot.weights + 1e-300  # a class whose rows have no vote still has its chance
    chances = np.column_stack([answers.probabilities_of(own) for own in codes[shown].T])
    return np.asarray(weights[shown] / np.bincount(cells, weights)[cells[shown]] * chances).ravel()


def _stand_ins(model: TableModel, answers: Answers, listed: Array) -> list[list[Array]]:
    parts = []
    for code, chances in enumerate(answers.probabilities().T):
        queries = np.flatnonzero((chances > 0) & ~(listed == code).any(axis=1))
        if len(queries):
            own = np.flatnonzero(model.target.values == code)
            distances, places = answers.queries.take(queries).search(1, own)
            parts.append([queries, places[:, 0], distances[:, 0], chances[queries]])
    return parts
