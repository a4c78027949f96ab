"""Converting a cloud of another format to LAS 1.4."""

import math
from pathlib import Path

import laspy
import numpy as np

from .ply_properties import encode_columns
from .point_cloud import COLOURS, XYZ, Columns, PointCloud
from .scene import find_returns

MAX_STEPS = 2**30  # from the offset, so that a coordinate fits in an int32
COARSEST_EXPONENT = -2
MAX_NAME_LENGTH = 32
MAX_EXTRA_DIMENSIONS = 256  # their descriptors must fit in one VLR
MAX_RETURN_NUMBER = 15
MAX_UINT16 = 65535
# The columns that fill the dimension of that name, if their values fit it.
STANDARD_COLUMNS = ("intensity", "gps_time", "user_data", "point_source_id")


def write_cloud(path: Path, cloud: PointCloud) -> None:
    """Write every row of `cloud`, or vertex of a mesh, in point format 6, or 7 with colours.

    Skipped rows are withheld. Numeric columns without a standard dimension are extra dimensions.

    Raises:
        OSError: If `path` cannot be written.
    """
    columns = {
        name: values for name, values in cloud.columns.items() if values.dtype.kind in "fiub"
    }
    has_colours = all(name in columns for name in COLOURS)
    header = laspy.LasHeader(version="1.4", point_format=7 if has_colours else 6)
    header.global_encoding.wkt = True  # which these point formats require
    header.generating_software = "keras-pointkan"
    header.offsets, scale = _choose_grid(cloud.xyz[cloud.finite].astype(np.float64))
    header.scales = np.full(3, scale)
    steps = np.rint((cloud.xyz - header.offsets) / scale)
    steps[~(np.abs(steps) < 2 * MAX_STEPS).all(axis=1)] = 0  # only skipped rows
    dimensions: Columns = dict(zip("XYZ", steps.astype(np.int32).T, strict=True))
    dimensions["withheld"] = (~cloud.finite).astype(np.uint8)
    dimensions |= _take_standard_dimensions(columns, header.point_format)
    extras = _name_extra_dimensions(columns, [*header.point_format.dimension_names, *XYZ])
    if extras:
        header.add_extra_dims([laspy.ExtraBytesParams(n, v.dtype) for n, v in extras.items()])
    data = laspy.LasData(header, laspy.ScaleAwarePointRecord.zeros(len(steps), header=header))
    for name, values in (dimensions | extras).items():
        data[name] = values
    data.write(path)


def _choose_grid(xyz: np.ndarray) -> tuple[np.ndarray, float]:
    """Return offsets, and the largest power of ten that keeps `xyz` exact, or else that fits."""
    lowest = xyz.min(axis=0)
    finest = math.ceil(math.log10((xyz.max(axis=0) - lowest).max() / MAX_STEPS))
    for exponent in range(max(COARSEST_EXPONENT, finest), finest - 1, -1):
        scale = 10.0**exponent
        offsets = np.floor(lowest / scale) * scale
        steps = (xyz - offsets) / scale
        if steps.max() > 1 and np.abs(steps - np.rint(steps)).max() < 1e-4:
            break
    return offsets, scale


def _take_standard_dimensions(columns: Columns, point_format: laspy.PointFormat) -> Columns:
    """Remove from `columns` those that `point_format` has a dimension for, and return them."""
    dimensions: Columns = {}
    if (returns := find_returns(columns)) is not None and returns.max() <= MAX_RETURN_NUMBER:
        for name, values in zip(("return_number", "number_of_returns"), returns.T, strict=True):
            dimensions[name] = values
            columns.pop(name, None)
    if "red" in point_format.dimension_names:
        for name in COLOURS:
            fractions = np.nan_to_num(columns.pop(name)).clip(0, 1)
            dimensions[name] = np.rint(fractions * MAX_UINT16).astype(np.uint16)
    for name in filter(columns.__contains__, STANDARD_COLUMNS):
        with np.errstate(invalid="ignore"):
            values = columns[name].astype(point_format.dimension_by_name(name).dtype)
        if np.array_equal(values, columns[name]):
            dimensions[name] = values
            del columns[name]
    return dimensions


def _name_extra_dimensions(columns: Columns, reserved: list[str]) -> Columns:
    """Return `columns` with dtypes and distinct ASCII names that an extra dimension can have."""
    extras: Columns = {}
    encoded = encode_columns(columns, [*reserved, "label", "confidence"], [])
    for index, (name, values) in enumerate(list(encoded.items())[:MAX_EXTRA_DIMENSIONS]):
        if len(name) > MAX_NAME_LENGTH:
            name = f"{name[: MAX_NAME_LENGTH - 4]}_{index:03}"
        extras[name] = values.astype(values.dtype.newbyteorder("<"), copy=False)
    return extras
