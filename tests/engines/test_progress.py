"""What builds and searches report to a watcher."""

import contextlib

import numpy as np
import pytest
from embeddings import QUERIES, ROWS

from nearkin import Index
from nearkin.base import mapped
from nearkin.base.progress import SEARCHING, report, run_stage, watched
from nearkin.engines import planner


@contextlib.contextmanager
def recorded():
    reports = []
    with watched(lambda *own: reports.append(own)):
        yield reports


def assert_rises_to_1(reports, stage):
    shares = [done for own, done in reports if own == stage]
    assert len(shares) > 2
    assert shares == sorted(shares)
    assert shares[-1] == 1


@pytest.mark.parametrize("threads", [1, 3])
def test_each_task_is_counted_once_and_inner_loops_are_silent(threads):
    with recorded() as reports:
        run_stage("outer", lambda _: report("inner", 0.5), range(8), threads)
    report("after", 0.5)
    assert reports == [("outer", done / 8) for done in range(9)]


@pytest.mark.usefixtures("either_path")
def test_a_batch_reports_and_a_lone_query_does_not():
    index = Index(ROWS, n_jobs=1)
    with recorded() as reports:
        index.search(ROWS[:3000])
    assert_rises_to_1(reports, SEARCHING)
    with recorded() as reports:
        index.search(QUERIES[:1])
    assert not reports


def test_a_streamed_search_reports_its_way_through_the_file(tmp_path, monkeypatch):
    monkeypatch.setattr(mapped, "MAPPED_BYTES", 1000)
    monkeypatch.setattr(mapped, "allowed_bytes", lambda: 1000)
    monkeypatch.setattr(planner, "PIECE_CELLS", 2**21)
    np.save(tmp_path / "rows.npy", ROWS)
    index = Index(np.load(tmp_path / "rows.npy", mmap_mode="r"), n_jobs=1)
    assert index.engine == "streamed"
    with recorded() as reports:
        index.search(ROWS[:1500])
    assert_rises_to_1(reports, SEARCHING)


def test_an_approximate_build_reports_its_stages():
    with recorded() as reports:
        Index(ROWS, n_jobs=1, recall=0.9)
    assert {"Finding clusters", "Placing rows"} <= {stage for stage, _ in reports}
    assert_rises_to_1(reports, "Packing rows")
