"""The record of how one column is read. A model saves it, and reads new rows by it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

AS_ASKED = "as asked"  # the note on a column that the user left out
AN_ID = "an id"  # the note on an identifier


@dataclass(frozen=True)
class ColumnReader:
    """The names of the fields are keys in saved files. A new one needs a default."""

    name: str
    kind: str  # a key of `kinds.KINDS`, or "ignore"
    note: str = ""  # why it is ignored, or what else the user should know
    decimal: str = "."
    day_first: bool | None = None
    separator: str = "|"  # between a list's items
    strays: list[str] = field(default_factory=list)  # words that training rows had for a gap
    missing: list[str] = field(default_factory=list)  # codes for a gap, such as -999
    units: str | None = None  # the percent and currency signs in the training rows, if known
    largest: float = 0.0  # the size of the largest training value
    partners: list[str] = field(default_factory=list)  # more columns that are read with this one
    length: int = 0  # of a vector
    model: str = ""  # the sentence model that reads a text, by its name or folder
    is_identifier: bool = False  # its cells must reach no file unless the user names the column
    repeats: bool = False  # several rows share an identifier, so they belong together

    @property
    def is_used(self) -> bool:
        return self.kind != "ignore"

    @property
    def sources(self) -> list[str]:
        """The columns that it reads."""
        return [self.name, *self.partners]


def kinds_in_use(readers: Iterable[ColumnReader]) -> dict[str, str]:
    """The kind of each column that is read. A place has two columns."""
    return {name: own.kind for own in readers if own.is_used for name in own.sources}


def reasons_left_out(readers: Sequence[ColumnReader]) -> dict[str, str]:
    """The other columns, each with the reason."""
    used = kinds_in_use(readers)
    return {own.name: own.note for own in readers if own.name not in used}
