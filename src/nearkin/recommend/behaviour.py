"""Neighbours by shared users: the cosine between the sets of users who like two items."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.engines.sparse.products import Product, Sparse, largest

# A user's likes make a number of pairs that grows with their square, and say less the more they
# are. Longer lists are cut into runs, and only items of one run are paired.
LONGEST_RUN = 2000
DECIMALS = 14  # beyond these, a cosine holds only rounding error


class Behaviour:
    def __init__(self, likes: Sparse, damping: float, shrinkage: float) -> None:
        lengths = likes.lengths()
        runs = -(-lengths // LONGEST_RUN)
        users = np.repeat(np.arange(len(likes)), runs)
        places = np.arange(len(users)) - (np.cumsum(runs) - runs)[users]
        starts = likes.starts[users] + lengths[users] * places // runs[users]
        baskets = Sparse.of(np.append(starts, likes.starts[-1]), likes.columns, likes.width)
        fans, weights = baskets.transposed(), lengths[users].astype(float) ** -damping
        self._product = Product(fans, baskets, weights)
        self._norms = np.sqrt(fans.to_scipy() @ weights) + (fans.lengths() == 0)
        counts = np.maximum(fans.lengths(), 1)
        self._support = counts / (counts + shrinkage)

    def links(self, items: NDArray[Any], k: int, n_jobs: int | None, is_discounted: bool) -> Sparse:
        """For each item, its cosines with the k others that are best by cosine × support.

        Two rare items that one user likes have a cosine of 1, which would crowd out the rest.
        If `is_discounted`, the values are those products.
        """
        own, factors = Sparse.identity(len(self._norms)), self._support / self._norms
        found = largest(self._product, items, k, own, n_jobs, factors)
        support = 1.0 if is_discounted else self._support[found.columns]
        scales = support * np.repeat(self._norms[items], found.lengths())
        return found.with_values(np.round(found.values / scales, DECIMALS))
