"""Writing the labels of a part or scene model, in the format that a suffix selects."""

from pathlib import Path
from typing import BinaryIO

import numpy as np

from .. import io, plots
from ..io import writers
from ..io.point_cloud import PointLabels
from ..io.reading import LAS_SUFFIXES
from ..io.scene import is_las
from ..progress import SILENT, Progress
from ..utils.filesystem import atomic_write

SUFFIXES = (".ply", *LAS_SUFFIXES, *writers.SEPARATORS, *plots.SUFFIXES)


def write_labels(
    path: Path,
    source: Path | np.ndarray,
    cloud: io.PointCloud | None,
    labels: PointLabels,
    palette: np.ndarray,
    name_column: str,
    progress: Progress = SILENT,
    raw_points: BinaryIO | None = None,
) -> str | None:
    """Write every row of `source` with its label atomically, as LAS, LAZ, PLY or a table.

    Args:
        path: The output file.
        source: The input.
        cloud: The content of `source`, if it has been read.
        labels: The labels.
        palette: The RGB colour of each of `labels.names`, for PLY.
        name_column: The header of a table's column of names.
        progress: Advances by the points of a LAS file.
        raw_points: As for `copy_with_labels`.

    Returns:
        A note for the user, if any.

    Raises:
        PointKANError: If `source` is malformed.
        OSError: If `path` cannot be written.
    """
    values, names, confidence = labels.values, labels.names, labels.confidence
    if is_las(path):
        return _write_las(path, source, cloud, labels, progress, raw_points)
    cloud = cloud or io.read(source)
    if path.suffix.lower() in writers.SEPARATORS:
        writers.write_table(path, cloud, values, names, confidence, name_column)
    else:
        colours = palette.take(np.searchsorted(list(names), values), 0, mode="clip")
        colours[values < min(names)] = 0
        writers.write_ply(path, cloud, values, colours, names, confidence)
    return None


def _write_las(
    path: Path,
    source: Path | np.ndarray,
    cloud: io.PointCloud | None,
    labels: PointLabels,
    progress: Progress,
    raw_points: BinaryIO | None,
) -> str | None:
    from ..io import las_conversion, las_copy

    with atomic_write(path) as temporary_path, io.attribute_errors(source, is_writing=True):
        if not (isinstance(source, Path) and is_las(source)):
            cloud = cloud or io.read(source)
            source = temporary_path.with_name(f"{path.name}.las")
            las_conversion.write_cloud(source, cloud)
        return las_copy.copy_with_labels(
            source, temporary_path, labels, progress.advance, raw_points
        )
