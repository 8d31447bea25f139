"""From `allow`, `where` and `exclude` to the rows of each segment that a search may return."""

import contextlib
import datetime
import pickle
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from nearkin.base.arrays import Numbers
from nearkin.base.results import ABSENT
from nearkin.index import frames
from nearkin.index.ids import NO_ROWS, Ids, IdsLike, as_ids, is_collection
from nearkin.index.metadata import NESTED, Column, Kind, from_cells, no_such_column
from nearkin.index.segments import Segment
from nearkin.index.snapshot import Snapshot
from nearkin.index.subsets import Subset, Witness, among, distinct

if TYPE_CHECKING:
    import narwhals

type Where = Mapping[str, object] | narwhals.Expr
SORTED_ROWS = 2048  # the metadata of a smaller segment is scanned, not sorted


def wanted_rows(
    now: Snapshot, allow: IdsLike | None, where: Where | None, *, is_lone: bool = False
) -> list[Subset] | None:
    """For each segment, the rows that pass both filters. None if there is no filter."""
    if where is None:
        return None if allow is None else _allowed(now, allow, is_lone)
    if not now.views and not now.schema.kinds:
        return []  # the first rows will bring the columns
    if type(where) is dict or isinstance(where, Mapping):
        subsets = _matching(now, where) if where else None
    elif frames.is_expression(where):
        subsets = _satisfying(now, where)
    else:
        raise TypeError(
            "where must be a dict such as {'year': 2024}, or an expression such as "
            f"narwhals.col('year') > 2020, not {where!r:.80}."
        )
    if subsets is None or allow is None:
        return subsets if allow is None else _allowed(now, allow, is_lone)
    both = zip(now.views, _allowed(now, allow, is_lone), subsets, strict=True)
    return [
        _by_numbers(view.segment, own.numbers[among(own.numbers, other.numbers)])
        for view, own, other in both
    ]


def excluded_rows(now: Snapshot, exclude: IdsLike | None) -> list[Numbers] | None:
    """For each segment, the numbers of its surviving rows with these ids, in order."""
    if exclude is None:
        return None
    ids = now.schema.comparable(as_ids(exclude, "exclude"), "exclude")
    return (
        [distinct(view.find(ids), view.segment.count) for view in now.views] if len(ids) else None
    )


def _allowed(now: Snapshot, allow: Any, is_lone: bool) -> list[Subset]:
    # A list is compared with the last one as it stands, which is far quicker than converting it.
    ids, witness = None, allow
    if type(allow) is not list:
        is_ready = type(allow) is np.ndarray and allow.ndim == 1 and allow.dtype.kind == "i"
        ids = witness = now.schema.comparable(
            allow if is_ready else as_ids(allow, "allow"), "allow"
        )
    key, subsets = _key(witness), []
    for segment, _ in now.views:
        subset = segment.subsets.recall(key, witness)
        if subset is None:
            if ids is None:
                ids = now.schema.comparable(as_ids(allow, "allow"), "allow")
            subset = Subset(_numbers(segment, ids), segment.count)
            if not (is_lone and segment.subsets.is_new(key)):
                subset = segment.subsets.keep(key, witness, subset)
        subsets.append(subset)
    if not subsets:
        now.schema.comparable(as_ids(allow, "allow"), "allow")
    return subsets


