import numpy as np
import pytest
import sklearn.neighbors
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import nearkin
from nearkin import LocalOutlierFactor


def factors(rows, k=20, **options):
    return -LocalOutlierFactor(k, **options).fit(rows).negative_outlier_factor_


@parametrize_with_checks([LocalOutlierFactor(5), LocalOutlierFactor(5, novelty=True)])
def test_scikit_learn_checks_of_the_outlier_factor(estimator, check):
    check(estimator)


@given(
    seed=st.integers(0, 10**6),
    k=st.integers(1, 25),
    metric=st.sampled_from(["minkowski", "manhattan", "cosine"]),
    contamination=st.sampled_from(["auto", 0.1]),
)
def test_scores_equal_scikit_learns(seed, k, metric, contamination):
    rows, queries = np.split(np.random.default_rng(seed).standard_t(3, (150, 4)), [120])
    ours, theirs = (
        module.LocalOutlierFactor(k, metric=metric, contamination=contamination, novelty=True)
        for module in (nearkin, sklearn.neighbors)
    )
    ours.fit(rows), theirs.fit(rows)
    np.testing.assert_allclose(ours.negative_outlier_factor_, theirs.negative_outlier_factor_)
    np.testing.assert_allclose(
        ours.decision_function(queries), theirs.decision_function(queries), atol=1e-7
    )


@pytest.mark.parametrize("columns", [1, 2, 10])
@pytest.mark.parametrize("copies", [21, 100, 3000])
def test_a_heap_of_copies_makes_no_outliers_of_the_rows_around_it(columns, copies):
    cloud = np.random.default_rng(0).random((500, columns))
    rows = np.vstack([np.full((1, columns), 9.0), cloud, np.full((copies, columns), 0.5)])
    found = factors(rows)
    assert found[0] > 10
    assert found[1:].max() < 1.2 * factors(cloud).max()
    np.testing.assert_allclose(found[-copies:], 1)


def test_an_outlier_is_found_where_every_other_row_repeats():
    two_heaps = factors([[0.0]] * 100 + [[1.0]] * 100 + [[51.0]])
    np.testing.assert_allclose(two_heaps, [1] * 200 + [50])
    np.testing.assert_allclose(factors([[0.0]] * 100 + [[3.0]]), [1] * 100 + [20])
    np.testing.assert_allclose(factors(np.ones((50, 2))), 1)


def test_new_rows_near_a_heap_are_ordinary():
    rows = np.vstack([np.random.default_rng(0).normal(size=(300, 2)), np.zeros((50, 2))])
    model = LocalOutlierFactor(novelty=True).fit(rows)
    assert model.predict([[0, 0], [1e-3, 0], [0.1, 0.1], [8, 8]]).tolist() == [1, 1, 1, -1]


def test_copies_among_precomputed_distances():
    rows = np.vstack([np.random.default_rng(0).normal(size=(100, 2)), np.zeros((30, 2))])
    found = factors(cdist(rows, rows), 5, metric="precomputed")
    np.testing.assert_allclose(found, factors(rows, 5))
    model = LocalOutlierFactor(5, metric="precomputed")
    make_pipeline(nearkin.KNeighborsTransformer(n_neighbors=5), model).fit(rows)
    assert -model.negative_outlier_factor_.min() < 2 * found.max()


def test_recall_reaches_the_index_of_every_name(monkeypatch):
    seen, build = [], nearkin.Index.__init__

    def noted(index, *arguments, **options):
        build(index, *arguments, **options)
        seen.append(index.recall)

    monkeypatch.setattr(nearkin.Index, "__init__", noted)
    rows = np.random.default_rng(0).normal(size=(50, 3))
    LocalOutlierFactor(recall=0.9).fit(rows)
    nearkin.BallTree(rows, recall=0.8)
    nearkin.outliers(rows, recall=0.7)
    assert seen[:3] == [0.9, 0.8, 0.7]


def test_distances_that_give_no_density_are_refused():
    with pytest.raises(ValueError, match="can be negative"):
        factors(np.eye(4), 2, metric="inner_product")
    with pytest.raises(ValueError, match="Row 3 has a distance to fewer than 2 rows"):
        factors([[1, 2], [2, 3], [3, 5], [np.nan, np.nan]], 2, metric="nan_euclidean")


def test_a_saved_detector_scores_the_same(tmp_path):
    rows, queries = np.split(np.random.default_rng(0).normal(size=(120, 3)).round(), [100])
    model = LocalOutlierFactor(4, novelty=True, contamination=0.1).fit(rows)
    model.save(tmp_path / "detector")
    twin = nearkin.load(tmp_path / "detector")
    np.testing.assert_array_equal(twin.decision_function(queries), model.decision_function(queries))
    np.testing.assert_array_equal(twin.negative_outlier_factor_, model.negative_outlier_factor_)
