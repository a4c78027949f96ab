"""`train`, `evaluate` and `export` on a user's Keras model and on in-memory data."""

from pathlib import Path

import keras
import numpy as np
import pytest

from keras_pointkan import (
    PointKANError,
    data,
    evaluate,
    export,
    layers,
    load_predictor,
    models,
    train,
    zoo,
)
from tests.support import RecordingProgress, assert_same_weights

SHORT_RUN = {"epochs": 2, "least_steps": 20, "learning_rate": 0.02}


class UnregisteredNetwork(keras.Model):
    """A segmenter without an input layer, whose class is unknown to Keras."""

    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.dense = keras.layers.Dense(2, kernel_initializer="zeros")

    def call(self, points):
        return self.dense(points)


def build_stock_model(activation="softmax", point_count=None):
    keras.utils.set_random_seed(0)
    return keras.Sequential(
        [
            keras.Input((point_count, 3)),
            keras.layers.Dense(16),
            keras.layers.BatchNormalization(name="norm"),
            keras.layers.ReLU(),
            keras.layers.GlobalAveragePooling1D(),
            keras.layers.Dense(3, activation),
        ]
    )


@pytest.fixture(scope="module")
def arrays(modelnet):
    clouds = data.load("modelnet40", "train", modelnet)
    return 5 * clouds.points, clouds.labels


def test_stock_model_trains_in_place_and_loads_evaluates_and_exports(arrays):
    model = build_stock_model()
    run = train(model, arrays, test_data=arrays, optimizer="muon", **SHORT_RUN)
    expected = np.asarray(model(arrays[0]))
    accuracy = (expected.argmax(axis=1) == arrays[1]).mean()
    # At Keras' momentum of 0.99, 40 steps would leave the statistics far from the data's.
    assert run.scores.metrics["overall_accuracy"] == accuracy > 0.8
    assert model.get_layer("norm").momentum == 0.99
    assert evaluate(model, arrays).metrics == run.scores.metrics
    np.testing.assert_allclose(zoo.load(run.folder)(arrays[0]), expected, atol=1e-5)
    assert zoo.card(run.folder).training["command"].startswith("keras_pointkan.train(MODEL, DATA")
    export(model, "model.onnx")
    actual = load_predictor("model.onnx").predict(arrays[0]).probabilities
    np.testing.assert_allclose(actual, expected, atol=1e-4)


def test_frozen_momentum_trains_scale_but_not_statistics_of_stock_norm(arrays):
    model = build_stock_model(None)
    saver = keras.callbacks.ModelCheckpoint("last.weights.h5", save_weights_only=True)
    train(model, arrays, norm_momentum="frozen", epochs=1, callbacks=[saver])
    model = build_stock_model(None)
    model.load_weights("last.weights.h5")
    norm = model.get_layer("norm")
    assert norm.trainable and not np.allclose(norm.gamma, 1)
    np.testing.assert_array_equal(norm.moving_variance, 1)


def test_untrained_model_with_fixed_point_count_exports_its_outputs(arrays):
    model = build_stock_model(None, point_count=48)
    expected = np.asarray(model(arrays[0]))
    accuracy = (expected.argmax(axis=1) == arrays[1]).mean()
    assert evaluate(model, arrays).metrics["overall_accuracy"] == accuracy
    with pytest.raises(PointKANError, match="no final activation"):
        export(model, "saved")
    assert export(model, "saved", outputs="raw").points == 48


def test_unregistered_segmenter_resumes_through_its_object(arrays):
    class Interrupt(keras.callbacks.Callback):
        def on_epoch_end(self, epoch, logs):
            raise KeyboardInterrupt

    labelled = arrays[0], np.where(arrays[0][..., 0] > 0, "right", "left")
    progress = RecordingProgress()
    options = SHORT_RUN | {"augmentation": [layers.RandomJitter(0.01, seed=0)]}
    with pytest.warns(UserWarning, match="not loaded by name"):
        expected = train(UnregisteredNetwork(), labelled, progress=progress, **options)
    assert "Holding out 3 clouds" in progress.text
    assert "augmentation=[RandomJitter(sigma=0.01," in expected.model.card.training["command"]
    assert expected.model.card.part_names == [["left", "right"]]
    assert expected.scores.metrics["instance_miou"] > 0.8
    with pytest.raises(KeyboardInterrupt):
        train(UnregisteredNetwork(), labelled, out="run", callbacks=[Interrupt()], **options)
    with pytest.raises(PointKANError, match=r"started with augmentation=.*RandomJitter"):
        train(UnregisteredNetwork(), labelled, out="run", resume=True, **SHORT_RUN)
    resumed = train(UnregisteredNetwork(), labelled, out="run", resume=True, **options)
    assert_same_weights(resumed.model, expected.model)


def test_built_model_and_loaded_dataset_equal_their_names(modelnet):
    options = {"epochs": 1, "rotate": "none", "mirror": False}
    settings = {"width": 8, "normals": True, "pooled_statistics": True}
    expected = train("pointnet-kan", "modelnet40", modelnet, **options, **settings)
    keras.utils.set_random_seed(0)
    model = models.build("pointnet-kan", 3, **settings)
    splits = [data.load("modelnet40", x, modelnet, normals=True) for x in ("train", "test")]
    run = train(model, splits[0], test_data=splits[1], **options)
    assert run.model is model
    assert_same_weights(model, expected.model)
    assert model.card.data == expected.model.card.data
    assert evaluate(model, splits[1]).metrics == expected.scores.metrics
    with pytest.raises(PointKANError, match=r"already built, with width=8\. Received: width=4"):
        train(model, splits[0], width=4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"precision": "mixed"}, "has the Dense layer"),
        ({"confidence": 0.99}, "`confidence` scales the weights"),
        ({"train_points": 8}, "takes exactly 48 points"),
        ({"width": 8}, "Unknown custom setting 'width'"),
        ({"augmentation": [layers.RandomRotation(normals=True)]}, "with normals=False"),
        ({"augmentation": [keras.layers.GaussianNoise(1)]}, "list of Augmentation layers"),
        ({"callbacks": [keras.callbacks.EarlyStopping()]}, "monitors val_loss"),
        ({"validation": 0}, "needs `test_data`"),
    ],
)
def test_inapplicable_recipe_field_is_refused(options, message, arrays):
    with pytest.raises(PointKANError, match=message):
        train(build_stock_model(point_count=48), arrays, **options)
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("modify", "message"),
    [
        (lambda x, y: x, r"a pair \(points, labels\).*Received: a ndarray"),
        (lambda x, y: (x[0], y), r"shape \(clouds, points, channels\)"),
        (lambda x, y: ([x[0], x[1, :5]], y[:2]), "differ in their number of points"),
        (lambda x, y: (x, y[:-1]), r"Expected: \(33,\)\. Received: \(32,\)"),
        (lambda x, y: (x, np.eye(3)[y]), "not be one-hot"),
        (lambda x, y: (x, y - 1), "Received: -1"),
        (lambda x, y: (x, y + 1), "has 3 outputs, and the data needs 4"),
        (lambda x, y: (np.where(y[:, None, None] == 2, np.nan, x), y), "cloud 2 holds a NaN"),
        (lambda x, y: (x + np.float64(5e6), y), "Subtract each cloud's mean"),
    ],
)
def test_invalid_arrays_are_refused(modify, message, arrays):
    with pytest.raises(PointKANError, match=message):
        train(build_stock_model(), modify(*arrays))
