"""Probes of rows, laid out for the tile: stage by stage, and within a stage in panels of rows.

A search that stops early therefore reads only the start of the memory.
"""

from dataclasses import dataclass

import numpy as np
from numba import float32

from nearkin.base.arrays import Ints, Singles
from nearkin.base.results import ABSENT
from nearkin.engines.rotated import probes as probe
from nearkin.engines.rotated.probes import Probes, Stages, word_of
from nearkin.jit.memory import Bundle, aligned, section
from nearkin.jit.routines import inlined
from nearkin.jit.runtime import kernel

WEIGHTS, TAILS, CODES = range(3)  # the lines of one panel's stage
# A row's facts. A score starts at PLAIN for an estimate, and at SAFE for a lower bound.
PLAIN, SAFE, SIZE, LOSS = range(4)
# For any t > 0, ab ≤ (a² / t + t b²) / 2, which parts a product of a row's fact and a query's.
# It is tight at t = a / b. These are typical: a loss over a distance, and a loss over a norm.
LOSS_BY_DISTANCE, LOSS_BY_NORM = 1 / 48, 1 / 96


@dataclass
class Panels(Bundle):
    stages: Stages
    numbers: Ints  # the row at each place, or `ABSENT`
    lines: Ints  # one word of each of a panel's rows
    facts: Singles  # (panels, 4, rows)


def make_panels(stages: Stages, numbers: Ints) -> Panels:
    """Room for these rows, whose number is a multiple of the tile's."""
    rows = stages.tile.rows
    count, each = len(numbers) // rows, CODES * (len(stages.edges) - 1) + int(stages.edges[-1]) // 4
    lines = aligned((count * each, rows), np.int32)
    return Panels(stages, numbers, lines, aligned((count, 4, rows), np.float32))


@inlined
def stage_lines(panels: Panels, stage: int) -> tuple[int, int]:
    """The first line of a stage, and the number of lines that each panel has in it."""
    edges = panels.stages.edges
    before = CODES * stage + (edges[stage] >> 2)
    return before * len(panels.facts), CODES + ((edges[stage + 1] - edges[stage]) >> 2)


@kernel
def place(panels: Panels, probes: Probes, first: int, count: int) -> None:
    """Copy the first `count` probes to the places from `first` on."""
    stages, rows = panels.stages, panels.stages.tile.rows
    for stage in range(len(stages.edges) - 1):
        (start, length), word = stage_lines(panels, stage), word_of(stages, stage)
        for at in range(count):
            panel, lane, words = (first + at) // rows, (first + at) % rows, probes.words[at]
            lines = section(panels.lines, start + panel * length, start + (panel + 1) * length)
            lines[WEIGHTS][lane] = words[word + probe.WEIGHT]
            lines[TAILS][lane] = words[word + probe.TAIL]
            for step in range(length - CODES):
                lines[CODES + step][lane] = words[word + probe.CODES + step]
    for at in range(count):
        facts, lane = panels.facts[(first + at) // rows], (first + at) % rows
        size, loss = probes.facts[at][probe.SIZE], probes.facts[at][probe.LOSS]
        if stages.is_product:
            plain, safe = 0.0, -loss - (LOSS_BY_NORM / 2 + stages.margin) * size
        else:
            plain = size / 2
            safe = plain * (1 - stages.margin) - loss * loss * (1 + 1 / LOSS_BY_DISTANCE) / 2
        if panels.numbers[first + at] == ABSENT:
            plain = safe = np.inf
        facts[PLAIN][lane], facts[SAFE][lane] = float32(plain), float32(safe)
        facts[SIZE][lane], facts[LOSS][lane] = float32(size), float32(loss)
