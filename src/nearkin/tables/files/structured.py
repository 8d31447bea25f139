"""JSON, JSON Lines, ARFF and libsvm: text that names its own columns. Libraries parse them."""

import io
import itertools
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from nearkin.tables.files.arrays import SlicedSource
from nearkin.tables.files.layout import Row
from nearkin.tables.files.lines import TextFile
from nearkin.tables.files.records import RecordSource, batched
from nearkin.tables.files.source import Batch, Request, Source, whole_or_as_is
from nearkin.tables.frames import ColumnLike, no_such

MOST_FEATURES = 20_000
_JSON = re.compile(r'\s*(\{\s*"[^"]*"\s*:|\[\s*[\[{])')
_NOT_JSON = re.compile(r"\s*(```|//)")  # a code fence or a comment
_LIBSVM = re.compile(
    r"\s*[-+]?[\d.]+(e[-+]?\d+)?(\s+qid:\d+)?(\s+\d+:[-+.\de]+)*\s*(#.*)?\s*", re.IGNORECASE
)
_TIMES = re.compile(r"\S+(\s+\d\d?:[0-5]\d)*\s*")
_COUNTING = re.compile(r"\s1:\d+\s+2:")
# liac-arff knows no dates, and would cut the fraction off an "integer".
_ARFF_TYPE = re.compile(
    r"""(?i)(\s*@attribute\s+(?:'[^']*'|"[^"]*"|\S+)\s+)(?:(date)\b.*|integer\b)"""
)


def source(request: Request, text: TextFile) -> Source | None:
    """None if the file is in none of these formats."""
    if request.options.separator:
        return None
    lines = (line for line in text.lines() if line.strip() and line.lstrip()[0] not in "%#")
    head = list(itertools.islice(lines, 5))
    if head and head[0].lstrip().lower().startswith("@relation"):
        return _arff(request, text)
    document = [line for line in head if not _NOT_JSON.match(line)]
    if _JSON.match("".join(document)) or (document[1:] and all(map(_is_json_list, document))):
        return _json(request, text, document)
    if all(map(_LIBSVM.fullmatch, head)) and not _are_times(head):
        return _Libsvm(request, text)
    return None


def _are_times(lines: list[str]) -> bool:
    """Whether `1 9:30 17:00` is a table's row. In libsvm, lines differ in length or count up."""
    is_even = len({len(line.split()) for line in lines}) < 2
    counts_up = bool(lines) and all(_COUNTING.search(line) for line in lines)
    return is_even and not counts_up and all(map(_TIMES.fullmatch, lines))


def _is_json_list(line: str) -> bool:
    try:
        return line.lstrip().startswith("[") and isinstance(json.loads(line), list)
    except ValueError, RecursionError:
        return False


class _NamedSource(Source):
    """Rows that are all records."""

    def __init__(self, request: Request, names: Sequence[str], rows: Iterable[Row], unit: str):
        if not names:
            raise ValueError(f"{request.label} is empty.")
        super().__init__(request, names, len(names))
        self._rows, self.unit = iter(rows), unit

    def batches(self, rows: int, size: int) -> Iterator[Batch]:
        return batched(self._rows, rows, size)


def _arff(request: Request, text: TextFile) -> Source:
    import arff

    def retyped(line: str) -> str:
        line = line.replace("\t", " ") if line.lstrip().startswith("@") else line
        found = _ARFF_TYPE.match(line)
        return found[1] + ("string" if found[2] else "numeric") if found else line

    try:
        found = arff.load(map(retyped, text.lines()))
    except (arff.ArffException, ValueError) as error:
        raise ValueError(f"{request.label} cannot be read as ARFF: {error}") from None
    rows = enumerate(([*map(whole_or_as_is, cells)] for cells in found["data"]), 1)
    return _NamedSource(request, [name for name, _ in found["attributes"]], rows, "row")


def _json(request: Request, text: TextFile, head: list[str]) -> Source:
    def parsed(document: str, line: int = 1) -> object:
        try:
            return json.loads(document)
        except (json.JSONDecodeError, RecursionError) as error:
            line, cause = line + getattr(error, "lineno", 1) - 1, getattr(error, "msg", error)
            raise ValueError(f"{request.label}, line {line} is not JSON: {cause}.") from None

    def bare() -> Iterator[str]:
        return ("\n" if _NOT_JSON.match(line) else line for line in text.lines())

    def lines() -> Iterator[tuple[int, object]]:
        numbered = enumerate(bare(), 1)
        return ((at, parsed(line.rstrip(), at)) for at, line in numbered if line.strip())

    if head[1:] and head[0].strip()[0] + head[0].strip()[-1] == "{}":
        return _of_records(request, lines, "line")
    if head[1:] and all(map(_is_json_list, head)):
        return RecordSource(request, lambda: ((at, _list_cells(own)) for at, own in lines()))
    whole = parsed("".join(bare()))
    items = _json_rows(whole, request) if isinstance(whole, dict) else whole
    assert isinstance(items, list)
    if all(isinstance(item, list) for item in items):
        rows = list(map(_list_cells, items))
        return RecordSource(request, lambda: enumerate(rows, 1))
    return _of_records(request, lambda: enumerate(items, 1), "record")


