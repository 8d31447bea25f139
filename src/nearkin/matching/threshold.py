"""How near two rows must be to count as duplicates, judged by how near rows come by chance.

A row's farther neighbours are no duplicates of it, and show how crowded its surroundings are. If
its K-th is at distance R, about K (t / R) ** D rows lie within t by chance, where the power D is
fitted to the neighbours before the K-th. The threshold is the t at which that is rare.
"""

import numpy as np

from nearkin.base.arrays import Floats, Matrix
from nearkin.index import Index
from nearkin.matching.columns import Compared
from nearkin.matching.space import Space

SAMPLED_ROWS = 1000
NEIGHBOURS, MAY_BE_DUPLICATES = 24, 8  # K; and the nearest of them, which say nothing of chance
BY_CHANCE, IN_ALL = 0.001, 0.1  # neighbours within the threshold: for each row, or in a small table
# The most that it can be, as a share of the usual R, by the number of varied texts and names. Names
# come in families, such as a film's sequels, so one alone is weak evidence.
FARTHEST = 0.35, 0.3, 0.45, 0.55, 0.65, 0.75
FEW_ROWS, TEXT_POWER = 50, 6.0  # so few rows cannot show D; for texts it is at least about this


def usual_threshold(index: Index, points: Matrix, space: Space, compared: Compared) -> float:
    """For the distinct points of a space, which the index holds."""
    count, columns, varied_texts = points.shape[0], len(compared.kinds), compared.varied_texts()
    if count < 3:  # nothing shows what is near
        return 0.0
    some = np.unique(np.linspace(0, count - 1, SAMPLED_ROWS).astype(int))
    distances = space.reported(index.search(points[some], min(NEIGHBOURS + 1, count))[0][:, 1:])
    distances = distances[distances[:, -1] > 0]
    if not len(distances):
        return 0.0
    k, reach = distances.shape[1], distances[:, -1]
    power = _power(distances, min(MAY_BE_DUPLICATES, (k + 1) // 2))
    if count < FEW_ROWS:
        power = max(power, TEXT_POWER * (varied_texts / columns) ** 0.5)
    # The most crowded tenth of the rows would otherwise decide for all.
    typical = float(np.median(reach))
    crowding = np.mean((typical / np.maximum(reach, np.quantile(reach, 0.1))) ** power)
    share = float(max(BY_CHANCE, IN_ALL / count) / (k * crowding)) ** (1 / power)
    return typical * min(float(share), FARTHEST[min(varied_texts, len(FARTHEST) - 1)])


def _power(distances: Floats, rank: int) -> float:
    """From (K / rank) = (R / the distance at that rank) ** D."""
    ratio = float(np.median(distances[:, rank - 1] / distances[:, -1]))
    return float(np.log(distances.shape[1] / rank) / -np.log(np.clip(ratio, 1e-9, 0.99)))
