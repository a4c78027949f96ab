from pathlib import Path

import numpy as np
import pytest

from keras_pointkan import PointKANError, data, evaluate, load_predictor, models, zoo
from keras_pointkan.inference import predictor
from tests.support import (
    FORMAT_1,
    RecordingProgress,
    rotate_to_z_up,
    save_rows,
    write_modelnet,
    write_z_up_furniture,
)


@pytest.fixture
def model():
    return models.build("pointnet-kan", 3, width=8)


def test_evaluate_counts_each_shape_once(modelnet, monkeypatch):
    monkeypatch.setattr(predictor, "BULK_POINTS_PER_BATCH", 8 * 48)
    model = models.build("pointnet-kan", 3, width=32)
    dataset = data.load("modelnet40", "test", modelnet)
    scores = evaluate(model, "modelnet40", modelnet)
    predicted = model.predict_on_batch(dataset.points).argmax(1)
    assert scores.samples == 37
    assert scores.confusion.tolist() == [
        [((dataset.labels == row) & (predicted == column)).sum() for column in range(3)]
        for row in range(3)
    ]


def test_evaluate_rejects_different_classes(model, modelnet):
    model.card.class_names = ["cat", "dog", "fox"]
    with pytest.raises(PointKANError, match=r"cat.*rod"):
        evaluate(model, "modelnet40", modelnet)


def test_evaluate_gives_equal_scores_for_logits_and_probabilities(model, modelnet):
    actual = evaluate(model.build_logits_model(), "modelnet40", modelnet).metrics
    expected = evaluate(model, "modelnet40", modelnet).metrics
    assert actual == pytest.approx(expected, abs=1e-6)  # float32 probabilities


def test_evaluate_reports_fingerprint_mismatch(model, modelnet, tmp_path):
    assert "same_data_as_card" not in evaluate(model, "modelnet40", modelnet).as_json()
    fingerprint = data.load("modelnet40", "test", modelnet).compute_fingerprint()
    model.card.data = {"name": "modelnet40", "scored_fingerprint": fingerprint}
    model.card.scores = {"split": "test"}
    progress = RecordingProgress()
    assert evaluate(model, "modelnet40", modelnet, progress=progress).same_data_as_card is True
    assert evaluate(model, "modelnet40", modelnet, points=9).same_data_as_card is None
    assert "fingerprint" not in progress.text
    other_copy = write_modelnet(tmp_path / "other", point_count=50)
    scores = evaluate(model, "modelnet40", other_copy, progress=progress)
    assert scores.as_json()["same_data_as_card"] is False
    assert fingerprint in progress.text


def test_evaluate_uses_auxiliary_classifier_for_up_axis():
    dataset = write_z_up_furniture(Path("scans"))
    assert evaluate("pointnet_kan_n4", dataset).metrics["overall_accuracy"] == 1
    assert evaluate("pointnet_kan_n4", dataset, up="y").metrics["overall_accuracy"] < 1


def test_evaluate_uses_card_up_axis_for_segmenter_with_category_classifier():
    for run in ("", "categories"):
        model = zoo.load(FORMAT_1 / "finished" / run)
        model.card.up = "z"
        zoo.save(model, Path("run", run))
    for path in (FORMAT_1 / "parts").glob("*/*.npy"):
        rows = np.load(path)
        rotated = np.c_[rotate_to_z_up(rows[:, :3]), rows[:, 3]]
        save_rows(Path("parts", path.parent.name, path.name), rotated)
    assert load_predictor("run").auxiliary is not None
    progress = RecordingProgress()
    actual = evaluate("run", "parts", progress=progress).metrics
    assert "assumes z" in progress.text
    assert actual == evaluate("run", "parts", up="z").metrics
    assert actual["instance_miou"] > evaluate("run", "parts", up="y").metrics["instance_miou"] + 0.1
