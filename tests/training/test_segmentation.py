"""A part segmenter that is trained on files in the layout of ShapeNet part."""

import numpy as np
import pytest
import tensorflow as tf

from keras_pointkan import PointKANError, evaluate, export, train, zoo
from tests.data.test_shapenet import write_shapenet

SMALL_RUN = {"widths": (16, 32, 16), "points": 40, "batch_size": 8, "learning_rate": 0.01}


@pytest.fixture(scope="module")
def shapenet(tmp_path_factory):
    return write_shapenet(tmp_path_factory.mktemp("shapenet"), "hdf5")


@pytest.fixture(scope="module")
def run(shapenet, tmp_path_factory):
    out = tmp_path_factory.mktemp("run")
    return train("pointnet-kan", "shapenet-part", shapenet, out=out, epochs=25, **SMALL_RUN)


def test_segmenter_learns_and_predicts_only_parts_of_category(run, rng):
    assert run.scores.metrics["instance_miou"] > 0.7
    model = zoo.load(run.folder)
    assert model.card.part_names[11] == ["handle", "body"]
    points = rng.normal(size=(3, 9, 3)).astype("float32")
    inputs = {"points": points, "category": np.array([11, 0, 16])}
    with pytest.raises(PointKANError, match="from 0 to 15"):
        model.predict(inputs)
    mug, airplane, out_of_range = model.predict_on_batch(inputs)
    np.testing.assert_allclose([mug[:, 36:38].sum(1), airplane[:, :4].sum(1)], 1, atol=1e-6)
    assert np.isnan(out_of_range).all()


def test_fine_tuning_on_one_category_removes_category_input(run, shapenet):
    mugs = train(run.folder, "shapenet-part", shapenet, category="mug", epochs=2, points=40)
    assert (mugs.model.input_shape, mugs.model.output_shape) == ((None, None, 3), (None, None, 2))
    assert evaluate(mugs.folder, "shapenet-part", shapenet).summarize() == mugs.scores.summarize()
    assert mugs.scores.samples == 3
    base_miou = {row["name"]: row["miou"] for row in run.scores.by_class}["Mug"]
    assert mugs.scores.metrics["instance_miou"] > base_miou - 0.05
    with pytest.raises(PointKANError, match="points alone"):
        mugs.model.predict({"points": np.ones((1, 9, 3)), "category": [0]})


def test_segmenter_exports_to_savedmodel(run, rng):
    export(run.model, "served")
    points = rng.normal(size=(2, 7, 3)).astype("float32")
    category = np.int32([1, 11])
    expected = run.model.predict_on_batch(run.model.pack_inputs(points, category))
    module = tf.saved_model.load("served")
    outputs = module.signatures["serving_default"](points=points, category=category)
    assert list(outputs) == ["probabilities"]
    np.testing.assert_allclose(outputs["probabilities"], expected, atol=1e-5)
    np.testing.assert_allclose(module.serve(points, category), expected, atol=1e-5)


def test_robustness_keeps_labels_aligned_with_points(run, shapenet):
    rows = evaluate(run.model, "shapenet-part", shapenet, robustness=True).robustness
    mious = {(row["kind"], row["level"]): row["instance_miou"] for row in rows}
    assert min(mious["noise", 0.01], mious["outliers", 0.01]) > 0.7
    assert mious["missing", "half"] > 0.5 > mious["rotation", "any"]


def test_evaluate_rejects_dataset_of_other_task(run, modelnet):
    with pytest.raises(PointKANError, match="for segmentation"):
        evaluate(run.model, "modelnet40", modelnet)
