"""What some metrics learn from the training rows, or do to every row, before a kernel runs.

A prepared row depends on that row alone, never on the batch that it came in.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from nearkin.base.arrays import Array
from nearkin.metrics.moments import Moments, sample

CHUNK_CELLS = 2**18
LATITUDE_LIMIT = float(np.float32(np.pi / 2))  # a little over π/2, so float32 poles are allowed


def per_column(values: ArrayLike, name: str, columns: int) -> Array:
    """A parameter with one finite number, 0 or more, for each column."""
    array = np.array(values, np.float64)
    if array.shape != (columns,):
        raise ValueError(f"{name} has shape {array.shape}, but the rows have {columns} columns.")
    usable = np.isfinite(array) & (array >= 0)
    if not usable.all():
        at = usable.argmin()
        raise ValueError(f"{name}[{at}] is {array[at]}; it must be finite and 0 or more.")
    return array


def centre_each(rows: Array) -> Array:
    """Each row less its own mean. A constant row becomes exactly zero."""
    shifted = rows - rows[:, :1]
    centred: Array = shifted - shifted.mean(axis=1, keepdims=True)
    return centred


def as_missing(value: float, rows: Array) -> Array:
    """The rows with NaN in place of `value`."""
    return np.where(rows == value, np.nan, rows)


def on_sphere(rows: Array) -> Array:
    """Latitudes and longitudes in radians as unit vectors."""
    cosines, sines = np.cos(rows), np.sin(rows)
    return np.column_stack(
        [cosines[:, 0] * cosines[:, 1], cosines[:, 0] * sines[:, 1], sines[:, 0]]
    )


def check_places(rows: Array, what: str) -> None:
    """Refuse what cannot be latitudes and longitudes in radians."""
    if rows.shape[1] != 2:
        raise ValueError(
            "Haversine distance only valid in 2 dimensions, latitude and longitude, "
            f"but {what} has {rows.shape[1]} columns."
        )
    if rows.size and max(float(rows[:, 0].max()), -float(rows[:, 0].min())) > LATITUDE_LIMIT:
        row = np.argmax(abs(rows[:, 0].astype(np.float64)) > LATITUDE_LIMIT)
        raise ValueError(
            f"{what}: row {row}, column 0 is {rows[row, 0]:g}, but a latitude lies within ±π/2. "
            "If these are degrees, convert them with np.radians; or are the columns swapped? "
            "Latitude comes first."
        )


def usable_variances(learned: Array) -> Array:
    """Variances that leave a constant column unscaled."""
    return np.where(learned > 1e-300, learned, 1)


def precisions(rows: Array, variances: ArrayLike | None) -> Array:
    """1 / each column's variance. Without `variances`, the rows' own."""
    if variances is None:
        return 1 / usable_variances(Moments.of(rows).spread(1))
    given = per_column(variances, "V", rows.shape[1])
    if given.min() < 1e-300:
        raise ValueError(f"V[{given.argmin()}] is {given.min():g}, but a variance must be above 0.")
    return 1 / given


@dataclass(frozen=True, eq=False)
class Whitener:
    """Moves rows to an origin among them, which keeps their precision, and projects them."""

    origin: Array
    axes: Array

    def __call__(self, rows: Array) -> Array:
        # One dot product for each cell: a matrix product's rounding would depend on the batch.
        projected: Array = np.vecdot((rows - self.origin)[:, None, :], self.axes)
        return projected


def whitener(
    rows: Array, inverse: ArrayLike | None, covariance: ArrayLike | None
) -> Whitener | None:
    """A map under which Mahalanobis distance is Euclidean, or None if `inverse` is indefinite."""
    columns = rows.shape[1]
    if inverse is None and covariance is None:
        covariance = Moments.of(rows, has_products=True).spread(1)
    name, given = ("V", covariance) if inverse is None else ("VI", inverse)
    matrix = np.atleast_2d(np.array(given, np.float64))
    if matrix.shape != (columns, columns) or not np.isfinite(matrix).all():
        raise ValueError(f"{name} must be a finite {columns} × {columns} matrix.")
    # With a unit diagonal, columns of very different sizes keep their precision.
    sizes = np.sqrt(np.where(matrix.diagonal() > 0, matrix.diagonal(), 1))
    values, vectors = np.linalg.eigh((matrix + matrix.T) / 2 / sizes / sizes[:, None])
    noise = columns * 2.0**-48 * abs(values).max()
    if inverse is not None:
        if values[0] < -noise:
            return None
        axes = (vectors * np.sqrt(np.maximum(values, 0))).T * sizes
    elif values[0] > noise:
        axes = (vectors / np.sqrt(values)).T / sizes
    else:
        raise ValueError(
            "The covariance matrix has no inverse: column "
            f"{abs(vectors[:, 0]).argmax()} is constant or follows from others, or there are too "
            "few rows. Drop that column, or pass metric_params={'VI': ...}."
        )
    return Whitener(np.median(sample(rows, 0, len(rows)), axis=0), np.ascontiguousarray(axes))
