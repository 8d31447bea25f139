"""What users call their rows, and the way back from an id to a row."""

import itertools
import uuid
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nearkin.base.arrays import Array, Ints, Numbers
from nearkin.base.results import ABSENT

Ids = Array  # of integers, strings or UUIDs
IdsLike = ArrayLike | Iterable[object] | uuid.UUID  # one id, or a collection of them
ID_KINDS: dict[str, type | tuple[type, ...]] = {
    "integers": (int, np.integer),
    "strings": str,
    "UUIDs": uuid.UUID,
}
NO_ROWS = np.empty(0, np.int64)
TABLE_SPAN = 4  # integer ids that are on average no farther apart are looked up in a plain table
_INT64 = range(-(2**63), 2**63)


def as_ids(given: Any, what: str) -> Ids:
    """One id or a collection of them, as an array with one kind of id. It may be `given`."""
    if isinstance(given, range) and given.start in _INT64 and given.stop in _INT64:
        return np.arange(given.start, given.stop, given.step, dtype=np.int64)
    if hasattr(given, "__array__"):
        ids = np.atleast_1d(np.asarray(given))
        if ids.dtype.kind not in "iuU":
            ids = np.atleast_1d(np.asarray(given, object))
        elif not isinstance(given, np.ndarray):
            ids = ids.astype(object if ids.dtype.kind == "U" or _are_huge(ids) else np.int64)
    else:
        ids = np.fromiter(given if is_collection(given) else [given], object)
    if ids.ndim != 1:
        raise ValueError(f"{what} must be one-dimensional, but has shape {ids.shape}.")
    if ids.dtype != object or not len(ids):
        return ids
    kinds = ID_KINDS[kind_of(ids)]
    if wrong := {
        kind for kind in set(map(type, ids)) if kind is bool or not issubclass(kind, kinds)
    }:
        row = next(row for row, value in enumerate(ids) if type(value) in wrong)
        hint = " To filter by a property, give it as metadata and use `where`." * isinstance(
            ids[row], bool | np.bool_
        )
        raise TypeError(
            f"{what} must be all integers, all strings or all UUIDs; "
            f"row {row} has {ids[row]!r}.{hint}"
        )
    try:
        return ids.astype(np.int64) if kind_of(ids) == "integers" else ids
    except OverflowError:
        return np.fromiter(map(int, ids), object)


def check_ids(given: Any, count: int | None) -> Ids:
    """A copy of `given`, if they are distinct ids and, unless `count` is None, one for each row."""
    if count is not None and count > 1 and isinstance(given, set | frozenset):
        raise TypeError("ids must be in the order of the rows, so it cannot be a set.")
    ids = as_ids(given, "ids").copy()
    if count is not None and len(ids) != count:
        raise ValueError(f"ids has shape {ids.shape}, but there are {count} rows.")
    if ids.dtype == object:
        has_repeats = len(set(ids.tolist())) < len(ids)
    else:
        has_repeats = len(ids) > 1 and not (ids[1:] > ids[:-1]).all()  # or they are out of order
    if has_repeats:
        ordered = np.sort(ids)
        for repeated in ordered[1:][ordered[1:] == ordered[:-1]][:1]:
            first, second = np.flatnonzero(ids == repeated)[:2]
            raise ValueError(f"Rows {first} and {second} have the same id, {repeated}.")
    return ids


def kind_of(ids: Ids) -> str:
    """The key in `ID_KINDS` for at least one id."""
    if ids.dtype.kind in "iu":
        return "integers"
    first = ids[0]
    return (
        "strings"
        if isinstance(first, str)
        else "UUIDs"
        if isinstance(first, uuid.UUID)
        else "integers"
    )


def is_collection(value: object) -> bool:
    if type(value) is int or type(value) is str:
        return False
    return isinstance(value, Iterable) and not isinstance(value, str | bytes)


def following(ids: Ids, least: int = 0) -> int | None:
    """The first integer from `least` on that is above all of `ids`, or None for other kinds."""
    if not len(ids):
        return least
    return None if kind_of(ids) != "integers" else max(least, int(ids.max()) + 1)


