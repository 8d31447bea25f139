"""Split texts into the terms that they are compared by: words, or short runs of letters.

A term is a 64-bit key. Saved models hold these keys, so the arithmetic here must not change. All
cells are handled at once, as one array of code points with a 0 before and after each cell.
"""

import unicodedata
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from nearkin.base.arrays import Array, Mask, Numbers
from nearkin.tables.column_encoders import scrambled

Keys = NDArray[np.uint64]
# From some cells to all their terms: the number of each one's cell, and its key.
Splitter = Callable[[Sequence[str]], tuple[Numbers, Keys]]

SPACE = ord(" ")
STEM = 5  # a word also counts by so many first letters, so that "strings" finds "stringed"
# Scripts with no spaces between words, or with long chains of endings, as ranges of code points.
_SPELLED = [(0x0E00, 0x0EFF), (0x1000, 0x109F), (0x1780, 0x17FF)]  # Thai, Lao, Burmese, Khmer
_SYLLABIC = [(0x2E80, 0x9FFF), (0xAC00, 0xD7AF), (0xF900, 0xFAFF), (0x20000, 0x3FFFF)]
# Accents, Hebrew and Arabic vowel points, and apostrophes, which people often leave out.
_OPTIONAL = [(0x300, 0x36F), (0x591, 0x5BD), (0x64B, 0x65F), (0x27, 0x27), (0x2019, 0x2019)]
# Letters whose accent Unicode does not split off.
_PLAIN_LETTERS = dict(zip("øłđðıħæœþ", [*"olddih", "ae", "oe", "th"], strict=True))


def letter_runs(cells: Sequence[str]) -> tuple[Numbers, Keys]:
    """Runs of three letters, with a space at either end, whatever the case, accents and stops.

    One slip spoils most runs of a short name, so its first and last letters count alone too, as
    does each character of a Chinese or Japanese one.
    """
    text = unicodedata.normalize("NFKD", _joined(cells)).casefold()
    for letter, plain in _PLAIN_LETTERS.items():
        text = text.replace(letter, plain)
    points, owners = _code_points(text)
    is_kept = (points != SPACE) | (np.roll(points, 1) > SPACE)  # one space for several
    points, owners = points[is_kept], owners[is_kept]
    middles = np.flatnonzero((points > SPACE) | ((points == SPACE) & (np.roll(points, -1) > 0)))
    alone = middles[_among(points[middles], _SYLLABIC)]
    edges = np.flatnonzero(np.diff(owners[middles], prepend=-1, append=len(cells)))
    ends = np.append(middles[edges[:-1]] - 1, middles[edges[1:] - 1])
    points = np.maximum(points, SPACE)
    keys = [_runs(points, middles - 1, 3), _runs(points, ends, 2), _runs(points, alone, 1)]
    return owners[np.concatenate([middles, ends, alone])], np.concatenate(keys)


def words(cells: Sequence[str]) -> tuple[Numbers, Keys]:
    """Words and their stems. In a script without spaces, short runs of characters stand in."""
    points, owners = _code_points(unicodedata.normalize("NFKC", _joined(cells)).casefold())
    is_syllabic, is_spelled = _among(points, _SYLLABIC), _among(points, _SPELLED)
    letters = np.flatnonzero((points > SPACE) & ~is_syllabic & ~is_spelled)
    firsts = np.flatnonzero(np.diff(letters, prepend=-1) > 1)
    places = np.arange(len(letters)) - np.repeat(firsts, np.diff(firsts, append=len(letters)))
    # A word's key is the sum of a hash of each letter with its place.
    hashes = scrambled(points[letters] | places.astype(np.uint64) << np.uint64(21))
    whole, stems = (np.add.reduceat(own, firsts) for own in (hashes, hashes * (places < STEM)))
    starts, keys = [letters[firsts]] * 2, [whole, ~stems]
    for is_own, length in (is_syllabic, 1), (is_syllabic | is_spelled, 2), (is_spelled, 3):
        found = np.flatnonzero(is_own)
        for step in range(1, length):
            found = found[is_own[found + step]]
        starts.append(found)
        keys.append(_runs(points, found, length))
    return owners[np.concatenate(starts)], np.concatenate(keys)


def unspaced_letters(text: str) -> int:
    """How many of its characters are from scripts that put no spaces between words."""
    return 0 if text.isascii() else int(_among(_decoded(text), _SYLLABIC + _SPELLED).sum())


def _joined(cells: Sequence[str]) -> str:
    text = "\0".join(cells)
    if text.count("\0") >= len(cells):
        text = "\0".join(cell.replace("\0", " ") for cell in cells)
    return f"\0{text}\0"


def _decoded(text: str) -> NDArray[np.uint32]:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4")


def _code_points(text: str) -> tuple[Keys, Numbers]:
    """The letters, digits, marks and emoji, with a space for all else; and each one's cell."""
    points = _decoded(text)
    seen = np.flatnonzero(np.bincount(points))
    is_kept = np.ones(seen[-1] + 1, bool)
    is_kept[seen] = ~_among(seen, _OPTIONAL)
    kinds = map(unicodedata.category, map(chr, seen.tolist()))
    table = np.zeros(seen[-1] + 1, np.uint64)
    table[seen] = np.where([kind[0] in "LNM" or kind == "So" for kind in kinds], seen, SPACE)
    table[0], points = 0, points[is_kept[points]]
    return table[points], np.cumsum(points == 0) - 1


def _among(points: Array, ranges: list[tuple[int, int]]) -> Mask:
    found, largest = np.zeros(len(points), bool), points.max(initial=0)
    for low, high in ranges:
        if low <= largest:
            found |= (points >= low) & (points <= high)
    return found


def _runs(points: Keys, starts: Array, length: int) -> Keys:
    """Up to three code points, of 21 bits each, side by side."""
    keys = points[starts]
    for step in range(1, length):
        keys = keys << np.uint64(21) | points[starts + step]
    return keys
