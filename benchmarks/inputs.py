"""The inputs of the search race. Each maker returns rows and queries of one distribution."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import real


def gaussian(random, count, columns):
    return random.standard_normal((count, columns), np.float32)


def uniform(random, count, columns):
    return random.random((count, columns))


def heavy_tails(random, count, columns):
    return random.standard_t(1.5, (count, columns)).astype(np.float32)


def far_clusters(random, count, columns):
    centres = 100 * gaussian(random, 50, columns)
    return centres[random.integers(50, size=count)] + gaussian(random, count, columns)


def dominant_column(random, count, columns):
    rows = gaussian(random, count, columns)
    rows[:, columns // 2] *= 1000
    return rows


def duplicates(random, count, columns):
    return gaussian(random, count // 200, columns)[random.integers(count // 200, size=count)]


def padded_plane(random, count, columns):
    return np.pad(gaussian(random, count, 2), ((0, 0), (0, columns - 2)))


def low_rank(random, count, columns):
    return gaussian(random, count, 6) @ gaussian(random, 6, columns)


def one_hot(random, count, columns):
    return np.eye(5, dtype=np.float32)[random.integers(5, size=(count, columns // 5))].reshape(
        count, -1
    )


@dataclass(frozen=True)
class Input:
    name: str
    make: Callable  # takes a seed
    ks: tuple = (10,)
    metric: str = "euclidean"
    singly: bool = False  # also race one query at a time, on a built index
    trees: bool = True  # false where a tree reads every row, and takes seconds even for a trial


def made(maker, count, columns, queries, *, ordered=False, **options):
    def make(seed):
        everything = maker(np.random.default_rng(seed), count + queries, columns)
        rows = everything[:count]
        return rows[np.argsort(rows[:, 0])] if ordered else rows, everything[count:]

    return Input(maker.__name__.replace("_", " ") + ", sorted" * ordered, make, **options)


def found(name, load, queries, *, scaled=False, **options):
    def make(seed):
        everything = load()
        is_query = np.random.default_rng(seed).permutation(len(everything)) < queries
        parts = everything[~is_query], everything[is_query]
        return real.standardise(*parts) if scaled else parts

    return Input(name + ", standardised" * scaled, make, **options)


def images(dtype):
    return lambda: real.fashion("train")[0].astype(dtype)


def fashion(scaled):
    def make(seed):
        parts = [real.fashion(part)[0].astype(np.float32) for part in ("train", "t10k")]
        return real.standardise(*parts) if scaled else parts

    return make


ALL_K = {"ks": (1, 10, 100)}
SEARCH = [
    made(uniform, 10_000, 2, 10_000, **ALL_K, singly=True),
    made(gaussian, 1_000_000, 3, 100_000, **ALL_K, singly=True),
    made(uniform, 100_000, 5, 50_000),
    made(gaussian, 10_000, 8, 10_000, **ALL_K),
    made(gaussian, 100_000, 8, 10_000, **ALL_K, singly=True),
    made(uniform, 1_000_000, 8, 20_000),
    made(gaussian, 100_000, 12, 10_000, **ALL_K),
    made(uniform, 1_000_000, 12, 3_000),
    made(gaussian, 10_000, 16, 10_000, **ALL_K, singly=True),
    made(gaussian, 100_000, 20, 5_000, **ALL_K),
    made(gaussian, 100_000, 32, 5_000, trees=False),
    made(gaussian, 10_000, 128, 5_000, trees=False, **ALL_K, singly=True),
    made(gaussian, 1_000_000, 128, 1_000, trees=False, singly=True),
    made(gaussian, 50_000, 1_000, 2_000, trees=False, **ALL_K),
    made(heavy_tails, 200_000, 4, 50_000),
    made(heavy_tails, 100_000, 64, 3_000, **ALL_K),
    made(far_clusters, 200_000, 3, 50_000),
    made(far_clusters, 100_000, 64, 3_000, **ALL_K, singly=True),
    made(dominant_column, 100_000, 32, 5_000, **ALL_K, singly=True),
    made(gaussian, 200_000, 2, 50_000, ordered=True),
    made(gaussian, 100_000, 48, 3_000, trees=False, ordered=True),
    made(duplicates, 200_000, 3, 50_000, **ALL_K),
    made(duplicates, 100_000, 64, 3_000),
    made(padded_plane, 50_000, 16, 20_000),
    made(low_rank, 100_000, 100, 3_000),
    made(one_hot, 50_000, 60, 3_000),
    found("Fashion-MNIST", images(np.uint8), 2_000, trees=False),
    found(
        "Fashion-MNIST", images(np.float32), 2_000, trees=False, scaled=True, **ALL_K, singly=True
    ),
    found("MiniLM embeddings", real.embeddings, 3_000, trees=False, **ALL_K, singly=True),
    found("MiniLM embeddings", real.embeddings, 3_000, trees=False, metric="cosine", singly=True),
    # With so many queries, the search repays a rotation to principal axes.
    Input("Fashion-MNIST, test images", fashion(scaled=False), (10, 100), trees=False),
    Input("Fashion-MNIST, test images, standardised", fashion(scaled=True), (10, 100), trees=False),
    found("SIFT", real.sift, 10_000, trees=False, ks=(10, 100), singly=True),
    found("MiniLM, all definitions", real.sentences, 10_000, trees=False, ks=(10, 100)),
    found("SVD of TF-IDF", real.topics, 10_000, trees=False, ks=(10, 100)),
    found("letters", real.letters, 4_000, **ALL_K),
    found("diamonds", lambda: real.table("ggplot2", "diamonds"), 10_000, scaled=True, **ALL_K),
    found("flights", lambda: real.table("nycflights13", "flights"), 10_000, scaled=True),
    found("flights", lambda: real.table("nycflights13", "flights"), 10_000),
    found("places", real.places, 50_000, **ALL_K, singly=True),
]
