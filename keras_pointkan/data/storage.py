"""Arrays that are memory-mapped when large, so that a dataset need not fit in memory."""

import itertools
import math
import tempfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from ..utils.filesystem import get_cache_directory, has_free_space

MAX_IN_MEMORY_BYTES = 256 << 20
MIN_STREAMING_BYTES = 2 << 30  # of free space, for a file whose final size is unknown
COPY_BLOCK_ROWS = 256


def _find_scratch_directory(byte_count: int) -> Path | None:
    """Return a directory with room for an anonymous file of `byte_count` bytes, if any."""
    candidates = (get_cache_directory(), Path(tempfile.gettempdir()))
    return next((path for path in candidates if has_free_space(path, byte_count)), None)


def allocate_array(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """Return an uninitialised array, which is memory-mapped above `MAX_IN_MEMORY_BYTES`."""
    byte_count = math.prod(shape) * np.dtype(dtype).itemsize
    if byte_count <= MAX_IN_MEMORY_BYTES or not (directory := _find_scratch_directory(byte_count)):
        return np.empty(shape, dtype)
    with tempfile.TemporaryFile(dir=directory) as file:
        return np.memmap(file, dtype, "w+", shape=shape)


def concatenate_arrays(arrays: Iterable[np.ndarray]) -> np.ndarray:
    """Concatenate along the first axis, streaming to disk above `MAX_IN_MEMORY_BYTES`.

    Args:
        arrays: At least one array. All must have the same dtype and trailing dimensions.

    Returns:
        The concatenation, which is memory-mapped if it is large.
    """
    remaining = iter(arrays)
    buffered: list[np.ndarray] = []
    while sum(array.nbytes for array in buffered) <= MAX_IN_MEMORY_BYTES:
        if (array := next(remaining, None)) is None:
            return np.concatenate(buffered)
        buffered.append(array)
    if not (directory := _find_scratch_directory(MIN_STREAMING_BYTES)):
        return np.concatenate([*buffered, *remaining])
    row_count = 0
    with tempfile.TemporaryFile(dir=directory) as file:
        for array in itertools.chain(buffered, remaining):
            file.write(np.ascontiguousarray(array).data)
            row_count += len(array)
        file.flush()
        return np.memmap(file, buffered[0].dtype, "r+", shape=(row_count, *buffered[0].shape[1:]))


def take_rows(array: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Return `array[indices]`, which is memory-mapped if `array` is and the result is large.

    Args:
        array: An array of shape `(rows, ...)`.
        indices: A 1-D integer array or boolean mask.
    """
    if not isinstance(array, np.memmap):
        return array[indices]
    indices = np.arange(len(array))[indices] if indices.dtype == bool else indices
    result = allocate_array((len(indices), *array.shape[1:]), array.dtype)
    for start in range(0, len(indices), COPY_BLOCK_ROWS):
        block = slice(start, start + COPY_BLOCK_ROWS)
        result[block] = array[indices[block]]
    return result
