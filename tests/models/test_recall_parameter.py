"""`recall=` on the estimators."""

import numpy as np
import pytest
from embeddings import QUERIES, ROWS, share_found
from numpy.testing import assert_array_equal
from sklearn import neighbors
from sklearn.base import clone

import nearkin
from nearkin.models.ties import TieBreaker
from nearkin.models.voting import Ballot

BY_COUNT = [
    "NearestNeighbors",
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "KNeighborsTransformer",
]
LABELS = (ROWS[:, 0] > np.random.default_rng(3).normal(0, 3, len(ROWS))).astype(int)


@pytest.fixture(scope="module")
def exact():
    return neighbors.NearestNeighbors(algorithm="brute").fit(ROWS.astype(float))


@pytest.mark.parametrize("name", BY_COUNT)
def test_recall_is_kept_and_survives_cloning_and_saving(name, exact, tmp_path):
    model = clone(getattr(nearkin, name)(recall=0.8)).fit(ROWS, LABELS)
    found = model.kneighbors(QUERIES)
    assert 0.79 <= share_found(found[1], exact.kneighbors(QUERIES)[1]) < 1
    model.save(tmp_path / "model")
    loaded = nearkin.load(tmp_path / "model")
    assert (loaded.get_params()["recall"], loaded.engine_) == (0.8, "approximate")
    assert_array_equal(loaded.kneighbors(QUERIES), found)


@pytest.mark.parametrize("name", BY_COUNT)
def test_defaults_are_scikit_learns_and_a_bad_recall_is_named(name):
    ours, theirs = getattr(nearkin, name), getattr(neighbors, name)
    assert {**theirs().get_params(), "recall": None}.items() <= ours().get_params().items()
    for recall in 0, 95, "high":
        with pytest.raises(ValueError, match="'recall' parameter"):
            ours(recall=recall).fit(ROWS[:9], LABELS[:9])


def test_a_graph_is_approximate_and_a_radius_stays_exact(exact):
    graph = nearkin.kneighbors_graph(ROWS, 5, recall=0.8)
    assert 0.79 <= graph.multiply(exact.kneighbors_graph()).sum() / graph.sum() < 1
    model = nearkin.NearestNeighbors(recall=0.8).fit(ROWS)
    assert (nearkin.kneighbors_graph(model, 5) != graph).nnz == 0
    with pytest.raises(ValueError, match=r"recall=1 was asked for, but the model has 0\.8"):
        nearkin.kneighbors_graph(model, 5, recall=1)
    ours, theirs = (own.radius_neighbors_graph(QUERIES, 13.0) for own in (model, exact))
    assert ours.nnz > 1000
    assert (ours != theirs).nnz == 0


def test_rows_of_weight_0_leave_the_recall_to_the_others():
    weights = np.arange(len(ROWS)) % 20 > 0
    ours = nearkin.KNeighborsRegressor(1, recall=0.8).fit(ROWS, ROWS[:, 0], sample_weight=weights)
    theirs = neighbors.KNeighborsRegressor(1).fit(ROWS[weights], ROWS[weights, 0])
    assert 0.79 <= np.mean(ours.predict(QUERIES) == theirs.predict(QUERIES)) < 1


@pytest.mark.parametrize("kind", [nearkin.AutoKNNClassifier, nearkin.AutoKNNRegressor])
def test_an_auto_model_predicts_from_approximate_neighbours(kind, tmp_path):
    fixed = {"weights": "uniform", "metric": "euclidean", "learn_weights": False}
    model = clone(kind(5, **fixed, recall=0.8)).fit(ROWS, LABELS)
    points = model.coordinates(ROWS).astype(float)
    truth = neighbors.NearestNeighbors().fit(points).kneighbors(model.coordinates(QUERIES))[1]
    assert 0.79 <= share_found(model.kneighbors(QUERIES)[1], truth) < 1
    model.save(tmp_path / "model")
    loaded = nearkin.load(tmp_path / "model")
    assert loaded.get_params() == model.get_params()
    assert_array_equal(loaded.predict(QUERIES), model.predict(QUERIES))


def test_tied_rows_that_a_deeper_search_leaves_behind_keep_their_vote():
    rows = np.append(np.linspace(0, 1, 40), [5, 5]).astype(np.float32)[:, None]
    ties = TieBreaker(nearkin.Index(rows), np.arange(42) % 2)
    found = np.array([[5.0, 5]]), np.array([[40, 41]])  # as if the 40 nearer rows were missed
    ballot = Ballot(1, np.array([0]), np.array([40]), np.array([1.0]))
    shared = ties.shared(ballot, np.zeros((1, 1), np.float32), found)[0]
    assert (shared.rows.tolist(), shared.weights.tolist()) == ([40], [1])
