"""Measure sharded and streamed search, and print the tables of docs/speed.md. Needs Linux.

    python benchmarks/dask_race.py [--only throughput failure client mapped] [--seed N]

Workers are processes on loopback. `mapped` writes a 2 GB file to the temporary folder.
"""

import argparse
import os
import pickle
import signal
import sys
import tempfile
import threading
import time
from functools import partial

import numpy as np
from live_race import row
from run import READY, duration, machine, restart

ROWS, COLUMNS, SHARDS, QUERIES, K = 2_000_000, 128, 8, 2_000, 10
BILLION, WORKER_BYTES, WORKER_THREADS = 10**9, 64e9, 16
USABLE = 0.6  # Dask starts to spill at this share of a worker's memory
MAPPED = """
import resource, sys, time, nearkin
rows, queries = np.load({path!r}, mmap_mode="r"), rows
nearkin.Index(np.array(rows[:20_000])).search(queries)  # loads the kernels
if {limit}:
    resource.setrlimit(resource.RLIMIT_DATA, ({limit}, {limit}))
start = time.perf_counter()
index = nearkin.Index(rows)
times = [time.perf_counter()]
for some in (queries[:1], queries):
    ids = index.search(some, {k})[1]
    times.append(time.perf_counter())
print(index.engine, hash(tuple(ids.ravel().tolist())), *np.diff([start, *times]))
"""


def cluster():
    from distributed import Client

    local = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard": False},
    }
    return Client(n_workers=2, threads_per_worker=1, **local)


def made(count, seed, shard=ROWS // SHARDS):
    import dask.array as da

    random = da.random.default_rng(seed)
    return random.standard_normal((count, COLUMNS), chunks=(shard, COLUMNS), dtype=np.float32)


def own_memory(field="RssAnon"):
    with open("/proc/self/status") as lines:
        return 1024 * next(int(line.split()[1]) for line in lines if line.startswith(field))


def warm(client, queries):
    """Load the kernels in every worker."""
    from nearkin.distributed import ShardedIndex

    ShardedIndex(made(40_000, 0, 20_000), client=client).search(queries, K)


def throughput(seed, queries):
    from race import timed

    import nearkin
    from nearkin.distributed import ShardedIndex, shards

    rows = made(ROWS, seed)
    single = nearkin.Index(rows.compute(), n_jobs=2)
    with cluster() as client:
        warm(client, queries)
        before, start = sum(client.run(own_memory).values()), time.perf_counter()
        index = ShardedIndex(rows)
        building = 2 * (time.perf_counter() - start) / SHARDS
        held = (sum(client.run(own_memory).values()) - before) / ROWS
        np.testing.assert_array_equal(index.search(queries, K), single.search(queries, K))
        ours, theirs, busy = [], [], []
        for _ in range(3):
            used = client.run(time.process_time)
            ours.append(timed(partial(index.search, queries, K)))
            busy += [(now - used[w]) / ours[-1] for w, now in client.run(time.process_time).items()]
            theirs.append(timed(partial(single.search, queries, K)))
        lone = min(timed(partial(index.search, queries[:1], K)) for _ in range(5))
        threads = client.run(lambda: sum(t.name == "nearkin" for t in threading.enumerate()))
    found = shards.search(shards.Shard(single, None), queries, K, 0)
    sent, returned = (len(pickle.dumps(part)) / QUERIES for part in (queries, found))
    scanning = 2 * min(ours) / SHARDS / QUERIES
    row("One process, two threads", f"{QUERIES / min(theirs):,.0f} queries/s")
    row(
        "Two workers, one thread each",
        f"{QUERIES / min(ours):,.0f} queries/s, {min(theirs) / min(ours):.0%}",
    )
    row(
        "Most cores busy in a worker; threads that nearkin started",
        f"{max(busy):.2f}; {sum(threads.values())}",
    )
    row("A lone query", duration(lone))
    row("Making and indexing a shard", duration(building))
    row("Searching a shard", f"{duration(scanning)} a query")
    row("Worker memory", f"{held:.0f} bytes a row")
    row("Traffic for a query", f"{sent:.0f} bytes to each worker, {returned:.0f} from each shard")
    count = BILLION * SHARDS // ROWS
    workers = int(np.ceil(held * BILLION / USABLE / WORKER_BYTES))
    cores = workers * WORKER_THREADS
    print(f"\nEstimate for {BILLION:,} rows in {count:,} shards:\n")
    row("Memory", f"{held * BILLION / 1e9:.0f} GB, on {workers} workers")
    row("Indexing", f"{duration(building * count / cores)} on {cores} cores")
    row(
        "Search",
        f"{scanning * count:.2f} core-seconds a query, {cores / scanning / count:.0f} queries/s",
    )
    row("Traffic", f"at most {(sent * workers + returned * count * 8 / 7) / 1e6:.2f} MB a query")


def failure(seed, queries):
    from race import timed

    from nearkin.distributed import ShardedIndex

    with cluster() as client:
        index = ShardedIndex(made(ROWS, seed))
        expected, found = index.search(queries, K), []
        usual, workers = timed(partial(index.search, queries, K)), client.run(os.getpid)
        address, victim = next(iter(workers.items()))
        threading.Timer(usual / 3, os.kill, (victim, signal.SIGKILL)).start()
        seconds = timed(lambda: found.extend(index.search(queries, K)))
        np.testing.assert_array_equal(found, expected)
        assert address not in client.nthreads()
    row(
        "A worker is killed in mid-search",
        f"the same answer, in {duration(seconds)} for {duration(usual)}",
    )


def client(seed, queries):
    from nearkin.distributed import ShardedIndex

    with cluster() as own:
        warm(own, queries)
        for count in (ROWS // 4, 2 * ROWS):
            with open("/proc/self/clear_refs", "w") as file:
                file.write("5")  # resets the peak
            before = own_memory("VmRSS")
            ShardedIndex(made(count, seed)).search(queries, K)
            growth = (own_memory("VmHWM") - before) / 1e6
            row(f"Peak growth of client and scheduler, {count:,} rows", f"{growth:.0f} MB")


def mapped(seed, queries):
    from footprint import python

    make = f"standard_normal(({QUERIES}, {COLUMNS}), np.float32)"
    with tempfile.TemporaryDirectory() as folder:
        path, answers = os.path.join(folder, "rows.npy"), set()
        file = np.lib.format.open_memmap(path, "w+", np.float32, (2 * ROWS, COLUMNS))
        np.random.default_rng(seed).standard_normal(out=file, dtype=np.float32)
        file.flush()
        for limit in (0, 2**29):
            engine, answer, *times = python(
                MAPPED.format(path=path, limit=limit, k=K), make
            ).split()
            row(
                f"{limit >> 20} MiB" if limit else "no limit",
                engine,
                *map(duration, map(float, times)),
            )
            answers.add(answer)
    assert len(answers) == 1


def main():
    sections = {section.__name__: section for section in (throughput, failure, client, mapped)}
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--only", nargs="+", choices=sections, default=sections)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    if READY not in os.environ:
        return restart()
    print(machine())
    queries = np.random.default_rng(options.seed).standard_normal((QUERIES, COLUMNS), np.float32)
    for name in options.only:
        print()
        sections[name](options.seed, queries)
    return 0


if __name__ == "__main__":
    sys.exit(main())
