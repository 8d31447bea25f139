"""Kinds, identifiers, units and strange cells, against tables whose truth is known."""

import time
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest

import nearkin
from nearkin import TableEncoder
from nearkin.tables import inference, kinds, spelling
from nearkin.tables.column_encoders import fit_number
from nearkin.tables.frames import Column, as_table
from nearkin.tables.inference import fit_encoders, infer, read_new
from nearkin.tables.strange import has_known_cell, strange_cells

RANDOM = np.random.default_rng(0)
PEOPLE = RANDOM.integers(60, size=300)


def role(name, cells):
    reader = infer({name: cells, "other": np.linspace(0, 1, len(cells))}).readers[0]
    return "repeating" if reader.repeats else "id" if reader.is_identifier else reader.kind


@pytest.mark.parametrize(
    ("name", "cells", "expected"),
    [
        ("n", RANDOM.permutation(300), "id"),
        ("n", np.delete(np.arange(1, 61), 17), "id"),
        ("n", np.sort(RANDOM.choice(3000, 300, replace=False)), "id"),
        ("n", np.where(np.arange(99) == 5, np.nan, np.arange(99)), "id"),
        ("Unnamed: 0", RANDOM.choice(10**6, 50, replace=False), "id"),
        ("", RANDOM.choice(10**6, 50, replace=False), "id"),
        ("Unnamed: 0", np.tile(np.arange(50), 2), "id"),
        ("day", np.arange(1, 366), "number"),
        ("Day of year", np.arange(1, 366), "number"),
        ("x", np.arange(0, 3000, 10), "number"),
        ("weight", RANDOM.integers(1000, 5000, 300), "number"),
        ("worth", RANDOM.lognormal(13, 1, 300).astype(int), "number"),
        ("worth", RANDOM.uniform(1e9, 9e9, 300).round(), "number"),
        ("sent", 1_700_000_000 + RANDOM.choice(10**7, 300), "number"),
        ("ssn", RANDOM.integers(10**8, 10**9, 300), "id"),
        ("code", RANDOM.integers(10**8, 10**9, 300), "id"),
        ("patient_id", PEOPLE + 1000, "repeating"),
        ("CustomerID", PEOPLE % 4, "repeating"),
        ("Account Number", [f"A {n} x" for n in PEOPLE], "repeating"),
        ("nr", PEOPLE, "repeating"),
        ("contact", [f"p{n}@example.org" for n in PEOPLE], "repeating"),
        ("contact", [f"(555) 010-{n:04}" for n in range(300)], "id"),
        ("store_id", PEOPLE % 4, "category"),
        ("category_id", PEOPLE, "category"),
        ("phone", ["yes", "no"] * 30, "category"),
        ("email", PEOPLE, "number"),
        ("ID", RANDOM.uniform(1, 3, 50).round(2), "number"),
        ("key", PEOPLE % 12, "number"),
    ],
)
def test_identifiers(name, cells, expected):
    assert role(name, cells) == expected
    assert role(name, [spelling.label(cell) for cell in np.asarray(cells).tolist()]) in (
        expected,
        "id" if name == "worth" else expected,  # as text, long whole numbers may be codes
    )


def test_a_given_kind_overrides_an_identifier_and_ignoring_one_does_not():
    table = {"user_id": ["b", "a", "b", None, "c", None], "x": range(6)}
    assert infer(table, {"user_id": "category"}).groups() is None
    groups = infer(table, {"user_id": "ignore"}).groups()
    assert groups[0] == groups[2]
    assert len(set(groups)) == 5


def test_each_column_is_inferred_once(monkeypatch):
    seen = []
    monkeypatch.setattr(inference, "recognise", lambda *a: seen.append(a[1]) or kinds.recognise(*a))
    typed = infer({"a": ["1,5", "2,5", "4"], "b": list("xyx")})
    model = nearkin.AutoKNNRegressor().fit(typed, [1.0, 2, 3])
    model.predict(typed)
    assert seen == ["a", "b"]
    assert TableEncoder({"b": "ignore"}).fit_transform(typed).shape == (3, 1)
    assert seen == ["a", "b"]


def test_a_new_kind_is_one_row_and_may_read_two_columns(monkeypatch):
    def read(reader, table):
        return Column(reader.name, np.subtract(*(table[name].values for name in reader.sources)))

    monkeypatch.setitem(kinds.KINDS, "span", kinds.Kind(None, read, fit_number, columns=2))
    table = {"to": np.array([5.0, 9]), "from": np.array([4.0, 6])}
    encoder = TableEncoder({("to", "from"): "span"}).fit(table)
    assert encoder.transform(table).tolist() == [[-1], [1]]
    with pytest.raises(ValueError, match="no column 'from'"):
        encoder.transform({"to": [1]})
    with pytest.raises(ValueError, match="read from 2 columns"):
        infer(table, {"to": "span"})


