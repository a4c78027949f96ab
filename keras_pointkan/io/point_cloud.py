"""The format-independent content of a file, and the standard column names."""

import dataclasses
import functools
from typing import Any

import numpy as np

MAX_COUNT = 100_000_000  # points, vertices or faces in one file
# A larger magnitude is a no-data sentinel, and products of such values overflow.
MAX_COORDINATE = np.float64(1e100)
XYZ = ("x", "y", "z")
NORMALS = ("nx", "ny", "nz")
COLOURS = ("red", "green", "blue")
CHANNEL_GROUPS = {"normals": NORMALS, "colours": COLOURS, "intensity": ("intensity",)}
NOISE_CLASSES = (7, 18)  # of LAS: low point and high noise
# In order of priority.
LABEL_COLUMNS = (
    *("label", "labels", "part", "parts", "part_id", "pid", "seg", "segment"),
    *("class", "semantic", "semantic_label", "classification"),
)

Columns = dict[str, np.ndarray]


def get_channel_names(normals: bool, extra: int) -> list[str]:
    """Return a model's channel names: x, y, z, optional normals, then `extra0`, `extra1`, ...

    Args:
        normals: Whether the model takes normals.
        extra: The number of channels after the coordinates and normals.
    """
    return [*XYZ, *(NORMALS if normals else ()), *(f"extra{index}" for index in range(extra))]


def check_count(count: int, unit: str = "points") -> int:
    """Validate a count from a header, before memory is allocated for it.

    Args:
        count: The declared number of elements.
        unit: The plural name of the elements, for the message.

    Returns:
        `count`.

    Raises:
        ValueError: If `count` is negative or exceeds `MAX_COUNT`.
    """
    if count < 0:
        raise ValueError(f"its header is corrupt: it declares {count:,} {unit}")
    if count > MAX_COUNT:
        raise ValueError(f"it declares {count:,} {unit}, and the limit is {MAX_COUNT:,}")
    return count


def make_truncation_error(actual: int, declared: int, unit: str = "points") -> ValueError:
    """Return the error for a file that contains only `actual` of its `declared` elements."""
    return ValueError(f"it is truncated: it declares {declared:,} {unit}, but contains {actual:,}")


@dataclasses.dataclass
class PointCloud:
    """The points or the mesh of a file, in the file's order, units and axes.

    Attributes:
        xyz: Coordinates of shape `(rows, 3)`, in the file's precision. Skipped rows are kept, so
            row indices match the file.
        columns: The other values, each of shape `(rows,)`: `nx`, `ny`, `nz`; `red`, `green`,
            `blue` in [0, 1]; `intensity`; and the rest by their own names, or as `column4` and so
            on.
        faces: For a mesh, row indices of shape `(triangles, 3)`. Otherwise `None`.
        face_columns: Values of shape `(triangles,)`, named as in `columns`.
        has_normals: Whether a mesh stores normals that are not in `columns`. Sampling uses the
            face normals either way.
        excluded: A boolean mask of shape `(rows,)`, or `None`: rows that are not part of the shape
            whatever their coordinates, such as withheld points. Set it with `exclude_rows`.
        metres_per_unit: The size of the unit of `xyz`, if a CRS or a table's header gives it.
    """

    xyz: np.ndarray
    columns: Columns = dataclasses.field(default_factory=dict)
    faces: np.ndarray | None = None
    face_columns: Columns = dataclasses.field(default_factory=dict)
    has_normals: bool = False
    excluded: np.ndarray | None = None
    metres_per_unit: float | None = None

    def exclude_rows(self, mask: np.ndarray | None, reason: str) -> None:
        """Mark rows as not part of the shape. They keep their index and their values.

        Args:
            mask: A boolean mask of shape `(rows,)`, or `None` for no rows.
            reason: What the rows are, for the message.

        Raises:
            ValueError: If `mask` covers every row.
        """
        if mask is None or not mask.any():
            return
        if mask.all():
            raise ValueError(f"all of its {len(mask):,} points are {reason}")
        self.excluded = mask if self.excluded is None else self.excluded | mask
        for cached_name in ("finite", "extent"):
            vars(self).pop(cached_name, None)

    @functools.cached_property
    def finite(self) -> np.ndarray:
        """A boolean mask of shape `(rows,)`: the rows with finite coordinates, if not excluded."""
        x, y, z = ((axis > -MAX_COORDINATE) & (axis < MAX_COORDINATE) for axis in self.xyz.T)
        return x & y & z if self.excluded is None else x & y & z & ~self.excluded

    @property
    def count(self) -> int:
        """The number of rows that are part of the shape."""
        return int(np.count_nonzero(self.finite))

    @property
    def skipped(self) -> int:
        """The number of non-finite or excluded rows."""
        return len(self.xyz) - self.count

    @property
    def face_count(self) -> int:
        """The number of triangles without a skipped vertex."""
        if self.faces is None:
            return 0
        return int(self.finite[self.faces].all(axis=1).sum()) if self.skipped else len(self.faces)

    @functools.cached_property
    def extent(self) -> list[float]:
        """The size of the shape's bounding box along x, y and z."""
        axes = (axis[self.finite] for axis in self.xyz.T)
        return [float(axis.max()) - float(axis.min()) for axis in axes]

    def summarize(self) -> dict[str, Any]:
        """Describe the content.

        Returns:
            A JSON-serializable dict with the keys `kind` (`"points"` or `"mesh"`), `count`,
            `faces`, `extent`, `channels` (the complete groups of `CHANNEL_GROUPS`),
            `other_columns` and `skipped`.
        """
        names = [*self.columns, *self.face_columns, *(NORMALS if self.has_normals else ())]
        groups = [group for group, members in CHANNEL_GROUPS.items() if set(members) <= set(names)]
        grouped_names = {name for group in groups for name in CHANNEL_GROUPS[group]}
        return {
            "kind": "points" if self.faces is None else "mesh",
            "count": self.count,
            "faces": self.face_count,
            "extent": self.extent,
            "channels": groups,
            "other_columns": [name for name in dict.fromkeys(names) if name not in grouped_names],
            "skipped": self.skipped,
        }


@dataclasses.dataclass(frozen=True)
class PointLabels:
    """The labels to write for the rows of a file.

    Attributes:
        values: Integers of shape `(rows,)`. A skipped row has a negative value not in `names`.
        names: The name of each label that the model can give, in ascending order.
        confidence: The probability of each row's label, or 0 for a skipped row; or `None`.
    """

    values: np.ndarray
    names: dict[int, str]
    confidence: np.ndarray | None = None
