"""From a file or a frame to typed columns, and from those to coordinates.

files, reading   a file as batches of cells; `read_table`      frames     any frame as named columns
options, origin  what the user says of a file, and what it shows
inference        each column's kind, decided once              kinds      the table of kinds
quantities, labels, spelling, units, missing                   reading the cells of each kind
places, vectors, texts, terms, meaning                         and of the richer kinds
identifiers, targets, roles                                    columns that are no features
column_encoders, coordinates, strange                          from values to coordinates
encoder          `TableEncoder`, the scikit-learn transformer
wording          phrases that messages and reports share       results    the frames that come back
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from nearkin.tables.encoder import TableEncoder
    from nearkin.tables.options import TableWarning
    from nearkin.tables.reading import read_table

__all__ = ["TableEncoder", "TableWarning", "read_table"]
_HOMES = {"TableEncoder": "encoder", "TableWarning": "options", "read_table": "reading"}


def __getattr__(name: str) -> object:
    """Reading a table needs no scikit-learn, so each name is imported on first use."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
