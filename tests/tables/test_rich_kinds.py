"""Places, vectors, names and texts, against plain formulas."""

import math
from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist, pdist
from sklearn.metrics.pairwise import haversine_distances
from sklearn.neighbors import KNeighborsClassifier

import nearkin
from nearkin import TableEncoder
from nearkin.tables import terms, texts
from nearkin.tables.frames import as_column

RNG = np.random.default_rng(0)


def nearest(cells, queries, kind=None):
    encoder = TableEncoder({"x": kind} if kind else None).fit({"x": cells})
    distances = cdist(encoder.transform({"x": queries}), encoder.transform({"x": cells}))
    return [cells[at] for at in distances.argmin(axis=1)]


@pytest.mark.parametrize("names", [("lat", "lon"), ("pickupLatitude", "pickupLongitude")])
def test_places_are_in_the_order_of_great_circles_across_the_date_line(names):
    degrees = np.column_stack([RNG.uniform(55, 70, 40), (RNG.uniform(350, 370, 40)) % 360 - 180])
    encoder = TableEncoder()
    points = encoder.fit_transform({names[1]: degrees[:, 1], names[0]: degrees[:, 0]})
    assert encoder.kinds_ == dict.fromkeys(names, "place")
    assert not encoder.left_out_
    truth = haversine_distances(np.radians(degrees))
    assert (cdist(points, points).argsort() == truth.argsort()).all()


def test_what_is_no_place_and_what_is_a_wrong_one():
    table = {"lat": [1.5, 2.5, 4.5], "long": [3.5, 1.5, 2.5]}
    for encoder in TableEncoder({"lat": "number"}), TableEncoder(column_weights={"long": 2}):
        assert set(encoder.fit(table).kinds_.values()) == {"number"}
    metres = {name: np.multiply(cells, 1e5) + 0.5 for name, cells in table.items()}
    assert set(TableEncoder().fit(metres).kinds_.values()) == {"number"}
    with pytest.raises(ValueError, match="Row 1, column 'lat' is 95, but a latitude"):
        TableEncoder().fit(table | {"lat": [1.5, 95, 4.5]})
    given = TableEncoder({("y", "x"): "place"}, {("y", "x"): 2})
    points = given.fit_transform({"y": table["lat"], "x": table["long"]})
    assert np.allclose(points, 2 * TableEncoder().fit_transform(table))


VECTORS = RNG.normal(size=(150, 6)) * [9, 3, 1, 1, 1, 0.1]
LISTS = VECTORS.tolist()


@pytest.mark.parametrize(
    "table",
    [
        pd.DataFrame({"v": list(VECTORS)}),
        pl.DataFrame({"v": LISTS}),
        pl.DataFrame({"v": VECTORS}),
        pa.table({"v": LISTS}),
        {"v": VECTORS},
        {"v": list(map(str, LISTS))},
    ],
)
def test_vectors_keep_their_shape(table):
    ratios = pdist(TableEncoder().fit_transform(table)) / pdist(VECTORS)
    assert np.allclose(ratios, ratios[0])


def test_vectors_with_gaps_and_faults():
    for frame in pd.DataFrame, pl.DataFrame:
        encoder = TableEncoder().fit(frame({"v": [None, *LISTS]}))
        assert encoder.transform(frame({"v": [None]})).tolist() == [[0] * 6 + [1]]
    with pytest.raises(ValueError, match="Row 1, column 'v' has 2 numbers, but the other"):
        encoder.transform({"v": [LISTS[0], [0.5, 1]]})
    with pytest.raises(ValueError, match="Row 0, column 'v' holds nan"):
        encoder.transform({"v": [[math.nan, *LISTS[0][1:]]]})


