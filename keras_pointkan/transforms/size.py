"""The metric size of clouds in which +y is up."""

from typing import Any

SIZE_NAMES = (
    *("radius", "height", "length", "width"),
    *("height deviation", "length deviation", "width deviation", "top above the centroid"),
)
MIN_RELATIVE_SIZE = 0.01  # in radii, so that a flat cloud has finite logarithms


def compute_log_sizes(xp: Any, xyz: Any) -> Any:
    """Return the logarithms of each cloud's `SIZE_NAMES`, `(clouds, 8)`.

    The radius is the largest distance from the centroid, which `UnitSphere` divides by. Length and
    width are along the horizontal principal axes, so no size depends on the heading.

    Args:
        xp: The array module, `numpy` or `keras.ops`.
        xyz: `(clouds, points, 3)`.
    """
    centred = xyz - xp.mean(xyz, axis=1, keepdims=True)
    radii = xp.sqrt(xp.max(xp.sum(xp.square(centred), axis=-1), axis=1) + 1e-36)
    x, y, z = (centred[..., axis] / radii[:, None] for axis in range(3))
    sines, cosines = (xp.mean(value, axis=1, keepdims=True) for value in (2 * x * z, x * x - z * z))
    angles = xp.arctan2(sines, cosines + 1e-12) / 2
    axes = y, x * xp.cos(angles) + z * xp.sin(angles), z * xp.cos(angles) - x * xp.sin(angles)
    extents = [xp.max(axis, axis=1) - xp.min(axis, axis=1) for axis in axes]
    deviations = [xp.sqrt(xp.mean(xp.square(axis), axis=1) + 1e-12) for axis in axes]
    relative = xp.stack([*extents, *deviations, xp.max(y, axis=1)], axis=-1) + MIN_RELATIVE_SIZE
    return xp.log(radii[:, None] * xp.concatenate([xp.ones_like(relative[:, :1]), relative], -1))
