"""Sharded search and prediction, on Dask's local threads and on worker processes on loopback."""

import gc
import os
import signal
import threading
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse
from embeddings import QUERIES, embedded, share_found
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from oracle import all_distances, assert_close, assert_exact
from samples import normal
from sklearn import neighbors
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import nearkin
from nearkin import Index

distributed = pytest.importorskip("distributed")
import dask  # noqa: E402
import dask.array as da  # noqa: E402
import dask.dataframe as dd  # noqa: E402

from nearkin.distributed import (  # noqa: E402
    ShardedIndex,
    ShardedKNNClassifier,
    ShardedKNNRegressor,
    predict,
)

SIZES = (0, 3, 150, 0, 1, 40, 2, 2, 2, 50, 50, 0)


def cut(values, sizes=SIZES):
    return da.from_array(values, (tuple(sizes), *values.shape[1:]))


def cut_frame(frame, sizes=SIZES):
    edges = np.cumsum([0, *sizes])
    return dd.from_map(lambda a, b: frame[a:b], edges[:-1], edges[1:], meta=frame[:0])


def refuse(part):
    raise AssertionError("computed too early")


@given(
    st.lists(st.sampled_from([0, 1, 2, 9, 60]), min_size=1, max_size=20).filter(any),
    st.sampled_from(["euclidean", "manhattan", "inner_product", "hamming"]),
    st.integers(1, 70),
)
def test_any_shards_give_the_one_order(sizes, metric, k):
    rows, queries = normal(sum(sizes), 2).round(), normal(5, 2).round()
    found = ShardedIndex(cut(rows, sizes), metric).search(queries, min(k, len(rows)))
    assert_exact(found, all_distances(rows, queries, metric))


@pytest.mark.parametrize("metric", ["cosine", "haversine", "canberra", "nan_euclidean"])
def test_answers_are_those_of_one_index(metric):
    rows = np.tanh(normal(300, 2).round())
    if metric == "nan_euclidean":
        rows[rows < 0] = np.nan
    found = ShardedIndex(cut(rows).rechunk({1: 1}), metric).search(rows[:20], 250)
    assert_array_equal(found, Index(rows, metric).search(rows[:20], 250))


@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis"])
def test_a_metric_learns_from_all_shards(metric):
    rows = np.sort(normal(300, 3), axis=0) * (1, 50, 0.1) + normal(3, 300).T
    learned = (
        {"V": rows.var(0, ddof=1)} if metric[0] == "s" else {"VI": np.linalg.inv(np.cov(rows.T))}
    )
    found = ShardedIndex(cut(rows), metric).search(rows[:9] + 1, 5)
    assert_close(found, all_distances(rows, rows[:9] + 1, metric, **learned))


@pytest.mark.parametrize(
    ("metric", "parameters"),
    [("seuclidean", None), ("mahalanobis", None), ("mahalanobis", {"VI": np.eye(3) + 0.1})],
)
@pytest.mark.parametrize("chunks", [(900,), (1, 0, 450, 449), (100,) * 9])
def test_a_learned_metric_equals_one_indexs_to_the_bit(metric, parameters, chunks):
    for rows in (normal(900, 3).round(), normal(900, 3) * (1, 50, 1e-3) + 1e4):
        sharded = da.from_array(rows, (chunks, -1))
        found = ShardedIndex(sharded, metric, metric_params=parameters).search(rows[:50], 20)
        whole = Index(rows, metric, metric_params=parameters)
        assert_array_equal(found, whole.search(rows[:50], 20))


def test_a_k_above_the_number_of_rows_gives_them_all():
    assert_array_equal(
        ShardedIndex(cut(ROWS)).search(ROWS[:2], 999), Index(ROWS).search(ROWS[:2], 300)
    )


def test_sparse_chunks():
    rows = normal(300, 4).round()
    index = ShardedIndex(cut(rows).map_blocks(scipy.sparse.csr_array), "manhattan")
    assert_exact(index.search(rows[:5], 9), all_distances(rows, rows[:5], "manhattan"))


