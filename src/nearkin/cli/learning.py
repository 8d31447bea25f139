"""From a table and the user's options to a fitted model and its report."""

import dataclasses
import warnings
from argparse import Namespace
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.cli import console
from nearkin.cli.cells import Cells
from nearkin.cli.columns import features
from nearkin.cli.sheets import Sheet, Source, open_table
from nearkin.models.tuning import AutoKNNClassifier, AutoKNNRegressor
from nearkin.tables import spelling
from nearkin.tables.frames import Column, Table, as_column, no_such
from nearkin.tables.kinds import ColumnReader

MOST_CLASS_NUMBERS = 10  # a target of more distinct whole numbers is a quantity
LISTED = 8  # columns and classes in the report, so that it fits one screen

Model = AutoKNNClassifier | AutoKNNRegressor


@dataclass(frozen=True)
class Lesson:
    model: Model
    table: Table  # what it was fitted on
    targets: Column
    labelled: Sheet
    unlabelled: Sheet
    cells: Cells


def learn(options: Namespace) -> Lesson:
    """Fit on the rows of `options.table` that have a target."""
    console.progress("Reading", None)
    with open_table(options.table, options, [options.target]) as source:
        name, sheet = source.find(options.target), source.whole()
    cells = Cells(sheet, options)
    targets, is_known, classifies = _targets(sheet, name, cells, options.task)
    labelled, targets = sheet.take(np.flatnonzero(is_known)), targets.take(is_known)
    groups = options.groups and source.find(options.groups)
    table, choices = features(labelled, cells, options, {name}, {groups} if groups else set())
    choices |= {"weights": options.votes, "metric": options.metric, "scoring": options.scoring}
    choices["learn_weights"] = not options.equal_weights
    if options.balanced and not classifies:
        raise ValueError(f"--balanced is for classes, but {name} is a quantity. See --task.")
    if options.balanced:
        choices["class_weight"] = "balanced"
    model = (AutoKNNClassifier if classifies else AutoKNNRegressor)(options.k, **choices)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # they are in the report
        model.fit(table, targets, cells.labels(table[groups]).codes if groups else None)
    return Lesson(model, table, targets, labelled, sheet.take(np.flatnonzero(~is_known)), cells)


def _targets(
    sheet: Sheet, name: str, cells: Cells, task: str | None
) -> tuple[Column, NDArray[np.bool_], bool]:
    """The target column, the rows that have a value in it, and whether the values are classes."""
    column = as_column(name, sheet.columns[name])
    is_numeric = cells.kind(column) == "number"
    if is_numeric or task == "regression":
        values, strays = cells.quantities(sheet, name, "number")
        distinct = np.unique(values[values == values])
        are_whole = not (distinct % 1).any() and abs(distinct).max(initial=0) < 2**53
        are_few = len(distinct) <= min(MOST_CLASS_NUMBERS, max(2, (values == values).sum() / 2))
        classifies = task == "classification" if task else are_whole and are_few
        if len(strays) and not classifies:
            raise ValueError(
                f"{sheet.place(strays[0])}: {name} is {column.cells()[strays[0]]!r:.60}, which is "
                "not a number. Correct it, leave it empty, or give --task classification."
            )
        is_known = values == values
        texts = [cell.strip().casefold() for cell in column.values if isinstance(cell, str)]
        are_names = len(strays) or "none" in texts or any(map(spelling.is_padded, texts))
        if not classifies or (are_whole and not are_names):
            numbers = np.nan_to_num(values).astype(np.int64) if classifies else values
            return Column(name, numbers), _any_known(sheet, name, is_known), classifies
    if column.values.dtype == bool:
        return column, np.ones(len(column), bool), True
    column = cells.labels(column)
    for label in column.values:
        if label and spelling.is_gap(label):
            console.note(
                f"{name}: {label!r} is taken as a class. Only an empty cell or ? is unknown."
            )
    return column, _any_known(sheet, name, column.cells() != ""), True


def _any_known(sheet: Sheet, name: str, is_known: NDArray[np.bool_]) -> NDArray[np.bool_]:
    if not is_known.any():
        raise ValueError(f"{sheet.source.label}: {name} is empty in every row. Fill in some.")
    return is_known


def matched_readers(model: Model, source: Source) -> dict[str, ColumnReader]:
    """The model's readers, by the names that their columns have in another file."""
    readers = model._readers
    if not source.has_header and len(source.names) == len(readers):
        return {
            name: each
            for name, each in zip(source.names, readers, strict=True)
            if each.kind != "ignore"
        }
    used = {reader.name: reader for reader in readers if reader.kind != "ignore"}
    found = {name: source.match(name) for name in used}
    is_numbered = None not in found.values() and len(source.names) == len(readers) + 1
    if not source.has_header and not is_numbered:  # like the table that the model came from
        raise ValueError(
            f"{source.label} has no header, so it needs the model's {len(readers)} columns in "
            f"order, but it has {len(source.names)}."
        )
    for name in (name for name in used if found[name] is None):
        spare = [own for own in source.names if own not in found.values()]
        raise ValueError(f"{source.label}: {no_such('column', name, spare)} The model needs it.")
    return {str(found[name]): reader for name, reader in used.items()}


def report(model: Model, lesson: Lesson | None) -> dict[str, Any]:
    """Tell the user about the model. Returns the same, in full, for `--json`."""
    summary, unknown = model.summary(), len(lesson.unlabelled) if lesson else 0
    first, *rest = summary.text(LISTED).split("\n")
    left_out = [f"Rows left out for having no target: {unknown:,}"] * bool(unknown)
    console.say("\n".join([first, *left_out, *rest]))
    return dataclasses.asdict(summary) | {"rows_without_target": unknown}
