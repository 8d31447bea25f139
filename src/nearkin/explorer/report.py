"""The full model's figures and charts, as the template takes them."""

import base64
import io
from collections.abc import Callable
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.base import is_classifier

from nearkin import diagnostics, plot
from nearkin.base.arrays import Array
from nearkin.models.inputs import RowsLike
from nearkin.models.tuning import Auto
from nearkin.models.tuning.summary import ClassReport
from nearkin.tables.frames import Table

MATRIX_CLASSES = 16  # rarer ones share a last row and column
CHART_INCHES = 4.9, 3.5  # its text is still readable when it is shrunk to a phone's width


def report_parts(model: Auto, table: Table, y: RowsLike) -> dict[str, Any]:
    summary, (_, truth, predictions) = model.summary(), model.held_out_
    findings = {type(each).__name__: each for each in diagnostics.diagnose(model, table, y)}
    choice, used = findings.pop("Overfitting", None), model.column_weights_
    score = "accuracy" if is_classifier(model) else "R²"
    return {
        "summary": summary,
        "used": sorted((c for c in summary.columns if c.name in used), key=lambda c: -c.weight),
        "left_out": model.left_out_,
        "findings": findings,
        "choice": choice,
        "curve": choice
        and _chart(lambda ax: plot.k_curve(model.curve_, summary.rows, ax, score=score)),
        "matrix": summary.classes and _matrix(summary.classes, truth, predictions),
        "calibration": summary.log_loss is not None
        and _chart(lambda ax: plot.calibration(model, ax=ax)),
        "residuals": not summary.classes
        and _chart(lambda ax: plot.residuals(truth, predictions, ax)),
    }


def _matrix(classes: list[ClassReport], truth: Array, predictions: Array) -> list[dict[str, Any]]:
    """A line for each true class, with a count for each predicted class."""
    shown = classes if len(classes) <= MATRIX_CLASSES else classes[: MATRIX_CLASSES - 1]
    shown = sorted(shown, key=lambda each: each.label)
    places = {each.label: at for at, each in enumerate(shown)}
    lines: list[dict[str, Any]] = [vars(each) for each in shown]
    if len(shown) < len(classes):
        lines.append({"label": f"{len(classes) - len(shown):,} others", "recall": None})
    counts = np.zeros((len(lines), len(lines)), int)
    cells = ([places.get(label, -1) for label in each.tolist()] for each in (truth, predictions))
    np.add.at(counts, tuple(cells), 1)
    return [line | {"counts": own} for line, own in zip(lines, counts.tolist(), strict=True)]


def _chart(draw: Callable[[Axes], object]) -> str:
    """An image's address that holds the image. The same chart gives the same bytes."""
    file = io.BytesIO()
    with matplotlib.rc_context({"svg.hashsalt": "nearkin"}):
        figure = Figure(CHART_INCHES, layout="constrained")
        draw(figure.subplots())
        figure.savefig(file, format="svg", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(file.getvalue()).decode()}"
