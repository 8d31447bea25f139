"""An `Index` as a store: starting empty, types, ids, metadata and `where`."""

import datetime as dt
import decimal
import os
import runpy
import uuid
from pathlib import Path

import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from fresh import python
from numpy.testing import assert_array_equal
from oracle import all_distances, assert_close
from samples import column, normal

import nearkin
from nearkin import Index
from nearkin.engines import costs
from nearkin.index import filters, snapshot, subsets

KEY = uuid.UUID(int=7)
CELLS = {
    "text": ["a", None, "ü"],
    "integer": [2**62 + 1, None, -1],
    "float": [0.5, None, 1e300],
    "boolean": [True, None, False],
    "date": [dt.date(1850, 3, 1), None, dt.date(2024, 2, 29)],
    "datetime": [dt.datetime(2024, 2, 1, 10), None, dt.datetime(1969, 1, 1)],
    "zoned": [
        dt.datetime(2024, 2, 1, 10, tzinfo=dt.UTC),
        None,
        dt.datetime(2020, 1, 1, tzinfo=dt.UTC),
    ],
    "decimal": [decimal.Decimal("1.10"), None, decimal.Decimal("2.00")],
    "duration": [dt.timedelta(1), None, dt.timedelta(seconds=2)],
}


def reloaded(index, tmp_path):
    index.save(tmp_path / "index")
    return nearkin.load(tmp_path / "index")


def found(index, **options):
    return index.search([0], 99, **options)[1][0].tolist()


def test_an_empty_index_answers_with_nothing(tmp_path):
    index = reloaded(Index(columns=2, metric="cosine"), tmp_path)
    for options in ({}, {"where": {"tenant": "a"}}, {"allow": ["a"]}, {"exclude": [1]}):
        assert index.search([[0, 1], [1, 0]], **options)[1].shape == (2, 0)
        assert index.search([0, 1], **options)[0].shape == (1, 0)
    assert index.get([]).shape == (0, 2)
    assert index.add([[1, 0]], ["a"]).tolist() == ["a"]
    assert index.search([0, 1], 10**12)[1].tolist() == [["a"]]
    assert index.search(None, 3)[1].shape == (1, 0)


def test_the_first_rows_decide_the_form_and_the_names():
    index = Index(columns=10**9)
    index.add(scipy.sparse.csr_array(([3.0, 4.0], ([0, 1], [5, 10**8])), (2, 10**9)))
    assert index.search(None, 1)[0].tolist() == [[5], [5]]
    for index in (Index(columns=["x", "y"]), Index(columns=2)):
        index.add(pd.DataFrame({"x": [0], "y": [1]}))
        with pytest.raises(ValueError, match="column 0 is 'y'"):
            index.search(pd.DataFrame({"y": [1], "x": [0]}))


@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis"])
def test_a_metric_learns_from_the_first_rows(metric, tmp_path):
    index, rows = reloaded(Index(columns=3, metric=metric), tmp_path), normal(50, 3) * (1, 9, 99)
    index.add(rows)
    assert_array_equal(index.search(rows[:3]), Index(rows, metric).search(rows[:3]))


def test_rows_are_rounded_to_the_type_that_was_asked_for(tmp_path):
    index = reloaded(Index([[0.1]], dtype="float32"), tmp_path)
    index.upsert([[0.2], [0.3]], [0, 1])
    assert index.get([1, 0]).dtype == index.dtype == np.float32
    assert index.search([0], 2)[0].tolist() == [np.float32([0.2, 0.3]).tolist()]


def test_an_id_that_comes_back_has_its_new_tenant():
    index = Index(column(0, 1, 2), metadata={"tenant": ["a", "b", "a"]})
    assert found(index, where={"tenant": "a"}) == [0, 2]
    index.remove(0)
    index.add([0], 0, {"tenant": "b"})
    assert [found(index, where={"tenant": name}) for name in "ab"] == [[2], [0, 1]]


@pytest.mark.parametrize(
    "form",
    [
        dict,
        pl.DataFrame,
        pa.table,
        lambda cells: pa.table(cells).to_pandas(types_mapper=pd.ArrowDtype),
    ],
    ids=["dict", "polars", "pyarrow", "pandas"],
)
def test_every_kind_of_value_comes_back_and_can_be_asked_for(form, tmp_path):
    given = form(CELLS)
    index = reloaded(Index(column(0, 1, 2), metadata=given), tmp_path)
    frame = index.metadata([2, 1, 0])
    assert type(frame) is (pl.DataFrame if form is dict else type(given))
    for name, cells in CELLS.items():
        own = nw.from_native(frame)[name].to_list()
        assert [None if pd.isna(cell) else cell for cell in own] == cells[::-1]
        assert [found(index, where={name: cell}) for cell in cells] == [[0], [1], [2]]
        assert found(index, where=nw.col(name) == cells[2]) == [2]


