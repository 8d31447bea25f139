"""Which engine answers, and when that changes. No test here depends on a clock."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from fresh import python
from oracle import all_distances, assert_exact
from samples import normal

from nearkin.engines import costs, planner
from nearkin.engines.pairwise import PairwiseEngine
from nearkin.engines.planner import candidates, planned, startup
from nearkin.metrics.table import EUCLIDEAN, find_metric


class Quick(candidates.Pairwise):
    """A new engine that searches in no time, and whose build and start are as a test says."""

    key = name = "quick"

    def __init__(self, seconds):
        self.seconds, self.builds = seconds, 0

    def building(self, profile):
        return self.seconds

    def searching(self, profile, workload):
        return 1e-9

    def build(self, profile, n_jobs, plan):
        self.builds += 1
        engine = PairwiseEngine(profile.rows, profile.metric, n_jobs)
        engine.name = self.name
        return engine


class Slow(candidates.Pairwise):
    def searching(self, profile, workload):
        return 0.01 * workload.queries


@pytest.fixture
def join(monkeypatch, tmp_path):
    """Leaves a slow engine and a quick one, in a first process."""

    def join(building=0.0, compiling=1e-9):
        quick = Quick(building)
        monkeypatch.setattr(candidates, "CANDIDATES", (Slow(), quick))
        monkeypatch.setitem(costs.COMPILING, "quick", compiling)
        monkeypatch.setattr(startup, "ledger", startup.Ledger())
        return quick

    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    return join


ROWS = normal(3000, 4)


def calls_until_quick(engine=None, queries=1):
    for call in range(1000):
        own = engine or planner.build(ROWS, EUCLIDEAN, 1)
        own.nearest(ROWS[:queries], 3, 1)
        if own.name == "quick":
            return call
    return None


def test_a_build_waits_until_the_queries_have_repaid_it(join):
    quick = join(building=0.5)
    assert 45 <= calls_until_quick(planner.build(ROWS, EUCLIDEAN, 1)) <= 55
    assert calls_until_quick(queries=60) == 0
    assert calls_until_quick(queries=10) is None  # no one index lives long enough
    assert quick.builds == 2


def test_compiling_is_repaid_by_all_indexes_and_later_for_one_job(join, monkeypatch, tmp_path):
    join(compiling=3.0)
    usual = calls_until_quick(queries=10)
    assert calls_until_quick() == 0
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "other"))
    join(compiling=3.0)
    with planner.one_job():
        assert 10 < usual < calls_until_quick(queries=10) <= 30


def test_a_program_that_is_run_again_and_again_compiles_but_not_for_one_row(join):
    for _ in range(3):
        join(compiling=3.5)
        planner.build(ROWS, EUCLIDEAN, 1).nearest(ROWS[:100], 3, 1)
    quick = join(compiling=2.5)
    planner.build(ROWS, EUCLIDEAN, 1).nearest(ROWS[:1], 3, 1)
    assert quick.builds == 0
    assert calls_until_quick(queries=100) == 0
    join(compiling=100.0)  # now it has only to be loaded
    assert calls_until_quick(queries=100) == 0


def test_threads_that_arrive_together_share_one_build(join):
    quick, engine = join(), planner.build(ROWS, EUCLIDEAN, 1)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: engine.nearest(ROWS[:50], 3, 1), range(16)))
    assert quick.builds == 1


@pytest.mark.parametrize("early", [0, 2**40])
def test_the_callers_rows_may_change_at_once(early, monkeypatch):
    monkeypatch.setattr(planner.planned, "EARLY_BYTES", early)
    monkeypatch.setattr(planner.planned, "HUGE_BYTES", early)
    rows = ROWS.copy()
    engine = planner.build(rows, EUCLIDEAN, 1)
    rows[:] = 0
    assert_exact(engine.nearest(ROWS[:9], 3, 1), all_distances(ROWS, ROWS[:9]))
    np.testing.assert_array_equal(engine.values(), ROWS)


def test_many_copies_are_searched_once(compiled):
    engine = planner.build(np.repeat([[0.0, 0.0], [1.0, 1.0]], 50_000, axis=0), EUCLIDEAN, 1)
    np.testing.assert_array_equal(engine.nearest(np.ones((1, 2)), 2, 1)[1], [[50_000, 50_001]])
    assert engine._current._inner.count == 2


def test_hamming_queries_need_not_be_binary(compiled):
    rows = np.eye(90, dtype=np.uint8)
    engine = planner.build(rows, find_metric("hamming", None, None, rows), 1)
    for queries in (np.tile(rows, (50, 1)), 2.0 * rows[:1], rows[:1]):
        assert_exact(engine.nearest(queries, 9, 1), all_distances(rows, queries, "hamming"))


def test_a_first_lone_query_imports_nothing_heavy(tmp_path):
    code = """
    for metric in "euclidean", "manhattan", "chebyshev", "hamming":
        print(nearkin.Index(rows, metric).search(rows[7], 2)[1][0, 0], end=" ")
    print({"numba", "scipy.spatial"} & set(sys.modules))
    """
    assert python(code, NUMBA_CACHE_DIR=str(tmp_path)) == "7 7 7 7 set()"


def test_first_jobs_of_moderate_size_never_import_numba(tmp_path):
    code = """
    import scipy.sparse
    random = np.random.default_rng(0)
    wide, words = random.random((20_000, 50)), scipy.sparse.random(5000, 3000, 0.005, "csr")
    for own, metric in (rows, "l2"), (wide, "cosine"), (words, "cosine"), (wide > 0.5, "jaccard"):
        found = nearkin.Index(own, metric).search(own[:500], 5)
        assert (found[0][:, 0] == 0).all()
    print("numba" in sys.modules)
    """
    assert python(code, NUMBA_CACHE_DIR=str(tmp_path)) == "False"


def test_a_tree_that_fails_its_trial_gives_way(compiled):
    rows = np.exp(3 * normal(50_000, 32))  # heavy tails look like few dimensions
    engine = planner.build(rows, EUCLIDEAN, 1)
    assert engine.name == "tree"
    for _ in range(2):
        engine.nearest(rows[:5000], 10, 1)
    assert engine.name == "dense"


def test_rows_that_only_seem_to_be_copies_are_grouped_once(either_path):
    rows = np.c_[np.full(3000, 1e30), ROWS]  # the first column swamps every digest
    found = planner.build(rows, EUCLIDEAN, 1).nearest(rows, 3, 1)
    assert_exact([part[:9] for part in found], all_distances(rows, rows[:9]))


def test_after_a_warm_up_another_process_compiles_nothing(tmp_path):
    warm = "from nearkin.cli import main; print(main(['warm-up', '--metric', 'jaccard']))"
    search = """
    from numba.core import event
    sets = np.random.default_rng(0).random((30_000, 80)) < 0.2
    with event.install_recorder("numba:compile") as compiles:
        index = nearkin.Index(sets, "jaccard")
        index.search(sets[:9000], 3)
        print(index.engine, nearkin.warm_up("jaccard").is_dir())
    print(len(compiles.buffer))
    """
    assert python(warm, NUMBA_CACHE_DIR=str(tmp_path)) == "0"
    assert python(search, NUMBA_CACHE_DIR=str(tmp_path)).split() == ["bits", "True", "0"]


def test_sharing_work_among_threads_keeps_the_order_of_costs():
    seconds = [planned._on_threads(time, 2) for time in np.geomspace(1e-3, 1, 50)]
    assert (np.diff(seconds) > 0).all()