def _key(ids: Witness) -> Hashable:
    """What nearly always tells two collections of ids apart, and takes no time to find."""
    assert ids is not None
    count = len(ids)
    if not count:
        return 0
    if isinstance(ids, list):
        return count, repr(ids[0]), repr(ids[count // 2]), repr(ids[-1])
    return count, ids.item(0), ids.item(count // 2), ids.item(-1)


def _numbers(segment: Segment, ids: Ids) -> Numbers:
    if segment.ids is None and ids.dtype == np.int64:
        return np.ascontiguousarray(ids)
    numbers = segment.find(ids) if len(ids) else NO_ROWS
    return numbers.compress(numbers != ABSENT)


def _by_numbers(segment: Segment, numbers: Numbers) -> Subset:
    key = "numbers", _key(numbers)
    known = segment.subsets.recall(key, numbers)
    return known or segment.subsets.keep(key, numbers, Subset(numbers, segment.count))


def _matching(now: Snapshot, where: Mapping[str, object]) -> list[Subset]:
    """The rows that have, in each named column, its value or one of its values."""
    key = tuple([(name, _values(name, given)) for name, given in where.items()])
    wanted, subsets = None, []
    for segment, _ in now.views:
        try:
            subset = segment.subsets.recall(key, None)
        except TypeError:  # a value has no hash
            raise TypeError(
                f"where holds {where!r:.80}, but its values must not be nested."
            ) from None
        if subset is None:
            wanted = wanted or _checked(key, now.schema.kinds)
            subset = Subset(_rows_with(segment, wanted), segment.count)
            subset = segment.subsets.keep(key, None, subset)
        subsets.append(subset)
    if not subsets:
        _checked(key, now.schema.kinds)
    return subsets


def _values(name: str, given: Any) -> tuple[object, ...]:
    if type(given) is str or type(given) is int or not is_collection(given):
        return (given,)
    if isinstance(given, Mapping):
        raise TypeError(
            f"where gives {name!r} a dict. For anything but equality and membership, use an "
            f"expression such as narwhals.col({name!r}) > 0."
        )
    if isinstance(given, Iterator):  # a search may read its filter more than once
        raise TypeError(f"where gives {name!r} an iterator. Make a list of it.")
    return tuple(given.to_pylist() if hasattr(given, "to_pylist") else given)


def _checked(
    where: Iterable[tuple[str, tuple[object, ...]]], kinds: Mapping[str, Kind]
) -> dict[str, Column]:
    wanted = {}
    for name, values in where:
        if name not in kinds:
            raise no_such_column(name, kinds)
        if kinds[name].name in NESTED:
            raise TypeError(
                f"where: {name!r} holds {kinds[name]}, which need an expression such as "
                f"narwhals.col({name!r}).list.contains(...)."
            )
        cells = list(values)
        if kinds[name].name == "datetime":  # pandas holds dates as datetimes
            cells = [np.datetime64(own) if type(own) is datetime.date else own for own in cells]
        kind, wanted[name] = from_cells(cells, f"where[{name!r}]")
        if not kind.is_like(kinds[name]):
            raise TypeError(
                f"where: {name!r} holds {kinds[name]}, so it never equals {values[0]!r}."
            )
    return wanted


def _rows_with(segment: Segment, wanted: dict[str, Column]) -> Numbers:
    columns = {name: segment.metadata[name] for name in wanted if name in segment.metadata}
    if any(wanted[name].present.all() for name in wanted.keys() - columns.keys()):
        return NO_ROWS
    if segment.count <= SORTED_ROWS or not columns:
        numbers = np.arange(segment.count)
    else:  # the column that leaves the fewest rows goes first
        runs = {name: column.runs(wanted[name]) for name, column in columns.items()}
        first = min(runs, key=lambda name: sum(map(len, runs[name])))
        numbers = np.concatenate([NO_ROWS, *runs[first]])
        del columns[first]
    for name, column in columns.items():
        numbers = numbers[column.has(wanted[name], numbers)]
    return numbers


def _satisfying(now: Snapshot, expression: object) -> list[Subset]:
    """The rows for which an expression is true. That may depend on all the rows of the snapshot."""
    key = None
    with contextlib.suppress(pickle.PicklingError, AttributeError, TypeError):
        key = now.version, pickle.dumps(expression)  # unlike its `repr`, this leaves nothing out
    found, subsets = None, []
    for at, (segment, _) in enumerate(now.views):
        subset = segment.subsets.follow(key)
        if subset is None:
            found = found or _evaluated(now, expression)
            # The same rows as before an update get the same subset, with any engine that it has.
            subset = _by_numbers(segment, found[at])
            segment.subsets.link(key, subset)
        subsets.append(subset)
    if not subsets:
        _evaluated(now, expression)
    return subsets


def _evaluated(now: Snapshot, expression: object) -> list[Numbers]:
    kinds, library = now.schema.kinds, frames.evaluating_library()
    if not kinds:
        raise ValueError("where needs metadata, and this index has none.")
    parts = [segment.frame(kinds, library) for segment, _ in now.views]
    is_alive = None
    if any(view.removed for view in now.views):
        is_alive = np.concatenate([view.sees(slice(None)) for view in now.views])
    parts = parts or [frames.for_expressions({}, kinds, 0, library)]
    is_true = frames.evaluate(expression, parts, is_alive, library)
    positions = np.flatnonzero(is_true) if is_alive is None else np.flatnonzero(is_alive)[is_true]
    runs = np.split(positions, positions.searchsorted(now.starts[1:]))
    return [run - start for run, start in zip(runs, now.starts, strict=False)]
