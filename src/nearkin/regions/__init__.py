"""Where a model of two columns predicts what, as Shapely geometry in the columns' own units.

plane      the model, as a function of points
slices     a model of many columns, with all but one or two held still
box        the rectangle, and its map to the unit square, where the others work
bisectors  the straight lines across which a Euclidean vote can change
cells      polygons from those lines
hull       a quicker way to the cells of single rows
grid       the labels of a grid, for all other models
contours   polygons from that grid
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, is_classifier

from nearkin.regions.box import Box
from nearkin.regions.cells import exact_regions, nearest_cells
from nearkin.regions.contours import traced_regions
from nearkin.regions.grid import label_grid
from nearkin.regions.plane import Plane
from nearkin.tables.frames import plain_objects

__all__ = ["Regions", "decision_regions", "prediction_grid", "voronoi_cells"]

RESOLUTION, FINEST = 500, 5000  # grid points along each side


class Regions(dict[Any, Any]):
    """A Polygon or MultiPolygon for each label. `exact` is False if they come from a grid."""

    def __init__(self, shapes: Iterable[tuple[Any, Any]], exact: bool) -> None:
        super().__init__(shapes)
        self.exact = exact


def decision_regions(
    model: BaseEstimator, bounds: Sequence[float], resolution: int = RESOLUTION
) -> Regions:
    """The part of a box that each class wins. Together they tile it.

    Euclidean models with equal votes get exact polygons. Other models, and those whose boundary is
    too intricate, get contours from a grid, which can miss an island under 1/125 of the box across.
    A class that wins nowhere is left out.

    Parameters
    ----------
    model : a classifier or Pipeline, fitted on two columns of numbers
    bounds : (x0, y0, x1, y1)
        In the columns' own units.
    resolution : int
        Points along each side of the grid, where one is needed.

    Examples
    --------
    >>> model = nearkin.KNeighborsClassifier(1).fit([[10, 18], [9, 14]], ["oak", "maple"])
    >>> round(decision_regions(model, bounds=(0, 0, 20, 20))["oak"].area, 1)
    82.5
    """
    plane, box = Plane(model), Box.of(bounds)
    if not is_classifier(model):
        raise TypeError(
            f"Only a classifier has regions, not {type(plane.last).__name__}. For a regressor, "
            "use nearkin.regions.prediction_grid or nearkin.plot.regression_surface."
        )
    _check_resolution(resolution)
    plane.predict(box.points(np.zeros((1, 2))))  # refuses what cannot be drawn
    voters = plane.voters()
    found = voters and exact_regions(plane, voters, box, plane.predict)
    if found:
        labels, shapes = found
    else:
        labels, grid = label_grid(lambda unit: plane.predict(box.points(unit)), resolution)
        shapes = traced_regions(grid)
    pairs = zip(plain_objects(labels), box.shapes(shapes), strict=True)
    return Regions(sorted(pairs, key=lambda pair: pair[0]), bool(found))


def voronoi_cells(model: BaseEstimator, bounds: Sequence[float]) -> Regions:
    """For each training row's number, the part of the box to which that row is nearest.

    The model must be Euclidean, and may scale its columns. Its k and its votes do not matter. Of
    equal rows, the one that the model ranks first gets the cell.
    """
    plane, box = Plane(model), Box.of(bounds)
    rows = plane.euclidean_rows()
    found = None if rows is None else nearest_cells(plane, rows, box)
    if not found:
        raise ValueError(
            "Voronoi cells need Euclidean distance, columns that are at most scaled, shifted or "
            "rotated, and no more than some tens of thousands of rows in the box."
        )
    return Regions(zip(found[0].tolist(), box.shapes(found[1]), strict=True), True)


def prediction_grid(
    model: BaseEstimator, bounds: Sequence[float], resolution: int = RESOLUTION
) -> tuple[NDArray[np.float64], NDArray[np.float64], NDArray[Any]]:
    """Evenly spaced `xs` and `ys`, edges included, and the predictions, indexed by [y, x]."""
    plane, box = Plane(model), Box.of(bounds)
    _check_resolution(resolution)
    xs, ys = np.linspace(box.low, box.high, resolution).T
    points = np.column_stack([np.tile(xs, resolution), np.repeat(ys, resolution)])
    return xs, ys, plane.predict(points).reshape(resolution, resolution)


def _check_resolution(resolution: object) -> None:
    if not isinstance(resolution, int | np.integer) or not 2 <= resolution <= FINEST:
        raise ValueError(
            f"resolution must be a whole number from 2 to {FINEST}, not {resolution!r}."
        )
