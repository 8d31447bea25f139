"""Links by description: distances between the items' rows, as similarities from 0 to 1."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from nearkin import tables
from nearkin.base.arrays import Array, Floats, Ints, Mask
from nearkin.engines.sparse.csr import CsrMatrix
from nearkin.index import Index
from nearkin.tables.frames import Table
from nearkin.tables.inference import GivenKinds, by_name, infer
from nearkin.tables.roles import title_column

GivenWeights = Mapping[Any, float]  # keyed as the kinds are

STEEPNESS = 4  # two items at the usual distance have a similarity of 2 ** -STEEPNESS


@dataclass(frozen=True)
class Attributes:
    """The fields' names are keys in saved files."""

    items: Ints  # those that have a description, in order
    points: Floats  # their coordinates
    kinds: dict[str, str]

    @classmethod
    def fit(
        cls,
        rows: Table,
        items: Ints,
        kinds: GivenKinds | None,
        weights: GivenWeights | None,
    ) -> Self | None:
        """From one or more rows for each item. None, if no column can tell items apart."""
        given, title = by_name(kinds, rows), title_column(rows)
        # A title names an item. It describes one only if the user says so, or nothing else does.
        if title and len(rows.columns) > 1 and title not in by_name(weights, rows):
            given.setdefault(title, "ignore")
        rows = infer(rows, given)
        if not rows.values.columns:
            return None
        encoder = tables.TableEncoder(kinds, weights).fit(rows)  # only this loads scikit-learn
        order = np.argsort(items, kind="stable")
        distinct, firsts, counts = np.unique(items[order], return_index=True, return_counts=True)
        points = np.add.reduceat(encoder.transform(rows)[order], firsts) / counts[:, None]
        return cls(distinct, points, encoder.kinds_)

    @cached_property
    def usual_square(self) -> float:
        """The mean squared distance between two items."""
        return 2 * float(self.points.var(axis=0).sum()) or 1.0


class Lookalikes:
    """Searches some of the described items."""

    def __init__(self, attributes: Attributes, among: Mask, n_jobs: int | None) -> None:
        """`among` has a flag for every item."""
        chosen = among[attributes.items]
        self._attributes, self._items = attributes, attributes.items[chosen]
        self._width = len(among)
        self._index = Index(attributes.points[chosen], n_jobs=n_jobs)

    def links(self, items: Array, k: int) -> CsrMatrix:
        """For each item, its similarities to the k nearest others."""
        known, shape = self._attributes, (len(items), self._width)
        rows = np.flatnonzero(np.isin(items, known.items))
        if not len(rows):
            return CsrMatrix.from_entries(rows, rows, shape)
        queries = known.points[np.searchsorted(known.items, items[rows])]
        distances, places = self._index.search(queries, k + 1)
        found = self._items[places]
        kept = found != items[rows, None]
        kept &= kept.cumsum(axis=1) <= k
        similarities = (1 + distances[kept] ** 2 / known.usual_square) ** -STEEPNESS
        entry_rows = np.repeat(rows, kept.sum(axis=1))
        return CsrMatrix.from_entries(entry_rows, found[kept], shape, similarities)
