"""Stand-ins for the gaps in the columns by which rows are compared.

An encoder takes a gap for the median, which sends a large row that lacks its length in among the
middling ones. Where the other numbers imply a value, that value is used instead. It is the
conditional mean under a normal distribution with the columns' correlations, and is never a fill.
"""

from dataclasses import replace

import numpy as np

from nearkin.base.arrays import Floats, Mask
from nearkin.base.threads import pieces
from nearkin.tables.column_encoders import Amount, ColumnEncoder
from nearkin.tables.frames import Column, Table

SAMPLED = 4000  # rows behind the correlations
LEAST_VARIANCE = 0.01  # along any axis; correlations from different rows can disagree
LEAST_EXPLAINED = 0.3  # share of a column's variance; with less, a gap stays a gap
CHUNK_CELLS = 2**20


def with_implied(read: Table, encoders: list[ColumnEncoder]) -> Table:
    """The encoders' columns, with those gaps closed that their other numbers account for."""
    columns = {each.column: read[each.column] for each in encoders}
    amounts = [each for each in encoders if isinstance(each, Amount)]
    if len(amounts) > 1 and any(each.has_gaps for each in amounts):
        raw = np.column_stack([columns[each.column].values for each in amounts])
        scaled = np.column_stack([each.coordinates(columns[each.column])[:, 0] for each in amounts])
        is_gap = np.isnan(raw)
        scaled[is_gap] = 0
        deviations = np.sqrt((scaled**2).sum(axis=0) / np.maximum((~is_gap).sum(axis=0), 1))
        scaled /= np.maximum(deviations, 1e-9)
        precision = _precision(scaled[:SAMPLED], ~is_gap[:SAMPLED])
        means, variances = _conditional(scaled, is_gap, precision)
        for at, encoder in enumerate(amounts):
            implied = is_gap[:, at] & (variances[:, at] < 1 - LEAST_EXPLAINED)
            if implied.any():
                # Standardising keeps the order, so sorted pairs lead back to the column's unit.
                old, new = (np.sort(own[~is_gap[:, at], at]) for own in (scaled, raw))
                raw[implied, at] = np.interp(means[implied, at], old, new)
                columns[encoder.column] = Column(encoder.column, raw[:, at].copy())
    return replace(read, columns=columns)


def _precision(scaled: Floats, is_known: Mask) -> Floats:
    """The inverse of the correlations, each taken over the rows that have both of its columns."""
    squares = np.einsum("ij,ik->jk", scaled**2, is_known * 1.0)
    correlations = np.einsum("ij,ik->jk", scaled, scaled) / np.sqrt(squares * squares.T + 1e-18)
    shared = np.einsum("ij,ik->jk", is_known * 1.0, is_known * 1.0)
    correlations *= shared / (shared + 2)  # a few rows correlate by chance
    np.fill_diagonal(correlations, 1)
    variances, axes = np.linalg.eigh(correlations)
    return np.asarray(axes / np.maximum(variances, LEAST_VARIANCE) @ axes.T)


def _conditional(scaled: Floats, is_gap: Mask, precision: Floats) -> tuple[Floats, Floats]:
    """Each gap's mean and variance. For gaps g and zeros in them, these are −P_gg⁻¹ (Px)_g and the
    diagonal of P_gg⁻¹. Rows with equally many gaps are solved together."""
    means, variances, counts = np.zeros_like(scaled), np.ones_like(scaled), is_gap.sum(axis=1)
    for count in np.unique(counts[counts > 0]).tolist():
        alike = np.flatnonzero(counts == count)
        for part in pieces(len(alike), CHUNK_CELLS // (count * len(precision))):
            rows = alike[part]
            gaps = np.nonzero(is_gap[rows])[1].reshape(-1, count)
            inverses = np.linalg.inv(precision[gaps[:, :, None], gaps[:, None]])
            pulls = np.einsum("igj,ij->ig", precision[gaps], scaled[rows])
            means[rows[:, None], gaps] = -np.einsum("igh,ih->ig", inverses, pulls)
            variances[rows[:, None], gaps] = np.einsum("igg->ig", inverses)
    return means, variances
