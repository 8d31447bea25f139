"""All that the tuning chooses. The names of the fields are keys in saved files."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from nearkin.base.arrays import Array, Floats
from nearkin.index import Index
from nearkin.models.calibration import Calibration
from nearkin.models.model import NeighbourModel, Target, Vote
from nearkin.tables.column_encoders import ColumnEncoder

VOTES = ("uniform", "distance", "gaussian", "exponential")
SCALE_RANK = 16  # the neighbour whose distance is the unit of the exponential vote

Key = tuple[str, str]  # see `ColumnEncoder.key`


@dataclass(frozen=True)
class Settings:
    k: int = 1
    vote: str = "uniform"  # one of `VOTES`
    bandwidth: float = 1.0  # of the last two
    metric: str = "euclidean"
    weights: dict[Key, float] | None = None  # learned. Without them every encoder has a weight of 1
    trend_weight: float = 0.0
    paired: list[Key] = field(default_factory=list)  # each two of these have a term in the trend
    given_weights: dict[str, float] = field(default_factory=dict)  # by column
    unused: list[Key] = field(default_factory=list)  # encoders that would mislead about later rows

    calibration: Calibration | None = (
        None  # without one, a probability is a plain share of the vote
    )
    decides_by_probability: bool = False  # otherwise the class with the most votes wins
    class_weights: Floats | None = None  # multiply what decides
    weighs_shares: bool = True  # whether they also multiply plain shares
    # A model from a file of format 1 must answer as it did. It does not share the last place among
    # tied rows, give a blank row the prior, or keep an interval from going below 0.
    is_format_1: bool = False

    def weight(self, encoder: ColumnEncoder) -> float:
        learned = 1.0 if self.weights is None else self.weights.get(encoder.key, 0.0)
        return self.given_weights.get(encoder.column, learned)

    def model(self, target: Target, index: Index | None = None) -> NeighbourModel:
        """The model that votes as these settings say."""
        if self.class_weights is not None:
            target = replace(target, weights=self.class_weights[target.values])
        kernels = {"gaussian": self._gaussian, "exponential": self._exponential}
        vote = Vote(self.k, kernels.get(self.vote, self.vote), nearest_wins=True)
        return NeighbourModel(index, [target], vote)

    def unweighted(self) -> Self:
        """The same, with all classes' votes counting alike."""
        return replace(self, class_weights=None)

    # Both kernels are taken relative to the nearest row, so that a far query still has a vote.
    def _gaussian(self, distances: Array) -> Array:
        squares = np.square(distances / self.bandwidth)
        return np.asarray(np.exp(np.maximum(squares[:, :1] - squares, -100).astype(np.float32)))

    def _exponential(self, distances: Array) -> Array:
        """It reaches further where rows are sparse."""
        unit = distances[:, :SCALE_RANK][:, -1:] * self.bandwidth + 1e-30
        gaps = (distances[:, :1] - distances) / unit
        return np.asarray(np.exp(np.maximum(gaps, -60).astype(np.float32)))

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        calibration = state.get("calibration") and Calibration(**state["calibration"])
        fields: dict[str, Any] = {"is_format_1": True, **state, "calibration": calibration}
        return cls(**fields)
