import json
import sys

import numpy as np
import pytest

from keras_pointkan import PointKANError, load_predictor, predict, scenes, zoo
from keras_pointkan.inference.onnx_predictor import OnnxPredictor
from keras_pointkan.zoo.registry import DEFAULT_SCENE_MODEL, ONNX_FILE, ONNX_PRESETS
from tests.scenes.support import make_village
from tests.support import CHAIR, ROOT, TABLE, run_process

ROTATION_AUGMENTED_CLASSIFIERS = [
    name
    for name in zoo.list_presets()
    if (card := zoo.card(name)).task == "classification"
    and card.recipe["rotate"] != "none"
    and not card.has_normals
]


def load_eager_predictor(name):
    return load_predictor(name, runtime="keras", eager=True)


@pytest.mark.parametrize("name", zoo.list_presets())
def test_preset_card_is_complete_and_equals_card_json(name):
    card = zoo.card(name).model_dump(mode="json")
    size_key = "scene" if card["task"] == "semantic" else "points"
    for key in ("class_names", size_key, "poses", "data", "recipe", "training"):
        assert card[key], key
    assert card["scores"]["split"] == "test"
    assert json.loads(zoo.locate(name).with_name("card.json").read_text()) == card


def test_only_default_presets_ship_onnx_graphs():
    assert {path.parent.name for path in ROOT.glob(f"zoo/*/{ONNX_FILE}")} == set(ONNX_PRESETS)


@pytest.mark.parametrize("name", sorted({*ONNX_PRESETS} - {DEFAULT_SCENE_MODEL}))
def test_shipped_onnx_graph_equals_keras_model(name, rng):
    graph = load_predictor(name)
    model = load_eager_predictor(name)
    assert isinstance(graph, OnnxPredictor)
    assert not isinstance(model, OnnxPredictor)
    assert graph.card == model.card == zoo.card(name)
    clouds = np.stack([TABLE, CHAIR, rng.beta(2, 3, TABLE.shape) * (1.6, 1.2, 0.8)])
    categories = [model.card.find_category(key) or 0 for key in ("table", "chair", "lamp")]
    actual = graph.predict(clouds, categories)
    expected = model.predict(clouds, categories)
    np.testing.assert_allclose(actual.probabilities, expected.probabilities, atol=1e-4)
    if model.card.task == "classification":
        np.testing.assert_allclose(actual.features, expected.features, atol=1e-3)
    else:
        assert actual.features is None
        assert expected.features is None


def test_scene_preset_labels_a_village_in_both_runtimes():
    scene = make_village()
    graph = load_predictor(DEFAULT_SCENE_MODEL)
    model = load_eager_predictor(DEFAULT_SCENE_MODEL)
    assert isinstance(graph, OnnxPredictor)
    assert graph.card == model.card
    assert "allow commercial use" in graph.card.data["terms"][0]
    inputs = scenes.make_inputs(graph.card, scene.xyz, scene.returns)
    actual, expected = (x.run_batch(inputs).probabilities[0] for x in (graph, model))
    np.testing.assert_allclose(actual, expected, atol=1e-3)
    codes = np.array(graph.card.scene["class_codes"])[actual.argmax(axis=1)]
    assert all((codes[scene.classes == code] == code).mean() > 0.95 for code in (2, 5, 6))


@pytest.mark.parametrize("name", ROTATION_AUGMENTED_CLASSIFIERS)
def test_classifier_recognizes_furniture_at_each_quarter_turn(name):
    model = load_eager_predictor(name).model
    quarter_turn = np.array([[0, 0, 1], [0, 1, 0], [-1, 0, 0]])
    rotations = [np.linalg.matrix_power(quarter_turn, count) for count in range(4)]
    clouds = np.float32([shape @ rotation for shape in (TABLE, CHAIR) for rotation in rotations])
    labels = np.argmax(model(clouds * 1000 + 50), axis=1)
    names = [model.card.class_names[label].lower() for label in labels]
    assert names == ["table"] * 4 + ["chair"] * 4


def test_normals_preset_takes_face_normals_and_refuses_a_cloud_without_normals():
    predictor = load_predictor("pointnet_kan_n4_normals", eager=True)
    (result,) = predict(ROOT / "examples/table.stl", predictor)
    assert (result.label, result.up, result.unsure) == ("table", "z", False)
    with pytest.raises(PointKANError, match="needs the channels nx,ny,nz"):
        predict(CHAIR, predictor)


def test_aligned_classifier_recognizes_table():
    model = zoo.load("edge_kan_aligned")
    assert model.card.class_names[np.argmax(model(np.float32([TABLE])))] == "table"


@pytest.mark.parametrize("name", ["dft_net_parts", "edge_kan_parts", "pointnet_kan_parts"])
def test_segmenter_labels_table_top_and_legs(name):
    model = load_eager_predictor(name).model
    names = np.concatenate(model.card.part_names)
    category = np.int32([model.card.class_names.index("Table")])
    parts = names[np.argmax(model(model.pack_inputs(np.float32([TABLE]), category))[0], axis=1)]
    assert (parts == np.where(TABLE[:, 1] > 0.72, "top", "leg")).mean() > 0.95


@pytest.mark.parametrize(
    "backend",
    ["tensorflow", *(pytest.param(x, marks=pytest.mark.exhaustive) for x in ("jax", "torch"))],
)
def test_presets_give_recorded_outputs(backend):
    result = run_process(sys.executable, "-m", "tests.preset_outputs", KERAS_BACKEND=backend)
    assert result.returncode == 0, result.stderr
    outputs = json.loads(result.stdout)
    recorded = json.loads((ROOT / "tests/preset_outputs.json").read_text())
    assert list(outputs) == list(recorded)
    for name, rows in recorded.items():
        for recorded_row, row in zip(rows, outputs[name], strict=True):
            expected = {index: value for index, value in recorded_row.items() if value > 0.02}
            actual = {index: row.get(index) for index in expected}
            assert actual == pytest.approx(expected, abs=0.003), name
