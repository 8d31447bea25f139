"""`Index` on cases with known answers, on every metric and kind of row, and on bad input."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from oracle import all_distances, assert_close, assert_exact
from samples import METRICS, column, normal
from sklearn.metrics import DistanceMetric

from nearkin import Index
from nearkin.engines import contract, functions


@pytest.mark.usefixtures("either_path")
class TestKnownAnswers:
    def test_a_large_offset_loses_nothing(self):
        found = Index(1.7e9 + column(3, 1, 0)).search([[1.7e9]], 3)
        assert_array_equal(found, [[[0, 1, 3]], [[2, 1, 0]]])

    @pytest.mark.parametrize("batch", [1, 1001])
    def test_float32_order_does_not_depend_on_the_batch(self, batch):
        rows, queries = np.zeros((3, 128), np.float32), np.zeros((batch, 128), np.float32)
        rows[:, 0], queries[:, 0] = 100_000 + np.array([3, 1, 0]), 100_000
        assert_array_equal(Index(rows).search(queries, 3)[1], [[2, 1, 0]] * batch)

    def test_ties_go_by_row_number(self):
        assert_array_equal(Index(column(*[1, -1] * 50)).search([[0]], 3)[1], [[0, 1, 2]])

    def test_each_row_without_itself(self):
        assert_array_equal(Index(column(5, 5, 9)).search(None, 1)[1], [[1], [0], [0]])
        assert_array_equal(Index(column(5, 5, 5, 5)).search(None, 2)[1][3], [0, 1])
        assert [list(ids) for ids in Index(column(5, 5, 9)).within(None, 1)[1]] == [[1], [0], []]

    def test_a_zero_vector_is_at_cosine_distance_one(self):
        index = Index([[1, 0], [0, 0], [-1, 0]], "cosine")
        assert_array_equal(
            index.search([[1, 0], [0, 0]], 3), [[[0, 1, 2], [1, 1, 1]], [[0, 1, 2]] * 2]
        )
        assert [list(ids) for ids in index.within([[1, 0], [0, 0]], 0.5)[1]] == [[0], []]
        assert_array_equal(Index(np.zeros((3, 2)), "cosine").search(None, 1)[1], [[1], [0], [0]])

    @pytest.mark.parametrize("tiny", [np.float32(1e-30), 1e-200, 5e-324])
    def test_cosine_of_a_tiny_vector(self, tiny):
        rows = np.array([[tiny, 0]], type(tiny))
        assert Index(rows, "cosine").search([[1, 0]], 1)[0] == 0
        assert_array_equal(Index(rows, "cosine").rows(), rows)
        assert Index([[1, 0]], "cosine").search(rows, 1)[0] == 0

    @pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
    def test_orthogonal_and_parallel_rows_tie_exactly(self, form):
        rows = np.random.default_rng(0).integers(1, 99, (500, 40)) * (np.arange(40) > 9)
        index = Index(form(rows), "cosine")
        assert_array_equal(index.search(np.arange(40) < 7, 500), [[[1] * 500], [range(500)]])
        multiples = Index(form(rows[:1] * np.arange(1, 50)[:, None]), "cosine")
        assert_array_equal(multiples.within(rows[0], 0)[1][0], range(49))

    @pytest.mark.parametrize("metric", ["braycurtis", "canberra", "dice", "sokalsneath", "yule"])
    def test_two_rows_of_zeros_are_at_distance_zero(self, metric):
        assert Index([[1, 0], [0, 0]], metric).search([0, 0], 1)[0] == 0

    def test_a_value_that_stands_for_missing(self):
        index = Index([[0, -1], [3, 4]], "nan_euclidean", metric_params={"missing_values": -1})
        assert_allclose(index.search([1, 4], 2)[0], [[2**0.5, 2]])

    def test_leaves_depend_on_their_units(self):
        leaves = np.array([(7, 12), (9, 6), (10, 18), (5, 10), (13, 11), (11, 9), (9, 14)])
        for scale, metric, expected in (
            (1, "euclidean", 3),
            (10, "euclidean", 5),
            (10, "seuclidean", 3),
        ):
            index = Index(leaves * (scale, 1), metric, ids=range(1, 8))
            assert index.search([12 * scale, 16], 1)[1] == expected


def test_sparse_jaccard_with_ten_million_columns():
    rows, query = (scipy.sparse.csr_array(a) for a in ([[1, 1, 0], [0, 0, 1]], [[1, 0, 0]]))
    rows.resize(2, 10**7), query.resize(1, 10**7)
    assert_array_equal(Index(rows, "jaccard").search(query, 2)[0], [[0.5, 1]])


def test_sparse_euclidean_finds_a_row_that_shares_no_column():
    assert Index(scipy.sparse.csr_array([[9, 0], [0, 0.1]])).search([[1, 0]], 1)[1] == 1


def test_sparse_repeats_and_stored_zeros_mean_what_they_do_in_scipy():
    rows = scipy.sparse.coo_array(([1, 2, 0, 5], ([0, 0, 1, 1], [1, 1, 0, 2])), (2, 3))
    assert_array_equal(Index(rows, "manhattan").search([[0, 3, 0]], 2)[0], [[0, 8]])
    assert_array_equal(Index(rows.tocsr(), "jaccard").search([[0, 0, 1]], 2)[0], [[0, 1]])


@pytest.mark.parametrize(
    ("rows", "metric", "engine"),
    [
        (normal(100, 3), "euclidean", "pairwise"),
        (normal(50_000, 3), "euclidean", "tree"),
        *(
            (np.pad(normal(50_000, 2), ((0, 0), (0, n - 2))), "euclidean", "tree")
            for n in (15, 16, 60)
        ),
        (normal(20_000, 15), "euclidean", "dense"),
        (normal(5_000, 64) > 0, "hamming", "bits"),
        (scipy.sparse.eye_array(9), "cosine", "sparse"),
    ],
)
def test_the_engine_follows_the_data(rows, metric, engine):
    index = Index(rows, metric)
    assert index.engine == engine
    assert engine in repr(index)


LAYOUTS = {
    "fortran": np.asfortranarray,
    "strided": lambda a: np.repeat(a, 2, axis=1)[::-1, ::2][::-1],
    "swapped": lambda a: a.astype(a.dtype.newbyteorder()),
    "read-only": lambda a: np.broadcast_to(a, a.shape),
    "frame": pd.DataFrame,
    "lists": np.ndarray.tolist,
}


@pytest.mark.parametrize("columns", [3, 21])
@pytest.mark.parametrize(
    "dtype", ["?", "u1", "i1", "u2", "i2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"]
)
def test_any_type_and_layout(dtype, columns):
    limits = np.iinfo(dtype) if dtype[0] in "iu" else np.iinfo("i1")
    span = max(limits.min, -(2**52)), min(limits.max, 2**52)
    both = np.random.default_rng(0).integers(*span, (2520, columns))
    both = both > 0 if dtype == "?" else both.astype(dtype)
    expected = all_distances(both[20:], both[:20])
    for layout in LAYOUTS.values():
        assert_exact(Index(layout(both[20:])).search(layout(both[:20]), 5), expected)


def manhattan(a, b, scale=1):
    return scale * abs(a - b).sum()


@pytest.mark.usefixtures("either_path")
@pytest.mark.parametrize(("metric", "parameters"), METRICS)
def test_every_metric_equals_its_oracle(metric, parameters, monkeypatch):
    monkeypatch.setattr(functions, "FUNCTION_CELLS", 2**10)
    monkeypatch.setattr(contract, "QUERY_CELLS", 2**7)
    both = normal(320, 12)
    if metric in ("hamming", "jaccard", "dice", "yule"):
        both = both > 0
    if metric == "haversine":
        both = np.tanh(both[:, :2]) * (np.pi / 2, np.pi)
    if metric == "nan_euclidean":
        both[both > 1] = np.nan
    rows, queries = both[20:], both[:20]
    index = Index(rows, metric, metric_params=parameters)
    expected = all_distances(rows, queries, metric, **parameters)
    found = index.search(queries, 7)
    assert_close(found, expected)
    assert_array_equal(index.search(queries[4], 7), [part[4:5] for part in found])
    assert_array_equal(pickle.loads(pickle.dumps(index)).search(queries, 7), found)

    everything, radius = index.search(queries, len(rows)), found[0][3, -1]
    for own, *lists in zip(
        everything[0] <= radius, *everything, *index.within(queries, radius), strict=True
    ):
        assert_array_equal([part[own] for part in lists[:2]], lists[2:])

    among_themselves = all_distances(rows, rows, metric, **parameters)
    np.fill_diagonal(among_themselves, np.inf)
    assert_close(index.search(None, 3), among_themselves)


@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis"])
def test_scales_are_learned_from_the_rows_alone(metric):
    rows, queries = normal(80, 4) * (1e-6, 1, 5, 1e7), normal(9, 4) * (1e-5, 1, 5, 1e7)
    learned = (
        {"V": rows.var(0, ddof=1)}
        if metric == "seuclidean"
        else {"VI": np.linalg.inv(np.cov(rows.T))}
    )
    assert_close(
        Index(rows, metric).search(queries, 5), all_distances(rows, queries, metric, **learned)
    )


def test_functions_and_distance_objects():
    rows, queries = normal(40, 3), normal(6, 3)
    expected = all_distances(rows, queries, "manhattan")
    assert_exact(
        Index(rows, manhattan, metric_params={"scale": 2}).search(queries, 4), 2 * expected
    )
    assert_close(Index(rows, DistanceMetric.get_metric("l1")).search(queries, 4), expected)


def test_a_function_gets_sparse_rows_of_the_callers_class():
    rows = scipy.sparse.csr_matrix([[1, 2], [3, 4]])
    assert_array_equal(Index(rows, lambda a, b: (a * b.T)[0, 0]).search(rows[0], 2)[0], [[5, 11]])


def test_precomputed_distances_dense_and_sparse():
    rows, queries = normal(40, 3).round(), normal(6, 3).round()
    among, expected = all_distances(rows, rows), all_distances(rows, queries)
    assert_exact(Index(among, "precomputed").search(expected, 9), expected)
    graph = scipy.sparse.coo_array((among[among < 4], np.nonzero(among < 4)))
    assert_array_equal(Index(graph, "precomputed").search(None, 2), Index(rows).search(None, 2))
    with pytest.raises(ValueError, match=r"39 neighbours are wanted, but row \d+ .* holds only"):
        Index(graph, "precomputed").search(None, 39)


@pytest.mark.usefixtures("either_path")
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "correlation"])
@pytest.mark.parametrize("columns", [3, 40])
def test_later_changes_to_the_callers_array_do_not_reach_the_index(metric, columns):
    rows, queries = normal(300, columns), normal(20, columns)
    index = Index(rows, metric)
    before, own = index.search(queries), index.search(None)
    rows[:] = 0
    assert_array_equal(index.search(queries), before)
    assert_array_equal(copy.deepcopy(index).search(None), own)


def test_ids_replace_row_numbers():
    index = Index(column(0, 10, 20), ids=["z", "y", "x"])
    assert index.search([[15]], 2)[1].tolist() == [["y", "x"]]
    assert index.within([[1]], 9)[1][0].tolist() == ["z", "y"]
    assert len(index) == 3


def test_no_queries():
    index = Index(normal(5, 2), "cosine")
    assert index.search(np.empty((0, 2)), 3)[0].shape == (0, 3)
    assert len(index.within(np.empty((0, 2)), 1)[1]) == 0


GOOD = [[0.0, 1.0], [1.0, 0.0]]


@pytest.mark.parametrize("as_query", [False, True])
@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ([[0, 1], [np.nan, 2]], "row 1, column 0 is NaN"),
        (np.array([[0, np.nan]]), "row 0, column 1 is NaN"),
        (np.float32([[0, 1], [-np.inf, 2]]), "row 1, column 0 is minus infinity"),
        ([[0, 1], [2, 1e200]], r"row 1, column 1 is 1e\+200, which is too large"),
        ([[0, 1], [2, "high"]], "row 1, column 1 is 'high'"),
        ([[0, 1], [None, 2]], "row 1, column 0 is NaN"),
        ([[0, 1], [2]], "row 1 has 1 values, but row 0 has 2"),
        ([[0, 2**53 + 1]], "row 0, column 1 is 9007199254740993, which float64 cannot hold"),
        ([[0.5, 2**53 + 1]], "row 0, column 1 is 9007199254740993"),
        ([[0, 2**70 + 1]], "row 0, column 1 is 1180591620717411303425"),
        (
            pd.DataFrame({"a": [0.5, 1], "b": [0, 2**60 + 1]}),
            "row 1, column 1 is 1152921504606846977",
        ),
        (
            pd.DataFrame({"a": [0.5, 1], "b": pd.array([0, None], "Int64")}),
            "row 1, column 1 is NaN",
        ),
        (np.ma.masked_equal([[0, 7]], 7), "row 0, column 1 is NaN"),
        (scipy.sparse.csr_array([[0, 0], [0, np.nan]]), "row 1, column 1 is NaN"),
        ([[1j, 0]], "real numbers, not complex"),
    ],
)
def test_bad_values_are_named(bad, message, as_query):
    with pytest.raises((ValueError, TypeError), match=message):
        Index(GOOD).search(bad, 1) if as_query else Index(bad)


def test_the_first_bad_value_of_a_large_array_is_named():
    rows = np.zeros((400_000, 4))
    rows[333_333, 2] = rows[399_999, 0] = np.inf
    with pytest.raises(ValueError, match="row 333333, column 2"):
        Index(rows)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Index(np.empty((0, 3))), r"nothing to search.*\(0, 3\)"),
        (lambda: Index([1, 2, 3]), "reshape"),
        (lambda: Index(GOOD).search([[1, 2, 3]], 1), r"\(1, 3\), but the rows have 2 columns"),
        (lambda: Index(GOOD).search(GOOD, 0), "at least 1"),
        (lambda: Index(GOOD).search(GOOD, 1.5), "whole number"),
        (lambda: Index(GOOD).within(GOOD, np.nan), "radius must be 0 or more"),
        (lambda: Index(GOOD, n_jobs=0), "n_jobs"),
        (lambda: Index(GOOD, ids=[4, 4]), "Rows 0 and 1 have the same id, 4"),
        (lambda: Index(GOOD, ids=[4, "a"]), "row 1 has 'a'"),
        (lambda: Index(GOOD, "cosin"), "Unknown metric 'cosin'"),
        (lambda: Index(GOOD, "cosine", p=3), "Give one power"),
        (lambda: Index(GOOD, "cosine", metric_params={"V": 1}), "does not go with"),
        (lambda: Index(GOOD, "manhattan", metric_params={"p": 2}), "Give one power"),
        (lambda: Index(GOOD, "minkowski", p=0.001), "too small"),
        (
            lambda: Index(pd.DataFrame(GOOD)).search(pd.DataFrame(GOOD)[[1, 0]], 1),
            "column 0 is '1'",
        ),
        (lambda: Index(GOOD, "minkowski", p=0), "above 0"),
        (lambda: Index(GOOD, "minkowski", metric_params={"w": [1, -1]}), r"w\[1\] is -1"),
        (lambda: Index([[1e20, 0]], "minkowski", p=20), "too large"),
        (lambda: Index([[48.9, 2.4]], "haversine"), "row 0, column 0 is 48.9.*degrees.*swapped"),
        (lambda: Index(GOOD, "haversine").search([[2, 0]], 1), "queries: row 0.*degrees"),
        (lambda: Index([[1, 1], [2, 2], [4, 4]], "mahalanobis"), "no inverse"),
        (lambda: Index(scipy.sparse.eye_array(2), "chebyshev"), "not valid for sparse"),
        (lambda: Index([[0, -1], [1, 0]], "precomputed"), "row 0, column 1 is -1"),
        (lambda: Index([[0, 1, 2]], "precomputed"), "square"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_haversine_between_cities():
    paris, new_york = np.radians([[48.8566, 2.3522], [40.7128, -74.0060]])
    assert_allclose(6371 * Index([paris], "haversine").search(new_york, 1)[0], 5837, atol=1)
