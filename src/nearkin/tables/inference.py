"""Decide once what each column holds, and read new rows by that decision."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from nearkin.tables import meaning, spelling
from nearkin.tables.column_encoders import ColumnEncoder
from nearkin.tables.frames import Column, Rows, Table, TableLike, as_table, no_such
from nearkin.tables.identifiers import Identity, are_distinct_labels, identity, may_name_people
from nearkin.tables.kinds import KINDS, recognise
from nearkin.tables.labels import plain_labels
from nearkin.tables.places import find_places, find_places_by_name
from nearkin.tables.reader import AN_ID, AS_ASKED, ColumnReader

# By a column's name or, in an array, its position; or by a tuple of them.
GivenKinds = Mapping[Any, str]


@dataclass(frozen=True)
class TypedTable(Table):
    """A table whose columns have kinds. A file's text has become numbers, dates and labels."""

    readers: list[ColumnReader] = field(default_factory=list)  # one for each column
    values: Table = field(default_factory=lambda: Table({}, 0))  # the columns in use, read
    given: GivenKinds = field(default_factory=dict)  # the kinds that were not inferred

    def take(self, rows: Rows) -> Self:
        return replace(super().take(rows), values=self.values.take(rows))

    def without(self, names: Collection[str]) -> Self:
        readers = [reader for reader in self.readers if reader.name not in names]
        given = {key: kind for key, kind in self.given.items() if key not in names}
        values = self.values.without(names)
        return replace(super().without(names), readers=readers, values=values, given=given)

    def groups(self) -> NDArray[np.intp] | None:
        """A number for each row, shared by the rows of one customer, say; None if there is no
        repeating identifier. Of several, the one with the fewest values counts."""
        found = [group_numbers(self[reader.name]) for reader in self.readers if reader.repeats]
        return min(found, key=np.max, default=None)


def group_numbers(column: Column) -> NDArray[np.intp]:
    """The same number for rows with the same label. A row without one is a group of its own."""
    labels, codes = read_as(column, "category").coded()
    codes = np.argsort(np.argsort(labels))[codes]  # so that the rows' order makes no difference
    is_gap = (codes == 0) & ("" in labels)
    return np.where(is_gap, len(labels) + np.cumsum(is_gap), codes)


def by_name(given: Mapping[Any, Any] | None, table: Table) -> dict[Any, Any]:
    """A setting for each of some columns, which an array's user may give by position."""

    def name(key: object) -> str:
        return table[
            f"x{key}" if not table.is_named and f"x{key}" in table.columns else str(key)
        ].name

    def is_several(key: object) -> bool:
        return isinstance(key, tuple) and str(key) not in table.columns

    return {
        tuple(map(name, key)) if is_several(key) else name(key): value
        for key, value in (given or {}).items()
    }


def checked_weights(given: Mapping[Any, float] | None, table: Table) -> dict[str, float]:
    """The user's `column_weights`, by the names of this table's columns."""
    weights: dict[str, float] = {}
    for key, weight in by_name(given, table).items():
        if not (isinstance(weight, int | float | np.number) and 0 <= weight <= 1e6):
            raise ValueError(f"The weight of {key!r} must be from 0 to 1e6, not {weight!r}.")
        weights |= dict.fromkeys(key if isinstance(key, tuple) else [key], weight)
    return weights


def weighted_kinds(kinds: GivenKinds, weights: Mapping[str, float], table: Table) -> GivenKinds:
    """A weight of 0 leaves a column out. A place has one weight, so a latitude and a longitude
    that are weighted apart are numbers."""
    kinds = dict(kinds)
    for pair in find_places_by_name([name for name in table.columns if name not in kinds]):
        if len({weights.get(name) for name in pair}) > 1 and pair not in kinds:
            kinds |= dict.fromkeys(pair, "number")
    return kinds | {name: "ignore" for name, weight in weights.items() if not weight}


