"""Scenes: points in metres with z up, with their return numbers and classes."""

import dataclasses
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np

from .formats import arrays
from .point_cloud import LABEL_COLUMNS, XYZ, Columns, PointCloud
from .reading import LAS_SUFFIXES, attribute_errors, check_content, read
from .sources import Source
from .units import Units, parse_units

BLOCK_SIZE = 500_000
UNLABELLED = -1
COORDINATES_FILE = "coord.npy"
CLASSES_FILE = "segment.npy"
# Compared without punctuation.
RETURN_COLUMNS = (("returnnumber", "returnnum"), ("numberofreturns", "numreturns"))


@dataclasses.dataclass
class Scene:
    """The points of a file, or of a block of it, in file order.

    Rows without finite coordinates and withheld points are left out. LAS noise classes are not,
    since some datasets give the codes 7 and 18 other meanings.

    Attributes:
        xyz: float64 of shape `(points, 3)`, in metres, with z up.
        returns: uint8 of shape `(points, 2)`: the return number and the number of returns, or
            `None` if the file has no such fields. LAS always has them, with 0 for unknown.
        classes: int32 of shape `(points,)`, or `None` if the file has no column of integer labels.
            LAS class 0, NaN and negative values are `UNLABELLED`.
        kept: A boolean mask of the file's or block's rows that are in `xyz`, or `None` for all.
        withheld: Only from `iter_las_blocks`: a boolean mask `(points,)` of the withheld points.
    """

    xyz: np.ndarray
    returns: np.ndarray | None = None
    classes: np.ndarray | None = None
    kept: np.ndarray | None = None
    withheld: np.ndarray | None = None

    def select(self, mask: np.ndarray) -> "Scene":
        """Return the points where the boolean `mask`, of shape `(points,)`, is true."""
        if mask.all():
            return self
        kept = mask
        if self.kept is not None:
            kept = self.kept.copy()
            kept[self.kept] = mask
        returns, classes, withheld = (
            None if values is None else values[mask]
            for values in (self.returns, self.classes, self.withheld)
        )
        return Scene(self.xyz[mask], returns, classes, kept, withheld)


def is_las(source: Source) -> bool:
    """Return whether `source` is a path with the suffix of a LAS or LAZ file."""
    return isinstance(source, str | os.PathLike) and Path(source).suffix.lower() in LAS_SUFFIXES


def is_scene_directory(source: Source) -> bool:
    """Return whether `source` is a directory that holds one scene, as `coord.npy`."""
    is_path = isinstance(source, str | os.PathLike)
    return is_path and (Path(str(source)).expanduser() / COORDINATES_FILE).is_file()


def read_scene(
    path: Source, units: Units = None, columns: Sequence[str] | str | None = None
) -> Scene:
    """Read a whole scene into memory.

    Args:
        path: A file or an array that `read` accepts, or a directory with `coord.npy` and
            optionally `segment.npy`.
        units: The unit of the coordinates, such as `"ft"`, or `"m,ft"` for a horizontal and a
            vertical one. By default, that of the CRS or of a table's header, or else metres.
        columns: As for `read`.

    Raises:
        PointKANError: As for `read`, and if `units` is invalid or the CRS is not projected.
    """
    blocks = list(iter_scene_blocks(path, units, columns))
    if len(blocks) == 1:
        return blocks[0]
    masks = [np.ones(len(b.xyz), bool) if b.kept is None else b.kept for b in blocks]
    kept = np.concatenate(masks)
    fields = zip(*((block.xyz, block.returns, block.classes) for block in blocks), strict=True)
    xyz, returns, classes = (np.concatenate(field) for field in fields)
    return Scene(xyz, returns, classes, None if kept.all() else kept)


def iter_scene_blocks(
    path: Source,
    units: Units = None,
    columns: Sequence[str] | str | None = None,
    block_size: int = BLOCK_SIZE,
) -> Iterator[Scene]:
    """Yield a scene in file order. See `read_scene` for the other arguments and the errors.

    LAS and LAZ are streamed in blocks of `block_size` rows, and have no size limit. A block is
    empty if all of its rows are left out. Any other format is one block.
    """
    scales = parse_units(units)
    with attribute_errors(path):
        if is_las(path):
            for block in iter_las_blocks(Path(str(path)).expanduser(), scales, block_size):
                assert block.withheld is not None
                yield dataclasses.replace(block, withheld=None).select(~block.withheld)
        else:
            cloud = read_cloud(path, columns)
            yield _convert_rows(cloud, slice(None), scales, _find_classes(cloud.columns))


