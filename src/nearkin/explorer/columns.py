"""Which of the user's columns the page may hold unasked, and their cells as it takes them."""

from collections.abc import Collection, Iterator
from dataclasses import asdict
from typing import Any

import numpy as np
from sklearn.preprocessing import StandardScaler

from nearkin.base.arrays import Array
from nearkin.models.numerals import Numerals
from nearkin.models.tuning import Auto
from nearkin.tables.frames import Table
from nearkin.tables.identifiers import Identity, identity
from nearkin.tables.reader import kinds_in_use

NUMBER_KINDS = "number", "place"
# Names and free text can say who a row is, and a vector means nothing to a reader.
SHOWN_KINDS = *NUMBER_KINDS, "category", "date", "list"


def harmless(model: Auto, table: Table, kinds: Collection[str]) -> Iterator[str]:
    """The model's columns of these kinds, heaviest first, without any identifier.

    A model uses an identifier if it was told to, or if it comes from an older file.
    """
    weights, own = model.column_weights_, kinds_in_use(model.readers_)
    for name in sorted(own, key=lambda name: -weights[name]):
        if own[name] in kinds and identity(table, name) in (None, Identity.CODE):
            yield name


def number_column(name: str, values: Array) -> dict[str, Any]:
    """With None for a gap."""
    scaler = StandardScaler().fit(np.zeros((1, 1)) if np.isnan(values).all() else values[:, None])
    return {
        "name": name,
        "values": np.where(np.isnan(values), np.array(None), values).tolist(),
        "mean": float(scaler.mean_[0]),
        "deviation": float(scaler.scale_[0]),
        "numerals": asdict(Numerals.of(values)),
    }