def infer(X: TableLike, kinds: GivenKinds | None = None) -> TypedTable:
    """The table with a kind for every column. `kinds` overrides what the cells suggest.

    A table that is typed already keeps its kinds, but for those that are now given otherwise.
    """
    table = as_table(X)
    given = paired(by_name(kinds, table))
    done: dict[str, tuple[ColumnReader, Column | None, Column]] = {}
    if isinstance(table, TypedTable):
        given = {**table.given, **given}
        if given == table.given:
            return table
        done = {
            each.name: (each, table.values.columns.get(each.name), table[each.name])
            for each in table.readers
        }
    for key, kind in given.items():
        if not isinstance(table, TypedTable) or table.given.get(key) != kind:
            names = list(key) if isinstance(key, tuple) else [key]
            for reader in [each for each, _, _ in done.values() if each.partners]:
                if set(names) & set(reader.sources):  # so the other is on its own again
                    done = {name: own for name, own in done.items() if name not in reader.sources}
            done |= _as_given(table, names, kind)
    for pair in find_places(table, done):
        done |= _as_given(table, list(pair), "place")
    typed = [done.get(name) or _inferred(table, name) for name in table.columns]
    used = {reader.name: read for reader, read, _ in typed if read is not None}
    return TypedTable(
        {reader.name: shown for reader, _, shown in typed},
        len(table),
        table.is_named,
        table.origin,
        [reader for reader, _, _ in typed],
        Table(used, len(table)),
        given,
    )


# A column's reader, its values if it is in use, and its cells to show.
_Typed = tuple[ColumnReader, Column | None, Column]


def by_meaning(typed: TypedTable, embed: str | None) -> TypedTable:
    """The table with its texts, or else its names, read by this sentence model, if one is named."""
    if embed is None:
        return typed
    kinds = {reader.kind for reader in typed.readers}
    if not kinds & {"text", "name"}:
        raise ValueError("A sentence model needs a column of text. Give one the kind 'text'.")
    model, kind = meaning.fetch(embed), "text" if "text" in kinds else "name"
    readers = [
        replace(each, model=model, note=f"by {model}") if each.kind == kind else each
        for each in typed.readers
    ]
    read = {each.name: KINDS[kind].read(each, typed) for each in readers if each.model}
    values = replace(typed.values, columns=typed.values.columns | read)
    return replace(typed, readers=readers, values=values)


def paired(given: dict[Any, str]) -> dict[Any, str]:
    """Two columns that are each given as a place are one: the latitude, then the longitude."""
    halves = [key for key, kind in given.items() if kind == "place" and isinstance(key, str)]
    pairs = find_places_by_name(halves)
    rest = [name for name in halves if not any(name in pair for pair in pairs)]
    pairs += zip(rest[::2], rest[1::2], strict=False)
    others = {key: kind for key, kind in given.items() if not any(key in pair for pair in pairs)}
    return others | dict.fromkeys(pairs, "place")


def _as_given(table: Table, names: list[str], kind: str) -> dict[str, _Typed]:
    if kind == "ignore":
        return {name: _left_out(table, name, AS_ASKED, identity(table, name)) for name in names}
    if kind not in KINDS:
        raise ValueError(no_such("kind of column", kind, [*KINDS, "ignore"]))
    if len(names) != KINDS[kind].columns:
        count = KINDS[kind].columns
        raise ValueError(f"A {kind} is read from {count} column{'s' * (count > 1)}, not {names}.")
    first, *partners = names
    reader, read, shown = _learned(ColumnReader(first, kind, partners=partners), table, True)
    typed = {name: _left_out(table, name, f"read with {first}") for name in partners}
    typed[first] = reader, read, shown
    for at, name in enumerate(names if partners and table.file else ()):
        typed[name] = (*typed[name][:2], Column(name, read.values[:, at]))
    return typed


def _inferred(table: Table, name: str) -> _Typed:
    found = identity(table, name)
    if found in (Identity.UNIQUE, Identity.REPEATING):
        return _left_out(table, name, AN_ID, found)
    reader = ColumnReader(name, "category") if found else recognise(table, name)
    if not reader.is_used:
        return _left_out(table, name, reader.note)
    reader, read, shown = _learned(reader, table, False)
    if reason := _sameness(read):
        return ColumnReader(name, "ignore", reason), None, shown
    if reader.kind == "name" and may_name_people(read):
        return _left_out(table, name, AN_ID, Identity.UNIQUE)
    if reader.kind == "category" and are_distinct_labels(read):
        if reader.note.startswith("not read as dates"):
            return _left_out(table, name, "not read as dates: day or month could be first")
        return _left_out(table, name, AN_ID, Identity.UNIQUE)
    return reader, read, shown


