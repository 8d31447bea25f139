"""Round rows and queries to codes, and measure what the rounding lost.

A vector is taken relative to its cell's centre, and split into a *norm* and a direction. The
direction is scaled as far as the tile allows and rounded. Its *weight* is 1 / ‖codes‖, and its
*angle* bounds the angle between the codes and the true direction.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import float32, float64, int8, int32
from numpy.typing import NDArray

from nearkin.engines.dense.cells import CELL, FIRST, LAST, STRIDE, UNIT, Cells, offset_from, padded
from nearkin.engines.dense.cpu import Tile
from nearkin.engines.dense.tile import ANGLE, NORM, STRETCH, WEIGHT
from nearkin.engines.distance import Floats, expect, read
from nearkin.engines.jit.memory import Bundle, aligned, view
from nearkin.engines.jit.runtime import inlined, kernel, routine
from nearkin.engines.jit.vector import (
    convert,
    fold,
    full,
    greater,
    greatest,
    load,
    multiply_add,
    store,
    total,
)
from nearkin.engines.ranking import Ints
from nearkin.engines.select import LOOKAHEAD

STRETCH_COLUMNS = 4 * STRETCH
# By Cauchy–Schwarz a sum cannot overflow while the codes that feed it have a norm below the root
# of its largest value. Rounding adds at most half the root of their number to that norm.
NARROW_NORM = math.sqrt(2**15 - 1) - math.sqrt(STRETCH_COLUMNS / 2) / 2 - 0.01
WIDE_NORM = 40_000.0
TO_NEAREST = 1.5 * 2.0**23  # adding this to a small float32 drops its fraction
NEGLIGIBLE = 1e-280  # a squared norm below this is taken as zero
TYPICAL, WORST = range(2)


@dataclass
class Codes(Bundle):
    """Rows as the tile reads them, in panels of `tile.rows`."""

    tile: Tile
    words: Ints  # (panels, words per row, rows)
    facts: NDArray[np.float32]  # (panels, 3, rows); norms are in their block's unit, NaN if padding
    angles: Floats  # for each block, the TYPICAL and the WORST
    error: float  # bounds the error of a computed cosine


@dataclass
class Coder(Bundle):
    """One thread's scratch space for rounding."""

    row: Floats
    offset: Floats
    direction: NDArray[np.float32]
    words: Ints


