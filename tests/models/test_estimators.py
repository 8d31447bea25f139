"""The estimators against scikit-learn's, inside its tools, and on votes with known answers."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn.neighbors
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble
from sklearn.cluster import DBSCAN
from sklearn.datasets import load_diabetes, load_wine, make_blobs
from sklearn.manifold import TSNE, Isomap
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import nearkin
from nearkin import KNeighborsClassifier, KNeighborsRegressor
from nearkin.models import voting
from nearkin.models.estimators import radii

CLASSES = [name for name in nearkin.models.estimators.__all__ if "Neighbors" in name]


def column(*values):
    return np.array(values, float)[:, None]


def both(name, *first, **parameters):
    return [getattr(module, name)(*first, **parameters) for module in (nearkin, sklearn.neighbors)]


def expected_failures(estimator):
    if not isinstance(estimator, nearkin.RadiusNeighborsClassifier):
        return {}
    reason = "the check asks about points with no row within the default radius"
    return {
        f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")
    }


@parametrize_with_checks(
    [getattr(nearkin, name)() for name in CLASSES], expected_failed_checks=expected_failures
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", CLASSES)
def test_parameters_and_fitted_attributes_include_scikit_learns(name):
    X, y = load_wine(return_X_y=True, as_frame=True)
    ours, theirs = (model.fit(X, y) for model in both(name, p=3))
    assert theirs.get_params().items() <= ours.get_params().items()
    for attribute in (key for key in vars(theirs) if key.endswith("_")):
        np.testing.assert_equal(getattr(ours, attribute), getattr(theirs, attribute))


@pytest.mark.parametrize("name", [name for name in CLASSES if name.endswith(("ifier", "essor"))])
@pytest.mark.parametrize("weights", ["uniform", "distance", lambda d: 1 / (1 + d * d)])
@given(seed=st.integers(0, 10**6), outputs=st.sampled_from([(), (2,)]), own=st.booleans())
def test_predictions_equal_scikit_learns(name, weights, seed, outputs, own, monkeypatch):
    monkeypatch.setattr(voting, "TALLY_CELLS", 16)
    random = np.random.default_rng(seed)
    X, y = random.random((60, 3)), random.integers(4, size=(60, *outputs))
    y = np.array(list("dcba"))[y] if name.endswith("ifier") else y * 1.5
    queries = None if own else np.vstack([X[:2], random.random((9, 3))])
    ours, theirs = (model.fit(X, y) for model in both(name, weights=weights))
    if name.endswith("ifier"):
        assert_array_equal(ours.predict(queries), theirs.predict(queries))
        assert_allclose(ours.predict_proba(queries), theirs.predict_proba(queries), atol=1e-12)
    else:
        assert_allclose(ours.predict(queries), theirs.predict(queries), atol=1e-12)


class TestKnownVotes:
    def test_a_tie_goes_to_the_first_class_or_the_nearest_row(self):
        X, y = column(1, 3), ["b", "a"]
        assert KNeighborsClassifier(2).fit(X, y).predict([[0]]) == ["a"]
        assert KNeighborsClassifier(2, ties="nearest").fit(X, y).predict([[0]]) == ["b"]

    def test_the_nearest_row_decides_only_among_the_tied(self):
        model = KNeighborsClassifier(5, ties="nearest").fit(column(1, 2, 3, 4, 5), list("acbbc"))
        assert model.predict([[0]]) == ["c"]

    def test_exact_matches_share_the_whole_vote(self):
        model = KNeighborsRegressor(3, weights="distance").fit(column(0, 0, 1), [1, 3, 100])
        assert model.predict([[0]]) == [2.0]

    def test_sample_weight_multiplies_votes(self):
        model = KNeighborsClassifier(3).fit(column(0, 1, 2), list("aab"), sample_weight=[1, 1, 5])
        assert model.predict([[0]]) == ["b"]
        assert_allclose(model.predict_proba([[0]]), [[2 / 7, 5 / 7]])

    def test_a_row_without_weight_takes_no_neighbours_place(self):
        model = KNeighborsRegressor(1, weights="distance").fit(
            column(0, 1, 5), [9, 2, 3], [0, 1, 1]
        )
        assert model.predict([[0]]) == [2.0]
        assert_array_equal(model.predict(None), [2, 3, 2])

    def test_weights_within_a_radius_equal_repeated_rows(self):
        X, y, copies = column(0, 1, 2, 3), np.array(list("abab")), [0, 3, 2, 1]
        weighted = nearkin.RadiusNeighborsClassifier(2).fit(X, y, copies)
        repeated = sklearn.neighbors.RadiusNeighborsClassifier(2).fit(
            X.repeat(copies, 0), y.repeat(copies)
        )
        assert_allclose(weighted.predict_proba(X), repeated.predict_proba(X))

    def test_class_weights_by_label(self):
        model = KNeighborsClassifier(1, class_weight={"0": 0}).fit(column(0, 1), ["0", "1"])
        assert model.predict([[0]]) == ["1"]
        with pytest.raises(ValueError, match=r"names \[0\], but the classes are"):
            model.set_params(class_weight={0: 2}).fit(column(0, 1), ["0", "1"])

    def test_balanced_classes(self):
        model = KNeighborsClassifier(3, class_weight="balanced")
        model.fit(column(*range(10)), ["a"] * 9 + ["b"])
        assert model.predict([[9]]) == ["b"]
        assert_allclose(model.predict_proba([[9]])[0, 1], 9 / 11)

    def test_leave_one_out(self):
        X, y = column(0, 1, 2.5, 10, 11, 12.5), list("aaabbb")
        assert [KNeighborsClassifier(k).fit(X, y).score(None, y) for k in (1, 3, 5)] == [1, 1, 0]

    @pytest.mark.usefixtures("either_path")
    def test_a_row_that_shares_no_column_gets_no_vote(self):
        X = [[0, np.nan], [3, 4], [np.nan, 7]]
        for weights, expected in (("distance", 4 / 3), ("uniform", 1.5)):
            model = KNeighborsRegressor(3, weights=weights, metric="nan_euclidean").fit(
                X, [1, 2, 3]
            )
            assert_allclose(model.predict([[1, np.nan]]), [expected])

    def test_extremes_of_k(self):
        X, y = load_wine(return_X_y=True)
        assert KNeighborsClassifier(1).fit(X, y).score(X, y) == 1
        assert set(KNeighborsClassifier(len(y)).fit(X, y).predict(X)) == {np.bincount(y).argmax()}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.fit([[0, 1], [np.nan, 2]], [0, 1]), "row 1, column 0 is NaN"),
        (
            lambda m: m.fit(pd.DataFrame({"a": [1, 2], "b": [3, "x"]}), [0, 1]),
            "row 1, column 1 is 'x'",
        ),
        (lambda m: m.fit(column(0, 1), ["a", None]), "row 1 is None"),
        (lambda m: m.fit(column(0, 1), [0, 1, 2]), "2 rows but y has 3"),
        (lambda m: m.fit(column(0, 1), [0, 1], [1, -1]), "row 1 is -1"),
        (
            lambda m: m.set_params(n_neighbors=3).fit(column(0, 1), [0, 1]).predict([[0]]),
            "k=3.*2 rows",
        ),
        (lambda m: m.fit(column(0, 1), [0, 1]).predict([[0, 1]]), "2 features.*expecting 1"),
        (
            lambda m: m.set_params(weights=lambda d: -d).fit(column(0, 1), [0, 1]).predict([[3]]),
            "weight -2",
        ),
        (
            lambda m: m.set_params(weights=np.sum).fit(column(0, 1), [0, 1]).predict([[3]]),
            "one weight for each",
        ),
        (
            lambda m: m.set_params(metric="euclid").fit(column(0, 1), [0, 1]),
            "Unknown metric 'euclid'",
        ),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(KNeighborsClassifier(1))


@pytest.mark.parametrize("own", [False, True])
def test_a_radius_for_each_query(own, monkeypatch):
    monkeypatch.setattr(radii, "BATCH_CELLS", 400)
    X = np.random.default_rng(0).random((60, 2))
    ours, theirs = (
        model.fit(X).radius_neighbors(None if own else X, X[:, 0] ** 3, sort_results=True)[1]
        for model in both("NearestNeighbors", algorithm="kd_tree")
    )
    assert [list(ids) for ids in ours] == [list(ids) for ids in theirs]


def test_scikit_learn_can_be_fitted_on_a_fitted_model():
    X = np.random.default_rng(0).random((30, 2))
    ours = nearkin.NearestNeighbors().fit(X)
    assert_array_equal(
        sklearn.neighbors.NearestNeighbors().fit(ours).kneighbors()[1], ours.kneighbors()[1]
    )


def test_a_failed_refit_leaves_no_mixture_of_old_and_new():
    model = KNeighborsClassifier(1).fit(column(0, 1), [0, 1])
    with pytest.raises(ValueError, match="sample_weight"):
        model.fit(column(5, 6), ["x", "y"], [1, -1])
    with pytest.raises(ValueError, match="not fitted"):
        model.predict([[0]])


def test_later_changes_to_the_callers_arrays_do_not_reach_the_model():
    X, y = column(0, 1), np.array([5.0, 7.0])
    model = KNeighborsRegressor(1).fit(X, y)
    X[:], y[:] = 9, 0
    assert model.predict([[1]]) == [7]


@pytest.mark.parametrize("algorithm", ["auto", "brute", "kd_tree", "ball_tree"])
def test_the_algorithm_is_only_a_hint(algorithm):
    X, y = load_wine(return_X_y=True)
    expected = sklearn.neighbors.KNeighborsClassifier(metric="cosine").fit(X, y).predict(X)
    model = KNeighborsClassifier(metric="cosine", algorithm=algorithm, leaf_size=1).fit(X, y)
    assert_array_equal(model.predict(scipy.sparse.csr_array(X)), expected)


def test_grid_search_in_worker_processes_equals_scikit_learns():
    X, y = load_diabetes(return_X_y=True, as_frame=True)
    grid = {"kneighborsregressor__n_neighbors": [3, 15], "kneighborsregressor__p": [1, 2]}
    ours, theirs = (
        GridSearchCV(make_pipeline(StandardScaler(), model), grid, n_jobs=2).fit(X, y)
        for model in both("KNeighborsRegressor")
    )
    assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"])
    assert_array_equal(pickle.loads(pickle.dumps(ours)).predict(X), ours.predict(X))


@pytest.mark.parametrize(
    ("name", "parameters", "consumer", "method"),
    [
        (
            "RadiusNeighborsTransformer",
            {"radius": 2},
            DBSCAN(2, metric="precomputed"),
            "fit_predict",
        ),
        (
            "KNeighborsTransformer",
            {"n_neighbors": 40},
            Isomap(metric="precomputed", n_neighbors=39),
            "fit_transform",
        ),
        (
            "KNeighborsTransformer",
            {"n_neighbors": 20},
            TSNE(metric="precomputed", perplexity=5, init="random", random_state=0, max_iter=250),
            "fit_transform",
        ),
    ],
)
def test_graphs_feed_other_estimators(name, parameters, consumer, method):
    X, _ = make_blobs(90, 4, random_state=0)
    ours, theirs = (
        getattr(make_pipeline(graph, consumer), method)(X) for graph in both(name, **parameters)
    )
    assert_allclose(abs(ours), abs(theirs), atol=1e-6)


@pytest.mark.parametrize("mode", ["connectivity", "distance"])
@pytest.mark.parametrize("include_self", [True, False, "auto"])
@pytest.mark.parametrize(
    ("name", "size"), [("kneighbors_graph", 4), ("radius_neighbors_graph", 0.4)]
)
def test_graph_functions_equal_scikit_learns(name, size, mode, include_self):
    X = np.random.default_rng(0).random((50, 3))
    ours, theirs = (
        getattr(module, name)(X, size, mode=mode, include_self=include_self)
        for module in (nearkin, sklearn.neighbors)
    )
    assert (type(ours), ours.nnz) == (type(theirs), theirs.nnz)
    assert_allclose(ours.toarray(), theirs.toarray())


@pytest.mark.parametrize("routes", [False, True])
@pytest.mark.parametrize(
    ("family", "rows", "size"), [("K", 150, 5), ("K", 35, 25), ("Radius", 150, 0.6)]
)
@pytest.mark.parametrize("kind", ["Classifier", "Regressor"])
def test_bagging_gives_scikit_learns_results(kind, family, rows, size, routes):
    random = np.random.default_rng(0)
    X, y, queries = (
        random.random((rows, 3)),
        random.integers(3, size=rows) * 1.0,
        random.random((200, 3)),
    )
    with sklearn.config_context(enable_metadata_routing=routes):
        ours, theirs = (
            getattr(ensemble, f"Bagging{kind}")(knn, random_state=0).fit(X, y).predict(queries)
            for knn in both(f"{family}Neighbors{kind}", size)
        )
    assert_allclose(ours, theirs, atol=1e-12)


def test_sample_weight_reaches_fit_through_a_pipeline_and_through_routing():
    X, y, weights = column(0, 1, 2), list("aab"), [1, 1, 5]
    plain = make_pipeline(KNeighborsClassifier(3))
    plain.fit(X, y, kneighborsclassifier__sample_weight=weights)
    assert_allclose(plain.predict_proba([[0]]), [[2 / 7, 5 / 7]])
    with sklearn.config_context(enable_metadata_routing=True):
        routed = make_pipeline(KNeighborsClassifier(3).set_fit_request(sample_weight=True))
        routed.fit(X, y, sample_weight=weights)
        assert_allclose(routed.predict_proba([[0]]), [[2 / 7, 5 / 7]])


def test_rewriting_the_file_that_the_rows_were_mapped_from_changes_nothing(tmp_path):
    rows, path = np.random.default_rng(0).random((2**16, 64)), tmp_path / "rows.npy"  # 32 MiB
    np.save(path, rows)
    model = KNeighborsRegressor(1).fit(np.load(path, mmap_mode="r"), np.arange(len(rows)))
    np.save(path, rows[::-1])
    assert_array_equal(model.predict(rows[:3]), [0, 1, 2])
