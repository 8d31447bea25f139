"""Rows as the tile reads them, whichever screen made them.

A *screen* is a class of static functions; `angles` and `grid` hold the two that exist.

    encode(codes, coder, step, norm, is_query)   rounds `coder.offset` into `coder.words` and
                                                 leaves three `coder.facts` about it
    aim(codes, metric, block, query, reach, out)  puts a query's reach into the tile's test
    bounds(codes, metric, block, query, row, dot) a lower and an upper bound on one total
    ceiling(metric, block, query, bounds)         upper bounds on totals, from a skim
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.base.arrays import Floats, Ints
from nearkin.engines.dense.cells import CELL, FIRST, LAST, REFERENCE, TYPICAL, UNIT, WORST, Cells
from nearkin.engines.dense.cpu import Tile
from nearkin.engines.dense.space import offset_from, padded
from nearkin.engines.dense.tile import LOSS, ROUNDING, SIZE, SQUARE
from nearkin.engines.distance import expect, read
from nearkin.engines.select import LOOKAHEAD
from nearkin.jit.memory import Bundle, aligned
from nearkin.jit.routines import routine
from nearkin.jit.runtime import kernel
from nearkin.jit.vector import greater

TO_NEAREST = 1.5 * 2.0**23  # adding this to a small float32 drops its fraction
PREFETCH_BYTES = 512  # of a row; the hardware follows on from there
UNDERFLOW = 1e-250  # covers float64 squares that round to zero, and negligible norms
# Two more facts of a query, for inner products: minus its product with the centre, and the error.
SHIFT, SLOP = 3, 4


@dataclass
class Codes(Bundle):
    """Rows in panels of `tile.rows`."""

    tile: Tile
    screen: Any
    words: Ints  # (panels, words per row, rows)
    facts: NDArray[np.float32]  # (panels, 4, rows); the first is NaN where there is no row
    blocks: Floats  # `Cells.shells`, with TYPICAL, WORST and REFERENCE filled in
    error: float  # bounds the relative error of a float32 sum over the columns


@dataclass
class Coder(Bundle):
    """One thread's scratch space for rounding."""

    row: Floats
    offset: Floats
    direction: NDArray[np.float32]
    words: Ints
    starts: Ints  # of a query's sums, for each stretch
    facts: Floats


def make_codes(tile: Tile, screen: Any, cells: Cells, columns: int, places: int) -> Codes:
    """Room for this many rows."""
    panels, steps = places // tile.rows, -(-columns // tile.columns_per_word)
    words = aligned((panels, steps, tile.rows), np.int32)
    facts = aligned((panels, 4, tile.rows), np.float32)
    return Codes(tile, screen, words, facts, cells.shells.copy(), (columns + 32) * 2.0**-23)


def make_coder(columns: int) -> Coder:
    size = padded(columns)
    row, offset = aligned((2, size), np.float64)
    row[:] = 0
    words, starts = aligned((2, size), np.int32)
    starts[:] = 0
    return Coder(
        row, offset, aligned((size,), np.float32), words, starts, aligned((3,), np.float64)
    )


@routine
def encode_block(cells: Cells, codes: Codes, coder: Coder, block: int, first_panel: int) -> None:
    """Write a block's rows to `codes`, starting at `first_panel`."""
    size, numbers, shell = codes.tile.rows, cells.numbers, codes.blocks[block]
    cell, first, last = (
        cells.blocks[block][CELL],
        cells.blocks[block][FIRST],
        cells.blocks[block][LAST],
    )
    scale = 1 / shell[UNIT] if codes.tile.is_dot else 1.0
    summed = worst = reference = 0.0
    for at in range(last - first):
        expect(cells.stored, numbers[min(first + at + LOOKAHEAD, last - 1)], 0, PREFETCH_BYTES)
        read(cells.stored, numbers[first + at], coder.row)
        norm = offset_from(cells.space, cells.centres[cell], coder.row, coder.offset)
        codes.screen.encode(codes, coder, cells.steps[cell], norm, False)
        words, facts = codes.words[first_panel + at // size], codes.facts[first_panel + at // size]
        for step in range(len(words)):
            words[step][at % size] = coder.words[step]
        coder.facts[SIZE] *= scale
        # Less the first row's, squared norms keep their small differences in float32.
        square = coder.facts[SIZE] * coder.facts[SIZE] if codes.tile.form.is_square else 0.0
        reference = reference if at else square
        facts[SQUARE][at % size] = square - reference - abs(square - reference) * ROUNDING
        for fact in range(3):
            facts[fact][at % size] = coder.facts[fact]
        summed, worst = summed + coder.facts[LOSS], greater(worst, coder.facts[LOSS])
    shell[TYPICAL], shell[WORST], shell[REFERENCE] = summed / (last - first), worst, reference
    for at in range(-(-(last - first) // size) * size):
        facts = codes.facts[first_panel + at // size]
        if at >= last - first:
            facts[SIZE][at % size], facts[1][at % size], facts[LOSS][at % size] = np.nan, 0, 0
            facts[SQUARE][at % size] = 0
            for step in range(len(codes.words[0])):
                codes.words[first_panel + at // size][step][at % size] = 0
        if codes.tile.is_dot:
            facts[LOSS][at % size] = greater(facts[LOSS][at % size], shell[TYPICAL])


@kernel
def encode_blocks(cells: Cells, codes: Codes, coder: Coder, first: int, last: int) -> None:
    """Write these blocks to their own places in `codes`."""
    for block in range(first, last):
        encode_block(cells, codes, coder, block, cells.blocks[block][FIRST] // codes.tile.rows)
