"""The user's rectangle. Geometry is done in the unit square, where rounding has one scale."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import shapely

from nearkin.base.arrays import Array

FINEST_GRAIN, COARSEST_GRAIN = 2.0**-36, 2.0**-12
CORNERS = np.array([[0.0, 0.0], [1, 0], [0, 1], [1, 1]])  # of the unit square


@dataclass(frozen=True)
class Box:
    low: Array
    high: Array

    @classmethod
    def of(cls, bounds: Sequence[float]) -> Self:
        corners = np.asarray(bounds, np.float64)
        is_finite = corners.shape == (4,) and np.isfinite(corners).all()
        if not is_finite or not (corners[:2] < corners[2:]).all():
            raise ValueError(
                f"bounds must be finite (x0, y0, x1, y1) with x0 < x1 and y0 < y1, not {bounds!r}."
            )
        box = cls(corners[:2], corners[2:])
        if box.grain > COARSEST_GRAIN:
            raise ValueError(f"bounds {bounds!r} are too narrow for float64 to divide. Widen them.")
        return box

    @property
    def grain(self) -> float:
        """A power of two. Points of the unit square that are so far apart stay apart in the box."""
        steps = np.spacing(np.maximum(abs(self.low), abs(self.high))) / (self.high - self.low)
        return float(2 ** np.ceil(np.log2(max(8 * steps.max(), FINEST_GRAIN))))

    def points(self, unit: Array) -> Array:
        """Points of the unit square, in the box."""
        return np.where(unit == 1, self.high, self.low + unit * (self.high - self.low))

    def shapes(self, unit: Sequence[shapely.Geometry]) -> Sequence[shapely.Geometry]:
        """Shapes of the unit square, in the box."""
        return list(shapely.transform(unit, self.points))
