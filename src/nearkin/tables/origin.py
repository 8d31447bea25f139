"""What a table remembers of the file that it came from."""

from dataclasses import dataclass, field

from nearkin.base.arrays import Numbers
from nearkin.tables.options import ReadOptions


@dataclass
class Conventions:
    """How one file spells its cells. All batches of its rows share this."""

    label: str  # the file's name in messages
    unit: str  # "line" or "row"
    separator: str
    options: ReadOptions
    # What the file as a whole shows, for columns that show nothing themselves.
    decimal: str | None = None
    day_first: bool | None = None
    # What each column has shown so far.
    decimals: dict[str, str] = field(default_factory=dict)
    date_orders: dict[str, bool] = field(default_factory=dict)
    noted: set[tuple[str, str]] = field(default_factory=set)

    def note_once(self, column: str, topic: str, text: str) -> None:
        if (column, topic) not in self.noted:
            self.noted.add((column, topic))
            self.options.note(text)


@dataclass(frozen=True)
class Origin:
    file: Conventions
    lines: Numbers  # of each row, from 1

    def line(self, row: int) -> str:
        return f"{self.file.unit} {self.lines[row]}"

    def place(self, row: int) -> str:
        return f"{self.file.label}, {self.line(row)}"
