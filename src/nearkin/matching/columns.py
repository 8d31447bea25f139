"""Decide which columns of one or two tables are compared, and as what kind; and read them.

This differs from a model's choice. People's names, telephone numbers and postcodes tell a model
nothing, but are the best evidence for a match, and they get mistyped: so they count by spelling.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from nearkin.tables import spelling
from nearkin.tables.frames import Column, Table, TableLike, as_table
from nearkin.tables.identifiers import identity, is_personal, name_words
from nearkin.tables.inference import (
    GivenKinds,
    TypedTable,
    by_meaning,
    by_name,
    checked_weights,
    infer,
    paired,
    weighted_kinds,
)
from nearkin.tables.kinds import KINDS, recognise
from nearkin.tables.places import find_places
from nearkin.tables.reader import AN_ID, reasons_left_out
from nearkin.tables.sample import LOOKED_AT
from nearkin.tables.texts import NAME_WORDS, UNIT_OF, mean_words
from nearkin.tables.wording import annotated, no_usable_column

# A name, several, or for each of the left table's names the right table's.
type On = str | int | Iterable[Any] | Mapping[Any, Any] | None

_CODE = re.compile(r"(.* )?(zip|zip ?code|post(al)? ?code|(street|house) (no|number)|id)")
_BIRTHDAY = re.compile(r"dob|date of birth|birth ?da(te|y)")


@dataclass(frozen=True)
class Choices:
    """What the user has said about the columns. Kinds and weights go by the first table's names."""

    on: On = None
    kinds: GivenKinds | None = None
    weights: Mapping[Any, float] | None = None
    embed: str | None = None


@dataclass(frozen=True)
class Compared:
    """The columns in use, read. The rows of a second table follow those of the first."""

    values: Table
    kinds: dict[str, str]  # "meaning" for a text that a sentence model has read
    weights: dict[str, float]
    partners: dict[str, list[str]] = field(default_factory=dict)  # a place's longitude
    left_out: dict[str, str] = field(default_factory=dict)  # each with the reason

    def varied_texts(self) -> int:
        """How many texts and names are seldom equal in two rows by chance."""
        count = 0
        for name, kind in self.kinds.items():
            if kind in UNIT_OF:
                cells, codes = self.values[name].coded()
                sizes = np.bincount(codes, minlength=len(cells))[cells != ""]
                is_rarely_equal = (sizes * (sizes - 1.0)).sum() < 0.02 * sizes.sum() ** 2.0
                count += bool(is_rarely_equal or 2 * np.count_nonzero(sizes) > sizes.sum())
            count += kind == "meaning"
        return count

    def report(self, unit: str) -> str:
        """A line or two for the user."""
        first = f"Compared by {self.described()}" + f", in {unit}" * bool(unit)
        return first + f"\nLeft out: {annotated(self.left_out)}" * bool(self.left_out)

    def described(self) -> str:
        return ", ".join(
            f"{' and '.join([name, *self.partners.get(name, [])])} ({kind})"
            for name, kind in self.kinds.items()
        )


def to_table(given: TableLike) -> Table:
    """As `as_table`, but a list of strings is one column."""
    is_column = isinstance(given, list | tuple) and any(isinstance(x, str) for x in given[:100])
    return as_table({"value": given} if is_column else given)


