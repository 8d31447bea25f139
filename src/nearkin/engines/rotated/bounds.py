"""The judge for exact search: scores as proven bounds. docs/exactness.md derives each formula.

With sizes N, losses e and tails T, for a row x and a query q, in the axes' unit:

    distances        D² = Nₓ + N_q − 2 (heads' product) ± 2 Tₓ T_q,   ‖x − q‖ = D ± (eₓ + e_q)
    inner products   x · q = (heads' product) ± (Tₓ T_q + eₓ + √Nₓ e_q)
"""

import math

import numpy as np
from numba import float64

from nearkin.base.arrays import Floats
from nearkin.engines.dense.codes import UNDERFLOW
from nearkin.engines.dense.tile import ROUNDING
from nearkin.engines.rotated import panels
from nearkin.engines.rotated.panels import LOSS_BY_DISTANCE, LOSS_BY_NORM, SAFE
from nearkin.engines.rotated.probes import LOSS, SCALE, SHIFT, SIZE, SLOP
from nearkin.engines.rotated.scan import Sweep
from nearkin.engines.select import FARTHEST, Collector, offer
from nearkin.jit.routines import inlined
from nearkin.jit.vector import greater


@inlined
def radius_of(sweep: Sweep, collector: Collector, slot: int) -> float:
    """How far a row within reach can be from the query's probe."""
    own, reach = sweep.probes.facts[slot], collector.reach[slot]
    return math.sqrt((reach * (1 + collector.metric.slack) + UNDERFLOW) / own[SCALE]) + own[LOSS]


@inlined
def _slop(collector: Collector, own: Floats) -> float:
    """Covers float64 rounding in the query's product with the centre, here and in the total."""
    return collector.metric.slack * own[SLOP] + UNDERFLOW


class Bounds:
    start = SAFE

    @staticmethod
    def query(queries: Floats, slot: int) -> Floats:
        return queries[slot]

    @staticmethod
    def limit(sweep: Sweep, collector: Collector, slot: int) -> float:
        own, margin = sweep.probes.facts[slot], sweep.panels.stages.margin
        if collector.metric.form.is_product:
            limit = (collector.reach[slot] - own[SHIFT] + _slop(collector, own)) / own[SCALE]
            limit += own[LOSS] * own[LOSS] / (2 * LOSS_BY_NORM) + margin
        else:
            radius = radius_of(sweep, collector, slot)
            limit = ((1 + LOSS_BY_DISTANCE) * radius * radius - (1 - margin) * own[SIZE]) / 2
        return limit + abs(limit) * ROUNDING

    @staticmethod
    def offer(
        sweep: Sweep,
        collector: Collector,
        queries: Floats,
        slot: int,
        count: int,
        place: int,
        worst: float,
        last: tuple[float, float],
    ) -> int:
        rows, own = sweep.panels.stages.tile.rows, sweep.probes.facts[slot]
        facts, lane = sweep.panels.facts[place // rows], place % rows
        size, loss = float64(facts[panels.SIZE][lane]), float64(facts[panels.LOSS][lane])
        product, both = float64(facts[SAFE][lane]) - last[0], size + own[SIZE]
        error = last[1] + both * sweep.panels.stages.margin
        if not loss + own[LOSS] < np.inf:
            lower, upper = -FARTHEST, FARTHEST
        elif collector.metric.form.is_product:
            error = (error + loss + math.sqrt(size) * own[LOSS]) * own[SCALE] + _slop(
                collector, own
            )
            estimate = own[SHIFT] - product * own[SCALE]
            lower, upper = estimate - error, estimate + error
        else:
            loss += own[LOSS]
            near = greater(math.sqrt(greater(both - 2 * (product + error), 0.0)) - loss, 0.0)
            far = math.sqrt(both - 2 * (product - error)) + loss
            lower, upper = near * near * own[SCALE] - UNDERFLOW, far * far * own[SCALE] + UNDERFLOW
        offer(collector, slot, count, place, lower, upper)
        return count + (lower <= collector.reach[slot])
