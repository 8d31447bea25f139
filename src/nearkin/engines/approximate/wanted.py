"""Which rows a search may list. Others are passed over as if they were not in the lists."""

from dataclasses import dataclass

import numpy as np

from nearkin.base.arrays import Array, Ints, Numbers
from nearkin.engines.shortlist import is_among
from nearkin.jit.memory import Bundle
from nearkin.jit.routines import inlined


@dataclass
class Wanted(Bundle):
    """An empty array rules out no row."""

    allowed: Array  # a byte for each row
    stamps: Ints  # a row is gone if its stamp is above `alive`
    alive: int
    excluded: Numbers  # in order


EVERYONE = Wanted(np.empty(0, np.uint8), np.empty(0, np.int32), 0, np.empty(0, np.int64))


@inlined
def is_wanted(wanted: Wanted, number: int) -> bool:
    if len(wanted.allowed) and not wanted.allowed[number]:
        return False
    if len(wanted.stamps) and wanted.stamps[number] > wanted.alive:
        return False
    return not is_among(number, wanted.excluded)
