"""Files as people save them, against the cells that they are known to hold."""

import bz2
import csv
import datetime
import gzip
import io
import json
import lzma
import tarfile
import warnings
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import nearkin
from nearkin.tables.files import blocks, lines, open_table, source, text
from nearkin.tables.options import ReadOptions

ROWS = [[0.4, 7, "a"], [1.5, 2, "b"], [2.25, 3, "a"], [0.5, 9, "b"], [3.5, 1, "a"]]
NAMES = ["x", "n", "label"]
RECORDS = [dict(zip(NAMES, row, strict=True)) for row in ROWS]
BODY = "".join(",".join(map(str, row)) + "\n" for row in ROWS)
CLEAN = "x,n,label\n" + BODY
LINES = CLEAN.splitlines(keepends=True)


@pytest.fixture
def read(tmp_path):
    """Reads text or bytes into a Polars frame. `read.notes` has what was said meanwhile."""

    def read(content, **options):
        path = tmp_path / "table"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        with warnings.catch_warnings(record=True, action="always") as caught:
            frame = nearkin.read_table(path, library="polars", **options)
        read.notes = " ".join(str(each.message) for each in caught)
        return frame

    return read


def zipped(**members):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return data.getvalue()


def workbook(fill):
    book, data = openpyxl.Workbook(), io.BytesIO()
    fill(book, book.active)
    book.save(data)
    return data.getvalue()


SAME = {
    "any white space": 'x n\tlabel\n 0.4   7\t"a"\n1.5 2\t"b"\n2.25  3\ta\n0.5 9\tb \n3.5\t\t1 a\n',
    "spaces and then a tab": "".join(
        line.replace(",", "  ", 1).replace(",", "\t") for line in LINES
    ),
    "a doubled tab": CLEAN.replace(",", "\t").replace("1.5\t", "1.5\t\t"),
    "two colons": CLEAN.replace(",", "::"),
    "JSON records": json.dumps(RECORDS, indent=1),
    "JSON under a key": json.dumps({"count": 5, "data": RECORDS}),
    "JSON by column": pd.DataFrame(RECORDS).to_json(),
    "JSON by row": pd.DataFrame(RECORDS).to_json(orient="index"),
    "JSON split": pd.DataFrame(RECORDS).to_json(orient="split"),
    "JSON lists": json.dumps([NAMES, *ROWS]),
    "JSON Lines": "\n".join(map(json.dumps, RECORDS)),
    "JSON Lines of lists": "\n".join(map(json.dumps, [NAMES, *ROWS])),
    "joined files with marks": "".join(["\ufeff", *LINES[:3], "\ufeff", LINES[0], *LINES[3:]]),
    "JSON in a fence": f"```json\n// Five rows\n{json.dumps(RECORDS)}\n```\n",
    "a short total": CLEAN + "Total,5 rows\n",
    "ARFF": "% A comment\n@RELATION r\n@ATTRIBUTE\tx\tINTEGER\n@attribute 'n' real\n"
    "@attribute label {a, b}\n\n@DATA\n" + BODY,
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "zip": zipped(README="About", table=CLEAN),
    "a title and a header again": "".join([*LINES[:3], "\nPage 2\n", LINES[0], *LINES[3:]]),
    "a padded title": "".join([*LINES[:3], "Page 2,,\n,,\n", LINES[0].upper(), *LINES[3:]]),
    "Orange": CLEAN.replace(",", "\t").replace("\n", "\nc\tc\td\n\t\tclass\n", 1),
    "Orange's long words": CLEAN.replace("\n", "\ncontinuous,continuous,a b\n,,class\n", 1),
    "one unit": CLEAN.replace("\n", "\n-,$,\n", 1),
    "a total": CLEAN + "Total,22,\n",
    "spellings": CLEAN.replace("9,b", "9,ｂ").replace("1,a", "1,A."),
    "Excel's hint": "sep=;\n" + CLEAN.replace(",", ";"),
}


@pytest.mark.parametrize("name", SAME)
def test_each_form_gives_the_clean_table(read, name):
    assert read(SAME[name]).to_dicts() == RECORDS


