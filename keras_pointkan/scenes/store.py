"""Tiles in a temporary file, indexed by grid cell, so that any window can be read quickly."""

import dataclasses
import functools
import hashlib
import math
import tempfile
import threading
import weakref
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from ..data.cache import DIGEST_LENGTH
from ..io.scene import UNLABELLED, Scene
from ..utils.errors import PointKANError
from ..utils.filesystem import find_writable_cache
from .density import estimate_density
from .grid import group_cells, group_points

RECORD = np.dtype([("xyz", np.float64, 3), ("code", np.int32), ("returns", np.uint8, 2)], True)
POINTS_PER_CELL = 1024
MIN_CELL_COUNT = 64  # a small tile gets smaller cells, so that it can be split by cell
BLOCK_COUNT = 25
DENSITY_SAMPLE_SIZE = 200_000
MIN_FREE_BYTES = 1 << 30


class PointStore:
    """An append-only array of `RECORD` on disk. The operating system deletes it on exit."""

    def __init__(self) -> None:
        self._directory = find_writable_cache("tiles", MIN_FREE_BYTES)
        self._directory.mkdir(parents=True, exist_ok=True)
        self._file = tempfile.TemporaryFile(dir=self._directory)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._lock = threading.Lock()
        self._count = 0

    def append(self, records: np.ndarray) -> int:
        """Write `records`, and return the index of the first."""
        with self._lock:
            try:
                self._file.seek(self._count * RECORD.itemsize)
                self._file.write(records.data)
                self._file.flush()
            except OSError as error:
                raise PointKANError(
                    f"Cannot write the tiles to {self._directory}: {error.strerror}. They need "
                    f"{RECORD.itemsize} bytes per point. Set POINTKAN_HOME to a larger disk."
                ) from None
            self._count += len(records)
            return self._count - len(records)

    def read(self, starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """Return the concatenation of `counts[i]` records from each `starts[i]`."""
        records = np.empty(counts.sum(), RECORD)
        ends = np.cumsum(counts)
        with self._lock:
            for start, count, end in zip(starts, counts, ends, strict=True):
                self._file.seek(start * RECORD.itemsize)
                self._file.readinto(records[end - count : end].view(np.uint8).data)
        return records


@dataclasses.dataclass(frozen=True, eq=False)
class Tile:
    """A file, or some of its cells, as runs of consecutive records that each lie in one cell.

    Attributes:
        path: The file.
        digest: A hash of the whole file's coordinates.
        density: Its points per square metre.
        cell_size: The edge of a cell in metres.
        store: Holds the points.
        cells: `(runs, 2)` the integer coordinates of each run's cell.
        starts: `(runs,)` the index of each run in `store`.
        counts: `(runs,)` the number of points in each run.
        keys: What a model card records: `digest`, or for some blocks of the file, one key each.
        whole: The tile of the whole file, if this is a part of it.
    """

    path: Path
    digest: str
    density: float
    cell_size: float
    store: PointStore
    cells: np.ndarray
    starts: np.ndarray
    counts: np.ndarray
    keys: tuple[str, ...]
    whole: "Tile | None" = None

    @property
    def point_count(self) -> int:
        """The number of points."""
        return int(self.counts.sum())

    @functools.cached_property
    def code_counts(self) -> dict[int, int]:
        """The number of labelled points of each class code."""
        totals: dict[int, int] = {}
        for chunk in self.iter_chunks():
            codes, counts = np.unique(chunk.read()["code"], return_counts=True)
            for code, count in zip(codes.tolist(), counts.tolist(), strict=True):
                totals[code] = totals.get(code, 0) + count
        return {code: count for code, count in totals.items() if code != UNLABELLED}

    def select(self, runs: np.ndarray) -> "Tile":
        """Return the tile of the runs at the NumPy index `runs`."""
        return dataclasses.replace(
            self,
            cells=self.cells[runs],
            starts=self.starts[runs],
            counts=self.counts[runs],
            whole=self.whole or self,
        )

    def read(self) -> np.ndarray:
        """Return all points, as `RECORD`."""
        return self.store.read(self.starts, self.counts)

    def read_sample(self, count: int = DENSITY_SAMPLE_SIZE) -> np.ndarray:
        """Return the xyz of up to about `count` points, as whole chunks from all over the tile."""
        chunks = list(self.iter_chunks(count // 4))
        stride = min(len(chunks), math.ceil(self.point_count / count))
        return np.concatenate([chunk.read()["xyz"] for chunk in chunks[stride // 2 :: stride]])

    def read_nearest(self, centre: np.ndarray, count: int, max_radius: float) -> np.ndarray:
        """Return the `count` points, within `max_radius`, that are nearest to the xy `centre`."""
        distances = np.hypot(*((self.cells + 0.5) * self.cell_size - centre).T)
        order = np.argsort(distances, kind="stable")
        last = min(len(order) - 1, int(np.searchsorted(np.cumsum(self.counts[order]), count)))
        half_diagonal = self.cell_size * math.sqrt(0.5)
        radius = min(max_radius, distances[order[last]] + half_diagonal)
        records = self.select(distances <= radius + half_diagonal).read()
        offsets = records["xyz"][:, :2] - centre
        squares = np.einsum("ni,ni->n", offsets, offsets)
        limit = max_radius**2
        if len(records) > count:
            limit = min(limit, np.partition(squares, count - 1)[count - 1])
        return records.compress(squares <= limit)

    def iter_chunks(self, max_points: int = 1_000_000) -> Iterator["Tile"]:
        """Partition the cells into rectangles of at most `max_points`, or of a single cell."""
        spans = np.ptp(self.cells, axis=0)
        if self.point_count <= max_points or not spans.any():
            yield self
            return
        axis = self.cells[:, spans.argmax()]
        is_lower = axis <= (axis.min() + axis.max()) // 2
        yield from self.select(is_lower).iter_chunks(max_points)
        yield from self.select(~is_lower).iter_chunks(max_points)

    def read_context(self, halo: float) -> np.ndarray:
        """Return the file's other points in the cells within `halo` of this tile's bounding box."""
        whole = self.whole or self
        lower = self.cells.min(axis=0) * self.cell_size - halo
        upper = (self.cells.max(axis=0) + 1) * self.cell_size + halo
        corners = whole.cells * self.cell_size
        is_near = ((corners + self.cell_size > lower) & (corners < upper)).all(axis=1)
        return whole.select(is_near & ~np.isin(whole.starts, self.starts)).read()

    def split_blocks(self) -> list["Tile"]:
        """Return this tile's parts of the file's about `BLOCK_COUNT` square blocks."""
        file_cells = (self.whole or self).cells
        side = max(1, round(math.sqrt(len(group_cells(file_cells.T)) / BLOCK_COUNT)))
        blocks = (self.cells - file_cells.min(axis=0)) // side
        return [
            dataclasses.replace(
                self.select((blocks == (x, y)).all(axis=1)), keys=(f"{self.digest}/{x}/{y}",)
            )
            for x, y in np.unique(blocks, axis=0)
        ]

    def merge_blocks(self, blocks: Sequence["Tile"]) -> "Tile":
        """Return the union of `blocks`, which are results of `split_blocks`."""
        is_member = np.isin(self.starts, np.concatenate([block.starts for block in blocks]))
        keys = tuple(key for block in blocks for key in block.keys)
        return dataclasses.replace(self.select(is_member), keys=keys)


def write_tile(store: PointStore, path: Path, blocks: Iterable[Scene]) -> Tile:
    """Append the `blocks` of the file `path` to `store`, one at a time.

    Raises:
        PointKANError: If the file has no points, or no classes.
    """
    digest = hashlib.sha256()
    cell_size = 0.0
    runs = []
    for block in blocks:
        if block.classes is None:
            raise PointKANError(
                f"{path} has no classes. A tile needs a column of integers named `label` or "
                "`classification`, or a segment.npy beside its coord.npy."
            )
        if not len(block.xyz):
            continue
        digest.update(np.ascontiguousarray(block.xyz).data)
        if not cell_size:
            points_per_cell = min(POINTS_PER_CELL, len(block.xyz) / MIN_CELL_COUNT)
            density = estimate_density(block.xyz[:DENSITY_SAMPLE_SIZE])
            cell_size = math.sqrt(points_per_cell / density)
        groups = group_points(block.xyz[:, :2], cell_size)
        records = np.zeros(len(block.xyz), RECORD)
        records["xyz"] = block.xyz
        records["code"] = block.classes
        if block.returns is not None:
            records["returns"] = block.returns
        first = store.append(records.take(groups.order))
        cells = np.floor(block.xyz[groups.first, :2] / cell_size).astype(np.int64)
        runs.append((cells, first + groups.starts, groups.counts))
    if not runs:
        raise PointKANError(f"{path} has no points with finite coordinates.")
    cells, starts, counts = map(np.concatenate, zip(*runs, strict=True))
    key = digest.hexdigest()[:DIGEST_LENGTH]
    tile = Tile(path, key, density, cell_size, store, cells, starts, counts, (key,))
    if tile.point_count <= DENSITY_SAMPLE_SIZE:
        return tile
    # The first rows of a file may be a sparse sample of it, so measure again on whole cells.
    return dataclasses.replace(tile, density=estimate_density(tile.read_sample()))
