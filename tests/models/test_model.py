"""`PointCloudModel`, used as an ordinary Keras model."""

import warnings

import keras
import numpy as np
import pytest

from keras_pointkan import PointKANError, models

HAS_XLA = keras.backend.backend() != "torch"


@pytest.fixture
def model():
    return models.build("pointnet-kan", 4, width=16)


@pytest.fixture
def clouds(rng):
    return rng.normal(size=(5, 40, 3)).astype("float32")


def test_compile_and_fit_use_xla_by_default(model, clouds):
    model.compile("adam", "sparse_categorical_crossentropy")
    assert model.jit_compile == HAS_XLA
    history = model.fit(clouds, np.arange(5) % 4, batch_size=4, epochs=2, verbose=0)  # 4, then 1
    assert np.isfinite(history.history["loss"]).all()
    np.testing.assert_allclose(model.predict(clouds, verbose=0).sum(1), 1, atol=1e-5)
    model.compile("adam", "sparse_categorical_crossentropy", jit_compile=False)
    assert not model.jit_compile


@pytest.mark.parametrize("supports_jit", [True, False])
def test_auto_jit_compile_follows_keras_support_check(supports_jit):
    points = keras.Input((None, 3))
    layer = keras.layers.Dense(2)
    layer.supports_jit = supports_jit
    with warnings.catch_warnings(action="error", category=UserWarning):
        model = models.PointCloudModel(points, layer(points))
        assert model.jit_compile == (supports_jit and HAS_XLA)
        for options in ({}, {"jit_compile": "auto"}):
            model.compile("adam", "mse", **options)
            assert model.jit_compile == (supports_jit and HAS_XLA)


def test_auto_jit_compile_is_disabled_by_run_eagerly(model):
    model.compile("adam", "sparse_categorical_crossentropy", run_eagerly=True)
    assert not model.jit_compile


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_non_finite_point_gives_error_or_nan(model, clouds, value):
    clouds[3, 7, 1] = value
    with pytest.raises(PointKANError, match="Cloud 3"):
        model.predict(clouds)
    assert np.isnan(model.predict_on_batch(clouds)).all(1).tolist() == [0, 0, 0, 1, 0]


@pytest.mark.parametrize("shape", [(40, 3), (5, 0, 3), (5, 3, 40)])
def test_predict_rejects_invalid_shape(model, shape):
    with pytest.raises(PointKANError, match=r"\(batch, points, 3\)"):
        model.predict(np.ones(shape, "float32"))


def test_predict_pads_last_batch_and_keeps_order(monkeypatch, rng):
    model = models.build("pointnet-kan", 5, "segmentation", part_counts=(2, 3), widths=(4, 8, 4))
    inputs = {"points": rng.normal(size=(7, 9, 3)), "category": np.arange(7) % 2}
    batch_sizes = []
    predict_on_batch = model.predict_on_batch

    def record_batch(batch):
        batch_sizes.append(len(batch["points"]))
        return predict_on_batch(batch)

    monkeypatch.setattr(model, "predict_on_batch", record_batch)
    actual = model.predict(inputs, batch_size=3, verbose=0)
    assert batch_sizes == [3, 3, 3]
    # A callback selects Keras' own implementation.
    expected = model.predict(inputs, verbose=0, callbacks=[keras.callbacks.Callback()])
    np.testing.assert_allclose(actual, expected, atol=1e-6)
