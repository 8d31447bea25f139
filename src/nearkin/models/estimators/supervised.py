"""Classifiers and regressors: scikit-learn's conventions around a `NeighbourModel`."""

import copy
import functools
import inspect
import warnings
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, Self, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn import neighbors
from sklearn.utils._param_validation import StrOptions

from nearkin.base.arrays import Array, Floats
from nearkin.base.results import Neighbours, Ragged
from nearkin.index import Index
from nearkin.metrics.facts import facts
from nearkin.models.estimators.base import RECALL, Indexed, constraints
from nearkin.models.estimators.by_count import ByCount
from nearkin.models.estimators.by_radius import ByRadius
from nearkin.models.inputs import (
    ClassWeight,
    RowsLike,
    check_targets,
    class_weights,
    encode_labels,
    row_weights,
)
from nearkin.models.model import NeighbourModel, Searcher, Target, Vote
from nearkin.models.voting import Ballot, Weights

TIES = [StrOptions({"first", "nearest"})]


def _unlisted_sample_weight[Fit: Callable[..., object]](fit: Fit) -> Fit:
    """`fit` without `sample_weight` in the signature that `inspect` reports. It still takes it.

    Meta-estimators such as bagging look for it there. If they find it, they pass a weight of n in
    place of n copies of a row. Within a radius that is the same thing, but not among k neighbours.
    """

    @functools.wraps(fit)
    def unlisted(*arguments: object, **named: object) -> object:
        return fit(*arguments, **named)

    signature = inspect.signature(fit)
    listed = [each for each in signature.parameters.values() if each.name != "sample_weight"]
    vars(unlisted)["__signature__"] = signature.replace(parameters=listed)
    return cast(Fit, unlisted)


class _Voting(Indexed):
    # With metadata routing, weights reach `fit` after `set_fit_request(sample_weight=True)`.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"sample_weight": False}

    weights: Weights
    # `ByCount` or `ByRadius` supplies these two.
    _neighbours: Callable[[NeighbourModel, RowsLike], Neighbours | Ragged]
    _admit: Callable[[Index, NDArray[np.bool_] | None], Searcher | None]
    _y: Array  # as scikit-learn keeps it: numbers or class codes, with a column for each output

    def _get_metadata_request(self) -> Any:
        """Mark the request of `fit` as chosen, or scikit-learn asks for the weights by itself."""
        requests = super()._get_metadata_request()  # type: ignore[misc]
        requests.fit.add_request(
            param="sample_weight", alias=requests.fit.requests["sample_weight"]
        )
        return requests

    @property
    def model_(self) -> NeighbourModel:
        """The index and the targets, with the vote that the parameters now describe."""
        nearest_wins = getattr(self, "ties", None) == "nearest"
        vote = Vote(getattr(self, "n_neighbors", None), self.weights, nearest_wins)
        return NeighbourModel(self._index, self._targets, vote, self._voters)

    def queries(self, X: RowsLike) -> RowsLike:
        """X with its columns checked, as `model_` searches for it."""
        return self._searchable(X)[1]

    def voting_as(self, model: NeighbourModel) -> Self:
        """A shallow copy that predicts with the k, the targets and the voters of this model."""
        twin = copy.copy(self)
        vars(twin).update(n_neighbors=model.vote.k, _targets=model.targets, _voters=model.voters)
        return twin

    def _set_targets(self, index: Index, classes: list[int], weights: list[Floats | None]) -> None:
        """Make a `Target` of each column of `_y`, with so many classes and these row weights."""
        if self.weights == "distance" and facts(self.metric).is_signed:
            raise ValueError("weights='distance' needs distances of 0 or more, not inner products.")
        columns = self._y.reshape(len(self._y), -1).T
        self._targets = [Target(*each) for each in zip(columns, classes, weights, strict=True)]
        may_vote = np.zeros(len(index), bool)
        for own in weights:
            may_vote |= own is None or own > 0
        self._voters = self._admit(index, None if may_vote.all() else may_vote)


