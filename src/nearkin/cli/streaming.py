"""Keep the cores busy on a long file: predict one batch while the next is read."""

import contextlib
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context

import numpy as np

from nearkin.base.arrays import Array
from nearkin.base.threads import pieces
from nearkin.engines.planner import long_run
from nearkin.models.tuning import Auto
from nearkin.tables.files import Sheet
from nearkin.tables.inference import TypedTable

WORKERS = 2  # so that one searches, on all cores, while the other counts votes on one
NEIGHBOURS = 2**18  # that a worker holds at a time
LONG = 2_000_000  # rows, which repay compiling from the first batch on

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
    is_long = False
    try:
        for count, (sheet, table) in enumerate(batches):
            is_long = is_long or (not count and len(table) > LONG * (sheet.source.done or 1))
            if not count and not is_long:  # a short job needs no threads
                yield sheet, table, model.answers(table, coverage)
                continue
            with long_run() if is_long else contextlib.nullcontext():
                futures = [
                    pool.submit(copy_context().run, model.answers, table.take(part), coverage)
                    for part in pieces(len(table), size)
                ]
            waiting.append((sheet, table, futures))
            if len(waiting) > WORKERS:
                yield oldest()
        while waiting:
            yield oldest()
    finally:
        pool.shutdown(cancel_futures=True)
