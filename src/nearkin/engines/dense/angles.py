"""The screen for squared differences and inner products. docs/exactness.md proves its bounds.

A vector is split into a norm and a direction. The direction is scaled as far as the tile allows
and rounded. Its facts are the norm (SIZE), 1 / ‖codes‖ (WEIGHT), and a bound on the angle between
the codes and the true direction (LOSS).
"""

import math
from typing import Any

import numpy as np
from numba import float32, float64, int8, int32

from nearkin.base.arrays import Floats, Ints, Singles
from nearkin.engines.dense.cells import OUTER, REFERENCE, TYPICAL, UNIT, WORST
from nearkin.engines.dense.codes import SHIFT, SLOP, TO_NEAREST, UNDERFLOW, Coder, Codes
from nearkin.engines.dense.cpu import Tile
from nearkin.engines.dense.space import NEGLIGIBLE, STRIDE
from nearkin.engines.dense.tile import (
    GAIN,
    LIMIT,
    LOSS,
    ROUNDING,
    SIZE,
    SPREAD,
    SQUARE,
    STRETCH,
    WEIGHT,
)
from nearkin.engines.distance import KernelMetric
from nearkin.jit.memory import view
from nearkin.jit.routines import inlined
from nearkin.jit.vector import (
    convert,
    fold,
    full,
    greater,
    greatest,
    lesser,
    load,
    multiply_add,
    store,
    total,
)

STRETCH_COLUMNS = 4 * STRETCH
# By Cauchy–Schwarz a sum cannot overflow while the codes that feed it have a norm below the root
# of its largest value. Rounding adds at most half the root of their number to that norm.
NARROW_NORM = math.sqrt(2**15 - 1) - 0.01
WIDE_NORM = 40_000.0
UNDERFLOW32 = 2.0**-60  # covers float32 products that round to zero, in a block's unit
FARTHEST_QUERY = 2.0**40  # in a block's unit; beyond it float32 could overflow


@inlined
def narrow_scale(squares: Singles, columns: int) -> float:
    """The largest scale for 16-bit sums over so many columns, given their squares by lane."""
    by_byte = fold(squares, 4)  # a word's first two codes feed one sum, and its last two another
    heaviest = greater(by_byte[0] + by_byte[1], by_byte[2] + by_byte[3])
    return float32(NARROW_NORM - math.sqrt(columns / 2) / 2) / math.sqrt(heaviest)


@inlined
def start_of_sums(tile: Tile, sums: Ints) -> int:
    """The word that cancels the rows' offset, given a query's codes added up by byte."""
    low, high = -tile.offset * (sums[0] + sums[1]), -tile.offset * (sums[2] + sums[3])
    return (low & 0xFFFF) | (high << 16) if tile.narrow else low + high


@inlined
def _direction(tile: Tile, coder: Coder, inverse_norm: float) -> float:
    """Write the unit vector along `coder.offset`. Returns the largest scale that it can take."""
    peaks, by_norm = full(float32(1e-6), STRIDE), float32(WIDE_NORM)
    for first in range(0, len(coder.offset), STRETCH_COLUMNS):
        squares = full(float32(0), STRIDE)
        for at in range(first, lesser(first + STRETCH_COLUMNS, len(coder.offset)), STRIDE):
            some = convert(load(coder.offset, at, STRIDE) * inverse_norm, float32)
            store(coder.direction, at, some)
            peaks, squares = greater(peaks, abs(some)), multiply_add(some, some, squares)
        if tile.narrow:
            by_norm = lesser(by_norm, narrow_scale(squares, STRETCH_COLUMNS))
    return lesser(float32(tile.largest_code) / greatest(peaks), by_norm)


@inlined
def _note_start(tile: Tile, starts: Ints, stretch: int, sums: Ints) -> None:
    if tile.narrow:
        starts[stretch] = start_of_sums(tile, sums)
    else:
        starts[0] = (starts[0] if stretch else 0) + start_of_sums(tile, sums)


