"""`nearkin predict`."""

import contextlib
import os
from argparse import Namespace
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin import storage
from nearkin.cli import console
from nearkin.cli.cells import Cells
from nearkin.cli.learning import Lesson, Model, learn, matched_readers, report
from nearkin.cli.output import as_json, check_destination, open_results
from nearkin.cli.sheets import Sheet, Source, open_table
from nearkin.models.tuning import AutoKNNClassifier
from nearkin.models.tuning.summary import figure
from nearkin.tables import spelling
from nearkin.tables.column_encoders import Category
from nearkin.tables.frames import Column, Table, as_column, plain_objects
from nearkin.tables.kinds import ColumnReader

SHOWN_NEIGHBOURS, SHOWN_COLUMNS = 5, 3
LEARNING = "task k metric votes balanced equal_weights scoring groups ignore kind weight"


def run(options: Namespace) -> None:
    check_destination(options.output, options.table, options.new)
    if options.table == options.new == "-":
        raise ValueError("Standard input can be read only once.")
    if options.new not in (None, "-"):
        os.stat(options.new)  # a mistyped name should not cost a whole fit
    with open_results(options.output, options.json) as results, contextlib.ExitStack() as stack:
        model, lesson = _model(options)
        results.report = facts = report(model, lesson)
        if options.new:
            wanted = [*model.kinds_, model.summary().target]
            source = stack.enter_context(open_table(options.new, options, wanted))
            sheets, cells = source.sheets(), None
        else:
            assert lesson is not None
            source, sheets, cells = (
                lesson.unlabelled.source,
                iter([lesson.unlabelled]),
                lesson.cells,
            )
        readers, tally = matched_readers(model, source), _Tally(model, source)
        for sheet in sheets:
            cells = cells or Cells(sheet, options)
            table = cells.table(sheet, readers)
            answers = list(model._answers(table, options.coverage).items())
            tally.add(sheet, cells, answers[0][1])
            if options.explain:
                answers.append(
                    ("neighbours", np.array(list(_explained(model, table, lesson)), object))
                )
            results.write(sheet.output(), answers)
            console.progress("Predicting", source.done)
        facts |= {"predicted_rows": results.count, "new": tally.result()}
    if not results.count and not options.new:
        console.say("\nEvery row has a target, so none was predicted. Give others with --new.")
    elif options.output:
        console.say(f"\nWrote {results.count:,} rows to {options.output}.")
    if options.json and options.output not in (None, "-"):
        print(as_json(facts | {"notes": console.notes}))


def _model(options: Namespace) -> tuple[Model, Lesson | None]:
    if not (os.path.isfile(options.table) and storage.is_saved(options.table)):
        if options.target is None:
            if options.table != "-":
                os.stat(options.table)
            raise ValueError(
                f"{options.table} is not a saved model. To learn from it as a table, say which "
                "column to predict with --target."
            )
        lesson = learn(options)
        return lesson.model, lesson
    for name in filter(vars(options).get, LEARNING.split()):
        flag = "-k" if name == "k" else f"--{name.replace('_', '-')}"
        raise ValueError(f"{flag} cannot change a saved model. Give it to `nearkin fit`.")
    if not options.new:
        raise ValueError(f"{options.table} is a saved model: give the rows to predict with --new.")
    model = storage.load(options.table)
    if not isinstance(model, Model):
        raise ValueError(
            f"{options.table} holds a {type(model).__name__}, but this command takes a model from "
            "`nearkin fit` or an Auto estimator."
        )
    if options.target and options.target.casefold() != model.summary().target.casefold():
        raise ValueError(f"This model predicts {model.summary().target}. Leave --target out.")
    return model, None


def _labels(values: NDArray[Any]) -> Column:
    return ColumnReader("", "category").read(as_column("", values))


class _Tally:
    """Scores the new rows that come with their true target."""

    def __init__(self, model: Model, source: Source) -> None:
        is_featured = not source.has_header and len(source.names) == model.n_features_in_
        self._name = None if is_featured else source.match(model.summary().target)
        self._classes = None  # matches other spellings of a class
        if isinstance(model, AutoKNNClassifier):
            self._classes = Category.fit(_labels(model.classes_))
        self._origin, self._sums = 0.0, np.zeros(5)

    def add(self, sheet: Sheet, cells: Cells, predictions: NDArray[Any]) -> None:
        if self._name is None:
            return
        if self._classes is not None:
            column = cells.labels(as_column(self._name, sheet.columns[self._name]))
            truth = self._classes.codes(column)
            is_gap = np.array(list(map(spelling.is_gap, column.values)), bool)[column.codes]
            said = self._classes.codes(_labels(predictions))
            is_known = ~is_gap | (truth < len(self._classes.labels))
            self._sums[:2] += is_known.sum(), (truth == said).sum()
            return
        truth = cells.numbers(sheet, self._name)
        truth, predictions = truth[truth == truth], predictions[truth == truth]
        if len(truth) and not self._sums[0]:
            self._origin = truth[0]  # keeps the sum of squares precise
        errors, offsets = truth - predictions, truth - self._origin
        self._sums += [len(truth), *map(np.sum, (abs(errors), errors**2, offsets, offsets**2))]

    def result(self) -> dict[str, Any] | None:
        count, first, squares, total, spread = self._sums.tolist()
        if not count:
            return None
        opening = f"\nOn the {count:,.0f} new rows that have a target:"
        if self._classes is not None:
            console.say(f"{opening} accuracy {first / count:.1%}")
            return {"rows": int(count), "accuracy": first / count}
        spread -= total**2 / count
        r2 = 1 - squares / spread if spread > 0 else None
        fit = "" if r2 is None else f" R² {r2:.3f},"
        console.say(f"{opening}{fit} mean absolute error {figure(first / count)}")
        return {"rows": int(count), "r2": r2, "mean_absolute_error": first / count}


def _explained(model: Model, table: Table, lesson: Lesson | None) -> Iterator[str]:
    """For each row, its nearest neighbours with their ids and the cells that count most."""
    weights, k = model.column_weights_, model.n_neighbors_
    names = [name for name, reason in model.left_out_.items() if reason == "an id"][:1]
    names += sorted(weights, key=lambda name: -weights[name])[:SHOWN_COLUMNS]
    columns = model._explanation(table, names, SHOWN_NEIGHBOURS)
    _, _, rows, distances, shares, targets, *cells = (plain_objects(own) for _, own in columns)
    shown = min(k, SHOWN_NEIGHBOURS)
    for first in range(0, len(rows), shown):
        lines = []
        for at in range(first, first + shown):
            place = f"training row {rows[at] + 1}"
            if lesson:
                place = f"{lesson.labelled.source.unit} {lesson.labelled.lines[rows[at]]}"
            own = ", ".join(
                f"{name}={_text(values[at])}" for name, values in zip(names, cells, strict=True)
            )
            lines.append(
                f"{_text(targets[at])}: {shares[at]:.0%} of the vote, distance "
                f"{distances[at]:.3g}, {place} ({own})"
            )
        if k > shown:
            lines.append(f"{k - shown} more: {max(0, 1 - sum(shares[first : first + shown])):.0%}")
        yield " | ".join(lines)


def _text(cell: Any) -> str:
    return "?" if cell != cell else spelling.label(cell).removesuffix(" 00:00:00")[:60] or "?"
