"""Per-channel batch statistics, for batch normalisation."""

from keras import ops

from .backend import Tensor
from .matmul import compute_gram_matrix

Moments = tuple[Tensor, Tensor]  # mean and variance


def compute_moments(values: Tensor) -> Moments:
    """Return the mean and variance, each `(channels,)`, of `values` `(..., channels)`.

    It takes two passes, which avoids catastrophic cancellation.
    """
    rows = ops.reshape(values, (-1, values.shape[-1]))
    mean = ops.mean(rows, axis=0)
    return mean, ops.mean(ops.square(rows - ops.stop_gradient(mean)), axis=0)


def compute_product_moments(features: Tensor, matrix: Tensor) -> Moments:
    """Return the moments of `features @ matrix`, from the mean and covariance of `features`.

    Args:
        features: Shape `(..., inputs)`.
        matrix: Shape `(inputs, units)`.

    Returns:
        The mean and the variance, each of shape `(units,)`.
    """
    rows = ops.reshape(features, (-1, features.shape[-1]))
    mean = ops.mean(rows, axis=0, keepdims=True)
    scatter_matrix = compute_gram_matrix(rows - ops.stop_gradient(mean))
    covariance = scatter_matrix / ops.cast(ops.shape(rows)[0], rows.dtype)
    variance = ops.sum(ops.matmul(covariance, matrix) * matrix, axis=0)
    return ops.matmul(mean, matrix)[0], variance
