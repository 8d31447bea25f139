"""One fit from start to end: choose on inner splits, score on outer ones, then use every row.

A held-out row takes no part in the scales, weights or settings of the model that predicts it.
"""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from nearkin.base.arrays import Numbers
from nearkin.models.curve import KCurve, scores_by_k
from nearkin.models.model import Target
from nearkin.models.tuning.choose import Constraints, choose
from nearkin.models.tuning.dates import Timeline
from nearkin.models.tuning.held_out import Examination, HeldOut
from nearkin.models.tuning.judge import Verdict
from nearkin.models.tuning.settings import Settings
from nearkin.models.tuning.splits import Split, Splitter, enough
from nearkin.models.tuning.table_model import TableModel
from nearkin.models.tuning.target import score_name
from nearkin.models.tuning.trial import Trial
from nearkin.tables.column_encoders import ColumnEncoder
from nearkin.tables.frames import Table

TUNED_ROWS, SAMPLED_ROWS = 10, 20_000  # fewer keep the plainest settings; more are sampled
SAMPLED_CELLS = 2**22
SCORED_ROWS = 600  # on a smaller table, the whole tuning is repeated until so many are held out
VALIDATED_ROWS, RARE_ROWS = 1500, 100  # wanted for the choices: in all, and outside the majority
SIDE_ROWS, SIDE_VALIDATED = 3000, 600  # the same for a later score that the user did not ask for
PERIOD_NOISE = 0.1  # the rows of a period err together, so a smaller gain on a few periods is luck
AMPLE_ROWS = 2000
CURVE_ROWS = 500  # training rows behind the training scores of the k curve

_log = logging.getLogger("nearkin")


@dataclass(frozen=True)
class Results:
    model: TableModel
    held_out: HeldOut  # rows from the same period as the training rows
    later: HeldOut | None
    curve: KCurve


@dataclass(frozen=True)
class _Choice:
    settings: Settings
    # What the settings were chosen on, unless there were too few rows.
    verdict: Verdict | None = None
    trial: Trial | None = None


