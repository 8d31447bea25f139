"""Small inputs, and one example of each metric."""

import numpy as np


def column(*values):
    return np.array(values)[:, None]


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape)


COVARIANCE = np.cov(normal(30, 12).T)
METRICS = [
    *(
        (name, {})
        for name in ("euclidean", "sqeuclidean", "manhattan", "chebyshev", "inner_product")
    ),
    *((name, {}) for name in ("cosine", "correlation", "canberra", "braycurtis", "nan_euclidean")),
    *((name, {}) for name in ("hamming", "jaccard", "dice", "yule", "haversine")),
    *(("minkowski", {"p": p}) for p in (0.5, 1.5, 3, 50)),
    *(("minkowski", {"p": p, "w": np.arange(12.0)}) for p in (1, 2, 3, np.inf)),
    *((name, {"w": np.arange(12.0)}) for name in ("cosine", "correlation", "sqeuclidean")),
    ("hamming", {"w": np.arange(12.0)}),
    ("seuclidean", {"V": np.arange(1.0, 13)}),
    ("mahalanobis", {"VI": np.linalg.inv(COVARIANCE)}),
]
