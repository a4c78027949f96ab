"""A user's in-memory arrays, validated and converted to an `ArrayDataset`."""

import dataclasses
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ..utils.errors import PointKANError
from .dataset import ArrayDataset, check_parts
from .storage import COPY_BLOCK_ROWS

InMemoryData: TypeAlias = ArrayDataset | tuple[ArrayLike, ArrayLike]

DEFAULT_CATEGORY = "object"
MAX_LABEL = np.iinfo(np.int16).max
MAX_OFFSET_RATIO = 1e4  # to a cloud's extent; beyond it, float32 keeps under three digits of it
MAX_INSPECTED_CLOUDS = 64
UNIT_TOLERANCE = 0.05


def convert_dataset(
    data: Any, names: Sequence[str] | None = None, count: int = 0, parameter: str = "dataset"
) -> ArrayDataset:
    """Validate in-memory data.

    Args:
        data: An `ArrayDataset`, or `(points, labels)`. The points are `(clouds, points, channels)`.
            The labels are class indices or names `(clouds,)`, or part indices `(clouds, points)`.
        names: For `(points, labels)`: the names of the classes or parts, if they are known.
        count: Without `names`: the minimum number of classes or parts.
        parameter: The name of the caller's parameter, for error messages.

    Returns:
        The dataset. It shares float32 points with `data`, so memory-mapped ones stay on disk.

    Raises:
        PointKANError: If a type, a shape or a value is invalid.
    """
    is_pair = isinstance(data, tuple | list) and len(data) == 2
    if not (is_pair or isinstance(data, ArrayDataset)):
        raise PointKANError(
            f"`{parameter}` must be a name, a directory, a pair (points, labels), or a dataset "
            f"from `data.load`. Received: a {type(data).__name__}."
        )
    try:
        if is_pair:
            return _convert_pair(_convert_points(data[0]), np.asarray(data[1]), names, count)
        points = _convert_points(data.points)
        labels = _convert_indices(np.asarray(data.labels), points.shape[:1], len(data.class_names))
        if data.parts is not None:
            _check_shape(np.asarray(data.parts), points.shape[:2])
        parts = None if data.parts is None else check_parts(data.parts, labels, data.part_counts)
        return dataclasses.replace(data, points=points, labels=labels, parts=parts)
    except ValueError as error:
        raise PointKANError(f"Invalid `{parameter}`: {error}.") from None


def _convert_points(points: Any) -> np.ndarray:
    if isinstance(points, list | tuple) and len({len(cloud) for cloud in points}) > 1:
        raise ValueError("its clouds differ in their number of points; sample each to one count")
    points = np.asanyarray(points)
    if points.ndim != 3 or points.shape[2] < 3 or not points.size or points.dtype.kind not in "fiu":
        raise ValueError(
            "its points must be numbers of shape (clouds, points, channels), with x, y and z "
            f"first. Received: {points.dtype} of shape {points.shape}"
        )
    for start in range(0, len(points), COPY_BLOCK_ROWS):
        block = points[start : start + COPY_BLOCK_ROWS]
        if not np.isfinite(block).all():
            index = start + np.isfinite(block).all(axis=(1, 2)).argmin()
            raise ValueError(f"cloud {index} holds a NaN or an infinity")
    xyz = _sample_clouds(points)[..., :3]
    extents = np.ptp(xyz, axis=1).max(axis=1)
    if ((np.abs(xyz).max(axis=(1, 2)) > MAX_OFFSET_RATIO * extents) & (extents > 0)).any():
        raise ValueError(
            "its clouds are so far from the origin that float32 would round their shape. "
            "Subtract each cloud's mean from x, y and z"
        )
    return points.astype(np.float32, copy=False)


def _check_shape(labels: np.ndarray, shape: tuple[int, ...]) -> None:
    if labels.shape != shape:
        raise ValueError(
            "its labels must have shape (clouds,) for classes or (clouds, points) for parts, and "
            f"not be one-hot. Expected: {shape}. Received: {labels.shape}"
        )


