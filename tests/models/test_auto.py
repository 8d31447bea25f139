"""The Auto estimators: what must not change a prediction, and what must hold of the report."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from homes import homes
from scipy.spatial.distance import cdist
from sklearn.model_selection import GroupKFold, LeaveOneOut, ShuffleSplit, TimeSeriesSplit
from sklearn.utils.estimator_checks import parametrize_with_checks

import nearkin
from nearkin import AutoKNNClassifier, AutoKNNRegressor

FRAME, PRICE, BAND = homes()
NEW, NEW_PRICE, NEW_BAND = homes(400, seed=1)
quiet = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(scope="module")
def classifier():
    return AutoKNNClassifier().fit(FRAME, BAND)


@pytest.fixture(scope="module")
def regressor():
    return AutoKNNRegressor().fit(FRAME, PRICE)


def test_it_finds_the_columns_that_matter(regressor):
    weights = regressor.column_weights_
    assert set(sorted(weights, key=weights.get)[-3:]) == {"area", "town", "tags"}
    equal = AutoKNNRegressor(learn_weights=False).fit(FRAME, PRICE)
    assert set(equal.column_weights_.values()) == {1}
    assert regressor.score(NEW, NEW_PRICE) > max(0.9, equal.score(NEW, NEW_PRICE) + 0.1)


def test_it_finds_columns_that_matter_only_together():
    rows = np.random.default_rng(0).normal(size=(1200, 10))
    y = rows[:, 3] * rows[:, 7] > 0
    assert AutoKNNClassifier().fit(rows[:700], y[:700]).score(rows[700:], y[700:]) > 0.92


def test_units_and_the_order_of_rows_change_nothing(regressor):
    def converted(frame):
        return frame.assign(area=frame.area * 10.7639, noise=frame.noise * 1.8 + 32)

    order = np.random.default_rng(0).permutation(len(FRAME))
    other = AutoKNNRegressor().fit(converted(FRAME).iloc[order], PRICE.iloc[order] * 1000)
    np.testing.assert_allclose(other.predict(converted(NEW)), regressor.predict(NEW) * 1000, 1e-9)


@quiet
@pytest.mark.parametrize("seed", range(4))
def test_class_names_and_the_order_of_tied_rows_change_nothing(seed):
    random = np.random.default_rng(seed)
    rows = pd.DataFrame(random.choice(list("pqr"), (150, 3)), columns=list("abc"))
    y = np.sort(np.arange(150) % 3)
    names, order = np.array(["z", "m", "a"]), random.permutation(150)
    first = AutoKNNClassifier().fit(rows, y)
    second = AutoKNNClassifier().fit(rows.iloc[order], names[y[order]])
    assert (names[first.predict(rows)] == second.predict(rows)).all()
    np.testing.assert_array_equal(first.predict_proba(rows), second.predict_proba(rows)[:, ::-1])


def test_equal_rows_sorted_by_label_vote_in_proportion():
    rows, y = {"x": ["p", "q"] * 200}, np.array([0, 1] * 60 + [1, 0] * 140)
    shares = AutoKNNClassifier(20).fit(rows, y).predict_proba({"x": ["p", "q"]})
    np.testing.assert_allclose(shares, [[0.3, 0.7], [0.7, 0.3]], atol=0.051)


def test_known_votes():
    assert AutoKNNClassifier(2).fit([[1], [3]], ["b", "a"]).predict([[0]]) == ["b"]
    assert AutoKNNRegressor(3, weights="distance").fit([[0], [0], [1]], [1, 3, 100]).predict(
        [[0]]
    ) == [2]
    model = AutoKNNClassifier(3, weights="uniform", class_weight="balanced")
    model.fit(np.arange(10)[:, None], list("aaaaaaaaab"))
    np.testing.assert_allclose(model.predict_proba([[9]]), [[2 / 11, 9 / 11]])


def test_explanations_are_the_nearest_rows_and_add_up_to_the_prediction(regressor, classifier):
    lines, k = regressor.explain(NEW[:9], None), regressor.n_neighbors_
    metric = {"manhattan": "cityblock"}.get(regressor.metric_, regressor.metric_)
    distances = cdist(regressor.coordinates(NEW[:9]), regressor.coordinates(FRAME), metric)
    np.testing.assert_allclose(lines.distance, np.sort(distances)[:, :k].ravel())
    np.testing.assert_allclose(lines.distance, distances[lines["query"], lines.row])
    votes = (lines.share * lines.price).groupby(lines["query"]).sum()
    np.testing.assert_allclose(votes, regressor.predict(NEW[:9]))
    expected = FRAME.iloc[lines.row].reset_index(drop=True)
    pd.testing.assert_frame_equal(lines[FRAME.columns], expected, check_dtype=False)
    lines = classifier.explain(pl.from_pandas(NEW[:1]), None)
    dear = lines.filter(band="dear")["share"].sum()
    assert dear == pytest.approx(classifier.predict_proba(NEW[:1])[0, 1])


def test_a_prediction_does_not_depend_on_its_batch(regressor):
    alone = [regressor.predict(NEW[at : at + 1])[0] for at in range(20)]
    assert alone == regressor.predict(NEW)[:20].tolist()
    assert regressor.predict(NEW[:0]).shape == (0,)


@pytest.mark.parametrize("coverage", [0.5, 0.9])
def test_intervals_cover_what_was_asked_and_widen_with_the_noise(coverage):
    random = np.random.default_rng(0)
    rows = random.random((6000, 2))
    y = rows[:, 0] + random.normal(size=6000) * rows[:, 1] / 3
    low, high = (
        AutoKNNRegressor().fit(rows[:2000], y[:2000]).predict_interval(rows[2000:], coverage).T
    )
    assert ((low <= y[2000:]) & (y[2000:] <= high)).mean() == pytest.approx(coverage, abs=0.03)
    assert np.corrcoef(high - low, rows[2000:, 1])[0, 1] > 0.7


@quiet
def test_on_shuffled_labels_the_reported_score_is_chance():
    scores = []
    for seed in range(5):
        random = np.random.default_rng(seed)
        rows = {f"n{at}": random.normal(size=120) for at in range(20)}
        rows["c"] = [f"c{n}" for n in random.integers(50, size=120)]
        scores.append(AutoKNNClassifier().fit(rows, np.arange(120) % 2).summary().score)
    assert np.mean(scores) == pytest.approx(0.5, abs=0.06)


def test_the_summary(classifier):
    summary, (rows, truth, predicted) = classifier.summary(), classifier.held_out_
    assert (truth == BAND[rows]).all()
    assert summary.score == (truth == predicted).mean()
    assert summary.score == pytest.approx(classifier.score(NEW, NEW_BAND), abs=0.06)
    assert summary.baseline == pytest.approx(0.5, abs=0.03)
    for each in summary.classes:
        assert each.recall == (predicted[truth == each.label] == each.label).mean()
    for words in "home_id (an id)", "country (constant)", "Recall", f"k = {summary.k}", *FRAME:
        assert words in str(summary)
    assert not summary.cautions


@pytest.mark.parametrize("kind", [AutoKNNClassifier, AutoKNNRegressor])
def test_a_column_that_gives_the_target_away_is_named(kind):
    y, leak = (BAND, BAND.str.upper()) if kind is AutoKNNClassifier else (PRICE, np.log(PRICE))
    with pytest.warns(UserWarning, match="'leak' alone gives the target away"):
        model = kind().fit(FRAME.assign(leak=leak), y)
    assert len(model.summary().cautions) == 1


def test_a_rare_class_is_lifted_or_else_the_user_is_told():
    random = np.random.default_rng(0)
    y = random.random(4000) < 0.05
    rows = random.normal(size=(4000, 3)) + y[:, None] * [1.2, 0, 0]
    model = AutoKNNClassifier().fit(rows[:1500], y[:1500])
    assert model.summary().balanced
    assert model.predict(rows[1500:])[y[1500:]].mean() > 0.15
    with pytest.warns(UserWarning, match="majority class, False, were hardly ever"):
        AutoKNNClassifier().fit(rows[:600, 1:], y[:600])


@quiet
def test_groups_keep_near_copies_from_flattering_the_score():
    random = np.random.default_rng(0)
    groups = np.repeat(np.arange(60), 4)
    rows = random.normal(size=(60, 4))[groups] + random.normal(size=(240, 4)) / 100
    assert AutoKNNClassifier().fit(rows, groups % 2).summary().score > 0.95
    for cv in None, GroupKFold(4):
        assert AutoKNNClassifier(cv=cv).fit(rows, groups % 2, groups).summary().score < 0.7


def test_time_order_holds_out_no_early_row():
    rows = AutoKNNRegressor(cv=TimeSeriesSplit(3)).fit(FRAME, PRICE).held_out_[0]
    assert sorted(rows) == list(range(60, 240))


@pytest.mark.parametrize(
    "cv", [2, LeaveOneOut(), ShuffleSplit(2, random_state=0), [(range(50), range(50, 80))]]
)
def test_other_splitters(cv):
    assert (
        AutoKNNRegressor(cv=cv).fit(FRAME[["area", "town"]][:80], PRICE[:80]).summary().score > 0.4
    )


def test_scoring_steers_the_choice_and_the_report():
    rows, y = FRAME[["area", "town"]], PRICE.quantile(0.8) < PRICE
    model = AutoKNNClassifier(scoring="recall", cv=2).fit(rows, y)
    _, truth, predicted = model.held_out_
    assert (model.summary().score, model.summary().baseline) == (predicted[truth].mean(), 0)
    assert AutoKNNClassifier(scoring="roc_auc", cv=2).fit(rows, y).summary().score > 0.85

    def smooth(model, X, y):
        return -model.predict(X).std()

    assert AutoKNNRegressor(scoring=smooth, cv=2).fit(rows, PRICE).n_neighbors_ >= 64


def test_given_settings_are_kept(tmp_path):
    given = {"column_weights": {"noise": 3, "lift": 0}, "column_kinds": {"remark": "ignore"}}
    model = AutoKNNRegressor(6, weights="uniform", metric="chebyshev", **given).fit(FRAME, PRICE)
    assert (model.n_neighbors_, model.weights_, model.metric_) == (6, "uniform", "chebyshev")
    assert model.column_weights_["noise"] == 3
    assert {"lift", "remark"} < set(model.left_out_)
    model.save(tmp_path / "model")
    assert b"Drama" in (tmp_path / "model").read_bytes()
    assert b"cellar" not in (tmp_path / "model").read_bytes()


@quiet
@pytest.mark.parametrize("count", [2, 3, 11, 13, 40])
def test_few_rows_a_class_of_one_and_a_constant_target_give_a_model(count):
    rows, y = FRAME[:count], ["rare"] + ["usual"] * (count - 1)
    assert set(AutoKNNClassifier().fit(rows, y).predict(NEW)) <= set(y)
    np.testing.assert_allclose(AutoKNNRegressor().fit(rows, np.full(count, 7.0)).predict(NEW), 7)


@pytest.mark.parametrize(
    ("rows", "y", "message"),
    [
        (FRAME, ["a"] * 240, "only one class, 'a'"),
        (FRAME, BAND.mask(BAND.index == 7), "row 7 .* Leave such rows out"),
        (FRAME, pd.cut(PRICE, 3), "not Interval. Convert"),
        (FRAME, BAND[:9], "240 rows but y has 9"),
        (FRAME[["home_id", "country"]], BAND, "No column can be used.*'country': constant"),
    ],
)
def test_bad_input_says_what_to_do(rows, y, message):
    with pytest.raises(ValueError, match=message):
        AutoKNNClassifier().fit(rows, y)


def test_odd_targets_and_cells(tmp_path):
    rows = FRAME[:20].assign(size=pd.cut(FRAME.area, 3), month=FRAME.built.dt.to_period("M"))
    for dtype in "boolean", "Int64", object:
        model = AutoKNNClassifier().fit(rows, (PRICE[:20] > 110).astype(dtype))
        assert model.classes_.dtype == (int if dtype == "Int64" else bool)
    model.save(tmp_path / "model")
    assert (nearkin.load(tmp_path / "model").predict(rows) == model.predict(rows)).all()
    with pytest.raises(ValueError, match="dates or durations"):
        AutoKNNRegressor().fit(FRAME, FRAME.built - FRAME.built[0])
    with pytest.raises(ValueError, match="on both sides"):
        AutoKNNRegressor(cv=ShuffleSplit(2)).fit(FRAME, PRICE, np.arange(240) % 5)


def test_version_1_files_open():
    """They were fitted to the first 40 homes, and must never be written again."""
    folder = Path(__file__).parents[1] / "version1"
    known = json.loads((folder / "homes.json").read_text())
    regressor, classifier, encoder = (
        nearkin.load(folder / f"homes-{name}.nearkin") for name in ("price", "band", "encoder")
    )
    np.testing.assert_allclose(regressor.predict_interval(known["rows"]), known["intervals"], 1e-5)
    np.testing.assert_allclose(classifier.predict_proba(known["rows"]), known["shares"], atol=1e-5)
    np.testing.assert_allclose(encoder.transform(known["rows"]), known["coordinates"], atol=1e-6)
    assert "home_id" in regressor.explain(known["rows"])
    assert "Recall" in str(classifier.summary())


def test_saved_and_pickled_models_answer_alike(classifier, regressor, tmp_path):
    for model in classifier, regressor:
        model.save(tmp_path / "model")
        lines = model.explain(NEW).drop(columns="home_id")
        for twin in nearkin.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
            pd.testing.assert_frame_equal(twin.explain(NEW), lines, check_exact=True)
            assert (twin.summary(), twin.get_params()) == (model.summary(), model.get_params())
    np.testing.assert_array_equal(twin.predict_interval(NEW), regressor.predict_interval(NEW))


@quiet
@parametrize_with_checks([AutoKNNClassifier(), AutoKNNRegressor()])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_it_finds_a_small_difference_between_two_columns_that_nearly_agree():
    random = np.random.default_rng(0)
    rows = random.lognormal(size=(1500, 1)) ** 0.3 + random.normal(size=(1500, 5)) / 50
    y = rows[:, 0] > rows[:, 1]
    assert AutoKNNClassifier(cv=2).fit(rows[:1000], y[:1000]).score(rows[1000:], y[1000:]) > 0.93


def test_an_effect_that_depends_on_another_column_is_learned_and_saved(tmp_path):
    random = np.random.default_rng(0)
    kinds, numbers = random.integers(12, size=4000), random.normal(size=(4000, 4))
    rows = pd.DataFrame(numbers, columns=list("abcd")).assign(
        kind=np.array(list("efghijklmnop"))[kinds]
    )
    y = kinds / 4 + ((1 + random.normal(size=(12, 4)))[kinds] * numbers).sum(axis=1)
    model = AutoKNNRegressor().fit(rows[:3200], y[:3200])
    assert model.score(rows[3200:], y[3200:]) > 0.97
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(
        nearkin.load(tmp_path / "model").predict(rows), model.predict(rows)
    )
