"""What an Auto estimator did and how well it scores, as data that prints as a report."""

import textwrap
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from nearkin.models.model import Target
from nearkin.models.tuning.embedding import TableModel
from nearkin.models.tuning.order import ranks
from nearkin.models.tuning.study import SAMPLED_ROWS, HeldOut, Study
from nearkin.models.tuning.target import score_name, standardised, tallies
from nearkin.tables.frames import Column, plain_objects
from nearkin.tables.reader import ColumnReader

GIVEAWAY, GIVEAWAY_ROWS = 0.97, 30  # the share of a guess's error that one column removes
MISSED = 0.1  # a lower recall outside the majority class earns a caution
WIDTH = 100


@dataclass(frozen=True)
class ColumnReport:
    name: str
    kind: str
    treatment: str
    weight: float


@dataclass(frozen=True)
class ClassReport:
    label: Any
    rows: int
    recall: float | None  # None where no held-out row had the class
    precision: float | None  # None where it was never predicted


@dataclass(frozen=True, repr=False)
class Summary:
    """`dataclasses.asdict` gives it as plain values."""

    task: str  # "classification" or "regression"
    target: str
    rows: int
    columns: list[ColumnReport]
    k: int
    weights: str
    metric: str
    learned_weights: bool
    balanced: bool
    scoring: str
    score: float
    baseline: float  # the score of always guessing the commonest class, or the mean
    held_out_rows: int
    mean_absolute_error: float | None
    classes: list[ClassReport]
    cautions: list[str]

    @classmethod
    def of(cls, plain: dict[str, Any]) -> Self:
        columns = [ColumnReport(**column) for column in plain["columns"]]
        classes = [ClassReport(**each) for each in plain["classes"]]
        return replace(cls(**plain), columns=columns, classes=classes)

    def __repr__(self) -> str:
        return self.text()

    def text(self, most: int | None = None) -> str:
        """The report, with at most so many lines each for columns and for classes."""
        used = [column for column in self.columns if column.kind != "ignore"]
        used.sort(key=lambda column: -column.weight)
        cells = [(c.name, f"{c.weight:.2f}", f"{c.kind}: {c.treatment}") for c in used]
        lines = [
            *self.headlines(),
            "",
            *_table(("Column", "Weight", "Treated as"), "<><", cells, most),
        ]
        unused = [f"{c.name} ({c.treatment})" for c in self.columns if c.kind == "ignore"]
        if unused:
            rest = f" and {len(unused) - most} more" if most and len(unused) > most else ""
            lines += textwrap.wrap(f"Left out: {', '.join(unused[:most])}{rest}", WIDTH)
        if self.classes:
            rates = [
                (str(c.label), f"{c.rows:,}", _percent(c.recall), _percent(c.precision))
                for c in self.classes
            ]
            lines += ["", *_table(("Class", "Rows", "Recall", "Precision"), "<>>>", rates, most)]
        for caution in self.cautions:
            lines += ["", *textwrap.wrap(f"Caution: {caution}", WIDTH)]
        return "\n".join(lines)

    def headlines(self) -> list[str]:
        """The task, the settings and the score, a sentence each."""
        show = _percent if self.scoring == "accuracy" else "{:z.3f}".format
        name = {"accuracy": "accuracy", "r2": "R²"}.get(self.scoring, self.scoring)
        guess = "the commonest class" if self.classes else "the mean"
        error, used = self.mean_absolute_error, sum(c.kind != "ignore" for c in self.columns)
        return [
            f"{self.task.capitalize()} of {self.target}, learned from {self.rows:,} rows and "
            f"{used:,} of {len(self.columns):,} columns",
            f"k = {self.k}, {self.weights} votes, {self.metric} distance, "
            f"{'learned' if self.learned_weights else 'no learned'} column weights"
            + ", classes reweighted"
            * self.balanced,
            f"Held-out {name}: {show(self.score)} on {self.held_out_rows:,} rows; "
            f"baseline {show(self.baseline)} (always guessing {guess})",
            *([] if error is None else [f"Mean absolute error: {figure(error)}"]),
        ]


def figure(value: float) -> str:
    """To about four digits, without an exponent where that is short."""
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"


def _percent(share: float | None) -> str:
    return "–" if share is None else f"{share:.1%}"


def _table(head: tuple[str, ...], sides: str, rows: list[Any], most: int | None) -> list[str]:
    shown = [head, *(rows if not most or len(rows) <= most else rows[: most - 1])]
    shown = [
        (row[0] if not most or len(row[0]) <= 40 else row[0][:39] + "…", *row[1:]) for row in shown
    ]
    widths = [max(map(len, cells)) for cells in zip(*shown, strict=True)]
    lines = [
        "  ".join(
            f"{cell:{side}{width}}" for cell, side, width in zip(row, sides, widths, strict=True)
        ).rstrip()
        for row in shown
    ]
    return lines + [f"… and {len(rows) + 1 - len(shown):,} more"] * (len(shown) <= len(rows))


def summarise(
    name: str,
    readers: list[ColumnReader],
    study: Study,
    model: TableModel,
    held: HeldOut,
    labels: NDArray[Any] | None,
) -> Summary:
    target, settings, weights = model.target, model.settings, model.space.column_weights()
    truth, scorer = target.values[held.rows], study.constraints.scorer
    treatments: dict[str, list[str]] = {reader.name: [] for reader in readers}
    for encoder in model.space.encoders:
        treatments[encoder.column].append(encoder.description)
    columns = [
        ColumnReport(
            reader.name,
            reader.kind,
            ", ".join(filter(None, [*treatments[reader.name], reader.note])),
            weights.get(reader.name, 0.0),
        )
        for reader in readers
    ]
    return Summary(
        task="classification" if target.classes else "regression",
        target=name,
        rows=len(target),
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
    )


def _classes(labels: Any, target: Target, truth: Any, predicted: Any) -> list[ClassReport]:
    hits, asked, guessed = (each.tolist() for each in tallies(truth, predicted, target.classes))
    columns = plain_objects(labels).tolist(), target.counts().tolist(), hits, asked, guessed
    return [
        ClassReport(label, rows, right / had if had else None, right / said if said else None)
        for label, rows, right, had, said in zip(*columns, strict=True)
    ]


def _cautions(study: Study, held: HeldOut, labels: Any) -> list[str]:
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
