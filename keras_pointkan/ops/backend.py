"""Backend-specific primitives: the operations that `keras.ops` lacks or implements slowly."""

import contextlib
import contextvars
import functools
from collections.abc import Callable, Iterator
from typing import Any

import keras
from keras import ops

from . import device
from .private_api import (
    apply_highest_precision_dot,
    apply_tensorflow_barrier,
    is_in_tensorflow_xla_context,
)

Tensor = Any

BACKEND = keras.backend.backend()
if BACKEND == "tensorflow":
    import tensorflow as tf
elif BACKEND == "jax":
    import jax
else:
    import torch

_inside_shard_map = contextvars.ContextVar("inside_shard_map", default=False)


def gather(table: Tensor, indices: Tensor) -> Tensor:
    """Return `table[indices]`. Unlike `ops.take`, this spends no time on negative indices.

    Args:
        table: Shape `(rows, ...)`.
        indices: Integers in `[0, rows)`, of any shape.

    Returns:
        Shape `(*indices.shape, ...)`.
    """
    if BACKEND == "tensorflow":
        return tf.gather(table, indices)
    if BACKEND == "jax":
        return jax.numpy.take(table, indices, axis=0, mode="clip")
    return table.index_select(0, indices.reshape(-1)).reshape(*indices.shape, *table.shape[1:])


def argmax(values: Tensor) -> Tensor:
    """Return the argmax `(...)` over the last axis of `values` `(..., n)`.

    Under TensorFlow, `ops.argmax` uses a bitcast, which no export format supports.
    """
    if BACKEND == "tensorflow":
        return tf.argmax(values, axis=-1, output_type="int32")
    return ops.argmax(values, axis=-1)


def segment_sum(values: Tensor, segment_ids: Tensor, segment_count: Tensor) -> Tensor:
    """Sum rows by segment. Under PyTorch, `ops.segment_sum` would build an index per element.

    Args:
        values: Shape `(rows, ...)`.
        segment_ids: The segment of each row, of shape `(rows,)`.
        segment_count: Number of segments.

    Returns:
        Shape `(segment_count, ...)`.
    """
    if BACKEND == "torch":
        return values.new_zeros(segment_count, *values.shape[1:]).index_add_(0, segment_ids, values)
    return ops.segment_sum(values, segment_ids, segment_count)


def exact_matmul(left: Tensor, right: Tensor) -> Tensor:
    """Return `left @ right` in full float32 precision. `right` is a matrix, or has `left`'s batch.

    By default accelerators keep ten mantissa bits (TF32), too few for a distance. The precision is
    an attribute of this one operation, so it is saved with the graph.
    """
    if BACKEND == "jax":
        return jax.numpy.matmul(left, right, precision="highest")
    if is_in_tensorflow_xla_context():
        return _multiply_in_xla(left, right)
    if device.get_device_type() != "gpu" or device.is_portable_tracing():
        return ops.matmul(left, right)
    if BACKEND == "tensorflow":
        return _compile_exact_matmul()(left, right)
    if torch.backends.cuda.matmul.allow_tf32:
        return (left.double() @ right.double()).float()
    return left @ right


def _multiply_in_xla(left: Tensor, right: Tensor) -> Tensor:
    @tf.custom_gradient
    def multiply(left: Tensor, right: Tensor) -> Any:
        def compute_gradients(upstream: Tensor) -> tuple[Tensor, Tensor]:
            right_gradient = tf.matmul(left, upstream, transpose_a=True)
            broadcast_axes = list(range(len(left.shape) - len(right.shape)))
            left_gradient = tf.matmul(upstream, right, transpose_b=True)
            return left_gradient, tf.reduce_sum(right_gradient, broadcast_axes)

        return apply_highest_precision_dot(left, right), compute_gradients

    return multiply(left, right)


@functools.cache
def _compile_exact_matmul() -> Callable[[Tensor, Tensor], Tensor]:
    """TensorFlow's own kernels have no precision attribute, so the product is compiled alone."""
    return tf.function(_multiply_in_xla, jit_compile=True, autograph=False, reduce_retracing=True)


@contextlib.contextmanager
def full_precision_matmuls() -> Iterator[None]:
    """Disable TF32 in TensorFlow for the functions that are first run inside a `with` block."""
    was_enabled = tf.config.experimental.tensor_float_32_execution_enabled()
    tf.config.experimental.enable_tensor_float_32_execution(False)
    try:
        yield
    finally:
        tf.config.experimental.enable_tensor_float_32_execution(was_enabled)


def half_precision_matmul(left: Tensor, right: Tensor, dtype: str) -> Tensor:
    """Return `left @ right` as float32, from operands cast to the 16-bit `dtype`.

    XLA writes the float32 result directly, which saves a pass over it. This has no gradient.
    """
    left = ops.cast(left, dtype)
    right = ops.cast(right, dtype)
    if BACKEND == "jax":
        return jax.numpy.matmul(left, right, preferred_element_type="float32")
    if is_in_tensorflow_xla_context():
        return tf.matmul(left, right, output_type=tf.float32)
    return ops.cast(ops.matmul(left, right), "float32")


def apply_optimization_barrier(x: Tensor) -> Tensor:
    """Return `x`, and prevent XLA from fusing it into its consumers. This has no gradient."""
    if BACKEND == "jax":
        return jax.lax.optimization_barrier(x)
    return apply_tensorflow_barrier(x) if is_in_tensorflow_xla_context() else x


def cache_traces(function: Callable[..., Any]) -> Callable[..., Any]:
    """Decorate `function` so that TensorFlow, which traces slowly, traces it once per signature."""
    if BACKEND != "tensorflow":
        return function
    traced = tf.function(function, autograph=False)
    return lambda *arguments: (function if tf.executing_eagerly() else traced)(*arguments)


def map_first_axis(function: Callable[..., Tensor], *tensors: Tensor) -> Tensor:
    """Return `function(*(x[i] for x in tensors))` for each index `i`, stacked along axis 0.

    Under TensorFlow, `ops.map` alone traces `function` twice, the first time to infer its dtype.
    """
    if BACKEND == "torch":
        return ops.stack([function(*step) for step in zip(*tensors, strict=True)])
    return ops.map(cache_traces(lambda step: function(*step)), list(tensors))


def run_per_device(function: Callable[..., Any], *tensors: Tensor) -> Any:
    """Return `function(*tensors)`, computed by each device of a JAX distribution on its own shard.

    XLA cannot infer that a loop or a gather treats clouds independently, and would all-gather the
    batch. Without a distribution, or if the devices do not divide the batch, this is a direct call.

    Args:
        function: Treats the entries of axis 0 independently.
        *tensors: Shapes `(batch, ...)`.
    """
    distribution = keras.distribution.distribution()
    if distribution is None or BACKEND != "jax" or _inside_shard_map.get():
        return function(*tensors)
    mesh = distribution.device_mesh.backend_mesh
    batch_axis = distribution.batch_dim_name
    if tensors[0].shape[0] % mesh.shape[batch_axis]:
        return function(*tensors)
    partition = jax.sharding.PartitionSpec(batch_axis)
    with device.set_context_flag(_inside_shard_map):
        sharded = jax.shard_map(
            function, mesh=mesh, in_specs=partition, out_specs=partition, check_vma=False
        )
        return sharded(*tensors)
