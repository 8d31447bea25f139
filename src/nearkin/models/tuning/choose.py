"""Choose a model's settings on validation splits. Each elaboration has to earn its place."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from nearkin.base.arrays import Array
from nearkin.base.results import Neighbours
from nearkin.models.calibration import Tally, class_shares
from nearkin.models.tuning.judge import INDIFFERENCE, Judge, Scorer, Verdict
from nearkin.models.tuning.settings import SCALE_RANK, Settings
from nearkin.models.tuning.target import balancing, tallies
from nearkin.models.tuning.trial import CANDIDATES, Trial

KS = np.array([1, 2, 3, 4, 5, 7, 9, 12, 16, 21, 27, 35, 48, 64, 100])
WEIGHTED_ROWS = 30  # fewer cannot support a weight for each column
GAUSSIAN_WIDTHS = (1 / 8, 1 / 3, 1.0)  # squared, as shares of the usual gap to the 32nd neighbour
EXPONENTIAL_WIDTHS = (1 / 32, 1 / 16, 1 / 8, 1 / 4, 1 / 2, 1.0, 2.0)
SHORTER_KS = (64, 35, SCALE_RANK)  # for the exponential vote, whose last places count little
LOPSIDED, NEGLECTED = 0.8, 0.25  # the majority's share of rows; the others' share that is found


@dataclass(frozen=True)
class Constraints:
    """What the user has fixed. None leaves a choice open."""

    k: int | None
    vote: str | None
    metric: str | None
    learns_weights: bool
    may_balance: bool
    scorer: Scorer | None
    n_jobs: int | None
    start: Settings
    recall: float | None = None  # of the models that predict; settings are chosen by exact search

    @property
    def seeks_probabilities(self) -> bool:
        """Whether the vote is free to be whichever gives the best probabilities."""
        is_free = self.k is None and self.vote in (None, "exponential")
        by_log_loss = self.scorer is None or self.scorer.name == "neg_log_loss"
        return is_free and by_log_loss and self.start.calibration is not None


def choose(trial: Trial, constraints: Constraints) -> Verdict:
    k, target, is_open = constraints.k, trial.target, constraints.seeks_probabilities
    ks = KS[trial.most >= KS] if k is None else np.array([min(k, trial.most)])
    judge = Judge(target, trial.truth, ks, constraints.scorer)

    def best_vote(settings: Settings) -> Verdict:
        found = trial.search(settings, max(int(ks[-1]), CANDIDATES))
        if is_open:
            return _likeliest(settings, found, trial)
        best, *others = (
            judge.verdict(each, found) for each in _votes(settings, found, constraints)
        )
        return best.unless_beaten_by(min(others or [best], key=lambda each: each.losses.mean()))

    best = best_vote(constraints.start)
    if constraints.learns_weights and len(target) >= WEIGHTED_ROWS:
        learned = trial.learn_weights(constraints.start)
        best = best.unless_beaten_by(best_vote(learned)) if learned else best
    if constraints.metric is None:
        best = best.unless_beaten_by(best_vote(replace(best.settings, metric="manhattan")))
    if is_open:
        best = _shortest(best, trial)
    elif best.settings.calibration is not None:
        best = replace(best, settings=_calibrated(best.settings, best.found, trial).settings)
    if constraints.may_balance and target.classes:
        best = _balanced_if_needed(best, trial)
    return replace(best, settings=replace(best.settings, k=k or best.settings.k))


def _votes(settings: Settings, found: Neighbours, constraints: Constraints) -> Iterator[Settings]:
    for vote in ("uniform", "distance"):
        if constraints.vote in (None, vote):
            yield replace(settings, vote=vote)
    if constraints.vote in (None, "gaussian"):
        squares = found[0][:, :CANDIDATES] ** 2
        gap = float(np.median(squares[:, -1] - squares[:, 0])) or float(found[0].mean()) ** 2 or 1
        for share in GAUSSIAN_WIDTHS:
            yield replace(settings, vote="gaussian", bandwidth=(share * gap) ** 0.5)
    if constraints.vote == "exponential":
        for width in EXPONENTIAL_WIDTHS:
            yield replace(settings, vote="exponential", bandwidth=width)


def _tally(settings: Settings, found: Neighbours, trial: Trial) -> Tally:
    ballot = settings.unweighted().model(trial.target).ballot(found)
    return Tally.of(ballot, trial.target.values, class_shares(trial.target), settings.k)


def _calibrated(settings: Settings, found: Neighbours, trial: Trial) -> Verdict:
    """These settings with their best calibration, judged by log loss."""
    assert settings.calibration is not None
    tally = _tally(settings, found, trial)
    calibration = settings.calibration.fitted(tally, trial.truth)
    losses = calibration.losses(tally, trial.truth)
    return Verdict(replace(settings, calibration=calibration), losses, found)


def _likeliest(settings: Settings, found: Neighbours, trial: Trial) -> Verdict:
    """The exponential vote of the whole lists, at the width that a walk downhill ends on."""
    width = settings.bandwidth if settings.vote == "exponential" else 1 / 4
    settings = replace(
        settings, k=found[1].shape[1], vote="exponential", decides_by_probability=True
    )
    best = first = _calibrated(replace(settings, bandwidth=width), found, trial)
    narrower = [each for each in reversed(EXPONENTIAL_WIDTHS) if each < width]
    for widths in narrower, [each for each in EXPONENTIAL_WIDTHS if each > width]:
        for other in widths:
            verdict = _calibrated(replace(best.settings, bandwidth=other), found, trial)
            if verdict.losses.mean() >= best.losses.mean():
                break
            best = verdict
        if best is not first:
            break
    return best


def _shortest(best: Verdict, trial: Trial) -> Verdict:
    """With the smallest k that is about as good: it is quicker, and easier to inspect."""
    limit = best.losses.mean() * (1 + INDIFFERENCE)
    for k in (each for each in SHORTER_KS if each < best.settings.k):
        verdict = _calibrated(replace(best.settings, k=k), best.found, trial)
        if verdict.losses.mean() > limit:
            break
        best = verdict
    return best


def _balanced_if_needed(best: Verdict, trial: Trial) -> Verdict:
    """Where a large majority swallows the other classes, lift them as far as raises macro F1."""
    target, truth, calibration = trial.target, trial.truth, best.settings.calibration
    if target.counts()[0] < LOPSIDED * len(target) or not truth.any():
        return best
    tally = _tally(best.settings, best.found, trial)
    by_probability = calibration is not None and best.settings.decides_by_probability
    chances = calibration.chances(tally) if calibration and by_probability else tally.shares

    def macro_f1(predicted: Array) -> float:
        hits, rows, guesses = tallies(truth, predicted, target.classes)
        return float((2 * hits / np.maximum(guesses + rows, 1)).mean())

    plain = tally.winners(chances, None)
    if (plain == truth)[truth > 0].mean() >= NEGLECTED:
        return best
    lifts = (balancing(target, power) for power in (0.25, 0.5, 0.75, 1))
    lift = max(lifts, key=lambda each: macro_f1(tally.winners(chances, each)))
    predicted = tally.winners(chances, lift)
    # Guessing at random raises F1 too. The rows picked must be rare more often than by chance.
    picked, share = truth[predicted > 0] > 0, (truth > 0).mean()
    is_informed = picked.sum() > len(picked) * share + 3 * np.sqrt(len(picked) * share)
    if not is_informed or macro_f1(predicted) <= macro_f1(plain):
        return best
    return replace(best, settings=replace(best.settings, class_weights=lift, weighs_shares=False))
