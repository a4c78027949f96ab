"""The `train` workflow on named datasets."""

import csv
import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from keras import ops

from keras_pointkan import PointKANError, evaluate, models, train, zoo
from keras_pointkan.progress import Progress
from keras_pointkan.training.run_directory import lock_run_directory
from keras_pointkan.training.schedules import Schedule
from tests.support import CLASSES, assert_same_weights

SMALL_RUN = {"width": 32, "epochs": 3, "batch_size": 16}  # 33 shapes: the last batch has one


class InterruptSecondEpoch(Progress):
    """Simulates Ctrl-C after the first step of the second epoch."""

    def advance(self, count, detail=""):
        if detail.startswith("epoch 2"):
            raise KeyboardInterrupt


@pytest.fixture
def train_small(modelnet):
    def run_training(source="pointnet-kan", data_dir=modelnet, **options):
        return train(source, "modelnet40", data_dir, **(SMALL_RUN | options))

    return run_training


@pytest.fixture(scope="module")
def finished_run(modelnet, tmp_path_factory):
    """A run that tests only read."""
    out = tmp_path_factory.mktemp("run")
    return train("pointnet-kan", "modelnet40", modelnet, out=out, confidence=0.999, **SMALL_RUN)


def test_train_learns_generated_shapes():
    untrained = models.build("pointnet-kan", 10, width=256)
    assert evaluate(untrained, "shapes", points=256).metrics["overall_accuracy"] < 0.3
    run = train("pointnet-kan", "shapes", width=256, points=256, epochs=8)
    assert run.scores.metrics["overall_accuracy"] > 0.9


def test_train_writes_model_card_settings_and_history(train_small, modelnet):
    run = train_small(seed=5, normals=True)
    assert run.folder == Path("runs/pointnet-kan-modelnet40")
    names = {path.name for path in run.folder.iterdir()} - {".lock"}
    assert names == {"model.keras", "card.json", "settings.json", "history.csv", "history.png"}
    rows = list(csv.DictReader((run.folder / "history.csv").read_text().splitlines()))
    assert [row["epoch"] for row in rows] == ["1", "2", "3"]
    card = zoo.card(run.folder)
    assert (card.class_names, card.points, card.training["seed"]) == (list(CLASSES), 48, 5)
    assert card.scores == evaluate(run.folder, "modelnet40", modelnet).summarize()
    assert str(modelnet) not in card.model_dump_json()
    assert json.loads((run.folder / "card.json").read_text()) == card.model_dump(mode="json")


@pytest.mark.exhaustive
def test_resume_reproduces_dropout_and_augmentation(train_small):
    options = {"head": "mlp", "jitter": 0.02, "train_points": 16, "epochs": 2}
    with pytest.raises(KeyboardInterrupt):
        train_small(out="interrupted", progress=InterruptSecondEpoch(), **options)
    resumed = train_small(out="interrupted", resume=True, **options)
    assert_same_weights(resumed.model, train_small(out="uninterrupted", **options).model)


def test_train_never_overwrites_run(train_small, finished_run, tmp_path):
    directory = shutil.copytree(finished_run.folder, Path("runs/pointnet-kan-modelnet40"))
    expected = (directory / "model.keras").read_bytes()
    assert train_small(epochs=1).folder.name == "pointnet-kan-modelnet40-2"
    with pytest.raises(PointKANError, match="already holds a run"):
        train_small(out=directory)
    with pytest.raises(PointKANError, match="not empty"):
        train_small(out=tmp_path)
    assert train_small(out=directory, resume=True).scores.metrics == finished_run.scores.metrics
    assert (directory / "model.keras").read_bytes() == expected


def test_resume_rejects_changed_settings_changed_data_and_locked_run(train_small, modelnet):
    with pytest.raises(PointKANError, match="no run to resume"):
        train_small(resume=True)
    with pytest.raises(KeyboardInterrupt):
        train_small(out="run", progress=InterruptSecondEpoch())
    with pytest.raises(PointKANError, match="has not finished"):
        zoo.load("run")
    with pytest.raises(PointKANError, match=r"epochs=3.*epochs=4"):
        train_small(out="run", resume=True, epochs=4)
    modified = shutil.copytree(modelnet, Path("modified"))
    with h5py.File(modified / "ply_data_train0.h5", "a") as file:
        file["data"][0, 0, 0] += 1
    with pytest.raises(PointKANError, match="data differs"):
        train_small(data_dir=modified, out="run", resume=True)
    with (
        lock_run_directory(Path("run"), None),
        pytest.raises(PointKANError, match="Another process"),
    ):
        train_small(out="run", resume=True)


def test_divergence_keeps_last_finite_checkpoint(train_small, monkeypatch):
    monkeypatch.setattr(Schedule, "__call__", lambda _, step: ops.where(step > 2, 1e38, 1e-3))
    with pytest.raises(PointKANError, match=r"in epoch 2.*learning_rate=.*Epoch 1 is kept"):
        train_small(out="run")
    weights = zoo.load("run/checkpoint.keras").get_weights()
    assert all(np.isfinite(weight).all() for weight in weights)


def test_validation_does_not_read_test_split(train_small, modelnet):
    data_dir = shutil.copytree(modelnet, Path("copy"), ignore=shutil.ignore_patterns("*test*"))
    run = train_small(data_dir=data_dir, validation=0.3)
    assert (run.scores.split, run.scores.samples) == ("validation", 10)
    assert "validation_overall_accuracy" in (run.folder / "history.csv").read_text()


def test_fine_tuning_starts_from_base_weights(train_small, finished_run):
    tuned = train(finished_run.folder, "shapes", epochs=1, points=16, learning_rate=1e-12)
    expected = finished_run.model.get_weights()[0]
    np.testing.assert_allclose(tuned.model.get_weights()[0], expected, atol=1e-6)
    assert tuned.model.output_shape == (None, 10)
    assert len(tuned.model.card.data["terms"]) == 2
    with pytest.raises(PointKANError, match=r"has width=32\. Received: width=8"):
        train_small(finished_run.folder, width=8)


def test_fine_tuning_does_not_calibrate_kept_head_twice(train_small, finished_run):
    tuned = train_small(finished_run.folder, confidence=0.999, epochs=1, learning_rate=1e-12)
    kernels = (run.model.get_layer("head").get_weights()[0] for run in (tuned, finished_run))
    np.testing.assert_allclose(*kernels, rtol=1e-4, atol=1e-8)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"degre": 2}, "Did you mean 'degree'"),
        ({"recipe": "best"}, "default, paper"),
        ({"learning_rate": "nan"}, "learning_rate"),
        ({"seed": -1}, "seed"),
        ({"points": 49}, "has 48 per shape"),
    ],
)
def test_invalid_setting_creates_no_run_directory(train_small, options, message):
    with pytest.raises(PointKANError, match=message):
        train_small(**options)
    assert not Path("runs").exists()
