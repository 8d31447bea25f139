"""The trend: an additive model of the target, with a smooth function for each amount and a number
for each category or word. A few columns may also get terms in `pairs`.

It predicts nothing for the user. Its outputs become axes of the space, along which the target
changes most, and the size of each encoder's part is a first guess at that encoder's weight.

It is ridge regression, or logistic regression for each output, by Newton steps of conjugate
gradients. Each encoder's penalty is learned from its own fit (MacKay's evidence update), so that
useless columns fade. All splits and outputs are solved together, as the columns of one array.
"""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.sparse
from scipy.special import expit

from nearkin.base.arrays import Array
from nearkin.models.model import Target
from nearkin.models.tuning.pairs import pair_sizes, trend_basis
from nearkin.models.tuning.products import Multiplier
from nearkin.models.tuning.target import trend_outputs
from nearkin.tables.column_encoders import Amount, ColumnEncoder, Cycle
from nearkin.tables.frames import Table

STEPS = 2, 3, 4, 6, 9, 12  # of conjugate gradients at most, in each round of Newton's method
SOLVED = 0.003  # the share of the squared residual that may be left
COUPLED, COUPLING_ROWS = 96, 2000  # items whose correlations the solver allows for; rows for those
WIGGLE = 3.0  # the size of a function's random walk, beside its straight line
LONGEST_STEP = 2.0  # in the outputs' own units; a full Newton step can overshoot for a rare class


class Trend(NamedTuple):
    coefficients: Array  # for the basis. The outputs have a total variance of 1
    shares: Array  # each encoder's in that variance


class Design:
    """The encoders' bases, centred, and turned so that each one's items are uncorrelated and
    equally likely in advance. What is left to precondition is how columns go with each other."""

    def __init__(
        self, encoders: list[ColumnEncoder], paired: list[ColumnEncoder], read: Table
    ) -> None:
        self.basis, self.count = trend_basis(encoders, paired, read), len(read)
        self.sizes = np.array([encoder.size for encoder in encoders] + pair_sizes(paired))
        keys = [encoder.key for encoder in encoders]
        paired_at = [keys.index(encoder.key) for encoder in paired]
        self.pairs = np.array(list(itertools.combinations(paired_at, 2)), int).reshape(-1, 2)
        self.starts, size = np.cumsum(self.sizes) - self.sizes, self.sizes.sum()
        items, values = self.basis.indices, self.basis.data
        self.means = (np.bincount(items, values, size) / self.count).astype(np.float32)
        squares = np.bincount(items, values * values, size) / self.count
        self.variances = np.maximum(squares - self.means**2, 0).astype(np.float32)
        knots = {
            at: each.knots for at, each in enumerate(encoders) if isinstance(each, Amount | Cycle)
        }
        is_smooth = np.isin(np.arange(len(self.sizes)), list(knots))
        plain = np.flatnonzero(np.repeat(~is_smooth, self.sizes))
        blocks = [(np.ones(len(plain)), plain, plain)]
        for own in np.unique(self.sizes[is_smooth]):
            members = np.flatnonzero(is_smooth & (self.sizes == own))
            places = self.starts[members, None] + np.arange(own)
            own_knots = np.array([knots[at] for at in members.tolist()])
            turns, self.variances[places] = _smooth_turns(own_knots, self.means[places])
            blocks.append((turns.ravel(), places.repeat(own), np.tile(places, own).ravel()))
        cells, rows, columns = map(np.concatenate, zip(*blocks, strict=True))
        self.turn = scipy.sparse.csr_array((cells, (rows, columns)), (size, size), np.float32)
        # Two columns that nearly agree, such as a length and a width, may matter by their small
        # difference. The solver would hardly find that without knowing their correlation.
        self.coupled = np.argsort(-self.variances, kind="stable")[:COUPLED]
        turn = self.turn[:, self.coupled]
        needed = np.flatnonzero(np.diff(turn.indptr))
        some = self.basis[:COUPLING_ROWS][:, needed] @ turn[needed].toarray()
        some -= some.mean(axis=0)
        some /= np.sqrt((some * some).sum(axis=0)) + 1e-9
        self.correlations = np.einsum("ij,ik->jk", some, some)
        np.fill_diagonal(self.correlations, 1)


