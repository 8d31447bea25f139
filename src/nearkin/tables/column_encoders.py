"""What a column is compared by: an amount, a place in a cycle, a category or a set of words.

A column encoder is fitted to a column that has been read. It gives each row *coordinates*, scaled
so that two typical rows are about √2 apart, and a sparse *basis*, in which a function of the column
can be learned. A column may have several: a date has one for its trend and one for each cycle.
"""

import functools
import itertools
import re
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Self, cast

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike, NDArray

from nearkin.base.arrays import Array
from nearkin.tables import spelling
from nearkin.tables.frames import Column, Table

OUTLYING = 5.0  # robust deviations from the median, beyond which a column's tails are compressed
FARTHEST = 8.0  # standard deviations; a query beyond would otherwise be compared by one column
STRANGE = 2.0  # a value so many times the training range beyond either end is far out of range
KNOTS, ALL_KNOTS = 24, 3072  # for a column, and for a table: a wide one gets plainer functions
ONE_HOT, SKETCH = 32, 16  # up to so many categories get an axis each; more share so many axes
WORD_AXES, MOST_WORDS = 32, 20_000
WORD = re.compile(r"[^\W_]+")
RUN_CELLS = 2**15  # of the amounts that are encoded together; so many stay in cache
DAY = 86_400
# Each cycle's length in seconds. A column needs two whole turns to tell a cycle from a trend.
CYCLES = {"time of year": 365.2425 * DAY, "weekday": 7.0 * DAY, "time of day": 1.0 * DAY}


@dataclass(frozen=True)
class ColumnEncoder:
    """A subclass's `saved_as` and the names of its fields are keys in saved files."""

    saved_as: ClassVar[str]
    strange_as: ClassVar[str] = ""  # what `is_strange` finds, in words
    is_ragged: ClassVar[bool] = False  # it has a `basis` in place of `entries`
    column: str

    @property
    def key(self) -> tuple[str, str]:
        """The same for this encoder whichever rows it is fitted to."""
        return self.column, getattr(self, "name", "")

    @property
    def width(self) -> int:
        """The number of coordinates."""
        raise NotImplementedError

    @property
    def description(self) -> str:
        """A few words for the report."""
        raise NotImplementedError

    def coordinates(self, column: Column) -> Array:
        """An array of shape (rows, width)."""
        raise NotImplementedError

    def is_known(self, column: Column) -> NDArray[np.bool_]:
        """Which rows hold something that can be compared with the training rows."""
        return np.asarray(column.values == column.values)

    def is_strange(self, column: Column) -> NDArray[np.bool_]:
        """Which rows hold a value that is unlike any in the training rows."""
        return np.zeros(len(column), bool)

    def rounded(self, read: Table) -> NDArray[np.float32]:
        """The coordinates, without the last bits."""
        return rounded(self.coordinates(read[self.column])).astype(np.float32)

    @property
    def size(self) -> int:
        """The number of items in the basis."""
        raise NotImplementedError

    def entries(self, column: Column) -> tuple[Array, Array]:
        """Each row's items in the basis and their values, equally many for all rows."""
        raise NotImplementedError

    def basis(self, column: Column) -> scipy.sparse.csr_array:
        """In place of `entries`, where rows have different numbers of items."""
        raise NotImplementedError

    def state(self) -> dict[str, Any]:
        own = {field.name: getattr(self, field.name) for field in fields(self)}
        return {"aspect": self.saved_as, **own}

    @staticmethod
    def from_state(state: dict[str, Any]) -> ColumnEncoder:
        kinds = {kind.saved_as: kind for kind in ColumnEncoder.__subclasses__()}
        return kinds[state["aspect"]](**{key: state[key] for key in state if key != "aspect"})


def rounded(values: Array) -> Array:
    """Without the last bits, which depend on the column's unit."""
    return np.rint(values * 2.0**20) * 2.0**-20


