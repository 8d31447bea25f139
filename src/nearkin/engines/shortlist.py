"""Kernels that join one query's lists from several runs of rows, leaving out unwanted rows.

They do for a lone query what `base.results.merge` and a filter do for a batch, where NumPy's calls
would take many times as long as the search itself.
"""

import numpy as np

from nearkin.base.arrays import Array, Floats, Ints, Numbers
from nearkin.jit.routines import inlined
from nearkin.jit.runtime import kernel

TOO_SHORT = -1


@inlined
def is_among(number: int, ascending: Numbers) -> bool:
    low, high = 0, len(ascending)
    while low < high:
        middle = (low + high) >> 1
        if ascending[middle] == number:
            return True
        low, high = (middle + 1, high) if ascending[middle] < number else (low, middle)
    return False


@inlined
def _is_wanted(number: int, bits: Array, excluded: Numbers, stamps: Ints, alive: int) -> bool:
    if len(bits) and not bits[number >> 3] >> (number & 7) & 1:
        return False
    if len(stamps) and stamps[number] > alive:
        return False
    return not is_among(number, excluded)


@kernel
def _merge(
    distances: Floats,
    places: Numbers,
    is_whole: int,
    numbers: Numbers,
    bits: Array,
    excluded: Numbers,
    stamps: Ints,
    alive: int,
    ids: Numbers,
    start: int,
    count: int,
    best: Floats,
    ranks: Numbers,
) -> int:
    listed, own, nearest, labels, positions = distances[0], places[0], best[0], ranks[0], ranks[1]
    k = len(nearest)
    if not is_whole and own[len(own) - 1] >= 0:
        wanted = 0
        for at in range(len(own)):
            number = numbers[own[at]] if len(numbers) else own[at]
            wanted += _is_wanted(number, bits, excluded, stamps, alive)
        if wanted < k:
            return TOO_SHORT
    reach = nearest[k - 1] if count == k else np.inf
    for at in range(len(own)):
        distance = listed[at]
        if distance > reach or own[at] < 0:
            continue
        number = numbers[own[at]] if len(numbers) else own[at]
        position, rank = start + number, count
        while rank and nearest[rank - 1] >= distance:
            if nearest[rank - 1] == distance and positions[rank - 1] <= position:
                break
            rank -= 1
        is_repeat = rank > 0 and positions[rank - 1] == position
        if rank == k or is_repeat or not _is_wanted(number, bits, excluded, stamps, alive):
            continue
        count += count < k
        for to in range(count - 1, rank, -1):
            nearest[to], labels[to], positions[to] = (
                nearest[to - 1],
                labels[to - 1],
                positions[to - 1],
            )
        nearest[rank], positions[rank] = distance, position
        labels[rank] = ids[number] if len(ids) else position
        if count == k:
            reach = nearest[k - 1]
    return count


@kernel
def _mark(numbers: Numbers, rows: int, bits: Array) -> int:
    outside = 0
    if len(bits):
        for at in range(len(numbers)):
            number = numbers[at]
            if 0 <= number < rows:
                bits[number >> 3] |= 1 << (number & 7)
    else:
        for at in range(len(numbers)):
            outside |= numbers[at] | (rows - 1 - numbers[at])
    return outside >= 0


NO_NUMBERS, NO_BITS, NO_STAMPS = np.empty(0, np.int64), np.empty(0, np.uint8), np.empty(0, np.int32)
_LIST = np.empty((1, 0)), np.empty((1, 0), np.int64)

# merge(distances, places, is_whole, numbers, bits, excluded, stamps, alive, ids, start, count,
#       best, ranks) puts a list of shape (1, n) into the best k so far, of which there are `count`.
# It returns the new count. An empty array stands for an argument that does not apply.
#
#   is_whole       the list holds every row that could count, in any order, perhaps with repeats.
#                  If not, it holds the nearest, and unless k of them are wanted or it ends in
#                  padding, the result is TOO_SHORT and nothing has changed
#   numbers        the row number at each place
#   bits           has a 1 for each allowed row; `excluded` lists other unwanted rows, in order
#   stamps, alive  a row has been removed if its stamp is above `alive`
#   start          a row's position is its number plus this; positions break ties
#   best, ranks    the distances, of shape (1, k); the rows' `ids` and their positions, (2, k)
merge = _merge.bind(
    then=(*_LIST, 0, NO_NUMBERS, NO_BITS, NO_NUMBERS, NO_STAMPS, 0, NO_NUMBERS, 0, 0, *_LIST)
)
_marked = _mark.bind(then=(NO_NUMBERS, 0, NO_BITS))


def are_rows(numbers: Numbers, rows: int) -> bool:
    """Whether all of these contiguous numbers are in range(rows)."""
    return bool(_marked(numbers, rows, NO_BITS))


def as_bits(numbers: Numbers, rows: int) -> Array:
    """One bit for each row, set for those that are among these contiguous numbers."""
    bits = np.zeros(rows // 8 + 1, np.uint8)
    _marked(numbers, rows, bits)
    return bits
