"""Regions that tile the unit square, from a square grid of labels.

A border runs midway between grid points that differ.
"""

from typing import Any

import contourpy
import numpy as np
import shapely

from nearkin.base.arrays import Array

# Just over a half, so that two corners of a cell that only face each other are not joined.
LEVEL = 0.51
MIDPOINTS = np.array([[0.5, 0], [1, 0.5], [0.5, 1], [0, 0.5]])  # of a cell's sides


def traced_regions(grid: Array) -> list[shapely.Geometry]:
    """A shape for each of the labels 0, 1, 2, … in a grid indexed by [y, x]. None may be absent."""
    patches, owners = _patches(grid)
    shapes = []
    for code in range(grid.max() + 1):
        parts, own = _outline(grid == code), patches[owners == code]
        merge = shapely.coverage_union_all if len(own) or len(parts) == 1 else shapely.multipolygons
        shapes.append(merge(np.concatenate([parts, own])))
    return list(shapely.transform(shapes, lambda points: points / (len(grid) - 1)))


def _outline(is_own: Array) -> Array:
    ys, xs = (np.flatnonzero(is_own.any(axis=axis)) for axis in (1, 0))
    left, bottom = max(xs[0] - 1, 0), max(ys[0] - 1, 0)
    window = is_own[bottom : ys[-1] + 2, left : xs[-1] + 2]
    tracer = contourpy.contour_generator(z=window, fill_type="ChunkCombinedOffsetOffset")
    traced: Any = tracer.filled(LEVEL, 2)
    (points,), (rings,), (polygons,) = traced
    points = np.rint(points * 2) / 2 + [left, bottom]
    offsets = rings.astype(np.int64), polygons.astype(np.int64)
    return np.asarray(shapely.from_ragged_array(shapely.GeometryType.POLYGON, points, offsets))


def _patches(codes: Array) -> tuple[Array, Array]:
    """The middles of cells where three or four borders meet, which no outline takes in; and the
    label that gets each."""
    along, up = codes[:, 1:] != codes[:, :-1], codes[1:] != codes[:-1]
    sides = along[:-1], up[:, 1:], along[1:], up[:, :-1]
    ys, xs = np.nonzero(np.sum(sides, axis=0, dtype=np.int8) > 2)
    cells, crossed = np.nonzero(np.column_stack([side[ys, xs] for side in sides]))
    corners = np.column_stack([xs, ys])[cells] + MIDPOINTS[crossed]
    rings = shapely.linearrings(corners, indices=cells) if len(cells) else np.empty(0, object)
    return shapely.polygons(rings), codes[ys, xs]
