"""ASTM E57, read by the libE57Format bindings of pye57, which is the extra `e57`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ..columns import concatenate_columns, make_point_cloud
from ..invalid_pixels import find_invalid_pixels
from ..point_cloud import COLOURS, XYZ, Columns, PointCloud, check_count, make_truncation_error
from .binary import read_head

SIGNATURE = b"ASTM-E57"
CHUNK_POINTS = 500_000
CARTESIAN_FIELDS = ("cartesianX", "cartesianY", "cartesianZ")
SPHERICAL_FIELDS = ("sphericalRange", "sphericalAzimuth", "sphericalElevation")
COLOUR_FIELDS = ("colorRed", "colorGreen", "colorBlue")
# By column, its field and the field that flags an invalid value.
VALUE_FIELDS = {
    "intensity": ("intensity", "isIntensityInvalid"),
    **{name: (field, "isColorInvalid") for name, field in zip(COLOURS, COLOUR_FIELDS, strict=True)},
}
INVALID = " invalid"


def read(path: Path) -> PointCloud:
    """Return the points of all scans in `path`, each transformed by its pose.

    Rows that a scan flags as invalid are excluded. A column that only some scans have is NaN in
    the others.

    Raises:
        ValueError: If the file is malformed or has no points, or pye57 is not installed.
    """
    if not read_head(path).startswith(SIGNATURE):
        raise ValueError(f"it does not start with the signature {SIGNATURE.decode()!r}")
    try:
        from pye57 import libe57
    except ImportError:
        raise ValueError(
            "reading E57 needs pye57. Install it with: pip install 'keras-pointkan[e57]'"
        ) from None
    try:
        file = libe57.ImageFile(str(path), "r")
        try:
            columns = _read_scans(file)
        finally:
            file.close()
    except libe57.E57Exception as error:
        cause = str(error).strip().partition("\n")[0]
        raise ValueError(f"it is truncated or corrupt ({cause})") from None
    is_invalid = columns.pop(INVALID)
    cloud = make_point_cloud(columns)
    cloud.exclude_rows(is_invalid, "flagged as invalid")
    return cloud


def _get_prototype(scan: Any) -> Any:
    from pye57 import libe57

    return libe57.StructureNode(scan["points"].prototype())


def _read_scans(file: Any) -> Columns:
    nodes = file.root()["data3D"]
    scans = [nodes[index] for index in range(nodes.childCount())]
    scans = [scan for scan in scans if scan["points"].childCount()]
    if not check_count(sum(scan["points"].childCount() for scan in scans)):
        raise ValueError("it has no points")
    names = [
        name
        for name, (field, _) in VALUE_FIELDS.items()
        if any(_get_prototype(scan).isDefined(field) for scan in scans)
    ]
    return concatenate_columns(block for scan in scans for block in _iter_blocks(file, scan, names))


def _iter_blocks(file: Any, scan: Any, names: list[str]) -> Iterator[Columns]:
    """Yield the world coordinates, the `INVALID` mask and the columns `names` of `scan`."""
    prototype = _get_prototype(scan)
    is_cartesian = all(map(prototype.isDefined, CARTESIAN_FIELDS))
    position_fields = CARTESIAN_FIELDS if is_cartesian else SPHERICAL_FIELDS
    if not all(map(prototype.isDefined, position_fields)):
        raise ValueError("one of its scans has neither Cartesian nor spherical coordinates")
    state_field = "cartesianInvalidState" if is_cartesian else "sphericalInvalidState"
    optional = dict.fromkeys([state_field, *(f for name in names for f in VALUE_FIELDS[name])])
    rotation, translation = _read_pose(scan)
    for chunk in _iter_chunks(
        file, scan, [*position_fields, *filter(prototype.isDefined, optional)]
    ):
        axes = np.stack([chunk[field] for field in position_fields])
        if not is_cartesian:
            ranges, azimuths, elevations = axes
            radii = ranges * np.cos(elevations)
            axes = np.stack(
                [radii * np.cos(azimuths), radii * np.sin(azimuths), ranges * np.sin(elevations)]
            )
        row_count = axes.shape[1]
        is_invalid = chunk.get(state_field, np.zeros(row_count)) != 0
        if (invalid_pixels := find_invalid_pixels(axes.T)) is not None:
            is_invalid |= invalid_pixels
        axes = np.where(is_invalid, axes, rotation @ axes + translation[:, None])
        columns = dict(zip(XYZ, axes, strict=True)) | {INVALID: is_invalid}
        for name in names:
            field, flag_field = VALUE_FIELDS[name]
            values = chunk.get(field, np.full(row_count, np.nan))
            if name in COLOURS and field in chunk:
                low, high = _read_colour_limits(scan, field)
                values = np.clip((values - low) / (high - low or 1), 0, 1)
            columns[name] = np.where(chunk.get(flag_field, 0), np.nan, values).astype(np.float32)
        yield columns


def _iter_chunks(file: Any, scan: Any, fields: list[str]) -> Iterator[Columns]:
    """Yield `fields` as float64. Each chunk is valid until the next one is read."""
    from pye57 import libe57

    declared = scan["points"].childCount()
    capacity = min(declared, CHUNK_POINTS)
    arrays = {field: np.empty(capacity) for field in fields}
    buffers = libe57.VectorSourceDestBuffer()
    for field, array in arrays.items():
        buffers.append(libe57.SourceDestBuffer(file, field, array, capacity, True, True))
    reader = scan["points"].reader(buffers)
    try:
        row_count = 0
        while chunk_size := reader.read():
            row_count += chunk_size
            yield {field: array[:chunk_size] for field, array in arrays.items()}
    finally:
        reader.close()
    if row_count < declared:
        raise make_truncation_error(row_count, declared)


def _read_number(parent: Any, path: str, default: float) -> float:
    if not parent.isDefined(path):
        return default
    node = parent[path]
    return node.scaledValue() if hasattr(node, "scaledValue") else node.value()


def _read_pose(scan: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the rotation matrix and the translation. Some writers store a zero quaternion."""
    w, x, y, z = (_read_number(scan, f"pose/rotation/{name}", 0) for name in "wxyz")
    cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    rotation = np.eye(3) + 2 * (w * cross + cross @ cross) / (w * w + x * x + y * y + z * z or 1)
    return rotation, np.array([_read_number(scan, f"pose/translation/{axis}", 0) for axis in XYZ])


def _read_colour_limits(scan: Any, field: str) -> tuple[float, float]:
    """Return the range of `field` from `colorLimits`, or else from its declared type."""
    node = _get_prototype(scan)[field]
    low, high = node.minimum(), node.maximum()
    if hasattr(node, "scaledMinimum"):
        low, high = node.scaledMinimum(), node.scaledMaximum()
    elif high > np.iinfo(np.uint32).max:  # the type has no declared range
        low, high = 0, 1 if isinstance(high, float) else 255
    return (
        _read_number(scan, f"colorLimits/{field}Minimum", low),
        _read_number(scan, f"colorLimits/{field}Maximum", high),
    )
