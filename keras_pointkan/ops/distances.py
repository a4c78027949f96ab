"""Pairwise distances and neighbourhood weights, by matmul and without a neighbour search."""

from keras import ops

from .backend import Tensor, exact_matmul


def normalize_positions(positions: Tensor, centres: Tensor, spacing: Tensor) -> Tensor:
    """Return x, y and z relative to the mean of `centres`, in units of `spacing`.

    Args:
        positions: Shape `(batch, points, channels)`, with x, y and z first.
        centres: Shape `(batch, count, 3)`.
        spacing: Shape `(batch, 1, 1)`.

    Returns:
        Shape `(batch, points, 3)`.
    """
    return (positions[..., :3] - ops.mean(centres, axis=1, keepdims=True)) / spacing


def factor_squared_distances(rows: Tensor, columns: Tensor) -> tuple[Tensor, Tensor]:
    """Return two matrices whose row-wise dot products are the pairwise squared distances.

    Args:
        rows: Points `r` of shape `(..., m, channels)`.
        columns: Points `c` of shape `(..., n, channels)`.

    Returns:
        `[-2r, |r|², 1]` of shape `(..., m, channels + 2)`, and `[c, 1, |c|²]` of shape
        `(..., n, channels + 2)`.
    """
    row_norms, column_norms = (
        ops.sum(ops.square(x), axis=-1, keepdims=True) for x in (rows, columns)
    )
    return (
        ops.concatenate([-2 * rows, row_norms, ops.ones_like(row_norms)], axis=-1),
        ops.concatenate([columns, ops.ones_like(column_norms), column_norms], axis=-1),
    )


def compute_squared_distances(rows: Tensor, columns: Tensor) -> Tensor:
    """Return the squared distances `(..., m, n)` between `(..., m, 3)` and `(..., n, 3)`.

    Rounding can make an entry slightly negative.
    """
    left, right = factor_squared_distances(rows, columns)
    return exact_matmul(left, ops.swapaxes(right, -1, -2))


def compute_kernel_weights(rows: Tensor, columns: Tensor, radius: float) -> Tensor:
    """Return `max(radius² - distance², 0)`, an unnormalised Epanechnikov kernel, for each pair.

    The weight is continuous at the radius, so the result is continuous in the positions.

    Args:
        rows: Points of shape `(..., m, channels)`.
        columns: Points of shape `(..., n, channels)`.
        radius: The distance at which the weight reaches 0.

    Returns:
        Shape `(..., m, n)`.
    """
    left, right = factor_squared_distances(rows, columns)
    # `radius**2` is in the channel that multiplies the constant 1 of `right`.
    offset = ops.array([0] * rows.shape[-1] + [radius**2, 0], "float32")
    return ops.relu(exact_matmul(offset - left, ops.swapaxes(right, -1, -2)))


def compute_weighted_mean(weights: Tensor, values: Tensor) -> Tensor:
    """Return the means `(..., m, c)` of `values` `(..., n, c)` under `weights` `(..., m, n)`."""
    return exact_matmul(weights, values) / ops.sum(weights, axis=-1, keepdims=True)