class _Regressor(_Voting):
    def fit(self, X: RowsLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Index the rows of X and keep their targets. `sample_weight` multiplies a row's vote."""
        index = self._fit_rows(X)
        self._keep_numbers(index, y, sample_weight)
        self._index = index
        return self

    def _keep_numbers(self, index: Index, y: ArrayLike, sample_weight: ArrayLike | None) -> None:
        self._y = check_targets(y, len(index), np.float64, type(self).__name__)
        outputs, weights = self._y[0].size, row_weights(sample_weight, len(index))
        self._set_targets(index, [0] * outputs, [weights] * outputs)

    def predict(self, X: RowsLike) -> Floats:
        """The neighbours' weighted mean target. `X=None` gives leave-one-out predictions."""
        self._check_is_fitted()
        model = self.model_
        ballot = model.ballot(self._neighbours(model, X))  # all outputs share it
        means = [model.outcome(ballot, output) for output in range(len(model.targets))]
        if np.isnan(means[0]).any():
            message = (
                "One or more samples have no neighbors within specified radius; predicting NaN."
            )
            warnings.warn(message, stacklevel=2)
        return means[0] if self._y.ndim == 1 else np.column_stack(means)

    def to_state(self) -> dict[str, Any]:
        state = super().to_state()
        return {**state, "targets": self._y, "row_weights": [self._targets[0].weights]}

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        self._keep_numbers(self._index, state["targets"], *state["row_weights"])


class _Classifier(_Voting):
    class_weight: ClassWeight = None
    ties: str
    classes_: Any  # an array, or a list of them if there are several outputs

    def fit(self, X: RowsLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Index the rows of X and keep their labels. `sample_weight` multiplies a row's vote."""
        index = self._fit_rows(X)
        classes, codes = encode_labels(check_targets(y, len(index), None, type(self).__name__))
        by_row = row_weights(sample_weight, len(index))
        outputs = zip(classes, codes.T, strict=True)
        weights = [class_weights(self.class_weight, *each, by_row) for each in outputs]
        self._keep_labels(index, classes, codes, weights)
        self._fit_outliers()
        self._index = index
        return self

    def _keep_labels(
        self, index: Index, classes: list[Array], codes: Array, weights: list[Floats | None]
    ) -> None:
        self.outputs_2d_, self._classes = len(classes) > 1, classes
        self.classes_, self._y = (
            (classes, codes) if self.outputs_2d_ else (classes[0], codes.ravel())
        )
        self._set_targets(index, list(map(len, classes)), weights)

    def predict(self, X: RowsLike) -> Array:
        """The class with the most votes. `X=None` gives leave-one-out predictions."""
        columns = []
        for model, output, ballot in self._ballots(X):
            columns.append(self._classes[output][model.outcome(ballot, output)])
            for queries, label in self._outliers(ballot, output):
                columns[-1][queries] = label
        return np.column_stack(columns) if self.outputs_2d_ else columns[0]

    def predict_proba(self, X: RowsLike) -> Floats | list[Floats]:
        """Each class's share of the vote; a list of such tables if there are several outputs."""
        tables = []
        for model, output, ballot in self._ballots(X):
            tables.append(model.shares(ballot, output))
            for queries, label in self._outliers(ballot, output):
                tables[-1][queries] = self._classes[output] == label
        return tables if self.outputs_2d_ else tables[0]

    def _ballots(self, X: RowsLike) -> Iterator[tuple[NeighbourModel, int, Ballot]]:
        """A ballot for each output, from one search."""
        self._check_is_fitted()
        model = self.model_
        found = self._neighbours(model, X)
        for output in range(len(model.targets)):
            yield model, output, model.ballot(found, output)

    def to_state(self) -> dict[str, Any]:
        state, weights = super().to_state(), [target.weights for target in self._targets]
        return {**state, "targets": self._y, "row_weights": weights, "classes": self._classes}

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        count = len(self._index)
        codes = check_targets(state["targets"], count, None, type(self).__name__)
        weights = [row_weights(own, count) for own in state["row_weights"]]
        self._keep_labels(self._index, state["classes"], codes, weights)
        if not all(
            0 <= own.values.min() <= own.values.max() < own.classes for own in self._targets
        ):
            raise ValueError("a row's class is not among the classes")

    def _fit_outliers(self) -> None:
        """Decide what queries without neighbours get. With k neighbours there are none."""

    def _outliers(self, ballot: Ballot, output: int) -> list[tuple[Array, object]]:
        """Such queries with their label, if there are any."""
        return []


class KNeighborsRegressor(_Regressor, ByCount, neighbors.KNeighborsRegressor):  # type: ignore[misc]
    """The mean of the k nearest rows' targets.

    Takes the parameters of `sklearn.neighbors.KNeighborsRegressor`, and `recall` as
    `KNeighborsClassifier` does.

    Examples
    --------
    >>> KNeighborsRegressor(n_neighbors=2).fit([[0], [1], [5]], [10, 20, 90]).predict([[0.4]])
    array([15.])
    """

    _parameter_constraints = constraints(neighbors.KNeighborsRegressor, recall=RECALL)
    fit = _unlisted_sample_weight(_Regressor.fit)

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: Weights = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: Any = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        recall: float | None = None,
    ) -> None:
        hints = {"algorithm": algorithm, "leaf_size": leaf_size, "n_jobs": n_jobs}
        super().__init__(
            n_neighbors, weights=weights, p=p, metric=metric, metric_params=metric_params, **hints
        )
        self.recall = recall


class RadiusNeighborsRegressor(_Regressor, ByRadius, neighbors.RadiusNeighborsRegressor):  # type: ignore[misc]
    """The mean of the targets within a radius. See `sklearn.neighbors.RadiusNeighborsRegressor`.

    Examples
    --------
    >>> RadiusNeighborsRegressor(radius=2).fit([[0], [1], [5]], [10, 20, 90]).predict([[0.4]])
    array([15.])
    """

    _parameter_constraints = constraints(neighbors.RadiusNeighborsRegressor)


class KNeighborsClassifier(_Classifier, ByCount, neighbors.KNeighborsClassifier):  # type: ignore[misc]
    """A vote of the k nearest rows.

    Takes the parameters of `sklearn.neighbors.KNeighborsClassifier`, and three more.

    Parameters
    ----------
    class_weight : "balanced", dict or None
        Multiplies each class's votes. "balanced" gives all classes the same total weight.
    ties : {"first", "nearest"}
        Who wins a tied vote: the class that sorts first, as in scikit-learn, or the class with
        the nearest row, so that the names of classes do not matter.
    recall : float, optional
        The share of the true neighbours that must be found on average, as for `Index`. By default
        the search is exact.

    Examples
    --------
    >>> model = KNeighborsClassifier(n_neighbors=1).fit([[10, 18], [9, 14]], ["oak", "maple"])
    >>> model.predict([[12, 16]]).tolist()
    ['oak']
    """

    _parameter_constraints = constraints(
        neighbors.KNeighborsClassifier,
        ties=TIES,
        class_weight=[StrOptions({"balanced"}), dict, None],
        recall=RECALL,
    )
    fit = _unlisted_sample_weight(_Classifier.fit)

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: Weights = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: Any = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        class_weight: ClassWeight = None,
        ties: str = "first",
        recall: float | None = None,
    ) -> None:
        hints = {"algorithm": algorithm, "leaf_size": leaf_size, "n_jobs": n_jobs}
        super().__init__(
            n_neighbors, weights=weights, p=p, metric=metric, metric_params=metric_params, **hints
        )
        self.class_weight, self.ties, self.recall = class_weight, ties, recall


