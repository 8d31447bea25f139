"""`nearkin duplicates`."""

from argparse import Namespace

from nearkin.cli import console
from nearkin.cli.columns import column_choices, read_options
from nearkin.cli.destination import check_destination
from nearkin.cli.output import open_results
from nearkin.matching.columns import Choices, compare
from nearkin.matching.groups import find_groups
from nearkin.matching.space import Space
from nearkin.tables.files import open_table
from nearkin.tables.frames import uniquely_named
from nearkin.tables.wording import counted


def run(options: Namespace) -> None:
    check_destination(options.output, options.table)
    with open_results(options.output) as results:
        console.progress("Reading", None)
        with open_table(options.table, read_options(options), options.on) as source:
            sheet = source.whole()
        on = source.find_all(options.on) or None
        compared = compare(
            [sheet.table()], Choices(on, *column_choices(source, options), options.embed)
        )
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
        names = uniquely_named(["row", "group", "distance", *source.names])
        cells = [
            found.rows,
            found.groups,
            found.distances,
            *sheet.take(found.rows).columns.values(),
        ]
        results.write(list(zip(names, cells, strict=True)))
    if options.output not in (None, "-"):
        console.say(f"Wrote {results.count:,} rows to {options.output}.")
