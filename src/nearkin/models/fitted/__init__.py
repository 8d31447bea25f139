"""What regions, diagnostics, plots and the page need to know of a model and of its rows.

model  one view of any fitted model
rows   its table and targets, read as the model reads them
"""

from nearkin.models.fitted.model import Electorate, Fitted, is_auto
from nearkin.models.fitted.rows import coded_targets, numbers, read_rows, sample
from nearkin.models.tuning.curve import steps

__all__ = [
    "Electorate",
    "Fitted",
    "coded_targets",
    "is_auto",
    "numbers",
    "read_rows",
    "sample",
    "steps",
]
