"""Training, resuming, fine-tuning, evaluating and exporting a scene model."""

import dataclasses
import json
import shutil
from pathlib import Path

import keras
import numpy as np
import pytest

from keras_pointkan import (
    PointKANError,
    evaluate,
    export,
    load_predictor,
    models,
    scenes,
    train,
    zoo,
)
from keras_pointkan.evaluation import scenes as scene_evaluation
from keras_pointkan.progress import SILENT, Progress
from keras_pointkan.scenes.pyramid import build_inputs
from keras_pointkan.tasks import SEMANTIC
from keras_pointkan.training.datasets import load_splits
from keras_pointkan.training.initialization import initialize_model
from keras_pointkan.training.inputs import TrainingInputs
from keras_pointkan.training.resolution import make_config
from tests.scenes.support import SMALL_NETWORK, make_village, write_las
from tests.support import RecordingProgress, assert_same_weights, invoke_pointkan

SMALL_RUN = {
    **SMALL_NETWORK,
    "epochs": 2,
    "least_steps": 40,
    "points": 300,
    "batch_size": 2,
    "learning_rate": 0.03,
    "classes": "ground:2,tree:5+4,roof:6,water:9",
}


class InterruptSecondEpoch(Progress):
    def advance(self, count, detail=""):
        if detail.startswith("epoch 2"):
            raise KeyboardInterrupt


@pytest.fixture(scope="module")
def tiles(tmp_path_factory):
    directory = tmp_path_factory.mktemp("tiles")
    for seed in range(3):
        write_las(directory / f"{seed}.laz", make_village(seed))
    return directory


@pytest.fixture(scope="module")
def run(tiles, tmp_path_factory):
    return train("edge-kan", tiles, out=tmp_path_factory.mktemp("run"), **SMALL_RUN)


def start_run(source, dataset, **overrides):
    """Return the config, the splits and the initial model of a run, without training it."""
    config = make_config(source, dataset, overrides)
    config, splits = load_splits(config, TrainingInputs(source, dataset), SILENT)
    return config, splits, initialize_model(config, splits, None, SILENT)


def predict_codes(model, scene):
    predictor = load_predictor(model)
    probabilities = scenes.compute_probabilities(
        lambda inputs: predictor.run_batch(inputs).probabilities,
        predictor.card,
        scene.xyz,
        scene.returns,
    )
    return np.array(predictor.card.scene["class_codes"])[probabilities.argmax(axis=1)]


def test_flat_las_directory_trains_a_scene_model(run):
    card = zoo.card(run.folder)
    assert (card.task, card.class_names) == ("semantic", ["ground", "tree", "roof", "water"])
    assert card.scene["class_codes"] == [2, 5, 6, 9]
    assert 1.2 < card.scene["voxel_size"] < 2  # 4 points per voxel at 2 points per square metre
    assert card.scene["density_range"] == pytest.approx([1, 2], rel=0.15)
    assert card.scores["miou"] == run.scores.metrics["miou"] > 0.85
    assert run.scores.absent_classes == ["water"]
    split = json.loads((run.folder / "split.json").read_text())
    assert sorted(split["train"] + split["test"]) == ["0.laz", "1.laz", "2.laz"]


def test_evaluate_skips_training_files_and_prints_absent_classes(run, tiles):
    scores = evaluate(run.model, tiles)
    assert (scores.metrics, scores.excluded_files) == (run.scores.metrics, 2)
    output = invoke_pointkan("evaluate", run.folder, "--dataset", tiles).stdout
    assert "not in the mean: water" in output
    assert f"Mean IoU: {scores.metrics['miou']:.2%}" in output


def test_evaluate_pools_points_of_all_files_and_chunks(run, monkeypatch):
    monkeypatch.setattr(scene_evaluation, "MAX_CHUNK_POINTS", 5000)
    villages = [make_village(7), make_village(8, side=20, density=0.3)]
    villages[0].classes[:500] = -1
    villages[0].classes[500:700] = 17
    villages[1].classes[:] = 5
    for index, village in enumerate(villages):
        write_las(Path(f"new/{index}.las"), village)
    progress = RecordingProgress()
    scores = evaluate(run.model, "new", progress=progress)
    assert "[17]" in progress.text
    expected = np.concatenate([village.classes for village in villages])[700:]
    actual = np.concatenate([predict_codes(run.model, village) for village in villages])[700:]
    ious = [
        ((expected == code) & (actual == code)).sum()
        / ((expected == code) | (actual == code)).sum()
        for code in (2, 5, 6)
    ]
    assert scores.samples == len(expected)
    assert [row["iou"] for row in scores.by_class] == pytest.approx(ious, abs=0.002)


def test_absent_class_is_left_out_of_the_mean_even_if_predicted():
    scores = SEMANTIC.score_confusion(np.array([[6, 2, 0], [0, 0, 0], [2, 0, 2]]), ("a", "b", "c"))
    assert scores.metrics == pytest.approx({"miou": (0.6 + 0.5) / 2, "overall_accuracy": 8 / 12})
    assert scores.as_json()["absent_classes"] == ["b"]


