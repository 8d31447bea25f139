"""Screen a batch of queries against blocks of rows. docs/exactness.md proves the bounds used here.

A search is a series of *steps*, two for each block: the first round serves the queries whose home
is the block's cell, and the second round the others, whose reach is short by then.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import float32, float64
from numpy.typing import NDArray

from nearkin.engines.dense.cells import (
    CELL,
    FIRST,
    INNER,
    LAST,
    OUTER,
    UNIT,
    Cells,
    home,
    offset_from,
    padded,
)
from nearkin.engines.dense.codes import (
    NEGLIGIBLE,
    TYPICAL,
    WORST,
    Coder,
    Codes,
    encode,
    encode_block,
    make_coder,
)
from nearkin.engines.dense.tile import (
    ANGLE,
    CODES,
    GAIN,
    LIMIT,
    NORM,
    ROUNDING,
    SPREAD,
    STRETCH,
    WEIGHT,
    sweep,
)
from nearkin.engines.distance import Floats
from nearkin.engines.jit.memory import Bundle, aligned, section, view
from nearkin.engines.jit.runtime import inlined, kernel, routine
from nearkin.engines.jit.vector import lowest_bit
from nearkin.engines.ranking import Ints
from nearkin.engines.select import Collector, begin, finish, offer, review

UNDERFLOW = 1e-250  # covers float64 squares that round to zero, and NEGLIGIBLE norms
UNDERFLOW32 = 2.0**-60  # the same for float32, in a block's squared unit
FARTHEST_QUERY = 2.0**40  # in a block's unit; beyond it float32 could overflow


@dataclass
class Probes(Bundle):
    """One thread's queries, each relative to the cell that it last looked at."""

    coder: Coder
    queries: Floats  # padded
    homes: Ints
    cells: Ints  # the cell that `facts[NORM]` refers to
    coded: Ints  # the cell that `words` and the other facts refer to
    facts: Floats
    words: Ints
    slots: Ints  # those that take part in the current block
    dots: NDArray[Any]
    masks: NDArray[np.int64]
    screened: NDArray[np.int64]  # one tally of rows × queries


