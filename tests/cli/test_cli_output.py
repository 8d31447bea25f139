"""Every record gets its line, with its cells unchanged, and no other file comes to harm."""

import csv
import datetime
import errno
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import commands
import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest

import nearkin
from nearkin import cli
from nearkin.cli import streaming
from nearkin.cli.output import open_results, text
from nearkin.tables.files import open_table, source
from nearkin.tables.files import text as text_files
from nearkin.tables.options import ReadOptions
from nearkin.tables.targets import warranted_decimals

run = commands.run
FUEL = "brand,litres,y\nShell,3,a\nBP,5,b\nTotal,4,a\nTotal,9,b\n"
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs /dev and POSIX signals")


def test_every_new_record_gets_its_line(run):
    new = "brand,litres\nShell,3\n,\nBP,5\nTotal,4\nTotal,8\n"
    ran = run("predict a.csv --target y --new b.csv", a=FUEL, b=new)
    assert [line.rsplit(",", 2)[0] for line in ran.out.splitlines()] == new.splitlines()
    ran = run("predict a.csv --target y --ignore brand --new b.csv", a=FUEL, b="litres\n3\n\n5\n\n")
    assert [row["litres"] for row in ran.rows] == ["3", "", "5"]


def test_a_large_file_gives_the_same_output(run, monkeypatch):
    new = pd.concat([commands.FRAME] * 9).to_csv(index=False).replace("here", '"a, ""b"""')
    assert run("fit clean.csv --target income -o m").status == 0
    slow, learned = (
        run("predict m --new a.csv", a=new),
        run("predict a.csv --target band --explain"),
    )
    monkeypatch.setattr(text_files, "LARGE_BYTES", 0), monkeypatch.setattr(text, "MANY_CELLS", 0)
    monkeypatch.setattr(streaming, "NEIGHBOURS", 200)
    assert len(slow.rows) == 243
    assert run("predict m --new a.csv") == slow
    assert run("predict a.csv --target band --explain") == learned


def test_strange_cells_and_empty_rows_are_counted_over_all_batches(run, monkeypatch):
    monkeypatch.setattr(source, "BATCH_CELLS", 4)
    new = "brand,litres\nShell,3\nEsso,4\nBP,5000\nAral,\n,\n"
    ran = run("predict a.csv --target y --new b.csv --json", a=FUEL, b=new)
    assert "brand is not seen in training in 2 rows, such as 'Esso' in line 3" in ran.err
    assert "litres is far out of range in 1 row, such as '5000' in line 4" in ran.err
    assert json.loads(ran.out)["rows_with_no_known_cell"] == 2


def test_an_identifier_reaches_a_file_only_if_it_is_named(run):
    rows = "".join(f"p{n}@example.org,{n % 7},{'ab'[n % 2] if n else ''}\n" for n in range(15))
    for option, is_named in ("", False), ("--id mail", True):
        assert run(f"fit a.csv --target y -o m {option}", a="mail,x,y\n" + rows).status == 0
        assert (b"@example.org" in Path("m").read_bytes()) == is_named
        for command in f"a.csv --target y {option}", "m --new a.csv":
            assert (
                "mail=p" in run(f"predict {command} --explain").rows[0]["neighbours"]
            ) == is_named


def test_the_group_and_the_time_reach_the_model(run):
    rows = "".join(f"{n % 6},{n},{n % 5},{n % 5 + n / 50}\n" for n in range(60))
    ran = run("fit a.csv --target y --group SHOP --time week --json", a="shop,week,x,y\n" + rows)
    report = json.loads(ran.out)
    assert (report["grouped_by"], report["later_score"] is not None) == ("shop", True)


def test_an_error_in_the_target_is_reported_and_kept(run):
    ran = run("predict a.csv --target y", a=FUEL + "BP,5,#REF!\n")
    assert [(row["y"], row["prediction"]) for row in ran.rows] == [("#REF!", "b")]
    assert "line 6: y is the error #REF!" in ran.err


