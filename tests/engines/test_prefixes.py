"""The sparse kernel for short rows of equal size, against brute force."""

import numpy as np
import pytest
import scipy.sparse
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

import nearkin
from nearkin.engines.sparse import prefixes


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@settings(max_examples=40, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(st.integers(0, 9999), st.sampled_from([5, 70, 900]), st.sampled_from([1, 3, 20]))
def test_nearest_and_within_equal_brute_force(compiled, metric, seed, columns, k):
    random, searches = np.random.default_rng(seed), []
    shares = np.minimum(1, 3 / np.arange(1, columns + 1))
    rows = (random.random((300, columns)) < shares) * random.choice([1, 2, -1.5], (300, columns))
    rows[200:] = rows[:100] * (random.random((100, columns)) < 0.9)  # copies, and near ones
    rows[:, 0] += ~rows.any(axis=1)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    queries = np.vstack([rows[:20], rows[20:40] * 3, random.permuted(rows[40:60], axis=1)])
    queries[:10, -1] += 0.3
    truth = cdist(queries, rows, metric)
    with pytest.MonkeyPatch.context() as patch:
        kernel = prefixes.search
        patch.setattr(prefixes, "search", lambda *given: searches.append(kernel(*given)))
        index = nearkin.Index(scipy.sparse.csr_array(rows), metric)
        distances, ids = index.search(scipy.sparse.csr_array(queries), k)
        counts = index.within_flat(scipy.sparse.csr_array(queries), 0.4321)[0]
    assert searches
    np.testing.assert_allclose(distances, np.sort(truth)[:, :k], atol=1e-12)
    np.testing.assert_allclose(distances, np.take_along_axis(truth, ids, 1), atol=1e-12)
    assert (np.diff(ids)[np.diff(distances) == 0] > 0).all()
    assert (counts == (truth <= 0.4321).sum(axis=1)).all()
