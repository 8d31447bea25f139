"""Saved files: what they hold, what the reader refuses, and what a failed save leaves."""

import datetime
import decimal
import json
import os
import pickle
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from numpy.testing import assert_array_equal
from samples import METRICS, normal
from sklearn import neighbors
from sklearn.exceptions import NotFittedError

import nearkin
from nearkin import Index, storage

VERSION_1 = Path(__file__).parents[1] / "version1"
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs limits, signals and modes")


class Box(storage.Saveable):
    def __init__(self, content):
        self.content = content

    def to_state(self):
        return {"content": self.content}

    @classmethod
    def from_state(cls, state):
        return cls(state["content"])


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setitem(storage.KINDS, "Box", __name__)
    return tmp_path / "saved.nearkin"


def again(thing, path):
    thing.save(path)
    return nearkin.load(path)


def assert_same(found, wanted):
    assert type(found) is type(wanted)
    if isinstance(wanted, dict):
        assert_same(list(found.items()), list(wanted.items()))
    elif isinstance(wanted, list | tuple):
        for pair in zip(found, wanted, strict=True):
            assert_same(*pair)
    elif isinstance(wanted, np.ndarray):
        assert found.shape == wanted.shape
        assert found.dtype.name == wanted.dtype.name
        assert repr(found.tolist()) == repr(wanted.tolist())
    else:
        assert repr(found) == repr(wanted)


PLAIN = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(),
    st.text(st.characters(exclude_categories=())).filter(lambda text: len(text) < 2),
    st.text(),
    st.binary(),
    st.dates(),
    st.datetimes().map(lambda moment: moment.replace(fold=0)),
    st.timedeltas(),
)
DTYPES = arrays.scalar_dtypes() | arrays.unicode_string_dtypes() | arrays.byte_string_dtypes()
ARRAYS = arrays.arrays(DTYPES, arrays.array_shapes(min_dims=0, min_side=0)).map(np.transpose)
VALUES = st.recursive(
    PLAIN | ARRAYS | st.lists(PLAIN).map(lambda items: np.array(items, object)),
    lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(PLAIN, inner),
    max_leaves=12,
)


@given(VALUES)
def test_any_state_comes_back(path, value):
    assert_same(again(Box(value), path).content, value)


def test_rarer_values_come_back(path):
    values = [
        *(np.float32(0.1), np.float64("nan"), np.uint64(2**64 - 1), np.True_, np.str_("")),
        *(np.datetime64("2020-02-29"), np.array(["a", "bc"], "T"), 10**40, -0.0, {(1, 2): 3}),
        *(decimal.Decimal("1.10"), datetime.time(1, 2), np.array([[None, "a"]], object)),
        datetime.datetime(2020, 1, 2, tzinfo=datetime.UTC),
    ]
    assert_same(again(Box(values), path).content, values)
    matrix = scipy.sparse.csr_array([[0, 1.5], [0, 0]])
    inner, moment = again(Box([Box(matrix), pd.Timestamp("2020-01-02")]), path).content
    assert_array_equal(inner.content.toarray(), matrix.toarray())
    assert moment == pd.Timestamp("2020-01-02")


@pytest.mark.parametrize(
    ("metric", "parameters"), [*METRICS, ("seuclidean", {}), ("mahalanobis", {})]
)
def test_an_index_gives_identical_answers_for_every_metric(path, metric, parameters):
    both = np.asfortranarray(np.tanh(normal(320, 2 if metric == "haversine" else 12)))
    if metric in ("hamming", "dice", "yule", "jaccard"):
        both = both > 0
    index = Index(both[20:], metric, metric_params=parameters)
    assert_array_equal(again(index, path).search(both[:20], 7), index.search(both[:20], 7))


def test_an_index_keeps_ids_names_and_sparse_rows(path):
    frame = pd.DataFrame({"a": [0, 1, 5], "b": [0, 0, 0]})
    loaded = again(Index(frame, ids=["x", "y", "z"], n_jobs=1), path)
    assert loaded.search(frame[2:], 2)[1].tolist() == [["z", "y"]]
    assert loaded.n_jobs == 1
    with pytest.raises(ValueError, match="column 0 is 'b'"):
        loaded.search(frame[["b", "a"]], 1)
    loaded = again(Index(scipy.sparse.csr_matrix(frame), "manhattan"), path)
    assert_array_equal(loaded.search([4, 1], 2), [[[2, 4]], [[2, 1]]])


def test_later_changes_to_a_metrics_parameters_are_not_saved(path):
    weights = pd.Series([1.0, 4.0])
    index = Index([[0, 1], [3, 0]], metric_params={"w": weights})
    weights[:] = 0
    assert_array_equal(again(index, path).search([0, 0], 2)[0], [[2, 3]])


