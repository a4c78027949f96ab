"""KITTI-style `.bin`: records of little-endian float32 values, without a header."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..columns import format_columns_hint, make_point_cloud, standardize_names
from ..point_cloud import XYZ, PointCloud, check_count

# By record width: KITTI's columns, and those of nuScenes.
COLUMN_NAMES = {4: (*XYZ, "intensity"), 5: (*XYZ, "intensity", "ring")}
CANDIDATE_WIDTHS = range(3, 9)
SAMPLE_VALUE_COUNT = 1 << 15
QUANTILE_COUNT = 8
# Integers and other data, read as float32, mostly have magnitudes outside this range.
MIN_MAGNITUDE = 1e-30
MAX_MAGNITUDE = 1e10
MAX_IMPLAUSIBLE_FRACTION = 0.01
MAX_INTENSITY = 65535


def read(path: Path, names: Sequence[str] | None) -> PointCloud:
    """Read a file of float32 records.

    Args:
        path: The file.
        names: A name for every value of a record. If `None`, the values must be consistent with
            one of `COLUMN_NAMES`.

    Returns:
        A cloud without faces.

    Raises:
        ValueError: If the values are not plausibly points, their layout is unknown, or the last
            record is incomplete.
    """
    size = path.stat().st_size
    check_count(size // (4 * (len(names) if names else max(COLUMN_NAMES))))
    values = np.fromfile(path, "<f4")
    # The stride is coprime with every candidate width, so the sample includes all columns.
    magnitudes = np.abs(values[:: 11 if len(values) > SAMPLE_VALUE_COUNT else 1])
    is_implausible = (magnitudes > 0) & (magnitudes < MIN_MAGNITUDE)
    is_implausible |= (magnitudes > MAX_MAGNITUDE) & np.isfinite(magnitudes)
    if not len(values) or is_implausible.mean() > MAX_IMPLAUSIBLE_FRACTION:
        raise ValueError(
            "it is not a KITTI-style point cloud: its bytes are not plausible float32 coordinates. "
            "If it is the buffer of a glTF model, pass the .gltf file"
        )
    width = len(names) if names else _detect_width(values)
    if size % (4 * width):
        raise ValueError(
            f"it is truncated, or does not have {width} float32 values per point: its {size:,} "
            f"bytes are not a multiple of {4 * width}. {format_columns_hint('x,y,z,intensity')}"
        )
    records = values.reshape(-1, width)
    check_count(len(records))
    names = standardize_names(names) if names else _get_column_names(records)
    return make_point_cloud(dict(zip(names, records.T, strict=True)))


def _detect_width(values: np.ndarray) -> int:
    """Return the period of `values`: the width at which the columns' distributions differ most.

    The file size cannot decide this, since one KITTI file in five also fits 5 columns. If no
    width has a significant chi-squared statistic, the result is KITTI's 4.
    """
    start = int((np.isfinite(values) & (values != 0)).argmax())  # after any missing returns
    sample = values[start : start + SAMPLE_VALUE_COUNT]
    edges = np.sort(sample)[np.arange(1, QUANTILE_COUNT) * len(sample) // QUANTILE_COUNT]
    bins = np.searchsorted(edges, sample)
    scores = {}
    for width in CANDIDATE_WIDTHS:
        cells = np.arange(len(sample)) % width * QUANTILE_COUNT + bins
        actual = np.bincount(cells, minlength=width * QUANTILE_COUNT).reshape(width, -1)
        expected = np.outer(actual.sum(axis=1), actual.sum(axis=0)) / len(sample)
        statistic = ((actual - expected) ** 2 / np.maximum(expected, 1)).sum()
        scores[width] = statistic - 3 * (width - 1) * (QUANTILE_COUNT - 1)
    best_score = max(scores.values())
    if best_score <= 0:
        return 4
    # A multiple of the period scores as high as the period itself.
    return next(width for width, score in scores.items() if score >= 0.75 * best_score)


def _get_column_names(records: np.ndarray) -> Sequence[str]:
    """Return the entry of `COLUMN_NAMES` that `records` are consistent with."""
    width = records.shape[1]
    attributes = records[:, 3:]
    if width not in COLUMN_NAMES:
        cause = f"it appears to have {width} float32 values per point"
    elif ((attributes < 0) | (attributes > MAX_INTENSITY)).any():
        cause = f"it has values after x, y and z that are outside 0 to {MAX_INTENSITY}"
    elif (attributes[:, 1:] % 1 > 0).any():
        cause = "its fifth column has fractions"
    else:
        return COLUMN_NAMES[width]
    raise ValueError(
        "it has neither KITTI's columns (x, y, z, intensity) nor those of nuScenes (also ring): "
        f"{cause}. If it is the buffer of a glTF model, pass the .gltf file. "
        + format_columns_hint(",".join([*XYZ, *["_"] * (width - 3)]))
    )
