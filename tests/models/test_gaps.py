"""Rows with gaps are compared by what they have."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics import log_loss

import nearkin
from nearkin import AutoKNNClassifier, AutoKNNRegressor

PENGUINS = pd.read_csv(Path(__file__).parents[2] / "examples" / "penguins.csv")
pytestmark = pytest.mark.filterwarnings("ignore:.*gives the target away")
PLAIN = {"weights": "uniform", "metric": "euclidean", "learn_weights": False}


def rows(count, seed):
    return pd.DataFrame(np.random.default_rng(seed).normal(size=(count, 3)), columns=list("abc"))


@pytest.mark.parametrize(
    ("kind", "target"), [(AutoKNNRegressor, "body_mass_g"), (AutoKNNClassifier, "sex")]
)
def test_a_gentoo_without_measurements_gets_gentoo_neighbours(kind, target, tmp_path):
    known = PENGUINS.dropna(subset=target)
    model = kind().fit(known.drop(columns=target), known[target])
    lines = model.explain(PENGUINS.loc[[271]])
    assert lines.species.tolist() == ["Gentoo"] * 5
    assert "lacks bill_length_mm" in lines.sentences[0]
    model.save(tmp_path / "model")
    for twin in nearkin.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        np.testing.assert_equal(twin.answers(PENGUINS), model.answers(PENGUINS))
    alone = [model.predict(PENGUINS.loc[[row]])[0] for row in (3, 8, 271)]
    assert alone == model.predict(PENGUINS)[[3, 8, 271]].tolist()


def test_every_kind_of_column_can_be_a_gap_and_be_explained():
    X = rows(150, 0)
    y, words = X.a * X.b + X.c, np.array(["red", "green", "old", "new", "large", "small"])
    picks = np.random.default_rng(0).integers(6, size=(150, 5))
    X = X.assign(
        lat=50 + X.a, lon=X.b, vector=list(X.values * 2), review=list(map(" ".join, words[picks]))
    ).assign(who=[f"Ann {own.title()}er {n}" for n, own in enumerate(words[picks[:, 0]])])
    kinds = {("lat", "lon"): "place", "vector": "vector", "review": "text", "who": "name"}
    model = AutoKNNRegressor(column_kinds=kinds).fit(X, y)
    for name in X:
        lines = model.explain(X[:2].assign(**{name: None}))
        assert np.isfinite(lines.prediction).all()
        assert name not in set(lines.alike_in)
    assert "lacks" in model.explain(X[:1].assign(vector=None, c=None, a=None, b=None)).sentences[0]


def test_distances_are_over_the_known_columns():
    X, new = rows(100, 0), rows(40, 1)
    new = new.mask(np.random.default_rng(0).random(new.shape) < 0.3).dropna(how="all")
    found = AutoKNNRegressor(4, **PLAIN).fit(X, X.a).kneighbors(new)
    X, new = ((each - X.mean()) / X.std(ddof=0) for each in (X, new))
    expected = cdist(new, X, lambda query, row: np.sqrt(np.nansum((query - row) ** 2)))
    np.testing.assert_allclose(found[0], np.sort(expected)[:, :4], atol=1e-5)


def test_gaps_that_the_training_rows_have_keep_their_meaning():
    X = rows(200, 0)
    y = np.where(np.arange(200) < 50, "refused", "answered")
    model = AutoKNNClassifier().fit(X.assign(a=X.a.mask(X.index < 50)), y)
    assert set(model.predict(rows(30, 1).assign(a=np.nan))) == {"refused"}


def test_probabilities_and_intervals_hold_without_the_main_column():
    X, new = rows(600, 0), rows(1500, 1)
    y, truth, asked = 3 * X.a + X.b, 3 * new.a + new.b, new.assign(a=np.nan)
    lower, upper = AutoKNNRegressor().fit(X, y).predict_interval(asked).T
    assert 0.85 < ((lower <= truth) & (truth <= upper)).mean() < 0.97
    table = AutoKNNClassifier().fit(X, y > 0).predict_proba(asked)
    assert log_loss(truth > 0, table) < 0.72  # the best that can be had is 0.66
    assert table.max(axis=1).mean() == pytest.approx(
        (table.argmax(1) == (truth > 0)).mean(), abs=0.08
    )