def test_frames_and_parquet_folders_with_ids(tmp_path):
    frame = pd.DataFrame(normal(300, 2).round(), columns=["a", "b"])
    expected = Index(frame, ids=[f"r{n}" for n in range(300)]).search(frame[:7], 9)
    frame.insert(1, "name", [f"r{n}" for n in range(300)])
    for number, edge in enumerate(range(0, 300, 25)):  # part.10 must come after part.2
        frame[edge : edge + 25].to_parquet(tmp_path / f"part.{number}.parquet")
    for index in (
        ShardedIndex(cut_frame(frame), ids="name"),
        ShardedIndex(tmp_path, ids="name"),
        ShardedIndex(dd.read_parquet(tmp_path)[["a", "b"]], ids=dd.read_parquet(tmp_path)["name"]),
        ShardedIndex(cut_frame(frame), columns=["a", "b"], ids=cut_frame(frame)["name"]),
    ):
        assert len(index) == 300
        for queries in (frame[:7][["b", "name", "a"]], cut_frame(frame[:7], (3, 0, 4))):
            for found, wanted in zip(
                dask.compute(*index.search(queries, 9)), expected, strict=True
            ):
                assert_array_equal(found, wanted)


def test_dask_queries_are_searched_lazily():
    rows, queries = normal(300, 3), normal(30, 3)
    index = ShardedIndex(cut(rows))
    assert index.search(cut(queries, (30,)).map_blocks(refuse, meta=queries), 4)[1].shape == (30, 4)
    assert_exact(
        dask.compute(*index.search(cut(queries, (9, 0, 21)), 4)), all_distances(rows, queries)
    )
    assert index.search(queries[:0], 4)[0].shape == (0, 4)


@pytest.mark.parametrize("standardise", [True, False])
@pytest.mark.parametrize("weights", ["uniform", "distance"])
def test_models_equal_scikit_learns_pipeline(weights, standardise):
    rows = np.c_[np.sort(normal(300)) * 100 + 1e6, normal(300, 2) * (1, 0.01), np.full(300, 0.1)]
    queries, numbers = rows[::9] + normal(34, 4) * (9, 1, 0.01, 1), normal(300, 1)[:, 0]
    labels = np.array(["b", "a", "rare"])[np.append(numbers[:-1] > 0, 2)]
    scaler = StandardScaler(with_mean=standardise, with_std=standardise)
    options = {"weights": weights, "algorithm": "kd_tree"}
    peer = make_pipeline(scaler, neighbors.KNeighborsClassifier(4, **options)).fit(rows, labels)
    model = ShardedKNNClassifier(4, weights=weights, standardise=standardise)
    model.fit(cut(rows), da.from_array(labels, 70))
    assert_array_equal(model.predict(queries), peer.predict(queries))
    shares = model.predict_proba(cut(queries, (0, 34))).compute()
    assert_allclose(shares, peer.predict_proba(queries), atol=1e-7)
    peer = make_pipeline(scaler, neighbors.KNeighborsRegressor(4, **options)).fit(rows, numbers)
    frame = cut_frame(pd.DataFrame(rows).assign(y=numbers))
    model = ShardedKNNRegressor(4, weights=weights, standardise=standardise).fit(frame, "y")
    assert_allclose(predict(model, frame).compute(), peer.predict(rows), atol=1e-7)
    assert_allclose(model.predict(queries), peer.predict(queries), atol=1e-7)


def test_standardising_leaves_out_missing_values():
    rows = normal(300, 2) + 5
    rows[:160, 0] = np.nan
    model = ShardedKNNRegressor(metric="nan_euclidean").fit(cut(rows), np.arange(300))
    assert_allclose([model.mean_, model.scale_], [np.nanmean(rows, 0), np.nanstd(rows, 0)])


