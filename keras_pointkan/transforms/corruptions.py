"""The corruptions of the robustness evaluation, with fixed seeds."""

import dataclasses
from collections.abc import Iterator

import numpy as np

from . import scanning
from .geometry import (
    Batch,
    apply_matrices,
    argsort_along_random_direction,
    compute_radii,
    sample_rotation_matrices,
    sample_up_axis_matrices,
    sample_yaw_matrices,
)

MAX_POINTS = 1024  # the point count that `KEPT_EIGHTHS` applies to, if the clouds are larger
KEPT_EIGHTHS = (8, 6, 4, 3, 2, 1)
NOISE_SIGMAS = (0.01, 0.02, 0.05)
OUTLIER_FRACTIONS = (0.01, 0.05, 0.1)
VIEW_COUNTS = (1, 3)
TILT_DEGREES = (10, 20)
# Of the existing points.
BACKGROUND_FRACTION = 0.4
CLUTTER_FRACTION = 0.1


def _make_rng() -> np.random.Generator:
    return np.random.default_rng(0)


def subsample_points(batch: Batch, count: int, rng: np.random.Generator) -> Batch:
    """Return `batch` with at most `count` points, at the same random indices in every cloud."""
    return batch.take_points(rng.permutation(batch.points.shape[1])[:count])


def add_noise(batch: Batch, sigma: float, rng: np.random.Generator) -> Batch:
    """Add Gaussian noise to the coordinates.

    Args:
        batch: The clouds.
        sigma: The standard deviation as a fraction of each cloud's radius.
        rng: The source of randomness.

    Returns:
        A batch of the same shape.
    """
    points = batch.points.copy()
    noise = rng.standard_normal(points[..., :3].shape, np.float32)
    points[..., :3] += sigma * compute_radii(batch.points) * noise
    return dataclasses.replace(batch, points=points)


