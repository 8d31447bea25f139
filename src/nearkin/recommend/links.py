"""Find the links between items: by shared users, by description, or by both."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nearkin.base.arrays import Array, Floats, Numbers
from nearkin.engines.sparse.csr import CsrMatrix
from nearkin.engines.sparse.products import Product, largest
from nearkin.recommend.attributes import Attributes, Lookalikes
from nearkin.recommend.behaviour import Behaviour

ESTABLISHED = 20  # interactions at which a link by description has lost half of its weight
PROXIES = 10  # the lookalikes from which an untouched item borrows its links by shared users
LEARNED_PER_COSINE = 4  # an item has up to this many times k learned links


@dataclass(frozen=True)
class Settings:
    """`Recommender`'s parameters, checked. The fields' names are keys in saved files."""

    k: int
    damping: float
    shrinkage: float
    learn_links: bool | None
    penalty: float
    attribute_weight: float
    liked_from: float | None
    n_jobs: int | None


@dataclass(frozen=True)
class Links:
    """Two matrices of items × items."""

    similarities: CsrMatrix
    learned: CsrMatrix | None

    @property
    def weights(self) -> CsrMatrix:
        """What a like of the row's item adds to the score of the column's."""
        return self.similarities if self.learned is None else self.learned


class LinkFinder:
    """An item is *touched* if it is in any interaction. `counts` says in how many."""

    def __init__(
        self, likes: CsrMatrix, counts: Numbers, attributes: Attributes | None, settings: Settings
    ) -> None:
        self._counts, self._settings, self._behaviour = counts, settings, None
        if len(likes):
            self._behaviour = Behaviour(
                likes, settings.damping, settings.shrinkage, settings.n_jobs
            )
        # Touched items, then untouched ones: apart, so that neither takes all of the places.
        self._lookalikes = [
            Lookalikes(attributes, among, settings.n_jobs)
            for among in (counts > 0, counts == 0)
            if attributes is not None
            and among[attributes.items].any()
            and (settings.attribute_weight or not len(likes))
        ]

    def links(self, are_learned: bool) -> Links:
        items, k = np.arange(len(self._counts)), self._settings.k
        alike = self._by_description(items, k)
        if self._behaviour is None:
            return Links(alike[0], None)
        if not are_learned:
            return Links(self._joined(self._behaviour.cosines(items, k), alike, items, k), None)
        both = self._behaviour.cosines_and_weights(
            k, LEARNED_PER_COSINE * k, self._settings.penalty
        )
        return Links(*(self._joined(each, alike, items, k) for each in both))

    def all_similarities(self, item: int) -> Floats:
        """An item's similarity to every other, with cosines discounted for want of support."""
        items, every = np.array([item]), len(self._counts)
        alike = self._by_description(items, every)
        if self._behaviour is not None:
            alike = [self._joined(self._behaviour.discounted_cosines(item), alike, items, every)]
        return np.bincount(alike[0].columns, alike[0].values, every).astype(np.float64)

    def _by_description(self, items: Array, k: int) -> list[CsrMatrix]:
        found = [lookalikes.links(items, k) for lookalikes in self._lookalikes]
        if self._behaviour is None:
            return found
        weight, counts, faded = self._settings.attribute_weight, self._counts, []
        for alike in found:
            fewest = np.minimum(counts[items][alike.entry_rows()], counts[alike.columns])
            faded.append(alike.with_values(weight * alike.values / (1 + fewest / ESTABLISHED)))
        return faded

    def _joined(self, shared: CsrMatrix, alike: list[CsrMatrix], items: Array, k: int) -> CsrMatrix:
        """The sum of these items' links by shared users and by description."""
        if not alike:
            return shared
        parts = [shared, *alike]
        if len(alike) == 2:
            # No user is shared with an untouched item, so it gets the mean link to its proxies.
            rows = np.arange(len(items))
            own = CsrMatrix.from_entries(rows, items, (len(items), shared.width))
            to_proxies = CsrMatrix.from_scipy(shared.to_scipy() + own.to_scipy())
            product = Product(to_proxies, self._proxy_shares)
            parts.append(largest(product, rows, k, own, self._settings.n_jobs))
        return CsrMatrix.from_scipy(sum(part.to_scipy() for part in parts))

    @cached_property
    def _proxy_shares(self) -> CsrMatrix:
        """For each item, its k largest shares in the untouched items that it is a proxy of."""
        untouched = np.flatnonzero(self._counts == 0)
        alike = self._lookalikes[0].links(untouched, PROXIES)
        rows, weights = alike.entry_rows(), alike.values**2
        shares = alike.with_values(weights / np.bincount(rows, weights)[rows]).transposed()
        shares = CsrMatrix.of(shares.starts, untouched[shares.columns], alike.width, shares.values)
        # Thousands may resemble one item, and each item that links to it would read them all.
        own, k, n_jobs = CsrMatrix.identity(alike.width), self._settings.k, self._settings.n_jobs
        return largest(Product(own, shares), np.arange(alike.width), k, own, n_jobs)
