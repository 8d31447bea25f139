"""The lists that follow from the links between items. It knows of no ids and no files.

An item's score for a user is the sum of the links to it from the items that the user likes.
Every list is the start of any longer one.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from nearkin.base.arrays import Array, Floats, Ints, Mask, Numbers
from nearkin.engines.sparse.csr import CsrMatrix
from nearkin.engines.sparse.products import Product, largest
from nearkin.recommend.attributes import Attributes
from nearkin.recommend.links import LinkFinder, Links, Settings
from nearkin.recommend.ratings import Ratings

LIKED_SHARE = 0.75  # how far up the scale likes begin
ENOUGH_TO_LEARN = 1000  # likes; with fewer, the cosines serve as links unless the user says not


class Explained(NamedTuple):
    """A list. Its r-th score is the sum of `parts[starts[r] : starts[r + 1]]`, largest first."""

    items: Array
    scores: Array
    starts: Array
    sources: Array  # the liked item behind each part
    parts: Floats


@dataclass
class Model:
    owned: CsrMatrix  # users × items, with any ratings as its values
    likes: CsrMatrix
    liked_from: float | None  # None without ratings
    links: Links
    attributes: Attributes | None
    settings: Settings

    @classmethod
    def fit(cls, owned: CsrMatrix, attributes: Attributes | None, settings: Settings) -> Self:
        liked_from = _least_like(owned.values, settings.liked_from)
        likes, learns = liked_among(owned, liked_from), settings.learn_links
        if learns is None:
            is_plain_cosine = settings.damping == settings.shrinkage == 0
            learns = not is_plain_cosine and len(likes.columns) >= ENOUGH_TO_LEARN
        links = LinkFinder(likes, _counts(owned), attributes, settings).links(learns)
        return cls(owned, likes, liked_from, links, attributes, settings)

    def refitted(self, owned: CsrMatrix) -> Self:
        """The same kind of model, on other interactions."""
        settings = replace(self.settings, learn_links=self.links.learned is not None)
        return self.fit(owned, self.attributes, settings)

    def __reduce__(self) -> tuple[object, ...]:
        """Without the cached properties."""
        fitted = self.owned, self.likes, self.liked_from, self.links
        return Model, (*fitted, self.attributes, self.settings)

    def similar(self, item: int, n: int, allowed: Mask | None) -> tuple[Array, Floats]:
        """The first n allowed items of one ranking: the k strongest links, then all the rest."""
        linked, values = self.links.similarities[item], self.links.similarities.row_values(item)
        nearest = np.lexsort((linked, -values))[: self.settings.k]
        shown = nearest if allowed is None else nearest[allowed[linked[nearest]]]
        if n <= len(shown) or len(nearest) < self.settings.k:
            return linked[shown[:n]], values[shown[:n]]
        further = self._finder.all_similarities(item)
        further[linked] = np.maximum(further[linked], values)
        further[linked[nearest]] = 0
        # A discounted cosine is below the k-th link as it is. With attributes, a sum may not be.
        further = np.minimum(further, values[nearest[-1]])
        rest = np.flatnonzero(further if allowed is None else further * allowed)
        rest = rest[np.argsort(-further[rest], kind="stable")[: n - len(shown)]]
        return np.append(linked[shown], rest), np.append(values[shown], further[rest])

    def best(
        self, likes: CsrMatrix, owned: CsrMatrix, n: int, allowed: Mask | None = None
    ) -> CsrMatrix:
        """For each row, up to n allowed items that it does not own, best first, with their scores.

        A row whose likes lead to none gets popular items, with scores of 0.
        """
        product, rows = Product(likes, self.links.weights), np.arange(len(likes))
        factors = None if allowed is None else allowed.astype(float)
        found = largest(product, rows, n, owned, self.settings.n_jobs, factors)
        is_empty = found.lengths() == 0
        if not is_empty.any():
            return found
        popular = self.popular(owned, is_empty * min(n, owned.width), allowed)
        places = found.starts[popular.entry_rows()]
        columns = np.insert(found.columns, places, popular.columns)
        scores = np.insert(found.values, places, 0.0)
        return CsrMatrix.of(found.starts + popular.starts, columns, owned.width, scores)

    def popular(self, owned: CsrMatrix, wanted: Numbers, allowed: Mask | None = None) -> CsrMatrix:
        """For each row, as many as it wants of the most liked items that it does not own."""
        ranking = self._ranking if allowed is None else self._ranking[allowed[self._ranking]]
        ranks = np.full(owned.width, owned.width)
        ranks[ranking] = np.arange(len(ranking))
        # Each row is offered enough to make up for all that it owns.
        enough = np.minimum(wanted + owned.lengths(), len(ranking)) * (wanted > 0)
        starts, rows = np.append(0, np.cumsum(enough)), owned.entry_rows()
        columns = ranking[np.arange(starts[-1]) - np.repeat(starts[:-1], enough)]
        is_new, is_offered = np.ones(starts[-1], bool), ranks[owned.columns] < enough[rows]
        is_new[starts[rows[is_offered]] + ranks[owned.columns[is_offered]]] = False
        return CsrMatrix.of(starts, columns, owned.width).only(is_new).first(wanted)

    def best_for_one(self, liked: Ints, owned: Ints, n: int, allowed: Mask | None) -> Explained:
        """One row of `best`, to the bit, with its reasons.

        Setting up the kernel would take longer than this, and might wait for the compiler.
        """
        links = self.links.weights
        entries, lengths = links.entries_of(liked)
        targets, parts = links.columns[entries], links.values[entries]
        scores = np.bincount(targets, parts, links.width)
        scores[owned] = 0
        items: Array = np.flatnonzero(scores > 0 if allowed is None else (scores > 0) & allowed)
        if len(items) > n:
            items = items[scores[items] >= np.partition(scores[items], -n)[-n]]
        items = items[np.argsort(-scores[items], kind="stable")[:n]]
        if not len(items):
            one_row = CsrMatrix.of([0, len(owned)], owned, links.width)
            items = self.popular(one_row, np.array([n]), allowed).columns
        # Ranks count from 1, so that 0 is an item that is not listed.
        ranks = np.zeros(links.width, np.int32)
        ranks[items] = np.arange(1, len(items) + 1)
        at = np.flatnonzero(ranks.take(targets))
        at = at[np.lexsort((-parts[at], ranks[targets[at]]))]
        starts = np.searchsorted(ranks[targets[at]], np.arange(1, len(items) + 2))
        return Explained(items, scores[items], starts, np.repeat(liked, lengths)[at], parts[at])

    @cached_property
    def ratings(self) -> Ratings:
        is_untouched, links = _counts(self.owned) == 0, self.links.similarities
        links = links.only(is_untouched[links.entry_rows()])
        # An item that nobody has touched has links by description alone.
        similarities = links.values / (self.settings.attribute_weight or 1)
        return Ratings(self.owned, links.with_values(similarities))

    @cached_property
    def _ranking(self) -> Array:
        """The items that anyone likes, most liked first."""
        counts = _counts(self.likes)
        return np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]

    @cached_property
    def _finder(self) -> LinkFinder:
        """It is large and few calls need it, so the one that `fit` used is not kept."""
        return LinkFinder(self.likes, _counts(self.owned), self.attributes, self.settings)


def liked_among(owned: CsrMatrix, liked_from: float | None) -> CsrMatrix:
    return owned if liked_from is None else owned.with_values().only(owned.values >= liked_from)


def _counts(interactions: CsrMatrix) -> Numbers:
    return np.bincount(interactions.columns, minlength=interactions.width)


def _least_like(ratings: Floats, given: float | None) -> float | None:
    if not len(ratings):
        return None
    # From 0, so that a table of only 4s and 5s is not read as a scale of its own.
    bottom, top = min(ratings.min(), 0), ratings.max() if ratings.max() > 0 else 1
    return float(bottom + LIKED_SHARE * (top - bottom)) if given is None else given
