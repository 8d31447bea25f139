"""Forms of the target that the tuning works with. In the tuning, class 0 is the commonest."""

import numpy as np
from numpy.typing import NDArray

from nearkin.base.arrays import Array, Floats
from nearkin.models.model import Target

MODELLED_CLASSES = 8  # outputs of the additive model; more classes share them


def score_name(target: Target) -> str:
    return "accuracy" if target.classes else "r2"


def tallies(truth: Array, predicted: Array, classes: int) -> list[NDArray[np.intp]]:
    """For each class: the right predictions, the rows that have it, and its predictions."""
    parts = truth[truth == predicted], truth, predicted
    return [np.bincount(codes, minlength=classes) for codes in parts]


def balancing(target: Target, power: float) -> Floats:
    """A weight for each class's votes. At a power of 1, all classes have the same total."""
    return np.asarray((len(target) / target.classes / np.maximum(target.counts(), 1)) ** power)


def trend_outputs(target: Target) -> NDArray[np.float32]:
    """What the additive model predicts: a column for a number, or 0 and 1 for each class."""
    values, classes = target.values, target.classes
    if not classes:
        if values.min() > 0 and _skew(np.log(values)) < _skew(values):
            values = np.log(values)  # such a target's causes tend to multiply
        return standardised(values)[:, None].astype(np.float32)
    bits = np.arange(1 if classes == 2 else min(classes, MODELLED_CLASSES))
    if classes <= MODELLED_CLASSES:
        return np.asarray(values[:, None] == bits, np.float32)
    patterns = (values * 157 + 45) % 256  # each output splits the classes in half
    return np.asarray(patterns[:, None] >> bits & 1, np.float32)


def standardised(values: Array) -> Floats:
    """With a mean of 0 and a deviation of 1, less the last bits, which depend on the unit."""
    centred = values - values.mean()
    centred /= abs(centred).max() or 1
    return np.asarray(np.rint(centred / (centred.std() or 1) * 2.0**20) * 2.0**-20)


def _skew(values: Array) -> float:
    return abs(float((standardised(values) ** 3).mean()))