def test_a_model_learns_from_every_kind_and_is_saved(tmp_path):
    labels = VECTORS[:, 0] > 0
    frame = pd.DataFrame({"v": LISTS, "lat": RNG.uniform(0, 9, 150), "lon": RNG.uniform(0, 9, 150)})
    frame["product"] = [f"Firm {n}a Ltd" for n in range(150)]
    frame["note"] = [f"some words, number {n}" for n in range(150)]
    model = nearkin.AutoKNNClassifier().fit(frame[:100], labels[:100])
    assert list(model.kinds_.values()) == ["vector", "place", "place", "name", "text"]
    plain = KNeighborsClassifier().fit(VECTORS[:100], labels[:100])
    assert model.score(frame[100:], labels[100:]) >= plain.score(VECTORS[100:], labels[100:]) - 0.02
    shares = nearkin.diagnostics.scale(frame, model).after
    assert list(shares) == ["v", "lat", "product", "note"]
    model.add(frame[100:110], labels[100:110]).save(tmp_path / "m")
    loaded = nearkin.load(tmp_path / "m")
    assert (loaded.predict_proba(frame) == model.predict_proba(frame)).all()
    assert loaded.explain(frame[105:106]).v[0] == LISTS[105]


def test_peoples_names_reach_no_saved_model_unless_their_kind_is_given(tmp_path):
    table = {"Name": [f"Zabriskie{n}, Mr. Owen" for n in range(20)], "x": VECTORS[:20, 0]}
    for kinds in None, {"Name": "name"}:
        model = nearkin.AutoKNNRegressor(column_kinds=kinds).fit(table, VECTORS[:20, 1])
        model.save(tmp_path / "m")
        assert (b"Zabriskie" in (tmp_path / "m").read_bytes()) == bool(kinds)
    assert TableEncoder().fit(table).left_out_ == {"Name": "an id"}


def test_names_match_whatever_the_case_accents_and_slips():
    names = ["Björn Søgård", "Bjarne Sand", "O'Neil & Sons", "Neil Young", "张三丰", "李四", ""]
    queries = ["BJORN SOGARD", "oneil sons", "Young, Niel", "张三", None]
    assert nearest(names, queries, "name") == [names[at] for at in (0, 2, 3, 4, 6)]


@pytest.mark.parametrize(
    ("cells", "query"),
    [
        (["a stringed instrument", "a story of love", "a kind of fish"], "strings"),
        (["这家餐厅的服务很好", "电影的结局让人失望", "手机电池不太耐用"], "服务怎么样"),
        (["อาหารร้านนี้อร่อยมาก", "หนังเรื่องนี้น่าเบื่อ", "โทรศัพท์แบตหมดเร็ว"], "อร่อย"),
        (["खाना बहुत अच्छा था", "खून बहता है यहाँ", "फिल्म लंबी थी"], "खाना"),
    ],
)
def test_text_is_recognised_and_found_in_any_script(cells, query):
    assert TableEncoder().fit({"x": cells}).kinds_ == {"x": "text"}
    assert nearest(cells[::-1], [query]) == cells[:1]


def test_shared_axes_keep_distances(monkeypatch):
    monkeypatch.setattr(texts, "CHUNK", 500)
    cells = [" ".join(f"w{n}" for n in RNG.integers(2000, size=12)) for _ in range(120)]
    column = as_column("x", [*cells, ""])
    encoder, rows = texts.Terms.fit_rows(column, "words")
    assert encoder.width < rows.shape[1]
    assert np.allclose(encoder.rows(column).toarray(), rows.toarray())
    assert abs(pdist(encoder.coordinates(column)) - pdist(rows.toarray())).std() < 0.03


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.text("abÉ ,\0", max_size=7), max_size=5))
def test_letter_runs_are_those_of_a_loop(cells):
    def key(run):
        return sum(ord(letter) << 21 * at for at, letter in enumerate(reversed(run)))

    expected = Counter()
    for at, cell in enumerate(cells):
        text = " ".join(cell.translate({0: " ", ord(","): " ", ord("É"): "e"}).split())
        runs = [f" {text} "[start : start + 3] for start in range(len(text))]
        expected.update(
            (at, key(run)) for run in runs + [f" {text[:1]}", f"{text[-1:]} "] * bool(text)
        )
    assert (
        Counter(zip(*(part.tolist() for part in terms.letter_runs(cells)), strict=True)) == expected
    )
