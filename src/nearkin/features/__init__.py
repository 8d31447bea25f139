"""From a raw table to coordinates.

frames     any frame or array as named columns      aspects   coordinates for each kind
spelling   numbers and dates that come as text      encoder   the scikit-learn transformer
kinds      what each column holds
"""

from nearkin.features.encoder import TableEncoder

__all__ = ["TableEncoder"]
