"""`nearkin duplicates`."""

from argparse import Namespace

from nearkin.cli import console
from nearkin.cli.columns import column_choices
from nearkin.cli.destination import check_destination
from nearkin.cli.inputs import read_whole
from nearkin.cli.output import open_results, say_written
from nearkin.matching.columns import Choices, compare
from nearkin.matching.groups import find_groups
from nearkin.matching.space import Space
from nearkin.tables.frames import uniquely_named
from nearkin.tables.wording import counted


def run(options: Namespace) -> None:
    check_destination(options.output, options.table)
    with open_results(options.output) as results:
        console.progress("Reading", None)
        sheet = read_whole(options.table, options, options.on)
        on = sheet.source.find_all(options.on) or None
        choices = Choices(on, *column_choices(sheet.source, options), options.embed)
        compared = compare([sheet.table()], choices)
        space = Space.of(compared)
        console.say(compared.report(space.unit))
        found = find_groups(compared, space, options.max_distance)
        groups = counted(len(set(found.groups.tolist())), "group")
        within = f"{found.threshold:g} {space.unit}".strip()
        origin = " (taken from the data; see --max-distance)" * (options.max_distance is None)
        console.say(
            f"{len(found.rows):,} of {len(sheet):,} rows are in {groups}, each within a distance "
            f"of {within}{origin}"
        )
        names = uniquely_named(["row", "group", "distance", *sheet.source.names])
        cells = [
            found.rows,
            found.groups,
            found.distances,
            *sheet.take(found.rows).columns.values(),
        ]
        results.write(list(zip(names, cells, strict=True)))
    say_written(options.output, results.count)
