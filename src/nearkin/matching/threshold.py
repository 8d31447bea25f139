"""How near two rows must be to count as duplicates, judged by how near rows come by chance.

A row's farther neighbours are no duplicates of it, and show how crowded its surroundings are. If
its K-th is at distance R, about K (t / R) ** D rows lie within t by chance, where the power D is
fitted to the neighbours before the K-th. The threshold is the t at which that is rare.
"""

import numpy as np

from nearkin.base.arrays import Floats, Matrix
from nearkin.index import Index

SAMPLED_ROWS = 1000
NEIGHBOURS, MAY_BE_DUPLICATES = 24, 8  # K; and the nearest of them, which say nothing of chance
BY_CHANCE, IN_ALL = 0.001, 0.1  # neighbours within the threshold: for each row, or in a small table
FARTHEST = 0.6  # times the usual R. Rows of many columns are all about equally far apart


def usual_threshold(index: Index, points: Matrix) -> float:
    """In the index's own distance, for its own rows, which are distinct."""
    count = points.shape[0]
    if count < 3:  # nothing shows what is near
        return 0.0
    some = np.unique(np.linspace(0, count - 1, SAMPLED_ROWS).astype(int))
    distances = index.search(points[some], min(NEIGHBOURS + 1, count))[0][:, 1:]
    distances = distances[distances[:, -1] > 0]
    if not len(distances):
        return 0.0
    k, reach = distances.shape[1], distances[:, -1]
    power = _power(distances, min(MAY_BE_DUPLICATES, (k + 1) // 2))
    # The most crowded tenth of the rows would otherwise decide for all.
    typical = float(np.median(reach))
    crowding = np.mean((typical / np.maximum(reach, np.quantile(reach, 0.1))) ** power)
    return typical * min(
        FARTHEST, float(max(BY_CHANCE, IN_ALL / count) / (k * crowding)) ** (1 / power)
    )


def _power(distances: Floats, rank: int) -> float:
    """From (K / rank) = (R / the distance at that rank) ** D."""
    ratio = float(np.median(distances[:, rank - 1] / distances[:, -1]))
    return float(np.log(distances.shape[1] / rank) / -np.log(np.clip(ratio, 1e-9, 0.99)))
