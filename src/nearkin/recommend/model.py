"""Links from each item to its neighbours, and the lists that follow from them. No ids, no files.

An item's score for a user is the sum of the links to it from the items that the user likes.
"""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.engines.sparse.products import Product, Sparse, largest
from nearkin.recommend.attributes import Attributes, Lookalikes
from nearkin.recommend.behaviour import Behaviour
from nearkin.recommend.ratings import Ratings

LIKED_SHARE = 0.75  # how far up the scale likes begin
ESTABLISHED = 20  # interactions at which a link by description has lost half of its weight
FORERUNNERS = 10  # the lookalikes whose place an untouched item takes


@dataclass(frozen=True)
class Settings:
    k: int
    damping: float
    shrinkage: float
    attribute_weight: float
    liked_from: float | None
    n_jobs: int | None


class Model:
    def __init__(
        self,
        owned: Sparse,
        attributes: Attributes | None,
        settings: Settings,
        fitted: tuple[float | None, Sparse] | None = None,
    ) -> None:
        """`owned` is users × items, with any ratings as its values.

        `fitted` has the `liked_from` and `links` of an earlier fit.
        """
        self.owned, self.attributes, self.settings = owned, attributes, settings
        self.liked_from = fitted[0] if fitted else _least_like(owned.values, settings.liked_from)
        self.likes = self.liked_among(owned)
        self.links = fitted[1] if fitted else self._find_links(np.arange(owned.width), settings.k)
        for scaffold in (
            "_behaviour",
            "_lookalikes",
            "_heirs",
        ):  # large, and few calls need them again
            vars(self).pop(scaffold, None)

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self.owned, self.attributes, self.settings, (self.liked_from, self.links))

    def liked_among(self, owned: Sparse) -> Sparse:
        if self.liked_from is None:
            return owned
        return owned.with_values().only(owned.values >= self.liked_from)

    def neighbours(self, item: int, n: int) -> tuple[NDArray[Any], NDArray[Any]]:
        """The first n of one ranking: the item's k strongest links, then all that is related."""
        links, k = self.links, self.settings.k
        others, scores = links[item], links.values[links.starts[item] : links.starts[item + 1]]
        best = np.lexsort((others, -scores))
        if n > k:
            further = self._find_links(np.array([item]), links.width, is_discounted=True)
            every = np.zeros(links.width)
            every[further.columns] = further.values
            every[others] = np.maximum(every[others], scores)
            every[others[best[:k]]] = 0
            rest = np.flatnonzero(every)
            capped = np.minimum(every[rest], scores[best[:k]].min(initial=np.inf))
            order = np.lexsort((rest, -capped))
            others = np.append(others[best[:k]], rest[order])
            return others[:n], np.append(scores[best[:k]], capped[order])[:n]
        return others[best[:n]], scores[best[:n]]

    def best(self, likes: Sparse, owned: Sparse, n: int) -> Sparse:
        """For each row, up to n items that it does not own, best first, with their scores.

        A row whose likes lead nowhere gets popular items, with scores of 0.
        """
        rows = np.arange(len(likes))
        found = largest(Product(likes, self.links), rows, n, owned, self.settings.n_jobs)
        is_lost = found.lengths() == 0
        if not is_lost.any():
            return found
        popular = self.popular(owned, is_lost * min(n, owned.width))
        places = found.starts[popular.owners()]
        columns = np.insert(found.columns, places, popular.columns)
        scores = np.insert(found.values, places, 0.0)
        return Sparse.of(found.starts + popular.starts, columns, owned.width, scores)

    def popular(self, owned: Sparse, wanted: NDArray[Any]) -> Sparse:
        """For each row, as many as it wants of the most liked items that it does not own."""
        ranking, ranks = self._popularity
        enough = np.minimum(wanted + owned.lengths(), len(ranking)) * (wanted > 0)
        starts, rows = np.append(0, np.cumsum(enough)), owned.owners()
        owners = np.repeat(np.arange(len(owned)), enough)
        offered = Sparse.of(starts, ranking[np.arange(starts[-1]) - starts[owners]], owned.width)
        is_new, is_offered = np.ones(starts[-1], bool), ranks[owned.columns] < enough[rows]
        is_new[starts[rows[is_offered]] + ranks[owned.columns[is_offered]]] = False
        before = np.append(0, np.cumsum(is_new))
        return offered.only(is_new & (before[1:] - before[starts[owners]] <= wanted[owners]))

    def reasons(self, liked: NDArray[Any], items: NDArray[Any]) -> Sparse:
        """For each of these items, the links to it from liked items, strongest first."""
        links = self._links_in_scipy[liked]
        sources = np.repeat(liked, np.diff(links.indptr))
        at = np.flatnonzero(np.isin(links.indices, items))
        order = np.argsort(items)
        rows = order[np.searchsorted(items, links.indices[at], sorter=order)]
        ranked = np.lexsort((-links.data[at], rows))
        at, shape = at[ranked], (len(items), self.owned.width)
        return Sparse.from_entries(rows[ranked], sources[at], shape, links.data[at])

    @functools.cached_property
    def ratings(self) -> Ratings:
        is_new = self._counts == 0
        links = self.links.only(is_new[self.links.owners()])
        # An item that nobody has touched has links by description alone.
        similarities = links.values / (self.settings.attribute_weight or 1)
        return Ratings(self.owned, links.with_values(similarities))

    @functools.cached_property
    def _links_in_scipy(self) -> Any:
        return self.links.to_scipy()

    @functools.cached_property
    def _counts(self) -> NDArray[np.int64]:
        return np.bincount(self.owned.columns, minlength=self.owned.width)

    @functools.cached_property
    def _popularity(self) -> tuple[NDArray[Any], NDArray[Any]]:
        """The items that anyone likes, most liked first; and every item's rank."""
        counts = np.bincount(self.likes.columns, minlength=self.likes.width)
        order = np.argsort(-counts, kind="stable")
        return order[: np.count_nonzero(counts)], np.argsort(order)

    @functools.cached_property
    def _behaviour(self) -> Behaviour:
        return Behaviour(self.likes, self.settings.damping, self.settings.shrinkage)

    @functools.cached_property
    def _lookalikes(self) -> list[Lookalikes]:
        """Touched items, then untouched ones: apart, so that neither takes all of the places."""
        known = self.attributes
        return [
            Lookalikes(known, among, self.settings.n_jobs)
            for among in (self._counts > 0, self._counts == 0)
            if known is not None and among[known.items].any()
        ]

    @functools.cached_property
    def _heirs(self) -> Sparse:
        """For each item, its k largest shares in the untouched items that resemble it."""
        untouched = np.flatnonzero(self._counts == 0)
        alike = self._lookalikes[0].links(untouched, FORERUNNERS)
        rows, weights = alike.owners(), alike.values**2
        shares = alike.with_values(weights / np.bincount(rows, weights)[rows]).transposed()
        heirs = Sparse.of(shares.starts, untouched[shares.columns], alike.width, shares.values)
        # Thousands may resemble one item, and each item that links to it would read them all.
        own, k, n_jobs = Sparse.identity(alike.width), self.settings.k, self.settings.n_jobs
        return largest(Product(own, heirs), np.arange(alike.width), k, own, n_jobs)

    def _find_links(self, items: NDArray[Any], k: int, is_discounted: bool = False) -> Sparse:
        if not len(self.owned):
            return self._lookalikes[0].links(items, k)
        n_jobs, weight = self.settings.n_jobs, self.settings.attribute_weight
        shared = self._behaviour.links(items, k, n_jobs, is_discounted)
        if self.attributes is None or not weight:
            return shared
        parts = [shared]
        for lookalikes in self._lookalikes:
            alike = lookalikes.links(items, k)
            fewest = np.minimum(self._counts[items][alike.owners()], self._counts[alike.columns])
            parts.append(alike.with_values(weight * alike.values / (1 + fewest / ESTABLISHED)))
        if len(self._lookalikes) == 2:
            # An untouched item has no cosine of its own, so it gets the mean of its lookalikes'.
            rows = np.arange(len(items))
            own = Sparse.from_entries(rows, items, (len(items), shared.width))
            cosines = Sparse.from_scipy(shared.to_scipy() + own.to_scipy())
            parts.append(largest(Product(cosines, self._heirs), rows, k, own, n_jobs))
        return Sparse.from_scipy(sum(part.to_scipy() for part in parts))


def _least_like(ratings: NDArray[np.float64], given: float | None) -> float | None:
    if not len(ratings):
        return None
    # From 0, so that a table of only 4s and 5s is not read as a scale of its own.
    bottom, top = min(ratings.min(), 0), ratings.max() if ratings.max() > 0 else 1
    return float(bottom + LIKED_SHARE * (top - bottom)) if given is None else given
