"""Checks of the distances themselves, which need no target."""

from dataclasses import dataclass
from decimal import Decimal

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator

from nearkin.base.arrays import Array
from nearkin.base.checks import is_sparse
from nearkin.diagnostics.finding import Finding, percent
from nearkin.diagnostics.points import Points
from nearkin.diagnostics.rows import numbers, read_rows, sample
from nearkin.metrics.facts import facts
from nearkin.models.inputs import RowsLike
from nearkin.models.pipelines import coordinates, is_auto, last_step, metric_of
from nearkin.tables import TableEncoder
from nearkin.tables.frames import as_table
from nearkin.tables.wording import counted

MOVED, SWOLLEN = 0.25, 5  # units matter if they move this share, or multiply a column's so much
KEPT = 0.9  # of its share: a column that keeps so much in the model has not been scaled
PROBES, PARTNERS = 1000, 200  # rows whose distances are measured; random rows that they go to
LOCAL = 10  # neighbours behind the intrinsic dimension
CLOSE, LOST = 0.5, 0.75  # nearest over typical distance: up to one is sound; from the other, void
FAR = 1.5  # times the distance within which 99% of training rows have a neighbour


@dataclass(frozen=True, repr=False, eq=False)
class Scale(Finding):
    title = "Scale"
    before: dict[str, float]  # each column's share of the mean squared distance
    after: dict[str, float]


def scale(X: RowsLike, model: BaseEstimator | None = None) -> Scale:
    """Each column's share of the squared Euclidean distance, before and after standardising.

    Columns that are not numbers count as `TableEncoder` encodes them, both times.

    The result has the shares by name, as `before` and `after`.
    """
    table = as_table(X)
    kinds = read_rows(table, model)[1]
    raw = {
        name: float(np.nanvar(numbers(table[name]))) for name in kinds if kinds[name] == "number"
    }
    even = {name: float(variance > 0) for name, variance in raw.items()}
    if others := {name: kinds[name] for name in kinds if name not in raw}:
        encoder = TableEncoder(dict.fromkeys(table.columns, "ignore") | others).fit(table)
        for name, variance in zip(encoder.columns_, encoder.transform(table).var(0), strict=True):
            raw[name] = even[name] = raw.get(name, 0) + float(variance)
    kinds = {name: kind for name, kind in kinds.items() if name in raw}  # a place counts once
    if not any(raw.values()):
        return Scale("No column varies, so all distances are 0.", True, {}, {})
    before, after = (
        {name: each[name] / sum(each.values()) for name in kinds} for each in (raw, even)
    )
    top = max(before, key=before.__getitem__)
    moved = sum(abs(before[name] - after[name]) for name in before) / 2
    dominates = moved > MOVED or before[top] > SWOLLEN * after[top]
    is_prepared = dominates and model is not None and _evens_out(model, X, before[top])
    if not dominates:
        verdict = "The units matter little here."
    elif not is_prepared:
        verdict = "Standardise, or its unit will choose the neighbours."
    elif is_auto(last_step(model)):
        verdict = "This model standardises, so the units do not matter."
    else:
        verdict = "So it matters that the model evens out its columns."
    sentence = (
        f"As given, {top!r} makes up {percent(before[top])} of the squared distance; standardised, "
        f"{percent(after[top])}. {verdict}"
    )
    return Scale(sentence, dominates and not is_prepared, before, after)


def _evens_out(model: BaseEstimator, X: RowsLike, share: float) -> bool:
    """Whether no coordinate of the model keeps nearly this share of the squared distance."""
    metric, parameters = metric_of(model)
    if is_auto(last_step(model)) or facts(metric).scales_columns:
        return True
    points = coordinates(model, X)
    points = points.tocsr()[:PROBES].toarray() if is_sparse(points) else points
    variances = np.nanvar(points, axis=0) * parameters.get("w", 1)
    return len(variances) == 1 or bool(variances.max() < KEPT * share * variances.sum())


@dataclass(frozen=True, repr=False, eq=False)
class UniformLaws(Finding):
    title = "Uniform data"
    corner_share: float  # ε ** d
    points_to_cover: float  # (1 / 2ε) ** d; infinite beyond float64


