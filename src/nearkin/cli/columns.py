"""The columns that rows are compared by, as `--ignore`, `--kind` and `--weight` shape them."""

from argparse import Namespace
from typing import Any

from nearkin.cli.cells import Cells
from nearkin.cli.sheets import Sheet
from nearkin.tables.frames import Table, no_such
from nearkin.tables.kinds import KINDS


def features(
    sheet: Sheet, cells: Cells, options: Namespace, without: set[str], ignored: set[str]
) -> tuple[Table, dict[str, Any]]:
    """The sheet as a table, with the parameters that `--ignore`, `--kind` and `--weight` mean."""
    source = sheet.source
    kinds = {source.find(name): kind for name, kind in options.kind}
    kinds |= dict.fromkeys([*source.find_all(options.ignore), *ignored], "ignore")
    weights = {source.find(name): weight for name, weight in options.weight}
    for kind in set(kinds.values()) - set(KINDS):
        raise ValueError(no_such("kind of column", kind, KINDS))
    for name in without & {*kinds, *weights}:
        raise ValueError(
            f"{name} is what the command is about, so it cannot be changed or left out."
        )
    names = [name for name in source.names if name not in without]
    if not names:
        raise ValueError(f"{source.label} has only one column. If that is wrong, give --separator.")
    table = Table.of(cells.inferred(sheet, name, kinds.get(name)) for name in names)
    return table, {"column_kinds": kinds or None, "column_weights": weights or None}
