"""Exports of models without a final activation, and preprocessing from an export's card."""

from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

from keras_pointkan import PointKANError, export, models, predict, prepare
from tests.support import CHAIR, rotate_to_z_up


def run_savedmodel(points):
    module = tf.saved_model.load("served")
    return module.serve(points)


RUNTIMES = {
    "m.onnx": lambda x: onnxruntime.InferenceSession("m.onnx").run(["raw"], {"points": x})[0],
    "m.tflite": lambda x: Interpreter("m.tflite").get_signature_runner()(points=x)["raw"],
    "served": run_savedmodel,
}


@pytest.mark.parametrize(
    ("output_count", "outputs", "message"),
    [(1, None, "constant 1"), (1, "probabilities", "constant 1"), (3, None, "no final activation")],
)
def test_export_refuses_a_softmax_that_would_lose_the_outputs(output_count, outputs, message):
    model = models.build("pointnet-kan", output_count, activation=None, width=4)
    with pytest.raises(PointKANError, match=f'{message}.*outputs="raw"'):
        export(model, "m.onnx", outputs=outputs)
    assert not list(Path().iterdir())


@pytest.mark.parametrize("name", RUNTIMES)
def test_raw_export_gives_a_regressors_values_and_prepares_its_input(name, rng):
    model = models.build("pointnet-kan", 1, activation=None, width=8)
    kernel = model.get_layer("head").kernel
    values = rng.normal(0, 0.1, kernel.shape)
    values[0] += 10  # the constant terms
    kernel.assign(values)
    model.card.points = 100
    model.card.up = "z"
    export(model, name, outputs="raw")
    points, up = prepare(rotate_to_z_up(CHAIR), name)
    assert (points.shape, up) == ((100, 3), "z")
    expected = model(points[None]).numpy()
    assert abs(expected.item()) > 2
    np.testing.assert_allclose(RUNTIMES[name](points[None]), expected, rtol=1e-3)
    with pytest.raises(PointKANError, match=r"has one output|for other programs"):
        predict(CHAIR, name)


def test_raw_export_of_a_classifier_gives_logits_and_is_refused_by_predict():
    model = models.build("pointnet-kan", 3, width=8)
    export(model, "m.onnx", outputs="raw")
    points = np.float32([CHAIR])
    expected = model.build_logits_model()(points)
    np.testing.assert_allclose(RUNTIMES["m.onnx"](points), expected, atol=1e-5)
    with pytest.raises(PointKANError, match="raw outputs, not probabilities"):
        predict(CHAIR, "m.onnx")
