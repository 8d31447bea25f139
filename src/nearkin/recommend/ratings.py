"""Predict a rating: the mean, the user's bias and the item's, and what similar items add.

What is left of a rating after the first three is its *residual*. Two items are as similar as the
cosine of their residuals, which is computed when a prediction needs it.
"""

import numpy as np

from nearkin.base.arrays import Array, Floats
from nearkin.engines.sparse.csr import CsrMatrix
from nearkin.engines.sparse.products import Product, weighted_sums

# Each bias, and each item's norm, is computed as if there were so many more ordinary ratings.
USER_PRIOR, ITEM_PRIOR, NORM_PRIOR = 10, 5, 20
ROUNDS = 10
ZERO_WEIGHT = 0.05  # the weight of a residual of zero, beside the squared similarities


class Ratings:
    def __init__(self, owned: CsrMatrix, lookalikes: CsrMatrix) -> None:
        """`lookalikes` has similarities by description, for items that nobody has rated."""
        users, items, given = owned.entry_rows(), owned.columns, owned.values
        self._range, self._mean = (given.min(), given.max()), given.mean()
        counts, user_bias = np.bincount(items, minlength=owned.width), np.zeros(len(owned))
        centred = given - self._mean
        for _ in range(ROUNDS):
            sums = np.bincount(items, centred - user_bias[users], owned.width)
            item_bias = sums / (counts + ITEM_PRIOR)
            sums = np.bincount(users, centred - item_bias[items], len(owned))
            user_bias = sums / (owned.lengths() + USER_PRIOR)
        residuals = centred - user_bias[users] - item_bias[items]
        self._unit = np.sqrt(np.mean(residuals**2)) or 1.0
        residuals /= self._unit
        # The row after the last stands for any user who is unknown.
        starts = np.append(owned.starts, owned.starts[-1])
        self._residuals = CsrMatrix.of(starts, items, owned.width, residuals)
        self._user_bias, self._is_rated = np.append(user_bias, 0), counts > 0
        squares = np.bincount(items, residuals**2, owned.width)
        self._scales: Floats = 1 / np.sqrt(squares + NORM_PRIOR)
        self._by_ratings = Product(self._residuals.transposed(), self._residuals)
        self._by_description = Product(CsrMatrix.identity(owned.width), lookalikes)
        weights = lookalikes.with_values(lookalikes.values**2).to_scipy()
        self._item_bias = item_bias + weights @ item_bias / (weights @ self._is_rated + ZERO_WEIGHT)

    def predict(self, users: Array, items: Array, n_jobs: int | None) -> Floats:
        """One rating for each pair. An unknown user has the number after the last."""
        residuals = np.zeros(len(items))
        for product, scales, chosen in (
            (self._by_ratings, self._scales, self._is_rated[items]),
            (self._by_description, np.ones(len(self._scales)), ~self._is_rated[items]),
        ):
            rows = items[chosen]
            sums = weighted_sums(product, rows, scales, self._residuals, users[chosen], n_jobs)
            residuals[chosen] = sums[:, 0] / (sums[:, 1] + ZERO_WEIGHT / scales[rows] ** 2)
        expected = self._mean + self._user_bias[users] + self._item_bias[items]
        return np.asarray(np.clip(expected + residuals * self._unit, *self._range))
