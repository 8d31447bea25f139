"""The Recommender, against dense matrices and plain loops."""

import math
import pickle
import subprocess
import sys
import tracemalloc
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from interactions import BASKETS, BOOKS, RATINGS, assert_best, ids, random_ratings
from pytest import approx  # noqa: PT013
from scipy.spatial.distance import cdist

import nearkin
from nearkin import Recommender
from nearkin.engines.sparse import products
from nearkin.jit import interpreted
from nearkin.recommend import behaviour

seeds = st.integers(0, 2**32)


@pytest.fixture(scope="module")
def books():
    return Recommender().fit(RATINGS, BOOKS, rating="rating")


@given(seeds, st.sampled_from([(0, 0), (0.5, 20), (1, 3)]), st.integers(1, 30))
def test_lists_match_dense_cosines(either_way, seed, weighting, k):
    (stars, table), (damping, shrinkage) = random_ratings(seed), weighting
    model = Recommender(k, damping=damping, shrinkage=shrinkage).fit(table, rating="rating")
    likes = stars >= 4
    weighted = likes * np.maximum(likes.sum(axis=1, keepdims=True), 1.0) ** (-damping / 2)
    cosines = np.nan_to_num(1 - cdist(weighted.T, weighted.T, "cosine")).round(12)
    np.fill_diagonal(cosines, 0)
    support, links = likes.sum(axis=0) / (likes.sum(axis=0) + shrinkage + 1e-99), 0 * cosines
    for item, row in enumerate(cosines):
        near = model.similar(item, k)
        assert near == sorted(near, key=lambda pair: (-pair[1], pair[0]))
        keyed = [(other, score * support[other]) for other, score in near]
        assert_best(sorted(keyed, key=lambda pair: -pair[1]), row * support, k)
        further = row * support * ~np.isin(np.arange(len(row)), ids(near))
        assert_best(model.similar(item, 99)[len(near) :], further, 99)
        links[item, ids(near)] = row[ids(near)]
    everyone = []
    for user, own in enumerate(likes):
        found, scores = model.recommend(user, 5), own @ links * (stars[user] == 0)
        everyone += [[user, *pair] for pair in found]
        if scores.any():
            assert_best(found, scores, 5)
        else:
            counts = likes.sum(axis=0) * (stars[user] == 0)
            ranking = np.argsort(-counts, kind="stable")[: min(5, np.count_nonzero(counts))]
            assert found == [(item, 0) for item in ranking]
        for each in found:
            assert each.is_popular == (not scores.any())
            assert_best(each.because, own * links[:, each.item], 99)
    assert model.recommend_all(5).to_numpy().tolist() == everyone


@given(seeds)
def test_predictions_match_dense_formulas(either_way, seed):
    stars, table = random_ratings(seed)
    model, rated = Recommender().fit(table, rating="rating"), stars > 0
    mean, by_user = stars[rated].mean(), np.zeros((len(stars), 1))
    for _ in range(10):
        by_item = ((stars - mean - by_user) * rated).sum(axis=0) / (rated.sum(axis=0) + 5)
        by_user = (((stars - mean - by_item) * rated).sum(axis=1) / (rated.sum(axis=1) + 10))[
            :, None
        ]
    residuals = (stars - mean - by_user - by_item) * rated
    norms = np.sqrt((residuals**2).sum(axis=0) + 20 * (residuals[rated] ** 2).mean())
    weights = np.maximum(residuals.T @ residuals / np.outer(norms, norms), 0) ** 2
    expected = mean + by_user + by_item + residuals @ weights / (rated @ weights + 0.05)
    expected = expected.clip(stars[rated].min(), 5)
    for user, item in np.random.default_rng(seed).integers(0, stars.shape, (8, 2)):
        assert model.predict(user, item) == approx(expected[user, item])
    assert model.predict("nobody", 0) == approx(mean + by_item[0])


