"""An `Index` under additions, removals and filters, against a brute force over a plain dict."""

import gc
import itertools
import os
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from fresh import python
from numpy.testing import assert_array_equal
from oracle import all_distances
from samples import METRICS, column, normal

import nearkin
from nearkin import Index
from nearkin.index import filters, segments, snapshot


@pytest.mark.usefixtures("many_segments", "each_way", "either_path")
@pytest.mark.parametrize(
    ("metric", "parameters"),
    [case for case in METRICS if not case[1] or case[0] in ("seuclidean", "mahalanobis")]
    + [("seuclidean", {}), ("mahalanobis", {})],
)
def test_every_metric_equals_a_fresh_index(metric, parameters):
    rows = np.tanh(normal(330, 2 if metric == "haversine" else 12))
    rows[::7] = 0
    if metric in ("hamming", "jaccard", "dice", "yule"):
        rows = rows > 0
    if metric == "nan_euclidean":
        rows[rows > 0] = np.nan
    index, kept = Index(rows[:250], metric, metric_params=parameters), np.arange(330) % 5 > 0
    index.add(rows[250:320])
    index.add(rows[320:])
    index.remove(np.flatnonzero(~kept))
    fresh = Index(rows[kept], metric, ids=np.flatnonzero(kept), metric_params=parameters)
    for k in (5, len(fresh)):
        assert_array_equal(index.search(rows[:2], k), fresh.search(rows[:2], k))
    distances, ids = fresh.search(rows[:2], len(fresh))
    expected = [part[ids % 2 == 0].reshape(2, -1)[:, :5] for part in (distances, ids)]
    assert_array_equal(index.search(rows[:2], 5, range(0, 330, 2)), expected)


@pytest.mark.parametrize("columns", [3, 40])
def test_filters_and_removals_that_leave_only_far_rows(columns):
    rows = normal(6000, columns)
    order = np.argsort(all_distances(rows, rows[:1])[0])
    index = Index(rows)
    assert_array_equal(index.search(rows[0], 5, order[3000:])[1], [order[3000:3005]])
    index.remove(order[:700])
    assert_array_equal(index.search(rows[0], 5)[1], [order[700:705]])


def test_a_filter_that_comes_again_gets_an_engine_that_no_other_filter_uses():
    index, allow = Index(column(*range(4000))), np.array([10, 40, 3000])
    for _ in range(300):
        assert index.search([0], 2, allow)[1].tolist() == [[10, 40]]
    assert filters.wanted_rows(index._now, allow, None)[0].engine
    allow[:2] = 20, 30  # as many ids, with the same sum
    assert index.search([0], 2, allow)[1].tolist() == [[20, 30]]
    index.remove(20)
    assert index.search([0], 2, allow)[1].tolist() == [[30, 3000]]


def test_ids_stay_and_are_never_handed_out_twice(tmp_path):
    index = Index(column(0, 10, 20))
    index.remove(0)
    assert index.search([20], 1)[1] == 2
    assert index.add([30]) == 3
    index.remove([1, 2, 3])
    index.save(tmp_path / "empty")
    assert nearkin.load(tmp_path / "empty").add([[5], [6]]).tolist() == [4, 5]
    assert "0 rows" in repr(index)


def test_ids_of_different_types_meet_without_loss():
    index = Index(column(0, 1), ids=np.array([2**64 - 1, 7], np.uint64))
    index.add([2], 8)
    assert index.ids.dtype == np.uint64
    index.add([3], -1)
    assert index.search([0], 4, pd.Series([-1, 7]))[1].tolist() == [[7, -1]]
    assert index.ids.tolist() == [2**64 - 1, 7, 8, -1]
    words = Index(normal(500, 1), ids=np.arange(500).astype("U3"))
    words.add([99], np.array(["a longer id"]))
    assert words.search([99], 1)[1] == "a longer id"
    assert words.search([0], 1, ["123456"])[1].shape == (1, 0)


def test_added_rows_keep_their_precision_and_widen_the_index_only_if_they_must():
    index = Index(np.float32([[0], [1]]))
    index.add([0.5])
    assert index.rows().dtype == np.float32
    index.add([0.1])
    assert index.search([0], 2)[0].tolist() == [[0, 0.1]]


def test_a_narrow_filter_gives_short_results():
    index = Index(column(0, 10, 20))
    assert_array_equal(index.search([[0], [20]], 3, allow={1, 99}), [[[10], [10]], [[1], [1]]])
    assert index.search([0], 2, allow=[])[1].shape == (1, 0)
    assert [own.tolist() for own in index.search([[0], [20]], 2, [[], range(3)])[1]] == [[], [2, 1]]
    assert_array_equal(index.search([[0], [0]], 1, index.search([[9], [19]], 1)[1])[1], [[1], [2]])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda index: index.add([1, 2, 3]), r"rows has shape \(3,\).* 2 columns"),
        (lambda index: index.add([[1, 2], [3, 4]], [5, 5]), "Rows 0 and 1 have the same id"),
        (lambda index: index.add([[1, 2], [3, 4]], {5, 6}), "cannot be a set"),
        (lambda index: index.add([1, 2], [5, 6]), "there are 1 rows"),
        (lambda index: index.add([1, 2], "a"), "holds 'a', but this index's ids are integers"),
        (lambda index: index.add(pd.DataFrame({"y": [1], "x": [2]})), "column 0 is 'y'"),
        (lambda index: index.remove([1, 1]), "same id"),
        (lambda index: index.remove([0, -1]), "no row with id -1"),
        (lambda index: index.remove(0.0), "row 0 has 0.0"),
        (lambda index: index.search([0, 0], 1, np.array([True, False])), "use `where`"),
        (lambda index: index.search([0, 0], 1, ["0"]), "allow holds '0'"),
        (lambda index: index.search([0, 0], 1, [[0], [1]]), "2 collections .* 1 queries"),
        (lambda index: index.search(np.eye(2), 1, [[0], None]), "for query 1 it has None"),
        (lambda _: Index([[0]], ids=["a"]).add([1]), "new rows need `ids`"),
        (lambda _: Index([[0]], "precomputed").remove(0), "does not go with"),
        (lambda _: Index([[0, 0]], "haversine").add([48, 2]), "degrees"),
        (lambda _: Index(np.eye(3), "correlation").add([1e150, -1e150, -1e150]), "too large"),
    ],
)
def test_bad_updates_and_filters_are_named_and_change_nothing(call, message):
    index = Index(pd.DataFrame({"x": [0, 1], "y": [0, 1]}))
    with pytest.raises((ValueError, TypeError), match=message):
        call(index)
    assert index.add([2, 2]) == 2
    assert index.search([0, 0], 3)[1].tolist() == [[0, 1, 2]]