def iter_las_blocks(
    path: Path, scales: np.ndarray | None, block_size: int, raw_copy: BinaryIO | None = None
) -> Iterator[Scene]:
    """Yield all rows of `path`, with a `withheld` mask. See `las_scene.iter_blocks`."""
    from .formats import las_scene

    check_content(path)
    for xyz, returns, classes, withheld in las_scene.iter_blocks(
        path, scales, block_size, raw_copy
    ):
        classes[classes == 0] = UNLABELLED
        yield Scene(xyz, returns, classes, withheld=withheld)


def count_las_points(path: Path) -> int:
    """Return the point count in the header of `path`. Raise `PointKANError` if it is malformed."""
    from .formats.las import open_reader

    with attribute_errors(path):
        check_content(path)
        with open_reader(path) as file:
            return int(file.header.point_count)


def read_cloud(source: Source, columns: Sequence[str] | str | None = None) -> PointCloud:
    """Return `read(source, columns)`, where `source` may also be a directory with `coord.npy`."""
    if not is_scene_directory(source):
        return read(source, columns)
    directory = Path(str(source)).expanduser()
    cloud = read(directory / COORDINATES_FILE, XYZ)
    if (path := directory / CLASSES_FILE).is_file():
        with attribute_errors(path):
            labels = arrays.load_array(path)
            if labels.shape not in ((len(cloud.xyz),), (len(cloud.xyz), 1)):
                raise ValueError(
                    f"it must have one label for each of the {len(cloud.xyz):,} rows of "
                    f"{COORDINATES_FILE}, but has shape {labels.shape}"
                )
        cloud.columns["segment"] = labels.ravel()
    return cloud


def iter_cloud_blocks(cloud: PointCloud, scales: np.ndarray | None) -> Iterator[Scene]:
    """Yield `cloud` in blocks, without classes. `scales` from `parse_units` overrides its unit."""
    for start in range(0, len(cloud.xyz), BLOCK_SIZE):
        yield _convert_rows(cloud, slice(start, start + BLOCK_SIZE), scales)


def _convert_rows(
    cloud: PointCloud, rows: slice, scales: np.ndarray | None, classes: np.ndarray | None = None
) -> Scene:
    xyz = np.array(cloud.xyz[rows], np.float64, order="C")
    with np.errstate(over="ignore"):  # of a no-data value
        xyz *= (cloud.metres_per_unit or 1) if scales is None else scales
    returns = find_returns({name: column[rows] for name, column in cloud.columns.items()})
    return Scene(xyz, returns, classes).select(cloud.finite[rows])


def find_returns(columns: Columns) -> np.ndarray | None:
    """Return `Scene.returns` from the columns of a cloud."""
    numeric = {
        re.sub(r"[\W_]", "", name): column
        for name, column in columns.items()
        if column.dtype.kind in "fiu"
    }
    found = [next((name for name in names if name in numeric), "") for names in RETURN_COLUMNS]
    if not all(found):
        return None
    values = np.stack([numeric[name] for name in found], axis=1)
    return np.where((values >= 0) & (values < 256), values, 0).astype(np.uint8)


def _find_classes(columns: Columns) -> np.ndarray | None:
    """Use the first of `LABEL_COLUMNS`, or else the only unnamed column of integers."""
    names = [name for name in LABEL_COLUMNS if name in columns][:1]
    names = names or [name for name in columns if re.fullmatch(r"column\d+", name)]
    candidates = [labels for name in names if (labels := _to_classes(columns[name])) is not None]
    return candidates[0] if len(candidates) == 1 else None


def _to_classes(column: np.ndarray) -> np.ndarray | None:
    if column.dtype.kind not in "fiub":
        return None
    values = np.where(column >= 0, column.astype(np.float64), UNLABELLED)
    is_valid = values.max() < 2**31 and (values == np.floor(values)).all()
    return values.astype(np.int32) if is_valid else None
