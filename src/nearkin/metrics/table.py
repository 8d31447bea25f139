"""The table of metrics: how rows are prepared, which form sums them, what the total then means."""

import enum
import functools
import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nearkin.base.arrays import Array, Matrix
from nearkin.base.checks import LARGEST_VALUE, Limits, is_sparse
from nearkin.metrics import forms, functions, preparations
from nearkin.metrics.facts import Facts, facts
from nearkin.metrics.forms import Form

# What a user can pass as `metric`: a name, a function of two rows, or a `DistanceMetric`.
MetricLike = str | Callable[..., float]

HIGHEST_POWER = 20  # above it, powers of ordinary differences leave float64's range


class Ending(enum.IntEnum):
    """How a total becomes a distance. None of them reverses the order of two totals."""

    QUOTIENT = 0  # total / divisor
    SQUARE_ROOT = 1
    ROOT = 2  # the power-th root
    ARC = 3  # the angle under a chord of the unit sphere whose square is the total
    COSINE = 4  # see `forms.cosine`


@dataclass(frozen=True, eq=False)
class Metric:
    name: str
    form: Form | None = None  # without one, the rows are compared as sets or by `function`
    ending: Ending = Ending.QUOTIENT
    divisor: float = 1.0
    ceiling: float = np.inf  # the largest distance
    power: float = 2.0
    weights: Array | None = None
    prepare: Callable[[Array], Array] | None = None  # applied to rows and queries alike
    unit: bool = False  # after that, they are scaled to length 1
    function: Callable[[Matrix, Matrix], Array] | None = (
        None  # all distances between queries and rows
    )
    frees_gil: bool = False  # `function` does, so threads help
    takes_sparse: bool = False
    # The arrays that came from the rows. They are saved, since their last bits depend on the CPU.
    learned: Mapping[str, Array] = field(default_factory=dict)

    @property
    def facts(self) -> Facts:
        return facts(self.name)

    def totals(self, rows: Array, queries: Array) -> Array:
        """The total for each pair of a row and a query, in C-contiguous float64."""
        assert self.form is not None
        terms = self.form.term(rows, queries, self.power)
        terms = terms if self.weights is None else terms * self.weights
        totals: Array = terms.max(axis=1) if self.form.is_max else terms.sum(axis=1)
        if self.form.skips_nan:
            with np.errstate(invalid="ignore"):
                totals = forms.completed(totals, forms.known(rows, queries).sum(1), rows.shape[1])
        return totals

    def report(self, totals: Array) -> Array:
        """The distances for these totals."""
        if self.ending == Ending.QUOTIENT:
            return np.asarray(totals / self.divisor + 0.0)  # never -0.0
        if self.ending == Ending.COSINE:
            return np.asarray(forms.cosine(totals))
        if self.ending == Ending.ROOT:
            return np.float_power(totals, 1 / self.power)
        if self.ending == Ending.SQUARE_ROOT:
            return np.sqrt(totals)
        # NumPy's arcsin can differ in the last bit from the C library's, which the kernels call.
        return np.array([2 * math.asin(sine) for sine in np.minimum(np.sqrt(totals) / 2, 1)])

    @property
    def limits(self) -> Limits:
        """The values for which no total overflows."""
        if self.form is None:
            return self.facts.limits
        heaviest = 1.0 if self.weights is None else max(1.0, float(self.weights.max()))
        power = max(2.0, self.power)
        largest = LARGEST_VALUE ** (2 / power) * 2 ** (2 / power - 1)
        return Limits(largest / heaviest ** (1 / max(1.0, self.power)), self.form.skips_nan)

    @property
    def is_plain(self) -> bool:
        """Whether any dense queries within `limits` get a full, final answer from an engine."""
        own = self.facts
        return not (own.takes_places or own.allows_nan or own.is_precomputed)

    def check(self, values: Matrix, what: str) -> None:
        """Refuse rows or queries that make no sense for this metric."""
        if what == "rows" and is_sparse(values) and not self.takes_sparse:
            names = ", ".join(metric.name for metric in FIXED if metric.takes_sparse)
            raise ValueError(
                f"Metric {self.name!r} not valid for sparse input. "
                f"Sparse rows take {names}, all without weights, or a function."
            )
        own = self.facts
        if own.takes_places:
            preparations.check_places(values.toarray() if is_sparse(values) else values, what)
        if own.is_precomputed and what == "rows" and values.shape[0] != values.shape[1]:
            raise ValueError(f"Precomputed matrix must be square, but has shape {values.shape}.")

    def stretch(self, columns: int) -> Array:
        """Column scales that do what the weights do."""
        return np.ones(columns) if self.weights is None else self.weights ** (1 / self.power)

    def weighted(self, weights: Array | None) -> Metric:
        assert self.form is not None
        if weights is None:
            return self
        return replace(
            self, form=replace(self.form, weighted=True), weights=weights, takes_sparse=False
        )


