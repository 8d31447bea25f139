"""Charts of scores and of distances."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator, PercentFormatter, StrMethodFormatter
from numpy.typing import ArrayLike
from scipy.stats import beta
from sklearn.base import BaseEstimator, is_classifier

from nearkin import diagnostics
from nearkin.base.arrays import Array
from nearkin.diagnostics.rows import sample
from nearkin.models.curve import KCurve
from nearkin.models.inputs import RowsLike
from nearkin.models.tuning import AutoKNNClassifier
from nearkin.plot import style

DASHES = ("-", "--", "-.", ":")
UNIFORM_DIMENSIONS, UNIFORM_ROWS = (2, 10, 100, 1000), 500
DRAWN_ERRORS, WORST_ERRORS = 1500, 300
MOST_BINS, BIN_ROWS = 10, 30


def k_curve(curve: KCurve, rows: int, ax: Axes | None = None, *, score: str = "score") -> Axes:
    """Training and validation scores by k, with the best k and the square root of `rows` marked.

    `curve` is from `nearkin.k_curve`, or an Auto estimator's `curve_`. `score` labels the y axis.
    """
    found = diagnostics.overfitting(curve, rows)
    axes, ks = _chart(ax), found.curve.k
    axes.plot(ks, found.curve.train, "--", color=style.colour(1), lw=2, label="training rows")
    axes.plot(ks, found.curve.validation, color=style.colour(0), lw=2, label="validation rows")
    best = found.curve.validation.max()
    axes.plot(found.best_k, best, "o", color=style.INK, label=f"best, k = {found.best_k}")
    axes.axvline(found.root_n, color=style.FAINT, ls=":", label=f"√n = {found.root_n:.0f}")
    zones = [(ks[0], found.overfits_below, "overfits", "left")]
    zones += [(ks[-1], found.underfits_above, "underfits", "right")]
    for end, edge, name, side in zones:
        if edge:
            axes.axvspan(end, edge, color=style.FAINT, alpha=0.1, lw=0)
            where = axes.get_xaxis_transform()
            axes.text(end, 0.98, f" {name} ", transform=where, ha=side, va="top", color=style.FAINT)
    # Most happens at small k, and √n can lie far beyond the last.
    axes.set_xscale("log")
    ticks = np.outer(10 ** np.arange(7), [1, 2, 5]).ravel()
    axes.set_xticks(ticks[(ticks >= min(ks[0], found.root_n)) & (ticks <= axes.get_xlim()[1])])
    axes.xaxis.set(major_formatter=StrMethodFormatter("{x:,.0f}"), minor_locator=NullLocator())
    axes.margins(y=0.14)
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)
    style.label(axes, "k, the number of neighbours", score)
    return axes


def distances(tables: Mapping[str, RowsLike] | None = None, ax: Axes | None = None) -> Axes:
    """How distances crowd around their mean as dimensions are added.

    `tables` gives a name to each table, which is standardised. The default is uniform random rows
    of 2, 10, 100 and 1,000 columns.
    """
    if tables is None:
        random = np.random.default_rng(0)
        tables = {f"{d:,} columns": random.random((UNIFORM_ROWS, d)) for d in UNIFORM_DIMENSIONS}
    found = {name: diagnostics.dimension(table) for name, table in tables.items()}
    axes, edges, lines, names = _chart(ax), np.linspace(0, 2.5, 88), [], []
    for code, (name, each) in enumerate(found.items()):
        if not len(each.distances):
            raise ValueError(f"{name!r}: {each}")
        counts, _ = np.histogram(each.distances / each.distances.mean(), edges)
        middles, heights = (edges[1:] + edges[:-1]) / 2, counts / counts.max()
        colour, dashes = style.colour(code), DASHES[code % len(DASHES)]
        lines += axes.plot(middles, heights, ls=dashes, color=colour, lw=2)
        axes.fill_between(middles, heights, color=colour, alpha=0.12, lw=0)
        names.append(f"{style.short(name)}: {each.contrast:.0%}")
    axes.set(xlim=(0, edges[-1] + 0.2), ylim=(0, 1.15))
    style.legend(axes, lines, names, title="nearest ÷ typical", loc="upper right", alignment="left")
    style.label(axes, "distance between two rows ÷ mean distance", "pairs of rows ÷ peak")
    return axes


def calibration(
    model: BaseEstimator, X: RowsLike = None, y: RowsLike = None, ax: Axes | None = None
) -> Axes:
    """How often things happen, against the probability that a classifier gave them.

    Rows are sorted by probability into up to ten equal bins, each with a 90% range. With two
    classes it shows the rarer one; with more, whichever class each row was predicted to have.

    Parameters
    ----------
    model : a fitted classifier
    X, y : rows that it did not learn from, and their classes
        For an `AutoKNNClassifier`, the default is its own held-out rows.
    """
    chances, happened, event = _events(model, X, y)
    order = np.argsort(chances, kind="stable")
    bins = np.array_split(order, int(np.clip(len(order) // BIN_ROWS, 1, MOST_BINS)))
    starts = np.unique([chances[rows[0]] for rows in bins])  # equal probabilities share a bin
    places = np.searchsorted(starts, chances, "right") - 1
    sizes, hits = np.bincount(places), np.bincount(places, happened)
    said, seen = np.bincount(places, chances) / sizes, hits / sizes
    low, high = beta.ppf([[0.05], [0.95]], hits + 0.5, sizes - hits + 0.5)  # Jeffreys' interval
    low, high = np.minimum(low, seen), np.maximum(high, seen)
    axes = _chart(ax)
    axes.plot([0, 1], [0, 1], ":", color=style.FAINT, label="perfectly calibrated")
    axes.vlines(said, low, high, color=style.colour(0), lw=1, alpha=0.6)
    label = f"{len(order):,} {'held-out ' * (X is None)}rows, with 90% ranges"
    axes.plot(said, seen, "o-", color=style.colour(0), lw=2, label=label)
    least, most = min(low.min(), said.min()), max(high.max(), said.max())
    limits = least - 0.04 * (most - least), most + 0.04 * (most - least)
    axes.set(xlim=limits, ylim=limits)
    for axis in axes.xaxis, axes.yaxis:
        axis.set_major_formatter(PercentFormatter(1))
    axes.legend(loc="upper left", frameon=False)
    style.label(axes, f"probability of {event}", "how often it was so")
    return axes


def _events(model: BaseEstimator, X: RowsLike, y: RowsLike) -> tuple[Array, Array, str]:
    """For each row, a probability and whether that came true; and what it was a probability of."""
    if not is_classifier(model):
        raise TypeError("Only a classifier gives probabilities. For a regressor, use residuals.")
    if X is not None and y is not None:
        table, truth = model.predict_proba(X), np.asarray(y).ravel()
        if len(truth) != len(table):
            raise ValueError(f"X has {len(table):,} rows but y has {len(truth):,}.")
        chances, predictions = table.max(axis=1), model.classes_[table.argmax(axis=1)]
    elif (
        X is None and isinstance(model, AutoKNNClassifier) and model.summary().log_loss is not None
    ):
        chances, (_, truth, predictions) = model.held_out_confidences_, model.held_out_
    else:
        raise ValueError("Give X and y: rows that the model did not learn from, and their classes.")
    if len(model.classes_) > 2:
        return chances, predictions == truth, "the predicted class"
    rarer = min(model.classes_, key=lambda label: (truth == label).sum())
    return np.where(predictions == rarer, chances, 1 - chances), truth == rarer, style.short(rarer)


def residuals(truth: ArrayLike, predictions: ArrayLike, ax: Axes | None = None) -> Axes:
    """Each row's error against its prediction. Give rows that the model did not learn from."""
    truth, predictions = np.asarray(truth, np.float64), np.asarray(predictions, np.float64)
    if truth.ndim != 1 or truth.shape != predictions.shape:
        raise ValueError(
            f"Give one prediction per target, not shapes {predictions.shape} and {truth.shape}."
        )
    axes, rows = _chart(ax), drawn_errors(truth - predictions)
    errors = (truth - predictions)[rows]
    axes.scatter(predictions[rows], errors, s=12, color=style.colour(0), alpha=0.5, linewidths=0)
    axes.locator_params(nbins=5)
    axes.ticklabel_format(useOffset=False)
    axes.axhline(0, color=style.INK, lw=1)
    note = f"\n({len(rows):,} of {len(truth):,} rows: the {WORST_ERRORS} worst, and a sample)"
    note *= len(rows) < len(truth)
    style.label(axes, f"predicted{note}", "actual − predicted")
    return axes


def drawn_errors(errors: Array) -> Array:
    """The rows that `residuals` draws, in order: those with the largest errors, and a sample."""
    order = np.argsort(-abs(errors), kind="stable")
    worst, rest = order[:WORST_ERRORS], np.sort(order[WORST_ERRORS:])
    return np.union1d(worst, rest[sample(len(rest), DRAWN_ERRORS - WORST_ERRORS)])


def _chart(ax: Axes | None) -> Axes:
    axes: Axes = style.new_axes(6.2, 4) if ax is None else ax
    axes.spines[["top", "right"]].set_visible(False)
    return axes
