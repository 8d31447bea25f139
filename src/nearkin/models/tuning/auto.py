"""`AutoKNNClassifier` and `AutoKNNRegressor`: a raw table in, a tuned and explained model out."""

import math
import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, replace
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import check_scoring
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted, column_or_1d

from nearkin.base.arrays import Array
from nearkin.base.checks import check_k, check_n_jobs
from nearkin.base.results import BATCH_CELLS, Neighbours, joined
from nearkin.base.threads import pieces
from nearkin.models.curve import KCurve
from nearkin.models.inputs import check_targets, class_weights, encode_labels
from nearkin.models.model import NeighbourModel, Target
from nearkin.models.tuning.choose import Constraints
from nearkin.models.tuning.embedding import SPREAD_NEIGHBOURS, Settings, TableModel
from nearkin.models.tuning.judge import Scorer
from nearkin.models.tuning.order import class_order, fingerprints, row_order
from nearkin.models.tuning.splits import Splitter
from nearkin.models.tuning.study import HeldOut, Study
from nearkin.models.tuning.summary import Summary, summarise
from nearkin.models.voting import Ballot
from nearkin.tables.encoder import TableEstimator
from nearkin.tables.frames import Table, as_table, make_frame
from nearkin.tables.reader import AS_ASKED

METRICS = ("euclidean", "manhattan", "chebyshev", "cosine")
VOTES = ("uniform", "distance", "gaussian")
PARAMETERS: dict[str, Any] = {
    "n_neighbors": [Interval(Integral, 1, None, closed="left"), None],
    "weights": [StrOptions(set(VOTES)), None],
    "metric": [StrOptions(set(METRICS)), None],
    "learn_weights": ["boolean"],
    "column_kinds": [Mapping, None],
    "column_weights": [Mapping, None],
    "cv": ["cv_object"],
    "scoring": [str, callable, None],
    "n_jobs": [Integral, None],
}


