import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn.impute

import nearkin
from nearkin.models.cleaning import guesses


def shops(count=300, seed=0):
    random = np.random.default_rng(seed)
    size = random.uniform(10, 100, count)
    return pd.DataFrame(
        {
            "area": size.round(1),
            "staff": (size / 5 + random.normal(size=count)).round(),
            "format": np.where(size > 55, "large", "small"),
            "luck": random.exponential(size=count) ** 3,
            "noise": random.normal(size=count),
        }
    )


def lines(report):
    return {line.name: line for line in report.columns}


@pytest.fixture(scope="module")
def case():
    truth = shops(600)
    is_hidden = np.random.default_rng(1).random(truth.shape) < [0, 0.4, 0.2, 0.2, 0]
    given = truth.mask(is_hidden)
    return truth, given, *nearkin.impute(given)


def test_only_the_gaps_change_and_each_is_marked(case):
    _, given, filled, _ = case
    assert filled.notna().all(axis=None)
    pd.testing.assert_frame_equal(filled.drop(columns="filled").mask(given.isna()), given)
    expected = [" | ".join(given.columns[gaps]) for gaps in given.isna().to_numpy()]
    assert filled["filled"].tolist() == expected
    assert all(set(filled[name]) <= set(given[name]) for name in given)


def test_neighbours_fill_what_they_can_predict_and_the_median_fills_the_rest(case):
    _, given, filled, report = case
    methods = {line.name: line.method for line in report.columns}
    assert methods == {"staff": "neighbours", "format": "neighbours", "luck": "median"}
    (value,) = set(filled["luck"][given["luck"].isna()])
    assert abs((given["luck"] < value).sum() - (given["luck"] > value).sum()) <= 1


def test_the_reported_errors_hold_on_the_real_gaps(case):
    truth, given, filled, report = case
    gaps, line = given["staff"].isna(), lines(report)["staff"]
    assert line.gaps == gaps.sum()
    assert abs(filled["staff"] - truth["staff"])[gaps].mean() == pytest.approx(line.error, rel=0.3)
    by_median = abs(given["staff"].median() - truth["staff"])[gaps].mean()
    assert by_median == pytest.approx(line.baseline_error, rel=0.2)
    assert (filled["format"] != truth["format"])[given["format"].isna()].mean() < 0.06


def test_it_beats_scikit_learns_imputer_on_standardised_columns(case):
    truth, given, filled, _ = case
    numbers = given.drop(columns="format")
    theirs = sklearn.impute.KNNImputer().fit_transform((numbers - numbers.mean()) / numbers.std())
    theirs = theirs[:, 1] * numbers["staff"].std() + numbers["staff"].mean()
    assert abs(filled["staff"] - truth["staff"]).sum() < abs(theirs - truth["staff"]).sum()


def test_a_hidden_cell_takes_no_part_in_its_own_guess():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(150, 30))).add_prefix("c")
    table.loc[:5, "c0"] = np.nan
    (line,) = nearkin.impute(table).report.columns
    assert line.error > 0.9 * line.baseline_error


def test_a_large_table_is_filled_from_a_sample_of_its_rows(monkeypatch):
    monkeypatch.setattr(guesses, "MOST_DONORS", 100)
    truth = shops().sort_values("area")
    filled, _ = nearkin.impute(truth.assign(staff=truth["staff"].mask(truth.index < 50)))
    assert abs(filled["staff"] - truth["staff"])[truth.index < 50].mean() < 1.5


def test_a_pandas_frame_keeps_its_index_and_types():
    table = pd.DataFrame(
        {
            0: pd.array([1, 1, None, 9, 9, 9], "Int8"),
            "kind": pd.Categorical(["a", "a", "a", "b", None, "b"], ["b", "a", "unused"]),
            "flag": pd.array([True, None, True, False, False, False], "boolean"),
            "filled": np.float32([1, 1.1, 1.2, 5, 5.1, 5.2]),
        }
    ).set_axis([5, 5, 3, 2, 1, 0])
    before, (filled, _) = table.copy(), nearkin.impute(table)
    pd.testing.assert_frame_equal(table, before)
    assert filled.notna().all(axis=None)
    pd.testing.assert_frame_equal(filled.iloc[:, :4].mask(table.isna().to_numpy()), table)
    assert filled["filled_"].tolist() == ["", "flag", "0", "", "kind", ""]


@pytest.mark.parametrize("make", [pl.DataFrame, pl.LazyFrame, pa.table])
def test_other_libraries_get_their_own_frames_back(make):
    filled, _ = nearkin.impute(make({"size": list("SSSLLL"), "kg": [1, 1, None, 9, 9, 9]}))
    assert isinstance(filled, pa.Table if make is pa.table else pl.DataFrame)
    assert pl.DataFrame(filled)["kg"].equals(pl.Series([1, 1, 1, 9, 9, 9]), check_dtypes=True)


def test_what_cannot_be_guessed_is_left_and_reported():
    table = shops(40).assign(
        customer_id=[f"C{at}" for at in range(40)],
        opened=pd.date_range("2020-01-01", periods=40),
        tick="x",
        blank=np.nan,
    )
    table.loc[3:6, ["customer_id", "opened", "tick"]] = None
    filled, report = nearkin.impute(table)
    pd.testing.assert_frame_equal(filled.drop(columns="filled"), table)
    assert {line.method for line in report.columns} == {None}
    assert "customer_id: 4 left empty, since it is an id." in str(report)
    assert list(lines(report)) == ["customer_id", "opened", "tick", "blank"]


def test_half_of_a_place_is_filled():
    north = np.linspace(40, 50, 60)
    table = pd.DataFrame({"lat": north, "lon": np.where(np.arange(60) == 30, np.nan, north - 40)})
    assert nearkin.impute(table).table["lon"][30] == pytest.approx(north[30] - 40, abs=0.4)


def test_chosen_and_ignored_columns():
    table = shops(25).mask(np.eye(25, 5, dtype=bool))
    assert list(lines(nearkin.impute(table, columns=["staff"]).report)) == ["staff"]
    assert nearkin.impute(table, column_kinds={"area": "ignore"}).table["area"].isna().sum() == 1
    with pytest.raises(ValueError, match="Did you mean 'staff'"):
        nearkin.impute(table, columns=["stuff"])


@pytest.mark.parametrize("known", range(2, 14))
@pytest.mark.parametrize("has_others", [False, True])
def test_tiny_tables(known, has_others):
    cells = {"a": [*np.arange(known) * 1.5, None], "b": [*("xy" * known)[:known], None]}
    table = {name: cells[name] for name in "ab"[: 1 + has_others]}
    assert nearkin.impute(table).table.notna().all(axis=None)


def test_gaps_in_the_other_columns_do_not_mislead():
    random = np.random.default_rng(0)
    truth = random.normal(size=(600, 2)) @ random.normal(size=(2, 8))
    truth = (truth + 0.05 * random.normal(size=truth.shape)) / truth.std(axis=0)
    given = np.where(random.random(truth.shape) < 0.25, np.nan, truth)
    ours = nearkin.impute(given, columns=[0]).table["x0"]
    theirs = sklearn.impute.KNNImputer().fit_transform(given)[:, 0]
    assert abs(ours - truth[:, 0]).sum() < 0.7 * abs(theirs - truth[:, 0]).sum()
