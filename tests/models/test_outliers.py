import numpy as np
import pandas as pd
import polars as pl
import pytest

import nearkin


def people(count=500):
    random = np.random.default_rng(0)
    height = random.normal(170, 9, count)
    return pd.DataFrame(
        {
            "member_id": np.arange(count) + 1000,
            "cm": height,
            "kg": height - 100 + random.normal(0, 2, count),
            "income": random.normal(3000, 500, count),
            "town": random.choice(["Ayr", "Bath", "Cork"], count),
        }
    )


@pytest.mark.parametrize(
    ("cells", "named"),
    [
        ({"income": 30_000}, {"income"}),
        ({"income": 1e140}, {"income"}),
        ({"cm": 190, "kg": 50}, {"cm", "kg"}),  # neither is unusual alone
        ({"town": "Btah"}, {"town"}),
    ],
)
def test_a_planted_outlier_comes_first_with_its_columns(cells, named):
    table = people()
    table.loc[77, list(cells)] = list(cells.values())
    top = nearkin.outliers(table, 1).iloc[0]
    assert (top["row"], top["member_id"]) == (77, 1077)
    assert set(top["columns"].split(" | ")) == named


def test_one_wild_value_hides_no_other():
    table = people()
    table.loc[[5, 6], "income"] = [1e12, 9000]
    assert nearkin.outliers(table, 2)["row"].tolist() == [5, 6]


def test_a_group_of_equal_outliers_is_found():
    table = people()
    table.loc[:14, ["cm", "kg", "income", "town"]] = [170, 70, 9000, "Ayr"]
    top = nearkin.outliers(table, 20)
    assert top["columns"][top["row"] < 15].tolist() == ["income"] * 15


def test_every_row_is_ranked_once_with_its_nearest():
    random = np.random.default_rng(0)
    halves = random.normal(size=(100, 6))
    found = nearkin.outliers(np.vstack([halves, halves + 1e-3]))
    assert sorted(found["row"]) == list(range(200))
    assert found["score"].is_monotonic_decreasing
    assert found["score"].median() == pytest.approx(1, abs=0.1)
    assert (found["nearest_row"] == (found["row"] + 100) % 200).all()


def test_units_make_no_difference():
    table = people()
    first, second = (nearkin.outliers(own) for own in (table, table.assign(cm=table["cm"] / 2.54)))
    np.testing.assert_allclose(*(own.sort_values("row")["score"] for own in (first, second)), 1e-3)


def test_a_gap_makes_no_row_unusual():
    table = people()
    tallest = table.index[table["cm"].rank(ascending=False) <= 10]
    before = nearkin.outliers(table).set_index("row").loc[tallest]
    table.loc[tallest, ["kg", "town"]] = None
    after = nearkin.outliers(table).set_index("row").loc[tallest]
    assert (after["score"] < 1.1 * before["score"]).all()
    assert not after["columns"].str.contains("kg|town").any()


def test_a_column_of_weight_zero_is_left_out():
    table = people()
    table.loc[77, "income"] = 30_000
    assert 77 not in nearkin.outliers(table, 5, column_weights={"income": 0})["row"].tolist()


def test_a_latitude_and_a_longitude_that_are_weighted_apart_are_numbers():
    table = pd.DataFrame(np.random.default_rng(0).uniform(50, 51, (40, 2)), columns=["lat", "lon"])
    weights, numbers = {"lon": 9}, {"lat": "number", "lon": "number"}
    pd.testing.assert_frame_equal(
        nearkin.outliers(table, column_weights=weights),
        nearkin.outliers(table, column_weights=weights, column_kinds=numbers),
    )


def test_cells_come_back_with_their_types_and_time_zones():
    table = people(30).astype({"town": "category"}).set_axis(range(90, 60, -1))
    table["seen"] = pd.date_range("2024-01-01", periods=30, tz="Asia/Tokyo")
    table["visits"] = pd.array([1, None, 4] * 10, "Int64")
    found = nearkin.outliers(table, 5)
    own = table.iloc[found["row"]].reset_index(drop=True)
    pd.testing.assert_frame_equal(found[table.columns], own)


def test_dates_texts_and_lists_in_a_polars_frame():
    days = np.datetime64("2024-01-01") + np.arange(60) % 20
    days[9] = "1924-01-01"
    words = ["red wool coat", "blue wool hat", "red silk hat", None] * 15
    table = pl.DataFrame({"sold": days, "text": words, "tags": [["a"], ["a", "b"], []] * 20})
    top = nearkin.outliers(table, 1, column_kinds={"text": "text"})
    assert top.select("row", "columns").row(0) == (9, "sold")


@pytest.mark.parametrize("count", range(3, 24, 4))
def test_tiny_tables_are_ranked(count):
    assert nearkin.outliers({"kg": [*np.linspace(1, 2, count - 1), 50]})["row"][0] == count - 1


def test_tables_without_an_answer_are_refused():
    with pytest.raises(ValueError, match="It takes 3 rows"):
        nearkin.outliers({"a": [1, 2]})
    with pytest.raises(ValueError, match="'a': constant"):
        nearkin.outliers({"a": [1, 1, 1]})
