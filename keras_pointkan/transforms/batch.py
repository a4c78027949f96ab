"""The batch type of the transforms."""

import dataclasses
from typing import Self

import numpy as np

# Training targets that are not classes.
UNIFORM_LABEL = -1  # the uniform distribution over the classes
IGNORED_LABEL = -2  # left out of the loss and the accuracy


@dataclasses.dataclass(frozen=True)
class CloudBatch:
    """Labelled point clouds with equal point counts.

    Attributes:
        points: float32 of shape `(clouds, points, channels)`: x, y, z, then any normals, then any
            extra channels.
        labels: int32 of shape `(clouds,)`: the class or category index of each cloud.
        parts: For part segmentation, int16 of shape `(clouds, points)`: the part index of each
            point. Otherwise `None`.
    """

    points: np.ndarray
    labels: np.ndarray
    parts: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.points)

    def take(self, indices: np.ndarray) -> Self:
        """Return the clouds selected by `indices`, a 1-D integer array or boolean mask."""
        return dataclasses.replace(
            self,
            points=self._take_rows(self.points, indices),
            labels=self.labels[indices],
            parts=None if self.parts is None else self._take_rows(self.parts, indices),
        )

    def take_points(self, indices: np.ndarray) -> Self:
        """Return every cloud with a selection of its points.

        Args:
            indices: Point indices of shape `(count,)` for all clouds, or of shape
                `(clouds, count)` for each cloud separately.
        """
        key = (np.arange(len(self))[:, None] if indices.ndim == 2 else slice(None), indices)
        parts = None if self.parts is None else self.parts[key]
        return dataclasses.replace(self, points=self.points[key], parts=parts)

    def _take_rows(self, array: np.ndarray, indices: np.ndarray) -> np.ndarray:
        """Return `array[indices]`. A subclass overrides this to control the allocation."""
        return array[indices]