def test_a_code_in_the_target_is_a_gap_unless_denied(run):
    rows = "x,y\n" + "".join(f"{n / 7:.2f},{-200 if n % 5 == 0 else n / 2}\n" for n in range(25))
    ran = run("predict a.csv --target y", a=rows)
    assert [0 <= float(row["prediction"]) <= 12 for row in ran.rows] == [True] * 5
    assert "-200 in 5 rows taken as missing; --missing none" in ran.err
    assert not run("predict a.csv --target y --missing none").rows
    assert len(run("predict a.csv --target y --missing -200 --missing 0.5").rows) == 6


def test_true_labels_in_other_spellings_are_scored_and_strangers_named(run):
    new = "brand,litres,y\nShell,3,A.\nBP,5,zz\n"
    ran = run("predict a.csv --target y -k 1 --new b.csv", a=FUEL, b=new)
    assert "accuracy 50.0%" in ran.err
    assert "y matches no class in 1 of those rows, which count as wrong: 'zz'" in ran.err


def test_a_percentage_without_its_sign_stops_the_command(run):
    ran = run("predict a.csv --target y --new b.csv", a="x,y\n5%,a\n30%,b\n", b="x\n5\n")
    assert (ran.status, ran.out) == (1, "")
    assert "b.csv, line 2: x is '5', but the training rows have a % sign" in ran.err


@pytest.mark.parametrize(
    ("targets", "decimals"),
    [
        ([83400, 120000], 0),
        ([1, 2, 5], 2),
        ([0.25, 99.5], 2),
        ([1e-5, 3e-5], 7),
        ([1 / 3, 1], None),
    ],
)
def test_the_digits_that_a_target_warrants(targets, decimals):
    assert warranted_decimals(np.array(targets, float)) == decimals


def test_predictions_are_written_with_those_digits(run):
    ran = run("predict a.csv --target y -k 3", a="x,y\n1,80000\n2,83001\n3,87000\n2.1,\n")
    assert ran.rows[0]["prediction"].isdecimal()


def test_search_matches_a_saved_index_by_name(run):
    nearkin.Index(pd.DataFrame({"lat": [1.0, 2], "lon": [2.0, 1]})).save("index")
    ran = run("search index a.csv -k 1", a="lon,name,lat\n2,x,1\n")
    assert (ran.rows[0]["id"], ran.rows[0]["distance"]) == ("0", "0.0")
    assert "no column 'lat'" in run("search index a.csv", a="lon,x\n2,1\n").err


def test_search_keeps_a_first_row_of_0_1_2(run):
    ran = run("search a.csv a.csv -k 1", a="0,1,2\n0.5,4,4\n7,7,7.5\n")
    assert [row["id"] for row in ran.rows] == ["0", "1", "2"]


def test_search_ignores_a_column_of_either_file(run):
    files = {"a": "x,y,z\n1,2,9\n4,6,0\n", "b": "note,y,x\nhello,6,4\n"}
    np.save("a.npy", [[2.0, 1], [6, 4]])
    for command in "a.csv b.csv --ignore note,z", "a.npy b.csv --ignore note":
        assert run(f"search {command} -k 1", **files).rows[0]["id"] == "1"
    assert "no column 'nope'" in run("search a.csv b.csv --ignore nope,z").err


def test_the_roles_of_columns_are_found_or_given(run):
    ratings = "User-ID;ISBN;Book-Rating\n1;7;9\n1;8;9\n2;7;9\n2;9;1\n"
    items = "7::Alien (1979)::Horror\n8::Heat (1995)::Crime\n9::Up (2009)::Crime\n"
    ran = run(
        ["recommend", "a.csv", "--liked", "Alien (1979)", "--items", "b.csv"], a=ratings, b=items
    )
    assert ran.rows[0]["title"] == "Heat (1995)"
    assert "Book-Rating as the rating" in ran.err
    items = "film,code\nAlien,7\nHeat,8\nUp,9\n"
    options = "--items b.csv --items-id-column code --title-column film"
    assert run(f"recommend a.csv --liked Alien {options}", b=items).rows[0]["title"] == "Heat"


def test_python_finds_the_same_columns():
    ratings = pd.DataFrame({"userId": [1, 1, 2], "movieId": [7, 8, 7]})
    films = pd.DataFrame({"movieId": [7, 8], "title": ["An Alien", "The Heat"], "year": [79, 95]})
    model = nearkin.Recommender().fit(ratings, films)
    assert [each.item for each in model.recommend(2)] == [8]
    assert model.kinds_ == {"title": "ignore", "year": "number"}


