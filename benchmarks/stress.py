"""Extreme jobs, each checked against NumPy in a process with capped memory and time.

python benchmarks/stress.py [NAME ...]
"""

import os
import resource
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import scipy.sparse
from scipy.spatial.distance import cdist

import nearkin
from nearkin.engines.planner import candidates, planned

MEMORY, SECONDS = 8 * 2**30, 300
RANDOM = np.random.default_rng(0)


def check(found, rows, queries, metric="euclidean"):
    """The distances are the least, and those of the ids."""
    distances, ids = found
    parts = range(0, len(rows), 10**5)
    every = np.hstack([cdist(queries, rows[at : at + 10**5], metric) for at in parts])
    np.testing.assert_allclose(distances, np.sort(every)[:, : ids.shape[1]], atol=1e-12)
    np.testing.assert_allclose(distances, np.take_along_axis(every, ids, 1), atol=1e-12)


def odd_shapes_with_bounds_checked():
    candidates.CANDIDATES = tuple(one for one in candidates.CANDIDATES if one.is_compiled)
    planned.TRIAL, engines = 0, set()
    for _ in range(400):
        count = RANDOM.choice([1, 2, 31, 32, 33, 257, 1023, 4099])
        columns = RANDOM.choice([1, 3, 7, 8, 9, 63, 65, 129, 257])
        metric = RANDOM.choice(["euclidean", "cityblock", "hamming", "sparse"])
        rows, queries = (
            RANDOM.normal(size=(n, columns)).astype("f4")
            for n in (count, RANDOM.choice([1, 9, 70]))
        )
        if metric in ("hamming", "sparse"):
            rows, queries = (rows > 1).astype("f4"), (queries > 1).astype("f4")
        form, metric = (
            (scipy.sparse.csr_array, "euclidean")
            if metric == "sparse"
            else (np.asarray, str(metric))
        )
        index, k = nearkin.Index(form(rows), metric), min(count, RANDOM.choice([1, 7, 300, count]))
        check(index.search(form(queries), k), rows, queries, metric)
        engines.add(index.engine)
    assert engines == {"tree", "dense", "sparse", "bits"}


def more_than_2_to_the_31_cells():
    rows = np.frombuffer(RANDOM.bytes(17_000_000 * 128), np.uint8).reshape(-1, 128)
    queries = rows[[0, -1]] ^ 1
    check(nearkin.Index(rows).search(queries, 5), rows, queries)


def k_equal_to_n():
    for columns in 3, 64:
        rows = RANDOM.normal(size=(300_000, columns))
        check(nearkin.Index(rows).search(rows[:12], len(rows)), rows, rows[:12])


def classes_100000():
    y = np.arange(300_000) % 100_000
    rows = RANDOM.normal(size=(100_000, 4))[y] + RANDOM.normal(size=(len(y), 4)) / 1e4
    for model in nearkin.KNeighborsClassifier(3), nearkin.AutoKNNClassifier():
        assert model.fit(rows, y).score(rows, y) > 0.999


def threads_64():
    def ask(job):
        index, rows, size = job
        check(index.search(rows[:size] + 0.1, 7), rows, rows[:size] + 0.1)

    tables = [RANDOM.normal(size=(20_000, columns)) for columns in (3, 40)]
    jobs = [(nearkin.Index(rows), rows) for rows in tables]
    with ThreadPoolExecutor(64) as pool:
        list(pool.map(ask, [(*job, size) for job in jobs for size in (1, 5, 60)] * 100))


JOBS = (
    odd_shapes_with_bounds_checked,
    more_than_2_to_the_31_cells,
    k_equal_to_n,
    classes_100000,
    threads_64,
)


def main(names):
    if names[:1] == ["--here"]:
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
        start = time.perf_counter()
        globals()[names[1]]()
        size = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        return print(
            f"{names[1]}: right, in {time.perf_counter() - start:.0f} s and {size:,.0f} MB"
        )
    for name in names or [job.__name__ for job in JOBS]:
        environment = os.environ | {"NUMBA_BOUNDSCHECK": str(int("bounds" in name))}
        subprocess.run(
            [sys.executable, __file__, "--here", name], env=environment, timeout=SECONDS, check=True
        )


if __name__ == "__main__":
    main(sys.argv[1:])