EUCLIDEAN = Metric("euclidean", forms.SQUARES, Ending.SQUARE_ROOT, takes_sparse=True)
MANHATTAN = Metric("manhattan", forms.GAPS, power=1.0, takes_sparse=True)
CHEBYSHEV = Metric("chebyshev", forms.WIDEST_GAP, power=1.0)
COSINE = Metric("cosine", forms.SQUARES, Ending.COSINE, ceiling=2.0, unit=True, takes_sparse=True)
FIXED = (
    EUCLIDEAN,
    MANHATTAN,
    CHEBYSHEV,
    COSINE,
    replace(COSINE, name="correlation", prepare=preparations.centre_each, takes_sparse=False),
    Metric("sqeuclidean", forms.SQUARES, takes_sparse=True),
    Metric("inner_product", forms.PRODUCTS, takes_sparse=True),
    Metric("haversine", forms.SQUARES, Ending.ARC, ceiling=np.pi, prepare=preparations.on_sphere),
    Metric("jaccard", takes_sparse=True),
    Metric("precomputed", takes_sparse=True),
)


def _minkowski(rows: Matrix, p: float = 2, w: ArrayLike | None = None) -> Metric:
    if isinstance(p, bool) or not isinstance(p, int | float | np.number) or not p > 0:
        raise ValueError(f"p must be a number above 0, not {p!r}.")
    if math.log10(rows.shape[1] + 1) / p > 100:
        raise ValueError(f"p={p} is too small: the 1/p-th power of a sum would overflow.")
    weights = None if w is None else preparations.per_column(w, "w", rows.shape[1])
    if p == np.inf:  # the limit of w ** (1 / p)
        return CHEBYSHEV.weighted(None if weights is None else np.sign(weights))
    if p in (1, 2):
        return (MANHATTAN if p == 1 else EUCLIDEAN).weighted(weights)
    if p > HIGHEST_POWER:
        return Metric(
            "minkowski",
            function=functools.partial(functions.scaled_norms, p, weights),
            frees_gil=True,
        )
    return Metric("minkowski", forms.POWERS, Ending.ROOT, power=float(p)).weighted(weights)


def _hamming(rows: Matrix, w: ArrayLike | None = None) -> Metric:
    weights = None if w is None else preparations.per_column(w, "w", rows.shape[1])
    divisor = float(rows.shape[1] if weights is None else weights.sum() or 1)
    return Metric("hamming", forms.UNEQUAL, divisor=divisor).weighted(weights)


def _seuclidean(rows: Matrix, V: ArrayLike | None = None) -> Metric:
    metric = _with_precisions(rows.shape[1], preparations.precisions(rows, V))
    return metric if V is None else replace(metric, learned={})


def _with_precisions(columns: int, weights: Array) -> Metric:
    weights = preparations.per_column(weights, "weights", columns)
    return replace(EUCLIDEAN, name="seuclidean", learned={"weights": weights}).weighted(weights)


def _mahalanobis(rows: Matrix, VI: ArrayLike | None = None, V: ArrayLike | None = None) -> Metric:
    whiten = preparations.whitener(rows, VI, V)
    if whiten is None:  # not a distance, strictly, but SciPy and scikit-learn compute it
        return _from_scipy("mahalanobis", rows, VI=np.array(VI, np.float64))
    return _with_axes(rows.shape[1], whiten.origin, whiten.axes)


