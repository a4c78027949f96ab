"""The paths that only wide or long tensors take, against PyTorch's gradients."""

import keras
import numpy as np
import pytest
import tensorflow as tf
import torch

from keras_pointkan.layers.max_pool import MaxOverPoints
from keras_pointkan.ops.matmul import compute_gram_matrix, mixed_precision_matmul

pytestmark = pytest.mark.skipif(
    keras.backend.backend() != "tensorflow", reason="requires the TensorFlow backend"
)
CASES = {
    "gram": (compute_gram_matrix, lambda x: x.T @ x, [(6, 514)]),
    "product": (
        lambda x, w: mixed_precision_matmul(x, w, "float32"),
        torch.matmul,
        [(2, 3, 300), (300, 256)],
    ),
    "max": (lambda x: MaxOverPoints()(x, training=True), lambda x: x.amax(1), [(2, 300, 4)]),
}


@pytest.mark.parametrize("name", CASES)
def test_result_and_gradients_match_pytorch(name, rng):
    function, reference, shapes = CASES[name]
    arrays = [(0.3 * rng.normal(size=shape)).astype("float32") for shape in shapes]

    @tf.function(jit_compile=True, autograph=False)
    def compute_with_gradients(*tensors):
        with tf.GradientTape() as tape:
            tape.watch(tensors)
            result = function(*tensors)
            total = tf.reduce_sum(tf.sin(result))
        return result, *tape.gradient(total, tensors)

    tensors = [torch.tensor(array, requires_grad=True) for array in arrays]
    result = reference(*tensors)
    expected = result.detach(), *torch.autograd.grad(result.sin().sum(), tensors)
    for pair in zip(compute_with_gradients(*arrays), expected, strict=True):
        np.testing.assert_allclose(*pair, atol=1e-4)
