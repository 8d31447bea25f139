"""Rows that are just many enough for approximate search."""

import numpy as np


def embedded(count, seed):
    """Points of a 12-dimensional cloud among 40 columns, with a little noise."""
    random, axes = np.random.default_rng(seed), np.random.default_rng(0).normal(size=(12, 40))
    rows = random.normal(size=(count, 12)) @ axes + 0.2 * random.normal(size=(count, 40))
    return rows.astype(np.float32)


ROWS, QUERIES = embedded(11_000, 1), embedded(400, 2)


def share_found(found, truth):
    return (found[:, :, None] == truth[:, None, :]).any(axis=1).mean()
