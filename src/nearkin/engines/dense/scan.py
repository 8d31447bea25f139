"""Screen a batch of queries against blocks of rows.

A search is a series of *steps*, each for one block, in three rounds. The first skims some blocks
of each query's home cell, only to shorten its reach. The second screens all of that cell's blocks,
and the third all the others.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import float32
from numpy.typing import NDArray

from nearkin.base.arrays import Floats, Ints
from nearkin.engines.dense.cells import CELL, FIRST, INNER, LAST, OUTER, Cells
from nearkin.engines.dense.codes import (
    SHIFT,
    SLOP,
    UNDERFLOW,
    Coder,
    Codes,
    encode_block,
    make_coder,
)
from nearkin.engines.dense.cpu import Tile
from nearkin.engines.dense.planes import home
from nearkin.engines.dense.space import NEGLIGIBLE, offset_from, padded, products
from nearkin.engines.dense.tile import CODES, GAIN, SPREAD, STRETCH, skim, sweep
from nearkin.engines.distance import LANES, KernelMetric
from nearkin.engines.ranking import threshold
from nearkin.engines.select import FARTHEST, Collector, begin, finish, narrow, offer, review, spare
from nearkin.jit.memory import Bundle, aligned, section, view
from nearkin.jit.routines import inlined, routine, separate
from nearkin.jit.runtime import kernel
from nearkin.jit.vector import bits, full, greater, lesser, load, lowest_bit, store

SKIM, HOME, AWAY = range(3)  # a step is its round × the number of blocks + its block


@dataclass
class Probes(Bundle):
    """One thread's queries, each relative to the cell that it last looked at."""

    coder: Coder
    queries: Floats  # padded
    homes: Ints
    cells: Ints  # the cell that `norms` refers to
    coded: Ints  # the cell that `words` and `facts` refer to
    norms: Floats
    facts: Floats
    words: Ints
    slots: Ints  # those that take part in the current block
    dots: NDArray[Any]
    masks: NDArray[np.int64]
    minima: NDArray[np.float32]  # for each query of a tile, and each group of rows
    skimmed: int  # the most panels of a block that are skimmed


