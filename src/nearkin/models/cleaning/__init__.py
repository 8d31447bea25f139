"""Two jobs on a raw table, with columns of any kind: filling its gaps and ranking its outliers.

gaps       `impute`: which cells are gaps, and the report     guesses   one column from the others
unusual    `outliers`: the ranking, and its reasons           rows      a table, read for both
"""

from nearkin.models.cleaning.gaps import Imputation, impute
from nearkin.models.cleaning.unusual import outliers

__all__ = ["Imputation", "impute", "outliers"]
