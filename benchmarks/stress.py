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
import pandas as pd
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


def approximate_store_of_2_million():
    mixing = RANDOM.standard_normal((10, 48), np.float32)
    rows = np.tanh(RANDOM.standard_normal((2_000_200, 10), np.float32) @ mixing / 3)
    rows, queries, tenants = rows[200:], rows[:200], np.arange(2_000_000) % 3
    index = nearkin.Index(columns=48, dtype="float32", recall=0.95)
    for ids in np.split(np.arange(len(rows)), 20):
        index.upsert(rows[ids], ids, metadata={"tenant": tenants[ids]})
    index.remove(np.arange(0, 60_000))
    ids = index.search(queries, where={"tenant": 1})[1]
    exact = index.search(queries, where={"tenant": 1}, recall=1)
    kept = np.flatnonzero(tenants == 1)[20_000:]
    check((exact[0][:9], kept.searchsorted(exact[1][:9])), rows[kept], queries[:9])
    assert (ids[:, :, None] == exact[1][:, None]).any(axis=2).mean() > 0.93


def table_jobs_on_300000_rows():
    count = 300_000
    size, group = RANDOM.normal(size=count), RANDOM.integers(5, size=count)
    price = 3 * size + group + RANDOM.normal(size=count) / 10
    price[7] = 1000
    table = pd.DataFrame({"size": size, "group": np.array([*"abcde"])[group], "price": price})
    assert nearkin.outliers(table)["row"].iloc[0] == 7
    table.loc[7, "price"], gaps = 0, np.arange(10, count, 50)
    filled = nearkin.impute(table.assign(price=table.price.mask(table.index.isin(gaps))))[0]
    assert abs(filled["price"].to_numpy()[gaps] - price[gaps]).mean() < 0.2
    joined = nearkin.join(table.iloc[::-3], table)
    np.testing.assert_array_equal(joined["right_row"], np.arange(count)[::-3])


JOBS = (
    odd_shapes_with_bounds_checked,
    more_than_2_to_the_31_cells,
    k_equal_to_n,
    classes_100000,
    threads_64,
    approximate_store_of_2_million,
    table_jobs_on_300000_rows,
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
