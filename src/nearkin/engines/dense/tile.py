"""One emitter for every tile: sums over codes and the screen's test, in registers.

Both operations take `(codes, probes, slots, count, first, last)`, and cover the panels of rows from
`first` up to `last` for the `count` queries whose slots start `slots`. For each pair they compute

    dot   = the sum over all columns of the row's code × the query's code
    bound = square − dot × size × weight × gain − size × loss × spread

where size, weight, loss and square are the row's facts, and gain and spread are part of the query's
aim. For Manhattan and Chebyshev distance, `dot` yields the distance
between the codes, and the bound is that, joined with |excess − spread|, less the loss.

`sweep` returns the first panel with a bound at most its query's limit, or `last`. For that panel,
`probes.dots` holds the dots and `probes.masks` a bit for each such row of each query.
`skim` lowers each item of `probes.minima` to the least bound of some rows, no row counted twice.
"""

from collections.abc import Callable
from functools import reduce
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from nearkin.engines.dense.cpu import Tile
from nearkin.jit.memory import field, locate, parts
from nearkin.jit.primitive import (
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

ROUNDING = 2.0**-19  # covers the relative error of the test's float32 arithmetic
# Words between two widenings of narrow sums. More is quicker, but forces smaller codes.
STRETCH = 16

SIZE, WEIGHT, LOSS, SQUARE = range(4)  # a row's facts
EXCESS = WEIGHT
# A probe's words: its aim, then for each stretch the value at which sums start and the codes.
GAIN, SPREAD, LIMIT, CODES = range(4)

F32, I8, I16 = ir.FloatType(), ir.IntType(8), ir.IntType(16)

Grid = list[list[Any]]  # by query, then by vector of rows


class Emitter:
    """Writes a tile's IR."""

    def __init__(
        self, builder: Any, tile: Tile, probes: list[Any], steps: Any = None, dots: Any = None
    ) -> None:
        """`multiply` and `bounds` need the number of `steps` and the address of the `dots`."""
        self.builder, self.tile = builder, tile
        self.probes, self.steps, self.dots = probes, steps, dots
        self.words = ir.VectorType(F32 if tile.is_float else I32, tile.lanes)
        self.codes = ir.VectorType(I8, 4 * tile.lanes)
        self.floats = ir.VectorType(F32, tile.lanes)
        self.sums = ir.VectorType(I16, 2 * tile.lanes) if tile.narrow else self.words
        self.starts = range(0, tile.rows, tile.lanes)  # of a panel's vectors

    def multiply(self, panel: Any) -> None:
        """Write one panel's dots."""
        b = self.builder
        if not self.tile.narrow:
            return self._deliver(self.accumulate(panel, I64(CODES), I64(0), self.steps), False)
        head = b.select(b.icmp_signed("<", self.steps, I64(STRETCH)), self.steps, I64(STRETCH))
        self._deliver(self.accumulate(panel, I64(CODES), I64(0), head), False)
        with cgutils.for_range_slice(b, I64(STRETCH), self.steps, I64(STRETCH)) as (first, done):
            last = b.add(first, I64(STRETCH))
            last = b.select(b.icmp_signed("<", self.steps, last), self.steps, last)
            word = b.add(b.add(first, done), I64(CODES + 1))
            self._deliver(self.accumulate(panel, word, first, last), True)

    def bounds(self, facts: Any, use: Callable[[int, list[Any]], None]) -> None:
        """Call `use` with each query's position and its vectors of bounds."""
        b, tile = self.builder, self.tile
        rows = [
            [read_at(b, facts, fact * tile.rows + start, self.floats) for fact in range(4)]
            for start in self.starts
        ]
        bound = self._angle_bound if tile.is_dot else self._grid_bound
        for query, probe in enumerate(self.probes):
            dots = [read_at(b, self.dots, query * tile.rows + at, self.words) for at in self.starts]
            dots = dots if tile.is_float else [b.sitofp(dot, self.floats) for dot in dots]
            use(query, [bound(dot, row, probe) for dot, row in zip(dots, rows, strict=True)])

    def aim(self, probe: Any, word: int) -> Any:
        return splat(self.builder, read_at(self.builder, probe, word, F32), self.tile.lanes)

    def _angle_bound(self, dot: Any, row: list[Any], probe: Any) -> Any:
        b, (size, weight, loss, square) = self.builder, row
        bound = self._fused(b.fneg(b.fmul(size, loss)), self.aim(probe, SPREAD), square)
        return self._fused(b.fneg(b.fmul(dot, b.fmul(size, weight))), self.aim(probe, GAIN), bound)

    def _grid_bound(self, dot: Any, row: list[Any], probe: Any) -> Any:
        b, (size, excess, loss, _) = self.builder, row
        apart = self._gap(excess, self.aim(probe, SPREAD))
        if self.tile.is_widest:
            joined = self._larger(dot, apart)
        else:
            joined = self._fused(dot, ir.Constant(self.floats, 1.0 + self.tile.sums_larger), apart)
        return b.fsub(joined, b.fadd(size, loss))

    def accumulate(self, panel: Any, word: Any, first: Any, last: Any) -> Grid:
        """Sum the steps from `first` up to `last`. The probes' start is at `word`; codes follow."""
        b, tile, before = self.builder, self.tile, self.builder.block
        starts = [b.bitcast(self._word(probe, word), self.sums) for probe in self.probes]
        begin, end = (b.gep(panel, [b.mul(step, I64(tile.rows))]) for step in (first, last))
        loop, after = b.append_basic_block("step"), b.append_basic_block("summed")
        b.branch(loop)
        b.position_at_end(loop)
        words, previous = b.phi(begin.type), b.phi(I64)
        olds = [[b.phi(self.sums) for _ in self.starts] for _ in self.probes]
        at, following = b.add(previous, I64(1)), b.gep(words, [I64(tile.rows)])
        carried = [(words, begin, following), (previous, word, at)]
        rows, news = [read_at(b, words, start, self.words) for start in self.starts], []
        for probe, start, own in zip(self.probes, starts, olds, strict=True):
            query = self._word(probe, at)
            news.append([self._step(old, row, query) for old, row in zip(own, rows, strict=True)])
            carried += [(old, start, new) for old, new in zip(own, news[-1], strict=True)]
        for phi, start, later in carried:
            phi.add_incoming(start, before)
            phi.add_incoming(later, loop)
        b.cbranch(b.icmp_unsigned("!=", following, end), loop, after)
        b.position_at_end(after)
        return news

    def _step(self, sums: Any, rows: Any, query: Any) -> Any:
        """Take in one word of each row and one word of the query."""
        b, tile = self.builder, self.tile
        if tile.is_float and tile.is_dot:
            return self._fused(rows, query, sums)
        if tile.is_float:
            return (self._larger if tile.is_widest else b.fadd)(sums, self._gap(rows, query))
        rows, query = (b.bitcast(words, self.codes) for words in (rows, query))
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

    def _deliver(self, grid: Grid, adding: bool) -> None:
        b = self.builder
        for query, row in enumerate(grid):
            for start, sums in zip(self.starts, row, strict=True):
                at, dots = query * self.tile.rows + start, self.widened(sums)
                if adding:
                    dots = b.add(dots, read_at(b, self.dots, at, self.words))
                write_at(b, self.dots, at, dots)
        # Otherwise LLVM keeps the dots and the aims in registers, and spills the sums.
        b.asm(ir.FunctionType(ir.VoidType(), []), "", "~{memory}", [], side_effect=True)

    def widened(self, sums: Any) -> Any:
        """One word for each row, from what `accumulate` gave."""
        b = self.builder
        if self.tile.narrow:
            return self._add_pairs(b.sext(sums, ir.VectorType(I32, 2 * self.tile.lanes)))
        if self.tile.is_widest and not self.tile.is_float:  # the largest of a word's four bytes
            for shift in (16, 8):
                halves = sums, b.lshr(sums, ir.Constant(self.words, shift))
                larger = self._codewise("umax", *(b.bitcast(half, self.codes) for half in halves))
                sums = b.bitcast(larger, self.words)
            return b.and_(sums, ir.Constant(self.words, 255))
        return sums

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


def _operation(on_panel: Callable[..., Any], output: str) -> Any:
    """A primitive that passes over panels until `on_panel` yields true."""

    def define(
        codes: Any, probes: Any, slots: Any, count: Any, first: Any, last: Any
    ) -> Definition:
        def emit(context: Any, b: Any, *values: Any) -> Any:
            own_codes, own_probes, own_slots, _, start, stop = values
            words, facts = (
                field(context, b, codes, own_codes, name) for name in ("words", "facts")
            )
            aims, dots, out = (
                field(context, b, probes, own_probes, name) for name in ("words", "dots", output)
            )
            chosen = (locate(context, b, own_slots, I64(at)) for at in range(count.literal_value))
            addresses = [locate(context, b, aims, b.load(slot)) for slot in chosen]
            tile = codes.fields["tile"].value
            emitter = Emitter(b, tile, addresses, parts(b, words)[2], parts(b, dots)[0])
            result = cgutils.alloca_once(b, I64)
            b.store(stop, result)
            with cgutils.for_range(b, stop, start) as loop:
                emitter.multiply(locate(context, b, words, loop.index))
                panel = locate(context, b, facts, loop.index)
                with b.if_then(on_panel(emitter, panel, loop.index, parts(b, out)), likely=False):
                    b.store(loop.index, result)
                    loop.do_break()
            return b.load(result)

        return types.int64, emit

    return primitive(define)


def _write_masks(emitter: Emitter, facts: Any, panel: Any, masks: list[Any]) -> Any:
    b, lanes, found = emitter.builder, emitter.tile.lanes, []
    mask_bytes, piece = b.bitcast(masks[0], I8.as_pointer()), ir.IntType(max(8, lanes))

    def use(query: int, bounds: list[Any]) -> None:
        limit = emitter.aim(emitter.probes[query], LIMIT)
        kept = [b.fcmp_ordered("<=", bound, limit) for bound in bounds]
        found.extend(kept)
        if lanes < piece.width:  # two vectors to a byte
            both = ir.Constant(ir.VectorType(I32, 8), list(range(8)))
            kept = [b.shuffle_vector(*kept[at : at + 2], both) for at in range(0, len(kept), 2)]
        for at, mask in enumerate(kept):
            write_at(b, mask_bytes, 8 * query + at * piece.width // 8, b.bitcast(mask, piece))

    emitter.bounds(facts, use)
    anything = b.bitcast(reduce(b.or_, found), ir.IntType(lanes))
    return b.icmp_unsigned("!=", anything, anything.type(0))


def _lower_minima(emitter: Emitter, facts: Any, panel: Any, minima: list[Any]) -> Any:
    b, (pointer, _, width) = emitter.builder, minima
    group = b.and_(b.mul(panel, I64(emitter.tile.rows)), b.sub(width, I64(1)))  # a power of two

    def use(query: int, bounds: list[Any]) -> None:
        own = b.gep(pointer, [b.add(b.mul(width, I64(query)), group)])
        for start, bound in zip(emitter.starts, bounds, strict=True):
            # Not a select: LLVM would make that a masked store, which is slow on AMD.
            old, name = (
                read_at(b, own, start, emitter.floats),
                f"llvm.minnum.v{emitter.tile.lanes}f32",
            )
            write_at(b, own, start, call(b, name, emitter.floats, old, bound))

    emitter.bounds(facts, use)
    return cgutils.false_bit


sweep, skim = _operation(_write_masks, "masks"), _operation(_lower_minima, "minima")