def test_evaluation_matches_a_refit_that_is_scored_by_hand(either_way, books):
    is_hidden = np.random.default_rng(3).permutation(len(RATINGS)) < 0.3 * len(RATINGS)
    known, hidden = RATINGS[~is_hidden], RATINGS[is_hidden]  # the file is sorted by user and item
    model = Recommender().fit(known, BOOKS, rating="rating")
    popular, scores = ids(model.recommend("nobody", 99)), []
    for user, wanted in hidden[hidden.rating >= 4].groupby("user").item.agg(set).items():
        unseen = [item for item in popular if item not in set(known.item[known.user == user])]
        for listed in ids(model.recommend(user, 3)), unseen[:3]:
            gains = [1 / math.log2(at + 2) for at, item in enumerate(listed) if item in wanted]
            ideal = sum(1 / math.log2(at + 2) for at in range(min(3, len(wanted))))
            scores.append([len(gains) / len(wanted), sum(gains) / ideal])
    found = books.evaluate(3, held_out=0.3, random_state=3)
    assert [found.recall, found.ndcg] == approx(np.mean(scores[::2], axis=0))
    assert [found.popular_recall, found.popular_ndcg] == approx(np.mean(scores[1::2], axis=0))
    guesses = list(map(model.predict, hidden.user, hidden.item))
    means = hidden.item.map(known.groupby("item").rating.mean())
    errors = [((each - hidden.rating) ** 2).mean() ** 0.5 for each in (guesses, means)]
    assert [found.rmse, found.popular_rmse] == approx(errors)
    assert found.ndcg > found.popular_ndcg
    assert found.rmse < found.popular_rmse
    assert Recommender().fit(RATINGS).evaluate().rmse is None


@pytest.mark.parametrize("tables", [(RATINGS, BOOKS), (RATINGS, None), (None, BOOKS)])
@pytest.mark.parametrize(("k", "learns"), [(1, False), (4, False), (2, True)])
def test_every_list_is_the_start_of_any_longer_one(tables, k, learns):
    model = Recommender(k, learn_links=learns).fit(*tables)
    for ask in model.similar, lambda item, n: model.recommend(liked=[item, 1], n=n):
        for item in 2, 9, 17, 23:
            whole = ask(item, 99)
            assert whole == sorted(whole, key=lambda pair: -pair[1])
            assert len(set(ids(whole))) == len(whole)
            assert all(ask(item, n) == whole[:n] for n in (1, 2, 4, 5, 9, 20))


def test_no_identifier_but_those_of_users_and_items_is_kept(tmp_path):
    rng = np.random.default_rng(0)
    private = {
        "contact": [f"seller{at}@example.com" for at in range(len(BOOKS))],
        "ssn": rng.integers(10**8, 10**9, len(BOOKS)),
        "owner_id": rng.integers(10**4, 10**4 + 5, len(BOOKS)),
    }
    buyers = RATINGS.assign(email=RATINGS.user.astype(str) + "@example.com")
    model = Recommender().fit(buyers, BOOKS.assign(**private))
    model.save(tmp_path / "saved")
    for content in (tmp_path / "saved").read_bytes(), pickle.dumps(model):
        assert b"example.com" not in content
        assert BOOKS.title[0].encode() not in content
    assert {model.kinds_[name] for name in private} == {"ignore"}
    plain = Recommender().fit(RATINGS, BOOKS)
    assert model.similar(24) == plain.similar(24)


def test_baskets():
    model = Recommender().fit(BASKETS)
    assert model.recommend("u1") == [("C", approx(0.577, abs=5e-4))]
    assert model.recommend(liked=["B", "B"]) == [("A", approx(0.816, abs=5e-4))]
    assert model.recommend("u4") == model.recommend(liked=[]) == [("A", 0), ("B", 0), ("C", 0)]


def test_chain():
    users = np.arange(99_999)
    table = {"user": np.repeat(users, 2), "item": np.column_stack([users, users + 1]).ravel()}
    Recommender().fit(table)  # compiling takes memory of its own
    tracemalloc.start()
    model = Recommender().fit(table)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert model.similar(500) == [(499, 0.5), (501, 0.5)]
    assert peak < 50e6


def test_a_long_history_is_paired_in_runs(monkeypatch):
    monkeypatch.setattr(behaviour, "LONGEST_RUN", 4)
    model = Recommender().fit({"user": [0] * 9, "item": range(9)})
    assert [model.similar(item) for item in (0, 8)] == [[(1, 1), (2, 1)], [(6, 1), (7, 1)]]


@pytest.mark.parametrize("learns", [False, True])
def test_threads_batches_row_order_and_compiling_change_no_bit(monkeypatch, learns):
    monkeypatch.setattr(interpreted, "PATIENCE", math.inf)
    model = Recommender(5, learn_links=learns, n_jobs=1).fit(RATINGS, BOOKS, rating="rating")
    expected = model.recommend_all(), model.evaluate(), list(map(model.recommend, range(40)))
    monkeypatch.setattr(interpreted, "PATIENCE", -1)
    monkeypatch.setattr(products, "SECONDS_PER_STEP", 1)
    monkeypatch.setattr(products, "BATCH_STEPS", 300)
    shuffled = RATINGS.sample(frac=1, random_state=0)
    model = Recommender(5, learn_links=learns, n_jobs=3).fit(shuffled, BOOKS, rating="rating")
    assert model.recommend_all().equals(expected[0])
    assert model.evaluate() == expected[1]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(model.recommend, range(40))) == expected[2]