def test_padding_does_not_change_outputs(run):
    scene = make_village(side=20)
    outputs = (run.model(scenes.make_inputs(run.model.card, scene.xyz, pad=x)) for x in (0, 1))
    expected, actual = map(keras.ops.convert_to_numpy, outputs)
    assert actual.shape[1] > len(scene.xyz)
    np.testing.assert_allclose(actual[:, : len(scene.xyz)], expected, atol=1e-5)


@pytest.mark.exhaustive
def test_resumed_run_equals_uninterrupted_run(run, tiles):
    shutil.copytree(tiles, "tiles")
    with pytest.raises(KeyboardInterrupt):
        train("edge-kan", "tiles", out="run", progress=InterruptSecondEpoch(), **SMALL_RUN)
    resumed = train("edge-kan", "tiles", out="run", resume=True)
    assert_same_weights(resumed.model, run.model)
    write_las(Path("tiles/3.laz"), make_village(3))
    with pytest.raises(PointKANError, match="training data differs"):
        train("edge-kan", "tiles", out="run", resume=True)


def test_fine_tuning_keeps_voxel_size_and_outputs_of_known_codes(run):
    scene = make_village(5, density=8)
    write_las(Path("same.laz"), scene)
    _, splits, model = start_run(run.folder, "same.laz", validation=0.2)
    assert model.card.class_names == run.model.card.class_names
    assert model.card.scene["voxel_size"] == run.model.card.scene["voxel_size"]
    assert_same_weights(model, run.model)
    assert splits.test is None
    assert not set(splits.train[0].keys) & set(splits.validation[0].keys)

    classes = np.where(scene.classes == 5, 14, scene.classes)
    write_las(Path("other.laz"), dataclasses.replace(scene, classes=classes))
    model = start_run(run.folder, "other.laz")[2]
    assert model.card.class_names == ["ground", "building", "wire conductor"]
    actual, expected = (x.get_layer("head").get_weights()[0] for x in (model, run.model))
    np.testing.assert_array_equal(actual[:, :2], expected[:, [0, 2]])


def test_task_setting_keeps_the_part_meaning_of_a_las_directory(tiles):
    assert make_config("edge-kan", tiles, {"task": "segmentation"}).task == "segmentation"
    assert make_config("edge_kan_parts", tiles, {}).task == "segmentation"
    with pytest.raises(PointKANError, match="set `task=segmentation`"):
        make_config("pointnet", tiles, {})


def test_units_convert_tiles_to_metres():
    scene = make_village(side=30)
    rows = np.c_[scene.xyz / 0.3048, scene.classes]
    np.savetxt("feet.csv", rows, "%.3f", ",", header="x,y,z,label", comments="")
    config = make_config("edge-kan", "feet.csv", {"units": "ft"})
    _, splits = load_splits(config, TrainingInputs("edge-kan", "feet.csv"), SILENT)
    assert splits.train[0].density == pytest.approx(2, rel=0.2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rotate": "none"}, "`rotate` does not apply"),
        ({"up": "y"}, "`up` does not apply"),
        ({"voxel_size": 1, "task": "segmentation"}, "`voxel_size` does not apply"),
        ({"voxel_size": 0}, "Invalid setting voxel_size"),
        ({"classes": "ground"}, "NAME:CODE"),
        ({"ignore": "2,5"}, "at least two classes"),
        ({"classes": "5,6", "synthesis": 0.5}, "`synthesis` needs the LAS codes"),
        ({"dataset": "shapes", "task": "semantic"}, "trained on tiles"),
    ],
)
def test_invalid_options_are_refused_before_training(tiles, options, message):
    with pytest.raises(PointKANError, match=message):
        train("edge-kan", **({"dataset": tiles, "out": "run"} | options))
    assert not Path("run").exists()


def test_scene_model_refuses_other_inputs(run, tiles):
    with pytest.raises(PointKANError, match="make_inputs"):
        run.model.predict(np.zeros((1, 8, 3)))
    with pytest.raises(PointKANError, match="NaN or an infinity"):
        scenes.make_inputs(run.model.card, np.full((8, 3), np.nan))
    with pytest.raises(PointKANError, match="do not apply"):
        evaluate(run.model, tiles, robustness=True)
    with pytest.raises(PointKANError, match="onnx or savedmodel"):
        export(run.model, "model.tflite")
    with pytest.raises(PointKANError, match="no `scene` section"):
        scenes.get_halo(models.build("edge-kan", 2, "semantic", widths=(4,)).card)


def test_onnx_export_labels_a_scene_like_its_model(run):
    export(run.model, "model.onnx")
    scene = make_village(9)
    assert (predict_codes("model.onnx", scene) == predict_codes(run.model, scene)).mean() > 0.999


@pytest.mark.exhaustive
def test_savedmodel_export_serves_named_inputs(run):
    import tensorflow as tf

    export(run.model, "served")
    inputs = build_inputs(make_village(side=20).xyz, None, 1.5, 2, 4)
    inputs = {name: array[None] for name, array in inputs.items()}
    module = tf.saved_model.load("served")
    actual = module.signatures["serving_default"](**inputs)["probabilities"]
    np.testing.assert_allclose(actual, keras.ops.convert_to_numpy(run.model(inputs)), atol=1e-4)
