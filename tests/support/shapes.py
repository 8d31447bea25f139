"""Kinds of data that break searches. Each maker takes a generator and a shape."""

import numpy as np


def _outliers(random, shape):
    return random.normal(size=shape) * np.where(random.random((shape[0], 1)) < 0.05, 1e30, 1)


def _clusters(random, shape):
    centres = 1e6 * random.normal(size=(5, shape[1]))
    return centres[random.integers(5, size=shape[0])] + random.normal(size=shape)


def _near_copies(random, shape):
    base = random.normal(size=(4, shape[1]))[random.integers(4, size=shape[0])]
    return base * (1 + 2.0**-52 * random.integers(-2, 3, size=shape))


def _constant_columns(random, shape):
    """Constant, but for one late row, which may be a query."""
    values = np.where(random.random(shape[1]) < 0.6, 0.3, random.normal(size=shape))
    values[-random.integers(1, min(30, shape[0]))] += 0.1
    return values


SHAPES = {
    "constant columns": _constant_columns,
    "gaussian": lambda random, shape: random.normal(size=shape),
    "float32": lambda random, shape: random.normal(size=shape).astype(np.float32),
    "bytes": lambda random, shape: random.integers(256, size=shape).astype(np.uint8),
    "ties": lambda random, shape: random.integers(-1, 2, size=shape).astype(np.int16),
    "signs": lambda random, shape: random.choice([-1.0, 1.0], shape[0])[:, None] * np.ones(shape),
    "decimals": lambda random, shape: random.integers(4, size=shape) / 10,
    "mostly zero": lambda random, shape: random.normal(size=shape) * (random.random(shape) < 0.1),
    "offset": lambda random, shape: 1.7e9 + random.integers(9, size=shape),
    "heavy tails": lambda random, shape: random.standard_cauchy(size=shape) ** 3,
    "mixed units": lambda random, shape: random.normal(size=shape) * np.logspace(-9, 9, shape[1]),
    "huge": lambda random, shape: random.uniform(-1e150, 1e150, shape),
    "tiny": lambda random, shape: random.normal(size=shape) * 1e-160,
    "any size": lambda random, shape: (
        random.normal(size=shape) * 10.0 ** random.integers(-170, 140, (shape[0], 1))
    ),
    "outliers": _outliers,
    "clusters": _clusters,
    "near copies": _near_copies,
}


def sample(name, seed, count, columns, queries=20):
    """Rows, and queries of which the first two are rows too."""
    both = SHAPES[name](np.random.default_rng(seed), (count + queries, columns))
    both[count : count + 2] = both[0], both[count - 1]
    return both[:count], both[count:]
