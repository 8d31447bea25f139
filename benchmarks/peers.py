"""The contestants. Each takes rows and returns `search(queries, k) -> ids`.

A peer gets its input in the type that suits it best, converted before the clock starts, and unit
vectors for cosine distance. Several settings of one peer race as separate contestants.
"""

import importlib.util
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import faiss
import napf
import numpy as np
import pykdtree.kdtree
import scipy.spatial
import sklearn.neighbors

from nearkin.base.threads import usable_threads

THREADS = usable_threads()


@dataclass(frozen=True)
class Peer:
    name: str
    build: Callable
    is_tree: bool = False
    dtype: type = np.float32


def _workers(queries):
    return THREADS if len(queries) > 1 else 1


def faiss_search(kind, rows):
    index = kind(rows.shape[1])
    index.add(rows)
    return lambda queries, k: index.search(queries, k)[1]


def _scikit(module, algorithm, rows):
    model = module.NearestNeighbors(algorithm=algorithm, n_jobs=THREADS).fit(rows)
    return lambda queries, k: model.kneighbors(queries, k)[1]


def _scipy(leaf, rows):
    tree = scipy.spatial.cKDTree(rows, leaf, balanced_tree=False, compact_nodes=False)
    return lambda queries, k: tree.query(queries, k, workers=_workers(queries))[1]


def _pykdtree(leaf, rows):
    tree = pykdtree.kdtree.KDTree(rows, leaf)
    return lambda queries, k: tree.query(queries, k)[1]


def _napf(leaf, rows):
    tree = napf.KDT(rows, leaf_size=leaf, nthread=THREADS)
    return lambda queries, k: tree.knn_search(queries, k, _workers(queries))[1]


def peers(metric):
    found = [
        Peer(
            "FAISS",
            partial(faiss_search, faiss.IndexFlatIP if metric == "cosine" else faiss.IndexFlatL2),
        ),
        Peer("scikit-learn", partial(_scikit, sklearn.neighbors, "brute")),
        Peer("scikit-learn", partial(_scikit, sklearn.neighbors, "kd_tree"), True, np.float64),
        Peer("SciPy", partial(_scipy, 24), True, np.float64),
        *(Peer("pykdtree", partial(_pykdtree, leaf), True) for leaf in (16, 48)),
        *(Peer("napf", partial(_napf, leaf), True) for leaf in (10, 32)),
    ]
    if importlib.util.find_spec("sklearnex"):
        import sklearnex.neighbors

        found.append(Peer("intelex", partial(_scikit, sklearnex.neighbors, "brute")))
        found.append(Peer("intelex", partial(_scikit, sklearnex.neighbors, "kd_tree"), True))
    return found