def written(path, *batches):
    with open_results(str(path)) as results:
        for cells in batches:
            results.write([("a", cells), ("b", ["x"] * len(cells))])


def test_a_formula_in_a_large_batch_stays_text(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "MANY_CELLS", 0)
    with open_results(str(tmp_path / "o.csv")) as results:
        for cells in ["-5", "a (b)", ""], [" =1+1", "-SUM(A1)"], ["a\rb"]:
            results.write([("a", pl.Series(cells)), ("b", np.arange(len(cells)))])
    expected = b"a,b\n-5,0\na (b),1\n,2\n' =1+1,0\n'-SUM(A1),1\n\"a\rb\",0\n"
    assert (tmp_path / "o.csv").read_bytes() == expected


def test_a_carriage_return_is_quoted(tmp_path):
    written(tmp_path / "o.csv", ["one\rtwo", "a\r\nb"])
    with open(tmp_path / "o.csv", newline="") as file:
        assert [row[0] for row in csv.reader(file)] == ["a", "one\rtwo", "a\r\nb"]


def test_a_workbook_holds_what_it_was_given_or_refuses(tmp_path):
    days = datetime.date(1850, 3, 1), datetime.datetime(1900, 1, 5), datetime.datetime(1950, 3, 1)
    written(tmp_path / "o.xlsx", [*days, "<r>a</r>", "-0", "😀" * 16_000])
    found = [cell.value for cell in openpyxl.load_workbook(tmp_path / "o.xlsx").active["A"]]
    assert found[1:] == [
        "1850-03-01",
        "1900-01-05 00:00:00",
        days[2],
        "<r>a</r>",
        "-0",
        "😀" * 16_000,
    ]
    with pytest.raises(ValueError, match="too long for Excel"):
        written(tmp_path / "o.xlsx", ["😀" * 20_000])


MOMENT = datetime.datetime(2024, 1, 1, 5)


@pytest.mark.parametrize(
    ("batches", "expected"),
    [
        ([[3, MOMENT, 4]], ["3", "2024-01-01 05:00:00", "4"]),
        ([[3], [MOMENT], [""]], ["3", "2024-01-01 05:00:00", ""]),
        ([[True, 2]], ["True", "2"]),
        ([[1, 2.5, ""], [3]], [1, 2.5, None, 3]),
        ([[MOMENT.date(), MOMENT]], [MOMENT.replace(hour=0), MOMENT]),
    ],
)
def test_parquet_keeps_the_meaning_of_mixed_cells(tmp_path, batches, expected):
    written(tmp_path / "o.parquet", *batches)
    assert pl.read_parquet(tmp_path / "o.parquet")["a"].to_list() == expected


def test_no_command_replaces_a_file_of_another_kind(run):
    assert run("fit a.csv --target y -o model", a=FUEL, other=FUEL).status == 0
    Path("notes").write_text("mine")
    before = {name: Path(name).read_bytes() for name in ("other.csv", "model", "notes")}
    for command in (
        "explore a.csv --target y -o other.csv",
        "explore a.csv --target y -o new.csv",
        "fit a.csv --target y -o notes",
        "predict a.csv --target y -o model",
    ):
        assert run(command).status == 1
    assert before == {name: Path(name).read_bytes() for name in before}


@on_linux
def test_an_open_file_is_added_to(tmp_path):
    (tmp_path / "log").write_text("before\n")
    with open(tmp_path / "log", "a") as log:
        written(f"/dev/fd/{log.fileno()}", [1])
    assert (tmp_path / "log").read_text() == "before\na,b\n1,x\n"


@on_linux
@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
def test_a_full_disk_is_no_fault_of_ours(run, suffix):
    os.symlink("/dev/full", f"o.{suffix}")
    ran = run(f"predict a.csv --target y -o o.{suffix}", a=FUEL + "BP,5,\n")
    assert ran.status == 1
    assert "No space left" in ran.err
    assert "fault" not in ran.err