def _with_axes(columns: int, origin: Array, axes: Array) -> Metric:
    learned = {"origin": np.array(origin, np.float64), "axes": np.array(axes, np.float64)}
    if np.shape(origin) != (columns,) or np.shape(axes) != (columns, columns):
        raise ValueError(f"the metric's axes do not suit {columns} columns")
    whiten = preparations.Whitener(**learned)
    return replace(
        EUCLIDEAN, name="mahalanobis", prepare=whiten, takes_sparse=False, learned=learned
    )


def _from_scipy(name: str, rows: Matrix, **parameters: Any) -> Metric:
    return Metric(
        name, function=functools.partial(functions.from_scipy, name, parameters), frees_gil=True
    )


def _fixed(metric: Metric, rows: Matrix, w: ArrayLike | None = None) -> Metric:
    if w is None:
        return metric
    weights = preparations.per_column(w, "w", rows.shape[1])
    if metric.name in ("correlation", "cosine", "jaccard"):
        return _from_scipy(metric.name, rows, w=weights)
    if metric.name in ("inner_product", "haversine", "precomputed"):
        raise ValueError(f"metric={metric.name!r} does not go with ['w'].")
    return metric.weighted(weights)


def _nan_euclidean(rows: Matrix, missing_values: float = np.nan) -> Metric:
    metric = Metric("nan_euclidean", forms.KNOWN_SQUARES, Ending.SQUARE_ROOT)
    if np.isnan(missing_values):
        return metric
    return replace(metric, prepare=functools.partial(preparations.as_missing, missing_values))


# Each maker takes the training rows, then the metric's own parameters.
METRICS: dict[str, Callable[..., Metric]] = {
    **{metric.name: functools.partial(_fixed, metric) for metric in FIXED},
    **{
        name: functools.partial(_from_scipy, name)
        for name in ("braycurtis", "canberra", *functions.BOOLEAN)
    },
    "hamming": _hamming,
    "mahalanobis": _mahalanobis,
    "minkowski": _minkowski,
    "nan_euclidean": _nan_euclidean,
    "seuclidean": _seuclidean,
    "pyfunc": lambda rows, func, **parameters: find_metric(func, None, parameters, rows),
}
RESTORERS: dict[str, Callable[..., Metric]] = {
    "seuclidean": _with_precisions,
    "mahalanobis": _with_axes,
}
POWERS = {"manhattan": 1, "euclidean": 2, "chebyshev": np.inf}  # these take weights too


def find_metric(
    metric: MetricLike, p: float | None, parameters: Mapping[str, Any] | None, rows: Matrix
) -> Metric:
    """The table's row for what a user passed, with anything that it learns from checked `rows`."""
    parameters = dict(parameters or {})
    if hasattr(metric, "pairwise"):  # scikit-learn's DistanceMetric
        return Metric(type(metric).__name__, function=metric.pairwise, takes_sparse=True)
    if callable(metric):
        return Metric(
            "function",
            function=functools.partial(functions.each_pair, metric, parameters),
            takes_sparse=True,
        )
    name = facts(metric).name
    if name not in METRICS:
        raise ValueError(f"Unknown metric {metric!r}. Choose from {', '.join(sorted(METRICS))}.")
    powers = {
        power for power in (p, parameters.pop("p", None), POWERS.get(name)) if power is not None
    }
    if len(powers) > 1 or (powers and name not in (*POWERS, "minkowski")):
        raise ValueError(
            f"metric={metric!r} does not go with p = {' and '.join(map(str, powers))}. "
            "Give one power, with metric='minkowski'."
        )
    if powers:
        name, parameters["p"] = "minkowski", powers.pop()
    if is_sparse(rows) and facts(name).scales_columns:
        Metric(name).check(rows, "rows")
    try:
        _signature(name).bind(rows, **parameters)
    except TypeError:
        given = sorted(parameters.keys() - {"p"})
        raise ValueError(
            f"metric={metric!r} does not go with metric_params holding {given}."
        ) from None
    return METRICS[name](rows, **parameters)


@functools.cache
def _signature(name: str) -> inspect.Signature:
    return inspect.signature(METRICS[name])


def restore_metric(name: str, learned: Mapping[str, Array], columns: int) -> Metric:
    """The metric whose `learned` these were."""
    return RESTORERS[facts(name).name](columns, **learned)
