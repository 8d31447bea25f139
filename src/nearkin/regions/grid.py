"""The labels of a fine grid, from predictions at few of its points.

A coarse grid is predicted and its labels are spread to the points between. Then every border is
followed until the points on both its sides have been predicted. So each border that is found is
that of the full grid; only an island that holds no coarse point can be missed.
"""

import itertools
from collections.abc import Callable

import numpy as np

from nearkin.base.arrays import Array

COARSE = 125  # the fewest coarse points along a side; a missed island is under a plot's marker
LONGEST_STRIDE = 6  # along a thin spur. Longer ones make fewer calls, for more points


def label_grid(predict: Callable[[Array], Array], side: int) -> tuple[Array, Array]:
    """The labels that `predict` gives in the unit square, and a grid of places among them."""
    seen: dict[object, int] = {}

    def ask(places: Array) -> Array:
        labels = predict(np.column_stack(np.divmod(places, side)[::-1]) / (side - 1))
        starts = np.flatnonzero(np.append(True, labels[1:] != labels[:-1]))
        codes = [seen.setdefault(label, len(seen)) for label in labels[starts]]
        is_known[places] = True
        return np.repeat(np.array(codes, np.int32), np.diff(starts, append=len(labels)))

    is_known, count = np.zeros(side * side, bool), min(side, COARSE)
    lines = np.rint(np.linspace(0, side - 1, count)).astype(int)
    nearest = np.rint(np.linspace(0, count - 1, side)).astype(int)
    coarse = ask((lines[:, None] * side + lines).ravel()).reshape(count, count)
    grid = coarse.take(nearest, axis=0).take(nearest, axis=1)
    flat, places = grid.ravel(), np.flatnonzero(_on_border(grid))
    for turn in itertools.count():
        places = places[~is_known[places]]
        if not len(places):
            break
        before, flat[places] = flat[places], ask(places)
        places = _around(places[flat[places] != before], min(1 + turn // 2, LONGEST_STRIDE), side)
    return np.array(list(seen)), grid


def _on_border(grid: Array) -> Array:
    marks, along, up = (
        np.zeros(grid.shape, bool),
        grid[:, 1:] != grid[:, :-1],
        grid[1:] != grid[:-1],
    )
    marks[:, 1:] |= along
    marks[:, :-1] |= along
    marks[1:] |= up
    marks[:-1] |= up
    return marks


def _around(places: Array, reach: int, side: int) -> Array:
    steps, marks = np.arange(-reach, reach + 1), np.zeros((side, side), bool)
    ys, xs = (np.clip(each[:, None] + steps, 0, side - 1) for each in np.divmod(places, side))
    marks[ys[:, :, None], xs[:, None]] = True
    return np.flatnonzero(marks)
