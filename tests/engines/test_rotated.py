"""The engine on principal axes: its products, its bounds pair by pair, and when it is used."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from oracle import all_distances, assert_exact
from samples import normal
from shapes import SHAPES, sample

from nearkin.engines import planner
from nearkin.engines.contract import Rows
from nearkin.engines.dense import DenseEngine
from nearkin.engines.planner.candidates import Dense, Rotated
from nearkin.engines.planner.profile import Profile, Workload
from nearkin.engines.rotated import RotatedEngine, exact, staging
from nearkin.engines.rotated.axes import find_axes, make_axes
from nearkin.engines.rotated.products import in_bands, product
from nearkin.metrics.table import find_metric


def fading(count, columns, seed=0):
    """Rows whose variance falls off along axes that are no columns."""
    turn = np.linalg.qr(normal(columns, columns))[0]
    spreads = 1 / np.arange(1, columns + 1)
    return (np.random.default_rng(seed).normal(size=(count, columns)) * spreads) @ turn + 3


def rotated(rows, metric="euclidean"):
    found = find_metric(metric, None, None, rows)
    return RotatedEngine(Rows(rows), found, 2, lambda some: DenseEngine(some, found, 2))


@pytest.mark.parametrize("terms", [1, 17, 1000])
def test_products_equal_numpys_whatever_the_batch_and_threads(terms):
    rows, vectors = normal(20, terms).astype("f4"), normal(35, terms).astype("f4")
    found = product(rows, in_bands(vectors), 1)
    assert_allclose(found[:, :35], rows @ vectors.T, atol=2e-4 * max(terms, 30))
    assert_array_equal(product(rows, in_bands(vectors), 3), found)
    assert_array_equal(product(rows[7:8], in_bands(vectors), 1), found[7:8])


@pytest.mark.parametrize("columns", [100, 1100])
def test_axes_hold_nearly_as_much_variance_as_the_eigenvectors(columns):
    rows = fading(3000, columns)
    _, _, vectors, _ = find_axes(Rows(rows), np.ones(columns), 32, 2)
    best = np.linalg.eigvalsh(np.cov(rows.T))[::-1]
    assert (rows @ vectors[:16].T).var(axis=0).sum() > 0.995 * best[:16].sum()


def test_the_stated_skew_covers_the_axes_as_rounded_and_bad_axes_are_replaced():
    good = np.linalg.qr(normal(200, 64))[0].T.astype("f4")
    for vectors in good, good + 0.01, good * np.nan:
        axes = make_axes(np.zeros(200), np.ones(200), 1.0, vectors)
        assert abs(np.linalg.svd(axes.bands.vectors())[1] - 1).max() <= axes.skew < 1e-3


@pytest.mark.parametrize("metric", ["sqeuclidean", "inner_product"])
@given(
    kind=st.sampled_from(sorted(SHAPES)),
    seed=st.integers(0, 10**6),
    columns=st.sampled_from([1, 5, 16, 65, 200, 1100]),
)
def test_every_rows_bounds_hold_and_it_passes_at_a_reach_of_its_own_total(
    metric, kind, seed, columns, monkeypatch
):
    monkeypatch.setattr(staging, "USUAL_AXES", 160)
    monkeypatch.setattr(staging, "WIDE_AXES", 48)
    rows, queries = sample(kind, seed, 90, columns, queries=4)
    queries, layout = queries.astype(float), rotated(rows, metric)._layout
    for query, totals in zip(queries, all_distances(rows, queries, metric), strict=True):
        # With room for every row and no last turn, the list holds them all as they were offered.
        scanner = exact.Scanner(layout, len(rows) + 1, 1)
        turn, collector = scanner._turn, scanner.collector
        scanner._turn = lambda which, *rest, turn=turn: which == exact.BEGIN and turn(which, *rest)
        scanner(query[None], np.inf, np.empty((1, 0)), np.empty((1, 0), int))
        listed = layout.panels.numbers[collector.places[0, : collector.counts[0]]]
        assert sorted(listed) == list(range(len(rows)))
        lower, upper = collector.lower[0, : len(rows)], collector.upper[0, : len(rows)]
        assert ((lower <= totals[listed]) & (totals[listed] <= upper)).all()
        for row in range(0, len(rows), 9):
            scanner(query[None], totals[row], np.empty((1, 0)), np.empty((1, 0), int))
            assert row in layout.panels.numbers[collector.places[0, : collector.counts[0]]]


def test_few_rows_are_measured_where_a_few_axes_matter():
    rows, queries = fading(20_000, 200), fading(50, 200, seed=1)
    scanner = exact.Scanner(rotated(rows)._layout, 10, 50)
    found = np.empty((50, 10)), np.empty((50, 10), int)
    scanner(queries, np.inf, *found)
    assert_exact(found, all_distances(rows, queries, "euclidean"))
    assert scanner.collector.measured[0] < 50 * 60


def test_it_gives_way_where_its_axes_leave_out_what_matters(monkeypatch):
    monkeypatch.setattr(staging, "USUAL_AXES", 16)
    rows, queries = normal(3000, 64), normal(600, 64)
    engine = rotated(rows)
    assert_exact(engine.nearest(queries, 3, 2), all_distances(rows, queries, "euclidean"))
    assert isinstance(engine._plain, DenseEngine)


def test_the_planner_wants_axes_for_many_queries_on_rows_with_structure():
    def wants(rows, queries):
        profile = Profile(Rows(rows), find_metric("euclidean", None, None, rows))
        work = Workload(queries, 10)
        seconds = [
            one.building(profile) + one.searching(profile, work) for one in (Rotated(), Dense())
        ]
        return Rotated().takes_workload(profile, work) and seconds[0] < seconds[1]

    rows = fading(20_000, 200)
    assert wants(rows, 10_000)
    assert not wants(rows, 100)
    assert not wants(normal(20_000, 200), 10_000)


@pytest.mark.parametrize(("metric", "weights"), [("cosine", None), ("euclidean", np.arange(200.0))])
def test_cosine_and_weights_on_axes_equal_the_plain_engine(metric, weights, monkeypatch):
    rows, queries = fading(8000, 200), fading(300, 200, seed=1)
    found = find_metric(metric, None, None if weights is None else {"w": weights}, rows)
    answers = []
    for only in Rotated(), Dense():
        monkeypatch.setattr(planner.candidates, "CANDIDATES", (only,))
        answers.append(planner.build(rows, found, 2, owned=True).nearest(queries, 10, 2))
    assert_array_equal(*answers)
