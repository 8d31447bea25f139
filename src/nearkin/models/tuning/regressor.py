"""`AutoKNNRegressor`: numbers in and out, and intervals."""

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils.validation import column_or_1d

from nearkin.base.arrays import Array, Floats
from nearkin.models.inputs import RowsLike, check_targets
from nearkin.models.model import Target
from nearkin.models.tuning.auto import AutoEstimator
from nearkin.models.tuning.gaps import sampled_reach
from nearkin.models.tuning.table_model import SPREAD_NEIGHBOURS, Answers


class AutoKNNRegressor(RegressorMixin, AutoEstimator):  # type: ignore[misc]
    """Predicts a number for each row of a raw table, as a weighted mean over its neighbours.

    Takes the parameters of `AutoKNNClassifier`, except `class_weight`. By default it chooses by
    squared error.

    Examples
    --------
    >>> model = AutoKNNRegressor().fit({"area": [40, 60, 120]}, [100, 150, 280])
    >>> model.predict({"area": [65]}).tolist()
    [150.0]
    """

    def _checked_targets(self, y: RowsLike, count: int) -> Array:
        if np.asarray(y).dtype.kind in "Mm":
            raise ValueError("y holds dates or durations. Convert them to numbers, such as days.")
        values = check_targets(y, count, np.float64, type(self).__name__)
        return np.asarray(column_or_1d(values, warn=True))

    def _target(self, truth: Array, prints: Array) -> Target:
        return Target(truth)

    def _more_targets(self, truth: Array) -> tuple[Target, None]:
        return Target(truth), None

    def predict_interval(self, X: RowsLike, coverage: float = 0.9) -> Floats:
        """Lower and upper limits, of shape (rows, 2), that hold this share of true targets.

        They are conformal: set by the errors on held-out rows, and wider where neighbours disagree.
        For a row dated after the training rows, the errors on later rows count too. The limits are
        infinite if there were too few held-out rows to promise the coverage. If no target was
        negative, no limit is.
        """
        return np.ascontiguousarray(self._with_limits(X, coverage, warns=True)[1:].T)

    def answers(self, X: RowsLike, coverage: float = 0.9) -> dict[str, Array]:
        """Each row's `prediction`, and its interval's `lower` and `upper`, without warnings."""
        lines = self._with_limits(X, coverage, warns=False)
        return dict(zip(("prediction", "lower", "upper"), lines, strict=True))

    def _with_limits(self, X: RowsLike, coverage: float, warns: bool) -> Floats:
        if not 0 < coverage < 1:
            raise ValueError(f"coverage must be between 0 and 1, such as 0.9, not {coverage!r}.")
        batches = self._batches(X, SPREAD_NEIGHBOURS, warns)
        return np.hstack([[each.predictions, *self._limits(each, coverage)] for each in batches])

    def _limits(self, answers: Answers, coverage: float) -> tuple[Floats, Floats]:
        target, spreads = self._model.target, self._model.spreads(answers)
        reach = self._held_out.reach(target, spreads, coverage, is_bounded=False)
        if self._later and answers.is_later.any():
            later = self._later.reach(target, spreads, coverage, is_bounded=True)
            reach = np.where(answers.is_later, np.maximum(reach, later), reach)
        if len(some := np.flatnonzero(answers.queries.lost)):
            near = target.values[answers.found[1][some, :SPREAD_NEIGHBOURS]]
            errors = near - answers.predictions[some, None]
            reach[some] = np.maximum(reach[some], sampled_reach(errors, coverage))
        lower, upper = answers.predictions - reach, answers.predictions + reach
        if (is_blank := answers.is_blank & np.isfinite(reach)).any():
            low, high = np.quantile(target.values, [(1 - coverage) / 2, (1 + coverage) / 2])
            mean = target.values.mean()
            lower[is_blank], upper[is_blank] = min(low, mean), max(high, mean)
        if not self._model.settings.is_format_1 and target.values.min() >= 0:
            lower = np.maximum(lower, 0)
        return lower, upper
