"""The contestants of approximate search.

Each takes float32 rows, builds an index, and returns its settings from the quickest on, with a
function `search(queries, setting, threads) -> ids`. Distances are Euclidean, and k is 10.
"""

import math

import numpy as np

K = 10


def ladder(first, last):
    return sorted({round(first * 1.3**step) for step in range(60) if first * 1.3**step <= last})


def nearkin(rows, threads):
    import nearkin

    index = nearkin.Index(rows, recall=0.95)
    return (
        [0.8, 0.9, 0.95, 0.97, 0.99, 0.997],
        lambda queries, recall, _: index.search(queries, K, recall=recall)[1],
    )


def symphonyqg(rows, threads):
    from rabitqlib import SymqgIndex

    index = SymqgIndex(rows.shape[1], seed=0)
    index.add(rows, num_threads=threads)
    return ladder(K, 800), lambda queries, ef, n: index.search(queries, K, ef, num_threads=n)[0]


def hnswlib(rows, threads):
    import hnswlib

    index = hnswlib.Index("l2", rows.shape[1])
    index.init_index(len(rows), M=16, ef_construction=100)
    index.add_items(rows, num_threads=threads)

    def search(queries, ef, n):
        index.set_ef(ef)
        return index.knn_query(queries, K, num_threads=n)[0]

    return ladder(K, 800), search


def faiss(rows, threads):
    """Inverted lists with the 4-bit fast scan, refined on the rows."""
    import faiss

    lists = round(2 * math.sqrt(len(rows)))
    index = faiss.index_factory(rows.shape[1], f"IVF{lists},PQ{rows.shape[1] // 2}x4fs,RFlat")
    inverted = faiss.downcast_index(index.base_index)
    inverted.cp.max_points_per_centroid, inverted.pq.cp.max_points_per_centroid = 40, 256
    index.train(rows)
    index.add(rows)

    def search(queries, setting, n):
        faiss.omp_set_num_threads(n)
        inverted.nprobe, index.k_factor = setting
        return index.search(queries, K)[1]

    return [(probes, factor) for probes in ladder(3, 400) for factor in (2, 5)], search


def scann(rows, threads):
    import scann

    leaves = round(2 * math.sqrt(len(rows)))
    builder = scann.scann_ops_pybind.builder(rows, K, "squared_l2").set_n_training_threads(threads)
    builder = builder.tree(leaves, 10, training_sample_size=40 * leaves)
    index = builder.score_ah(2, training_sample_size=20_000).reorder(50).build()
    index.set_num_threads(threads)

    def search(queries, setting, n):
        options = {"leaves_to_search": setting[0], "pre_reorder_num_neighbors": setting[1]}
        if n == 1:
            return index.search(queries[0], **options)[0]
        return index.search_batched_parallel(queries, **options)[0]

    return [(probes, listed) for probes in ladder(3, 400) for listed in (25, 60)], search


def lorann(rows, threads):
    import lorann

    width = 128 if rows.shape[1] > 256 else None
    cells = round(2 * math.sqrt(len(rows)))
    index = lorann.LorannIndex(rows, cells, width, distance=lorann.L2)
    index.build(n_threads=threads)

    def search(queries, setting, n):
        return index.search(queries if n > 1 else queries[0], K, *setting, n_threads=n)

    return [(probes, listed) for probes in ladder(3, 300) for listed in (30, 100, 300)], search


def pynndescent_graph(rows, threads, neighbours):
    import pynndescent

    index = pynndescent.NNDescent(rows, n_neighbors=neighbours + 1, n_jobs=threads, random_state=0)
    found = index.neighbor_graph[0]
    is_own = found == np.arange(len(rows))[:, None]
    return np.take_along_axis(found, np.argsort(is_own, axis=1, kind="stable"), 1)[:, :K]


CONTESTANTS = {
    "nearkin": nearkin,
    "SymphonyQG": symphonyqg,
    "FAISS": faiss,
    "ScaNN": scann,
    "LoRANN": lorann,
    "hnswlib": hnswlib,
}
