"""The engine for rows of booleans: Hamming and Jaccard distance.

Rows are packed four bits to a byte and sorted by their number of set bits, their *size*. One table
look-up counts the differing bits in a whole vector of rows. Those counts are exact, and both
distances follow from them and the sizes.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from llvmlite import ir
from numba import int16, uint8
from numpy.typing import NDArray

from nearkin.base.arrays import Array, Floats, Ints, Numbers
from nearkin.base.threads import pieces, run, thread_count
from nearkin.engines.batches import BatchedEngine, Worker
from nearkin.engines.contract import Rows, places_of
from nearkin.engines.distance import KernelMetric, make_kernel_metric
from nearkin.engines.select import BURST, Collector, begin, finish, make_collector, offer, review
from nearkin.jit.memory import Bundle, Span, aligned, locate
from nearkin.jit.primitive import I32, Definition, call, pick, primitive, read_at
from nearkin.jit.routines import inlined, separate
from nearkin.jit.runtime import features, kernel
from nearkin.jit.vector import (
    Vector,
    bits,
    convert,
    full,
    greater,
    least,
    lesser,
    load,
    lowest_bit,
    store,
)
from nearkin.metrics.table import Metric

PANEL = 128  # rows; their counts fill the registers
STRETCH = 63  # look-ups whose counts still fit a byte
BATCH_QUERIES = 128  # share each panel while it is in the first-level cache
BATCH_LOOKUPS = 2**32  # rows × nibbles × queries between two looks for Ctrl-C
# The widest byte shuffle that each CPU feature brings. It works within groups of 16 lanes.
SHUFFLES = {"avx512bw": (64, "x86.avx512.pshuf.b.512"), "avx2": (32, "x86.avx2.pshuf.b")}


class _Exact:
    @staticmethod
    def total(scorer: Panels, metric: KernelMetric, place: int, later: int, query: int) -> float:
        """The collector never asks: every row is offered with its exact total."""
        return np.nan


@dataclass
class Panels(Bundle):
    reader: type
    count: int
    is_jaccard: int
    nibbles: NDArray[np.uint8]  # (panels, nibbles per row, PANEL)
    sizes: Ints  # at each place
    differences: NDArray[np.uint8]  # the number of bits in which two nibbles differ


class BitsEngine(BatchedEngine):
    name = "bits"

    def __init__(self, rows: Rows, metric: Metric, n_jobs: int | None) -> None:
        """For Hamming distance, rows and queries must hold only zeros and ones."""
        self.count, self._columns = rows.values.shape
        super().__init__(self.count * (1e-10 + self._columns * 2e-12))
        threads = thread_count(n_jobs, rows.values.size * 5e-10)
        packed = np.zeros((-(-self.count // PANEL) * PANEL, -(-self._columns // 8)), np.uint8)
        sizes = np.empty(self.count, np.int16)
        chunks = pieces(self.count, max(1, 2**12 // self._columns) * PANEL)

        def pack(part: slice) -> None:
            packed[part] = _pack(rows.values[part])
            sizes[part] = np.einsum("ij->i", np.bitwise_count(packed[part]), dtype=np.int16)

        run(pack, chunks, threads)
        self._numbers = np.arange(len(packed), dtype=np.int32)
        self._numbers[: self.count] = np.argsort(sizes, kind="stable")
        nibbles = aligned((len(packed) // PANEL, 2 * packed.shape[1], PANEL), np.uint8)

        def spread(part: slice) -> None:
            own = slice(part.start // PANEL, -(-part.stop // PANEL))
            some = packed.take(self._numbers[own.start * PANEL : own.stop * PANEL], axis=0)
            across = some.reshape(-1, PANEL, packed.shape[1]).transpose(0, 2, 1).copy()
            nibbles[own, ::2], nibbles[own, 1::2] = across >> 4, across & 15

        run(spread, chunks, threads)
        table = np.bitwise_count(np.arange(16)[:, None] ^ np.arange(16)).astype(np.uint8)
        in_order = sizes[self._numbers[: self.count]].astype(np.int32)
        self._panels = Panels(_Exact, self.count, metric.form is None, nibbles, in_order, table)
        self._kernel_metric = make_kernel_metric(metric, self._columns)

    def values(self) -> Array:
        return self.take(np.arange(self.count))

    def take(self, numbers: Array) -> Array:
        panels, lanes = np.divmod(self._places[numbers], PANEL)
        nibbles: Array = self._panels.nibbles[panels, :, lanes]
        return np.unpackbits(nibbles[:, ::2] << 4 | nibbles[:, 1::2], axis=1, count=self._columns)

    @cached_property
    def _places(self) -> Ints:
        return places_of(self._numbers)

    @staticmethod
    def _ready(queries: Array) -> NDArray[np.uint8]:
        packed = _pack(queries)
        return np.stack([packed >> 4, packed & 15], axis=2).reshape(
            len(packed), 2 * packed.shape[1]
        )

    def _worker(self, k: int, queries: int) -> Worker:
        collector = make_collector(
            self._kernel_metric, self._panels, self._numbers, k, queries, queries
        )
        scratch = aligned((PANEL + queries,), np.int16)
        like = np.empty((0, 0), np.uint8), 0.0, np.empty((0, 0)), np.empty((0, 0), np.int64)
        return _search.bind(self._panels, collector, scratch, then=like), collector.targets

    def _batch_size(self, k: int, threads: int) -> int:
        return max(1, min(BATCH_QUERIES, 2**15 // k, BATCH_LOOKUPS // self._panels.nibbles.size))


def _pack(values: Array) -> NDArray[np.uint8]:
    return np.ascontiguousarray(np.packbits(values if values.dtype == np.uint8 else values != 0, 1))


@primitive
def _look_up(table: Span, row: Any, nibbles: Vector) -> Definition:
    """`table[row][nibble]` for each lane."""

    def emit(context: Any, b: Any, span: Any, at: Any, indices: Any) -> Any:
        lanes, name = next((SHUFFLES[need] for need in SHUFFLES if need in features()), (16, ""))
        entries = read_at(b, locate(context, b, span, at), 0, ir.VectorType(ir.IntType(8), 16))
        entries, found = pick(b, entries, [lane % 16 for lane in range(lanes)]), []
        for start in range(0, nibbles.lanes, lanes):
            some = pick(b, indices, range(start, start + lanes))
            found.append(call(b, "llvm." + name, some.type, entries, some) if name else some)
            for lane in range(
                0 if name else lanes
            ):  # LLVM finds SSSE3's and NEON's shuffle in this
                entry = b.extract_element(entries, b.extract_element(some, I32(lane)))
                found[-1] = b.insert_element(found[-1], entry, I32(lane))
        while len(found) > 1:
            both = list(range(2 * found[0].type.count))
            mask = ir.Constant(ir.VectorType(I32, len(both)), both)
            found = [b.shuffle_vector(*found[at : at + 2], mask) for at in range(0, len(found), 2)]
        return found[0]

    return nibbles, emit


@kernel
def _search(
    panels: Panels,
    collector: Collector,
    scratch: NDArray[np.int16],
    queries: NDArray[np.uint8],
    radius: float,
    distances: Floats,
    ids: Numbers,
) -> None:
    """`scratch` holds one panel's counts, then the size of each query."""
    for slot in range(len(queries)):
        begin(collector, slot, radius)
        scratch[PANEL + slot] = 0
        for at in range(len(queries[slot])):
            scratch[PANEL + slot] += panels.differences[0][queries[slot][at]]
    for panel in range(len(panels.nibbles)):
        first, last = panel * PANEL, lesser((panel + 1) * PANEL, panels.count)
        smallest, largest = panels.sizes[first], panels.sizes[last - 1]
        for slot in range(len(queries)):
            size = scratch[PANEL + slot]
            limit = _limit(panels, collector.reach[slot], largest + size)
            if greater(smallest - size, size - largest) > limit:
                continue
            if _count(panels, panels.nibbles[panel], queries[slot], scratch) <= limit:
                _offer_panel(panels, collector, scratch, first, last, slot, limit)
    for slot in range(len(queries)):
        target = collector.targets[slot]
        finish(collector, slot, slot, radius, distances[target], ids[target])


