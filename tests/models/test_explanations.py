"""`explain`, and `kneighbors` under filters, against distances measured by SciPy."""

import pickle

import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy.spatial.distance import cdist

import nearkin
from nearkin import AutoKNNClassifier, AutoKNNRegressor
from nearkin.models.numerals import Numerals
from nearkin.models.tuning import table_model

RANDOM = np.random.default_rng(0)
ROWS = pd.DataFrame(RANDOM.normal(size=(400, 4)), columns=list("abcd"))
ROWS = ROWS.assign(town=RANDOM.choice(["Ayr", "Bath"], 400))
ROWS.index = [f"house-{n}" for n in range(400)]
PRICE = (100 + 10 * ROWS[list("abcd")].sum(axis=1) + RANDOM.normal(size=400)).rename("price")
NEW = ROWS[:30].assign(a=ROWS.a[:30] + 0.3).set_axis(range(500, 530))
PLAIN = {"weights": "uniform", "metric": "euclidean", "learn_weights": False}


@pytest.fixture(scope="module")
def model():
    return AutoKNNRegressor(20, metric="euclidean").fit(ROWS, PRICE)


@pytest.fixture(scope="module")
def distances(model):
    return cdist(model.coordinates(NEW), model.coordinates(ROWS))


def test_the_few_rows_are_the_heaviest_and_the_others_hold_the_rest(model, distances):
    few, every = model.explain(NEW), model.explain(NEW, None)
    assert few.row.tolist() == distances.argsort()[:, :5].ravel().tolist()
    np.testing.assert_array_equal(few.share, every.groupby("query").head(5).share)
    rest = every.groupby("query").tail(15).groupby("query").share.sum()
    np.testing.assert_allclose(few.others_share[::5], rest, atol=1e-8)
    assert not every.others_share.any()
    assert len(model.explain(NEW, n=2)) == 60
    with pytest.raises(ValueError, match="n must be"):
        model.explain(NEW, 0)


def test_rows_go_by_the_frames_index_which_is_never_saved(model, tmp_path):
    lines = model.explain(NEW)
    assert lines.row_index.tolist() == ROWS.index[lines.row].tolist()
    assert lines.query_index.tolist() == NEW.index[lines["query"]].tolist()
    assert f"rows {lines.row_index[0]} (" in lines.sentences[0]
    assert str(lines).startswith("Query 500: The predicted price is")
    assert "25 more" in str(lines)
    model.save(tmp_path / "model")
    assert b"house-" not in (tmp_path / "model").read_bytes() + pickle.dumps(model)
    assert "row_index" not in nearkin.load(tmp_path / "model").explain(NEW)


def test_the_words_name_the_ids_and_the_columns():
    rows = {"plot": list("PQRSTU"), "size": [1, 2, 3, 20, 21, 22], "age": [5, 6, 5, 9, 1, 9]}
    model = AutoKNNRegressor(3, **PLAIN).fit(rows, [10, 20, 60, 7, 8, 9], ids="plot")
    assert model.explain({"size": [1], "age": [7.5]}, 2).sentences == [
        "The predicted target is 30, mostly from plot Q (20) and P (10); 1 more row holds 33% of "
        "the vote. Those rows are like this one in size, and differ most in age."
    ]
    assert "nothing to be compared by" in str(model.explain({"size": [None], "age": [None]}))


def test_a_neighbour_that_is_not_alike_is_put_down_to_the_trend(model):
    lines = model.explain(NEW, None)
    likeness = cdist(model.coordinates(NEW)[:, :-1], model.coordinates(ROWS)[:, :-1])
    ranks = likeness.argsort().argsort()[lines["query"], lines.row]
    np.testing.assert_array_equal(lines.by_trend, ranks >= 50)
    said = ["learned trend" in text for text in lines.sentences]
    assert said == lines.groupby("query").head(5).groupby("query").by_trend.any().tolist()
    assert 0 < sum(said) < len(said)


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
def test_the_frame_is_of_the_users_library_and_works_as_one(model, convert):
    new = convert(NEW[:1].reset_index(drop=True))
    lines = model.explain(new)
    assert isinstance(lines, type(new))
    assert type(pickle.loads(pickle.dumps(lines))) is type(new)
    assert "The predicted" not in str(lines[:2])
    assert str(lines).startswith("The predicted") != isinstance(new, pa.Table)
    assert len(model.explain(new[:0])) == 0


