"""A first process, with no kernel cached, against scikit-learn's: import, fit and predict.

Give a regular expression to run only the inputs whose line it matches.
"""

import os
import pickle
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import inputs
import numpy as np
from fit_costs import booleans, words

import nearkin

JOB = """
import pickle, sys
from {module} import KNeighborsClassifier
rows, labels, queries, metric = pickle.load(open(sys.argv[1], "rb"))
model = KNeighborsClassifier(metric=metric).fit(rows, labels)
print(model.predict(queries).sum(), "compiled" if "numba" in sys.modules else "no")
"""
FIRST_ROW = """
import pickle, sys, time, nearkin
queries = pickle.load(open(sys.argv[1], "rb"))[2]
model = nearkin.load(sys.argv[2])
start = time.perf_counter()
model.predict(queries[:1])
print(time.perf_counter() - start)
"""
# A maker, the rows, the columns, the queries and the metric.
JOBS = [
    (inputs.gaussian, 6000, 5, 2000, "euclidean"),
    (inputs.uniform, 200_000, 3, 100_000, "euclidean"),
    (inputs.uniform, 1_000_000, 3, 1_000_000, "euclidean"),
    (inputs.duplicates, 200_000, 3, 50_000, "euclidean"),
    (inputs.gaussian, 50_000, 10, 10_000, "euclidean"),
    (inputs.gaussian, 100_000, 20, 60_000, "euclidean"),
    (inputs.one_hot, 50_000, 60, 10_000, "euclidean"),
    (inputs.uniform, 60_000, 500, 6000, "euclidean"),
    (inputs.gaussian, 30_000, 100, 5000, "cosine"),
    (inputs.gaussian, 20_000, 50, 4000, "manhattan"),
    (booleans, 10_000, 100, 2000, "jaccard"),
    (words, 3000, 20_000, 1000, "cosine"),
    (words, 30_000, 50_000, 5000, "cosine"),
    (words, 20_000, 50_000, 3000, "euclidean"),
]


def process(code, *arguments):
    """The wall time and the output of a process with an empty cache."""
    with tempfile.TemporaryDirectory() as cache:
        command, start = [sys.executable, "-c", code, *arguments], time.perf_counter()
        output = subprocess.check_output(
            command, env=os.environ | {"NUMBA_CACHE_DIR": cache}, text=True
        )
        return time.perf_counter() - start, output.split()


def table(seed, match=""):
    yield "| Input | Shape | Queries | Kernels | nearkin | scikit-learn | Ratio | First row |"
    yield "|---|--:|--:|---|--:|--:|--:|--:|"
    for maker, count, columns, asked, metric in JOBS:
        name = f"{maker.__name__.replace('_', ' ')}, {metric}"
        label = f"| {name} | {count:,} × {columns:,} | {asked:,} |"
        if not re.search(match, label):
            continue
        random = np.random.default_rng(seed)
        both = maker(random, count + asked, columns)
        both = both.astype(bool) if metric == "jaccard" else both
        rows, labels = both[:count], random.integers(3, size=count)
        with tempfile.TemporaryDirectory() as folder:
            data, saved = Path(folder, "data"), Path(folder, "model")
            data.write_bytes(pickle.dumps((rows, labels, both[count:], metric)))
            nearkin.KNeighborsClassifier(metric=metric).fit(rows, labels).save(saved)
            ours, (_, kernels) = process(JOB.format(module="nearkin"), data)
            theirs = process(JOB.format(module="sklearn.neighbors"), data)[0]
            first = float(process(FIRST_ROW, data, saved)[1][0])
        times = f"{ours:.2f} s | {theirs:.2f} s | {ours / theirs:.2f} | {first:.3f} s"
        yield f"{label} {kernels} | {times} |"


if __name__ == "__main__":
    for line in table(1, *sys.argv[1:]):
        print(line, flush=True)
