"""The Auto estimators' quality, and the speed of tuning and of the command line."""

import json
import os
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import real
import sklearn.neighbors
import tables
from honesty import auto, coverage, figures_line
from peers import THREADS
from race import best_time, timed
from sklearn.model_selection import GridSearchCV

import nearkin

HERE = Path(__file__).parent
LARGE = [
    tables.Table("ggplot2", "diamonds", "cut", False),
    tables.Table("AER", "CPS1988", "wage", True),
    tables.Table("modeldata", "hotel_rates", "avg_price_per_room", True, "arrival_date"),
    tables.Table("openintro", "loans_full_schema", "homeownership", False, "emp_title"),
]
FLIGHTS = tables.Table("nycflights13", "flights", "origin", False)
SCRIPT = """
import sys, pandas, tables
frame = pandas.read_csv(sys.argv[1])
y, rows = frame.pop(sys.argv[2]), frame
search = tables.grid_search(y.dtype.kind in "if", int(sys.argv[3])).fit(rows[y.notna()], y.dropna())
rows[y.isna()].assign(prediction=search.predict(rows[y.isna()])).to_csv(sys.stdout)
"""
FIT = """
import sys, nearkin, pandas
frame = pandas.read_parquet(sys.argv[1])
y = frame.pop("origin")
nearkin.AutoKNNClassifier().fit(frame, y)
"""


def _figures(model, asked, truth):
    """Accuracy or R², and for classes the log loss."""
    if not hasattr(model, "predict_proba"):
        return model.score(asked, truth), np.nan
    is_true = model.classes_ == truth[:, None]
    chances = model.predict_proba(asked)[is_true]
    return model.score(asked, truth), -np.log(np.maximum(chances, 1e-15)).mean()


def peer_figures(name, table, seed):
    """A peer's figures. They take far longer than ours, so they are kept on disk."""
    path = HERE / "data" / "quality" / f"{name} {table.label} {seed}.json"
    if not path.exists():
        rows, asked, y, truth = table.split(seed)
        peer = getattr(tables, name)(table.is_numeric, rows).fit(rows, y)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(_figures(peer, asked, truth)))
    return json.loads(path.read_text())


def quality(seed):
    """Lines of a table for each group of tables."""
    warnings.simplefilter("ignore", UserWarning)
    heads = "Boosting", "CatBoost", "nearkin", "It says", "In 90% interval", "CatBoost's log loss"
    for title, group in ("Developed on", tables.DEVELOPED_ON), ("Unseen", tables.UNSEEN):
        yield line(title, *heads, "nearkin's")
        yield "|---|" + "--:|" * 7
        found = []
        for table in group:
            rows, asked, y, truth = table.split(seed)
            model = auto(table).fit(rows, y)
            (score, loss), said = _figures(model, asked, truth), model.summary().score
            boosting = peer_figures("boosting", table, seed)
            catboost = [np.nan] * 2 if table.is_numeric else peer_figures("catboost", table, seed)
            covered = coverage(model, asked, truth)
            found.append([boosting[0], catboost[0], score, said, covered, catboost[1], loss])
            yield figures_line(table.label, found[-1])
        is_numeric = np.array([table.is_numeric for table in group])
        yield figures_line("**Mean for classes**", np.array(found)[~is_numeric].mean(axis=0))
        yield figures_line("**Mean for numbers**", np.array(found)[is_numeric].mean(axis=0))
        yield ""


def line(*cells):
    return "| " + " | ".join(cells) + " |"


def _raced(label, ours, peer, theirs):
    return line(label, f"{ours:.2f} s", peer, f"{theirs:.2f} s", f"{theirs / ours:.1f}")


