"""Rough costs for one thread, in seconds. They steer choices that affect speed alone."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Costs:
    columns: int

    @property
    def screening(self) -> float:
        """One row, for one query of a batch."""
        return 1e-10 + 6e-12 * self.columns

    @property
    def screening_float32(self) -> float:
        return 1e-10 + 2.3e-11 * self.columns

    @property
    def streaming(self) -> float:
        """One row, for a lone query, which waits for memory."""
        return 7e-10 + 4e-11 * self.columns

    @property
    def offering(self) -> float:
        """What skimming saves for each row that the tile then need not keep."""
        return 1.2e-8

    @property
    def measuring(self) -> float:
        """One exact total, with its way through the collector."""
        return 4e-8 + 3e-10 * self.columns

    @property
    def encoding(self) -> float:
        """One row."""
        return 6e-8 + 5e-10 * self.columns
