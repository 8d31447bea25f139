"""Phrases and plain-text tables that messages and reports share."""

from collections.abc import Mapping, Sequence


def counted(count: int, noun: str) -> str:
    """Such as "1 row" or "2,500 rows"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def shortened(text: str, longest: int) -> str:
    return text if len(text) <= longest else text[: longest - 1] + "…"


def annotated(notes: Mapping[str, str]) -> str:
    """Such as "age (number), town (category)"."""
    return ", ".join(f"{name} ({note})" for name, note in notes.items())


def no_usable_column(reasons: Mapping[str, str], *more: str) -> str:
    """The refusal of a table, with the reasons why its first columns were left out."""
    listed = [f"{name!r}: {reason}" for name, reason in reasons.items()][:10]
    return f"No column can be used to compare rows ({'; '.join([*listed, *more])})."


def aligned(rows: Sequence[Sequence[str]], sides: str) -> list[str]:
    """A line for each row. `sides` has a < or a > for each column, as `format` takes them."""
    widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
    forms = [f"{side}{width}" for side, width in zip(sides, widths, strict=True)]
    return ["  ".join(map(format, row, forms)).rstrip() for row in rows]
