"""SciPy's k-d tree, for rows with few effective dimensions while our own tree is not compiled.

The tree only proposes rows. They are measured and ordered as in every other engine.
"""

import time

import numpy as np
from scipy.spatial import cKDTree

from nearkin.base.arrays import Array, Floats
from nearkin.base.progress import SEARCHING, run_stage
from nearkin.base.results import ABSENT, Neighbours
from nearkin.base.threads import checkpoint, pieces, thread_count
from nearkin.engines.contract import Rows
from nearkin.engines.estimates import blurred, reach_of
from nearkin.engines.pairwise import PairwiseEngine
from nearkin.metrics.table import Metric

LEAF = 24  # rows
BATCH_QUERIES = 1024  # between two looks for Ctrl-C, if the tree rules out most rows
BATCH_CELLS = 2**17  # queries × length of their lists
SLACK = 1e-8  # far more than the share by which SciPy's distances and ours can differ
GROWTH = 4  # of a list that ended in a tie


class KDTreeEngine(PairwiseEngine):
    """For sums of powers of differences, with a power of at least 1, and for their maximum."""

    name = "tree"

    def __init__(self, rows: Rows, metric: Metric, n_jobs: int | None) -> None:
        super().__init__(rows, metric, n_jobs)
        assert metric.form is not None
        self._stretch = metric.stretch(self._columns)
        self._norm = np.inf if metric.form.is_max else metric.power
        self._tree = cKDTree(self._stretched(self._rows.wide()), LEAF, balanced_tree=False)
        # Distances below this may tie, or vanish when they are raised to the power.
        vanishing = float(blurred(metric, np.float64(0))) * self._columns
        self._floor = vanishing ** (1 / metric.power) * max(1.0, float(self._stretch.max()))

    def _stretched(self, values: Floats) -> Floats:
        return values if self._metric.weights is None else values * self._stretch

    def seconds_per_query(self, queries: Floats, k: int) -> float:
        """The time of the tree's own part in a search. SciPy keeps no count of its work."""
        points, times = self._stretched(queries), []
        for half in points[::2], points[1::2]:  # either may be held up by another process
            start = time.perf_counter()
            self._tree.query(half, k, p=self._norm)
            times.append((time.perf_counter() - start) / max(1, len(half)))
        return min(times)

    def nearest(
        self, queries: Array, k: int, n_jobs: int | None, radius: float = np.inf
    ) -> Neighbours:
        count = len(queries)
        distances, ids = np.empty((count, k)), np.empty((count, k), np.int64)

        def answer(part: slice) -> None:
            batch = np.ascontiguousarray(queries[part], np.float64)
            distances[part], ids[part] = self._answer(batch, k, k + 1, radius)

        threads = thread_count(n_jobs, count * k * 2e-7 * self._columns)
        worst = self._rows.values.size if self._columns > 6 else 1
        size = min(BATCH_QUERIES, BATCH_CELLS // k, 2**30 // worst, -(-count // threads))
        run_stage(SEARCHING, answer, pieces(count, size), threads)
        return distances, ids

    def _answer(self, queries: Floats, k: int, length: int, radius: float) -> Neighbours:
        """Ask the tree for lists of this length, and again for longer ones where that is short."""
        if length > max(k + 1, self.count // 16) or length > self.count:
            return super().nearest(queries, k, 1, radius)
        checkpoint()
        points, margins = self._stretched(queries), np.full(len(queries), self._floor)
        if self._metric.weights is not None:  # stretching rounds values, not their differences
            margins += abs(points).sum(axis=1) * 2.0**-48
        farthest = reach_of(self._metric, radius) ** (1 / self._metric.power)
        bound = farthest * (1 + SLACK) + 2 * margins.max()
        rough, numbers = self._tree.query(points, length, p=self._norm, distance_upper_bound=bound)
        # Every row outside a list is at least as far as its last, which must be clearly too far.
        is_near = rough <= np.minimum(rough[:, k - 1] * (1 + SLACK) + margins, 1e308)[:, None]
        is_short = is_near[:, -1].copy()
        is_near[is_short] = False
        distances = np.full(rough.shape, np.inf)
        distances[is_near] = self._measure(queries, is_near.nonzero()[0], numbers[is_near])
        if radius < np.inf:
            is_beyond = distances > radius
            distances[is_beyond], numbers[is_beyond] = np.inf, ABSENT
        is_jumbled = ((distances[:, 1:] <= distances[:, :-1]) & (distances[:, 1:] < np.inf)).any(1)
        if is_jumbled.any():
            order = np.lexsort((numbers[is_jumbled], distances[is_jumbled]))
            for table in distances, numbers:
                table[is_jumbled] = np.take_along_axis(table[is_jumbled], order, 1)
        distances, numbers, short = distances[:, :k], numbers[:, :k], np.flatnonzero(is_short)
        for part in pieces(len(short), BATCH_CELLS // length):
            again = short[part]
            distances[again], numbers[again] = self._answer(
                queries[again], k, length * GROWTH, radius
            )
        return distances, numbers