class _Products:
    """Those of a design with arrays of so many columns."""

    def __init__(self, design: Design, columns: int, n_jobs: int | None) -> None:
        self._means, self._turn, self._turn_back = design.means, design.turn, design.turn.T
        self._basis = Multiplier(design.basis, columns, n_jobs)
        self._transposed = Multiplier(design.basis.T, columns, n_jobs)

    def times(self, values: Array) -> Array:
        turned = self._turn @ values
        return np.asarray(self._basis @ turned - np.einsum("i,ij->j", self._means, turned))

    def transposed_times(self, values: Array) -> Array:
        centred = self._transposed @ values - self._means[:, None] * _sums(values)
        return np.asarray(self._turn_back @ centred)


def _sums(values: Array) -> Array:
    return np.asarray(np.einsum("ij->j", values))  # `sum` is slow across few columns


def _smooth_turns(knots: Array, shares: Array) -> tuple[Array, Array]:
    """For some encoders of one size: functions of the knots that are uncorrelated over the rows,
    and the variance of each.

    In advance, a function is a straight line plus a random walk, and a gap's value is anything.
    """
    steps, size = np.sqrt((shares[:, 1:-1] + shares[:, :-2]) / 2 + 1e-3) * WIGGLE, shares.shape[1]
    prior = np.zeros((len(shares), size, size))
    prior[:, :-1, 0], prior[:, -1, -1] = knots, 1
    prior[:, :-1, 1:-1] = np.tri(size - 1, size - 2, -1) * steps[:, None]
    prior -= shares[:, None] @ prior
    variances, axes = np.linalg.eigh(prior.mT * shares[:, None] @ prior)
    return prior @ axes, np.maximum(variances, 0)


def fit_trends(
    design: Design, target: Target, trains: list[Array], n_jobs: int | None
) -> tuple[list[Array], Array]:
    """For each set of rows, coefficients for the basis, whose outputs have a total variance of 1.

    Then each encoder's share in them.
    """
    fit = _Fit(design, target, trains, n_jobs)
    for steps in STEPS:
        fit.step(steps)
        fit.learn_penalties()
    trends = [
        np.ascontiguousarray(trend / np.sqrt((design.basis @ trend).var(axis=0).sum() + 1e-12))
        for trend in np.hsplit(design.turn @ fit.values, len(trains))
    ]
    squares = np.square(np.mean(np.hsplit(fit.values, len(trains)), axis=0)).sum(axis=1)
    shares = np.add.reduceat(squares * design.variances, design.starts, dtype=np.float64)
    shares, of_pairs = np.split(shares, [len(shares) - len(design.pairs)])
    np.add.at(shares, design.pairs, of_pairs[:, None] / 2)
    return trends, shares / (shares.sum() or 1)


