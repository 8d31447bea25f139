"""Calibrated probabilities, shared ties, strange rows, and rows that are added later."""

import numpy as np
import pandas as pd
import pytest
from homes import homes
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from scipy.special import expit
from sklearn.metrics import log_loss, roc_auc_score

import nearkin
from nearkin import AutoKNNClassifier, AutoKNNRegressor, Index
from nearkin.models import calibration
from nearkin.models.model import NeighbourModel, Target, Vote
from nearkin.models.ties import TieBreaker

FRAME, PRICE, BAND = homes(120)
quiet = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(scope="module")
def regressor():
    return AutoKNNRegressor().fit(FRAME, PRICE)


def test_lifting_a_rare_class_moves_the_decision_and_not_the_probability():
    random = np.random.default_rng(0)
    rows = random.normal(size=(8000, 3))
    chances = expit(1.2 * rows[:, 0] - 3.5)
    y = random.random(8000) < chances
    for weight in "auto", "balanced":
        model = AutoKNNClassifier(class_weight=weight).fit(rows[:3000], y[:3000])
        said = model.predict_proba(rows[3000:])[:, 1]
        assert model.predict(rows[3000:]).mean() > 0.03 > (said > 0.5).mean()
        assert said.mean() == pytest.approx(chances.mean(), abs=0.01)
        assert log_loss(y[3000:], said) < 1.05 * log_loss(y[3000:], chances[3000:])


def test_the_reports_log_loss_and_auc_are_those_of_the_held_out_rows():
    model = AutoKNNClassifier().fit(FRAME, BAND)
    (_, truth, predicted), sure = model.held_out_, model.held_out_confidences_
    dear = np.where(predicted == "dear", sure, 1 - sure)
    assert model.summary().log_loss == pytest.approx(log_loss(truth, dear))
    assert model.summary().auc == pytest.approx(roc_auc_score(truth, dear), abs=1e-3)


@quiet
@pytest.mark.parametrize("k", [None, 1])
def test_noise_earns_no_confidence(k):
    random = np.random.default_rng(0)
    model = AutoKNNClassifier(k).fit(random.normal(size=(60, 5)), random.integers(2, size=60))
    sure = model.answers(random.normal(size=(300, 5)))["confidence"]
    assert sure.mean() < 0.65
    assert sure.max() < 0.95


def test_thin_evidence_gives_neither_0_nor_1():
    for count in 4, 30:
        rows, y = np.sqrt(np.arange(count))[:, None], np.arange(count) < count / 2
        table = AutoKNNClassifier().fit(rows, y).predict_proba(rows)
        assert table.min() > 0.1 / count
        assert (table.argmax(axis=1) == y).mean() > 0.9


@quiet
@pytest.mark.parametrize("k", [None, 1, 2, 7])
def test_rows_tied_at_the_last_place_share_it(k):
    rows = {"x": ["p"] * 2000 + ["q"] * 1000}
    y = list("a" * 1200 + "b" * 800 + "a" * 100 + "b" * 900)
    model = AutoKNNClassifier(k).fit(rows, y)
    table = model.predict_proba({"x": ["p", "q"]})
    np.testing.assert_allclose(table, [[0.6, 0.4], [0.1, 0.9]], atol=0.006)
    shares = model.explain({"x": ["p"]}, None).groupby("target").share.sum()
    np.testing.assert_allclose(shares, table[0])


@given(st.integers(0, 999), st.integers(1, 12), st.sampled_from([2, 5]))
def test_shared_places_equal_a_brute_force(seed, k, side):
    random = np.random.default_rng(seed)
    rows, queries = (random.integers(side, size=(n, 2)).astype(np.float32) for n in (150, 9))
    labels, index = random.integers(3, size=150), Index(rows)
    model = NeighbourModel(index, [Target(labels, 3)], Vote(k))
    found = model.search(queries, k + 1)
    ballot, _ = TieBreaker(index, labels).shared(model.ballot(found), queries, found)
    distances = cdist(queries, rows)
    last = np.sort(distances)[:, k - 1 : k]
    nearer, tied = distances < last, distances == last
    votes = nearer + tied * ((k - nearer.sum(axis=1)) / tied.sum(axis=1))[:, None]
    np.testing.assert_allclose(model.shares(ballot), votes @ np.eye(3)[labels] / k, atol=1e-12)


