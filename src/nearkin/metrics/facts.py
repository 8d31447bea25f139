"""What other packages may need to know about a metric, so that none of them tests its name."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass

from nearkin.base.checks import Limits


@dataclass(frozen=True)
class Facts:
    """Those that follow from a metric's name alone, before there are any rows."""

    name: str  # the usual one, for an alias too
    is_euclidean: bool = False  # without weights, it orders rows as Euclidean distance does
    is_squared: bool = False  # it grows as the square of a length
    is_signed: bool = False  # distances can be negative
    is_precomputed: bool = False  # rows and queries are distances already
    compares_sets: bool = False  # all that counts is which values are zero
    takes_places: bool = False  # rows are latitudes and longitudes
    allows_nan: bool = False
    learns_unless: tuple[str, ...] = ()  # without any of these parameters, it learns a spread
    whitens: bool = False  # that spread is the whole covariance matrix, not each column's variance

    def learns(self, parameters: Mapping[str, object] | None) -> bool:
        """Whether, with these parameters, it takes the columns' spread from the rows."""
        given = parameters or {}
        return self.scales_columns and all(given.get(key) is None for key in self.learns_unless)

    @property
    def scales_columns(self) -> bool:
        """Whether it makes up for the columns' units by itself."""
        return bool(self.learns_unless)

    @property
    def allows_scaling(self) -> bool:
        """Whether it still makes sense once the columns are standardised."""
        return not (self.is_precomputed or self.compares_sets or self.takes_places)

    @property
    def limits(self) -> Limits:
        """What rows must meet before the metric can learn from them."""
        if self.is_precomputed:
            return Limits(sys.float_info.max, are_distances=True)
        return Limits(allows_nan=self.allows_nan)


_SPECIAL = (
    Facts("euclidean", is_euclidean=True),
    Facts("sqeuclidean", is_euclidean=True, is_squared=True),
    Facts("cosine", is_squared=True),
    Facts("correlation", is_squared=True),
    Facts("inner_product", is_signed=True),
    Facts("precomputed", is_precomputed=True),
    Facts("jaccard", compares_sets=True),
    Facts("haversine", takes_places=True),
    Facts("nan_euclidean", allows_nan=True),
    Facts("seuclidean", learns_unless=("V",)),
    Facts("mahalanobis", learns_unless=("V", "VI"), whitens=True),
)
FACTS = {own.name: own for own in _SPECIAL}
ALIASES = {
    "cityblock": "manhattan",
    "dot": "inner_product",
    "infinity": "chebyshev",
    "l1": "manhattan",
    "l2": "euclidean",
    "p": "minkowski",
    "sokalmichener": "rogerstanimoto",
}


def facts(metric: object) -> Facts:
    """The facts for whatever a user passed as `metric`. Nothing is known of a function."""
    name = ALIASES.get(metric, metric) if isinstance(metric, str) else "function"
    return FACTS.get(name) or Facts(name)
