"""Fill in the report after a fit."""

import numpy as np

from nearkin.base.arrays import Array, Numbers
from nearkin.models.model import Target
from nearkin.models.tuning.held_out import HeldOut
from nearkin.models.tuning.order import ranks
from nearkin.models.tuning.study import SAMPLED_ROWS, Results, Study
from nearkin.models.tuning.summary import ClassReport, ColumnReport, Summary
from nearkin.models.tuning.target import score_name, standardised, tallies
from nearkin.tables.frames import Column, plain_objects
from nearkin.tables.inference import TypedTable

GIVEAWAY, GIVEAWAY_ROWS = 0.97, 30  # the share of a guess's error that one column removes
MISSED = 0.1  # a lower recall outside the majority class earns a caution


def summarise(
    name: str,
    typed: TypedTable,
    study: Study,
    results: Results,
    labels: Array | None,
    grouping: tuple[str, Numbers] | None,
) -> Summary:
    model, held, later, readers = results.model, results.held_out, results.later, typed.readers
    target, settings, weights = model.target, model.settings, model.space.column_weights()
    truth, scorer = target.values[held.rows], study.constraints.scorer
    treatments: dict[str, list[str]] = {reader.name: [] for reader in readers}
    for encoder in model.space.encoders:
        treatments[encoder.column].append(encoder.description)
    for column, _ in settings.unused:
        treatments[column].append("its rise with time left out")
    firsts = {name: reader for reader in readers for name in reader.partners}
    columns = [
        ColumnReport(
            reader.name,
            firsts.get(reader.name, reader).kind,
            ", ".join(filter(None, [*treatments[reader.name], reader.note])),
            weights.get(firsts.get(reader.name, reader).name, 0.0),
        )
        for reader in readers
    ]
    return Summary(
        task="classification" if target.classes else "regression",
        target=name,
        rows=len(typed),
        columns=columns,
        k=settings.k,
        weights=settings.vote,
        metric=settings.metric,
        learned_weights=settings.weights is not None,
        balanced=settings.class_weights is not None,
        scoring=scorer.name if scorer else score_name(target),
        score=held.score,
        baseline=held.baseline,
        held_out_rows=len(truth),
        mean_absolute_error=None if target.classes else float(abs(truth - held.predictions).mean()),
        classes=[] if labels is None else _classes(labels, target, truth, held.predictions),
        cautions=_cautions(study, held, labels),
        log_loss=held.log_loss,
        baseline_log_loss=held.baseline_log_loss,
        auc=held.auc,
        copies=len(typed) - len(target),
        grouped_by=grouping[0] if grouping else None,
        groups=len(np.unique(grouping[1])) if grouping else None,
        time=study.timeline.name if study.timeline and later else None,
        tuned_for_future=study.is_for_future,
        later_score=later.score if later else None,
        later_baseline=later.baseline if later else None,
        later_rows=len(later.rows) if later else 0,
    )


def _classes(labels: Array, target: Target, truth: Array, predicted: Array) -> list[ClassReport]:
    hits, asked, guessed = (each.tolist() for each in tallies(truth, predicted, target.classes))
    columns = plain_objects(labels).tolist(), target.counts().tolist(), hits, asked, guessed
    return [
        ClassReport(label, rows, right / had if had else None, right / said if said else None)
        for label, rows, right, had, said in zip(*columns, strict=True)
    ]


def _cautions(study: Study, held: HeldOut, labels: Array | None) -> list[str]:
    read, target = study.read.take(slice(SAMPLED_ROWS)), study.target.take(slice(SAMPLED_ROWS))
    cautions = [
        f"Column {name!r} alone gives the target away. If it is a leak, and will not be known for "
        "new rows, leave it out."
        for name, column in read.columns.items()
        if len(read) >= GIVEAWAY_ROWS and len(read.columns) > 1 and _gives_away(column, target)
    ]
    truth = study.target.values[held.rows]
    found = (held.predictions == truth)[truth != 0]
    if labels is not None and len(truth) >= GIVEAWAY_ROWS and found.sum() < MISSED * len(found):
        cautions.append(
            f"Held-out rows outside the majority class, {labels.tolist()[0]!r}, were hardly ever "
            "recognised: the columns say little about them. Balancing gives them more say."
        )
    return cautions


def _gives_away(column: Column, target: Target) -> bool:
    """Whether rows that are next to each other in this column have nearly the same target."""
    order = np.argsort(ranks(column), kind="stable")
    if target.classes:
        values, shares = target.values[order], target.counts() / len(target)
        error, by_chance = (values[1:] != values[:-1]).mean(), 1 - (shares * shares).sum()
        error -= (
            (np.count_nonzero(shares) - 1)
            / len(target)
            * (by_chance * len(target) > 10 * target.classes)
        )
    else:
        values = standardised(target.values)
        error, by_chance = np.square(np.diff(values[order])).mean(), 2 * values.var()
    return bool(error < (1 - GIVEAWAY) * by_chance)