def tuning(seed):
    yield "| Job | nearkin | Peer | Its time | Ratio |\n|---|--:|---|--:|--:|"
    rows, y = real.letters(), real.letter_names()
    for train in False, True:

        def ours(train=train):
            curve = nearkin.k_curve(nearkin.KNeighborsClassifier(), rows, y, cv=5)
            return curve.train if train else curve

        grid, knn = {"n_neighbors": range(1, 51)}, sklearn.neighbors.KNeighborsClassifier()
        search = GridSearchCV(knn, grid, refit=False, return_train_score=train, n_jobs=THREADS)
        label = "`k_curve`, letters, 50 values of k" + ", with training scores" * train
        ours()
        yield _raced(label, best_time(ours), "GridSearchCV", timed(lambda: search.fit(rows, y)))  # noqa: B023
    for table in LARGE:
        rows, y = table.load(10_000)
        model, searches = (
            auto(table),
            (tables.grid_search(table.is_numeric, n) for n in (1, THREADS)),
        )
        model.fit(rows, y)
        ours = best_time(lambda: model.fit(rows, y))  # noqa: B023
        theirs = min(timed(lambda: search.fit(rows, y)) for search in searches)  # noqa: B023
        yield _raced(
            f"Auto fit, {table.label}, 10,000 × {rows.shape[1]}", ours, "grid search", theirs
        )


def process(*arguments, **environment):
    """The seconds and peak megabytes of a Python process."""
    start, quiet = time.perf_counter(), {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    # A child's peak starts at its parent's size, so a small process stands between.
    between = (
        "import os, resource, subprocess, sys; subprocess.run(sys.argv[2:], check=True); "
        "os.write(int(sys.argv[1]), b'%d' % resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    with tempfile.TemporaryFile() as peak:
        command = [sys.executable, "-S", "-c", between, peak.fileno(), sys.executable, *arguments]
        options = {"cwd": HERE, "env": os.environ | environment, "pass_fds": [peak.fileno()]}
        subprocess.run(list(map(str, command)), check=True, **options, **quiet)
        peak.seek(0)
        return time.perf_counter() - start, int(peak.read()) / 1024


def commands(seed):
    def predict(path, target, **environment):
        return process("-m", "nearkin", "predict", path, "--target", target, **environment)[0]

    def script(path, target, runs):
        return min(process("-c", SCRIPT, path, target, n)[0] for n in runs)

    yield "| Job | nearkin | Peer | Its time | Ratio |\n|---|--:|---|--:|--:|"
    with tempfile.TemporaryDirectory() as name:
        folder, penguins = Path(name), HERE.parent / "examples" / "penguins.csv"
        theirs, peer = script(penguins, "sex", (1, 1, THREADS)), "pandas and scikit-learn"
        yield _raced(
            "`predict`, 344 penguins", min(predict(penguins, "sex") for _ in range(3)), peer, theirs
        )
        yield _raced(
            "the same, with no kernel cached",
            predict(penguins, "sex", NUMBA_CACHE_DIR=name),
            peer,
            theirs,
        )
        rows, y = LARGE[0].load(50_000)
        rows.assign(cut=np.where(np.arange(len(y)) % 20, y, None)).to_csv(
            folder / "a.csv", index=False
        )
        first = predict(folder / "a.csv", "cut", NUMBA_CACHE_DIR=name)
        theirs = script(folder / "a.csv", "cut", [THREADS])
        yield _raced(
            "`predict`, 50,000 diamonds",
            predict(folder / "a.csv", "cut", NUMBA_CACHE_DIR=name),
            peer,
            theirs,
        )
        yield _raced("the same, with no kernel cached", first, peer, theirs)
        yield "\n| Job | Time | Peak memory |\n|---|--:|--:|"
        flights, origins = FLIGHTS.load(10**6)
        flights.assign(origin=origins).to_parquet(folder / "flights.parquet")
        process("-m", "nearkin", "fit", folder / "a.csv", "--target", "cut", "-o", folder / "m")
        jobs = {"Auto fit, 336,776 flights, whole process": ("-c", FIT, folder / "flights.parquet")}
        text = rows.to_csv(index=False, header=False)
        for count in 500_000, 5_000_000:
            (folder / f"{count}.csv").write_text(
                ",".join(rows) + "\n" + text * (count // len(rows))
            )
            new = "--new", folder / f"{count}.csv"
            jobs[f"`predict`, {count:,} new diamonds"] = (
                "-m",
                "nearkin",
                "predict",
                folder / "m",
                *new,
            )
        for label, arguments in jobs.items():
            yield line(label, *"{:.1f} s|{:,.0f} MB".format(*process(*arguments)).split("|"))
