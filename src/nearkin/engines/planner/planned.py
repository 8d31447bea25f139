"""The engine that every index holds. It passes each call to the engine that will finish soonest.

An engine that is not yet built costs its build as well, and one that is not yet loaded its start.
Each call that a quicker engine would have shortened is credited to that engine: first against its
build, and then against its start (see `startup`). So a few queries wait for nothing, and a long
run of them ends up on the quickest engine.
"""

import importlib
from dataclasses import dataclass

import numpy as np

from nearkin.base.arrays import Floats, Matrix, Numbers
from nearkin.base.locks import ProcessLock, no_fork
from nearkin.base.results import Neighbours, Ragged
from nearkin.base.threads import thread_count
from nearkin.engines import costs
from nearkin.engines.batches import FEW
from nearkin.engines.contract import Engine, LoneSearch, Rows, is_binary
from nearkin.engines.pairwise import PairwiseEngine
from nearkin.engines.planner import candidates, startup
from nearkin.engines.planner.candidates import Candidate
from nearkin.engines.planner.profile import Profile, Workload
from nearkin.metrics.forms import UNEQUAL
from nearkin.metrics.table import Metric

TRIAL = 4e-4  # seconds that small rows are searched in NumPy before anything is planned
SHAPED_TRIALS = 4  # a plan that needs the shape of the rows takes so many times as long
LEASE = 2e-3  # seconds of small calls that follow one plan, while a quicker engine is in sight
MOST_LEASES = 64
CLEARLY = 0.8  # costs are rough, so to replace a built engine, another must take this share or less
SHARED_SECONDS = 0.02  # a shorter job's share of each thread matters to no choice
RADIUS_K = 32  # stands for the unknown length of the lists within a radius
TWO_ENGINES_CELLS = 2**22  # up to here, rows can afford more than one compiled engine
EARLY_BYTES = 2**19  # from here, a copy that is kept only until the first search takes real time
HUGE_BYTES = 2**27  # from here, it takes too much memory


@dataclass(slots=True)
class _Lease:
    """The engine for the next few small calls."""

    engine: Engine
    lone_search: LoneSearch
    queries: int  # how many it was granted for
    left: float


