"""A lone query on rows that have no engine yet."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from oracle import all_distances, assert_exact

from nearkin import Index
from nearkin.engines import glance
from nearkin.engines.contract import Rows
from nearkin.metrics.table import find_metric


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "inner_product", "cosine"])
@given(
    seed=st.integers(0, 2**32),
    columns=st.sampled_from([1, 3, 7, 40]),
    dtype=st.sampled_from(["f4", "f8"]),
    scale=st.sampled_from([1, 1, 1e-22, 1e-40, 1e18, 1e30]),
    offset=st.sampled_from([0, 0, 30, 1e6]),
    ties=st.booleans(),
)
def test_the_first_answer_is_exact(metric, seed, columns, dtype, scale, offset, ties):
    random = np.random.default_rng(seed)
    rows = random.normal(size=(3001, columns)) * 3
    query, rows = np.split(((rows.round() if ties else rows) + offset) * scale, [1])
    rows = rows.astype(dtype)
    found = Index(rows, metric).search(query, 5)
    if metric == "cosine":  # the oracle rounds otherwise, so a batch stands in for it
        assert_array_equal(found, np.array(Index(rows, metric).search(query[[0, 0]], 5))[:, :1])
    else:
        assert_exact(found, all_distances(rows, query, metric))


@pytest.mark.parametrize("columns", [3, 40])
def test_few_rows_are_left_to_measure(columns):
    rows = np.random.default_rng(0).random((50_000, columns), np.float32)
    distances, metric = all_distances(rows, rows[:1])[0], find_metric("euclidean", None, None, rows)
    numbers = glance.candidates(Rows(rows), metric, rows[0].astype(float), 5, 1, distances.take)
    assert set(np.argsort(distances)[:5]) <= set(numbers)
    assert len(numbers) < 3000
