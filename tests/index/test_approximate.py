"""`recall=`: the promise on several kinds of rows, and what stays as in exact search."""

import functools
import pickle
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import pairwise_distances

import nearkin
from nearkin import Index
from nearkin.engines import approximate
from nearkin.engines.approximate import lists, training
from nearkin.engines.dense.cpu import TILES, usable_tiles

COUNT, QUERIES = 12_000, 600


def surface(random, count, columns=48, dimensions=10):
    """A curved surface with a little noise, as embeddings are."""
    fixed = np.random.default_rng(0)
    inner, outer = fixed.normal(size=(dimensions, 64)), fixed.normal(size=(64, columns))
    rows = np.tanh(random.normal(size=(count, dimensions)) @ inner / 3) @ outer
    return (rows + 0.2 * random.normal(size=rows.shape)).astype(np.float32)


def clusters(random, count):
    centres = 2 * np.random.default_rng(0).normal(size=(150, 400))
    return (centres[random.integers(150, size=count)] + random.normal(size=(count, 400))).astype(
        "f4"
    )


def near_copies(random, count):
    """Rows come in fours, as frames of a film do. A query has no such company."""
    each = 4 if count == COUNT else 1
    rows = surface(random, count // each).repeat(each, axis=0)
    return rows + 0.1 * random.normal(size=rows.shape)


KINDS = {
    "surface": surface,
    "clusters": clusters,
    "copies": lambda random, count: surface(random, count // 3).repeat(3, axis=0),
    "heavy tails": lambda random, count: (
        surface(random, count) / np.sqrt(random.chisquare(2, (count, 1)))
    ),
    "near copies": near_copies,
    "random": lambda random, count: random.normal(size=(count, 100)),
}


@functools.cache
def made(kind, metric="euclidean"):
    random = np.random.default_rng(1)
    rows, queries = KINDS[kind](random, COUNT), KINDS[kind](random, QUERIES)
    return Index(rows, metric, recall=0.95), rows, queries


def brute_force(rows, queries, metric="euclidean"):
    rows, queries = rows.astype(float), queries.astype(float)
    if metric == "inner_product":
        return -queries @ rows.T
    return pairwise_distances(queries, rows, metric)


def recall_in(ids, table):
    """The share of the listed rows that are as near as the true k-th, give or take rounding."""
    kth = np.partition(table, ids.shape[1] - 1)[:, ids.shape[1] - 1, None]
    return (np.take_along_axis(table, ids, 1) <= kth + 1e-9).mean()


@pytest.mark.parametrize(
    ("kind", "metric"),
    [*((kind, "euclidean") for kind in KINDS), ("surface", "cosine"), ("surface", "inner_product")],
)
def test_recall_is_as_promised_and_distances_are_exact_and_in_order(kind, metric):
    index, rows, queries = made(kind, metric)
    table = brute_force(rows, queries, metric)
    assert index.engine == ("dense" if kind == "random" else "approximate")
    for k, recall in (1, 0.9), (10, 0.8), (10, None), (10, 0.999), (100, 0.99), (300, 0.9):
        distances, ids = index.search(queries, k, recall=recall)
        assert recall_in(ids, table) >= (recall or 0.95) - 0.01
        assert_allclose(distances, np.take_along_axis(table, ids, 1), atol=1e-6)
        assert (np.diff(distances) >= 0).all()
        assert (np.diff(np.sort(ids)) > 0).all()


def test_it_misses_rows_only_when_asked_to_and_measures_how_many():
    index, rows, queries = made("surface")
    table, exact = brute_force(rows, queries), Index(rows)
    true = recall_in(index.search(queries, 10, recall=0.8)[1], table)
    assert true < 0.95
    assert index.measure_recall(queries, 10, recall=0.8) == pytest.approx(true)
    assert 0.94 < index.measure_recall() < 1 == exact.measure_recall()
    assert_array_equal(index.search(queries, recall=1), exact.search(queries))
    assert_array_equal(exact.search(queries, recall=0.95), index.search(queries))
    assert_array_equal(index.within(queries, 3)[1].values, exact.within(queries, 3)[1].values)


@pytest.mark.parametrize(("kind", "metric"), [("clusters", "euclidean"), ("surface", "cosine")])
@settings(max_examples=8)
@given(start=st.integers(0, QUERIES - 1), size=st.sampled_from([1, 5, 9, 100]))
def test_answers_do_not_depend_on_the_batch(kind, metric, start, size):
    index, _, queries = made(kind, metric)
    whole, part = index.search(queries), slice(start, start + size)
    assert_array_equal(index.search(queries[part]), [own[part] for own in whole])


def test_answers_do_not_depend_on_threads_or_scratch_space(monkeypatch):
    index, rows, queries = made("surface")
    expected = index.search(queries)
    monkeypatch.setattr(approximate, "BATCH_BYTES", 2**18)
    assert_array_equal(Index(rows, recall=0.95, n_jobs=1).search(queries), expected)


def test_a_row_in_two_cells_is_listed_once(monkeypatch):
    monkeypatch.setattr(training, "SECOND_CELL_AXES", 0)
    monkeypatch.setattr(training, "CODES_SHARE", 9)
    _, rows, queries = made("surface")
    index = Index(rows, recall=0.9)
    ids = index.search(queries, 40)[1]
    assert index.nbytes > made("surface")[0].nbytes
    assert (np.diff(np.sort(ids)) > 0).all()
    assert 0.89 < recall_in(ids, brute_force(rows, queries)) < 1


@pytest.mark.parametrize("kind", ["surface", "near copies"])
def test_the_graph_of_all_rows_leaves_each_out(kind):
    index, rows, _ = made(kind)
    ids, table = index.search(None)[1][:500], brute_force(rows, rows[:500])
    np.fill_diagonal(table, np.inf)
    assert 0.94 <= recall_in(ids, table) < 1
    assert index.measure_recall(k=1) >= 0.94


@pytest.mark.parametrize("share", [0.5, 0.05, 0.001])
@pytest.mark.parametrize("is_regional", [False, True])
def test_recall_holds_under_filters(share, is_regional):
    index, rows, queries = made("surface")
    order = rows[:, 0].argsort() if is_regional else np.random.default_rng(0).permutation(COUNT)
    allowed, table = order[: int(share * COUNT)], brute_force(rows, queries)
    table[:, order[len(allowed) :]] = np.inf
    assert recall_in(index.search(queries, allow=allowed)[1], table) >= 0.94
    assert recall_in(index.search(queries, exclude=order[len(allowed) :])[1], table) >= 0.94


def test_updates_keep_recall_and_files_keep_answers_without_training(tmp_path, monkeypatch):
    _, rows, queries = made("surface")
    others = surface(np.random.default_rng(2), COUNT + 900, dimensions=12)[:, ::-1]
    index = Index(rows, recall=0.95, metadata={"odd": np.arange(COUNT) % 2})
    index.add(others[:COUNT])
    index.search(queries[:1])
    index.add(others[COUNT : COUNT + 500])
    index.remove(np.arange(0, 3000, 3))
    queries = np.vstack([queries[:400], others[-400:]])
    table = brute_force(np.vstack([rows, others[:-400]]), queries)
    table[:, 0:3000:3] = np.inf
    found, odd = index.search(queries), index.search(queries, where={"odd": 1})
    assert (
        min(recall_in(found[1][part], table[part]) for part in np.split(np.arange(800), 2)) > 0.92
    )
    assert 0.94 <= recall_in(found[1], table) < 1
    index.save(tmp_path / "index.nearkin")
    monkeypatch.setattr(approximate, "train", None)
    for again in nearkin.load(tmp_path / "index.nearkin"), pickle.loads(pickle.dumps(index)):
        assert_array_equal(again.search(queries), found)
        assert_array_equal(again.search(queries, where={"odd": 1}), odd)
        assert again.recall == 0.95


def test_a_saved_index_gives_the_same_answers_with_another_cpus_tile(tmp_path, monkeypatch):
    index, _, queries = made("surface")
    index.save(tmp_path / "index.nearkin")
    other = TILES["neon" if usable_tiles()[0].name == "avx512vnni" else "avx512vnni"]
    monkeypatch.setattr(lists, "best_tile", lambda: replace(other, instruction=""))
    again = nearkin.load(tmp_path / "index.nearkin")
    for k in 1, 10, 50:
        assert_array_equal(again.search(queries, k), index.search(queries, k))


def test_unlike_queries_search_harder_and_a_sample_of_them_restores_the_promise():
    index, rows, _ = made("surface")
    unlike = np.random.default_rng(3).normal(size=(1200, 48)) * rows.std()
    table = brute_force(rows, unlike[:600])
    assert recall_in(index.search(unlike[:600])[1], table) >= 0.94
    tuned = Index(rows, recall=0.9, sample_queries=unlike[600:])
    assert recall_in(tuned.search(unlike[:600])[1], table) >= 0.89


def test_zero_and_huge_vectors_are_answered_exactly():
    _, rows, queries = made("surface")
    rows = np.vstack([abs(rows), np.zeros((3, 48))])
    odd = np.vstack([np.zeros(48), -abs(queries[:20])])
    index = Index(rows, "cosine", recall=0.8)
    assert_array_equal(index.search(odd, 5), Index(rows, "cosine").search(odd, 5))
    assert_array_equal(index.search(odd[:2], 5), index.search(odd[:2], 5, recall=1))
    index, huge = made("surface")[0], queries.astype(float) * 1e40
    assert_array_equal(index.search(huge[:20]), index.search(huge[:20], recall=1))


@pytest.mark.parametrize(
    ("given", "error", "message"),
    [
        ({"recall": 95}, ValueError, "at most 1, such as 0.95, not 95"),
        ({"recall": 0}, ValueError, "above 0"),
        ({"recall": float("nan")}, ValueError, "not nan"),
        ({"recall": "high"}, TypeError, "not 'high'"),
        ({"sample_queries": np.zeros((5, 1))}, ValueError, "has 5 rows"),
        (
            {"sample_queries": np.zeros((500, 2))},
            ValueError,
            r"sample_queries has shape \(500, 2\)",
        ),
    ],
)
def test_bad_settings_are_named(given, error, message):
    with pytest.raises(error, match=message):
        Index([[0], [1]], **given)


def test_small_empty_and_other_indexes_take_a_recall_and_stay_exact():
    index = Index(columns=2, recall=0.9)
    assert index.measure_recall() == 1
    index.add([[0, 1], [0, 3]])
    assert_array_equal(index.search([0, 0]), [[[1, 3]], [[0, 1]]])
    _, rows, queries = made("surface")
    assert Index(rows, "manhattan", recall=0.8).measure_recall(queries[:20]) == 1


def test_a_file_whose_cells_do_not_suit_its_rows_is_refused():
    state = made("surface")[0].to_state() | {"rows": made("surface")[1]}
    engine = state["segments"][0]["engine"]
    engine["design"] = engine["design"] | {"homes": engine["design"]["homes"] + 10**6}
    with pytest.raises(ValueError, match="does not suit its rows"):
        Index.from_state(state)