def test_a_small_job_needs_neither_the_compiler_nor_scikit_learn():
    code = (
        "import sys, nearkin; from nearkin.jit import runtime\n"
        f"nearkin.Recommender().fit({BASKETS}).recommend('u1')\n"
        "assert not runtime._results and 'sklearn' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("k", [3, 30])
def test_attributes_alone_match_distances_between_encoded_rows(k):
    model = Recommender(k).fit(items=BOOKS.assign(item=BOOKS.item - 1))
    points = nearkin.TableEncoder().fit_transform(BOOKS.drop(columns=["item", "title"]))
    squares = cdist(points, points, "sqeuclidean")
    similarities = (1 + squares / squares.mean()) ** -4 - np.eye(len(BOOKS))
    for item, row in enumerate(similarities):
        assert_best(model.similar(item, 10), row, 10)
    links = similarities * (np.argsort(np.argsort(-similarities)) < k)
    scores = links[[0, 3]].sum(axis=0) * ~np.isin(np.arange(len(BOOKS)), [0, 3])
    assert_best(model.recommend(liked=[0, 3]), scores, 10)


@pytest.mark.parametrize("learns", [False, True])
def test_an_untouched_item_reaches_those_who_like_its_kind(learns):
    books = Recommender(learn_links=learns).fit(RATINGS, BOOKS, rating="rating")
    assert set(ids(books.similar(24, 3))) <= set(range(1, 7))
    everyone = books.recommend_all(3)
    offered = set(everyone.user[everyone.item == 24])
    fans = set(RATINGS.user[(RATINGS.item <= 6) & (RATINGS.rating >= 4)])
    assert len(offered & fans) > 0.8 * len(fans)
    assert len(offered - fans) < 0.25 * (RATINGS.user.nunique() - len(fans))
    opinions = RATINGS[RATINGS.item <= 6].groupby("user").rating.mean()
    blind = Recommender(attribute_weight=0).fit(RATINGS, BOOKS, rating="rating")
    errors = [
        sum((model.predict(user, 24) - opinion) ** 2 for user, opinion in opinions.items())
        for model in (books, blind)
    ]
    assert errors[0] < 0.8 * errors[1]


def test_an_untouched_item_gets_the_mean_cosine_of_its_lookalikes():
    model = Recommender(attribute_weight=1e-9)
    model.fit(BASKETS, {"item": ["B", "C", "D"], "size": [1, 3, 2]})
    assert dict(model.similar("A"))["D"] == approx((6**-0.5 * 2 + 3**-0.5) / 2)


def test_older_lookalikes_do_not_crowd_out_a_new_item():
    items = {"item": range(100), "genre": ["a", "b"] * 50}
    model = Recommender(5).fit({"user": range(99), "item": range(99)}, items)
    assert model.recommend(liked=[41])[0].item == 99


def test_either_table_may_have_items_that_the_other_lacks():
    items = {"item": ["B", "C", "D", "E"], "size": [1, 9, 1.1, 9.1]}
    model = Recommender().fit(BASKETS, items)
    assert ids(model.similar("A")) == ["B", "D", "E", "C"]
    assert ids(model.similar("D", 1)) == ["B"]
    assert Recommender().fit(BASKETS, {"item": ["A", "D"]}).similar("D") == []


def test_dislikes_are_owned_but_lead_nowhere():
    table = BASKETS | {"rating": [5, 5, 5, 5, 1, 5]}
    model = Recommender().fit(table, rating="rating")
    assert model.similar("C") == []
    assert [(each.item, each.is_popular) for each in model.recommend("u3")] == [("B", True)]
    assert ids(Recommender(liked_from=1).fit(table, rating="rating").similar("C")) == ["A"]


@pytest.mark.parametrize(
    ("scale", "likes"),
    [([0.5, 3.5, 4, 5], 2), ([4, 5], 2), ([0, 1], 1), ([-1, 0, 1], 1), ([1, 7, 8, 10], 2)],
)
def test_likes_are_the_top_quarter_of_the_scale(scale, likes):
    table = {"user": [0] * len(scale), "item": range(len(scale)), "stars": scale}
    assert len(Recommender().fit(table, rating="stars").recommend("nobody")) == likes


def test_counts_given_as_ratings_are_warned_of():
    with pytest.warns(UserWarning, match="Only 1 of 41 ratings"):
        Recommender().fit(np.array([range(41), range(41), [1] * 40 + [900]]).T, rating="plays")


def test_a_repeated_pair_counts_once_with_its_last_rating(books):
    twice = pd.concat([RATINGS.assign(rating=6 - RATINGS.rating), RATINGS[:99], RATINGS])
    model = Recommender().fit(twice, pd.concat([BOOKS, BOOKS[:5]]), rating="rating")
    assert model.recommend_all().equals(books.recommend_all())
    assert Recommender().fit(twice).similar(1) == Recommender().fit(RATINGS).similar(1)


def test_a_repeated_id_is_one_item_at_the_mean_of_its_rows():
    items = {"title": ["Twin", "Low", "Twin", "Middle", "High"], "size": [0, 1, 10, 5, 9]}
    with pytest.warns(UserWarning, match="'Twin' has several rows"):
        model = Recommender().fit(items=items, item="title")
    assert model.similar("Twin")[0] == ("Middle", approx(1))
    assert len(model.similar("Twin")) == 3


@pytest.mark.parametrize(
    ("convert", "library"),
    [
        (pl.from_pandas, pl.DataFrame),
        (lambda frame: pl.from_pandas(frame).lazy(), pl.DataFrame),
        (pa.Table.from_pandas, pa.Table),
        (lambda frame: frame.to_dict("records"), pd.DataFrame),
        (lambda frame: frame.astype({"user": "category", "item": "Int16"}), pd.DataFrame),
        (lambda frame: frame.to_numpy(float), pd.DataFrame),
        (lambda f: scipy.sparse.csr_array((f.rating, (f.user, f.item))), pd.DataFrame),
    ],
)
def test_any_kind_of_table(books, convert, library):
    found = Recommender().fit(convert(RATINGS), BOOKS, rating="rating").recommend_all()
    assert isinstance(found, library)
    assert pl.DataFrame(found).rows() == pl.DataFrame(books.recommend_all()).rows()


@pytest.mark.parametrize("frame", [dict, pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("names", [["a", "b", "é"], [-(2**62), 0, 2**62], [0.5, 1.5, 2.5]])
def test_ids_come_back_as_they_were_given(frame, names):
    table = {"user": BASKETS["user"], "item": [names["ABC".index(x)] for x in BASKETS["item"]]}
    model = Recommender().fit(frame(table))
    found = ids(model.similar(names[0]))
    assert (found, type(found[0])) == (names[1:], type(names[0]))
    rows = [row[:2] for row in pl.DataFrame(model.recommend_all()).rows()]
    assert rows == [("u1", names[2]), ("u2", names[2]), ("u3", names[1])]


def test_numbers_and_text_may_share_a_column():
    table = pd.DataFrame({"user": 0, "item": ["b"] * 200 + [10, "a", 9]})
    assert ids(Recommender().fit(table).similar("b")) == [9, 10, "a"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.fit(), "interactions, items or both"),
        (lambda m: m.fit(RATINGS, user="users"), "interactions: .* Did you mean 'user'"),
        (lambda m: m.fit(RATINGS, BOOKS.drop(columns="item")), "items: There is no column 'item'"),
        (lambda m: m.fit(RATINGS[:0]), "has no rows"),
        (lambda m: m.fit(RATINGS, item="user"), "different columns"),
        (lambda m: m.fit({"user": [1, np.nan], "item": [1, 2]}), "row 1, column 'user' is empty"),
        (lambda m: m.fit(pl.DataFrame({"user": [1, 2], "item": ["a", None]})), "row 1, col"),
        (lambda m: m.fit(BASKETS | {"r": [1, None] * 3}, rating="r"), "row 1, column 'r' is empty"),
        (lambda m: m.fit(BASKETS | {"r": [1, "good"] * 3}, rating="r"), "Row 1, .* is 'good'"),
        (lambda m: m.fit(RATINGS, BOOKS.astype(str)), "share no item.* 1, .* '1'"),
        (lambda m: m.fit(items=BOOKS[["item"]]), "no column that can compare"),
        (lambda m: m.similar("Apples"), "no item 'Apples'. Did you mean 'Apple'"),
        (lambda m: m.recommend(1, allow=np.array([True, False])), "allow takes ids"),
        (lambda m: m.evaluate(split="latest"), "fit with a column of times"),
        (lambda m: m.evaluate(split="last"), "split must be"),
        (lambda m: m.fit(BASKETS, time="day"), "no column 'day'"),
        (lambda m: m.fit(BASKETS | {"t": list("abcabc")}, time="t"), "'t' is not one of dates"),
        (lambda m: m.fit(RATINGS, BOOKS, title="name"), "items: There is no column 'name'"),
        (lambda _: Recommender(learn_links="no").fit(BASKETS), "learn_links must be"),
        (lambda m: m.recommend(), "either a user or liked"),
        (lambda m: m.recommend(["Apple"]), r"pass liked=\[...\]"),
        (lambda m: m.recommend(1, n=0), "n must be a whole number"),
        (lambda m: m.predict(1, "Apple"), "fit with rating="),
        (lambda m: m.evaluate(held_out=1), "nothing to learn from"),
        (lambda m: m.evaluate(held_out=0), "no like to look for"),
        (lambda _: Recommender().similar(1), "not fitted"),
        (lambda _: Recommender(damping=-1).fit(BASKETS), "damping must be .* not -1"),
        (lambda _: Recommender().fit(items=BOOKS).recommend(1), "fit with interactions"),
    ],
)
def test_bad_input_is_named_and_loses_nothing(call, message):
    model = Recommender().fit({"user": [1, 1], "item": ["Apple", "Pear"]})
    with pytest.raises((ValueError, TypeError), match=message):
        call(model)
    assert model.similar("Apple") == [("Pear", 1)]


@pytest.mark.parametrize("tables", [(RATINGS, BOOKS), (RATINGS, None), (None, BOOKS)])
@pytest.mark.parametrize("rating", ["rating", None])
def test_files_and_pickles_answer_alike(tables, rating, tmp_path):
    def answers(model):
        found = [model.similar(2, 3), model.similar(2, 20), model.kinds_, model.damping]
        found += [(each, each.because) for each in model.recommend(liked=[1, 9])]
        if tables[0] is not None:
            found += [model.recommend_all().to_dict(), rating and model.predict(1, 2)]
        return found

    model = Recommender(5, damping=1, learn_links=rating is None).fit(*tables, rating=rating)
    expected = answers(model)
    model.save(tmp_path / "saved")
    assert answers(nearkin.load(tmp_path / "saved")) == expected
    assert answers(pickle.loads(pickle.dumps(model))) == expected


def test_a_version_1_file_opens():
    """It holds BASKETS, rated 5 but for u2's 4s, and the sizes 1, 2, 9 and 9 for A to D."""
    model = nearkin.load(Path(__file__).parents[1] / "version1" / "recommender.nearkin")
    assert repr(model) == "<Recommender of 4 items, 3 users and 6 interactions>"
    assert (model.liked_from_, model.kinds_) == (3.75, {"size": "number"})
    assert model.similar("D", 1) == [("C", approx(0.1))]
    assert model.learn_links is False
    assert ids(model.recommend("u3")) == ["D", "B"]
    assert ids(model.similar("A", 99)) == ["B", "D", "C"]
    assert 4 < model.predict("u2", "C") < model.predict("u1", "C") <= 5


@pytest.mark.parametrize(
    ("make", "ask"),
    [
        (lambda n: uuid.UUID(int=n), lambda n: uuid.UUID(int=n)),
        (int, str),
        (str, int),
        (int, pa.scalar),
        (lambda n: np.datetime64(n, "D"), lambda n: np.datetime64(n, "D").item()),
    ],
)
def test_a_known_user_is_found_in_any_type(make, ask):
    users = np.array([make(n) for n in (0, 0, 1, 1, 1, 2)])
    found = Recommender().fit({"user": users, "item": list("ABABCA")}).recommend(ask(0))
    assert [(each.item, each.is_popular) for each in found] == [("C", False)]


def test_an_empty_column_is_an_item_and_no_rating_below_1_is_a_like_by_default():
    assert Recommender().fit(scipy.sparse.csr_array([[1, 1, 0], [0, 1, 0]])).similar(2) == []
    with pytest.warns(UserWarning, match="Only 0 of 2"):
        Recommender().fit({"user": [1, 1], "item": [1, 2], "r": [-1, 0]}, rating="r")
