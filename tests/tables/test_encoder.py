"""TableEncoder against known values, and against scikit-learn's scaler."""

import datetime
import math

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from homes import homes
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import pdist
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import nearkin
from nearkin import TableEncoder
from nearkin.tables import spelling


def encoded(*cells, **options):
    return TableEncoder(**options).fit_transform({"x": list(cells)})


def test_the_stars_standardise_to_their_known_values():
    found = TableEncoder().fit_transform(
        {"planets": [11, 8, 4, 10], "size": [1.7e6, 2e6, 5e3, 4e7]}
    )
    planets = [1.025755289064345, -0.09325048082403138, -1.5852581740085334, 0.6527533657682196]
    sizes = [-0.5490847060723755, -0.5312307121071445, -0.6499597719759307, 1.7302751901554505]
    np.testing.assert_allclose(found[:, 0], planets, rtol=1e-14)
    np.testing.assert_allclose(found[:, 1], sizes, rtol=1e-8)  # from a deviation cut to 16,802,963


@pytest.mark.parametrize("unit", [1, 10])
def test_the_leaves_nearest_row_depends_on_the_unit_only_without_scaling(unit):
    leaves = np.array([[7, 12], [9, 6], [10, 18], [5, 10], [13, 11], [11, 9], [9, 14]]) * [unit, 1]
    plain, query = nearkin.KNeighborsClassifier(1), [[12 * unit, 16]]
    assert plain.fit(leaves, range(1, 8)).predict(query) == [3 if unit == 1 else 5]
    assert make_pipeline(TableEncoder(), plain).fit(leaves, range(1, 8)).predict(query) == [3]
    assert nearkin.AutoKNNClassifier().fit(leaves, range(1, 8)).predict(query) == [3]


@given(st.integers(0, 999), st.sampled_from([1e-100, 1e-3, 1, 1e100]))
def test_tame_numbers_match_the_standard_scaler_in_any_unit(seed, unit):
    rows, queries = np.random.default_rng(seed).uniform(5, 9, (2, 50, 3))
    found = TableEncoder().fit(rows * unit).transform(queries * unit)
    np.testing.assert_allclose(found, StandardScaler().fit(rows).transform(queries), atol=1e-12)


@pytest.mark.parametrize("wild", [1e4, 1e100])
def test_an_outlier_neither_flattens_its_column_nor_rules_the_distance(wild):
    values = np.append(np.random.default_rng(0).normal(size=200), wild)
    encoder = TableEncoder().fit(values[:, None])
    found = encoder.transform(values[:, None])[:, 0]
    assert abs(found).max() < 5.01
    assert found[:-1].std() > 0.3
    assert (np.argsort(found) == np.argsort(values)).all()
    assert abs(encoder.transform([[-1e140]])) <= 8


def test_a_rare_flag_stays_within_reach():
    assert np.ptp(encoded(*[0] * 9999, 1)) < 5.01


def test_every_kind_is_recognised_and_ids_and_constants_are_left_out():
    encoder = TableEncoder().fit(homes()[0])
    kinds = "ignore number number category category date list text ignore"
    assert list(encoder.kinds_.values()) == kinds.split()
    assert encoder.left_out_ == {"home_id": "an id", "country": "constant"}
    assert len(set(encoder.get_feature_names_out())) == encoder.transform(homes()[0]).shape[1]


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("n", list(range(1, 31)), "ignore"),
        ("year", list(range(1990, 2020)), "number"),
        ("paid", [n * n for n in range(30)], "number"),
        ("userId", [n * n for n in range(30)], "ignore"),
        ("code", [f"{n:05}" for n in range(30)], "ignore"),
        ("zip", [f"{n % 5:05}" for n in range(30)], "category"),
        ("n", ["1.5", "NA", "oops", *map(str, range(27))], "number"),
        ("n", ["1,5", "2.000,25", "3"] * 10, "number"),
        ("n", ["1", "2", "many"] * 10, "category"),
        ("d", ["13/02/2024", "01/02/2024", "?"] * 10, "date"),
        ("d", ["01/02/2024", "01/03/2024", ""] * 10, "category"),
        ("d", [datetime.date(2020, 1, n) for n in range(1, 31)], "date"),
        ("t", [datetime.timedelta(n % 7) for n in range(30)], "number"),
        ("l", [["a", "b"], ["b"], []] * 10, "list"),
        ("l", ["None", "NA", "null"] * 10, "category"),
        ("b", [True, False, None] * 10, "category"),
        ("n", ["07", *map(str, range(10, 68, 2))], "number"),
        ("n", ["missing"] * 8 + [f"{n}.5" for n in range(22)], "number"),
        ("price_index", [n * n for n in range(30)], "number"),
        ("month", [f"{2000 + n}-03" for n in range(30)], "date"),
        ("vector", [[n / 7, 1.0] for n in range(30)], "vector"),
        ("struct", [{"a": n % 2} for n in range(30)], "category"),
        ("e", [None] * 30, "ignore"),
    ],
)
def test_kinds(name, cells, kind):
    assert TableEncoder().fit({name: cells, "other": [0.5, 1.5] * 15}).kinds_[name] == kind


