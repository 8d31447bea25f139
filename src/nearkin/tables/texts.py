"""The kinds `text` and `name`, which are compared by their words and by their spelling.

Both become TF-IDF rows of length 1. Those are sparse, and exact. Coordinates have to be dense, so
there many terms share a few hundred axes, in such a way that distances hardly change.
"""

import re
from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy.sparse

from nearkin.base.arrays import Array, Floats, Ints, Mask, Numbers, Sparse
from nearkin.base.threads import run, thread_count
from nearkin.tables import meaning, spelling, terms
from nearkin.tables.column_encoders import MOST_WORDS, ColumnEncoder, scrambled
from nearkin.tables.frames import Column, Table
from nearkin.tables.reader import ColumnReader
from nearkin.tables.sample import Sample
from nearkin.tables.vectors import Vector

NAME_WORDS = 6  # on average; longer cells are text
CHUNK = 2**17  # letters that are split at a time, so that the arrays stay in the cache
SECONDS_PER_LETTER = 1e-7
SHARES = 4  # the axes that one term is spread over, so that no single collision matters
MOST_CELLS, FEWEST_AXES = 2**26, 128  # a long table gets fewer axes
_FIRST_LETTER = re.compile(r"(?<!\S)[^\W\d_]")


@dataclass(frozen=True)
class Unit:
    """One sort of term."""

    split: terms.Splitter
    axes: int
    # Of the inverse document frequency. A slip of the pen makes rare runs of letters, which must
    # not outweigh the rest of the name.
    power: float


UNITS = {"words": Unit(terms.words, 1024, 0.8), "letter runs": Unit(terms.letter_runs, 256, 0.4)}
UNIT_OF = {"text": "words", "name": "letter runs"}


def recognise_text(sample: Sample) -> ColumnReader | None:
    cells, words = sample.cells, mean_words(sample.cells)
    is_varied = len(cells) > 0.5 * sample.counts.sum()
    is_text = (words >= 1.8 and is_varied) or (words >= 4 and len(cells) > 30)
    return ColumnReader(sample.column.name, "text") if is_text else None


def recognise_name(sample: Sample) -> ColumnReader | None:
    """Short texts in which most words begin with a capital."""
    if not recognise_text(sample) or mean_words(sample.cells) > NAME_WORDS:
        return None
    initials = _FIRST_LETTER.findall(" ".join(map(str, sample.cells)))
    are_names = sum(map(str.isupper, initials)) > 2 / 3 * len(initials)
    return ColumnReader(sample.column.name, "name") if are_names else None


def mean_words(cells: Array) -> float:
    """In a script without spaces, about three characters count as a word."""
    text = " ".join(map(str, cells))
    return max(len(text.split()), terms.unspaced_letters(text) / 3) / max(1, len(cells))


def read(reader: ColumnReader, table: Table) -> Column:
    """The cells as text, which is empty for a gap; or as vectors, if there is a sentence model."""
    column = Column(reader.name, *table[reader.name].coded())
    cells = column.values.tolist()
    labels = list(map(spelling.label, cells))
    column = column if labels == cells else column.mapped(labels)
    if not reader.model:
        return column
    # One more text shows how long a vector is, even where there are no rows.
    found = meaning.load(reader.model).vectors([*column.values.tolist(), "."])[:-1]
    found[column.values == ""] = np.nan
    return Column(reader.name, found[column.coded()[1]])


