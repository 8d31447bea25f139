"""Warnings about new rows that are unlike the training rows."""

import warnings
from collections.abc import Sequence

import numpy as np

from nearkin.base.arrays import Array
from nearkin.tables.frames import Table, plain_objects
from nearkin.tables.strange import StrangeCells
from nearkin.tables.wording import counted

EXAMPLES, NAMED_COLUMNS = 3, 10


class StrangeRowsWarning(UserWarning):
    """New rows hold unseen categories, values far out of range, or labels that match no class."""


def warn_of_cells(found: Sequence[StrangeCells], read: Table, dates: Sequence[str]) -> None:
    said = []
    for each in found[:NAMED_COLUMNS]:
        cells = read[each.column].take(each.rows).cells()
        shown = cells.astype("M8[s]").astype(str) if each.column in dates else cells
        said.append(
            f"{each.column!r} is {each.reason} in {_rows(len(each.rows), len(read))} "
            f"({_examples(shown)}; first in row {each.rows[0]})"
        )
    said += [f"so are {len(found) - len(said):,} more columns"] * (len(found) > len(said))
    if said:
        _warn(f"Column {'; '.join(said)}. Predictions for those rows are less sure than they say.")


def warn_of_blanks(is_blank: Array) -> None:
    if is_blank.any():
        _warn(
            f"No column holds anything known in {_rows(int(is_blank.sum()), len(is_blank))} (first "
            f"in row {is_blank.argmax()}). They get what is usual for all training rows."
        )


def warn_of_labels(truth: Array, classes: Array) -> None:
    known = set(classes.tolist())
    strangers = [label for label in truth.ravel().tolist() if label not in known]
    if strangers:
        _warn(
            f"The true label matches no class in {_rows(len(strangers), len(truth))} "
            f"({_examples(np.array(strangers, object))}), which count as wrong. The classes are "
            f"{_examples(classes)}."
        )


def _rows(count: int, total: int) -> str:
    return f"{count:,} of {counted(total, 'row')}"


def _examples(values: Array) -> str:
    distinct = list(dict.fromkeys(plain_objects(values).tolist()))
    return ", ".join(
        [f"{each!r:.40}" for each in distinct[:EXAMPLES]] + ["…"] * bool(distinct[EXAMPLES:])
    )


def _warn(message: str) -> None:
    warnings.warn(message, StrangeRowsWarning, stacklevel=5)
