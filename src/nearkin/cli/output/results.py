"""What all formats of output share."""

import json
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import BinaryIO

import numpy as np

from nearkin.cli import console
from nearkin.tables.frames import ColumnLike, plain_objects, uniquely_named

# Names, each with a sequence, a NumPy array or a Polars series.
Columns = list[tuple[str, ColumnLike]]


class Results(ABC):
    """Takes batches of rows that have the same columns."""

    def __init__(self, file: BinaryIO) -> None:
        self.file, self.count, self.is_started = file, 0, False
        self.report: dict[str, object] = {}  # for formats that can hold one

    def write(self, given: Columns, added: Columns | None = None) -> None:
        """The user's columns, then ours, which give way where a name is taken."""
        taken, added = [name for name, _ in given], added or []
        names = uniquely_named([*dict.fromkeys(taken), *(name for name, _ in added)])
        ours = zip(names[len(set(taken)) :], (cells for _, cells in added), strict=True)
        self.write_batch([*given, *ours])
        self.count, self.is_started = self.count + len(given[0][1]), True

    @abstractmethod
    def write_batch(self, columns: Columns) -> None: ...

    def finish(self) -> None:
        self.file.flush()


def listed(cells: ColumnLike) -> Sequence[object]:
    """Python's own values, with None for a gap."""
    if isinstance(cells, np.ndarray):
        objects = plain_objects(cells)
        if cells.dtype.kind == "f":
            objects[cells != cells] = None
        return list(objects)
    return list(cells.to_list() if hasattr(cells, "to_list") else cells)


def rows_of(columns: Columns) -> Iterator[tuple[object, ...]]:
    return zip(*(listed(cells) for _, cells in columns), strict=True)


def report_as_json(report: dict[str, object]) -> str:
    """With the notes that the user has been given."""
    return as_json(report | {"notes": console.notes})


def as_json(value: object) -> str:
    def finite(item: object) -> object:
        if isinstance(item, dict):
            return {key: finite(each) for key, each in item.items()}
        if isinstance(item, list | tuple):
            return list(map(finite, item))
        return None if isinstance(item, float) and not math.isfinite(item) else item

    return json.dumps(finite(value), default=str)
