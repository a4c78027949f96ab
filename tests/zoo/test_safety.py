"""The checks of a `.keras` file that run before Keras reads it."""

import json
import zipfile

import keras
import numpy as np
import pytest

from keras_pointkan import PointKANError, models, zoo

SET_EPSILON = {
    "module": "keras.config",
    "class_name": "function",
    "config": "set_epsilon",
    "registered_name": "set_epsilon",
}


@keras.saving.register_keras_serializable("tests")
class Double(keras.layers.Layer):
    def call(self, inputs):
        return 2 * inputs


@pytest.fixture(scope="module")
def members(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.keras"
    models.build("pointnet-kan", 3, width=4).save(path)
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def write_archive(members):
    with zipfile.ZipFile("changed.keras", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return "changed.keras"


@pytest.mark.parametrize(
    ("fields", "settings", "name"),
    [
        ({"class_name": "Lambda"}, {"function": SET_EPSILON}, "Lambda"),
        ({}, {"activation": SET_EPSILON}, "set_epsilon"),
        ({}, {"activation": SET_EPSILON | {"module": "builtins", "config": "get"}}, "get"),
        ({"class_name": "StringLookup"}, {"vocabulary": "words.txt"}, "StringLookup"),
        ({"module": "keras.callbacks", "class_name": "CSVLogger"}, {}, "CSVLogger"),
        ({"class_name": "Lambda", "registered_name": "keras_pointkan>Linear"}, {}, "Lambda"),
    ],
)
def test_load_refuses_objects_outside_the_allow_list(members, fields, settings, name):
    config = json.loads(members["config.json"])
    layer = config["config"]["layers"][-1]
    layer.update(fields)
    layer["config"].update(settings)
    epsilon = keras.config.epsilon()
    with pytest.raises(PointKANError, match=f"it uses '{name}'"):
        zoo.load(write_archive(members | {"config.json": json.dumps(config)}))
    assert keras.config.epsilon() == epsilon


def test_load_accepts_keras_layers_operations_and_registered_classes(rng):
    base = models.build("pointnet-kan", 3, width=4)
    dense = keras.layers.Dense(3, "gelu", kernel_initializer="he_normal", kernel_regularizer="l2")
    outputs = keras.Sequential([dense, Double()])(base.output) + base.output[:, :1]
    model = models.PointCloudModel(base.input, outputs)
    model.card = base.card
    model.compile("adam", keras.losses.MeanSquaredError(), metrics=["mae"])
    model.save("custom.keras")
    points = rng.normal(size=(2, 9, 3)).astype("float32")
    np.testing.assert_allclose(zoo.load("custom.keras")(points), model(points), atol=1e-6)


@pytest.mark.parametrize(
    ("member", "size", "message"),
    [("config.json", 17 << 20, "config.json has"), ("model.weights.h5", 129 << 20, "inflate to")],
)
def test_card_refuses_a_member_that_inflates(members, member, size, message):
    with pytest.raises(PointKANError, match=message):
        zoo.card(write_archive(members | {member: b" " * size}))
