"""The kind `place`: a latitude and a longitude in degrees. Reading gives an array of (rows, 2)."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from nearkin.base.arrays import Array, Floats, Mask
from nearkin.metrics import preparations
from nearkin.tables import quantities
from nearkin.tables.column_encoders import FARTHEST, OUTLYING, ColumnEncoder
from nearkin.tables.frames import Column, Table
from nearkin.tables.identifiers import name_words
from nearkin.tables.reader import ColumnReader
from nearkin.tables.sample import Sample

EARTH_RADIUS = 6371.0088  # km, the mean
LANDMARKS, NEAR_LANDMARKS = 96, 4  # the trend has a value at each; a row lies between the nearest
_AXES = re.compile(r"\blat(itude)?(?![a-z])"), re.compile(r"\b(lng|lon(g|gitude)?)(?![a-z])")
_LIMITS = ("latitude", 90), ("longitude", 360)


def find_places(table: Table, taken: Collection[str] = ()) -> list[tuple[str, str]]:
    """Pairs of columns that are named as places, and whose cells could be degrees."""
    pairs = find_places_by_name([name for name in table.columns if name not in taken])
    return [pair for pair in pairs if _are_degrees(table, pair)]


def find_places_by_name(names: Collection[str]) -> list[tuple[str, str]]:
    """Pairs such as `pickup_lat` and `pickup_lng`."""
    spelled = {name_words(name): name for name in names}
    latitudes, longitudes = (
        {axis.sub("*", words): name for words, name in spelled.items() if axis.search(words)}
        for axis in _AXES
    )
    return [(name, longitudes[rest]) for rest, name in latitudes.items() if rest in longitudes]


def _are_degrees(table: Table, pair: tuple[str, str]) -> bool:
    """A few cells beyond the limits are mistakes, which reading reports. Most mean another unit."""
    for name, (_, limit) in zip(pair, _LIMITS, strict=True):
        reader = quantities.recognise_number(Sample.of(table, name))
        if reader is None or table[name].values.ndim > 1:
            return False
        sizes = abs(quantities.examine(reader, table)[1])
        if 2 * (sizes > limit).sum() >= (sizes == sizes).sum():
            return False
    return True


def learn(reader: ColumnReader, table: Table, is_given: bool) -> tuple[ColumnReader, Column]:
    """Each of the two columns is learned as a number."""
    own = (ColumnReader(name, "number") for name in reader.sources)
    numbers, columns = zip(*(quantities.learn(each, table, False) for each in own), strict=True)
    learned = replace(
        reader,
        note=", ".join(filter(None, (each.note for each in numbers))),
        decimal=numbers[0].decimal,
        strays=sorted({word for each in numbers for word in each.strays}),
        missing=sorted({code for each in numbers for code in each.missing}),
    )
    return learned, checked_degrees(columns, table)


def read(reader: ColumnReader, table: Table) -> Column:
    numbers = (replace(reader, name=name, kind="number", partners=[]) for name in reader.sources)
    return checked_degrees([quantities.read(each, table) for each in numbers], table)


def checked_degrees(columns: Collection[Column], table: Table) -> Column:
    """A latitude and a longitude as one column. Half a place is a gap."""
    for column, (axis, limit) in zip(columns, _LIMITS, strict=True):
        for row in np.flatnonzero(abs(column.values) > limit)[:1].tolist():
            raise ValueError(
                f"{table.cell(row, column.name)} is {column.values[row]:g}, but a {axis} is within "
                f"±{limit} degrees. Correct it, or swap the two columns."
            )
    degrees = np.column_stack([column.values for column in columns])
    degrees[np.isnan(degrees).any(axis=1)] = np.nan
    return Column(next(iter(columns)).name, degrees)


def on_sphere(degrees: Floats) -> Floats:
    """Points in space, in km. The straight line between two grows with their great circle."""
    return np.asarray(EARTH_RADIUS * preparations.on_sphere(np.radians(degrees)))


@dataclass(frozen=True)
class Place(ColumnEncoder):
    """A point on the globe, with one scale for all directions. A gap has an axis of its own."""

    saved_as = "place"
    centre: Floats
    spread: float  # km
    has_gaps: bool
    landmarks: Floats  # as coordinates

    @classmethod
    def fit(cls, column: Column) -> Self:
        points = on_sphere(column.values)
        known = points[~np.isnan(points[:, 0])]
        has_gaps, known = len(known) < len(points), known if len(known) else np.zeros((1, 3))
        centre = np.median(known, axis=0)
        # A few rows at 0, 0 must not shrink a town to a point.
        reach = np.linalg.norm(known - centre, axis=1)
        limit = OUTLYING * np.quantile(reach, 0.9) or np.inf
        spread = float(np.sqrt(np.square(np.minimum(reach, limit)).mean())) or 1.0
        distinct = np.unique(known[:: max(1, len(known) // 4000)], axis=0)
        landmarks = distinct[:: -(-len(distinct) // LANDMARKS)]
        return cls(column.name, centre, spread, has_gaps, (landmarks - centre) / spread)

    @property
    def width(self) -> int:
        return 3 + self.has_gaps

    @property
    def description(self) -> str:
        return f"in steps of {self.spread:,.4g} km" + ", gaps marked" * self.has_gaps

    def coordinates(self, column: Column) -> Array:
        points = np.nan_to_num((on_sphere(column.values) - self.centre) / self.spread)
        return np.column_stack([points, ~self.is_known(column)]) if self.has_gaps else points

    def is_known(self, column: Column) -> Mask:
        return np.asarray(~np.isnan(column.values[:, 0]))

    @property
    def size(self) -> int:
        return len(self.landmarks) + self.width

    def entries(self, column: Column) -> tuple[Array, Array]:
        """The coordinates, for a slope across the map; and shares in the nearest landmarks."""
        from scipy.spatial import KDTree

        points, count = self.coordinates(column), min(NEAR_LANDMARKS, len(self.landmarks))
        distances, items = KDTree(self.landmarks).query(points[:, :3], range(1, count + 1))
        shares = 1 / (distances + distances[:, -1:] / 4 + 1e-9) ** 2
        shares *= self.is_known(column)[:, None] / shares.sum(axis=1, keepdims=True)
        slopes = np.broadcast_to(len(self.landmarks) + np.arange(self.width), points.shape)
        values = np.hstack([shares, np.clip(points, -FARTHEST, FARTHEST)])
        return np.hstack([items, slopes]).T.astype(np.int32), values.T.astype(np.float32)


def fit_place(column: Column, columns: int) -> list[ColumnEncoder]:
    return [Place.fit(column)]
