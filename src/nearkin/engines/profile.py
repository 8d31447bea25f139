"""What a small sample says about the rows. It guides choices that affect speed alone."""

import functools
import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from nearkin.engines.contract import Rows

PROBES = 24  # rows whose neighbours in the sample are looked at
NEIGHBOURS = 6


@dataclass(frozen=True)
class Shape:
    dimension: float  # how fast the number of neighbours grows with distance
    closeness: float  # the squared distance to a near row, as a share of that to a typical row


def copies(rows: Rows) -> float:
    """About how many times a typical row occurs."""
    count, columns = rows.values.shape
    size = min(count, 4 * math.isqrt(count) + 1)
    sample = rows.values[_scattered(count, size)]
    digests = np.sort(np.einsum("ij,j->i", sample, np.sqrt(np.arange(columns) + math.pi)))
    pairs = (np.arange(len(digests)) - np.searchsorted(digests, digests))[digests == digests].sum()
    return float(1 + 2 * pairs * count / len(digests) ** 2)


@functools.lru_cache(8)
def _scattered(count: int, size: int) -> NDArray[np.int64]:
    """Distinct row numbers, some of them close together, since copies often are."""
    return np.unique((np.arange(size) ** 2 * 0.6180339887498949 % 1 * count).astype(np.int64))


def shape(rows: Rows, stretch: NDArray[np.float64]) -> Shape:
    count = len(rows.values)
    sample = rows.wide(rows.sample(min(count, max(256, min(count // 128, 4096)))))
    sample = (sample - sample[0]) * stretch
    sample *= 1 / max(sample.max(), -sample.min(), 1e-300)
    squares = np.einsum("ij,ij->i", sample, sample)
    # Not a matrix product: that would wake BLAS's threads, which then spin beside ours.
    totals = squares[:PROBES, None] + squares - 2 * np.einsum("ik,jk->ij", sample[:PROBES], sample)
    totals[totals < 1e-14 * squares[:PROBES, None] + 1e-300] = np.inf
    totals.sort(axis=1)
    near, typical = totals[:, :NEIGHBOURS], totals[:, len(sample) // 2]
    usable = typical < np.inf
    if near.shape[1] < NEIGHBOURS or len(sample) < 2 * NEIGHBOURS or not usable.any():
        return Shape(1.0, 0.0)
    near, typical = near[usable], typical[usable]
    growth = np.log(near[:, -1:] / near[:, :-1]).mean() / 2
    return Shape(1 / max(growth, 1e-3), float(np.sort(near[:, 0] / typical)[len(near) // 2]))
