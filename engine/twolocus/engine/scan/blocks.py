"""Cutting the pairs into rectangles."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

TILE = 128
"""Markers that stay in the processor's cache while others pass by."""


@dataclass(frozen=True)
class Block:
    """The pairs of markers i < j with i among the rows and j among the columns."""

    row_start: int
    row_stop: int
    column_start: int
    column_stop: int

    @property
    def pair_count(self) -> int:
        rows = range(self.row_start, self.row_stop)
        return sum(max(self.column_stop - max(self.column_start, row + 1), 0) for row in rows)

    def tiles(self) -> Iterator[range]:
        for start in range(self.column_start, self.column_stop, TILE):
            yield range(start, min(start + TILE, self.column_stop))

    def split(self, pairs: float) -> list["Block"]:
        """Into blocks of at most about so many pairs."""
        height = min(max(math.isqrt(int(pairs)), 1), self.row_stop - self.row_start)
        width = max(int(pairs / height), 1)
        return [
            Block(row, min(row + height, self.row_stop), column, min(column + width, self.column_stop))
            for row in range(self.row_start, self.row_stop, height)
            for column in range(max(self.column_start, row + 1), self.column_stop, width)
        ]
