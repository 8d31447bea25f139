"""A command's input: a whole table, or something that was saved."""

from argparse import Namespace
from collections.abc import Collection
from types import UnionType
from typing import Any

from nearkin import storage
from nearkin.cli.columns import read_options
from nearkin.tables.files import Sheet, open_table


def read_whole(path: str, options: Namespace, wanted: Collection[str]) -> Sheet:
    """`wanted` names help to find the header."""
    with open_table(path, read_options(options), wanted) as source:
        return source.whole()


def load_as(path: str, kind: type | UnionType, description: str) -> Any:
    saved = storage.load(path)
    if not isinstance(saved, kind):
        raise ValueError(f"{path} holds a {type(saved).__name__}, not {description}.")
    return saved
