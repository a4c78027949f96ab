"""One split of a dataset as arrays, and the specification of its points and channels."""

import dataclasses
import hashlib
from collections.abc import Sequence
from typing import Self

import numpy as np

from ..io.point_cloud import NORMALS, XYZ
from ..transforms import CloudBatch
from ..utils.errors import PointKANError
from .labels import get_name_index, get_part_slice
from .storage import COPY_BLOCK_ROWS, take_rows


@dataclasses.dataclass(frozen=True, kw_only=True)
class ArrayDataset(CloudBatch):
    """Labelled point clouds with the names of their labels. Large arrays are memory-mapped.

    Attributes:
        points: float32 of shape `(shapes, points, channels)`: x, y, z, then any normals, then any
            extra channels.
        labels: int32 of shape `(shapes,)`: indices into `class_names`.
        parts: For part segmentation, int16 of shape `(shapes, points)`: indices into the
            flattened `part_names`. Otherwise `None`.
        class_names: The names of the classes, or for part segmentation of the categories.
        part_names: The names of each category's parts.
        source: The name that `data.load` loaded these shapes by, if any.
    """

    class_names: tuple[str, ...]
    part_names: tuple[tuple[str, ...], ...] = ()
    source: str | None = None

    @property
    def part_counts(self) -> list[int]:
        """The number of parts in each category. It is empty for classification."""
        return [len(names) for names in self.part_names]

    @property
    def targets(self) -> np.ndarray:
        """The prediction targets: `parts` if present, and otherwise `labels`."""
        return self.labels if self.parts is None else self.parts

    @property
    def target_count(self) -> int:
        """The number of model outputs: the parts of all categories, or else the classes."""
        return sum(self.part_counts) or len(self.class_names)

    def _take_rows(self, array: np.ndarray, indices: np.ndarray) -> np.ndarray:
        return take_rows(array, indices)

    def select_category(self, category: str) -> Self:
        """Return the shapes of one category, with its parts renumbered from 0.

        Args:
            category: One of `class_names`, in any letter case.

        Raises:
            PointKANError: If the dataset has no parts, or `category` is unknown or has no shapes.
        """
        if self.parts is None:
            raise PointKANError("`category` applies only to a part segmentation dataset.")
        index = get_name_index(self.class_names, category)
        mask = self.labels == index
        if not mask.any():
            raise PointKANError(f"This copy of the dataset has no shapes of category {category!r}.")
        return dataclasses.replace(
            self,
            points=take_rows(self.points, mask),
            labels=np.zeros(mask.sum(), np.int32),
            class_names=(self.class_names[index],),
            parts=self.parts[mask] - get_part_slice(self.part_counts, index).start,
            part_names=(self.part_names[index],),
        )

    def drop_parts(self) -> Self:
        """Return the same shapes without part labels, for classification by category."""
        return dataclasses.replace(self, parts=None, part_names=())

    def compute_fingerprint(self) -> str:
        """Return 16 hexadecimal digits of the arrays' SHA-256, which identify this data."""
        digest = hashlib.sha256()
        for array in (self.points, self.labels, self.parts):
            if array is not None:
                for start in range(0, len(array), COPY_BLOCK_ROWS):
                    block = array[start : start + COPY_BLOCK_ROWS]
                    digest.update(np.ascontiguousarray(block).data)
        return digest.hexdigest()[:16]

    def split_validation(self, fraction: float) -> tuple[Self, Self]:
        """Split the shapes at random, with a fixed seed that is independent of any run's.

        Args:
            fraction: The fraction of the shapes to use for validation. At least one is used.

        Returns:
            The training set and the validation set.
        """
        order = np.random.default_rng(0).permutation(len(self))
        validation_count = max(1, round(fraction * len(self)))
        return self.take(order[validation_count:]), self.take(order[:validation_count])


@dataclasses.dataclass(frozen=True)
class SamplingSpec:
    """The input that a model needs from a dataset.

    Attributes:
        points: The maximum number of points per shape.
        channels: Channel names: x, y, z, then any normals, then any extra channels.
        normalize: Whether to scale the coordinates sampled from a file into [-1, 1].
    """

    points: int
    channels: tuple[str, ...] = XYZ
    normalize: bool = True

    @property
    def normals(self) -> bool:
        """Whether channels 3 to 5 are normals."""
        return self.channels[3:6] == NORMALS

    @property
    def extra_channels(self) -> int:
        """The number of channels after the coordinates and normals."""
        return len(self.channels) - (6 if self.normals else 3)


def check_parts(parts: np.ndarray, labels: np.ndarray, part_counts: Sequence[int]) -> np.ndarray:
    """Validate part indices against the category of their shape.

    Args:
        parts: Numbers of shape `(shapes, points)`.
        labels: Category indices of shape `(shapes,)`.
        part_counts: The number of parts in each category.

    Returns:
        `parts` as int16.

    Raises:
        ValueError: If a value is not an integer in its category's range.
    """
    slices = [get_part_slice(part_counts, category) for category in labels]
    starts = np.array([part_slice.start for part_slice in slices])[:, None]
    stops = np.array([part_slice.stop for part_slice in slices])[:, None]
    indices = np.nan_to_num(parts).astype(np.int16)
    if (is_invalid := (indices != parts) | (indices < starts) | (indices >= stops)).any():
        expected = slices[is_invalid.any(axis=1).argmax()]
        raise ValueError(
            f"a point has part {parts[is_invalid][0]:g}, but its shape's category has parts "
            f"{expected.start} to {expected.stop - 1}"
        )
    return indices