def test_any_model_predicts_lazily():
    frame = pd.DataFrame(normal(300, 2), columns=["a", "b"], index=np.arange(300) % 50)
    rows, labels = frame.to_numpy(), np.where(frame["a"] > 0, "high", "low")
    model = make_pipeline(StandardScaler(), nearkin.KNeighborsClassifier()).fit(frame, labels)
    parts = cut_frame(frame)
    predict(model, parts.map_partitions(refuse, meta=frame))
    assert_array_equal(parts.assign(y=predict(model, parts)).compute()["y"], model.predict(frame))
    shares = predict(model, parts, "predict_proba").compute()
    assert_array_equal(shares[["high", "low"]], model.predict_proba(frame))
    model = nearkin.KNeighborsRegressor().fit(rows, rows)
    lazy, expected = predict(model, cut(rows)), model.predict(rows)
    model.fit(rows, -rows)
    assert_array_equal(lazy.compute(), expected)
    model = nearkin.AutoKNNRegressor(3, learn_weights=False).fit(frame, normal(300))
    assert_array_equal(predict(model, parts).compute(), model.predict(frame))
    model = LinearRegression().fit(rows, rows)
    with pytest.raises(ValueError, match="as `like`"):
        predict(model, cut(rows)).compute()
    assert_allclose(predict(model, cut(rows), like=rows).compute(), rows)


