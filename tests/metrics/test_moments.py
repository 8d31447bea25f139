"""Moments, against exact fractions and across partitions."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from nearkin.metrics.moments import Extent, Moments


def awkward_rows(random, count):
    rows = random.normal(size=(count, 6)) * (1, 1e-3, 1e140, 1e-140, 0, 1) + (0, 1e9, 0, 0, 0.1, 0)
    rows[0, -1] = 1e12
    return rows


@given(st.integers(0, 2**32), st.integers(2, 40))
def test_the_covariance_equals_that_of_exact_fractions(seed, count):
    rows = awkward_rows(np.random.default_rng(seed), count)
    exact = np.vectorize(Fraction)(rows)
    means = exact.sum(axis=0) / count
    wanted = ((exact - means).T @ (exact - means) / (count - 1)).astype(float)
    moments, sizes = Moments.of(rows, has_products=True), np.sqrt(wanted.diagonal())
    assert (abs(moments.spread(1) - wanted) <= 1e-14 * sizes * sizes[:, None]).all()
    assert (abs(moments.means() - means.astype(float)) <= 1e-15 * abs(rows).max(axis=0)).all()
    assert_array_equal(Moments.of(rows).spread(1), moments.spread(1).diagonal())


@pytest.mark.parametrize("has_products", [False, True])
def test_any_order_and_partition_gives_the_same_bits(has_products):
    random = np.random.default_rng(0)
    rows = awkward_rows(random, 9000)
    parts = np.split(random.permutation(rows), [1, 77, 5000])
    extent = sum(map(Extent.of, parts[1:]), Extent.of(parts[0]))
    first, *rest = (Moments.of(part, extent, has_products=has_products) for part in parts)
    whole, joined = Moments.of(rows, has_products=has_products), sum(rest, first)
    assert_array_equal(joined.spread(1), whole.spread(1))
    assert_array_equal(joined.means(), whole.means())


def test_missing_values_are_left_out():
    moments = Moments.of(np.array([[1, np.nan, np.nan], [2, 5, np.nan], [6, 7, np.nan]]))
    assert_allclose([moments.means(), moments.spread(0)], [[3, 6, 0], [14 / 3, 1, 0]])
