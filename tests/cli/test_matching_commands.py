"""`join`, `duplicates`, and queries for `similar` and `search`."""

import commands
import polars as pl
import pytest

run = commands.run

SHOPS = "name,lat,lon\nNorth,68.6,20.0\nEast,68.0,21.0\nFar,-17.0,179.9\n"
HOMES = "owner;Latitude;Longitude\nAda;68,0;20,0\nBo;-17,0;-179,9\n"
FILMS = (
    "title,plot,year\nDark Star,a bored crew drifts through space with a talking bomb,1974\n"
    "Big Night,two brothers cook one great meal to save their restaurant,1996\n"
    "High Noon,a marshal waits alone for a gang on the noon train,1952\n"
)


def test_search_measures_places_in_km_and_names_its_queries(run):
    ran = run("search a.csv b.csv -k 1 --id name --query-id owner", a=SHOPS, b=HOMES)
    assert [(row["query"], row["id"]) for row in ran.rows] == [("Ada", "East"), ("Bo", "Far")]
    assert [float(row["distance"]) for row in ran.rows] == pytest.approx([41.654, 21.267], abs=1e-3)
    flat = run("search a.csv b.csv -k 1 --id name --metric euclidean", b="lat,lon\n68,20\n")
    assert flat.rows[0]["id"] == "North"
    assert "line 2: lat is 120" in run("search a.csv b.csv", b="lat,lon\n120,20\n").err


def test_join_keeps_rows_without_a_match(run):
    ran = run("join b.csv a.csv --max-distance 30", a=SHOPS, b=HOMES)
    assert [(row["owner"], row["right_row"], row["name"]) for row in ran.rows] == [
        ("Ada", "", ""),
        ("Bo", "2", "Far"),
    ]
    assert "Latitude and Longitude (place), in km" in ran.err
    assert "1 of 2 left rows have no match" in ran.err
    run("join b.csv a.csv --max-distance 30 -o out.parquet")
    assert pl.read_parquet("out.parquet")["right_row"].to_list() == [None, 2]
    ran = run("join b.csv a.csv --on film=title", a=FILMS, b="film,year\nbig nigt,1\n")
    assert (ran.rows[0]["year"], ran.rows[0]["year_right"]) == ("1", "1996")


def test_join_points_out_far_matches(run):
    ran = run("join b.csv a.csv -o out.csv", a=FILMS, b="title\nBig Nigt\nCasablanca\n")
    assert "For 1 of 2 left rows, even the nearest" in ran.err
    assert "Wrote 2 rows" in ran.err


def test_duplicates_state_their_threshold(run):
    ran = run("duplicates a.csv", a=FILMS + FILMS.splitlines()[2].replace("meal", "mael"))
    assert [(row["row"], row["group"]) for row in ran.rows] == [("1", "0"), ("3", "0")]
    assert "2 of 4 rows are in 1 group, each within a distance of" in ran.err


@pytest.mark.parametrize(
    ("query", "title"),
    [
        ("some restaurants", "Big Night"),
        ("hihg noon", "High Noon"),
        ("year=1970", "Dark Star"),
    ],
)
def test_similar_to_a_typed_query(run, query, title):
    assert run(["similar", "a.csv", "--query", query], a=FILMS).rows[0]["title"] == title


def test_similar_places(run):
    for asked in "--query lat=68 --query lon=20", "--id owner --to Ada":
        ran = run(f"similar a.csv {asked} -k 2", a=SHOPS.replace("name", "owner") + "Ada,68,20\n")
        found = {row["owner"]: float(row["distance"]) for row in ran.rows}
        assert found["East"] == pytest.approx(41.654, abs=1e-3)


def test_one_column_of_full_names_is_not_cut_at_its_spaces(run):
    names = "name\n" + "".join(f"Ann {letter}son\n" for letter in "BCDFGHJKLMNP")
    ran = run("join b.csv a.csv", a=names, b="who\nann ksen\n")
    assert ran.rows[0]["name"] == "Ann Kson"
