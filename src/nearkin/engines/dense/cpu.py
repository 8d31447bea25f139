"""The table of tiles: what each kind of CPU offers, and which one to compile for."""

import os
from dataclasses import dataclass, replace

from nearkin.jit.runtime import features
from nearkin.metrics.forms import SQUARES, Form


@dataclass(frozen=True)
class Tile:
    """A block of dot products that fits the registers: `queries` × `vectors` sums of `lanes` rows.

    A *word* is 32 bits of one row or query: four 8-bit codes, or one float32.
    """

    name: str
    needs: frozenset[str]  # CPU features, as LLVM names them
    instruction: str  # an LLVM intrinsic; without one, plain IR does the same arithmetic
    lanes: int
    vectors: int
    queries: int = 6
    largest_code: int = 127
    offset: int = 0  # added to the rows' codes, where the instruction takes them unsigned
    narrow: bool = False  # sums are 16 bits wide, two to a word, and are widened now and then
    is_float: bool = False
    is_transient: bool = False  # codes are made for one block at a time, as they are needed
    form: Form = SQUARES

    def __repr__(self) -> str:  # names cache files, so it cannot depend on a set's order
        return f"Tile{[value for name, value in vars(self).items() if name != 'needs']}"

    @property
    def rows(self) -> int:
        return self.lanes * self.vectors

    @property
    def columns_per_word(self) -> int:
        return 1 if self.is_float else 4

    @property
    def is_dot(self) -> bool:
        return not self.form.is_gap

    @property
    def is_widest(self) -> bool:
        return self.form.is_max

    @property
    def sums_larger(self) -> bool:
        """Σ|a − b| is 2 Σ max(a, b) − Σa − Σb, and the dot instruction can add up the maxima."""
        return self.form.is_gap and not self.is_widest and not self.is_float

    def for_form(self, form: Form) -> Tile:
        """The same block, for a metric."""
        form = replace(form, weighted=False)
        if form.is_max:
            return replace(self, form=form, offset=0, narrow=False)
        return replace(self, form=form, offset=128 if form.is_gap and self.offset else self.offset)

    def in_float32(self) -> Tile:
        """The same block, for rows that are not rounded. Keeping those would double the index."""
        return replace(
            self, instruction="", offset=0, narrow=False, is_float=True, is_transient=True
        )


def _tile(name: str, needs: str, instruction: str, lanes: int, vectors: int, **rest: int) -> Tile:
    return Tile(name, frozenset(needs.split()), instruction, lanes, vectors, **rest)  # type: ignore[arg-type]


# `pmaddubsw` saturates above 32,767; two products of 180 × 90 stay below that.
NARROW_CODE = 90
_NARROW = {"largest_code": NARROW_CODE, "offset": NARROW_CODE, "narrow": True}

# Fastest first.
TILES = {
    tile.name: tile
    for tile in (
        _tile("avx512vnni", "avx512vnni avx512bw", "x86.avx512.vpdpbusd.512", 16, 4, offset=128),
        _tile("avxvnni", "avxvnni avx2", "x86.avx512.vpdpbusd.256", 8, 2, offset=128),
        _tile("avx512", "avx512bw", "x86.avx512.pmaddubs.w.512", 16, 4, **_NARROW),
        _tile("avx2", "avx2", "x86.avx2.pmadd.ub.sw", 8, 2, **_NARROW),
        _tile("neon", "neon dotprod", "aarch64.neon.sdot.v4i32.v16i8", 4, 4),
        _tile("plain", "", "", 4, 2, queries=4),
    )
}


def usable_tiles() -> list[Tile]:
    """The tiles that Numba's target can run."""
    return [tile for tile in TILES.values() if tile.needs <= features()]


def best_tile() -> Tile:
    """The fastest usable tile, or the one that NEARKIN_TILE names."""
    usable = {tile.name: tile for tile in usable_tiles()}
    name = os.environ.get("NEARKIN_TILE") or next(iter(usable))
    if name not in usable:
        raise ValueError(f"NEARKIN_TILE={name} cannot run here. Choose from {', '.join(usable)}.")
    return usable[name]
