"""Each check against its definition, or against data that were made to have the fault."""

import itertools
from collections import Counter, defaultdict

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from homes import homes
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist, pdist
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import nearkin
from nearkin import KNeighborsClassifier, diagnostics
from nearkin.models.curve import KCurve

SEEDS = st.integers(0, 2**32 - 1)


def test_a_curve_shows_where_the_model_overfits_and_underfits():
    ks = np.array([1, 3, 5, 9, 15, 40])
    train, validation = np.array(
        [[1, 0.95, 0.92, 0.91, 0.9, 0.8], [0.8, 0.85, 0.895, 0.9, 0.897, 0.8]]
    )
    found = diagnostics.overfitting(KCurve(ks[::-1], train[::-1], validation[::-1]), 2500)
    assert (found.best_k, found.root_n, found.is_warning) == (9, 50, False)
    assert (found.overfits_below, found.parts_below, found.underfits_above) == (5, 5, 15)
    assert "√n is 50" in str(found)
    rising = diagnostics.overfitting(KCurve(ks[:3], train[:3], validation[:3]), 2500)
    assert (rising.is_warning, rising.underfits_above) == (True, None)
    with pytest.raises(ValueError, match="no validation scores"):
        diagnostics.overfitting(KCurve(*np.empty((3, 0))), 5)


@given(SEEDS)
def test_shares_are_those_of_the_squared_distances_of_all_pairs(seed):
    random = np.random.default_rng(seed)
    rows = random.normal(size=(15, 4)) * 10.0 ** random.integers(-3, 4, 4) + 1000
    totals = np.array([pdist(column[:, None], "sqeuclidean").sum() for column in rows.T])
    found = diagnostics.scale(rows)
    assert list(found.before.values()) == pytest.approx(totals / totals.sum())
    assert list(found.after.values()) == [0.25] * 4


def test_a_dominant_unit_is_a_warning_only_if_the_model_leaves_it():
    stars = {"planets": [11, 8, 4, 10], "size": [1.7e6, 2e6, 5000, 4e7]}
    X, y = pd.DataFrame(stars), [0, 0, 1, 1]
    assert "'size' makes up over 99.9%" in diagnostics.scale(X).sentence
    assert diagnostics.scale(X, KNeighborsClassifier(1).fit(X, y)).is_warning
    scaled = make_pipeline(StandardScaler(), KNeighborsClassifier(1)).fit(X, y)
    assert not diagnostics.scale(X, scaled).is_warning
    assert not diagnostics.scale(StandardScaler().fit_transform(X)).is_warning


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "sqeuclidean"])
@pytest.mark.parametrize("true", [1, 2, 4])
def test_a_flat_sheet_in_many_columns_has_its_own_dimension(true, metric):
    random = np.random.default_rng(true)
    rows = np.tile(random.random((500, true)) @ random.normal(size=(true, 20)), (2, 1))
    found = diagnostics.dimension(rows, nearkin.NearestNeighbors(metric=metric).fit(rows))
    assert found.intrinsic == pytest.approx(true, rel=0.2)
    assert (found.coordinates, found.is_warning) == (20, False)


def test_in_many_dimensions_nearest_means_little():
    rows = np.random.default_rng(0).random((150, 400))
    found, apart = (
        diagnostics.dimension(rows, nearkin.NearestNeighbors().fit(rows)),
        cdist(rows, rows),
    )
    np.fill_diagonal(apart, np.nan)
    assert found.contrast == pytest.approx(np.median(np.nanmin(apart, 1) / np.nanmedian(apart, 1)))
    assert found.spread == pytest.approx(pdist(rows).std() / pdist(rows).mean())
    assert found.is_warning
    assert found.sentence.endswith("means little.")
    assert np.isnan(diagnostics.dimension([[1, 2], [1, 2], [3, 5]]).intrinsic)


def test_the_uniform_laws_equal_counting():
    laws, steps = diagnostics.uniform_laws(3, 0.25), (np.arange(8) + 0.5) / 8
    assert laws.corner_share == np.mean([max(p) < 0.25 for p in itertools.product(steps, repeat=3)])
    assert laws.points_to_cover == 8
    assert "1.0e+1000 rows" in diagnostics.uniform_laws(1000, 0.05).sentence
    with pytest.raises(ValueError, match="epsilon"):
        diagnostics.uniform_laws(2, 0)


@given(SEEDS, st.sampled_from([1, 4, 7]))
def test_suspects_are_those_that_a_brute_force_outvotes(seed, k):
    random = np.random.default_rng(seed)
    rows, labels = random.integers(6, size=(40, 2)), random.choice(list("aaabc"), 40)
    apart, expected = cdist(rows, rows), {}
    np.fill_diagonal(apart, np.inf)
    for row, near in enumerate(np.argsort(apart, kind="stable")[:, :k]):
        ((label, votes),) = Counter(labels[near]).most_common(1)
        if label != labels[row] and votes >= 0.7 * k:
            expected[row] = label, votes / k
    found = diagnostics.suspect_labels(rows, labels, KNeighborsClassifier().fit(rows, labels), k)
    assert (
        dict(zip(found.rows, zip(found.suggestions, found.shares, strict=True), strict=True))
        == expected
    )
    assert (np.diff(found.shares) <= 0).all()


