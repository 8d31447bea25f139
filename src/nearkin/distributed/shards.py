"""What runs on the workers: measuring columns, building a shard, searching it, merging lists.

A row's *position* is its number among all rows. Its *tag* is its id or its target, and travels with
it in the lists.
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nearkin.base.arrays import Array
from nearkin.base.checks import Limits, check_queries, check_rows, is_sparse
from nearkin.base.results import merge
from nearkin.base.threads import pieces
from nearkin.index import Index
from nearkin.metrics.fitted import FittedMetric
from nearkin.metrics.preparations import CHUNK_CELLS

BUILD = "nearkin_build"  # the name of the tasks whose results are shards


class Moments(NamedTuple):
    """By column, leaving out NaN: how many values, their mean, and their squared deviations."""

    counts: Array
    means: Array
    squares: Array  # summed; or the matrix of summed products


def combined(parts: Sequence[Moments | None]) -> Moments | None:
    """The moments of all these rows together, by Chan's formula, which subtracts no large sums."""
    whole = None
    for part in filter(None, parts):
        if whole is not None:
            counts, gaps = whole.counts + part.counts, part.means - whole.means
            share = part.counts / np.maximum(counts, 1)
            between = gaps * (gaps if part.squares.ndim == 1 else gaps[:, None])
            squares = whole.squares + part.squares + between * whole.counts * share
            part = Moments(counts, whole.means + gaps * share, squares)
        whole = part
    return whole


@dataclass(frozen=True)
class Scaling:
    means: Array
    deviations: Array

    def __call__(self, values: Any) -> Array:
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


def moments(part: Any, number: int, limits: Limits, has_products: bool) -> Moments | None:
    """Those of one part's rows, if it has any."""
    table = part[0] if isinstance(part, tuple) else part
    if not table.shape[0]:
        return None
    with _blaming("rows", number):
        rows = check_rows(table, limits, 1)
        if is_sparse(rows):
            raise ValueError("sparse rows cannot be standardised, nor take this metric.")
    found = []
    for some in pieces(len(rows), CHUNK_CELLS // rows.shape[1]):
        values = rows[some].astype(np.float64)
        counts = len(values) - np.isnan(values).sum(axis=0)
        origin = np.nan_to_num(np.fmin.reduce(values))  # so that a constant column gives exactly 0
        values -= origin
        means = np.nansum(values, axis=0) / np.maximum(counts, 1)
        values = np.nan_to_num(values - means, copy=False)
        squares = np.einsum("ij,ik->jk" if has_products else "ij,ij->j", values, values)
        found.append(Moments(counts, origin + means, squares))
    return combined(found)


def build(
    part: Any,
    number: int,
    fitted: FittedMetric,
    scaling: Scaling | None,
    check_tags: Callable[[Any, int], Array],
) -> Shard:
    table, tags = part if isinstance(part, tuple) else (part, None)
    if not table.shape[0] and (tags is None or not len(tags)):
        return Shard(None, None)
    with _blaming("rows", number):
        tags = None if tags is None else check_tags(tags, table.shape[0])
        rows = check_rows(table, fitted.limits, 1)
        rows = scaling(rows) if scaling else rows
        fitted.metric.check(rows, "rows")
        return Shard(Index.from_checked(rows, fitted, None, 1), tags)


def describe(shard: Shard, has_classes: bool) -> tuple[int, Array | None]:
    """How many rows it has, and its distinct tags or else an empty array of their type."""
    count = len(shard.index or ())
    if shard.tags is None:
        return count, None
    return count, np.unique(shard.tags) if has_classes else shard.tags[:0].copy()


def ready(queries: Any, columns: int, fitted: FittedMetric, scaling: Scaling | None) -> Any:
    """Queries as every shard takes them."""
    checked = check_queries(queries, columns, fitted.limits, 1)
    checked = scaling(checked) if scaling else checked
    fitted.metric.check(checked, "queries")
    return checked


def ready_part(queries: Any, number: int, *arguments: Any) -> Any:
    with _blaming("queries", number):
        return ready(queries, *arguments)


def search(shard: Shard, queries: Any, k: int, start: int) -> Found:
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
