import importlib
import itertools
import json
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert import schema_py_generated as schema

from keras_pointkan import PointKANError, export, models
from keras_pointkan.exporting import savedmodel
from keras_pointkan.exporting.job import ExportJob
from keras_pointkan.inference import Outputs
from keras_pointkan.models.predictor import KerasPredictor
from keras_pointkan.zoo.architectures import ARCHITECTURES
from tests.support import run_pointkan, run_python

PATHS = {"savedmodel": "served", "onnx": "m.onnx", "litert": "m.tflite"}
SMALL_SETTINGS = {
    "edge-kan": {"widths": (8, 8), "blocks": 1, "centres": 8, "patches": (2,), "width": 8},
    "pointnet-kan": {"normals": True},
    "dft-net": {"width": 8, "k": 2},
    "pointnet": {"width": 8, "transformers": False},
    "dgcnn": {"width": 8, "k": 2, "radius": 0.8, "patch_transformer": True},
}
# These convert slowly. By default, the EdgeKAN segmenter and the PointNet variants are exported.
EXHAUSTIVE_CASES = [
    ("edge-kan", "classification"),
    ("pointnet", "segmentation"),
    ("dft-net", "classification"),
    ("dft-net", "segmentation"),
    ("dgcnn", "classification"),
    ("dgcnn", "segmentation"),
]
RUN_WITHOUT_PACKAGE = """
import json, sys, zipfile
sys.modules["keras_pointkan"] = sys.modules["keras"] = sys.modules["tensorflow"] = None
import numpy as np, onnxruntime
from ai_edge_litert.interpreter import Interpreter
session = onnxruntime.InferenceSession("m.onnx")
runner = Interpreter("m.tflite").get_signature_runner()
cards = [session.get_modelmeta().custom_metadata_map["card"]]
cards.append(zipfile.ZipFile("m.tflite").read("card.json"))
inputs = dict(np.load("inputs.npz"))
np.save("outputs.npy", [session.run(None, inputs)[0], runner(**inputs)["probabilities"]])
print(json.dumps([*map(json.loads, cards), *(value.shape for value in session.get_inputs())]))
"""


def build_randomized_model(architecture, task, rng):
    """Return a model whose outputs depend on the cloud. A new model's are nearly uniform."""
    settings = dict(SMALL_SETTINGS[architecture])
    if task == "segmentation":
        settings["part_counts"] = (2, 3)
    if architecture == "pointnet-kan":
        settings |= {"widths": (8, 16, 8)} if task == "segmentation" else {"width": 600}
    model = models.build(architecture, 5, task, **settings)
    for weight in model.trainable_weights:
        if len(weight.shape) > 1:
            deviation = 1.2 / np.sqrt(np.prod(weight.shape[:-1]))
            if not weight.numpy().any():  # a spatial transformer stays near the identity
                deviation *= 0.01
            weight.assign(rng.normal(0, deviation, weight.shape))
    return model


def make_inputs(model, batch_size, point_count):
    rng = np.random.default_rng(point_count)
    clouds = rng.beta(2, 4, (batch_size, point_count, len(model.card.channels))).astype("float32")
    clouds[..., :3] = clouds[..., :3] * (9, 6, 3) + 20
    if not model.card.part_counts:
        return {"points": clouds}
    return {"points": clouds, "category": np.arange(batch_size, dtype="int32") % 2}


def run_eagerly(model, inputs):
    return model.build_predictor(eager=True).run_batch(inputs)


def iter_architectures():
    for case in itertools.product(ARCHITECTURES, ("classification", "segmentation")):
        yield pytest.param(*case, marks=pytest.mark.exhaustive if case in EXHAUSTIVE_CASES else ())


@pytest.mark.parametrize(("architecture", "task"), list(iter_architectures()))
def test_each_format_matches_model(architecture, task, rng):
    model = build_randomized_model(architecture, task, rng)
    point_count = 300
    batches = [make_inputs(model, *shape) for shape in ((3, point_count), (1, 1100), (2, 3))]
    cases = [(inputs, run_eagerly(model, inputs)) for inputs in batches]
    first_expected = cases[0][1].probabilities
    assert np.ptp(first_expected[..., 0]) > 1e-3
    nan_inputs = batches[0] | {"points": batches[0]["points"].copy()}
    nan_inputs["points"][1, 7, 0] = np.nan
    for format, name in PATHS.items():
        module = importlib.import_module(f"keras_pointkan.exporting.{format}")
        module.write_model(
            ExportJob(model, point_count if format == "litert" else None), Path(name)
        )
        exported = module.load_export(Path(name), model.card)
        # A SavedModel compiles for each shape, and the layers' contract tests cover that code.
        for inputs, expected in cases if format == "onnx" else cases[:1]:
            actual = exported.run_batch(inputs)
            np.testing.assert_allclose(
                actual.probabilities, expected.probabilities, atol=1e-4, err_msg=format
            )
            if task == "classification":
                np.testing.assert_allclose(
                    actual.features, expected.features, rtol=1e-3, atol=1e-3, err_msg=format
                )
        probabilities = exported.run_batch(nan_inputs).probabilities
        assert np.isnan(probabilities[1]).all(), format
        np.testing.assert_allclose(
            probabilities[::2], first_expected[::2], atol=1e-4, err_msg=format
        )
    operators = schema.ModelT.InitFromPackedBuf(Path(PATHS["litert"]).read_bytes()).operatorCodes
    assert not any(operator.customCode for operator in operators)


