"""Classifiers and regressors."""

import warnings
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn import neighbors
from sklearn.utils._param_validation import StrOptions

from nearkin.index import Index
from nearkin.models.estimators.base import Indexed, constraints
from nearkin.models.estimators.by_count import ByCount
from nearkin.models.estimators.by_radius import ByRadius
from nearkin.models.estimators.targets import (
    check_targets,
    class_weights,
    encode_labels,
    row_weights,
)
from nearkin.models.voting import Ballot, cast_votes

TIES = [StrOptions({"first", "nearest"})]


class _Voting(Indexed):
    weights: Any
    _voters: Any
    _admit: Any
    _y: NDArray[Any]
    _row_weights: list[NDArray[np.float64] | None]  # for each output of a classifier

    def _fit_weights(self, index: Index, row_weights: list[NDArray[np.float64] | None]) -> None:
        if self.weights == "distance" and self.metric in ("inner_product", "dot"):
            raise ValueError("weights='distance' needs distances of 0 or more, not inner products.")
        self._row_weights = row_weights
        may_vote = np.array([weights is None or weights > 0 for weights in row_weights]).any(0)
        self._admit(index, None if may_vote.all() else may_vote)

    def to_state(self) -> dict[str, Any]:
        return {**super().to_state(), "targets": self._y, "row_weights": self._row_weights}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        model = super().from_state(state)
        count = len(model._index)
        model._y = check_targets(state["targets"], count, None, cls.__name__)
        model._fit_weights(model._index, [row_weights(own, count) for own in state["row_weights"]])
        return model

    def _ballots(self, X: Any) -> Iterator[Ballot]:
        found, k = self._voters(X)
        for by_row in self._row_weights:
            ballot = cast_votes(found, self.weights, by_row, k)
            silent = (ballot.totals() == 0) & (found[0] > 0)
            if silent.any():
                query = silent.argmax()
                if np.isnan(found[1][found[0][:query].sum()]):
                    raise ValueError(
                        f"Query {query} is at an undefined distance from every row, so it gets no "
                        "vote. With nan_euclidean, it shares no known column with any of them."
                    )
                raise ValueError(
                    "All neighbors of some sample is getting zero weights. Please modify 'weights' "
                    "to avoid this case if you are using a user-defined function. The first is "
                    f"query {query}."
                )
            yield ballot


class _Regressor(_Voting):
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Index the rows of X and keep their targets. `sample_weight` multiplies a row's vote."""
        index = self._fit_rows(X)
        self._y = check_targets(y, len(index), np.float64, type(self).__name__)
        self._fit_weights(index, [row_weights(sample_weight, len(index))])
        self._index = index
        return self

    def predict(self, X: Any) -> NDArray[np.float64]:
        """The neighbours' weighted mean target. `X=None` gives leave-one-out predictions."""
        (ballot,) = self._ballots(X)
        means = [ballot.means(column) for column in self._y.reshape(len(self._y), -1).T]
        if np.isnan(means[0]).any():
            message = (
                "One or more samples have no neighbors within specified radius; predicting NaN."
            )
            warnings.warn(message, stacklevel=2)
        return means[0] if self._y.ndim == 1 else np.column_stack(means)


class _Classifier(_Voting):
    class_weight: Any = None
    ties: str
    classes_: Any

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Index the rows of X and keep their labels. `sample_weight` multiplies a row's vote."""
        index = self._fit_rows(X)
        classes, codes = encode_labels(check_targets(y, len(index), None, type(self).__name__))
        self.outputs_2d_ = len(classes) > 1
        self.classes_, self._y = (classes, codes) if self.outputs_2d_ else (classes[0], codes[:, 0])
        by_row = row_weights(sample_weight, len(index))
        self._fit_weights(
            index, [class_weights(self.class_weight, *own, by_row) for own in self._outputs()]
        )
        self._fit_outliers()
        self._index = index
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """The class with the most votes. `X=None` gives leave-one-out predictions."""
        columns = []
        for output, ballot in enumerate(self._ballots(X)):
            classes, codes = self._outputs()[output]
            columns.append(classes[ballot.winners(codes, len(classes), self.ties == "nearest")])
            for queries, label in self._outliers(ballot, output):
                columns[-1][queries] = label
        return np.column_stack(columns) if self.outputs_2d_ else columns[0]

    def predict_proba(self, X: Any) -> Any:
        """Each class's share of the vote; a list of such tables if there are several outputs."""
        tables = []
        for output, ballot in enumerate(self._ballots(X)):
            classes, codes = self._outputs()[output]
            tables.append(ballot.shares(codes, len(classes)))
            for queries, label in self._outliers(ballot, output):
                tables[-1][queries] = classes == label
        return tables if self.outputs_2d_ else tables[0]

    def to_state(self) -> dict[str, Any]:
        return {**super().to_state(), "classes": [classes for classes, _ in self._outputs()]}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        model, classes = super().from_state(state), state["classes"]
        model.outputs_2d_ = len(classes) > 1
        model.classes_ = classes if model.outputs_2d_ else classes[0]
        if not all(codes.min() >= 0 and codes.max() < len(own) for own, codes in model._outputs()):
            raise ValueError("a row's class is not among the classes")
        return model

    def _outputs(self) -> list[tuple[Any, Any]]:
        """Each output's classes, and the class number of each training row."""
        if self.outputs_2d_:
            return list(zip(self.classes_, self._y.T, strict=True))
        return [(self.classes_, self._y)]

    def _fit_outliers(self) -> None:
        """Decide what queries without neighbours get. With k neighbours there are none."""

    def _outliers(self, ballot: Ballot, output: int) -> list[tuple[Any, Any]]:
        """Such queries with their label, if there are any."""
        return []


