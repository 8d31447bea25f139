"""Rows and queries alike, rotated and rounded to 8 bits one stage at a time.

A *stage* is a run of axes. For each stage a probe holds a weight, a tail and codes: the stage's
part of the head is about weight × codes, and the tail bounds the norm of all that comes later,
on the axes or off them. docs/exactness.md proves the bounds that follow from these.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numba import float32, float64, int8, int32

from nearkin.base.arrays import Floats, Ints, Singles
from nearkin.engines.dense.angles import narrow_scale, start_of_sums
from nearkin.engines.dense.codes import PREFETCH_BYTES, TO_NEAREST
from nearkin.engines.dense.cpu import NARROW_CODE, Tile
from nearkin.engines.dense.space import NEGLIGIBLE, STRIDE, products
from nearkin.engines.distance import Stored, expect, read
from nearkin.engines.rotated.axes import Axes
from nearkin.engines.rotated.products import PAIR, ROW_NORM, multiply, round_row
from nearkin.engines.select import LOOKAHEAD
from nearkin.jit.memory import Bundle, aligned, section, view
from nearkin.jit.routines import inlined
from nearkin.jit.runtime import kernel
from nearkin.jit.vector import convert, fold, full, fused, greater, greatest, lesser, load, store
from nearkin.jit.vector import total as add_up

# A probe's words: the limit of the tile's test, and then for each stage these three and the codes.
LIMIT = 0
WEIGHT, TAIL, START, CODES = range(4)
WIDEST_STAGE, STAGE_WORDS = 128, 40  # axes; and the words that are read for any stage
# A probe's facts. SIZE is its squared norm as rounded, and LOSS bounds how far rounding moved it.
# A total is SHIFT + SCALE × (what the probes give), to within SLOP.
SIZE, LOSS, SCALE, SHIFT, SLOP = range(5)

WILD = 2.0**60  # a larger squared norm could overflow float32, so nothing is claimed of its vector
CLIP = 2.0**40  # keeps such a vector finite until it is found out
LEAST_LOSS = 2.0**-40  # covers all that underflows
CHUNK_CELLS = 2**16  # rotated at a time; they stay in the second-level cache

Reader = Callable[[Ints, int], None]


@dataclass
class Stages(Bundle):
    tile: Tile
    edges: Ints  # stage s has the axes from edges[s] up to edges[s + 1]
    rounding: float  # as in `Axes`
    skew: float
    margin: float  # bounds the error of a squared distance, as a share of the two sizes
    is_product: int


def make_stages(tile: Tile, edges: list[int], axes: Axes, is_product: bool) -> Stages:
    margin = 6 * axes.skew + (len(edges) + 32) * 2.0**-21
    own = np.array(edges, np.int32)
    return Stages(tile, own, axes.rounding, axes.skew, margin, int(is_product))


@dataclass
class Probes(Bundle):
    words: Ints
    facts: Floats


def make_probes(stages: Stages, count: int) -> Probes:
    length = 1 + CODES * (len(stages.edges) - 2) + int(stages.edges[-2]) // 4 + STAGE_WORDS
    return Probes(aligned((count, length), np.int32), np.empty((count, SLOP + 1)))


@inlined
def word_of(stages: Stages, stage: int) -> int:
    """Where a stage starts among a probe's words."""
    return 1 + CODES * stage + (stages.edges[stage] >> 2)