def test_pandas_polars_and_arrow_agree_in_any_column_order():
    frame = homes()[0]
    expected = TableEncoder().fit_transform(frame)
    nullable, backwards = frame.convert_dtypes(), frame[frame.columns[:0:-1]]
    for other in (
        pl.from_pandas(frame),
        pa.Table.from_pandas(frame),
        nullable.astype({"town": "category"}),
    ):
        np.testing.assert_array_equal(TableEncoder().fit_transform(other), expected)
        np.testing.assert_array_equal(TableEncoder().fit(other).transform(backwards), expected)


def test_categories_are_equally_far_apart_and_from_an_unseen_one():
    encoder = TableEncoder().fit({"x": ["a", "b", "c", None, "a"]})
    points = encoder.transform({"x": ["a", "b", "c", None, "unseen", " A"]})
    np.testing.assert_allclose(pdist(points[:4]), math.sqrt(2))
    assert len(set(np.linalg.norm(points[:4] - points[4], axis=1))) == 1
    assert (points[5] == points[0]).all()


def test_whole_numbers_are_the_same_category_as_integers_floats_or_text():
    encoder = TableEncoder({"x": "category"}).fit({"x": np.array([1, 2, 3])})
    for cells in np.array([1.0, 2, 3]), ["1", "2", "3"]:
        np.testing.assert_array_equal(encoder.transform({"x": cells}), np.eye(3))


def test_other_programs_spellings_of_a_category_are_known():
    for seen, asked in (
        ([False, True], [0, 1]),
        (["01", "02"], [1, 2]),
        (["no", "yes"], ["FALSE", "TRUE"]),
    ):
        np.testing.assert_array_equal(
            TableEncoder().fit({"x": seen}).transform({"x": asked}), encoded(*seen)
        )


def test_how_a_cell_is_read_does_not_depend_on_its_batch():
    encoder = TableEncoder().fit({"d": ["1/03/2024", "27/03/2024"], "n": ["1,234", "2,000.5"]})
    both = encoder.transform({"d": ["05/03/2024", "03/13/2024"], "n": ["2,500", "3"]})
    assert (both[:1] == encoder.transform({"d": ["2024-03-05"], "n": [2500]})).all()
    with pytest.raises(ValueError, match="Row 1, column 'n' is '1,5'"):
        encoder.transform({"d": [None, None], "n": ["2,500", "1,5"]})
    with pytest.raises(ValueError, match="day or the month first"):
        TableEncoder().fit({"d": ["2024-03-01", "2024-03-27"]}).transform({"d": ["05/03/2024"]})
    assert spelling.seconds("25/11/63", True) < 0 < spelling.seconds("25/11/39", True)


def test_numbers_as_column_names_are_names():
    frame = pd.DataFrame([[1, 5], [2, 3], [9, 4]])
    encoder = TableEncoder().fit(frame)
    np.testing.assert_array_equal(encoder.transform(frame[[1, 0]]), encoder.transform(frame))


def test_50000_categories_take_few_columns_and_stay_apart():
    points = encoded(*[f"c{n}" for n in range(50_000)] * 2)
    assert points.shape[1] <= 32
    assert nearkin.Index(points[:50_000]).search(points[:20], 2)[0][:, 1].min() > 0.2


