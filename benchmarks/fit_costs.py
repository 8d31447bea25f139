"""Fit the planner's table of costs to this machine, and print it for engines/costs.py.

Each engine is built and searched on one thread, on inputs of many shapes. Its stated cost is a sum
of entries times counts, so the entries follow by least squares on the relative error. Every line
shows the present entry beside the fitted one.
"""

import argparse
import dataclasses
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict

import inputs
import numpy as np
import scipy.sparse
import threadpoolctl
from scipy.optimize import least_squares

from nearkin.engines import planner
from nearkin.engines.contract import Rows
from nearkin.engines.costs import COMPILING, COSTS, Costs
from nearkin.engines.planner.candidates import CANDIDATES
from nearkin.engines.planner.profile import Profile, Workload
from nearkin.metrics.table import find_metric

NAMES = [field.name for field in dataclasses.fields(Costs)]
QUERIES, BUDGET = 2000, 0.04  # a search gets as many queries as it is said to answer in this time
PRIOR = 0.25  # the weight that holds an entry at its present value where no timing tells


def words(random, count, columns, length=40):
    """Rows of word counts, with a few common words and many rare ones."""
    used = (columns ** random.random(count * length)).astype(np.int32)
    owners = np.repeat(np.arange(count, dtype=np.int32), length)
    weights = np.log(used + 1.0) * random.uniform(1, 2, len(used))
    return scipy.sparse.csr_array((weights, (owners, used)), (count, columns))


def booleans(random, count, columns):
    return (random.random((count, columns)) < 0.3).view(np.uint8)


INPUTS = [
    *(
        (inputs.gaussian, count, columns, "euclidean")
        for count, columns in (
            *((1000, 3), (20_000, 2), (300_000, 3), (50_000, 5), (2000, 8), (10_000, 8)),
            *((100_000, 8), (50_000, 12), (1000, 30), (10_000, 16), (100_000, 24)),
            *((10_000, 128), (50_000, 100), (5000, 700)),
        )
    ),
    (inputs.low_rank, 30_000, 20, "euclidean"),
    (inputs.dominant_column, 30_000, 16, "euclidean"),
    (inputs.duplicates, 100_000, 3, "euclidean"),
    (inputs.duplicates, 20_000, 64, "euclidean"),
    (inputs.gaussian, 20_000, 40, "manhattan"),
    (inputs.gaussian, 2000, 20, 3),
    (booleans, 20_000, 64, "jaccard"),
    (booleans, 5000, 1000, "jaccard"),
    (words, 1000, 20_000, "cosine"),
    (words, 30_000, 50_000, "cosine"),
    (lambda *size: words(*size, length=4), 30_000, 50_000, "euclidean"),
    (words, 5000, 20_000, "manhattan"),
]
START = """
import sys, time
import numpy, scipy.sparse, nearkin.engines.planner as planner
from nearkin.engines.contract import Rows
from nearkin.engines.planner import candidates, profile
from nearkin.metrics.table import find_metric
(one,) = (one for one in candidates.CANDIDATES if one.key == sys.argv[1])
rows = numpy.random.default_rng(0).random((9000, 8)).round(0 if one.key == "bits" else 9)
rows = scipy.sparse.csr_array(rows) if one.key == "inverted" else rows
metric = find_metric("jaccard" if one.key == "bits" else "l2", None, None, rows)
start = time.process_time()
import nearkin.jit.runtime
imported = time.process_time()
plan = lambda some: candidates.Pairwise().build(profile.Profile(some, metric), 1, None)
one.build(profile.Profile(Rows(rows), metric), 1, plan).nearest(rows[:300], 1, 1)
print(f"{imported - start:.2f} s to import Numba and {time.process_time() - imported:.2f} s more")
"""


def timed(job):
    """The least processor time of a few runs, and the result."""
    times = []
    while len(times) < 2 or (len(times) < 6 and sum(times) < 0.01):
        start = time.process_time()
        result = job()
        times.append(time.process_time() - start)
    return min(times), result


def counts(profile, cost):
    """How many times each entry occurs in a cost."""
    found = []
    for name in NAMES:
        profile.costs = Costs(**{other: float(other == name) for other in NAMES})
        found.append(cost())
    profile.costs = COSTS
    return np.array(found)


def observations(maker, count, columns, metric, keys):
    """For each build and search: the engine, a label, the counts and the time."""
    both = maker(np.random.default_rng(0), count + QUERIES, columns)
    rows, queries = both[:count], both[count:]
    label = f"{maker.__name__} {count} × {columns} {metric}"
    name, p = (metric, None) if isinstance(metric, str) else ("minkowski", metric)
    metric = find_metric(name, p, None, rows)
    for one in CANDIDATES:
        profile = Profile(Rows(rows, owned=True), metric)
        if not (one.key in keys and one.takes_rows(profile)):
            continue
        if not one.takes_workload(profile, Workload(1, 1)):
            continue
        if not profile.is_sparse and profile.copies > 4 and one.name:
            continue

        def build(one=one, profile=profile):
            return one.build(profile, 1, lambda some: planner.build(some.values, metric, 1))

        seconds, engine = timed(build)
        yield one.key, f"{label}, build", counts(profile, lambda: one.building(profile)), seconds  # noqa: B023
        for k in (1, 10, 100) if one.name else ():
            each = one.searching(profile, Workload(QUERIES, k)) / QUERIES
            for size in {int(np.clip(BUDGET / each, 1, QUERIES)), 1 if k == 10 else 0} - {0}:
                seconds = timed(lambda: engine.nearest(queries[:size], k, 1))[0]  # noqa: B023
                found = counts(profile, lambda: one.searching(profile, Workload(size, k)))  # noqa: B023
                yield one.key, f"{label}, {size} queries, k={k}", found, seconds


def fit(keys):
    present = np.array(dataclasses.astuple(COSTS))
    with threadpoolctl.threadpool_limits(1):
        seen = [found for case in INPUTS for found in observations(*case, keys) if found[2].any()]
    shares = np.array([found * present / seconds for _, _, found, seconds in seen])

    def errors_of(logs):
        return np.r_[np.log(shares @ np.exp(logs)), PRIOR * logs]

    factors = np.exp(least_squares(errors_of, np.zeros(len(NAMES))).x)
    for name, old, factor in zip(NAMES, present, factors, strict=True):
        print(f"{name}: float = {old * factor:.2g}  # now {old:.2g}")
    errors = defaultdict(list)
    for (key, label, _, _), ratio in zip(seen, shares @ factors, strict=True):
        errors[key].append((abs(np.log(ratio)), ratio, label))
    for key, own in errors.items():
        print(f"{key}: out by a median factor of {np.exp(np.median([e[0] for e in own])):.2f}")
        for _, ratio, label in sorted(own)[-4:]:
            print(f"    {ratio:.2f} × the time taken for {label}")


def starts(keys):
    for key in (key for key in COMPILING if key in keys):
        with tempfile.TemporaryDirectory() as cache:
            for which in "compiled", "loaded":
                environment = os.environ | {"NUMBA_CACHE_DIR": cache}
                command = [sys.executable, "-c", START, key]
                print(
                    key, which, subprocess.check_output(command, env=environment, text=True), end=""
                )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--only", choices=("search", "start"), default="search")
    parser.add_argument("--engines", nargs="+", default=[one.key for one in CANDIDATES])
    options = parser.parse_args()
    (fit if options.only == "search" else starts)(options.engines)
