"""An Auto estimator's answers, explained: a line for each neighbour, and the same in words."""

import functools
import html
import textwrap
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np

from nearkin.base.arrays import Array, Floats, Mask, Numbers
from nearkin.models.numerals import Numerals
from nearkin.models.tuning.reasons import Reasons, reasons
from nearkin.models.tuning.summary import WIDTH
from nearkin.models.tuning.table_model import Answers, TableModel
from nearkin.models.tuning.voters import Lines, leading_voters
from nearkin.tables import spelling
from nearkin.tables.frames import Column, TableLike, make_frame, plain_objects
from nearkin.tables.wording import shortened

PRINTED_QUERIES, NAMED_ROWS, NAMED_GAPS = 5, 5, 4
LONGEST_CELL = 60


@dataclass(frozen=True)
class Explanation:
    """Arrays have an item for each query, but those of `lines` have one for each neighbour."""

    model: TableModel
    target: str
    labels: Array | None  # a classifier's, by code
    order: Numbers  # of each place in the index, the training row
    lines: Lines
    reasons: Reasons
    predictions: Array  # numbers or class codes
    confidences: Floats  # for classes
    unknown: Mask  # queries × columns
    is_blank: Mask
    # What the words call the training rows, and the queries. The default is their numbers.
    row_names: Column | None = None
    query_names: Column | None = None

    @classmethod
    def of(
        cls,
        model: TableModel,
        batches: Iterable[Answers],
        most: int | None,
        target: str,
        labels: Array | None,
        order: Numbers,
    ) -> Self:
        """With at most so many neighbours for each query of these batches."""
        parts, done = [], 0
        for answers in batches:
            lines, said = leading_voters(model, answers, most), answers.predictions
            why = reasons(answers.queries, lines, model.settings.k)
            chances = np.empty(0) if labels is None else answers.probabilities_of(said)
            own = [said, chances, answers.queries.unknown, answers.is_blank]
            lines, done = replace(lines, queries=lines.queries + done), done + len(said)
            parts.append([*vars(lines).values(), *vars(why).values(), *own])
        *whole, said, chances, unknown, is_blank = map(np.concatenate, zip(*parts, strict=True))
        lines, why = Lines(*whole[:4]), Reasons(*whole[4:])
        return cls(model, target, labels, order, lines, why, said, chances, unknown, is_blank)

    @property
    def rows(self) -> Numbers:
        """Each line's number among the training rows."""
        return self.order[self.lines.places]

    @cached_property
    def others(self) -> Floats:
        """The share of each query's answer that none of its lines holds."""
        rest = 1 - np.bincount(self.lines.queries, self.lines.shares, len(self.predictions))
        return np.where(rest < 1e-9, 0, rest)

    def votes(self) -> list[tuple[str, Array]]:
        """The columns that say who voted for what."""
        lines = self.lines
        return [
            ("query", lines.queries),
            ("prediction", self._named(self.predictions[lines.queries])),
            ("row", self.rows),
            ("distance", lines.distances),
            ("share", lines.shares),
            (self.target, self._named(self.model.target.values[lines.places])),
        ]

    def causes(self) -> list[tuple[str, Array]]:
        """The columns that say what is not listed, and why each row is."""
        names = np.array([*self.model.spaces.columns, None], object)
        return [
            ("others_share", self.others[self.lines.queries]),
            ("alike_in", names[self.reasons.line_alike]),
            ("differs_in", names[self.reasons.line_apart]),
            ("by_trend", self.reasons.by_trend),
        ]

    def _named(self, values: Array) -> Array:
        return values if self.labels is None else self.labels[values]

    @cached_property
    def _text_of(self) -> Callable[[Any], str]:
        """From a number or a class code to words."""
        if self.labels is None:
            return Numerals.of(self.model.target.values)
        return [str(label) for label in self.labels.tolist()].__getitem__

    def sentence(self, query: int) -> str:
        """What was predicted for one query, from which rows, and why those."""
        said = f"The predicted {self.target} is {self._text_of(self.predictions[query])}"
        if self.labels is not None:
            said += f" ({_percent(self.confidences[query])} likely)"
        if self.is_blank[query]:
            usual = "mean" if self.labels is None else "commonest class"
            return f"{said}, the {usual}, since this row has nothing to be compared by."
        return f"{said}, {self._sources(self._leaders(query))}. {self.why(query)}".strip()

    def _leaders(self, query: int) -> slice:
        """The lines that the words name."""
        first, last = np.searchsorted(self.lines.queries, [query, query + 1]).tolist()
        return slice(first, min(last, first + min(NAMED_ROWS, self.model.settings.k)))

    def _sources(self, named: slice) -> str:
        places, held = self.lines.places[named], float(self.lines.shares[named].sum())
        targets = map(self._text_of, self.model.target.values[places].tolist())
        rows = self._rows(places, [f" ({own})" for own in targets])
        if not (count := self.model.settings.k - len(places)):
            return f"from {rows}"
        others = f"{count:,} more {'rows hold' if count > 1 else 'row holds'}"
        lead = "mostly from" if held > 0.5 else "led by"
        return f"{lead} {rows}; {others} {_percent(1 - held)} of the vote"

    def why(self, query: int) -> str:
        """The second part of `sentence`: what made those rows near. It can be empty."""
        named = self._leaders(query)
        columns, is_one = self.model.spaces.columns, named.stop - named.start == 1
        alike, apart = (
            _listed([columns[at] for at in own[query].tolist() if at >= 0])
            for own in (self.reasons.alike, self.reasons.apart)
        )
        facts = [f"{'is' if is_one else 'are'} like this one in {alike}"] * bool(alike)
        facts += [f"differ{'s' * is_one} most in {apart}"] * bool(apart)
        clauses = [f"{'that row' if is_one else 'those rows'} {', and '.join(facts)}"] * bool(facts)
        if len(brought := self.lines.places[named][self.reasons.by_trend[named]]):
            are_all = len(brought) == named.stop - named.start
            who = ("it" if is_one else "all") if are_all else self._rows(brought, [""] * NAMED_ROWS)
            clauses.append(
                f"{who} came by the learned trend (a similar expected {self.target}) rather than "
                "by likeness"
            )
        if gaps := [columns[at] for at in np.flatnonzero(self.unknown[query]).tolist()]:
            if len(gaps) > NAMED_GAPS:
                gaps[NAMED_GAPS - 1 :] = [f"{len(gaps) - NAMED_GAPS + 1:,} more columns"]
            clauses.append(f"this row lacks {_listed(gaps)}, so it was compared by the rest")
        text = "; ".join(clauses)
        is_name = self.row_names and text.startswith(f"{self.row_names.name} ")  # keeps its case
        return text and f"{text if is_name else text[0].upper() + text[1:]}."

    def _rows(self, places: Numbers, notes: Sequence[str]) -> str:
        rows = self.order[places]
        noun = self.row_names.name if self.row_names else "row"
        noun += "s" * (noun.endswith(("row", "line")) and len(rows) > 1)
        names = _names(self.row_names, rows)
        return f"{noun} {_listed([name + note for name, note in zip(names, notes, strict=False)])}"

    def paragraphs(self, most: int = PRINTED_QUERIES) -> list[str]:
        """The sentences of the first queries, each under its name if there are several."""
        count = len(self.predictions)
        if count == 1:
            return [self.sentence(0)]
        names = _names(self.query_names, np.arange(min(count, most)))
        texts = [f"Query {name}: {self.sentence(at)}" for at, name in enumerate(names)]
        return texts + [f"… and {count - most:,} more in .sentences"] * (count > most)

    def frame(self, cells: Iterable[tuple[str, Array]], like: TableLike) -> TableLike:
        """The lines, in the library of `like`. A pandas or Polars frame prints the words too."""
        frame = make_frame([*self.votes(), *cells, *self.causes()], like)
        if nw.dependencies.is_pandas_dataframe(frame) or nw.dependencies.is_polars_dataframe(frame):
            plain: Any = type(frame)
            frame.__class__ = _worded(plain)
            object.__setattr__(frame, "explanation", self)  # pandas would take it for a column
        return frame