def crop_half(batch: Batch, rng: np.random.Generator) -> Batch:
    """Return the half of each cloud's points that comes first along a random direction."""
    count = max(1, batch.points.shape[1] // 2)
    return batch.take_points(argsort_along_random_direction(batch.points, rng)[:, :count])


def add_outliers(batch: Batch, fraction: float, rng: np.random.Generator) -> Batch:
    """Append points that are uniform in the cube around each cloud's bounding sphere.

    Args:
        batch: The clouds.
        fraction: The number of new points relative to the existing ones. At least one is added.
        rng: The source of randomness.

    Returns:
        A batch with more points. `parts` is not extended, so it labels the original points only.
    """
    count = _count_points(batch, fraction)
    centroids = batch.points[..., :3].mean(axis=1, keepdims=True)
    offsets = rng.uniform(-1, 1, (len(batch), count, 3))
    return _append_points(batch, centroids + compute_radii(batch.points) * offsets)


def _count_points(batch: Batch, fraction: float) -> int:
    return max(1, round(fraction * batch.points.shape[1]))


def _append_points(batch: Batch, values: np.ndarray) -> Batch:
    """Append points whose first channels are `values`, and whose others are the first points'."""
    points = batch.points[:, : values.shape[1]].copy()
    points[..., : values.shape[2]] = values
    return dataclasses.replace(batch, points=np.concatenate([batch.points, points], axis=1))


def _keep_points(batch: Batch, mask: np.ndarray) -> Batch:
    """Repeat the points in `mask` `(clouds, points)` cyclically, so that no shape changes."""
    ranks = np.arange(mask.shape[1]) % mask.sum(axis=1, keepdims=True)
    return batch.take_points(np.take_along_axis(np.argsort(~mask, kind="stable"), ranks, axis=1))


def _compute_segment_max(values: np.ndarray, segment_ids: np.ndarray, count: int) -> np.ndarray:
    maxima = np.full(count, -np.inf)
    np.maximum.at(maxima, segment_ids, values)
    return maxima


def occlude(batch: Batch, view_count: int, rng: np.random.Generator) -> Batch:
    """Keep the points that any of `view_count` random sensors sees, and repeat them."""
    masks = [
        scanning.find_visible(np, batch.points[..., :3], draws, _compute_segment_max)
        for draws in rng.random((view_count, len(batch), 2))
    ]
    return _keep_points(batch, np.logical_or.reduce(masks))


def add_scan_lines(batch: Batch, rng: np.random.Generator) -> Batch:
    """Keep the points that a random LiDAR sees, move them to its beams, and repeat them."""
    points = batch.points.copy()
    draws = rng.random((len(batch), 5))
    xyz, mask = scanning.simulate_scan_lines(np, points[..., :3], draws, _compute_segment_max)
    points[..., :3] = xyz
    return _keep_points(dataclasses.replace(batch, points=points), mask)


def add_background(batch: Batch, is_wall: bool, normals: bool, rng: np.random.Generator) -> Batch:
    """Append a patch of floor or of a wall, with `normals` if true. `parts` is not extended."""
    draws = rng.random((len(batch), 4))
    draws[:, 0] = not is_wall
    point_draws = rng.random((_count_points(batch, BACKGROUND_FRACTION), 2))
    plane, normal = scanning.sample_plane(np, batch.points[..., :3], draws, point_draws)
    if normals:
        plane = np.concatenate([plane, np.broadcast_to(normal, plane.shape)], axis=-1)
    return _append_points(batch, plane)


def add_clutter(batch: Batch, rng: np.random.Generator) -> Batch:
    """Append a small copy of another cloud at the edge of each. `parts` is not extended."""
    others = batch.points[rng.permutation(len(batch)), : _count_points(batch, CLUTTER_FRACTION)]
    draws = rng.random((len(batch), 2))
    others[..., :3] = scanning.place_clutter(np, batch.points[..., :3], others[..., :3], draws)
    return _append_points(batch, others)


def randomize_up_axis(batch: Batch, normals: bool) -> Batch:
    """Apply a random yaw to each cloud, then map +y to a random one of the six axis directions.

    Args:
        batch: The clouds.
        normals: Whether channels 3 to 5 are normals.

    Returns:
        A batch of the same shape. The seed is fixed.
    """
    rng = _make_rng()
    yaws = sample_yaw_matrices(len(batch), rng)
    rotations = sample_up_axis_matrices(len(batch), rng)
    return apply_matrices(batch, yaws @ rotations.swapaxes(1, 2), normals)


def randomize_rotation(batch: Batch, normals: bool) -> Batch:
    """Apply a uniformly random rotation to each cloud, and its `normals`, with a fixed seed."""
    return apply_matrices(batch, sample_rotation_matrices(len(batch), _make_rng()), normals)


def apply_tilt(batch: Batch, degrees: float, normals: bool) -> Batch:
    """Rotate each cloud, and its `normals`, by `degrees` about a seeded random horizontal axis."""
    angles = np.full(len(batch), np.radians(degrees))
    matrices = scanning.make_tilt_matrices(np, angles, _make_rng().random(len(batch)))
    return apply_matrices(batch, matrices, normals)


def iter_corruptions(batch: Batch, normals: bool) -> Iterator[tuple[str, int | float | str, Batch]]:
    """Apply each corruption to `batch` separately.

    Args:
        batch: The clouds.
        normals: Whether channels 3 to 5 are normals.

    Yields:
        The kind, such as `"noise"`, the level, and the corrupted batch.
    """
    for eighths in KEPT_EIGHTHS:
        count = max(1, min(batch.points.shape[1], MAX_POINTS) * eighths // 8)
        yield "points", count, subsample_points(batch, count, _make_rng())
    yield "missing", "half", crop_half(batch, _make_rng())
    for sigma in NOISE_SIGMAS:
        yield "noise", sigma, add_noise(batch, sigma, _make_rng())
    for fraction in OUTLIER_FRACTIONS:
        yield "outliers", fraction, add_outliers(batch, fraction, _make_rng())
    yaws = sample_yaw_matrices(len(batch), _make_rng())
    yield "rotation", "yaw", apply_matrices(batch, yaws, normals)
    yield "rotation", "any", randomize_rotation(batch, normals)
    for degrees in TILT_DEGREES:
        yield "tilt", degrees, apply_tilt(batch, degrees, normals)
    for view_count in VIEW_COUNTS:
        yield "views", view_count, occlude(batch, view_count, _make_rng())
    yield "scan", "lines", add_scan_lines(batch, _make_rng())
    for level in ("floor", "wall"):
        yield "scan", level, add_background(batch, level == "wall", normals, _make_rng())
    yield "scan", "clutter", add_clutter(batch, _make_rng())
