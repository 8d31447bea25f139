import json

import commands
import polars as pl
import pytest

run = commands.run

SMALL = ['s;"1.000,50";007;Ayr', 's;"1.000,50";007;Ayr', "s;;007;Ayr", "s;1.000,50;007;?"]
LARGE = ['l;"9.000,00";010;Bath'] * 4


def text(*lines):
    return "\n".join(lines) + "\n"


def test_fills_are_spelled_as_the_column_is_and_nothing_else_changes(run):
    ran = run("impute t.csv", t=text("size;price;code;town", *SMALL, *LARGE))
    assert [list(row.values()) for row in ran.rows[1:5]] == [
        ["s", "1.000,50", "007", "Ayr", ""],
        ["s", "1.000,50", "007", "Ayr", "price"],
        ["s", "1.000,50", "007", "Ayr", "town"],
        ["l", "9.000,00", "010", "Bath", ""],
    ]
    assert "Filled 2 cells." in ran.err


@pytest.mark.parametrize(
    ("labels", "number", "is_gap"),
    [("red blue", "NA", True), ("red blue", "3", False), ("EU US", "NA", False)],
)
def test_na_is_a_gap_among_labels_if_the_numbers_use_it(run, labels, number, is_gap):
    rows = [f"{label},{at}.5" for at, label in enumerate(labels.split() * 5)]
    ran = run("impute t.csv", t=text("label,amount", "NA,1", f"{rows[0][:-4]},{number}", *rows))
    assert (ran.rows[0]["label"] != "NA") == (ran.rows[0]["filled"] == "label") == is_gap


def test_stray_text_is_kept_unless_it_is_called_missing(run):
    table = text("a,b", *(f"{at}.5,{at * 2}.5" for at in range(20)), "3.2,see note", "4.2,")
    kept = run("impute t.csv", t=table)
    assert [kept.rows[-2]["b"], kept.rows[-2]["filled"]] == ["see note", ""]
    assert kept.rows[-1]["filled"] == "b"
    assert "b: 1 kept as written, such as 'see note'" in kept.err
    assert run(["impute", "t.csv", "--missing", "see note"]).rows[-2]["filled"] == "b"


@pytest.mark.parametrize(("coded", "is_filled"), [(3, True), (30, False)])
def test_a_code_that_most_rows_have_is_no_gap(run, coded, is_filled):
    rows = [f"{at}.5,{999 if at < coded else at % 9}" for at in range(40)]
    first = run("impute t.csv", t=text("age,days", *rows)).rows[0]
    assert (first["days"] != "999") == (first["filled"] == "days") == is_filled


def test_a_parquet_file_keeps_its_types_and_the_report_comes_as_json(run):
    kg = pl.Series([1, 1, None, 9, 9, 9], dtype=pl.Int16)
    pl.DataFrame({"size": list("SSSLLL"), "kg": kg}).write_parquet("t.parquet")
    (line,) = json.loads(run("impute t.parquet -o whole.parquet --json").out)["columns"]
    assert (line["name"], line["gaps"], line["method"]) == ("kg", 1, "neighbours")
    assert pl.read_parquet("whole.parquet")["kg"].equals(kg.fill_null(1), check_dtypes=True)


def test_outliers_names_the_row_its_column_and_its_nearest(run):
    rows = [f"P{at},{160 + at},{60 + at}" for at in range(30)]
    ran = run("outliers t.csv -n 2 --id who", t=text("who,cm,kg", *rows, "Odd,189,890"))
    assert len(ran.rows) == 2
    expected = {
        "who": "Odd",
        "row": "30",
        "columns": "kg",
        "nearest_row": "29",
        "nearest_id": "P29",
    }
    assert expected.items() <= ran.rows[0].items()
    assert "line 32: kg 890\n        nearest is line 31: kg 89\n" in ran.err


@pytest.mark.parametrize("command", ["impute", "outliers"])
def test_mistakes_are_named_and_the_input_is_never_replaced(run, command):
    assert "is an input" in run(f"{command} clean.csv -o clean.csv").err
    assert "Did you mean 'income'" in run(f"{command} clean.csv --ignore incme").err
    assert run(f"{command} t.csv", t="a,b\n").status == 1
