"""Threads, forks, signals and imports. Most need a process of their own."""

import threading
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from fresh import posix_only, python
from numpy.testing import assert_array_equal

from nearkin import Index
from nearkin.base import threads


def test_a_small_job_loads_no_heavy_library_and_starts_no_thread():
    code = """
    nearkin.Index(rows[:300]).search(rows[:300])
    heavy = {"numba", "sklearn", "scipy", "matplotlib"}
    print(sorted(heavy & set(sys.modules)), threading.active_count())
    """
    assert python(code) == "[] 1"


@pytest.mark.parametrize(("n_jobs", "limit", "expected"), [(1, "", 1), (3, "", 3), (None, "1", 1)])
def test_threads_obey_n_jobs_and_the_environment(n_jobs, limit, expected):
    code = f"""
    nearkin.Index(rows, n_jobs={n_jobs}).search(rows, 50)
    print(threading.active_count(), "sklearn" in sys.modules)
    """
    assert python(code, OMP_NUM_THREADS=limit) == f"{expected} False"


def test_thread_counts(monkeypatch):
    monkeypatch.setattr(threads, "usable_threads", lambda: 8)
    assert [threads.thread_count(n, 1.0) for n in (None, -1, -2, -20, 3)] == [8, 8, 7, 1, 3]
    assert threads.thread_count(None, 1e-5) == 1


def test_joblib_workers_share_the_cores():
    found = joblib.Parallel(2)(joblib.delayed(threads.usable_threads)() for _ in range(2))
    assert found == [max(1, threads.usable_threads() // 2)] * 2


def test_a_failure_in_any_thread_is_raised():
    def work(task):
        if threading.current_thread() is not threading.main_thread():
            failed.set()
            raise KeyError(task)
        failed.wait(60)

    failed = threading.Event()
    with pytest.raises(KeyError):
        threads.run(work, range(100), 2)


@pytest.mark.parametrize("columns", [3, 40])
def test_concurrent_callers_get_their_own_answers(columns, either_path):
    rows = np.random.default_rng(0).normal(size=(6000, columns))
    index = Index(rows)
    jobs = [(rows[at : at + size], 1 + at % 7) for at in range(60) for size in (1, 5, 700)]
    expected = [index.search(*job) for job in jobs]
    with ThreadPoolExecutor(8) as pool:
        for found, wanted in zip(
            pool.map(lambda job: index.search(*job), jobs), expected, strict=True
        ):
            assert_array_equal(found, wanted)


@posix_only
def test_a_forked_child_searches_on_threads_of_its_own():
    code = """
    index = nearkin.Index(rows, n_jobs=2)
    expected = index.search(rows)[1]
    if os.fork() == 0:
        print((index.search(rows)[1] == expected).all(), threading.active_count(), flush=True)
        os._exit(0)
    os.wait()
    """
    assert python(code) == "True 2"


@posix_only
def test_ctrl_c_ends_a_search_that_would_take_hours_and_the_index_still_works():
    code = """
    rows = np.random.default_rng(0).random((200_000, 200), np.float32)
    index = nearkin.Index(rows, n_jobs=2)
    index.search(rows[:50], 1)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
    try:
        index.search(np.broadcast_to(rows[1], (20_000_000, 200)), 1)
    except KeyboardInterrupt:
        print(index.search(rows[7], 1)[1])
    """
    assert python(code) == "[[7]]"
