"""What an Auto estimator did and how well it scores, as data that prints as a report."""

import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from nearkin.base.arrays import Array
from nearkin.models.model import Target
from nearkin.tables.frames import plain_objects
from nearkin.tables.wording import aligned, shortened

WIDTH, LONGEST_NAME = 100, 40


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
    """What a fit chose, and how well the model scores. It prints as a report.

    `dataclasses.asdict` gives it as plain values.

    Attributes
    ----------
    columns : list
        Each column's `name`, `kind`, `treatment` and `weight`.
    k, weights, metric, learned_weights, balanced
        The settings that were chosen.
    score, baseline : float
        The score on `held_out_rows` rows, measured as `scoring` says; and that of always guessing
        the commonest class, or the mean.
    later_score, later_baseline : float or None
        The same on the last fifth of the dates, learning from the rest. None without dates.
    mean_absolute_error : float or None
        On the held-out rows, for regression.
    log_loss, auc : float or None
        On the held-out rows, for classification. With several classes, AUC is the mean of each
        against the rest.
    classes : list
        Each class's `label`, `rows`, `recall` and `precision`.
    copies : int
        How many rows repeat another, and count for nothing.
    grouped_by : str or None
        What kept rows together in the splits.
    cautions : list of str
        Reasons to doubt the model or its score.
    """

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
    baseline: float
    held_out_rows: int
    mean_absolute_error: float | None
    classes: list[ClassReport]
    cautions: list[str]
    # A file of format 1 has none of the rest.
    log_loss: float | None = None  # this and the next two are for classes
    baseline_log_loss: float | None = None  # of always giving the classes' shares
    auc: float | None = None
    copies: int = 0
    grouped_by: str | None = None
    groups: int | None = None
    time: str | None = None  # what the later rows are later by
    tuned_for_future: bool = False
    later_score: float | None = None
    later_baseline: float | None = None
    later_rows: int = 0

    def state(self) -> dict[str, Any]:
        """What `dataclasses.asdict` gives, without its slow copy of every value."""
        columns, classes = list(map(vars, self.columns)), list(map(vars, self.classes))
        return vars(self) | {"columns": columns, "classes": classes}

    @classmethod
    def from_state(cls, plain: dict[str, Any]) -> Self:
        columns = [ColumnReport(**column) for column in plain["columns"]]
        classes = [ClassReport(**each) for each in plain["classes"]]
        return replace(cls(**plain), columns=columns, classes=classes)

    def with_more(self, rows: int, labels: Array | None, target: Target) -> Self:
        """The report once so many rows have been added, which leave these labels and targets."""
        classes = []
        if labels is not None:
            new = plain_objects(labels).tolist()[len(self.classes) :]
            every = [*self.classes, *(ClassReport(label, 0, None, None) for label in new)]
            counts = zip(every, target.counts().tolist(), strict=True)
            classes = [replace(each, rows=count) for each, count in counts]
        return replace(self, rows=self.rows + rows, classes=classes)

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
        """The task, the settings and the scores, a sentence each."""
        show = _percent if self.scoring == "accuracy" else "{:z.3f}".format
        name = {"accuracy": "accuracy", "r2": "R²"}.get(self.scoring, self.scoring)
        guess = "the commonest class" if self.classes else "the mean"
        error, used = self.mean_absolute_error, sum(c.kind != "ignore" for c in self.columns)
        return [
            f"{self.task.capitalize()} of {self.target}, learned from {self.rows:,} rows and "
            f"{used:,} of {len(self.columns):,} columns",
            f"k = {self.k}, {self.weights} votes, {self.metric} distance, "
            f"{'learned' if self.learned_weights else 'no learned'} column weights"
            + ", classes reweighted" * self.balanced
            + ", tuned for later rows" * self.tuned_for_future,
            f"Held-out {name}: {show(self.score)} on {self.held_out_rows:,} rows; "
            f"baseline {show(self.baseline)} (always guessing {guess})",
            *self._later_lines(name, show),
            *([] if error is None else [f"Mean absolute error: {figure(error)}"]),
            *self._probability_lines(),
            *self.split_notes(),
        ]

    def _later_lines(self, name: str, show: Callable[[float], str]) -> list[str]:
        if self.later_score is None or self.later_baseline is None:
            return []
        return [
            f"Later rows' {name}: {show(self.later_score)} on the last {self.later_rows:,} by "
            f"{self.time}, learning from those before; baseline {show(self.later_baseline)}"
        ]

    def _probability_lines(self) -> list[str]:
        if self.log_loss is None:
            return []
        auc = "" if self.auc is None else f"; AUC {self.auc:.3f}"
        return [f"Log loss: {self.log_loss:.3f}; baseline {self.baseline_log_loss:.3f}{auc}"]

    def split_notes(self) -> list[str]:
        """What was done about copies and groups, so that the score holds on new rows."""
        notes = []
        if self.copies:
            are = "row is a copy of another" if self.copies == 1 else "rows are copies of others"
            notes.append(f"{self.copies:,} {are}; each row counts once, in votes and in scores")
        if self.grouped_by:
            notes.append(
                f"Split by {self.grouped_by} ({self.groups:,} groups), so the held-out score is "
                "for new groups"
            )
        return notes


def figure(value: float) -> str:
    """To about four digits, without an exponent where that is short."""
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"


def _percent(share: float | None) -> str:
    return "–" if share is None else f"{share:.1%}"


def _table(
    head: tuple[str, ...], sides: str, rows: Sequence[tuple[str, ...]], most: int | None
) -> list[str]:
    shown = [head, *(rows if not most or len(rows) <= most else rows[: most - 1])]
    if most:
        shown = [(shortened(name, LONGEST_NAME), *rest) for name, *rest in shown]
    lines = aligned(shown, sides)
    return lines + [f"… and {len(rows) + 1 - len(shown):,} more"] * (len(shown) <= len(rows))
