"""Group the rows into cells, and each cell into blocks.

Codes are finer the closer rows lie to their centre, so data with structure gets several *cells*.
Within a cell, rows are sorted by their distance from the centre and cut into *blocks* that fit the
cache. Each block is a shell around the centre, which a query skips if its reach does not touch it.
How rows are grouped affects speed alone.
"""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import float64
from numpy.typing import NDArray

from nearkin.base.arrays import Floats, Ints
from nearkin.base.threads import pieces, run
from nearkin.engines.contract import Rows
from nearkin.engines.dense.planes import Planes, bisect, find_centre, home
from nearkin.engines.dense.space import NormedSpace, make_space, offset_from, pad, padded
from nearkin.engines.distance import Stored, read, store_rows
from nearkin.jit.memory import Bundle, view
from nearkin.jit.runtime import kernel
from nearkin.metrics.table import Metric

MOST_CELLS = 2**10
SAMPLE_PER_CELL = 24
NEAR_ORIGIN = 0.2  # the squared norm of such a centre, as a share of a typical row's
# A row's sort key: its cell, the top bits of its norm as a float64, its number.
NUMBER_BITS, NORM_BITS = 31, 20
# The share of values that a grid leaves unclipped. For a sum, a wider grid would add as much in
# rounding as it saves in clipping.
UNCLIPPED_VALUES, UNCLIPPED_ROWS = 0.998, 0.99

CELL, FIRST, LAST = range(3)  # a block's cell and range of places
# A shell: bounds on its rows' norms, a power of two above them, its cell's grid step, and room for
# three facts about its codes.
INNER, OUTER, UNIT, STEP, TYPICAL, WORST, REFERENCE = range(7)


@dataclass
class Cells(Bundle):
    stored: Stored
    space: NormedSpace
    planes: Planes
    centres: Floats
    steps: Floats
    numbers: Ints  # the row number at each place; each block starts at a whole panel
    blocks: NDArray[np.int64]
    shells: Floats


def make_cells(
    rows: Rows, metric: Metric, wanted: int, sizes: tuple[int, int], threads: int
) -> Cells:
    """About `wanted` cells. `sizes` are the rows in a panel, and the most in a block."""
    (count, columns), wanted = rows.values.shape, min(wanted, MOST_CELLS)
    space, stored = make_space(metric, columns), store_rows(rows)
    sample = pad(rows.wide(rows.sample(min(count, max(128, SAMPLE_PER_CELL * wanted)))))
    planes, members = bisect(space, sample, wanted)
    centres, steps = np.zeros((len(members), sample.shape[1])), np.ones(len(members))
    for cell, own in enumerate(members):
        find_centre(
            space, sample, own, np.zeros(len(own)), np.empty(sample.shape[1]), centres[cell]
        )
        if len(members) == 1 and not space.form.is_gap and _is_near_origin(centres[0], sample):
            centres[0] = 0
        if space.form.is_gap:
            steps[cell] = _step(space, ((sample[own] - centres[cell]) * space.stretch)[:, :columns])
    keys = np.empty(count, np.int64)

    def place(part: slice) -> None:
        scratch = np.zeros((2, padded(columns)))
        _sort_keys(stored, space, planes, centres, scratch, part.start, keys[part])

    run(place, pieces(count, min(2**20 // columns, -(-count // threads))), threads)
    keys.sort()
    return Cells(stored, space, planes, centres, steps, *_blocks(keys, steps, *sizes))


def _is_near_origin(centre: Floats, sample: Floats) -> bool:
    """Then the origin serves as well, and far better for unit rows and queries of small norm."""
    squares = np.einsum("ij,ij->i", sample, sample)
    return bool(centre @ centre < NEAR_ORIGIN * np.median(squares))


def _step(space: NormedSpace, offsets: Floats) -> float:
    sizes = abs(offsets).max(axis=1) if space.form.is_max else abs(offsets).ravel()
    rank = int(len(sizes) * (UNCLIPPED_ROWS if space.form.is_max else UNCLIPPED_VALUES))
    return max(float(np.partition(sizes, rank)[rank] or sizes.max() or 1) / 127, 1e-140)


def _blocks(keys: NDArray[np.int64], steps: Floats, panel: int, block: int) -> tuple[Any, Any, Any]:
    """The row numbers by place, the blocks and their shells, from the sorted keys."""
    edges = np.searchsorted(keys, np.arange(len(steps) + 1) << (NUMBER_BITS + NORM_BITS))
    numbers = np.zeros(len(keys) + len(steps) * panel, np.int32)
    blocks, ends, place = [], [], 0
    for cell, (start, stop) in enumerate(itertools.pairwise(edges.tolist())):
        numbers[place : place + stop - start] = keys[start:stop]  # the low 32 bits
        panels = -(-(stop - start) // panel)
        even = -(-panels // max(1, -(-panels * panel // block))) * panel
        for part in pieces(stop - start, even):
            blocks.append((cell, place + part.start, place + part.stop))
            ends.append((start + part.start, start + part.stop - 1))
        place += panels * panel
    numbers &= 2**NUMBER_BITS - 1
    table, shells = np.array(blocks), np.zeros((len(blocks), REFERENCE + 1))
    rounded = (keys[np.array(ends)] >> NUMBER_BITS) % 2**NORM_BITS + (0, 1)
    shells[:, [INNER, OUTER]] = (rounded << (63 - NORM_BITS)).view(np.float64)
    shells[:, UNIT] = np.ldexp(1.0, np.maximum(np.frexp(shells[:, OUTER])[1], -400))
    shells[:, STEP] = steps[table[:, CELL]]
    return numbers[:place], table, shells


@kernel
def _sort_keys(
    stored: Stored,
    space: NormedSpace,
    planes: Planes,
    centres: Floats,
    scratch: Floats,
    first: int,
    keys: NDArray[np.int64],
) -> None:
    row = scratch[0]
    for at in range(len(keys)):
        read(stored, first + at, row)
        cell = home(planes, row)
        view(keys, float64)[at] = offset_from(space, centres[cell], row, scratch[1])
        key = cell << NORM_BITS | keys[at] >> (63 - NORM_BITS)
        keys[at] = key << NUMBER_BITS | (first + at)
