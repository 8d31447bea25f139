"""The commands, against the library and against a clean copy of each untidy file."""

import csv
import json
import os
import subprocess
import sys
from pathlib import Path

import commands
import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
from commands import CLEAN, FRAME
from embeddings import QUERIES, ROWS, share_found
from scipy.spatial.distance import cdist

import nearkin
from nearkin.cli import console
from nearkin.tables.files import source

PENGUINS = str(Path(__file__).parents[2] / "examples" / "penguins.csv")
LINES = CLEAN.splitlines(keepends=True)
TOTAL = f"Total,{FRAME.area.sum():.1f},9,,,,,,9,\n"
run = commands.run


def answers(ran):
    assert ran.status == 0, ran.err
    return [(row["prediction"], float(row["confidence"])) for row in ran.rows]


def process(*arguments, **options):
    return subprocess.run([sys.executable, *arguments], capture_output=True, **options)


def test_predict_fills_the_gaps_as_the_library_does_and_keeps_the_cells(run):
    ran, frame = run(["predict", PENGUINS, "--target", "sex"]), pd.read_csv(PENGUINS)
    rows, known = frame.drop(columns="sex"), frame.sex.notna()
    model = nearkin.AutoKNNClassifier().fit(rows[known], frame.sex[known])
    shares = model.predict_proba(rows[~known]).max(axis=1).round(4).clip(max=0.9999)
    assert answers(ran) == list(zip(model.predict(rows[~known]), shares, strict=True))
    lines = np.array(Path(PENGUINS).read_text().splitlines()[1:])[~known]
    assert [line.rsplit(",", 2)[0] for line in ran.out.splitlines()[1:]] == list(lines)
    assert ran.err.startswith("Classification of sex, learned from 333 rows")
    assert len(ran.err.splitlines()) <= 24


def german(frame):
    marked = [f"{value:,.2f}".translate(str.maketrans(",.", ".,")) for value in frame.income]
    options = {"sep": ";", "decimal": ",", "date_format": "%d.%m.%Y"}
    return frame.assign(income=marked).to_csv(index=False, **options)


