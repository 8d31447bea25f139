"""`decision_regions` against scikit-learn's `DecisionBoundaryDisplay`, at the same resolution.

    python benchmarks/regions_race.py [grid] [exact]

Both sides start from a fitted model and end with contours; neither renders an image. The peer gets
its faster thread count. "Wrong" is the share of points whose region is not their prediction: the
grid's own points for contours, and random points for exact polygons.
"""

import sys
from functools import partial

import numpy as np
import shapely
import sklearn.neighbors
from matplotlib.figure import Figure
from race import timed
from sklearn.datasets import load_iris, make_blobs, make_moons
from sklearn.inspection import DecisionBoundaryDisplay

import nearkin

RESOLUTION = 500


def iris(count):
    rows, labels = load_iris(return_X_y=True)
    return rows[:count, :2], labels[:count]


def moons(count):
    return make_moons(count, noise=0.3, random_state=7)


def twelve_blobs(count):
    return make_blobs(count, centers=12, random_state=7)


def random_labels(count):
    random = np.random.default_rng(7)
    return random.random((count, 2)), random.integers(3, size=count)


GRID = [
    (iris, 150, {"n_neighbors": 15, "weights": "distance"}),
    (moons, 200, {"n_neighbors": 1, "metric": "chebyshev"}),
    (moons, 1000, {"n_neighbors": 5, "metric": "manhattan"}),
    (twelve_blobs, 5000, {"n_neighbors": 15, "weights": "distance"}),
    (moons, 50_000, {"n_neighbors": 25, "metric": "manhattan"}),
    (random_labels, 2000, {"n_neighbors": 5, "weights": "distance"}),
]
EXACT = [
    (iris, 150, {"n_neighbors": 15}),
    (moons, 500, {"n_neighbors": 50}),
    (twelve_blobs, 500, {"n_neighbors": 10, "ties": "nearest"}),
    (moons, 5000, {"n_neighbors": 1}),
    (moons, 5000, {"n_neighbors": 15}),
    (moons, 50_000, {"n_neighbors": 1}),
]


def prepare(data, count, options):
    rows, labels = data(count)
    bounds = (*rows.min(axis=0) - 0.1, *rows.max(axis=0) + 0.1)
    settings = ", ".join(map(str, options.values()))
    label = f"| {data.__name__.replace('_', ' ')} | {count:,} | {settings} "
    return rows, labels, bounds, nearkin.KNeighborsClassifier(**options).fit(rows, labels), label


def wrong(regions, model, points):
    predictions = model.predict(points)
    shapely.prepare(list(regions.values()))
    right = sum(
        shapely.intersects_xy(shape, points[predictions == label]).sum()
        for label, shape in regions.items()
    )
    return 1 - right / len(points)


def display(model, rows):
    options = {"grid_resolution": RESOLUTION, "eps": 0.1, "response_method": "predict"}
    ax = Figure().subplots()
    return timed(partial(DecisionBoundaryDisplay.from_estimator, model, rows, ax=ax, **options))


def grid():
    print("| Data | Rows | k, settings | nearkin | scikit-learn | Speed-up | Wrong |")
    for data, count, options in GRID:
        rows, labels, bounds, model, label = prepare(data, count, options)
        job = partial(nearkin.decision_regions, model, bounds, RESOLUTION)
        axes = np.linspace(bounds[:2], bounds[2:], RESOLUTION).T
        errors = wrong(job(), model, np.dstack(np.meshgrid(*axes)).reshape(-1, 2))
        ours = min(timed(job) for _ in range(2))
        peer = sklearn.neighbors.KNeighborsClassifier(**options).fit(rows, labels)
        theirs = min(display(peer.set_params(n_jobs=n_jobs), rows) for n_jobs in (1, -1, -1))
        print(f"{label}| {ours:.3f} s | {theirs:.2f} s | {theirs / ours:.1f}× | {errors:.3%} |")


def exact():
    print("| Data | Rows | k, settings | Time | Exact | Wrong |")
    for case in EXACT:
        _, _, bounds, model, label = prepare(*case)
        points = np.random.default_rng(0).uniform(bounds[:2], bounds[2:], (100_000, 2))
        model.predict(points)  # loads the kernels
        found = []
        seconds = timed(lambda: found.append(nearkin.decision_regions(model, bounds)))  # noqa: B023
        errors = wrong(found[0], model, points)
        print(f"{label}| {seconds:.2f} s | {'yes' if found[0].exact else 'no'} | {errors:.3%} |")


if __name__ == "__main__":
    for part in sys.argv[1:] or ("grid", "exact"):
        {"grid": grid, "exact": exact}[part]()
