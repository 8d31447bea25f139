"""Columns with a part to play beside the features: `groups`, `time` and `ids`.

The user may give each as the name of a column of X, or as a value for every row.
"""

from dataclasses import dataclass, replace
from typing import Self

from nearkin.base.arrays import Numbers
from nearkin.models.inputs import RowsLike
from nearkin.models.tuning.dates import Timeline
from nearkin.tables.frames import Column, Table, as_column
from nearkin.tables.inference import TypedTable, by_name, group_numbers


@dataclass(frozen=True)
class Roles:
    groups: Column | None
    time: Column | None
    ids: list[Column]
    table: Table  # X

    @classmethod
    def of(cls, table: Table, groups: RowsLike, time: RowsLike, ids: RowsLike) -> Self:
        are_names = isinstance(ids, list | tuple) and len(ids) < len(table)
        are_names = are_names and all(isinstance(each, str) for each in ids)
        several = [] if ids is None else ids if are_names else [ids]
        return cls(
            None if groups is None else _column(table, groups, "groups"),
            None if time is None else _column(table, time, "time"),
            [_column(table, each, "ids") for each in several],
            table,
        )

    def is_in_table(self, column: Column) -> bool:
        return self.table.columns.get(column.name) is column

    def unused(self) -> list[str]:
        """The columns of X that say whose row it is, and so are no features."""
        columns = [*self.ids, *([] if self.groups is None else [self.groups])]
        return [column.name for column in columns if self.is_in_table(column)]

    def grouping(self, typed: TypedTable) -> tuple[str, Numbers] | None:
        """What groups the rows, and each row's group: the user's, or a repeating identifier's."""
        if self.groups is not None:
            groups = group_numbers(self.groups)
            if (groups == groups[0]).all():
                raise ValueError("All rows are in one group, so none can be held out.")
            return self.groups.name, groups
        columns = [*self.ids, *(typed[each.name] for each in typed.readers if each.repeats)]
        options = [(column.name, group_numbers(column)) for column in columns]
        counts = [len(set(groups.tolist())) for _, groups in options]
        useful = [at for at, count in enumerate(counts) if 1 < count < len(typed)]
        return options[min(useful, key=counts.__getitem__)] if useful else None

    def timeline(self, typed: TypedTable) -> Timeline | None:
        if self.time is None:
            return Timeline.found(typed)
        return Timeline.given(self.time, typed if self.is_in_table(self.time) else None)


def _column(table: Table, given: RowsLike, role: str) -> Column:
    if isinstance(given, str | int):
        (name,) = by_name({given: None}, table)
        return table[name]
    name = getattr(given, "name", None)
    column = as_column(name if isinstance(name, str) and name else role, given)
    if len(column) != len(table) or column.values.ndim != 1:
        raise ValueError(
            f"{role} must name a column of X, or hold one value for each of its {len(table):,} "
            f"rows, but it holds {len(column):,}."
        )
    if role != "ids":
        return column
    # An id is shown beside the columns of X, so it needs a name of its own.
    name = "id" if column.name == role else column.name
    while name in table.columns:
        name += "_"
    return replace(column, name=name)
