"""An index at one moment: views of segments, oldest first. An update makes a new snapshot.

Each segment is kept several times as large as all later ones together, so there are few of them,
and a row is copied a number of times that grows with the logarithm of the index's size. A row's
*position* counts through all segments, removed rows included, so positions follow insertion.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from nearkin.base.results import ABSENT
from nearkin.index import costs
from nearkin.index.ids import Ids, Numbers, as_ids, check_ids, common_type, following
from nearkin.index.segments import Segment, View, surviving_rows
from nearkin.metrics.fitted import FittedMetric

SIZE_RATIO = 16  # more means fewer segments to search, and more copying
REMOVED_SHARE = 1 / 16  # of a segment, beyond which it is rebuilt
# A segment this small is copied with every addition, which costs less than searching one more.
TINY_ROWS, TINY_CELLS = 128, 2**15


class Snapshot:
    def __init__(
        self,
        views: Sequence[View],
        fitted: FittedMetric,
        id_type: np.dtype[Any],
        next_id: int | None,
    ) -> None:
        """`next_id` is above every id that the index has held, or None if they are strings."""
        self.views, self.fitted, self.id_type, self.next_id = views, fitted, id_type, next_id
        self.count = sum(view.alive for view in views)
        self.starts = [0, *itertools.accumulate(view.segment.count for view in views)][:-1]
        # The only segment, if a search needs nothing but its engine and its ids.
        self.whole = views[0].segment if len(views) == 1 and not views[0].removed else None
        self._wasted = 0.0  # seconds that searches would have saved on one segment

    def ids(self) -> Ids:
        """A new array of the surviving rows' ids."""
        own = [view.ids() for view in self.views] or [np.empty(0)]
        return np.concatenate(own, dtype=self.id_type, casting="unsafe")

    def given_ids(self) -> Ids | None:
        """The same, or None if they are still the row numbers."""
        return None if self.whole and self.whole.ids is None else self.ids()

    def ids_at(self, positions: Numbers) -> Ids:
        first = self.views[0].segment.ids if self.views else None
        ids = positions if first is None else first.take(positions, mode="clip")
        ids = ids.astype(self.id_type, copy=ids is positions and not self.whole)
        for view, start in zip(self.views[1:], self.starts[1:], strict=True):
            assert view.segment.ids is not None
            is_later = positions >= start  # those of yet later segments are overwritten in turn
            ids[is_later] = view.segment.ids.take(positions[is_later] - start, mode="clip")
        return ids

    def positions(self) -> Numbers:
        """Those of the surviving rows."""
        own = [view.numbers() + start for view, start in zip(self.views, self.starts, strict=True)]
        return np.concatenate(own or [np.empty(0, np.int64)])

    def chunks(self) -> Iterator[Any]:
        """The surviving rows, in order."""
        return (chunk for view in self.views for chunk in view.chunks())

    def locate(self, ids: Ids) -> tuple[list[Numbers], Ids]:
        """The numbers of each view's rows with these ids, and the ids that no row has."""
        numbers = []
        for view in self.views:
            own = view.find(ids) if len(ids) else np.empty(0, np.int64)
            numbers.append(own[own != ABSENT])
            ids = ids[own == ABSENT]
        return numbers, ids

    def comparable(self, ids: Ids, what: str) -> Ids:
        """`ids`, if they are of this index's kind."""
        if len(ids) and isinstance(ids[0], str) != (self.next_id is None):
            kind = "strings" if self.next_id is None else "integers"
            raise TypeError(
                f"{what} holds {ids[:1].tolist()[0]!r}, but this index's ids are {kind}."
            )
        return ids

    def new_ids(self, given: Any, count: int) -> Ids:
        """Checked ids for so many more rows."""
        if given is None:
            if self.next_id is None and count:
                raise ValueError("This index's ids are strings, so new rows need `ids`.")
            return as_ids(range(self.next_id or 0, (self.next_id or 0) + count), "ids")
        ids = self.comparable(check_ids(given, count), "ids")
        if count and (self.next_id is None or int(ids.min()) < self.next_id):
            free = self.locate(ids)[1]
            if len(free) < count:
                row = np.append(ids[: len(free)] != free, True).argmax()
                raise ValueError(
                    f"Row {row} has id {ids.tolist()[row]!r}, which is already in the index. "
                    "Nothing was added."
                )
        return ids

    def added(self, segment: Segment, n_jobs: int | None) -> "Snapshot":
        assert segment.ids is not None
        id_type = common_type(self.id_type, segment.ids)
        next_id = following(segment.ids, self.next_id or 0)
        views = [*self.views, View(segment, segment.count)]
        return Snapshot(views, self.fitted, id_type, next_id)._tidied(n_jobs)

    def without(self, numbers: Sequence[Numbers], n_jobs: int | None) -> "Snapshot":
        """Remove these rows of each view."""
        views = []
        for view, own in zip(self.views, numbers, strict=True):
            if len(own):
                view.segment.stamp(own, view.alive)
            if len(own) < view.alive:
                views.append(View(view.segment, view.alive - len(own)))
        return self._with(views)._tidied(n_jobs)

    def compacted(self, n_jobs: int | None) -> "Snapshot":
        """The same rows in one segment, apart from those that do not fit in memory."""
        views: list[View] = []
        for is_streamed, group in itertools.groupby(self.views, lambda v: v.segment.is_streamed):
            run = list(group)
            views += run if is_streamed else [self._merged(run, n_jobs)]
        compacted = self._with(views)._settled()
        compacted.give_up_compacting()
        return compacted

    def repays_compacting(self, queries: int, k: int) -> bool:
        """Count a search. Whether those since the last update lose more than a rebuild takes.

        Earlier ones count twice, since a run of searches tends to go on.
        """
        rebuilding, lost, earlier = 0.0, 0.0, self._wasted
        for at, view in enumerate(self.views):
            segment, passes = view.segment, 2 * (at > 0) + (view.removed > 0)
            if not segment.is_streamed:
                rebuilding += costs.building(segment, view.alive)
                lost += passes * (costs.CALL + costs.listing(segment, queries * (k + 4)))
                if view.removed:
                    lost += costs.scanning(segment, view.removed, queries)
        self._wasted += lost
        return 2 * earlier + lost > rebuilding

    def give_up_compacting(self) -> None:
        self._wasted = -np.inf

    def _with(self, views: Sequence[View]) -> "Snapshot":
        return Snapshot(views, self.fitted, self.id_type, self.next_id)

    def _settled(self) -> "Snapshot":
        for view in self.views:
            view.segment.settle()
        return self

    def _tidied(self, n_jobs: int | None) -> "Snapshot":
        if self.fitted.metric.learned and self.views:
            return self._relearned(n_jobs)
        runs: list[list[View]] = []  # newest first
        later = 0
        for view in reversed(self.views):
            segment = view.segment
            is_tiny = view.alive < TINY_ROWS and view.alive * segment.width < TINY_CELLS
            can_join = runs and not (segment.is_streamed or runs[-1][0].segment.is_streamed)
            if can_join and (is_tiny or view.alive <= SIZE_RATIO * later):
                runs[-1].insert(0, view)
            else:
                runs.append([view])
            later = 0 if segment.is_streamed else later + view.alive
        views = [run[0] if _is_tidy(run) else self._merged(run, n_jobs) for run in reversed(runs)]
        return self._with(views)._settled()

    def _merged(self, views: Sequence[View], n_jobs: int | None) -> View:
        if len(views) == 1 and not views[0].removed:
            return views[0]
        ids = self._with(views).ids()
        segment = Segment(surviving_rows(views), ids, self.fitted.metric, n_jobs, owned=True)
        return View(segment, segment.count)

    def _relearned(self, n_jobs: int | None) -> "Snapshot":
        """A metric that learns from the rows changes with them, and so does every distance."""
        rows = surviving_rows(self.views)
        fitted = self.fitted.relearned(rows, n_jobs)
        segment = Segment(rows, self.ids(), fitted.metric, n_jobs, owned=True)
        segment.settle(is_searched=True)  # a build that fails must fail the update
        return Snapshot([View(segment, segment.count)], fitted, self.id_type, self.next_id)


def _is_tidy(run: Sequence[View]) -> bool:
    segment = run[0].segment
    return len(run) == 1 and (
        segment.is_streamed or run[0].removed <= REMOVED_SHARE * segment.count
    )
