"""A model of a table with its settings fixed: the embedding, the rows in it, and its answers."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from nearkin.base.arrays import Array, Floats, Mask
from nearkin.base.results import BATCH_CELLS, Neighbours
from nearkin.base.threads import pieces
from nearkin.index import Index
from nearkin.models.calibration import Tally, class_shares
from nearkin.models.model import NeighbourModel, Target
from nearkin.models.ties import TieBreaker
from nearkin.models.tuning.embedding import Embedding
from nearkin.models.tuning.gaps import Queries, Spaces, humbled
from nearkin.models.tuning.settings import Settings
from nearkin.models.tuning.trend import Trend
from nearkin.models.voting import Ballot
from nearkin.tables.column_encoders import ColumnEncoder
from nearkin.tables.frames import Column, Table
from nearkin.tables.strange import has_known_cell

SPREAD_NEIGHBOURS = 16  # whose targets show how uncertain a number is
BLANK_ROWS = (
    20  # so many training rows with no known cell speak for new ones, in place of the prior
)


@dataclass(frozen=True)
class Answers:
    """What a model makes of one batch of queries."""

    queries: Queries
    found: Neighbours  # at least the k nearest
    predictions: Array  # numbers or class codes
    is_blank: Mask  # the query has no known cell, and got the prior
    is_later: Mask  # it is dated after the training rows
    # For classes: the vote, and the probability of each of its slots.
    tally: Tally | None = None
    chances: Floats | None = None

    @property
    def points(self) -> Array:
        return self.queries.points

    def probabilities(self) -> Floats:
        """As queries × class codes."""
        assert self.tally is not None
        assert self.chances is not None
        return self.tally.by_class(self.chances)

    def probabilities_of(self, codes: Array) -> Floats:
        """That of one class for each query."""
        assert self.tally is not None
        assert self.chances is not None
        return self.tally.chances_of(self.chances, codes)


@dataclass(frozen=True)
class TableModel:
    """Its methods take tables whose columns have been read."""

    settings: Settings
    space: Embedding
    index: Index
    target: Target
    priors: Floats  # the classes' shares when it was fitted; none for numbers
    knows_blanks: bool
    fitted_rows: int = 0  # none in a file of format 1, whose model fills in every gap
    cells: Mapping[str, Column] = field(default_factory=dict)  # of the indexed rows; not saved

    @classmethod
    def fit(
        cls,
        read: Table,
        target: Target,
        settings: Settings,
        encoders: list[ColumnEncoder],
        n_jobs: int | None,
        trend: Trend | None = None,
        recall: float | None = None,
    ) -> Self:
        space = Embedding.fit(read, encoders, target, settings, trend, n_jobs)
        index = Index(space.coordinates(read), settings.metric, n_jobs=n_jobs, recall=recall)
        settings = replace(settings, k=min(settings.k, len(read)))
        knows_blanks = bool((~has_known_cell(space.encoders, read)).sum() >= BLANK_ROWS)
        priors = _priors(target)
        return cls(settings, space, index, target, priors, knows_blanks, len(read), read.columns)

    @cached_property
    def spaces(self) -> Spaces:
        return Spaces(self.space, self.index, self.settings.metric, self.cells, self.fitted_rows)

    def queries(self, read: Table, k: int) -> Iterator[Queries]:
        """These rows, in batches of bounded size for lists of k neighbours."""
        parts = pieces(len(read), max(1, BATCH_CELLS // k))
        for part in parts or [slice(0)]:
            some = read.take(part) if parts[1:] else read
            yield self.spaces.queries(some, self.space.coordinates(some))

    @cached_property
    def model(self) -> NeighbourModel:
        return self.settings.model(self.target, self.index)

    @cached_property
    def _unweighted(self) -> NeighbourModel:
        return self.settings.unweighted().model(self.target, self.index)

    @cached_property
    def _ties(self) -> TieBreaker:
        return TieBreaker(self.index, self.target.values)

    def add(self, read: Table, target: Target) -> Self:
        """Put more rows in the index, and give the model that goes with it from now on."""
        values, new = (
            np.append(self.target.values, target.values),
            target.classes - len(self.priors),
        )
        whole, priors, weights = Target(values, target.classes), self.priors, None
        if new:
            shares = class_shares(whole)[-new:]
            priors = np.append(priors * (1 - shares.sum()), shares)
        if self.settings.class_weights is not None:
            weights = np.append(self.settings.class_weights, np.ones(new))
        self.index.add(self.space.coordinates(read))
        settings = replace(self.settings, class_weights=weights)
        return replace(self, settings=settings, target=whole, priors=priors)

    def answers(self, read: Table, is_later: Mask, least: int = 1) -> Iterator[Answers]:
        """In batches of bounded size, with at least so many neighbours for each query."""
        has_spare = bool(self.target.classes) and not self.settings.is_format_1  # it shows a tie
        k = min(max(self.settings.k + has_spare, least), len(self.target))
        done = 0
        for queries in self.queries(read, k):
            part, done = slice(done, done + len(queries.read)), done + len(queries.read)
            is_blank = np.zeros(len(queries.read), bool)
            if not (self.knows_blanks or self.settings.is_format_1):
                is_blank = ~has_known_cell(self.space.encoders, queries.read)
            blank = Answers(queries, queries.search(k), np.empty(0), is_blank, is_later[part])
            yield self._classes(blank) if self.target.classes else self._numbers(blank)

    def _numbers(self, answers: Answers) -> Answers:
        means = self.model.outcome(self.model.ballot(answers.found))
        if answers.is_blank.any():
            means[answers.is_blank] = self.target.values.mean()
        return replace(answers, predictions=means)

    def _classes(self, answers: Answers) -> Answers:
        settings, ballot, sizes = self.settings, self._unweighted.ballot(answers.found), None
        lost, (distances, places) = answers.queries.lost, answers.found
        if lost.any():  # their ties are in other spaces than the index's, and go by order
            distances = distances.copy()
            distances[lost > 0, settings.k :] = np.inf
        if not settings.is_format_1:
            ballot, sizes = self._ties.shared(ballot, answers.points, (distances, places))
        weighted = ballot.scaled(self.model.targets[0].weights)
        tally, chances = self._chances(ballot, weighted, sizes, answers)
        if not settings.decides_by_probability or settings.calibration is None:
            winners = self.model.outcome(weighted)
        elif settings.class_weights is None:
            winners = tally.winners(chances, None)
        else:  # the weights were chosen, and scored, on probabilities without the correction
            uncorrected = replace(settings.calibration, correction=1).chances(tally)
            winners = tally.winners(uncorrected, settings.class_weights)
        if answers.is_blank.any():
            chances = np.where(answers.is_blank, tally.slot_priors, chances)
            winners[answers.is_blank] = self.priors.argmax()
        return replace(answers, predictions=winners, tally=tally, chances=chances)

    def _chances(
        self, ballot: Ballot, weighted: Ballot, sizes: Floats | None, answers: Answers
    ) -> tuple[Tally, Floats]:
        calibration = self.settings.calibration
        counted = weighted if calibration is None and self.settings.weighs_shares else ballot
        tally = Tally.of(counted, self.target.values, self.priors, self.settings.k, sizes)
        if calibration is None:
            return tally, tally.shares
        tally = humbled(tally, calibration, answers.queries.lost)
        return tally, calibration.chances(tally, answers.is_later)

    def spreads(self, answers: Answers) -> Array:
        """The mean deviation of the nearest rows' targets."""
        values = self.target.values[answers.found[1][:, :SPREAD_NEIGHBOURS]]
        return np.asarray(abs(values - values.mean(axis=1, keepdims=True)).mean(axis=1))

    def state(self) -> dict[str, Any]:
        return {
            "settings": asdict(self.settings),
            "space": self.space.state(),
            "index": self.index,
            "target": {"values": self.target.values, "classes": self.target.classes},
            "priors": self.priors,
            "knows_blanks": self.knows_blanks,
            "fitted_rows": self.fitted_rows,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        settings, target = Settings.from_state(state["settings"]), Target(**state["target"])
        if (
            target.classes
            and not 0 <= target.values.min() <= target.values.max() < target.classes <= len(target)
        ):
            raise ValueError("a row's class is not among the classes")
        priors = state["priors"] if "priors" in state else _priors(target)
        space = Embedding.from_state(state["space"])
        knows_blanks, fitted = bool(state.get("knows_blanks")), int(state.get("fitted_rows", 0))
        return cls(settings, space, state["index"], target, priors, knows_blanks, fitted)


def _priors(target: Target) -> Floats:
    return class_shares(target) if target.classes else np.empty(0)
