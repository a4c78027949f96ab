import json
import zipfile

import keras
import numpy as np
import pytest

import keras_pointkan
from keras_pointkan import models
from keras_pointkan.layers import JacobiKAN
from keras_pointkan.models.precision import set_precision
from keras_pointkan.ops.knn import find_nearest_neighbors

SMALL_SETTINGS = {"edge-kan": {"centres": 16, "blocks": 1}, "dft-net": {"k": 4, "width": 64}}


@pytest.fixture(params=["mixed_bfloat16", "mixed_float16"])
def mixed_policy(request):
    keras.config.set_dtype_policy(request.param)
    yield request.param
    keras.config.set_dtype_policy("float32")


@pytest.mark.parametrize("architecture", SMALL_SETTINGS)
def test_global_policy_casts_matmuls_but_not_positions(architecture, mixed_policy, rng):
    keras.utils.set_random_seed(0)
    model = models.build(architecture, 5, activation=None, **SMALL_SETTINGS[architecture])
    # This far from the origin, 16 bits could not resolve the shape.
    points = (rng.beta(2, 4, (2, 64, 3)) * (3, 2, 1) + 900).astype("float32")
    mixed = keras.ops.convert_to_numpy(model(points))
    set_precision(model, "float32")
    full = keras.ops.convert_to_numpy(model(points))
    assert mixed.dtype == np.float32
    assert 0 < np.abs(mixed - full).max() < 0.1 * np.abs(full).max()


def test_polynomials_and_distances_keep_full_precision(mixed_policy, rng):
    x = rng.normal(size=(1, 200, 3)).astype("float32")
    layer = JacobiKAN(4, degree=12)
    mixed = keras.ops.convert_to_numpy(layer(x))
    layer.dtype_policy = "float32"
    np.testing.assert_array_equal(mixed, layer(x))
    expected = np.linalg.norm(x[0, :, None] - x[0].astype(float), axis=-1).argsort()[:, :5]
    np.testing.assert_array_equal(find_nearest_neighbors(keras.ops.array(x), 5)[0], expected)


def test_mixed_training_approximates_full_precision_and_saves_float32(modelnet):
    options = {"width": 64, "epochs": 2, "transformers": False, "optimizer": "sgd"}
    full, mixed = (
        keras_pointkan.train(
            "pointnet", "modelnet40", modelnet, out=precision, precision=precision, **options
        )
        for precision in ("full", "mixed")
    )
    pairs = zip(full.model.trainable_weights, mixed.model.trainable_weights, strict=True)
    assert 0 < max(np.abs(a.numpy() - b.numpy()).max() for a, b in pairs) < 0.01
    with zipfile.ZipFile("mixed/model.keras") as archive:
        assert "float16" not in json.dumps(json.loads(archive.read("config.json")))
