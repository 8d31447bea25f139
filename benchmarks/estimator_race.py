"""Races through scikit-learn's interface: fit plus predict."""

import importlib.util
from dataclasses import replace

import inputs
import numpy as np
import real
import sklearn.neighbors
from metrics_race import against
from peers import THREADS

import nearkin


def race(label, name, rows, targets, queries, fitted=False, **options):
    """With `fitted`, only the prediction is timed."""
    modules = {"scikit-learn": sklearn.neighbors}
    if importlib.util.find_spec("sklearnex") and len(rows) > 5000:
        modules["intelex"] = importlib.import_module("sklearnex.neighbors")

    def made(module, n_jobs=None):
        return getattr(module, name)(n_jobs=n_jobs, **options).fit(rows, targets)

    def job(model):
        return lambda: (model if fitted else model.fit(rows, targets)).predict(queries)

    threads = THREADS if len(rows) * len(queries) > 1e7 else None
    rivals = {peer: job(made(module, threads)) for peer, module in modules.items()}
    model = made(nearkin)
    # Peers round differently and break ties their own way, so a few predictions can differ.
    expected = made(sklearn.neighbors).predict(queries[:200])
    assert np.isclose(model.predict(queries[:200]), expected).mean() > 0.9
    result = against(label, rows, len(queries), 5, job(model), rivals)
    return replace(result, engine=model.engine_)  # the timed calls can change it


def small(seed):
    random = np.random.default_rng(seed)
    for count, columns in ((150, 4), (500, 2), (500, 30), (800, 200)):
        rows, labels = random.normal(size=(2 * count, columns)), random.integers(3, size=count)
        yield race(
            "classifier", "KNeighborsClassifier", rows[:count], labels, rows[count:][: count // 2]
        )
    for count, columns in ((300, 8), (100_000, 8), (20_000, 100)):
        rows, labels = random.normal(size=(count + 1, columns)), random.integers(3, size=count)
        yield race("one predict", "KNeighborsClassifier", rows[1:], labels, rows[:1], fitted=True)


def fashion(seed):
    (rows, labels), (queries, truth) = real.fashion("train"), real.fashion("t10k")
    rows, queries = (part.astype(np.float32) for part in real.standardise(rows, queries))
    accuracy = nearkin.KNeighborsClassifier(5).fit(rows, labels).score(queries, truth)
    label = f"Fashion-MNIST, standardised: accuracy {accuracy:.4f}"
    yield race(label, "KNeighborsClassifier", rows, labels, queries)


def diamonds(seed):
    table, asked = inputs.found("", lambda: real.table("ggplot2", "diamonds"), 15_000).make(seed)
    price = 3
    rows, queries = real.standardise(np.delete(table, price, 1), np.delete(asked, price, 1))
    score = (
        nearkin.KNeighborsRegressor(5).fit(rows, table[:, price]).score(queries, asked[:, price])
    )
    yield race(
        f"diamond prices: R² {score:.3f}", "KNeighborsRegressor", rows, table[:, price], queries
    )


ESTIMATORS = [small, fashion, diamonds]
