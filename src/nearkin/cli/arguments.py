"""The grammar of the command line, and its help."""

import argparse
import codecs
import functools
import textwrap
from collections.abc import Callable

FORMATS = "CSV, Excel, Parquet, JSON, ARFF, libsvm or .npy; - for standard input"
OUTPUT = "write to a .csv, .tsv, .xlsx, .parquet or .json file"
DISTANCE = "from 0 for equal rows to about 1 for unrelated ones; for a place alone, in km"
KINDS = "number, category, date, list, text, name or vector; or LAT,LON=place"


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        import importlib.metadata

        print("nearkin", importlib.metadata.version("nearkin"))
        parser.exit()


def count(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of 1 or more")
    return int(text)


def share(text: str) -> float:
    if not 0 < float(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not between 0 and 1")
    return float(text)


def distance(text: str) -> float:
    if not float(text) >= 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of 0 or more")
    return float(text)


def recall(text: str) -> float:
    if not 0 < float(text) <= 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not above 0 and at most 1, such as 0.95")
    return float(text)


def encoding(text: str) -> str:
    try:
        return codecs.lookup(text).name
    except LookupError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def kind(text: str) -> tuple[str, str]:
    name, _, value = text.rpartition("=")
    if not name:
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form COL=VALUE")
    return name, value.strip().lower()


def weight(text: str) -> tuple[str, float]:
    name, value = kind(text)
    return name, float(value)


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "nearkin",
        description="k-nearest neighbours: predict, search, match and recommend from a table.",
        epilog="example:\n  nearkin predict penguins.csv --target sex\n\n"
        "nearkin COMMAND --help gives each command's options and examples.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    of_tables = _predict, _fit, _explore, _similar, _join, _duplicates, _impute, _outliers
    for describe in *of_tables, _search, _recommend, _warm_up:
        name, text = describe.__name__[1:].replace("_", "-"), describe.__doc__ or ""
        summary, _, examples = text.partition("\n\n")
        command = commands.add_parser(
            name,
            help=summary,
            description=summary,
            epilog="examples:\n" + textwrap.indent(textwrap.dedent(examples), "  "),
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        describe(command)
        command.add_argument("-q", "--quiet", action="store_true", help="report nothing but errors")
        if describe is not _warm_up:
            _reading(
                command.add_argument_group("reading files (found out unless given)").add_argument
            )
    return parser


def _predict(command: argparse.ArgumentParser) -> None:
    """Learn from the labelled rows, say how good the model is, and fill in the others.

    nearkin predict penguins.csv --target sex
    nearkin predict sold.xlsx --target price --new listed.xlsx -o prices.xlsx
    nearkin predict sex.nearkin --new more.csv --explain
    """
    add = command.add_argument
    add("table", metavar="TABLE", help=f"{FORMATS}; or a model that `fit` saved")
    add("--new", metavar="FILE", help="predict these rows, not those whose target is empty or ?")
    add("--explain", action="store_true", help="show each prediction's neighbours")
    add("--coverage", type=share, default=0.9, help="of a number's interval (default: 0.9)")
    add("--json", action="store_true", help="print the report and the rows as JSON")
    add("-o", "--output", metavar="FILE", help=OUTPUT)
    _learning(command, needs_target=False)


def _fit(command: argparse.ArgumentParser) -> None:
    """Learn from the labelled rows, say how good the model is, and save it.

    nearkin fit penguins.csv --target sex -o sex.nearkin
    nearkin fit loans.csv --target default --balanced --ignore notes --json
    """
    command.add_argument("table", metavar="TABLE", help=FORMATS)
    command.add_argument("--json", action="store_true", help="print the report as JSON")
    command.add_argument("-o", "--output", metavar="MODEL", help="it holds the training rows")
    _learning(command)


def _explore(command: argparse.ArgumentParser) -> None:
    """Write a page that shows how the model decides. It works offline.

    nearkin explore penguins.csv --target species -o penguins.html
    """
    command.add_argument("table", metavar="TABLE", help=FORMATS)
    command.add_argument("-o", "--output", metavar="PAGE", required=True, help="an .html file")
    _learning(command)


def _similar(command: argparse.ArgumentParser) -> None:
    """List the rows that are most like one row, or like a query, over columns of any kind.

    nearkin similar films.csv --id title --to Alien -k 5
    nearkin similar films.csv --query "a crew is hunted in space"
    nearkin similar shops.csv --query lat=59.33 --query lon=18.07
    """
    add = command.add_argument
    add("table", metavar="TABLE", help=FORMATS)
    add("--id", metavar="COL", help="the column that names the rows")
    asked = command.add_mutually_exclusive_group(required=True).add_argument
    asked("--to", metavar="VALUE", help="the row to compare with, by its --id; or else a text")
    help = "or a text to look for, or COL=VALUE; the latter is repeatable"
    asked("--query", metavar="TEXT", action="append", help=help)
    add("-k", type=count, help="how many rows (default: 10)")
    add("--metric", help="for --to, such as manhattan or cosine (default: euclidean)")
    add("-o", "--output", metavar="FILE", help=OUTPUT)
    _columns(add)
    _embed(add)


def _join(command: argparse.ArgumentParser) -> None:
    """Put each row of one table beside its nearest rows of another.

    nearkin join orders.csv customers.csv --on buyer=name --max-distance 0.5
    nearkin join homes.csv shops.csv --on lat,lon -k 3 -o nearest.csv
    """
    add = command.add_argument
    add("left", metavar="LEFT", help=FORMATS)
    add("right", metavar="RIGHT", help="the rows to choose from")
    help = "compare by this, or by LEFT_COL=RIGHT_COL; repeatable (default: the shared columns)"
    add("--on", metavar="COL", action="append", default=[], help=help)
    add("-k", type=count, default=1, help="matches for each left row (default: 1)")
    add("--max-distance", type=distance, metavar="D", help=DISTANCE)
    add("-o", "--output", metavar="FILE", help=OUTPUT)
    _columns(add)
    _embed(add)


def _duplicates(command: argparse.ArgumentParser) -> None:
    """List groups of rows that are nearly equal.

    nearkin duplicates customers.csv
    nearkin duplicates customers.csv --on name,address --max-distance 0.3 -o groups.xlsx
    """
    add = command.add_argument
    add("table", metavar="TABLE", help=FORMATS)
    help = "compare by this; repeatable (default: all columns but ids)"
    add("--on", metavar="COL", action="append", default=[], help=help)
    add("--max-distance", type=distance, metavar="D", help=f"{DISTANCE} (default: from the data)")
    add("-o", "--output", metavar="FILE", help=OUTPUT)
    _columns(add)
    _embed(add)


def _impute(command: argparse.ArgumentParser) -> None:
    """Fill the gaps in numbers and categories from similar rows, and say how well that works.

    nearkin impute penguins.csv -o whole.csv
    nearkin impute survey.xlsx --only age --only income --missing unknown -o whole.xlsx
    """
    add = command.add_argument
    add("table", metavar="TABLE", help=FORMATS)
    add("--only", metavar="COL", action="append", default=[], help="fill only this; repeatable")
    add("--json", action="store_true", help="print the report and the rows as JSON")
    add("-o", "--output", metavar="FILE", help=OUTPUT)
    _columns(add, has_weights=False)
    command.set_defaults(weight=[])


def _outliers(command: argparse.ArgumentParser) -> None:
    """Rank the rows by how unlike the others they are, with the columns that set each apart.

    nearkin outliers penguins.csv -n 10
    nearkin outliers orders.csv --id order --ignore comment -o ranked.xlsx
    """
    add = command.add_argument
    add("table", metavar="TABLE", help=FORMATS)
    add("-n", type=count, help="how many rows (default: all)")
    add("--id", metavar="COL", help="a column that names the rows, to name each one's nearest")
    add("--recall", type=recall, metavar="SHARE", help="such as 0.95: quicker on a large table")
    add("--json", action="store_true", help="print the rows as JSON")
    add("-o", "--output", metavar="FILE", help=OUTPUT)
    _columns(add)


def _search(command: argparse.ArgumentParser) -> None:
    """Find each query's nearest rows, in the numbers as they are; places in km.

    nearkin search vectors.npy queries.npy -k 5 --metric cosine
    nearkin search vectors.npy queries.npy --recall 0.95 -o nearest.parquet
    nearkin search shops.csv homes.csv --id name --query-id address -o nearest.csv
    """
    add = command.add_argument
    add("rows", metavar="ROWS", help=f"{FORMATS}; or a saved Index")
    add("queries", metavar="QUERIES", help="with the same columns")
    add("-k", type=count, help="neighbours for each query (default: 10)")
    add("--metric", help="such as manhattan or cosine (default: euclidean)")
    add(
        "--recall",
        metavar="SHARE",
        type=recall,
        help="search approximately, and find this share of the true neighbours, such as 0.95 "
        "(default: 1, which is exact, or a saved Index's own)",
    )
    add("--id", metavar="COL", help="report this column in place of row numbers, which start at 0")
    add("--query-id", metavar="COL", help="the same for the queries")
    add("--ignore", metavar="COL", action="append", default=[], help="leave out; repeatable")
    add("-o", "--output", metavar="FILE", help=OUTPUT)


def _recommend(command: argparse.ArgumentParser) -> None:
    """Recommend items from purchases or ratings, for a known user or a new basket.

    nearkin recommend ratings.csv --user 17
    nearkin recommend ratings.csv --liked Alien --liked Heat --items films.csv
    nearkin recommend baskets.txt --evaluate --save shop.nearkin
    nearkin recommend shop.nearkin --all --allow in_stock.csv -o lists.csv
    """
    add = command.add_argument
    add("ratings", metavar="RATINGS", help=f"{FORMATS}; or a saved model")
    asked = command.add_mutually_exclusive_group().add_argument
    asked("--user", metavar="U", help="recommend for this user")
    asked("--liked", metavar="ITEM", action="append", help="or for these items; repeatable")
    asked("--all", action="store_true", help="or for every user")
    add("--allow", metavar="TABLE", help="offer only the items whose ids are in this file")
    add("--exclude", metavar="ITEM", action="append", default=[], help="never offer; repeatable")
    add("--save", metavar="MODEL", help="save the model, which holds every user's history")
    add("--evaluate", action="store_true", help="score the model on held-out interactions")
    add("--split", choices=("latest", "random"), help="which those are (default: latest, if known)")
    add("--baskets", action=argparse.BooleanOptionalAction, help="whether each line is a basket")
    add("--items", metavar="TABLE", help="the items' own attributes")
    add("-n", "-k", type=count, default=10, dest="n", help="how many items (default: 10)")
    add("--liked-from", type=float, metavar="N", help="the least rating that is a like")
    for role in "user", "item", "rating", "time":
        add(f"--{role}-column", metavar="COL", help=f"the column that holds the {role}")
    add("--title-column", metavar="COL", help="the items' titles, in --items if that is given")
    add("--items-id-column", metavar="COL", help="the items' ids in --items")
    add("-o", "--output", metavar="FILE", help=OUTPUT)


def _warm_up(command: argparse.ArgumentParser) -> None:
    """Compile the kernels now, as when building an image, so that no later run waits for them.

    nearkin warm-up
    nearkin warm-up --metric euclidean cosine
    """
    command.add_argument("--metric", nargs="+", help="prepare only for these (default: the usual)")


def _learning(command: argparse.ArgumentParser, needs_target: bool = True) -> None:
    help = "the column to predict: a name, or a position counted from 1"
    command.add_argument("--target", metavar="COL", required=needs_target, help=help)
    group = command.add_argument_group("the model (chosen by validation unless given)")
    add = group.add_argument
    add("--task", choices=("classification", "regression"))
    add("-k", type=count, help="the number of neighbours")
    add("--metric", choices=("euclidean", "manhattan", "chebyshev", "cosine"))
    add("--votes", choices=("uniform", "distance", "gaussian"), help="how neighbours are weighted")
    add("--balanced", action="store_true", help="give every class the same total weight")
    add("--equal-weights", action="store_true", help="do not learn how much each column counts")
    add("--scoring", metavar="NAME", help="choose by a scikit-learn score, such as f1_macro")
    help = "keep rows that share this column in the same split (default: a repeating id)"
    add("--group", "--groups", dest="groups", metavar="COL", help=help)
    add("--time", metavar="COL", help="choose what best predicts later rows from earlier ones")
    help = "an identifier to keep in a saved model and to show with --explain; repeatable"
    add("--id", metavar="COL", action="append", default=[], help=help)
    _columns(add)
    _embed(add)


def _columns(add: Callable[..., object], has_weights: bool = True) -> None:
    add = functools.partial(add, action="append", default=[])
    add("--ignore", metavar="COL", help="leave a column out; repeatable, like what follows")
    add("--kind", type=kind, metavar="COL=KIND", help=KINDS)
    if has_weights:
        add("--weight", type=weight, metavar="COL=N", help="how much a column counts; 1 is usual")


def _embed(add: Callable[..., object]) -> None:
    help = "compare text by meaning, with a sentence model such as Xenova/all-MiniLM-L6-v2"
    add("--embed", metavar="MODEL", help=help)


def _reading(add: Callable[..., object]) -> None:
    add("--header", action=argparse.BooleanOptionalAction, help="whether the columns have names")
    add("--separator", metavar="TEXT", help="between cells, such as ';', '::', tab or space")
    add("--decimal", choices=(".", ","), metavar="MARK", help="the decimal mark: . or ,")
    add("--dates", choices=("day-first", "month-first"), help="how to read 01/02/2024")
    add("--encoding", type=encoding, metavar="NAME", help="such as utf-8 or cp1250")
    add("--sheet", metavar="NAME", help="of a workbook, or a file in a .zip")
    help = "a code for a gap, such as -999; repeatable. 'none' takes no number for one"
    add("--missing", metavar="CODE", action="append", help=help)
    add("--match-case", action="store_true", help="keep labels apart that differ in letter case")