def test_a_given_separator_has_any_length(read):
    frame = read('a<>b\n1<>"x<>y"\n2<>z\n', separator="<>")
    assert frame.rows() == [(1, "x<>y"), (2, "z")]


@pytest.mark.parametrize(
    ("content", "cell"),
    [
        ('n\tt\n1\t"Stop" said the sign\n2\tb\n', '"Stop" said the sign'),
        ('n\tt\n1\t"Stop said the sign\n2\tb\n', '"Stop said the sign'),
        ('n,t\n1,"the \\"old\\" barn, too"\n2,b\n', 'the "old" barn, too'),
        ('n,t\n1,"C:\\"\n2,b\n', "C:\\"),
        ('n,t\n1,"two\nlines ""quoted"""\n2,b\n', 'two\nlines "quoted"'),
    ],
)
def test_other_quoting(read, content, cell):
    assert read(content).rows() == [(1, cell), (2, "b")]


def test_the_mark_that_ends_a_dos_file_is_no_record(read):
    assert read(CLEAN + BODY * 9 + "\x1a").to_dicts() == RECORDS * 10


MISREAD = pytest.mark.xfail(reason="too little text for chardet", raises=AssertionError)


@pytest.mark.parametrize(
    ("encoding", "labels"),
    [
        ("cp1252", ["Sí", "No"]),
        ("cp1252", ["Größe", "Müller"]),
        ("cp1251", ["Санкт-Петербург", "Уфа"]),
        ("cp1251", ["Москва", "Казань"]),
        pytest.param("cp1252", ["5 °C warm", "cold"], marks=MISREAD),
        ("cp1252", ["in £", "don’t know"]),
        pytest.param("cp932", ["はい", "いいえ"], marks=MISREAD),
        ("cp932", ["東京都", "名古屋市"]),
        ("utf-8", ["<meta charset=windows-1252>é", "No"]),
        ("utf-8", ["a€", "b£"]),
        ("utf-8", ["да", "нет"]),
        ("utf-8", ["in €", "No"]),
        ("utf-16", ["Sí", "東京"]),
    ],
)
def test_code_pages(read, encoding, labels):
    content = "size,answer\n" + "".join(f"{n}.5,{labels[n % 2]}\n" for n in range(20))
    assert read(content.encode(encoding))["answer"].to_list() == labels * 10


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("size", [500, 501, 502])
def test_the_head_is_not_cut_within_a_character(read, monkeypatch, encoding, size):
    monkeypatch.setattr(lines, "HEAD_BYTES", size)
    content = "\ufeffn,town\n" + "1.5,東京都東京都\n2.5,大阪府大阪府\n" * 50
    assert read(content.encode(encoding))["town"][-1] == "大阪府大阪府"


def test_libsvm(read):
    frame = read("+1 1:0.5 3:2\n-1 2:1.5 # a comment\n")
    assert frame.columns == ["label", "feature_1", "feature_2", "feature_3"]
    assert frame.rows() == [(1, 0.5, 0, 2), (-1, 0, 1.5, 0)]
    assert read("1 10:30\n2 11:45\n").shape == (2, 2)  # times of day
    assert read("1 1:10 2:20\n0 1:30 2:40\n").rows() == [(1, 10, 20), (0, 30, 40)]
    assert read("1 1:10 2:20\n0 2:15\n").rows() == [(1, 10, 20), (0, 0, 15)]


def test_stray_quotes_join_no_rows_of_a_tsv(read):
    assert read('t\tn\n"open\t1\nplain\t2\nends 5"\t3\n')["n"].to_list() == [1, 2, 3]
    assert read('t\tn\n"two\nlines"\t1\nplain\t2\n')["t"].to_list() == ["two\nlines", "plain"]


@pytest.mark.parametrize("orient", ["index", "columns"])
def test_json_with_named_rows(read, orient):
    frame = read(pd.DataFrame(RECORDS, index=list("pqrst")).to_json(orient=orient))
    assert frame.drop("key").to_dicts() == RECORDS
    assert frame["key"].to_list() == list("pqrst")


