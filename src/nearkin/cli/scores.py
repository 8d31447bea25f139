"""Score the new rows that come with their true target, a batch at a time."""

from collections import Counter

import numpy as np

from nearkin.base.arrays import Array
from nearkin.cli import console
from nearkin.models.tuning.summary import figure
from nearkin.tables import spelling
from nearkin.tables.column_encoders import Category
from nearkin.tables.frames import Table, as_column
from nearkin.tables.inference import read_as
from nearkin.tables.kinds import KINDS
from nearkin.tables.reader import ColumnReader
from nearkin.tables.targets import read_true_numbers

NAMED = 3  # labels that match no class


class Accuracy:
    def __init__(self, reader: ColumnReader, classes: Array) -> None:
        self._reader, self._rows, self._right = reader, 0, 0
        self._classes = Category.fit(read_as(as_column("", classes), "category"))  # any spelling
        self._unknown = Counter[str]()

    def add(self, table: Table, predictions: Array) -> None:
        column = KINDS["category"].read(self._reader, table)
        truth, (labels, codes) = self._classes.codes(column), column.coded()
        is_gap = np.array(list(map(spelling.is_gap, labels)), bool)[codes]
        is_class = truth < len(self._classes.labels)
        said = self._classes.codes(read_as(as_column("", predictions), "category"))
        self._rows += int((is_class | ~is_gap).sum())
        self._right += int((truth == said).sum())
        # A column of other things must not fill the memory.
        strangers = column.take(~is_class & ~is_gap).cells().tolist()
        is_full = len(self._unknown) > 1000
        self._unknown.update(
            own if not is_full or own in self._unknown else "…" for own in strangers
        )

    def report(self) -> dict[str, object] | None:
        if not self._rows:
            return None
        accuracy, unknown = self._right / self._rows, self._unknown.total()
        console.say(f"\nOn the {self._rows:,} new rows that have a target: accuracy {accuracy:.1%}")
        if unknown:
            named = ", ".join(f"{label!r:.40}" for label, _ in self._unknown.most_common(NAMED))
            console.note(
                f"{self._reader.name} matches no class in {unknown:,} of those rows, which count "
                f"as wrong: {named}{' and others' * (len(self._unknown) > NAMED)}."
            )
        return {"rows": self._rows, "accuracy": accuracy, "unknown_labels": unknown}


class Errors:
    def __init__(self, reader: ColumnReader) -> None:
        self._reader, self._origin, self._sums = reader, 0.0, np.zeros(5)

    def add(self, table: Table, predictions: Array) -> None:
        self._reader, truth = read_true_numbers(self._reader, table)
        truth, predictions = truth[truth == truth], predictions[truth == truth]
        if len(truth) and not self._sums[0]:
            self._origin = truth[0]  # keeps the sum of squares precise
        errors, offsets = truth - predictions, truth - self._origin
        self._sums += [len(truth), *map(np.sum, (abs(errors), errors**2, offsets, offsets**2))]

    def report(self) -> dict[str, object] | None:
        count, errors, squares, total, spread = self._sums.tolist()
        if not count:
            return None
        spread -= total**2 / count
        r2 = 1 - squares / spread if spread > 0 else None
        fit = "" if r2 is None else f" R² {r2:.3f},"
        console.say(
            f"\nOn the {count:,.0f} new rows that have a target:{fit} mean absolute error "
            f"{figure(errors / count)}"
        )
        return {"rows": int(count), "r2": r2, "mean_absolute_error": errors / count}
