"""The `units` argument of scenes: the length unit of a file's coordinates."""

import math
import re

import numpy as np

from ..utils.errors import PointKANError
from .columns import METRES_PER_UNIT

Units = str | float | None


def parse_units(units: Units) -> np.ndarray | None:
    """Return the metres per unit of x, y and z, of shape `(3,)`, or `None` if `units` is `None`.

    Args:
        units: A name such as `"m"`, `"ft"` or `"us-ft"`, or a size in metres. Two of those, as in
            `"m,ft"`, are the horizontal and the vertical unit.

    Raises:
        PointKANError: If `units` is none of those.
    """
    if units is None:
        return None
    sizes = [_parse_size(name) for name in str(units).split(",")]
    if len(sizes) > 2 or not all(0 < size < math.inf for size in sizes):
        raise PointKANError(
            "`units` must be m, cm, mm, ft, us-ft or a size in metres, or a horizontal and a "
            f"vertical unit such as m,ft. Received: {units!r}."
        )
    return np.array([sizes[0], sizes[0], sizes[-1]])


def _parse_size(name: str) -> float:
    try:
        return float(name)
    except ValueError:
        return METRES_PER_UNIT.get(re.sub(r"[\W_]", "", name.lower()), math.nan)
