"""One stage of the dense engine's tile, with the test that lets it stop there.

`advance(stages, pack, count, lines, before, step, after, stride)` takes one panel's `lines` for a
stage, and the first `count` probes of a *pack*, which `fill_pack` made for that stage. For query i
and each row it computes

    after[i × stride + row] = before[i × step + row] − weight × weight × (codes · codes)

and returns a bit for each query that has a row with `after` − tail × tail at most its limit.
"""

from functools import reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from nearkin.base.arrays import Ints
from nearkin.engines.dense.tile import F32, Emitter
from nearkin.engines.rotated.panels import CODES, TAILS, WEIGHTS
from nearkin.engines.rotated.probes import LIMIT, STAGE_WORDS, START, TAIL, WEIGHT, Stages
from nearkin.jit.memory import aligned, locate, parts
from nearkin.jit.primitive import I64, Definition, call, primitive, read_at, splat, write_at
from nearkin.jit.routines import inlined
from nearkin.jit.vector import load, store

# A pack has fixed places, so that one register addresses all of it.
PACKED_LIMIT, PACKED_WORDS = STAGE_WORDS, STAGE_WORDS + 8


def make_pack(stages: Stages) -> Ints:
    pack = aligned((stages.tile.queries, PACKED_WORDS), np.int32)
    pack[:] = 0
    return pack


@inlined
def fill_pack(pack: Ints, query: int, probe: Ints, word: int) -> None:
    """Copy the stage that starts at `word`, and the limit."""
    store(pack[query], 0, load(probe, word, PACKED_LIMIT))
    pack[query][PACKED_LIMIT] = probe[LIMIT]


@primitive
def advance(
    stages: Any, pack: Any, count: Any, lines: Any, before: Any, step: Any, after: Any, stride: Any
) -> Definition:
    tile = stages.fields["tile"].value

    def emit(context: Any, b: Any, *values: Any) -> Any:
        _, own_pack, _, own_lines, olds, old_step, news, new_step = values
        first = locate(context, b, own_pack, I64(0), count.literal_value)
        probes = [b.gep(first, [I64(at * PACKED_WORDS)]) for at in range(count.literal_value)]
        emitter, (panel, length, _) = Emitter(b, tile, probes), parts(b, own_lines)
        floats, alive = emitter.floats, I64(0)
        sums = emitter.accumulate(
            b.gep(panel, [I64(CODES * tile.rows)]), I64(START), I64(0), b.sub(length, I64(CODES))
        )

        def spread(probe: Any, offset: int) -> Any:
            return splat(b, read_at(b, probe, offset, F32), tile.lanes)

        def less_product(value: Any, left: Any, right: Any) -> Any:
            return call(b, f"llvm.fma.v{tile.lanes}f32", floats, b.fneg(left), right, value)

        for query, probe in enumerate(probes):
            old = locate(context, b, olds, b.mul(old_step, I64(query)), tile.rows)
            new = locate(context, b, news, b.mul(new_step, I64(query)), tile.rows)
            weight, tail, scores = spread(probe, WEIGHT), spread(probe, TAIL), []
            for start, own in zip(emitter.starts, sums[query], strict=True):
                weights, tails = (
                    read_at(b, panel, line * tile.rows + start, floats) for line in (WEIGHTS, TAILS)
                )
                dots = b.fmul(b.sitofp(emitter.widened(own), floats), weights)
                score = less_product(read_at(b, old, start, floats), dots, weight)
                write_at(b, new, start, score)
                scores.append(less_product(score, tails, tail))
            least = reduce(lambda x, y: b.select(b.fcmp_ordered("<", x, y), x, y), scores)
            passes = b.fcmp_ordered("<=", least, spread(probe, PACKED_LIMIT))
            mask = b.bitcast(passes, ir.IntType(tile.lanes))
            is_alive = b.zext(b.icmp_unsigned("!=", mask, mask.type(0)), I64)
            alive = b.or_(alive, b.shl(is_alive, I64(query)))
        return alive

    return types.int64, emit
