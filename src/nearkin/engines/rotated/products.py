"""Matrix products in 16-bit integers.

They take half the time of float32 and, unlike those of BLAS, their bits depend on neither the CPU,
the batch nor the threads. Each vector is rounded to a grid of its own, whose spacing is its *step*.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from llvmlite import ir
from numba import float32, float64, int16, int32

from nearkin.base.arrays import Floats, Ints, Singles
from nearkin.base.threads import pieces, run
from nearkin.engines.dense.codes import TO_NEAREST
from nearkin.jit.memory import Bundle, aligned, section, view
from nearkin.jit.primitive import I32, Definition, pick, primitive, splat
from nearkin.jit.routines import inlined, routine, separate
from nearkin.jit.runtime import kernel
from nearkin.jit.vector import Vector, convert, full, fused, greater, greatest, lesser, load, store
from nearkin.jit.vector import total as add_up

BAND = 16  # results that are summed side by side; vectors are padded to a multiple of it
PAIR = 32  # a matrix has whole pairs of bands
TOGETHER = 6  # rows that share each load of the matrix
# The norms of the codes on either side. Rounding up to 2¹⁶ terms adds at most 128 to each, and by
# Cauchy–Schwarz no sum exceeds their product, which is below 2³¹.
ROW_NORM, MATRIX_NORM = 16_000.0, 128_000.0


@dataclass
class Bands(Bundle):
    """The vectors that rows are multiplied by."""

    words: Ints  # (bands, pairs of terms, `BAND`)
    steps: Singles

    def vectors(self) -> Floats:
        """As they were rounded."""
        codes = self.words.transpose(0, 2, 1).copy().view(np.int16).reshape(len(self.steps), -1)
        return codes.astype(np.float64) * self.steps[:, None]


def _rounded(vectors: Singles, norm: float) -> tuple[Ints, Singles]:
    padded = np.zeros((len(vectors), -(-vectors.shape[1] // BAND) * BAND), np.float32)
    padded[:, : vectors.shape[1]] = vectors
    words, steps = np.empty((len(padded), padded.shape[1] // 2), "i4"), np.empty(len(padded), "f4")
    _round_rows(padded, norm, words, steps)
    return words, steps


def in_bands(vectors: Singles) -> Bands:
    words, steps = _rounded(np.pad(vectors, ((0, -len(vectors) % PAIR), (0, 0))), MATRIX_NORM)
    bands = aligned((len(words) // BAND, words.shape[1], BAND), np.int32)
    bands[:] = words.reshape(len(bands), BAND, -1).transpose(0, 2, 1)
    return Bands(bands, steps)


def product(rows: Singles, bands: Bands, threads: int) -> Singles:
    """Each row's product with each vector, and zeros up to a whole pair of bands."""
    out = np.empty((len(rows), len(bands.steps)), np.float32)
    parts = pieces(len(rows), -(-len(rows) // (threads * TOGETHER)) * TOGETHER)
    run(lambda part: multiply(bands, *_rounded(rows[part], ROW_NORM), out[part]), parts, threads)
    return out


@routine
def round_row(row: Singles, norm: float, words: Ints) -> tuple[float, float]:
    """Round to codes of about this norm. Returns the step, and the squared norm as rounded."""
    peaks, squares = full(float32(2.0**-50), BAND), full(float32(0), BAND)
    for at in range(0, len(row), BAND):
        some = load(row, at, BAND)
        peaks, squares = greater(peaks, abs(some)), fused(some, some, squares)
    scale = float32(lesser(32_000 / float64(greatest(peaks)), norm / math.sqrt(add_up(squares))))
    squares = full(float32(0), BAND)
    for at in range(0, len(row), BAND):
        rounded = (load(row, at, BAND) * scale + TO_NEAREST) - TO_NEAREST
        squares = fused(rounded, rounded, squares)
        store(view(words, int16), at, convert(rounded, int32))
    step = float64(float32(1) / scale)
    return step, add_up(squares) * step * step


@kernel
def _round_rows(rows: Singles, norm: float, words: Ints, steps: Singles) -> None:
    for at in range(len(rows)):
        steps[at] = round_row(rows[at], norm, words[at])[0]


@primitive
def _add_products(sums: Vector, pairs: Vector, pair: Any) -> Definition:
    """To each lane, add the dot product of its two 16-bit codes and those of `pair`."""

    def emit(context: Any, b: Any, old: Any, left: Any, right: Any) -> Any:
        halves, sides = 2 * sums.lanes, (left, splat(b, right, sums.lanes))
        narrow, wide = ir.VectorType(ir.IntType(16), halves), ir.VectorType(I32, halves)
        products = b.mul(*(b.sext(b.bitcast(side, narrow), wide) for side in sides))
        return b.add(old, b.add(*(pick(b, products, range(at, halves, 2)) for at in (0, 1))))

    return sums, emit


@kernel
def multiply(bands: Bands, rows: Ints, steps: Singles, out: Singles) -> None:
    """Write the products of rounded rows to `out`, which may leave out the last pairs of bands."""
    whole = len(rows) - len(rows) % TOGETHER
    for row in range(0, whole, TOGETHER):
        for band in range(len(out[row]) // BAND):
            _six_rows(bands, band, section(rows, row, row + TOGETHER), steps, out, row)
    for row in range(whole, len(rows)):
        for band in range(0, len(out[row]) // BAND, 2):
            a = b = full(int32(0), BAND)
            for term in range(len(rows[row])):
                a = _add_products(a, load(bands.words[band][term], 0, BAND), rows[row][term])
                b = _add_products(b, load(bands.words[band + 1][term], 0, BAND), rows[row][term])
            _write(bands, band, a, steps[row], out[row])
            _write(bands, band + 1, b, steps[row], out[row])


@inlined
def _write(bands: Bands, band: int, sums: Ints, step: float, out: Singles) -> None:
    store(out, band * BAND, convert(sums, float32) * load(bands.steps, band * BAND, BAND) * step)


@separate
def _six_rows(
    bands: Bands, band: int, rows: Ints, steps: Singles, out: Singles, first: int
) -> None:
    words = bands.words[band]
    a = b = c = d = e = f = full(int32(0), BAND)
    for term in range(len(words)):
        some = load(words[term], 0, BAND)
        a, b = _add_products(a, some, rows[0][term]), _add_products(b, some, rows[1][term])
        c, d = _add_products(c, some, rows[2][term]), _add_products(d, some, rows[3][term])
        e, f = _add_products(e, some, rows[4][term]), _add_products(f, some, rows[5][term])
    _write(bands, band, a, steps[first], out[first])
    _write(bands, band, b, steps[first + 1], out[first + 1])
    _write(bands, band, c, steps[first + 2], out[first + 2])
    _write(bands, band, d, steps[first + 3], out[first + 3])
    _write(bands, band, e, steps[first + 4], out[first + 4])
    _write(bands, band, f, steps[first + 5], out[first + 5])


@kernel
def orthonormalise(vectors: Singles) -> None:
    """Modified Gram–Schmidt, in place, on rows whose length is a multiple of `PAIR`."""
    for row in range(len(vectors)):
        own = vectors[row]
        for earlier in range(row):
            share = -_dot(own, vectors[earlier])
            for at in range(0, len(own), PAIR):
                store(own, at, fused(load(vectors[earlier], at, PAIR), share, load(own, at, PAIR)))
        scale = 1 / math.sqrt(_dot(own, own) + 1e-60)
        for at in range(0, len(own), PAIR):
            store(own, at, load(own, at, PAIR) * scale)


@routine
def _dot(a: Singles, b: Singles) -> float:
    sums = full(float32(0), PAIR)
    for at in range(0, len(a), PAIR):
        sums = fused(load(a, at, PAIR), load(b, at, PAIR), sums)
    return add_up(sums)
