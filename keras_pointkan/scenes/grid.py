"""Grouping points by grid cell, with one sort."""

import dataclasses
import math

import numpy as np

INDEX_MASK = (1 << 32) - 1


@dataclasses.dataclass(frozen=True)
class Groups:
    """A partition of `n` elements into cells, numbered in lexicographic order of the cells.

    Attributes:
        ids: `(n,)` the cell of each element.
        order: `(n,)` the element indices, stably sorted by cell.
        starts: `(cells,)` the offset of each cell in `order`.
        counts: `(cells,)` the number of elements in each cell.
    """

    ids: np.ndarray
    order: np.ndarray
    starts: np.ndarray
    counts: np.ndarray

    def __len__(self) -> int:
        return len(self.starts)

    @property
    def first(self) -> np.ndarray:
        """`(cells,)` the lowest element index in each cell."""
        return self.order.take(self.starts)

    def compute_mean(self, values: np.ndarray) -> np.ndarray:
        """Return the float64 mean `(cells,)` of `values` `(n,)` in each cell."""
        return np.bincount(self.ids, values, len(self)) / self.counts

    def find_argmin(self, values: np.ndarray) -> np.ndarray:
        """Return the index of each cell's smallest element. `values` must not be negative."""
        # Non-negative floats have the order of their bit patterns.
        packed = values.astype(np.float32).view(np.int32).take(self.order).astype(np.int64)
        packed <<= 32
        packed |= self.order
        return np.minimum.reduceat(packed, self.starts) & INDEX_MASK

    def sample_members(self, count: int) -> np.ndarray:
        """Return `(count, cells)` evenly spaced elements of each cell, repeated if it has fewer."""
        ranks = np.arange(1, 2 * count, 2)[:, None] * self.counts // (2 * count)
        return self.order.take(self.starts + ranks)


def group_cells(cells: np.ndarray) -> Groups:
    """Group the columns of `cells` `(axes, n)`, which hold integer values, by equality."""
    count = cells.shape[1]
    lowest = cells.min(axis=1)
    spans = [int(span) + 1 for span in cells.max(axis=1) - lowest]
    index_bits = count.bit_length()
    is_start = np.ones(count, bool)
    if math.prod(spans) < 1 << (63 - index_bits):
        # Sorting values is several times faster than an argsort, so each key holds its index.
        keys = np.zeros(count, np.int64)
        for row, low, span in zip(cells, lowest, spans, strict=True):
            keys *= span
            keys += (row - low).astype(np.int64, copy=False)
        keys <<= index_bits
        keys |= np.arange(count)
        keys.sort()
        order = keys & ((1 << index_bits) - 1)
        keys >>= index_bits
        np.not_equal(keys[1:], keys[:-1], out=is_start[1:])
    else:
        order = np.lexsort(cells[::-1])
        is_start[1:] = np.diff(cells[:, order], axis=1).any(axis=0)
    starts = np.flatnonzero(is_start)
    ids = np.empty(count, np.int64)
    ids[order] = np.cumsum(is_start) - 1
    return Groups(ids, order, starts, np.diff(starts, append=count))


def group_points(xyz: np.ndarray, cell_size: float) -> Groups:
    """Group the rows of `xyz` `(n, axes)` on a grid of `cell_size` that is anchored at 0."""
    return group_cells(np.floor(np.ascontiguousarray(xyz.T) / cell_size))
