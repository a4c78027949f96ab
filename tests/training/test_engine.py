"""The training engine: dispatch, callbacks, the best epoch, distillation and repeated runs."""

import csv
import json
from pathlib import Path

import keras
import numpy as np
import pytest
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

from keras_pointkan import PointKANError, data, train, zoo
from keras_pointkan.ops import device
from keras_pointkan.training import workflow
from keras_pointkan.training.batches import BatchFeed, CloudBatches
from keras_pointkan.training.distribution import DistributionContext
from keras_pointkan.zoo.recipes import Recipe
from tests.support import assert_same_weights, invoke_pointkan, run_python

SMALL_RUN = {"width": 8, "epochs": 2, "batch_size": 16, "rotate": "none", "mirror": False}
# Two epochs of 300 steps, of which the first subsamples, with a CPU's and then a GPU's settings.
COUNT_DISPATCHES = """
import keras, numpy as np, pathlib, keras_pointkan
from keras_pointkan.ops import device
from keras_pointkan.training import batches, step

class ShapeRecorder(keras_pointkan.layers.Augmentation):
    point_counts = []
    def augment(self, batch):
        self.point_counts.append(batch["points"].shape[1])
        return batch

def count_dispatches(out):
    dispatches = []
    make_train_function = step.TrainingModel.make_train_function
    def make_counted_function(self, force=False):
        if self.train_function is None or force:
            make_train_function(self, force)
            function = self.train_function
            self.train_function = lambda *x: dispatches.append(1) or function(*x)
    step.TrainingModel.make_train_function = make_counted_function
    rng = np.random.default_rng(0)
    arrays = rng.normal(size=(600, 8, 3)), rng.integers(2, size=600)
    run = keras_pointkan.train(
        "pointnet-kan", arrays, test_data=arrays, out=out, width=4, epochs=2, batch_size=2,
        train_points=4, all_points_share=0.5, optimizer="sgd", pooled_statistics=False,
        augmentation=[ShapeRecorder()],
    )
    step.TrainingModel.make_train_function = make_train_function
    return len(dispatches) / 2, run.model.get_weights()

single_count, expected = count_dispatches("single")
batches.device = type("Accelerator", (), {"get_device_type": staticmethod(lambda: "gpu")})
count, actual = count_dispatches("multiple")
assert single_count == 300 or device.get_device_type() != "cpu"
assert count <= 20, count
assert set(ShapeRecorder.point_counts) == {4, 8}
for pair in zip(actual, expected, strict=True):
    np.testing.assert_allclose(*pair, rtol=1e-3, atol=1e-4)
"""


@pytest.fixture
def train_small(modelnet):
    def run_training(source="pointnet-kan", **options):
        return train(source, "modelnet40", modelnet, **(SMALL_RUN | options))

    return run_training


@pytest.mark.exhaustive
@pytest.mark.parametrize("backend", ["jax", "tensorflow", "torch"])
def test_accelerator_settings_dispatch_many_steps_with_same_result(backend):
    run_python(COUNT_DISPATCHES, KERAS_BACKEND=backend)


@pytest.mark.parametrize("step_count", [1, 3, 40, 154, 300, 307, 438, 876])
def test_accelerator_epoch_takes_at_most_20_dispatches(step_count, monkeypatch):
    monkeypatch.setattr(device, "get_device_type", lambda: "gpu")
    dataset = data.ArrayDataset(np.zeros((32, 1024, 3), "f"), np.zeros(32), class_names=("a",))
    batches = CloudBatches(dataset, Recipe(epochs=1, least_steps=step_count), 0)
    size = BatchFeed(batches, DistributionContext()).choose_steps_per_execution()
    assert sum(divmod(step_count, size)) <= 20


