import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import ops
from scipy.spatial.distance import cdist
from scipy.special import eval_jacobi

from keras_pointkan import PointKANError
from keras_pointkan.layers import (
    EdgeConvFTL,
    JacobiKAN,
    Perceptron,
    PooledPerceptron,
    SpatialTransformer,
    UnitSphere,
)
from keras_pointkan.ops import device, tiling
from keras_pointkan.ops.knn import find_nearest_neighbors
from keras_pointkan.ops.pooling import find_product_argmax, reduce_product_max

PAPER_EXPONENTS = [(0, 0), (-0.5, -0.5), (0.5, 0.5), (1, 1), (1, 2), (2, 1)]


def run_compiled(function, x):
    """Return `function(x)` under XLA, where the tiled loops run."""
    model = keras.Sequential([keras.layers.Lambda(function, output_shape=(None,), dtype="float32")])
    model.jit_compile = keras.backend.backend() != "torch"
    return model.predict_on_batch(x.astype("float32"))


@pytest.mark.parametrize(("alpha", "beta"), PAPER_EXPONENTS)
@pytest.mark.parametrize("degree", range(1, 9))
def test_kan_matches_scipy(degree, alpha, beta):
    keras.utils.set_random_seed(0)
    x = np.random.default_rng(degree).normal(size=(11, 4)).astype("float32") * 2
    layer = JacobiKAN(3, degree, alpha, beta)
    actual = ops.convert_to_numpy(layer(x))
    basis = [eval_jacobi(n, alpha, beta, np.tanh(x.astype(float))) for n in range(degree + 1)]
    expected = np.einsum("nbi,niu->bu", basis, layer.kernel.numpy())
    np.testing.assert_allclose(actual, expected, atol=2e-5)


@pytest.mark.parametrize("degree", [1, 5])
def test_evaluate_basis_matches_scipy(degree):
    x = np.linspace(-2.5, 2.5, 11)
    expected = [eval_jacobi(n, 1, 2, np.tanh(x)) for n in range(degree + 1)]
    np.testing.assert_allclose(JacobiKAN(3, degree, 1, 2).evaluate_basis(x), expected, atol=1e-12)


@pytest.mark.parametrize("shape", [(4,), (2, 4), (2, 3, 4), (2, 3, 5, 4)])
def test_kan_accepts_any_rank(shape, rng):
    keras.utils.set_random_seed(0)
    x = rng.normal(size=shape).astype("float32")
    layer = JacobiKAN(6)
    expected = ops.convert_to_numpy(layer(x.reshape(-1, 4))).reshape(*shape[:-1], 6)
    np.testing.assert_allclose(ops.convert_to_numpy(layer(x)), expected, atol=1e-6)


def test_kan_initializer_matches_paper():
    keras.utils.set_random_seed(0)
    layer = JacobiKAN(500, degree=4)
    layer.build((None, 6))
    assert layer.kernel.numpy().std() == pytest.approx(1 / 30, rel=0.05)


@pytest.mark.parametrize(
    ("layer_class", "arguments", "parameter"),
    [
        (JacobiKAN, {"units": 0}, "units"),
        (JacobiKAN, {"units": 2.5}, "units"),
        (JacobiKAN, {"units": 2, "degree": 0}, "degree"),
        (JacobiKAN, {"units": 2, "degree": True}, "degree"),
        (JacobiKAN, {"units": 2, "degree": 33}, "degree"),
        (JacobiKAN, {"units": 2, "alpha": -1}, "alpha"),
        (JacobiKAN, {"units": 2, "beta": float("nan")}, "beta"),
        (EdgeConvFTL, {"widths": ()}, "widths"),
        (EdgeConvFTL, {"widths": (8,), "k": 0}, "k"),
        (EdgeConvFTL, {"widths": (8,), "activation": "gelu"}, "activation"),
        (SpatialTransformer, {"orthogonality": -1}, "orthogonality"),
    ],
)
def test_constructor_rejects_invalid_argument(layer_class, arguments, parameter):
    with pytest.raises(PointKANError, match=f"`{parameter}`"):
        layer_class(**arguments)


