"""Voronoi cells in the unit square, as the faces of a convex body.

The nearest row is the one whose plane (see `bisectors`) is lowest. So the cells are the top faces
of the body that lies under all planes. Qhull finds that far sooner than the square can be cut
along bisectors, but it may merge rows that nearly coincide. So the model checks every cell.
"""

import itertools
from collections.abc import Callable

import numpy as np
import shapely
from scipy.spatial import HalfspaceIntersection, QhullError

from nearkin.base.arrays import Array
from nearkin.regions.box import CORNERS, Box

# A half-space is a x + b y + c z + d ≤ 0. These are the square's four sides, and a floor.
WALLS = np.array([[-1, 0, 0, 0], [1, 0, 0, -1], [0, -1, 0, 0], [0, 1, 0, -1], [0, 0, -1, -2]])
INSIDE = np.array([0.5, 0.5, -1])
INSET = 1e-3  # how far from a corner the model is asked, as a share of the way to the cell's middle


def hull_cells(
    planes: Array, box: Box, name: Callable[[Array], Array]
) -> tuple[Array, list[shapely.Geometry]] | None:
    """The rows that `name` gives to points, and their cells. None if it does not bear them out."""
    try:
        body = HalfspaceIntersection(np.vstack([_below(planes), WALLS]), INSIDE)
    except QhullError, ValueError:  # the second is for heights that overflow
        return None
    faces = np.fromiter(itertools.chain.from_iterable(body.dual_facets), np.intp)
    corners = body.intersections[:, :2].repeat(list(map(len, body.dual_facets)), axis=0)
    order = np.argsort(faces)[: np.count_nonzero(faces < len(planes))]
    corners = np.rint(corners[order] / box.grain) * box.grain
    owners = np.unique(faces[order], return_inverse=True)[1]
    # A line through the corners serves only to hold them; it is quicker to make than points are.
    held = shapely.linestrings(corners.repeat(2, axis=0), indices=owners.repeat(2))
    cells = shapely.convex_hull(held)
    areas = shapely.area(cells)
    cells = cells[areas > 0]
    corners, owners = shapely.get_coordinates(cells, return_index=True)
    middles = shapely.get_coordinates(shapely.centroid(cells))
    rows = name(box.points(middles))
    # A true cell is convex, so it holds any polygon whose corners it holds.
    are_own = name(box.points(corners + INSET * (middles[owners] - corners))) == rows[owners]
    order = np.argsort(rows)
    if not (are_own.all() and np.diff(rows[order]).all() and abs(areas.sum() - 1) < 4 * box.grain):
        return None
    return rows[order], list(cells[order])


def _below(planes: Array) -> Array:
    """The half-spaces under the planes, once the lowest is 0 in the middle and -1 in a corner."""
    planes = planes - planes[np.argmin(planes[:, 0] / 2 + planes[:, 1] / 2 + planes[:, 2])]
    depth = -min(
        float((planes[:, 0] * x + planes[:, 1] * y + planes[:, 2]).min()) for x, y in CORNERS
    )
    return np.asarray(np.insert(planes / -(depth or 1), 2, 1, axis=1))
