"""Time updates and filtered search, and print the tables of docs/search.md.

python benchmarks/live_race.py [--only updates memory filters] [--match TEXT] [--seed N]
"""

import gc
import os
import sys
import time
import tracemalloc
from functools import partial

import numpy as np
from run import READY, duration, machine, read_options, restart

K, UPDATES = 10, 100_000
# The maker in `inputs`, rows, columns, queries in a batch.
UPDATED = [
    ("gaussian", 10_000, 32, 1_000),
    ("gaussian", 100_000, 128, 1_000),
    ("gaussian", 1_000_000, 128, 1_000),
    ("uniform", 1_000_000, 3, 10_000),
]
FILTERED = [
    ("gaussian", 100_000, 16, 1_000),
    ("gaussian", 100_000, 128, 1_000),
    ("gaussian", 1_000_000, 32, 1_000),
    ("far_clusters", 200_000, 384, 1_000),
    ("uniform", 1_000_000, 3, 1_000),
]
REPEATS = 100  # queries that a filter has served before it counts as known


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def churn(index, fresh_rows, random):
    """Add one row and remove a random one, in turn. Returns the time that each update took."""
    alive, times = index.ids.tolist(), np.empty(2 * len(fresh_rows))
    for step, at in enumerate(random.integers(len(alive), size=len(fresh_rows)).tolist()):
        start = time.perf_counter()
        (new,) = index.add(fresh_rows[step])
        middle = time.perf_counter()
        index.remove(alive[at])
        times[2 * step : 2 * step + 2] = middle - start, time.perf_counter() - middle
        alive[at] = new
    return times


def held_by(holder):
    """The bytes that are freed when this list's only item is dropped."""
    gc.collect()
    before = tracemalloc.get_traced_memory()[0]
    holder.clear()
    gc.collect()
    return before - tracemalloc.get_traced_memory()[0]


def updates(label, make, count, batch, random):
    from race import best_time, one_by_one, timed

    import nearkin

    everything = make(count + UPDATES // 2 + batch)
    added, queries = everything[count:-batch], everything[-batch:]
    index = nearkin.Index(everything[:count])
    index.search(queries, K)
    times = churn(index, added, random)
    ids = index.ids
    fresh = nearkin.Index(everything[ids], ids=ids)
    first = timed(partial(index.search, queries, K))
    later, wanted = (best_time(partial(own.search, queries, K), 1) for own in (index, fresh))
    np.testing.assert_array_equal(index.search(queries, K), fresh.search(queries, K))
    lone, lone_wanted = (one_by_one(own.search, queries, K) for own in (index, fresh))

    def update_and_search(at):
        index.add(queries[at])
        index.remove(ids[at])
        return timed(partial(index.search, queries[at + 1], K))

    mixed = np.median([update_and_search(at) for at in range(200)])
    ratios = (first / wanted, later / wanted, lone / lone_wanted)
    row(
        label,
        *map(duration, (np.mean(times), np.max(times))),
        *(f"{ratio:.2f}" if ratio <= 1.3 else f"**{ratio:.2f}**" for ratio in ratios),
        f"{duration(mixed)} ({duration(lone_wanted)})",
    )


def memory(label, make, count, batch, random):
    import nearkin

    everything = make(count + UPDATES // 2)
    nearkin.Index(everything[:count]).search(everything[:batch], K)  # loads the kernels
    tracemalloc.start()
    live = [nearkin.Index(everything[:count])]
    churn(live[0], everything[count:], random)
    ids = live[0].ids
    fresh = [nearkin.Index(everything[ids], ids=ids)]
    row(label, *(f"{held_by(holder) / 1e6:.1f} MB" for holder in (live, fresh)))
    tracemalloc.stop()


def filters(label, make, count, batch, random):
    import faiss
    from race import best_time, timed

    import nearkin

    everything = make(count + batch).astype(np.float32)
    rows, queries = everything[:count], everything[count:]
    index, peer = nearkin.Index(rows), faiss.IndexFlatL2(rows.shape[1])
    peer.add(rows)

    def selectors(ids):
        """FAISS's two quickest kinds, made before the clock starts."""
        bits = np.packbits(np.isin(np.arange(count), ids), bitorder="little")
        kinds = faiss.IDSelectorArray(ids), faiss.IDSelectorBitmap(bits)
        return [faiss.SearchParameters(sel=kind) for kind in kinds]

    def ratio(own, other):
        figure = f"{other / own:.1f}" if other >= 2 * own else f"**{other / own:.2f}**"
        return f"{duration(own)}, {figure}"

    for share in (0.01, 0.5):
        draw = partial(_some_ids, random, count, share)
        ids, cells = draw(), []
        expected = nearkin.Index(rows[ids], ids=ids).search(queries, K)
        np.testing.assert_array_equal(index.search(queries, K, ids), expected)
        for some in (queries, queries[:1]):
            # With half allowed FAISS takes seconds, the same for each query, so it gets a tenth.
            trial = some[: max(1, len(some) // 10)] if share > 0.1 else some
            searches = (partial(peer.search, trial, K, params=kind) for kind in selectors(ids))
            theirs = min(map(best_time, searches)) * len(some) / len(trial)
            new = min(timed(partial(index.search, some, K, draw())) for _ in range(5))
            for _ in range(REPEATS // len(some)):
                index.search(some, K, ids)
            cells += (
                ratio(new, theirs),
                ratio(best_time(partial(index.search, some, K, ids)), theirs),
            )
        row(label, f"{share:.0%}", *cells)


def _some_ids(random, count, share):
    return np.flatnonzero(random.random(count) < share)


SECTIONS = {
    "updates": (
        updates,
        UPDATED,
        "Rows, Mean update, Slowest, First batch, Later batches, Lone query, Between updates",
    ),
    "memory": (memory, UPDATED[1::2], "Rows, After the updates, Fresh"),
    "filters": (
        filters,
        FILTERED,
        "Rows, Allowed, Batch (new filter), Batch (known), Lone query (new), Lone query (known)",
    ),
}


def main():
    options = read_options(__doc__, SECTIONS)
    if READY not in os.environ:
        return restart()
    import inputs

    print(machine())
    for measure, cases, head in map(SECTIONS.get, options.only):
        print()
        row(*head.split(", "))
        print("|---" + "|--:" * head.count(",") + "|")
        for maker, count, columns, batch in cases:
            label = f"{maker.replace('_', ' ')}, {count:,} × {columns}"
            if options.match in label:
                random = np.random.default_rng(options.seed)
                make = partial(getattr(inputs, maker), random, columns=columns)
                measure(label, make, count, batch, random)
    return 0


if __name__ == "__main__":
    sys.exit(main())
