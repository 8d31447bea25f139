"""Exact regions in the unit square: cut it along bisectors, and ask the model about each face.

The model's own prediction names every face, so no rule of voting is repeated here.
"""

from collections.abc import Callable

import numpy as np
import shapely

from nearkin.base.arrays import Array
from nearkin.models.pipelines import is_auto
from nearkin.regions.bisectors import Vote, boundary_segments
from nearkin.regions.box import CORNERS, Box
from nearkin.regions.hull import hull_cells
from nearkin.regions.plane import Plane, Voters

PROBES = 252  # points inside the box at which the model's coordinates must be linear


def exact_regions(
    plane: Plane, voters: Voters, box: Box, name: Callable[[Array], Array]
) -> tuple[Array, list[shapely.Geometry]] | None:
    """The labels that `name` gives to points, and their shapes.

    None if the model bends the plane, or the boundary is too intricate.
    """
    planes = _planes(plane, voters.rows, box)
    if planes is None:
        return None
    segments = boundary_segments(_vote(planes, voters), 4 * box.grain)
    if segments is None:
        return None
    lines = shapely.multilinestrings(shapely.linestrings(segments))
    # Rounding to a grid is what makes GEOS's noding certain to succeed.
    edges = shapely.union(lines, shapely.box(0, 0, 1, 1).boundary, grid_size=box.grain)
    faces = shapely.get_parts(shapely.polygonize([edges]))
    inner = shapely.get_coordinates(shapely.point_on_surface(faces))
    is_inside = (abs(inner - 0.5) < 0.5).all(axis=1)  # segments overshoot the square too
    labels, codes = np.unique(name(box.points(inner[is_inside])), return_inverse=True)
    groups = np.split(faces[is_inside][np.argsort(codes)], np.cumsum(np.bincount(codes))[:-1])
    return labels, [shapely.coverage_union_all(group) for group in groups]


def nearest_cells(
    plane: Plane, rows: Array, box: Box
) -> tuple[Array, list[shapely.Geometry]] | None:
    """As `exact_regions`, where a point's label is the number of its nearest row."""

    def name(points: Array) -> Array:
        return plane.kneighbors(points, 1)[1][:, 0]

    if (planes := _planes(plane, rows, box)) is None:
        return None
    voters = Voters(rows, np.arange(len(rows)), 1, False)
    return hull_cells(planes, box, name) or exact_regions(plane, voters, box, name)


def _planes(plane: Plane, rows: Array, box: Box) -> Array | None:
    """Each row's squared distance from a point of the unit square, less what all rows share."""
    probes = np.vstack([CORNERS, np.random.default_rng(0).random((PROBES, 2))])
    found = plane.coordinates(box.points(probes))
    images = np.asarray(found, np.float64)
    origin, axes = images[0], images[1:3] - images[0]
    # Auto estimators round their coordinates, to about 2 ** -20.
    noise = 2.0**-17 if found.dtype == np.float32 else 2.0**-46
    allowed = noise * (abs(images).max(axis=0) + is_auto(plane.last)) + box.grain * abs(axes).sum(
        axis=0
    )
    if not (abs(origin + probes @ axes - images) <= allowed).all():
        return None
    offsets = (rows - origin) / (size := abs(axes).max() or 1)
    slopes = [-2 * (offsets * axis / size).sum(axis=1) for axis in axes]
    return np.column_stack([*slopes, (offsets * offsets).sum(axis=1)])


def _vote(planes: Array, voters: Voters) -> Vote:
    distinct, sites = np.unique(planes, axis=0, return_inverse=True)
    rows = np.argsort(sites, kind="stable")
    # Of equal rows, only the first k can ever vote.
    rows = rows[np.arange(len(rows)) - np.searchsorted(sites[rows], sites[rows]) < voters.k]
    labels = voters.labels[rows]
    return Vote(distinct, sites[rows], labels, voters.k, voters.nearest_wins)
