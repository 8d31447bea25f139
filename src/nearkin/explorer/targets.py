"""How the page's scripts name and colour targets, and number rows."""

from dataclasses import asdict
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_hex

from nearkin.base.arrays import Array
from nearkin.diagnostics.rows import coded_targets
from nearkin.models.inputs import RowsLike
from nearkin.models.numerals import Numerals
from nearkin.plot import style
from nearkin.tables.frames import Table

RAMP_STEPS = 128
LONGEST_NAME, BRIEF_NAME = 80, 24
DARK_PAPER = "#1b212b"  # as in page.css


class Targets:
    """`values` has each training row's number, or its class's place among `labels`."""

    def __init__(self, y: RowsLike, table: Table, are_classes: bool) -> None:
        labels, codes = coded_targets(y, len(table))
        self.labels = labels if are_classes else []
        self.values: Array = codes if are_classes else np.array(labels, float)[codes]
        self.names = style.short_names(self.labels, LONGEST_NAME)
        self.briefs = style.short_names(self.labels, BRIEF_NAME)
        # A row goes by its line in the file that it came from, or else by its number.
        self.lines = table.origin.lines if table.origin else np.arange(len(table))
        self.unit = table.origin.file.unit.capitalize() if table.origin else "Row"

    def coded(self, targets: Array) -> Array:
        """Predictions, in the form of `values`."""
        places = {label: code for code, label in enumerate(self.labels)}
        return np.array([places[own] for own in targets.tolist()], int) if places else targets

    def data(self, matrix_lines: list[int]) -> dict[str, Any]:
        """`matrix_lines` has each class's line in the confusion matrix."""
        if self.labels:
            parts = enumerate(zip(self.names, self.briefs, matrix_lines, strict=True))
            return {"unit": self.unit, "classes": [_class(code, *own) for code, own in parts]}
        ramp = colormaps[style.COLOUR_MAP](np.linspace(0, 1, RAMP_STEPS))
        return {
            "unit": self.unit,
            "ramp": list(map(to_hex, ramp)),
            "scale": style.colour_range(self.values),
            "numerals": asdict(Numerals.of(self.values)),
        }


def _class(code: int, name: str, brief: str, line: int) -> dict[str, Any]:
    corners = (style.shape(code)[:-1] * [1, -1]).round(2)  # a screen's y runs downwards
    return {
        "name": name,
        "brief": brief,
        "line": line,
        "colour": style.colour(code),
        "tint": style.tint(code),
        "shade": style.tint(code, DARK_PAPER),
        "shape": "M" + "L".join(f"{x:zg},{y:zg}" for x, y in corners) + "Z",
    }
