"""Tables and checks for the recommender's tests."""

from pathlib import Path

import numpy as np
import pandas as pd
from pytest import approx  # noqa: PT013

EXAMPLES = Path(__file__).parents[2] / "examples"
BOOKS, RATINGS = (pd.read_csv(EXAMPLES / f"{name}.csv") for name in ("books", "book_ratings"))
BASKETS = {"user": ["u1", "u1", "u2", "u2", "u3", "u3"], "item": list("ABABAC")}


def random_ratings(seed):
    """A dense matrix with 0 for no rating, and the same as a table. No row or column is empty."""
    rng = np.random.default_rng(seed)
    shape = rng.integers(4, 25, 2)
    stars = rng.integers(1, 6, shape) * (rng.random(shape) < rng.uniform(0.1, 0.7))
    stars[0, 0] = 5
    stars = stars[stars.any(axis=1)][:, stars.any(axis=0)]
    users, items = rng.permutation(np.argwhere(stars)).T
    return stars, {"user": users, "item": items, "rating": stars[users, items]}


def ids(pairs):
    return [item for item, _ in pairs]


def assert_best(pairs, scores, n):
    """`pairs` are the n largest positive scores. Rounding may settle a tie either way."""
    expected = np.sort(scores[scores > 0])[::-1][:n]
    assert [score for _, score in pairs] == approx(expected.tolist())
    assert scores[ids(pairs)] == approx(expected)
    assert len(set(ids(pairs))) == len(pairs)
