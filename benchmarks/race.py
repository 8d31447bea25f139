"""Time nearkin and the peers on one input, and check nearkin's answers."""

import time
from dataclasses import dataclass

import numpy as np
from peers import peers

import nearkin

CHECKED_QUERIES = 12
SCOUTED_QUERIES = 64
LONE_QUERIES = 200
HOPELESS = 3  # a peer whose trial is this many times the best time is not run in full
SETTLE = 0.12  # seconds for a contestant's idle threads to stop spinning


@dataclass(frozen=True)
class Result:
    label: str
    shape: tuple
    queries: int  # 1 stands for one at a time, on a built index
    k: object
    engine: str
    seconds: float
    peer: str
    peer_seconds: float

    @property
    def ratio(self):
        return self.peer_seconds / self.seconds


def timed(job):
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def best_time(job, budget=0.5):
    """The best of 2 to 15 runs."""
    time.sleep(SETTLE)
    times = [timed(job), timed(job)]
    while sum(times) < budget and len(times) < 15:
        times.append(timed(job))
    return min(times)


def unit(rows):
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def check(index, rows, queries, k):
    """Compare a spread of one batch's answers with a float64 brute force."""
    distances, ids = index.search(queries, k)
    wide = rows.astype(np.float64)
    wide = unit(wide) if index.metric == "cosine" else wide
    for at in np.linspace(0, len(queries) - 1, CHECKED_QUERIES).astype(int):
        query = queries[at].astype(np.float64)
        if index.metric == "cosine":
            expected = 1 - wide @ unit(query[None])[0]
            np.testing.assert_allclose(distances[at], np.sort(expected)[:k], atol=1e-12)
            np.testing.assert_allclose(distances[at], expected[ids[at]], atol=1e-12)
        else:
            expected = np.sqrt(((wide - query) ** 2).sum(axis=1))
            np.testing.assert_array_equal(ids[at], np.argsort(expected, kind="stable")[:k])
            np.testing.assert_array_equal(distances[at], expected[ids[at]])


class Contestant:
    """A peer with its input ready, and its index built once for trials."""

    def __init__(self, peer, rows, queries, metric):
        prepare = unit if metric == "cosine" else np.asarray
        self.rows, self.queries = (np.ascontiguousarray(prepare(a), peer.dtype) for a in (rows, queries))
        self.peer, start = peer, time.perf_counter()
        self.search = peer.build(self.rows)
        self.build_seconds = time.perf_counter() - start

    def forecast(self, k):
        """A low estimate of the time for all queries: the slope between two small batches."""
        few, more = (
            min(timed(lambda size=size: self.search(self.queries[:size], k)) for _ in range(2))
            for size in (SCOUTED_QUERIES // 2, SCOUTED_QUERIES * 2)
        )
        return max(more - few, 0) / (1.5 * SCOUTED_QUERIES) * len(self.queries) / 2

    def in_full(self, k):
        return best_time(lambda: self.peer.build(self.rows)(self.queries, k))

    def singly(self, k):
        return one_by_one(self.search, self.queries, k)


def one_by_one(search, queries, k):
    search(queries[:1], k)
    count = int(np.clip(0.1 / timed(lambda: search(queries[1:2], k)), 5, LONE_QUERIES))
    lone = [queries[at : at + 1] for at in range(count)]
    return best_time(lambda: [search(query, k) for query in lone], 0.1) / count


def fastest(contestants, k):
    best = (np.inf, "")
    for forecast, _, contestant in sorted(
        (c.forecast(k) + c.build_seconds / 2, at, c) for at, c in enumerate(contestants)
    ):
        if forecast < HOPELESS * best[0] / 2:
            best = min(best, (contestant.in_full(k), contestant.peer.name))
    return best[::-1]


def race(case, seed):
    """One result for each k, and one for lone queries."""
    rows, queries = case.make(seed)
    label = case.name + (f", {case.metric}" if case.metric != "euclidean" else "")
    # Above this many columns, trees take minutes even for a trial. Several refuse outright.
    field = [peer for peer in peers(case.metric) if not peer.is_tree or rows.shape[1] <= 100]
    contestants = [Contestant(peer, rows, queries, case.metric) for peer in field]
    index = nearkin.Index(rows, case.metric)
    for k in case.ks:
        check(index, rows, queries, k)
        seconds = best_time(lambda k=k: nearkin.Index(rows, case.metric).search(queries, k))
        yield Result(label, rows.shape, len(queries), k, index.engine, seconds, *fastest(contestants, k))
    if case.singly:
        best = min((contestant.singly(10), contestant.peer.name) for contestant in contestants)
        yield Result(label, rows.shape, 1, 10, index.engine, one_by_one(index.search, queries, 10), *best[::-1])
