"""What the planner knows: a profile of the rows, and the workload of one call."""

import functools
import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nearkin.base.arrays import Floats, Numbers, Sparse
from nearkin.base.checks import is_sparse
from nearkin.engines.contract import Engine, Rows, is_binary
from nearkin.engines.costs import COSTS, Costs
from nearkin.engines.grouped import digests_of
from nearkin.metrics.table import Metric

PROBES = 24  # rows whose neighbours in the sample are looked at
NEIGHBOURS = 6
USUAL_K = 10


class Workload(NamedTuple):
    """What one call asks for."""

    queries: int
    k: int
    is_binary: bool = True  # false for Hamming queries that hold more than zeros and ones


@dataclass(frozen=True)
class Shape:
    dimension: float  # how fast the number of neighbours grows with distance
    closeness: float  # the squared distance to a near row, as a share of that to a typical row
    breadth: float = 1.0  # the number of equal axes that would spread the variance as thinly


class Profile:
    """Rows, dense or CSR, with their metric. Each fact is worked out when it is first needed."""

    def __init__(self, rows: Rows, metric: Metric, costs: Costs = COSTS) -> None:
        self.metric, self.costs, self._factors = metric, costs, rows.factors
        self.count, self.columns = map(int, rows.values.shape)
        self.dtype, self.is_sparse = rows.values.dtype, is_sparse(rows.values)
        self.values = int(rows.values.size)  # of a sparse matrix, those that it stores
        # The rows themselves, until an engine with a copy of its own takes their place.
        self.holder: Rows | Engine = rows
        # The values that a tree was seen to scan for `USUAL_K` neighbours, once one was built.
        self.scanned_by_tree: float | None = None

    @property
    def rows(self) -> Rows:
        holder = self.holder
        return holder if isinstance(holder, Rows) else Rows(holder.values(), self._factors, True)

    def probes(self) -> Floats:
        """A few rows on which to try an engine. Heavy tails and clusters can fool `shape`."""
        rows = self.rows
        return rows.wide(rows.sample(min(self.count, PROBES)))

    @property
    def usual_workload(self) -> Workload:
        """Stands for a long life of searches."""
        return Workload(max(self.count, 10**5), min(USUAL_K, self.count))

    @cached_property
    def copies(self) -> float:
        """About how many times a typical row occurs."""
        return _copies(self.rows)

    @cached_property
    def shape(self) -> Shape:
        return _shape(self.rows, self.metric.stretch(self.columns))

    @cached_property
    def is_binary(self) -> bool:
        return is_binary(self.rows.values)

    @cached_property
    def postings(self) -> float:
        """For sparse rows, the number of values in the columns that a typical row uses."""
        step = max(1, self.count // 1024)
        sample: Sparse = self.rows.values[::step]
        uses = np.unique(sample.indices, return_counts=True)[1] * 1.0
        return float((uses * ((uses - 1) * step + 1)).sum() / sample.shape[0])


def _copies(rows: Rows) -> float:
    count = len(rows.values)
    size = min(count, 4 * math.isqrt(count) + 1)
    digests = np.sort(digests_of(rows.values[_scattered(count, size)]))
    pairs = (np.arange(len(digests)) - np.searchsorted(digests, digests))[digests == digests].sum()
    return float(1 + 2 * pairs * count / len(digests) ** 2)


@functools.lru_cache(8)
def _scattered(count: int, size: int) -> Numbers:
    """Distinct row numbers, some of them close together, since copies often are."""
    return np.unique((np.arange(size) ** 2 * 0.6180339887498949 % 1 * count).astype(np.int64))


def _shape(rows: Rows, stretch: Floats) -> Shape:
    count = len(rows.values)
    sample = rows.wide(rows.sample(min(count, max(256, min(count // 128, 4096)))))
    sample = (sample - sample[0]) * stretch
    sample *= 1 / max(sample.max(), -sample.min(), 1e-300)
    squares = np.einsum("ij,ij->i", sample, sample)
    # Not a matrix product: that would wake BLAS's threads, which then spin beside ours.
    totals = (
        squares[:PROBES, None]
        + squares
        - 2 * np.einsum("ik,kj->ij", sample[:PROBES], sample.T.copy())
    )
    breadth = _breadth(totals)
    totals[totals < 1e-14 * squares[:PROBES, None] + 1e-300] = np.inf
    totals.sort(axis=1)
    near, typical = totals[:, :NEIGHBOURS], totals[:, len(sample) // 2]
    usable = typical < np.inf
    if near.shape[1] < NEIGHBOURS or len(sample) < 2 * NEIGHBOURS or not usable.any():
        return Shape(1.0, 0.0)
    near, typical = near[usable], typical[usable]
    growth = np.log(near[:, -1:] / near[:, :-1]).mean() / 2
    return Shape(
        1 / max(growth, 1e-3), float(np.sort(near[:, 0] / typical)[len(near) // 2]), breadth
    )


def _breadth(totals: Floats) -> float:
    """(Σ λ)² / Σ λ² over the covariance's eigenvalues, from a table of squared distances."""
    apart = totals[:, len(totals) :]
    if not apart.size:
        return 1.0
    # Centring both ways leaves −2 × the products of the centred rows, whose mean square is Σ λ².
    products = apart - apart.mean(axis=0) - apart.mean(axis=1)[:, None] + apart.mean()
    return float(apart.mean() ** 2 / max((products * products).mean(), 1e-300))
