"""Regions against a brute-force vote, `predict`, and geometry done by hand."""

import numpy as np
import pandas as pd
import pytest
import shapely
import sklearn.neighbors
from hypothesis import given
from hypothesis import strategies as st
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler, StandardScaler

import nearkin
from nearkin import KNeighborsClassifier, decision_regions
from nearkin.regions import bisectors, prediction_grid, voronoi_cells
from nearkin.regions.contours import traced_regions
from nearkin.regions.grid import label_grid

BOX = (-3, -2.5, 3.5, 3)
SEEDS = st.integers(0, 2**32 - 1)


def circle(random, count):
    angles = 2 * np.pi * np.arange(min(count, 16)) / min(count, 16)
    return np.resize(np.column_stack([np.cos(angles), np.sin(angles)]), (count, 2))


LAYOUTS = {
    "scattered": lambda random, count: random.normal(size=(count, 2)),
    "lattice": lambda random, count: random.integers(-2, 3, (count, 2)) * 1.0,
    "tenths": lambda random, count: random.integers(-4, 5, (count, 2)) * 0.1,
    "diagonal": lambda random, count: random.normal(size=(count, 1)) * [1, 0.3],
    "upright": lambda random, count: random.integers(-9, 9, (count, 1)) * [0, 0.25],
    "one place": lambda random, count: np.ones((count, 2)),
    "beyond the box": lambda random, count: random.normal(size=(count, 2)) * 20,
    "circle": circle,
}


def brute_vote(rows, labels, queries, k, ties):
    distances = np.square(queries[:, None] - rows).sum(axis=2)
    for votes in labels[np.argsort(distances, axis=1, kind="stable")[:, :k]].tolist():
        yield max(votes if ties == "nearest" else sorted(votes), key=votes.count)


def inside(bounds, count=400):
    return np.random.default_rng(1).uniform(bounds[:2], bounds[2:], (count, 2))


def assert_tiles(regions, bounds):
    shapes, box = list(regions.values()), shapely.box(*bounds)
    assert shapely.is_valid(shapes).all()
    assert {shape.geom_type for shape in shapes} <= {"Polygon", "MultiPolygon"}
    assert shapely.area(shapes).sum() == pytest.approx(box.area, rel=1e-9)
    assert shapely.union_all(shapes).symmetric_difference(box).area <= 1e-9 * box.area


def agreement(regions, points, labels):
    found = zip(points, labels, strict=True)
    return np.mean([shapely.intersects_xy(regions.get(label), *point) for point, label in found])


@pytest.mark.parametrize("layout", LAYOUTS)
@given(SEEDS, st.sampled_from(["first", "nearest"]))
def test_polygons_tile_the_box_and_equal_a_brute_force_vote(layout, seed, ties):
    random = np.random.default_rng(seed)
    count = int(random.integers(1, 26))
    rows, k = LAYOUTS[layout](random, count), min(count, int(random.choice([1, 2, 3, 4, 7, 30])))
    labels = random.integers(random.choice([2, 3, 12]), size=count)
    regions = decision_regions(KNeighborsClassifier(k, ties=ties).fit(rows, labels), BOX)
    assert regions.exact
    assert_tiles(regions, BOX)
    points = np.vstack([inside(BOX, 150), inside((-0.5, -0.5, 0.5, 0.5), 150)])
    assert agreement(regions, points, brute_vote(rows, labels, points, k, ties)) == 1


@pytest.mark.parametrize(("count", "k"), [(2000, 1), (300, 15)])
def test_many_rows_are_exact_right_up_to_their_borders(count, k):
    random = np.random.default_rng(2)
    rows = random.normal(size=(count, 2))
    labels = np.digitize(rows[:, 0] + random.normal(size=count) / 2, [-0.5, 0.5])
    regions = decision_regions(KNeighborsClassifier(k).fit(rows, labels), BOX)
    corners = random.choice(shapely.get_coordinates(regions[1]), 500)
    points = np.clip(corners + random.normal(size=(500, 2)) * 1e-6, BOX[:2], BOX[2:])
    assert regions.exact
    assert agreement(regions, points, brute_vote(rows, labels, points, k, "first")) == 1


def test_two_leaves_are_divided_by_their_perpendicular_bisector():
    model = KNeighborsClassifier(1).fit([[10, 18], [9, 14]], ["Oak", "Maple"])
    regions = decision_regions(model, bounds=(0, 0, 20, 20))
    border = shapely.get_coordinates(regions["Oak"] & regions["Maple"])
    np.testing.assert_allclose(border @ [1, 4], 73.5, rtol=1e-9)
    assert regions["Oak"].area == pytest.approx(20 * (20 - 15.875))