def _hats(values: Array, knots: Sequence[Array]) -> tuple[Array, Array]:
    """Each value shared between the knots on either side of it. One more item is for gaps.

    Each line of values has its own knots, and its items are numbered after those of the line above.
    """
    lengths, places = list(map(len, knots)), np.empty(values.shape)
    counts, steps = np.array(lengths)[:, None], np.arange(float(max(lengths)))
    for line, own in enumerate(knots):
        places[line] = np.interp(values[line], own, steps[: len(own)])
    np.copyto(places, counts, where=np.isnan(values))
    shape = len(values), 2, values.shape[1]
    items, shares = np.empty(shape, np.int32), np.empty(shape, np.float32)
    items[:, 0] = np.minimum(places, counts - 1)
    shares[:, 1] = places - items[:, 0]
    shares[:, 0] = 1 - shares[:, 1]
    if knots[1:]:
        items[1:, 0] += (counts[:-1] + 1).cumsum(axis=0, dtype=np.int32)
    items[:, 1] = items[:, 0] + 1
    return items.reshape(2 * shape[0], shape[2]), shares.reshape(2 * shape[0], shape[2])


def _quantiles(ordered: Array, shares: ArrayLike) -> Array:
    places = np.multiply(shares, len(ordered) - 1)
    return np.asarray(np.interp(places, np.arange(len(ordered)), ordered))


