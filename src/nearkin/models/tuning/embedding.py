"""The map from a table's rows to the points between which an Auto estimator measures distances."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from nearkin.base.arrays import Array
from nearkin.base.threads import pieces
from nearkin.models.model import Target
from nearkin.models.tuning.pairs import trend_basis
from nearkin.models.tuning.settings import Settings
from nearkin.models.tuning.trend import Design, Trend, fit_trends
from nearkin.tables.column_encoders import ColumnEncoder
from nearkin.tables.coordinates import coordinates
from nearkin.tables.frames import Table

CHUNK_CELLS = 2**20  # encoded at a time
TREND_ROWS, TREND_CELLS = 60_000, 2**22  # more would hardly move an additive model
SAVED_FIELDS = "weights", "trend", "trending", "trend_shares"  # keys in saved files, so fixed


@dataclass(frozen=True)
class Embedding:
    """Each encoder's coordinates times its weight, then the trend: the additive model's outputs."""

    encoders: list[ColumnEncoder]
    weights: list[float]
    trend: Array | None  # coefficients for the bases of the encoders in `trending`, side by side
    trending: list[int]
    trend_shares: Array  # what each of those encoders adds to the trend's variance
    paired: list[int]  # the encoders of which each two have a term in the trend

    @classmethod
    def fit(
        cls,
        read: Table,
        encoders: list[ColumnEncoder],
        target: Target,
        settings: Settings,
        trend: Trend | None,
        n_jobs: int | None,
    ) -> Self:
        """`trend` is one that has been fitted with these encoders and settings already."""
        encoders = [each for each in encoders if each.key not in settings.unused]
        weights = list(map(settings.weight, encoders))
        if not settings.trend_weight:
            return cls(encoders, weights, None, [], np.empty(0), [])
        trending = [
            at for at, each in enumerate(encoders) if each.column not in settings.given_weights
        ]
        paired = [at for at in trending if encoders[at].key in settings.paired]
        if trend is None:
            some = slice(min(TREND_ROWS, max(1000, TREND_CELLS // len(trending))))
            design = Design(
                [encoders[at] for at in trending], [encoders[at] for at in paired], read.take(some)
            )
            trends, shares = fit_trends(
                design, target.take(some), [np.arange(design.count)], n_jobs
            )
            trend = Trend(trends[0], shares)
        scale = settings.trend_weight
        coefficients = trend.coefficients * np.float32(scale)
        return cls(encoders, weights, coefficients, trending, trend.shares * scale**2, paired)

    def coordinates(self, read: Table) -> NDArray[np.float32]:
        extra = 0 if self.trend is None else self.trend.shape[1]
        points = coordinates(self.encoders, self.weights, read, spare=extra)
        if self.trend is not None:
            trending = [self.encoders[at] for at in self.trending]
            paired = [self.encoders[at] for at in self.paired]
            parts = pieces(len(read), max(1024, CHUNK_CELLS // (len(trending) + len(paired) ** 2)))
            for part in parts:
                basis = trend_basis(trending, paired, read.take(part) if parts[1:] else read)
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
        return own | {
            "paired": self.paired,
            "aspects": [encoder.state() for encoder in self.encoders],
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        encoders = list(map(ColumnEncoder.from_state, state["aspects"]))
        return cls(
            encoders, **{key: state[key] for key in SAVED_FIELDS}, paired=state.get("paired", [])
        )
