"""Find cells by repeated 2-means on a sample, and the cell that any row belongs to."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.base.arrays import Floats, Ints
from nearkin.engines.dense.space import NormedSpace, dot, offset_from
from nearkin.engines.distance import LANES
from nearkin.jit.memory import Bundle
from nearkin.jit.routines import inlined, routine
from nearkin.jit.runtime import kernel
from nearkin.jit.vector import choose, greater, lesser, load, store

SPLIT_ROUNDS = 3
OUTLYING = 3  # times the mean distance from the centre


@dataclass
class Planes(Bundle):
    """A binary tree that leads to cells. A negative child c stands for cell ~c."""

    normals: Floats
    heights: Floats
    children: Ints


def bisect(
    space: NormedSpace, sample: Floats, wanted: int
) -> tuple[Planes, list[NDArray[np.int64]]]:
    """Planes that cut a padded sample into about `wanted` cells, and each cell's members."""
    # Outliers get split off one at a time, so the depth needs a limit.
    largest, deepest = 1.4 * len(sample) / wanted, 2 * wanted.bit_length() + 2
    normals: list[Floats] = []
    heights, children, cells = [], [], []
    poles = np.zeros((3, sample.shape[1]))

    def grow(members: NDArray[np.int64], depth: int) -> int:
        if len(members) > largest and depth < deepest:
            normal = np.empty(sample.shape[1])
            cut, height = _split(space, sample, members, poles, normal)
            if 0 < cut < len(members):
                node = len(normals)
                normals.append(normal)
                heights.append(height)
                children.append([0, 0])
                children[node] = [grow(members[:cut], depth + 1), grow(members[cut:], depth + 1)]
                return node
        cells.append(members)
        return -len(cells)

    grow(np.arange(len(sample)), 0)
    links = np.array(children, np.int32).reshape(-1, 2)
    return Planes(
        np.reshape(normals, (-1, sample.shape[1])), np.array(heights, float), links
    ), cells


@routine
def _blend(mean: Floats, row: Floats, share: float) -> None:
    """Move `mean` this share of the way to `row`."""
    for at in range(0, len(mean), LANES):
        store(mean, at, load(mean, at, LANES) * (1 - share) + load(row, at, LANES) * share)


@kernel
def _split(space: NormedSpace, sample: Floats, members: Any, poles: Floats, normal: Floats) -> Any:
    """Part `members` in two. Returns the first part's size, and the plane's height."""
    farthest, seed = -1.0, sample[members[len(members) // 2]]
    for at in range(lesser(len(members), 8)):  # the farthest of a few is seldom an outlier
        norm = offset_from(space, seed, sample[members[at]], normal)
        if norm > farthest:
            farthest = norm
            _blend(poles[1], sample[members[at]], 1.0)
    _blend(poles[0], seed, 1.0)
    cut, height = 0, 0.0
    for _ in range(SPLIT_ROUNDS):
        offset_from(space, poles[0], poles[1], normal)
        offset_from(space, poles[2], normal, normal)  # from zero: stretches it for unstretched rows
        height, cut = 0.5 * (dot(normal, poles[0]) + dot(normal, poles[1])), 0
        for at in range(len(members)):
            row = sample[members[at]]
            if dot(normal, row) > height:
                _blend(poles[1], row, 1 / (at + 1 - cut))
            else:
                _blend(poles[0], row, 1 / (cut + 1))
                members[at], members[cut] = members[cut], members[at]
                cut += 1
    return cut, height


@kernel
def find_centre(
    space: NormedSpace, sample: Floats, members: Any, norms: Floats, scratch: Floats, centre: Floats
) -> None:
    """The mean of `members`, less those so far out that they would drag it along.

    `norms` and `centre` start as zeros.
    """
    limit = np.inf
    for _ in range(4):
        kept, summed, farthest = 0, 0.0, 0.0
        for at in range(len(members)):
            if norms[at] <= limit:
                kept += 1
                _blend(centre, sample[members[at]], 1 / kept)
        for at in range(len(members)):
            if norms[at] <= limit:
                norms[at] = offset_from(space, centre, sample[members[at]], scratch)
                summed, farthest = summed + norms[at], greater(farthest, norms[at])
        limit = lesser(limit, OUTLYING * summed / kept)
        if farthest <= limit:
            return


@inlined
def home(planes: Planes, row: Floats) -> int:
    """The cell that a padded row belongs to."""
    node = 0 if len(planes.heights) else -1
    while node >= 0:
        is_above = dot(planes.normals[node], row) > planes.heights[node]
        node = choose(is_above, planes.children[node][1], planes.children[node][0])
    return ~node


@kernel
def find_homes(planes: Planes, queries: Floats, homes: NDArray[np.uint16]) -> None:
    """The cell of each padded query."""
    for at in range(len(queries)):
        homes[at] = home(planes, queries[at])
