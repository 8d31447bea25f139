"""What a shop asks of a fitted model: filters, baskets, arrays, titles, and scores by time."""

import pickle
import runpy

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from interactions import BASKETS, BOOKS, EXAMPLES, RATINGS, ids
from pytest import approx  # noqa: PT013

import nearkin
from nearkin import Recommender
from nearkin.recommend import UnknownItemWarning

SECONDS = 1_600_000_000 + 1000 * np.random.default_rng(0).permutation(len(RATINGS))
DATES = pd.Series(pd.to_datetime(SECONDS, unit="s"))
some_items = st.none() | st.lists(st.integers(0, 26))  # of which 0, 25 and 26 are unknown


@pytest.fixture(scope="module")
def model():
    return Recommender(4, learn_links=True).fit(RATINGS, BOOKS, rating="rating")


@given(some_items, some_items, st.integers(1, 24))
def test_filters_apply_before_the_best_are_chosen(model, allow, exclude, number):
    def kept(pairs):
        allowed = set(range(30) if allow is None else allow) - set(exclude or ())
        return [pair for pair in pairs if pair[0] in allowed][:3]

    filters = {"allow": allow, "exclude": exclude}
    assert model.similar(number, 3, **filters) == kept(model.similar(number, 99))
    owned = set(RATINGS.item[RATINGS.user == number])
    popular = [pair for pair in model.recommend("nobody", 99) if pair.item not in owned]
    expected = kept(model.recommend(number, 99)) or kept(popular)
    assert model.recommend(number, 3, **filters) == expected
    everyone = model.recommend_all(3, **filters)
    assert list(everyone[everyone.user == number][["item", "score"]].itertuples(False)) == expected


@pytest.mark.parametrize(
    "kind",
    [set, iter, np.array, np.float64, pd.Series, pd.Index, pl.Series, pa.array, dict.fromkeys],
)
def test_a_filter_may_be_any_collection(model, kind):
    assert sorted(ids(model.recommend("nobody", allow=kind([3, 9, 99])))) == [3, 9]


def test_a_filter_may_be_one_id_or_have_another_type(model):
    assert ids(model.recommend("nobody", allow=["3", 9, "x", None], exclude=9)) == [3]
    assert ids(Recommender().fit(BASKETS).recommend("u4", exclude="A")) == ["B", "C"]


def test_one_users_list_has_the_bits_of_everyones(model):
    each = [[user, *pair] for user in model.users_ for pair in model.recommend(user, 4)]
    assert each == model.recommend_all(4).to_numpy().tolist()


def test_an_unknown_item_is_reported_and_the_rest_of_the_basket_is_used():
    model = Recommender().fit({"user": [1, 1], "item": ["Apple", "Pear"]})
    with pytest.warns(UnknownItemWarning, match="'per'. Did you mean 'Pear'.* 1 more"):
        found = model.recommend(liked=["per", "Apple", 7, "per"])
    assert (found, found.unknown) == ([("Pear", 1)], ["per", 7])
    assert pickle.loads(pickle.dumps(found)).unknown == ["per", 7]
    with pytest.warns(UnknownItemWarning):
        assert model.recommend(liked=["Fig"])[0].is_popular
    assert model.recommend(liked="Apple").unknown == []


@pytest.mark.parametrize("kind", [list, np.array, pd.Series, pl.Series])
def test_predict_takes_arrays(model, kind):
    users, items = [5, 999, 2, 5], [24, 3, 3, 7]
    assert model.predict(kind(users), kind(items)).tolist() == list(
        map(model.predict, users, items)
    )
    assert model.predict(5, kind(items)).tolist() == [model.predict(5, item) for item in items]
    assert model.predict(kind(users), 3).tolist() == [model.predict(user, 3) for user in users]
    assert model.predict([], []).shape == (0,)
    with pytest.raises(ValueError, match="4 users but 1 items"):
        model.predict(kind(users), kind([3]))
    with pytest.raises(ValueError, match="no item 99"):
        model.predict(5, kind([3, 99]))


