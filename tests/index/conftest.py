"""Fixtures that send small indexes down each of the paths that large ones take."""

import pytest

import nearkin.index
from nearkin.engines import planner
from nearkin.index import filtered, filters, segments, snapshot, subsets


@pytest.fixture
def many_segments(monkeypatch, lone_kernels):
    """Small indexes get several segments, and keep their removed rows for longer."""
    monkeypatch.setattr(segments, "TINY_ROWS", 5)
    monkeypatch.setattr(snapshot, "SIZE_RATIO", 2)
    monkeypatch.setattr(snapshot, "REMOVED_SHARE", 0.7)
    monkeypatch.setattr(segments, "COPIED_CELLS", 100)
    monkeypatch.setattr(planner, "PIECE_CELLS", 500)
    monkeypatch.setattr(filters, "SORTED_ROWS", 10)
    monkeypatch.setattr(subsets, "MOST_SUBSETS", 16)
    monkeypatch.setattr(snapshot.Snapshot, "repays_compacting", lambda *arguments: False)


@pytest.fixture
def lone_kernels():
    """Lone queries take their compiled path from the start."""
    from nearkin.index import lone

    assert nearkin.index._load_lone()
    return lone


@pytest.fixture(params=["lengthen", "build", "measure"])
def each_way(request, monkeypatch, lone_kernels):
    def quickest(segment, *arguments):
        is_possible = request.param != "measure" or segment.engine.can_measure
        return request.param if is_possible else "build"

    monkeypatch.setattr(filtered, "quickest", quickest)
    monkeypatch.setattr(lone_kernels, "quickest", quickest)
    monkeypatch.setattr(filtered, "SPARE", 0)
    filtered.first_length.cache_clear()
    yield
    filtered.first_length.cache_clear()
