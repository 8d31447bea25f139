"""Joins and groups of duplicates, against brute force."""

import datetime
import warnings

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.cluster.hierarchy import fcluster, linkage
from sklearn.metrics.pairwise import haversine_distances

from nearkin import duplicates, join
from nearkin.matching import groups, space
from nearkin.tables import TableWarning

RNG = np.random.default_rng(0)
FIRMS = {"id": [2**60, 2**60 + 1, 2**60 + 2], "firm": ["Bölt & Co", "ACME Ltd.", "Cog Works"]}


def words(count):
    return ["".join(RNG.choice(list("abcdefghiklmnoprstu"), 8)).title() for _ in range(count)]


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_every_left_row_comes_back_in_its_own_library(frame):
    left = frame({"id": [1, 2, 3, 4], "firm": ["acme ltd", None, "Bolt Co", "Zzyzx"]})
    found = join(left, frame(FIRMS), max_distance=0.5)
    assert type(found) is type(left)
    found = pl.from_arrow(nw.from_native(found).to_arrow()).to_dict(as_series=False)
    assert found == {
        "left_row": [0, 1, 2, 3],
        "right_row": [1, None, 0, None],
        "distance": [0, None, 0, None],
        "id": [1, 2, 3, 4],
        "firm": ["acme ltd", None, "Bolt Co", "Zzyzx"],
        "id_right": [2**60 + 1, None, 2**60, None],
        "firm_right": ["ACME Ltd.", None, "Bölt & Co", None],
    }
    assert list(found)[:4] == ["left_row", "right_row", "distance", "id"]


def test_other_names_libraries_and_indexes():
    left = pd.DataFrame({"distance": [7], "buyer": ["cog work"]}, index=["a"])
    found = join(left, pl.DataFrame(FIRMS), on={"buyer": "firm"}, k=5)
    assert (found.right_row[0], len(found), list(found.distance_)) == (2, 3, [7] * 3)
    assert found.distance.is_monotonic_increasing
    assert len(join(left[:0], FIRMS, {"buyer": "firm"})) == 0
    assert join(left, pd.DataFrame(FIRMS)[:0], {"buyer": "firm"}).right_row.isna().all()


def test_lists_of_strings_and_a_stray_word():
    assert list(join(["Oslo", "Bern"], ["Berne", "Olso"]).value_right) == ["Olso", "Berne"]
    with pytest.raises(ValueError, match="In the right table: Row 1, column 'n' is 'x'"):
        join({"n": [1.5]}, {"n": ["1", "x", *["2"] * 30]})


def test_places_are_joined_in_km_across_the_date_line():
    homes, shops = np.dstack(
        [RNG.uniform(55, 70, (2, 40)), RNG.uniform(350, 370, (2, 40)) % 360 - 180]
    )
    left, right = pd.DataFrame(homes, columns=["lat", "lng"]), pd.DataFrame(shops)
    truth = haversine_distances(np.radians(homes), np.radians(shops)) * 6371.0088
    for names, on in (["Latitude", "Longitude"], None), (["y", "x"], {("lat", "lng"): ("y", "x")}):
        found = join(left, right.set_axis(names, axis=1), on, k=2)
        assert list(found.right_row) == list(truth.argsort()[:, :2].ravel())
        np.testing.assert_allclose(found.distance, np.sort(truth)[:, :2].ravel())


def test_a_number_a_date_and_a_vector_keep_their_units():
    day = datetime.date(2024, 3, 1)
    assert list(join({"n": [4.0]}, {"n": [1, 6.5]}).distance) == [2.5]
    assert list(join({"d": [day]}, {"d": ["2024-02-28", "2025-03-01"]}).distance) == [2]
    assert list(join({"v": [[0.5, 0.5]]}, {"v": [[3.5, 4.5], [9.5, 0]]}).distance) == [5]


def test_several_columns_are_averaged_by_weight():
    left, right = {"a": ["xy"], "b": ["pq"]}, {"a": ["xy", "no"], "b": ["no", "pq"]}
    found = join(left, right, k=2, column_weights={"b": 2})
    assert list(found.right_row) == [1, 0]
    np.testing.assert_allclose(found.distance, [1 / 5, 4 / 5])


def test_a_longitudes_own_weight_counts():
    left, right = {"lat": [50.0], "lon": [1.0]}, {"lat": [50.0, 50.9], "lon": [1.1, 1.0]}
    assert list(join(left, right).right_row) == [0]
    assert list(join(left, right, column_weights={"lon": 9}).right_row) == [1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"on": "frim"}, "no column 'frim'. Did you mean 'firm'"),
        ({"on": []}, "no column to compare"),
        ({"k": 0}, "k must be"),
        ({"max_distance": float("nan")}, "max_distance must be"),
        ({"column_kinds": {"firm": "ignore"}}, "'firm': as asked; 'id': an id"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        join(FIRMS, FIRMS, **arguments)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.floats(0.01, 0.5))
def test_groups_are_those_of_complete_linkage(seed, limit):
    values = np.random.default_rng(seed).random(20)[[*range(20), 3, 3]]
    found = duplicates({"x": values}, max_distance=limit)
    labels = fcluster(linkage(values[:, None], "complete"), limit, "distance")
    expected = [list(np.flatnonzero(labels == own)) for own in dict.fromkeys(labels)]
    assert [list(own.row) for _, own in found.groupby("group")] == [g for g in expected if g[1:]]
    firsts = found.groupby("group").x.transform("first")
    np.testing.assert_allclose(found.distance, abs(found.x - firsts))


def test_the_threshold_comes_from_the_data_and_is_stated():
    people = pd.DataFrame({"surname": words(200), "street": words(200), "town": words(200)})
    slips = people[:30].assign(surname=people.surname.str[1:])
    blanks = pd.DataFrame({"town": [None, None]})
    table = pd.concat([people, slips, blanks]).assign(id=range(232))
    with pytest.warns(TableWarning, match=r"Rows within 0\.\d+ are taken as duplicates"):
        found = duplicates(table)
    assert list(found) == ["row", "group", "distance", *table]
    assert list(found.row) == [row for at in range(30) for row in (at, 200 + at)]
    with warnings.catch_warnings(action="ignore", category=TableWarning):
        assert len(duplicates(people)) == 0
        assert len(duplicates(RNG.normal(size=(300, 3)))) <= 2


def test_too_many_pairs_are_refused(monkeypatch):
    monkeypatch.setattr(groups, "MOST_PAIRS", 100)
    with pytest.raises(ValueError, match="More than 100 pairs"):
        duplicates({"x": RNG.random(200)}, max_distance=1)


def test_a_few_labels_are_as_far_apart_in_dense_rows_as_in_sparse_ones(monkeypatch):
    labels = ["married", "Married", "never married", "widowed", "", None]
    random = np.random.default_rng(3)
    left, right = (
        {
            "status": [labels[at] for at in random.integers(len(labels), size=count)],
            "town": random.choice(["Oslo", "Osaka", "Lima"], count).tolist(),
            "age": random.normal(size=count),
        }
        for count in (40, 60)
    )
    options = {"k": 3, "column_kinds": {"status": "name", "town": "text"}}
    turned, on_few_axes = [], space._on_few_axes
    monkeypatch.setattr(space, "_on_few_axes", lambda *own: turned.append(1) or on_few_axes(*own))
    dense = join(left, right, **options)
    monkeypatch.setattr(space, "FEW_TEXTS", 0)
    sparse = join(left, right, **options)
    assert len(turned) == 2
    assert list(dense["right_row"]) == list(sparse["right_row"])
    np.testing.assert_allclose(dense["distance"], sparse["distance"], atol=1e-12)
