"""Learn a weight for each group of coordinates, by neighbourhood components analysis.

Each held-out row is predicted by a softmax over its nearest training rows, which is smooth in the
weights. A prior keeps them near their first guess unless the rows say otherwise.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

from nearkin.base.arrays import Array
from nearkin.models.model import Target
from nearkin.models.tuning.target import standardised

PULL = 0.7  # of the prior on each log weight, in rows' worth of evidence
STRIDE = 2.5  # how far a log weight may move before the neighbours are searched again
EVALUATIONS = 12
GAIN = 30  # makes the optimiser's first step, which is the gradient itself, a useful size
SHARE_FLOOR = 0.05  # added to the true class's share, so that a hopeless row does not rule the loss

# From the neighbours' shares of the vote to a loss, and its slope along each squared distance.
Loss = Callable[[Array], tuple[float, Array]]


def improve(
    gaps: NDArray[np.float32], target: Target, pairs: tuple[Array, Array], now: Array, guess: Array
) -> tuple[Array, float]:
    """Better squared weights, and how much they lower the loss.

    `pairs` are the held-out rows and their neighbours; `gaps` is (groups, neighbours, rows).
    """
    asked, near = pairs[0], pairs[1].T.copy()
    loss = (_log_loss if target.classes else _robust_error)(target, asked, near)
    flat, pull, values = gaps.reshape(len(gaps), -1), PULL / len(asked), []

    def objective(logs: Array) -> tuple[float, Array]:
        # The last parameter moves all weights together, which is the softmax's temperature.
        weights = np.exp(logs[:-1] + logs[-1]).astype(np.float32)
        totals = np.einsum("g,gp->p", weights, flat).reshape(near.shape)
        shares = np.exp(np.maximum(totals.min(axis=0) - totals, -30))
        value, slopes = loss(shares / shares.sum(axis=0))
        slope = np.einsum("gp,p->g", flat, slopes.ravel()) * weights.astype(np.float64)
        drift = logs[:-1] - np.log(guess)
        drift -= drift.mean()
        values.append(value + pull * (drift * drift).sum() / 2)
        return values[-1] * GAIN, np.append(slope + pull * drift, slope.sum()) * GAIN

    start = np.append(np.log(now), 0)
    bounds = np.column_stack([start - STRIDE, start + STRIDE])
    options = {"maxfun": EVALUATIONS, "maxiter": EVALUATIONS, "ftol": 1e-5}
    best = minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    return np.exp(best.x[:-1] + best.x[-1]), float(values[0] - best.fun / GAIN)


def _log_loss(target: Target, asked: Array, near: Array) -> Loss:
    agrees = (target.values[near] == target.values[asked]).astype(np.float32)

    def loss(shares: Array) -> tuple[float, Array]:
        own = (shares * agrees).sum(axis=0)
        slopes = shares * (agrees - own) / ((own + SHARE_FLOOR) * len(asked))
        return float(-np.log(own + SHARE_FLOOR).mean()), slopes

    return loss


def _robust_error(target: Target, asked: Array, near: Array) -> Loss:
    """The logarithm of a pseudo-Huber loss, so that a few wild targets do not set the weights."""
    values = standardised(target.values).astype(np.float32)
    offsets = values[near] - values[asked]
    scale = np.square(offsets[:8].mean(axis=0)).mean() + 1e-9

    def loss(shares: Array) -> tuple[float, Array]:
        errors = (shares * offsets).sum(axis=0)
        sizes = np.sqrt(1 + errors * errors / scale)
        total = (sizes - 1).sum() + 1e-4 * len(asked)
        return float(np.log(total)) / 2, shares * (errors - offsets) * (
            errors / sizes / (2 * scale * total)
        )

    return loss
