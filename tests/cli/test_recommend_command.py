"""`nearkin recommend`, against the class that it calls."""

import csv
import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from interactions import BOOKS, RATINGS, ids

import nearkin
from nearkin import Recommender
from nearkin.cli import main


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Runs `nearkin recommend` beside r.csv and b.csv, which keywords replace."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("NEARKIN_DEBUG", raising=False)

    def run(*arguments, **files):
        for name, table in ({"r": RATINGS, "b": BOOKS} | files).items():
            text = table if isinstance(table, str) else table.to_csv(index=False)
            Path(f"{name}.csv").write_text(text)
        status = main(["recommend", *arguments])
        out, err = capsys.readouterr()
        return status, list(csv.DictReader(io.StringIO(out))), err

    return run


def printed(rows):
    return [(int(row["item"]), float(row["score"])) for row in rows]


@pytest.mark.parametrize(
    ("table", "flags"),
    [
        (RATINGS, ""),
        (RATINGS.to_csv(index=False, header=False, sep="\t"), ""),
        (RATINGS.set_axis(["User ID", "movieId", "Stars"], axis=1).iloc[:, ::-1], ""),
        (RATINGS.set_axis(["who", "what", "how"], axis=1), "--rating-column how"),
        (RATINGS.set_axis(["item", "user", "rating"], axis=1), "--user-column 1 --item-column 2"),
    ],
    ids=["plain", "no header", "usual names", "by position", "given"],
)
def test_the_command_finds_its_columns(run, table, flags):
    status, rows, err = run("r.csv", "--user", "7", "-n", "4", *flags.split(), r=table)
    assert status == 0, err
    assert printed(rows) == Recommender().fit(RATINGS, rating="rating").recommend(7, 4)
    assert "A like is 3.75 or more" in err


def test_the_command_takes_and_shows_titles(run):
    basket = "--liked", "nine suns out", "--liked", "2"
    _, rows, _ = run("r.csv", *basket, "--items", "b.csv", b=BOOKS.rename(columns={"item": "id"}))
    model = Recommender().fit(RATINGS, BOOKS.drop(columns="title"), rating="rating")
    expected, titles = model.recommend(liked=[2, 4]), BOOKS.set_index("item").title
    assert printed(rows) == expected
    assert rows[0]["title"] == titles[expected[0].item]
    assert rows[0]["because"] == " | ".join(titles[ids(expected[0].because)])


def test_the_command_marks_popular_items_and_keeps_padded_ids(run):
    _, rows, err = run("r.csv", "--user", "7", r="user,item\n007,01\n007,1\n8,01\n")
    assert [(row["item"], row["because"]) for row in rows] == [("01", "popular"), ("1", "popular")]
    assert "There is no user '7'" in err


@pytest.mark.parametrize(
    ("arguments", "files", "message"),
    [
        (["--liked", "Slack Water", "--items", "b.csv"], {}, "Give an id: 6, 8"),
        (["--liked", "Rusty Colony", "--items", "b.csv"], {}, "Did you mean 'Rust Colony'"),
        (["--user", "1"], {"r": "user,item,rating\n1,1,5\n1,2,good\n"}, "line 3: rating is 'good'"),
        (["--user", "1"], {"r": "user,item,rating\n1,1,5\n1,,4\n"}, "line 3: item is empty"),
        (["--user", "1"], {"r": "user\n1\n2\n"}, "no column for the item"),
        ([], {}, "Give --user, --liked, --all"),
        (["--evaluate", "-o", "m"], {}, "need a list"),
        (["--save", "b.csv"], {}, "will not be replaced"),
        (["--evaluate", "--split", "latest"], {}, "column of times"),
        (["--all"], {"r": "user,item,rating\n1,1,5\n2,1\n2,2,3\n1,2,5,5\n"}, "line 3 has 2 cells"),
        (["--user", "1", "--items", "b.csv", "-o", "b.csv"], {}, "is an input"),
    ],
)
def test_the_command_names_what_is_wrong(run, arguments, files, message):
    status, rows, err = run("r.csv", *arguments, **files)
    assert (status, rows) == (1, [])
    assert message in err


def test_a_saved_model_answers_as_the_tables_do(run, monkeypatch):
    questions = ["--user", "7"], ["--liked", "Cold Tea"], ["--all"], ["--evaluate"]
    expected = [run("r.csv", "--items", "b.csv", *each)[:2] for each in questions]
    assert all(status == 0 and rows for status, rows in expected)
    assert run("r.csv", "--items", "b.csv", "--save", "m.nearkin")[:2] == (0, [])
    monkeypatch.delattr(Recommender, "fit")
    assert [run("m.nearkin", *each)[:2] for each in questions] == expected
    assert "--items cannot change" in run("m.nearkin", "--all", "--items", "b.csv")[2]
    nearkin.Index([[1.0]]).save("i.nearkin")
    assert "not a Recommender" in run("i.nearkin", "--all")[2]


