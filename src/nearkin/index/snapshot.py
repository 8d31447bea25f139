"""An index at one moment: views of segments, oldest first. An update makes a new snapshot.

Each segment is kept several times as large as all later ones together, so there are few of them,
and a row is copied a number of times that grows with the logarithm of the index's size. A row's
*position* counts through all segments, removed rows included, so positions follow insertion.
"""

import bisect
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from nearkin.base.arrays import Matrix, Numbers
from nearkin.base.results import ABSENT
from nearkin.engines import costs
from nearkin.index.ids import NO_ROWS, Ids, IdsLike, as_ids, check_ids
from nearkin.index.metadata import Metadata, stacked, taken
from nearkin.index.schema import DType, Schema, in_form
from nearkin.index.segments import (
    Segment,
    View,
    common_dtype,
    is_tiny,
    stacked_rows,
    surviving_metadata,
    surviving_rows,
)

if TYPE_CHECKING:
    from nearkin.engines.listed import Pad

SIZE_RATIO = 16  # more means fewer segments to search, and more copying
REMOVED_SHARE = 1 / 16  # of a segment, beyond which it is rebuilt


class Snapshot:
    def __init__(
        self, views: Sequence[View], schema: Schema, before: Snapshot | None = None
    ) -> None:
        """`before` is the snapshot that this one was made from."""
        self.views, self.schema, self.count = views, schema, sum(view.alive for view in views)
        self.starts = [0, *itertools.accumulate(view.segment.count for view in views)][:-1]
        # The only segment, if a search needs nothing but its engine and its ids.
        self.whole = views[0].segment if len(views) == 1 and not views[0].removed else None
        # What every search asks first: whether an engine's answer to an array is final, and whether
        # kernels can measure the rows.
        fitted, is_dense = schema.fitted, schema.sparse_type is None
        self.is_plain, self.largest = (
            is_dense and not (fitted.limits.allows_nan or fitted.limits.are_distances),
            fitted.limits.largest,
        )
        self.has_kernel = (
            is_dense and fitted.metric.form is not None and not fitted.limits.allows_nan
        )
        # `whole`, if that is so, and it is not likely to be replaced before it repays an engine.
        is_passing = before and self.whole and self.whole.is_tiny
        self.direct = self.whole if self.is_plain and not is_passing else None
        self.version = object()  # stands for it in a key, without keeping its rows alive
        self.pads: list[Pad] = before.pads if before else []  # idle scratch space
        self.searches: int = before.searches if before else 0  # since the last sizeable merge
        self._wasted = 0.0  # seconds that searches would have saved on one segment

    @property
    def dtype(self) -> DType:
        """A type that holds all the rows exactly."""
        if self.views:
            return common_dtype(self.views)
        return np.dtype(np.float64) if self.schema.dtype is None else self.schema.dtype

    def rows(self) -> Matrix:
        """The surviving rows, which must not be written to."""
        if self.views:
            return self.whole.rows() if self.whole else surviving_rows(self.views)
        return in_form(np.empty((0, self.schema.columns), self.dtype), self.schema.sparse_type)

    def chunks(self) -> Iterator[Matrix]:
        """The surviving rows, in order."""
        return (chunk for view in self.views for chunk in view.chunks())

    def ids(self) -> Ids:
        """A new array of the surviving rows' ids."""
        return _ids(self.views, self.schema.id_type)

    def positions(self) -> Numbers:
        """Those of the surviving rows."""
        own = [view.numbers() + start for view, start in zip(self.views, self.starts, strict=True)]
        return np.concatenate(own or [np.empty(0, np.int64)])

    def ids_at(self, positions: Numbers) -> Ids:
        first = self.views[0].segment.ids if self.views else None
        ids = positions if first is None else first.take(positions, mode="clip")
        ids = ids.astype(self.schema.id_type, copy=ids is positions and not self.whole)
        for view, start in zip(self.views[1:], self.starts[1:], strict=True):
            assert view.segment.ids is not None
            is_later = positions >= start  # those of yet later segments are overwritten in turn
            ids[is_later] = view.segment.ids.take(positions[is_later] - start, mode="clip")
        return ids

    def few_ids_at(self, positions: list[int]) -> Ids:
        """`ids_at` for one short list, as an array with one row."""
        ids = []
        for position in positions:
            at = bisect.bisect(self.starts, position) - 1
            own = self.views[at].segment.ids
            ids.append(position if own is None else own.item(position - self.starts[at]))
        return np.array([ids], self.schema.id_type)

    def rows_at(self, positions: Numbers) -> Matrix:
        """A copy of these rows."""
        order, parts = self._by_segment(positions)
        if not parts:
            return in_form(np.empty((0, self.schema.columns), self.dtype), self.schema.sparse_type)
        rows = stacked_rows((own.rows(numbers) for own, numbers in parts), len(order), self.dtype)
        return rows if len(parts) == 1 else rows[order]

    def metadata_at(self, positions: Numbers) -> Metadata:
        order, parts = self._by_segment(positions)
        some = [taken(segment.metadata, numbers) for segment, numbers in parts]
        return taken(stacked(some, [len(numbers) for _, numbers in parts]), order)

    def metadata_of(self, ids: Ids, names: Iterable[str]) -> Metadata:
        """These columns for these ids, with missing values for an id that no row has."""
        positions = self.find(ids)
        is_known = positions != ABSENT
        known = self.metadata_at(positions[is_known])
        whole = stacked([{name: known[name] for name in names if name in known}, {}], [0, 1])
        return taken(whole, np.where(is_known, np.cumsum(is_known) - 1, -1))

    def _by_segment(self, positions: Numbers) -> tuple[Numbers, list[tuple[Segment, Numbers]]]:
        """The order that undoes this grouping, and each segment's share of the positions."""
        homes = np.searchsorted(self.starts, positions, "right") - 1
        parts = [
            (self.views[at].segment, positions[homes == at] - self.starts[at])
            for at in np.unique(homes).tolist()
        ]
        return np.argsort(np.argsort(homes, kind="stable")), parts

    def find(self, ids: Ids) -> Numbers:
        """The position of each id's row, or `ABSENT`."""
        positions = np.full(len(ids), ABSENT)
        for view, start in zip(self.views if len(ids) else (), self.starts, strict=False):
            own = view.find(ids)
            np.add(own, start, out=positions, where=own != ABSENT)
        return positions

    def known(self, given: IdsLike) -> Numbers:
        """The positions of a user's ids, all of which must be in the index."""
        ids = self.schema.comparable(as_ids(given, "ids"), "ids")
        positions = self.find(ids)
        for name in ids[positions == ABSENT][:1].tolist():
            raise ValueError(f"The index has no row with id {name!r}.")
        return positions

    def locate(self, ids: Ids) -> tuple[list[Numbers], Ids]:
        """The numbers of each view's rows with these ids, and the ids that no row has."""
        numbers = []
        for view in self.views:
            own = view.find(ids) if len(ids) else np.empty(0, np.int64)
            numbers.append(own[own != ABSENT])
            ids = ids[own == ABSENT]
        return numbers, ids

    def new_ids(self, given: IdsLike | None, count: int) -> Ids:
        """Checked ids for so many more rows."""
        schema = self.schema
        if given is None:
            if schema.next_id is None and count:
                raise ValueError(f"This index's ids are {schema.id_kind}, so new rows need `ids`.")
            return as_ids(range(schema.next_id or 0, (schema.next_id or 0) + count), "ids")
        ids = schema.comparable(check_ids(given, count), "ids")
        if count and self.views and (schema.next_id is None or int(ids.min()) < schema.next_id):
            for row in np.flatnonzero(self.find(ids) != ABSENT)[:1]:
                raise ValueError(
                    f"Row {row} has id {ids.item(row)!r}, which is already in the index. "
                    "Nothing was added. To replace rows, use upsert."
                )
        return ids

    def updated(
        self, removed: Sequence[Numbers], added: Segment | None, schema: Schema, n_jobs: int | None
    ) -> Snapshot:
        """Without these rows of each view, if any are given, and with one more segment."""
        views = []
        for view, own in zip(self.views, removed or itertools.repeat(NO_ROWS), strict=False):
            if not len(own):
                views.append(view)
            elif len(own) < view.alive:
                view.segment.stamp(own, view.alive)
                views.append(View(view.segment, view.alive - len(own)))
        if added is not None:
            views.append(View(added, added.count))
        if schema.fitted.metric.learned and views:
            return _relearned(views, schema, n_jobs)
        runs = _runs(views, self.searches)
        tidy = [run[0] if _is_tidy(run) else _merged(run, schema, n_jobs) for run in runs]
        snapshot = Snapshot(_settled(tidy, self.searches > 0), schema, self)
        if added is not None and not tidy[-1].segment.is_tiny:
            snapshot.searches = 0
        return snapshot

    def compacted(self, n_jobs: int | None) -> Snapshot:
        """The same rows in one segment, apart from those that do not fit in memory."""
        views: list[View] = []
        for is_streamed, group in itertools.groupby(self.views, lambda v: v.segment.is_streamed):
            run = list(group)
            views += run if is_streamed else [_merged(run, self.schema, n_jobs)]
        compacted = Snapshot(_settled(views, True), self.schema, self)
        compacted.give_up_compacting()
        return compacted

    def repays_compacting(self, queries: int, k: int, calls: int) -> bool:
        """Count searches. Whether those since the last update lose more than a rebuild takes.

        Earlier ones count twice, since a run of searches tends to go on.
        """
        rebuilding, lost, earlier = 0.0, 0.0, self._wasted
        for at, view in enumerate(self.views):
            segment, passes = view.segment, 2 * (at > 0) + (view.removed > 0)
            if not segment.is_streamed:
                rebuilding += costs.building(view.alive, segment.width)
                lost += passes * (
                    costs.CALL + costs.listing("dense", queries * (k + 4), segment.width)
                )
                if view.removed:
                    lost += costs.scanning(segment.kind, view.removed, segment.width, queries)
        self._wasted += calls * lost
        return 2 * earlier + calls * lost > rebuilding

    def is_approximated(self) -> bool:
        """Whether any segment has an approximate engine. Those that are due are trained here."""
        sample, segments = self.schema.sample_queries, (view.segment for view in self.views)
        engines = [segment.approximation.decide(segment.rows, sample) for segment in segments]
        return any(engines)

    def give_up_compacting(self) -> None:
        self._wasted = -np.inf


