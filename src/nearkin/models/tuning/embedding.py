"""A kNN model of a table with its settings fixed: the space, the rows in it, and their vote."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from nearkin.base.arrays import Array
from nearkin.base.results import Neighbours
from nearkin.base.threads import pieces
from nearkin.index import Index
from nearkin.models.model import NeighbourModel, Target, Vote
from nearkin.models.tuning.trend import Design, fit_trends
from nearkin.tables.column_encoders import ColumnEncoder
from nearkin.tables.coordinates import coordinates, side_by_side
from nearkin.tables.frames import Table

CHUNK_CELLS = 2**20  # encoded at a time
TREND_ROWS, TREND_CELLS = 60_000, 2**22  # more would hardly move an additive model
SAVED_FIELDS = "weights", "trend", "trending", "trend_shares"  # keys in saved files, so fixed
SPREAD_NEIGHBOURS = 16  # whose targets show how uncertain a number is


@dataclass(frozen=True)
class Settings:
    k: int = 1
    vote: str = "uniform"  # or "distance" or "gaussian"
    bandwidth: float = 1.0  # of the Gaussian
    metric: str = "euclidean"
    class_weights: Array | None = None
    # Learned, by `ColumnEncoder.key`. Without them every encoder has a weight of 1.
    weights: dict[tuple[str, str], float] | None = None
    trend_weight: float = 0.0
    given_weights: dict[str, float] = field(default_factory=dict)  # by column

    def weight(self, encoder: ColumnEncoder) -> float:
        learned = 1.0 if self.weights is None else self.weights.get(encoder.key, 0.0)
        return self.given_weights.get(encoder.column, learned)

    def model(self, target: Target, index: Index | None = None) -> NeighbourModel:
        """The model that votes as these settings say."""
        if self.class_weights is not None:
            target = replace(target, weights=self.class_weights[target.values])
        rule = self._gaussian if self.vote == "gaussian" else self.vote
        return NeighbourModel(index, [target], Vote(self.k, rule, nearest_wins=True))

    def _gaussian(self, distances: Array) -> Array:
        # Taken relative to the nearest row, so that a far query still has a vote.
        squares = np.square(distances / self.bandwidth)
        return np.asarray(np.exp(np.maximum(squares[:, :1] - squares, -100).astype(np.float32)))


@dataclass(frozen=True)
class Embedding:
    """Each encoder's coordinates times its weight, then the trend: the additive model's outputs."""

    encoders: list[ColumnEncoder]
    weights: list[float]
    trend: Array | None  # coefficients for the bases of the encoders in `trending`, side by side
    trending: list[int]
    trend_shares: Array  # what each of those encoders adds to the trend's variance

    @classmethod
    def fit(
        cls, read: Table, encoders: list[ColumnEncoder], target: Target, settings: Settings
    ) -> Self:
        weights = list(map(settings.weight, encoders))
        if not settings.trend_weight:
            return cls(encoders, weights, None, [], np.empty(0))
        trending = [
            at for at, each in enumerate(encoders) if each.column not in settings.given_weights
        ]
        some = slice(min(TREND_ROWS, max(1000, TREND_CELLS // len(trending))))
        design = Design([encoders[at] for at in trending], read.take(some))
        trends, shares = fit_trends(design, target.take(some), [np.arange(design.count)])
        scale = settings.trend_weight
        return cls(encoders, weights, trends[0] * np.float32(scale), trending, shares * scale**2)

    def coordinates(self, read: Table) -> NDArray[np.float32]:
        extra = 0 if self.trend is None else self.trend.shape[1]
        points = coordinates(self.encoders, self.weights, read, spare=extra)
        if self.trend is not None:
            trending = [self.encoders[at] for at in self.trending]
            parts = pieces(len(read), max(1024, CHUNK_CELLS // len(trending)))
            for part in parts:
                basis = side_by_side(trending, read.take(part) if parts[1:] else read)
                points[part, -extra:] = basis @ self.trend
        return points

    def column_weights(self) -> dict[str, float]:
        """Each column's weight, with its part in the trend."""
        squares: dict[str, list[float]] = {}
        for encoder, weight in zip(self.encoders, self.weights, strict=True):
            squares.setdefault(encoder.column, []).append(weight**2)
        means = {name: float(np.mean(own)) for name, own in squares.items()}
        for at, share in zip(self.trending, self.trend_shares.tolist(), strict=True):
            means[self.encoders[at].column] += share
        return {name: mean**0.5 for name, mean in means.items()}

    def state(self) -> dict[str, Any]:
        own = {key: getattr(self, key) for key in SAVED_FIELDS}
        return own | {"aspects": [encoder.state() for encoder in self.encoders]}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        encoders = list(map(ColumnEncoder.from_state, state["aspects"]))
        return cls(encoders, *(state[key] for key in SAVED_FIELDS))


@dataclass(frozen=True)
class TableModel:
    """The embedding of a table, and the model of the rows in it."""

    settings: Settings
    space: Embedding
    model: NeighbourModel

    @classmethod
    def fit(
        cls,
        read: Table,
        target: Target,
        settings: Settings,
        encoders: list[ColumnEncoder],
        n_jobs: int | None,
    ) -> Self:
        space = Embedding.fit(read, encoders, target, settings)
        index = Index(space.coordinates(read), settings.metric, n_jobs=n_jobs)
        settings = replace(settings, k=min(settings.k, len(read)))
        return cls(settings, space, settings.model(target, index))

    @property
    def target(self) -> Target:
        return self.model.targets[0]

    def search(self, read: Table, least: int = 1) -> Neighbours:
        """Each row's k nearest training rows, or more."""
        k = max(self.settings.k, min(least, len(self.target)))
        return self.model.search(self.space.coordinates(read), k)

    def spreads(self, found: Neighbours) -> Array:
        """The mean deviation of the nearest rows' targets."""
        values = self.target.values[found[1][:, :SPREAD_NEIGHBOURS]]
        return np.asarray(abs(values - values.mean(axis=1, keepdims=True)).mean(axis=1))

    def state(self) -> dict[str, Any]:
        return {
            "settings": asdict(self.settings),
            "space": self.space.state(),
            "index": self.model.index,
            "target": {"values": self.target.values, "classes": self.target.classes},
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        settings, target = Settings(**state["settings"]), Target(**state["target"])
        space = Embedding.from_state(state["space"])
        return cls(settings, space, settings.model(target, state["index"]))