def _knots(ordered: Array, most: int) -> Array:
    return np.unique(rounded(ordered[np.arange(most) * (len(ordered) - 1) // (most - 1)]))


@dataclass(frozen=True)
class Amount(ColumnEncoder):
    """A standardised number. A gap counts as the median, and as one step on an axis of its own."""

    saved_as = "amount"
    strange_as = "far out of range"
    median: float
    spread: float
    is_compressed: bool
    mean: float  # this and the next are of the values once centred, scaled and compressed
    deviation: float
    has_gaps: bool
    knots: Array

    @classmethod
    def fit(cls, column: Column, most_knots: int) -> Self:
        known = np.sort(column.values[column.values == column.values])
        has_gaps, known = len(known) < len(column), known if len(known) else np.zeros(1)
        low, median, high = _quantiles(known, [0.1, 0.5, 0.9]).tolist()
        spread = (high - low) / 2.563  # a normal distribution's standard deviation
        if not spread:
            spread = float(np.median(abs(known[known != median] - median))) if np.ptp(known) else 1
        spread = max(spread, 1e-150)  # so that no quotient overflows
        is_compressed = max(known[-1] - median, median - known[0]) > OUTLYING * spread
        values = (known - median) / spread
        values = _compressed(values) if is_compressed else values
        mean = float(values.mean())
        # A column that is nearly always the same has a tiny deviation, and huge exceptions.
        deviation = max(float(values.std()), float(abs(values - mean).max()) / OUTLYING) or 1.0
        knots = _knots((values - mean) / deviation, most_knots)
        return cls(
            column.name, median, spread, bool(is_compressed), mean, deviation, has_gaps, knots
        )

    @property
    def width(self) -> int:
        return 1 + self.has_gaps

    @property
    def description(self) -> str:
        extras = ", tails compressed" * self.is_compressed + ", gaps marked" * self.has_gaps
        return f"standardised{extras}"

    def coordinates(self, column: Column) -> Array:
        return Amounts([self], [column]).coordinates()

    def is_strange(self, column: Column) -> NDArray[np.bool_]:
        return np.asarray(Amounts([self], [column]).are_strange()[0])

    @property
    def size(self) -> int:
        return len(self.knots) + 1

    def entries(self, column: Column) -> tuple[Array, Array]:
        return Amounts([self], [column]).entries()


def _compressed(values: Array) -> Array:
    """Twice logarithmic far from 0, so that even a misplaced exponent ends up near."""
    return np.asarray(2 * np.arcsinh(np.arcsinh(values) / 2))


class Run:
    """Encoders that stand next to each other, with their columns. Most kinds come one at a time."""

    def __init__(self, encoders: Sequence[ColumnEncoder], columns: Sequence[Column]) -> None:
        self.encoders, self._columns = encoders, columns

    def coordinates(self) -> Array:
        """Those of all the encoders, side by side."""
        return self.encoders[0].coordinates(self._columns[0])

    def entries(self) -> tuple[Array, Array]:
        """As `ColumnEncoder.entries`, with the items numbered through all the encoders' bases."""
        return self.encoders[0].entries(self._columns[0])

    def are_strange(self) -> NDArray[np.bool_]:
        """As encoders × rows."""
        return self.encoders[0].is_strange(self._columns[0])[None]


class Amounts(Run):
    """Amounts as the lines of one array, so that a wide table takes few calls to NumPy."""

    def __init__(self, encoders: Sequence[Amount], columns: Sequence[Column]) -> None:
        super().__init__(encoders, columns)
        self._values = np.array([column.values for column in columns], np.float64)
        scales = np.array([(own.median, own.spread, own.mean, own.deviation) for own in encoders])
        # NumPy is quicker with a lone amount's numbers than with arrays that it must broadcast.
        lines = scales.T[:, :, None] if encoders[1:] else scales[0].tolist()
        self._median, self._spread, self._mean, self._deviation = lines
        self._knots = [own.knots for own in encoders]
        self._compressed = [at for at, own in enumerate(encoders) if own.is_compressed]
        self._with_gaps = [at for at, own in enumerate(encoders) if own.has_gaps]

    def _standardised(self, is_filled_in: NDArray[np.bool_]) -> Array:
        values: Array = np.where(is_filled_in, self._median, self._values)
        values -= self._median
        values /= self._spread
        if self._compressed:
            values[self._compressed] = _compressed(values[self._compressed])
        values -= self._mean
        values /= self._deviation
        return np.asarray(np.maximum(np.minimum(values, FARTHEST), -FARTHEST))

    def coordinates(self) -> Array:
        gaps = np.isnan(self._values)
        values = self._standardised(gaps)
        if not self._with_gaps:
            return values.T
        # Each gap's axis comes after that of its amount.
        owners = np.array([*range(len(values)), *self._with_gaps])
        return np.concatenate([values, gaps[self._with_gaps]])[owners.argsort(kind="stable")].T

    def entries(self) -> tuple[Array, Array]:
        is_filled_in = np.isnan(self._values)
        is_filled_in[self._with_gaps] = False
        return _hats(rounded(self._standardised(is_filled_in)), self._knots)

    def are_strange(self) -> NDArray[np.bool_]:
        # The first and last knots are the training rows' extremes, so undo their standardising.
        ends = np.array([(own[0], own[-1]) for own in self._knots]) * self._deviation + self._mean
        if self._compressed:
            ends[self._compressed] = np.sinh(2 * np.sinh(ends[self._compressed] / 2))
        low, high = (ends * self._spread + self._median).T[:, :, None]
        span = high - low
        least = low - STRANGE * span
        # A unit that is too large brings positive values near to 0, which may not be far away.
        least = np.where(low > span / 100, np.maximum(least, low / 20), least)
        return np.asarray((self._values > high + STRANGE * span) | (self._values < least))


def runs(encoders: Iterable[ColumnEncoder], read: Table) -> Iterator[Run]:
    """These encoders in order, each in one run."""
    for are_amounts, group in itertools.groupby(encoders, lambda each: isinstance(each, Amount)):
        if not are_amounts:
            yield from (Run([each], [read[each.column]]) for each in group)
            continue
        amounts, most = cast("Iterator[Amount]", group), max(1, RUN_CELLS // max(1, len(read)))
        for some in itertools.batched(amounts, most, strict=False):
            yield Amounts(some, [read[each.column] for each in some])


@dataclass(frozen=True)
class Cycle(ColumnEncoder):
    """A date's place on a circle, so that December is next to January."""

    saved_as = "cycle"
    name: str
    period: float
    knots: Array

    @classmethod
    def fit_all(cls, column: Column) -> list[Self]:
        known, cycles = column.values[column.values == column.values], []
        for name, period in CYCLES.items():
            phases = np.sort(known % period / period)
            if len(known) and np.ptp(known) >= 2 * period and np.ptp(phases) > 0.05:
                cycles.append(cls(column.name, name, period, _knots(phases, KNOTS)))
        return cycles

    @property
    def width(self) -> int:
        return 2

    @property
    def description(self) -> str:
        return self.name

    def coordinates(self, column: Column) -> Array:
        angles = column.values % self.period * (2 * np.pi / self.period)
        # Up to three cycles share a date with its trend, so each gets half of the usual size.
        return np.asarray(np.nan_to_num(np.column_stack([np.cos(angles), np.sin(angles)]) / 2))

    @property
    def size(self) -> int:
        return len(self.knots) + 1

    def entries(self, column: Column) -> tuple[Array, Array]:
        return _hats(column.values[None] % self.period / self.period, [self.knots])


@dataclass(frozen=True)
class Category(ColumnEncoder):
    """Equal or not. A gap is one more category; an unseen one is equally far from all."""

    saved_as = "category"
    strange_as = "not seen in training"
    labels: list[str]  # commonest first

    @classmethod
    def fit(cls, column: Column) -> Self:
        labels, codes = column.coded()
        counts = np.bincount(codes, minlength=len(labels))
        found = zip((-counts).tolist(), map(str.casefold, labels), labels, strict=True)
        return cls(column.name, [label for count, _, label in sorted(found) if count])

    @property
    def width(self) -> int:
        count = len(self.labels)
        return 1 if count <= 2 else count if count <= ONE_HOT else SKETCH

    @property
    def description(self) -> str:
        count = len(self.labels)
        return f"{count:,} values" + f" on {SKETCH} axes" * (count > ONE_HOT)

    @functools.cached_property
    def _places(self) -> dict[str, int]:
        return {label: at for at, label in enumerate(self.labels)}

    @functools.cached_property
    def _loose_places(self) -> dict[str | float, int]:
        return {spelling.loose(label): at for label, at in reversed(self._places.items())}

    @functools.cached_property
    def _points(self) -> Array:
        count = len(self.labels)
        if count <= ONE_HOT:
            points = np.eye(count) if count > 2 else np.array([[-1], [1]])[:count] / np.sqrt(2)
        else:
            points = _scattered(np.arange(count))
        return np.vstack([points, np.zeros(self.width)])

    def codes(self, column: Column) -> Array:
        """Each row's place among `labels`, in any spelling; their number for an unseen one."""
        (labels, codes), unseen = column.coded(), len(self.labels)
        found = list(map(self._places.get, labels))
        for at in (at for at, place in enumerate(found) if place is None):
            found[at] = self._loose_places.get(spelling.loose(labels[at]), unseen)
        return np.array(found, np.int32)[codes]

    def coordinates(self, column: Column) -> Array:
        return self._points.take(self.codes(column), axis=0)

    def is_known(self, column: Column) -> NDArray[np.bool_]:
        return np.asarray((self.codes(column) < len(self.labels)) & column.is_filled())

    def is_strange(self, column: Column) -> NDArray[np.bool_]:
        return np.asarray((self.codes(column) == len(self.labels)) & column.is_filled())

    @property
    def size(self) -> int:
        return len(self.labels) + 1

    def entries(self, column: Column) -> tuple[Array, Array]:
        return self.codes(column)[None], np.ones((1, len(column)), np.float32)


@dataclass(frozen=True)
class Words(ColumnEncoder):
    """A list's items, or in format 1 a text's words, by TF-IDF. Many share leading SVD axes.

    Words that are too rare to keep then point in a scattered direction of their own. Otherwise two
    titles would be equal whenever "the" was the only other word in both.
    """

    saved_as = "words"
    is_ragged = True
    words: list[str]
    rarities: Array  # of each, then of any other
    axes: Array | None
    drops_words: bool

    @classmethod
    def fit(cls, column: Column) -> Self:
        (cells, codes), counts = column.coded(), Counter[str]()
        for cell, count in zip(cells, np.bincount(codes).tolist(), strict=False):
            for word in cell if count else ():
                counts[word] += count
        # A word that one row has can link it to no other, but a short list costs nothing.
        least = 2 if len(counts) > WORD_AXES else 1
        common = sorted((-count, word) for word, count in counts.items() if count >= least)
        words = [word for _, word in common[:MOST_WORDS]]
        rarities = np.log((1 + len(codes)) / (1 + np.array([*map(counts.get, words), 1]))) + 1
        plain = cls(column.name, words, rarities, None, len(words) < len(counts))
        if len(words) <= WORD_AXES:
            return plain
        from sklearn.utils.extmath import randomized_svd

        distinct = plain._weighted(np.sort(cells[np.unique(codes)]))[0]
        axes = randomized_svd(distinct.astype(np.float64), WORD_AXES, n_iter=3, random_state=0)[2]
        return replace(plain, axes=np.ascontiguousarray(axes.T, np.float32))

    @property
    def width(self) -> int:
        return (self.size if self.axes is None else self.axes.shape[1]) + SKETCH * self.drops_words

    @property
    def size(self) -> int:
        return max(1, len(self.words))

    @property
    def description(self) -> str:
        return f"{len(self.words):,} words" + f" on {self.width} axes" * (self.axes is not None)

    @functools.cached_property
    def _places(self) -> dict[str, int]:
        return {word: at for at, word in enumerate(self.words)}

    def _weighted(self, cells: Array) -> tuple[scipy.sparse.csr_array, Array]:
        """TF-IDF rows of length 1 over the kept words, and those words' share of each cell."""
        known = [[self._places[word] for word in cell if word in self._places] for cell in cells]
        counts, every = (np.array(list(map(len, own)), int) for own in (known, cells))
        owners = np.repeat(np.arange(len(known), dtype=np.int32), counts)
        items = np.array([item for row in known for item in row], np.int32)
        squares = np.bincount(owners, self.rarities[items] ** 2, len(known))
        values = (self.rarities[items] / np.sqrt(squares[owners])).astype("f4")
        # However many they are, they must not drown the words that can be compared.
        others = (every > counts) * self.rarities[-1] ** 2 / 4
        shares = 1 - others / np.maximum(squares + others, 1e-9)
        return scipy.sparse.csr_array((values, (owners, items)), (len(known), self.size)), shares

    def coordinates(self, column: Column) -> Array:
        cells, codes = _as_words(column)
        weighted, shares = self._weighted(cells)
        points = np.asarray(weighted.toarray() if self.axes is None else weighted @ self.axes, "f8")
        # Words that the axes hardly hold must not be blown up into a direction.
        points /= np.maximum(np.sqrt((points * points).sum(axis=1, keepdims=True)), 0.1)
        if self.drops_words:
            rare = (" ".join(word for word in cell if word not in self._places) for cell in cells)
            own = _scattered(
                np.array([zlib.crc32(text.encode(errors="replace")) for text in rare], int)
            )
            points = np.hstack(
                [points * shares[:, None] ** 0.5, own * (1 - shares[:, None]) ** 0.5]
            )
        return np.asarray(points[codes])

    def is_known(self, column: Column) -> NDArray[np.bool_]:
        cells, codes = _as_words(column)
        return np.array([any(word in self._places for word in cell) for cell in cells], bool)[codes]

    def basis(self, column: Column) -> scipy.sparse.csr_array:
        cells, codes = _as_words(column)
        return self._weighted(cells)[0][codes]


def _as_words(column: Column) -> tuple[Array, NDArray[np.intp]]:
    """The distinct cells as sorted tuples, which those of a list are already; and their codes."""
    cells, codes = column.coded()
    if len(cells) and isinstance(cells[0], str):
        split = (tuple(sorted(set(WORD.findall(cell.casefold())))) for cell in cells)
        cells = np.fromiter(split, object, len(cells))
    return cells, codes


def _scattered(numbers: Array) -> Array:
    """A direction for each number. Any two are nearly at right angles, like one-hot axes."""
    cells = scrambled(numbers[:, None] * SKETCH + np.arange(SKETCH))
    points = (cells >> np.uint64(40)) / 2.0**23 - 1
    return np.asarray(points / np.sqrt((points * points).sum(axis=1, keepdims=True)))


def scrambled(numbers: Array) -> NDArray[np.uint64]:
    """SplitMix64's hash. Unlike a library's random numbers, it can never change."""
    bits = (numbers.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ bits >> np.uint64(shift)) * np.uint64(factor)
    return np.asarray(bits ^ bits >> np.uint64(31))


def fit_number(column: Column, columns: int) -> list[ColumnEncoder]:
    """The encoders of a column of numbers, in a table of so many columns."""
    return [Amount.fit(column, min(KNOTS, max(3, ALL_KNOTS // columns)))]


def fit_date(column: Column, columns: int) -> list[ColumnEncoder]:
    return [*fit_number(column, columns), *Cycle.fit_all(column)]


def fit_category(column: Column, columns: int) -> list[ColumnEncoder]:
    return [Category.fit(column)]


def fit_words(column: Column, columns: int) -> list[ColumnEncoder]:
    return [Words.fit(column)]