def test_an_interrupted_removal_changes_nothing(monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    index = Index(column(*range(100)))
    with monkeypatch.context() as patch:
        patch.setattr(snapshot, "surviving_rows", interrupt)
        with pytest.raises(KeyboardInterrupt):
            index.remove(range(50))
    index.remove(1)
    assert index.search([0], 2)[1].tolist() == [[0, 2]]


def test_other_threads_see_whole_updates():
    """Rows come and go in threes at one point, so a search there finds 0 or 3, never 1 or 2."""
    index, is_over = Index(normal(3000, 3) + 100), threading.Event()
    seen = [set(), set()]

    def update(point):
        for step in itertools.count():
            if (step >= 100 and seen[point] >= {0, 3}) or step == 20_000:
                return
            ids = index.add(np.full((3, 3), point))
            time.sleep(0)  # gives the watchers a turn
            index.remove(ids)
            index.remove(index.add(normal(40, 3) + 100))

    def watch(point):
        for queries in itertools.cycle([np.full((count, 3), point) for count in (1, 40)]):
            if is_over.is_set():
                return
            seen[point].add(int((index.search(queries, 4)[0][0] == 0).sum()))

    with ThreadPoolExecutor(4) as pool:
        watchers = pool.map(watch, (0, 1))
        try:
            list(pool.map(update, (0, 1)))
        finally:
            is_over.set()
        list(watchers)
    assert seen == [{0, 3}, {0, 3}]
    assert index.ids.tolist() == list(range(3000))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize(
    "update", ["add(rows[:3000])", "remove(range(3000))"], ids=["add", "remove"]
)
@pytest.mark.parametrize("pause", ["snapshot.surviving_rows", "planner.build"])
def test_a_child_forked_during_an_update_can_update(update, pause):
    code = f"""
    import signal, threading
    from nearkin.engines import planner
    from nearkin.index import snapshot
    rows = np.arange(9000.0)[:, None]
    index = nearkin.Index(rows, lambda a, b: abs(a - b).sum())
    is_inside, may_go_on, usual = threading.Event(), threading.Event(), {pause}

    def paused(*arguments, **options):
        if threading.current_thread() is updater:
            is_inside.set()
            may_go_on.wait()
        return usual(*arguments, **options)

    {pause} = paused
    updater = threading.Thread(target=lambda: index.{update})
    updater.start()
    is_inside.wait()
    if not os.fork():
        signal.alarm(60)
        index.remove(1)
        index.add(rows[:3000] + 0.5)
        print(index.search([0], 3)[1].tolist(), len(index), flush=True)
        os._exit(0)
    os.wait()
    may_go_on.set()
    """
    assert python(code) == "[[0, 9000, 9001]] 11999"


def test_a_search_under_way_keeps_its_rows():
    def distance(a, b):
        while pending:
            pending.pop()()
        return abs(a - b).sum()

    index = Index(column(*range(200)), distance)
    index.remove(199)
    pending = [lambda: index.remove([0, 1]), lambda: index.add([0])]
    assert index.search([0], 2)[1].tolist() == [[0, 1]]
    assert index.search([0], 2)[1].tolist() == [[200, 2]]


def test_single_updates_copy_few_rows_and_memory_does_not_creep(monkeypatch):
    def counted(views):
        copied.append(sum(view.alive for view in views))
        return segments.surviving_rows(views)

    monkeypatch.setattr(snapshot, "surviving_rows", counted)
    rows, copied, sizes = normal(4000, 3), [], []
    index = Index(rows)
    tracemalloc.start()
    for step in range(4000):
        index.add(rows[step])
        index.remove(step)
        if step % 1000 == 999:
            assert sum(copied) < 300 * 1000
            copied.clear()
            gc.collect()
            sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[-1] < sizes[0] + rows.nbytes


def test_searches_compact_the_index_once_that_pays():
    index = Index(normal(5000, 3))
    index.add(normal(200, 3))
    first = index.search([0, 0, 0])
    assert len(index._now.views) == 2
    for _ in range(100):
        assert_array_equal(index.search([0, 0, 0]), first)
    assert index._now.whole


def test_in():
    index = Index([[0], [1]], ids=["a", "b"])
    index.remove("a")
    assert [name in index for name in ("a", "b", "c", 0)] == [False, True, False, False]


def test_a_frames_row_is_checked_by_its_labels():
    frame = pd.DataFrame({"a": [0.0, 9], "b": [9.0, 0]})
    index = Index(frame)
    assert index.search(frame.iloc[1], 1)[1] == 1
    with pytest.raises(ValueError, match="column 0 is 'b'"):
        index.add(frame.iloc[0][::-1])
