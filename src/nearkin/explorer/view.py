"""All the data that the page's script gets. It holds no cell that the view cannot show."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_hex
from scipy.stats import rankdata
from sklearn.base import is_classifier
from sklearn.preprocessing import StandardScaler

from nearkin.base.arrays import Array
from nearkin.diagnostics.rows import coded_targets, numbers, sample
from nearkin.models.inputs import RowsLike
from nearkin.models.tuning import Auto
from nearkin.plot import style
from nearkin.tables.frames import Table
from nearkin.tables.identifiers import identity

SHOWN_ROWS, OFFERED_COLUMNS = 5000, 12
FEW_VALUES = 8  # a column with no more makes a poor first picture
ALIGNED = 0.9  # so do two columns with this rank correlation
FIRST_K, LARGEST_K = 15, 100
RAMP_STEPS = 128


def view_data(
    model: Auto, table: Table, y: RowsLike, columns: Sequence[str] | None
) -> dict[str, Any] | None:
    """None if there are not two columns of numbers to show."""
    rows = sample(len(table), SHOWN_ROWS)
    names = _best_columns(model, table, rows) if columns is None else _checked(columns)
    if len(names) < 2:
        return None
    labels, codes = coded_targets(y, len(table))
    data = {
        "columns": [_column(name, numbers(table[name])[rows]) for name in names],
        "k": min(math.isqrt(len(rows)) | 1, FIRST_K),
        "largestK": LARGEST_K,
    }
    if is_classifier(model):
        classes = [_class(label, code) for code, label in enumerate(labels)]
        return data | {"targets": codes[rows].tolist(), "classes": classes}
    ramp = list(map(to_hex, colormaps[style.COLOUR_MAP](np.linspace(0, 1, RAMP_STEPS))))
    return data | {"targets": np.array(labels, float)[codes[rows]].tolist(), "ramp": ramp}


def _best_columns(model: Auto, table: Table, rows: Array) -> list[str]:
    """The heaviest first, except that the first two should make a good picture."""
    weights = model.column_weights_
    kinds = model.kinds_
    # A model from an older file may use an identifier as a number.
    numeric = [name for name in kinds if kinds[name] in ("number", "place")]
    offered = [name for name in numeric if not identity(table, name)]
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
    scaler = StandardScaler().fit(values[:, None])
    return {
        "name": name,
        "values": np.where(np.isnan(values), np.array(None), values).tolist(),
        "mean": float(scaler.mean_[0]),
        "deviation": float(scaler.scale_[0]),
    }


def _class(label: object, code: int) -> dict[str, Any]:
    corners = (style.shape(code)[:-1] * [1, -1]).round(2)  # a screen's y runs downwards
    return {
        "name": str(label),
        "colour": style.colour(code),
        "tint": style.tint(code),
        "shape": "M" + "L".join(f"{x:zg},{y:zg}" for x, y in corners) + "Z",
    }