@pytest.mark.parametrize("size", [2, 5])
def test_json_with_several_tables_says_which_is_read(read, size):
    content = json.dumps({"train": RECORDS, "test": RECORDS[:size]})
    assert read(content).to_dicts() == RECORDS
    assert "'train'" in read.notes
    assert read(content, sheet="test").to_dicts() == RECORDS[:size]


def test_a_tar_archive_is_named_as_such(read):
    with pytest.raises(ValueError, match="is a tar archive"):
        read(gzip.compress(tarfile.TarInfo("a.csv").tobuf()))


def test_a_record_above_a_repeated_header_is_no_title(read):
    assert len(read(CLEAN + ",,b\n" + CLEAN)) == 11
    with pytest.raises(ValueError, match="line 7 has 2 cells"):
        read(CLEAN + "4.5,3\n" + CLEAN)


def test_a_header_of_numbers_is_noted(read):
    assert len(read("0,1,2,3,4,5,6,7\n" + "3,4.5,5,1,1,1,1,1\n" * 2)) == 2
    assert "line 1 is taken as the header" in read.notes


def test_long_whole_numbers_keep_their_digits(read):
    for cells in [2**59 + 1, 2**59 + 2, 5, 6], [2**59 + 1, 2**59 + 2] * 2:
        assert read(column(*map(str, cells)))["v"].to_list() == cells
    codes = pd.DataFrame({"code": pd.array([2**60 + 1, 2**60 + 2, None] * 2, "Int64")})
    assert len(np.unique(nearkin.TableEncoder().fit_transform(codes), axis=0)) == 3


def test_two_codes_are_gaps_but_a_price_is_none(read):
    values = read(column(*["-999", "-9999", "-999", "-9999", "1", "2", "3", "4", "5.5"]))["v"]
    assert values.drop_nans().to_list() == [1, 2, 3, 4, 5.5]
    prices = [99.99, 99.99, 9.99, 19.99, 29.99, 14.99, 4.99]
    assert read(column(*map(str, prices)))["v"].to_list() == prices


def test_a_zone_may_follow_its_offset(read):
    moments = read(column("2024-02-01 10:00:00 +0530 IST", "2024-02-01 10:00:00 +0100 CET"))["v"]
    assert [str(moment.time()) for moment in moments] == ["04:30:00", "09:00:00"]


def test_arff_has_dates_text_and_gaps(read):
    header = '@relation r\n@attribute d date "yyyy-MM-dd"\n@attribute t string\n@data\n'
    frame = read(header + "2024-02-01,'a, b'\n?,c\n")
    assert frame.rows() == [(datetime.datetime(2024, 2, 1), "a, b"), (None, "c")]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (zipped(a=CLEAN, b=CLEAN), {}, r"holds 2 tables \(a, b\).*sheet="),
        (gzip.compress(CLEAN.encode())[:-12], {}, "cannot be unpacked"),
        ('{"a": 1}\n{"a": 2,}\n', {}, "line 2 is not JSON"),
        ("@relation r\n@attribute a {x}\n@data\ny\n", {}, "as ARFF.*line 4"),
        ("d,n\n01/02/2024,1\n01/03/2024,2\n", {}, "line 2: d is .*dates='day-first'"),
        ("a;n\n1.234;1\n987;2\n", {}, "line 2: a is .*decimal='.'"),
        (CLEAN, {"dates": "first"}, "dates must be 'day-first' or"),
        (CLEAN, {"encoding": "klingon"}, "no encoding 'klingon'"),
    ],
)
def test_what_cannot_be_read_is_named_with_an_option_in_python(read, content, options, message):
    with pytest.raises(ValueError, match=message):
        read(content, **options)


def column(*cells):
    return "v,other\n" + "".join(f"{cell},{n % 3}.5\n" for n, cell in enumerate(cells))


