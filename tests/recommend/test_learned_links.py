"""Links by ridge regression, against scikit-learn's regressions."""

import numpy as np
import pytest
import scipy.sparse
from interactions import BASKETS, assert_best
from pytest import approx  # noqa: PT013
from sklearn.linear_model import Ridge

from nearkin import Recommender
from nearkin.recommend import behaviour


def tastes(users, items, seed=0):
    """Who likes what, from a few hidden tastes and a long tail of popularity."""
    rng = np.random.default_rng(seed)
    fit = rng.normal(size=(users, 6)) @ rng.normal(size=(6, items))
    return fit - 0.7 * np.log(np.arange(1, items + 1)) + rng.gumbel(size=fit.shape) > 2.5


@pytest.mark.parametrize(
    ("k", "damping", "penalty", "breadth"), [(2, 0.5, 8, 10), (30, 0.5, 0, 10), (5, 0.2, 3, 3)]
)
def test_scores_match_a_regression_for_each_item(
    either_way, monkeypatch, k, damping, penalty, breadth
):
    if breadth == 3:  # as for the largest tables
        monkeypatch.setattr(behaviour, "PAIRS", 0)
    likes = tastes(200, 20)
    likes = likes[likes.any(axis=1)]
    model = Recommender(k, damping=damping, penalty=penalty, learn_links=True)
    model.fit(scipy.sparse.csr_array(likes))
    lengths, counts = likes.sum(axis=1), likes.sum(axis=0)
    X = likes * lengths[:, None] ** (-damping / 2)
    squares = (X**2).sum(axis=0)
    cosines = X.T @ X / np.sqrt(np.outer(squares, squares)) * (1 - np.eye(20))
    X, penalties = likes * 1.0, counts + penalty * lengths.sum() / np.sqrt(lengths).sum()
    coefficients, unexplained, nearest = np.zeros((20, 20)), np.zeros(20), np.zeros((20, 20))
    for item, row in enumerate(cosines):
        order = np.argsort(-row * counts / (counts + 20), kind="stable")[: np.count_nonzero(row)]
        nearest[item, order[:k]] = row[order[:k]]
        near = order[: min(4 * k, int(breadth * counts[item] ** 0.5))]
        scales = penalties[near] ** -0.5  # so that one penalty serves for all
        own = Ridge(1, fit_intercept=False).fit(X[:, near] * scales, X[:, item]).coef_ * scales
        coefficients[near, item] = own.clip(0)
        unexplained[item] = X[:, item] @ (X[:, item] - X[:, near] @ own) + penalties[item]
    links = coefficients + coefficients.T * unexplained / unexplained[:, None]
    links *= counts @ nearest.sum(axis=1) / (counts @ links.sum(axis=1))
    links = np.maximum(links, nearest / 1000)
    links *= np.argsort(np.argsort(-links)) < 4 * k
    for user, own in enumerate(likes[:15]):
        found = model.recommend(user, 6)
        assert_best(found, own @ links * ~own, 6)
        assert_best(found[0].because, own * links[:, found[0].item], 99)
    assert_best(model.similar(0, k), nearest[0], k)


def test_links_are_learned_from_enough_likes_unless_plain_cosine_is_asked_for():
    def scores(table, **settings):
        return Recommender(**settings).fit(table).recommend_all().score.tolist()

    many, plain = scipy.sparse.csr_array(tastes(300, 60)), {"damping": 0, "shrinkage": 0}
    assert scores(many) == scores(many, learn_links=True) != scores(many, learn_links=False)
    assert scores(many, **plain) == scores(many, **plain, learn_links=False)
    assert scores(BASKETS) == scores(BASKETS, learn_links=False)
    assert scores(BASKETS, **plain)[0] == approx(3**-0.5)


def test_items_that_always_go_together_count_as_little_more_than_one():
    """A third of a series' fans like its spin-off. All of a film's fans like its sequel."""
    histories = [[0, 1, 2, 3, 4, 5]] * 100 + [[0, 1, 2, 3, 4]] * 200 + [[6, 7]] * 100
    table = [{"user": user, "item": item} for user, own in enumerate(histories) for item in own]
    learned, plain = (Recommender(learn_links=each).fit(table) for each in (True, False))
    basket = [0, 1, 2, 3, 4, 6]
    assert [model.recommend(liked=basket)[0].item for model in (learned, plain)] == [7, 5]


def test_there_may_be_nothing_to_learn():
    alone = Recommender(learn_links=True).fit({"user": [1, 2], "item": [1, 2]})
    assert alone.recommend(1) == [(2, 0)]
    unliked = Recommender(learn_links=True, liked_from=9)
    assert unliked.fit(BASKETS | {"r": [1] * 6}, rating="r").recommend("u1") == []
