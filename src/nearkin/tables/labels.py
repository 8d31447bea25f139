"""The kinds `category` and `list`. Reading gives a label, or a sorted tuple of items."""

import unicodedata
from dataclasses import replace

import numpy as np

from nearkin.base.arrays import Array
from nearkin.tables import spelling
from nearkin.tables.frames import Column, Table
from nearkin.tables.reader import ColumnReader
from nearkin.tables.sample import Sample, spread


def recognise_list(sample: Sample) -> ColumnReader | None:
    name, cells = sample.column.name, sample.cells
    if any(isinstance(cell, tuple) for cell in cells):
        return ColumnReader(name, "list")
    separator = _separator(cells, 0.1)
    return ColumnReader(name, "list", separator=separator) if separator else None


def recognise_category(sample: Sample) -> ColumnReader:
    """Any column can be one."""
    return ColumnReader(sample.column.name, "category")


def _separator(cells: Array, share: float) -> str | None:
    """The mark that splits more than this share of cells into short items that recur."""
    texts = [cell for cell in spread(cells) if isinstance(cell, str)]
    for mark in "|;,":
        items = [item.strip() for text in texts for item in text.split(mark)]
        are_many = sum(mark in text for text in texts) > share * len(texts)
        are_short = sum(len(item.split()) for item in items) < 3 * len(items)
        if are_many and (mark == "|" or not share or (are_short and len(set(items)) < len(texts))):
            return mark
    return None


def learn_category(
    reader: ColumnReader, table: Table, is_given: bool
) -> tuple[ColumnReader, Column]:
    """Labels that differ only in how they are spelled become the commonest spelling."""
    file, column = table.file, read_category(reader, table)
    reader = replace(reader, missing=list(file.options.missing or ())) if file else reader
    if table[reader.name].codes is None or table[reader.name].is_categorical:
        return reader, column
    (labels, codes), match_case = column.coded(), bool(file and file.options.match_case)
    keys = [spelling.same_label(label, match_case) for label in labels]
    if len(set(keys)) == len(keys):
        return reader, column
    usual, example = dict[str, str](), ""
    counts = (-np.bincount(codes, minlength=len(labels))).tolist()
    for _, label, key in sorted(zip(counts, labels, keys, strict=True)):
        kept = usual.setdefault(key, unicodedata.normalize("NFC", " ".join(label.split())))
        if not example and spelling.same_label(kept, True) != spelling.same_label(label, True):
            example = f"{label!r:.40} is taken as {kept!r:.40}"
    if file and example:
        option = file.options.spelled("match_case", True)
        text = f"{reader.name}: {example}, and so on; {option} keeps them apart."
        file.note_once(reader.name, "case", text)
    note = ", ".join(filter(None, [reader.note, "spellings merged"]))
    return replace(reader, note=note), column.mapped([usual[key] for key in keys])


def read_category(reader: ColumnReader, table: Table) -> Column:
    column = Column(reader.name, *table[reader.name].coded())
    gaps = {*reader.missing, *((table.file and table.file.options.missing) or ())}
    labels = map(spelling.label, column.values)
    return column.mapped(["" if label in gaps else label for label in labels])


def learn_list(reader: ColumnReader, table: Table, is_given: bool) -> tuple[ColumnReader, Column]:
    if is_given:
        reader = replace(reader, separator=_separator(table[reader.name].values, 0) or "|")
    return reader, read_list(reader, table)


def read_list(reader: ColumnReader, table: Table) -> Column:
    def items(cell: object) -> tuple[str, ...]:
        own = cell if isinstance(cell, tuple) else spelling.label(cell).split(reader.separator)
        return tuple(sorted({spelling.label(item).casefold() for item in own} - {""}))

    column = Column(reader.name, *table[reader.name].coded())
    return column.mapped(list(map(items, column.values)))


def plain_labels(column: Column) -> Column:
    """Text with None for a gap; or whole numbers, if that is all it is and they lose nothing."""
    if column.codes is None:
        return column
    cells = [spelling.label(cell) or None if type(cell) is str else cell for cell in column.values]
    if not all(type(cell) is not str or spelling.INTEGER.fullmatch(cell) for cell in cells):
        return column.mapped(cells)
    cells = [int(cell) if type(cell) is str else cell for cell in cells]
    if all(type(cell) is int and abs(cell) < 2**63 for cell in cells):
        return Column(column.name, np.array(cells, np.int64)[column.codes])
    return column.mapped(cells)
