"""From a raw table to coordinates.

frames     any frame or array as named columns      aspects   coordinates for each kind
spelling   numbers and dates that come as text      encoder   the scikit-learn transformer
kinds      what each column holds
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nearkin.tables.encoder import TableEncoder

__all__ = ["TableEncoder"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from nearkin.tables import encoder  # reading a table needs no scikit-learn; this does

    return encoder.TableEncoder
