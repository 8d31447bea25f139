"""Inverted lists: the rows of each k-means cell, laid out for the tile.

A `Design` is all that was learned from the rows. The lists follow from it and the rows, to the bit,
on any CPU, so a saved index needs no training.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numba import float32

from nearkin.base.arrays import Floats, Ints, Singles
from nearkin.engines.contract import Rows
from nearkin.engines.dense.cpu import best_tile
from nearkin.engines.dense.space import STRIDE
from nearkin.engines.distance import KernelMetric, make_kernel_metric, store_rows
from nearkin.engines.rotated.axes import make_axes
from nearkin.engines.rotated.cells import Source, arrange
from nearkin.engines.rotated.centres import lay_out, make_router, route
from nearkin.engines.rotated.panels import Panels
from nearkin.engines.rotated.probes import WIDEST_STAGE, Probes, Stages, make_stages
from nearkin.engines.rotated.staging import slim
from nearkin.jit.runtime import kernel
from nearkin.jit.vector import full, fused, load, total
from nearkin.metrics.table import Metric

RIVALS = 6  # cells among which a row's second one is chosen


@dataclass(frozen=True)
class Design:
    centre: Floats
    unit: float
    axes: Singles
    stages: Ints  # their edges
    centres: Singles  # on the axes of the first few stages
    homes: Ints  # for each row, its one or two cells


@dataclass(frozen=True)
class Lists:
    source: Source
    centres: Panels
    panels: Panels
    edges: Ints
    copies: int  # of each row
    numbers: Ints  # 0, 1, 2, … for all the rows
    metric: KernelMetric
    as_scores: KernelMetric  # the same, but it reports a total as it is


def make_lists(design: Design, rows: Rows, metric: Metric, threads: int) -> Lists:
    (count, columns), tile, edges = rows.values.shape, slim(best_tile()), design.stages.tolist()
    axes = make_axes(design.centre, metric.stretch(columns), design.unit, design.axes)
    source, exact = Source(store_rows(rows), axes, threads), make_kernel_metric(metric, columns)
    stages = make_stages(tile, edges, axes, exact.form.is_product)
    routing = make_stages(tile, edges[: edges.index(design.centres.shape[1]) + 1], axes, False)
    numbers = np.arange(count, dtype=np.int32)
    listed = numbers if rows.factors is None else numbers[rows.factors > 0]
    copies, homes = design.homes.shape[1], design.homes[listed].ravel()
    places, cells = arrange(listed.repeat(copies), homes, len(design.centres), tile.rows)
    centres, panels = (
        lay_out(routing, design.centres, exact.form.is_product),
        source.panels(stages, places),
    )
    as_scores = make_kernel_metric(Metric("sqeuclidean", metric.form), columns)
    return Lists(source, centres, panels, cells, copies, numbers, exact, as_scores)


def check_design(design: Design, count: int, columns: int) -> None:
    """Refuse a design from a file, unless kernels can trust its shapes and its cells."""
    edges, homes, (cells, routed) = design.stages, design.homes, design.centres.shape
    widths = np.diff(edges)
    arrays = design.centre, design.axes, design.centres, edges, homes
    if not (
        [array.dtype for array in arrays] == ["f8", "f4", "f4", "i4", "i4"]
        and all(np.isfinite(array).all() for array in arrays)
        and design.unit > 0
        and design.centre.shape == design.axes.shape[1:] == (columns,)
        and edges[0] == 0
        and routed in edges[1:]
        and ((widths > 0) & (widths <= WIDEST_STAGE) & (widths % STRIDE == 0)).all()
        and edges[-1] - STRIDE < len(design.axes) <= min(edges[-1], columns)
        and homes.shape in ((count, 1), (count, 2))
        and 0 <= homes.min() <= homes.max() < cells
    ):
        raise ValueError("its approximate index does not suit its rows")


def find_homes(source: Source, routing: Stages, centres: Singles, copies: int) -> Ints:
    """Each row's nearest cell and, if there are two copies, one that makes up for it."""
    count, laid_out = len(source.stored.values), lay_out(routing, centres)
    homes, rivals = np.empty((count, copies), np.int32), 1 if copies == 1 else RIVALS

    def start(probes: Probes) -> Callable[[slice, Singles], None]:
        router = make_router(laid_out)

        def assign(part: slice, heads: Singles) -> None:
            near = np.empty((len(heads), rivals), np.int32)
            route(router, probes, near)
            if copies > 1:
                _choose_second(heads, centres, near)
            homes[part] = near[:, :copies]

        return assign

    source.each_chunk(routing, np.arange(count, dtype=np.int32), start, is_query=True)
    return homes


@kernel
def _choose_second(heads: Singles, centres: Singles, near: Ints) -> None:
    """Move to second place the cell that serves the queries which a row's first cell fails.

    Those lie along the row's residual r from its first centre. So the second residual s should be
    short and at right angles to r: least ‖s‖² + (s · r)² / ‖r‖², as in Sun and others' SOAR (2023).
    """
    for row in range(len(heads)):
        head, first, best, least = heads[row], centres[near[row][0]], 0, np.inf
        for rival in range(1, len(near[row])):
            firsts = seconds = products = full(float32(0), 16)
            for at in range(0, len(head), 16):
                r = load(head, at, 16) - load(first, at, 16)
                s = load(head, at, 16) - load(centres[near[row][rival]], at, 16)
                firsts, seconds = fused(r, r, firsts), fused(s, s, seconds)
                products = fused(r, s, products)
            cost = total(seconds) + total(products) * total(products) / (total(firsts) + 1e-30)
            if rival == 1 or cost < least:
                best, least = near[row][rival], cost
        near[row][1] = best
