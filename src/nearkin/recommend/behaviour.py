"""Links by shared users: the cosine between two items' sets of fans, or a learned weight."""

from dataclasses import replace

import numpy as np

from nearkin.base.arrays import Array, Numbers
from nearkin.engines.sparse.csr import CsrMatrix
from nearkin.engines.sparse.products import Product, largest
from nearkin.engines.sparse.ridge import inverse_columns

# A user's likes make a number of pairs that grows with their square, and say less the more they
# are. Longer lists are cut into runs, and only items of one run are paired.
LONGEST_RUN = 2000
DECIMALS = 14  # beyond these, a cosine holds only rounding error

# An item with m fans is regressed on up to breadth × √m neighbours, among which there are
# breadth² × m / 2 pairs. So memory is linear in the likes. The breadth is the greatest within this
# range that keeps to so many pairs in all.
LEAST_BREADTH, MOST_BREADTH, PAIRS = 3, 10, 25_000_000
TRACE = 1e-3  # the share of a cosine that is left as a link where the regression wants none


class Behaviour:
    def __init__(
        self, likes: CsrMatrix, damping: float, shrinkage: float, n_jobs: int | None
    ) -> None:
        lengths = likes.lengths()
        runs = -(-lengths // LONGEST_RUN)
        users = np.repeat(np.arange(len(likes)), runs)
        places = np.arange(len(users)) - (np.cumsum(runs) - runs)[users]
        starts = likes.starts[users] + lengths[users] * places // runs[users]
        baskets = CsrMatrix.of(np.append(starts, likes.starts[-1]), likes.columns, likes.width)
        fans, weights = baskets.transposed(), lengths[users].astype(float) ** -damping
        self._gram, self._n_jobs = Product(fans, baskets, weights), n_jobs
        self._norms = np.sqrt(fans.to_scipy() @ weights) + (fans.lengths() == 0)
        self._counts = np.maximum(fans.lengths(), 1)
        self._support = self._counts / (self._counts + shrinkage)

    def cosines(self, items: Array, k: int | Numbers) -> CsrMatrix:
        """For each item, its cosines with the k others that are best by cosine × support, in order.

        Two rare items that one user likes have a cosine of 1, which would crowd out the rest.
        """
        found = self._nearest(items, k)
        scales = self._support[found.columns] * np.repeat(self._norms[items], found.lengths())
        return found.with_values(np.round(found.values / scales, DECIMALS))

    def discounted_cosines(self, item: int) -> CsrMatrix:
        """One row, of cosine × support for every other item."""
        found = self._nearest(np.array([item]), len(self._norms))
        return found.with_values(np.round(found.values / self._norms[item], DECIMALS))

    def cosines_and_weights(self, k: int, most: int, penalty: float) -> tuple[CsrMatrix, CsrMatrix]:
        """Every item's k cosines, and up to `most` learned links from it."""
        items = np.arange(len(self._norms))
        breadth = np.clip(np.sqrt(2 * PAIRS / self._counts.sum()), LEAST_BREADTH, MOST_BREADTH)
        sizes = np.minimum(breadth * np.sqrt(self._counts), most).astype(np.int64)
        nearest = self.cosines(items, np.maximum(sizes, k))
        cosines, weights = nearest.first(k), self._regressed(nearest.first(sizes), penalty)
        # On the scale of the cosines, the weights can be added to links by description.
        totals = [self._counts @ each.to_scipy().sum(axis=1) for each in (cosines, weights)]
        if not totals[1]:
            return cosines, cosines
        scaled = weights.to_scipy() * (totals[0] / totals[1])
        links = CsrMatrix.from_scipy(scaled.maximum(TRACE * cosines.to_scipy().sorted_indices()))
        own = CsrMatrix.identity(len(items))
        return cosines, largest(Product(own, links), items, most, own, self._n_jobs)

    def _nearest(self, items: Array, k: int | Numbers) -> CsrMatrix:
        own, factors = CsrMatrix.identity(len(self._norms)), self._support / self._norms
        return largest(self._gram, items, k, own, self._n_jobs, factors)

    def _regressed(self, neighbours: CsrMatrix, penalty: float) -> CsrMatrix:
        """The positive coefficients of ridge regressions, as links from predictor to predicted.

        Regressed on all other items, item j would give i the coefficient -P[i, j] / P[j, j], where
        P is the inverse of the penalised Gram matrix. P is symmetric, so the neighbourhoods of i
        and of j may each estimate P[i, j], and the two are added. A predictor's penalty includes
        its number of fans, so that the most popular items do not explain everything.
        """
        own = CsrMatrix.identity(len(neighbours)).to_scipy()
        subsets = CsrMatrix.from_scipy(neighbours.with_values().to_scipy().sorted_indices() + own)
        gram = replace(self._gram, weights=np.ones(len(self._gram.right)))  # users count alike
        # Long histories make more pairs by chance, so the fixed part grows with their square root.
        lengths = gram.right.lengths()
        penalties = self._counts + penalty * lengths.sum() / max(np.sqrt(lengths).sum(), 1)
        inverse = inverse_columns(gram, subsets, penalties, self._n_jobs)
        diagonal = inverse[subsets.columns == subsets.entry_rows()]
        estimates = subsets.with_values(-inverse).only(inverse < 0).to_scipy()
        both = CsrMatrix.from_scipy(estimates + estimates.T.tocsr())
        return both.with_values(both.values / diagonal[both.columns])
