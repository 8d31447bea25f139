"""One web page that explains a model: a view of two columns to play with, above the full report.

view     the rows of the view               knn.js     the two-column model, and its map
cases    held-out rows and their neighbours  view.js    the view's state and controls
report   the full model's figures            axis.js, draw.js, answer.js   its parts
columns  which cells the page may hold       cases.js   the list of held-out rows
targets  names, colours and row numbers      parts.js   what the scripts share
page.html, view.html, cases.html and page.css lay them out.

The page needs no network, and its policy forbids any.
"""

import base64
import hashlib
import html
import os
from collections.abc import Sequence
from dataclasses import dataclass

import jinja2
from sklearn.base import is_classifier

from nearkin.explorer.cases import cases_data
from nearkin.explorer.report import matrix_lines, report_parts
from nearkin.explorer.targets import Targets
from nearkin.explorer.view import view_data
from nearkin.models.inputs import RowsLike
from nearkin.models.pipelines import check_training_rows
from nearkin.models.tuning import Auto
from nearkin.models.tuning.summary import figure
from nearkin.storage import whole_file
from nearkin.tables.frames import as_table

__all__ = ["Page", "explore"]

VIEW_SCRIPTS = "knn.js", "axis.js", "draw.js", "answer.js", "view.js"


@dataclass(frozen=True, repr=False)
class Page:
    """A finished page. A notebook shows it inline."""

    html: str

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file, which replaces `path` whole or not at all."""
        with whole_file(path) as file:
            file.write(self.html.encode(errors="replace"))

    def __repr__(self) -> str:
        return f"<Page of {len(self.html) // 1000:,} kB; save(path) writes it>"

    def _repr_html_(self) -> str:
        # A frame keeps the page's script and styles apart from the notebook's, and from each other.
        return (
            '<iframe title="nearkin" sandbox="allow-scripts" style="width:100%;height:900px;'
            f'border:0" srcdoc="{html.escape(self.html)}"></iframe>'
        )


def explore(
    model: Auto,
    X: RowsLike,
    y: RowsLike,
    *,
    columns: Sequence[str] | None = None,
    cells: Sequence[str] | None = None,
    title: str | None = None,
) -> Page:
    """The page for a fitted Auto estimator and the rows that it learned from.

    The page holds the target and some columns of some rows, and its last lines say which. It holds
    no identifier, name or free text, unless that column is named here or in `fit`'s `ids`.

    Parameters
    ----------
    columns : list of str, optional
        The columns of numbers to offer as axes; the view opens on the first two. The default is the
        12 that count most in the model. An empty list leaves out the view.
    cells : list of str, optional
        The columns in which to compare held-out rows with their neighbours. The default is
        `columns` if that is given, or else the 16 that count most. An empty list leaves out those
        rows, so `columns=[]` alone gives a page without any.
    title : str, optional
    """
    if not isinstance(model, Auto):
        raise TypeError(
            f"explore takes a fitted AutoKNNClassifier or AutoKNNRegressor, not "
            f"{type(model).__name__}. For other models, see nearkin.plot."
        )
    table = as_table(X)
    check_training_rows(model, len(table))
    loader = jinja2.PackageLoader(__name__, "")
    jinja = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    jinja.filters |= {"figure": figure, "count": "{:,}".format, "percent": "{:.1%}".format}
    jinja.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    targets, summary = Targets(y, table, is_classifier(model)), model.summary()
    view, report = view_data(model, table, targets, columns), report_parts(model, table, y, targets)
    cells = columns if cells is None else [cells] if isinstance(cells, str) else cells
    cases, suspects = None, report["findings"].get("SuspectLabels")
    if cells is None or len(cells):
        cases = cases_data(model, table, targets, cells, suspects)
    if cases and report["residuals"]:
        cases["chart"] = report["residuals"].places
    data = targets.data(matrix_lines(summary.classes, targets.labels))
    data |= (view or {}) | {"target": summary.target, "cases": cases}
    scripts = ["parts.js", *(VIEW_SCRIPTS if view else []), *(["cases.js"] if cases else [])]
    css, *sources = (loader.get_source(jinja, name)[0] for name in ("page.css", *scripts))
    script = "\n".join(sources)
    page = jinja.get_template("page.html").render(
        title=title or f"Predicting {summary.target} from nearest neighbours",
        view=view,
        cases=cases,
        data=data,
        is_from_file=table.origin is not None,
        css=css,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        **report,
    )
    return Page(page)
