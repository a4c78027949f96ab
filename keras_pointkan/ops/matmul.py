"""Matrix products over many rows, with custom gradients that are faster under XLA on a CPU."""

import functools
from collections.abc import Callable
from typing import Any

import keras
from keras import ops

from . import device
from .backend import Tensor, apply_optimization_barrier, half_precision_matmul

MAX_NARROW_WIDTH = 48  # covers the polynomial features of a KAN on coordinates
# XLA's CPU kernel for a transposed operand is half as fast. From this width on, that costs more
# than materialising the transpose.
MIN_EXPLICIT_TRANSPOSE_WIDTH = 256

Matmul = Callable[[Tensor, Tensor], Tensor]


def mixed_precision_matmul(features: Tensor, matrix: Tensor, dtype: str) -> Tensor:
    """Return `features @ matrix`, with the operands cast to `dtype`.

    Features of at most `MAX_NARROW_WIDTH` channels are not cast: their product is cheap, and they
    hold positions.

    Args:
        features: Shape `(..., inputs)`.
        matrix: Shape `(inputs, units)`.
        dtype: The compute dtype of the caller's policy.

    Returns:
        Shape `(..., units)`, in the dtype of `features`.
    """
    feature_dtype = keras.backend.standardize_dtype(features.dtype)
    should_cast = dtype != feature_dtype and features.shape[-1] > MAX_NARROW_WIDTH
    # JAX's own gradient of the matrix would first make a transposed copy of the wide tensor.
    if (should_cast or len(features.shape) > 2) and device.is_compiling_for_cpu():
        matmul = (
            functools.partial(half_precision_matmul, dtype=dtype) if should_cast else ops.matmul
        )
        return _add_row_gradients(matmul)(features, ops.convert_to_tensor(matrix))
    if should_cast:
        product = ops.matmul(ops.cast(features, dtype), ops.cast(matrix, dtype))
        return ops.cast(product, feature_dtype)
    return ops.matmul(features, matrix)


def _add_row_gradients(matmul: Matmul) -> Matmul:
    """Return `matmul` with a gradient that flattens all leading axes into rows."""

    @ops.custom_gradient
    def multiply(features: Tensor, matrix: Tensor) -> Any:
        def compute_gradients(upstream: Tensor) -> tuple[Tensor, Tensor]:
            left, right = (ops.reshape(x, (-1, x.shape[-1])) for x in (features, upstream))
            return matmul(upstream, ops.transpose(matrix)), _contract_rows(left, right, matmul)

        return matmul(features, matrix), compute_gradients

    return multiply


@ops.custom_gradient
def compute_gram_matrix(rows: Tensor) -> Any:
    """Return `rows.T @ rows`, of shape `(channels, channels)`, for `rows` `(count, channels)`.

    The result is symmetric, so its gradient takes one matmul instead of two.
    """

    def compute_gradient(*arguments: Tensor, upstream: Tensor = None) -> Tensor:
        upstream = arguments[0] if upstream is None else upstream  # a keyword under PyTorch
        return ops.matmul(rows, upstream + ops.transpose(upstream))

    return _compute_symmetric_product(rows), compute_gradient


def _contract_rows(left: Tensor, right: Tensor, matmul: Matmul = ops.matmul) -> Tensor:
    """Return `left.T @ right`."""
    if not _should_transpose_explicitly(left, right):
        return matmul(ops.transpose(left), right)
    if left.shape[1] > right.shape[1]:  # the narrower operand is the cheaper one to transpose
        return ops.transpose(apply_optimization_barrier(_contract_rows(right, left, matmul)))
    return matmul(apply_optimization_barrier(ops.transpose(left)), right)


def _should_transpose_explicitly(left: Tensor, right: Tensor) -> bool:
    is_wide = min(left.shape[1], right.shape[1]) >= MIN_EXPLICIT_TRANSPOSE_WIDTH
    return is_wide and device.is_compiling_for_cpu()


def _compute_symmetric_product(rows: Tensor) -> Tensor:
    """Return `rows.T @ rows`. For wide rows on a CPU, one quadrant is copied from its mirror."""
    half = rows.shape[1] // 2
    if not _should_transpose_explicitly(rows[:, :half], rows):
        return _contract_rows(rows, rows)
    top = _contract_rows(rows[:, :half], rows)
    corner = _contract_rows(rows[:, half:], rows[:, half:])
    return ops.concatenate([top, ops.concatenate([ops.transpose(top[:, half:]), corner], axis=1)])