@functools.cache
def _worded(plain: Any) -> type:
    """A subclass of a library's frame. What is derived from one, or pickled, has no words."""

    class Explained(plain):  # type: ignore[misc]
        @property
        def sentences(self) -> list[str]:
            """For each query, what was predicted, from which rows, and why those."""
            return list(map(self.explanation.sentence, range(len(self.explanation.predictions))))

        def _paragraphs(self) -> list[str]:
            return list(self.explanation.paragraphs()) if "explanation" in vars(self) else []

        def __repr__(self) -> str:
            wrap = functools.partial(textwrap.fill, width=WIDTH, break_on_hyphens=False)
            return "\n\n".join([*map(wrap, self._paragraphs()), repr(plain(self))])

        __str__ = __repr__

        def _repr_html_(self, **options: Any) -> str:
            words = "".join(f"<p>{html.escape(text)}</p>" for text in self._paragraphs())
            return words + (plain._repr_html_(plain(self), **options) or "")

        def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
            return plain, (plain(self),)

    return Explained


def own_index(X: TableLike) -> Column | None:
    """A pandas frame's index, unless it only counts the rows."""
    if not (nw.dependencies.is_pandas_dataframe(X) or nw.dependencies.is_pandas_series(X)):
        return None
    index, name = X.index, X.index.name if isinstance(X.index.name, str) else "row"
    if index.dtype.kind in "iu":
        cells = np.array(index)
        return None if np.array_equal(cells, np.arange(len(cells))) else Column(name, cells)
    texts = index.tolist() if index.nlevels == 1 else [", ".join(map(str, own)) for own in index]
    return Column.of_objects(name, texts)


def cell_text(cell: object, gap: str = "?") -> str:
    """A cell in a few words."""
    if isinstance(cell, tuple):
        cell = ", ".join(map(str, cell))
    text = "" if cell != cell else spelling.label(cell).removesuffix(" 00:00:00")
    return shortened(text, LONGEST_CELL) or gap


def _names(names: Column | None, rows: Numbers) -> list[str]:
    cells = rows if names is None else names.take(rows).cells()
    return list(map(cell_text, plain_objects(cells)))


def _listed(items: Sequence[str]) -> str:
    return f"{', '.join(items[:-1])} and {items[-1]}" if len(items) > 1 else "".join(items)


def _percent(share: float) -> str:
    """It never rounds to certainty."""
    return "over 99%" if 0.995 <= share < 1 else "under 1%" if share < 0.005 else f"{share:.0%}"
