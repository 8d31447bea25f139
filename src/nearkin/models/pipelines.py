"""The way through a fitted estimator, or a Pipeline that ends in one, to its neighbours."""

from typing import Any

import numpy as np
from sklearn import neighbors
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from nearkin.base.checks import is_sparse
from nearkin.models.estimators import KNeighborsClassifier, KNeighborsRegressor
from nearkin.models.inputs import RowsLike
from nearkin.models.model import NeighbourModel


def steps(model: BaseEstimator) -> list[BaseEstimator]:
    """The estimators that a row goes through, in order."""
    if not isinstance(model, Pipeline):
        return [model]
    inner = (step for _, step in model.steps if step not in (None, "passthrough"))
    return [each for step in inner for each in steps(step)]


def last_step(model: BaseEstimator) -> BaseEstimator:
    return steps(model)[-1]


def with_last_step(model: BaseEstimator, last: BaseEstimator) -> BaseEstimator:
    """The same steps, but for the last."""
    if not isinstance(model, Pipeline):
        return last
    return Pipeline([*model.steps[:-1], (model.steps[-1][0], with_last_step(model[-1], last))])


def prepared(model: BaseEstimator, X: RowsLike) -> RowsLike:
    """The rows as the last step gets them."""
    for step in steps(model)[:-1]:
        X = step.transform(X)
    return X


def is_auto(estimator: BaseEstimator) -> bool:
    """Whether it makes its own coordinates from a raw table."""
    return hasattr(estimator, "coordinates")


def coordinates(model: BaseEstimator, X: RowsLike) -> RowsLike:
    """The points between which the model measures its distances."""
    last, rows = last_step(model), prepared(model, X)
    points = last.coordinates(rows) if is_auto(last) else rows
    return points if is_sparse(points) else np.asarray(points)


def metric_of(model: BaseEstimator) -> tuple[Any, dict[str, Any]]:
    """The metric between those points, and its parameters."""
    check_is_fitted(model)
    last = last_step(model)
    if is_auto(last):
        return last.metric_, {}
    given = last.effective_metric_params_.items()
    return last.effective_metric_, {name: value for name, value in given if value is not None}


def k_of(model: BaseEstimator) -> int | None:
    """The number of neighbours, if the model has one."""
    check_is_fitted(model)
    return getattr(
        last_step(model), "n_neighbors_" if is_auto(last_step(model)) else "n_neighbors", None
    )


def check_training_rows(model: BaseEstimator, count: int) -> None:
    """Refuse a table of so many rows, if it cannot be the one that the model learned from."""
    check_is_fitted(model)
    learned = last_step(model).n_samples_fit_
    if count != learned:
        raise ValueError(
            f"X has {count:,} rows, but the model learned from {learned:,}. Give its training rows."
        )


def our_namesake(estimator: BaseEstimator) -> BaseEstimator | None:
    """For a kNN classifier or regressor of scikit-learn's, an unfitted one of ours just like it."""
    for kind in KNeighborsClassifier, KNeighborsRegressor:
        if isinstance(estimator, getattr(neighbors, kind.__name__)):
            shared = kind().get_params()
            return kind(
                **{key: own for key, own in estimator.get_params().items() if key in shared}
            )
    return None


def neighbour_model(model: BaseEstimator) -> NeighbourModel | None:
    """The model in the last step, if that predicts from neighbours."""
    check_is_fitted(model)
    last = last_step(model)
    if not hasattr(last, "model_") and (ours := our_namesake(last)) is not None:
        last = ours.fit(last, last._y)  # noqa: SLF001 (scikit-learn has no public way to them)
    found = getattr(last, "model_", None)
    return found if isinstance(found, NeighbourModel) else None
