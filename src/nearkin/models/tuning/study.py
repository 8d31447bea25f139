"""One fit from start to end: choose on inner splits, score on outer ones, then use every row.

A held-out row takes no part in the scales, weights or settings of the model that predicts it.
"""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from nearkin.base.arrays import Array
from nearkin.models.curve import KCurve, plain_scores, scores_by_k
from nearkin.models.model import Target
from nearkin.models.tuning.choose import Constraints, Trial, choose
from nearkin.models.tuning.embedding import SPREAD_NEIGHBOURS, Settings, TableModel
from nearkin.models.tuning.judge import Judge, Verdict
from nearkin.models.tuning.splits import Rows, Splitter, enough
from nearkin.models.tuning.target import score_name
from nearkin.tables.column_encoders import ColumnEncoder
from nearkin.tables.frames import Table

TUNED_ROWS, SAMPLED_ROWS = 10, 20_000  # fewer keep the plainest settings; more are sampled
SAMPLED_CELLS = 2**22
SCORED_ROWS = 600  # on a smaller table, the whole tuning is repeated until so many are held out
VALIDATED_ROWS, RARE_ROWS = 1500, 100  # wanted for the choices: in all, and outside the majority
CURVE_ROWS = 500  # training rows behind the training scores of the k curve

_log = logging.getLogger("nearkin")


@dataclass(frozen=True)
class HeldOut:
    rows: Rows
    predictions: Array
    spreads: Array  # for numbers; see `TableModel.spreads`
    score: float  # this and the next are by the user's scorer, if there is one
    baseline: float  # of always guessing the commonest class or the mean


@dataclass(frozen=True)
class Study:
    read: Table
    target: Target
    splitter: Splitter
    constraints: Constraints
    fit_encoders: Callable[[Table], list[ColumnEncoder]]

    def run(self) -> tuple[TableModel, HeldOut, KCurve]:
        everyone = np.arange(len(self.read))
        outer = enough(self.splitter.splits(everyone, self.target), SCORED_ROWS)
        parts, steps = [], 2 * len(outer) + 1
        for done, (train, test) in enumerate(outer):
            _log.info("Choosing settings", extra={"done": 2 * done / steps})
            read = self.read.take(train)
            encoders = self.fit_encoders(read)
            settings, validation = self._tune(train, encoders)
            _log.info("Scoring held-out rows", extra={"done": (2 * done + 1) / steps})
            model = TableModel.fit(
                read, self.target.take(train), settings, encoders, self.constraints.n_jobs
            )
            parts.append(self._predict(model, test))
            del read, model
        _log.info("Indexing all rows", extra={"done": 1 - 1 / steps})
        encoders = self.fit_encoders(self.read)
        if len(outer) > 1 or len(outer[0][0]) < 0.75 * min(len(everyone), SAMPLED_ROWS):
            settings, validation = self._tune(everyone, encoders)
        model = TableModel.fit(self.read, self.target, settings, encoders, self.constraints.n_jobs)
        return model, self._held_out(parts), self._curve(model, validation)

    def _tune(
        self, rows: Rows, encoders: list[ColumnEncoder]
    ) -> tuple[Settings, tuple[Verdict, Judge] | None]:
        if len(rows) < TUNED_ROWS:
            return self.constraints.start, None
        rows = rows[: min(SAMPLED_ROWS, max(2000, SAMPLED_CELLS // len(encoders)))]
        read, target, wanted = self.read.take(rows), self.target.take(rows), VALIDATED_ROWS
        if target.classes:
            wanted = max(
                wanted, RARE_ROWS * len(rows) // int(target.values.astype(bool).sum() or 1)
            )
        splits = enough(self.splitter.splits(rows, self.target), wanted)
        splits = [(train, test[: wanted * 4 // 3]) for train, test in splits]
        verdict, judge = choose(Trial(read, encoders, target, splits, self.constraints))
        return verdict.settings, (verdict, judge)

    def _predict(self, model: TableModel, rows: Rows) -> dict[str, Any]:
        found, target = model.search(self.read.take(rows), SPREAD_NEIGHBOURS), model.target
        ballot = model.model.ballot(found)
        guess = target.counts().argmax() if target.classes else target.values.mean()
        part = {
            "rows": rows,
            "predictions": model.model.outcome(ballot),
            "guesses": np.full(len(rows), guess),
        }
        part["spreads"] = np.empty(0) if target.classes else model.spreads(found)
        if target.classes and self.constraints.scorer:
            part["shares"] = model.model.shares(ballot)
            part["priors"] = np.tile(target.counts() / len(target), (len(rows), 1))
        return part

    def _held_out(self, parts: list[dict[str, Any]]) -> HeldOut:
        whole = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        truth, scorer = self.target.values[whole["rows"]], self.constraints.scorer

        def score(predictions: Array, shares: Array | None) -> float:
            if scorer:
                return scorer(truth, predictions, shares)
            return float(plain_scores(predictions, truth, score_name(self.target)))

        return HeldOut(
            rows=whole["rows"],
            predictions=whole["predictions"],
            spreads=whole["spreads"],
            score=score(whole["predictions"], whole.get("shares")),
            baseline=score(whole["guesses"], whole.get("priors")),
        )

    def _curve(self, model: TableModel, validation: tuple[Verdict, Judge] | None) -> KCurve:
        """Accuracy or R² for every k, at the chosen weights and metric."""
        if validation is None:
            return KCurve(np.empty(0, int), np.empty(0), np.empty(0))
        (verdict, judge), some, name = validation, slice(CURVE_ROWS), score_name(self.target)
        tried = verdict.settings.model(judge.target)
        scores = scores_by_k(tried, verdict.found, judge.truth, name)
        found = model.search(self.read.take(some), len(scores))
        train = scores_by_k(model.model, found, self.target.values[some], name)
        return KCurve(np.arange(1, len(scores) + 1), train[: len(scores)], scores)
