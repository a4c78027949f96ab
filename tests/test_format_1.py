"""Models, runs and checkpoints written by the release `bf30b93` open and resume unchanged."""

import json
import re
import shutil
import zipfile
from pathlib import Path

import keras
import numpy as np
import pytest

from keras_pointkan import segment, train, zoo
from keras_pointkan.ops.private_api import flatten_layers
from tests.fixtures.format_1 import generate_resumed
from tests.support import FORMAT_1

EXPECTED = dict(np.load(FORMAT_1 / "expected.npz"))
XYZ = EXPECTED["points"][..., :3]
RELEASED_CLASS_COUNT = 22


def copy_run(name, dataset=None):
    """Copy a run to the working directory, with its dataset at the path in `settings.json`."""
    run_directory = shutil.copytree(FORMAT_1 / name, Path(name))
    if dataset:
        settings = json.loads((run_directory / "settings.json").read_text())
        settings["dataset"] = str(shutil.copytree(FORMAT_1 / dataset, Path(dataset)).resolve())
        (run_directory / "settings.json").write_text(json.dumps(settings))
    return run_directory


def test_fixtures_hold_every_class_of_release():
    stored = set()
    for path in FORMAT_1.glob("*.keras"):
        config = zipfile.ZipFile(path).read("config.json").decode()
        stored.update(re.findall(r'"(keras_pointkan>\w+)"', config))
        for layer in flatten_layers(zoo.load(path)):
            stored.add(keras.saving.get_registered_name(type(layer)))
    assert len({name for name in stored if "keras_pointkan>" in name}) == RELEASED_CLASS_COUNT


@pytest.mark.parametrize("name", ["graph_classifier", "edge_kan_segmenter"])
def test_model_gives_recorded_outputs(name):
    model = zoo.load(FORMAT_1 / f"{name}.keras")
    inputs = {key: EXPECTED[key] for key in ("points", "category")}
    actual = model(inputs if model.card.part_counts else XYZ)
    np.testing.assert_allclose(actual, EXPECTED[name], atol=1e-4)


def test_finished_run_segments_with_its_category_classifier():
    copy_run("finished", "parts")
    for expected in json.loads((FORMAT_1 / "segmentations.json").read_text()):
        (actual,) = segment(expected["file"], "finished")
        assert actual.labels.tolist() == expected["labels"]
        for key in ("category", "up", "up_source", "unsure"):
            assert getattr(actual, key) == expected[key]


def test_finished_run_keeps_its_data_fingerprint_and_score():
    run = train("pointnet-kan", "parts", out=copy_run("finished", "parts"), resume=True)
    expected = json.loads((FORMAT_1 / "finished/card.json").read_text())["scores"]
    assert run.scores.metrics["instance_miou"] == pytest.approx(expected["instance_miou"], abs=5e-3)


@pytest.mark.parametrize("name", generate_resumed.RUNS)
def test_interrupted_run_resumes_to_outputs_of_release(name, tmp_path):
    before = zoo.load(FORMAT_1 / name / "checkpoint.keras")(XYZ)
    expected = np.load(FORMAT_1 / "resumed.npz")[name]
    model = generate_resumed.resume_without_augmentation(name, tmp_path)
    # The tolerance is a small fraction of what the resumed epoch changes.
    tolerance = 0.02 * np.abs(expected - before).max()
    np.testing.assert_allclose(model(XYZ), expected, atol=tolerance, rtol=0)