def uniform_laws(d: int, epsilon: float = 0.1) -> UniformLaws:
    """How empty the unit cube of d dimensions is, at a Chebyshev distance of `epsilon`.

    The result has `corner_share`, ε^d, and `points_to_cover`, (1/2ε)^d.
    """
    if not (d >= 1 and 0 < epsilon <= 0.5):
        raise ValueError(f"d must be 1 or more and 0 < epsilon ≤ 0.5, not {d} and {epsilon}.")
    reach = Decimal(str(epsilon))  # a float would overflow from a few hundred dimensions
    share, points = reach ** int(d), (1 / (2 * reach)) ** int(d)
    many = f"{points:,.0f}" if points < 10**9 else f"{points:.1e}"
    sentence = (
        f"Of uniform data in d = {counted(d, 'dimension')}, a share of {share:.2g} lies within "
        f"ε = {epsilon} of a corner (ε^d), and it takes at least {many} rows to have one that near "
        "every point ((1/2ε)^d)."
    )
    return UniformLaws(sentence, False, float(share), float(points))


@dataclass(frozen=True, repr=False, eq=False)
class Dimension(Finding):
    title = "Dimension"
    coordinates: int
    intrinsic: float  # NaN, like the next two, with fewer than three distinct rows
    contrast: float  # the median over rows of nearest distance / typical distance
    spread: float  # the standard deviation of all distances / their mean
    nearest: Array  # for each measured row
    distances: Array  # from those rows to random others
    uniform: UniformLaws  # for as many coordinates


def dimension(X: RowsLike, model: BaseEstimator | None = None) -> Dimension:
    """Whether the nearest row is much nearer than any other. Equal rows count once.

    The intrinsic dimension is Levina and Bickel's maximum-likelihood estimate. It runs low above
    about 10.

    The result has `intrinsic`, the `spread` of distances, and `contrast`: nearest ÷ typical.
    """
    space = Points(X, model)
    rows, laws = space.distinct(), uniform_laws(space.width)
    if len(rows) < 3:
        sentence = "There are too few distinct rows to measure their dimension."
        none = np.empty(0)
        return Dimension(sentence, False, space.width, np.nan, np.nan, np.nan, none, none, laws)
    probes, partners = rows[sample(len(rows), PROBES)], rows[sample(len(rows), PARTNERS, seed=1)]
    near = space.index(rows).search(space.points[probes], min(LOCAL + 1, len(rows)))[0][:, 1:]
    apart, places = space.index(partners).search(space.points[probes], len(partners))
    apart[partners[places] == probes[:, None]] = np.nan
    if facts(space.metric).is_squared:
        near, apart = np.sqrt(near), np.sqrt(apart)
    with np.errstate(divide="ignore", invalid="ignore"):
        logs = np.log(near[:, -1:] / near[:, :-1])
        intrinsic = min(float(np.isfinite(logs).sum() / logs[np.isfinite(logs)].sum()), space.width)
        contrast = float(np.median(np.nan_to_num(near[:, 0] / np.nanmedian(apart, axis=1), nan=1)))
        spread = float(np.nanstd(apart) / np.nanmean(apart))
    verdict = "is well defined" if contrast < CLOSE else "is only somewhat nearer than the rest"
    sentence = (
        f"The rows fill about {intrinsic:.1f} of the {counted(space.width, 'dimension')} that they "
        f"are compared in. Distances vary by {spread:.0%} around their mean, and the nearest row "
        f"lies at {percent(contrast)} of the typical distance"
        + f" (measured from {PROBES:,} of the rows)" * (len(probes) < len(rows))
        + f", so “nearest” {verdict if contrast < LOST else 'means little'}."
    )
    figures = space.width, intrinsic, contrast, spread, near[:, 0], apart[~np.isnan(apart)]
    return Dimension(sentence, contrast >= LOST, *figures, laws)


@dataclass(frozen=True, repr=False, eq=False)
class FarQueries(Finding):
    title = "Far queries"
    queries: NDArray[np.intp]  # the far ones, farthest first
    distances: Array  # from every query to its nearest training row
    limit: float


def far_queries(X: RowsLike, queries: RowsLike, model: BaseEstimator | None = None) -> FarQueries:
    """The queries that are much farther from every row of X than its rows are from each other.

    The result has the far `queries` by number, every query's `distances`, and the `limit`.
    """
    space = Points(X, model)
    rows = space.distinct()
    index, probes = space.index(rows), space.points[rows[sample(len(rows), PROBES)]]
    limit = FAR * float(np.nanquantile(index.search(probes, min(2, len(rows)))[0][:, -1], 0.99))
    distances = index.search(space.place(queries), 1)[0][:, 0]
    far = np.argsort(-distances, kind="stable")[: np.count_nonzero(distances > limit)]
    sentence = (
        f"Far from every training row: {len(far):,} of {len(distances):,} queries, at up to "
        f"{distances[far[0]]:.3g} where {limit:.3g} is the limit. Their predictions are guesses."
        if len(far)
        else "Every query lies among the training rows."
    )
    return FarQueries(sentence, bool(len(far)), far, distances, limit)
