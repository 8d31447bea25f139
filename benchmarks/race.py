"""Time nearkin and the peers on one input, and check nearkin's answers."""

import time
from dataclasses import dataclass
from functools import partial

import numpy as np
from peers import peers

import nearkin

CHECKED_QUERIES = 8
SCOUTED_QUERIES, SCOUTED_SECONDS = 64, 0.02
LONE_QUERIES = 200
HOPELESS = 1.5  # a peer whose trial is this many times the best time is not run in full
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


def best_time(job, budget=0.3):
    """The best of up to 15 runs; a job that takes seconds runs once."""
    time.sleep(SETTLE)
    times = [timed(job)]
    while (sum(times) < budget or (len(times) < 2 and times[0] < 1)) and len(times) < 15:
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
            near = np.flatnonzero(expected <= np.partition(expected, k - 1)[k - 1])
            best = near[np.argsort(expected[near], kind="stable")[:k]]
            np.testing.assert_array_equal(ids[at], best)
            np.testing.assert_array_equal(distances[at], expected[ids[at]])


class Contestant:
    """A peer with its input ready, and its index built once for trials."""

    def __init__(self, peer, rows, queries, metric):
        prepare = unit if metric == "cosine" else np.asarray
        self.rows, self.queries = (
            np.ascontiguousarray(prepare(a), peer.dtype) for a in (rows, queries)
        )
        self.peer, start = peer, time.perf_counter()
        self.search = peer.build(self.rows)
        self.build_seconds = (time.perf_counter() - start) / 2  # a first build is often a slow one

    def forecast(self, k):
        """The time for a build and all queries, scaled up from a batch that is long enough."""
        size = SCOUTED_QUERIES
        while (seconds := timed(partial(self.search, self.queries[:size], k))) < SCOUTED_SECONDS:
            if size >= len(self.queries):
                break
            size *= 4
        return self.build_seconds + seconds * max(1, len(self.queries) / size)

    def in_full(self, k):
        return best_time(lambda: self.peer.build(self.rows)(self.queries, k))

    def singly(self, k):
        return one_by_one(self.search, self.queries, k)


def one_by_one(search, queries, k):
    trial = min(timed(partial(search, queries[at : at + 1], k)) for at in (0, 1))
    count = int(np.clip(0.05 / trial, 2, LONE_QUERIES))
    lone = [queries[at : at + 1] for at in range(count)]
    return best_time(lambda: [search(query, k) for query in lone], 0.1) / count


def fastest(contestants, k):
    best = (np.inf, "")
    for forecast, _, contestant in sorted(
        (c.forecast(k), at, c) for at, c in enumerate(contestants)
    ):
        if forecast < HOPELESS * best[0] + SCOUTED_SECONDS / 2:
            best = min(best, (contestant.in_full(k), contestant.peer.name))
    return best[::-1]


def race(case, seed):
    """One result for each k, and one for lone queries."""
    rows, queries = case.make(seed)
    label = case.name + (f", {case.metric}" if case.metric != "euclidean" else "")
    field = [peer for peer in peers(case.metric) if case.trees or not peer.is_tree]
    contestants = [Contestant(peer, rows, queries, case.metric) for peer in field]
    index = nearkin.Index(rows, case.metric)
    for k in case.ks:
        check(index, rows, queries, k)
        seconds = best_time(lambda k=k: nearkin.Index(rows, case.metric).search(queries, k))
        yield Result(
            label, rows.shape, len(queries), k, index.engine, seconds, *fastest(contestants, k)
        )
    if case.singly:
        best = min((contestant.singly(10), contestant.peer.name) for contestant in contestants)
        yield Result(
            label,
            rows.shape,
            1,
            10,
            index.engine,
            one_by_one(index.search, queries, 10),
            *best[::-1],
        )
