"""How many axes to keep, and where each stage ends. These choices affect speed alone."""

from dataclasses import replace

import numpy as np

from nearkin.base.arrays import Floats
from nearkin.engines.dense.cpu import Tile
from nearkin.engines.dense.space import STRIDE
from nearkin.engines.rotated.probes import WIDEST_STAGE
from nearkin.engines.rotated.products import PAIR

USUAL_AXES, WIDE_AXES, WIDE_COLUMNS = 384, 512, 1024  # at most, for rows narrower and wider than it
FACTS_BYTES = 64  # of a row, beside its codes
PANEL_ROWS = 32  # at most, since a panel goes on as long as any of its rows does


def slim(tile: Tile) -> Tile:
    return replace(tile, vectors=min(tile.vectors, PANEL_ROWS // tile.lanes))


def most_axes(columns: int, row_bytes: float = 1e9) -> int:
    """For rows whose codes may take so many bytes each."""
    fitting = max(STRIDE, int(row_bytes - FACTS_BYTES) // STRIDE * STRIDE)
    return min(columns, fitting, USUAL_AXES if columns < WIDE_COLUMNS else WIDE_AXES)


def edges_for(shares: Floats, first_share: float, last_share: float, widest: int) -> list[int]:
    """The edges of stages, given the share of the variance along each axis.

    The first test comes at `first_share`. From there stages double, up to `widest`, until they hold
    `last_share` or all the axes.
    """
    held = np.cumsum(shares)

    def holding(share: float) -> int:
        return (min(int(np.searchsorted(held, share)), len(held) - 1) // STRIDE + 1) * STRIDE

    first, last = holding(first_share), holding(last_share)
    edges = [*range(0, first, WIDEST_STAGE), first]
    while edges[-1] < last:
        edges.append(min(edges[-1] + min(edges[-1], widest), holding(2.0), -(-last // PAIR) * PAIR))
    return edges
