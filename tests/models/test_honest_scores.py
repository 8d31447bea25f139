"""What the Auto estimators say of themselves must hold on new rows: copies, groups and dates."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import KFold

import nearkin
from nearkin import AutoKNNClassifier, AutoKNNRegressor
from nearkin.models.copies import originals
from nearkin.tables.frames import as_table

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def copies(rows, y):
    found = originals(list(as_table(rows).columns.values()), np.asarray(y))
    return int((found != np.arange(len(y))).sum())


def covered(limits, y):
    return ((limits[:, 0] <= y) & (y <= limits[:, 1])).mean()


class TestCopies:
    random = np.random.default_rng(0)
    measured, coded = random.normal(size=(300, 4)), random.integers(3, size=(3000, 3))
    coin = random.integers(2, size=3000)

    @pytest.mark.parametrize("times", [2, 3, 12])
    @pytest.mark.parametrize("columns", [1, 4])
    def test_repeated_measurements(self, times, columns):
        rows = np.tile(self.measured[:, :columns], (times, 1))
        assert copies(rows, np.tile(self.coin[:300], times)) == 300 * (times - 1)

    def test_an_oversampled_class_and_a_bootstrap(self):
        y = np.arange(300) < 15
        for more in np.arange(270) % 15, np.random.default_rng(0).integers(300, size=270):
            rows = np.append(np.arange(300), more)
            assert copies(self.measured[rows], y[rows]) == 270

    def test_a_table_of_categories_that_was_doubled(self):
        rows = np.random.default_rng(0).choice(list("pqr"), (300, 6))
        assert copies(np.tile(rows, (2, 1)), np.tile(self.coin[:300], 2)) == 300

    def test_rows_that_recur_by_nature_are_none(self):
        assert not copies(self.coded, self.coin)
        assert not copies(self.coded, self.coded.sum(axis=1))
        assert not copies(self.coded[:100], self.coded[:100].sum(axis=1))
        products = np.random.default_rng(0).integers(300, size=3000)
        assert not copies(self.measured[products], self.coin[products])
        assert not copies(self.measured[products[:500]], self.coin[:500])

    def test_doubled_noise_scores_as_noise(self):
        rows, new = np.tile(self.measured, (2, 1)), np.random.default_rng(1).normal(size=(900, 5))
        summary = AutoKNNClassifier().fit(rows, np.tile(self.coin[:300], 2)).summary()
        assert summary.score == pytest.approx(0.5, abs=0.08)
        assert (summary.rows, summary.copies) == (600, 300)
        assert "300 rows are copies" in str(summary)
        model = AutoKNNRegressor(cv=KFold(3)).fit(rows[:, :3], rows[:, 3])
        assert model.summary().score < 0.05
        limits = model.predict_interval(new[:, :3])
        assert covered(limits, new[:, 3]) == pytest.approx(0.9, abs=0.05)

    def test_recurring_rows_keep_their_true_score(self):
        y = np.random.default_rng(0).integers(2, size=27)[self.coded @ [1, 3, 9]]
        assert AutoKNNClassifier().fit(self.coded.astype(str), y).summary().score == 1


def customers(count, seed):
    """Eight rows for each. The target is a customer's own, and only `income` says a little."""
    random = np.random.default_rng(seed)
    own = np.repeat(np.arange(count), 8)
    frame = pd.DataFrame(random.normal(size=(count, 3))[own], columns=["income", "a", "b"])
    frame += random.normal(size=frame.shape) / 100
    y = frame.income + 2 * random.normal(size=count)[own]
    return frame.assign(customer_id=own + 1000 * seed), y


def test_a_repeating_identifier_groups_the_splits_unless_the_user_says_otherwise():
    (rows, y), new = customers(100, 0), customers(300, 1)
    model = AutoKNNRegressor().fit(rows, y)
    assert model.summary().score == pytest.approx(model.score(*new), abs=0.25)
    assert "Split by customer_id (100 groups)" in str(model.summary())
    other = rows.rename(columns={"customer_id": "who"}).sample(frac=1, random_state=0)
    named = AutoKNNRegressor().fit(other, y[other.index], groups="who")
    assert named.summary().score == pytest.approx(model.summary().score)
    assert "who" in named.left_out_
    known = AutoKNNRegressor(cv=KFold(2, shuffle=True, random_state=0)).fit(rows, y).summary()
    assert known.score > 0.9
    assert known.grouped_by is None


