"""Choose a model's settings on validation splits. Each elaboration has to earn its place."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from nearkin.base.arrays import Array
from nearkin.base.results import Neighbours, joined
from nearkin.base.threads import pieces
from nearkin.index import Index
from nearkin.models.model import Target
from nearkin.models.tuning import weights
from nearkin.models.tuning.embedding import Settings
from nearkin.models.tuning.judge import Judge, Scorer, Verdict
from nearkin.models.tuning.splits import Split
from nearkin.models.tuning.target import balancing, tallies, trend_outputs
from nearkin.models.tuning.trend import Design, fit_trends
from nearkin.tables.column_encoders import ColumnEncoder
from nearkin.tables.coordinates import coordinates
from nearkin.tables.frames import Table

KS = np.array([1, 2, 3, 4, 5, 7, 9, 12, 16, 21, 27, 35, 48, 64, 100])
WEIGHTED_ROWS = 30  # fewer cannot support a weight for each column
CANDIDATES = 32  # neighbours in the loss that weights are learned on
MOST_ROUNDS, WORTH_A_ROUND = 5, 0.03  # of searching and learning; the gain that earns another
MOST_GAPS = 2**25  # groups × pairs in that loss
CACHED_CELLS = 2**16
NEGLIGIBLE = 0.02  # of the largest squared weight; dropping such columns narrows the search
# First guesses at squared weights: shared by part in the trend, shared equally, for the trend.
BY_PART, EQUALLY, FOR_TREND = 1.4, 0.6, 3.0
BANDWIDTHS = (1 / 8, 1 / 3, 1.0)  # squared, as shares of the usual gap to the 32nd neighbour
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


class Trial:
    """The rows' unweighted coordinates, with a trend for each split that has not seen its test."""

    def __init__(
        self,
        read: Table,
        encoders: list[ColumnEncoder],
        target: Target,
        splits: list[Split],
        constraints: Constraints,
    ) -> None:
        self.encoders, self.target, self.splits, self.constraints = (
            encoders,
            target,
            splits,
            constraints,
        )
        self.asked = np.concatenate([test for _, test in splits])
        self.most = min(len(train) for train, _ in splits)
        self._read, self._plain = read, coordinates(encoders, [1] * len(encoders), read)
        self._trends = [self._plain[:, :0]] * len(splits)

    def search(self, settings: Settings, k: int) -> Neighbours:
        """The neighbours of every held-out row."""
        scales = [*map(settings.weight, self.encoders), settings.trend_weight]
        scale, lists = np.repeat(scales, self._widths()).astype(np.float32), []
        for (train, test), trend in zip(self.splits, self._trends, strict=True):
            points = np.hstack([self._plain, trend]).compress(scale > 0, 1) * scale[scale > 0]
            index = Index(points[train], settings.metric, n_jobs=self.constraints.n_jobs)
            distances, places = index.search(points[test], min(k, self.most))
            lists.append((distances, train[places]))
        return joined(lists)

    def learn_weights(self, start: Settings) -> Settings | None:
        """The settings with weights for the encoders and the trend, if any are left to learn."""
        is_free = np.array([encoder.column not in start.given_weights for encoder in self.encoders])
        free = [encoder for encoder, own in zip(self.encoders, is_free, strict=True) if own]
        if not free:
            return None
        design = Design(free, self._read)
        trends, shares = fit_trends(design, self.target, [train for train, _ in self.splits])
        self._trends = [design.basis @ trend for trend in trends]

        def scaled(squares: Array) -> Settings:
            """To a mean square of 1 for each column, like the weights that a user gives."""
            sizes = np.sqrt(squares / squares.sum() * len({encoder.column for encoder in free}))
            by_key = {
                encoder.key: size for encoder, size in zip(free, sizes.tolist(), strict=False)
            }
            return replace(start, weights=by_key, trend_weight=float(sizes[-1]))

        sizes = np.sqrt(shares) + 1e-9
        guess = BY_PART * sizes / sizes.sum() + EQUALLY / len(free)
        guess = squares = np.append(guess, FOR_TREND * self._trend_merit())
        asked = self.asked[: max(100, MOST_GAPS // (CANDIDATES * len(guess)))]
        for _ in range(MOST_ROUNDS):
            own = replace(scaled(squares), metric="euclidean")
            near = self.search(own, CANDIDATES)[1][: len(asked)]
            gaps = self._gaps(near)[np.append(is_free, True)]
            squares, gain = weights.improve(gaps, self.target, (asked, near), squares, guess)
            if gain < WORTH_A_ROUND:
                break
        return scaled(np.where(squares < NEGLIGIBLE * squares[:-1].max(), 0, squares))

    def _trend_merit(self) -> float:
        """How well the trend follows the target on held-out rows, from near 0 to 1."""
        trend = np.vstack(
            [own[test] for own, (_, test) in zip(self._trends, self.splits, strict=True)]
        )
        outputs = trend_outputs(self.target)[self.asked]
        trend, outputs = trend - trend.mean(axis=0), outputs - outputs.mean(axis=0)
        sizes = np.sqrt((trend * trend).sum() * (outputs * outputs).sum()) + 1e-9
        return max(0.01, float((trend * outputs).sum() / sizes))

    def _widths(self) -> list[int]:
        return [encoder.width for encoder in self.encoders] + [self._trends[0].shape[1]]

    def _gaps(self, near: Array) -> NDArray[np.float32]:
        """Squared differences between held-out rows and their neighbours, by encoder."""
        widths, done = self._widths(), 0
        gaps = np.zeros((len(widths), *near.T.shape), np.float32)
        owners = np.repeat(np.arange(len(gaps)), widths)
        for (_, test), trend in zip(self.splits, self._trends, strict=True):
            part, done = slice(done, done + len(test)), done + len(test)
            others, axes = near[part].T.copy(), np.hstack([self._plain, trend]).T.copy()
            for some in pieces(len(axes), CACHED_CELLS // max(1, others.size)):
                differences = axes[some].take(others, axis=1)
                differences -= axes[some].take(test[None, : others.shape[1]], axis=1)
                differences *= differences
                for owner, squares in zip(owners[some].tolist(), differences, strict=True):
                    gaps[owner, :, part] += squares
        return gaps


def choose(trial: Trial) -> tuple[Verdict, Judge]:
    constraints, target = trial.constraints, trial.target
    ks = (
        KS[trial.most >= KS]
        if constraints.k is None
        else np.array([min(constraints.k, trial.most)])
    )
    judge = Judge(target, target.values[trial.asked], ks, constraints.scorer)
    depth = max(int(ks[-1]), CANDIDATES)

    def best_vote(settings: Settings) -> Verdict:
        found = trial.search(settings, depth)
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
    if constraints.may_balance and target.classes:
        best = _balanced_if_needed(best, judge)
    return replace(best, settings=replace(best.settings, k=constraints.k or best.settings.k)), judge


def _votes(settings: Settings, found: Neighbours, constraints: Constraints) -> Iterator[Settings]:
    for vote in ("uniform", "distance"):
        if constraints.vote in (None, vote):
            yield replace(settings, vote=vote)
    if constraints.vote in (None, "gaussian"):
        squares = found[0][:, :CANDIDATES] ** 2
        gap = float(np.median(squares[:, -1] - squares[:, 0])) or float(found[0].mean()) ** 2 or 1
        for share in BANDWIDTHS:
            yield replace(settings, vote="gaussian", bandwidth=(share * gap) ** 0.5)


def _balanced_if_needed(best: Verdict, judge: Judge) -> Verdict:
    """Where a large majority swallows the other classes, lift them as far as raises macro F1."""
    target, truth = judge.target, judge.truth

    def predictions(settings: Settings) -> Array:
        return np.asarray(judge.predictions(settings, best.found)[judge.ks - 1])

    def macro_f1(predicted: Array) -> float:
        hits, rows, guesses = tallies(truth, predicted, target.classes)
        return float((2 * hits / np.maximum(guesses + rows, 1)).mean())

    if target.counts()[0] < LOPSIDED * len(target) or not truth.any():
        return best
    plain = predictions(best.settings)[np.searchsorted(judge.ks, best.settings.k)]
    if (plain == truth)[truth > 0].mean() >= NEGLECTED:
        return best
    options = []
    for power in (0.25, 0.5, 0.75, 1):
        settings = replace(best.settings, class_weights=balancing(target, power))
        for k, predicted in zip(judge.ks.tolist(), predictions(settings), strict=True):
            options.append((macro_f1(predicted), replace(settings, k=k), predicted))
    score, settings, predicted = max(options, key=lambda option: option[0])
    # Guessing at random raises F1 too. The rows picked must be rare more often than by chance.
    picked, share = truth[predicted > 0] > 0, (truth > 0).mean()
    is_informed = picked.sum() > len(picked) * share + 3 * np.sqrt(len(picked) * share)
    return replace(best, settings=settings) if is_informed and score > macro_f1(plain) else best