UNTIDY = {
    "decimal commas": german(FRAME),
    "thousands": FRAME.assign(income=FRAME.income.map("${:,.2f}".format)).to_csv(index=False),
    "tabs and CRLF": FRAME.to_csv(index=False, sep="\t", lineterminator="\r\n"),
    "semicolons with points": FRAME.to_csv(index=False, sep=";", quoting=csv.QUOTE_NONNUMERIC),
    "Windows": CLEAN.encode("cp1252"),
    "UTF-16": CLEAN.encode("utf-16"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "titles": "Homes, all of them\nband,see below\n,,,,,,,,,\n,,1,2,3,4,5,6,7,8\n" + CLEAN,
    "empty rows": "".join([*LINES[:4], "\n", ",,,,,,,,,\n", *LINES[4:], " \n"]),
    "units and a total": "".join([LINES[0], ",m²,dB,,,,,,€,\n", *LINES[1:], TOTAL]),
    "footnotes": CLEAN + TOTAL + "All in euros,,,,,,,,,\nSource: a survey\n",
    "a second header": "".join([*LINES[:9], LINES[0], *LINES[9:]]),
    "question marks": FRAME.to_csv(index=False, na_rep="?"),
    "NA": FRAME.assign(noise=FRAME.noise.astype(object).fillna("NA")).to_csv(index=False),
    "spaces": CLEAN.replace(",", " , "),
    "letter case": CLEAN.replace("band", "BAND").replace("dear", "DEAR", 2).replace("Aa", "aa", 1),
    "day first": FRAME.to_csv(index=False, date_format="%d/%m/%Y"),
    "month first": FRAME.to_csv(index=False, date_format="%m/%d/%Y"),
    "month names": FRAME.to_csv(index=False, date_format="%b %d, %Y"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
}


@pytest.mark.parametrize("name", UNTIDY)
def test_an_untidy_file_gives_the_clean_result(run, name):
    expected = answers(run("predict clean.csv --target band -k 5 --votes distance"))
    assert len(expected) == 5
    assert (
        answers(run("predict a.csv --target band -k 5 --votes distance", a=UNTIDY[name]))
        == expected
    )


def test_other_formats_and_no_header_give_the_same(run):
    options = "--target 10 -k 5 --votes distance --ignore 1"
    expected = answers(run(f"predict clean.csv {options}", bare="".join(LINES[1:])))
    FRAME.to_parquet("a.parquet")
    with pd.ExcelWriter("a.xlsx") as book:
        FRAME[:1].to_excel(book, sheet_name="notes")
        FRAME.to_excel(book, index=False, sheet_name="data", startrow=3, startcol=1)
    for name in "a.parquet", "a.xlsx", "bare.csv":
        assert answers(run(f"predict {name} {options}")) == expected


def test_a_stray_word_is_named_and_its_column_stays_numeric(run):
    ran = run("fit a.csv --target band --json", a=CLEAN.replace(f",{FRAME.area[3]},", ",big,"))
    assert "a.csv, line 5: area is 'big'" in ran.err
    assert {c["name"]: c["kind"] for c in json.loads(ran.out)["columns"]}["area"] == "number"


def test_none_and_na_are_labels_and_codes_keep_their_zeros(run):
    rows = [f"00{n},{n % 3},{['None', 'NA', '007'][n % 3] if n < 12 else '?'}" for n in range(15)]
    ran = run("predict a.csv --target y", a="\n".join(["code,x,y", *rows]))
    found = [(row["code"], row["prediction"]) for row in ran.rows]
    assert found == [("0012", "None"), ("0013", "NA"), ("0014", "007")]


@pytest.mark.parametrize(
    ("command", "text", "message"),
    [
        ("predict a.csv --target bnad", CLEAN, "no column 'bnad'. Did you mean 'band'?"),
        ("predict a.csv --target 11", CLEAN, "numbered from 1 to 10"),
        ("predict a.csv", CLEAN, "--target"),
        ("predict b.csv --target y", "", "b.csv: No such file"),
        ("predict a.csv --target y", "", "a.csv is empty"),
        ("predict a.csv --target y", "x,y\n", "no rows"),
        ("predict a.csv --target y", "x,y,z\n1,a,1\n\n2,b\n3,c,1", "line 4 has 2 cells"),
        ("predict a.csv --target y", 'x,y\n1,a\n2,"b\n3,c\n', "line 3 cannot be read"),
        ("predict a.csv --target y", "x,y,y\n1,a,b\n2,b,a\n", "two columns called 'y'"),
        ("predict a.csv --target y", "x,y\n1,\n2,?\n", "empty in every row"),
        ("predict a.csv --target y", "x,y\n1,a\n2,a\n", "only one class"),
        ("predict a.csv --target y", "x,y\n1,1.5\n2,2.5\n3,3\n4,lots\n", "line 5: y is 'lots'"),
        ("predict a.csv --target y", "x,y\n5%,a\n35,b\n", "line 3: x is '35'"),
        ("predict a.csv --target y", "x;y\n987;a\n1.234;b\n", "line 3: x is '1.234'"),
        ("predict a.csv --target y", "x,y\n01/02/2024,a\n01/03/2024,b\n", "--dates"),
        ("predict a.csv --target y", bytes(range(256)) * 9, "is not CSV"),
        ("predict a.csv --target y", b"PK\x03\x04 and no more", "as a workbook"),
        ("predict a.csv --target y", b"PAR1\x15\x00 and no more", "as Parquet"),
        ("predict a.csv --target band -k 99", CLEAN, "k=99 is too large: there are 22 rows"),
        ("predict a.csv --target area --balanced", CLEAN, "--balanced is for classes"),
        ("predict a.csv --target band --kind town=categroy", CLEAN, "Did you mean 'category'"),
        ("predict a.csv --target band -o ./a.csv", CLEAN, "will not be replaced"),
        ("predict clean.csv --target band --new a.csv", CLEAN.replace("town", "twon"), "'twon'"),
        ("fit a.csv --target band -o no/such", CLEAN, "folder does not exist"),
        ("similar a.csv --id town --to Ccc", CLEAN, "Did you mean 'Cc'"),
        (
            ["similar", "a.csv", "--id", "t", "--to", "The Maze"],
            't,x\n"Maze, The",1\nThe Haze,2\n',
            "mean 'Maze, The'?",
        ),
        ("search a.csv a.csv", "x,y\n1,2\n3,\n", "line 3: y is ''"),
    ],
)
def test_bad_input_gets_one_clear_line(run, command, text, message):
    ran = run(command, a=text)
    assert (ran.status, ran.out) == (1, "")
    assert ran.err.splitlines()[-1].startswith("nearkin: error: ")
    assert message in ran.err


def test_options_settle_what_a_file_leaves_open(run):
    text = "x;d;y\n987;01/02/2024;a\n1.234;01/03/2024;b\n1.300;01/03/2024;\n"
    ran = run("predict a.csv --target y --decimal , --dates day-first --explain", a=text)
    assert "line 3 (x=1234, d=2024-03-01)" in ran.rows[0]["neighbours"]


def test_the_task_is_inferred_and_choices_can_be_given(run):
    def report(options):
        return json.loads(run(f"fit a.csv --json {options}", a=text).out)

    text = "x,z,y\n" + "".join(f"{n / 2},{n % 5},{n // 9}\n" for n in range(27))
    assert [report(f"--target {c}")["task"] for c in "xy"] == ["regression", "classification"]
    assert report("--target y --task regression")["task"] == "regression"
    found = report("--target Y -k 4 --metric manhattan --balanced --weight x=2 --ignore z")
    assert (found["k"], found["metric"], found["balanced"]) == (4, "manhattan", True)
    assert [column["weight"] for column in found["columns"]] == [2, 0]


def test_a_tied_vote_goes_to_the_nearest_row(run):
    assert answers(run("predict a.csv --target y -k 2", a="x,y\n1,b\n3,a\n0,\n")) == [("b", 0.5)]


def test_a_saved_model_streams_new_rows_in_its_own_kinds_and_scores_them(run, monkeypatch):
    monkeypatch.setattr(source, "BATCH_CELLS", 40)
    assert run("fit clean.csv --target income -o m").status == 0
    ran = run("predict m --new a.csv --json", a=german(FRAME[FRAME.columns[::-1]]))
    found, model = json.loads(ran.out), nearkin.load("m")
    rows = pd.DataFrame(found["results"])
    np.testing.assert_allclose(rows.prediction, model.predict(FRAME).round(2))
    np.testing.assert_allclose(rows[["lower", "upper"]], model.predict_interval(FRAME), atol=0.01)
    assert found["new"]["r2"] == pytest.approx(model.score(FRAME, FRAME.income))
    assert "cannot change a saved model" in run("predict m --new a.csv -k 3").err
    assert "--embed cannot change" in run("predict m --new a.csv --embed folder").err
    Path("m").write_bytes(Path("m").read_bytes()[:-9])
    assert run("predict m --new a.csv").status == 1


def test_new_codes_stay_categories_and_new_labels_are_scored(run):
    text = "c,y\n" + "01,a\n1,b\nx,c\n" * 3
    ran = run("predict a.csv --target y --new b.csv", a=text, b="y,c\nA,01\nb,1\nc,1\n,1\n")
    assert [row["prediction"] for row in ran.rows] == list("abbb")
    assert "3 new rows that have a target: accuracy 66.7%" in ran.err


def test_dashes_years_row_names_and_a_lone_query(run):
    signs = "a,b,y\n-,-,-\n+,+,+\n"
    ran = run("predict a.csv --target y --new b.csv", a=signs, b="a,b\n+,+\n-,-\n")
    assert [row["prediction"] for row in ran.rows] == ["+", "-"]
    ran = run("predict a.csv --target 2021", a="name,2020,2021\na,1,5.5\nb,9,7.5\nc,8,\n")
    assert ran.rows[0]["prediction"] == "7.5"
    assert (
        answers(run("predict a.csv --target y", a='x\ty\n"1"\t1\ta\n"2"\t9\tb\n"3"\t8\t?\n'))[0][0]
        == "b"
    )
    ran = run("search a.csv b.csv -k 1", a="id,x,y\n50,1,2\n1,4,6\n", b="1,2\n")
    assert (ran.rows[0]["id"], ran.rows[0]["distance"]) == ("0", "0.0")


def test_new_classes_are_scored_in_another_spelling(run):
    files = {"a": "x,y\n1,1.5\n2,2.5\n", "b": "x;y\n1;1,5\n2;2,50\n3;NA\n"}
    ran = run("predict a.csv --target y --task classification --new b.csv", **files)
    assert "2 new rows that have a target: accuracy 100.0%" in ran.err


def test_a_failure_half_way_leaves_the_old_output(run, monkeypatch):
    monkeypatch.setattr(source, "BATCH_CELLS", 40)
    ran = run("predict clean.csv --target band --new a.csv -o o.csv", a=CLEAN + "1,2\n", o="old")
    assert (ran.status, Path("o.csv").read_text()) == (1, "old")
    assert sorted(os.listdir()) == ["a.csv", "clean.csv", "o.csv"]


def test_text_stays_text_in_every_output(run):
    text = "=name,x,prediction,y\nA,1,p,=2+2\nB,2.5,p,b\n=1+1,-1,007,\n"
    for name in "o.xlsx", "o.parquet", "o.tsv":
        assert run(f"predict a.csv --target y --ignore 1 -o {name}", a=text).status == 0
    head, row = openpyxl.load_workbook("o.xlsx").active.rows
    assert [cell.value for cell in row[:5]] == ["=1+1", -1, "007", None, "=2+2"]
    assert "f" not in {cell.data_type for cell in head + row}
    assert pl.read_parquet("o.parquet").row(0)[:5] == ("=1+1", "-1", "007", "", "=2+2")
    head, row = (line.split("\t") for line in Path("o.tsv").read_text().splitlines())
    assert (head[0], head[4], row[:2], row[4]) == (
        "'=name",
        "prediction_",
        ["'=1+1", "-1"],
        "'=2+2",
    )


def test_similar(run):
    ran = run(f"similar clean.csv --id home_id --to {FRAME.home_id[4]} -k 3")
    points = nearkin.TableEncoder().fit_transform(FRAME)
    distances = cdist(points[4:5], points)[0]
    assert [int(row["home_id"]) for row in ran.rows] == list(
        FRAME.home_id[distances.argsort()[1:4]]
    )
    np.testing.assert_allclose(
        [float(row["distance"]) for row in ran.rows], np.sort(distances)[1:4]
    )


def test_search_arrays_tables_and_a_saved_index(run):
    rows, queries = np.random.default_rng(0).normal(size=(2, 30, 2)).round(3)
    np.save("rows.npy", rows), np.save("queries.npy", queries), nearkin.Index(rows).save("index")
    files = {
        "rows": pd.DataFrame(rows, columns=["a", "b"]).assign(name="x").to_csv(index=False),
        "queries": pd.DataFrame(queries, columns=["A", "B"])[["B", "A"]].to_csv(index=False),
    }
    for pair in "rows.npy queries.npy", "rows.csv queries.csv", "index queries.npy":
        found = pd.DataFrame(run(f"search {pair} -k 3", **files).rows).astype(float)
        np.testing.assert_array_equal(found.id, cdist(queries, rows).argsort()[:, :3].ravel())
        np.testing.assert_allclose(found.distance, np.sort(cdist(queries, rows))[:, :3].ravel())


def test_search_to_a_recall_which_a_saved_index_keeps(run):
    np.save("rows.npy", ROWS), np.save("queries.npy", QUERIES)
    nearkin.Index(ROWS, recall=0.8).save("index")
    truth = cdist(QUERIES, ROWS).argsort()[:, :10]

    def recall(arguments):
        ids = [int(row["id"]) for row in run(f"search {arguments}").rows]
        return share_found(np.reshape(ids, truth.shape), truth)

    assert 0.79 <= recall("rows.npy queries.npy --recall 0.8") == recall("index queries.npy") < 1
    assert recall("index queries.npy --recall 1") == 1
    with pytest.raises(SystemExit, match="2"):
        run("search rows.npy queries.npy --recall 95")


def test_the_bar_of_a_search_moves_within_one_batch(run, monkeypatch):
    shown = []
    monkeypatch.setattr(console, "progress", lambda *own: shown.append(own))
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    np.save("rows.npy", ROWS), np.save("queries.npy", ROWS[:1000])
    assert run("search rows.npy queries.npy -k 1").status == 0
    shares = [done for stage, done in shown if stage == "Searching"]
    assert shares == sorted(shares)
    assert 0 < shares[-2] < shares[-1] == 1


def test_help_loads_nothing_heavy():
    ran = process("-X", "importtime", "-m", "nearkin", "predict", "--help", text=True)
    assert "examples:" in ran.stdout
    loaded = {line.split("|")[-1].strip() for line in ran.stderr.splitlines()}
    assert "argparse" in loaded
    assert not loaded & {"numpy", "numba", "scipy", "sklearn", "polars", "pandas", "rich"}


def test_standard_input_and_a_quiet_pipe():
    ran = process("-m", "nearkin", "predict", "-", "--target", "band", "-q", input=CLEAN.encode())
    assert (ran.returncode, ran.stderr, ran.stdout.count(b"\n")) == (0, b"", 6)


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_a_terminal_gets_progress_and_a_table_without_control_characters(tmp_path):
    (tmp_path / "a.csv").write_text(CLEAN.replace("here", "\x1b]0;hi\x07"), "utf-8")
    screen, terminal = os.openpty()
    command = [sys.executable, "-m", "nearkin", "predict", tmp_path / "a.csv", "--target", "band"]
    environment = os.environ | {"TERM": "xterm", "TTY_INTERACTIVE": "1"}
    with subprocess.Popen(
        [*command, "--explain"], stdout=terminal, stderr=terminal, env=environment
    ):
        os.close(terminal)
        shown = b""
        try:
            while part := os.read(screen, 4096):
                shown += part
        except OSError:  # how Linux says that the other end has closed
            pass
    os.close(screen)
    assert all(word in shown for word in (b"Reading", b"prediction  confidence", b"of the vote"))
    assert b"\x1b]0;" not in shown
