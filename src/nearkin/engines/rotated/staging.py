"""How many axes to keep, and where each stage ends. These choices affect speed alone."""

from dataclasses import replace

import numpy as np

from nearkin.base.arrays import Floats
from nearkin.engines.dense.cpu import Tile
from nearkin.engines.dense.space import STRIDE
from nearkin.engines.rotated.probes import WIDEST_STAGE

USUAL_AXES, WIDE_AXES, WIDE_COLUMNS = 384, 512, 1024  # at most, for rows narrower and wider than it
FIRST_SHARE = 0.72  # of the variance; with less in the first stage, its test stops few panels
LATER_STAGE = 64  # axes, at most
FACTS_BYTES = 64  # of a row, beside its codes
PANEL_ROWS = 32  # at most, since a panel goes on as long as any of its rows does


def slim(tile: Tile) -> Tile:
    return replace(tile, vectors=min(tile.vectors, PANEL_ROWS // tile.lanes))


def most_axes(columns: int, row_bytes: float) -> int:
    """For rows whose codes may take so many bytes each."""
    fitting = max(STRIDE, int(row_bytes - FACTS_BYTES) // STRIDE * STRIDE)
    return min(columns, fitting, USUAL_AXES if columns < WIDE_COLUMNS else WIDE_AXES)


def edges_for(shares: Floats, enough: float) -> list[int]:
    """The edges of stages that hold `enough` of the variance, or all the axes that there are."""
    held = np.cumsum(shares)

    def holding(share: float) -> int:
        return (min(int(np.searchsorted(held, share)), len(held) - 1) // STRIDE + 1) * STRIDE

    first, last = holding(FIRST_SHARE), holding(enough)
    edges = [*range(0, first, WIDEST_STAGE), first]
    while edges[-1] < last:
        edges.append(min(edges[-1] + min(edges[-1], LATER_STAGE), holding(2.0)))
    return edges
