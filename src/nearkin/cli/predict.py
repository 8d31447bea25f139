"""`nearkin predict`."""

import contextlib
import os
from argparse import Namespace

import numpy as np

from nearkin import storage
from nearkin.base.arrays import Array
from nearkin.cli import console
from nearkin.cli.columns import read_options
from nearkin.cli.destination import check_destination
from nearkin.cli.explained import line_each, packed
from nearkin.cli.inputs import load_as
from nearkin.cli.learning import FitResult, learn, report
from nearkin.cli.output import is_file, open_results, report_as_json, say_written
from nearkin.cli.scores import Accuracy, Errors
from nearkin.cli.strange import StrangeRows
from nearkin.cli.streaming import answered
from nearkin.models.tuning import Auto, AutoKNNClassifier
from nearkin.tables.files import Source, open_table
from nearkin.tables.inference import typed_by
from nearkin.tables.reader import ColumnReader
from nearkin.tables.targets import warranted_decimals

CONFIDENCE_DECIMALS = 4
LEARNING = (
    "task k metric votes balanced equal_weights scoring groups time id ignore kind weight embed"
)


def run(options: Namespace) -> None:
    check_destination(options.output, options.table, options.new)
    if options.table == options.new == "-":
        raise ValueError("Standard input can be read only once.")
    if options.new not in (None, "-"):
        os.stat(options.new)  # a mistyped name should not cost a whole fit
    with open_results(options.output, options.json) as results, contextlib.ExitStack() as stack:
        model, fitted = _model(options)
        results.report = facts = report(model, fitted)
        target = model.summary().target
        if options.new:
            opened = open_table(options.new, read_options(options), [*model.kinds_, target], True)
            source = stack.enter_context(opened)
            sheets = source.sheets()
        else:
            assert fitted is not None
            source, sheets = fitted.unlabelled.source, iter([fitted.unlabelled])
        names, truth = source.columns_for(model.readers_), _true_column(model, source)
        scores, is_regression = _scores(model, fitted), not isinstance(model, AutoKNNClassifier)
        decimals = warranted_decimals(model.model_.targets[0].values) if is_regression else None
        strange, readers, count = StrangeRows(model), model.readers_, 0
        tables = ((sheet, typed_by(readers, sheet.table(names, readers))) for sheet in sheets)
        for sheet, table, answers in answered(model, tables, options.coverage):
            strange.add(table)
            if truth and options.new:
                scores.add(sheet.table({target: truth}), answers["prediction"])
            answers = _rounded(answers, decimals)
            given, added = sheet.as_saved(), list(answers.items())
            if options.explain and not is_file(options.output):
                added.append(("neighbours", packed(model, table, fitted)))
            elif options.explain:
                given, added = line_each(model, table, fitted, given, added)
            results.write(given, added)
            count += len(table)
            console.progress("Predicting", source.done)
        facts |= {"predicted_rows": count, "new": scores.report()} | strange.report()
    if not results.count and not options.new:
        console.say("\nEvery row has a target, so none was predicted. Give others with --new.")
    else:
        each = ", a line for each neighbour" * (results.count > count)
        say_written(options.output, count, each)
    if options.json and is_file(options.output):
        print(report_as_json(facts))


def _model(options: Namespace) -> tuple[Auto, FitResult | None]:
    if not storage.is_saved(options.table):
        if options.target is None:
            if options.table != "-":
                os.stat(options.table)
            raise ValueError(
                f"{options.table} is not a saved model. To learn from it as a table, say which "
                "column to predict with --target."
            )
        fitted = learn(options)
        return fitted.model, fitted
    for name in filter(vars(options).get, LEARNING.split()):
        flag = "-k" if name == "k" else f"--{name.replace('_', '-')}"
        raise ValueError(f"{flag} cannot change a saved model. Give it to `nearkin fit`.")
    if not options.new:
        raise ValueError(f"{options.table} is a saved model: give the rows to predict with --new.")
    model = load_as(options.table, Auto, "a model from `nearkin fit` or an Auto estimator")
    if options.target and options.target.casefold() != model.summary().target.casefold():
        raise ValueError(f"This model predicts {model.summary().target}. Leave --target out.")
    return model, None


def _true_column(model: Auto, source: Source) -> str | None:
    """The new rows' column of true targets, if they have one."""
    has_only_features = not source.has_header and len(source.names) == model.n_features_in_
    return None if has_only_features else source.match(model.summary().target)


def _scores(model: Auto, fitted: FitResult | None) -> Accuracy | Errors:
    name = model.summary().target
    if isinstance(model, AutoKNNClassifier):
        missing = fitted.target_reader.missing if fitted else []
        return Accuracy(ColumnReader(name, "category", missing=missing), model.classes_)
    return Errors(fitted.target_reader if fitted else ColumnReader(name, "number"))


def _rounded(answers: dict[str, Array], decimals: int | None) -> dict[str, Array]:
    """Predictions without the digits that mean nothing. Limits are rounded outwards."""
    if "confidence" in answers:  # it must not become 0 or 1 by rounding
        shares, least = answers["confidence"], 10.0**-CONFIDENCE_DECIMALS
        rounded = shares.round(CONFIDENCE_DECIMALS).clip(least, 1 - least)
        return answers | {"confidence": np.where(shares == 1, 1, rounded)}
    if decimals is None:
        return answers
    numbers, scale = dict(answers), 10.0**decimals
    for name, rule in ("prediction", np.rint), ("lower", np.floor), ("upper", np.ceil):
        values = rule((answers[name] * scale).round(6)) / scale + 0.0  # which makes -0.0 plain 0
        are_whole = not decimals and (abs(values) < 2**53).all()
        numbers[name] = values.astype(np.int64) if are_whole else values
    return numbers
