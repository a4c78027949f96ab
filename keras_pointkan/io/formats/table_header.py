"""The names and the units of a table's columns."""

import re
from collections.abc import Sequence

import numpy as np

from ..columns import (
    format_columns_hint,
    infer_names,
    parse_unit,
    standardize_names,
    standardize_user_names,
)
from ..point_cloud import XYZ

DEGREES_PATTERN = r"(?i)longitude|latitude|°|(?<![a-z])(long?|lng|lat|deg|degrees?)(?![a-z])"
PROJECTION_HINT = "Project them to a length unit such as metres"


def has_xyz(header: Sequence[str]) -> bool:
    """Return whether the stored names `header` include x, y and z, or their aliases."""
    return set(XYZ) <= set(standardize_names(header))


def align_header(header: list[str], sample: list[np.ndarray], separator: str) -> list[str]:
    """Return one stored name per column of `sample`, or none if `header` cannot be aligned.

    Raises:
        ValueError: If the columns without a name may be parts of numbers with commas.
    """
    missing_count = len(sample) - len(header)
    if not header or not missing_count:
        return header
    padded = [*header, *[""] * missing_count]
    if sample[-1].dtype.kind == "f" and missing_count == 1 and np.isnan(sample[-1]).all():
        return padded  # a trailing separator
    if sample[0].dtype.kind == "f":
        first = sample[0][np.isfinite(sample[0])]
        if (first % 1).any():
            return padded
        if missing_count > 1 or (np.diff(first) <= 0).any():
            if separator != ",":
                return []
            raise ValueError(
                f"its header has {len(header)} names, but its rows have {len(sample)} values. "
                "Name every column in the header, and quote numbers that contain commas"
            )
    return ["", *header] if missing_count == 1 else []  # R leaves the row index unnamed


def resolve_names(
    header: list[str], sample: list[np.ndarray], user_names: Sequence[str] | None, suffix: str
) -> list[str]:
    """Return the standard name of each column.

    Args:
        header: The stored name of each column, or an empty list.
        sample: The first rows of each column.
        user_names: The `columns` argument. It applies to a whole directory, so it is ignored if
            it would move the x, y and z of `header`.
        suffix: The file's suffix, in lower case.

    Raises:
        ValueError: If x, y and z cannot be identified, or are in degrees.
    """
    stored = standardize_names(header)
    user_xyz_mask = [name in XYZ for name in standardize_names(user_names or ())]
    if user_names and (user_xyz_mask == [name in XYZ for name in stored] or not has_xyz(header)):
        return standardize_user_names(user_names, len(sample))
    if has_xyz(header):
        return stored
    _reject_degree_names(header)
    names = infer_names(sample, "intensity" if suffix == ".pts" else None)
    numeric_count = sum(column.dtype.kind == "f" for column in sample)
    for index, name in enumerate(stored):
        if names[index] in XYZ and numeric_count > 3 and not re.fullmatch(r".|.*\d", name):
            raise ValueError(
                f"its header ({', '.join(stored)}) does not identify x, y and z. "
                + format_columns_hint("_,x,y,z")
            )
        if names[index].startswith("column") and name not in names:
            names[index] = name
    return names


def _reject_degree_names(names: Sequence[str]) -> None:
    if name := next((name for name in names if re.search(DEGREES_PATTERN, name)), None):
        raise ValueError(f"its coordinates are in degrees (column {name!r}). {PROJECTION_HINT}")


def convert_units(xyz: np.ndarray, axis_names: Sequence[str]) -> float | None:
    """Convert y and z to the unit of x, in place. An axis without a unit is left unchanged.

    Args:
        xyz: Coordinates of shape `(rows, 3)`.
        axis_names: The stored names of x, y and z, or an empty list.

    Returns:
        The size in metres of the resulting unit, or `None` if no axis has a unit.

    Raises:
        ValueError: If the names or the values are those of longitudes and latitudes, or only some
            of the axes' units are known.
    """
    _reject_degree_names(axis_names)
    units = {axis: unit for axis, name in enumerate(axis_names) if (unit := parse_unit(name))}
    for axis, name in enumerate(axis_names):
        if units and axis not in units and re.search(r"[(\[]", name):
            raise ValueError(
                f"the unit of its column {name!r} is unknown, and may differ from the other axes'. "
                "Write it as m, mm, um, ft or in"
            )
    for axis, unit in units.items():
        if unit != units[min(units)]:
            xyz[:, axis] *= unit / units[min(units)]
    sample = xyz[:: len(xyz) // 256 + 1]
    sample = np.sort(sample[np.isfinite(sample).all(axis=1)], axis=0)
    if len(sample) >= 20:
        low, high = sample[len(sample) // 10], sample[-len(sample) // 10]
        width = (high - low)[:2].max()
        # A degree is about 100 km, so such a cloud is a needle, far from the origin for its width.
        if 0 < 1000 * width < high[2] - low[2] and 100 * width < np.abs(low[:2]).max() <= 360:
            raise ValueError(
                "its x and y appear to be in degrees: they are within 360, and their range is "
                f"less than a thousandth of the range of z. {PROJECTION_HINT}"
            )
    return units[min(units)] if units else None
