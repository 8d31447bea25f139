"""Distances that have no kernel. Each takes queries and rows last, and returns all their pairs."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from nearkin.base.arrays import Array, Matrix
from nearkin.base.checks import is_sparse

BOOLEAN = ("dice", "rogerstanimoto", "russellrao", "sokalsneath", "yule")
# Between two rows of zeros these are 0 / 0, which SciPy leaves as NaN.
FOR_ZERO_ROWS = {"dice": 0.0, "sokalsneath": 0.0, "cosine": 1.0, "correlation": 1.0}


def from_scipy(name: str, parameters: dict[str, Any], queries: Array, rows: Array) -> Array:
    from scipy.spatial.distance import cdist

    if name == "braycurtis":
        return _bray_curtis(parameters.get("w"), queries, rows)
    if name in (*BOOLEAN, "jaccard"):
        queries, rows = queries != 0, rows != 0
    with np.errstate(invalid="ignore", divide="ignore"):
        distances: Array = cdist(queries, rows, name, **parameters)
    return np.nan_to_num(distances, nan=FOR_ZERO_ROWS[name]) if name in FOR_ZERO_ROWS else distances


def _bray_curtis(weights: Array | None, queries: Array, rows: Array) -> Array:
    """Σ|x − q| / Σ(|x| + |q|), as in scikit-learn. SciPy's differs for negative values."""
    gaps = from_scipy("cityblock", {"w": weights}, queries, rows)
    origin = np.zeros((1, rows.shape[1]))
    own, others = (
        from_scipy("cityblock", {"w": weights}, origin, part) for part in (queries, rows)
    )
    sizes = own.T + others
    gaps /= np.where(sizes > 0, sizes, 1)
    return gaps


def scaled_norms(p: float, weights: Array | None, queries: Array, rows: Array) -> Array:
    """Minkowski distance for a large p: each gap is divided by the widest before it is raised."""
    norms = np.empty((len(queries), len(rows)))
    for query, out in zip(queries, norms, strict=True):
        gaps = abs(rows - query) * (1 if weights is None else weights ** (1 / p))
        widest = np.maximum(gaps.max(axis=1), sys.float_info.min)
        out[:] = widest * ((gaps / widest[:, None]) ** p).sum(axis=1) ** (1 / p)
    return norms


def each_pair(
    function: Callable[..., float], parameters: dict[str, Any], queries: Matrix, rows: Matrix
) -> Array:
    """The user's function of two rows."""
    if is_sparse(rows):  # as matrices of one row, which is what scikit-learn passes
        queries, rows = ([part[[at]] for at in range(part.shape[0])] for part in (queries, rows))
    found = [[function(query, row, **parameters) for row in rows] for query in queries]
    return np.array(found, np.float64).reshape(len(queries), len(rows))