class _Auto(TableEstimator):
    _parameter_constraints: ClassVar[dict[str, Any]] = PARAMETERS
    _labels: Array | None = None  # a classifier's, by code

    def __init__(
        self,
        n_neighbors: int | None = None,
        *,
        weights: str | None = None,
        metric: str | None = None,
        learn_weights: bool = True,
        column_kinds: Mapping[Any, str] | None = None,
        column_weights: Mapping[Any, float] | None = None,
        cv: Any = None,
        scoring: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors, self.weights, self.metric = n_neighbors, weights, metric
        self.learn_weights, self.cv, self.scoring, self.n_jobs = learn_weights, cv, scoring, n_jobs
        self.column_kinds, self.column_weights = column_kinds, column_weights

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Read the columns, choose the settings, score them on other rows, and index all rows.

        Rows with the same value in `groups` are never on both sides of a split.
        """
        self._validate_params()
        self.__dict__.pop("_model", None)  # a refit that fails must not leave half of each model
        table = self._choose_readers(as_table(X))
        if self.n_neighbors:
            check_k(self.n_neighbors, len(table))
        read, name = table.values, getattr(y, "name", None)
        prints = fingerprints(read)
        target, constraints = self._target(y, prints)
        order = row_order(prints, target.values)
        splitter = Splitter(self.cv, X, self._named(target.values), groups, order)
        study = Study(
            read.take(order), target.take(order), splitter, constraints, self._fit_aspects
        )
        model, held_out, self.curve_ = study.run()
        # `explain` shows ids and constants too, but what the user left out must not reach a file.
        shown = (table[reader.name] for reader in self._readers if reader.note != AS_ASKED)
        self._table, self._order, self._held_out = Table.of(shown), order, held_out
        name = name if isinstance(name, str) and name else "target"
        self._summary = summarise(name, self._readers, study, model, held_out, self._labels)
        self._model = model
        for caution in self._summary.cautions:
            warnings.warn(caution, stacklevel=2)
        return self

    def _target(self, y: Any, prints: Array) -> tuple[Target, Constraints]:
        raise NotImplementedError

    def _constraints(self, by_class: Array | None = None, may_balance: bool = False) -> Constraints:
        name = self.scoring if isinstance(self.scoring, str) else "score"
        scorer = self.scoring and Scorer(check_scoring(self, self.scoring), self._labels, name)
        start = Settings(
            k=int(self.n_neighbors or 1),
            vote=self.weights or "uniform",
            metric=self.metric or "euclidean",
            class_weights=by_class,
            given_weights=self._given_weights,
        )
        fixed = self.n_neighbors, self.weights, self.metric
        n_jobs = check_n_jobs(self.n_jobs)
        return Constraints(
            *fixed, self.learn_weights, may_balance and not scorer, scorer, n_jobs, start
        )

    def _named(self, values: Array) -> Array:
        return values if self._labels is None else self._labels[values]

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    @property
    def model_(self) -> NeighbourModel:
        """The index of the training rows' coordinates, their targets, and the vote."""
        return self._model.model

    @property
    def n_samples_fit_(self) -> int:
        return len(self._model.target)

    @property
    def n_neighbors_(self) -> int:
        return self._model.settings.k

    @property
    def weights_(self) -> str:
        """How votes are weighted: "uniform", "distance" or "gaussian"."""
        return self._model.settings.vote

    @property
    def metric_(self) -> str:
        return self._model.settings.metric

    @property
    def column_weights_(self) -> dict[str, float]:
        """How much each column in use counts. With none learned or given, all are 1."""
        return self._model.space.column_weights()

    @property
    def held_out_(self) -> tuple[Array, Array, Array]:
        """The rows behind the honest score: their numbers, true targets and predictions."""
        rows, predictions = self._held_out.rows, self._held_out.predictions
        return (
            self._order[rows],
            self._named(self._model.target.values[rows]),
            self._named(predictions),
        )

    def summary(self) -> Summary:
        """What became of each column, the settings, and the honest score. It prints as a report."""
        check_is_fitted(self)
        return self._summary

    def coordinates(self, X: Any) -> NDArray[np.float32]:
        """The points between which the model measures its distances."""
        check_is_fitted(self)
        return self._model.space.coordinates(self._read(X))

    def _searches(self, X: Any, least: int = 1) -> Iterator[Neighbours]:
        check_is_fitted(self)
        read, model = self._read(X), self._model
        assert self.model_.index is not None
        self.model_.index.n_jobs = check_n_jobs(self.n_jobs)
        parts = pieces(len(read), BATCH_CELLS // max(model.settings.k, least))
        for part in parts or [slice(0)]:
            yield model.search(read.take(part) if parts[1:] else read, least)

    def _votes(self, X: Any) -> Iterator[tuple[Ballot, Array]]:
        for found in self._searches(X):
            ballot = self.model_.ballot(found)
            yield ballot, self.model_.outcome(ballot)

    def predict(self, X: Any) -> Array:
        """The vote or the weighted mean of each row's neighbours."""
        return self._named(np.concatenate([outcome for _, outcome in self._votes(X)]))

    def kneighbors(self, X: Any) -> Neighbours:
        """The distances and row numbers of each row's neighbours, nearest first."""
        distances, places = joined(list(self._searches(X)))
        return distances, self._order[places]

    def explain(self, X: Any) -> Any:
        """A frame with a line for each neighbour of each row of X, nearest first.

        Its columns are `query`, `prediction`, `row` (among the training rows), `distance`, `share`
        (of the vote) and the target, then the neighbour's own cells.
        """
        check_is_fitted(self)
        return make_frame(self._explanation(X, self._table.columns), like=X)

    def _explanation(
        self, X: Any, names: Iterable[str], most: int | None = None
    ) -> list[tuple[str, Array]]:
        """The columns of `explain`, with these of the user's, for at most so many neighbours."""
        distances, places = joined(list(self._searches(X)))
        ballot, target = self.model_.ballot((distances, places)), self._model.target
        shown = np.arange(places.size).reshape(places.shape)[:, :most].ravel()
        queries, places = ballot.owners[shown], ballot.rows[shown]
        return [
            ("query", queries),
            ("prediction", self._named(self.model_.outcome(ballot))[queries]),
            ("row", self._order[places]),
            ("distance", distances.ravel()[shown]),
            ("share", ballot.weights[shown] / ballot.totals()[queries]),
            (self._summary.target, self._named(target.values[places])),
            *((name, self._table[name].take(self._order[places]).cells()) for name in names),
        ]

    def to_state(self) -> dict[str, Any]:
        state = super().to_state()
        # A splitter or a scoring function is code. Both have done their work.
        for name, plain in (("cv", Integral), ("scoring", str)):
            if not isinstance(state["parameters"][name], plain):
                state["parameters"][name] = None
        return state | {
            "model": self._model.state(),
            "labels": self._labels,
            "table": self._table.state(),
            "order": self._order,
            "held_out": vars(self._held_out),
            "curve": {name: getattr(self.curve_, name) for name in ("k", "train", "validation")},
            "summary": asdict(self._summary),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        self = super().from_state(state)
        self._model, self._labels = TableModel.from_state(state["model"]), state["labels"]
        self._table, self._order = Table.from_state(state["table"]), state["order"]
        self._held_out, self._summary = HeldOut(**state["held_out"]), Summary.of(state["summary"])
        self.curve_ = KCurve(**state["curve"])
        return self


class AutoKNNClassifier(ClassifierMixin, _Auto):  # type: ignore[misc]
    """Classifies the rows of a raw table by a vote of their neighbours, with nothing to configure.

    It reads numbers, categories, dates, lists, text and gaps, and chooses every setting that is
    left at None by validation. The same rows give the same model, in any order.

    Parameters
    ----------
    n_neighbors : int, optional
    weights : {"uniform", "distance", "gaussian"}, optional
    metric : {"euclidean", "manhattan", "chebyshev", "cosine"}, optional
        The first two are tried.
    learn_weights : bool
        Whether to try learning how much each column counts.
    column_kinds, column_weights : dict, optional
        As for `TableEncoder`. A given weight is not learned.
    class_weight : "auto", "balanced", dict or None
        Multiplies each class's votes. "auto" lifts rare classes if they are hardly ever predicted.
    cv : int, splitter or list of splits, optional
        The default is five stratified folds.
    scoring : str or scorer, optional
        The default for choosing is the Brier score, which is steadier than accuracy.
    n_jobs : int, optional
        The most threads to use. The default is all usable cores.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = PARAMETERS | {
        "class_weight": [StrOptions({"auto", "balanced"}), dict, None]
    }

    def __init__(
        self,
        n_neighbors: int | None = None,
        *,
        weights: str | None = None,
        metric: str | None = None,
        learn_weights: bool = True,
        column_kinds: Mapping[Any, str] | None = None,
        column_weights: Mapping[Any, float] | None = None,
        class_weight: Any = "auto",
        cv: Any = None,
        scoring: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(n_neighbors, weights=weights, metric=metric, learn_weights=learn_weights)
        self.column_kinds, self.column_weights = column_kinds, column_weights
        self.class_weight, self.cv, self.scoring, self.n_jobs = class_weight, cv, scoring, n_jobs

    def _target(self, y: Any, prints: Array) -> tuple[Target, Constraints]:
        (classes,), codes = encode_labels(self._checked_labels(y, len(prints)))
        if len(classes) < 2:
            raise ValueError(
                f"y has only one class, {classes.tolist()[0]!r}, so there is nothing to tell "
                "apart. Add rows of another class."
            )
        order = class_order(codes[:, 0], prints)
        self._labels, target = classes[order], Target(np.argsort(order)[codes[:, 0]], len(classes))
        if self.class_weight in ("auto", None):
            return target, self._constraints(may_balance=self.class_weight == "auto")
        by_row = class_weights(self.class_weight, self._labels, target.values, None)
        by_class = np.empty(len(classes))
        by_class[target.values] = by_row
        if not by_class.all():
            raise ValueError("Class weights must be above 0. Leave a class's rows out instead.")
        return target, self._constraints(by_class)

    def _checked_labels(self, y: Any, count: int) -> Array:
        # scikit-learn would turn a series of nullable integers or booleans into floats.
        if hasattr(y, "to_list"):
            y = np.fromiter(y.to_list(), object)
        labels: Array = column_or_1d(check_targets(y, count, None, type(self).__name__), warn=True)
        kinds = set(map(type, labels)) if labels.dtype == object else {str}
        if all(issubclass(kind, str) for kind in kinds):
            return labels
        if not all(issubclass(kind, Real | np.bool_) for kind in kinds):
            names = " and ".join(sorted(kind.__name__ for kind in kinds))
            raise ValueError(
                f"Labels must be all text, whole numbers or booleans, not {names}. Convert them, "
                "as with y.astype(str)."
            )
        return np.array(labels.tolist())

    @property
    def classes_(self) -> Array:
        if self._labels is None:
            raise AttributeError("classes_ is set by fit.")
        return np.sort(self._labels)

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """Each class's share of the vote, in the order of `classes_`.

        The winner of a tie gets one more bit, so that `argmax` agrees with `predict`.
        """
        parts = []
        for ballot, winners in self._votes(X):
            shares = self.model_.shares(ballot)
            best = shares.max(axis=1)
            tied = np.flatnonzero((shares == best[:, None]).sum(axis=1) > 1)
            shares[tied, winners[tied]] = np.nextafter(best[tied], 1)
            parts.append(shares[:, np.argsort(self._named(np.arange(shares.shape[1])))])
        return np.concatenate(parts)

    def _answers(self, X: Any, coverage: float) -> dict[str, Array]:
        """Each prediction and its share of the vote."""
        parts, labels = [], self._model.target.values
        for ballot, winners in self._votes(X):
            own = ballot.weights * (labels[ballot.rows] == winners[ballot.owners])
            parts.append((winners, replace(ballot, weights=own).totals() / ballot.totals()))
        winners, shares = map(np.concatenate, zip(*parts, strict=True))
        return {"prediction": self._named(winners), "confidence": shares}


class AutoKNNRegressor(RegressorMixin, _Auto):  # type: ignore[misc]
    """Predicts a number for each row of a raw table, as a weighted mean over its neighbours.

    Takes the parameters of `AutoKNNClassifier`, except `class_weight`. By default it chooses by
    squared error.
    """

    def _target(self, y: Any, prints: Array) -> tuple[Target, Constraints]:
        if np.asarray(y).dtype.kind in "Mm":
            raise ValueError("y holds dates or durations. Convert them to numbers, such as days.")
        values = check_targets(y, len(prints), np.float64, type(self).__name__)
        return Target(column_or_1d(values, warn=True)), self._constraints()

    def predict_interval(self, X: Any, coverage: float = 0.9) -> NDArray[np.float64]:
        """Lower and upper limits, of shape (rows, 2), that hold this share of true targets.

        They are conformal: set by the errors on held-out rows, and wider where neighbours disagree.
        They are infinite if there were too few such rows to promise the coverage.
        """
        if not 0 < coverage < 1:
            raise ValueError(f"coverage must be between 0 and 1, such as 0.9, not {coverage!r}.")
        answers = self._answers(X, coverage)
        return np.column_stack([answers["lower"], answers["upper"]])

    def _answers(self, X: Any, coverage: float) -> dict[str, Array]:
        """Each prediction and its interval."""
        check_is_fitted(self)
        held, model, parts = self._held_out, self._model, []
        errors = abs(model.target.values[held.rows] - held.predictions)
        floor = errors.mean() / 2 or 1  # where neighbours agree, they can still be wrong
        ratios = np.append(np.sort(errors / (held.spreads + floor)), np.inf)
        ratio = ratios[math.ceil(coverage * len(ratios)) - 1]
        for found in self._searches(X, SPREAD_NEIGHBOURS):
            means = self.model_.outcome(self.model_.ballot(found))
            reach = ratio * (model.spreads(found) + floor)
            parts.append([means, means - reach, means + reach])
        return dict(zip(("prediction", "lower", "upper"), np.hstack(parts), strict=True))
