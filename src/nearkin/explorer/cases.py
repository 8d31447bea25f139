"""The full model's rows on the page: held-out ones and suspects, with their real neighbours."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from nearkin.base.arrays import Array, Numbers
from nearkin.diagnostics.labels import SuspectLabels
from nearkin.diagnostics.rows import numbers
from nearkin.explorer.columns import NUMBER_KINDS, SHOWN_KINDS, harmless, number_column
from nearkin.explorer.targets import Targets
from nearkin.models.tuning import Auto, AutoKNNClassifier
from nearkin.models.tuning.explanation import cell_text
from nearkin.plot.curves import drawn_errors
from nearkin.tables.frames import Column, Table, plain_objects
from nearkin.tables.reader import kinds_in_use

SHOWN_COLUMNS = 16
HELD_ROWS, ROWS_OF_A_PAIR, SUSPECTS = 800, 5, 200  # the second is for each cell of the matrix


def cases_data(
    model: Auto,
    table: Table,
    targets: Targets,
    names: Sequence[str] | None,
    suspects: SuspectLabels | None,
) -> dict[str, Any] | None:
    """With the cells of these columns, or of the heaviest harmless ones. None if it has no rows."""
    held, doubted = _held_out(model, targets), _suspects(suspects, targets)
    rows = np.unique([row for own in held + doubted for row in (own["row"], *own["voters"])])
    if not len(rows):
        return None
    places = {row: at for at, row in enumerate(rows.tolist())}
    for own in held + doubted:
        own.update(row=places[own["row"]], voters=[places[row] for row in own["voters"]])
    if names is None:
        names = list(itertools.islice(harmless(model, table, SHOWN_KINDS), SHOWN_COLUMNS))
    ids, kinds = model.named_ids_, kinds_in_use(model.readers_)
    return {
        "held": held,
        "suspects": doubted,
        "lines": targets.lines[rows].tolist(),
        "targets": targets.values[rows].tolist(),
        "columns": [
            *(_texts(model.cells_[name].take(rows)) | {"isId": True} for name in ids),
            *(_column(table[name], kinds.get(name), rows) for name in names if name not in ids),
        ],
    }


def _held_out(model: Auto, targets: Targets) -> list[dict[str, Any]]:
    """The worst first: the surest mistakes and then the least sure hits, or the largest errors."""
    if model.held_out_voters_ is None:
        return []
    (rows, _, said), (voters, distances, shares) = model.held_out_, model.held_out_voters_
    truth, said, sure = targets.values[rows], targets.coded(said), None
    if isinstance(model, AutoKNNClassifier):
        sure = model.held_out_confidences_
        order = np.lexsort((rows, np.where(said == truth, sure, -sure)))
        order = order[_kept((truth * len(targets.labels) + said)[order])]
    else:
        order = drawn_errors(truth - said)
        order = order[np.lexsort((rows[order], -abs(truth - said)[order]))]
    return [
        {
            "row": int(rows[at]),
            "prediction": said[at].item(),
            **({} if sure is None else {"sure": round(float(sure[at]), 4)}),
            "voters": voters[at, :count].tolist(),
            "distances": _rounded(distances[at, :count]),
            "shares": _rounded(shares[at, :count]),
        }
        for at, count in zip(order, (voters[order] >= 0).sum(axis=1), strict=True)
    ]


def _kept(pairs: Numbers) -> Array:
    """The first rows, and beyond those a few with each true and predicted class."""
    order = np.argsort(pairs, kind="stable")
    ranks = np.empty(len(pairs), int)
    ranks[order] = np.arange(len(pairs)) - np.searchsorted(pairs[order], pairs[order])
    return (np.arange(len(pairs)) < HELD_ROWS) | (ranks < ROWS_OF_A_PAIR)


def _suspects(found: SuspectLabels | None, targets: Targets) -> list[dict[str, Any]]:
    if found is None:
        return []
    said = targets.coded(np.array(found.suggestions[:SUSPECTS], object))
    return [
        {
            "row": int(found.rows[at]),
            "prediction": code,
            "sure": round(float(found.shares[at]), 4),
            "voters": found.neighbours[at].tolist(),
            "distances": _rounded(found.distances[at]),
        }
        for at, code in enumerate(said.tolist())
    ]


def _rounded(values: Array) -> list[float]:
    return [float(f"{value:.4g}") for value in values.tolist()]


def _column(column: Column, kind: str | None, rows: Numbers) -> dict[str, Any]:
    if kind in NUMBER_KINDS:
        return number_column(column.name, numbers(column)[rows])
    return _texts(column.take(rows)) | {"isCategory": kind == "category"}


def _texts(column: Column) -> dict[str, Any]:
    texts = [cell_text(cell, gap="") or None for cell in plain_objects(column.cells())]
    return {"name": column.name, "values": texts}