def compare(tables: Sequence[Table], choices: Choices) -> Compared:
    """Read the chosen columns of one table, or of two."""
    first, (tables, places) = tables[0], _aligned(tables, choices.on)
    given, weights = paired(by_name(choices.kinds, first)), checked_weights(choices.weights, first)
    given = dict(weighted_kinds(dict.fromkeys(places, "place") | given, weights, first))
    kinds = {key: kind for key, kind in given.items() if set(_names(key)) <= {*tables[0].columns}}
    taken = [name for key in kinds for name in _names(key)]
    kinds |= dict.fromkeys(find_places(max(tables, key=len), taken), "place")
    taken = [name for key in kinds for name in _names(key)]
    left_out = {name: "as asked" for name in taken if kinds.get(name) == "ignore"}
    samples = [table.take(slice(0, None, len(table) // LOOKED_AT + 1)) for table in tables]
    for name in (name for name in tables[0].columns if name not in taken):
        if choices.on is None and _is_row_key(first, tables[-1], name):
            left_out[name] = "an id"
        elif kind := _kind(samples, tables, name):
            kinds[name] = kind
        else:
            left_out[name] = "empty"
    kinds = {key: kind for key, kind in kinds.items() if left_out.keys().isdisjoint(_names(key))}
    typed = []
    for side, table in zip(("left", "right"), tables, strict=False):
        try:
            typed.append(infer(table.without(left_out), kinds))
        except ValueError as error:
            if table.origin or len(tables) == 1:  # a file's name is in the message
                raise
            raise ValueError(f"In the {side} table: {error}") from None
    return _compared(typed, weights, left_out, choices.embed)


def as_a_model_would(table: Table, choices: Choices) -> Compared:
    """Read one table's columns as `TableEncoder` does; but with names, as nothing is saved."""
    weights = checked_weights(choices.weights, table)
    typed = infer(table, weighted_kinds(by_name(choices.kinds, table), weights, table))
    ids = [reader.name for reader in typed.readers if reader.note == AN_ID]
    typed = infer(typed, {name: "name" for name in ids if recognise(table, name).kind == "name"})
    return _compared([typed], weights, reasons_left_out(typed.readers), choices.embed)


def _compared(
    typed: list[TypedTable], weights: dict[str, float], left_out: dict[str, str], embed: str | None
) -> Compared:
    if not typed[0].values.columns:
        raise ValueError(f"{no_usable_column(left_out)} Name one to use.")
    typed = [by_meaning(own, embed) for own in typed]
    readers = [reader for reader in typed[0].readers if reader.is_used]
    values = Table.of(_stacked([own.values[each.name] for own in typed]) for each in readers)
    return Compared(
        values,
        {reader.name: "meaning" if reader.model else reader.kind for reader in readers},
        {reader.name: weights.get(reader.name, 1.0) for reader in readers},
        {reader.name: reader.partners for reader in readers},
        left_out,
    )


def _names(key: str | tuple[str, ...]) -> tuple[str, ...]:
    return key if isinstance(key, tuple) else (key,)


def _aligned(tables: Sequence[Table], on: On) -> tuple[list[Table], list[tuple[str, ...]]]:
    """Just the chosen columns, under the first table's names; and the pairs given as places."""
    left, right = tables[0], tables[-1]
    if on is None:
        pairs, places = _shared(left, right), []
    else:
        keys = [on] if isinstance(on, str | int) else list(on)
        theirs = [on[key] for key in keys] if isinstance(on, Mapping) else keys
        own = [_found(left, key) for key in keys]
        pairs = {
            name: other
            for names, key in zip(own, theirs, strict=True)
            for name, other in zip(names, _found(right, key), strict=True)
        }
        places = [names for names in own if len(names) == KINDS["place"].columns]
    if not pairs:
        raise ValueError(
            f"There is no column to compare. The left table has {_listed(left)}, and the right "
            f"one has {_listed(right)}. Say which belong together."
        )
    chosen = [replace(left, columns={name: left[name] for name in pairs})]
    for table in tables[1:]:
        columns = {name: replace(table[other], name=name) for name, other in pairs.items()}
        chosen.append(replace(table, columns=columns))
    return chosen, places


def _listed(table: Table) -> str:
    return ", ".join(map(repr, list(table.columns)[:8])) + " and more" * (len(table.columns) > 8)


def _found(table: Table, key: object) -> tuple[str, ...]:
    return _names(next(iter(by_name({key: None}, table))))


def _shared(left: Table, right: Table) -> dict[str, str]:
    """Columns of the same name, whatever its case. So are two lone columns, or two lone places."""
    if len(left.columns) == len(right.columns) == 1:
        return dict(zip(left.columns, right.columns, strict=True))
    theirs = {spelling.folded(name): name for name in right.columns}
    found = {n: n if n in right.columns else theirs.get(spelling.folded(n)) for n in left.columns}
    pairs = {name: other for name, other in found.items() if other is not None}
    places = find_places(left, pairs), find_places(right, pairs.values())
    if len(places[0]) == len(places[1]) == 1:
        pairs |= zip(places[0][0], places[1][0], strict=True)
    return pairs


def _is_row_key(left: Table, right: Table, name: str) -> bool:
    """Whether a column only labels the rows. Equal labels in two tables would mislead."""
    table = max(left, right, key=len)
    if table[name].codes is not None:  # a sample shows enough of text, and much sooner
        table = table.take(slice(10 * LOOKED_AT))
    return bool(identity(table, name)) and not is_personal(table[name])


def _kind(samples: Sequence[Table], tables: Sequence[Table], name: str) -> str | None:
    """None if a table has nothing in this column."""
    filled = [
        sample if _has_cells(sample[name]) else table
        for sample, table in zip(samples, tables, strict=True)
        if len(table)
    ]
    if len(tables[0].columns) > 1 and not all(_has_cells(table[name]) for table in filled):
        return None
    kinds = {recognise(table, name).kind for table in filled if _has_cells(table[name])}
    words = name_words(name)
    if kinds == {"number"} and (_CODE.fullmatch(words) or is_personal(filled[0][name])):
        return "name"
    if _BIRTHDAY.fullmatch(words) and kinds != {"date"}:
        return "name"
    if kinds in ({"number"}, {"date"}) or "vector" in kinds:
        return max(kinds)
    if "list" in kinds and not kinds & {"name", "text"}:
        return "list"
    is_prose = "text" in kinds and any(_is_long(table[name]) for table in filled)
    return "text" if is_prose else "name"


def _has_cells(column: Column) -> bool:
    if column.codes is None:
        return bool((column.values == column.values).any())
    return not all(map(spelling.is_gap, column.values))


def _is_long(column: Column) -> bool:
    return mean_words(column.values[:LOOKED_AT]) > NAME_WORDS


def _stacked(columns: list[Column]) -> Column:
    """One column after the other. A value that both have may be listed twice."""
    first, last = columns[0], columns[-1]
    if first is last:
        return first
    if first.values.shape[1:] != last.values.shape[1:]:
        raise ValueError(
            f"The vectors in {first.name!r} have {first.values.shape[1]:,} numbers in the left "
            f"table, but {last.values.shape[1]:,} in the right one."
        )
    values = np.concatenate([first.values, last.values])
    if first.codes is None or last.codes is None:
        return Column(first.name, values)
    return Column(first.name, values, np.append(first.codes, last.codes + len(first.values)))