def test_shared_words_bring_rows_together():
    a, b, c = encoded("Comedy|Drama", "drama | Western", "Horror")
    assert np.linalg.norm(a - b) < np.linalg.norm(a - c)
    random = np.random.default_rng(0)
    texts = [
        " ".join(f"w{n + row % 2 * 40}" for n in random.integers(40, size=8)) for row in range(200)
    ]
    ids = nearkin.Index(encoded(*texts)).search(None, 1)[1][:, 0]
    assert (ids % 2 == np.arange(200) % 2).all()


def test_one_common_word_does_not_make_titles_equal():
    points = encoded(*[f"the w{n}" for n in range(60)], "the w0", column_kinds={"x": "text"})
    assert pdist(points[:60]).min() > 0.5
    assert (points[0] == points[60]).all()


def test_december_is_next_to_january():
    days = pd.date_range("2010-01-01", "2015-12-31", freq="7D")
    encoder = TableEncoder().fit(pd.DataFrame({"d": days}))
    seasons = encoder.transform({"d": ["2012-12-30", "2014-01-02", "2013-07-01"]})[:, 1:]
    assert np.linalg.norm(seasons[0] - seasons[1]) < 0.1 < np.linalg.norm(seasons[0] - seasons[2])


def test_kinds_and_weights_can_be_given():
    np.testing.assert_allclose(encoded(1, 2, 4, column_weights={"x": 3}), 3 * encoded(1, 2, 4))
    assert encoded(1, 2, 4, column_kinds={"x": "category"}).shape == (3, 3)
    assert TableEncoder({0: "ignore"}).fit_transform([[1, 2], [3, 5]]).shape == (2, 1)


@pytest.mark.parametrize(
    ("new", "message"),
    [
        ({"Area": [1], "b": [1]}, r"no column 'area'\. Did you mean 'Area'"),
        ({"area": [1, "big"], "b": [1, 1]}, "Row 1, column 'area' is 'big'"),
        ({"area": [1], "b": [np.inf]}, "Row 0, column 'b' is inf"),
        (np.ones((1, 3)), "3 features, but TableEncoder is expecting 2"),
    ],
)
def test_bad_new_rows_are_named(new, message):
    with pytest.raises(ValueError, match=message):
        TableEncoder().fit({"area": [1, 2], "b": [3, 5]}).transform(new)


@pytest.mark.parametrize(
    ("text", "decimal", "value"),
    [
        ("2.124,30", ",", 2124.3),
        ("1,234.5", ".", 1234.5),
        ("1\u202f234,5", ",", 1234.5),
        ("12,34,567", ".", 1234567),
        ("(1,000)", ".", -1000),
        ("−$3.5", ".", -3.5),
        ("12 %", ".", 0.12),
        ("1:30 pm", ".", 48600),
        ("1,5", ".", None),
        ("1.5", ",", None),
        ("1_5", ".", None),
        ("1.2.3", ".", None),
        ("$", ".", None),
    ],
)
def test_numbers(text, decimal, value):
    assert spelling.number(text, decimal) == value


@given(st.datetimes(datetime.datetime(1900, 1, 1), datetime.datetime(2100, 1, 1)))
def test_dates_in_every_spelling_are_the_same_moment(moment):
    moment = moment.replace(microsecond=0)
    expected = moment.replace(tzinfo=datetime.UTC).timestamp()
    for day in "%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%d.%m.%Y", "%d %b %Y", "%B %d, %Y", "%m/%d/%Y":
        for time in " %H:%M:%S", " %I:%M:%S %p", " %H:%M:%S+00:00":
            assert spelling.seconds(moment.strftime(day + time), day[1] != "m") == expected


@parametrize_with_checks([TableEncoder()])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_a_saved_encoder_keeps_its_kind_of_output(tmp_path):
    frame, encoder = homes(40)[0], TableEncoder().set_output(transform="pandas")
    expected = encoder.fit_transform(frame)
    encoder.save(tmp_path / "encoder")
    pd.testing.assert_frame_equal(nearkin.load(tmp_path / "encoder").transform(frame), expected)
