"""Read a k curve: where the model overfits, and where it underfits."""

import math
from dataclasses import dataclass

import numpy as np

from nearkin.diagnostics.finding import Finding
from nearkin.models.curve import KCurve

# Scores count as equal within a share of their size: AS_GOOD, or on few rows NOISE / √rows, which
# is the standard error of an accuracy of 0.85.
AS_GOOD, NOISE = 0.01, 0.35
CLOSED = 0.25  # the share of its widest at which the gap between the scores counts as closed


@dataclass(frozen=True, repr=False, eq=False)
class Overfitting(Finding):
    """What `overfitting` found.

    Attributes
    ----------
    best_k : int
        The k with the best validation score.
    root_n : float
        The square root of the number of rows, which is the usual rule of thumb for k.
    overfits_below, underfits_above : int or None
        The first and last k that validate about as well as the best; None at an end of the curve.
    parts_below : int or None
        From this k up, training and validation scores stay close.
    """

    title = "Choice of k"
    curve: KCurve  # in rising order of k
    best_k: int
    root_n: float
    overfits_below: int | None
    underfits_above: int | None
    parts_below: int | None


def overfitting(curve: KCurve, rows: int) -> Overfitting:
    """What a curve from `k_curve`, or an Auto estimator's `curve_`, says about so many rows."""
    order = np.argsort(curve.k)
    order = order[np.isfinite(curve.validation[order])]
    if not len(order):
        raise ValueError("The curve has no validation scores. It needs more rows.")
    ks, train, validation = curve.k[order], curve.train[order], curve.validation[order]
    best, root = int(validation.argmax()), math.sqrt(rows)
    margin = max(AS_GOOD, NOISE / root) * max(abs(validation[best]), abs(train[: best + 1]).max())
    first, last = np.flatnonzero(validation >= validation[best] - margin)[[0, -1]]
    gaps = train - validation
    apart = np.flatnonzero(gaps > max(2 * margin, CLOSED * gaps.max()))
    parts = int(ks[apart[-1] + 1]) if len(apart) and apart[-1] + 1 < len(ks) else None
    overfits = int(ks[first]) if first else None
    underfits = int(ks[last]) if last + 1 < len(ks) else None
    said = [f"Validation is best at k = {ks[best]} ({validation[best]:#.3g}); √n is {root:.0f}."]
    if overfits:
        said.append(
            f"Below k = {overfits} the model overfits: k = {ks[0]} scores {train[0]:#.3g} on its "
            f"own rows but {validation[0]:#.3g} on others."
        )
    if parts:
        said.append(f"Training and validation scores part below k = {parts}.")
    if underfits:
        said.append(
            f"Above k = {underfits} it underfits, and scores {validation[-1]:#.3g} at k = {ks[-1]}."
        )
    if not overfits and not underfits:
        said.append(f"Both k = {ks[0]} and k = {ks[-1]} do about as well, so k matters little.")
    # A curve that has been flat since half of the last k will not rise further.
    is_rising = bool(overfits) and best + 1 == len(ks) and bool(2 * ks[first] > ks[-1])
    said += ["A larger k than those tried may do better."] * is_rising
    ordered = KCurve(ks, train, validation)
    return Overfitting(
        " ".join(said), is_rising, ordered, int(ks[best]), root, overfits, underfits, parts
    )
