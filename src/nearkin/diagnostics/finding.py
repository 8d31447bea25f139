"""The result of a check."""

from dataclasses import dataclass
from typing import ClassVar


@dataclass(frozen=True, eq=False)
class Finding:
    """It prints as its sentence. Each check adds its own figures as attributes."""

    title: ClassVar[str]
    sentence: str
    is_warning: bool

    def __repr__(self) -> str:
        return self.sentence


def percent(share: float) -> str:
    """Never rounded to all or nothing, unless it is."""
    if 0 < share < 0.001 or 0.999 < share < 1:
        return "under 0.1%" if share < 0.5 else "over 99.9%"
    return f"{share:.0%}" if 0.1 <= share <= 0.99 or share in (0, 1) else f"{share:.1%}"