@dataclass(frozen=True)
class Terms(ColumnEncoder):
    """A row's last place is 1 if it has no terms, or negative for those that training rows lacked.

    So neither a strange cell nor an empty one is nearer to other rows than an unrelated one is.
    """

    saved_as = "terms"
    is_ragged = True
    unit: str  # a key of `UNITS`
    keys: terms.Keys  # in order
    weights: Floats  # of each, then of any other
    common: Ints  # the terms that the trend learns from
    axes: int

    @classmethod
    def fit_rows(cls, column: Column, unit: str) -> tuple[Self, Sparse]:
        """The encoder, and what its `rows` gives for this column."""
        (cells, codes), own = column.coded(), UNITS[unit]
        keys, counts = _counted(cells, own.split)
        repeats = np.repeat(np.bincount(codes, minlength=len(cells)), np.diff(counts.indptr))
        holders = np.bincount(counts.indices, repeats, len(keys))
        if not holders.all():  # the column has values that none of its rows holds
            return cls.fit_rows(Column.of_objects(column.name, cells[codes].tolist()), unit)
        weights = (np.log((1 + len(codes)) / (1 + np.append(holders, 0))) + 1) ** own.power
        common = np.argsort(-holders, kind="stable")[: min(MOST_WORDS, (holders > 1).sum())]
        axes = min(own.axes, max(FEWEST_AXES, MOST_CELLS // max(1, len(codes))))
        fitted = cls(column.name, unit, keys, weights, np.sort(common).astype(np.int32), axes)
        return fitted, _taken(_of_length_1(counts, weights[:-1]), codes)

    @property
    def width(self) -> int:
        return min(len(self.keys) + 1, self.axes)

    @property
    def description(self) -> str:
        return f"{self.unit} on {self.width:,} axes"

    def rows(self, column: Column) -> Sparse:
        """TF-IDF, with a place for each of `keys` and one more."""
        cells, codes = column.coded()
        keys, counts = _counted(cells, UNITS[self.unit].split)
        last, places = len(self.keys), np.searchsorted(self.keys, keys)
        places[np.append(self.keys, np.uint64(0))[places] != keys] = last
        own = _of_length_1(counts, self.weights[places])
        # The unknown terms are merged by adding their squares.
        parts = own.data**2, np.append(places, last).astype(np.int32)[own.indices], own.indptr
        rows = scipy.sparse.csr_array(parts, (len(cells), last + 1))
        rows.sum_duplicates()
        rows = rows.sqrt()
        ends = rows.indptr[1:][np.diff(counts.indptr) > 0] - 1
        rows.data[ends[rows.indices[ends] == last]] *= -1
        return _taken(rows, codes)

    def coordinates(self, column: Column) -> Array:
        rows = self.rows(column)
        if rows.shape[1] <= self.axes:
            return np.asarray(rows.toarray())
        used = np.unique(np.append(rows.indices, len(self.keys)))
        points = (rows[:, used] @ _sketch(self.keys[used[:-1]], self.axes)).toarray()
        return np.asarray(points / np.maximum(np.linalg.norm(points, axis=1, keepdims=True), 0.1))

    def is_known(self, column: Column) -> Mask:
        return self.has_terms(self.rows(column))

    def has_terms(self, rows: Sparse) -> Mask:
        """Which of these rows have one that the training rows had."""
        return np.asarray(rows.indices[rows.indptr[:-1]] < len(self.keys))

    @property
    def size(self) -> int:
        return max(1, len(self.common))

    def basis(self, column: Column) -> Sparse:
        common = self.common if len(self.common) else [len(self.keys)]
        return self.rows(column)[:, common].astype(np.float32)


def _counted(cells: Array, split: terms.Splitter) -> tuple[terms.Keys, Sparse]:
    """The terms in order, and how often each cell has each."""
    ends = np.cumsum(np.fromiter(map(len, cells), np.int64, len(cells)) + 1)
    edges = [*np.flatnonzero(np.diff(ends // CHUNK, prepend=-1)).tolist(), len(cells)]
    chunks, done = list(map(slice, edges, edges[1:])), dict[int, tuple[terms.Keys, Sparse]]()

    def count(part: slice) -> None:
        owners, found = split(cells[part].tolist())
        own, places = np.unique(found, return_inverse=True)
        entries = np.ones(len(found), "f4"), (owners.astype(np.int32), places.astype(np.int32))
        done[part.start] = own, scipy.sparse.csr_array(entries, (part.stop - part.start, len(own)))

    run(count, chunks, thread_count(None, (len(chunks) - 1) * CHUNK * SECONDS_PER_LETTER))
    parts = [done[part.start] for part in chunks]
    keys = np.unique(np.concatenate([np.empty(0, np.uint64), *(own for own, _ in parts)]))
    blocks = [scipy.sparse.csr_array((0, len(keys)), dtype=np.float32)]
    for own, counts in parts:
        places = np.searchsorted(keys, own).astype(np.int32)[counts.indices]
        shape = counts.shape[0], len(keys)
        blocks.append(scipy.sparse.csr_array((counts.data, places, counts.indptr), shape))
    return keys, scipy.sparse.vstack(blocks, "csr")


def _of_length_1(counts: Sparse, weights: Floats) -> Sparse:
    """√count × weight, scaled. A row without terms gets a 1 in one more place."""
    lengths, last = np.diff(counts.indptr), counts.shape[1]
    values, places = np.sqrt(counts.data) * weights[counts.indices], counts.indices
    if not lengths.all():
        empty = counts.indptr[:-1][lengths == 0]
        values, places = np.insert(values, empty, 1), np.insert(places, empty, last)
        lengths = np.maximum(lengths, 1)
    starts = np.append(0, np.cumsum(lengths)).astype(counts.indptr.dtype)
    values /= np.repeat(np.sqrt(np.add.reduceat(values * values, starts[:-1])), lengths)
    return scipy.sparse.csr_array((values, places, starts), (len(lengths), last + 1))


def _taken(rows: Sparse, codes: Numbers) -> Sparse:
    return rows if np.array_equal(codes, np.arange(rows.shape[0])) else rows[codes]


def _sketch(keys: terms.Keys, axes: int) -> Sparse:
    """A direction for each term, nearly at right angles to all others; then the last axis."""
    bits, band = scrambled(keys[:, None] + np.arange(SHARES, dtype="u8")), (axes - 1) // SHARES
    places = (bits % np.uint64(band)).astype(np.int32) + band * np.arange(SHARES)
    values = np.where(bits >> np.uint64(63), -1, 1) / SHARES**0.5
    starts = np.append(np.arange(len(keys) + 1) * SHARES, places.size + 1)
    entries = np.append(values, 1), np.append(places, axes - 1), starts
    return scipy.sparse.csr_array(entries, (len(keys) + 1, axes))


def _fitted(column: Column, kind: str) -> ColumnEncoder:
    return Vector.fit(column) if column.codes is None else Terms.fit_rows(column, UNIT_OF[kind])[0]


def fit_text(column: Column, columns: int) -> list[ColumnEncoder]:
    return [_fitted(column, "text")]


def fit_name(column: Column, columns: int) -> list[ColumnEncoder]:
    return [_fitted(column, "name")]