def _convert_indices(labels: np.ndarray, shape: tuple[int, ...], count: int) -> np.ndarray:
    _check_shape(labels, shape)
    if labels.dtype.kind not in "fiub":
        raise ValueError(f"its labels must be integers. Received: {labels.dtype}")
    if not (is_valid := (labels >= 0) & (labels < count) & (labels == np.round(labels))).all():
        raise ValueError(
            f"its labels must be integers from 0 to {count - 1}. Received: {labels[~is_valid][0]}"
        )
    return labels.astype(np.int32)


def _convert_pair(
    points: np.ndarray, labels: np.ndarray, names: Sequence[str] | None, count: int
) -> ArrayDataset:
    if labels.shape == (len(points), 1):
        labels = labels[:, 0]
    if labels.dtype.kind in "UO":
        found, inverse = np.unique(labels.astype(str), return_inverse=True)
        names = names or found.tolist()
        if unknown := [name for name in found.tolist() if name not in names]:
            raise ValueError(f"its label {unknown[0]!r} is not among {', '.join(names)}")
        labels = np.array([names.index(name) for name in found])[inverse].reshape(labels.shape)
    is_per_point = labels.shape == points.shape[:2]
    shape = points.shape[: 2 if is_per_point else 1]
    labels = _convert_indices(labels, shape, len(names) if names else MAX_LABEL)
    names = tuple(names or map(str, range(max(count, labels.max() + 1))))
    if not is_per_point:
        return ArrayDataset(points, labels, class_names=names)
    categories = np.zeros(len(points), np.int32)
    parts = labels.astype(np.int16)
    return ArrayDataset(
        points, categories, parts, class_names=(DEFAULT_CATEGORY,), part_names=(names,)
    )


def _sample_clouds(points: np.ndarray) -> np.ndarray:
    return np.asarray(points[:: max(1, len(points) // MAX_INSPECTED_CLOUDS)], float)


def has_normals(points: np.ndarray) -> bool:
    """Return whether channels 3 to 5 of `points` `(clouds, points, channels)` are unit vectors."""
    lengths = np.linalg.norm(_sample_clouds(points)[..., 3:6], axis=-1)
    return points.shape[2] >= 6 and bool(np.mean(np.abs(lengths - 1) < UNIT_TOLERANCE) > 0.9)


def infer_channel_settings(points: np.ndarray, normals: bool) -> dict[str, Any]:
    """Return the settings `normals` and `extra_channels` with which a model takes `points`."""
    return {"normals": normals, "extra_channels": max(0, points.shape[2] - (6 if normals else 3))}


def is_in_unit_sphere(points: np.ndarray) -> bool:
    """Return whether each cloud of `points` is about centred, with a radius of about 1."""
    xyz = _sample_clouds(points)[..., :3]
    radii = np.linalg.norm(xyz, axis=-1).max(axis=1)
    offsets = np.linalg.norm(xyz.mean(axis=1), axis=-1)
    return bool(np.all(np.abs(radii - 1) < 3 * UNIT_TOLERANCE) and np.all(offsets < 0.2))


def select_inputs(
    dataset: ArrayDataset, channels: Sequence[str], point_count: int | None
) -> ArrayDataset:
    """Return `dataset` with its first `point_count` points, and as many channels as `channels`.

    Raises:
        PointKANError: If it has fewer of either.
    """
    _, stored_points, stored_channels = dataset.points.shape
    if stored_channels < len(channels):
        raise PointKANError(
            f"The model takes {len(channels)} channels ({', '.join(channels)}), and the data has "
            f"{stored_channels}."
        )
    if point_count and stored_points < point_count:
        raise PointKANError(
            f"Received `points={point_count}`, but the data has {stored_points:,} per shape."
        )
    points = dataset.points[:, :point_count, : len(channels)]
    parts = None if dataset.parts is None else dataset.parts[:, :point_count]
    return dataclasses.replace(dataset, points=points, parts=parts)