ROWS = normal(300, 2)
HOLED = np.where(np.arange(600).reshape(300, 2) == 11, np.nan, ROWS)
FRAME = pd.DataFrame(ROWS, columns=["a", "b"])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ShardedIndex(ROWS), "must be a Dask array"),
        (lambda: ShardedIndex(cut(ROWS[:, 0])), "two-dimensional"),
        (lambda: ShardedIndex(cut(HOLED)), "partition 2 of the rows.*row 2, column 1 is NaN"),
        (lambda: ShardedIndex(cut(ROWS[:0], (0, 0))), "nothing to search"),
        (lambda: ShardedIndex(cut(ROWS), "precomputed"), "cannot be sharded"),
        (lambda: ShardedIndex(cut(ROWS), "cosin"), "Unknown metric"),
        (lambda: ShardedIndex(cut(ROWS), ids=range(9)), "300 rows, but ids has 9"),
        (lambda: ShardedIndex(cut_frame(FRAME), ids="c"), "no column 'c'"),
        (lambda: ShardedIndex(cut(ROWS)).search(HOLED), "queries: row 5, column 1 is NaN"),
        (lambda: ShardedIndex(cut(ROWS)).search(cut(ROWS[:, :1])), "has 1 columns"),
        (lambda: ShardedIndex(cut(ROWS)).search(cut(HOLED))[0].compute(), "2 of the queries"),
        (lambda: ShardedIndex(cut_frame(FRAME)).search(FRAME[["a"]]), "no column 'b'"),
        (lambda: ShardedKNNRegressor().fit(cut(ROWS), HOLED[:, 1]), "partition 2.* row 2 is nan"),
        (lambda: ShardedKNNRegressor().fit(cut_frame(FRAME), ROWS[:, 0]), "name of a column"),
        (lambda: ShardedKNNClassifier().fit(cut(ROWS), ROWS[:, 0]), "continuous"),
        (lambda: ShardedKNNClassifier(weights="near").fit(cut(ROWS), "y"), "not 'near'"),
        (lambda: ShardedKNNClassifier().predict(ROWS), "not fitted"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_local_shards_are_built_once(monkeypatch):
    def counted(*arguments):
        built.append(start(*arguments))

    built, start = [], Index._start
    monkeypatch.setattr(Index, "_start", counted)
    monkeypatch.setattr(Index, "__getstate__", refuse)
    index = ShardedIndex(cut(ROWS))
    index.search(ROWS)
    index.search(cut(ROWS))[0].compute()
    assert len(built) == np.count_nonzero(SIZES)


@pytest.fixture(scope="module")
def workers():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with (
        distributed.LocalCluster(2, scheduler_kwargs={"dashboard": False}, **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


def count_builds():
    def counted(*arguments):
        Index.builds += 1
        start(*arguments)

    if not hasattr(Index, "builds"):
        start, Index._start = Index._start, counted
    Index.builds = 0


def builds(client):
    return sorted(client.run(lambda: Index.builds).values())


def test_shards_are_spread_evenly_and_stay_put_even_beside_an_idle_worker(workers):
    workers.run(count_builds)
    rows, queries = normal(6000, 3), normal(3000, 3)
    index = ShardedIndex(cut(rows, (3000, 1000, 1000, 1000)), client=workers)
    assert builds(workers) == [1, 3]
    assert_array_equal(index.search(queries, 5), Index(rows).search(queries, 5))
    lazy = index.search(da.from_array(queries, (100, 3)), 5)
    assert_array_equal(dask.compute(*lazy, scheduler=workers), Index(rows).search(queries, 5))

    def slow(a, b):
        time.sleep(0.002)
        return abs(a - b).sum()

    lone = ShardedIndex(cut(rows[:1], (1,)), slow, client=workers)
    lone.search(da.from_array(queries[:1000], (50, 3)), 1)[1].compute(scheduler=workers)
    assert sum(builds(workers)) == 5
    assert not any(
        workers.run(lambda: "nearkin" in [t.name for t in threading.enumerate()]).values()
    )
    del index, lone
    gc.collect()
    deadline = time.monotonic() + 30
    while any(workers.has_what().values()):
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_a_model_reaches_each_worker_once(workers):
    workers.run(count_builds)
    rows = normal(6000, 3)
    model = nearkin.KNeighborsRegressor(50, n_jobs=2).fit(rows, rows[:, 0])
    lazy = predict(model, da.from_array(np.tile(rows, (9, 1)), (3000, 3)), client=workers)
    assert_array_equal(lazy.compute(scheduler=workers), np.tile(model.predict(rows), 9))
    assert builds(workers) in ([0, 1], [1, 1])
    assert not any(
        workers.run(lambda: "nearkin" in [t.name for t in threading.enumerate()]).values()
    )


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
def test_a_worker_is_killed_in_the_middle_of_a_search(workers, tmp_path):
    def distance(fuse, a, b):
        if a[0] == b[0] == rows[200, 0] and Path(fuse).exists():
            os.remove(fuse)
            os.kill(os.getpid(), signal.SIGKILL)
        return abs(a - b).sum()

    rows, fuse = normal(300, 2), tmp_path / "fuse"
    fuse.touch()
    index = ShardedIndex(cut(rows), partial(distance, str(fuse)), client=workers)
    before, expected = set(workers.nthreads()), all_distances(rows, rows[190:210], "manhattan")
    assert_exact(index.search(rows[190:210], 9), expected)
    assert before - set(workers.nthreads())
    assert_exact(index.search(rows[190:210], 9), expected)


def test_rounding_noise_is_not_standardised_into_a_column():
    rows = np.column_stack([np.arange(4.0), [0.3, 0.1 + 0.2] * 2])
    model = ShardedKNNRegressor(1).fit(da.from_array(rows, 2), np.arange(4.0))
    assert model.predict([[1, 0.3]]) == 1


def test_listed_ids_are_checked_together_and_arrow_queries_go_by_name():
    rows = dd.from_pandas(pd.DataFrame({"a": [0.0, 1, 2, 3], "b": 0.0}), 2)
    assert ShardedIndex(rows).search(pa.table({"b": [0.0], "a": [3.0]}), 1)[1] == 3
    rows = da.zeros((4, 2), chunks=2)
    with pytest.raises(TypeError, match="all integers, all strings"):
        ShardedIndex(rows, ids=[0, 1, "a", "b"])
    with pytest.raises(ValueError, match="same id"):
        ShardedIndex(rows, ids=[0, 1, 2, 0])


def test_recall_holds_over_shards_that_differ_in_size_and_in_their_rows():
    rows = embedded(22_500, 1)
    rows = rows[rows[:, 0].argsort()]
    parts = cut(rows, (11_000, 0, 500, 11_000))
    truth = neighbors.NearestNeighbors().fit(rows).kneighbors(QUERIES)[1]
    found = ShardedIndex(parts, recall=0.8).search(QUERIES, 5)[1]
    assert 0.79 <= share_found(found, truth) < 1
    model = ShardedKNNRegressor(standardise=False, recall=0.8).fit(parts, np.arange(len(rows)))
    assert_allclose(model.predict(QUERIES), found.mean(axis=1))
    with pytest.raises(ValueError, match=r"^recall must be above 0"):
        ShardedIndex(parts, recall=95)
