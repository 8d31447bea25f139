import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn.neighbors
from hypothesis import given
from hypothesis import strategies as st
from oracle import all_distances

import nearkin
from nearkin import BallTree, KDTree
from nearkin.models.estimators import radii

METRICS = [
    ("KDTree", {}),
    ("KDTree", {"metric": "manhattan"}),
    ("KDTree", {"p": 3}),
    ("BallTree", {"metric": "haversine"}),
    ("BallTree", {"metric": "seuclidean", "V": np.array([1.0, 9.0])}),
]


def sample(seed=0):
    return np.split(np.random.default_rng(seed).uniform(-1.5, 1.5, (140, 2)), [100])


@pytest.mark.parametrize(("name", "options"), METRICS)
def test_answers_equal_scikit_learns(name, options):
    rows, queries = sample()
    ours, theirs = (getattr(home, name)(rows, **options) for home in (nearkin, sklearn.neighbors))
    np.testing.assert_allclose(ours.query(queries, 4), theirs.query(queries, 4))
    for r in (0.4, np.linspace(0, 1, 40)):
        found, expected = (
            tree.query_radius(queries, r, True, sort_results=True) for tree in (ours, theirs)
        )
        for lists, wanted in zip(found, expected, strict=True):
            assert (lists.dtype, lists.shape) == (wanted.dtype, wanted.shape)
            assert list(map(len, lists)) == list(map(len, wanted))
            np.testing.assert_allclose(np.concatenate(lists), np.concatenate(wanted))
    np.testing.assert_allclose(ours.kernel_density(queries, 1), theirs.kernel_density(queries, 1))
    np.testing.assert_array_equal(ours.data, theirs.data)


@given(seed=st.integers(0, 10**6))
def test_each_query_can_have_its_own_radius(seed, monkeypatch):
    monkeypatch.setattr(radii, "BATCH_CELLS", 200)
    rows, queries = sample(seed)
    r = np.random.default_rng(seed).choice([0, 0.3, 0.31, 0.35, 1, np.inf], len(queries))
    is_near = all_distances(rows, queries) <= r[:, None]
    tree = KDTree(rows)
    assert [sorted(ids) for ids in tree.query_radius(queries, r)] == [
        np.flatnonzero(own).tolist() for own in is_near
    ]
    assert tree.query_radius(queries, r, count_only=True).tolist() == is_near.sum(axis=1).tolist()


@pytest.mark.parametrize(("name", "options"), METRICS)
@pytest.mark.parametrize(
    ("maker", "user"),
    [(nearkin, nearkin), (sklearn.neighbors, nearkin), (nearkin, sklearn.neighbors)],
)
def test_estimators_fit_on_a_tree_and_take_its_metric(name, options, maker, user):
    rows, queries = sample()
    tree = getattr(maker, name)(rows, **options)
    expected = getattr(sklearn.neighbors, name)(rows, **options).query(queries, 5)
    np.testing.assert_allclose(user.NearestNeighbors().fit(tree).kneighbors(queries), expected)


def test_every_estimator_takes_a_tree_and_its_own_metric_comes_first():
    (rows, queries), y = sample(), np.arange(100) % 3
    for name in ("KNeighborsClassifier", "KNeighborsRegressor", "RadiusNeighborsRegressor"):
        first, second = (getattr(nearkin, name)(p=1).fit(X, y) for X in (rows, KDTree(rows)))
        np.testing.assert_array_equal(first.predict(queries), second.predict(queries))
    detector = nearkin.LocalOutlierFactor()
    np.testing.assert_array_equal(detector.fit_predict(BallTree(rows)), detector.fit_predict(rows))


def test_columns_go_by_position():
    tree = KDTree(pd.DataFrame({"lat": [0, 5], "lon": [0, 5]}))
    assert tree.query(pd.DataFrame({"y": [4], "x": [4]}), return_distance=False).tolist() == [[1]]


def test_bad_requests_are_named():
    tree = KDTree([[0, 0], [1, 1]])
    with pytest.raises(ValueError, match="k=3 is too large: there are 2 rows"):
        tree.query([[0, 0]], 3)
    with pytest.raises(ValueError, match="there are 1 queries"):
        tree.query_radius([[0, 0]], [1, 2])
    for r in ([1, -1], [1, np.nan]):
        with pytest.raises(ValueError, match="radius must be 0 or more"):
            tree.query_radius([[0, 0], [1, 1]], r)
    with pytest.raises(ValueError, match="row 1, column 0 is NaN"):
        tree.query_radius([[0, 0], [np.nan, 1]], [2, 1])


def test_a_saved_or_pickled_tree_answers_the_same(tmp_path):
    rows, queries = sample()
    tree = BallTree(rows, metric="haversine", sample_weight=np.arange(100))
    tree.save(tmp_path / "tree")
    for twin in (nearkin.load(tmp_path / "tree"), pickle.loads(pickle.dumps(tree))):
        assert type(twin) is BallTree
        np.testing.assert_array_equal(twin.query(queries, 3), tree.query(queries, 3))
        assert twin.sum_weight == 4950