@on_linux
def test_sigterm_leaves_no_rows_behind(tmp_path):
    (temporary := tmp_path / "temporary").mkdir()
    command = ["-m", "nearkin", "predict", "-", "--target", "y", "-o", "o.xlsx"]
    environment = os.environ | {"TMPDIR": str(temporary)}
    with subprocess.Popen(
        [sys.executable, *command], stdin=subprocess.PIPE, cwd=tmp_path, env=environment
    ) as child:
        while not list(temporary.glob("*/input")) and child.poll() is None:
            time.sleep(0.05)
        child.terminate()
        assert child.wait() == 128 + signal.SIGTERM
    assert [path.name for path in tmp_path.rglob("*")] == ["temporary"]


def test_a_terminal_without_a_size_gets_csv(capsys, monkeypatch):
    def no_size(_):
        raise OSError(errno.EBADF, "The handle is invalid")

    monkeypatch.setattr(sys.stdout.buffer, "isatty", lambda: True, raising=False)
    monkeypatch.setattr(os, "get_terminal_size", no_size)
    written("-", [1])
    assert capsys.readouterr().out == "a,b\n1,x\n"


def test_einval_is_a_closed_pipe_only_on_windows(monkeypatch):
    found, error = [], OSError(errno.EINVAL, "Invalid argument")
    for name in "nt", "posix":
        with monkeypatch.context() as patch:
            patch.setattr(os, "name", name)
            found.append(cli._is_closed_pipe(error))
    assert found == [True, False]


def test_a_piped_array_is_not_mapped(tmp_path, monkeypatch):
    np.save(tmp_path / "a.npy", np.eye(2))
    with open(tmp_path / "a.npy") as file:
        monkeypatch.setattr(sys, "stdin", file)
        with open_table("-", ReadOptions()) as opened:
            assert type(opened.array) is np.ndarray


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
def test_an_explanation_in_a_file_has_a_line_for_each_neighbour(run, suffix):
    table = "x,tags,y\n0,a|b,10\n1,a|c,20\n5,b|c,60\n9,c|d,90\n0.2,a|b,\n8,c|d,\n"
    command = "predict a.csv --target y --task regression -k 2 --votes uniform --explain"
    assert "Wrote 2 rows" in run(f"{command} -o out.{suffix}", a=table).err
    read = {"csv": pd.read_csv, "parquet": pd.read_parquet}.get(suffix)
    lines = read(f"out.{suffix}") if read else pd.read_excel("out.xlsx", engine="openpyxl")
    assert lines.neighbour_line.tolist() == [2, 3, 5, 4]
    assert lines.neighbour_y.tolist() == [10, 20, 90, 60]
    assert lines.x.astype(float).tolist() == [0.2, 0.2, 8, 8]
    assert (lines.share * lines.neighbour_y)[:2].sum() == lines.prediction[0] == 15
    assert "from lines 2 (10) and 3 (20)" in lines.explanation[0]


def test_a_failed_lookup_is_no_class(run):
    ran = run("predict a.csv --target y", a=FUEL + "BP,5,#N/A\n")
    assert [(row["y"], row["prediction"]) for row in ran.rows] == [("#N/A", "b")]
    assert "line 6: y is the error #N/A" in ran.err


def test_amounts_in_an_unknown_spelling_stop_the_command(run):
    ran = run("predict a.csv --target y --new b.csv", a=FUEL, b="brand,litres\nBP,3 gal\n")
    assert ran.status == 1
    assert "'3 gal', which is not a number" in ran.err


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("predict a.csv --target y -o out.jsonl", "Cannot write .jsonl"),
        ("predict a.csv --target y --encoding hex", "no encoding 'hex'"),
        ("recommend a.csv --all --save ./out -o out", "a file of its own"),
        ("search empty a.csv", "holds no rows"),
    ],
)
def test_what_cannot_be_done_is_refused_by_name(run, command, cause):
    nearkin.Index(columns=1).save("empty")
    ran = run(command, a=FUEL)
    assert ran.status == 1
    assert cause in ran.err


def test_allowed_items_may_stand_on_one_line(run):
    likes = "user,item\nu,p\nu,q\nu,r\nv,p\nv,s\n"
    for allowed in "q", "q,s":
        ran = run("recommend a.csv --liked p --allow b.csv", a=likes, b=allowed + "\n")
        assert sorted(row["item"] for row in ran.rows) == allowed.split(",")