def sales(days, seed):
    """The price follows `demand`, and keeps rising, beyond any that was seen before."""
    random = np.random.default_rng(seed)
    day, demand = random.choice(days, 1500), random.normal(size=1500)
    y = 10 + demand + day / 20 + random.normal(size=1500) / 4
    dates = pd.Timestamp("2020-01-01") + pd.to_timedelta(day, "D")
    return pd.DataFrame({"sold": dates, "demand": demand}), y


def test_later_rows_get_their_own_score_and_wider_intervals(tmp_path):
    rows, y = sales(np.arange(300), 0)
    model = AutoKNNRegressor().fit(rows, y)
    summary, is_early = model.summary(), rows.sold <= rows.sold.quantile(0.8)
    truth = AutoKNNRegressor().fit(rows[is_early], y[is_early]).score(rows[~is_early], y[~is_early])
    assert summary.score > 0.9
    assert summary.later_score == pytest.approx(truth, abs=0.2)
    assert summary.later_score < 0
    assert "Later rows' R²" in str(summary)
    model.save(tmp_path / "model")
    for twin in model, nearkin.load(tmp_path / "model"):
        same, later = sales(np.arange(300), 1), sales(np.arange(300, 360), 1)
        assert covered(twin.predict_interval(same[0]), same[1]) == pytest.approx(0.9, abs=0.04)
        assert covered(twin.predict_interval(later[0]), later[1]) > 0.8
    assert AutoKNNRegressor().fit(rows[["demand"]][:99], y[:99]).summary().later_score is None


def test_time_tunes_for_the_future():
    random = np.random.default_rng(0)
    day = np.sort(random.integers(400, size=1500))
    season = np.sin(day / 20) * 3
    rows = pd.DataFrame({"day": day, "forecast": season + random.normal(size=1500) / 2})
    y = season + random.normal(size=1500) / 4
    plain, tuned = (AutoKNNRegressor().fit(rows[:1200], y[:1200], time=t) for t in (None, "day"))
    assert tuned.score(rows[1200:], y[1200:]) > max(0.85, plain.score(rows[1200:], y[1200:]) + 0.3)
    assert tuned.summary().later_score > 0.8
    apart = AutoKNNRegressor().fit(rows[["forecast"]], y, time=day)
    assert apart.summary().later_score > 0.8


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"time": "whn"}, "no column 'whn'"),
        ({"time": [1] * 40}, "too few distinct dates"),
        ({"groups": [1, 2]}, "each of its 40 rows, but it holds 2"),
        ({"groups": ["a"] * 40}, "one group"),
    ],
)
def test_bad_roles_are_named(given, message):
    with pytest.raises(ValueError, match=message):
        AutoKNNRegressor().fit({"x": np.sqrt(np.arange(40))}, np.arange(40), **given)


def test_identifiers_reach_a_file_only_if_named(tmp_path):
    random = np.random.default_rng(0)
    mails, codes = [f"person{n}@example.org" for n in range(60)], 731_000_000 + np.arange(60) * 977
    rows, y = pd.DataFrame({"email": mails, "ssn": codes, "age": random.random(60)}), np.arange(60)

    def found(model):
        model.save(tmp_path / "model")
        files = (tmp_path / "model").read_bytes(), pickle.dumps(model)
        (both,) = {(b"person7@" in file, codes[7].tobytes() in file) for file in files}
        return both, list(nearkin.load(tmp_path / "model").explain(rows[:1]))[6:-4]

    assert found(AutoKNNRegressor().fit(rows, y)) == ((False, False), ["age"])
    assert found(AutoKNNRegressor().fit(rows, y, ids="email")) == ((True, False), ["email", "age"])
    assert found(AutoKNNRegressor().fit(rows, y, ids=codes)) == ((False, True), ["id", "age"])
