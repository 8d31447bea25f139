"""What the page holds, and the command that writes it. test_browser.py runs its script."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from homes import homes
from sklearn.metrics import confusion_matrix

import nearkin
from nearkin.cli import main
from nearkin.explorer import explore, report, view

FRAME, PRICE, BAND = homes(120)
FRAME = FRAME.assign(home_id=FRAME.home_id + 987_650_000, tax=PRICE * 7.77 % 1 + 424242)
FIXED = {"weights": "uniform", "metric": "euclidean", "learn_weights": False}


@pytest.fixture(scope="module")
def model():
    return nearkin.AutoKNNClassifier(3, **FIXED).fit(FRAME, BAND)


def data(html):
    found = re.search('<script id="data" type="application/json">(.*?)</script>', html)
    return found and json.loads(found[1])


def matrix(html):
    cells = re.findall(r'<td class="(?:none|right|wrong)"[^>]*>(?:<button[^>]*>)?(\d+)', html)
    return np.array(cells, int).reshape(int(len(cells) ** 0.5), -1)


def test_it_holds_only_the_columns_that_it_offers(model):
    html = explore(model, FRAME, BAND, columns=["noise", "area"]).html
    noise, area = data(html)["columns"]
    np.testing.assert_array_equal(np.array(noise["values"], float), FRAME.noise)
    assert area["values"] == FRAME.area.tolist()
    assert not [text for text in ("98765", "42424", "Comedy", "cellar", "Bé") if text in html]
    html = explore(model, FRAME.assign(secret=PRICE * 1e9), BAND).html
    assert "secret" not in html
    offered = data(html)["columns"]
    assert {column["name"] for column in offered} == {"area", "noise", "tax"}


def test_the_report_is_the_models_own_and_needs_no_rows(model):
    html = explore(model, FRAME, BAND, columns=[]).html
    assert "<script" not in html
    np.testing.assert_array_equal(matrix(html), confusion_matrix(*model.held_out_[1:]))
    assert f"<b>{model.summary().score:.1%}</b>" in html
    assert "home_id (an id)" in html
    assert html == explore(model, FRAME, BAND, columns=[]).html


def test_a_sample_is_named_and_keeps_rows_whole(model, monkeypatch):
    monkeypatch.setattr(view, "SHOWN_ROWS", 50)
    html = explore(model, FRAME, BAND, columns=["tax", "area"]).html
    assert "random sample: 50 of the 120 rows" in html
    held = data(html)
    names = [held["classes"][code]["name"] for code in held["targets"]]
    rows = set(zip(*(column["values"] for column in held["columns"]), names, strict=True))
    assert len(rows) == 50
    assert rows <= set(zip(FRAME.tax, FRAME.area, BAND, strict=True))


def test_rare_classes_share_a_line_of_the_matrix(monkeypatch):
    monkeypatch.setattr(report, "MATRIX_CLASSES", 3)
    X, y = FRAME[["area", "noise"]], np.repeat([5, 6, 7, 8], [50, 40, 20, 10])
    model = nearkin.AutoKNNClassifier(3, **FIXED).fit(X, y)
    expected = confusion_matrix(*np.minimum(model.held_out_[1:], 7))
    np.testing.assert_array_equal(matrix(explore(model, X, y).html), expected)


@pytest.mark.filterwarnings("ignore:.*gives the target away")
def test_the_first_two_axes_do_not_lie_along_a_line():
    X = pd.DataFrame({"a": FRAME.area, "twice": 2 * FRAME.area, "few": BAND.str.len(), "b": PRICE})
    page = explore(nearkin.AutoKNNClassifier(3, **FIXED).fit(X, BAND), X, BAND)
    assert [column["name"] for column in data(page.html)["columns"]] == ["a", "b", "twice", "few"]


@pytest.mark.parametrize("columns", [["town", "lift"], ["area", "noise"]])
@pytest.mark.parametrize("rows", [4, 40])
def test_small_tables_and_those_without_numbers_get_a_page(rows, columns):
    X, y = FRAME[columns][:rows], PRICE[:rows]
    html = explore(nearkin.AutoKNNRegressor().fit(X, y), X, y).html
    assert "Residuals" in html
    assert ("columns" in data(html)) == ("area" in columns)


def test_bad_requests_are_refused(model):
    for columns, message in (["area"], "two columns"), (["area", "aera"], "Did you mean 'area'"):
        with pytest.raises(ValueError, match=message):
            explore(model, FRAME, BAND, columns=columns)
    with pytest.raises(ValueError, match="column 'town'"):
        explore(model, FRAME, BAND, columns=["area", "town"])
    with pytest.raises(ValueError, match="learned from 120"):
        explore(model, FRAME[:9], BAND[:9])
    with pytest.raises(TypeError, match="AutoKNNClassifier"):
        explore(nearkin.KNeighborsClassifier(), FRAME, BAND)


def test_the_command_writes_the_labelled_rows_without_ignored_columns(tmp_path, capsys):
    table, page = tmp_path / "homes.csv", tmp_path / "page.html"
    FRAME[:27].assign(band=BAND.mask(BAND.index < 2)).to_csv(
        table, sep=";", decimal=",", index=False
    )
    command = ["explore", str(table), "--target", "band", "--ignore", "tax", "-o"]
    assert main([*command, str(page)]) == 0
    assert "Held-out accuracy" in capsys.readouterr().err
    held = {c["name"]: c["values"] for c in data(page.read_text("utf-8"))["columns"]}
    assert set(held) == {"area", "noise"}
    assert held["area"] == FRAME.area[2:27].tolist()
    assert main([*command, "-"]) == 0
    assert capsys.readouterr().out == page.read_text("utf-8")
    assert main([*command, str(table)]) == 1


def test_identifiers_that_look_like_numbers_stay_off_the_page():
    rows = FRAME[["area", "noise"]].assign(
        ssn=731_000_000 + np.arange(120) * 977, patient_id=88_100 + np.arange(120) // 3
    )
    page = explore(nearkin.AutoKNNClassifier().fit(rows, BAND), rows, BAND).html
    assert str(FRAME.area[0]) in page
    assert "731000977" not in page
    assert "88117" not in page


def test_it_holds_an_identifier_or_free_text_only_if_that_is_named():
    rows = FRAME[["home_id", "area", "town"]].assign(
        mail=[f"p{n}@example.org" for n in range(120)],
        remark=[f"rang Mrs Quill about flat {n % 40} again" for n in range(120)],
    )
    kinds = {"remark": "text", "mail": "category"}
    model = nearkin.AutoKNNClassifier(3, column_kinds=kinds, **FIXED).fit(rows, BAND)
    html = explore(model, rows, BAND).html
    assert not [text for text in ("98765", "example.org", "Quill") if text in html]
    assert re.search(r"it holds\s+band and area, town\.", html)
    assert "Quill" in explore(model, rows, BAND, cells=["remark"]).html
    assert "98765" in explore(model.fit(rows, BAND, ids="home_id"), rows, BAND).html


def test_the_list_has_the_held_out_rows_worst_first_with_their_voters(model):
    held = data(explore(model, FRAME, BAND).html)
    cases, names = held["cases"], [each["name"] for each in held["classes"]]
    rows, truth, said = model.held_out_
    voters = dict(zip(rows.tolist(), model.held_out_voters_[0][:, :3].tolist(), strict=True))
    lines = np.array(cases["lines"])
    assert {lines[own["row"]]: lines[own["voters"]].tolist() for own in cases["held"]} == voters
    assert [names[code] for code in cases["targets"]] == BAND[lines].tolist()
    wrong = (truth != said).sum()
    assert {lines[own["row"]] for own in cases["held"][:wrong]} == set(rows[truth != said])
    sure = [own["sure"] for own in cases["held"][:wrong]]
    assert sure == sorted(sure, reverse=True)
    (area,) = (own["values"] for own in cases["columns"] if own["name"] == "area")
    assert area == FRAME.area[lines].tolist()


@pytest.mark.filterwarnings("ignore:Held-out rows")
def test_a_sample_keeps_a_rare_class_whole(monkeypatch):
    monkeypatch.setattr(view, "SHOWN_ROWS", 40)
    X, y = FRAME[["area", "noise"]], np.arange(120) < 6
    html = explore(nearkin.AutoKNNClassifier(3, **FIXED).fit(X, y), X, y).html
    assert np.bincount(data(html)["targets"]).tolist() == [34, 6]
    assert "more than their share of the rare classes" in html


def test_a_model_of_format_1_gets_a_page():
    old = nearkin.load(Path(__file__).parents[1] / "version1" / "homes-price.nearkin")
    X, y, _ = homes(old.n_samples_fit_)
    html = explore(old, X, y).html
    assert "Residuals" in html
    assert data(html)["cases"] is None


def test_every_kind_of_column_gets_a_page():
    random = np.random.default_rng(0)
    rows = FRAME.assign(
        lat=50 + random.random(120),
        lon=random.random(120),
        vector=list(random.random((120, 8))),
        owner=[f"Ann Quill{n % 50}" for n in range(120)],
    )
    kinds = {("lat", "lon"): "place", "vector": "vector", "owner": "name"}
    model = nearkin.AutoKNNRegressor(3, column_kinds=kinds, **FIXED).fit(rows, PRICE)
    html = explore(model, rows, PRICE).html
    shown = {column["name"] for column in data(html)["cases"]["columns"]}
    assert {"lat", "lon", "town", "tags"} <= shown
    assert not shown & {"vector", "owner", "home_id"}
    assert "Quill" not in html
