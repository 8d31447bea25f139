"""Group the rows into cells, and each cell into blocks.

Codes are finer the closer rows lie to their centre, so data with structure gets several *cells*,
found by repeated 2-means on a sample. Within a cell, rows are sorted by their distance from the
centre and cut into *blocks* that fit the cache. Each block is a shell around the centre, which a
query skips if its reach does not touch it. How rows are grouped affects speed alone.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import float64
from numpy.typing import NDArray

from nearkin.engines.contract import Rows
from nearkin.engines.distance import LANES, Floats, Stored, read, store_rows
from nearkin.engines.jit.memory import Bundle, view
from nearkin.engines.jit.runtime import inlined, kernel, routine
from nearkin.engines.jit.vector import full, load, multiply_add, store, total
from nearkin.engines.ranking import Ints
from nearkin.threads import pieces, run

STRIDE = 16  # float64 rows are padded with zeros to a multiple of this
MOST_CELLS = 2**10
SAMPLE_PER_CELL = 24
SPLIT_ROUNDS = 3
# A row's sort key: its cell, the top bits of its squared norm as a float64, its number.
NUMBER_BITS, NORM_BITS = 31, 20

CELL, FIRST, LAST = range(3)  # a block's cell and range of places
INNER, OUTER, UNIT = range(3)  # bounds on its rows' norms, and a power of two above them


@dataclass
class Planes(Bundle):
    """A binary tree that leads to cells. A negative child c stands for cell ~c."""

    normals: Floats
    heights: Floats
    children: Ints


@dataclass
class Cells(Bundle):
    stored: Stored
    planes: Planes
    centres: Floats
    numbers: Ints  # the row number at each place; each block starts at a whole panel
    blocks: NDArray[np.int64]
    shells: Floats


def padded(columns: int) -> int:
    return -(-columns // STRIDE) * STRIDE


def pad(rows: NDArray[Any]) -> Floats:
    """A float64 copy with zero columns up to a multiple of `STRIDE`."""
    copy = np.zeros((len(rows), padded(rows.shape[1])))
    copy[:, : rows.shape[1]] = rows
    return copy


def make_cells(rows: Rows, wanted: int, panel: int, block: int, threads: int) -> Cells:
    """About `wanted` cells, in blocks of at most `block` rows, a multiple of `panel`."""
    count, columns = rows.values.shape
    size = min(count, max(128, SAMPLE_PER_CELL * min(wanted, MOST_CELLS)))
    sample = pad(rows.wide(rows.sample(size)))
    planes, centres = _bisect(sample, min(wanted, MOST_CELLS))
    stored, keys = store_rows(rows), np.empty(count, np.int64)

    def place(part: slice) -> None:
        scratch = np.zeros((2, padded(columns)))
        _sort_keys(stored, planes, centres, scratch, part.start, keys[part])

    run(place, pieces(count, min(2**20 // columns, -(-count // threads))), threads)
    keys.sort()
    return Cells(stored, planes, centres, *_blocks(keys, len(centres), panel, block))


def _bisect(sample: Floats, wanted: int) -> tuple[Planes, Floats]:
    # Outliers get split off one at a time, so the depth needs a limit.
    largest, deepest = 1.4 * len(sample) / wanted, 2 * wanted.bit_length() + 2
    normals, heights, children, centres = [], [], [], []
    poles = np.zeros((2, sample.shape[1]))

    def grow(members: NDArray[np.int64], depth: int) -> int:
        if len(members) > largest and depth < deepest:
            normal = np.empty(sample.shape[1])
            cut, height = _split(sample, members, poles, normal)
            if 0 < cut < len(members):
                node = len(normals)
                normals.append(normal)
                heights.append(height)
                children.append([0, 0])
                children[node] = [grow(members[:cut], depth + 1), grow(members[cut:], depth + 1)]
                return node
        centres.append(np.zeros(sample.shape[1]))
        _centre(sample, members, np.empty(len(members)), poles[0], centres[-1])
        return -len(centres)

    grow(np.arange(len(sample)), 0)
    links = np.array(children, np.int32).reshape(-1, 2)
    planes = Planes(np.reshape(normals, (-1, sample.shape[1])), np.array(heights, float), links)
    return planes, np.array(centres)


def _blocks(keys: NDArray[np.int64], cells: int, panel: int, block: int) -> tuple[Any, Any, Any]:
    """The row numbers by place, the blocks and their shells, from the sorted keys."""
    edges = np.searchsorted(keys, np.arange(cells + 1) << (NUMBER_BITS + NORM_BITS))
    numbers = np.zeros(len(keys) + cells * panel, np.int32)
    blocks, ends, place = [], [], 0
    for cell, (start, stop) in enumerate(zip(edges[:-1].tolist(), edges[1:].tolist(), strict=True)):
        np.bitwise_and(keys[start:stop], 2**NUMBER_BITS - 1, numbers[place:][: stop - start], casting="unsafe")
        panels = -(-(stop - start) // panel)
        even = -(-panels // max(1, -(-panels * panel // block))) * panel
        for part in pieces(stop - start, even):
            blocks.append((cell, place + part.start, place + part.stop))
            ends.append((start + part.start, start + part.stop - 1))
        place += panels * panel
    squares = (keys[np.array(ends)] >> NUMBER_BITS) % 2**NORM_BITS + (0, 1)
    norms = np.sqrt((squares << (63 - NORM_BITS)).view(np.float64))
    units = np.ldexp(1.0, np.maximum(np.frexp(norms[:, 1])[1], -400))
    return numbers[:place], np.array(blocks), np.column_stack([norms, units])


@routine
def offset_from(centre: Floats, row: Floats, out: Floats) -> Any:
    """Write `row - centre` to `out`. Returns its squared norm."""
    squares = full(0.0, STRIDE)
    for at in range(0, len(centre), STRIDE):
        some = load(row, at, STRIDE) - load(centre, at, STRIDE)
        store(out, at, some)
        squares = multiply_add(some, some, squares)
    return total(squares)


@routine
def _dot(a: Floats, b: Floats) -> Any:
    products = full(0.0, STRIDE)
    for at in range(0, len(a), STRIDE):
        products = multiply_add(load(a, at, STRIDE), load(b, at, STRIDE), products)
    return total(products)


@routine
def _blend(mean: Floats, row: Floats, share: float) -> None:
    """Move `mean` this share of the way to `row`."""
    for at in range(0, len(mean), LANES):
        store(mean, at, load(mean, at, LANES) * (1 - share) + load(row, at, LANES) * share)


@inlined
def home(planes: Planes, row: Floats) -> int:
    """The cell that a padded row belongs to."""
    node = 0 if len(planes.heights) else -1
    while node >= 0:
        node = planes.children[node][int(_dot(planes.normals[node], row) > planes.heights[node])]
    return ~node


@kernel
def _split(sample: Floats, members: Any, poles: Floats, normal: Floats) -> tuple[int, float]:
    """Part `members` in two by 2-means. Returns the first part's size, and the plane's height."""
    farthest, seed = -1.0, sample[members[len(members) // 2]]
    for at in range(min(len(members), 8)):  # the farthest of a few is seldom an outlier
        square = offset_from(seed, sample[members[at]], normal)
        if square > farthest:
            farthest = square
            _blend(poles[1], sample[members[at]], 1.0)
    _blend(poles[0], seed, 1.0)
    cut, height = 0, 0.0
    for _ in range(SPLIT_ROUNDS):
        offset_from(poles[0], poles[1], normal)
        height, cut = 0.5 * (_dot(normal, poles[0]) + _dot(normal, poles[1])), 0
        for at in range(len(members)):
            row = sample[members[at]]
            if _dot(normal, row) > height:
                _blend(poles[1], row, 1 / (at + 1 - cut))
            else:
                _blend(poles[0], row, 1 / (cut + 1))
                members[at], members[cut] = members[cut], members[at]
                cut += 1
    return cut, height


@kernel
def _centre(sample: Floats, members: Any, distances: Floats, scratch: Floats, centre: Floats) -> None:
    """The mean of `members`, less those so far out that they would drag it along."""
    limit = np.inf
    for trimming in range(4):
        kept = 0
        for at in range(len(members)):
            if trimming == 0 or distances[at] <= limit:
                kept += 1
                _blend(centre, sample[members[at]], 1 / kept)
        summed, farthest = 0.0, 0.0
        for at in range(len(members)):
            if trimming == 0 or distances[at] <= limit:
                distances[at] = math.sqrt(offset_from(centre, sample[members[at]], scratch))
                summed, farthest = summed + distances[at], max(farthest, distances[at])
        limit = min(limit, 3 * summed / max(kept, 1))
        if farthest <= limit:
            return


@kernel
def _sort_keys(
    stored: Stored, planes: Planes, centres: Floats, scratch: Floats, first: int, keys: Any
) -> None:
    row = scratch[0]
    for at in range(len(keys)):
        read(stored, first + at, row)
        cell = home(planes, row)
        view(keys, float64)[at] = offset_from(centres[cell], row, scratch[1])
        key = cell << NORM_BITS | keys[at] >> (63 - NORM_BITS)
        keys[at] = key << NUMBER_BITS | (first + at)


@kernel
def find_homes(planes: Planes, queries: Floats, homes: NDArray[np.uint16]) -> None:
    """The cell of each padded query."""
    for at in range(len(queries)):
        homes[at] = home(planes, queries[at])
