"""The centres of the cells, and the nearest of them to each probe.

Centres live on the axes of the first few stages. They are rounded and laid out as rows are, so the
same tile scores them: for distances, a score is (‖probe − centre‖² − ‖probe‖²) / 2.
"""

from dataclasses import dataclass

import numpy as np
from numba import float32

from nearkin.base.arrays import Ints, Singles
from nearkin.base.results import ABSENT
from nearkin.engines.ranking import PADDING, threshold
from nearkin.engines.rotated.panels import PLAIN, Panels, make_panels, place, stage_lines
from nearkin.engines.rotated.probes import SIZE, Probes, Stages, make_probes, round_heads, word_of
from nearkin.engines.rotated.tile import advance, fill_pack, make_pack
from nearkin.jit.memory import Bundle, aligned, section
from nearkin.jit.routines import inlined, separate
from nearkin.jit.runtime import kernel
from nearkin.jit.vector import bits, full, least, lesser, load, lowest_bit, store

SPAN = 64  # scores that are compared at a time; no tile has more rows


def lay_out(stages: Stages, centres: Singles, is_product: bool = False) -> Panels:
    """Centres as the tile reads them."""
    heads = np.zeros((-(-len(centres) // SPAN) * SPAN, centres.shape[1]), np.float32)
    heads[: len(centres)] = centres
    numbers = np.arange(len(heads), dtype=np.int32)
    numbers[len(centres) :] = ABSENT
    # A centre has no tail, and no bound relies on its head being that of any row.
    exact = Stages(stages.tile, stages.edges, 0.0, 0.0, 0.0, int(is_product))
    panels, probes = make_panels(exact, numbers), make_probes(exact, len(heads))
    probes.facts[:, SIZE] = 0
    round_heads(exact, 0, probes, heads, 0)
    place(panels, probes, 0, len(heads))
    return panels


@dataclass
class Router(Bundle):
    """One thread's scratch space for choosing cells."""

    centres: Panels
    scores: Singles  # for each probe, end to end, or for one tile of probes at a time
    width: int  # of one probe's scores
    pack: Ints
    values: Singles
    cells: Ints


def make_router(centres: Panels, kept: int = 0) -> Router:
    """It keeps the scores of the first `kept` probes."""
    width, tile = len(centres.numbers), centres.stages.tile
    scores = aligned(((kept // tile.queries + 1) * tile.queries * width,), np.float32)
    values, cells = aligned((width + PADDING,), np.float32), aligned((width + 1,), np.int32)
    return Router(centres, scores, width, make_pack(centres.stages), values, cells)


@kernel
def route(router: Router, probes: Probes, chosen: Ints) -> None:
    """Fill each row of `chosen` with a probe's nearest cell, and then the next nearest."""
    size, width = router.centres.stages.tile.queries, router.width
    for first in range(0, len(chosen), size):
        start = first * width % len(router.scores)
        scores, count = section(router.scores, start, len(router.scores)), len(chosen) - first
        score_cells(router, probes, first, lesser(count, size), scores)
        for at in range(lesser(count, size)):
            choose_cells(router, section(scores, at * width, (at + 1) * width), chosen[first + at])


@separate
def score_cells(router: Router, probes: Probes, first: int, count: int, scores: Singles) -> None:
    """Write the scores of up to a tile of probes, end to end."""
    centres, pack, width = router.centres, router.pack, router.width
    stages, tile = centres.stages, centres.stages.tile
    for stage in range(len(stages.edges) - 1):
        start, length = stage_lines(centres, stage)
        for query in range(count):
            fill_pack(pack, query, probes.words[first + query], word_of(stages, stage))
        for panel in range(len(centres.facts)):
            lines = section(centres.lines, start + panel * length, start + (panel + 1) * length)
            after = section(scores, panel * tile.rows, len(scores))
            before, step = (after, width) if stage else (centres.facts[panel][PLAIN], 0)
            if count > 1:
                advance(stages, pack, tile.queries, lines, before, step, after, width)
            else:
                advance(stages, pack, 1, lines, before, step, after, width)


@inlined
def choose_cells(router: Router, scores: Singles, chosen: Ints) -> None:
    """One probe's nearest cell, and then the next nearest in the order of their numbers."""
    wanted, values, cells = len(chosen), router.values, router.cells
    # The n-th least of some groups' minima is little above the n-th least of all, and quicker.
    groups, lowest = lesser(-(-2 * wanted // SPAN) * SPAN, len(scores)), full(float32(np.inf), SPAN)
    for group in range(0, groups, SPAN):
        minima = load(scores, group, SPAN)
        for at in range(group + groups, len(scores), groups):
            minima = lesser(minima, load(scores, at, SPAN))
        store(values, group, minima)
        lowest = lesser(lowest, minima)
    nearest = limit = least(lowest)
    if wanted > 1:
        for group in range(0, groups, SPAN):  # empty places would stall the search for a threshold
            store(values, group, lesser(load(values, group, SPAN), 1e30))
        limit = threshold(values, groups, wanted, wanted >> 2)[0]
    count = 0
    for at in range(0, len(scores), SPAN):
        near = bits(load(scores, at, SPAN) <= limit)
        while near:
            cells[count] = at + lowest_bit(near)
            values[count], count, near = scores[cells[count]], count + 1, near & (near - 1)
    if count > wanted:
        limit = threshold(values, count, wanted, 0)[0]
    home = 0
    while values[home] != nearest:
        home += 1
    chosen[0], values[home], kept = cells[home], np.inf, 0
    for at in range(count):
        cells[kept] = cells[at]
        kept += values[at] <= limit
    for at in range(1, wanted):
        chosen[at] = cells[at - 1]