def words_per_row(tile: Tile, columns: int) -> int:
    return -(-columns // tile.columns_per_word)


def make_codes(tile: Tile, columns: int, panels: int, blocks: int) -> Codes:
    """Room for this many panels."""
    words = aligned((panels, words_per_row(tile, columns), tile.rows), np.int32)
    facts = aligned((panels, 3, tile.rows), np.float32)
    return Codes(tile, words, facts, np.empty((blocks, 2)), (columns + 32) * 2.0**-23)


def make_coder(columns: int) -> Coder:
    size = padded(columns)
    row = aligned((size,), np.float64)
    row[:] = 0
    return Coder(
        row,
        aligned((size,), np.float64),
        aligned((size,), np.float32),
        aligned((size + size // STRETCH_COLUMNS + 1,), np.int32),
    )


@inlined
def _direction(tile: Tile, coder: Coder, inverse_norm: float) -> Any:
    """Write the unit vector along `coder.offset`. Returns the largest scale that it can take."""
    peaks, heaviest = full(float32(1e-6), STRIDE), float32(1e-6)
    for first in range(0, len(coder.offset), STRETCH_COLUMNS):
        squares = full(float32(0), STRIDE)
        for at in range(first, min(first + STRETCH_COLUMNS, len(coder.offset)), STRIDE):
            some = convert(load(coder.offset, at, STRIDE) * inverse_norm, float32)
            store(coder.direction, at, some)
            peaks, squares = greater(peaks, abs(some)), multiply_add(some, some, squares)
        if tile.narrow:  # a word's first two codes feed one sum, and its last two another
            by_byte = fold(squares, 4)
            heaviest = max(heaviest, max(by_byte[0] + by_byte[1], by_byte[2] + by_byte[3]))
    by_norm = float32(NARROW_NORM) / math.sqrt(heaviest) if tile.narrow else float32(WIDE_NORM)
    return min(float32(tile.largest_code) / greatest(peaks), by_norm)


@routine
def encode(codes: Codes, coder: Coder, square: float, is_query: bool) -> tuple[float, float]:
    """Round `coder.offset`, whose squared norm is `square`, into `coder.words`.

    Returns the weight and the angle. A query's codes are followed by the values at which its sums
    start, which cancel the offset in the rows' codes.
    """
    tile, steps = codes.tile, len(codes.words[0])
    scale = _direction(tile, coder, 1 / math.sqrt(square) if square >= NEGLIGIBLE else 0.0)
    if tile.is_float:
        for at in range(0, len(coder.direction), STRIDE):
            store(view(coder.words, float32), at, load(coder.direction, at, STRIDE))
        coder.words[steps] = 0
        return 1.0, 2.0**-22
    squares = losses = full(float32(0), STRIDE)
    offset, starts = 0 if is_query else tile.offset, len(coder.direction)
    coder.words[starts] = 0
    for first in range(0, len(coder.direction), STRETCH_COLUMNS):
        sums = full(int32(0), STRIDE)
        for at in range(first, min(first + STRETCH_COLUMNS, len(coder.direction)), STRIDE):
            scaled = load(coder.direction, at, STRIDE) * scale
            rounded = (scaled + TO_NEAREST) - TO_NEAREST
            losses = multiply_add(scaled - rounded, scaled - rounded, losses)
            squares = multiply_add(rounded, rounded, squares)
            sums += convert(rounded, int32)
            store(view(coder.words, int8), at, convert(rounded, int32) + offset)
        if is_query:
            _note_start(tile, coder.words, starts, first // STRETCH_COLUMNS, fold(sums, 4))
    if is_query:
        for stretch in range(-(-steps // STRETCH) if tile.narrow else 1):
            coder.words[steps + stretch] = coder.words[starts + stretch]
    sine = float64(math.sqrt(total(losses)) / scale)
    angle = sine * (1 + sine * sine) * (1 + codes.error) + 2.0**-21
    return 1 / float64(math.sqrt(max(total(squares), float32(1)))), angle


@inlined
def _note_start(tile: Tile, words: Ints, starts: int, stretch: int, sums: Any) -> None:
    low, high = -tile.offset * (sums[0] + sums[1]), -tile.offset * (sums[2] + sums[3])
    if tile.narrow:
        words[starts + stretch] = (low & 0xFFFF) | (high << 16)
    else:
        words[starts] += low + high


@routine
def encode_block(cells: Cells, codes: Codes, coder: Coder, block: int, first_panel: int) -> None:
    """Write a block's rows to `codes`, starting at `first_panel`."""
    size, numbers, bounds = codes.tile.rows, cells.numbers, cells.blocks[block]
    first, last, per_unit = bounds[FIRST], bounds[LAST], 1 / cells.shells[block][UNIT]
    summed = worst = 0.0
    for place in range(first, last):
        expect(cells.stored, numbers[min(place + LOOKAHEAD, last - 1)])
        read(cells.stored, numbers[place], coder.row)
        square = offset_from(cells.centres[bounds[CELL]], coder.row, coder.offset)
        weight, angle = encode(codes, coder, square, False)
        panel, lane = first_panel + (place - first) // size, (place - first) % size
        for step in range(len(codes.words[panel])):
            codes.words[panel][step][lane] = coder.words[step]
        facts = codes.facts[panel]
        facts[NORM][lane] = math.sqrt(square) * per_unit if square >= NEGLIGIBLE else 0.0
        facts[WEIGHT][lane], facts[ANGLE][lane] = weight, angle
        summed, worst = summed + angle, max(worst, angle)
    typical = summed / (last - first)
    codes.angles[block][TYPICAL], codes.angles[block][WORST] = typical, worst
    for at in range(-(-(last - first) // size) * size):
        facts, lane = codes.facts[first_panel + at // size], at % size
        facts[ANGLE][lane] = max(facts[ANGLE][lane], typical)
        if at >= last - first:
            facts[NORM][lane] = np.nan
            for step in range(len(codes.words[0])):
                codes.words[first_panel + at // size][step][lane] = 0


@kernel
def encode_blocks(cells: Cells, codes: Codes, coder: Coder, first: int, last: int) -> None:
    """Write these blocks to their own places in `codes`."""
    for block in range(first, last):
        encode_block(cells, codes, coder, block, cells.blocks[block][FIRST] // codes.tile.rows)
