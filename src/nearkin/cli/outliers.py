"""`nearkin outliers`."""

from argparse import Namespace

from nearkin.cli import console
from nearkin.cli.columns import column_choices
from nearkin.cli.destination import check_destination
from nearkin.cli.inputs import read_whole
from nearkin.cli.output import open_results, say_written
from nearkin.cli.output.results import listed
from nearkin.models.cleaning.unusual import Ranking, rank
from nearkin.tables import spelling
from nearkin.tables.files import Sheet
from nearkin.tables.reader import kinds_in_use, reasons_left_out
from nearkin.tables.wording import annotated

EXPLAINED_ROWS = 5


def run(options: Namespace) -> None:
    check_destination(options.output, options.table)
    wanted = [options.id] if options.id else []
    with open_results(options.output, options.json) as results:
        sheet = read_whole(options.table, options, wanted)
        name = options.id and sheet.source.find(options.id)
        kinds, weights = column_choices(sheet.source, options)
        kinds |= {name: "ignore"} if name else {}
        console.progress("Comparing rows", None)
        ranking = rank(sheet.table(), options.n, kinds, weights, options.recall, None)
        console.say(_report(sheet, ranking))
        added = ranking.named()
        if name:
            added.append(("nearest_id", sheet.take(ranking.nearest).columns[name]))
        results.write(sheet.take(ranking.rows).as_saved(), added)
    say_written(options.output, results.count)


def _report(sheet: Sheet, ranking: Ranking) -> str:
    kinds, unused = kinds_in_use(ranking.readers), reasons_left_out(ranking.readers)
    lines = [f"Compared {len(sheet):,} rows by {annotated(kinds)}"]
    lines += [f"Left out: {annotated(unused)}"] * bool(unused)
    lines += ["", "The most unusual rows (an ordinary one scores about 1):"]
    for at, row in enumerate(ranking.rows[:EXPLAINED_ROWS]):
        other, names = ranking.nearest[at], ranking.columns[at]
        own, theirs = (
            ", ".join(f"{name} {_cell(sheet, name, each)}" for name in names)
            for each in (row, other)
        )
        lines.append(f"{ranking.scores[at]:6.2f}  {sheet.origin.line(row)}: {own}")
        lines.append(f"{'':8}nearest is {sheet.origin.line(other)}: {theirs}")
    return "\n".join(line.rstrip(": ") if line.startswith(" ") else line for line in lines)


def _cell(sheet: Sheet, name: str, row: int) -> str:
    (cell,) = listed(sheet.columns[name][int(row) : int(row) + 1])
    return " ".join(spelling.label(cell).split())[:40] or "?"
