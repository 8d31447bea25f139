"""Race approximate search against its peers, each in a process of its own.

    python benchmarks/approximate_race.py race [--data NAME ...] [--peers NAME ...]
    python benchmarks/approximate_race.py report | graph | growth | unlike

`race` keeps its timings in benchmarks/data. `report` prints their table, and draws their curves.
"""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import real
from approximate_peers import CONTESTANTS, K, pynndescent_graph

import nearkin
from nearkin.base.threads import usable_threads
from nearkin.index.approximate import recall_of

QUERIES, LONE_QUERIES, TARGETS = 5000, 300, (0.95, 0.99)
DATA = {
    "MiniLM": real.sentences,
    "Fashion-MNIST": lambda: real.fashion("train")[0].astype(np.float32),
    "SIFT": real.sift,
    "Topics": real.topics,
}
PICTURE = Path(__file__).parents[1] / "docs" / "pictures" / "recall.png"


def parted(everything):
    order = np.random.default_rng(3).permutation(len(everything))
    return everything[np.sort(order[QUERIES:])], everything[order[:QUERIES]]


def timed(job):
    start = time.perf_counter()
    result = job()
    return time.perf_counter() - start, result


def record(data, name):
    return real.DATA / f"approximate {data} {name}.json"


def run_one(data, name):
    """One contestant's build time, and its recall and microseconds a query at each setting."""
    (rows, queries), threads = parted(DATA[data]()), usable_threads()
    known = real.DATA / f"approximate {data} truth.npy"
    if not known.exists():
        np.save(known, nearkin.Index(rows).search(queries, K)[1])
    if name == "nearkin":  # loads the kernels
        CONTESTANTS[name](rows[:20_000], threads)[1](queries[:100], 0.9, threads)
    building, (settings, search) = timed(lambda: CONTESTANTS[name](rows, threads))
    points, truth = [], np.load(known)
    for setting in settings:
        recall = recall_of(search(queries[:1000], setting, threads), truth[:1000])
        if recall < 0.9 and name != "nearkin":
            continue
        seconds, ids = min(
            (timed(lambda s=setting: search(queries, s, threads)) for _ in range(2)),
            key=lambda run: run[0],
        )
        lone = [queries[at : at + 1] for at in range(LONE_QUERIES)]
        search(lone[0], setting, 1)
        alone = timed(lambda s=setting, lone=lone: [search(query, s, 1) for query in lone])[0]
        points.append((recall_of(ids, truth), seconds / QUERIES * 1e6, alone / LONE_QUERIES * 1e6))
        if points[-1][0] > 0.992 or points[-1][1] > 300:
            break
    record(data, name).write_text(json.dumps({"build": building, "points": points}))
    print(data, name, f"{building:.1f} s", np.round(points, 3).tolist(), flush=True)


def frontier(points, column):
    """The recalls and times of the settings that no other beats in both."""
    kept = []
    for point in sorted(points, reverse=True):
        if not kept or point[column] < kept[-1][1]:
            kept.append((point[0], point[column]))
    return np.array(kept[::-1]).T


def time_at(points, column, target, *, is_tuned):
    """A peer's lies between two settings, as if one had been tuned. nearkin's is as measured."""
    recalls, times = frontier(points, column)
    if recalls[-1] < target - 0.001:
        return np.inf
    if not is_tuned:
        return times[np.argmax(recalls >= target - 0.001)]
    return np.exp(np.interp(-np.log(1 - target), -np.log(1.0001 - recalls), np.log(times)))


def report():
    import matplotlib.pyplot as plt

    figure, panes = plt.subplots(1, len(DATA), figsize=(13, 3.4), layout="constrained", sharey=True)
    print("| Data | Index | Build | Recall 0.95 | Recall 0.99 |\n|---|---|--:|--:|--:|")
    for data, pane in zip(DATA, panes, strict=True):
        for colour, name in enumerate(CONTESTANTS):
            if not record(data, name).exists():
                continue
            found = json.loads(record(data, name).read_text())
            is_peer = name != "nearkin"
            times = [
                [time_at(found["points"], at, t, is_tuned=is_peer) for at in (1, 2)]
                for t in TARGETS
            ]
            cells = [f"{a:.1f} / {b:.0f}" if a < np.inf else "not reached" for a, b in times]
            print(f"| {data} | {name} | {found['build']:.1f} s | {' | '.join(cells)} |")
            recalls, batch = frontier(found["points"], 1)
            is_exact = recalls == 1  # no setting lies between that and the last approximate one
            pane.plot(1 - recalls[~is_exact], 1e6 / batch[~is_exact], f".-C{colour}", label=name)
            for rate in 1e6 / batch[is_exact]:
                pane.plot([1 - recalls[~is_exact].max(), 0.004], [rate, rate], f":C{colour}")
        pane.set(title=data, xscale="log", yscale="log", xlabel="recall", xlim=(0.11, 0.004))
        pane.set_xticks([0.1, 0.05, 0.02, 0.01, 0.005], ["0.9", "0.95", "0.98", "0.99", "0.995"])
        pane.set_yticks(
            [5e3, 1e4, 2e4, 5e4, 1e5], ["5,000", "10,000", "20,000", "50,000", "100,000"]
        )
        pane.minorticks_off()
    panes[0].set_ylabel("queries a second, in a batch")
    figure.legend(*panes[0].get_legend_handles_labels(), loc="outside right center")
    figure.savefig(PICTURE, dpi=90)