def test_callbacks_see_validation_save_network_and_stop_run(train_small):
    class StopAfterSecondEpoch(keras.callbacks.Callback):
        def on_epoch_end(self, epoch, logs):
            self.model.stop_training = epoch == 1

    callbacks = [keras.callbacks.CSVLogger("log.csv"), keras.callbacks.ModelCheckpoint("m.keras")]
    callbacks.append(StopAfterSecondEpoch())
    run = train_small(epochs=5, validation=0.3, callbacks=callbacks, tensorboard=True)
    rows = list(csv.DictReader(Path("log.csv").read_text().splitlines()))
    assert len(rows) == run.model.card.training["epochs"] == 2
    assert float(rows[-1]["val_overall_accuracy"]) == run.scores.metrics["overall_accuracy"]
    saved = zoo.load("m.keras")
    assert_same_weights(saved, run.model)
    assert not saved.outputs_logits
    assert not any("Random" in type(layer).__name__ for layer in saved.layers)
    events = EventAccumulator(str(run.folder / "tensorboard"), {"tensors": 0}).Reload()
    assert [event.step for event in events.Tensors("validation_overall_accuracy")] == [1, 2]


def test_early_stopping_keeps_best_epoch_across_interruption(train_small, monkeypatch):
    scores = iter([0.2, 0.6, 0.6, 0.1, 0.9])
    weights = []
    validation = workflow.run_callbacks.Validation
    monkeypatch.setattr(
        workflow.run_callbacks, "Validation", lambda _: validation(lambda: {"score": next(scores)})
    )

    class InterruptAfterThirdEpoch(keras.callbacks.Callback):
        def on_epoch_end(self, epoch, logs):
            weights.append(self.model.get_weights())
            if epoch == 2:
                raise KeyboardInterrupt

    options = {"epochs": 9, "validation": 0.3, "early_stopping": 2, "out": "run"}
    with pytest.raises(KeyboardInterrupt):
        train_small(callbacks=[InterruptAfterThirdEpoch()], **options)
    model = train_small(resume=True, **options).model
    assert (model.card.training["epochs"], model.card.training["best_epoch"]) == (4, 2)
    for actual, expected in zip(zoo.load("run").get_weights(), weights[1], strict=True):
        np.testing.assert_array_equal(actual, expected)


def test_config_repeats_run_exactly(train_small):
    run = train_small(seed=3, epochs=1, degree=2, out="first")
    result = invoke_pointkan("train", "--config", "first/settings.json", "--out", "second")
    assert result.exit_code == 0, result.output
    assert_same_weights(zoo.load("second"), run.model)
    settings = [json.loads(Path(x, "settings.json").read_text()) for x in ("first", "second")]
    assert settings[0] == settings[1]


def test_student_learns_teacher_in_place_of_labels(modelnet):
    clouds = data.load("modelnet40", "train", modelnet)
    options = {"width": 32, "epochs": 2, "least_steps": 30, "learning_rate": 0.01, "stretch": 0}
    correct, shifted = ((clouds.points, (clouds.labels + shift) % 3) for shift in (0, 1))
    teacher = train("pointnet-kan", shifted, test_data=shifted, out="private", **options)
    student = train(
        "pointnet-kan", correct, test_data=shifted, teacher="private", distillation=1, **options
    )
    assert teacher.scores.metrics["overall_accuracy"] > 0.9
    assert student.scores.metrics["overall_accuracy"] > 0.9
    assert student.model.card.recipe["teacher"] == ["TEACHER"]
    assert "private" not in student.model.card.to_json()
    with pytest.raises(PointKANError, match="differs from this run in its classes"):
        train("pointnet-kan", clouds, teacher="private", out="other")
    assert not Path("other").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"keep_best": True}, "need a validation split"),
        ({"temperature": 3}, "only to a run with a `teacher`"),
        ({"teacher": "missing"}, "Unknown model 'missing'"),
        ({"callbacks": [print]}, "`callbacks` must be a list of Keras Callback"),
        ({"callbacks": [keras.callbacks.ReduceLROnPlateau()]}, "cannot set the learning rate"),
        ({"config": "missing.json"}, "Cannot read missing.json"),
        ({"test_data": ([], [])}, "`test_data` is for an in-memory"),
    ],
)
def test_invalid_option_creates_no_run_directory(train_small, options, message):
    with pytest.raises(PointKANError, match=message):
        train_small(**options)
    assert not Path("runs").exists()
