"""Search rows a piece at a time, with an engine that is built for each piece and then dropped.

Memory is that of one piece. Each search pays for the builds, so it wants many queries at once.
"""

from collections.abc import Callable

import numpy as np

from nearkin.base.arrays import Array, Matrix, Numbers
from nearkin.base.checks import stored
from nearkin.base.progress import SEARCHING, report, watched
from nearkin.base.results import Neighbours, Ragged, merge, merge_ragged, shifted
from nearkin.base.threads import pieces
from nearkin.engines.contract import Engine


class StreamedEngine(Engine):
    name = "streamed"

    def __init__(
        self,
        count: int,
        size: int,
        read: Callable[[slice | Numbers], Matrix],
        build: Callable[[Matrix], Engine],
    ) -> None:
        """`read` gives the rows at a slice or an array of numbers. A piece has `size` at most."""
        self.count, self._read, self._build = count, read, build
        self._pieces = pieces(count, -(-count // -(-count // max(1, size))))

    def values(self) -> Matrix:
        return self._read(slice(None))

    def take(self, numbers: Array) -> Matrix:
        return stored(self._read(numbers))

    def nearest(
        self, queries: Array, k: int, n_jobs: int | None, radius: float = np.inf
    ) -> Neighbours:
        best = None
        for piece in self._pieces:
            most = min(k, piece.stop - piece.start)
            with watched(None):
                found = self._engine(piece).nearest(queries, most, n_jobs, radius)
            found = shifted(found, piece.start)
            best = found if best is None else merge([best, found], k)
            report(SEARCHING, piece.stop / self.count)
        assert best is not None
        return best

    def within(self, queries: Array, radius: float, n_jobs: int | None) -> Ragged:
        lists = (
            shifted(self._engine(piece).within(queries, radius, n_jobs), piece.start)
            for piece in self._pieces
        )
        return merge_ragged(list(lists))

    def _engine(self, piece: slice) -> Engine:
        return self._build(self._read(piece))
