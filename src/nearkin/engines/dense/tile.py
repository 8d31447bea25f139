"""One emitter for every tile: dot products and the screen's test, in registers.

The contract of `sweep(codes, probes, slots, count, first, last)`: for each panel of rows from
`first` up to `last`, and for the `count` queries whose slots start `slots`, compute

    dot  = the sum over all columns of the row's code × the query's code
    kept = size² × (1 − ROUNDING) − dot × size × weight × gain − size × loss × spread ≤ limit

where size, weight and loss are the row's facts, and gain, spread and limit are the query's aim.
Inner products leave out size². For Manhattan and Chebyshev distance, "dot" gives the distance
between the codes, which is joined with |excess − spread| and kept if at most limit + loss.

It returns the first panel in which anything is kept, or `last`. For that panel, `probes.dots`
holds the dots, `probes.masks` a bit for each kept row of each query, and then one more mask: the
queries that kept any. docs/exactness.md shows why the rows that are not kept can be discarded.
"""

from functools import reduce
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from nearkin.engines.dense.cpu import Tile
from nearkin.engines.jit.memory import field, locate, parts
from nearkin.engines.jit.primitive import (
    I32,
    I64,
    Definition,
    call,
    pick,
    primitive,
    read_at,
    splat,
    write_at,
)
from nearkin.engines.jit.vector import mask_bits

ROUNDING = 2.0**-19  # covers the relative error of the test's float32 arithmetic
# Words between two widenings of narrow sums. More is quicker, but forces smaller codes.
STRETCH = 16

SIZE, WEIGHT, LOSS = range(3)  # a row's facts
EXCESS = WEIGHT
GAIN, SPREAD, LIMIT, CODES = range(4)  # a probe's words: its aim, its codes, its starting sums

F32, I8, I16 = ir.FloatType(), ir.IntType(8), ir.IntType(16)


