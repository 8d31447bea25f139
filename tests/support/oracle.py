"""Brute-force answers that share no code with the library."""

import numpy as np
import scipy.sparse
from scipy.spatial.distance import cdist
from sklearn.metrics import DistanceMetric
from sklearn.metrics.pairwise import haversine_distances

# These match to the last bit, ties included. Others are checked to a tolerance.
EXACT = {
    "euclidean": lambda x, q: np.sqrt(((x - q) ** 2).sum(axis=1)),
    "sqeuclidean": lambda x, q: ((x - q) ** 2).sum(axis=1),
    "manhattan": lambda x, q: abs(x - q).sum(axis=1),
    "chebyshev": lambda x, q: abs(x - q).max(axis=1),
    "inner_product": lambda x, q: -(x * q).sum(axis=1),
    "hamming": lambda x, q: (x != q).sum(axis=1) / len(q),
    "jaccard": lambda x, q: (
        ((x != 0) ^ (q != 0)).sum(axis=1) / np.maximum(((x != 0) | (q != 0)).sum(axis=1), 1)
    ),
}


def wide(values):
    values = values.toarray() if scipy.sparse.issparse(values) else values
    return np.array(values, np.float64, order="C")


def all_distances(rows, queries, metric="euclidean", **parameters):
    rows, queries = wide(rows), wide(queries)
    if metric in EXACT and not parameters:
        return np.array([EXACT[metric](rows, query) for query in queries]).reshape(-1, len(rows))
    if metric == "braycurtis":
        return DistanceMetric.get_metric(metric).pairwise(queries, rows)
    if metric == "haversine":
        return haversine_distances(queries, rows)
    if metric == "nan_euclidean":
        squares = (rows - queries[:, None]) ** 2
        with np.errstate(invalid="ignore"):
            means = np.nansum(squares, axis=2) / (~np.isnan(squares)).sum(axis=2)
        return np.sqrt(means * rows.shape[1])
    distances = cdist(queries, rows, metric, **parameters)
    return np.nan_to_num(distances, nan=1.0) if metric in ("cosine", "correlation") else distances


def assert_exact(found, expected):
    """`found` lists are the start of the stable order of each row of `expected`."""
    distances, ids = found
    best = np.argsort(expected, axis=1, kind="stable")[:, : ids.shape[1]]
    np.testing.assert_array_equal(ids, best)
    np.testing.assert_array_equal(distances, np.take_along_axis(expected, best, 1))


def assert_close(found, expected, atol=1e-12):
    """The same, where the oracle rounds differently: near ties may go either way."""
    distances, ids = found
    for reference in (np.sort(expected)[:, : ids.shape[1]], np.take_along_axis(expected, ids, 1)):
        np.testing.assert_allclose(distances, reference, rtol=1e-10, atol=atol)
    for own_distances, own_ids in zip(distances, ids, strict=True):
        assert len(set(own_ids)) == len(own_ids)
        np.testing.assert_array_equal(np.lexsort((own_ids, own_distances)), np.arange(len(own_ids)))
