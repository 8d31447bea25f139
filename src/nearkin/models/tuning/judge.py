"""How good a vote is on held-out rows, for many k at once."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from nearkin.base.arrays import Array
from nearkin.base.results import Neighbours
from nearkin.models.model import Target
from nearkin.models.tuning.settings import Settings

WINNING_MARGIN = 0.5  # standard errors by which a more elaborate setting must win
INDIFFERENCE = 0.002  # a smaller k may lose this share: it is quicker, and easier to inspect


class _Answers(BaseEstimator):  # type: ignore[misc]
    """Hands a scorer predictions that have already been made."""

    def __init__(
        self, predictions: Array, shares: Array | None = None, classes_: Array | None = None
    ) -> None:
        self.predictions, self.shares, self.classes_ = predictions, shares, classes_

    def predict(self, X: Array) -> Array:
        return self.predictions


class _Numbers(RegressorMixin, _Answers):  # type: ignore[misc]
    pass


class _Classes(ClassifierMixin, _Answers):  # type: ignore[misc]
    def predict_proba(self, X: Array) -> Array | None:
        return self.shares


@dataclass(frozen=True)
class Scorer:
    """A scikit-learn scorer, applied to answers in the tuning's own class codes."""

    function: Callable[..., float]
    labels: Array | None  # by code
    name: str

    def __call__(self, truth: Array, predictions: Array, shares: Array | None) -> float:
        rows = np.empty((len(truth), 0))
        if self.labels is None or shares is None:
            return float(self.function(_Numbers(predictions), rows, truth))
        order = np.argsort(self.labels)
        answers = _Classes(self.labels[predictions], shares[:, order], self.labels[order])
        return float(self.function(answers, rows, self.labels[truth]))


@dataclass(frozen=True)
class Verdict:
    settings: Settings
    losses: Array  # for each held-out row; or one for all, from a scorer
    found: Neighbours

    def unless_beaten_by(self, other: Self) -> Self:
        gains = self.losses - other.losses
        return other if gains.mean() > WINNING_MARGIN * gains.std() / np.sqrt(len(gains)) else self


@dataclass(frozen=True)
class Judge:
    """By squared error (the Brier score, for classes) unless there is a scorer."""

    target: Target
    truth: Array
    ks: Array
    scorer: Scorer | None

    def verdict(self, settings: Settings, found: Neighbours) -> Verdict:
        """These settings at their best k."""
        losses = self._scores(settings, found) if self.scorer else self._errors(settings, found)
        means = np.nan_to_num(losses.mean(axis=1), nan=np.inf)
        slack = 0 if self.scorer else INDIFFERENCE * means.min()
        best = np.argmax(means <= means.min() + slack)
        return Verdict(replace(settings, k=int(self.ks[best])), losses[best], found)

    def predictions(self, settings: Settings, found: Neighbours) -> Array:
        """For every k up to the lists' length."""
        model = settings.model(self.target).with_k(found[1].shape[1])
        return model.outcomes_by_k(model.ballot(found))

    def _errors(self, settings: Settings, found: Neighbours) -> Array:
        if not self.target.classes:
            ballot = settings.model(self.target).with_k(found[1].shape[1]).ballot(found)
            votes = ballot.weights * self.target.values[ballot.rows], ballot.weights
            sums, totals = (self._totals_by_k(each.reshape(found[1].shape).T) for each in votes)
            errors = sums / totals - self.truth
            return np.asarray(np.square(errors / (np.ptp(self.target.values) or 1)))
        model, labels = settings.model(self.target).with_k(found[1].shape[1]), self.target.values
        ballot = model.ballot(found)
        (weights, rows), standings = ballot.by_rank(), ballot.standings(labels, self.target.classes)
        parts = weights, weights * (labels[rows] == self.truth), weights * (2 * standings - weights)
        totals, own, squares = (self._totals_by_k(part) for part in parts)
        errors = np.maximum(squares / totals**2 - 2 * own / totals + 1, 0)
        by_class = settings.class_weights
        return np.asarray(errors if by_class is None else errors * by_class[self.truth])

    def _totals_by_k(self, values: Array) -> Array:
        """For a table of ranks × queries, the totals of the first k ranks for each of `ks`."""
        parts = np.add.reduceat(values[: self.ks[-1]].T, np.append(0, self.ks[:-1]), axis=1)
        return np.cumsum(parts, axis=1).T

    def _scores(self, settings: Settings, found: Neighbours) -> Array:
        assert self.scorer
        predictions, scores = self.predictions(settings, found), []
        for k in self.ks:
            model = settings.model(self.target).with_k(k)
            shares = model.shares(model.ballot(found)) if self.target.classes else None
            scores.append([-self.scorer(self.truth, predictions[k - 1], shares)])
        return np.array(scores)
