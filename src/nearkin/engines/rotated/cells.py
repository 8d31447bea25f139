"""Group rows into cells by k-means on their first axes. The grouping affects no distance."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numba import float64

from nearkin.base.arrays import Floats, Ints, Singles
from nearkin.base.progress import report, run_stage
from nearkin.base.results import ABSENT
from nearkin.base.threads import pieces, run
from nearkin.engines.distance import Stored
from nearkin.engines.rotated.axes import Axes
from nearkin.engines.rotated.centres import lay_out, make_router, route
from nearkin.engines.rotated.panels import Panels, make_panels, place
from nearkin.engines.rotated.probes import Encoder, Probes, Stages
from nearkin.jit.runtime import kernel
from nearkin.jit.vector import convert, load, store

CHUNK_ROWS = 1536  # for one thread at a time; a whole number of any tile's rows and queries


@dataclass(frozen=True)
class Source:
    """Rows with the axes on which they are placed."""

    stored: Stored
    axes: Axes
    threads: int

    def each_chunk(
        self,
        stages: Stages,
        numbers: Ints,
        start: Callable[[Probes], Callable[[slice, Singles], object]],
        *,
        is_query: bool,
    ) -> None:
        """Encode these rows a chunk at a time.

        Each thread calls `start` with its probes, and then the result with each chunk that they
        hold: its place in `numbers`, and its heads if the rows are encoded as queries.
        """
        idle: list[Callable[[slice], None]] = []

        def begin() -> Callable[[slice], None]:
            encoder = Encoder(self.axes, stages, CHUNK_ROWS, is_query=is_query)
            reader, use = encoder.reader(self.stored), start(encoder.probes)
            heads = np.empty((CHUNK_ROWS, stages.edges[-1] * is_query), np.float32)

            def work(part: slice) -> None:
                encoder.encode(reader, numbers[part], heads)
                use(part, heads[: part.stop - part.start])

            return work

        def take(part: slice) -> None:
            try:
                work = idle.pop()
            except IndexError:
                work = begin()
            work(part)
            idle.append(work)

        name = "Placing rows" if is_query else "Packing rows"
        run_stage(name, take, pieces(len(numbers), CHUNK_ROWS), self.threads)

    def panels(self, stages: Stages, numbers: Ints) -> Panels:
        """The rows at these places, laid out for the tile."""
        panels = make_panels(stages, numbers)

        def start(probes: Probes) -> Callable[[slice, Singles], None]:
            return lambda part, _: place(panels, probes, part.start, part.stop - part.start)

        self.each_chunk(stages, numbers, start, is_query=False)
        return panels


def k_means(source: Source, stages: Stages, sample: Ints, count: int, rounds: int) -> Singles:
    """Up to `count` centres for the rows of a jumbled sample, with near ones near in order."""
    heads, chunks = np.empty((len(sample), stages.edges[-1]), np.float32), []

    def start(probes: Probes) -> Callable[[slice, Singles], None]:
        def keep(part: slice, own: Singles) -> None:
            heads[part] = own
            chunks.append((part, Probes(probes.words.copy(), probes.facts[:0])))

        return keep

    source.each_chunk(stages, sample, start, is_query=True)
    centres, homes = heads[:count].copy(), np.empty((len(sample), 1), np.int32)
    for done in range(rounds):
        report("Finding clusters", done / rounds)
        laid_out = lay_out(stages, centres)
        run(
            lambda chunk: route(make_router(laid_out), chunk[1], homes[chunk[0]]),  # noqa: B023
            chunks,
            source.threads,
        )
        sums, sizes = np.zeros(centres.shape), np.bincount(homes[:, 0], minlength=len(centres))
        _add_up(heads, homes, sums)
        centres = (sums[sizes > 0] / sizes[sizes > 0, None]).astype(np.float32)
    return centres[_tour(centres[:, :16], np.arange(len(centres), dtype=np.int32))]


@kernel
def _add_up(heads: Singles, homes: Ints, sums: Floats) -> None:
    for at in range(len(heads)):
        own = sums[homes[at][0]]
        for axis in range(0, len(own), 16):
            store(own, axis, load(own, axis, 16) + convert(load(heads[at], axis, 16), float64))


def _tour(centres: Singles, members: Ints) -> Ints:
    """The order of a k-d tree's leaves."""
    if len(members) <= 4:
        return members
    own = centres[members]
    members = members[np.argsort(own[:, np.ptp(own, axis=0).argmax()], kind="stable")]
    return np.concatenate([_tour(centres, half) for half in np.split(members, [len(members) // 2])])


def arrange(numbers: Ints, homes: Ints, cells: int, panel: int) -> tuple[Ints, Ints]:
    """The row at each place and each cell's first panel, given the cell of each of these rows."""
    sizes = np.bincount(homes, minlength=cells)
    edges = np.append(0, np.cumsum(-(-sizes // panel)))
    order = np.argsort(homes.astype(np.min_scalar_type(cells)), kind="stable")
    places = np.full(edges[-1] * panel, ABSENT, np.int32)
    gaps = edges[:-1] * panel - (np.cumsum(sizes) - sizes)
    places[np.repeat(gaps, sizes) + np.arange(len(order))] = numbers[order]
    return places, edges.astype(np.int32)
