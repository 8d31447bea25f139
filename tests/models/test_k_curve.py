"""k_curve against GridSearchCV."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import model_selection as splitters
from sklearn import neighbors
from sklearn.metrics import f1_score, pairwise_distances
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from nearkin import KNeighborsClassifier, KNeighborsRegressor, k_curve

KS = [1, 2, 4, 9]
RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(60, 3)) * [1, 5, 50]
NUMBERS = X[:, 0] + RANDOM.normal(size=60)
LABELS = np.array(["b", "c", "a"])[np.digitize(NUMBERS, [-0.5, 0.8])]


def agrees(estimator, rows, y, cv, scoring=None, groups=None):
    name = f"{estimator.steps[-1][0]}__" if isinstance(estimator, Pipeline) else ""
    grid = {f"{name}n_neighbors": KS}
    own = splitters.LeaveOneOut() if cv is None else cv
    search = splitters.GridSearchCV(
        estimator, grid, cv=own, scoring=scoring, return_train_score=cv is not None
    )
    results = search.fit(rows, y, groups=groups).cv_results_
    curve = k_curve(estimator, rows, y, KS, cv, scoring, groups=groups)
    np.testing.assert_allclose(curve.validation, results["mean_test_score"], rtol=1e-9)
    assert curve.best_k == KS[search.best_index_]
    if cv is not None:
        np.testing.assert_allclose(curve.train, results["mean_train_score"], rtol=1e-9, atol=1e-6)


def own_scorer(model, rows, y):
    return f1_score(y[:5], model.predict(rows[:5]), average="micro") + model.score(rows, y)


@pytest.mark.parametrize("scoring", [None, "f1_macro", "neg_log_loss", "roc_auc_ovr", own_scorer])
@pytest.mark.parametrize("weights", ["uniform", "distance"])
def test_a_scaled_classifier(scoring, weights):
    model = make_pipeline(StandardScaler(), neighbors.KNeighborsClassifier(weights=weights))
    agrees(model, X, LABELS, 3, scoring)


@pytest.mark.parametrize(
    "scoring",
    [None, "neg_mean_absolute_error", "neg_root_mean_squared_error", "explained_variance"],
)
def test_a_regressor(scoring):
    agrees(neighbors.KNeighborsRegressor(p=1), pd.DataFrame(X), pd.Series(NUMBERS), 3, scoring)


def test_groups_time_order_functions_and_several_outputs():
    model = neighbors.KNeighborsRegressor(weights=lambda d: 1.1 - d / (d.max(1, keepdims=True) + 1))
    agrees(model, X, NUMBERS, splitters.GroupKFold(3), groups=np.arange(60) % 7)
    agrees(neighbors.KNeighborsRegressor(), X, X[:, :2], splitters.TimeSeriesSplit(3))
    agrees(neighbors.KNeighborsClassifier(metric="precomputed"), pairwise_distances(X), LABELS, 3)


@given(
    st.integers(0, 999),
    st.sampled_from(["first", "nearest"]),
    st.sampled_from(["uniform", "distance"]),
)
def test_tied_distances_and_votes_go_as_in_predict(seed, ties, weights):
    random = np.random.default_rng(seed)
    rows, y = random.integers(4, size=(40, 2)), random.integers(4, size=40)
    model = KNeighborsClassifier(weights=weights, ties=ties, class_weight={0: 2})
    curve = k_curve(model, rows[:25], y[:25], range(1, 13), validation=(rows[25:], y[25:]))
    fitted = (model.set_params(n_neighbors=k).fit(rows[:25], y[:25]) for k in curve.k)
    assert curve.validation.tolist() == [each.score(rows[25:], y[25:]) for each in fitted]


@pytest.mark.parametrize(
    "model",
    [
        neighbors.KNeighborsClassifier(),
        make_pipeline(StandardScaler(), neighbors.KNeighborsClassifier()),
        KNeighborsClassifier(class_weight="balanced"),
        KNeighborsClassifier(metric="seuclidean"),
    ],
)
def test_leave_one_out_learns_nothing_from_the_row_left_out(model):
    agrees(model, X[:24], LABELS[:24], None)


def test_known_values():
    rows = [[0], [1], [2.5], [10], [11], [12.5]]
    curve = k_curve(KNeighborsClassifier(), rows, list("aaabbb"), [1, 3, 5], cv=None)
    assert (curve.validation.tolist(), curve.train[0], curve.best_k) == ([1, 1, 0], 1, 1)
    everyone = k_curve(KNeighborsClassifier(), X, LABELS, [60], validation=(X, LABELS))
    assert everyone.validation == pd.Series(LABELS).value_counts(normalize=True).max()


def test_training_scores_outlive_changes_to_the_rows_and_a_pickle():
    rows, expected = X.copy(), k_curve(KNeighborsRegressor(), X, NUMBERS).train
    curve = k_curve(KNeighborsRegressor(), rows, NUMBERS)
    rows[:] = 0
    assert len(expected) == 48
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(curve)).train, expected)


def test_refusals():
    with pytest.raises(ValueError, match="k=49 is too large: there are 48 rows"):
        k_curve(KNeighborsRegressor(), X, NUMBERS, [1, 49])
    with pytest.raises(TypeError, match="not StandardScaler"):
        k_curve(StandardScaler(), X, NUMBERS)


def test_by_default_neither_sorting_nor_copies_mislead():
    rows, order = X[:, :1], np.argsort(NUMBERS)
    assert k_curve(KNeighborsRegressor(), rows[order], NUMBERS[order], [9], 5).validation < -5
    assert k_curve(KNeighborsRegressor(), rows[order], NUMBERS[order], [9]).validation > 0
    doubled = np.tile(X[:, 1:], (2, 1)), np.tile(LABELS, 2)
    assert k_curve(KNeighborsClassifier(), *doubled, [1]).validation < 0.55