class Angles:
    @staticmethod
    def encode(codes: Codes, coder: Coder, step: float, norm: float, is_query: bool) -> None:
        """A query's sums start at values that cancel the offset in the rows' codes."""
        tile, facts = codes.tile, coder.facts
        scale = _direction(tile, coder, 1 / norm if norm else 0.0)
        if tile.is_float:
            for at in range(0, len(coder.direction), STRIDE):
                store(view(coder.words, float32), at, load(coder.direction, at, STRIDE))
            facts[SIZE], facts[WEIGHT], facts[LOSS] = norm, 1.0, 2.0**-22
            return
        squares = losses = full(float32(0), STRIDE)
        offset = 0 if is_query else tile.offset
        for first in range(0, len(coder.direction), STRETCH_COLUMNS):
            sums = full(int32(0), STRIDE)
            for at in range(first, lesser(first + STRETCH_COLUMNS, len(coder.direction)), STRIDE):
                scaled = load(coder.direction, at, STRIDE) * scale
                rounded = (scaled + TO_NEAREST) - TO_NEAREST
                losses = multiply_add(scaled - rounded, scaled - rounded, losses)
                squares = multiply_add(rounded, rounded, squares)
                sums += convert(rounded, int32)
                store(view(coder.words, int8), at, convert(rounded, int32) + offset)
            if is_query:
                _note_start(tile, coder.starts, first // STRETCH_COLUMNS, fold(sums, 4))
        sine = float64(math.sqrt(total(losses)) / scale)
        facts[SIZE], facts[WEIGHT] = norm, float32(1) / math.sqrt(greater(total(squares), 1))
        facts[LOSS] = sine * (1 + sine * sine) * (1 + codes.error) + 2.0**-21

    @staticmethod
    def aim(
        codes: Codes, metric: KernelMetric, block: Floats, query: Floats, reach: float, out: Any
    ) -> None:
        per_unit, angle = 1 / block[UNIT], query[LOSS]
        if metric.form.is_product:  # in units of the query's norm, doubled like the other case
            norm = sideways = 1.0
            limit = (
                2 * (reach - query[SHIFT] + _product_floor(block, query)) * per_unit / query[SIZE]
            )
        else:
            norm = query[SIZE] * per_unit
            reach = (reach * (1 + metric.slack) + UNDERFLOW) * per_unit * per_unit
            sideways = lesser(norm, math.sqrt(reach))
            limit = reach - (norm * norm + block[REFERENCE]) * (1 - metric.slack)
        by_row = sideways + norm * block[WORST]
        by_query = angle * (sideways + norm * angle) + norm * codes.error
        out[GAIN] = 2 * norm * query[WEIGHT]
        out[SPREAD] = 2 * (by_row + by_query / block[TYPICAL]) * (1 + ROUNDING)
        out[LIMIT] = limit + abs(limit) * ROUNDING + UNDERFLOW32
        if norm > FARTHEST_QUERY or (metric.form.is_product and query[SIZE] == 0):
            out[GAIN], out[SPREAD], out[LIMIT] = 0, 0, np.inf

    @staticmethod
    def ceiling(metric: KernelMetric, block: Floats, query: Floats, bounds: Any) -> Any:
        """Upper bounds on totals, from the tile's bounds for an endless reach and −spread."""
        unit, norm, bounds = block[UNIT], query[SIZE], convert(bounds, float64)
        margin = (abs(bounds) + 2) * (2 * ROUNDING)  # no size is above 1
        if metric.form.is_product:
            return (bounds + margin) * (0.5 * unit * norm) + (
                query[SHIFT] + _product_floor(block, query)
            )
        return (bounds + margin + block[REFERENCE]) * (unit * unit) + (
            norm * norm * (1 + metric.slack) + UNDERFLOW
        )

    @staticmethod
    def bounds(
        codes: Codes, metric: KernelMetric, block: Floats, query: Floats, row: Any, dot: Any
    ) -> tuple[float, float]:
        norm, angle = row[SIZE] * block[UNIT], row[LOSS] + query[LOSS]
        cosine = float64(dot) * row[WEIGHT] * query[WEIGHT]
        sine = math.sqrt(float32(greater(1 - cosine * cosine, 0.0) + 3 * codes.error))
        both = norm * query[SIZE]
        error = both * (angle * (sine + 0.5 * angle) + codes.error)
        if metric.form.is_product:
            estimate, error = query[SHIFT] - both * cosine, error + _product_floor(block, query)
        else:
            per_square = block[UNIT] * block[UNIT]
            squares = (block[REFERENCE] + row[SQUARE]) * per_square + query[SIZE] * query[SIZE]
            floor = (3 * ROUNDING * abs(row[SQUARE]) + UNDERFLOW32) * per_square + UNDERFLOW
            estimate = squares - 2 * both * cosine
            error = 2 * error + (metric.slack + UNDERFLOW32) * squares + floor
        return estimate - error, estimate + error


@inlined
def _product_floor(block: Floats, query: Floats) -> Any:
    """Covers the shift, products that underflow, and vectors whose norm was taken as zero."""
    tiny = UNDERFLOW32 * block[UNIT] * query[SIZE] + query[SLOP]
    return tiny + NEGLIGIBLE * (block[OUTER] + query[SIZE]) + UNDERFLOW