def test_pandas_own_types_keep_their_meaning():
    times = pd.to_datetime(["2024-02-01 10:00:00.000000001", None]).tz_localize("Europe/Paris")
    frame = pd.DataFrame(
        {"time": times, "group": pd.Categorical(["a", None]), "n": [1, None]}, [9, 8]
    )
    index = Index(column(0, 1), metadata=frame)
    index.add([2], metadata=frame.iloc[0])
    assert index.metadata([0, 2])["time"].tolist() == [times[0]] * 2
    assert str(index.metadata()["time"].dt.tz) == "Europe/Paris"
    assert found(index, where={"time": times[0], "group": frame["group"][:1], "n": 1}) == [0, 2]
    assert found(index, where={"time": times[0].floor("s")}) == []


def test_uuids_and_lists(tmp_path):
    tags = ["x", "y"]
    index = Index(columns=1)
    index.add([[0], [1]], [KEY, uuid.UUID(int=1)], [{"owner": KEY, "tags": tags}, {"tags": ["z"]}])
    tags.clear()
    index = reloaded(index, tmp_path)
    assert KEY in index
    assert str(KEY) not in index
    assert index.metadata(KEY).row(0) == (KEY, ["x", "y"])
    for where in ({"owner": KEY}, nw.col("owner") == str(KEY), nw.col("tags").list.contains("y")):
        assert found(index, where=where) == [KEY]


def test_integers_are_never_matched_after_rounding():
    index = Index(column(0, 1), metadata={"owner": [2**60, 2**60 + 1], "size": [1, 2]})
    index.add([2], metadata={"owner": 3.0, "size": 2.5})
    assert [found(index, where={"owner": own}) for own in (2**60 + 1, 2.0**60, 3)] == [
        [1],
        [0],
        [2],
    ]
    assert found(index, where={"size": [2, 2.5]}) == [1, 2]
    with pytest.raises(ValueError, match="would mix floats"):
        index.add([3], metadata={"owner": 0.5})


def test_removed_metadata_is_not_in_the_file(tmp_path):
    index = Index(normal(3000, 1), metadata={"note": ["plain"] * 2999 + ["a secret"]})
    index.remove(2999)
    index.save(tmp_path / "index")
    assert b"a secret" not in (tmp_path / "index").read_bytes()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda index: found(index, where={"tennant": "a"}), "Did you mean 'tenant'"),
        (lambda index: found(index, where={"tennant": []}), "no column 'tennant'"),
        (lambda index: found(index, where=nw.col("yaer") > 0), r"\['tenant', 'year'\].*yaer"),
        (lambda index: found(index, where={"year": "2024"}), "integer values, so it never equals"),
        (lambda index: found(index, where={"year": {"$gt": 1}}), "use an expression"),
        (lambda index: found(index, where={"year": [[1]]}), "must not be nested"),
        (lambda index: found(index, where=nw.col("year") + 1), "true or false"),
        (lambda index: found(index, where="year > 1"), "must be a dict"),
        (lambda index: found(index, exclude=["a"]), "exclude holds 'a'"),
        (lambda index: index.add([1], metadata={"year": "x"}), "cannot take 'x'"),
        (lambda index: index.add([1], metadata={"tennant": "x"}), "lacks 'tenant'"),
        (lambda index: index.add([1], metadata={"year": 2**70}), "Store it as text"),
        (lambda index: index.add([1], metadata={"year": print}), "row 0 is <built-in"),
        (lambda index: index.add([[1], [2]], metadata={"z": [1, "a"]}), "row 1 is 'a'"),
        (lambda index: index.add([1], metadata=[{}, {}]), "length 2, but there are 1 rows"),
        (lambda index: index.add([1], metadata="a"), "must be a data frame"),
        (lambda index: index.upsert([[1], [1e39]], [0, 1]), "row 1, column 0 .* float32 cannot"),
        (lambda index: index.upsert([[1], [2]], [0, 0]), "same id"),
        (lambda _: found(Index([[0]]), where={"a": 1}), "has no metadata"),
        (lambda _: Index(), "number of `columns`"),
        (lambda _: Index(columns=0), "above 0"),
        (lambda _: Index([[0, 1]], columns=3), "3 columns"),
        (lambda _: Index(columns=2, dtype="float16"), "dtype must be one of"),
        (lambda _: Index([[0.5]], dtype="int8"), "int8 cannot hold"),
        (lambda _: Index(columns=2, metric="precomputed"), "cannot start empty"),
    ],
)
def test_bad_calls_are_named_and_change_nothing(call, message):
    index = Index(column(0, 1), dtype="f4", metadata={"tenant": "a", "year": [2023, 2024]})
    with pytest.raises((ValueError, TypeError), match=message):
        call(index)
    assert index.metadata().rows() == [("a", 2023), ("a", 2024)]
    assert_array_equal(index.search([0]), [[[0, 1]], [[0, 1]]])