@dataclass(frozen=True)
class Study:
    read: Table
    target: Target
    splitter: Splitter
    timeline: Timeline | None
    constraints: Constraints
    fit_encoders: Callable[[Table], list[ColumnEncoder]]

    @property
    def is_for_future(self) -> bool:
        return self.timeline is not None and self.timeline.is_asked

    def run(self) -> Results:
        everyone = np.arange(len(self.read))
        outer = enough(self.splitter.splits(everyone, self.target), SCORED_ROWS)
        later_split = self.timeline.later_split() if self.timeline else None
        steps, later = len(outer) + 1 + (later_split is not None), None
        examination = Examination(self.read, self.target, self.constraints.scorer)
        for done, (train, test) in enumerate(outer):
            _log.info("Choosing settings", extra={"done": done / steps})
            choice = self._examine(examination, train, test, is_quick=False)
        held_out = examination.result()
        if later_split is not None:
            _log.info("Scoring later rows", extra={"done": len(outer) / steps})
            examination = Examination(self.read, self.target, self.constraints.scorer)
            self._examine(examination, *later_split, is_quick=not self.is_for_future)
            later = examination.result()
        _log.info("Indexing all rows", extra={"done": 1 - 1 / steps})
        encoders = self.fit_encoders(self.read)
        saw_most = len(outer[0][0]) >= 0.75 * min(len(everyone), SAMPLED_ROWS)
        if len(outer) > 1 or not saw_most or self.is_for_future:
            choice = self._tune(everyone, encoders, is_quick=False)
        settings = _corrected(choice.settings, held_out, later)
        n_jobs, recall = self.constraints.n_jobs, self.constraints.recall
        model = TableModel.fit(self.read, self.target, settings, encoders, n_jobs, recall=recall)
        return Results(model, held_out, later, self._curve(model, choice))

    def _examine(
        self, examination: Examination, train: Numbers, test: Numbers, is_quick: bool
    ) -> _Choice:
        """Make a model from the first rows alone, and ask it about the others."""
        read, target = self.read.take(train), self.target.take(train)
        encoders = self.fit_encoders(read)
        choice = self._tune(train, encoders, is_quick)
        trial, n_jobs, recall = choice.trial, self.constraints.n_jobs, self.constraints.recall
        # A trend from most of these rows, if they are many, scores hardly lower than one from all.
        is_ample = trial and len(trial.splits[0][0]) >= max(AMPLE_ROWS, 0.75 * len(train))
        trend = trial.trend if trial and is_ample else None
        model = TableModel.fit(read, target, choice.settings, encoders, n_jobs, trend, recall)
        examination.ask(model, test, train)
        return choice

    def _tune(self, rows: Numbers, encoders: list[ColumnEncoder], is_quick: bool) -> _Choice:
        if len(rows) < TUNED_ROWS:
            return _Choice(self.constraints.start)
        most = SIDE_ROWS if is_quick else SAMPLED_ROWS
        rows = rows[: min(most, max(2000, SAMPLED_CELLS // len(encoders)))]
        read, target = self.read.take(rows), self.target.take(rows)
        splits = self._inner_splits(rows, target, SIDE_VALIDATED if is_quick else VALIDATED_ROWS)

        # Pairs would follow what one period happens to have in common.
        may_pair = not is_quick and not self.is_for_future

        def chosen(used: list[ColumnEncoder]) -> _Choice:
            trial = Trial(read, used, target, splits, self.constraints.n_jobs, may_pair)
            verdict = choose(trial, self.constraints)
            unused = sorted({each.key for each in encoders} - {each.key for each in used})
            return _Choice(replace(verdict.settings, unused=unused), verdict, trial)

        choice = chosen(encoders)
        if self.timeline is None or not self.is_for_future:
            return choice
        # The date itself explains the past well, and can hide the causes that will still hold.
        clocks, fixed = (
            self.timeline.take(rows).clocks(read, encoders),
            choice.settings.given_weights,
        )
        timeless = [each for each in encoders if each.key not in clocks or each.column in fixed]
        if not 0 < len(timeless) < len(encoders):
            return choice
        other = chosen(timeless)
        assert other.verdict is not None
        assert choice.verdict is not None
        loss, other_loss = choice.verdict.losses.mean(), other.verdict.losses.mean()
        return other if other_loss < loss - PERIOD_NOISE * abs(loss) else choice

    def _inner_splits(self, rows: Numbers, target: Target, wanted: int) -> list[Split]:
        if target.classes:
            rare = int(target.values.astype(bool).sum() or 1)
            wanted = max(wanted, RARE_ROWS * wanted // VALIDATED_ROWS * len(rows) // rare)
        if self.timeline and self.is_for_future and not self.splitter.is_given:
            splits = self.timeline.take(rows).forward_splits()
            if splits:
                return [(train, test[: wanted // 2]) for train, test in splits]
        splits = enough(self.splitter.splits(rows, self.target), wanted)
        return [(train, test[: wanted * 4 // 3]) for train, test in splits]

    def _curve(self, model: TableModel, choice: _Choice) -> KCurve:
        """Accuracy or R² for every k, at the chosen weights and metric."""
        if choice.verdict is None or choice.trial is None:
            return KCurve(np.empty(0, int), np.empty(0), np.empty(0))
        some, name, trial = slice(CURVE_ROWS), score_name(self.target), choice.trial
        tried = choice.settings.model(trial.target)
        scores = scores_by_k(tried, choice.verdict.found, trial.truth, name)
        points = model.space.coordinates(self.read.take(some))
        found = model.model.search(points, len(scores))
        train = scores_by_k(model.model, found, self.target.values[some], name)
        return KCurve(np.arange(1, len(scores) + 1), train, scores)


def _corrected(settings: Settings, held_out: HeldOut, later: HeldOut | None) -> Settings:
    """With probabilities as bold as the held-out rows bear out. Later rows get no bolder ones."""
    if settings.calibration is None:
        return settings
    same = held_out.correction
    calibration = replace(
        settings.calibration,
        correction=same,
        later_correction=min(same, later.correction) if later else same,
    )
    return replace(settings, calibration=calibration)