def _json_rows(whole: dict[str, object], request: Request) -> list[object]:
    """The rows in an object: under one key, by column as pandas writes them, or itself."""
    values = list(whole.values())
    if isinstance(whole.get("columns"), list) and isinstance(rows := whole.get("data"), list):
        return [whole["columns"], *rows]
    lists = [own for own in values if isinstance(own, list)]
    tables = {
        key: own
        for key, own in whole.items()
        if isinstance(own, list) and own and isinstance(own[0], dict | list)
    }
    are_columns = len(lists) == len(values) > 1 and len(set(map(len, lists))) == 1
    if are_columns and len(tables) < len(values):
        return [dict(zip(whole, cells, strict=True)) for cells in zip(*lists, strict=True)]
    if tables:
        return _chosen_table(tables, request)
    if len(lists) == len(values) == 1:
        return [dict.fromkeys(whole, cell) for cell in lists[0]]
    columns = {name: own for name, own in whole.items() if isinstance(own, dict)}
    if len(columns) < len(values):
        return [whole]
    return _keyed_rows(columns)


def _chosen_table(tables: dict[str, list[object]], request: Request) -> list[object]:
    """That under the key which `sheet` names, or else the longest."""
    label, options = request.label, request.options
    if len(tables) > 1 and options.sheet:
        if options.sheet not in tables:
            raise ValueError(f"{label}: {no_such('key', options.sheet, list(tables))}")
        return tables[options.sheet]
    key = max(tables, key=lambda key: len(tables[key]))
    if len(tables) > 1:
        options.note(f"{label}: reading the key {key!r}; {options.spelled('sheet')} gives another.")
    return tables[key]


def _keyed_rows(outer: dict[str, dict[str, object]]) -> list[object]:
    """Objects in an object. The rows' keys are those that are numbers, or else the more numerous.

    Keys that are no numbers are kept, in a column called `key`.
    """
    inner = dict.fromkeys(key for own in outer.values() for key in own)
    is_numbered = all(map(str.isdecimal, outer)), all(map(str.isdecimal, inner))
    rows = outer
    if (is_numbered[0], len(outer)) <= (is_numbered[1], len(inner)) or all(is_numbered):
        rows = {key: {name: own.get(key) for name, own in outer.items()} for key in inner}
    if any(is_numbered):
        return list(rows.values())
    return [{"key": key} | row for key, row in rows.items()]


def _of_records(
    request: Request, records: Callable[[], Iterator[tuple[int, object]]], unit: str
) -> Source:
    def flat() -> Iterator[tuple[int, dict[str, object]]]:
        for at, record in records():
            if not isinstance(record, dict):
                raise ValueError(f"{request.label}, {unit} {at} is {record!r:.60}, not an object.")
            yield at, dict(_flattened(record))

    names = list(dict.fromkeys(name for _, record in flat() for name in record))
    rows = ((at, list(map(record.get, names))) for at, record in flat())
    return _NamedSource(request, names, rows, unit)


def _flattened(record: dict[str, object], prefix: str = "") -> Iterator[tuple[str, object]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _list_cells(row: object) -> list[object]:
    return [
        "" if cell is None else json.dumps(cell) if isinstance(cell, dict | list) else cell
        for cell in (row if isinstance(row, list) else [row])
    ]


class _Libsvm(SlicedSource):
    """Its columns are `label`, `feature_1` and so on. A wanted feature that no row has is 0."""

    def __init__(self, request: Request, text: TextFile) -> None:
        from sklearn.datasets import load_svmlight_file

        data = io.BytesIO("".join(text.lines()).encode())
        try:
            self._rows, self._labels = load_svmlight_file(data, zero_based=True)
        except (ValueError, OverflowError) as error:
            raise ValueError(f"{request.label} cannot be read as libsvm: {error}") from None
        wanted = [int(name[8:]) for name in request.wanted if re.fullmatch(r"feature_\d+", name)]
        self.count, end = len(self._labels), max([self._rows.shape[1], *(at + 1 for at in wanted)])
        if end > MOST_FEATURES + 1:
            raise ValueError(
                f"{request.label} has {end - 1:,} features; the limit is {MOST_FEATURES:,}. Give "
                "what scikit-learn's load_svmlight_file returns to KNeighborsClassifier."
            )
        self._rows.resize(self.count, end)
        self._first = 0 if 0 in wanted or 0 in self._rows.indices else 1
        names = ["label", *(f"feature_{at}" for at in range(self._first, end))]
        super().__init__(request, names, len(names))

    def columns(self, start: int, stop: int) -> tuple[list[ColumnLike], int]:
        rows, labels = self._rows[start:stop].toarray(), self._labels[start:stop]
        labels = labels if (self._labels % 1).any() else labels.astype(np.int64)
        return [labels, *rows.T[self._first :]], rows.nbytes
