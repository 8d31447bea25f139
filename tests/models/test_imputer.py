import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import sklearn.impute
from hypothesis import given
from hypothesis import strategies as st
from oracle import all_distances
from sklearn.utils.estimator_checks import parametrize_with_checks

import nearkin
from nearkin import KNNImputer
from nearkin.models.estimators import imputer, patterns


def with_gaps(random, shape, share):
    X = random.normal(size=shape)
    X[random.random(shape) < share] = np.nan
    return X


def by_brute_force(rows, queries, k):
    distances, filled = all_distances(rows, queries, "nan_euclidean"), queries.copy()
    for row, column in np.argwhere(np.isnan(queries)):
        donors = np.flatnonzero(~np.isnan(rows[:, column] + distances[row]))
        nearest = donors[np.argsort(distances[row, donors], kind="stable")[:k]]
        filled[row, column] = np.nanmean(rows[nearest if len(donors) else slice(None), column])
    return filled


@parametrize_with_checks([KNNImputer()])
def test_scikit_learn_checks_of_the_imputer(estimator, check):
    check(estimator)


@pytest.mark.parametrize("weights", ["uniform", "distance", lambda d: 1 / (1 + d)])
@given(seed=st.integers(0, 10**6), k=st.integers(1, 8), marker=st.sampled_from([np.nan, -1.0]))
def test_fills_equal_scikit_learns(weights, seed, k, marker):
    random = np.random.default_rng(seed)
    rows = with_gaps(random, (120, 7), [0, 0.05, 0.2, 0.5, 0.8, 0.95, 1])
    queries = with_gaps(random, (30, 7), [0, 0.3, 0.3, 0.3, 0.3, 0.3, 0.3])
    rows, queries = np.nan_to_num(rows, nan=marker), np.nan_to_num(queries, nan=marker)
    options = {"n_neighbors": k, "weights": weights, "missing_values": marker}
    options |= {"add_indicator": seed % 2 == 0, "keep_empty_features": seed % 3 == 0}
    ours, theirs = KNNImputer(**options).fit(rows), sklearn.impute.KNNImputer(**options).fit(rows)
    np.testing.assert_allclose(ours.transform(queries), theirs.transform(queries), atol=1e-8)
    assert list(ours.get_feature_names_out()) == list(theirs.get_feature_names_out())


@given(seed=st.integers(0, 10**6), k=st.integers(1, 6), share=st.floats(0.05, 0.7))
def test_ties_go_by_row_order_and_strangers_get_the_mean(seed, k, share, monkeypatch):
    monkeypatch.setattr(imputer, "BATCH_CELLS", 300)
    rows = np.round(with_gaps(np.random.default_rng(seed), (60, 4), share))
    found = KNNImputer(n_neighbors=k).fit_transform(rows)
    np.testing.assert_allclose(found, by_brute_force(rows, rows, k), atol=1e-12)


@given(
    seed=st.integers(0, 10**6),
    k=st.integers(1, 9),
    step=st.sampled_from([1e-9, 0.1, 0.7, 1, 5]),
    columns=st.sampled_from([2, 4, 10]),
    dtype=st.sampled_from([np.float32, np.float64]),
)
def test_a_search_by_patterns_gives_the_same_bits(seed, k, step, columns, dtype, monkeypatch):
    limits = {"LEAST_PAIRS": 0, "COMMON_ROWS": 10, "COMMON_QUERIES": 5, "BATCH_CELLS": 400}
    for name, value in limits.items():
        monkeypatch.setattr(patterns, name, value)
    rows = with_gaps(np.random.default_rng(seed), (300, columns), 0.7 / columns)
    rows = (np.round(rows / step) * step).astype(dtype)
    index = nearkin.Index(rows, "nan_euclidean")
    asked, lists = zip(*patterns.PatternSearch(index).batches(rows, np.arange(300), k), strict=True)
    assert len(asked) > 2
    order = np.argsort(np.concatenate(asked))
    for found, expected in zip(zip(*lists, strict=True), index.search(rows, k), strict=True):
        np.testing.assert_array_equal(np.concatenate(found)[order], expected)


def test_gaps_that_come_in_clusters_are_filled_from_outside_them():
    rows = np.column_stack([np.arange(200.0), np.arange(200.0) * 2])
    rows[:100, 1] = np.nan
    assert (KNNImputer(n_neighbors=3).fit_transform(rows)[:100, 1] == 202).all()


@pytest.mark.parametrize("scale", [1e-30, 1, 1e20])
@pytest.mark.parametrize("offset", [0, 1e7])
def test_large_jobs_are_exact_at_any_scale(scale, offset):
    random = np.random.default_rng(1)
    rows = with_gaps(random, (3000, 9), 0.2)
    rows[::2] += offset  # two clusters, which float32 cannot centre at once
    rows *= scale
    queries = np.vstack([rows[:150], [[scale] + [np.nan] * 8]])
    found = KNNImputer().fit(rows).transform(queries)
    np.testing.assert_allclose(found, by_brute_force(rows, queries, 5), rtol=1e-12)


def test_memory_is_far_below_a_matrix_of_distances():
    rows = with_gaps(np.random.default_rng(0), (12_000, 4), 0.1)
    tracemalloc.start()
    KNNImputer().fit_transform(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < np.isnan(rows).any(axis=1).sum() * len(rows) * 8 / 10


def test_filling_in_place_does_not_feed_on_its_own_fills():
    rows = with_gaps(np.random.default_rng(0), (80, 4), 0.3)
    expected = by_brute_force(rows, rows, 5)
    assert KNNImputer(copy=False).fit_transform(rows) is rows
    np.testing.assert_allclose(rows, expected)


@pytest.mark.parametrize("marker", [np.nan, -1])
def test_a_saved_or_pickled_imputer_fills_the_same(marker, tmp_path):
    rows = np.nan_to_num(with_gaps(np.random.default_rng(0), (50, 3), 0.2), nan=marker)
    frame = pd.DataFrame(rows.astype(np.float32), columns=list("abc"), index=range(50, 100))
    model = KNNImputer(missing_values=marker, add_indicator=True).set_output(transform="pandas")
    expected = model.fit_transform(frame)
    model.save(tmp_path / "imputer")
    for twin in (nearkin.load(tmp_path / "imputer"), pickle.loads(pickle.dumps(model))):
        pd.testing.assert_frame_equal(twin.transform(frame), expected)
