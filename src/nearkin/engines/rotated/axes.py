"""The rows' principal axes, found from a sample.

Any orthonormal axes give right answers. Good ones put most of each distance in the first few.
"""

import math
from dataclasses import dataclass

import numpy as np

from nearkin.base.arrays import Floats, Singles
from nearkin.engines.contract import Rows
from nearkin.engines.dense.space import pad
from nearkin.engines.rotated.products import ROW_NORM, Bands, in_bands, orthonormalise, product
from nearkin.jit.memory import Bundle

MOST_SKEW = 2.0**-8  # axes that are farther from orthonormal ones are of no use
OUTLYING = 3  # times the median norm; a sample's longer rows are shortened to it
RIDGE = 1e-4  # of the total variance, added on every axis so that flat rows have axes too
LEAST_SAMPLE, SAMPLE_PER_AXIS = 2048, 6
ROUNDS = 3
COVARIANCE_COLUMNS = 1024  # for wider rows, using the sample twice is the cheaper way


@dataclass
class Axes(Bundle):
    """A row's *offset* is `(row - centre) * scales`, and its *head* is that along the axes."""

    centre: Floats  # padded, as are the scales
    scales: Floats  # the metric's stretch, over `unit`
    unit: float  # a power of two near the length of a typical row
    bands: Bands
    # As shares of an offset's norm, these bound how far it moves when it is rounded to 16 bits,
    # and how far the head of that is from its head on truly orthonormal axes.
    rounding: float
    skew: float


def make_axes(centre: Floats, stretch: Floats, unit: float, vectors: Singles) -> Axes:
    """Axes along these vectors, or else along the first columns if they are not orthonormal."""
    (count, columns), bands = vectors.shape, in_bands(vectors)
    rounded = bands.vectors()[:count]
    errors = rounded @ rounded.T - np.eye(count)
    # |σ − 1| ≤ 0.51 |σ² − 1| for each singular value σ near 1, and ‖E‖₂⁴ ≤ ‖E⁴‖_F.
    skew = 0.51 * float(np.linalg.norm(np.linalg.matrix_power(errors, 4))) ** 0.25
    if not skew <= MOST_SKEW:
        return make_axes(centre, stretch, unit, np.eye(count, columns, dtype=np.float32))
    # Float32 sums add a little. Coarse steps keep the last bits of BLAS out of every probe.
    skew = math.ceil((skew + (columns / 8 + 32) * 2.0**-24) * 2**16) / 2**16
    rounding = (0.51 * math.sqrt(columns) + 0.01) / ROW_NORM
    return Axes(pad(centre[None])[0], pad(stretch[None] / unit)[0], unit, bands, rounding, skew)


def find_axes(
    rows: Rows, stretch: Floats, count: int, threads: int
) -> tuple[Floats, float, Singles, Floats]:
    """A centre, a unit, up to `count` axes, and the share of the variance that lies along each."""
    sampled = min(len(rows.values), max(LEAST_SAMPLE, SAMPLE_PER_AXIS * count))
    centre, unit, sample = _centred(rows.wide(rows.sample(sampled)), stretch)
    columns, across = sample.shape[1], in_bands(sample.T)
    variances = np.einsum("ij,ij->j", sample, sample)
    whole = variances.sum() + np.float32(1e-9)
    if columns <= COVARIANCE_COLUMNS:
        factors = [in_bands(product(sample.T, across, threads)[:, :columns])]
    else:
        factors = [in_bands(sample), across]
    # Orthogonal iteration, from the columns that vary most.
    count = min(count, columns)
    vectors = np.zeros((count, len(across.steps)), np.float32)
    vectors[np.arange(count), np.argsort(-variances, kind="stable")[:count]] = 1
    for _ in range(ROUNDS):
        spread = product(vectors[:, :columns], factors[0], threads)
        for factor in factors[1:]:
            spread = product(spread[:, :sampled], factor, threads)
        shares = np.einsum("ij,ij->i", spread, vectors) / whole
        vectors = spread / whole + np.float32(RIDGE) * vectors
        orthonormalise(vectors)
    order = np.argsort(-shares, kind="stable")
    vectors = vectors[order]
    orthonormalise(vectors)  # a second pass removes what rounding left of the first
    return centre, unit, vectors[:, :columns], shares[order].astype(np.float64)


def _centred(sample: Floats, stretch: Floats) -> tuple[Floats, float, Singles]:
    """A centre and a unit that outliers cannot drag along, and the sample's offsets."""
    rough = np.median(sample[:31], axis=0)
    sample -= rough
    sample *= stretch
    norms = np.sqrt(np.einsum("ij,ij->i", sample, sample))
    typical = float(np.median(norms)) or float(norms.max())
    unit = 2.0 ** max(math.frexp(typical)[1] - 1, -400)
    longest = max(OUTLYING * typical, unit)
    kept = longest / np.maximum(norms, longest)
    offsets = np.multiply(sample, kept[:, None] / unit, np.empty(sample.shape, np.float32))
    shift = offsets.sum(axis=0) / np.float32(kept.sum())
    offsets -= shift
    return (
        rough + unit * shift.astype(np.float64) / np.where(stretch > 0, stretch, 1),
        unit,
        offsets,
    )