class Emitter:
    """Writes a tile's IR. A *grid* is a list, by query, of lists of vectors."""

    def __init__(self, builder: Any, tile: Tile, probes: list[Any], steps: Any, dots: Any) -> None:
        self.builder, self.tile = builder, tile
        self.probes, self.steps, self.dots = probes, steps, dots
        self.words = ir.VectorType(F32 if tile.is_float else I32, tile.lanes)
        self.codes = ir.VectorType(I8, 4 * tile.lanes)
        self.floats = ir.VectorType(F32, tile.lanes)
        self.sums = ir.VectorType(I16, 2 * tile.lanes) if tile.narrow else self.words
        self.grid = [
            [cgutils.alloca_once(builder, self.sums) for _ in range(tile.vectors)] for _ in probes
        ]

    def multiply(self, panel: Any) -> list[list[Any]]:
        """The grid of dots for one panel, also left in `dots`."""
        b = self.builder
        if not self.tile.narrow:
            self._accumulate(panel, I64(0), I64(0), self.steps)
            return self._deliver()
        before, loop, after = b.block, b.append_basic_block("stretch"), b.append_basic_block("done")
        b.branch(loop)
        b.position_at_end(loop)
        stretch = b.phi(I64)
        first = b.mul(stretch, I64(STRETCH))
        last = b.add(first, I64(STRETCH))
        is_last = b.icmp_signed(">=", last, self.steps)
        self._accumulate(panel, stretch, first, b.select(is_last, self.steps, last))
        dots = self._widen(b.icmp_signed(">", stretch, I64(0)))
        stretch.add_incoming(I64(0), before)
        stretch.add_incoming(b.add(stretch, I64(1)), b.block)
        b.cbranch(is_last, after, loop)
        b.position_at_end(after)
        return dots

    def test(self, dots: list[list[Any]], facts: Any) -> list[Any]:
        """For each query, the bits of the rows that are kept."""
        b, tile = self.builder, self.tile
        masks = [I64(0)] * len(self.probes)
        for vector in range(tile.vectors):
            row = [
                read_at(b, facts, fact * tile.rows + vector * tile.lanes, self.floats)
                for fact in (SIZE, WEIGHT, LOSS)
            ]
            for query, probe in enumerate(self.probes):
                gain, spread, limit = (
                    splat(b, read_at(b, probe, word, F32), tile.lanes)
                    for word in (GAIN, SPREAD, LIMIT)
                )
                dot = dots[query][vector]
                dot = dot if tile.is_float else b.sitofp(dot, self.floats)
                if tile.is_dot:
                    bound = self._angle_bound(dot, row, gain, spread)
                else:
                    bound = self._grid_bound(dot, row, spread)
                kept = mask_bits(b, b.fcmp_ordered("<=", bound, limit))
                masks[query] = b.or_(masks[query], b.shl(kept, I64(vector * tile.lanes)))
        return masks

    def _angle_bound(self, dot: Any, row: list[Any], gain: Any, spread: Any) -> Any:
        b, (size, weight, loss) = self.builder, row
        share = 0.0 if self.tile.form.is_product else 1 - ROUNDING
        square = b.fmul(b.fmul(size, size), ir.Constant(self.floats, share))
        bound = self._fused(b.fneg(b.fmul(size, loss)), spread, square)
        return self._fused(b.fneg(b.fmul(dot, b.fmul(size, weight))), gain, bound)

    def _grid_bound(self, dot: Any, row: list[Any], own_excess: Any) -> Any:
        b, (size, excess, loss) = self.builder, row
        apart = self._gap(excess, own_excess)
        if self.tile.is_widest:
            joined = self._larger(dot, apart)
        else:
            joined = self._fused(dot, ir.Constant(self.floats, 1.0 + self.tile.sums_larger), apart)
        return b.fsub(joined, b.fadd(size, loss))

    def _accumulate(self, panel: Any, stretch: Any, first: Any, last: Any) -> None:
        b, tile = self.builder, self.tile
        for probe, cells in zip(self.probes, self.grid, strict=True):
            start = self._word(probe, b.add(b.add(self.steps, I64(CODES)), stretch))
            for cell in cells:
                b.store(b.bitcast(start, self.sums), cell)
        b.assume(b.icmp_signed("<", first, last))
        with cgutils.for_range(b, last, first) as loop:
            words = b.gep(panel, [b.mul(loop.index, I64(tile.rows))])
            rows = [read_at(b, words, at * tile.lanes, self.words) for at in range(tile.vectors)]
            for probe, cells in zip(self.probes, self.grid, strict=True):
                query = self._word(probe, b.add(loop.index, I64(CODES)))
                for row, cell in zip(rows, cells, strict=True):
                    b.store(self._step(b.load(cell), row, query), cell)

    def _step(self, sums: Any, rows: Any, query: Any) -> Any:
        """Take in one word of each row and one word of the query."""
        b, tile = self.builder, self.tile
        if tile.is_float and tile.is_dot:
            return self._fused(rows, query, sums)
        if tile.is_float:
            return (self._larger if tile.is_widest else b.fadd)(sums, self._gap(rows, query))
        rows, query = (b.bitcast(v, self.codes) for v in (rows, query))
        if tile.is_widest:
            gaps = b.sub(self._codewise("smax", rows, query), self._codewise("smin", rows, query))
            return b.bitcast(self._codewise("umax", b.bitcast(sums, self.codes), gaps), self.sums)
        if tile.sums_larger:
            larger = self._codewise("umax" if tile.offset else "smax", rows, query)
            rows, query = larger, ir.Constant(self.codes, 1)
        if tile.instruction and tile.narrow:
            return b.add(sums, call(b, "llvm." + tile.instruction, self.sums, rows, query))
        if tile.instruction:
            return call(b, "llvm." + tile.instruction, self.sums, sums, rows, query)
        wide = ir.VectorType(self.sums.element, 4 * tile.lanes)
        products = b.mul((b.zext if tile.offset else b.sext)(rows, wide), b.sext(query, wide))
        while products.type != self.sums:
            products = self._add_pairs(products)
        return b.add(sums, products)

    def _widen(self, continues: Any) -> list[list[Any]]:
        b, wide = self.builder, ir.VectorType(I32, 2 * self.tile.lanes)
        cells = [cell for row in self.grid for cell in row]
        for cell in cells:
            b.store(b.bitcast(self._add_pairs(b.sext(b.load(cell), wide)), self.sums), cell)
        with b.if_then(continues):
            for at, cell in enumerate(cells):
                so_far = read_at(b, self.dots, at * self.tile.lanes, self.words)
                dots = b.add(b.bitcast(b.load(cell), self.words), so_far)
                b.store(b.bitcast(dots, self.sums), cell)
        return self._deliver()

    def _deliver(self) -> list[list[Any]]:
        b = self.builder
        dots = [[self._result(b.load(cell)) for cell in row] for row in self.grid]
        for at, vector in enumerate(vector for row in dots for vector in row):
            write_at(b, self.dots, at * self.tile.lanes, vector)
        return dots

    def _result(self, sums: Any) -> Any:
        b = self.builder
        words = b.bitcast(sums, self.words)
        if self.tile.is_widest and not self.tile.is_float:  # the largest of a word's four bytes
            for shift in (16, 8):
                halves = words, b.lshr(words, ir.Constant(self.words, shift))
                larger = self._codewise("umax", *(b.bitcast(half, self.codes) for half in halves))
                words = b.bitcast(larger, self.words)
            words = b.and_(words, ir.Constant(self.words, 255))
        return words

    def _codewise(self, name: str, a: Any, b: Any) -> Any:
        return call(self.builder, f"llvm.{name}.v{self.codes.count}i8", self.codes, a, b)

    def _gap(self, a: Any, b: Any) -> Any:
        name = f"llvm.fabs.v{self.tile.lanes}f32"
        return call(self.builder, name, self.floats, self.builder.fsub(a, b))

    def _larger(self, a: Any, b: Any) -> Any:
        return self.builder.select(self.builder.fcmp_ordered(">", a, b), a, b)

    def _add_pairs(self, vector: Any) -> Any:
        b, count = self.builder, vector.type.count
        return b.add(pick(b, vector, range(0, count, 2)), pick(b, vector, range(1, count, 2)))

    def _word(self, probe: Any, at: Any) -> Any:
        word = read_at(self.builder, probe, at, self.words.element)
        return splat(self.builder, word, self.tile.lanes)

    def _fused(self, a: Any, b: Any, c: Any) -> Any:
        return call(self.builder, f"llvm.fmuladd.v{self.tile.lanes}f32", self.floats, a, b, c)


