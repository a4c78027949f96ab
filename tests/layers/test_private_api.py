"""The private Keras and TensorFlow API in `ops.private_api` still behaves as the package needs."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from keras_pointkan.layers import EdgeConvFTL
from keras_pointkan.ops import private_api
from keras_pointkan.ops.backend import exact_matmul

requires_tensorflow = pytest.mark.skipif(
    keras.backend.backend() != "tensorflow", reason="requires the TensorFlow backend"
)


def test_flatten_layers_is_recursive_ordered_and_without_duplicates():
    edge_conv = EdgeConvFTL((4, 4), k=2)
    shared = keras.layers.Dense(4)
    points = keras.Input((None, 3))
    model = keras.Model(points, shared(shared(edge_conv(points))))
    first, second = edge_conv.perceptrons
    # Keras visits nested siblings in reverse order. The KAN plot numbers layers by this order.
    nested = [second, second.norm, second.map, first, first.norm, first.map]
    expected = [model, model.layers[0], edge_conv, *nested, shared]
    assert private_api.flatten_layers(model) == expected


@requires_tensorflow
@pytest.mark.parametrize("jit_compile", [False, True])
def test_xla_context_is_detected_only_under_jit_compile(jit_compile):
    def detect_context():
        return tf.constant(private_api.is_in_tensorflow_xla_context())

    assert not detect_context()
    assert bool(tf.function(detect_context, jit_compile=jit_compile)()) == jit_compile


@requires_tensorflow
def test_barrier_is_an_identity_that_reaches_xla(rng):
    x = tf.constant(rng.normal(size=(3, 4)), "float32")
    function = tf.function(private_api.apply_tensorflow_barrier, jit_compile=True)
    np.testing.assert_array_equal(function(x), x, strict=True)
    assert "opt-barrier" in function.experimental_get_compiler_ir(x)(stage="hlo")


@requires_tensorflow
@pytest.mark.parametrize("right_shape", [(2, 4, 5), (4, 5)])
def test_exact_matmul_has_highest_precision_in_saved_graph(right_shape, rng):
    left, right = (tf.constant(rng.normal(size=s), "float32") for s in ((2, 3, 4), right_shape))

    def compute_with_gradients(multiply):
        with tf.GradientTape() as tape:
            tape.watch([left, right])
            product = multiply(left, right)
            total = tf.reduce_sum(tf.sin(product))
        return product, *tape.gradient(total, [left, right])

    actual = tf.function(lambda: compute_with_gradients(exact_matmul), jit_compile=True)()
    for pair in zip(actual, compute_with_gradients(tf.matmul), strict=True):
        np.testing.assert_allclose(*pair, atol=1e-5)
    module = tf.Module()
    module.multiply = tf.function(exact_matmul, jit_compile=True)
    module.multiply(left, right)
    tf.saved_model.save(module, "saved")
    loaded = tf.saved_model.load("saved")
    program = loaded.multiply.experimental_get_compiler_ir(left, right)(stage="hlo")
    assert "operand_precision={highest,highest}" in program
    assert tf.config.experimental.tensor_float_32_execution_enabled()
