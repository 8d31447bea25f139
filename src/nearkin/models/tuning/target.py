"""The target as the tuning sees it: numbers, or class codes that owe nothing to class names."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from nearkin.models.voting import Ballot

MODELLED_CLASSES = 8  # outputs of the additive model; more classes share them


@dataclass(frozen=True)
class Target:
    values: NDArray[Any]
    classes: int = 0  # none for numbers. Class 0 is the commonest

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: Any) -> Self:
        return replace(self, values=self.values[rows])

    def counts(self) -> NDArray[np.intp]:
        return np.bincount(self.values, minlength=self.classes)

    def tallies(self, truth: NDArray[Any], predicted: NDArray[Any]) -> list[NDArray[np.intp]]:
        """For each class: the right predictions, the rows that have it, and its predictions."""
        parts = truth[truth == predicted], truth, predicted
        return [np.bincount(codes, minlength=self.classes) for codes in parts]

    def balancing(self, power: float) -> NDArray[np.float64]:
        """A weight for each class's votes. At a power of 1, all classes have the same total."""
        return np.asarray((len(self) / self.classes / np.maximum(self.counts(), 1)) ** power)

    @property
    def score_name(self) -> str:
        return "accuracy" if self.classes else "r2"

    def outcome(self, ballot: Ballot) -> NDArray[Any]:
        """Each query's prediction. A tied vote goes to the class with the nearest row."""
        if self.classes:
            return ballot.winners(self.values, self.classes, nearest_wins=True)
        return ballot.means(self.values)

    def outcomes(self, ballot: Ballot) -> NDArray[Any]:
        """The same for every k, as (k, queries)."""
        if self.classes:
            return ballot.winners_by_k(self.values, self.classes, nearest_wins=True)
        return ballot.means_by_k(self.values)

    def shares(self, ballot: Ballot) -> NDArray[np.float64]:
        return ballot.shares(self.values, self.classes)

    def outputs(self) -> NDArray[np.float32]:
        """What the additive model predicts: a column for a number, or 0 and 1 for each class."""
        if not self.classes:
            values = self.values
            if values.min() > 0 and _skew(np.log(values)) < _skew(values):
                values = np.log(values)  # such a target's causes tend to multiply
            return standardised(values)[:, None].astype(np.float32)
        bits = np.arange(1 if self.classes == 2 else min(self.classes, MODELLED_CLASSES))
        if self.classes <= MODELLED_CLASSES:
            return np.asarray(self.values[:, None] == bits, np.float32)
        patterns = (self.values * 157 + 45) % 256  # each output splits the classes in half
        return np.asarray(patterns[:, None] >> bits & 1, np.float32)


def standardised(values: NDArray[Any]) -> NDArray[np.float64]:
    """With a mean of 0 and a deviation of 1, less the last bits, which depend on the unit."""
    centred = values - values.mean()
    centred /= abs(centred).max() or 1
    return np.asarray(np.rint(centred / (centred.std() or 1) * 2.0**20) * 2.0**-20)


def _skew(values: NDArray[Any]) -> float:
    return abs(float((standardised(values) ** 3).mean()))
