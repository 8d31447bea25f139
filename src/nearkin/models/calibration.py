"""From shares of a vote to probabilities that hold on new rows.

With a class's share s of the vote, its share π of all rows, and a vote worth n rows,

    probability ∝ π × (n × s / π + prior_weight) ** power

At a power of 1, that is the vote with `prior_weight` more rows, spread like all rows. A higher
power sharpens a vote that reaches across a boundary, and a power of 0 ignores the vote.

Tables here have a line for each *slot* and a column for each query. With few classes, the slots are
the classes. With many, they are the classes that got a vote, and one slot for all the others.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.optimize import minimize

from nearkin.base.arrays import Array, Floats, Numbers
from nearkin.models.model import Target
from nearkin.models.voting import Ballot

FEW_CLASSES = 32
# Standard deviations of what is believed in advance: log(prior_weight) near 0, the power near 1.
WEIGHT_DOUBT, POWER_DOUBT = 2.5, 0.5
CORRECTION_DOUBT = 0.15  # the scale of a Cauchy prior: corrections are rare, but can be large
GAIN = 10
CORRECTIONS = np.linspace(0, 1.4, 15)


def class_shares(target: Target) -> Floats:
    """Each class's share of the rows. One that a split left without any counts as half a row."""
    counts = np.maximum(target.counts(), 0.5)
    return np.asarray(counts / counts.sum())


@dataclass(frozen=True)
class Tally:
    """What each query's vote says of each class."""

    priors: Floats  # by class
    labels: Numbers  # each slot's class; the number of classes for "all the others", or for nobody
    slot_priors: Floats
    shares: Floats
    ratios: Floats  # n × s / π
    doubts: Floats  # for each query, how far the power applies: less, the more rows tie

    @classmethod
    def of(
        cls, ballot: Ballot, labels: Array, priors: Floats, k: int, sizes: Floats | None = None
    ) -> Self:
        """`sizes` says how many rows each vote stands for, where that is not 1."""
        classes, totals = len(priors), ballot.totals()
        squares = ballot.weights**2 if sizes is None else ballot.weights**2 / sizes
        worth = totals**2 / np.bincount(ballot.owners, squares, ballot.queries)  # Kish's formula
        if classes <= FEW_CLASSES:
            votes, slots = ballot.tally(labels, classes).T.copy(), np.arange(classes)[:, None]
            slot_priors = priors[:, None]
        else:
            votes, slots = _by_slot(ballot, labels, classes)
            slot_priors = np.append(priors, 0)[slots]
            slot_priors[-1] = np.maximum(1 - _total(slot_priors), 1e-12)
        shares = votes / _total(votes)
        ratios = shares * worth / np.maximum(slot_priors, 1e-12)
        # Many rows at one distance are a fair sample of that place, and need no correction.
        return cls(priors, slots, slot_priors, shares, ratios, np.minimum(1, k / worth))

    def slots_of(self, labels: Array) -> Numbers:
        """For one class for each query, the slot that holds it."""
        is_own = self.labels == labels
        return np.where(is_own.any(axis=0), is_own.argmax(axis=0), len(self.labels) - 1)

    def chances_of(self, chances: Floats, labels: Array) -> Floats:
        """From the slots' probabilities, that of one class for each query."""
        cells = self.slots_of(labels), np.arange(len(labels))
        whole = np.broadcast_to(self.slot_priors, chances.shape)[cells]
        return np.asarray(chances[cells] * (self.priors[labels] / whole))

    def by_class(self, chances: Floats) -> Floats:
        """From the slots' probabilities, a table of queries × classes."""
        classes = len(self.priors)
        if classes <= FEW_CLASSES:
            return chances.T.copy()
        table = np.outer(chances[-1] / self.slot_priors[-1], np.append(self.priors, 0))
        np.put_along_axis(table, self.labels.T, chances.T, axis=1)
        return table[:, :classes]

    def winners(self, chances: Floats, class_weights: Floats | None) -> Numbers:
        """Each query's likeliest class, once each probability is multiplied by its weight."""
        weights = np.ones(len(self.priors)) if class_weights is None else class_weights
        best = (chances * np.append(weights, 0)[self.labels]).argmax(axis=0)
        return np.asarray(np.broadcast_to(self.labels, chances.shape)[best, np.arange(len(best))])