def test_a_flipped_label_is_found_and_a_sample_is_named():
    rows = np.random.default_rng(0).normal(size=(60, 2)) + np.repeat([[0], [20]], 30, axis=0)
    labels = np.repeat(["a", "b"], 30)
    labels[41] = "a"
    assert diagnostics.suspect_labels(rows, labels).rows.tolist() == [41]
    assert "a sample of 10 rows" in diagnostics.suspect_labels(rows, labels, at_most=10).sentence


@given(SEEDS)
def test_conflicts_equal_grouping_by_hand(seed):
    random = np.random.default_rng(seed)
    sizes, colours = random.choice([0.0, 1.5, 2.5, np.nan], 30), random.choice(["x", "y", "z"], 30)
    labels, sets = random.choice([1, 1, 1, 2, 3], 30), defaultdict(list)
    for row, cells in enumerate(zip(map(str, sizes), colours, strict=True)):
        sets[cells].append(row)
    expected = [rows for rows in sets.values() if len(set(labels[rows])) > 1]
    table = {"id": np.arange(30), "size": sizes, "colour": colours}
    found = diagnostics.conflicting_duplicates(table, labels)
    assert [group.tolist() for group in found.groups] == expected
    errors = sum(len(rows) - max(Counter(labels[rows]).values()) for rows in expected)
    assert found.unavoidable_errors == errors


def test_imbalance():
    found = diagnostics.imbalance(["b"] + ["a"] * 9)
    assert (list(found.counts.items()), found.ratio) == ([("a", 9), ("b", 1)], 9)
    assert found.is_warning
    assert not diagnostics.imbalance([0, 1, 1]).is_warning
    assert "nothing to learn" in diagnostics.imbalance([3, 3]).sentence
    with pytest.raises(ValueError, match="row 1"):
        diagnostics.imbalance(["a", None])


def test_far_queries_are_far_in_standardised_units():
    rows = np.tile(np.random.default_rng(0).random((200, 2)) * [1, 1e6], (3, 1))
    found = diagnostics.far_queries(rows, [[0.5, 5e5], [1.6, 5e5], [0.3, 2e5], [0.5, -1.2e6]])
    assert (found.queries.tolist(), found.is_warning) == ([3, 1], True)
    assert not diagnostics.far_queries(rows, rows[:5]).is_warning


FRAME, PRICE, BAND = homes(60)
NUMBERS = np.random.default_rng(0).random((60, 5)).round(1)
MODELS = {
    "auto": (nearkin.AutoKNNClassifier(3, learn_weights=False), FRAME, BAND, 7),
    "encoded": (
        make_pipeline(nearkin.TableEncoder(), nearkin.KNeighborsRegressor()),
        FRAME,
        PRICE,
        5,
    ),
    "cosine": (KNeighborsClassifier(metric="cosine"), NUMBERS, BAND, 7),
    "booleans": (KNeighborsClassifier(metric="hamming"), NUMBERS > 0.5, BAND, 7),
    "gaps": (
        KNeighborsClassifier(metric="nan_euclidean"),
        np.where(NUMBERS, NUMBERS, np.nan),
        BAND,
        7,
    ),
    "radius": (nearkin.RadiusNeighborsClassifier(2.0), NUMBERS, BAND, 6),
    "sparse": (KNeighborsClassifier(), scipy.sparse.csr_array(NUMBERS), BAND, 5),
}


@pytest.mark.parametrize("name", MODELS)
def test_every_kind_of_model_gets_its_sentences(name):
    model, X, y, count = MODELS[name]
    findings = diagnostics.diagnose(model.fit(X, y), X, y, queries=X[:3])
    assert len({finding.title for finding in findings}) == count
    for finding in findings:
        assert str(finding).endswith(".")
        assert "nan" not in str(finding)
    assert not findings[-1].is_warning


def test_a_pipeline_is_judged_by_what_it_does():
    rows = np.random.default_rng(0).normal(size=(40, 2)) * [1, 1e4]
    rows[:, 0], y = np.arange(40) // 2, np.arange(40) % 2
    first_only = make_column_transformer(("passthrough", [0]))
    for before, metric, warns in (
        (SimpleImputer(), "euclidean", True),
        (StandardScaler(), "euclidean", False),
        ("passthrough", "seuclidean", False),
        (first_only, "euclidean", False),
    ):
        model = make_pipeline(before, KNeighborsClassifier(metric=metric)).fit(rows, y)
        assert diagnostics.scale(rows, model).is_warning == warns
    assert len(diagnostics.conflicting_duplicates(rows, y, model).groups) == 20
    several = nearkin.KNeighborsRegressor().fit(rows, rows)
    assert len(diagnostics.diagnose(several, rows, rows)) == 3