@pytest.mark.parametrize(
    ("point_count", "channel_count", "k"),
    [(1, 3, 4), (7, 3, 20), (160, 3, 20), (1024, 64, 20), (777, 3, 25)],
)
def test_knn_matches_scipy(point_count, channel_count, k):
    rng = np.random.default_rng(point_count)
    clouds = rng.normal(5, 1, (2, point_count, channel_count)).astype("float32")
    graphs = run_compiled(lambda x: find_nearest_neighbors(x, k), clouds).astype(int)
    valid_count = min(k, point_count)
    for cloud, graph in zip(clouds, graphs, strict=True):
        distances = cdist(cloud, cloud, "sqeuclidean")
        actual = np.take_along_axis(distances, graph, 1)
        expected = np.sort(distances)[:, :valid_count]
        np.testing.assert_allclose(actual[:, :valid_count], expected, rtol=1e-5, atol=1e-5)
        assert not actual[:, valid_count:].any()
        assert all(len(set(row)) == valid_count for row in graph)


def test_knn_returns_distinct_indices_for_coincident_points():
    graph = run_compiled(lambda x: find_nearest_neighbors(x, 6), np.ones((1, 50, 3)))[0]
    assert graph.max() < 50
    assert all(len(set(row)) == 6 for row in graph)


@pytest.mark.parametrize("point_count", [1, 1024, 2501])
@pytest.mark.parametrize("input_count", [4, 64])
def test_product_pooling_matches_numpy_across_tiles(point_count, input_count):
    rng = np.random.default_rng(point_count)
    x = rng.normal(size=(2, point_count, input_count))
    matrix = rng.normal(size=(input_count, 1600)).astype("float32")
    products = x @ matrix
    tensor = ops.convert_to_tensor(matrix)
    maxima = run_compiled(lambda x: reduce_product_max(x, tensor), x)
    np.testing.assert_allclose(maxima, products.max(1), rtol=1e-5, atol=1e-5)
    indices = run_compiled(lambda x: find_product_argmax(x, tensor), x).astype(int)
    selected = np.take_along_axis(products, indices[:, None], 1)[:, 0]
    np.testing.assert_allclose(selected, products.max(1), rtol=2**-12, atol=1e-5)


@pytest.mark.parametrize("max_floats", [3 * 256 * 640, 1 << 28])
def test_accelerator_tiling_matches_cpu_tiling(max_floats, monkeypatch, rng):
    """Both run on this device. Under the small budget, no step size divides the five clouds."""
    keras.utils.set_random_seed(0)
    x = rng.normal(size=(5, 620, 3)).astype("float32")
    model = keras.Sequential([EdgeConvFTL(16, k=4), PooledPerceptron(400)])

    def compute_outputs():
        step = tf.function(lambda x: [model(x), model(x, training=True)], jit_compile=True)
        weights = model.get_weights()
        outputs = step(x)
        model.set_weights(weights)
        return outputs

    model.build(x.shape)
    expected = compute_outputs()
    monkeypatch.setattr(device, "get_device_type", lambda: "gpu")
    monkeypatch.setattr(tiling, "MAX_ACCELERATOR_FLOATS", max_floats)
    np.testing.assert_allclose(compute_outputs(), expected, atol=5e-3)


def test_packed_argmax_keeps_index_of_zero_maximum():
    x = -np.ones((1, 9, 64))
    x[0, 5] = 0
    indices = run_compiled(lambda x: find_product_argmax(x, ops.ones((64, 2))), x)
    assert indices.tolist() == [[5, 5]]


def test_spatial_transformer_is_initialized_to_identity(rng):
    x = rng.normal(size=(2, 9, 4)).astype("float32")
    layer = SpatialTransformer(widths=(4, 4, 4, 4, 4))
    np.testing.assert_array_equal(ops.convert_to_numpy(layer(x)), x)


def test_non_trainable_layer_keeps_moving_statistics():
    layer = Perceptron(4, trainable=False)
    layer(np.ones((3, 2), "float32"), training=True)
    np.testing.assert_array_equal(layer.norm.moving_variance.numpy(), 1)


def test_unit_sphere_is_scale_invariant_and_accepts_coincident_points(rng):
    x = rng.normal(size=(1, 30, 3))
    expected, small, large, coincident = ops.convert_to_numpy(
        UnitSphere()(np.concatenate([x, x * 1e-6, x * 1e6 + 3e6, x * 0 + 7]))
    )
    np.testing.assert_allclose([small, large], [expected, expected], atol=1e-5)
    np.testing.assert_array_equal(coincident, 0)
