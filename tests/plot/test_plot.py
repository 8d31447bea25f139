"""Plots, read back from their pixels and their artists."""

import numpy as np
import pandas as pd
import pytest
from matplotlib import colormaps, pyplot
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from scipy.spatial.distance import cdist
from sklearn.datasets import load_iris
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import nearkin
from nearkin import KNeighborsClassifier, KNeighborsRegressor, plot
from nearkin.plot import scene, style

RANDOM = np.random.default_rng(0)
ROWS, LABELS = RANDOM.random((40, 2)) * [1, 500], RANDOM.integers(3, size=40)
MATHS = r"_$\frac{$ </b>"  # Matplotlib would fail to typeset it, and hide it from a legend


def axes(panels=1):
    return Figure((5 * panels, 4), layout="constrained").subplots(1, panels)


def colours(ax, points):
    """Of the map alone, at points in the data's units."""
    for marks in ax.collections:
        marks.set_visible(False)
    canvas = FigureCanvasAgg(ax.figure)
    canvas.draw()
    xs, ys = ax.transData.transform(points).astype(int).T
    return np.asarray(canvas.buffer_rgba())[::-1][ys, xs, :3] / 255


def assert_shows(ax, model):
    points = np.random.default_rng(1).uniform(ROWS.min(0), ROWS.max(0), (300, 2))
    tints = [to_rgb(style.tint(code)) for code in model.predict(points)]
    found = colours(ax, points)
    is_clear = (cdist(found, [to_rgb(style.tint(code)) for code in range(3)]) < 0.01).any(axis=1)
    assert is_clear.mean() > 0.7  # the others are on borders
    assert (abs(found - tints).max(axis=1) < 0.01)[is_clear].mean() > 0.98


@pytest.mark.parametrize("options", [{"n_neighbors": 1}, {"p": 1, "weights": "distance"}])
def test_the_colour_at_a_point_is_its_prediction(options):
    model = make_pipeline(StandardScaler(), KNeighborsClassifier(**options)).fit(ROWS, LABELS)
    ax = axes()
    assert plot.decision_boundary(model, ROWS, LABELS, ax) is ax
    marks = ax.collections[0]
    drawn = zip(map(tuple, marks.get_offsets()), marks.get_facecolors()[:, :3], strict=True)
    expected = {tuple(row): to_rgb(style.colour(c)) for row, c in zip(ROWS, LABELS, strict=True)}
    assert {place: tuple(colour) for place, colour in drawn} == expected
    assert_shows(ax, model)


def test_an_island_shows_through_the_region_around_it():
    rows, labels = [[0, 0], [2, 0], [-2, 0], [0, 2], [0, -2]], [0, 1, 1, 1, 1]
    ax = plot.decision_boundary(KNeighborsClassifier(1).fit(rows, labels), rows, labels, axes())
    assert colours(ax, [[0.5, 0.5]])[0] == pytest.approx(to_rgb(style.tint(0)), abs=0.01)


def test_voronoi_edges_are_equally_far_from_two_rows():
    model = KNeighborsClassifier(5).fit(ROWS, LABELS)
    ax = plot.decision_boundary(model, ROWS, LABELS, axes(), voronoi=True, bounds=(0, 0, 1, 500))
    (edges,) = (each for each in ax.collections if isinstance(each, LineCollection))
    corners = np.vstack(edges.get_segments())
    nearest = np.sort(cdist(corners[(corners % [1, 500]).all(axis=1)], ROWS))
    assert len(edges.get_segments()) == len(ROWS)
    np.testing.assert_allclose(nearest[:, 0], nearest[:, 1], atol=1e-6)


def test_the_colour_of_a_surface_is_its_prediction():
    rows, targets = [[0, 0], [4, 0], [0, 2], [4, 2]], [10, 20, 30, 50]
    ax = plot.regression_surface(KNeighborsRegressor(1).fit(rows, targets), rows, targets, axes())
    expected = colormaps["viridis"]([0, 0.25, 0.5, 1.0])[:, :3]
    np.testing.assert_allclose(colours(ax, rows), expected, atol=0.01)


def test_panels_show_their_own_models_and_leave_the_given_one_alone():
    given, ax = KNeighborsClassifier(3), axes(2)
    assert plot.compare_scaling(given, ROWS, LABELS, ax) is ax
    assert_shows(ax[0], KNeighborsClassifier(3).fit(ROWS, LABELS))
    assert_shows(ax[1], make_pipeline(StandardScaler(), KNeighborsClassifier(3)).fit(ROWS, LABELS))
    for k, own in zip((1, 9), plot.compare_k(given, ROWS, LABELS, (1, 9), axes(2)), strict=True):
        assert own.get_title() == f"k = {k}"
        assert_shows(own, KNeighborsClassifier(k).fit(ROWS, LABELS))
    assert (given.n_neighbors, hasattr(given, "classes_")) == (3, False)


