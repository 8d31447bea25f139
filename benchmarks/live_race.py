"""Time updates, filtered search and loading, and print the tables of docs/speed.md.

python benchmarks/live_race.py [--only updates memory filters loading] [--match TEXT] [--seed N]
"""

import gc
import os
import sys
import tempfile
import time
import tracemalloc
from functools import partial
from pathlib import Path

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
LOADED = [("gaussian", 10_000, 128, 1), ("gaussian", 200_000, 128, 1), ("uniform", 1_000_000, 3, 1)]
REPEATS = 200  # queries that a filter has served before it counts as known
STEPS = 1500  # of updates with a search between them; enough for several merges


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

    doomed = random.permutation(ids)

    def update_and_search(at):
        """A fresh index is timed after an update too, which leaves the caches just as cold."""
        query, own = queries[at % batch][None], fresh if at % 2 else index
        index.add(added[at] + 1e-3)
        index.remove(doomed[at])
        return timed(partial(own.search, query, K))

    steps = np.reshape([update_and_search(at) for at in range(2 * STEPS)], (-1, 2))
    mixed, cold = np.median(steps, axis=0)
    ratios = (first / wanted, later / wanted, lone / lone_wanted)
    row(
        label,
        *map(duration, (np.mean(times), np.max(times))),
        *(f"{ratio:.2f}" if ratio <= 1.3 else f"**{ratio:.2f}**" for ratio in ratios),
        f"{duration(mixed)}, {mixed / cold:.1f} ({mixed / lone_wanted:.1f})",
        duration(steps[:, 0].mean()),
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
    tenants = random.integers(100, size=count)
    metadata = {"tenant": np.char.add("t", tenants.astype(str)), "half": tenants % 2}
    index, peer = nearkin.Index(rows, metadata=metadata), faiss.IndexFlatL2(rows.shape[1])
    peer.add(rows)
    index.search(queries, K)
    threads = faiss.omp_get_max_threads()

    def selectors(ids):
        """FAISS's two quickest kinds, made before the clock starts."""
        mask = np.zeros(count, bool)
        mask[ids] = True
        kinds = (
            faiss.IDSelectorArray(ids),
            faiss.IDSelectorBitmap(np.packbits(mask, bitorder="little")),
        )
        return [faiss.SearchParameters(sel=kind) for kind in kinds]

    def ratio(own, other, needed=2):
        figure = f"{other / own:.1f}" if other >= needed * own else f"**{other / own:.2f}**"
        return f"{duration(own)}, {figure}"

    def known(some, **options):
        for _ in range(1 + REPEATS // len(some)):
            index.search(some, K, **options)
        return best_time(partial(index.search, some, K, **options), 0.1)

    def new_alone(draw, trials):
        """The medians for ours and for FAISS's quicker selector. Nobody gets a filter twice."""
        ours = [(queries[at][None], K, draw()) for at in range(trials)]
        theirs = [selectors(draw()) for _ in range(trials)]
        times = [[timed(partial(index.search, *call)) for call in ours]]
        for kinds in zip(*theirs, strict=True):
            calls = (
                partial(peer.search, own[0], K, params=kind)
                for own, kind in zip(ours, kinds, strict=True)
            )
            times.append(list(map(timed, calls)))
        own, *others = np.median(times, axis=1)
        return own, min(others)

    for share, where, ids in (
        (0.01, {"tenant": "t7"}, np.flatnonzero(tenants == 7)),
        (0.5, {"half": 1}, np.flatnonzero(tenants % 2)),
    ):
        draw, cells = partial(_some_ids, random, count, share), []
        expected = nearkin.Index(rows[ids], ids=ids).search(queries[:20], K)
        np.testing.assert_array_equal(index.search(queries[:20], K, where=where), expected)
        np.testing.assert_array_equal(index.search(queries[0], K, ids)[1], expected[1][:1])
        for some in (queries, queries[:1]):
            faiss.omp_set_num_threads(1 if len(some) == 1 else threads)
            # With half allowed FAISS takes seconds, the same for each query, so it gets only some.
            trial = some[:20] if share > 0.1 else some[:200]
            searches = (partial(peer.search, trial, K, params=kind) for kind in selectors(ids))
            theirs = min(best_time(search, 0.1) for search in searches) * len(some) / len(trial)
            if len(some) == 1:
                cells.append(ratio(*new_alone(draw, 30 if share < 0.1 else 7), needed=1))
            else:
                new = min(timed(partial(index.search, some, K, draw())) for _ in range(2))
                cells.append(ratio(new, theirs))
            cells += (
                ratio(known(some, **own), theirs) for own in ({"allow": ids}, {"where": where})
            )
        row(label, f"{share:.0%}", *cells)
    faiss.omp_set_num_threads(threads)


def _some_ids(random, count, share):
    return np.flatnonzero(random.random(count, np.float32) < share)


def loading(label, make, count, batch, random):
    import faiss
    from race import best_time

    import nearkin

    everything = make(count + batch).astype(np.float32)
    rows, query = everything[:count], everything[count:]
    peer = faiss.IndexFlatL2(rows.shape[1])
    peer.add(rows)
    with tempfile.TemporaryDirectory() as folder:
        ours, theirs = (str(Path(folder, name)) for name in ("ours", "theirs"))
        nearkin.Index(rows).save(ours)
        faiss.write_index(peer, theirs)
        own = best_time(lambda: nearkin.load(ours).search(query, K))
        alone = best_time(lambda: nearkin.load(ours))
        other = best_time(lambda: faiss.read_index(theirs).search(query, K))
    row(label, *map(duration, (alone, own, other)), f"{other / own:.2f}")


SECTIONS = {
    "updates": (
        updates,
        UPDATED,
        "Rows, Mean update, Slowest, First batch, Later batches, Lone query, Between updates, Mean",
    ),
    "memory": (memory, UPDATED[1::2], "Rows, After the updates, Fresh"),
    "filters": (
        filters,
        FILTERED,
        "Rows, Allowed, Batch (new ids), Batch (known ids), Batch (`where`), Lone (new ids), "
        "Lone (known ids), Lone (`where`)",
    ),
    "loading": (loading, LOADED, "Rows, `load`, To the first answer, FAISS, Ratio"),
}


def main():
    options = read_options(__doc__, SECTIONS)
    if READY not in os.environ:
        return restart()
    import inputs

    from nearkin.engines.planner import long_run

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
                with long_run():
                    measure(label, make, count, batch, random)
    return 0


if __name__ == "__main__":
    sys.exit(main())
