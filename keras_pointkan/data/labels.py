"""Lookups of classes, categories and parts.

A part segmenter numbers all parts consecutively: category `c` owns the next `part_counts[c]`.
"""

from collections.abc import Sequence

import numpy as np

from ..utils.errors import make_unknown_error


def find_name(names: Sequence[str], name: str | None) -> int | None:
    """Return the index of `name` in `names`, ignoring letter case, or `None` if it is absent."""
    folded = [known.casefold() for known in names]
    return folded.index(name.casefold()) if name and name.casefold() in folded else None


def get_name_index(names: Sequence[str], name: str, kind: str = "category") -> int:
    """Return the index of `name` in `names`, ignoring letter case.

    Raises:
        PointKANError: If `name` is absent. The message calls it a `kind` and lists `names`.
    """
    if (index := find_name(names, name)) is None:
        raise make_unknown_error(kind, name, map(str.lower, names))
    return index


def get_part_slice(part_counts: Sequence[int], category: int) -> slice:
    """Return the range of part indices that belong to the category with index `category`."""
    start = sum(part_counts[:category])
    return slice(start, start + part_counts[category])


def get_part_categories(part_counts: Sequence[int]) -> np.ndarray:
    """Return the category index of each part, as int32 of shape `(sum(part_counts),)`."""
    return np.repeat(np.arange(len(part_counts), dtype=np.int32), part_counts)