def test_exports_run_without_package_and_store_card(rng):
    model = build_randomized_model("pointnet-kan", "segmentation", rng)
    model.card.class_names = ["Stuhl", "椅子"]
    model.card.poses = "y up"
    assert export(model, "m.onnx").points is None
    assert export(model, "m.tflite", points=40).points == 40
    inputs = make_inputs(model, 5, 40)
    np.savez("inputs.npz", **inputs)
    card = model.card.model_dump(mode="json")
    input_shapes = [["batch", "point_count", 6], ["batch"]]
    assert json.loads(run_python(RUN_WITHOUT_PACKAGE)) == [card, card, *input_shapes]
    expected = run_eagerly(model, inputs).probabilities
    np.testing.assert_allclose(np.load("outputs.npy"), [expected] * 2, atol=1e-5)


def test_savedmodel_has_features_only_in_separate_signature():
    model = models.build("pointnet-kan", 4, width=8)
    savedmodel.write_model(ExportJob(model), Path("served"))
    module = tf.saved_model.load("served")
    inputs = make_inputs(model, 2, 9)
    expected = run_eagerly(model, inputs)._asdict()
    probabilities = module.serve(inputs["points"])
    assert isinstance(probabilities, tf.Tensor)
    np.testing.assert_allclose(probabilities, expected["probabilities"], atol=1e-5)
    for signature, names in {
        "serve": {"probabilities"},
        "serving_default": {"probabilities"},
        "with_features": {"probabilities", "features"},
    }.items():
        outputs = module.signatures[signature](**inputs)
        assert outputs.keys() == names
        for name in names:
            np.testing.assert_allclose(outputs[name], expected[name], atol=1e-5)


def test_export_of_logits_model_outputs_probabilities():
    model = models.build("pointnet-kan", 4, activation=None, width=8)
    path = Path("scans [v2]/served")  # TensorFlow would read it as a glob pattern
    export(model, path, outputs="probabilities")
    outputs = savedmodel.load_export(path, model.card).run_batch(make_inputs(model, 2, 9))
    np.testing.assert_allclose(outputs.probabilities.sum(axis=1), 1, rtol=1e-5)


@pytest.mark.exhaustive
def test_export_command_works_under_jax_and_reports_fixed_point_count(tmp_path):
    result = run_pointkan("export", "pointnet_kan_n4", "m.tflite", "--backend", "jax")
    assert result.returncode == 0, result.stderr
    assert "fixed at 1,024" in result.stdout
    assert len(result.stderr.splitlines()) == 1
    assert {path.name for path in tmp_path.iterdir()} == {"m.tflite", "home"}


@pytest.mark.parametrize("path", PATHS.values())
def test_failed_verification_leaves_no_files(path, monkeypatch, tmp_path):
    def return_wrong_outputs(self, batches):
        assert not tf.config.experimental.tensor_float_32_execution_enabled()
        return (Outputs(np.full((len(x["points"]), 4), 0.35, "float32")) for x in batches)

    monkeypatch.setattr(KerasPredictor, "_map_batches", return_wrong_outputs)
    with pytest.raises(PointKANError, match="differs from the model"):
        export(models.build("pointnet-kan", 4, width=8), path)
    assert not list(tmp_path.iterdir())
    assert tf.config.experimental.tensor_float_32_execution_enabled()


def test_export_never_overwrites(tmp_path):
    Path("existing.txt").write_text("keep")
    for out, format in itertools.product((tmp_path, "existing.txt"), PATHS):
        with pytest.raises(PointKANError, match="already exists"):
            export("any", out, format)
    assert Path("existing.txt").read_text() == "keep"


@pytest.mark.parametrize(
    ("missing_module", "arguments", "message"),
    [
        ("tf2onnx", {"out": "m.onnx"}, r'pip install "keras-pointkan\[onnx\]"'),
        ("ai_edge_litert", {"out": "m.tflite"}, r'pip install "keras-pointkan\[litert\]"'),
        ("tensorflow", {"out": "m"}, "pip install tensorflow"),
        (None, {"out": "m.onnx", "format": "litert"}, "a name for onnx"),
        (None, {"out": "m", "format": "tflite"}, "savedmodel, onnx, litert"),
        (None, {"out": "m.keras"}, "not an export"),
        (None, {"out": ""}, "is empty"),
        (None, {"out": "m.onnx", "points": 5}, "Only LiteRT"),
    ],
)
def test_export_reports_invalid_request(missing_module, arguments, message, monkeypatch):
    if missing_module:
        monkeypatch.setitem(sys.modules, missing_module, None)
    with pytest.raises(PointKANError, match=message):
        export("any", **arguments)
