"""Guess one column's gaps from the other columns, and try that first on cells that are hidden.

The neighbours' settings come from the Auto estimators' tuning, run once and on fewer rows. A hidden
cell takes no part in the model that guesses it.
"""

from dataclasses import dataclass

import numpy as np

from nearkin.base.arrays import Array, Mask, Numbers
from nearkin.models.cleaning.implied import with_implied
from nearkin.models.model import Target
from nearkin.models.tuning.choose import Constraints, choose
from nearkin.models.tuning.settings import Settings
from nearkin.models.tuning.splits import FOLDS, Splitter, enough
from nearkin.models.tuning.table_model import TableModel
from nearkin.models.tuning.target import trend_outputs
from nearkin.models.tuning.trial import Trial
from nearkin.tables.column_encoders import ColumnEncoder, scrambled
from nearkin.tables.coordinates import coordinates
from nearkin.tables.frames import Column, Table

FEWEST_HIDDEN, MOST_HIDDEN = 100, 2000  # on a small table, several folds are hidden in turn
FEWEST_TUNED, MOST_TUNED, VALIDATED = 10, 4000, 400  # rows behind the settings
MOST_DONORS = 100_000  # more are sampled, so that the time grows in step with the table
REFIT_SHARE = 0.05  # hidden rows that are a smaller share of all would add too little to a model
MOST_ENCODERS = 24  # of a wider table, only those that go best with the column are used
PLAIN = Settings(k=3, vote="distance")


@dataclass(frozen=True)
class Guesses:
    """Errors are the mean absolute error for numbers, and the share that is wrong for labels."""

    sources: Numbers  # for each gap, a row whose cell is to be copied into it
    hidden: int
    error: float
    usual_error: float  # of the median, or the commonest label
    uses_neighbours: bool


def guess(
    read: Table,
    encoders: list[ColumnEncoder],
    column: Column,
    is_known: Mask,
    gaps: Numbers,
    n_jobs: int | None,
) -> Guesses:
    """Fills for these rows of a column, by the other columns' encoders. Two rows must be known."""
    known = np.flatnonzero(is_known)
    known = known[np.argsort(scrambled(known))[:MOST_DONORS]]
    target = _as_target(column.take(known))
    splits = enough(Splitter(FOLDS, None, []).splits(np.arange(len(known)), target), FEWEST_HIDDEN)
    read, misses, usual_misses = read.take(np.append(known, gaps)), [], []
    for train, test in splits:
        hidden, own = test[:MOST_HIDDEN], target.take(train)
        truth = target.values[hidden]
        usual_misses.append(_misses(target, truth, _nearest_known(own, _usual(own, len(hidden)))))
        if encoders:
            used = _most_relevant(encoders, read.take(train[:MOST_TUNED]), own)
            whole = with_implied(read, used)
            rows = whole.take(train)
            model = TableModel.fit(rows, own, _tuned(rows, used, own, n_jobs), used, n_jobs)
            guessed = _predicted(model, whole.take(hidden))
            misses.append(_misses(target, truth, _nearest_known(own, guessed)))
    usual_error = float(np.concatenate(usual_misses).mean())
    error = float(np.concatenate(misses).mean()) if misses else np.nan
    if error < usual_error:
        if len(test) >= REFIT_SHARE * len(known):
            model = TableModel.fit(
                whole.take(slice(len(known))), target, model.settings, used, n_jobs
            )
        guessed = _predicted(model, whole.take(slice(len(known), None)))
    else:
        guessed = _usual(target, len(gaps))
    sources = known[_places_of_nearest(target.values, guessed)]
    return Guesses(sources, sum(map(len, usual_misses)), error, usual_error, error < usual_error)


def _as_target(column: Column) -> Target:
    """Numbers as they are. Labels are numbered from the commonest, as the tuning expects."""
    if column.codes is None:
        return Target(column.values)
    _, firsts, codes, counts = np.unique(column.codes, True, True, True)
    return Target(np.argsort(np.lexsort((firsts, -counts)))[codes], len(counts))


def _usual(target: Target, count: int) -> Array:
    return np.full(count, target.counts().argmax() if target.classes else np.median(target.values))


def _misses(target: Target, truth: Array, guessed: Array) -> Array:
    return np.asarray(truth != guessed if target.classes else abs(truth - guessed))


def _nearest_known(target: Target, guessed: Array) -> Array:
    return np.asarray(target.values[_places_of_nearest(target.values, guessed)])


def _places_of_nearest(values: Array, wanted: Array) -> Numbers:
    """For each wanted value, a place of the nearest among `values`; of the lower one in a tie."""
    distinct, places = np.unique(values, return_index=True)
    return np.asarray(places[np.searchsorted(distinct[:-1] / 2 + distinct[1:] / 2, wanted)])


def _most_relevant(
    encoders: list[ColumnEncoder], read: Table, target: Target
) -> list[ColumnEncoder]:
    """Those with the highest correlation between any of their coordinates and the target."""
    if len(encoders) <= MOST_ENCODERS:
        return encoders
    points = coordinates(encoders, [1] * len(encoders), read)
    outputs = trend_outputs(target.take(slice(len(read))))
    for values in (points, outputs):
        values -= values.mean(axis=0)
        values /= np.linalg.norm(values, axis=0) + 1e-9
    starts = np.cumsum([0, *(encoder.width for encoder in encoders[:-1])])
    merits = np.maximum.reduceat(abs(np.einsum("ij,ik->jk", points, outputs)).max(axis=1), starts)
    return [encoders[at] for at in np.sort(np.argsort(-merits, kind="stable")[:MOST_ENCODERS])]


def _tuned(
    read: Table, encoders: list[ColumnEncoder], target: Target, n_jobs: int | None
) -> Settings:
    if len(read) < FEWEST_TUNED:
        return PLAIN
    read, target = read.take(slice(MOST_TUNED)), target.take(slice(MOST_TUNED))
    splits = enough(Splitter(FOLDS, None, []).splits(np.arange(len(read)), target), VALIDATED)
    constraints = Constraints(
        k=None,
        vote=None,
        metric="euclidean",
        learns_weights=True,
        may_balance=False,
        scorer=None,
        n_jobs=n_jobs,
        start=Settings(),
    )
    return choose(Trial(read, encoders, target, splits, n_jobs), constraints).settings


def _predicted(model: TableModel, read: Table) -> Array:
    batches = model.answers(read, np.zeros(len(read), bool))
    return np.concatenate([answers.predictions for answers in batches])