def test_a_query_is_joined_to_its_nearest_rows_even_in_a_sample(monkeypatch):
    monkeypatch.setattr(scene, "DRAWN_ROWS", 5)
    ax = plot.neighbours(KNeighborsClassifier(3).fit(ROWS, LABELS), ROWS, LABELS, (2, 250), axes())
    nearest = ROWS[np.argsort(cdist([(2, 250)], ROWS)[0])[:3]]
    np.testing.assert_array_equal(
        ax.collections[1].get_segments(), [[(2, 250), row] for row in nearest]
    )
    assert set(map(tuple, nearest)) <= set(map(tuple, ax.collections[0].get_offsets()))
    assert ax.get_xlim()[1] > 2
    assert "5 of 40 rows drawn" in ax.get_title()


@pytest.mark.filterwarnings("ignore:Held-out rows")
def test_names_stay_text_and_twelve_classes_differ_in_colour_and_shape():
    X = pd.DataFrame(ROWS, columns=[MATHS, "y" + MATHS]).assign(id=range(40))
    X.iloc[3, 0] = np.nan
    y = pd.Series([f"{MATHS}{at % 12:02}" for at in range(40)], name="t" + MATHS)
    ax = plot.neighbours(nearkin.AutoKNNClassifier(1).fit(X, y), X, y, (0.5, 250), axes())
    FigureCanvasAgg(ax.figure).draw()
    assert (ax.get_xlabel(), ax.get_ylabel()) == (MATHS, "y" + MATHS)
    assert "39 of 40 rows" in ax.get_title()
    legend = ax.get_legend()
    assert [text.get_text() for text in legend.get_texts()] == sorted(set(y))
    assert len({key.get_color() for key in legend.legend_handles}) == 12
    assert len({key.get_marker().tobytes() for key in legend.legend_handles}) == 12
    X, y = X.dropna().drop(columns="id"), pd.Series(range(39), name=MATHS)
    for drawn in (
        plot.regression_surface(KNeighborsRegressor().fit(X, y), X, y, axes()),
        plot.distances({MATHS: X}, axes()),
    ):
        FigureCanvasAgg(drawn.figure).draw()


def test_charts_draw_their_figures():
    curve = nearkin.k_curve(KNeighborsClassifier(), ROWS, LABELS, ks=range(1, 9), cv=None)
    train, validation, best, root = plot.k_curve(curve, 49, axes()).lines
    assert train.get_ydata().tolist() == curve.train.tolist()
    assert validation.get_ydata().tolist() == curve.validation.tolist()
    assert (best.get_xdata()[0], root.get_xdata()[0]) == (curve.best_k, 7)
    tables = {d: np.random.default_rng(d).random((100, d)) for d in (2, 20, 200)}
    widths = [line.get_ydata().sum() for line in plot.distances(tables, axes()).lines]
    assert widths[0] > 2 * widths[1] > 4 * widths[2]
    errors = plot.residuals([3, 5], [4, 2], axes()).collections[0].get_offsets()
    assert errors.tolist() == [[4, -1], [2, 3]]


def test_without_axes_a_figure_is_made():
    pyplot.switch_backend("agg")
    ax = plot.decision_boundary(KNeighborsClassifier(1).fit([[1, 2]], ["a"]), [[1, 2]], ["a"])
    assert ax.figure is pyplot.gcf()
    assert ax.get_xlim()[0] < 1 < ax.get_xlim()[1]
    pyplot.close(ax.figure)


def test_what_cannot_be_drawn_is_refused():
    model = KNeighborsClassifier().fit(ROWS, LABELS)
    with pytest.raises(TypeError, match="decision_boundary"):
        plot.regression_surface(model, ROWS, LABELS)
    with pytest.raises(TypeError, match="regression_surface"):
        plot.decision_boundary(KNeighborsRegressor().fit(ROWS, LABELS), ROWS, LABELS)
    with pytest.raises(TypeError, match="always standardises"):
        plot.compare_scaling(nearkin.AutoKNNClassifier(), ROWS, LABELS)
    with pytest.raises(ValueError, match="40 rows but y has 5"):
        plot.decision_boundary(model, ROWS, LABELS[:5])
    with pytest.raises(ValueError, match="X has 4 columns"):
        plot.decision_boundary(model, np.tile(ROWS, 2), LABELS)
    with pytest.raises(ValueError, match="training rows"):
        plot.neighbours(model, ROWS[:9], LABELS[:9], (0, 0))
    with pytest.raises(ValueError, match="two finite numbers"):
        plot.neighbours(model, ROWS, LABELS, (0, np.nan))
    with pytest.raises(ValueError, match="each of 3"):
        plot.compare_k(model, ROWS, LABELS, ax=axes())


