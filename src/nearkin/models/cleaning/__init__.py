"""Two jobs on a raw table, with columns of any kind: filling its gaps and ranking its outliers.

rows      a table as both jobs read it               unusual   `outliers`, and their reasons
gaps      `impute`, and its report                   guesses   one column from the others
implied   stand-ins for the gaps in those others
"""

from nearkin.models.cleaning.gaps import Imputation, impute
from nearkin.models.cleaning.unusual import outliers

__all__ = ["Imputation", "impute", "outliers"]