def test_an_iterator_of_ids_serves_every_query():
    index = Index(column(0, 1, 2))
    lists = index.search([[0], [0]], 3, allow=[[0, 1], [0, 2]], exclude=iter([0]))[1]
    assert [own.tolist() for own in lists] == [[1], [2]]


def test_a_list_that_changes_between_searches_is_read_again():
    index, wanted = Index(column(*range(9)), metadata={"n": range(9)}), [1, 2, 5, 6, 8]
    for second in (2, 2, 2, 3):
        wanted[1] = second
        for options in (
            {"allow": wanted},
            {"where": {"n": wanted}},
            {"where": nw.col("n").is_in(wanted)},
        ):
            assert found(index, **options) == wanted


@pytest.mark.usefixtures("lone_kernels", "compiled")
@pytest.mark.parametrize(
    ("metric", "columns"), [("euclidean", 3), ("euclidean", 20), ("cosine", 150)]
)
def test_many_tenants_between_updates(monkeypatch, metric, columns):
    monkeypatch.setattr(subsets, "ENGINE_BYTES", 0)
    monkeypatch.setattr(subsets, "IDLE", 50)
    monkeypatch.setattr(costs, "building", lambda *size: 1e-4)
    monkeypatch.setattr(snapshot.Snapshot, "repays_compacting", lambda *arguments: False)
    rows, tenants = normal(6000, columns).astype("f4"), np.arange(6000) % 20
    rows[::500] = 0
    index = Index(rows[:5000], metric, metadata={"tenant": tenants[:5000]})
    for step in range(5000, 5700):
        index.add(rows[step], metadata={"tenant": tenants[step]})
        tenant = tenants[step] if step % 9 == 0 else step // 200 % 20
        answer = index.search(rows[step], 3, where={"tenant": tenant}, exclude=step)
        if step % 25 == 0:
            expected = all_distances(rows[:step], rows[[step]], metric)
            assert_close(answer, np.where(tenants[:step] == tenant, expected, np.inf))
            assert_close(index.search(rows[step], 3, exclude=step), expected)
    kept = [filters.wanted_rows(index._now, None, {"tenant": own})[0].engine for own in range(20)]
    assert kept[8]  # the busiest of late
    assert sum(map(bool, kept)) <= 3  # a sixth of the rows


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_can_use_an_expression():
    code = """
    import signal, narwhals as nw
    index = nearkin.Index(np.arange(5000.0)[:, None], metadata={"n": np.arange(5000)})
    index.search([0], 1, where=nw.col("n") > 5)
    if not os.fork():
        signal.alarm(60)
        index.upsert([0], 3, {"n": 99})
        ids = index.search([0], 2, where=nw.col("n") > 7)[1][0]
        print(index.metadata(ids)["n"].to_list(), flush=True)
        os._exit(0)
    os.wait()
    """
    assert python(code) == "[99, 8]"


def test_the_example_of_sentences(capsys):
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "search_sentences.py"))
    assert capsys.readouterr().out.splitlines() == [
        "acme: To reset your password, open the settings page.",
        "birch: A forgotten password can be reset by the help desk.",
        "acme: To reset your password, ask for a link by e-mail.",
        "cedar: nothing found",
    ]


def test_an_upserted_row_keeps_what_its_own_dict_leaves_out():
    metadata = {"tenant": ["x", "y"], "year": [2023, 2024]}
    index = nearkin.Index([[0], [1]], ids=["a", "b"], metadata=metadata)
    changes = [{"tenant": "z"}, {"year": None, "new": 1.5}, {"year": 2025}]
    index.upsert([[0], [1], [2]], ["a", "b", "c"], changes)
    assert index.metadata().rows() == [("z", 2023, None), ("y", None, 1.5), (None, 2025, None)]