@pytest.mark.parametrize("stock", ["3\n4\n9\n15\n99\n", "count,id\n1,3\n1,4\n2,9\n7,15\n"])
def test_every_users_list_with_filters(run, stock):
    _, rows, _ = run("r.csv", "--all", "-n", "2", "--allow", "s.csv", "--exclude", "4", s=stock)
    expected = Recommender().fit(RATINGS, rating="rating").recommend_all(2, allow=[3, 9, 15])
    assert [[float(cell) for cell in row.values()] for row in rows] == expected.to_numpy().tolist()


@pytest.mark.parametrize(("header", "as_dates"), [(True, False), (False, False), (True, True)])
def test_the_command_evaluates_by_time(tmp_path, capsys, header, as_dates):
    seconds = 10**9 + 86400 * np.random.default_rng(0).permutation(len(RATINGS))
    table = RATINGS.assign(timestamp=seconds)
    expected = Recommender().fit(table, rating="rating").evaluate()
    if as_dates:
        table["timestamp"] = pd.to_datetime(seconds, unit="s").strftime("%d/%m/%Y")
    table.to_csv(tmp_path / "r.csv", index=False, header=header)
    assert main(["recommend", str(tmp_path / "r.csv"), "--evaluate"]) == 0
    assert capsys.readouterr().out.replace("column_4", "timestamp") == f"{expected}\n"


def test_an_unknown_item_does_not_fail_the_basket(run):
    status, rows, err = run("r.csv", "--liked", "2", "--liked", "77")
    assert (status, rows) == run("r.csv", "--liked", "2")[:2]
    assert "There is no item '77'" in err


BASKETS = [
    ["whole milk", "tea", "jam"],
    ["tea", "whole milk"],
    ["jam", "bread", "tea", "butter"],
    ["bread"],
    ["butter", "bread"],
    ["eggs", "whole milk", "tea"],
]


def lines(spell, header=""):
    return header + "".join(f"{spell(at, cells)}\n" for at, cells in enumerate(BASKETS))


@pytest.mark.parametrize(
    "text",
    [
        lines(lambda _, cells: ",".join(cells)),
        lines(lambda _, cells: ", ".join(cells) + "\r\n"),
        lines(lambda _, cells: "\t".join(cells)),
        lines(lambda _, cells: ";".join([*cells, "", "", ""][:4])),
        lines(lambda _, cells: ",".join([*cells, "", "", ""][:4]), "0,1,2,3\n"),
        lines(lambda _, c: ",".join([str(len(c)), *c]), "Item(s),Item 1,Item 2,Item 3,Item 4\n"),
        lines(lambda at, cells: ",".join([f"T{at}", *cells])),
        lines(lambda _, cells: f'"{",".join(cells)}"', "products\n"),
        lines(lambda at, cells: f'{at},"{", ".join(cells)}"', "order_id,items\n"),
    ],
)
def test_one_basket_a_line(run, text):
    pairs = [{"user": at, "item": item} for at, cells in enumerate(BASKETS) for item in cells]
    status, rows, err = run("r.csv", "--liked", "whole milk", r=text)
    assert status == 0, err
    expected = Recommender().fit(pairs).recommend(liked=["whole milk"])
    assert [(row["item"], float(row["score"])) for row in rows] == expected
    assert "one basket a line" in err


def test_baskets_of_numbers_and_of_equal_lengths(run):
    _, rows, _ = run("r.csv", "--liked", "7", r="0 1 2 3\n7 1\n2\n3 7 1\n")
    assert [row["item"] for row in rows] == ["1", "3"]
    _, rows, _ = run("r.csv", "--baskets", "--liked", "B", r="A,B\nA,B\nA,C\n")
    assert [row["item"] for row in rows] == ["A"]
    with pytest.warns(UserWarning, match="one basket a line"):
        table = nearkin.read_table("r.csv", baskets=True)
    assert ids(Recommender().fit(table).recommend(1)) == ["C"]


@pytest.mark.parametrize(
    "text",
    [
        "user,item,tag,other\nann,bo,,x\nbo,ann,x,\ncy,ann,,\n",
        "who,whom,note\nann,bo,met\nbo,ann,\ncy,ann,\ncy,bo,hi\n",
        "1,2,5\n2,1,\n5,1,\n1,5,2\n",
    ],
)
def test_a_table_with_gaps_is_not_taken_for_baskets(run, text):
    assert "basket" not in run("r.csv", "--all", r=text)[2]


def test_a_files_only_dates_are_its_times_under_any_name(run):
    table = RATINGS.assign(seen=pd.date_range("2024-01-01", periods=len(RATINGS), freq="h"))
    expected = Recommender().fit(table, rating="rating").evaluate()
    assert expected.split == "latest"
    assert str(expected) in run("r.csv", "--evaluate", "--user", "7", r=table)[2]
