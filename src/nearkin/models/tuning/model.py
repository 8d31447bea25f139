"""A kNN model of a table with its settings fixed: the space, the rows in it, and their vote."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from nearkin.base.arrays import Array
from nearkin.base.results import Neighbours, as_ragged
from nearkin.base.threads import pieces
from nearkin.index import Index
from nearkin.models.tuning.effects import Design, fit_trends
from nearkin.models.tuning.target import Target
from nearkin.models.voting import Ballot, cast_votes
from nearkin.tables.column_encoders import ColumnEncoder
from nearkin.tables.coordinates import side_by_side
from nearkin.tables.frames import Table

CHUNK_CELLS = 2**20  # encoded at a time
TREND_ROWS, TREND_CELLS = 60_000, 2**22  # more would hardly move an additive model
SPREAD_NEIGHBOURS = 16  # whose targets show how uncertain a number is


@dataclass(frozen=True)
class Settings:
    k: int = 1
    vote: str = "uniform"  # or "distance" or "gaussian"
    bandwidth: float = 1.0  # of the Gaussian
    metric: str = "euclidean"
    class_weights: Array | None = None
    # Learned, by `ColumnEncoder.key`. Without them every aspect has a weight of 1.
    weights: dict[tuple[str, str], float] | None = None
    trend_weight: float = 0.0
    given_weights: dict[str, float] = field(default_factory=dict)  # by column

    def weight(self, aspect: ColumnEncoder) -> float:
        learned = 1.0 if self.weights is None else self.weights.get(aspect.key, 0.0)
        return self.given_weights.get(aspect.column, learned)

    def ballot(self, found: Neighbours, target: Target) -> Ballot:
        """The vote of all the rows in these lists."""
        rule = self._gaussian if self.vote == "gaussian" else self.vote
        ballot = cast_votes(as_ragged(found), rule, None, found[1].shape[1])
        if self.class_weights is None:
            return ballot
        weights = ballot.weights * self.class_weights[target.values[ballot.rows]]
        return replace(ballot, weights=weights)

    def _gaussian(self, distances: Array) -> Array:
        # Taken relative to the nearest row, so that a far query still has a vote.
        squares = np.square(distances / self.bandwidth)
        return np.asarray(np.exp(np.maximum(squares[:, :1] - squares, -100).astype(np.float32)))


@dataclass(frozen=True)
class Space:
    """Each aspect's coordinates times its weight, then the trend: the additive model's outputs."""

    aspects: list[ColumnEncoder]
    weights: list[float]
    trend: Array | None  # coefficients for the bases of the aspects in `trending`, side by side
    trending: list[int]
    trend_shares: Array  # what each of those aspects adds to the trend's variance

    @classmethod
    def fit(
        cls, read: Table, aspects: list[ColumnEncoder], target: Target, settings: Settings
    ) -> Self:
        weights = list(map(settings.weight, aspects))
        if not settings.trend_weight:
            return cls(aspects, weights, None, [], np.empty(0))
        trending = [
            at for at, each in enumerate(aspects) if each.column not in settings.given_weights
        ]
        some = slice(min(TREND_ROWS, max(1000, TREND_CELLS // len(trending))))
        design = Design([aspects[at] for at in trending], read.take(some))
        trends, shares = fit_trends(design, target.take(some), [np.arange(design.count)])
        scale = settings.trend_weight
        return cls(aspects, weights, trends[0] * np.float32(scale), trending, shares * scale**2)

    def coordinates(self, read: Table) -> NDArray[np.float32]:
        used = [pair for pair in zip(self.aspects, self.weights, strict=True) if pair[1]]
        edges = np.cumsum([0] + [aspect.width for aspect, _ in used])
        extra = 0 if self.trend is None else self.trend.shape[1]
        points = np.empty((len(read), edges[-1] + extra), np.float32)
        parts = pieces(len(read), max(1024, CHUNK_CELLS // len(self.aspects)))
        for part in parts:
            some = read.take(part) if parts[1:] else read
            for (aspect, weight), start in zip(used, edges, strict=False):
                own = points[part, start : start + aspect.width]
                np.multiply(aspect.rounded(some), np.float32(weight), out=own)
            if self.trend is not None:
                basis = side_by_side([self.aspects[at] for at in self.trending], some)
                points[part, edges[-1] :] = basis @ self.trend
        return points

    def column_weights(self) -> dict[str, float]:
        """Each column's weight, with its part in the trend."""
        squares: dict[str, list[float]] = {}
        for aspect, weight in zip(self.aspects, self.weights, strict=True):
            squares.setdefault(aspect.column, []).append(weight**2)
        means = {name: float(np.mean(own)) for name, own in squares.items()}
        for at, share in zip(self.trending, self.trend_shares.tolist(), strict=True):
            means[self.aspects[at].column] += share
        return {name: mean**0.5 for name, mean in means.items()}


@dataclass(frozen=True)
class Model:
    settings: Settings
    space: Space
    index: Index
    target: Target

    @classmethod
    def fit(
        cls,
        read: Table,
        target: Target,
        settings: Settings,
        aspects: list[ColumnEncoder],
        n_jobs: int | None,
    ) -> Self:
        space = Space.fit(read, aspects, target, settings)
        index = Index(space.coordinates(read), settings.metric, n_jobs=n_jobs)
        return cls(replace(settings, k=min(settings.k, len(read))), space, index, target)

    def search(self, read: Table, least: int = 1) -> Neighbours:
        """Each row's k nearest training rows, or more."""
        k = max(self.settings.k, min(least, len(self.index)))
        return self.index.search(self.space.coordinates(read), k)

    def ballot(self, found: Neighbours) -> Ballot:
        k = self.settings.k
        return self.settings.ballot((found[0][:, :k], found[1][:, :k]), self.target)

    def spreads(self, found: Neighbours) -> Array:
        """The mean deviation of the nearest rows' targets."""
        values = self.target.values[found[1][:, :SPREAD_NEIGHBOURS]]
        return np.asarray(abs(values - values.mean(axis=1, keepdims=True)).mean(axis=1))

    def state(self) -> dict[str, Any]:
        aspects = [aspect.state() for aspect in self.space.aspects]
        return {
            "settings": asdict(self.settings),
            "space": vars(self.space) | {"aspects": aspects},
            "index": self.index,
            "target": vars(self.target),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        aspects = list(map(ColumnEncoder.from_state, state["space"]["aspects"]))
        space = Space(**state["space"] | {"aspects": aspects})
        return cls(Settings(**state["settings"]), space, state["index"], Target(**state["target"]))