def test_each_users_latest_interactions_are_held_out():
    table = RATINGS.assign(timestamp=SECONDS).sort_values("timestamp")
    by_user = table.groupby("user")
    counts = (by_user.item.transform("size") / 5).round().clip(lower=1)
    is_hidden = by_user.cumcount(ascending=False) < counts
    known, hidden = table[~is_hidden], table[is_hidden]
    refit = Recommender().fit(known, rating="rating")
    wanted = hidden[hidden.rating >= 4].groupby("user").item.agg(set)
    recalls = [len(own & set(ids(refit.recommend(u, 3)))) / len(own) for u, own in wanted.items()]
    # Buying an item again does not make it new.
    again = pd.concat([table, known.assign(timestamp=2e9)])
    model = Recommender().fit(again, rating="rating")
    found = model.evaluate(3)
    assert (found.held_out, found.recall) == (len(hidden), approx(np.mean(recalls)))
    errors = refit.predict(hidden.user, hidden.item) - hidden.rating
    assert found.rmse == approx((errors**2).mean() ** 0.5)
    assert "each user's latest, by timestamp" in str(found)
    untimed = Recommender().fit(table, rating="rating", time=False).evaluate(3)
    assert model.evaluate(3, split="random") == untimed
    assert untimed.split == "random"


@pytest.mark.parametrize(
    ("name", "cells", "time"),
    [
        ("InvoiceDate", DATES.astype(str), True),
        ("created_at", DATES.dt.tz_localize("Asia/Tokyo"), True),
        ("when", DATES, True),
        ("step", SECONDS / 7, "step"),
        ("time", DATES.where(SECONDS.min() < SECONDS), True),
    ],
)
@pytest.mark.parametrize("frame", [pd.DataFrame, pl.from_pandas])
def test_times_are_found_in_any_form(frame, name, cells, time):
    found = Recommender().fit(frame(RATINGS.assign(**{name: cells})), time=time).evaluate()
    expected = Recommender().fit(RATINGS.assign(timestamp=SECONDS)).evaluate()
    assert (found.time_column, found.ndcg) == (name, expected.ndcg)


def test_columns_that_cannot_order_a_users_items_are_not_taken_for_times():
    for columns in {"released": DATES[RATINGS.item].to_numpy()}, {"date": RATINGS.user}:
        assert Recommender().fit(RATINGS.assign(**columns)).evaluate().split == "random"
    with pytest.warns(UserWarning, match="day or the month first.* at random"):
        Recommender().fit(BASKETS | {"date": ["01/02/2024", "02/03/2024"] * 3})


def test_a_file_keeps_the_order_of_times_but_not_the_times(tmp_path):
    model = Recommender().fit(RATINGS.assign(timestamp=SECONDS // 200_000 + 2**40))
    model.save(tmp_path / "saved")
    for copy in nearkin.load(tmp_path / "saved"), pickle.loads(pickle.dumps(model)):
        assert copy.evaluate() == model.evaluate() != model.evaluate(random_state=1)
    first = np.int64(SECONDS[0] // 200_000 + 2**40).tobytes()
    assert first not in (tmp_path / "saved").read_bytes() + pickle.dumps(model)


def test_titles_are_kept_if_asked_for(tmp_path, model):
    expected = dict(zip(BOOKS.item, BOOKS.title, strict=True))
    Recommender().fit(RATINGS, BOOKS, title=True).save(tmp_path / "saved")
    titled = nearkin.load(tmp_path / "saved")
    assert titled.titles_ == expected
    assert [titled.find_item(text) for text in ("nine  suns OUT", "7", "no")] == [4, 7, None]
    assert not any(model.titles_.values())
    joined = Recommender().fit(RATINGS.merge(BOOKS), title=True)
    assert joined.titles_ == {item: expected[item] for item in set(RATINGS.item)}


def test_the_names_of_users_are_not_taken_for_titles():
    table = {"user": [1, 1, 2, 2], "item": [1, 2, 3, 4], "name": ["Ann", "Ann", "Bo", "Bo"]}
    assert not any(Recommender().fit(table, title=True).titles_.values())


def test_the_example_serves_what_is_in_stock(capsys):
    runpy.run_path(str(EXAMPLES / "serve_recommendations.py"))
    offered = [line.split(" (") for line in capsys.readouterr().out.splitlines()]
    model = Recommender().fit(RATINGS, BOOKS, rating="rating")
    lists = model.recommend(2, 99), model.recommend(liked=[2, 4], n=99), model.recommend("?", 99)
    best = [item for each in lists for item in [item for item in ids(each) if item <= 20][:2]]
    assert [title for title, _ in offered] == BOOKS.set_index("item").title[best].tolist()
    assert offered[-1][1] == "popular)"