def common_type(old: np.dtype[Any], ids: Ids) -> np.dtype[Any]:
    """A type that holds `ids` as well as any value of type `old`."""
    both = np.promote_types(old, ids.dtype)
    if both.kind != "f":
        return both
    # NumPy mixes signed and unsigned 64-bit integers as floats.
    limits = np.iinfo(old if old.itemsize == 8 else ids.dtype)
    fits = old.itemsize == 8 and limits.min <= int(ids.min()) and int(ids.max()) <= limits.max
    return old if fits else np.dtype(object)


def _are_huge(ids: Ids) -> bool:
    return ids.dtype == np.uint64 and int(ids.max(initial=0)) not in _INT64


def finder(own: Ids | None, count: int) -> Callable[[Ids], Numbers]:
    """A function from ids to their positions in `own`, or `ABSENT`. None stands for 0, 1, 2, …"""
    if own is None:
        return partial(_as_int64, partial(_in_range, count))
    if own.dtype.kind not in "iu" or _are_huge(own):
        return partial(_in_dict, dict(zip(own.tolist(), itertools.count())))
    own = own.astype(np.int64, copy=False)
    low, span = int(own.min()), int(own.max()) - int(own.min()) + 1
    if span > TABLE_SPAN * count:
        order = np.argsort(own, kind="stable")
        return partial(_as_int64, partial(_in_sorted, own[order], order.astype(np.int32)))
    table = np.full(span + 1, ABSENT, np.int32)
    table[own - low] = np.arange(count)
    return partial(_as_int64, partial(_in_table, low, table))


def _as_int64(find: Callable[[Numbers], Numbers], ids: Ids) -> Numbers:
    if ids.dtype != object and not _are_huge(ids):
        return find(ids.astype(np.int64, copy=False))
    fits = np.array([value in _INT64 for value in ids.tolist()], bool)
    return np.where(fits, find(np.where(fits, ids, 0).astype(np.int64)), ABSENT)


def _in_range(count: int, ids: Numbers) -> Numbers:
    is_known = ids.view(np.uint64) < count  # unsigned, a negative number is a huge one
    return ids if is_known.all() else np.where(is_known, ids, ABSENT)


def _in_table(low: int, table: Ints, ids: Numbers) -> Numbers:
    places = np.minimum((ids - low).view(np.uint64), len(table) - 1).view(np.int64)
    return table.take(places).astype(np.int64)


def _in_sorted(ordered: Numbers, order: Ints, ids: Numbers) -> Numbers:
    places = np.minimum(ordered.searchsorted(ids), len(ordered) - 1)
    return np.where(ordered[places] == ids, order[places], np.int64(ABSENT))


def _in_dict(places: dict[Any, int], ids: Ids) -> Numbers:
    return np.fromiter(map(places.get, ids.tolist(), itertools.repeat(ABSENT)), np.int64, len(ids))


def lasting(given: IdsLike | None) -> IdsLike | None:
    """The same ids, in a form that can be read more than once."""
    return as_ids(given, "ids") if hasattr(given, "__next__") else given


def is_per_query(given: Any) -> bool:
    """Whether this is a sequence of collections of ids."""
    if given is None or (type(given) is np.ndarray and given.ndim == 1 and given.dtype.kind != "O"):
        return False
    if hasattr(given, "ndim") and given.ndim != 1:
        return bool(given.ndim and len(given))
    is_ordered = type(given) is list or isinstance(given, Sequence) or hasattr(given, "__array__")
    return is_ordered and is_collection(given) and is_collection(next(iter(given), None))


def for_each_query(given: Any, queries: int, what: str) -> list[IdsLike] | None:
    """Each query's own collection of ids, or None if `given` is one for all."""
    if not is_per_query(given):
        return None
    if len(given) != queries:
        raise ValueError(
            f"{what} has {len(given)} collections of ids, but there are {queries} queries."
        )
    each = list(np.asarray(given) if hasattr(given, "__array__") else given)
    for query, own in enumerate(each):
        if not is_collection(own):
            raise TypeError(
                f"{what} holds collections of ids, but for query {query} it has {own!r}."
            )
    return each
