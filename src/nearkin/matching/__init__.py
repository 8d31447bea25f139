"""Match rows by any of their columns: between two tables, or within one.

columns    which columns are compared, and as what      space      their rows as points
joins      `join`                                       groups     `duplicates`
threshold  how near duplicates are, unless it is given
lookups    the rows that are like one row, or like a typed query
"""

from nearkin.matching.groups import duplicates
from nearkin.matching.joins import join

__all__ = ["duplicates", "join"]
