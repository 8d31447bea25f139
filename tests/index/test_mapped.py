"""Memory-mapped rows: copied if they fit, and otherwise checked and searched in pieces."""

import sys

import numpy as np
import pytest
from fresh import python
from numpy.testing import assert_array_equal
from oracle import all_distances, assert_exact
from samples import normal

import nearkin
from nearkin import Index
from nearkin.base import mapped
from nearkin.engines import planner


@pytest.fixture
def in_file(tmp_path, monkeypatch):
    def in_file(rows, mode="r"):
        np.save(tmp_path / "rows.npy", rows)
        return np.load(tmp_path / "rows.npy", mmap_mode=mode)

    monkeypatch.setattr(mapped, "MAPPED_BYTES", 1000)
    monkeypatch.setattr(mapped, "BLOCK_BYTES", 1000)
    return in_file


@pytest.fixture
def short_of_memory(monkeypatch):
    monkeypatch.setattr(mapped, "allowed_bytes", lambda: 1000)
    monkeypatch.setattr(planner, "PIECE_CELLS", 2**13)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "mahalanobis", "canberra"])
def test_rows_that_fit_in_memory_outlive_their_file(in_file, tmp_path, metric):
    rows = normal(3000, 40)
    index = Index(in_file(rows), metric)
    index.save(tmp_path / "index")
    loaded = nearkin.load(tmp_path / "index")
    for name in ("rows.npy", "index"):
        (tmp_path / name).write_bytes(bytes((tmp_path / name).stat().st_size))
    for own in (index, loaded):
        assert_array_equal(own.search(rows[:9], 3), Index(rows, metric).search(rows[:9], 3))


@pytest.mark.skipif(sys.platform == "win32", reason="a mapped file cannot be cut")
@pytest.mark.usefixtures("short_of_memory")
@pytest.mark.parametrize("is_saved", [False, True])
@pytest.mark.parametrize("change", ["cut", "rewritten", "one value"])
def test_a_search_of_a_changed_file_is_an_error(in_file, tmp_path, is_saved, change):
    rows, path = normal(5000, 3), tmp_path / ("index" if is_saved else "rows.npy")
    index = Index(in_file(rows))
    if is_saved:
        index.save(path)
        index = nearkin.load(path)
    assert index.engine == "streamed"
    if change == "one value":
        np.memmap(path, np.uint8, "r+")[50_000] ^= 1
    else:
        path.write_bytes(b"" if change == "cut" else path.read_bytes()[::-1])
    for call in (
        lambda: index.search(rows[:2]),
        lambda: index.search(rows[0], allow=range(0, 5000, 9)),
        lambda: index.within(None, 1),
        lambda: index.save(tmp_path / "copy"),
        index.rows,
    ):
        with pytest.raises(OSError, match="rows has changed"):
            call()


@pytest.mark.usefixtures("in_file", "short_of_memory")
def test_only_an_indexs_rows_stay_in_a_saved_file(tmp_path):
    rows, targets = normal(500, 3), normal(500, 4)
    nearkin.KNeighborsRegressor(1).fit(rows, targets).save(tmp_path / "model")
    state = nearkin.load(tmp_path / "model").to_state()
    assert state["index"].engine == "streamed"
    assert mapped.map_of(state["targets"]) is None


@pytest.mark.usefixtures("short_of_memory")
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "mahalanobis", "canberra", "jaccard"])
@pytest.mark.parametrize(("dtype", "order"), [("f4", "C"), ("f2", "F"), ("i8", "C")])
def test_streamed_answers_equal_those_from_memory(in_file, metric, dtype, order):
    rows = np.array(normal(500, 3).round() * 2, dtype, order=order)
    streamed, held = Index(in_file(rows), metric), Index(rows, metric)
    assert streamed.engine == "streamed"
    for k, allow in ((3, None), (500, None), (9, range(0, 500, 2))):
        assert_array_equal(streamed.search(rows[:4], k, allow), held.search(rows[:4], k, allow))
    assert_array_equal(streamed.search(None, 2), held.search(None, 2))
    for found, wanted in zip(
        streamed.within(rows[:4], 0.5), held.within(rows[:4], 0.5), strict=True
    ):
        assert_array_equal(found.starts, wanted.starts)
        assert_array_equal(found.values, wanted.values)


@pytest.mark.usefixtures("short_of_memory")
def test_a_streamed_index_is_updated_and_saved_without_being_copied(in_file, tmp_path):
    rows = normal(900, 3)
    index = Index(in_file(rows[:500]))
    index.add(rows[500:])
    index.remove(range(300))
    index.compact()
    index.save(tmp_path / "index")
    assert index._now.views[0].segment.engine.name == "streamed"
    for own in (index, nearkin.load(tmp_path / "index")):
        distances, ids = own.search(rows[:9], 5)
        assert_exact((distances, ids - 300), all_distances(rows[300:], rows[:9]))


@pytest.mark.skipif(sys.platform == "win32", reason="has no control groups")
@pytest.mark.parametrize(
    ("line", "file"),
    [("0::/a/b", "a/memory.max"), ("5:memory:/a/b", "memory/memory.limit_in_bytes")],
)
def test_a_containers_limit_counts(tmp_path, monkeypatch, line, file):
    for name, text in (("cgroup", line), ("a/b/memory.max", "max"), (file, "12345")):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(mapped, "CGROUPS", tmp_path)
    monkeypatch.setattr(mapped, "OWN_PROCESS", tmp_path)
    assert mapped.allowed_bytes() == 12345


@pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_DATA to cover all allocations")
def test_a_file_larger_than_the_memory_allowed(tmp_path):
    code = f"""
    import resource
    path, random = {str(tmp_path / "rows.npy")!r}, np.random.default_rng(0)
    rows = np.lib.format.open_memmap(path, "w+", np.float32, (1_000_000, 128))
    for start in range(0, len(rows), 50_000):
        random.random(out=rows[start : start + 50_000], dtype=np.float32)
    nearkin.Index(np.array(rows[:9000])).search(rows[:500])  # loads kernels and starts threads
    rows = np.load(path, mmap_mode="r")
    used = int(open("/proc/self/statm").read().split()[5]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_DATA, (used + 100 * 2**20,) * 2)
    try:
        np.array(rows[:250_000])
    except MemoryError:
        print(nearkin.Index(rows, n_jobs=2).search(rows[::333_333], 1)[1].ravel().tolist())
    os.remove(path)
    """
    assert python(code) == "[0, 333333, 666666, 999999]"
