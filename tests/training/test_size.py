"""Models that take the metric size of a shape."""

import itertools
from pathlib import Path

import keras
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from keras_pointkan import PointKANError, evaluate, export, models, predict, train, zoo
from keras_pointkan.inference.uncertainty import REASON_SIZE
from keras_pointkan.layers.size import AppendSize
from keras_pointkan.models.transfer import copy_weights
from keras_pointkan.training.datasets import load_splits
from keras_pointkan.training.inputs import TrainingInputs
from keras_pointkan.training.resolution import make_config
from tests.support import CHAIR, SURVEY_OFFSET, RecordingProgress, make_chair, save_rows

SMALL_RUN = {"epochs": 2, "least_steps": 30, "points": 64, "up": "y", "learning_rate": 1e-2}


def write_chairs(rng, **scales):
    for name, scale in scales.items():
        for index in range(10):
            chair = rng.permutation(make_chair(400))[:100] * scale * rng.uniform(0.97, 1.03)
            save_rows(Path(f"d/{name}/{index}.npy"), chair + SURVEY_OFFSET)


@pytest.mark.parametrize("yaw", [0, 30, 90, 200])
def test_append_size_gives_standardized_log_sizes_of_a_box(yaw):
    corners = np.array(list(itertools.product((-6, 6), (-3, 3), (-2, 2))))
    raw = np.float32([Rotation.from_euler("y", yaw, degrees=True).apply(corners) + 10])
    outputs = keras.ops.convert_to_numpy(AppendSize([1] * 8, [0.5] * 8)(raw / 5, raw))
    np.testing.assert_allclose(outputs[..., :3], raw / 5)
    sizes = np.r_[7, np.array([6, 12, 4, 3, 6, 2, 3]) + 0.07]
    np.testing.assert_allclose(outputs[0, :, 3:], [(np.log(sizes) - 1) / 0.5] * 8, atol=1e-4)


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [({"size": "true"}, 0), ({"size": "false"}, 0.05), ({"size": True, "stretch": 0.1}, 0.1)],
)
def test_size_disables_the_default_stretch(overrides, expected, rng):
    write_chairs(rng, adult=1, child=0.6)
    assert make_config("edge_kan", "d", overrides).recipe.stretch == expected


def test_size_separates_classes_and_other_units_are_unsure(rng):
    write_chairs(rng, adult=900, child=600)
    run = train("pointnet-kan", "d", out="run", width=16, size=True, **SMALL_RUN)
    assert run.scores.metrics["overall_accuracy"] == 1
    radius = np.linalg.norm(CHAIR - CHAIR.mean(axis=0), axis=1).max()
    assert zoo.card("run").radius_range == pytest.approx((600 * radius, 900 * radius), rel=0.2)
    adult, child, in_metres = predict([CHAIR * 900, CHAIR * 600, CHAIR * 0.9], "run")
    assert (adult.label, child.label) == ("adult", "child")
    assert [x.reason == REASON_SIZE for x in (adult, child, in_metres)] == [False, False, True]
    errors = []
    assert len(predict([CHAIR * 1e20, CHAIR * 900], "run", on_error=errors.append)) == 1
    assert "a model that takes size accepts at most 1e+15" in str(*errors)
    export("run", "run.onnx")
    exported = predict([CHAIR * 900, CHAIR * 600], "run.onnx")
    assert [x.label for x in exported] == ["adult", "child"]
    progress = RecordingProgress()
    evaluate("run", (np.stack([CHAIR * 900, CHAIR]), ["adult", "adult"]), progress=progress)
    assert "1 of the 2 shapes are far outside the sizes" in progress.text


@pytest.mark.parametrize(
    ("scale", "overrides", "is_noted"),
    [(2, {}, True), (1, {}, False), (2, {"size": True}, False), (2, {"normalize": False}, False)],
)
def test_run_says_when_size_would_separate_classes(scale, overrides, is_noted, rng):
    write_chairs(rng, adult=scale, child=1)
    config = make_config("pointnet-kan", "d", SMALL_RUN | overrides)
    progress = RecordingProgress()
    load_splits(config, TrainingInputs("pointnet-kan", "d"), progress)
    assert ("times as large as 'child'" in progress.text) == is_noted
    assert ("`size=true`" in progress.text) == is_noted


def test_train_names_a_file_in_another_unit(rng):
    write_chairs(rng, adult=1, child=0.6)
    save_rows(Path("d/child/mm.npy"), CHAIR * 600)
    with pytest.raises(PointKANError, match=r"mm\.npy is \d+.* times as large as the median"):
        train("edge_kan", "d", size=True)


@pytest.mark.parametrize("architecture", ["edge-kan", "pointnet-kan"])
def test_model_with_size_gains_channels_without_a_change_in_its_outputs(architecture, rng):
    base, model = (
        models.build(architecture, 3, activation=None, width=8, size=True, extra_channels=count)
        for count in (1, 3)
    )
    base.set_weights([x * rng.uniform(0.5, 1.5, x.shape) for x in base.get_weights()])
    copy_weights(base, model, include_head=True)
    clouds = np.float32([np.c_[CHAIR * 3, rng.random((len(CHAIR), 3))]])
    np.testing.assert_allclose(model(clouds), base(clouds[..., :4]), rtol=1e-3, atol=1e-4)


def test_preset_gains_size_without_a_change_in_its_outputs():
    preset = zoo.load("edge_kan")
    model = models.build("edge-kan", 40, **preset.card.settings | {"size": True})
    copy_weights(preset, model, include_head=True)
    clouds = np.float32([CHAIR * 7])
    np.testing.assert_allclose(model(clouds), preset(clouds), atol=1e-5)
    with pytest.raises(PointKANError, match="has size=True"):
        copy_weights(model, models.build("edge-kan", 40, widths=(96, 160)), include_head=True)
