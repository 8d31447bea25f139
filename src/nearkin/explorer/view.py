"""The data of the two-column view. It holds no cell that the view cannot show."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.stats import rankdata

from nearkin.base.arrays import Array
from nearkin.diagnostics.rows import numbers, sample_by_class
from nearkin.explorer.columns import NUMBER_KINDS, harmless, number_column
from nearkin.explorer.targets import Targets
from nearkin.models.tuning import Auto
from nearkin.tables.frames import Table

SHOWN_ROWS, OFFERED_COLUMNS = 5000, 12
FEW_VALUES = 8  # a column with no more makes a poor first picture
ALIGNED = 0.9  # so do two columns with this rank correlation
FIRST_K, LARGEST_K = 15, 100
METRICS = "euclidean", "manhattan", "chebyshev"  # as in knn.js


def view_data(
    model: Auto, table: Table, targets: Targets, columns: Sequence[str] | None
) -> dict[str, Any] | None:
    """None if there are not two columns of numbers. It opens with the user's k and metric."""
    codes = targets.values if targets.labels else np.zeros(len(table), np.intp)
    rows = sample_by_class(codes, SHOWN_ROWS)
    names = _best_columns(model, table, rows) if columns is None else _checked(columns)
    if len(names) < 2:
        return None
    k = int(model.n_neighbors or min(math.isqrt(len(rows)) | 1, FIRST_K))
    kept, every = np.bincount(codes[rows], minlength=codes.max() + 1), np.bincount(codes)
    return {
        "columns": [_column(name, numbers(table[name])[rows]) for name in names],
        "targets": targets.values[rows].tolist(),
        "lines": targets.lines[rows].tolist(),
        "k": k,
        "largestK": max(k, LARGEST_K),
        "metric": model.metric if model.metric in METRICS else METRICS[0],
        "favoursRare": bool((kept / every > 1.5 * len(rows) / len(table)).any()),
    }


def _best_columns(model: Auto, table: Table, rows: Array) -> list[str]:
    """The heaviest first, except that the first two should make a good picture."""
    weights = model.column_weights_
    offered = itertools.islice(harmless(model, table, NUMBER_KINDS), 20 * OFFERED_COLUMNS)
    cells = {name: numbers(table[name])[rows] for name in offered}
    distinct = {name: len(np.unique(own[own == own])) for name, own in cells.items()}
    names = [name for name in cells if distinct[name] > 1]
    names.sort(key=lambda name: (distinct[name] <= FEW_VALUES, -weights[name]))
    names = names[:OFFERED_COLUMNS]
    for at, name in enumerate(names[1:], 1):
        if distinct[name] > FEW_VALUES and _differ(cells[names[0]], cells[name]):
            names.insert(1, names.pop(at))
            break
    return names


def _differ(first: Array, second: Array) -> bool:
    """Whether rows have both columns, and do not lie along a line."""
    ranks = rankdata(np.array([first, second])[:, ~np.isnan(first + second)], axis=1)
    are_varied = ranks.size and np.ptp(ranks, axis=1).all()
    return bool(are_varied and abs(np.corrcoef(ranks)[0, 1]) < ALIGNED)


def _checked(columns: Sequence[str]) -> list[str]:
    names = [columns] if isinstance(columns, str) else list(dict.fromkeys(columns))
    if len(names) == 1:
        raise ValueError(f"The view needs two columns or more, not only {names[0]!r}.")
    return names


def _column(name: str, values: Array) -> dict[str, Any]:
    if np.isnan(values).all():
        raise ValueError(f"Column {name!r} holds no numbers, so it cannot be an axis.")
    return number_column(name, values)