def make_probes(tile: Tile, columns: int, slots: int, k: int, skimmed: int) -> Probes:
    steps = -(-columns // tile.columns_per_word)
    queries = aligned((slots, padded(columns)), np.float64)
    queries[:, columns:] = 0
    homes, cells, coded, active = np.empty((4, slots + 16), np.int32)
    masks = aligned((LANES,), np.int64)
    masks[:] = 0
    return Probes(
        coder=make_coder(columns),
        queries=queries,
        homes=homes,
        cells=cells,
        coded=coded,
        norms=aligned((slots,), np.float64),
        facts=aligned((slots, SLOP + 1), np.float64),
        words=aligned((slots, CODES + steps + -(-steps // STRETCH)), np.int32),
        slots=active,
        dots=aligned((tile.queries, tile.rows), np.float32 if tile.is_float else np.int32),
        masks=masks,
        minima=aligned(
            (tile.queries, max(32, tile.rows, 1 << (2 * k - 1).bit_length()) if skimmed else LANES),
            np.float32,
        ),
        skimmed=skimmed,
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
        for group in range(0, len(probes.minima[0]) if probes.skimmed else 0, LANES):
            store(collector.upper[slot], group, full(FARTHEST, LANES))
    for at in range(len(steps)):
        kind, block, active = steps[at] // len(cells.blocks), steps[at] % len(cells.blocks), 0
        if kind == SKIM and radius < np.inf:
            continue
        for slot in range(len(queries)):
            if (probes.homes[slot] == cells.blocks[block][CELL]) == (kind != AWAY):
                probes.slots[active] = slot
                active += _approach(cells, codes, probes, collector, block, slot)
        if not active:
            continue
        first, last = _panels(cells, codes, probes, block)
        if kind == SKIM:
            _skim(
                codes, probes, collector, block, active, first, lesser(last, first + probes.skimmed)
            )
        else:
            _screen(cells, codes, probes, collector, queries, block, active, first, last)
    for slot in range(len(queries) if ends else 0):
        target = collector.targets[slot]
        finish(collector, slot, queries[slot], radius, distances[target], ids[target])


@inlined
def _approach(
    cells: Cells, codes: Codes, probes: Probes, collector: Collector, block: int, slot: int
) -> bool:
    """Whether a query can reach a block. If so, its codes are made ready."""
    cell, coder = cells.blocks[block][CELL], probes.coder
    query, own, metric = probes.queries[slot], probes.facts[slot], collector.metric
    # For inner products only the rows are centred: q · x = q · centre + q · (x − centre).
    origin = cells.space.origin if metric.form.is_product else cells.centres[cell]
    is_fresh = probes.cells[slot] != cell
    if is_fresh:
        probes.cells[slot] = cell
        probes.norms[slot] = offset_from(cells.space, origin, query, coder.offset)
        if metric.form.is_product:
            product, size = products(query, cells.centres[cell])
            own[SHIFT], own[SLOP] = -product, size * metric.slack
    if _least_total(metric, codes.blocks[block], probes.norms[slot], own) > collector.reach[slot]:
        return False
    if probes.coded[slot] != cell:
        if not is_fresh:
            offset_from(cells.space, origin, query, coder.offset)
        codes.screen.encode(codes, coder, cells.steps[cell], probes.norms[slot], True)
        words, probes.coded[slot] = probes.words[slot], cell
        for step in range(len(codes.words[0])):
            stretch = step // STRETCH if codes.tile.narrow else 0
            words[CODES + stretch + 1 + step] = coder.words[step]
        for stretch in range(len(words) - CODES - len(codes.words[0]) if codes.tile.narrow else 1):
            words[CODES + stretch * (STRETCH + 1)] = coder.starts[stretch]
        for fact in range(3):
            own[fact] = coder.facts[fact]
    return True


@inlined
def _least_total(metric: KernelMetric, shell: Floats, norm: float, own: Floats) -> float:
    """A lower bound on the total between a query of this norm and any row of a shell."""
    if metric.form.is_product:
        most = (norm + NEGLIGIBLE) * (shell[OUTER] + NEGLIGIBLE) * (1 + metric.slack)
        return own[SHIFT] - own[SLOP] - most - UNDERFLOW
    gap = greater(shell[INNER] - norm, norm - shell[OUTER]) - metric.slack * (norm + shell[OUTER])
    gap = greater(gap, 0.0)
    return (gap * gap if metric.form.is_square else gap) * (1 - metric.slack) - UNDERFLOW


@routine
def _aim(codes: Codes, probes: Probes, collector: Collector, block: int, slot: int) -> None:
    reach, out = collector.reach[slot], view(probes.words[slot], float32)
    codes.screen.aim(codes, collector.metric, codes.blocks[block], probes.facts[slot], reach, out)


@inlined
def _panels(cells: Cells, codes: Codes, probes: Probes, block: int) -> tuple[int, int]:
    """The panels that hold a block's codes. Transient ones are made here."""
    bounds = cells.blocks[block]
    first = 0 if codes.tile.is_transient else bounds[FIRST] // codes.tile.rows
    if codes.tile.is_transient:
        encode_block(cells, codes, probes.coder, block, first)
    return first, first - (bounds[FIRST] - bounds[LAST]) // codes.tile.rows


@separate
def _skim(
    codes: Codes,
    probes: Probes,
    collector: Collector,
    block: int,
    active: int,
    first: int,
    last: int,
) -> None:
    """Shorten reaches without listing a row: any k groups of rows hold k rows within their minima.

    Until a list's first offer, its upper bounds are free to hold those minima.
    """
    tile, shell, groups = codes.tile, codes.blocks[block], len(probes.minima[0])
    for done in range(0, active - tile.queries + 1, tile.queries):
        slots = section(probes.slots, done, active)
        for query in range(tile.queries):
            aim = view(probes.words[slots[query]], float32)
            codes.screen.aim(
                codes, collector.metric, shell, probes.facts[slots[query]], np.inf, aim
            )
            aim[SPREAD] = -aim[SPREAD] if aim[GAIN] else np.nan  # no gain: the tile cannot tell
            for group in range(0, groups, LANES):
                store(probes.minima[query], group, full(np.inf, LANES))
        skim(codes, probes, slots, tile.queries, first, last)
        for query in range(tile.queries):
            own, upper = probes.facts[slots[query]], collector.upper[slots[query]]
            for group in range(0, groups, LANES):
                found = load(probes.minima[query], group, LANES)
                found = codes.screen.ceiling(collector.metric, shell, own, found)
                store(upper, group, lesser(load(upper, group, LANES), found))
            kth = threshold(upper, groups, collector.k, spare(collector.k))[0]
            narrow(collector, slots[query], kth)


@inlined
def _screen(
    cells: Cells,
    codes: Codes,
    probes: Probes,
    collector: Collector,
    queries: Floats,
    block: int,
    active: int,
    first: int,
    last: int,
) -> None:
    """Run the tile over a block, for the first `active` of `probes.slots`."""
    tile, bounds = codes.tile, cells.blocks[block]
    collector.scanned[0] += active * (bounds[LAST] - bounds[FIRST])
    for at in range(active):
        _aim(codes, probes, collector, block, probes.slots[at])
    done = 0
    while done < active:
        slots, is_full, panel = (
            section(probes.slots, done, active),
            active - done >= tile.queries,
            first,
        )
        while True:
            if is_full:
                panel = _sweep_all(codes, probes, slots, panel, last)
            else:
                panel = _sweep_one(codes, probes, slots, panel, last)
            if panel == last:
                break
            place = bounds[FIRST] + (panel - first) * tile.rows
            which = bits(load(probes.masks, 0, LANES) != 0) if is_full else 1
            while which:
                query, slot = lowest_bit(which), slots[lowest_bit(which)]
                count = _offer_kept(codes, probes, collector, block, panel, place, query, slot)
                if review(collector, slot, count, queries[slot]):
                    _aim(codes, probes, collector, block, slot)
                which &= which - 1
            panel += 1
        done += tile.queries if is_full else 1


@separate
def _sweep_one(codes: Codes, probes: Probes, slots: Ints, first: int, last: int) -> Any:
    return sweep(codes, probes, slots, 1, first, last)


@separate
def _sweep_all(codes: Codes, probes: Probes, slots: Ints, first: int, last: int) -> Any:
    return sweep(codes, probes, slots, codes.tile.queries, first, last)


@inlined
def _offer_kept(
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
    rows, own, shell = codes.facts[panel], probes.facts[slot], codes.blocks[block]
    kept, count = probes.masks[query], collector.counts[slot]
    while kept:
        lane = lowest_bit(kept)
        row = rows[0][lane], rows[1][lane], rows[2][lane], rows[3][lane]
        dot = probes.dots[query][lane]
        lower, upper = codes.screen.bounds(codes, collector.metric, shell, own, row, dot)
        offer(collector, slot, count, place + lane, lower, upper)
        count += lower <= collector.reach[slot]
        kept &= kept - 1
    return count