def test_many_classes_get_the_probabilities_that_few_would(monkeypatch):
    random = np.random.default_rng(0)
    y = random.integers(45, size=500)
    rows = random.normal(size=(45, 3))[y] + random.normal(size=(500, 3)) / 4
    model = AutoKNNClassifier(cv=2).fit(rows[:450], y[:450])
    table, said = model.predict_proba(rows[450:]), model.answers(rows[450:])
    monkeypatch.setattr(calibration, "FEW_CLASSES", 100)
    np.testing.assert_allclose(table, model.predict_proba(rows[450:]), rtol=1e-9)
    np.testing.assert_allclose(table.sum(axis=1), 1)
    np.testing.assert_allclose(said["confidence"], table.max(axis=1))
    assert (said["prediction"] == model.classes_[table.argmax(axis=1)]).all()


def test_a_row_with_nothing_known_gets_the_prior(regressor):
    blank = {name: [None] for name in FRAME} | {"town": ["Atlantis"]}
    y = np.where(PRICE.quantile(0.75) < PRICE, "dear", "cheap")
    with pytest.warns(UserWarning, match="No column holds anything known in 1 of 1|Atlantis"):
        table = AutoKNNClassifier().fit(FRAME, y).predict_proba(blank)
    np.testing.assert_allclose(table, [[0.75, 0.25]])
    said = regressor.answers(blank)
    expected = [PRICE.mean(), *PRICE.quantile([0.05, 0.95])]
    np.testing.assert_allclose(np.ravel(list(said.values())), expected)


def test_strange_cells_and_labels_are_counted_and_named(regressor):
    with pytest.warns(UserWarning, match=r"'area' is far out of range in 9 of 9 rows"):
        regressor.predict(FRAME[:9].assign(area=FRAME.area * 100))
    new = FRAME[:3].assign(town=["Aa", "Zz", "Zz"])
    with pytest.warns(UserWarning, match=r"'town' is not seen in training in 2 of 3 rows \('Zz'"):
        regressor.predict_interval(new)
    assert [(c.column, c.rows.tolist()) for c in regressor.strange_cells(new)] == [("town", [1, 2])]
    with pytest.warns(UserWarning, match=r"no class in 2 of 2 rows \('dear\.'\)"):
        AutoKNNClassifier(3).fit(FRAME, BAND).score(FRAME[:2], ["dear."] * 2)


def test_an_interval_goes_below_0_only_if_a_target_did():
    random = np.random.default_rng(0)
    rows, y = random.random((200, 1)), random.exponential(size=200) ** 2
    assert AutoKNNRegressor().fit(rows, y).predict_interval(rows).min() == 0
    assert AutoKNNRegressor().fit(rows, y - 0.1).predict_interval(rows).min() < -0.1


@quiet
def test_added_rows_vote_and_change_nothing_else(tmp_path):
    model = AutoKNNClassifier(5).fit(FRAME, BAND, ids="home_id")
    new, asked = homes(4, seed=2)[0], homes(200, seed=3)[0]
    before, points, summary = model.predict_proba(asked), model.coordinates(asked), model.summary()
    model.save(tmp_path / "model")
    model = nearkin.load(tmp_path / "model").add(new, ["dear", "cheap", "dear", "dear"])
    is_far = (model.kneighbors(asked)[1] < 120).all(axis=1)
    assert 100 < is_far.sum() < 200
    np.testing.assert_array_equal(model.coordinates(asked), points)
    np.testing.assert_array_equal(model.predict_proba(asked)[is_far], before[is_far])
    assert (model.summary().rows, model.summary().score) == (124, summary.score)
    first = model.explain(new).groupby("query").head(1).reset_index(drop=True)
    assert first.row.tolist() == [120, 121, 122, 123]
    pd.testing.assert_frame_equal(
        first[["home_id", "area", "tags"]], new[["home_id", "area", "tags"]]
    )
    with pytest.raises(ValueError, match="4 rows but y has 1"):
        model.add(new, ["dear"])
    model.add(pd.concat([asked[:1]] * 4).drop(columns="home_id"), ["a palace"] * 4)
    model.save(tmp_path / "model")
    assert nearkin.load(tmp_path / "model").predict(asked[:1]) == ["a palace"]
    np.testing.assert_allclose(model.predict_proba(asked).sum(axis=1), 1)
