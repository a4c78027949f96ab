"""Saving and loading `.keras` files."""

import json
import zipfile
from pathlib import Path

import keras
import numpy as np
import pytest

from keras_pointkan import PointKANError, models, zoo


@pytest.fixture
def model():
    return models.build("pointnet-kan", 4, width=16)


def test_load_with_num_classes_replaces_only_head(model):
    zoo.save(model, "run")
    loaded = zoo.load("run", num_classes=4)
    *backbone, head = zip(model.get_weights(), loaded.get_weights(), strict=True)
    assert all(np.array_equal(*pair) for pair in backbone)
    assert not np.array_equal(*head)
    assert zoo.load("run", num_classes=3).output_shape == (None, 3)


def test_save_in_half_precision_rounds_only_kernels(model):
    zoo.save(model, "run", half=True)
    for original, actual in zip(model.get_weights(), zoo.load("run").get_weights(), strict=True):
        expected = original.astype("float16") if original.ndim > 1 else original
        np.testing.assert_array_equal(actual, expected)


def test_load_reports_why_name_is_not_model(model):
    model.save("complete.keras")
    Path("truncated.keras").write_bytes(Path("complete.keras").read_bytes()[:3000])
    keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)]).save("foreign.keras")
    model.card.format_version += 1
    model.save("newer.keras")
    for name, message in {
        "truncated.keras": "is truncated or corrupt",
        "foreign.keras": "no valid card",
        "newer.keras": "Upgrade",
        "dft-net": "is an architecture",
        "missing": "Unknown model 'missing'",
        ".": "not a finished run",
        "export.onnx": "only runs inference",
    }.items():
        with pytest.raises(PointKANError, match=message):
            zoo.load(name)


def test_load_rejects_lambda_layer(model):
    points = keras.Input((None, 3))
    with_lambda = models.PointCloudModel(points, keras.layers.Lambda(lambda x: x + 1)(points))
    with_lambda.card = model.card
    with_lambda.save("code.keras")
    with pytest.raises(PointKANError, match=r"(?i)lambda"):
        zoo.load("code.keras")


def test_keras_file_stores_card(model):
    model.card.class_names = list("abcd")
    model.save("model.keras")
    assert keras.saving.load_model("model.keras").card == model.card
    with zipfile.ZipFile("model.keras") as archive:
        assert json.loads(archive.read("config.json"))["config"]["card"]["format_version"] == 1