def _by_slot(ballot: Ballot, labels: Array, classes: int) -> tuple[Floats, Numbers]:
    """The total vote and the class in each slot. Class 0, the commonest, always has one."""
    firsts = np.arange(ballot.queries) * classes
    cells = np.append(firsts[ballot.owners] + labels[ballot.rows], firsts)
    cells, places = np.unique(cells, return_inverse=True)
    owners = cells // classes
    slots = np.arange(len(cells)) - np.searchsorted(cells, firsts)[owners]
    votes = np.zeros((slots.max(initial=0) + 2, ballot.queries))
    votes[slots, owners] = np.bincount(places[: len(ballot.rows)], ballot.weights, len(cells))
    table = np.full(votes.shape, classes)
    table[slots, owners] = cells % classes
    return votes, table


def _total(table: Floats) -> Floats:
    """Over the slots, one after another, so that a query's sum does not depend on its batch."""
    total = table[0].copy()
    for line in table[1:]:
        total += line
    return np.asarray(total)


@dataclass(frozen=True)
class Calibration:
    prior_weight: float = 1.0
    power: float = 1.0
    # The first two were fitted on rows that also chose the settings, and can be too bold. These
    # multiply the power. They come from held-out rows: of the same period, and later ones.
    correction: float = 1.0
    later_correction: float = 1.0
    # The share of the probability that follows the prior whatever the vote. No number of right
    # answers on n rows can show an error rate far below 1 / n.
    reserve: float = 0.0

    def chances(self, tally: Tally, is_later: Array | bool = False) -> Floats:
        """The probability of each slot."""
        power = self.power * np.where(is_later, self.later_correction, self.correction)
        logs = np.log(tally.ratios + self.prior_weight)
        chances = _softmax(logs * (1 + (power - 1) * tally.doubts), tally.slot_priors)
        return np.asarray((1 - self.reserve) * chances + self.reserve * tally.slot_priors)

    def losses(self, tally: Tally, truth: Array, is_later: Array | bool = False) -> Floats:
        """Each query's log loss."""
        return np.asarray(-np.log(tally.chances_of(self.chances(tally, is_later), truth)))

    def losses_by_correction(self, tally: Tally, truth: Array) -> Floats:
        """The total log loss with each of `CORRECTIONS`."""
        options = (replace(self, correction=each) for each in CORRECTIONS.tolist())
        return np.array([each.losses(tally, truth).sum() for each in options])

    def fitted(self, tally: Tally, truth: Array) -> Self:
        """With the prior weight and the power that suit these rows, searched for from its own."""
        cells, count = (tally.slots_of(truth), np.arange(len(truth))), len(truth)
        centre, doubts = np.array([0, 1]), np.array([WEIGHT_DOUBT, POWER_DOUBT])

        def loss(point: Floats) -> tuple[float, Floats]:
            weight, power = np.exp(point[0]), point[1]
            smoothed = tally.ratios + weight
            logs = np.log(smoothed)
            misses = _softmax(logs * power, tally.slot_priors)
            total = -np.log(misses[cells]).sum()
            misses[cells] -= 1
            slopes = np.array([power * weight * (misses / smoothed).sum(), (misses * logs).sum()])
            drift = (point - centre) / doubts
            # At this scale the optimiser's first step, the gradient itself, has a useful size.
            scale = GAIN / count
            return (total + (drift * drift).sum() / 2) * scale, (slopes + drift / doubts) * scale

        start, bounds = [np.log(self.prior_weight), self.power], [(-7, 9), (0.05, 4)]
        options = {"maxfun": 12, "ftol": 1e-4, "gtol": 3e-3}
        best = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x
        weight, power = float(np.exp(best[0])), float(best[1])
        return replace(self, prior_weight=weight, power=power, reserve=reserve(count))


def reserve(rows: int) -> float:
    return 0.5 / (rows + 1)


def best_correction(losses: Floats) -> float:
    """From the total log loss with each of `CORRECTIONS`."""
    return float(
        CORRECTIONS[np.argmin(losses + np.log1p(((CORRECTIONS - 1) / CORRECTION_DOUBT) ** 2))]
    )


def _softmax(logs: Floats, priors: Floats) -> Floats:
    chances = np.exp(logs - logs.max(axis=0)) * priors
    return np.asarray(chances / _total(chances))