def test_a_code_for_a_gap_is_found_declared_or_denied(read):
    content = column(*np.linspace(0.1, 12, 41).round(1), *[-200] * 9)
    assert read(content)["v"].is_nan().sum() == 9
    assert "-200 in 9 rows taken as missing" in read.notes
    assert read(content, missing=[])["v"].min() == read(content, missing="none")["v"].min() == -200
    assert read(content, missing=12)["v"].is_nan().sum() == 1
    assert read(column("a", "unknown", "b"), missing="unknown")["v"].to_list() == ["a", None, "b"]


@pytest.mark.parametrize(
    "cells",
    [
        [0] * 30 + list(range(500, 520)),
        [-200, -200, *range(-190, 100, 10)],
        [99, 99, *range(40, 99)],
        [-100] * 9 + list(range(5, 30)),
    ],
)
def test_real_values_are_no_codes(read, cells):
    assert read(column(*cells))["v"].to_list() == cells


def test_open_ends_are_numbers_beside_plain_ones(read):
    assert read(column(*[0, 1, 2, "3+"] * 2))["v"].to_list() == [0, 1, 2, 3] * 2
    assert read(column("<0.5", 0.7, 2, "> 9"))["v"].to_list() == [0.5, 0.7, 2, 9]
    assert read(column("<=50", ">50", ">50"))["v"].to_list() == ["<=50", ">50", ">50"]


@pytest.mark.parametrize("form", ["%d/%m/%Y", "%m/%d/%Y"])
def test_the_first_of_every_month_shows_the_order(read, form):
    months = pd.date_range("2020-01-01", periods=12, freq="MS")
    assert read(column(*months.strftime(form)))["v"].to_list() == list(months)


def test_only_a_row_that_sums_the_others_is_a_total(read):
    assert read("brand,n\nShell,3\nBP,5\nTotal,4\nTotal,8\n")["n"].to_list() == [3, 5, 4, 8]
    assert read("brand,n\nShell,3\nBP,5\nTotal,4\nTotal,12\n")["n"].to_list() == [3, 5, 4]
    fuel = "brand,n,open\nShell,3,1\nBP,5,1\nEsso,9,0\n"
    assert [len(read(fuel + last)) for last in ("Total,4,2\n", "Total,17,2\n")] == [4, 3]


def test_a_first_record_with_words_for_numbers_is_no_row_of_units(read):
    assert len(read(CLEAN.replace("\n", "\nunknown,unknown,a\n", 1))) == 6
    assert len(read(CLEAN.replace("\n", "\nunknown,unknown,c\n", 1))) == 6


def test_a_hidden_sheet_is_read_only_if_it_is_named(read):
    def fill(book, hidden):
        shown, hidden.title, hidden.sheet_state = book.create_sheet("shown"), "old", "hidden"
        for row in [NAMES, *ROWS]:
            shown.append(row), hidden.append(row), hidden.append(ROWS[0])

    assert read(workbook(fill)).to_dicts() == RECORDS
    assert len(read(workbook(fill), sheet="old")) == 11


def test_merged_cells_fill_their_rows_and_errors_are_noted(read):
    def fill(_, sheet):
        for row in [["A title"], NAMES, *ROWS]:
            sheet.append([None, *row])
        sheet.merge_cells("B1:D1"), sheet.merge_cells("D3:D6")
        sheet["C4"] = "#REF!"

    frame = read(workbook(fill))
    assert frame["label"].to_list() == list("aaaaa")
    assert frame["n"].fill_nan(-1).to_list() == [7, -1, 3, 9, 1]
    assert "row 4: n is the error #REF!" in read.notes


def test_letter_case_can_be_kept_for_the_model_too(read):
    content = column(*"aAb" * 3)
    for options, width in ({}, 1), ({"match_case": True}, 3):
        frame = read(content, **options).select("v")
        assert nearkin.TableEncoder().fit_transform(frame).shape == (9, width)


