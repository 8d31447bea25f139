"""The screen for Manhattan and Chebyshev distance. docs/exactness.md proves its bounds.

A vector is clipped to a box around its cell's centre, and rounded to a grid whose step the whole
cell shares. Its facts, in steps, are the sum of its codes (SIZE), the norm of what clipping cut
off (EXCESS), and the norm of what rounding changed (LOSS).
"""

from typing import Any

import numpy as np
from numba import float32, float64, int8, int32

from nearkin.base.arrays import Floats
from nearkin.engines.dense.cells import STEP
from nearkin.engines.dense.codes import Coder, Codes
from nearkin.engines.dense.space import NEGLIGIBLE, STRIDE
from nearkin.engines.dense.tile import EXCESS, LIMIT, LOSS, ROUNDING, SIZE, SPREAD
from nearkin.engines.distance import LANES, KernelMetric
from nearkin.jit.memory import view
from nearkin.jit.routines import inlined
from nearkin.jit.vector import convert, full, greater, greatest, lesser, load, store, total

LARGEST_CODE = 127.0
LARGEST_FLOAT = 2.0**60  # where the float32 tile clips
LARGEST_EXCESS = 2.0**100  # stands for any larger one, which float32 might not hold
TO_NEAREST = 1.5 * 2.0**52


@inlined
def _join(codes: Codes, so_far: Any, gaps: Any) -> Any:
    return greater(so_far, gaps) if codes.tile.is_widest else so_far + gaps


class Grid:
    @staticmethod
    def encode(codes: Codes, coder: Coder, step: float, norm: float, is_query: bool) -> None:
        tile, steps, per_step = codes.tile, len(codes.words[0]), 1 / step
        largest = LARGEST_FLOAT if tile.is_float else LARGEST_CODE
        sums = excesses = losses = full(0.0, STRIDE)
        for at in range(0, len(coder.offset), STRIDE):
            scaled = load(coder.offset, at, STRIDE) * per_step
            clipped = lesser(greater(scaled, -largest), largest)
            if tile.is_float:
                rounded = convert(convert(clipped, float32), float64)
                store(view(coder.words, float32), at, rounded)
            else:
                rounded = (clipped + TO_NEAREST) - TO_NEAREST
                store(view(coder.words, int8), at, convert(rounded, int32) + tile.offset)
                sums += rounded
            excesses = _join(codes, excesses, abs(scaled - clipped))
            losses = _join(codes, losses, abs(clipped - rounded))
        facts = coder.facts
        excess = greatest(excesses) if tile.is_widest else total(excesses)
        loss = greatest(losses) if tile.is_widest else total(losses)
        facts[SIZE] = total(sums) + 4 * steps * tile.offset if tile.sums_larger else 0.0
        facts[EXCESS] = lesser(excess, LARGEST_EXCESS)
        # The second part covers every rounding, in float32 or float64, that grows with the vector.
        size = abs(facts[SIZE]) + lesser(norm * per_step, LARGEST_EXCESS)
        facts[LOSS] = loss * (1 + ROUNDING) + size * ROUNDING + 2.0**-60

    @staticmethod
    def aim(
        codes: Codes, metric: KernelMetric, block: Floats, query: Floats, reach: float, out: Any
    ) -> None:
        reach = (reach + NEGLIGIBLE) * (1 + codes.error) / block[STEP]
        out[SPREAD], out[LIMIT] = query[EXCESS], reach + query[LOSS] + query[SIZE]

    @staticmethod
    def ceiling(metric: KernelMetric, block: Floats, query: Floats, bounds: Any) -> Any:
        """The tile's bounds say nothing about how far clipped rows can be."""
        return full(np.inf, LANES)

    @staticmethod
    def bounds(
        codes: Codes, metric: KernelMetric, block: Floats, query: Floats, row: Any, dot: Any
    ) -> tuple[float, float]:
        inside = float64(dot) * (1 + codes.tile.sums_larger) - row[SIZE] - query[SIZE]
        apart, loss = abs(row[EXCESS] - query[EXCESS]), row[LOSS] + query[LOSS]
        lower = greater(inside, apart) if codes.tile.is_widest else inside + apart
        upper = (inside + row[EXCESS] + query[EXCESS] + loss) * (1 + codes.error) * block[STEP]
        if row[EXCESS] + query[EXCESS] >= LARGEST_EXCESS:
            upper = 1e300
        return (lower * (1 - codes.error) - loss) * block[STEP] - NEGLIGIBLE, upper + NEGLIGIBLE
