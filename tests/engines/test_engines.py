"""One contract for every engine, against a NumPy brute force, with blocks shrunk to a few rows."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from oracle import all_distances, assert_close, assert_exact
from shapes import SHAPES, sample

from nearkin.base import threads
from nearkin.base.results import split
from nearkin.engines import blas, contract, dense, estimates, pairwise, planner, radius, tree
from nearkin.engines.bits import BitsEngine
from nearkin.engines.contract import Rows
from nearkin.engines.dense import DenseEngine, scanner, screening
from nearkin.engines.dense.cpu import TILES, usable_tiles
from nearkin.engines.distinct import DistinctEngine
from nearkin.engines.grouped import GroupedEngine
from nearkin.engines.kdtree import KDTreeEngine
from nearkin.engines.pairwise import PairwiseEngine
from nearkin.engines.rotated import RotatedEngine, staging
from nearkin.engines.sparse import blocks
from nearkin.engines.sparse.inverted import SparseEngine
from nearkin.engines.streamed import StreamedEngine
from nearkin.engines.tree import TreeEngine
from nearkin.metrics.table import find_metric


def distinct(rows, metric, n_jobs):
    return DistinctEngine(rows, lambda some: TreeEngine(some, metric, n_jobs))


def grouped(rows, metric, n_jobs):
    return GroupedEngine(rows, lambda some: PairwiseEngine(some, metric, n_jobs))


def in_cells(tile):
    return partial(DenseEngine, cells=5, tile=tile)


def on_axes(tile):
    def build(rows, metric, n_jobs):
        engine = RotatedEngine(rows, metric, n_jobs, None, tile)
        engine._costs.measuring = 0  # so that it never gives way
        return engine

    return build


BEST = usable_tiles()[0]
# A tile that this CPU lacks keeps its shape and arithmetic, with plain IR for its instruction.
EVERY_TILE = {
    name: tile if tile in usable_tiles() else replace(tile, instruction="")
    for name, tile in TILES.items()
}
GENERAL = {
    "pairwise": PairwiseEngine,
    "tree": TreeEngine,
    "distinct": distinct,
    "kdtree": KDTreeEngine,
    "grouped": grouped,
}
DENSE = {"dense": DenseEngine, "cells": in_cells(BEST), "float32": in_cells(BEST.in_float32())}
ENGINES = {
    **GENERAL,
    **DENSE,
    "bits": BitsEngine,
    "rotated": on_axes(BEST),
    **{f"rotated {name}": on_axes(EVERY_TILE[name]) for name in ("avx512vnni", "neon", "plain")},
    **{n: in_cells(t) for n, t in EVERY_TILE.items()},
}
CASES = [
    *((engine, "euclidean") for engine in [*GENERAL, *DENSE, *EVERY_TILE]),
    *(
        (engine, metric)
        for engine in ["pairwise", "kdtree", "tree", *DENSE]
        for metric in ("manhattan", "chebyshev")
    ),
    *((engine, "manhattan") for engine in ("avx512vnni", "neon")),
    *((engine, "inner_product") for engine in ("pairwise", "dense", "cells", "rotated")),
    *((engine, "euclidean") for engine in ENGINES if "rotated" in engine),
    *((engine, "hamming") for engine in ("pairwise", "tree", "bits")),
    *((engine, "jaccard") for engine in ("pairwise", "bits")),
]

problems = st.tuples(
    st.sampled_from(sorted(SHAPES)),
    st.integers(0, 10**6),
    st.sampled_from([1, 2, 31, 33, 64, 130, 300, 700, 1500]),
    st.sampled_from([1, 2, 3, 7, 8, 9, 16, 17, 65, 129, 300]),
)
ks = st.sampled_from([1, 2, 5, 10, 40, 300])


@pytest.fixture(autouse=True)
def tiny_blocks(monkeypatch):
    monkeypatch.setattr(dense, "BLOCK_ROWS", 128)
    monkeypatch.setattr(screening, "BATCH_QUERIES", 13)
    monkeypatch.setattr(scanner, "CALL_CELLS", 2**18)
    monkeypatch.setattr(staging, "USUAL_AXES", 96)
    monkeypatch.setattr(tree, "CACHED_BYTES", 0)
    monkeypatch.setattr(tree, "SORTED_QUERIES", 0)
    monkeypatch.setattr(pairwise, "BLOCK_CELLS", 2**11)
    monkeypatch.setattr(pairwise, "GROUP", 4)
    monkeypatch.setattr(pairwise, "WAITING_PAIRS", 2**11)
    monkeypatch.setattr(pairwise, "FLOAT32_CELLS", 2**12)
    monkeypatch.setattr(estimates, "KEPT_CELLS", 2**12)
    monkeypatch.setattr(blocks, "BLOCK_CELLS", 2**12)
    monkeypatch.setattr(blas, "SHORT_SECONDS", 1e-5)
    monkeypatch.setattr(blocks, "GATHERED_VALUES", 2**10)
    monkeypatch.setattr(radius, "PILOT_QUERIES", 3)
    monkeypatch.setattr(radius, "FIRST_K", 2)
    monkeypatch.setattr(radius, "BATCH_CELLS", 2**10)
    monkeypatch.setattr(threads, "SECONDS_PER_THREAD", 1e-9)


def prepared(engine, metric, problem):
    rows, queries = sample(*problem)
    if engine == "bits" or metric == "jaccard":
        rows, queries = ((part > np.median(rows)).view(np.uint8) for part in (rows, queries))
    built = ENGINES[engine](Rows(rows), find_metric(metric, None, None, rows), 2)
    return built, rows, queries, all_distances(rows, queries, metric)


def assert_within(found, expected, radius):
    counts, distances, ids = found
    np.testing.assert_array_equal(counts, (expected <= radius).sum(axis=1))
    for own, *lists in zip(expected, split(counts, distances), split(counts, ids), strict=True):
        assert_exact([part[None] for part in lists], own[None])


@pytest.mark.parametrize(("engine", "metric"), CASES)
class TestContract:
    @given(problem=problems, k=ks)
    def test_nearest_equals_brute_force_in_any_batch(self, engine, metric, problem, k):
        built, rows, queries, expected = prepared(engine, metric, problem)
        k = min(k, len(rows))
        assert_exact(built.nearest(queries, k, 2), expected)
        assert_exact(built.nearest(queries[:7], k, 1), expected[:7])
        assert_exact(built.nearest(queries[3:4], k, 3), expected[3:4])
        assert built.nearest(queries[:0], k, 2)[1].shape == (0, k)
        np.testing.assert_array_equal(built.values(), rows)
        some = np.arange(len(rows))[::-3]
        np.testing.assert_array_equal(built.take(some), rows[some])
        if engine != "bits":
            np.testing.assert_array_equal(built.distances(queries[4], some), expected[4, some])

    @given(problem=problems, k=ks)
    def test_within_includes_rows_at_exactly_the_radius(self, engine, metric, problem, k):
        built, rows, queries, expected = prepared(engine, metric, problem)
        radius = float(np.sort(expected[5])[min(k, len(rows)) - 1])
        assert_within(built.within(queries, radius, 2), expected, radius)


@pytest.mark.parametrize(
    ("engine", "p"),
    [
        *((engine, p) for engine in ("pairwise", "kdtree", "tree") for p in (1, 2, 3.5, np.inf)),
        *(("cells", p) for p in (1, 2)),
    ],
)
@given(problem=problems.filter(lambda p: p[0] not in ("huge", "any size", "tiny")), k=ks)
def test_weights_and_powers_equal_scipy_and_numpy(engine, p, problem, k):
    rows, queries = sample(*problem)
    weights = np.random.default_rng(problem[1]).choice([0, 1e-3, 1, 7], rows.shape[1])
    metric, k = find_metric("minkowski", p, {"w": weights}, rows), min(k, len(rows))
    found = ENGINES[engine](Rows(rows), metric, 2).nearest(queries, k, 2)
    assert_close(found, all_distances(rows, queries, "minkowski", p=p, w=weights), atol=0)
    gaps = abs(rows.astype(float) - queries[:, None].astype(float))
    if p == np.inf:
        expected = (gaps * (weights > 0)).max(axis=2)
    else:
        totals = ((gaps * gaps if p == 2 else np.float_power(gaps, p)) * weights).sum(axis=2)
        expected = np.sqrt(totals) if p == 2 else np.float_power(totals, 1 / p)
    assert_exact(found, expected)


@pytest.mark.parametrize("way", ["whole", "streamed"])
@pytest.mark.parametrize("metric", ["cosine", "correlation", "haversine"])
@given(seed=st.integers(0, 10**6), count=st.sampled_from([1, 33, 700]), k=ks)
def test_wrapped_engines_keep_the_contract(way, metric, either_path, seed, count, k):
    both = np.random.default_rng(seed).uniform(
        -1, 1, (count + 20, 2 if metric == "haversine" else 9)
    )
    if metric == "cosine":
        both[3::7] = 0  # these have no direction
    rows, queries, k = both[:count], both[count:], min(k, count)
    build = partial(planner.build, metric=find_metric(metric, None, None, rows), n_jobs=2)
    engine = build(rows) if way == "whole" else StreamedEngine(count, 200, rows.__getitem__, build)
    found, expected = engine.nearest(queries, k, 2), all_distances(rows, queries, metric)
    assert_close(found, expected)
    reach = float(found[0][5, -1])
    counts, distances, _ = engine.within(queries, reach, 2)
    assert ((expected < reach - 1e-9).sum(axis=1) <= counts).all()
    assert counts[5] >= k
    assert (distances <= reach).all()
    np.testing.assert_array_equal(engine.values(), rows)
    np.testing.assert_array_equal(engine.take(found[1][0]), rows[found[1][0]])
    if way == "whole":
        np.testing.assert_array_equal(engine.distances(queries[0], found[1][0]), found[0][0])


@given(problem=problems, k=ks, missing=st.sampled_from([0.01, 0.3, 0.9]))
def test_tree_with_missing_values_equals_numpy(problem, k, missing):
    random = np.random.default_rng(problem[1])
    rows, queries = (
        np.where(random.random(a.shape) < missing, np.nan, a * 1.0) for a in sample(*problem)
    )
    metric, k = find_metric("nan_euclidean", None, None, rows), min(k, len(rows))
    rows, queries = rows.astype(np.float64), queries.astype(np.float64)
    expected = np.nan_to_num(all_distances(rows, queries, "nan_euclidean"), nan=np.sqrt(9e307))
    for engine in (TreeEngine, PairwiseEngine):
        assert_exact(engine(Rows(rows), metric, 2).nearest(queries, k, 2), expected)


def zipf_matrix(random, count, columns, values):
    """A few very common columns and many rare ones, as in text."""
    present = random.random((count, columns)) < 0.9 / np.arange(1, columns + 1)
    return scipy.sparse.csr_array(
        present * values(random, present.shape) * np.log(np.arange(columns) + 1.2)
    )


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "inner_product", "cosine", "jaccard"])
@given(
    seed=st.integers(0, 10**6),
    count=st.sampled_from([1, 40, 3000]),
    columns=st.sampled_from([1, 30, 400]),
    values=st.sampled_from(["gaussian", "bytes", "ties", "offset"]),
    k=ks,
)
def test_sparse_equals_brute_force(metric, seed, count, columns, values, k):
    both = zipf_matrix(np.random.default_rng(seed), count + 20, columns, SHAPES[values])
    if seed % 2 and values != "gaussian":
        both = both.rint()
        both.eliminate_zeros()
    rows, queries, k = both[:count], both[count:], min(k, count)
    engine = SparseEngine(rows, find_metric(metric, None, None, rows))
    found, expected = engine.nearest(queries, k, 2), all_distances(rows, queries, metric)
    assert_close(
        found, expected, atol=1e-13 * max(1, abs(expected).max() * (metric == "inner_product"))
    )
    # Nothing can be skipped when every row is wanted, so this shows that skipping loses no tie.
    everything = engine.nearest(queries, count, 1)
    np.testing.assert_array_equal(found, [part[:, :k] for part in everything])
    radius = float(found[0][5, -1])
    uncompiled = blocks.SparseBlockEngine(rows, find_metric(metric, None, None, rows))
    np.testing.assert_array_equal(uncompiled.nearest(queries[:1], k, 2), [a[:1] for a in found])
    np.testing.assert_array_equal(uncompiled.nearest(queries, k, 2), found)
    counts, _, ids = engine.within(queries, radius, 2)
    np.testing.assert_array_equal(uncompiled.within(queries, radius, 2)[2], ids)
    np.testing.assert_array_equal(ids, everything[1][everything[0] <= radius])
    np.testing.assert_array_equal(counts, (everything[0] <= radius).sum(axis=1))


@given(problem=problems, k=ks, allowance=st.sampled_from([0, 20_000]))
def test_dense_makes_the_codes_that_it_has_no_room_to_keep(problem, k, allowance, monkeypatch):
    monkeypatch.setattr(contract, "CODES_SHARE", 0)
    monkeypatch.setattr(contract, "CODES_ALLOWANCE", allowance)
    built, rows, queries, expected = prepared("cells", "euclidean", problem)
    assert built._layout.codes.words.nbytes <= allowance
    assert_exact(built.nearest(queries, min(k, len(rows)), 2), expected)


def test_dense_turns_to_float32_when_codes_stop_paying(monkeypatch):
    monkeypatch.setattr(scanner, "WORTH_COMPILING", 0)
    both = np.random.default_rng(0).normal(size=(3200, 64))
    both[:, 0] = 200 * np.sign(both[:, 0])  # one cell cannot resolve the other columns
    rows, queries = both[:3000], both[3000:]
    engine = DenseEngine(Rows(rows), find_metric("euclidean", None, None, rows), 1)
    switch, _ = engine._worker(5, 100)
    out = np.empty((100, 5)), np.empty((100, 5), np.int64)
    for part in (queries[:100], queries[100:]):
        switch(part, np.inf, *out)
        assert_exact(out, all_distances(rows, part))
    assert switch.fine.collector.measured[0] * 5 < switch.coarse.collector.measured[0]


@pytest.mark.parametrize("scale", [1e-30, 1e-7, 1.0, 1e13, 1e30])
@pytest.mark.parametrize("offset", [0.0, 1e5])
def test_a_float32_tree_is_exact_for_queries_that_float32_cannot_hold(scale, offset):
    random = np.random.default_rng(0)
    rows = (scale * (offset + random.integers(-9, 9, (3000, 9)) / 8)).astype(np.float32)
    nudges = random.normal(size=(60, 9)) * np.logspace(-9, 1, 60)[:, None] * scale
    queries = np.vstack([rows[:60] + nudges, np.full((1, 9), 1e150), np.full((1, 9), -3e15)])
    engine = TreeEngine(Rows(rows), find_metric("euclidean", None, None, rows), 1)
    for k in 1, 7:
        assert_exact(engine.nearest(queries, k, 1), all_distances(rows, queries))