def test_ids_keep_their_digits_and_the_default_frame_is_pandas(tmp_path):
    (tmp_path / "a").write_text(f"id,zip,x\n{2**60 + 1},007,1\n{2**60 + 2},010,2\n{2**60},007,4\n")
    frame = nearkin.read_table(tmp_path / "a", columns=["ID", "zip"])
    assert frame.to_dict("list") == {
        "id": [str(2**60 + n) for n in (1, 2, 0)],
        "zip": ["007", "010", "007"],
    }


def batches(path):
    notes = []
    with open_table(path, ReadOptions(note=notes.append), ["x"], keep_empty_rows=True) as opened:
        sheets = list(opened.sheets())
    rows = [row for s in sheets for row in zip(s.origin.lines, *s.columns.values(), strict=True)]
    return rows, notes, sheets


ODD_LINES = [
    ",,\n",
    "\n",
    '"",," "\n',
    "---,===,\n",
    "Page 2,,\nx,n,label\n",
    '1,2,"a\n\nb"\n',
    '1,2,"say ""hi"", you"\n',
    '1,2,"the \\"old\\" barn"\n',
    '1,2,5" nails\n',
    "1,2,a,\n",
    "1,2,a\r\n",
    "1,2,a\r",
    " 1,,é\n",
]


@given(st.lists(st.tuples(st.integers(20, 200), st.sampled_from(ODD_LINES)), max_size=4))
def test_large_files_are_read_as_small_ones_are(tmp_path, monkeypatch, odd):
    lines = [LINES[0], *LINES[1:] * 60, "* A footnote\n"]
    for at, line in odd:
        lines.insert(at, line)
    (tmp_path / "a").write_bytes("".join(lines).encode())
    monkeypatch.setattr(source, "BATCH_CELLS", 90)
    monkeypatch.setattr(text, "LARGE_BYTES", 2**30)
    slow = batches(tmp_path / "a")
    monkeypatch.setattr(text, "LARGE_BYTES", 0)
    quick = batches(tmp_path / "a")
    assert quick[:2] == slow[:2]
    assert any(isinstance(sheet.columns["x"], pl.Series) for sheet in quick[2])
    with warnings.catch_warnings(action="ignore"):
        assert len(nearkin.read_table(tmp_path / "a", keep_empty_rows=True)) == len(slow[0])


def test_only_plain_numbers_and_dates_are_converted_at_once():
    def numbers(*cells, points=True):
        return blocks.as_numbers("", pl.Series(cells), points)

    np.testing.assert_array_equal(numbers("0.1", "", "-1e3").values, [0.1, np.nan, -1000])
    assert numbers("1", "5%") is numbers("1.234", points=False) is None
    assert blocks.as_dates("", pl.Series(["2024-02-01", ""])).values[0] == np.datetime64(
        "2024-02-01"
    )
    for odd in "24-02-01", "2024-02-30", "2024-02-01 10:00:00":
        assert blocks.as_dates("", pl.Series(["2024-02-01", odd])) is None


@pytest.mark.parametrize("form", ["csv", "large csv", "parquet", "jsonl"])
def test_batches_are_bounded_by_bytes(tmp_path, monkeypatch, form):
    monkeypatch.setattr(source, "BATCH_BYTES", 20_000)
    monkeypatch.setattr(text, "LARGE_BYTES", 0 if form == "large csv" else 2**30)
    frame = pl.DataFrame({"x": range(500), "t": [f"{n} " + "word " * 200 for n in range(500)]})
    writers = {"parquet": frame.write_parquet, "jsonl": frame.write_ndjson}
    writers.get(form, frame.write_csv)(tmp_path / "a")
    rows, _, sheets = batches(tmp_path / "a")
    assert [row[2] for row in rows] == frame["t"].to_list()
    assert max(map(len, sheets)) <= 50


@given(st.lists(st.text('ab", \n\t;', min_size=1).map("a{}b".format), min_size=2, max_size=8))
def test_whatever_the_csv_module_writes_comes_back(tmp_path, cells):
    with open(tmp_path / "a", "w", newline="") as file:
        csv.writer(file).writerows([["x", "t"], *enumerate(cells)])
    assert [row[2] for row in batches(tmp_path / "a")[0]] == cells