def test_calibration_draws_how_often_each_probability_came_true():
    rows = {"x": ["p"] * 300 + ["q"] * 300}
    y = np.array(["rare"] * 30 + ["usual"] * 270 + ["rare"] * 180 + ["usual"] * 120)
    model = nearkin.AutoKNNClassifier().fit(rows, y)
    ax = plot.calibration(model, rows, y, axes())
    np.testing.assert_allclose(ax.lines[1].get_xydata(), [[0.1, 0.1], [0.6, 0.6]], atol=0.02)
    assert ax.get_xlabel() == "probability of rare"
    said, seen = plot.calibration(model, ax=axes()).lines[1].get_data()
    assert abs(said - seen).mean() < 0.15
    with pytest.raises(ValueError, match="Give X and y"):
        plot.calibration(KNeighborsClassifier().fit(ROWS, LABELS))


@pytest.mark.parametrize("as_frame", [False, True])
def test_iris_is_drawn_over_two_columns_with_the_others_held_and_stated(as_frame):
    X, y = load_iris(return_X_y=True, as_frame=as_frame)
    model = make_pipeline(StandardScaler(), KNeighborsClassifier(15)).fit(X, y)
    ax = plot.decision_boundary(
        model, X, y, axes(), columns=(2, 0), at={list(X)[3] if as_frame else 3: 2}
    )
    points = np.random.default_rng(0).uniform((1, 4.5), (7, 7.5), (200, 2))
    rows = np.column_stack([points[:, 1], np.full(200, 3), points[:, 0], np.full(200, 2)])
    said = model.predict(pd.DataFrame(rows, columns=X.columns) if as_frame else rows)
    tints = [to_rgb(style.tint(code)) for code in said]
    assert (abs(colours(ax, points) - tints).max(axis=1) < 0.01).mean() > 0.93
    assert "= 3 (median)" in ax.texts[0].get_text()
    assert ax.texts[0].get_text().endswith("= 2")
    query = [6, 2.7, 5.1, 1.6]
    ax = plot.neighbours(model, X, y, query, axes())
    assert ax.get_xlabel() in ("x2", "petal length (cm)")
    nearest = cdist([query], X, "seuclidean", V=np.var(X, axis=0))[0].argsort()[:15]
    counts = np.bincount(y[nearest])
    assert {f"class 1: {counts[1]}", f"class 2: {counts[2]}"} == set(
        ax.get_title().split("\n")[1].split(", ")
    )


def test_a_category_is_held_at_its_commonest_value():
    X = pd.DataFrame(ROWS, columns=["a", "b"]).assign(town=["Ayr"] * 10 + ["Bath"] * 30)
    model = nearkin.AutoKNNRegressor(3).fit(X, ROWS.sum(axis=1) + 300 * (X.town == "Ayr"))
    ax = plot.regression_surface(model, X, ROWS.sum(axis=1), axes(), columns=["b"])
    xs, ys = ax.lines[0].get_data()
    rows = pd.DataFrame({"a": X.a.median(), "b": xs[200:-200], "town": "Bath"})
    np.testing.assert_array_equal(ys[200:-200], model.predict(rows))
    assert "town = Bath (commonest)" in ax.texts[0].get_text()
    with pytest.raises(ValueError, match="'town' is a category"):
        plot.regression_surface(model, X, ROWS[:, 0], columns=["a", "town"])


def test_regression_on_one_column_is_a_curve():
    X, y = [[0], [1], [4]], [10, 20, 60]
    model = KNeighborsRegressor(2).fit(X, y)
    xs, ys = plot.regression_surface(model, X, y, axes()).lines[0].get_data()
    np.testing.assert_array_equal(ys, np.where(xs < 2, 15, 40))
    title = plot.neighbours(model, X, y, 3, axes()).get_title()
    assert title == "k = 2 predicts 40\nneighbours from 20 to 60"
    assert len(plot.compare_k(model, X, y, (1, 3), axes(2))[1].lines) == 1


def test_neighbours_too_near_to_see_get_a_close_up_and_lie_above_the_query():
    rows = np.vstack([ROWS, [[0.5, 250], [0.501, 250.1]]])
    model = KNeighborsClassifier(2).fit(rows, y := np.append(LABELS, [0, 0]))
    ax = plot.neighbours(model, rows, y, (0.5, 250.05), axes())
    (inset,) = ax.child_axes
    assert len(inset.collections[0].get_offsets()) == 2
    assert np.ptp(inset.get_xlim()) < 0.01
    assert max(line.zorder for line in inset.lines) < inset.collections[0].zorder


def test_long_names_keep_the_part_in_which_they_differ():
    stem = "Customer complaint about the billing of "
    names = style.short_names([stem + "returns", stem + "delivery", "x" * 60 + "1", "x" * 60], 24)
    assert names[:2] == ["Customer…returns", "Customer…delivery"]
    assert len(set(names)) == 4
    assert max(map(len, names)) <= 24
