"""The package's only uses of private Keras and TensorFlow API. None has a public equivalent.

`tests/layers/test_private_api.py` fails when a release changes or removes one of them.
"""

from typing import Any

import keras

IS_TENSORFLOW = keras.backend.backend() == "tensorflow"
if IS_TENSORFLOW:
    import tensorflow as tf
    from tensorflow.compiler.tf2xla.python import xla
    from tensorflow.compiler.xla import xla_data_pb2


def flatten_layers(layer: keras.layers.Layer) -> list[keras.layers.Layer]:
    """Return `layer`, then each of its sub-layers at any depth once, in Keras' depth-first order.

    The public `Model.layers` is not recursive, and a `Layer` has no public list of sub-layers.
    """
    return list(layer._flatten_layers())


def is_in_tensorflow_xla_context() -> bool:
    """Return whether TensorFlow is tracing a function with `jit_compile=True`."""
    return IS_TENSORFLOW and tf.__internal__.get_enclosing_xla_context() is not None


def apply_tensorflow_barrier(tensor: Any) -> Any:
    """Return `tensor` through XLA's optimization barrier. It requires a TensorFlow XLA context."""
    return xla.optimization_barrier(tensor)[0]


def apply_highest_precision_dot(left: Any, right: Any) -> Any:
    """Return `left @ right` by XLA's dot of the highest precision, in a TensorFlow XLA context."""
    batch_axes = range(len(right.shape) - 2)
    dimensions = xla_data_pb2.DotDimensionNumbers(
        lhs_contracting_dimensions=[len(left.shape) - 1],
        rhs_contracting_dimensions=[len(batch_axes)],
        lhs_batch_dimensions=batch_axes,
        rhs_batch_dimensions=batch_axes,
    )
    highest = xla_data_pb2.PrecisionConfig.HIGHEST
    precision = xla_data_pb2.PrecisionConfig(operand_precision=[highest, highest])
    product = xla.dot_general(left, right, dimensions, precision, use_v2=True)
    product.set_shape([*left.shape[:-1], right.shape[-1]])
    return product