ROWS = pd.DataFrame(normal(60, 3), columns=["a", "b", "c"])
WORDS = np.array(["oak", "elm", "ash"], object)[np.arange(60) % 3]
WEIGHTS = np.arange(60) % 4
MODELS = [
    (
        nearkin.KNeighborsClassifier(ties="nearest", class_weight={"oak": 2, "elm": 1, "ash": 1}),
        WORDS,
    ),
    (nearkin.KNeighborsClassifier(3, weights="distance", p=3), np.c_[WEIGHTS, WEIGHTS > 1]),
    (nearkin.KNeighborsRegressor(metric="mahalanobis"), normal(60, 2)),
    (nearkin.RadiusNeighborsClassifier(0.7, outlier_label="most_frequent"), WORDS),
    (nearkin.RadiusNeighborsRegressor(9, metric_params={"w": pd.Series([1, 2, 3])}), normal(60)),
    (nearkin.NearestNeighbors(metric="cosine"), None),
    (nearkin.KNeighborsTransformer().set_output(transform="default"), None),
    (nearkin.RadiusNeighborsTransformer(), None),
]


@pytest.mark.parametrize(("model", "y"), MODELS)
def test_an_estimator_gives_identical_answers(path, model, y):
    model.fit(ROWS, *([] if y is None else [y, WEIGHTS]))
    loaded = again(model, path)
    assert type(loaded) is type(model)
    assert sorted(vars(loaded)) == sorted(vars(model))
    for name in ("predict", "predict_proba", "kneighbors", "transform", "radius_neighbors_graph"):
        if hasattr(model, name):
            answers = (getattr(own, name)(ROWS + 0.3) for own in (loaded, model))
            np.testing.assert_equal(*(a.toarray() if hasattr(a, "nnz") else a for a in answers))


class Mine(Index):
    pass


@pytest.mark.parametrize(
    ("thing", "message"),
    [
        (Index([[0]], lambda a, b: 0), "Cannot save Index.metric: .*function.*pickle"),
        (
            nearkin.KNeighborsRegressor(1, weights=np.exp).fit([[0]], [0]),
            "KNeighborsRegressor.parameters.weights",
        ),
        (Mine([[0]]), "of type Mine"),
        (Box(np.zeros(1, "i4,i4")), "no arrays of"),
        (Box(np.array([{1}])), "of type set"),
        (Box(pd.Timestamp(1)), "of type Timestamp"),
        (nearkin.NearestNeighbors(), "not fitted"),
    ],
)
def test_what_cannot_be_saved_is_named_and_nothing_is_written(path, thing, message):
    with pytest.raises((TypeError, NotFittedError), match=message):
        thing.save(path)
    assert not list(path.parent.iterdir())


def sealed(header, data=b"", version=1):
    """A file made from the description in docs/files.md alone."""
    header = header if isinstance(header, bytes) else json.dumps(header).encode()
    padding = bytes(-(32 + len(header)) % 64)
    length = 32 + len(header) + len(padding) + len(data) + 4
    start = b"\x89nearkin\r\n\x1a\n" + struct.pack("<IQQ", version, len(header), length)
    body = start + header + padding + data
    return body + struct.pack("<I", zlib.crc32(body))


def opened(content):
    (size,) = struct.unpack_from("<Q", content, 16)
    return json.loads(content[32 : 32 + size]), content[32 + size + -(32 + size) % 64 : -4]


def box(content):
    return {"object": ["Box", {"dict": [["content", content]]}]}