@primitive
def sweep(codes: Any, probes: Any, slots: Any, count: Any, first: Any, last: Any) -> Definition:
    """See the module's docstring. `count` is a constant, at most the tile's `queries`."""
    tile, queries = codes.fields["tile"].value, count.literal_value

    def emit(context: Any, b: Any, *values: Any) -> Any:
        codes_value, probes_value, slots_value, _, start, stop = values
        words, facts = (field(context, b, codes, codes_value, name) for name in ("words", "facts"))
        probe_words, dots, masks = (
            field(context, b, probes, probes_value, name) for name in ("words", "dots", "masks")
        )
        chosen = [b.load(locate(context, b, slots_value, I64(at))) for at in range(queries)]
        addresses = [locate(context, b, probe_words, slot) for slot in chosen]
        emitter = Emitter(b, tile, addresses, parts(b, words)[2], parts(b, dots)[0])
        result = cgutils.alloca_once(b, I64)
        b.store(stop, result)
        with cgutils.for_range(b, stop, start) as loop:
            products = emitter.multiply(locate(context, b, words, loop.index))
            kept = emitter.test(products, locate(context, b, facts, loop.index))
            with b.if_then(b.icmp_signed("!=", reduce(b.or_, kept), I64(0)), likely=False):
                any_kept = (b.zext(b.icmp_signed("!=", mask, I64(0)), I64) for mask in kept)
                which = reduce(b.or_, (b.shl(bit, I64(at)) for at, bit in enumerate(any_kept)))
                for at, mask in (*enumerate(kept), (tile.queries, which)):
                    write_at(b, parts(b, masks)[0], at, mask)
                b.store(loop.index, result)
                loop.do_break()
        return b.load(result)

    return types.int64, emit