def _learned(
    reader: ColumnReader, table: Table, is_given: bool
) -> tuple[ColumnReader, Column, Column]:
    kind, shown = KINDS[reader.kind], table[reader.name]
    if kind.learn:
        reader, read = kind.learn(reader, table, is_given)
    else:
        read = kind.read(reader, table)
    if table.file and (shown.codes is not None or reader.missing):
        keeps_cells = _are_truths(shown) or (reader.kind == "number" and _are_long(shown, read))
        shown = kind.plain(read) if kind.plain and not keeps_cells else plain_labels(shown)
    return reader, read, shown


def _are_long(column: Column, read: Column) -> bool:
    """Whether these are whole numbers, of which some lost their last digits when they were read."""
    labels = filter(None, map(spelling.label, column.values))
    return bool((abs(read.values) >= 2**53).any()) and all(
        label.removeprefix("-").isdecimal() for label in labels
    )


def _are_truths(column: Column) -> bool:
    return all(cell is None or isinstance(cell, bool) for cell in column.values)


def _left_out(table: Table, name: str, note: str, found: Identity | None = None) -> _Typed:
    is_identifier, repeats = found not in (None, Identity.CODE), found is Identity.REPEATING
    reader = ColumnReader(name, "ignore", note, is_identifier=is_identifier, repeats=repeats)
    return reader, None, plain_labels(table[name]) if table.file else table[name]


def _sameness(read: Column) -> str:
    """Why a column cannot tell rows apart, if it cannot."""
    if read.codes is not None:
        is_constant = (read.codes == read.codes[:1]).all()
        return "" if not is_constant else "constant" if read.cells()[:1].any() else "empty"
    if np.isnan(read.values).all():
        return "empty"
    return "constant" if (read.values == read.values[0]).all() else ""


def read_as(column: Column, kind: str) -> Column:
    """One column's values as this kind: float64 for a number, seconds for a date, and so on."""
    table, reader = Table.of([column]), ColumnReader(column.name, kind)
    learn = KINDS[kind].learn
    return learn(reader, table, True)[1] if learn else KINDS[kind].read(reader, table)


def read_new(readers: Sequence[ColumnReader], is_named: bool, X: TableLike, owner: str) -> Table:
    """The columns that are in use, read. They are matched by name if both sides have names."""
    table = as_table(X)
    used = [reader for reader in readers if reader.is_used]
    if isinstance(table, TypedTable) and used == [each for each in table.readers if each.is_used]:
        return table.values
    if not table.is_named or not (is_named or readers[0].name in table.columns):
        if len(table.columns) != len(readers):
            raise ValueError(
                f"X has {len(table.columns)} features, but {owner} is expecting {len(readers)} "
                "features as input."
            )
        pairs = zip(readers, table.columns.values(), strict=True)
        table = Table.of(column.renamed(reader.name) for reader, column in pairs)
    missing = [name for reader in used for name in reader.sources if name not in table.columns]
    if missing:
        others = f" Also missing: {', '.join(map(repr, missing[1:]))}." if missing[1:] else ""
        spare = sorted(table.columns.keys() - {reader.name for reader in readers})
        raise ValueError(
            f"{no_such('column', missing[0], spare)} The model was fitted with it.{others}"
        )
    return Table.of(KINDS[reader.kind].read(reader, table) for reader in used)


def typed_by(readers: Sequence[ColumnReader], table: Table) -> TypedTable:
    """New rows with just the columns that a model needs, read once for all that is asked of it."""
    used = [reader for reader in readers if reader.is_used]
    values = read_new(used, True, table, "the model")
    return TypedTable(table.columns, len(table), True, table.origin, used, values)


def fit_encoders(readers: Sequence[ColumnReader], read: Table) -> list[ColumnEncoder]:
    """The encoders of all columns in use, fitted to these of their rows."""
    kinds = {reader.name: KINDS[reader.kind] for reader in readers if reader.is_used}
    return [
        encoder
        for name, column in read.columns.items()
        for encoder in kinds[name].fit_encoders(column, len(read.columns))
    ]
