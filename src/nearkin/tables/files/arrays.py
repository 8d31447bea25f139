"""Parquet and .npy: files that can give any range of their rows."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from nearkin.tables.files.source import Batch, Request, Source
from nearkin.tables.frames import ColumnLike

if TYPE_CHECKING:
    import polars

FIRST_ROWS = 64  # that show how large a row is


class SlicedSource(Source):
    count: int

    @abstractmethod
    def columns(self, start: int, stop: int) -> tuple[list[ColumnLike], int]:
        """These rows' columns, and their size in bytes."""

    def batches(self, rows: int, size: int) -> Iterator[Batch]:
        start, seen = 0, min(FIRST_ROWS, self.count)
        taken = self.columns(0, seen)[1]
        while start < self.count:
            stop = min(start + max(1, min(rows, size * seen // max(1, taken))), self.count)
            (columns, taken), seen = self.columns(start, stop), stop - start
            self.done = stop / self.count
            yield columns, np.arange(start, stop) + 1
            start = stop


class ParquetSource(SlicedSource):
    def __init__(self, request: Request, path: str) -> None:
        import polars

        self.label, self._frame = request.label, polars.scan_parquet(path, glob=False)
        self.count = self._collect(self._frame.select(polars.len())).item()
        names = self._frame.collect_schema().names()
        super().__init__(request, names, len(names))

    def _collect(self, frame: polars.LazyFrame) -> polars.DataFrame:
        import polars

        try:
            return frame.collect()
        except polars.exceptions.PolarsError as error:
            cause = str(error).partition("\n")[0]
            raise ValueError(f"{self.label} cannot be read as Parquet: {cause}") from None

    def columns(self, start: int, stop: int) -> tuple[list[ColumnLike], int]:
        frame = self._collect(self._frame.slice(start, stop - start))
        return list(frame), int(frame.estimated_size())


class ArraySource(SlicedSource):
    """An .npy file, which is mapped, not read."""

    def __init__(self, request: Request, path: str, may_map: bool) -> None:
        label = request.label
        try:
            array = np.load(path, mmap_mode="r" if may_map else None, allow_pickle=False)
        except (ValueError, EOFError) as error:
            raise ValueError(f"{label} cannot be read as an array of numbers: {error}") from None
        self.fields = array.dtype.names
        self.array = np.atleast_1d(array) if self.fields else np.atleast_2d(array)
        if self.array.ndim != 2 - bool(self.fields) or not self.array.shape[-1]:
            raise ValueError(f"{label} has shape {array.shape}, but a table has rows and columns.")
        self.count = len(self.array)
        super().__init__(request, self.fields, len(self.fields or ()) or self.array.shape[1])

    def columns(self, start: int, stop: int) -> tuple[list[ColumnLike], int]:
        rows = np.asarray(self.array[start:stop])
        return [rows[name] for name in self.fields] if self.fields else list(rows.T), rows.nbytes
