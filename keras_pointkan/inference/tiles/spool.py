"""Temporary storage of points, in memory while it is small and on disk after that."""

import collections
import contextlib
import tempfile
import threading
from collections.abc import Hashable, Iterator
from pathlib import Path

import numpy as np

# `row` is the index in the file. `rank` is random, and selects a uniform subset of the points.
POINT = np.dtype([("xyz", "f8", 3), ("returns", "u1", 2), ("rank", "u2"), ("row", "u4")])
MAX_MEMORY_BYTES = 64 << 20


class PointSpool(contextlib.AbstractContextManager["PointSpool"]):
    """Lists of `POINT` arrays, by key, in one file without a name, which no crash leaves behind.

    Args:
        directory: The directory whose file system holds the data.
        point_count: The expected number of points.
    """

    def __init__(self, directory: Path, point_count: int) -> None:
        self._directory = directory
        is_in_memory = point_count * POINT.itemsize <= MAX_MEMORY_BYTES
        self._arrays: dict[Hashable, list[np.ndarray]] = collections.defaultdict(list)
        self._extents: dict[Hashable, list[tuple[int, int]]] = collections.defaultdict(list)
        self._lock = threading.Lock()
        self._file = None if is_in_memory else tempfile.TemporaryFile(dir=directory)  # noqa: SIM115

    def __exit__(self, *_: object) -> None:
        self._arrays.clear()
        if self._file:
            with contextlib.suppress(OSError):  # a failed write is flushed again
                self._file.close()

    def append(self, key: Hashable, points: np.ndarray) -> None:
        """Add `points` to the list of `key`. Raise `OSError` if the disk is full."""
        if not self._file:
            self._arrays[key].append(points)
            return
        try:
            self._extents[key].append((self._file.seek(0, 2), len(points)))
            self._file.write(points.view(np.uint8).data)
            self._file.flush()
        except OSError as error:
            raise OSError(
                f"Cannot write temporary points in {self._directory}: {error.strerror}."
            ) from None

    def iter_arrays(self, key: Hashable) -> Iterator[np.ndarray]:
        """Yield the arrays of `key` in order. Several threads may read at once."""
        if not self._file:
            yield from self._arrays.get(key, ())
            return
        for offset, count in self._extents.get(key, ()):
            points = np.empty(count, POINT)
            with self._lock:
                self._file.seek(offset)
                self._file.readinto(points.view(np.uint8).data)
            yield points
