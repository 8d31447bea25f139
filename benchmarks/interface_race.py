"""The remaining public calls and commands, at a usual size and at ten times that."""

import tempfile
import tracemalloc
import warnings
from pathlib import Path

import joblib
import numpy as np
import tables
from race import best_time
from tuning_race import line, process

import nearkin

DIAMONDS = tables.Table("ggplot2", "diamonds", "price", True)
SEARCH_SCRIPT = """
import sys, faiss, numpy, pandas
rows, queries = map(numpy.load, sys.argv[1:])
distances, ids = faiss.knn(queries, rows, 10)
query = numpy.arange(len(ids)).repeat(10)
frame = pandas.DataFrame({"query": query, "id": ids.ravel(), "distance": distances.ravel()})
frame.to_csv(sys.stdout)
"""
SIMILAR_SCRIPT = """
import sys, pandas, tables
from sklearn.neighbors import NearestNeighbors
frame = pandas.read_csv(sys.argv[1], index_col="name")
points = tables.grid_search(True).estimator[0].fit_transform(frame)
frame.iloc[NearestNeighbors().fit(points).kneighbors(points[:1], 11)[1][0]].to_csv(sys.stdout)
"""


def calls(count, folder, seed):
    """Names, our calls, and the peer's name and call if there is one."""
    rows, y = DIAMONDS.load(count)
    model, new, one = nearkin.AutoKNNRegressor().fit(rows, y), rows[: count // 5], rows[:1]
    peer = tables.grid_search(True).estimator.set_params(knn__n_neighbors=model.n_neighbors_)
    peer, pipeline = peer.fit(rows, y), "scikit-learn Pipeline"

    def looked_up():
        return rows.iloc[peer[1].kneighbors(peer[0].transform(new))[1].ravel()]

    encoder = nearkin.TableEncoder()
    yield (
        "`TableEncoder`",
        lambda: encoder.fit_transform(rows),
        "ColumnTransformer",
        lambda: peer[0].fit_transform(rows),
    )
    yield "Auto `predict`, one row", lambda: model.predict(one), pipeline, lambda: peer.predict(one)
    yield "Auto `predict`", lambda: model.predict(new), pipeline, lambda: peer.predict(new)
    yield (
        "`predict_interval`",
        lambda: model.predict_interval(new),
        pipeline,
        lambda: peer.predict(new),
    )
    yield "`explain`", lambda: model.explain(new), pipeline, looked_up
    ours, theirs = folder / "ours", folder / "theirs"
    yield "Auto `save`", lambda: model.save(ours), "joblib", lambda: joblib.dump(peer, theirs)
    yield "Auto `load`", lambda: nearkin.load(ours), "joblib", lambda: joblib.load(theirs)
    yield "`diagnose`", lambda: nearkin.diagnostics.diagnose(model, rows, y), "", None
    yield "`explore`", lambda: nearkin.explorer.explore(model, rows, y), "", None
    yield from index_files(10 * count, ours, str(theirs), seed)


def index_files(count, ours, theirs, seed):
    import faiss

    vectors = np.random.default_rng(seed).standard_normal((count, 128), np.float32)
    index, flat = nearkin.Index(vectors), faiss.IndexFlatL2(128)
    flat.add(vectors)
    yield (
        "`Index.save`, ten times the rows",
        lambda: index.save(ours),
        "FAISS",
        lambda: faiss.write_index(flat, theirs),
    )
    yield (
        "`Index` `load`, ten times the rows",
        lambda: nearkin.load(ours),
        "FAISS",
        lambda: faiss.read_index(theirs),
    )


def commands(count, folder, seed):
    random, paths = np.random.default_rng(seed), (folder / "rows.npy", folder / "queries.npy")
    for path, size in zip(paths, (10 * count, 2000), strict=True):
        np.save(path, random.standard_normal((size, 128), np.float32))
    yield (
        "`nearkin search`, ten times the rows",
        ("search", *paths),
        "FAISS script",
        (SEARCH_SCRIPT, *paths),
    )
    rows, table = DIAMONDS.load(count)[0], folder / "table.csv"
    rows.assign(name=range(count)).to_csv(table, index=False)
    similar = "similar", table, "--id", "name", "--to", "0"
    yield "`nearkin similar`", similar, "scikit-learn script", (SIMILAR_SCRIPT, table)


def peak(call):
    tracemalloc.start()
    call()
    size = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return size / 2**20


def measure(count, folder, seed):
    """Each job's name, peer, seconds, megabytes and the peer's seconds."""
    for name, ours, peer, theirs in calls(count, folder, seed):
        size = peak(ours)  # which also loads the kernels
        yield name, peer, best_time(ours), size, theirs and best_time(theirs)
    for name, ours, peer, theirs in commands(count, folder, seed):
        best = min(process("-m", "nearkin", *ours) for _ in range(2))
        yield name, peer, *best, min(process("-c", *theirs)[0] for _ in range(2))


def interfaces(seed):
    from run import duration

    warnings.simplefilter("ignore", UserWarning)
    with tempfile.TemporaryDirectory() as folder:
        small, large = (list(measure(count, Path(folder), seed)) for count in (5_000, 50_000))
    yield line("Call", "Peer", "5,000 rows", "Memory", "Ratio", "50,000 rows", "Memory", "Ratio")
    yield "|---|---|--:|--:|--:|--:|--:|--:|"
    for both in zip(small, large, strict=True):
        cells = []
        for _, _, seconds, size, theirs in both:
            ratio = (
                ""
                if not theirs
                else f"{theirs / seconds:.1f}"
                if theirs > seconds
                else f"**{theirs / seconds:.2f}**"
            )
            cells += [duration(seconds), f"{size:,.0f} MB", ratio]
        yield line(*both[0][:2], *cells)