def graph():
    """The 10 neighbours of every row, checked on 2,000 of them."""
    rows, threads = real.sentences(), usable_threads()
    checked = np.arange(0, len(rows), len(rows) // 2000)
    truth = nearkin.Index(rows).search(rows[checked], K + 1)[1]
    truth = np.array([own[own != row][:K] for row, own in zip(checked, truth, strict=True)])
    jobs = {"nearkin": lambda some: nearkin.Index(some, recall=0.95).search(None, K)[1]}
    for neighbours in 20, 30:
        jobs[f"pynndescent, {neighbours} neighbours"] = lambda some, n=neighbours: (
            pynndescent_graph(some, threads, n)
        )
    for name, job in jobs.items():
        job(rows[:12_000])  # compiles
        seconds, ids = timed(lambda job=job: job(rows))
        print(f"{name}: {seconds:.1f} s, recall {recall_of(ids[checked], truth):.3f}", flush=True)


def growth():
    """Rows on a curved surface of 16 dimensions, in 96 columns."""
    random = np.random.default_rng(0)
    inner, outer = (random.standard_normal(shape, np.float32) for shape in ((16, 128), (128, 96)))

    def surface(count):
        parts = (random.standard_normal((50_000, 16), np.float32) for _ in range(count // 50_000))
        return np.concatenate([np.tanh(part @ inner / 4) @ outer for part in parts])

    queries = surface(50_000)[:QUERIES]
    nearkin.Index(surface(50_000), recall=0.95).search(queries)
    print("| Rows | Build | A query | Recall | Memory over the rows' |\n|--:|--:|--:|--:|--:|")
    for count in 100_000, 1_000_000, 5_000_000:
        rows, before = surface(count), resident()
        building, index = timed(lambda rows=rows: nearkin.Index(rows, recall=0.95))
        seconds = min(timed(lambda index=index: index.search(queries))[0] for _ in range(2))
        memory, recall = (resident() - before) / rows.nbytes, index.measure_recall(queries[:500])
        cells = (
            f"{building:.1f} s | {seconds / QUERIES * 1e6:.0f} µs | {recall:.3f} | {memory:.2f}×"
        )
        print(f"| {count:,} | {cells} |", flush=True)
        del rows, index


def resident():
    return int(Path("/proc/self/statm").read_text().split()[1]) * 4096


def unlike():
    """Single nouns as queries, against whole definitions."""
    rows, words = real.sentences(), real.words()
    for name, sample in ("rows", None), ("1,000 other nouns", words[::6]):
        index = nearkin.Index(rows, "cosine", recall=0.95, sample_queries=sample)
        queries = np.delete(words, np.s_[::6], axis=0)
        recalls = [index.measure_recall(queries, recall=target) for target in TARGETS]
        seconds = min(timed(lambda i=index, q=queries: i.search(q))[0] for _ in range(2))
        print(
            f"Calibrated on {name}: {np.round(recalls, 3)}, {seconds / len(queries) * 1e6:.0f} µs"
        )


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (report, graph, growth, unlike)}
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("job", choices=["race", *jobs])
    parser.add_argument("--data", nargs="+", choices=DATA, default=list(DATA))
    parser.add_argument("--peers", nargs="+", choices=CONTESTANTS, default=list(CONTESTANTS))
    options = parser.parse_args()
    if options.job in jobs:
        jobs[options.job]()
    elif len(options.data) == len(options.peers) == 1:
        run_one(*options.data, *options.peers)
    else:
        for data in options.data:
            for name in options.peers:
                subprocess.run([sys.executable, __file__, "race", "--data", data, "--peers", name])
