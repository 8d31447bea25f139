"""The rows of one tuning, ready to be searched with any weights; and learning those weights."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from nearkin.base.arrays import Array
from nearkin.base.results import Neighbours, joined
from nearkin.base.threads import pieces, run, thread_count
from nearkin.index import Index
from nearkin.models.model import Target
from nearkin.models.tuning import weights
from nearkin.models.tuning.pairs import can_pair
from nearkin.models.tuning.settings import Key, Settings
from nearkin.models.tuning.splits import Split
from nearkin.models.tuning.target import trend_outputs
from nearkin.models.tuning.trend import Design, Trend, fit_trends
from nearkin.tables.column_encoders import ColumnEncoder
from nearkin.tables.coordinates import coordinates
from nearkin.tables.frames import Table

CANDIDATES = 32  # neighbours in the loss that weights are learned on
MOST_ROUNDS, WORTH_A_ROUND = 5, 0.03  # of searching and learning; the gain that earns another
PAIRED, PAIRED_ROWS = 5, 2000  # the encoders that make pairs; the rows that those need
WORTH_PAIRS = 0.05  # the share of what the trend leaves unexplained that pairs must explain
MOST_GAPS = 2**25  # groups × pairs in that loss
CACHED_CELLS, SECONDS_PER_CELL = 2**16, 1e-9
NEGLIGIBLE = 0.02  # of the largest squared weight; dropping such columns narrows the search
# First guesses at squared weights: shared by part in the trend, shared equally, for the trend.
BY_PART, EQUALLY, FOR_TREND = 1.4, 0.6, 3.0


class Trial:
    """The rows' unweighted coordinates, with a trend for each split that has not seen its test."""

    def __init__(
        self,
        read: Table,
        encoders: list[ColumnEncoder],
        target: Target,
        splits: list[Split],
        n_jobs: int | None,
        may_pair: bool = False,
    ) -> None:
        self.encoders, self.target, self.splits, self._n_jobs = encoders, target, splits, n_jobs
        self.asked = np.concatenate([test for _, test in splits])
        self.truth = target.values[self.asked]
        self.most = min(len(train) for train, _ in splits)
        self._read, self._plain = read, coordinates(encoders, [1] * len(encoders), read)
        self._trends = [self._plain[:, :0]] * len(splits)
        self.trend: Trend | None = None  # the first split's, once weights have been learned
        self._may_pair = may_pair and len(target) >= PAIRED_ROWS

    def search(self, settings: Settings, k: int) -> Neighbours:
        """The neighbours of every held-out row."""
        scales = [*map(settings.weight, self.encoders), settings.trend_weight]
        scale, lists = np.repeat(scales, self._widths()).astype(np.float32), []
        for (train, test), trend in zip(self.splits, self._trends, strict=True):
            points = np.hstack([self._plain, trend]).compress(scale > 0, 1) * scale[scale > 0]
            index = Index(points[train], settings.metric, n_jobs=self._n_jobs)
            distances, places = index.search(points[test], min(k, self.most))
            lists.append((distances, train[places]))
        return joined(lists)

    def learn_weights(self, start: Settings) -> Settings | None:
        """The settings with weights for the encoders and the trend, if any are left to learn."""
        is_free = np.array([encoder.column not in start.given_weights for encoder in self.encoders])
        free = [encoder for encoder, own in zip(self.encoders, is_free, strict=True) if own]
        if not free:
            return None
        paired, shares, merit = self._fit_trends(free)

        def scaled(squares: Array) -> Settings:
            """To a mean square of 1 for each column, like the weights that a user gives."""
            sizes = np.sqrt(squares / squares.sum() * len({encoder.column for encoder in free}))
            by_key = {
                encoder.key: size for encoder, size in zip(free, sizes.tolist(), strict=False)
            }
            return replace(start, weights=by_key, trend_weight=float(sizes[-1]), paired=paired)

        sizes = np.sqrt(shares) + 1e-9
        guess = BY_PART * sizes / sizes.sum() + EQUALLY / len(free)
        guess = squares = np.append(guess, FOR_TREND * merit)
        asked = self.asked[: max(100, MOST_GAPS // (CANDIDATES * len(guess)))]
        for _ in range(MOST_ROUNDS):
            own = replace(scaled(squares), metric="euclidean")
            near = self.search(own, CANDIDATES)[1][: len(asked)]
            gaps = self._gaps(near)[np.append(is_free, True)]
            squares, gain = weights.improve(gaps, self.target, (asked, near), squares, guess)
            if gain < WORTH_A_ROUND:
                break
        return scaled(np.where(squares < NEGLIGIBLE * squares[:-1].max(), 0, squares))

    def _fit_trends(self, free: list[ColumnEncoder]) -> tuple[list[Key], Array, float]:
        """Fit a trend for each split, with terms for pairs if held-out rows bear those out.

        Gives the encoders that are paired, each encoder's share in the trend, and its merit.
        """
        self._trends, self.trend = self._trends_with(free, [])
        shares = self.trend.shares
        merit = self._merit(self._trends)
        ranked = [at for at in np.argsort(-shares, kind="stable").tolist() if can_pair(free[at])]
        paired = [free[at] for at in sorted(ranked[:PAIRED])]
        if len(paired) > 1 and self._may_pair:
            trends, trend = self._trends_with(free, paired)
            paired_merit = self._merit(trends)
            if 1 - paired_merit**2 < (1 - WORTH_PAIRS) * (1 - merit**2):
                self._trends, self.trend = trends, trend
                return [each.key for each in paired], trend.shares, paired_merit
        return [], shares, merit

    def _trends_with(
        self, free: list[ColumnEncoder], paired: list[ColumnEncoder]
    ) -> tuple[list[Array], Trend]:
        """The outputs of each split's trend for all rows; and the first split's trend."""
        design = Design(free, paired, self._read)
        trains = [train for train, _ in self.splits]
        trends, shares = fit_trends(design, self.target, trains, self._n_jobs)
        return [design.basis @ trend for trend in trends], Trend(trends[0], shares)

    def _merit(self, trends: list[Array]) -> float:
        """How well the trend follows the target on held-out rows, from near 0 to 1."""
        trend = np.vstack([own[test] for own, (_, test) in zip(trends, self.splits, strict=True)])
        outputs = trend_outputs(self.target)[self.asked]
        trend, outputs = trend - trend.mean(axis=0), outputs - outputs.mean(axis=0)
        sizes = np.sqrt((trend * trend).sum() * (outputs * outputs).sum()) + 1e-9
        return max(0.01, float((trend * outputs).sum() / sizes))

    def _widths(self) -> list[int]:
        return [encoder.width for encoder in self.encoders] + [self._trends[0].shape[1]]

    def _gaps(self, near: Array) -> NDArray[np.float32]:
        """Squared differences between held-out rows and their neighbours, by encoder."""
        widths, starts = self._widths(), np.cumsum([0, *(len(test) for _, test in self.splits)])
        gaps = np.zeros((len(widths), *near.T.shape), np.float32)
        owners = np.repeat(np.arange(len(gaps)), widths)

        def measure(split: int) -> None:
            test, part = self.splits[split][1], slice(*starts[split : split + 2])
            others = near[part].T.copy()
            axes = np.hstack([self._plain, self._trends[split]]).T.copy()
            for some in pieces(len(axes), CACHED_CELLS // max(1, others.size)):
                differences = axes[some].take(others, axis=1)
                differences -= axes[some].take(test[None, : others.shape[1]], axis=1)
                differences *= differences
                own = owners[some].tolist()
                if own == list(range(own[0], own[-1] + 1)):  # each axis has an encoder to itself
                    gaps[own[0] : own[-1] + 1, :, part] += differences
                    continue
                for owner, squares in zip(own, differences, strict=True):
                    gaps[owner, :, part] += squares

        threads = thread_count(self._n_jobs, len(owners) * near.size * SECONDS_PER_CELL)
        run(measure, range(len(self.splits)), min(threads, len(self.splits)))
        return gaps