class Encoder:
    """Turns stored vectors into probes, for one thread."""

    def __init__(self, axes: Axes, stages: Stages, count: int, *, is_query: bool) -> None:
        """The tile takes the codes of queries as they are, and those of rows with its offset."""
        self._size = min(count, max(6, CHUNK_CELLS // len(axes.centre) // 6 * 6))
        self.probes, width = make_probes(stages, count), -(-int(stages.edges[-1]) // PAIR) * PAIR
        self._codes = aligned((self._size, len(axes.centre) // 2), np.int32)
        self._steps = np.empty(self._size, np.float32)
        self._heads = aligned((self._size, width), np.float32)
        scratch = np.zeros(len(axes.centre)), np.empty(len(axes.centre), np.float32)
        self._fixed = axes, int(is_query and stages.is_product), *scratch, self._codes, self._steps
        self._multiply = multiply.bind(axes.bands, then=(self._codes, self._steps, self._heads))
        self._round = round_heads.bind(stages, int(is_query), self.probes, then=(self._heads, 0))

    def reader(self, stored: Stored) -> Reader:
        """What `encode` needs to read these vectors."""
        return _offsets.bind(*self._fixed, self.probes, stored, then=(np.empty(0, np.int32), 0))

    def encode(self, reader: Reader, numbers: Ints, kept: Singles | None = None) -> None:
        """Fill the first probes from the vectors with these numbers. `kept` gets their heads."""
        for first in range(0, len(numbers), self._size):
            some = numbers[first : first + self._size]
            heads = self._heads[: len(some)]
            reader(some, first)
            self._multiply(self._codes[: len(some)], self._steps, heads)
            self._round(heads, first)
            if kept is not None:
                kept[first : first + len(some)] = heads[:, : kept.shape[1]]


@kernel
def _offsets(
    axes: Axes,
    is_direction: int,
    row: Floats,
    out: Singles,
    codes: Ints,
    steps: Singles,
    probes: Probes,
    stored: Stored,
    numbers: Ints,
    first: int,
) -> None:
    """Round each vector's offset to 16 bits, and leave the squared norm of that as its SIZE."""
    for at in range(len(numbers)):
        later = numbers[lesser(at + LOOKAHEAD, len(numbers) - 1)]
        expect(stored, greater(later, 0), 0, PREFETCH_BYTES)
        read(stored, greater(numbers[at], 0), row)  # a panel's empty places hold `ABSENT`
        facts = probes.facts[first + at]
        if is_direction:
            _direction(axes, row, facts, out)
        else:
            for column in range(0, len(row), STRIDE):
                some = load(row, column, STRIDE) - load(axes.centre, column, STRIDE)
                some *= load(axes.scales, column, STRIDE)
                store(out, column, lesser(greater(convert(some, float32), -CLIP), CLIP))
            facts[SIZE], facts[SCALE] = 0.0, axes.unit * axes.unit
        steps[at], size = round_row(out, ROW_NORM, codes[at])
        facts[SIZE] += size
        if not facts[SIZE] <= WILD:
            steps[at] = 0


@inlined
def _direction(axes: Axes, query: Floats, facts: Floats, out: Singles) -> None:
    """For inner products a query is scaled, not centred: −q·x = −q·centre − q·(x − centre)."""
    norm, (product, size) = math.sqrt(products(query, query)[0]), products(query, axes.centre)
    facts[SIZE], norm = (0.0, norm) if norm >= NEGLIGIBLE else (np.inf, 1.0)
    facts[SCALE], facts[SHIFT], facts[SLOP] = norm * axes.unit, -product, size
    for column in range(0, len(query), STRIDE):
        store(out, column, load(query, column, STRIDE) * (1 / norm))


@kernel
def round_heads(stages: Stages, is_query: int, probes: Probes, heads: Singles, first: int) -> None:
    """Finish the probes from `first` on, whose SIZE holds their offset's squared norm so far."""
    count = len(stages.edges) - 1
    for at in range(len(heads)):
        words, facts = probes.words[first + at], probes.facts[first + at]
        floats, is_wild = view(words, float32), not facts[SIZE] <= WILD
        whole, along, moved = 0.0 if is_wild else facts[SIZE], 0.0, 0.0
        for stage in range(count):
            head = section(heads[at], stages.edges[stage], stages.edges[stage + 1])
            own = section(words, word_of(stages, stage), len(words))
            square, loss = _round_stage(stages.tile, head, is_query, own)
            along, moved = along + square, moved + loss
        later = greater(whole - along, 0.0) + 2.5 * stages.skew * whole
        for stage in range(count - 1, -1, -1):  # each TAIL holds its own stage's size so far
            word = word_of(stages, stage) + TAIL
            floats[word], later = math.sqrt(later), later + floats[word]
        loss = (
            math.sqrt(moved) + (2 * stages.skew + stages.rounding) * math.sqrt(whole) + LEAST_LOSS
        )
        facts[SIZE], facts[LOSS] = later, np.inf if is_wild else loss


@inlined
def _round_stage(tile: Tile, head: Singles, is_query: int, words: Ints) -> tuple[float, float]:
    """Returns the squared norms of the stage and of what rounding changed.

    The codes are the same on every CPU: those that the narrowest tile can take.
    """
    peaks, squares = full(float32(2.0**-50), STRIDE), full(float32(0), STRIDE)
    for at in range(0, len(head), STRIDE):
        some = load(head, at, STRIDE)
        peaks, squares = greater(peaks, abs(some)), fused(some, some, squares)
    scale = lesser(float32(NARROW_CODE) / greatest(peaks), narrow_scale(squares, WIDEST_STAGE))
    weight, offset = float32(1) / scale, 0 if is_query else tile.offset
    sizes = losses = full(float32(0), STRIDE)
    sums = full(int32(0), STRIDE)
    for at in range(0, len(head), STRIDE):
        some = load(head, at, STRIDE)
        rounded = (some * scale + TO_NEAREST) - TO_NEAREST
        kept = rounded * weight
        sizes, losses = fused(kept, kept, sizes), fused(some - kept, some - kept, losses)
        sums += convert(rounded, int32)
        store(view(words, int8), 4 * CODES + at, convert(rounded, int32) + offset)
    view(words, float32)[WEIGHT], view(words, float32)[TAIL] = weight, add_up(sizes)
    words[START] = start_of_sums(tile, fold(sums, 4))
    return float64(add_up(squares)), float64(add_up(losses))