def _ids(views: Sequence[View], id_type: DType) -> Ids:
    own = [view.ids() for view in views] or [np.empty(0)]
    return np.concatenate(own, dtype=id_type, casting="unsafe")


def _settled(views: list[View], is_busy: bool) -> list[View]:
    for view in views:
        view.segment.settle(is_busy=is_busy)
    return views


def _runs(views: Sequence[View], searches: int) -> list[list[View]]:
    """The views in groups, each of which is to be one segment.

    Every segment costs each search a call. So where searches come between the updates, segments
    after the first are also merged if that takes less time than those calls have.
    """
    runs: list[list[View]] = []  # newest first
    later = 0
    for view in reversed(views):
        segment = view.segment
        joins = is_tiny(view.alive, segment.width) or view.alive <= SIZE_RATIO * later
        if not joins and later and view is not views[0] and not is_tiny(later, segment.width):
            joins = costs.building(view.alive, segment.width) < searches * costs.CALL
        if joins and runs and not (segment.is_streamed or runs[-1][0].segment.is_streamed):
            runs[-1].insert(0, view)
        else:
            runs.append([view])
        later = 0 if segment.is_streamed else later + view.alive
    return runs[::-1]


def _is_tidy(run: Sequence[View]) -> bool:
    segment = run[0].segment
    return len(run) == 1 and (
        segment.is_streamed or run[0].removed <= REMOVED_SHARE * segment.count
    )


def _merged(views: Sequence[View], schema: Schema, n_jobs: int | None) -> View:
    if len(views) == 1 and not views[0].removed:
        return views[0]
    return _joined(views, surviving_rows(views), schema, n_jobs)


def _joined(views: Sequence[View], rows: Matrix, schema: Schema, n_jobs: int | None) -> View:
    ids, metadata = _ids(views, schema.id_type), surviving_metadata(views) if schema.kinds else {}
    return View(Segment(rows, ids, metadata, schema.fitted.metric, n_jobs, owned=True), len(ids))


def _relearned(views: Sequence[View], schema: Schema, n_jobs: int | None) -> Snapshot:
    """A metric that learns from the rows changes with them, and so does every distance."""
    rows = surviving_rows(views)
    schema = schema._replace(fitted=schema.fitted.relearned(rows, n_jobs))
    view = _joined(views, rows, schema, n_jobs)
    view.segment.engine  # noqa: B018 (a build that fails must fail the update)
    return Snapshot(_settled([view], False), schema)
