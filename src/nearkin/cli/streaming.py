"""Keep the cores busy on a long file: predict one batch while the next is read."""

import contextvars
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from nearkin.base.arrays import Array
from nearkin.base.threads import pieces
from nearkin.models.tuning import Auto
from nearkin.tables.files import Sheet
from nearkin.tables.inference import TypedTable

WORKERS = 2  # so that one searches, on all cores, while the other counts votes on one
NEIGHBOURS = 2**18  # that a worker holds at a time

Answers = dict[str, Array]


def answered(
    model: Auto, batches: Iterable[tuple[Sheet, TypedTable]], coverage: float
) -> Iterator[tuple[Sheet, TypedTable, Answers]]:
    """Each batch with the model's answers, in order."""

    def oldest() -> tuple[Sheet, TypedTable, Answers]:
        sheet, table, futures = waiting.popleft()
        parts = [future.result() for future in futures]
        return (
            sheet,
            table,
            {name: np.concatenate([own[name] for own in parts]) for name in parts[0]},
        )

    size, pool = max(1, NEIGHBOURS // max(model.n_neighbors_, 16)), ThreadPoolExecutor(WORKERS)
    waiting = deque[tuple[Sheet, TypedTable, list[Future[Answers]]]]()
    try:
        for count, (sheet, table) in enumerate(batches):
            if not count:  # a short job needs no threads
                yield sheet, table, model.answers(table, coverage)
                continue
            futures = [
                pool.submit(
                    contextvars.copy_context().run, model.answers, table.take(part), coverage
                )
                for part in pieces(len(table), size)
            ]
            waiting.append((sheet, table, futures))
            if len(waiting) > WORKERS:
                yield oldest()
        while waiting:
            yield oldest()
    finally:
        pool.shutdown(cancel_futures=True)
