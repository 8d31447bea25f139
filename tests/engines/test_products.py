"""The recommender's kernels, against dense algebra."""

import numpy as np
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

from nearkin.engines.sparse import products, ridge
from nearkin.engines.sparse.csr import CsrMatrix
from nearkin.engines.sparse.products import Product

seeds = st.integers(0, 2**32)


@given(seeds, st.sampled_from([1, 3, 40, 300, 999]), st.booleans(), st.sampled_from([0.02, 0.6]))
def test_largest_matches_a_dense_product_with_ties(either_way, seed, k, is_binary, density):
    rng = np.random.default_rng(seed)
    left, right, excluded = (
        rng.integers(-1, 3, shape) * (rng.random(shape) < share)
        for shape, share in (((6, 9), 0.4), ((9, 700), density), ((6, 700), 0.1))
    )
    left, right = (left > 0, right > 0) if is_binary else (left, right)
    weights, factors = rng.integers(1, 3, 9) / 1, 2.0 ** rng.integers(0, 2, 700)
    a, b, c = (CsrMatrix.from_scipy(scipy.sparse.csr_array(m)) for m in (left, right, excluded))
    rows = rng.integers(0, 6, 5)
    ks = rng.integers(1, k + 1, 5) if seed % 2 else np.full(5, k)
    found = products.largest(Product(a, b, weights), rows, ks, c, None, factors)
    for at, scores in enumerate(((left * weights) @ right * factors * (excluded == 0))[rows]):
        best = np.argsort(-scores, kind="stable")[: min(ks[at], (scores > 0).sum())]
        assert found[at].tolist() == best.tolist()
        assert found.values[found.entry_rows() == at].tolist() == scores[best].tolist()


@given(seeds)
def test_inverse_columns_match_dense_inverses(either_way, seed):
    rng = np.random.default_rng(seed)
    width = rng.integers(1, 20)
    ones, chosen = rng.random((12, width)) < 0.3, rng.random((width, width)) < rng.random()
    chosen |= np.eye(width, dtype=bool)
    weights, penalties = rng.random(12), rng.random(width) + 0.01
    right, subsets = (CsrMatrix.from_scipy(scipy.sparse.csr_array(each)) for each in (ones, chosen))
    gram = Product(right.transposed(), right, weights)
    found = subsets.with_values(ridge.inverse_columns(gram, subsets, penalties, None))
    dense = (ones.T * weights) @ ones + np.diag(penalties)
    for column, subset in enumerate(chosen):
        expected = np.linalg.solve(dense[subset][:, subset], np.eye(width)[column, subset])
        np.testing.assert_allclose(found.row_values(column), expected, atol=1e-9)
