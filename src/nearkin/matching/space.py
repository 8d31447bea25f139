"""The rows that are compared, as points, and the distance between them.

One place, number, date or vector keeps its own unit. Otherwise the distance is the weighted mean,
over the columns, of half the squared difference between a row's coordinates and another's. That is
0 for equal rows and about 1 for unrelated ones; for one name or text, it is the cosine distance.
"""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Self

import numpy as np
import scipy.sparse

from nearkin.base.arrays import Floats, Mask, Matrix, Numbers, Sparse
from nearkin.matching.columns import Compared
from nearkin.tables import texts
from nearkin.tables.column_encoders import DAY, Cycle
from nearkin.tables.frames import Column
from nearkin.tables.kinds import KINDS
from nearkin.tables.places import EARTH_RADIUS

# A sparse search reads every dense axis for every pair. Beyond so many, all becomes dense.
MOST_DENSE_AXES = 96
# Where all texts and names have so few values between them, as labels do, dense rows are quicker.
FEW_TEXTS = 128


@dataclass(frozen=True)
class Space:
    points: Matrix
    is_known: Mask  # the row has a cell to compare. Others match nothing
    metric: str
    scale: float = 1.0
    unit: str = ""
    power: int = 1

    def reported(self, distances: Floats) -> Floats:
        """The user's distances, for the metric's."""
        return distances**self.power * self.scale

    def radius(self, distance: float) -> float:
        """The other way; a little wide, so that the reported distance alone decides."""
        return float((distance / self.scale) ** (1 / self.power) * (1 + 1e-12))

    @classmethod
    def of(cls, compared: Compared) -> Self:
        (name, kind), *others = compared.kinds.items()
        values = compared.values[name].values
        if others or kind not in ("place", "number", "date", "vector"):
            points, is_known = encoded(compared, has_cycles=False)
            squares = sum(weight**2 for weight in compared.weights.values())
            return cls(points, is_known, "euclidean", 1 / (2 * squares), power=2)
        points = values if values.ndim > 1 else values[:, None]
        is_known = ~np.isnan(points[:, 0])
        if kind == "place":
            return cls(np.radians(points), is_known, "haversine", EARTH_RADIUS, "km")
        return cls(points, is_known, "euclidean", *((1 / DAY, "days") if kind == "date" else ()))


def encoded(compared: Compared, has_cycles: bool) -> tuple[Matrix, Mask]:
    """Coordinates as `TableEncoder` gives them, but with an axis for each term of a text or name.

    Then which rows have any cell.
    """
    blocks, terms = list[Matrix](), dict[int, tuple[texts.Terms, Column]]()
    weights, is_known = [], np.zeros(len(compared.values), bool)
    for name, kind in compared.kinds.items():
        column = compared.values[name]
        if kind == "meaning":  # of length 1 already. A gap gets an axis of its own
            gaps = np.isnan(column.values[:, :1])
            is_known |= ~gaps[:, 0]
            own = [np.hstack([np.nan_to_num(column.values), gaps])]
        elif kind in texts.UNIT_OF:
            encoder, rows = texts.Terms.fit_rows(column, texts.UNIT_OF[kind])
            terms[len(blocks)] = encoder, column
            is_known |= encoder.has_terms(rows)
            own = [rows]
        else:
            column = column if column.codes is None else column.mapped(column.values.tolist())
            fitted = KINDS[kind].fit_encoders(column, len(compared.kinds))
            is_known |= fitted[0].is_known(column)
            own = [
                each.coordinates(column) for each in fitted if has_cycles or type(each) is not Cycle
            ]
        blocks += own
        weights += [compared.weights[name]] * len(own)
    if sum(own.shape[1] for at, own in enumerate(blocks) if at not in terms) > MOST_DENSE_AXES:
        while terms:
            at, (encoder, column) = terms.popitem()
            blocks[at] = encoder.coordinates(column)
    codes = {at: column.coded()[1] for at, (_, column) in terms.items()}
    if len(blocks) > 1 and sum(len(np.unique(own)) for own in codes.values()) <= FEW_TEXTS:
        while terms:
            at = terms.popitem()[0]
            blocks[at] = _on_few_axes(blocks[at], codes[at])
    blocks = [own if w == 1 else own * w for own, w in zip(blocks, weights, strict=True)]
    return (_side_by_side(blocks) if terms else np.hstack(blocks)), is_known


def _on_few_axes(rows: Sparse, codes: Numbers) -> Floats:
    """Dense rows at the same distances from each other: n different points span at most n axes."""
    _, firsts, places = np.unique(codes, return_index=True, return_inverse=True)
    some = rows[firsts]
    used = some[:, np.union1d(some.indices, [0])].toarray()
    points, spellings = np.unique(used, axis=0, return_inverse=True)  # so that equals stay equal
    turned: Floats = np.linalg.qr(points.T, mode="r").T
    return turned[spellings[places]]


def _side_by_side(blocks: list[Matrix]) -> Sparse:
    sparse = list(map(scipy.sparse.csr_array, blocks))
    return scipy.sparse.hstack(sparse, "csr") if sparse[1:] else sparse[0]


def check_distance(distance: float | None) -> float:
    """The user's `max_distance`, or infinity."""
    if distance is None:
        return math.inf
    if not isinstance(distance, Real) or isinstance(distance, bool) or not distance >= 0:
        raise ValueError(f"max_distance must be a number of 0 or more, not {distance!r}.")
    return float(distance)