@pytest.mark.parametrize(
    ("seen", "asked", "same_as"),
    [
        (["5%", "30%"], "5", None),
        (["5%", "30%"], 5, None),
        (["5%", "100%"], "1", None),
        (["0.1%", "0.9%"], "0.5", None),
        (["5%", "30%"], 0.05, "5%"),
        ([5, 30], "5%", None),
        ([0.05, 0.3], "5%", 0.05),
        (["$5", "$30"], "5", "$5"),
        (["$5", "$30"], "€5", None),
        (["1,5", "2,25"], "1.5", None),
        (["1.5", "2.25"], "1,5", None),
    ],
)
def test_another_spelling_in_new_rows_gives_the_same_or_stops(seen, asked, same_as):
    encoder = TableEncoder().fit({"x": seen})
    if same_as is None:
        with pytest.raises(ValueError, match=r"Row 0, column 'x' is .*the training rows"):
            encoder.transform({"x": [asked]})
    else:
        assert encoder.transform({"x": [asked]}) == encoder.transform({"x": [same_as]})


@pytest.mark.parametrize(
    ("zone", "hour"),
    [
        ("GMT+0100", 9),
        ("UTC-5", 15),
        ("GMT+0100 (Mitteleuropäische Zeit)", 9),
        ("EST", 15),
        ("CET", 9),
    ],
)
@pytest.mark.parametrize("machine", ["UTC0", "EST-10"])
def test_time_zones_do_not_depend_on_the_machine(monkeypatch, zone, hour, machine):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", machine), getattr(time, "tzset", int)()
        spelling._parsed.cache_clear()
        found = spelling.seconds(f"2024-02-01 10:00 {zone}", None)
    getattr(time, "tzset", int)()
    assert found == pd.Timestamp(2024, 2, 1, hour).timestamp()


def test_an_unknown_zone_is_noted():
    (reader,) = infer({"d": ["2024-02-01 10:00 IST", "2024-02-02 10:00 IST"]}).readers
    assert (reader.kind, "IST" in reader.note) == ("date", True)


@pytest.mark.parametrize("make", [lambda cells: pd.Series(cells, dtype="Int64"), pl.Series])
def test_large_nullable_codes_stay_apart(make):
    codes = make([2**60, 2**60 + 1, 2**60 + 2, None])
    points = TableEncoder({"c": "category"}).fit_transform({"c": codes})
    assert len(np.unique(points, axis=0)) == 4


def test_spellings_of_a_label_are_one_in_training_and_in_new_rows():
    encoder = TableEncoder().fit({"x": ["yes", "Yes", "yes", "né", "né"]})
    points = encoder.transform({"x": ["yes", "yes.", "ｙｅｓ", "né", "ne\u0301"]})
    assert np.sign(points[:, 0]).tolist() == [-1, -1, -1, 1, 1]


def test_stray_words_are_looked_up_in_a_set():
    class Counted(list):
        def __contains__(self, item):
            raise AssertionError("a search of the list for each row takes quadratic time")

    typed = infer({"x": [*map(str, np.arange(50) / 4), "oops", "what"]})
    reader = replace(typed.readers[0], strays=Counted(typed.readers[0].strays))
    assert np.isnan(read_new([reader], True, {"x": ["what"]}, "")["x"].values).all()


def test_one_row_and_one_column_are_tables():
    frame = pd.DataFrame(
        {"size": [1.0, 2, 8, 9], "text": ["red car", "red van", "old hat", "old cap"]}
    )
    labels = list("aabb")
    model = nearkin.AutoKNNClassifier().fit(frame, labels)
    assert model.predict(frame.iloc[3]).tolist() == ["b"]
    model = nearkin.AutoKNNClassifier().fit(frame.text, labels)
    for new in frame.text[2:], pl.Series(["old one", "old two"]), frame[2:]:
        assert model.predict(new).tolist() == ["b", "b"]
    assert model.predict(frame.iloc[0]).tolist() == ["a"]


def test_strange_cells_and_rows_with_nothing_known():
    typed = infer({"price": np.linspace(20, 90, 50), "town": list("ab") * 25})
    new = as_table({"price": [95, 5000, 0.5, None, None], "town": ["A", "a", "b", "z", None]})
    encoders, read = (
        fit_encoders(typed.readers, typed.values),
        read_new(typed.readers, True, new, ""),
    )
    assert [(c.column, c.reason, c.rows.tolist()) for c in strange_cells(encoders, read)] == [
        ("price", "far out of range", [1, 2]),
        ("town", "not seen in training", [3]),
    ]
    assert has_known_cell(encoders, read).tolist() == [True, True, True, False, False]


@pytest.mark.parametrize("name", ["Phone 1", "phone2", "email_hash", "pid"])
def test_relatives_of_private_names_are_identifiers(name):
    table = {"x": [row / 7 for row in range(40)], name: [5550000 + row // 2 for row in range(40)]}
    assert nearkin.TableEncoder().fit(table).kinds_[name] == "ignore"