class _Fit:
    def __init__(
        self, design: Design, target: Target, trains: list[Array], n_jobs: int | None
    ) -> None:
        outputs = trend_outputs(target)
        self.design, self.is_logistic, self.each = design, target.classes > 0, outputs.shape[1]
        self.wanted = np.tile(outputs, len(trains))
        self.products = _Products(design, self.wanted.shape[1], n_jobs)
        self.used, self.fitted = np.zeros((2, *self.wanted.shape), np.float32)
        for train, own in zip(trains, np.hsplit(self.used, len(trains)), strict=True):
            own[train] = 1
        self.counts = _sums(self.used)
        levels = (_sums(self.wanted * self.used) + 0.5) / (self.counts + 1)
        self.fitted += np.log(levels / (1 - levels)) if self.is_logistic else levels
        self.values = np.zeros((design.sizes.sum(), len(levels)), np.float32)
        self.penalties = self.values + len(design.sizes) / (2 if self.is_logistic else 0.5)
        self.noise = np.full_like(levels, 0.3)

    def step(self, most: int) -> None:
        products, used = self.products, self.used
        if self.is_logistic:
            shares = expit(self.fitted)
            misses, weights = (self.wanted - shares) * used, (shares * (1 - shares) + 0.005) * used
        else:
            misses, weights = (self.wanted - self.fitted) * used / self.noise, used / self.noise
        totals = _sums(weights)
        self.evidence = self.design.variances[:, None] * totals

        def change(step: Array) -> Array:
            """In the outputs, once the intercept has followed."""
            raw = products.times(step)
            return np.asarray(raw - np.einsum("ij,ij->j", raw, weights) / totals)

        def curvature(step: Array) -> Array:
            return np.asarray(
                products.transposed_times(change(step) * weights) + self.penalties * step
            )

        shift = _sums(misses) / totals
        slope = products.transposed_times(misses - weights * shift) - self.penalties * self.values
        step = _solve(curvature, slope, self._preconditioner(), most)
        moves = change(step) + shift
        damping = np.minimum(1, LONGEST_STEP / np.sqrt(_sums(moves**2 * used) / self.counts + 1e-9))
        self.values += step * damping
        self.fitted += moves * damping

    def _preconditioner(self) -> Callable[[Array], Array]:
        """Roughly the inverse of the curvature: whole for the coupled items, else its diagonal.

        With D the diagonal, e each item's evidence / D and R the correlations, that block is
        √D (√e R √e + 1 - e) √D. The middle is inverted once, at the columns' mean e.
        """
        diagonal, coupled = self.evidence + self.penalties, self.design.coupled
        roots = np.sqrt(diagonal[coupled])
        evidence = np.sqrt((self.evidence[coupled] / diagonal[coupled]).mean(axis=1, dtype=float))
        middle = self.design.correlations * np.outer(evidence, evidence)
        np.fill_diagonal(middle, 1 + 1e-4)
        inverse = np.linalg.inv(middle).astype(np.float32)

        def precondition(values: Array) -> Array:
            scaled = values / diagonal
            scaled[coupled] = inverse @ (values[coupled] / roots) / roots
            return np.asarray(scaled)

        return precondition

    def learn_penalties(self) -> None:
        def by_aspect(values: Array) -> Array:
            """Totals for each encoder, averaged over the outputs of a split."""
            totals = np.add.reduceat(values, self.design.starts)
            return np.repeat(totals.reshape(len(totals), -1, self.each).mean(2), self.each, 1)

        freedom = by_aspect(self.evidence / (self.evidence + self.penalties))
        squares = by_aspect(self.values**2)
        usual = _sums(squares) / (_sums(freedom) + 1e-6) + 1e-7  # counts as one more degree
        self.penalties = np.repeat((freedom + 1) / (squares + usual), self.design.sizes, axis=0)
        left = _sums((self.wanted - self.fitted) ** 2 * self.used)
        self.noise = left / np.maximum(self.counts - _sums(freedom), self.counts / 4) + 1e-4


def _solve(
    times: Callable[[Array], Array],
    wanted: Array,
    precondition: Callable[[Array], Array],
    most: int,
) -> Array:
    """A few steps of preconditioned conjugate gradients, for all columns at once."""
    solution, direction, left = np.zeros_like(wanted), np.zeros_like(wanted), wanted
    before = np.ones(wanted.shape[1], np.float32)
    for step in range(most):
        scaled = precondition(left)
        size = np.einsum("ij,ij->j", left, scaled)
        if not step:
            enough = SOLVED * size.sum()
        elif size.sum() <= enough:
            break
        direction, before = scaled + size / (before + 1e-20) * direction, size
        image = times(direction)
        length = size / (np.einsum("ij,ij->j", direction, image) + 1e-20)
        solution, left = solution + length * direction, left - length * image
    return solution
