"""`nearkin impute`."""

from argparse import Namespace
from dataclasses import asdict, replace

from nearkin.cli import console
from nearkin.cli.columns import column_choices, read_options
from nearkin.cli.destination import check_destination
from nearkin.cli.output import is_file, open_results, report_as_json, say_written
from nearkin.models.cleaning.gaps import MARK, find_fills
from nearkin.tables.files import open_table


def run(options: Namespace) -> None:
    check_destination(options.output, options.table)
    with open_results(options.output, options.json) as results:
        with open_table(options.table, read_options(options), options.only) as source:
            wanted, sheet = source.find_all(options.only) or None, source.whole()
        kinds, _ = column_choices(source, options)
        fills = find_fills(sheet.table(), wanted, kinds, None)
        console.say(fills.report.text())
        filled = {
            name: replace(sheet, columns={name: sheet.columns[name]})
            .take(fills.order(name))
            .columns[name]
            for name in fills.copies
        }
        results.report = asdict(fills.report)
        saved = replace(sheet, columns=sheet.columns | filled).as_saved()
        results.write(saved, [(MARK, fills.marks())])
    say_written(options.output, results.count)
    if options.json and is_file(options.output):
        print(report_as_json(results.report))
