"""Charts of scores and of distances."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator, StrMethodFormatter
from numpy.typing import ArrayLike

from nearkin import diagnostics
from nearkin.diagnostics.rows import sample
from nearkin.models.curve import KCurve
from nearkin.models.inputs import RowsLike
from nearkin.plot import style

DASHES = ("-", "--", "-.", ":")
UNIFORM_DIMENSIONS, UNIFORM_ROWS = (2, 10, 100, 1000), 500
DRAWN_ERRORS = 1500


def k_curve(curve: KCurve, rows: int, ax: Axes | None = None, *, score: str = "score") -> Axes:
    """Training and validation scores by k, with the best k and the square root of `rows` marked."""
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


def residuals(truth: ArrayLike, predictions: ArrayLike, ax: Axes | None = None) -> Axes:
    """Each row's error against its prediction. Give rows that the model did not learn from."""
    truth, predictions = np.asarray(truth, np.float64), np.asarray(predictions, np.float64)
    if truth.ndim != 1 or truth.shape != predictions.shape:
        raise ValueError(
            f"Give one prediction per target, not shapes {predictions.shape} and {truth.shape}."
        )
    axes, rows = _chart(ax), sample(len(truth), DRAWN_ERRORS)
    errors = (truth - predictions)[rows]
    axes.scatter(predictions[rows], errors, s=12, color=style.colour(0), alpha=0.5, linewidths=0)
    axes.locator_params(nbins=6)
    axes.axhline(0, color=style.INK, lw=1)
    note = f" ({len(rows):,} of {len(truth):,} rows drawn)" * (len(rows) < len(truth))
    style.label(axes, f"predicted{note}", "actual − predicted")
    return axes


def _chart(ax: Axes | None) -> Axes:
    axes: Axes = style.new_axes(6.2, 4) if ax is None else ax
    axes.spines[["top", "right"]].set_visible(False)
    return axes