@inlined
def _limit(panels: Panels, reach: float, sizes: int) -> int:
    """The most differing bits that a row within reach can have."""
    if panels.is_jaccard:  # the distance is 2 × differing / (sizes + differing)
        reach = lesser(reach, 1.0)
        reach = sizes * reach / (2 - reach) + 1e-6
    return int(lesser(reach, 32767.0))


@separate
def _count(
    panels: Panels, nibbles: NDArray[np.uint8], query: NDArray[np.uint8], out: NDArray[np.int16]
) -> Any:
    """Write each row's number of differing bits. Returns the least."""
    counts = full(int16(0), PANEL)
    for first in range(0, len(query), STRETCH):
        some = full(uint8(0), PANEL)
        for at in range(first, lesser(first + STRETCH, len(query))):
            some += _look_up(panels.differences, query[at], load(nibbles[at], 0, PANEL))
        counts += convert(some, int16)
    store(out, 0, counts)
    return least(counts)


@inlined
def _offer_panel(
    panels: Panels,
    collector: Collector,
    counts: NDArray[np.int16],
    first: int,
    last: int,
    slot: int,
    limit: int,
) -> None:
    for start in range(first, last, BURST):
        near, count = bits(load(counts, start - first, BURST) <= limit), collector.counts[slot]
        while near and start + lowest_bit(near) < last:
            place = start + lowest_bit(near)
            total = float(counts[place - first])
            if panels.is_jaccard and total:
                total /= (panels.sizes[place] + counts[PANEL + slot] + total) / 2
            offer(collector, slot, count, place, total, total)
            count += total <= collector.reach[slot]
            near &= near - 1
        review(collector, slot, count, slot)
