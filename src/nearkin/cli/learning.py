"""From a table and the user's options to a fitted model and its report."""

import dataclasses
import warnings
from argparse import Namespace
from dataclasses import dataclass

import numpy as np

from nearkin.cli import console
from nearkin.cli.columns import column_choices, read_options
from nearkin.models.tuning import Auto, AutoKNNClassifier, AutoKNNRegressor
from nearkin.tables.files import Sheet, open_table
from nearkin.tables.frames import Column
from nearkin.tables.inference import TypedTable, infer
from nearkin.tables.reader import ColumnReader
from nearkin.tables.targets import read_targets

LISTED = 8  # columns and classes in the report, so that it fits one screen


@dataclass(frozen=True)
class FitResult:
    model: Auto
    table: TypedTable  # what it was fitted on
    targets: Column
    target_reader: ColumnReader
    unlabelled: Sheet


def learn(options: Namespace) -> FitResult:
    """Fit on the rows of `options.table` that have a target."""
    console.progress("Reading", None)
    with open_table(options.table, read_options(options), [options.target]) as source:
        name, sheet = source.find(options.target), source.whole()
    groups, time = (given and source.find(given) for given in (options.groups, options.time))
    ids = source.find_all(options.id)
    if name in (groups, time, *ids):
        raise ValueError(f"{name} is the target, so it cannot be the group, the time or an id.")
    kinds, weights = column_choices(source, options, name)
    cells = sheet.table(inferred=set(source.names) - {name, groups, *ids, *kinds})
    targets = read_targets(cells, name, options.task)
    if not targets.is_known.any():
        raise ValueError(f"{source.label}: {name} is empty in every row. Fill in some.")
    unused = dict.fromkeys(filter(None, [groups, *ids]), "ignore")
    table = infer(cells.without([name]).take(targets.is_known), unused | kinds)
    estimator = AutoKNNClassifier if targets.are_classes else AutoKNNRegressor
    model = estimator(
        options.k,
        weights=options.votes,
        metric=options.metric,
        learn_weights=not options.equal_weights,
        column_kinds=kinds or None,
        column_weights=weights or None,
        scoring=options.scoring,
        embed=options.embed,
    )
    if options.balanced and not targets.are_classes:
        raise ValueError(f"--balanced is for classes, but {name} is a quantity. See --task.")
    if options.balanced:
        model.set_params(class_weight="balanced")
    y = targets.column.take(targets.is_known)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # they are in the report
        model.fit(table, y, groups=groups, time=time, ids=ids[0] if len(ids) == 1 else ids or None)
    return FitResult(model, table, y, targets.reader, sheet.take(np.flatnonzero(~targets.is_known)))


def report(model: Auto, fitted: FitResult | None) -> dict[str, object]:
    """Tell the user about the model. Returns the same, in full, for `--json`."""
    summary, unknown = model.summary(), len(fitted.unlabelled) if fitted else 0
    first, *rest = summary.text(LISTED).split("\n")
    left_out = [f"Rows left out for having no target: {unknown:,}"] * bool(unknown)
    console.say("\n".join([first, *left_out, *rest]))
    return dataclasses.asdict(summary) | {"rows_without_target": unknown}
