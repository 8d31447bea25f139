"""The first results, as a table that fits the screen."""

import sys
from typing import BinaryIO

from nearkin.cli import console
from nearkin.cli.output.results import Columns, Results, rows_of
from nearkin.tables.wording import shortened

SHOWN_ROWS, LONGEST_CELL = 40, 30


class Terminal(Results):
    def __init__(self, file: BinaryIO, width: int) -> None:
        super().__init__(file)
        self._width = width
        self._names, self._shown = list[str](), list[tuple[object, ...]]()

    def write_batch(self, columns: Columns) -> None:
        self._names, room = [name for name, _ in columns], SHOWN_ROWS - len(self._shown)
        self._shown += rows_of([(name, cells[:room]) for name, cells in columns])

    def finish(self) -> None:
        from rich.cells import cell_len

        console.finish_progress()
        has_details = self._names[-1].startswith("neighbours")
        width = len(self._names) - has_details
        rows = [list(map(_shown, row[:width])) for row in [self._names, *self._shown]]
        widths = [max(map(cell_len, cells)) for cells in zip(*rows, strict=True)]
        # The answer is at the end, so columns in the middle give way on a narrow screen.
        kept, room = list(range(width)), self._width
        while len(kept) > 4 and sum(widths[at] + 2 for at in kept) > room:
            del kept[-4]
        lines = [""] if sys.stderr.isatty() else []
        for number, row in enumerate(rows if self.count else []):
            cells = (row[at] + " " * (widths[at] - cell_len(row[at])) for at in kept)
            lines.append("  ".join(cells).rstrip())
            if has_details and number:
                lines += [f"    {line}" for line in str(self._shown[number - 1][-1]).split(" | ")]
        if len(kept) < width or self.count > len(self._shown):
            counts = (self.count - len(self._shown), "rows"), (width - len(kept), "columns")
            hidden = " and ".join(f"{count:,} {what}" for count, what in counts if count)
            lines.append(f"Not shown: {hidden}. -o FILE or a pipe gets everything.")
        print(console.printable("\n".join(lines)), flush=True)


def _shown(cell: object) -> str:
    text = "" if cell is None else f"{cell:.6g}" if isinstance(cell, float) else str(cell)
    return shortened(console.printable(" ".join(text.split())), LONGEST_CELL)
