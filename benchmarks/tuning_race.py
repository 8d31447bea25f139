"""The Auto estimators' quality, and the speed of tuning and of the command line."""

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


def auto(table):
    return nearkin.AutoKNNRegressor() if table.is_numeric else nearkin.AutoKNNClassifier()


def quality(seed):
    """Lines of a table for each group of tables."""
    warnings.simplefilter("ignore", UserWarning)
    for title, group in ("Developed on", tables.DEVELOPED_ON), ("Unseen", tables.UNSEEN):
        models = "Grid search", "Boosting", "nearkin"
        yield line(title, "Rows", *models, "Its own estimate", "In 90% interval")
        yield "|---|--:|--:|--:|--:|--:|--:|"
        scores = []
        for table in group:
            rows, asked, y, truth = table.split(seed)
            model, covered = auto(table).fit(rows, y), ""
            peers = tables.grid_search(table.is_numeric), tables.boosting(table.is_numeric, rows)
            scores.append([each.fit(rows, y).score(asked, truth) for each in peers])
            scores[-1] += [model.score(asked, truth), model.summary().score]
            if table.is_numeric:
                low, high = model.predict_interval(asked, 0.9).T
                covered = f"{((low <= truth) & (truth <= high)).mean():.1%}"
            yield line(table.label, f"{len(y):,}", *map("{:.3f}".format, scores[-1]), covered)
        grid, boosting, ours, _ = means = np.mean(scores, axis=0)
        way = f"**Mean: {(ours - grid) / (boosting - grid):.0%} of the way**"
        yield line(way, "", *map("{:.3f}".format, means), "")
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
            curve = nearkin.k_curve(nearkin.KNeighborsClassifier(), rows, y)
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