UNITS = (1.7e9 - 3, -0.004, 1.7e9 + 3, 0.004)
SCALING = {
    "standardised": lambda: make_pipeline(StandardScaler(), KNeighborsClassifier(3)),
    "rotated": lambda: make_pipeline(MinMaxScaler(), PCA(), "passthrough", KNeighborsClassifier(4)),
    "projected": lambda: make_pipeline(StandardScaler(), PCA(1), KNeighborsClassifier(3)),
    "encoded": lambda: make_pipeline(nearkin.TableEncoder(), KNeighborsClassifier(3)),
    "scikit-learn's": lambda: make_pipeline(
        StandardScaler(), make_pipeline(sklearn.neighbors.KNeighborsClassifier(3))
    ),
    "auto": lambda: nearkin.AutoKNNClassifier(
        4, weights="uniform", metric="euclidean", learn_weights=False
    ),
    "one weighted vote": lambda: KNeighborsClassifier(1, weights="distance"),
}


@pytest.mark.parametrize("name", SCALING)
def test_polygons_are_in_the_users_units(name):
    random = np.random.default_rng(3)
    frame = pd.DataFrame(random.uniform(UNITS[:2], UNITS[2:], (40, 2)), columns=["time", "size"])
    if name in ("encoded", "auto"):
        frame.loc[::9, "size"] = np.nan
        frame["id"] = range(40)
    model = SCALING[name]().fit(frame, random.choice(["a", "b", "c"], 40))
    regions, points = decision_regions(model, UNITS), inside(UNITS)
    assert regions.exact
    assert shapely.is_valid(list(regions.values())).all()
    assert (
        agreement(regions, points, model.predict(pd.DataFrame(points, columns=["time", "size"])))
        == 1
    )


OTHERS = {
    "manhattan": lambda: KNeighborsClassifier(3, metric="manhattan"),
    "weighted": lambda: KNeighborsClassifier(5, weights="distance"),
    "balanced": lambda: KNeighborsClassifier(4, class_weight="balanced"),
    "bent": lambda: make_pipeline(FunctionTransformer(np.tanh), KNeighborsClassifier(1)),
    "radius": lambda: nearkin.RadiusNeighborsClassifier(1.0, outlier_label="most_frequent"),
    "auto": lambda: nearkin.AutoKNNClassifier(3, weights="gaussian"),
}


@pytest.mark.parametrize("name", OTHERS)
def test_other_models_get_contours_that_hold_every_grid_point(name):
    random = np.random.default_rng(4)
    model = OTHERS[name]().fit(random.normal(size=(20, 2)), random.integers(3, size=20))
    regions = decision_regions(model, BOX, resolution=60)
    assert not regions.exact
    assert_tiles(regions, BOX)
    axes = np.meshgrid(np.linspace(BOX[0], BOX[2], 60), np.linspace(BOX[1], BOX[3], 60))
    points = np.column_stack([axis.ravel() for axis in axes])
    assert agreement(regions, points, model.predict(points)) == 1


@given(SEEDS, st.integers(2, 12), st.integers(1, 6))
def test_contours_of_any_grid_tile_the_square(seed, side, classes):
    labels = np.random.default_rng(seed).integers(classes, size=side * side)
    grid = np.unique(labels, return_inverse=True)[1].reshape(side, side)
    regions = dict(enumerate(traced_regions(grid)))
    assert_tiles(regions, (0, 0, 1, 1))
    points = np.indices(grid.shape).reshape(2, -1)[::-1].T / (side - 1)
    assert agreement(regions, points, grid.ravel()) == 1


def test_a_survey_follows_a_thin_spur_and_predicts_few_points():
    def predict(points):
        asked.append(len(points))
        x, y = points.T
        is_spur = (abs(y - 0.3 - x / 3) < 0.002) & (x < 0.9)
        return np.where(is_spur | (np.hypot(x, y - 0.3) < 0.2), "a", np.where(y < x * x, "b", "c"))

    asked = []
    labels, grid = label_grid(predict, 500)
    assert sum(asked) < 500**2 / 8
    expected = predict(np.indices(grid.shape).reshape(2, -1)[::-1].T / 499)
    np.testing.assert_array_equal(labels[grid].ravel(), expected)


@pytest.mark.parametrize("limit", ["MOST_ENTRIES", "MOST_SEGMENTS"])
def test_too_intricate_a_boundary_gets_contours(monkeypatch, limit):
    monkeypatch.setattr(bisectors, limit, 20)
    model = KNeighborsClassifier(1).fit(inside(BOX, 50), np.arange(50) % 2)
    assert not decision_regions(model, BOX, resolution=20).exact


