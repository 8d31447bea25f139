"""Selection and sorting for short lists, by counting with vectors in place of branching."""

import numpy as np
from numba import float32, float64, int16, int32

from nearkin.base.arrays import Array, Floats, Ints
from nearkin.jit.memory import section, view
from nearkin.jit.routines import inlined, routine
from nearkin.jit.vector import (
    bits,
    convert,
    count_bits,
    counting,
    full,
    greater,
    greatest,
    least,
    lesser,
    like,
    load,
    store,
    where,
)

LANES = 8
PADDING = 16  # every array given to this module has this much room past its last item
RUN = 256  # ranking is quadratic, so longer lists are merged from runs of this length
COUNTED = 32  # values; up to here, comparing all pairs is quicker than a search with branches
SHORT = 3  # insertion alone is quicker up to here
KEY_STEPS = 2**16 - 2
RANKED = 32  # items ranked by one vector; `sort` needs this much room past its last item


@routine
def threshold(values: Array, count: int, rank: int, spare: int) -> tuple[float, int]:
    """A value that at least `rank` of the first `count` do not exceed, and how many do not.

    That number is at most `rank + spare`, unless ties at the rank-th smallest value force more.
    If some values are NaN, the search still ends, but promises nothing.
    """
    if rank > 1 and count <= COUNTED:
        value, passed = _count_off(values, count, rank)
        if passed <= rank + spare:
            return value, passed
    store(values, count, full(np.nan, LANES))  # compares false, and loses to any number
    lows, highs = full(like(values, np.inf), LANES), full(like(values, -np.inf), LANES)
    for at in range(0, count, LANES):
        lows, highs = lesser(lows, load(values, at, LANES)), greater(highs, load(values, at, LANES))
    low, high = least(lows), greatest(highs)
    if rank == 1:  # the count is not needed then
        return low, 1
    under, upto, step = 0, count, 0
    while upto > rank + spare and low < high:
        # Interpolation suits smooth data; a halving now and then gets past outliers.
        share = (rank + 0.5 * spare - under) / (upto - under + 1) if step % 3 < 2 else 0.5
        guess = greater(low, low + (float64(high) - low) * share)
        pivot = guess if guess < high else low
        below, above, passed = full(low, LANES), full(high, LANES), 0
        for at in range(0, count, LANES):
            some = load(values, at, LANES)
            passes = some <= pivot
            passed += count_bits(bits(passes))
            below = greater(below, where(passes, some, np.nan))
            above = lesser(above, where(passes, full(high, LANES), some))
        if passed >= rank:
            high, upto = greatest(below), passed
        else:
            low, under = least(above), passed
        step += 1
    return high, upto


@inlined
def _count_off(values: Array, count: int, rank: int) -> tuple[float, int]:
    """`threshold` for a few values, by comparing each with each in float32.

    Rounding keeps their order, but for making ties, which can only let more of them pass.
    """
    highs, passed = full(like(values, -np.inf), PADDING), 0
    for at in range(0, count, PADDING):
        some = load(values, at, PADDING)
        mine = convert(some, float32)
        below = convert(counting(PADDING) + at >= count, int32) * rank
        for other in range(count):
            below += convert(mine > values[other], int32)
        highs = greater(highs, where(below < rank, some, -np.inf))
        passed += count_bits(bits(below < rank))
    return greatest(highs), passed


@inlined
def _precedes(distances: Floats, numbers: Ints, a: int, b: int) -> bool:
    first, second = distances[a], distances[b]
    return bool(first < second or (first == second and numbers[a] < numbers[b]))


@inlined
def _rank_roughly(distances: Floats, start: int, stop: int, scratch: Ints, order: Ints) -> None:
    """Order one run by 16 bits of its distances, which are padded with one of their own."""
    lows = highs = load(distances, start, LANES)
    for at in range(start + LANES, stop, LANES):
        some = load(distances, at, LANES)
        lows, highs = lesser(lows, some), greater(highs, some)
    low = least(lows)
    scale, count = KEY_STEPS / (greatest(highs) - low + 1e-290), stop - start
    keys = view(scratch, int16)
    for at in range(0, count, LANES):
        steps = (load(distances, start + at, LANES) - low) * scale
        store(keys, at, convert(steps, int32) - KEY_STEPS // 2)
    ranks = section(keys, count + RANKED, len(keys))
    for first in range(0, count, RANKED):
        mine, below = load(keys, first, RANKED), full(int16(0), RANKED)
        for other in range(count):
            below += convert(mine > keys[other], int16)
        store(ranks, first, below)
    for first in range(0, count, RANKED):  # the keys' room now counts items of equal rank
        store(keys, first, full(int16(0), RANKED))
    for at in range(count):
        rank = ranks[at]
        order[start + rank + keys[rank]] = start + at
        keys[rank] += 1


@inlined
def _merge(distances: Floats, numbers: Ints, count: int, width: int, old: Ints, new: Ints) -> None:
    for start in range(0, count, 2 * width):
        middle, stop = min(start + width, count), min(start + 2 * width, count)
        left, right = start, middle
        for at in range(start, stop):
            takes_left = right == stop or (
                left < middle and _precedes(distances, numbers, old[left], old[right])
            )
            new[at] = old[left if takes_left else right]
            left, right = left + takes_left, right + 1 - takes_left


@routine
def sort(distances: Floats, numbers: Ints, count: int, order: Ints, scratch: Ints) -> Ints:
    """The first `count` items' positions by distance, then number, in `order` or `scratch`."""
    store(distances, count, full(distances[greater(count - 1, 0)], LANES))
    for start in range(0, count, RUN):
        stop = min(start + RUN, count)
        if stop - start > SHORT:
            _rank_roughly(distances, start, stop, scratch, order)
        else:
            store(order, start, counting(LANES) + start)
        for at in range(start + 1, stop):  # settles near ties
            item, place = order[at], at
            while place > start and _precedes(distances, numbers, item, order[place - 1]):
                order[place] = order[place - 1]
                place -= 1
            order[place] = item
    width = RUN
    while width < count:
        _merge(distances, numbers, count, width, order, scratch)
        order, scratch, width = scratch, order, 2 * width
    return order