class PlannedEngine(Engine):
    def __init__(
        self, rows: Rows, metric: Metric, n_jobs: int | None, *, is_distinct: bool = False
    ) -> None:
        self._profile = profile = Profile(rows, metric)
        if is_distinct:  # whatever a sample may suggest
            profile.copies = 1.0
        self._candidates = [one for one in candidates.CANDIDATES if one.takes_rows(profile)]
        self.count, self._n_jobs = profile.count, n_jobs
        self.can_measure = all(one.can_measure for one in self._candidates)
        self._is_small = not profile.is_sparse and candidates.is_small(self.count, profile.columns)
        self._is_huge = profile.values * profile.dtype.itemsize > HUGE_BYTES
        self._may_be_brief = rows.owned and not profile.is_sparse and TRIAL > 0  # as after `load`
        self._is_hamming = metric.form == UNEQUAL
        self._built: dict[Candidate, Engine] = {}
        self._credits = dict.fromkeys(self._candidates, 0.0)
        self._leases: dict[int, _Lease] = {}  # by k
        self._lock = ProcessLock()
        self._current: Engine | None = None
        self._unplanned = 0.0  # seconds in NumPy that no plan has counted
        if not profile.is_sparse:
            if not rows.owned and rows.values.nbytes >= EARLY_BYTES:
                self._build_in_place_of_a_copy()
            if isinstance(profile.holder, Rows):
                profile.holder = rows.kept(n_jobs)

    @property
    def name(self) -> str:  # type: ignore[override]
        """That of the engine in use or, before any search, of the one that many would lead to."""
        if self._current is not None:
            return self._current.name
        if self._is_small and not any(one.is_compiled for one in self._built):
            return PairwiseEngine.name
        return self._quickest([one for one in self._candidates if one.name]).name or ""

    def values(self) -> Matrix:
        return self._profile.rows.values

    def take(self, numbers: Numbers) -> Matrix:
        holder = self._profile.holder
        return holder.values[numbers] if isinstance(holder, Rows) else holder.take(numbers)

    def nearest(
        self, queries: Matrix, k: int, n_jobs: int | None, radius: float = np.inf
    ) -> Neighbours:
        count, lease = queries.shape[0], self._leases.get(k)
        if lease is not None and lease.left > 0.0 and count <= FEW:
            lease.left -= count
            if count == 1:
                return lease.lone_search(queries, n_jobs, radius)
            return lease.engine.nearest(queries, k, n_jobs, radius)
        return self._engine_for(queries, k, n_jobs).nearest(queries, k, n_jobs, radius)

    def within(self, queries: Matrix, radius: float, n_jobs: int | None) -> Ragged:
        engine = self._engine_for(queries, min(RADIUS_K, self.count), n_jobs, is_leased=False)
        return engine.within(queries, radius, n_jobs)

    def distances(self, query: Floats, numbers: Numbers) -> Floats:
        engine = self._current or self._in_numpy()
        if isinstance(engine, PairwiseEngine) and not self._is_small:
            size = len(numbers), self._profile.columns, 1
            self._unplanned += costs.measuring("pairwise", *size) - costs.measuring("", *size)
            if self._unplanned > LEASE:
                engine = self._after_measuring() or engine
        return engine.distances(query, numbers)

    def _in_numpy(self) -> Engine:
        self._current = PairwiseEngine(self._profile.rows, self._profile.metric, self._n_jobs)
        return self._current

    def _after_measuring(self) -> Engine | None:
        """A compiled engine, once the rows that NumPy has measured for filters repay one."""
        best = self._quickest(self._candidates)
        lost, self._unplanned = self._unplanned, 0.0
        if not best.is_compiled:
            return None
        self._credit(best, lost)
        return None if self._debt(best, 0.0) else self._use(best)

    def _engine_for(
        self, queries: Matrix, k: int, n_jobs: int | None, *, is_leased: bool = True
    ) -> Engine:
        count, profile = queries.shape[0], self._profile
        if self._is_small and not self._built:
            # Many engines, made for a filter or between two updates, get only a query or two.
            direct = costs.measuring("pairwise", self.count, profile.columns, count)
            if count > FEW:  # a batch is screened by a matrix product, and few rows are measured
                direct = min(direct, candidates.Pairwise().searching(profile, Workload(count, k)))
            self._unplanned += direct
            needs_shape = profile.columns > candidates.TREE_COLUMNS
            if self._unplanned < TRIAL * (SHAPED_TRIALS if needs_shape else 1):
                return self._current or self._in_numpy()
        elif self._may_be_brief and count == 1 and self._current is None:
            return self._in_numpy()  # planning would take longer than this one pass over the rows
        is_plain = not self._is_hamming or is_binary(queries)
        workload, lease = Workload(max(count, 1), k, is_plain), self._leases.get(k)
        is_leased = is_leased and count <= FEW and not self._is_hamming
        calls = lease.queries / workload.queries if lease and is_leased else 1.0
        built = set(self._built)
        chosen, seconds = self._choose(workload, n_jobs)
        engine = self._use(chosen)
        to_beat = seconds[chosen] * (CLEARLY if chosen.is_compiled else 1)
        quicker = [one for one in seconds if seconds[one] < to_beat]
        paid = 0.0 if chosen in built or chosen.is_compiled else chosen.building(profile)
        for one in quicker:
            self._credit(one, paid + calls * (seconds[chosen] - seconds[one]))
        if is_leased:
            if len(self._leases) >= MOST_LEASES:
                self._leases.clear()
            more = int(workload.queries * LEASE / seconds[chosen]) if quicker else 0
            left = float(more) if quicker else np.inf
            self._leases[k] = _Lease(engine, engine.lone_search(k), more + workload.queries, left)
        return engine

    def _choose(
        self, workload: Workload, n_jobs: int | None
    ) -> tuple[Candidate, dict[Candidate, float]]:
        """The best for this call, built, and the time that each would take to search."""
        profile = self._profile
        while True:
            able = [one for one in self._candidates if one.takes_workload(profile, workload)]
            if settled := [one for one in able if one.is_compiled and one in self._built]:
                is_final = self._is_huge and any(
                    one.copies_rows and self._built.get(one) is profile.holder for one in settled
                )
                able = settled if is_final else [one for one in able if one.is_compiled]
            seconds = {one: one.searching(profile, workload) for one in able}
            if workload.queries > FEW:
                seconds = {one: _on_threads(time, n_jobs) for one, time in seconds.items()}
            at_hand = (one for one in able if one in settled or not one.is_compiled)
            now = min((seconds[one] for one in at_hand), default=0.0)
            totals = {
                one: time * CLEARLY if one in settled else time + self._debt(one, now - time)
                for one, time in seconds.items()
            }
            chosen = min(totals, key=totals.__getitem__)
            if chosen in self._built:
                return chosen, seconds
            self._build(chosen)  # which may correct the profile, so the choice is made again

    def _debt(self, candidate: Candidate, saving: float) -> float:
        """What it would cost to make this engine ready, less what earlier calls have repaid."""
        if candidate in self._built:
            return 0.0
        debt = max(0.0, self._building(candidate) - self._credits[candidate])
        if not candidate.is_compiled:
            return debt
        kernels, compiling = candidate.kernels(self._profile), costs.COMPILING[candidate.key]
        return debt + startup.ledger.owed(kernels, compiling, saving)

    def _building(self, candidate: Candidate) -> float:
        seconds = candidate.building(self._profile)
        if candidate.is_compiled:
            seconds = _on_threads(seconds, self._n_jobs)
        return seconds + candidate.importing()

    def _credit(self, candidate: Candidate, seconds: float) -> None:
        if candidate in self._built:
            return
        needed = max(0.0, self._building(candidate) - self._credits[candidate])
        self._credits[candidate] += min(seconds, needed)
        if seconds > needed and candidate.is_compiled:
            kernels = candidate.kernels(self._profile)
            if not startup.ledger.is_loaded(kernels):
                startup.ledger.lose(kernels, seconds - needed)

    def _quickest(self, among: list[Candidate]) -> Candidate:
        """The best for a long life of exact searches."""
        profile, usual = self._profile, self._profile.usual_workload
        able = [one for one in among if not one.is_dear and one.takes_workload(profile, usual)]
        return min(able, key=lambda one: one.searching(profile, usual))

    def prepare(self) -> None:
        """Build the engine that many searches would lead to, unless that needs kernels loaded."""
        best = self._quickest(self._candidates)
        if best.is_compiled and startup.ledger.is_loaded(best.kernels(self._profile)):
            self._use(best)

    def _build_in_place_of_a_copy(self) -> None:
        """The caller may change the rows. Building an engine that copies them saves a copy."""
        best = self._quickest(self._candidates)
        if best.copies_rows and (
            self._is_huge or startup.ledger.is_loaded(best.kernels(self._profile))
        ):
            self._build(best)
            if self._quickest(self._candidates) is best:
                self._use(best)
            else:
                self._built.clear()

    def _build(self, candidate: Candidate) -> Engine:
        with self._lock.own():
            engine = self._built.get(candidate)
            if engine is None:
                for other, built in list(self._built.items()) if self._is_huge else ():
                    if built is not self._profile.holder:
                        self._built.pop(other, None)
                with no_fork:  # a child would wait for ever on a module that was being imported
                    importlib.import_module(candidate.module)
                engine = self._built[candidate] = candidate.build(
                    self._profile, self._n_jobs, self._plan
                )
                self._credits[candidate] = 0.0
                if candidate.is_compiled:
                    startup.ledger.load(candidate.kernels(self._profile))
            return engine

    def _plan(self, rows: Rows) -> Engine:
        return PlannedEngine(rows, self._profile.metric, self._n_jobs, is_distinct=True)

    def _use(self, candidate: Candidate) -> Engine:
        """Make this the engine in use, and let go of what it makes needless."""
        profile, engine = self._profile, self._built.get(candidate) or self._build(candidate)
        if engine is not self._current:
            if candidate.is_compiled:
                is_roomy = profile.values <= TWO_ENGINES_CELLS
                for other in list(self._built):
                    is_kept = other.is_compiled and is_roomy
                    if other is not candidate and not is_kept:
                        self._built.pop(other, None)
                profile.holder = engine
            self._current = engine
            self._leases.clear()
        return engine


def _on_threads(seconds: float, n_jobs: int | None) -> float:
    if seconds <= SHARED_SECONDS:
        return seconds
    # A longer job must still cost more, or the cheaper build would settle a false tie.
    return SHARED_SECONDS + (seconds - SHARED_SECONDS) / thread_count(n_jobs, seconds)
