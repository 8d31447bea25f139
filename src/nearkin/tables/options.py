"""What a user can say about a file, in place of having it found out."""

import io
import re
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from nearkin.tables import spelling


class TableWarning(UserWarning):
    """Something about a file was decided for the user."""


def _warn(text: str) -> None:
    warnings.warn(text, TableWarning, stacklevel=2)


@dataclass(frozen=True)
class ReadOptions:
    """The parameters of `nearkin.read_table`, which describes them, and how to talk to the user."""

    header: bool | None = None
    separator: str | None = None
    decimal: str | None = None
    dates: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    missing: tuple[str, ...] | None = None
    match_case: bool = False
    note: Callable[[str], None] = _warn  # is told of all that was decided for the user
    as_flags: bool = False  # whether messages spell options as on a command line
    baskets: bool | None = False

    def __post_init__(self) -> None:
        for name, allowed in ("decimal", (".", ",")), ("dates", ("day-first", "month-first")):
            if (given := getattr(self, name)) not in (None, *allowed):
                raise ValueError(f"{name} must be {allowed[0]!r} or {allowed[1]!r}, not {given!r}.")
        if self.separator is not None and not re.fullmatch(r'[^\r\n"]+', self.separator):
            raise ValueError(f"{self.separator!r} cannot separate cells.")
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding or "utf-8")
        except LookupError:
            raise ValueError(f"There is no encoding {self.encoding!r}.") from None

    def spelled(self, name: str, value: str | bool | None = None) -> str:
        """An option as the user would write it."""
        if self.as_flags:
            return f"--{name.replace('_', '-')}" + f" {value}" * isinstance(value, str)
        return f"{name}=" + ("" if value is None else repr(value))


def missing_codes(given: str | float | Iterable[str | float] | None) -> tuple[str, ...] | None:
    """The `missing` option as text. "none" declares that there is no code."""
    if given is None:
        return None
    codes = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    return tuple(code for code in map(spelling.label, codes) if code != "none")