class KNeighborsRegressor(_Regressor, ByCount, neighbors.KNeighborsRegressor):  # type: ignore[misc]
    """The mean of the k nearest rows' targets. See `sklearn.neighbors.KNeighborsRegressor`."""

    _parameter_constraints = constraints(neighbors.KNeighborsRegressor)


class RadiusNeighborsRegressor(_Regressor, ByRadius, neighbors.RadiusNeighborsRegressor):  # type: ignore[misc]
    """The mean of the targets within a radius. See `sklearn.neighbors.RadiusNeighborsRegressor`."""

    _parameter_constraints = constraints(neighbors.RadiusNeighborsRegressor)


class KNeighborsClassifier(_Classifier, ByCount, neighbors.KNeighborsClassifier):  # type: ignore[misc]
    """A vote of the k nearest rows.

    Takes the parameters of `sklearn.neighbors.KNeighborsClassifier`, and two more.

    Parameters
    ----------
    class_weight : "balanced", dict or None
        Multiplies each class's votes. "balanced" gives all classes the same total weight.
    ties : {"first", "nearest"}
        Who wins a tied vote: the class that sorts first, as in scikit-learn, or the class with
        the nearest row, so that the names of classes do not matter.
    """

    _parameter_constraints = constraints(
        neighbors.KNeighborsClassifier,
        ties=TIES,
        class_weight=[StrOptions({"balanced"}), dict, None],
    )

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: Any = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: Any = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        class_weight: Any = None,
        ties: str = "first",
    ) -> None:
        hints = {"algorithm": algorithm, "leaf_size": leaf_size, "n_jobs": n_jobs}
        super().__init__(
            n_neighbors, weights=weights, p=p, metric=metric, metric_params=metric_params, **hints
        )
        self.class_weight, self.ties = class_weight, ties


class RadiusNeighborsClassifier(_Classifier, ByRadius, neighbors.RadiusNeighborsClassifier):  # type: ignore[misc]
    """A vote of the rows within a radius.

    Takes the parameters of `sklearn.neighbors.RadiusNeighborsClassifier`, and `ties` as
    `KNeighborsClassifier` does.
    """

    _parameter_constraints = constraints(neighbors.RadiusNeighborsClassifier, ties=TIES)

    def __init__(
        self,
        radius: float = 1.0,
        *,
        weights: Any = "uniform",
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
        given, outputs = self.outlier_label, self._outputs()
        if given is None:
            labels = None
        elif isinstance(given, str) and given == "most_frequent":
            weights = self._row_weights[0]
            labels = [classes[np.bincount(codes, weights).argmax()] for classes, codes in outputs]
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

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        model = super().from_state(state)
        model.outlier_label_ = state["outlier_labels"]
        return model

    def _outliers(self, ballot: Ballot, output: int) -> list[tuple[Any, Any]]:
        queries = np.flatnonzero(ballot.totals() == 0)
        if not len(queries):
            return []
        if self.outlier_label_ is None:
            raise ValueError(
                f"No neighbors found for test samples {queries}, so they have no class. Use a "
                "larger radius, or set outlier_label."
            )
        label = self.outlier_label_[output]
        if label not in self._outputs()[output][0]:
            message = (
                f"Outlier label {label} is not in training classes, so outliers' shares are all 0."
            )
            warnings.warn(message, stacklevel=3)
        return [(queries, label)]
