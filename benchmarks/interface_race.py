"""Public calls, each on a small and a large table, beside what a user would pick instead."""

import tempfile
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import joblib
import numpy as np
import pandas
import tables
from race import best_time
from run import duration, line, ratio
from sklearn.impute import SimpleImputer
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import nearkin

PIPELINE = "scikit-learn Pipeline"


class Job(NamedTuple):
    name: str
    ours: Callable
    peer: str = ""
    theirs: Callable | None = None
    prepare: Callable = lambda: None  # which is not timed


def warm(call):
    """The best time of a call whose imports and kernels are loaded."""
    call()
    return best_time(call)


def at_sizes(title, jobs, counts, seed, match, measure=warm):
    """Lines of a table with a time and a ratio at each size. `jobs` yields those of one size."""
    warnings.simplefilter("ignore", UserWarning)
    found = {}
    for count in counts:
        with tempfile.TemporaryDirectory() as folder:
            for job in jobs(count, Path(folder), seed):
                if match in job.name:
                    job.prepare()
                    ours = measure(job.ours)
                    lead = ratio(measure(job.theirs) / ours) if job.theirs else ""
                    found.setdefault((job.name, job.peer), []).extend([duration(ours), lead])
    yield line(title, "Peer", *(cell for n in counts for cell in (f"{n:,} rows", "Ratio")))
    yield "|---|---|" + "--:|--:|" * len(counts)
    yield from (line(*names, *cells) for names, cells in found.items())


def table_calls(count, folder, seed):
    rows, y = tables.AGES.load(count)
    model, new = nearkin.AutoKNNRegressor().fit(rows, y), rows[: count // 5]
    one = rows.dropna()[:1]
    peer = tables.grid_search(True).estimator.set_params(knn__n_neighbors=model.n_neighbors_)
    prepare, knn = peer.fit(rows, y)
    encoder, ours, theirs, text = nearkin.TableEncoder(), *(folder / name for name in "abc")
    model.save(ours)
    joblib.dump(peer, theirs)
    rows.to_csv(text, index=False)

    def neighbours():
        return knn.kneighbors(prepare.transform(new))[1]

    def predict():
        return peer.predict(new)

    yield Job(
        "`read_table`", lambda: nearkin.read_table(text), "pandas", lambda: pandas.read_csv(text)
    )
    yield Job(
        "`TableEncoder`",
        lambda: encoder.fit_transform(rows),
        "ColumnTransformer",
        lambda: prepare.fit_transform(rows),
    )
    for name, some in ("one row", one), ("one row with a new gap", one.assign(year=np.nan)):
        ask = partial(model.predict, some), PIPELINE, partial(peer.predict, some)
        yield Job(f"Auto `predict`, {name}", *ask)
    yield Job("Auto `predict`", lambda: model.predict(new), PIPELINE, predict)
    yield Job("`predict_interval`", lambda: model.predict_interval(new), PIPELINE, predict)
    yield Job("Auto `kneighbors`", lambda: model.kneighbors(new), PIPELINE, neighbours)
    yield Job(
        "`explain`", lambda: model.explain(new), PIPELINE, lambda: rows.iloc[neighbours().ravel()]
    )
    yield Job("Auto `save`", lambda: model.save(ours), "joblib", lambda: joblib.dump(peer, theirs))
    yield Job("Auto `load`", lambda: nearkin.load(ours), "joblib", lambda: joblib.load(theirs))
    yield Job("`diagnose`", lambda: nearkin.diagnostics.diagnose(model, rows, y))
    yield Job("`explore`", lambda: nearkin.explorer.explore(model, rows, y))


def wide_calls(count, folder, seed):
    rows, y = tables.wide(count + 100, 1000, seed)
    rows, new, y = rows[:count], rows[count:], y[:count]
    model, encoder = nearkin.AutoKNNClassifier().fit(rows, y), nearkin.TableEncoder()
    knn = KNeighborsClassifier(model.n_neighbors_)
    peer = make_pipeline(SimpleImputer(strategy="median"), StandardScaler(), knn).fit(rows, y)
    ours, theirs = folder / "ours", folder / "theirs"
    model.save(ours)
    joblib.dump(peer, theirs)
    yield Job(
        "`TableEncoder`",
        lambda: encoder.fit_transform(rows),
        PIPELINE,
        lambda: peer[:-1].fit_transform(rows),
    )
    for name, some in ("one row", new[:1]), ("100 rows", new):
        ask = partial(model.predict, some), PIPELINE, partial(peer.predict, some)
        yield Job(f"Auto `predict`, {name}", *ask)
    yield Job("Auto `save`", lambda: model.save(ours), "joblib", lambda: joblib.dump(peer, theirs))
    yield Job("Auto `load`", lambda: nearkin.load(ours), "joblib", lambda: joblib.load(theirs))
    yield Job("`diagnose`", lambda: nearkin.diagnostics.diagnose(model, rows, y))
    yield Job("`explore`", lambda: nearkin.explorer.explore(model, rows, y))


def interfaces(seed, match):
    yield from at_sizes("Call", table_calls, (1_000, 50_000), seed, match)
    yield ""
    yield from at_sizes("On 1,000 columns", wide_calls, (200, 2_000), seed, match)
