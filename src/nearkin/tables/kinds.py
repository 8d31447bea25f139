"""The kinds of column. A new kind is one more row of `KINDS`."""

from collections.abc import Callable
from dataclasses import dataclass

from nearkin.tables import column_encoders as encoders
from nearkin.tables import labels, places, quantities, texts, vectors
from nearkin.tables.column_encoders import ColumnEncoder
from nearkin.tables.frames import Column, Table
from nearkin.tables.reader import ColumnReader
from nearkin.tables.sample import Sample


@dataclass(frozen=True)
class Kind:
    """Each function that takes a table finds its cells there, under `reader.sources`."""

    # A reader, if the cells look like this kind. None for a kind that has to be asked for.
    recognise: Callable[[Sample], ColumnReader | None] | None
    # Any rows' cells, as the values that the encoders take, in a column named as the reader is.
    read: Callable[[ColumnReader, Table], Column]
    # The encoders of such a column, given the number of columns in use.
    fit_encoders: Callable[[Column, int], list[ColumnEncoder]]
    # In place of `read` for the training rows, where the reader has something to learn from them.
    # The flag says whether the user gave the kind.
    learn: Callable[[ColumnReader, Table, bool], tuple[ColumnReader, Column]] | None = None
    # The values as cells to show, in place of a file's text.
    plain: Callable[[Column], Column] | None = None
    columns: int = 1  # that it reads together. For more than one, `column_kinds` has a tuple


# A column is of the first kind that recognises it.
KINDS = {
    "vector": Kind(vectors.recognise, vectors.read, vectors.fit_vector, vectors.learn),
    "number": Kind(
        quantities.recognise_number,
        quantities.read,
        encoders.fit_number,
        quantities.learn,
        quantities.plain_numbers,
    ),
    "date": Kind(
        quantities.recognise_date,
        quantities.read,
        encoders.fit_date,
        quantities.learn,
        quantities.plain_dates,
    ),
    "list": Kind(labels.recognise_list, labels.read_list, encoders.fit_words, labels.learn_list),
    "name": Kind(texts.recognise_name, texts.read, texts.fit_name),
    "text": Kind(texts.recognise_text, texts.read, texts.fit_text),
    "category": Kind(
        labels.recognise_category,
        labels.read_category,
        encoders.fit_category,
        labels.learn_category,
        labels.plain_labels,
    ),
    # Its two columns are found together, by `places.find_places`.
    "place": Kind(None, places.read, places.fit_place, places.learn, columns=2),
}


def recognise(table: Table, name: str) -> ColumnReader:
    """The reader that a column's cells suggest."""
    sample = Sample.of(table, name)
    found = (kind.recognise(sample) for kind in KINDS.values() if kind.recognise)
    return next(filter(None, found))
