"""One worksheet of an Excel or OpenDocument workbook."""

import itertools
from collections.abc import Iterator
from typing import TYPE_CHECKING, BinaryIO

from nearkin.tables.files.layout import Row
from nearkin.tables.files.records import RecordSource
from nearkin.tables.files.source import Request, Source, whole_or_as_is
from nearkin.tables.frames import no_such
from nearkin.tables.spelling import folded

if TYPE_CHECKING:
    from python_calamine import CalamineSheet


def worksheet(request: Request, file: BinaryIO) -> Source:
    """The sheet asked for; or of the visible ones, the first with a wanted name, or the largest."""
    import python_calamine as calamine

    label, options, wanted = request.label, request.options, set(map(folded, request.wanted))
    try:
        book = calamine.CalamineWorkbook.from_filelike(file)

        def load(name: str) -> CalamineSheet:
            try:
                return book.get_sheet_by_name(name, load_merged_cells=True)
            except calamine.MergedCellsNotSupported:
                return book.get_sheet_by_name(name, load_merged_cells=False)

        names = book.sheet_names
        if options.sheet and len(names) > 1:
            if options.sheet not in names:
                raise ValueError(f"{label}: {no_such('sheet', options.sheet, names)}")
            offered = [options.sheet]
        else:
            is_visible = calamine.SheetVisibleEnum.Visible
            offered = [each.name for each in book.sheets_metadata if each.visible == is_visible]
        sheets = {name: load(name) for name in offered or names}
    except calamine.CalamineError as error:
        raise ValueError(f"{label} cannot be read as a workbook: {error}.") from None

    def merit(name: str) -> tuple[bool, int]:
        cells = itertools.chain(*sheets[name].to_python(nrows=50))
        return (
            (True, 0) if wanted.intersection(map(folded, cells)) else (False, sheets[name].height)
        )

    chosen = max(sheets, key=merit)
    if len(names) > 1 and not options.sheet:
        option = options.spelled("sheet")
        options.note(f"{label}: reading the sheet {chosen!r}; {option} gives another.")
    rows = list(_rows(sheets[chosen]))
    return RecordSource(request, rows.__iter__)


def _rows(sheet: CalamineSheet) -> Iterator[Row]:
    """An error is its text, such as #REF!. A value that is merged over several rows is in each."""
    import python_calamine as calamine

    rows: list[list[object]] = [
        [cell.value if type(cell) is calamine.CellError else whole_or_as_is(cell) for cell in cells]
        for cells in sheet.to_python(preserve_errors=True)
    ]
    top, left = sheet.start or (0, 0)
    try:
        merged = sheet.merged_cell_ranges
    except calamine.MergedCellsNotSupported:
        merged = []
    for (first, column), (last, _) in merged:
        if 0 <= first - top < len(rows) and 0 <= column - left < len(rows[0]):
            for cells in rows[first - top + 1 : last - top + 1]:
                cells[column - left] = rows[first - top][column - left]
    return enumerate(rows, top + 1)