def test_a_file_written_from_the_docs_opens(path):
    path.write_bytes(sealed(box({"array": ["<i2", [2], 0]}), b"\1\0\0\1".ljust(64, b"\0")))
    assert_array_equal(nearkin.load(path).content, [1, 256])
    assert storage.is_saved(path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"a,b\n1,2\n", "not a file that nearkin saved"),
        (pickle.dumps(Index([[0]])), "not a file that nearkin saved"),
        (sealed(box(0), version=3), "version 3, which is newer"),
        (sealed(box(0)) + b"\n", "is damaged: it has"),
        (sealed(box(0))[:16] + struct.pack("<QQ", 2**63, 2**63), "is cut short"),
        (sealed({"object": ["Popen", {"dict": []}]}), "holds a 'Popen'"),
        (sealed([1]), "no index or model"),
        (sealed(b"[" * 100_000), "is damaged"),
        (sealed(box({"array": ["<f8", [2**40, 2**40], 0]})), "does not fit"),
        (sealed(box({"array": ["<f8", [-1], 0]}), bytes(64)), "no array has"),
        (sealed(box({"array": ["|O", [1], 0]}), bytes(64)), "no array has"),
        (sealed(box({"array": ["<U1", [1], 0]}), b"\xff" * 64), "not a character"),
        (sealed(box([{"array": ["|u1", [64], 0]}] * 2), bytes(128)), "does not fit"),
        (sealed(box({"objects": [[10**12], []]})), "is damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals(path, content, message):
    path.write_bytes(content)
    with pytest.raises(ValueError, match=f"saved.nearkin .*{message}"):
        nearkin.load(path)


def test_every_cut_and_every_changed_byte_is_refused(path):
    Index([[0, 1], [2, 3]], ids=["a", "b"]).save(path)
    whole, random = path.read_bytes(), np.random.default_rng(0)
    for at in range(1, len(whole)):
        changed = bytes([whole[at] ^ random.integers(1, 256)])
        for content, message in (
            (whole[:at], "cut short"),
            (whole[:at] + changed + whole[at + 1 :], "damaged|newer|not a file|cut short"),
        ):
            path.write_bytes(content)
            with pytest.raises(ValueError, match=message):
                nearkin.load(path)


def places(node):
    for key, child in node.items() if isinstance(node, dict) else enumerate(node):
        yield node, key
        if isinstance(child, list | dict):
            yield from places(child)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("saved", sorted(VERSION_1.glob("*.nearkin")), ids=lambda file: file.stem)
def test_nonsense_under_a_right_checksum_loads_or_is_refused(path, saved):
    random, refused = np.random.default_rng(0), 0
    nonsense = [
        None,
        -1,
        0,
        3,
        2**62,
        10**30,
        0.5,
        "",
        "<i4",
        "jaccard",
        [],
        [[]],
        {},
        {"dict": []},
    ]
    for _ in range(300):
        header, data = opened(saved.read_bytes())
        if random.random() < 0.7:
            everywhere = list(places(header))
            node, key = everywhere[random.integers(len(everywhere))]
            node[key] = nonsense[random.integers(len(nonsense))]
        else:
            data = bytearray(data)
            data[random.integers(len(data))] = random.integers(256)
        path.write_bytes(sealed(header, bytes(data)))
        try:
            nearkin.load(path)
        except ValueError as error:
            assert path.name in str(error)  # noqa: PT017 (either outcome is right)
            refused += 1
    assert refused > 100


def test_version_1_files_open():
    """These files must never be written again."""
    rows, queries = [[0, 0], [3, 4], [6, 8], [0, 9]], [[3, 5], [1, 8]]
    model = nearkin.load(VERSION_1 / "classifier.nearkin")
    peer = neighbors.KNeighborsClassifier(3, weights="distance").fit(rows, list("abba"))
    assert_array_equal(model.predict(queries), peer.predict(queries))
    np.testing.assert_allclose(model.predict_proba(queries), peer.predict_proba(queries))
    sparse = nearkin.load(VERSION_1 / "sparse.nearkin").search(queries, 1)
    assert [part.tolist() for part in sparse] == [[[1], [2]], [["x"], ["z"]]]
    updated = nearkin.load(VERSION_1 / "updated.nearkin")  # less its first and last rows
    assert updated.add([0, 0]) == 4
    assert updated.search(queries, 3)[1].tolist() == [[1, 2, 4], [1, 2, 4]]
    inverse = np.linalg.inv(np.cov(np.transpose(rows)))
    peer = neighbors.NearestNeighbors(metric="mahalanobis", metric_params={"VI": inverse}).fit(rows)
    found = nearkin.load(VERSION_1 / "mahalanobis.nearkin").search(queries, 4)
    np.testing.assert_allclose(found, peer.kneighbors(queries, 4))


def save_with_limit(path, handler):
    """Save in a process whose files cannot grow past 4,096 bytes."""
    code = f"""if True:
        import resource, signal, sys, numpy, nearkin
        index = nearkin.Index(numpy.eye(100))
        signal.signal(signal.SIGXFSZ, signal.{handler})
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
        index.save(sys.argv[1])
    """
    Index([[7]]).save(path)
    done = subprocess.run([sys.executable, "-c", code, path], capture_output=True, text=True)
    assert len(nearkin.load(path)) == 1
    return done


@posix_only
def test_a_full_disk_leaves_the_old_file_and_no_other(path):
    assert f"File too large: '{path}'" in save_with_limit(path, "SIG_IGN").stderr
    assert list(path.parent.iterdir()) == [path]


@posix_only
def test_a_kill_in_mid_write_leaves_the_old_file(path):
    assert save_with_limit(path, "SIG_DFL").returncode < 0
    assert [draft.stat().st_size for draft in path.parent.glob(".*.part")] == [4096]


@posix_only
def test_a_whole_file_keeps_links_and_permissions(path):
    path.touch(0o600)
    link = path.with_name("link")
    link.symlink_to(path)
    with storage.whole_file(link) as file, file:
        file.write(b"new")
        assert path.read_bytes() == b""
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (b"new", 0o600)
    assert link.is_symlink()
    assert not any(map(storage.is_saved, (path, path.parent, path.with_name("missing"))))


@posix_only
def test_a_pipe_is_written_to_and_not_replaced(path):
    os.mkfifo(path)
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe:
        with storage.whole_file(path) as file:
            file.write(b"through")
        assert not storage.is_saved(path)
        assert pipe.read() == b"through"


def test_a_missing_folder_is_named(path):
    with pytest.raises(FileNotFoundError, match=r"nowhere.x'"):
        Index([[0]]).save(path.parent / "nowhere" / "x")
