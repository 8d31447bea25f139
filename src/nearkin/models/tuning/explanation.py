"""The rows behind each answer, and the share of it that each one carries."""

from dataclasses import dataclass

import numpy as np

from nearkin.base.arrays import Array, Floats, Numbers
from nearkin.models.calibration import FEW_CLASSES
from nearkin.models.tuning.table_model import Answers, TableModel


@dataclass(frozen=True)
class Lines:
    """One for each query and row, by query and then nearest first."""

    queries: Numbers  # within the batch
    places: Numbers  # in the index
    distances: Floats
    shares: Floats


def explain(model: TableModel, answers: Answers, most: int | None) -> Lines:
    """The k nearest rows, or at most so many.

    For numbers, the shares weigh the targets into the prediction. For classes, each class's
    probability is divided among its rows by their votes. In a full list, a class that has a chance
    but none of the k nearest stands as its own nearest row. No row has a share in the prior that a
    blank query gets.
    """
    ballot, k = model.model.ballot(answers.found), model.settings.k
    distances = answers.found[0][:, :k].ravel()
    if model.target.classes:
        codes = model.target.values[ballot.rows]
        cells = np.unique(ballot.owners * model.target.classes + codes, return_inverse=True)[1]
        weights = ballot.weights + 1e-300  # a class whose rows have no vote still has its chance
        by_rank = codes.reshape(-1, k).T
        chances = np.column_stack([answers.probabilities_of(own) for own in by_rank]).ravel()
        shares = weights / np.bincount(cells, weights)[cells] * chances
    else:
        shares = ballot.weights / ballot.totals()[ballot.owners]
    shown = np.arange(len(shares)).reshape(-1, k)[:, :most].ravel()
    parts = [[own[shown] for own in (ballot.owners, ballot.rows, distances, shares)]]
    if most is None and 0 < model.target.classes <= FEW_CLASSES:
        parts += _stand_ins(model, answers, codes.reshape(-1, k))
    queries, places, distances, shares = map(np.concatenate, zip(*parts, strict=True))
    order = np.lexsort((distances, queries)) if parts[1:] else slice(None)
    shares = np.where(answers.is_blank[queries], 0, shares)
    return Lines(queries[order], places[order], distances[order], shares[order])


def _stand_ins(model: TableModel, answers: Answers, listed: Array) -> list[list[Array]]:
    parts = []
    for code, chances in enumerate(answers.probabilities().T):
        queries = np.flatnonzero((chances > 0) & ~(listed == code).any(axis=1))
        if len(queries):
            own = np.flatnonzero(model.target.values == code)
            distances, places = model.index.search(answers.points[queries], 1, allow=own)
            parts.append([queries, places[:, 0], distances[:, 0], chances[queries]])
    return parts
