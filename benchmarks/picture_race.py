"""Pictures from a fitted model to a PNG file, and the regions behind them."""

import io

import matplotlib.pyplot as plt
import numpy as np
import shapely
from interface_race import Job, at_sizes
from scipy.spatial.distance import pdist
from sklearn.calibration import CalibrationDisplay
from sklearn.inspection import DecisionBoundaryDisplay
from sklearn.metrics import PredictionErrorDisplay
from sklearn.model_selection import ValidationCurveDisplay
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import nearkin
from nearkin import plot, regions

K, GRID = 15, 500
SAMPLED_ROWS = 1000  # whose distances the peer draws


def drawn(draw):
    """A call that draws on a new figure, and renders it."""

    def call():
        draw()
        plt.gcf().savefig(io.BytesIO(), format="png")
        plt.close("all")

    return call


def maps(models, rows, y):
    """scikit-learn's picture of each fitted model, side by side, under the rows."""
    panels = plt.subplots(1, len(models), squeeze=False, figsize=(5 * len(models), 5))[1][0]
    for model, ax in zip(models, panels, strict=True):
        DecisionBoundaryDisplay.from_estimator(
            model, rows, grid_resolution=GRID, response_method="predict", ax=ax
        )
        ax.scatter(*rows.T, c=y, s=8)
    return panels[0]


def jobs(count, folder, seed):
    random = np.random.default_rng(seed)
    rows, query = random.normal(size=(count, 2)), np.array([0.3, 0.2])
    amounts = np.sin(2 * rows[:, 0]) + rows[:, 1] + random.normal(0, 0.3, count)
    labels, bounds = np.digitize(amounts, [-0.6, 0.6]), (-3, -3, 3, 3)
    ours, theirs = (
        each(K).fit(rows, labels) for each in (nearkin.KNeighborsClassifier, KNeighborsClassifier)
    )
    our_means, their_means = (
        each(K).fit(rows, amounts) for each in (nearkin.KNeighborsRegressor, KNeighborsRegressor)
    )
    curve, guesses = nearkin.k_curve(ours, rows, labels, cv=5), our_means.predict(rows)
    scores = {"train_scores": curve.train[:, None], "test_scores": curve.validation[:, None]}
    wide = random.random((count, 100))
    grid = np.stack(np.meshgrid(*[np.linspace(-3, 3, GRID)] * 2), -1).reshape(-1, 2)

    def their_neighbours():
        ax = maps([theirs], rows, labels)
        for row in rows[theirs.kneighbors([query])[1][0]]:
            ax.plot(*zip(query, row, strict=True))

    def their_panels(*models):
        return lambda: maps([model.fit(rows, labels) for model in models], rows, labels)

    def picture(name, draw, peer, their_draw):
        return Job(f"`plot.{name}`", drawn(draw), peer, drawn(their_draw))

    display = "DecisionBoundaryDisplay"
    yield picture(
        "decision_boundary",
        lambda: plot.decision_boundary(ours, rows, labels),
        display,
        lambda: maps([theirs], rows, labels),
    )
    yield picture(
        "regression_surface",
        lambda: plot.regression_surface(our_means, rows, amounts),
        display,
        lambda: maps([their_means], rows, amounts),
    )
    yield picture(
        "neighbours", lambda: plot.neighbours(ours, rows, labels, query), display, their_neighbours
    )
    yield picture(
        "compare_k",
        lambda: plot.compare_k(ours, rows, labels),
        display,
        their_panels(*map(KNeighborsClassifier, (1, 5, 25))),
    )
    yield picture(
        "compare_scaling",
        lambda: plot.compare_scaling(ours, rows, labels),
        display,
        their_panels(
            KNeighborsClassifier(K), make_pipeline(StandardScaler(), KNeighborsClassifier(K))
        ),
    )
    yield picture(
        "k_curve",
        lambda: plot.k_curve(curve, count),
        "ValidationCurveDisplay",
        ValidationCurveDisplay(param_name="k", param_range=curve.k, **scores).plot,
    )
    yield picture(
        "calibration",
        lambda: plot.calibration(ours, rows, labels),
        "CalibrationDisplay",
        lambda: CalibrationDisplay.from_predictions(
            labels == 0, theirs.predict_proba(rows)[:, 0], n_bins=10, strategy="quantile"
        ),
    )
    yield picture(
        "residuals",
        lambda: plot.residuals(amounts, guesses),
        "PredictionErrorDisplay",
        lambda: PredictionErrorDisplay.from_predictions(amounts, guesses),
    )
    yield picture(
        "distances",
        lambda: plot.distances({"uniform": wide}),
        "`pdist` and `hist`",
        lambda: plt.hist(pdist(StandardScaler().fit_transform(wide)[:SAMPLED_ROWS]), 87),
    )
    yield Job(
        "`decision_regions`",
        lambda: nearkin.decision_regions(ours, bounds),
        "`predict` on a grid",
        lambda: theirs.predict(grid),
    )
    yield Job(
        "`regions.prediction_grid`",
        lambda: regions.prediction_grid(ours, bounds, GRID),
        "`predict` on a grid",
        lambda: theirs.predict(grid),
    )
    yield Job(
        "`regions.voronoi_cells`",
        lambda: regions.voronoi_cells(ours, bounds),
        "Shapely",
        lambda: shapely.clip_by_rect(
            shapely.voronoi_polygons(shapely.multipoints(rows), ordered=True).geoms, *bounds
        ),
    )


def pictures(seed, match):
    plt.switch_backend("agg")
    return at_sizes("Call", jobs, (300, 30_000), seed, match)
