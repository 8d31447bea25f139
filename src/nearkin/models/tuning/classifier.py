"""`AutoKNNClassifier`: labels in and out, and probabilities."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any, ClassVar, Literal

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.validation import column_or_1d

from nearkin.base.arrays import Array, Floats
from nearkin.models.calibration import Calibration, reserve
from nearkin.models.inputs import (
    ClassWeight,
    Folds,
    RowsLike,
    Scoring,
    check_targets,
    class_weights,
    encode_labels,
)
from nearkin.models.model import Target
from nearkin.models.tuning import notices
from nearkin.models.tuning.auto import PARAMETERS, AutoEstimator
from nearkin.models.tuning.choose import Constraints
from nearkin.models.tuning.order import class_order
from nearkin.tables.inference import GivenKinds


class AutoKNNClassifier(ClassifierMixin, AutoEstimator):  # type: ignore[misc]
    """Classifies the rows of a raw table by a vote of their neighbours, with nothing to configure.

    It reads numbers, categories, dates, lists, text and gaps, and chooses every setting that is
    left at None by validation. The same rows give the same model, in any order.

    Parameters
    ----------
    n_neighbors : int, optional
        How many rows vote. By default it is chosen, up to 100.
    weights : "uniform", "distance", "gaussian" or "exponential", optional
        If both this and `n_neighbors` are given, probabilities are plain shares of that vote.
        Otherwise they are calibrated.
    metric : "euclidean", "manhattan", "chebyshev" or "cosine", optional
        The first two are tried.
    learn_weights : bool
        Whether to try learning how much each column counts.
    embed : str, optional
        A sentence model by which text is compared, as for `TableEncoder`.
    column_kinds, column_weights : dict, optional
        As for `TableEncoder`. A given weight is not learned.
    class_weight : "auto", "balanced", dict or None
        Favours classes in the decision. "auto" lifts rare ones if they are hardly ever predicted.
    cv : int, splitter or list of splits, optional
        The default is five stratified folds.
    scoring : str or scorer, optional
        The default for choosing is log loss, which is steadier than accuracy.
    n_jobs : int, optional
        The most threads to use. The default is all usable cores.
    recall : float, optional
        Predict from approximate neighbours, as `Index` finds them. The held-out score does so too.

    Attributes
    ----------
    curve_ : KCurve
        The accuracy, or for a regressor the R², for each k.

    Examples
    --------
    >>> rows = {"weight": [150, 170, 8, 6], "colour": ["green", "red", "red", "red"]}
    >>> model = AutoKNNClassifier().fit(rows, ["apple", "apple", "cherry", "cherry"])
    >>> model.predict({"weight": [7], "colour": ["red"]}).tolist()
    ['cherry']
    """

    _parameter_constraints: ClassVar[dict[str, list[object]]] = PARAMETERS | {
        "class_weight": [StrOptions({"auto", "balanced"}), dict, None]
    }

    def __init__(
        self,
        n_neighbors: int | None = None,
        *,
        weights: str | None = None,
        metric: str | None = None,
        learn_weights: bool = True,
        column_kinds: GivenKinds | None = None,
        column_weights: Mapping[Any, float] | None = None,
        embed: str | None = None,
        class_weight: ClassWeight | Literal["auto"] = "auto",
        cv: Folds = None,
        scoring: Scoring = None,
        n_jobs: int | None = None,
        recall: float | None = None,
    ) -> None:
        super().__init__(n_neighbors, weights=weights, metric=metric, learn_weights=learn_weights)
        self.column_kinds, self.column_weights, self.embed = column_kinds, column_weights, embed
        self.class_weight, self.cv, self.scoring, self.n_jobs = class_weight, cv, scoring, n_jobs
        self.recall = recall

    def _checked_targets(self, y: RowsLike, count: int) -> Array:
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
        """The classes, in the order of the columns of `predict_proba`."""
        if self._labels is None:
            raise AttributeError("classes_ is set by fit.")
        return np.sort(self._labels)

    def _target(self, truth: Array, prints: Array) -> Target:
        (classes,), codes = encode_labels(truth)
        if len(classes) < 2:
            raise ValueError(
                f"y has only one class, {classes.tolist()[0]!r}, so there is nothing to tell "
                "apart. Add rows of another class."
            )
        order = class_order(codes[:, 0], prints)
        self._labels = classes[order]
        return Target(np.argsort(order)[codes[:, 0]], len(classes))

    def _more_targets(self, truth: Array) -> tuple[Target, Array]:
        assert self._labels is not None
        (found,), codes = encode_labels(truth)
        known = self._labels.tolist()
        new = [label for label in found.tolist() if label not in known]
        for label in (each for each in new if isinstance(each, str) != isinstance(known[0], str)):
            raise ValueError(f"The label {label!r} is of another type than the class {known[0]!r}.")
        labels = np.append(self._labels, new) if new else self._labels
        places = {label: code for code, label in enumerate(labels.tolist())}
        values = np.array([places[label] for label in found.tolist()])[codes[:, 0]]
        return Target(values, len(labels)), labels

    def _constraints(self, target: Target) -> Constraints:
        assert self._labels is not None
        constraints, by_class = super()._constraints(target), None
        if self.class_weight is not None and self.class_weight != "auto":
            by_class = np.empty(target.classes)
            by_class[target.values] = class_weights(
                self.class_weight, self._labels, target.values, None
            )
            if not by_class.all():
                raise ValueError("Class weights must be above 0. Leave a class's rows out instead.")
        is_plain = self.n_neighbors is not None and self.weights is not None
        calibration = None if is_plain else Calibration(reserve=reserve(len(target)))
        return replace(
            constraints,
            may_balance=self.class_weight == "auto" and not constraints.scorer,
            start=replace(constraints.start, class_weights=by_class, calibration=calibration),
        )

    @property
    def held_out_confidences_(self) -> Floats:
        """The probability of each prediction in `held_out_`. Files of format 1 have none."""
        return self._held_out.confidences

    def predict_proba(self, X: RowsLike) -> Floats:
        """Each class's probability, in the order of `classes_`.

        The winner of a tie gets one more bit, so that `argmax` agrees with `predict`.
        """
        parts = []
        for answers in self._batches(X):
            table, winners = answers.probabilities(), answers.predictions
            best = table.max(axis=1)
            is_best = table == best[:, None]
            tied = np.flatnonzero(
                (is_best.sum(axis=1) > 1) & is_best[np.arange(len(best)), winners]
            )
            table[tied, winners[tied]] = np.nextafter(best[tied], 1)
            parts.append(table[:, np.argsort(self._named(np.arange(table.shape[1])))])
        return np.concatenate(parts)

    def answers(self, X: RowsLike, coverage: float = 0.9) -> dict[str, Array]:
        """Each row's `prediction`, and its probability as `confidence`. It gives no warnings.

        `coverage` matters only to the regressor's method of this name.
        """
        parts = [
            (each.predictions, each.probabilities_of(each.predictions))
            for each in self._batches(X, warns=False)
        ]
        winners, confidences = map(np.concatenate, zip(*parts, strict=True))
        return {"prediction": self._named(winners), "confidence": confidences}

    def score(self, X: RowsLike, y: RowsLike, sample_weight: RowsLike = None) -> float:
        """The share of rows that are predicted right. It warns of labels that match no class."""
        accuracy = float(super().score(X, y, sample_weight))
        notices.warn_of_labels(np.asarray(y), self.classes_)
        return accuracy
