"""Races for the other metrics, for radius search and for neighbour graphs."""

from functools import partial

import faiss
import inputs
import napf
import numpy as np
import real
import scipy.spatial
import sklearn.neighbors
import sparse_dot_topn
from peers import THREADS, faiss_search, peers
from race import Result, best_time, timed
from scipy.spatial.distance import cdist
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import pairwise_distances

import nearkin

CHECKED = 4  # queries compared with a brute force


def against(label, rows, queries, k, ours, rivals, engine=""):
    """`ours` and each of `rivals` build and search. Only the quickest rival is timed again."""
    ours()
    trials = {name: timed(job) for name, job in rivals.items()}
    name = min(trials, key=trials.get)
    theirs = min(trials[name], best_time(rivals[name])) if trials[name] < 2 else trials[name]
    return Result(label, rows.shape, queries, k, engine, best_time(ours), name, theirs)


def nearest(label, rows, queries, rivals, oracle, k=10, **options):
    index = nearkin.Index(rows, **options)
    expected = np.sort(oracle(queries[:CHECKED], rows))[:, :k]
    np.testing.assert_allclose(
        index.search(queries, k)[0][:CHECKED], expected, rtol=1e-9, atol=1e-12
    )
    ours = lambda: nearkin.Index(rows, **options).search(queries, k)  # noqa: E731
    return against(label, rows, queries.shape[0], k, ours, rivals, index.engine)


def scikit(rows, queries, k=10, **options):
    model = sklearn.neighbors.NearestNeighbors(n_neighbors=k, n_jobs=THREADS, **options)
    return lambda: model.fit(rows).kneighbors(queries)


def minkowski(seed):
    kinds = {1: faiss.METRIC_L1, np.inf: faiss.METRIC_Linf}
    names = {1: "Manhattan", np.inf: "Chebyshev"}
    for case, powers in (
        (inputs.made(inputs.gaussian, 100_000, 3, 5_000), (1, np.inf, 3)),
        (inputs.made(inputs.gaussian, 50_000, 16, 2_000), (1, np.inf)),
        (inputs.made(inputs.gaussian, 20_000, 32, 400), (1.5, 3)),
        (inputs.made(inputs.gaussian, 50_000, 128, 500), (1, np.inf)),
        (inputs.made(inputs.heavy_tails, 50_000, 64, 500), (1, np.inf)),
        (inputs.found("Fashion-MNIST", inputs.images(np.float32), 500, scaled=True), (1,)),
        (inputs.found("MiniLM embeddings", real.embeddings, 200), (1, np.inf)),
    ):
        rows, queries = case.make(seed)
        for p in powers:

            def flat(columns, p=p):
                index = faiss.IndexFlat(columns, kinds.get(p, faiss.METRIC_Lp))
                index.metric_arg = 0 if p in kinds else p
                return index

            rivals = {"FAISS": lambda f=flat, r=rows, q=queries: faiss_search(f, r)(q, 10)}
            if rows.shape[1] < 8:
                tree = partial(scipy.spatial.cKDTree, rows, balanced_tree=False)
                rivals = {
                    "SciPy": lambda t=tree, q=queries, p=p: t().query(q, 10, p=p, workers=THREADS)
                }
            elif p not in kinds:
                rivals["scikit-learn"] = scikit(rows, queries, p=p, algorithm="brute")
            label, oracle = (
                f"{case.name}, {names.get(p, f'p={p}')}",
                partial(cdist, metric="minkowski", p=p),
            )
            yield nearest(label, rows, queries, rivals, oracle, metric="minkowski", p=p)


def products(seed):
    rows, queries = inputs.found("", real.embeddings, 2_000).make(seed)
    rivals = {"FAISS": lambda: faiss_search(faiss.IndexFlatIP, rows)(queries, 10)}
    oracle = lambda a, b: -a.astype(float) @ b.T.astype(float)  # noqa: E731
    yield nearest(
        "MiniLM embeddings, inner product", rows, queries, rivals, oracle, metric="inner_product"
    )


def gaps(seed):
    random = np.random.default_rng(seed)
    both = np.where(random.random((21_000, 30)) < 0.1, np.nan, random.normal(size=(21_000, 30)))
    rows, queries, metric = both[1000:], both[:1000], {"metric": "nan_euclidean"}
    rivals, oracle = (
        {"scikit-learn": scikit(rows, queries, **metric)},
        partial(pairwise_distances, **metric),
    )
    yield nearest("a tenth missing, nan_euclidean", rows, queries, rivals, oracle, **metric)