def test_batches_change_nothing(model, monkeypatch):
    new = NEW.assign(b=NEW.b.mask(NEW.a > 0))
    whole = model.explain(new)
    monkeypatch.setattr(table_model, "BATCH_CELLS", 150)
    pd.testing.assert_frame_equal(model.explain(new), whole, check_exact=True)


def test_filters_give_the_nearest_of_the_rows_that_pass(model, distances):
    def nearest(passes, k=3):
        return np.where(passes, distances, np.inf).argsort()[:, :k].tolist()

    assert model.kneighbors(NEW, 33)[1].tolist() == nearest(True, 33)
    is_bath, is_cheap = (ROWS.town == "Bath").values, (PRICE < 90).values
    for options, passes in [
        ({"where": {"town": "Bath"}}, is_bath),
        ({"where": nw.col("price") < 90, "allow": ROWS.town == "Bath"}, is_bath & is_cheap),
        ({"allow": np.flatnonzero(is_cheap)}, is_cheap),
        ({"exclude": range(30)}, np.arange(400) >= 30),
        ({"exclude": [[n] for n in range(30)]}, ~np.eye(30, 400, dtype=bool)),
        ({"allow": (before := ROWS.b.values < NEW.b.values[:, None] + 1)}, before),
    ]:
        found, rows = model.kneighbors(NEW, n_neighbors=3, **options)
        assert np.array(rows).tolist() == nearest(passes)
        np.testing.assert_allclose(found, np.take_along_axis(distances, np.array(rows), 1))
    assert model.kneighbors(NEW, 3, allow=[7])[1].shape == (30, 1)
    for options, message in [
        ({"where": {"twon": "Bath"}}, "Did you mean 'town'"),
        ({"allow": [400]}, "0 to 399"),
        ({"allow": [True]}, "1 flags"),
        ({"exclude": [[1], [2]]}, "2 lists, but X has 30"),
        ({"n_neighbors": 401}, "400"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.kneighbors(NEW, **options)


def test_held_out_voters_give_the_held_out_predictions():
    model = AutoKNNRegressor(3).fit(ROWS[:90], PRICE[:90])
    (rows, _, predictions), (voters, _, shares) = model.held_out_, model.held_out_voters_
    assert (voters[:, 3:] == -1).all()
    assert (voters != rows[:, None]).all()
    means = (PRICE.values[voters] * shares)[:, :3].sum(axis=1)
    np.testing.assert_allclose(means, predictions, rtol=1e-6)


def test_a_class_with_heavier_votes_is_listed_first():
    model = AutoKNNClassifier(4, class_weight={"a": 1, "b": 9}, **PLAIN)
    lines = model.fit({"x": [0, 1, 2, 3.5, 9, 9.5]}, list("aaabab")).explain({"x": [0]}, 2)
    assert lines.row.tolist() == [0, 3]
    np.testing.assert_allclose(lines.share, [1 / 12, 9 / 12])


@pytest.mark.parametrize(
    ("values", "value", "text"),
    [
        ([51.5, 51.508], 51.504321, "51.50432"),
        ([1950, 2020], 1990.04, "1990"),
        ([2700, 6300], 4711.6, "4,712"),
        ([0] * 98 + [5e4, 9e4], 1234.5, "1,234"),
        ([1e-30, 5e-30], 2e-30, "2e-30"),
        ([-1, 1], -1e-9, "0"),
    ],
)
def test_numbers_get_the_digits_of_their_spread(values, value, text):
    assert Numerals.of(np.array(values))(value) == text