class RadiusNeighborsClassifier(_Classifier, ByRadius, neighbors.RadiusNeighborsClassifier):  # type: ignore[misc]
    """A vote of the rows within a radius.

    Takes the parameters of `sklearn.neighbors.RadiusNeighborsClassifier`, and `ties` as
    `KNeighborsClassifier` does.

    Examples
    --------
    >>> model = RadiusNeighborsClassifier(radius=2).fit([[0], [1], [5]], ["a", "a", "b"])
    >>> model.predict([[4]]).tolist()
    ['b']
    """

    _parameter_constraints = constraints(neighbors.RadiusNeighborsClassifier, ties=TIES)

    def __init__(
        self,
        radius: float = 1.0,
        *,
        weights: Weights = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: Any = "minkowski",
        outlier_label: Any = None,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        ties: str = "first",
    ) -> None:
        hints = {"algorithm": algorithm, "leaf_size": leaf_size, "n_jobs": n_jobs}
        super().__init__(
            radius, weights=weights, p=p, metric=metric, metric_params=metric_params, **hints
        )
        self.outlier_label, self.ties = outlier_label, ties

    def _fit_outliers(self) -> None:
        given, outputs = self.outlier_label, list(zip(self._classes, self._targets, strict=True))
        if given is None:
            labels = None
        elif isinstance(given, str) and given == "most_frequent":
            labels = [
                classes[np.bincount(own.values, own.weights).argmax()] for classes, own in outputs
            ]
        else:
            labels = list(given) if np.ndim(given) else [given] * len(outputs)
            if len(labels) != len(outputs):
                raise ValueError(
                    f"outlier_label has {len(labels)} labels for {len(outputs)} outputs."
                )
            for label, (classes, _) in zip(labels, outputs, strict=True):
                if np.ndim(label) or np.append(classes, label).dtype != classes.dtype:
                    raise TypeError(
                        f"outlier_label {label!r} does not fit the labels' type, {classes.dtype}."
                    )
        self.outlier_label_ = labels

    def to_state(self) -> dict[str, Any]:
        return {**super().to_state(), "outlier_labels": self.outlier_label_}

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        self.outlier_label_ = state["outlier_labels"]

    def _outliers(self, ballot: Ballot, output: int) -> list[tuple[Array, object]]:
        queries = np.flatnonzero(ballot.totals() == 0)
        if not len(queries):
            return []
        if self.outlier_label_ is None:
            raise ValueError(
                f"No neighbors found for test samples {queries}, so they have no class. Use a "
                "larger radius, or set outlier_label."
            )
        label = self.outlier_label_[output]
        if label not in self._classes[output]:
            message = (
                f"Outlier label {label} is not in training classes, so outliers' shares are all 0."
            )
            warnings.warn(message, stacklevel=3)
        return [(queries, label)]
