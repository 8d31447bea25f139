"""Dask arrays, Dask frames and Parquet folders, as lists of parts that have not been computed."""

import math
import os
from dataclasses import dataclass
from typing import Any

import dask
import dask.array as da
import numpy as np


@dataclass(frozen=True)
class Source:
    parts: list[Any]  # each a table of rows, or with `tags` a pair of a table and its tags
    sizes: list[float]  # the rows in each part; NaN where only computing can tell
    columns: int
    names: list[str] | None


def is_lazy(table: Any) -> bool:
    return dask.is_dask_collection(table) or isinstance(table, str | os.PathLike)


def opened(table: Any, what: str) -> Any:
    """A Dask frame, or a two-dimensional Dask array whose chunks hold whole rows."""
    if isinstance(table, str | os.PathLike):
        import dask.dataframe as dd

        return dd.read_parquet(os.fspath(table))
    if not dask.is_dask_collection(table) or not hasattr(table, "ndim"):
        raise TypeError(
            f"{what} must be a Dask array, a Dask frame or the path of a folder of Parquet files, "
            f"not {type(table).__name__}."
        )
    if table.ndim != 2:
        raise ValueError(f"{what} must be two-dimensional, but has {table.ndim} dimensions.")
    return table.rechunk({1: -1}) if isinstance(table, da.Array) else table


def read(table: Any, what: str, columns: Any = None, tags: Any = None, label: str = "") -> Source:
    """The parts of these `columns` of a table.

    `tags`, which errors call `label`, is a value for each row: a column's name, or a collection.
    """
    table = opened(table, what)
    is_frame, is_named = not isinstance(table, da.Array), isinstance(tags, str)
    if not is_frame and (is_named or columns is not None):
        raise TypeError(f"{what} is an array, so its columns have no names.")
    if is_frame:
        chosen = [name for name in table.columns if not is_named or name != tags]
        chosen = chosen if columns is None else [columns] if isinstance(columns, str) else columns
        needed = list(dict.fromkeys([*chosen, *[tags] * is_named]))
        for name in needed:
            if name not in table.columns:
                raise ValueError(f"{what} has no column {name!r}, only {list(table.columns)}.")
        # Optimising can join the partitions of a narrow read, and `tags` would no longer match.
        parts = table[needed].to_delayed(optimize_graph=tags is None or is_named)
        names = list(map(str, chosen))
        sizes = [math.nan] * len(parts)
    else:
        parts, sizes, names = list(table.to_delayed().ravel()), list(table.chunks[0]), None
    if is_named:
        parts = [dask.delayed(_split)(part, list(chosen), tags) for part in parts]
    elif tags is not None:
        pairs = zip(parts, _aligned(tags, sizes, what, label), strict=True)
        parts = [dask.delayed(_pair)(*pair) for pair in pairs]
    return Source(parts, sizes, table.shape[1] if names is None else len(names), names)


def _split(frame: Any, columns: list[Any], name: str) -> tuple[Any, Any]:
    return frame[columns], frame[name]


def _pair(table: Any, tags: Any) -> tuple[Any, Any]:
    return table, tags


def _aligned(tags: Any, sizes: list[float], what: str, label: str) -> list[Any]:
    """One part of `tags` for each part of the rows."""
    if not dask.is_dask_collection(tags):
        tags = da.from_array(np.asarray(tags), -1, name=False)
    if tags.ndim != 1:
        raise ValueError(f"{label} must be one-dimensional, but has {tags.ndim} dimensions.")
    if isinstance(tags, da.Array) and not math.isnan(sum(sizes) + tags.shape[0]):
        if len(tags) != sum(sizes):
            raise ValueError(f"{what} has {sum(sizes)} rows, but {label} has {len(tags)}.")
        tags = tags.rechunk((tuple(sizes),))
    parts = list(tags.to_delayed(optimize_graph=False))
    if len(parts) != len(sizes):
        raise ValueError(
            f"{what} has {len(sizes)} partitions, but {label} has {len(parts)}. Partition them "
            f"alike, or give {label} as the name of a column."
        )
    return parts


def as_array(parts: list[Any], sizes: list[float], like: Any) -> Any:
    """A Dask array of these parts, whose rows are like those of the array `like`."""
    shapes = [(size, *like.shape[1:]) for size in sizes]
    blocks = [da.from_delayed(*pair, meta=like[:0]) for pair in zip(parts, shapes, strict=True)]
    return da.concatenate(blocks)
