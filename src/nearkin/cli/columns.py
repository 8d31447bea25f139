"""The options about files and columns, as the library takes them."""

from argparse import Namespace

from nearkin.cli import console
from nearkin.tables.files import Source
from nearkin.tables.options import ReadOptions, missing_codes


def read_options(options: Namespace) -> ReadOptions:
    return ReadOptions(
        options.header,
        options.separator,
        options.decimal,
        options.dates,
        options.encoding,
        options.sheet,
        missing_codes(options.missing),
        options.match_case,
        note=console.note,
        as_flags=True,
    )


def column_choices(
    source: Source, options: Namespace, subject: str | None = None
) -> tuple[dict[str, str], dict[str, float]]:
    """The kinds and weights that `--ignore`, `--kind` and `--weight` give to the other columns."""
    kinds = {name: kind for text, kind in options.kind for name in source.find_all([text])}
    kinds |= dict.fromkeys(source.find_all(options.ignore), "ignore")
    weights = {name: weight for text, weight in options.weight for name in source.find_all([text])}
    if subject in kinds or subject in weights:
        raise ValueError(
            f"{subject} is what the command is about, so it cannot be changed or left out."
        )
    if subject is not None and len(source.names) == 1:
        raise ValueError(f"{source.label} has only one column. If that is wrong, give --separator.")
    return kinds, weights