def test_rows_without_weight_get_no_region():
    model = KNeighborsClassifier(1).fit([[0, 0], [1, 0], [2, 0]], list("abc"), [1, 0, 3])
    regions = decision_regions(model, (0, 0, 2, 1))
    assert {label: shape.area for label, shape in regions.items()} == {"a": 1, "c": 1}


def test_voronoi_cells_equal_those_of_geos():
    rows = inside(BOX, 60)
    cells = voronoi_cells(nearkin.KNeighborsRegressor(5).fit(rows, rows[:, 0]), BOX)
    box = shapely.box(*BOX)
    expected = shapely.voronoi_polygons(shapely.multipoints(rows), extend_to=box, ordered=True)
    for row, cell in enumerate(expected.geoms):
        assert cells[row].symmetric_difference(cell & box).area < 1e-8


@pytest.mark.parametrize("layout", LAYOUTS)
@given(SEEDS, st.sampled_from([0, 1e-13, 1e-9]))
def test_voronoi_cells_are_those_that_bisectors_cut(layout, seed, jitter):
    random = np.random.default_rng(seed)
    rows = LAYOUTS[layout](random, int(random.integers(1, 26)))
    rows = rows + jitter * random.normal(size=rows.shape)
    model = KNeighborsClassifier(1).fit(rows, np.arange(len(rows)))
    cells, cut = voronoi_cells(model, BOX), decision_regions(model, BOX)
    assert_tiles(cells, BOX)
    for row in cells.keys() | cut.keys():
        own, other = (each.get(row, shapely.Polygon()) for each in (cells, cut))
        assert own.area == pytest.approx(other.area, abs=1e-2 if jitter else 1e-8)


def test_voronoi_cells_of_scattered_rows_need_no_bisectors(monkeypatch):
    monkeypatch.setattr(bisectors, "MOST_ENTRIES", 0)
    rows = inside(BOX, 3000)
    cells = voronoi_cells(nearkin.KNeighborsRegressor(5).fit(rows, rows[:, 0]), BOX)
    assert list(cells) == list(range(len(rows)))
    assert shapely.contains_xy(list(cells.values()), *rows.T).all()


def test_a_grid_is_indexed_by_y_then_x():
    model = nearkin.KNeighborsRegressor(1).fit([[0, 0], [4, 0], [0, 2], [4, 2]], [1, 2, 3, 4])
    xs, ys, values = prediction_grid(model, (0, 0, 4, 2), 2)
    assert (xs.tolist(), ys.tolist(), values.tolist()) == ([0, 4], [0, 2], [[1, 2], [3, 4]])


def test_what_cannot_be_drawn_is_refused():
    rows, labels = inside(BOX, 12), np.arange(12) % 2
    model = KNeighborsClassifier().fit(rows, labels)
    for bounds in (0, 0, 0, 1), (0, 0, 1), (0, 0, np.nan, 1), (1e16, 0, 1e16 + 2, 1):
        with pytest.raises(ValueError, match="bounds"):
            decision_regions(model, bounds)
    with pytest.raises(ValueError, match="resolution"):
        decision_regions(model, BOX, 1)
    with pytest.raises(NotFittedError):
        decision_regions(KNeighborsClassifier(), BOX)
    with pytest.raises(TypeError, match="regression_surface"):
        decision_regions(nearkin.KNeighborsRegressor().fit(rows, labels), BOX)
    with pytest.raises(ValueError, match="uses 4 columns"):
        decision_regions(KNeighborsClassifier().fit(np.tile(rows, 2), labels), BOX)
    with pytest.raises(ValueError, match="several outputs"):
        decision_regions(KNeighborsClassifier().fit(rows, np.column_stack([labels] * 2)), BOX)
    with pytest.raises(ValueError, match="Euclidean"):
        voronoi_cells(KNeighborsClassifier(p=1).fit(rows, labels), BOX)
    table = {"size": rows[:, 0], "colour": ["red", "red", "blue"] * 4}
    with pytest.raises(ValueError, match="'colour' is a category"):
        decision_regions(nearkin.AutoKNNClassifier().fit(table, labels), BOX)


@pytest.mark.parametrize("k", [3, 15])
def test_unscaled_ages_and_salaries_get_exact_regions(k):
    random, bounds = np.random.default_rng(0), (15, 1e4, 63, 1.55e5)
    rows = np.column_stack([random.integers(18, 60, 200), random.integers(15, 150, 200) * 1000.0])
    model = KNeighborsClassifier(k).fit(rows, random.integers(2, size=200))
    regions, points = decision_regions(model, bounds), inside(bounds)
    assert regions.exact
    assert agreement(regions, points, model.predict(points)) == 1
