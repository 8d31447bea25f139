"""What runs on the workers: measuring columns, building a shard, searching it, merging lists.

A row's *position* is its number among all rows. Its *tag* is its id or its target, and travels with
it in the lists.
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nearkin.base.arrays import Array, Matrix, MatrixLike
from nearkin.base.checks import Limits, check_queries, check_rows, is_sparse
from nearkin.base.results import merge
from nearkin.base.threads import pieces
from nearkin.index import Index
from nearkin.metrics.fitted import FittedMetric
from nearkin.metrics.moments import Extent, Moments, sample
from nearkin.metrics.preparations import CHUNK_CELLS

BUILD = "nearkin_build"  # the name of the tasks whose results are shards

Part = Any  # a computed partition, from any library that Dask wraps; or a pair of it and its tags
Summary = tuple[Moments, Array]  # and a sample of the rows


@dataclass(frozen=True)
class Scaling:
    means: Array
    deviations: Array

    def __call__(self, values: Matrix) -> Array:
        """As in scikit-learn, float32 stays float32."""
        values = values.toarray() if is_sparse(values) else values
        scaled = np.empty(values.shape, np.float32 if values.dtype == np.float32 else np.float64)
        for part in pieces(len(values), CHUNK_CELLS // values.shape[1]):
            scaled[part] = (values[part] - self.means) / self.deviations
        return scaled


@dataclass(frozen=True)
class Shard:
    index: Index | None  # None if it has no rows
    tags: Array | None

    def __sizeof__(self) -> int:
        """Dask weighs this when it places tasks and when it spills to disk."""
        rows = self.index.nbytes if self.index else 0
        return rows + (0 if self.tags is None else self.tags.nbytes)


class Found(NamedTuple):
    """Three arrays of shape (queries, k), or narrower if there are fewer than k rows."""

    distances: Array
    positions: Array
    tags: Array | None


@contextlib.contextmanager
def _blaming(what: str, number: int) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"In partition {number} of the {what}: {error}") from error


def _dense_rows(part: Part, number: int, limits: Limits) -> Array | None:
    table = part[0] if isinstance(part, tuple) else part
    if not table.shape[0]:
        return None
    with _blaming("rows", number):
        rows = check_rows(table, limits, 1)
        if is_sparse(rows):
            raise ValueError("sparse rows cannot be standardised, nor take this metric.")
    return rows


def extent(part: Part, number: int, limits: Limits) -> tuple[int, Extent | None]:
    """How many rows a part has, and their extent if it has any."""
    rows = _dense_rows(part, number, limits)
    return (0, None) if rows is None else (len(rows), Extent.of(rows))


def summary(
    part: Part, number: int, limits: Limits, whole: Extent, span: tuple[int, int], products: bool
) -> Summary:
    """That of a part with rows. `span` holds its first row's position and the count of all rows."""
    rows = _dense_rows(part, number, limits)
    assert rows is not None
    return Moments.of(rows, whole, has_products=products), sample(rows, *span)


def combined(parts: Sequence[Summary]) -> Summary:
    """The summary of all these parts together."""
    moments, samples = zip(*parts, strict=True)
    return sum(moments[1:], moments[0]), np.concatenate(samples)


def build(
    part: Part,
    number: int,
    fitted: FittedMetric,
    scaling: Scaling | None,
    check_tags: Callable[[Any, int], Array],
    recall: float,
) -> Shard:
    table, tags = part if isinstance(part, tuple) else (part, None)
    if not table.shape[0] and (tags is None or not len(tags)):
        return Shard(None, None)
    with _blaming("rows", number):
        tags = None if tags is None else check_tags(tags, table.shape[0])
        rows = check_rows(table, fitted.limits, 1)
        rows = scaling(rows) if scaling else rows
        fitted.metric.check(rows, "rows")
        index = Index.from_checked(rows, fitted, None, 1, recall=recall)
    if recall < 1:
        index.compact()  # trains it here, so that no search task waits for that
    return Shard(index, tags)


def describe(shard: Shard, has_classes: bool) -> tuple[int, Array | None]:
    """How many rows it has, and its distinct tags or else an empty array of their type."""
    count = len(shard.index or ())
    if shard.tags is None:
        return count, None
    return count, np.unique(shard.tags) if has_classes else shard.tags[:0].copy()


def ready(
    queries: MatrixLike, columns: int, fitted: FittedMetric, scaling: Scaling | None
) -> Matrix:
    """Queries as every shard takes them."""
    checked = check_queries(queries, columns, fitted.limits, 1)
    checked = scaling(checked) if scaling else checked
    fitted.metric.check(checked, "queries")
    return checked


def ready_part(queries: Part, number: int, *arguments: Any) -> Matrix:
    with _blaming("queries", number):
        return ready(queries, *arguments)


def search(shard: Shard, queries: Matrix, k: int, start: int) -> Found:
    assert shard.index is not None
    distances, numbers = shard.index.search(queries, min(k, len(shard.index)))
    return Found(distances, numbers + start, None if shard.tags is None else shard.tags[numbers])


def merged(k: int, lists: Sequence[Found]) -> Found:
    """The best k of lists from different shards."""
    # Each position also notes its column, which keeps the order and tells where its tag is.
    width, keyed, done = sum(own.positions.shape[1] for own in lists), [], 0
    for distances, positions, _ in lists:
        keyed.append((distances, positions * width + np.arange(done, done + positions.shape[1])))
        done += positions.shape[1]
    distances, keys = merge(keyed, k)
    positions, columns = np.divmod(keys, width)
    tags = [own.tags for own in lists if own.tags is not None]
    return Found(
        distances, positions, np.take_along_axis(np.hstack(tags), columns, 1) if tags else None
    )