def make_probes(codes: Codes, columns: int, slots: int) -> Probes:
    tile, steps = codes.tile, codes.words.shape[1]
    queries = aligned((slots, padded(columns)), np.float64)
    queries[:, columns:] = 0
    homes, cells, coded, active = np.empty((4, slots + 16), np.int32)
    return Probes(
        coder=make_coder(columns),
        queries=queries,
        homes=homes,
        cells=cells,
        coded=coded,
        facts=np.empty((slots, 3)),
        words=aligned((slots, CODES + steps + -(-steps // STRETCH)), np.int32),
        slots=active,
        dots=aligned((tile.queries, tile.rows), np.float32 if tile.is_float else np.int32),
        masks=aligned((tile.queries + 1,), np.int64),
        screened=np.zeros(16, np.int64),
    )


@kernel
def search(
    cells: Cells,
    codes: Codes,
    probes: Probes,
    collector: Collector,
    steps: Ints,
    starts: int,
    ends: int,
    queries: Floats,
    radius: float,
    distances: Floats,
    ids: NDArray[np.int64],
) -> None:
    """Take these steps for a batch of queries. A search may be spread over several calls."""
    for slot in range(len(queries) if starts else 0):
        for column in range(len(queries[slot])):
            probes.queries[slot][column] = queries[slot][column]
        probes.homes[slot] = home(cells.planes, probes.queries[slot])
        probes.cells[slot] = probes.coded[slot] = -1
        begin(collector, slot, radius)
    for at in range(len(steps)):
        is_home = steps[at] < len(cells.blocks)
        block = steps[at] if is_home else steps[at] - len(cells.blocks)
        active = 0
        for slot in range(len(queries)):
            if (probes.homes[slot] == cells.blocks[block][CELL]) == is_home:
                probes.slots[active] = slot
                active += _approach(cells, codes, probes, collector, block, slot)
        if active:
            _screen(cells, codes, probes, collector, queries, block, active)
    for slot in range(len(queries) if ends else 0):
        target = collector.targets[slot]
        finish(collector, slot, queries[slot], radius, distances[target], ids[target])


@inlined
def _approach(
    cells: Cells, codes: Codes, probes: Probes, collector: Collector, block: int, slot: int
) -> bool:
    """Whether a query can reach a block. If so, its codes are made ready."""
    cell, shell = cells.blocks[block][CELL], cells.shells[block]
    facts, coder, slack = probes.facts[slot], probes.coder, collector.ruler.slack
    is_fresh = probes.cells[slot] != cell
    if is_fresh:
        square = offset_from(cells.centres[cell], probes.queries[slot], coder.offset)
        probes.cells[slot], facts[NORM] = cell, math.sqrt(square) if square >= NEGLIGIBLE else 0.0
    gap = max(shell[INNER] - facts[NORM], facts[NORM] - shell[OUTER])
    gap -= slack * (facts[NORM] + shell[OUTER])
    if gap > 0 and gap * gap > collector.reach[slot] * (1 + slack) + UNDERFLOW:
        return False
    if probes.coded[slot] != cell:
        if not is_fresh:
            offset_from(cells.centres[cell], probes.queries[slot], coder.offset)
        facts[WEIGHT], facts[ANGLE] = encode(codes, coder, facts[NORM] * facts[NORM], True)
        words = probes.words[slot]
        for at in range(len(words) - CODES):
            words[CODES + at] = coder.words[at]
        probes.coded[slot] = cell
    return True


@routine
def _aim(
    cells: Cells, codes: Codes, probes: Probes, collector: Collector, block: int, slot: int
) -> None:
    """Put a query's reach into the terms of the tile's test."""
    facts, aim = probes.facts[slot], view(probes.words[slot], float32)
    per_unit, slack = 1 / cells.shells[block][UNIT], collector.ruler.slack
    norm, angle = facts[NORM] * per_unit, facts[ANGLE]
    if norm > FARTHEST_QUERY:
        aim[GAIN], aim[SPREAD], aim[LIMIT] = 0, 0, np.inf
        return
    reach = (collector.reach[slot] * (1 + slack) + UNDERFLOW) * per_unit * per_unit
    sideways = min(norm, math.sqrt(reach))
    by_row = sideways + norm * codes.angles[block][WORST]
    by_query = angle * (sideways + norm * angle) + norm * codes.error
    limit = reach - norm * norm * (1 - slack)
    aim[GAIN] = 2 * norm * facts[WEIGHT]
    aim[SPREAD] = 2 * (by_row + by_query / codes.angles[block][TYPICAL]) * (1 + ROUNDING)
    aim[LIMIT] = limit + abs(limit) * ROUNDING + UNDERFLOW32


@inlined
def _screen(
    cells: Cells,
    codes: Codes,
    probes: Probes,
    collector: Collector,
    queries: Floats,
    block: int,
    active: int,
) -> None:
    """Run the tile over a block, for the first `active` of `probes.slots`."""
    tile, bounds = codes.tile, cells.blocks[block]
    first = bounds[FIRST] // tile.rows
    if tile.is_float:  # float32 codes would double the index, so they are made as needed
        first = 0
        encode_block(cells, codes, probes.coder, block, first)
    last = first - (bounds[FIRST] - bounds[LAST]) // tile.rows
    probes.screened[0] += active * (bounds[LAST] - bounds[FIRST])
    for at in range(active):
        _aim(cells, codes, probes, collector, block, probes.slots[at])
    done = 0
    while done < active:
        slots, is_full, panel = section(probes.slots, done, active), active - done >= tile.queries, first
        while True:
            if is_full:
                panel = _sweep_all(codes, probes, slots, panel, last)
            else:
                panel = sweep(codes, probes, slots, 1, panel, last)
            if panel == last:
                break
            place, which = bounds[FIRST] + (panel - first) * tile.rows, probes.masks[tile.queries]
            while which:
                query, slot = lowest_bit(which), slots[lowest_bit(which)]
                count = _offer_kept(cells, codes, probes, collector, block, panel, place, query, slot)
                if review(collector, slot, count, queries[slot]):
                    _aim(cells, codes, probes, collector, block, slot)
                which &= which - 1
            panel += 1
        done += tile.queries if is_full else 1


@inlined
def _sweep_all(codes: Codes, probes: Probes, slots: Ints, first: int, last: int) -> Any:
    return sweep(codes, probes, slots, codes.tile.queries, first, last)


@inlined
def _offer_kept(
    cells: Cells,
    codes: Codes,
    probes: Probes,
    collector: Collector,
    block: int,
    panel: int,
    place: int,
    query: int,
    slot: int,
) -> int:
    """Bound the totals of the rows that the tile kept for a query. Returns its list's length."""
    rows, own, unit = codes.facts[panel], probes.facts[slot], cells.shells[block][UNIT]
    own_square, kept, count = own[NORM] * own[NORM], probes.masks[query], collector.counts[slot]
    floor = collector.ruler.slack * own_square + UNDERFLOW32 * unit * unit + UNDERFLOW
    while kept:
        lane = lowest_bit(kept)
        norm, angle = rows[NORM][lane] * unit, rows[ANGLE][lane] + own[ANGLE]
        cosine = float64(probes.dots[query][lane]) * rows[WEIGHT][lane] * own[WEIGHT]
        sine = math.sqrt(float32(max(1 - cosine * cosine, 0.0) + 3 * codes.error))
        estimate = norm * norm + own_square - 2 * norm * own[NORM] * cosine
        error = 2 * norm * own[NORM] * (angle * (sine + 0.5 * angle) + codes.error)
        error += ROUNDING * norm * norm + floor
        offer(collector, slot, count, place + lane, estimate - error, estimate + error)
        count += estimate - error <= collector.reach[slot]
        kept &= kept - 1
    return count
