"""One input of a scene model, as blocks of points that can be read more than once."""

import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np

from ... import io
from ...io import scene as scene_io
from ...io.units import Units, parse_units
from ...transforms.up import Z_UP, UpDirection


@dataclasses.dataclass(frozen=True)
class ReadOptions:
    """The arguments of `segment` that decide how a scene is read."""

    units: Units = None
    columns: Sequence[str] | str | None = None
    up: UpDirection = Z_UP


class SceneSource:
    """A LAS or LAZ file, which is streamed, or any other input, which is held in memory.

    Attributes:
        source: The path or the array.
        cloud: The content of an input that is not LAS or LAZ.
        row_count: The number of rows, including any that are skipped.
        raw_copy: If it is set, a pass over a LAS or LAZ file writes its uncompressed points there.

    Raises:
        PointKANError: If `source` cannot be read.
    """

    def __init__(self, source: Path | np.ndarray, options: ReadOptions) -> None:
        self.source = source
        self._options = options
        self.raw_copy: BinaryIO | None = None
        self.cloud: io.PointCloud | None = None
        if isinstance(source, Path) and scene_io.is_las(source):
            self.row_count = scene_io.count_las_points(source)
        else:
            self.cloud = scene_io.read_cloud(source, options.columns)
            self.row_count = len(self.cloud.xyz)

    def iter_blocks(self) -> Iterator[tuple[np.ndarray, scene_io.Scene]]:
        """Yield the row indices and the points of each block. Withheld points are included."""
        with io.attribute_errors(self.source, is_writing=bool(self.raw_copy)):
            yield from self._iter_blocks()

    def _iter_blocks(self) -> Iterator[tuple[np.ndarray, scene_io.Scene]]:
        scales = parse_units(self._options.units)
        if self.cloud is None:
            path = Path(str(self.source))
            blocks = scene_io.iter_las_blocks(path, scales, scene_io.BLOCK_SIZE, self.raw_copy)
        else:
            blocks = scene_io.iter_cloud_blocks(self.cloud, scales)
        start = 0
        for block in blocks:
            if self._options.up != Z_UP:
                block.xyz = block.xyz @ (self._options.up.matrix @ Z_UP.matrix.T)
            row_count = len(block.xyz if block.kept is None else block.kept)
            rows = np.arange(start, start + row_count)
            start += row_count
            yield rows if block.kept is None else rows[block.kept], block
