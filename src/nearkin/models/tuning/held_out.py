"""Predictions for rows that took no part in the model that made them, and what they show."""

import math
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from scipy.stats import rankdata

from nearkin.base.arrays import Array, Floats, Numbers
from nearkin.models.calibration import CORRECTIONS, FEW_CLASSES, best_correction
from nearkin.models.curve import plain_scores
from nearkin.models.model import Target
from nearkin.models.tuning.judge import Scorer
from nearkin.models.tuning.table_model import SPREAD_NEIGHBOURS, TableModel
from nearkin.models.tuning.target import score_name
from nearkin.models.tuning.voters import leading_voters
from nearkin.tables.frames import Table

KEPT_VOTERS = 5  # for each held-out row, to show why it was predicted so
LEAST_CHANCE = 1e-15  # a plain share of the vote can be 0, whose log loss is infinite


@dataclass(frozen=True)
class HeldOut:
    """The names of the fields are keys in saved files."""

    rows: Numbers
    predictions: Array
    spreads: Array  # for numbers; see `TableModel.spreads`
    score: float  # this and the next are by the user's scorer, if there is one
    baseline: float  # of always guessing the commonest class or the mean
    # The rest is for classes.
    confidences: Floats = field(default_factory=lambda: np.empty(0))  # of the predictions
    log_loss: float | None = None
    baseline_log_loss: float | None = None
    auc: float | None = None
    correction: float = 1.0  # see `Calibration`. No figure here has had it
    # Each row's leading "voters", and their "distances" and "shares", as rows × `KEPT_VOTERS`.
    # Where there were fewer, the voter is -1. A file of format 1 has none.
    leaders: dict[str, Array] = field(default_factory=dict)

    def reach(self, target: Target, spreads: Floats, coverage: float, is_bounded: bool) -> Floats:
        """How far from their predictions the targets of queries with these spreads may lie.

        With too few rows to promise the coverage, it is infinite, unless `is_bounded`.
        """
        errors = abs(target.values[self.rows] - self.predictions)
        floor = errors.mean() / 2 or 1  # where neighbours agree, they can still be wrong
        ratios = np.sort(errors / (self.spreads + floor))
        ratios = np.append(ratios, ratios[-1] if is_bounded else np.inf)
        return np.asarray(ratios[math.ceil(coverage * len(ratios)) - 1] * (spreads + floor))


class Examination:
    """Collects the answers of one or more models, each for rows that it has not seen."""

    def __init__(self, read: Table, target: Target, scorer: Scorer | None) -> None:
        self._read, self._target, self._scorer = read, target, scorer
        self._parts: dict[str, list[Array]] = {}
        self._losses = np.zeros(len(CORRECTIONS))

    def ask(self, model: TableModel, rows: Numbers, train: Numbers) -> Self:
        """Ask about these rows a model that learned from those."""
        target, done = model.target, 0
        guess = model.priors.argmax() if target.classes else target.values.mean()
        least = 1 if target.classes else SPREAD_NEIGHBOURS
        for answers in model.answers(self._read.take(rows), np.zeros(len(rows), bool), least):
            some, done = rows[done : done + len(answers.points)], done + len(answers.points)
            truth = self._target.values[some]
            self._keep(
                rows=some, predictions=answers.predictions, guesses=np.full(len(some), guess)
            )
            lines = leading_voters(model, answers, KEPT_VOTERS)
            self._keep(
                voters=_padded(train[lines.places].astype(np.int32), len(some)),
                distances=_padded(lines.distances.astype(np.float32), len(some)),
                shares=_padded(lines.shares.astype(np.float32), len(some)),
            )
            if answers.tally is None:
                self._keep(spreads=model.spreads(answers))
                continue
            self._keep(
                confidences=answers.probabilities_of(answers.predictions),
                chances=answers.probabilities_of(truth),
                prior_chances=model.priors[truth],
            )
            if self._scorer or target.classes <= FEW_CLASSES:
                self._keep(
                    table=answers.probabilities(), priors=np.tile(model.priors, (len(some), 1))
                )
            if model.settings.calibration:
                self._losses += model.settings.calibration.losses_by_correction(
                    answers.tally, truth
                )
        return self

    def _keep(self, **arrays: Array) -> None:
        for name, array in arrays.items():
            self._parts.setdefault(name, []).append(array)

    def result(self) -> HeldOut:
        whole = {name: np.concatenate(parts) for name, parts in self._parts.items()}
        truth = self._target.values[whole["rows"]]

        def score(predictions: Array, table: Array | None) -> float:
            if self._scorer:
                return self._scorer(truth, predictions, table)
            return float(plain_scores(predictions, truth, score_name(self._target)))

        scores = (
            score(whole["predictions"], whole.get("table")),
            score(whole["guesses"], whole.get("priors")),
        )
        leaders = {name: whole[name] for name in ("voters", "distances", "shares")}
        if not self._target.classes:
            return HeldOut(
                whole["rows"], whole["predictions"], whole["spreads"], *scores, leaders=leaders
            )
        return HeldOut(
            whole["rows"],
            whole["predictions"],
            np.empty(0),
            *scores,
            confidences=whole["confidences"],
            log_loss=_log_loss(whole["chances"]),
            baseline_log_loss=_log_loss(whole["prior_chances"]),
            auc=_auc(truth, whole["table"]) if "table" in whole else None,
            correction=best_correction(self._losses),
            leaders=leaders,
        )


def _padded(values: Array, rows: int) -> Array:
    table = np.full((rows, KEPT_VOTERS), -1, values.dtype)
    table[:, : len(values) // max(rows, 1)] = values.reshape(rows, len(values) // max(rows, 1))
    return table


def _log_loss(chances: Floats) -> float:
    return float(-np.log(np.maximum(chances, LEAST_CHANCE)).mean())


def _auc(truth: Array, table: Floats) -> float | None:
    """The mean over classes of the chance that a row of the class outranks a row of another."""
    areas = []
    for code in np.unique(truth).tolist():
        ranks = rankdata(table[:, code])[truth == code]
        if others := len(truth) - len(ranks):
            areas.append((ranks.mean() - (len(ranks) + 1) / 2) / others)  # Mann and Whitney's U
    return float(np.mean(areas)) if areas else None