def text(seed):
    rows = TfidfVectorizer(dtype=np.float32).fit_transform(real.definitions())
    queries = rows[np.random.default_rng(seed).choice(rows.shape[0], 4_903, replace=False)]
    product = partial(sparse_dot_topn.sp_matmul_topn, top_n=10, sort=True, n_threads=THREADS)
    rivals = {"sparse_dot_topn": lambda: product(queries, rows.T.tocsr())}
    oracle = lambda a, b: pairwise_distances(a.astype(float), b.astype(float), "cosine")  # noqa: E731
    yield nearest("WordNet TF-IDF, cosine", rows, queries, rivals, oracle, metric="cosine")


def places(seed):
    rows, queries = map(np.radians, inputs.found("", real.places, 10_000).make(seed))
    rivals = {"scikit-learn": scikit(rows, queries, metric="haversine", algorithm="ball_tree")}
    oracle = partial(pairwise_distances, metric="haversine")
    yield nearest("places, haversine", rows, queries, rivals, oracle, metric="haversine")


def booleans(seed):
    for columns in (64, 256, 1024):
        both = np.random.default_rng(seed).integers(2, size=(203_000, columns), dtype=bool)
        rows, queries = both[3000:], both[:3000]
        packed, asked = np.packbits(rows, axis=1), np.packbits(queries, axis=1)
        index = lambda width: faiss.IndexBinaryFlat(8 * width)  # noqa: E731
        rivals = {"FAISS": lambda i=index, r=packed, q=asked: faiss_search(i, r)(q, 10)}
        yield nearest(
            "random bits, Hamming",
            rows,
            queries,
            rivals,
            partial(cdist, metric="hamming"),
            metric="hamming",
        )


def radius(seed):
    for case in (
        inputs.made(inputs.uniform, 200_000, 3, 50_000),
        inputs.found("places", real.places, 20_000),
        inputs.made(inputs.gaussian, 50_000, 32, 3_000),
        inputs.found("MiniLM embeddings", real.embeddings, 2_000),
    ):
        rows, queries = case.make(seed)
        index = nearkin.Index(rows)
        reach = float(np.median(index.search(queries, 20)[0][:, -1]))
        expected = (cdist(queries[:CHECKED], rows) <= reach).sum(axis=1)
        assert [len(ids) for ids in index.within(queries, reach)[1][:CHECKED]] == list(expected)

        def flat(rows=rows, queries=queries, reach=reach):
            index = faiss.IndexFlatL2(rows.shape[1])
            index.add(rows)
            return index.range_search(queries, reach**2)

        def from_scikit(rows=rows, queries=queries, reach=reach):
            model = sklearn.neighbors.NearestNeighbors(radius=reach, n_jobs=THREADS)
            return model.fit(rows).radius_neighbors(queries)

        def from_napf(rows=rows, queries=queries, reach=reach):
            return napf.KDT(rows, nthread=THREADS).radius_search(queries, reach**2, True, THREADS)

        def from_scipy(rows=rows, queries=queries, reach=reach):
            tree = scipy.spatial.cKDTree(rows, balanced_tree=False)
            return tree.query_ball_point(queries, reach, workers=THREADS)

        rivals = {"napf": from_napf, "SciPy": from_scipy} if rows.shape[1] < 8 else {"FAISS": flat}
        rivals["scikit-learn"] = from_scikit
        ours = lambda r=rows, q=queries, reach=reach: nearkin.Index(r).within(q, reach)  # noqa: E731
        yield against(case.name, rows, len(queries), "radius", ours, rivals, index.engine)


def graphs(seed):
    for case in (
        inputs.made(inputs.uniform, 200_000, 3, 0),
        inputs.made(inputs.gaussian, 20_000, 64, 0),
    ):
        rows, _ = case.make(seed)
        expected = np.sort(cdist(rows[:CHECKED], rows))[:, 1:11]
        graph = nearkin.kneighbors_graph(rows, 10, mode="distance")
        np.testing.assert_allclose(graph.data[: 10 * CHECKED], expected.ravel())
        field = [peer for peer in peers("euclidean") if peer.is_tree == (rows.shape[1] < 8)]
        rivals = {
            peer.name + " " * at: lambda b=peer.build, r=rows.astype(peer.dtype): b(r)(r, 11)  # noqa: B008
            for at, peer in enumerate(field)
        }
        ours = partial(nearkin.kneighbors_graph, rows, 10, mode="distance")
        yield against(
            f"{case.name}, graph of all rows",
            rows,
            len(rows),
            10,
            ours,
            rivals,
            nearkin.Index(rows).engine,
        )


METRICS = [minkowski, products, gaps, text, places, booleans, radius, graphs]
