"""The opacity and colour of 3D Gaussian splats, in any format that names their columns."""

import math

import numpy as np

from .point_cloud import COLOURS, PointCloud

MIN_OPACITY = 0.1
SH_COLUMNS = ("f_dc_0", "f_dc_1", "f_dc_2")  # the constant spherical harmonic of each colour
SH_CONSTANT = 0.5 / math.sqrt(math.pi)
COVARIANCE_COLUMNS = ("scale_0", "rot_0")


def decode_splats(cloud: PointCloud) -> None:
    """Add the colours of a cloud of splats, and exclude its transparent rows, in place.

    Args:
        cloud: Any cloud. One without the columns of splats is not changed.

    Raises:
        ValueError: If every splat is transparent.
    """
    columns = cloud.columns
    floats = {name for name, column in columns.items() if column.dtype.kind == "f"}
    has_harmonics = floats.issuperset(SH_COLUMNS)
    if has_harmonics and columns.keys().isdisjoint(COLOURS):
        for colour, name in zip(COLOURS, SH_COLUMNS, strict=True):
            columns[colour] = np.clip(0.5 + SH_CONSTANT * columns[name], 0, 1).astype(np.float32)
    if "opacity" in floats and (has_harmonics or floats.issuperset(COVARIANCE_COLUMNS)):
        opacity = columns["opacity"]
        # The reference implementation stores logits, and some converters store fractions.
        is_fraction = opacity.any() and not ((opacity < 0) | (opacity > 1)).any()
        threshold = MIN_OPACITY if is_fraction else math.log(MIN_OPACITY / (1 - MIN_OPACITY))
        cloud.exclude_rows(opacity < threshold, f"splats with an opacity below {MIN_OPACITY}")
